/* Transposing a matrix of bytes, which turns work along rows into work that vectorises. */

#include "kernels.h"

#include <string.h>

enum { SIDE = 16 };
typedef uint8_t Row __attribute__((vector_size(SIDE)));

#ifdef __clang__
#define PICK(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define PICK(a, b, ...) __builtin_shuffle(a, b, (Row){__VA_ARGS__})
#endif

/* Interleaving each row with the one half a block below it, four times over, transposes. */
static inline void transpose_block(
    const uint8_t *source, size_t source_width, uint8_t *target, size_t target_width)
{
    Row rows[5][SIDE];
    for (size_t y = 0; y < SIDE; y++)
        memcpy(&rows[0][y], source + y * source_width, SIDE);
#pragma GCC unroll 4
    for (int round = 0; round < 4; round++)
        for (int y = 0; y < SIDE / 2; y++) {
            Row a = rows[round][y], b = rows[round][y + SIDE / 2], *pair = &rows[round + 1][2 * y];
            pair[0] = PICK(a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
            pair[1] = PICK(a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31);
        }
    for (size_t y = 0; y < SIDE; y++)
        memcpy(target + y * target_width, &rows[4][y], SIDE);
}

VECTORISED void transpose(const uint8_t *source, size_t rows, size_t columns, uint8_t *target)
{
    if (rows < SIDE || columns < SIDE) {
        for (size_t y = 0; y < rows; y++)
            for (size_t x = 0; x < columns; x++)
                target[x * rows + y] = source[y * columns + x];
        return;
    }
    /* The last block in each direction overlaps the one before it. */
    for (size_t top = 0; top < rows; top += SIDE)
        for (size_t left = 0; left < columns; left += SIDE) {
            size_t y = top + SIDE > rows ? rows - SIDE : top;
            size_t x = left + SIDE > columns ? columns - SIDE : left;
            transpose_block(source + y * columns + x, columns, target + x * rows + y, rows);
        }
}
