#include "base/half.h"

#include <string.h>

typedef uint16_t four_halves __attribute__((vector_size(8)));
typedef int32_t four_words __attribute__((vector_size(16)));
typedef uint32_t four_patterns __attribute__((vector_size(16)));
typedef float four_floats __attribute__((vector_size(16)));

/* half_to_float(), four at a time. */
void halves_to_floats(float *restrict to, const uint16_t *restrict from, size_t count) {
    size_t i = 0;
    for (; i + 4 <= count; i += 4) {
        four_halves halves;
        memcpy(&halves, from + i, sizeof halves);
        four_words words = __builtin_convertvector(halves, four_words);
        four_words magnitude = words & 0x7FFF;
        four_words small = (four_words)(__builtin_convertvector(magnitude, four_floats) * 0x1p-24F);
        four_words rebased =
            (magnitude << 13) + (112 << 23) + ((magnitude >= 0x7C00) & (112 << 23));
        four_words is_small = magnitude < 0x400;
        four_patterns result = (four_patterns)((small & is_small) | (rebased & ~is_small)) |
                               (four_patterns)(words & 0x8000) << 16U;
        memcpy(to + i, &result, sizeof result);
    }
    for (; i < count; i++)
        to[i] = half_to_float(from[i]);
}
