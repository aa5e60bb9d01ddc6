/* Antialiased bilinear resizing, first of the height and then of the width. Each pass rounds as
   Pillow's does, since Pillow stands in where this is not built. */

#include "kernels.h"

#include <math.h>
#include <string.h>

enum { WEIGHT_BITS = 22, HALF = 1 << (WEIGHT_BITS - 1), STRIP = 64, RUN = 32 };
typedef uint32_t Words __attribute__((vector_size(RUN)));

/* For each new row or column: the first old one that it draws on, how many, and their weights. */
typedef struct {
    size_t first, count;
    uint32_t *weights;
} Blend;

/* The blends that make `size` lines of the part from `start` to `end`. The caller frees them. */
static Blend *blends_for(double start, double end, size_t size)
{
    double lowest = floor(start), limit = ceil(end) - lowest;
    double scale = (end - start) / size, reach = fmax(scale, 1), slope = 1 / reach;
    size_t most = 2 * (size_t)ceil(reach) + 2;
    Blend *blends = calloc(size, sizeof(Blend) + most * sizeof(uint32_t));
    if (!blends)
        return NULL;
    for (size_t line = 0; line < size; line++) {
        double centre = start - lowest + (line + 0.5) * scale, total = 0;
        double first = fmax(floor(centre - reach + 0.5), 0);
        size_t count = (size_t)(fmin(floor(centre + reach + 0.5), limit) - first);
        uint32_t *weights = (uint32_t *)(blends + size) + line * most;
        for (int pass = 0; pass < 2; pass++)
            for (size_t tap = 0; tap < count; tap++) {
                double weight = 1 - fabs((first + tap - centre + 0.5) * slope);
                if (weight > 0 && pass == 0)
                    total += weight;
                else if (weight > 0)
                    weights[tap] = (uint32_t)(0.5 + weight / total * (1 << WEIGHT_BITS));
            }
        blends[line] = (Blend){(size_t)(lowest + first), count, weights};
    }
    return blends;
}

/* Each word gives its four bytes to four sums, since widening bytes in order is twice as slow. */
static inline void blend_run(const uint8_t *source, size_t stride, Blend blend, uint8_t *target)
{
    Words words, sums[4];
    for (int byte = 0; byte < 4; byte++)
        sums[byte] = (Words){0} + HALF;
    for (size_t tap = 0; tap < blend.count; tap++) {
        memcpy(&words, source + tap * stride, RUN);
        for (int byte = 0; byte < 4; byte++)
            sums[byte] += (words >> 8 * byte & 255) * blend.weights[tap];
    }
    words = (Words){0};
    for (int byte = 0; byte < 4; byte++) {
        Words values = sums[byte] >> WEIGHT_BITS;
        words |= ((values | (Words)(values > 255)) & 255) << 8 * byte;
    }
    memcpy(target, &words, RUN);
}

static inline uint8_t blend_one(const uint8_t *source, size_t stride, Blend blend)
{
    uint32_t sum = HALF;
    for (size_t tap = 0; tap < blend.count; tap++)
        sum += blend.weights[tap] * source[tap * stride];
    return sum >> WEIGHT_BITS > 255 ? 255 : sum >> WEIGHT_BITS;
}

/* Makes `count` rows of `size` bytes from rows that lie `stride` bytes apart. */
VECTORISED static void blend_rows(
    const uint8_t *source, size_t stride, const Blend *blends, size_t count, uint8_t *target,
    size_t size)
{
    for (size_t row = 0; row < count; row++, target += size) {
        const uint8_t *first = source + blends[row].first * stride;
        for (size_t x = 0; size < RUN && x < size; x++)
            target[x] = blend_one(first + x, stride, blends[row]);
        for (size_t next = 0; size >= RUN && next < size; next += RUN) {
            size_t x = next + RUN > size ? size - RUN : next; /* The last run overlaps. */
            blend_run(first + x, stride, blends[row], target + x);
        }
    }
}

/* Resizes what `box` holds of `source`. It works in strips, which stay in the nearest cache. */
Outcome resize(Pixels source, Box box, Pixels target)
{
    size_t channels = source.channels, left = (size_t)box.left;
    size_t old_row = ((size_t)ceil(box.right) - left) * channels, new_row = target.width * channels;
    size_t longer = old_row > new_row ? old_row : new_row;
    Blend *down = blends_for(box.top, box.bottom, target.height);
    Blend *across = blends_for(box.left - left, box.right - left, target.width);
    uint8_t *blended = malloc(STRIP * longer), *turned = malloc(STRIP * old_row);
    bool ready = down && across && blended && turned;
    for (size_t top = 0; ready && top < target.height; top += STRIP) {
        size_t rows = target.height - top < STRIP ? target.height - top : STRIP;
        const uint8_t *corner = source.data + left * channels;
        blend_rows(corner, source.width * channels, down + top, rows, blended, old_row);
        /* Transposed, each column of pixels is one row, which holds its channels in turn. */
        transpose(blended, rows, old_row, turned);
        blend_rows(turned, rows * channels, across, target.width, blended, rows * channels);
        transpose(blended, new_row, rows, target.data + top * new_row);
    }
    free(down);
    free(across);
    free(blended);
    free(turned);
    return ready ? DONE : NO_MEMORY;
}
