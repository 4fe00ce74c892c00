#include "train/kernels/descent.h"

#include "common/lookahead.h"
#include "common/simd/math.h"
#include "train/kernels/nonzero.h"

/* The probabilities of wrong classes decay towards the denormals, and so would all that they
 * multiply. Long before that they cease to matter. */
SIMD_INLINE vec flush(vec probabilities) {
    return vec_select(vec_less(probabilities, vec_splat(1e-20F)), vec_zero(), probabilities);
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

SIMD_INLINE vec load_error(const train_loss_row *row, size_t i) {
    return vec_load_up_to(row->prediction + i, row->count - i) -
           vec_load_up_to(row->target + i, row->count - i);
}

static float absolute_error(const train_loss_row *row) {
    vec sum = vec_zero(), share = vec_splat(row->share);
    for (size_t i = 0; i < row->count; i += VEC_LANES) {
        vec error = load_error(row, i);
        vec slope = vec_select(vec_less(error, vec_zero()), -share, share);
        sum += vec_abs(error);
        if (row->derivative)
            put_derivative(row, i, vec_select(vec_equal(error, vec_zero()), vec_zero(), slope));
    }
    return vec_sum(sum);
}

static float huber(const train_loss_row *row) {
    vec sum = vec_zero(), delta = vec_splat(row->delta);
    for (size_t i = 0; i < row->count; i += VEC_LANES) {
        vec error = load_error(row, i), size = vec_abs(error);
        vec slope = vec_select(vec_less(size, delta), size, delta);
        sum = vec_fma(slope, size - slope * 0.5F, sum);
        if (row->derivative)
            put_derivative(row, i,
                           vec_select(vec_less(error, vec_zero()), -slope, slope) * row->share);
    }
    return vec_sum(sum);
}

static float product(const train_loss_row *row) {
    vec sum = vec_zero();
    for (size_t i = 0; i < row->count; i += VEC_LANES) {
        vec target = vec_load_up_to(row->target + i, row->count - i);
        vec term = vec_load_up_to(row->prediction + i, row->count - i) * target;
        sum += vec_select(vec_equal(target, vec_zero()), vec_zero(), term);
        if (row->derivative)
            put_derivative(row, i, target * row->share);
    }
    return vec_sum(sum);
}

SIMD_INLINE vmask lanes_inside(const train_loss_row *row, size_t i) {
    static const float lane_numbers[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return vec_less(vec_load(lane_numbers), vec_splat((float)(row->count - i)));
}

/* Lanes past the row's end hold minus infinity. */
SIMD_INLINE vec load_logits(const train_loss_row *row, size_t i) {
    vec logits = vec_load_up_to(row->prediction + i, row->count - i) * row->logit_scale;
    return vec_select(lanes_inside(row, i), logits, vec_splat(-INFINITY));
}

/* Smoothed over `classes`. Lanes past the row's end hold 0. */
SIMD_INLINE vec load_target(const train_loss_row *row, size_t i, size_t classes) {
    vec target = row->target ? vec_load_up_to(row->target + i, row->count - i) : vec_zero();
    if (!row->target && row->label - i < VEC_LANES)
        target[row->label - i] = 1;
    if (row->smoothing == 0)
        return target;
    target = target * (1 - row->smoothing) + row->smoothing / (float)classes;
    return vec_select(lanes_inside(row, i), target, vec_zero());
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
    bool is_spread = row->target || row->smoothing != 0;
    for (size_t i = 0; is_spread && i < row->count; i += VEC_LANES) {
        vec target = load_target(row, i, row->count);
        vec loss = target * (peak - load_logits(row, i) + log_total);
        losses += vec_select(vec_equal(target, vec_zero()), vec_zero(), loss);
        masses += target;
    }
    float mass = is_spread ? vec_sum(masses) : 1, factor = row->share * row->logit_scale;
    float loss = is_spread ? vec_sum(losses)
                           : peak - row->prediction[row->label] * row->logit_scale + log_total;

    for (size_t i = 0; row->derivative && i < row->count; i += VEC_LANES) {
        vec power = flush(vec_exp_nonpositive(load_logits(row, i) - peak));
        put_derivative(row, i, (power * (mass / total) - load_target(row, i, row->count)) * factor);
    }
    return loss;
}

/* log(1 + x), which keeps its digits where 1 + x rounds to 1. */
SIMD_INLINE vec log_one_plus(vec x) {
    vec series = x * vec_fma(x, vec_fma(x, vec_splat(1.0F / 3), vec_splat(-0.5F)), vec_splat(1));
    return vec_select(vec_less(x, vec_splat(0.01F)), series, vec_log(x + 1));
}

/* Both the loss and its slope are taken from the side of the likelier answer, where nothing
 * overflows or cancels. Lanes past the row's end are sure of a target of 0. */
static float binary_cross_entropy(const train_loss_row *row) {
    vec sum = vec_zero();
    for (size_t i = 0; i < row->count; i += VEC_LANES) {
        vec logit = load_logits(row, i), target = load_target(row, i, 2);
        vmask is_no = vec_less(logit, vec_zero());
        vec odds = flush(vec_exp_nonpositive(-vec_abs(logit)));
        vec miss = vec_select(is_no, target, 1 - target);
        vec penalty = vec_select(vec_equal(miss, vec_zero()), vec_zero(), miss * vec_abs(logit));
        sum += vec_select(vec_equal(logit, logit), penalty + log_one_plus(odds), logit);
        vec slope = (odds / (odds + 1) - miss) * (row->share * row->logit_scale);
        if (row->derivative)
            put_derivative(row, i, vec_select(is_no, slope, -slope));
    }
    return vec_sum(sum);
}

/* As integers, the magnitudes keep their order, and a NaN comes after infinity. */
static float largest_magnitude(const float *values, size_t count) {
    ivec largest[2] = {{0}};
    size_t i = 0;
    for (; i + 2 * VEC_LANES <= count; i += 2 * VEC_LANES) {
        largest[0] = ivec_max(largest[0], vec_bits(vec_abs(vec_load(values + i))));
        largest[1] = ivec_max(largest[1], vec_bits(vec_abs(vec_load(values + i + VEC_LANES))));
    }
    largest[0] = ivec_max(largest[0], largest[1]);
    for (; i < count; i += VEC_LANES)
        largest[0] = ivec_max(largest[0], vec_bits(vec_abs(vec_load_up_to(values + i, count - i))));
    int32_t bits = 0;
    for (size_t lane = 0; lane < VEC_LANES; lane++)
        bits = largest[0][lane] > bits ? largest[0][lane] : bits;
    return vec_from_bits(ivec_splat(bits))[0];
}

/* The share of the gradient that each of Adam's moments takes in, and the rate with its sign. */
typedef struct rates {
    vec rate, momentum, mean, square, epsilon, kept;
} rates;

SIMD_INLINE rates rates_of(const ferry_update *update) {
    return (rates){vec_splat(-update->rate),     vec_splat(update->momentum),
                   vec_splat(1 - update->beta1), vec_splat(1 - update->beta2),
                   vec_splat(update->epsilon),   vec_splat(1 - update->decay)};
}

SIMD_INLINE void update_vector(const train_weights *weights, const rates *by, vec gradient,
                               size_t i, size_t lanes) {
    vec change = gradient * by->rate;
    if (weights->slots[1]) {
        vec mean = vec_load_up_to(weights->slots[0] + i, lanes);
        vec square = vec_load_up_to(weights->slots[1] + i, lanes);
        mean += (gradient - mean) * by->mean;
        square += (gradient * gradient - square) * by->square;
        vec_store_up_to(weights->slots[0] + i, mean, lanes);
        vec_store_up_to(weights->slots[1] + i, square, lanes);
        change = mean * by->rate / (vec_sqrt(square) + by->epsilon);
    } else if (weights->slots[0]) {
        change += vec_load_up_to(weights->slots[0] + i, lanes) * by->momentum;
        vec_store_up_to(weights->slots[0] + i, change, lanes);
    }
    vec_store_up_to(weights->values + i,
                    vec_fma(vec_load_up_to(weights->values + i, lanes), by->kept, change), lanes);
}

static void update(const train_weights *job, const ferry_update *numbers) {
    const train_weights weights = *job;
    const rates by = rates_of(numbers);
    size_t i = 0;
    for (; i + VEC_LANES <= weights.count; i += VEC_LANES)
        update_vector(&weights, &by, vec_load(weights.gradient + i), i, VEC_LANES);
    if (i < weights.count)
        update_vector(&weights, &by, vec_load_up_to(weights.gradient + i, weights.count - i), i,
                      weights.count % VEC_LANES);
}

enum { WIDEST = TRAIN_DESCENT_COLUMNS / 16, MOST_ROWS = 256 };

/* Some rows of a job, with a bit for each sample whose derivative is not zero. */
typedef struct block {
    size_t first, rows;
    uint64_t samples[MOST_ROWS];
} block;

/* The samples' columns are copied side by side, where they stay in level 1 for all the rows. */
SIMD_INLINE void descend_columns(int vectors, size_t lanes, const train_dense_descent *job,
                                 const block *b, size_t column, const ferry_update *numbers) {
    const train_weights weights = job->weights;
    const rates by = rates_of(numbers);
    const size_t inputs = job->inputs;
    float *panel = job->panel;
    for (size_t sample = 0; sample < job->samples; sample++) {
        const float *from = job->input + sample * inputs + column;
        SIMD_UNROLL
        for (int v = 0; v < vectors; v++)
            vec_store(panel + (sample * (size_t)vectors + (size_t)v) * VEC_LANES,
                      vec_load_up_to(from + v * VEC_LANES, lanes));
    }
    for (size_t row = 0, at = b->first * inputs + column; row < b->rows; row++, at += inputs) {
        const float *arrays[] = {weights.values, weights.slots[0], weights.slots[1]};
        SIMD_UNROLL
        for (int i = 0; i < 3; i++) {
            SIMD_UNROLL
            for (size_t line = 0; line < (size_t)vectors * VEC_LANES; line += 16)
                if (arrays[i])
                    cpu_fetch_line((uintptr_t)arrays[i] + (at + 2 * inputs + line) * sizeof(float));
        }
        vec sums[WIDEST] = {0};
        const float *derivative = job->derivative + b->first + row;
        for (uint64_t left = b->samples[row]; left; left &= left - 1) {
            size_t k = (size_t)__builtin_ctzll(left);
            vec factor = vec_splat(derivative[k * job->outputs]);
            const float *sample = panel + k * (size_t)vectors * VEC_LANES;
            SIMD_KEEP_SCALAR(sample);
            SIMD_UNROLL
            for (int v = 0; v < vectors; v++)
                sums[v] = vec_fma(factor, vec_load(sample + v * VEC_LANES), sums[v]);
        }
        SIMD_UNROLL
        for (int v = 0; v < vectors; v++)
            update_vector(&weights, &by, sums[v], at + (size_t)v * VEC_LANES, lanes);
    }
}

static void descend(const train_dense_descent *job, const ferry_update *numbers) {
    block b;
    for (b.first = 0; b.first < job->rows; b.first += MOST_ROWS) {
        b.rows = job->rows - b.first < MOST_ROWS ? job->rows - b.first : MOST_ROWS;
        mark_columns(job->derivative + b.first, job->outputs, job->samples, b.rows, b.samples);
        size_t column = 0;
        for (; column + WIDEST * VEC_LANES <= job->inputs; column += WIDEST * VEC_LANES)
            descend_columns(WIDEST, VEC_LANES, job, &b, column, numbers);
        for (; column + 3 * VEC_LANES <= job->inputs; column += 3 * VEC_LANES)
            descend_columns(3, VEC_LANES, job, &b, column, numbers);
        for (; column < job->inputs; column += VEC_LANES)
            descend_columns(1, job->inputs - column, job, &b, column, numbers);
    }
}

CPU_TABLE(train_descent_kernels) = {
    .squared_error = squared_error,
    .absolute_error = absolute_error,
    .huber = huber,
    .product = product,
    .cross_entropy = cross_entropy,
    .binary_cross_entropy = binary_cross_entropy,
    .peak = largest_magnitude,
    .update = update,
    .descend = descend,
};
