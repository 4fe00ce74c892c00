/* Copying and adding the slices that indices pick, which are often one element long. */
#ifndef FERRY_CPU_LAYERS_SLICES_H
#define FERRY_CPU_LAYERS_SLICES_H

#include "cpu/layers/layers.h"

#include <string.h>

static inline void cpu_copy_slice(char *to, const char *from, size_t bytes) {
    if (bytes == sizeof(float))
        memcpy(to, from, sizeof(float));
    else if (bytes == 1)
        *to = *from;
    else
        memcpy(to, from, bytes);
}

/* The compiler vectorises the loops of a fixed length. */
#define CPU_DEFINE_ADD(name, type)                                                                 \
    static inline void name(__typeof__(type) *restrict sums,                                       \
                            const __typeof__(type) *restrict terms, size_t count) {                \
        enum { LANES = 8 };                                                                        \
        for (; count >= LANES; count -= LANES, sums += LANES, terms += LANES)                      \
            for (size_t i = 0; i < LANES; i++)                                                     \
                sums[i] += terms[i];                                                               \
        for (size_t i = 0; i < count; i++)                                                         \
            sums[i] += terms[i];                                                                   \
    }
CPU_DEFINE_ADD(cpu_add_reals, float)
CPU_DEFINE_ADD(cpu_add_integers, uint32_t)

static inline bool cpu_adds_slices(const ferry_tensor *sums) {
    return sums->type == FERRY_FLOAT32 || (sums->type == FERRY_INT32 && !sums->quantization.count);
}

/* Of float32, or else of int32, which wraps. */
static inline void cpu_add_slice(bool is_real, void *sums, const void *terms, size_t count) {
    if (is_real)
        cpu_add_reals(sums, terms, count);
    else
        cpu_add_integers(sums, terms, count);
}

#endif
