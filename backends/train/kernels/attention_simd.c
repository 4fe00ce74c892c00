#include "train/kernels/attention.h"

#include "common/simd/math.h"
#include "common/sizes.h"
#include "ferry/operators.h"
#include "train/kernels/lanes.h"

/* Lanes past the last key get minus infinity, and so no weight. */
static float mask_scores(const train_score_row *row, const ferry_params *params) {
    const train_score_row r = *row;
    const float alpha = params->alpha, cap = params->cell_clip, gain = alpha * params->beta;
    vec largest = vec_splat(-FLT_MAX);
    for (size_t key = 0; key < r.keys; key += VEC_LANES) {
        const size_t left = r.keys - key;
        vec score = vec_load_up_to(r.scores + key, left) * alpha, slope = vec_splat(gain);
        if (cap > 0) {
            const vec bent = vec_tanh(score);
            score = bent * cap;
            slope *= (1 - bent * bent) * cap;
        }
        if (key >= r.unmasked) {
            const vec mask = vec_load_up_to(r.mask + (key - r.unmasked), left);
            const vmask hidden =
                params->reverse ? vec_less(vec_zero(), mask) : vec_equal(mask, vec_zero());
            score = r.selects ? vec_select(hidden, vec_splat(params->bias), score) : score + mask;
            slope = r.selects ? vec_select(hidden, vec_zero(), slope) : slope;
        }
        score = first_lanes_or(score, left, -INFINITY);
        largest = vec_max(largest, score);
        vec_store(r.scores + key, score);
        vec_store(r.slopes + key, slope);
    }
    return vec_largest(largest);
}

static float weigh_row(const train_score_row *row, const ferry_params *params) {
    const train_score_row r = *row;
    const float largest = mask_scores(row, params), beta = params->beta * LOG2_E;
    vec totals = vec_zero(), dots = vec_zero();
    for (size_t key = 0; key < r.keys; key += VEC_LANES) {
        const vec weight = vec_exp2((vec_load(r.scores + key) - largest) * beta);
        vec_store(r.scores + key, weight);
        totals += weight;
        dots = vec_fma(weight, vec_load_up_to(r.derivatives + key, r.keys - key), dots);
    }
    const float inverse = 1 / vec_sum(totals), mean = vec_sum(dots) * inverse;
    for (size_t key = 0; key < r.keys; key += VEC_LANES) {
        const vec weight = vec_load(r.scores + key) * inverse;
        const vec derivative = vec_load_up_to(r.derivatives + key, r.keys - key);
        vec_store(r.scores + key, weight);
        vec_store(r.derivatives + key, weight * (derivative - mean) * vec_load(r.slopes + key));
    }
    return largest;
}

static void rotate_back(const train_rotation *row) {
    const train_rotation r = *row;
    const float *d = r.derivative;
    const size_t half = r.channels / 2;
    for (size_t i = 0, j = 1; r.is_interleaved && j < r.channels; i += 2, j += 2) {
        const float first = d[i] * r.cosines[i] + d[j] * r.sines[j];
        const float second = d[j] * r.cosines[j] - d[i] * r.sines[i];
        r.result[i] = r.accumulate ? r.result[i] + first : first;
        r.result[j] = r.accumulate ? r.result[j] + second : second;
    }
    for (size_t i = 0, j = half; !r.is_interleaved && i < half; i += VEC_LANES, j += VEC_LANES) {
        const size_t lanes = cpu_min(half - i, VEC_LANES);
        const vec first = load_lanes(d + i, lanes), second = load_lanes(d + j, lanes);
        put_lanes(r.result + i,
                  first * load_lanes(r.cosines + i, lanes) +
                      second * load_lanes(r.sines + j, lanes),
                  lanes, r.accumulate);
        put_lanes(r.result + j,
                  second * load_lanes(r.cosines + j, lanes) -
                      first * load_lanes(r.sines + i, lanes),
                  lanes, r.accumulate);
    }
}

CPU_TABLE(train_attention_kernels) = {.weigh_row = weigh_row, .rotate_back = rotate_back};
