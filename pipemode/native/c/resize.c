/* Resizing by weighted sums, first of rows and then of columns. resizing.py chooses the weights. */

#include "kernels.h"

#include <string.h>

enum { HALF = 128, STRIP = 64, RUN = 32 };
typedef uint16_t Pairs __attribute__((vector_size(RUN)));

/* Each pair gives its two bytes to two sums, since widening bytes in order is twice as slow. */
static inline void blend_run(
    const uint8_t *source, size_t stride, const uint32_t *weights, size_t taps, uint8_t *target)
{
    Pairs pairs, low = (Pairs){0} + HALF, high = low;
    for (size_t tap = 0; tap < taps; tap++) {
        memcpy(&pairs, source + tap * stride, RUN);
        low += (pairs & 255) * (uint16_t)weights[tap];
        high += (pairs >> 8) * (uint16_t)weights[tap];
    }
    pairs = low >> 8 | (high & 0xFF00);
    memcpy(target, &pairs, RUN);
}

static inline uint8_t blend_one(
    const uint8_t *source, size_t stride, const uint32_t *weights, size_t taps)
{
    uint32_t sum = HALF;
    for (size_t tap = 0; tap < taps; tap++)
        sum += weights[tap] * source[tap * stride];
    return sum >> 8;
}

/* Makes rows of `size` bytes. The old ones lie `stride` bytes apart, from number `origin` on. */
VECTORISED static void blend_rows(
    const uint8_t *source, size_t origin, size_t stride, Blends blends, uint8_t *target,
    size_t size)
{
    for (size_t row = 0; row < blends.count; row++, target += size) {
        const uint32_t *blend = blend_at(blends, row), *weights = blend + 1;
        const uint8_t *first = source + (blend[0] - origin) * stride;
        for (size_t x = 0; size < RUN && x < size; x++)
            target[x] = blend_one(first + x, stride, weights, blends.taps);
        for (size_t next = 0; size >= RUN && next < size; next += RUN) {
            size_t x = next + RUN > size ? size - RUN : next; /* The last run overlaps. */
            blend_run(first + x, stride, weights, blends.taps, target + x);
        }
    }
}

/* It works in strips, which stay in the nearest cache. */
Outcome resize(Pixels source, Blends down, Blends across, Pixels target)
{
    size_t channels = source.channels, left = *blend_at(across, 0);
    size_t right = *blend_at(across, across.count - 1) + across.taps;
    size_t old_row = (right - left) * channels, new_row = target.width * channels;
    size_t longer = old_row > new_row ? old_row : new_row;
    uint8_t *blended = malloc(STRIP * longer), *turned = malloc(STRIP * old_row);
    bool ready = blended && turned;
    for (size_t top = 0; ready && top < target.height; top += STRIP) {
        size_t rows = target.height - top < STRIP ? target.height - top : STRIP;
        Blends strip = {blend_at(down, top), rows, down.taps};
        const uint8_t *corner = source.data + left * channels;
        blend_rows(corner, 0, source.width * channels, strip, blended, old_row);
        /* Transposed, each column of pixels is one row, which holds its channels in turn. */
        transpose(blended, rows, old_row, turned);
        blend_rows(turned, left, rows * channels, across, blended, rows * channels);
        transpose(blended, new_row, rows, target.data + top * new_row);
    }
    free(blended);
    free(turned);
    return ready ? DONE : NO_MEMORY;
}
