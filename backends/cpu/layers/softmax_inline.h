/* The passes of a softmax over one row, for _simd.c files. */
#ifndef FERRY_CPU_LAYERS_SOFTMAX_INLINE_H
#define FERRY_CPU_LAYERS_SOFTMAX_INLINE_H

#include "cpu/simd/math.h"

/* Keeps the first `count` lanes, and sets the others to `rest`. */
SIMD_INLINE vec keep_lanes(vec v, size_t count, float rest) {
    static const float lanes[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return vec_select(vec_less(vec_load(lanes), vec_splat((float)count)), v, vec_splat(rest));
}

/* Sums e^(scale (x - shift)), none of whose powers may be positive. `out` may be NULL. */
SIMD_INLINE float sum_exponentials(float *out, const float *in, size_t count, float shift,
                                   float scale) {
    vec sum = vec_zero();
    size_t i = 0;
    for (; i + VEC_LANES <= count; i += VEC_LANES) {
        vec e = vec_exp_nonpositive((vec_load(in + i) - shift) * scale);
        sum += e;
        if (out)
            vec_store(out + i, e);
    }
    if (i < count) {
        vec x = keep_lanes(vec_load_partial(in + i, count - i), count - i, shift);
        vec e = vec_exp_nonpositive((x - shift) * scale);
        sum += keep_lanes(e, count - i, 0);
        if (out)
            vec_store_partial(out + i, e, count - i);
    }
    return vec_sum(sum);
}

#endif
