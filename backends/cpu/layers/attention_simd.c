#include "common/simd/math.h"
#include "cpu/layers/attention.h"

SIMD_INLINE vec mask_score(const cpu_scores *s, size_t key, size_t column, const bool selects) {
    float *score = s->data + key * s->columns + column;
    if (!s->mask)
        return vec_load(score);
    vec mask = s->mask_per_key ? vec_splat(s->mask[key * s->mask_step])
                               : vec_load(s->mask + key * s->columns + column);
    vec masked = selects ? vec_select(vec_equal(mask, vec_splat(s->hidden)), vec_splat(s->fill),
                                      vec_load(score) * s->scale)
                         : vec_fma(vec_load(score), vec_splat(s->scale), mask);
    vec_store(score, masked);
    return masked;
}

SIMD_INLINE void masked_softmax(const cpu_scores *scores, float *factors, const bool selects) {
    const cpu_scores s = *scores;
    const float beta = s.beta * (s.mask ? 1 : s.scale) * LOG2_E;
    for (size_t column = 0; column < s.columns; column += VEC_LANES) {
        vec largest = mask_score(&s, 0, column, selects), other = largest, total = vec_zero();
        size_t key = 1;
        for (; key + 2 <= s.keys; key += 2) {
            largest = vec_max(largest, mask_score(&s, key, column, selects));
            other = vec_max(other, mask_score(&s, key + 1, column, selects));
        }
        if (key < s.keys)
            other = vec_max(other, mask_score(&s, key, column, selects));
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

static void softmax(const cpu_scores *scores, float *factors) {
    if (scores->selects)
        masked_softmax(scores, factors, true);
    else
        masked_softmax(scores, factors, false);
}

enum { CHAINS = 4 };

SIMD_INLINE void dot_rows(float *to, const float *matrix, const float *vector, size_t columns,
                          const size_t rows) {
    vec sums[CHAINS] = {0};
    size_t column = 0;
    for (; column + VEC_LANES <= columns; column += VEC_LANES) {
        SIMD_UNROLL
        for (size_t i = 0; i < rows; i++)
            sums[i] = vec_fma(vec_load(matrix + i * columns + column), vec_load(vector + column),
                              sums[i]);
    }
    SIMD_UNROLL
    for (size_t i = 0; i < rows; i++) {
        if (column < columns)
            sums[i] = vec_fma(vec_load_partial(matrix + i * columns + column, columns - column),
                              vec_load_partial(vector + column, columns - column), sums[i]);
        to[i] = vec_sum(sums[i]);
    }
}

static void times_vector(float *to, const float *matrix, const float *vector, size_t rows,
                         size_t columns) {
    size_t row = 0;
    for (; row + CHAINS <= rows; row += CHAINS)
        dot_rows(to + row, matrix + row * columns, vector, columns, CHAINS);
    for (; row < rows; row++)
        dot_rows(to + row, matrix + row * columns, vector, columns, 1);
}

/* `count` vectors of the result, each of `lanes` floats. */
SIMD_INLINE void add_rows(float *to, const float *matrix, const float *vector, size_t rows,
                          size_t columns, const size_t count, size_t lanes) {
    vec sums[CHAINS] = {0};
    for (size_t row = 0; row < rows; row++, matrix += columns) {
        SIMD_UNROLL
        for (size_t i = 0; i < count; i++)
            sums[i] = vec_fma(vec_load_up_to(matrix + i * VEC_LANES, lanes), vec_splat(vector[row]),
                              sums[i]);
    }
    SIMD_UNROLL
    for (size_t i = 0; i < count; i++)
        vec_store_up_to(to + i * VEC_LANES, sums[i], lanes);
}

static void vector_times(float *to, const float *matrix, const float *vector, size_t rows,
                         size_t columns) {
    const size_t widest = (size_t)CHAINS * VEC_LANES;
    size_t column = 0;
    for (; column + widest <= columns; column += widest)
        add_rows(to + column, matrix + column, vector, rows, columns, CHAINS, VEC_LANES);
    for (; column < columns; column += VEC_LANES)
        add_rows(to + column, matrix + column, vector, rows, columns, 1,
                 cpu_min(columns - column, VEC_LANES));
}

static void rotate(float *to, const float *from, const float *sines, const float *cosines,
                   size_t half) {
    for (size_t i = 0, j = half; i < half; i += VEC_LANES, j += VEC_LANES) {
        size_t lanes = cpu_min(half - i, VEC_LANES);
        vec first = vec_load_up_to(from + i, lanes), second = vec_load_up_to(from + j, lanes);
        vec_store_up_to(to + i,
                        first * vec_load_up_to(cosines + i, lanes) -
                            second * vec_load_up_to(sines + i, lanes),
                        lanes);
        vec_store_up_to(to + j,
                        first * vec_load_up_to(sines + j, lanes) +
                            second * vec_load_up_to(cosines + j, lanes),
                        lanes);
    }
}

CPU_TABLE(cpu_attention_kernels) = {
    .softmax = softmax,
    .times_vector = times_vector,
    .vector_times = vector_times,
    .rotate = rotate,
};
