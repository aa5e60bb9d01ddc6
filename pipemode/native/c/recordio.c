/* Finding RecordIO records. framing/recordio.py reads what this leaves, and explains any fault. */

#include "kernels.h"

enum { HEADER = 8, LENGTH_BITS = 29 };
enum { WHOLE, FIRST, MIDDLE, LAST };
#define MAGIC 0xCED7230Au

static uint32_t little_endian(const uint8_t *at)
{
    return (uint32_t)at[3] << 24 | (uint32_t)at[2] << 16 | (uint32_t)at[1] << 8 | at[0];
}

/* The part whose header is at `header`. */
Part part_at(const uint8_t *header)
{
    uint32_t word = little_endian(header + 4), size = word & ((1u << LENGTH_BITS) - 1);
    return (Part){header + HEADER, size, HEADER + (size + 3) / 4 * 4, word >> LENGTH_BITS};
}

/* How many of `size` bytes the first record spans, or 0 unless all of it is there and sound. Its
   parts' sizes add up to `joined`. */
size_t record_span(const uint8_t *data, size_t size, size_t *joined)
{
    *joined = 0;
    for (size_t at = 0; size - at >= HEADER && little_endian(data + at) == MAGIC;) {
        Part part = part_at(data + at);
        bool fits = at ? part.flag == MIDDLE || part.flag == LAST : part.flag <= FIRST;
        if (!fits || part.span > size - at)
            return 0;
        /* MXNet's parts are joined in another way. Its records start with their number of labels,
           each of four bytes, and an image's signature is far too large to be that. */
        if (part.flag == FIRST && (part.size < 4 || little_endian(part.data) < size / 4))
            return 0;
        *joined += part.size;
        at += part.span;
        if (part.flag == WHOLE || part.flag == LAST)
            return at;
    }
    return 0;
}
