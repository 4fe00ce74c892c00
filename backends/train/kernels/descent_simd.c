#include "train/kernels/descent.h"

#include "cpu/simd/math.h"

/* The probabilities of wrong classes and the moments of idle weights decay towards the denormals,
 * on which some processors are a hundred times slower. Long before that they cease to matter. */
#define NEGLIGIBLE_PROBABILITY 1e-20F
#define NEGLIGIBLE_MOMENT 1e-30F

SIMD_INLINE vec flush(vec values, float negligible) {
    return vec_select(vec_less(vec_abs(values), vec_splat(negligible)), vec_zero(), values);
}

SIMD_INLINE void put_derivative(const train_loss_row *row, size_t i, vec values) {
    if (row->accumulate)
        values += vec_load_up_to(row->derivative + i, row->count - i);
    vec_store_up_to(row->derivative + i, values, row->count - i);
}

static float squared_error(const train_loss_row *row) {
    vec sum = vec_zero();
    for (size_t i = 0; i < row->count; i += VEC_LANES) {
        vec error = vec_load_up_to(row->prediction + i, row->count - i) -
                    vec_load_up_to(row->target + i, row->count - i);
        sum = vec_fma(error, error, sum);
        if (row->derivative)
            put_derivative(row, i, error * (2 * row->share));
    }
    return vec_sum(sum);
}

/* Lanes past the row's end hold minus infinity. */
SIMD_INLINE vec load_logits(const train_loss_row *row, size_t i) {
    static const float lane_numbers[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    vmask inside = vec_less(vec_load(lane_numbers), vec_splat((float)(row->count - i)));
    vec logits = vec_load_up_to(row->prediction + i, row->count - i) * row->logit_scale;
    return vec_select(inside, logits, vec_splat(-INFINITY));
}

static float cross_entropy(const train_loss_row *row) {
    vec largest = vec_splat(-INFINITY), powers = vec_zero();
    for (size_t i = 0; i < row->count; i += VEC_LANES)
        largest = vec_max(largest, load_logits(row, i));
    float peak = vec_largest(largest);
    for (size_t i = 0; i < row->count; i += VEC_LANES)
        powers += vec_exp_nonpositive(load_logits(row, i) - peak);
    float total = vec_sum(powers), log_total = logf(total);

    vec losses = vec_zero(), masses = vec_zero();
    for (size_t i = 0; row->target && i < row->count; i += VEC_LANES) {
        vec target = vec_load_up_to(row->target + i, row->count - i);
        vec loss = target * (peak - load_logits(row, i) + log_total);
        losses += vec_select(vec_equal(target, vec_zero()), vec_zero(), loss);
        masses += target;
    }
    float mass = row->target ? vec_sum(masses) : 1, factor = row->share * row->logit_scale;
    float loss = row->target ? vec_sum(losses)
                             : peak - row->prediction[row->label] * row->logit_scale + log_total;

    for (size_t i = 0; row->derivative && i < row->count; i += VEC_LANES) {
        vec power = flush(vec_exp_nonpositive(load_logits(row, i) - peak), NEGLIGIBLE_PROBABILITY);
        vec target = row->target ? vec_load_up_to(row->target + i, row->count - i) : vec_zero();
        if (!row->target && row->label - i < VEC_LANES)
            target[row->label - i] = 1;
        put_derivative(row, i, (power * (mass / total) - target) * factor);
    }
    return loss;
}

SIMD_INLINE void update_vector(const train_weights *weights, const ferry_update *update, size_t i,
                               size_t lanes) {
    vec gradient = vec_load_up_to(weights->gradient + i, lanes);
    vec change = gradient * -update->rate;
    if (weights->slots[1]) {
        vec mean = vec_load_up_to(weights->slots[0] + i, lanes);
        vec square = vec_load_up_to(weights->slots[1] + i, lanes);
        mean = flush(mean + (gradient - mean) * (1 - update->beta1), NEGLIGIBLE_MOMENT);
        square += (gradient * gradient - square) * (1 - update->beta2);
        square = flush(square, NEGLIGIBLE_MOMENT);
        vec_store_up_to(weights->slots[0] + i, mean, lanes);
        vec_store_up_to(weights->slots[1] + i, square, lanes);
        change = mean * -update->rate / (vec_sqrt(square) + update->epsilon);
    } else if (weights->slots[0]) {
        change += vec_load_up_to(weights->slots[0] + i, lanes) * update->momentum;
        vec_store_up_to(weights->slots[0] + i, flush(change, NEGLIGIBLE_MOMENT), lanes);
    }
    vec_store_up_to(weights->values + i, vec_load_up_to(weights->values + i, lanes) + change,
                    lanes);
}

static void update(const train_weights *job, const ferry_update *numbers) {
    const train_weights weights = *job;
    const ferry_update update = *numbers;
    size_t i = 0;
    for (; i + VEC_LANES <= weights.count; i += VEC_LANES)
        update_vector(&weights, &update, i, VEC_LANES);
    if (i < weights.count)
        update_vector(&weights, &update, i, weights.count % VEC_LANES);
}

CPU_TABLE(train_descent_kernels) = {
    .squared_error = squared_error,
    .cross_entropy = cross_entropy,
    .update = update,
};
