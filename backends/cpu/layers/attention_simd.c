#include "common/simd/math.h"
#include "cpu/layers/attention.h"

SIMD_INLINE vec mask_score(const cpu_scores *s, size_t key, size_t column) {
    float *score = s->data + key * s->columns + column;
    if (!s->mask)
        return vec_load(score);
    vec mask = s->mask_per_key ? vec_splat(s->mask[key * s->mask_step])
                               : vec_load(s->mask + key * s->columns + column);
    vec masked = vec_fma(vec_load(score), vec_splat(s->scale), mask);
    vec_store(score, masked);
    return masked;
}

static void softmax(const cpu_scores *scores, float *factors) {
    const cpu_scores s = *scores;
    const float beta = s.beta * (s.mask ? 1 : s.scale) * LOG2_E;
    for (size_t column = 0; column < s.columns; column += VEC_LANES) {
        vec largest = mask_score(&s, 0, column), other = largest, total = vec_zero();
        size_t key = 1;
        for (; key + 2 <= s.keys; key += 2) {
            largest = vec_max(largest, mask_score(&s, key, column));
            other = vec_max(other, mask_score(&s, key + 1, column));
        }
        if (key < s.keys)
            other = vec_max(other, mask_score(&s, key, column));
        largest = vec_max(largest, other);
        for (key = 0; key < s.keys; key++) {
            float *score = s.data + key * s.columns + column;
            vec weight = vec_exp2((vec_load(score) - largest) * beta);
            vec_store(score, weight);
            total += weight;
        }
        vec_store(factors + column, 1 / total);
    }
}

CPU_TABLE(cpu_attention_kernels) = {.softmax = softmax};
