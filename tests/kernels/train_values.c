#include "kernels/trial.h"
#include "train/kernels/descent.h"
#include "train/kernels/formula.h"

#include <math.h>
#include <stdio.h>

KERNEL_CHECK(train_evaluate_formula, TRAIN_POWER_EXPONENT + 1) {
    static char number[12];
    (void)snprintf(number, sizeof number, "%d", t->variant);
    t->label = number;
    const train_formula formula = {t->variant, 1.5F, 0.25F, 2};
    train_plane p = {.rows = pick_size(t, 1, 8)};
    p.columns = flip_coin(t) ? pick_size(t, 1, 64) : MOST_LANES * pick_size(t, 1, 4);
    const bool dense = pick_size(t, 0, 1), whole_numbers = pick(t, 0, 3) == 0; /* zeros and ties */
    size_t counts[TRAIN_OPERANDS];
    for (int i = 0; i < TRAIN_OPERANDS; i++) {
        size_t stride = dense ? 1 : pick(t, 0, 2), length = (p.columns - 1) * stride + 1;
        p.column_strides[i] = (ptrdiff_t)stride, p.row_strides[i] = (ptrdiff_t)length;
        counts[i] = p.rows * length;
        p.data[i] = i == TRAIN_TARGET ? random_output(t, counts[i])
                                      : random_input(t, counts[i], -3.5F, 3.5F);
        for (size_t at = 0; whole_numbers && at < counts[i]; at++)
            p.data[i][at] = roundf(p.data[i][at]);
    }
    p.accumulate = flip_coin(t) || p.column_strides[TRAIN_TARGET] == 0;
    RUN(t->train.formula->evaluate(&formula, &p));
    record_floats(p.data[TRAIN_TARGET], counts[TRAIN_TARGET], ROUNDING);
}

KERNEL_CHECK(train_gate_by_output, 1) {
    train_gate gate = {.count = pick_size(t, 1, 512), .low = -0.5F, .high = 0.75F};
    gate.period = pick_size(t, 1, 64);
    gate.derivative = random_input(t, gate.count, -1, 1);
    gate.output = pick(t, 0, 3) ? random_input(t, gate.count, -1, 1) : NULL;
    float *result = random_output(t, gate.count), *sums = random_output(t, gate.period);
    gate.result = pick(t, 0, 3) ? result : NULL;
    gate.sums = pick(t, 0, 3) ? sums : NULL;
    RUN(t->train.formula->gate(&gate));
    record_floats(result, gate.count, 0);
    record_floats(sums, gate.period, ROUNDING);
}

KERNEL_CHECK(train_add_scaled, 1) {
    size_t count = pick_size(t, 1, 512);
    const float *from = random_input(t, count, -1, 1);
    float *to = random_output(t, count);
    RUN(t->train.formula->add_scaled(to, from, 0.3F, count));
    record_floats(to, count, ROUNDING);
}

KERNEL_CHECK(train_loss, 7) {
    enum { SPARSE = 2, PRODUCT = 6 };
    static const char *const names[] = {"squared_error",
                                        "cross_entropy",
                                        "cross_entropy of a label",
                                        "binary_cross_entropy",
                                        "absolute_error",
                                        "huber",
                                        "product"};
    t->label = names[t->variant];
    train_loss_row row = {.count = pick_size(t, 1, 256), .share = 0.25F, .logit_scale = 2};
    row.delta = 1.5F;
    row.smoothing = flip_coin(t) ? 0.125F : 0;
    row.prediction = random_input(t, row.count, -4, 4);
    if (t->variant == PRODUCT) /* terms of both signs would cancel */
        row.prediction = random_input(t, row.count, 0, 4);
    row.target = t->variant == SPARSE ? NULL : random_input(t, row.count, 0, 1);
    row.label = pick(t, 0, row.count - 1);
    float *derivative = random_output(t, row.count), loss = 0;
    row.derivative = pick(t, 0, 3) ? derivative : NULL;
    row.accumulate = flip_coin(t);
    const train_descent_kernels *k = t->train.descent;
    float (*const kernels[])(const train_loss_row *) = {
        k->squared_error,  k->cross_entropy, k->cross_entropy, k->binary_cross_entropy,
        k->absolute_error, k->huber,         k->product};
    RUN(loss = kernels[t->variant](&row));
    record_floats(&loss, 1, ROUNDING);
    record_floats(derivative, row.count, ROUNDING);
}

KERNEL_CHECK(train_peak, 1) {
    size_t count = pick_size(t, 1, 512);
    float *values = random_input(t, count, -9, 9), peak = 0;
    if (pick(t, 0, 3) == 0)
        values[pick(t, 0, count - 1)] = NAN;
    RUN(peak = t->train.descent->peak(values, count));
    record_floats(&peak, 1, 0);
}

static const ferry_update update = {.size = sizeof update,
                                    .rate = 0.1F,
                                    .momentum = 0.9F,
                                    .beta1 = 0.9F,
                                    .beta2 = 0.99F,
                                    .epsilon = 1e-3F};

/* The variant is the number of slots. */
static train_weights random_weights(trial *t, size_t count) {
    static const char *const names[] = {"sgd", "momentum", "adam"};
    t->label = names[t->variant];
    train_weights weights = {count, .values = random_output(t, count)};
    for (int i = 0; i < t->variant; i++) {
        weights.slots[i] = random_output(t, count);
        random_floats(&t->random, weights.slots[i], count, i ? 0.1F : -1, 1);
    }
    return weights;
}

static void record_weights(const train_weights *weights) {
    record_floats(weights->values, weights->count, ROUNDING);
    for (int i = 0; i < 2 && weights->slots[i]; i++)
        record_floats(weights->slots[i], weights->count, ROUNDING);
}

KERNEL_CHECK(train_update, 3) {
    train_weights weights = random_weights(t, pick_size(t, 1, 512));
    weights.gradient = random_input(t, weights.count, -1, 1);
    RUN(t->train.descent->update(&weights, &update));
    record_weights(&weights);
}

KERNEL_CHECK(train_descend, 3) {
    train_dense_descent job = {.inputs = pick_size(t, 1, 256)};
    job.rows = job.outputs = pick_size(t, 1, 24),
    job.samples = pick_size(t, 1, TRAIN_DESCENT_SAMPLES);
    job.input = random_input(t, job.samples * job.inputs, -1, 1);
    float *derivative = random_input(t, job.samples * job.outputs, -1, 1);
    for (size_t i = 0; i < job.samples * job.outputs; i++)
        derivative[i] *= (float)flip_coin(t);
    job.derivative = derivative;
    job.weights = random_weights(t, job.rows * job.inputs);
    job.panel = zeroed_output(job.samples * TRAIN_DESCENT_COLUMNS * sizeof(float));
    RUN(t->train.descent->descend(&job, &update));
    record_weights(&job.weights);
}
