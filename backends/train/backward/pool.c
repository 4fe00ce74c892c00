/* MAX_POOL_2D and AVERAGE_POOL_2D. Each worker takes whole images, as windows may overlap. */
#include "train/kernels/formula.h"
#include "train/train.h"

#include <string.h>

typedef struct pool_axis {
    size_t input, output, taps, stride, before;
} pool_axis;

typedef struct pool {
    const train_formula_kernels *kernels;
    pool_axis down, across;
    size_t images, channels;
    int32_t input, derivative; /* an average has no input */
    train_target target;
    bool tiled; /* the windows write each pixel once, up to the last one's end */
} pool;

typedef struct extent {
    size_t first, count;
} extent;

static extent window_at(const pool_axis *axis, size_t output) {
    size_t start = output * axis->stride, first = cpu_max(start, axis->before) - axis->before;
    size_t end = cpu_min(cpu_max(start + axis->taps, axis->before) - axis->before, axis->input);
    return (extent){first, end > first ? end - first : 0};
}

static void clear_uncovered(const pool *p, float *image) {
    size_t line = p->across.input * p->channels;
    size_t lines = p->tiled ? cpu_min(p->down.output * p->down.taps, p->down.input) : 0;
    size_t covered = p->across.output * p->across.taps * p->channels;
    for (size_t y = 0; covered < line && y < lines; y++)
        memset(image + y * line + covered, 0, (line - covered) * sizeof *image);
    memset(image + lines * line, 0, (p->down.input - lines) * line * sizeof *image);
}

static void route_images(void *user, size_t begin, size_t end, int32_t worker) {
    (void)worker;
    const cpu_job *job = user;
    const pool *p = job->state;
    const pool_axis *across = &p->across;
    const float *input = ferry_call_data(job->call, p->input);
    const float *derivative = ferry_call_data(job->call, p->derivative);
    float *result = ferry_call_data(job->call, p->target.tensor);
    train_windows windows = {.channels = p->channels,
                             .step = across->stride * p->channels,
                             .row_stride = across->input * p->channels,
                             .accumulate = p->target.accumulate || !p->tiled};
    for (size_t line = begin * p->down.output; line < end * p->down.output; line++) {
        size_t image = line / p->down.output * p->down.input * windows.row_stride;
        if (line % p->down.output == 0 && !p->target.accumulate)
            clear_uncovered(p, result + image);
        extent rows = window_at(&p->down, line % p->down.output);
        for (size_t x = 0; x < across->output; x += windows.count) {
            extent columns = window_at(across, x);
            size_t room = across->input - columns.first - columns.count;
            bool whole = columns.count == across->taps;
            size_t at = image + rows.first * windows.row_stride + columns.first * p->channels;
            windows.count = whole ? cpu_min(room / across->stride + 1, across->output - x) : 1;
            windows.rows = rows.count;
            windows.columns = columns.count;
            windows.input = input ? input + at : NULL;
            windows.derivative = derivative + (line * across->output + x) * p->channels;
            windows.result = result + at;
            p->kernels->route(&windows);
        }
    }
}

static ferry_status run(void *state, const ferry_call *call) {
    const pool *p = state;
    return cpu_run_job(p, call, p->images, p->down.input * p->across.input * p->channels,
                       route_images);
}

static pool_axis axis_of(const train_node *node, int axis, int32_t taps, int32_t stride) {
    const ferry_operator *op = node->op;
    return (pool_axis){(size_t)train_shape(node, op->inputs[0])->dims[axis],
                       (size_t)train_shape(node, op->outputs[0])->dims[axis], (size_t)taps,
                       (size_t)stride, (size_t)op->geometry.before[axis]};
}

static bool is_tiled(const pool_axis *axis) {
    return axis->before == 0 && (axis->taps == axis->stride || axis->output == 1);
}

ferry_status train_pool(train_node *node) {
    const ferry_params *params = &node->op->params;
    const int32_t *dims = train_shape(node, node->op->inputs[0])->dims;
    bool maximum = node->op->type == FERRY_OP_MAX_POOL_2D;
    pool p = {.kernels = train_formula_kernels_for(node->lowering->context->isa),
              .down = axis_of(node, 1, params->filter_h, params->stride_h),
              .across = axis_of(node, 2, params->filter_w, params->stride_w),
              .images = (size_t)dims[0],
              .channels = (size_t)dims[3],
              .input = maximum ? node->op->inputs[0] : FERRY_NO_TENSOR,
              .derivative = node->derivative,
              .target = train_target_of(node, 0)};
    p.tiled = is_tiled(&p.down) && is_tiled(&p.across);
    return train_add_step(node->lowering,
                          &(train_step){maximum ? "max_pool_backward" : "average_pool_backward",
                                        run, &p, sizeof p, .read_count = 2,
                                        .reads = {p.derivative, p.input}, .target_count = 1,
                                        .targets = {p.target}});
}
