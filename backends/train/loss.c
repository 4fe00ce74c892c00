/* LOSS nodes. Rows are summed in fixed blocks, so the loss does not depend on the threads. */
#include "train/base/train.h"
#include "train/kernels/descent.h"

#include <math.h>
#include <string.h>

enum { BLOCK_FLOATS = 1024 };

typedef float loss_kernel(const train_loss_row *row);

typedef struct loss_rule {
    const char *name;
    size_t offset; /* of its kernel in train_descent_kernels */
    bool has_rows; /* it is a mean over rows of classes, and not over elements */
} loss_rule;

#define KERNEL(member) #member, offsetof(train_descent_kernels, member)

static const loss_rule rules[] = {
    [FERRY_LOSS_MSE] = {KERNEL(squared_error)},
    [FERRY_LOSS_CCE] = {KERNEL(cross_entropy), .has_rows = true},
    [FERRY_LOSS_BCE] = {KERNEL(binary_cross_entropy)},
    [FERRY_LOSS_MAE] = {KERNEL(absolute_error)},
    [FERRY_LOSS_HUBER] = {KERNEL(huber)},
    [FERRY_LOSS_CUSTOM] = {KERNEL(product)},
};

bool train_knows_loss(ferry_loss type) {
    return (size_t)type < sizeof rules / sizeof *rules && rules[type].name;
}

typedef struct loss {
    ferry_loss_node node;
    loss_kernel *measure;
    size_t elements, row_floats, rows, block_rows;
    size_t terms; /* that the loss is the mean of */
    bool labelled;
} loss;

static void measure_blocks(void *user, size_t begin, size_t end, int32_t worker) {
    (void)worker;
    const cpu_job *job = user;
    const loss *l = job->state;
    const float *prediction = ferry_call_data(job->call, l->node.prediction);
    const void *target = ferry_call_data(job->call, l->node.target);
    float *derivative = ferry_call_data(job->call, l->node.derivative);
    const float *weights = ferry_call_data(job->call, l->node.row_weights);
    double *sums = ferry_call_scratch(job->call);
    for (size_t block = begin; block < end; block++) {
        double sum = 0;
        for (size_t row = block * l->block_rows;
             row < cpu_min((block + 1) * l->block_rows, l->rows); row++) {
            size_t at = row * l->row_floats;
            float weight = weights ? weights[row] : 1;
            if (weight == 0) {
                if (derivative && !l->node.accumulate)
                    memset(derivative + at, 0, l->row_floats * sizeof *derivative);
                continue;
            }
            sum += (double)weight *
                   l->measure(&(train_loss_row){
                       .count = cpu_min(l->row_floats, l->elements - at),
                       .prediction = prediction + at,
                       .target = l->labelled ? NULL : (const float *)target + at,
                       .label = l->labelled ? (size_t)((const int32_t *)target)[row] : 0,
                       .derivative = derivative ? derivative + at : NULL,
                       .share = weight * l->node.weight / (float)l->terms,
                       .delta = l->node.huber_delta,
                       .smoothing = l->node.label_smoothing,
                       .logit_scale = l->node.logit_scale,
                       .accumulate = l->node.accumulate});
        }
        sums[block] = sum;
    }
}

static ferry_status check_labels(const loss *l, const ferry_call *call) {
    const int32_t *labels = ferry_call_data(call, l->node.target);
    const float *weights = ferry_call_data(call, l->node.row_weights);
    for (size_t row = 0; l->labelled && row < l->rows; row++)
        if ((labels[row] < 0 || (size_t)labels[row] >= l->row_floats) &&
            (!weights || weights[row] != 0))
            return call->host->fail(call->host, FERRY_BAD_DATA,
                                    "label %d, in row %zu of the batch, is out of range: the model "
                                    "has %zu classes, counted from 0",
                                    labels[row], row, l->row_floats);
    return FERRY_OK;
}

static ferry_status run(void *state, const ferry_call *call) {
    const loss *l = state;
    FERRY_TRY(check_labels(l, call));
    size_t blocks = cpu_divide_up(l->rows, l->block_rows);
    cpu_run_job(l, call, blocks, l->block_rows * l->row_floats, measure_blocks);
    const double *sums = ferry_call_scratch(call);
    double total = 0;
    for (size_t block = 0; block < blocks; block++)
        total += sums[block];
    float *value = ferry_call_data(call, l->node.value);
    *value = (float)(total * l->node.weight / (double)l->terms);
    if (!isfinite(*value))
        return call->host->fail(call->host, FERRY_NOT_FINITE,
                                "the loss is %s; lower the learning rate, or check the data",
                                isnan(*value) ? "NaN" : "infinite");
    return FERRY_OK;
}

ferry_status train_lower_loss(cpu_lowering *lowering, const ferry_node *node) {
    const train_descent_kernels *kernels = train_kernels_of(lowering->context).descent;
    const ferry_shape *shape = &cpu_tensor(lowering, node->loss->prediction)->shape;
    const loss_rule *rule = &rules[node->loss->type];
    loss l = {.node = *node->loss,
              .measure = *(loss_kernel *const *)((const char *)kernels + rule->offset),
              .elements = ferry_shape_elements(shape),
              .row_floats = shape->rank ? (size_t)shape->dims[shape->rank - 1] : 1,
              .labelled = cpu_tensor(lowering, node->loss->target)->type == FERRY_INT32};
    if (!rule->has_rows)
        l.row_floats = l.node.row_weights >= 0 ? 1 : BLOCK_FLOATS;
    l.rows = cpu_divide_up(l.elements, l.row_floats);
    l.block_rows = cpu_divide_up(BLOCK_FLOATS, l.row_floats);
    l.terms = l.node.row_weights >= 0 ? 1 : rule->has_rows ? l.rows : l.elements;
    return train_add_step(
        lowering,
        &(train_step){rule->name, run, &l, sizeof l,
                      .scratch_floats = 2 * cpu_divide_up(l.rows, l.block_rows), .read_count = 3,
                      .reads = {l.node.prediction, l.node.target, l.node.row_weights},
                      .target_count = 2,
                      .targets = {{l.node.derivative, l.node.accumulate}, {l.node.value}},
                      .in_place = l.node.derivative >= 0 && l.node.row_weights >= 0});
}
