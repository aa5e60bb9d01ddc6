/* Copying far more than the caches hold. */

#include "kernels.h"

#include <string.h>

#ifdef __SSE2__
#include <emmintrin.h>

enum { LINE = 64 };

/* An ordinary store first reads the line that it is about to fill, which halves the speed. */
void copy_past_cache(uint8_t *target, const uint8_t *source, size_t size)
{
    size_t at = -(uintptr_t)target % LINE < size ? -(uintptr_t)target % LINE : size;
    memcpy(target, source, at);
    for (; size - at >= LINE; at += LINE)
        for (size_t part = at; part < at + LINE; part += 16)
            _mm_stream_si128(
                (void *)(target + part), _mm_loadu_si128((const void *)(source + part)));
    memcpy(target + at, source + at, size - at);
    _mm_sfence();
}
#else
void copy_past_cache(uint8_t *target, const uint8_t *source, size_t size)
{
    memcpy(target, source, size);
}
#endif
