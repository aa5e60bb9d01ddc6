/* What the frames of one camera share, so that Python need read only one of their headers. */

#include "kernels.h"

#include <string.h>

enum {
    BASELINE = 0xC0, PROGRESSIVE = 0xC2, HUFFMAN_TABLES = 0xC4, IMAGE = 0xD8, SCAN = 0xDA,
    QUANTISATION_TABLES = 0xDB, RESTART_INTERVAL = 0xDD, FIRST_APPLICATION = 0xE0,
    LAST_APPLICATION = 0xEF, COMMENT = 0xFE,
};
enum { MARKER = 2, TABLE = 65 };

/* Tables of 16 bits are rare, and readers disagree on which of them are whole. */
static bool are_plain_tables(const uint8_t *body, size_t size)
{
    size_t at = 0;
    while (at < size && body[at] < 4)
        at += TABLE;
    return at == size;
}

/* Copies the header, without its tables and comments, to `outline`, unless that is NULL. Returns
   the outline's size, or 0 if anything in the header is unusual. */
size_t outline_jpeg(const uint8_t *file, size_t size, uint8_t *outline)
{
    if (size < MARKER || file[0] != 0xFF || file[1] != IMAGE)
        return 0;
    if (outline)
        memcpy(outline, file, MARKER);
    for (size_t at = MARKER, total = MARKER; at + 4 <= size && file[at] == 0xFF;) {
        size_t length = MARKER + (file[at + 2] << 8 | file[at + 3]);
        uint8_t kind = file[at + 1];
        if (length < 4 || length > size - at)
            return 0;
        if (kind == SCAN || (kind >= BASELINE && kind <= PROGRESSIVE)
            || (kind >= FIRST_APPLICATION && kind <= LAST_APPLICATION)) {
            if (outline)
                memcpy(outline + total, file + at, length);
            total += length;
        } else if (kind == QUANTISATION_TABLES) {
            if (!are_plain_tables(file + at + 4, length - 4))
                return 0;
        } else if (kind != HUFFMAN_TABLES && kind != RESTART_INTERVAL && kind != COMMENT) {
            return 0;
        }
        if (kind == SCAN)
            return total;
        at += length;
    }
    return 0;
}
