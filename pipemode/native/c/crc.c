/* The CRC-32 of PNG's chunks. Polynomials are held with x^0 in the highest bit. */

#include "kernels.h"

#define POLYNOMIAL 0xEDB88320u

/* What a byte adds to the remainder, by the number of bytes that follow it in its word. */
static uint32_t table[8][256];

static uint32_t times_x(uint32_t remainder, int power)
{
    while (power--)
        remainder = remainder >> 1 ^ (remainder & 1 ? POLYNOMIAL : 0);
    return remainder;
}

static uint32_t by_table(uint32_t crc, const uint8_t *data, size_t size)
{
    for (; size >= 8; data += 8, size -= 8) {
        uint64_t before = crc;
        crc = 0;
        for (int at = 0; at < 8; at++)
            crc ^= table[7 - at][(uint8_t)(before >> 8 * at) ^ data[at]];
    }
    while (size--)
        crc = crc >> 8 ^ table[0][(uint8_t)crc ^ *data++];
    return crc;
}

#ifdef __x86_64__
#include <immintrin.h>

enum { BLOCK = 64 };
static uint64_t multipliers[2];

/* Carry-less multiplication carries each block onto the next, and the table finishes the last. */
__attribute__((target("pclmul"))) static uint32_t by_folding(
    uint32_t crc, const uint8_t *data, size_t size)
{
    __m128i factors = _mm_loadu_si128((const void *)multipliers), block[4];
    for (int part = 0; part < 4; part++)
        block[part] = _mm_loadu_si128((const void *)(data + 16 * part));
    block[0] ^= _mm_cvtsi32_si128((int)crc);
    for (data += BLOCK, size -= BLOCK; size >= BLOCK; data += BLOCK, size -= BLOCK)
        for (int part = 0; part < 4; part++)
            block[part] = _mm_clmulepi64_si128(block[part], factors, 0x00)
                ^ _mm_clmulepi64_si128(block[part], factors, 0x11)
                ^ _mm_loadu_si128((const void *)(data + 16 * part));
    return by_table(by_table(0, (const uint8_t *)block, BLOCK), data, size);
}
#endif

void prepare_crc(void)
{
    for (int following = 0; following < 8; following++)
        for (uint32_t byte = 0; byte < 256; byte++)
            table[following][byte] = times_x(byte, 8 + 8 * following);
#ifdef __x86_64__
    multipliers[0] = (uint64_t)times_x(1u << 31, 8 * BLOCK + 32) << 1;
    multipliers[1] = (uint64_t)times_x(1u << 31, 8 * BLOCK - 32) << 1;
#endif
}

uint32_t png_crc(const uint8_t *data, size_t size)
{
#ifdef __x86_64__
    if (size >= BLOCK && __builtin_cpu_supports("pclmul"))
        return ~by_folding(~0u, data, size);
#endif
    return ~by_table(~0u, data, size);
}
