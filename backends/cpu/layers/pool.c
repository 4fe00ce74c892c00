/* Max and average pools of floats. */
#include "cpu/layers/reduce.h"

typedef struct pool_axis {
    size_t input, output, taps, stride, before;
} pool_axis;

typedef struct pool {
    const cpu_window_kernels *kernels;
    cpu_fold fold;
    int32_t input, output;
    pool_axis down, across;
    size_t batch, channels;
    size_t most_windows; /* in one call of a kernel */
    cpu_bounds bounds;
} pool;

typedef struct span {
    size_t first, length;
} span;

/* The part of a window that lies inside the image. Padding is less than a window, so it is never
 * empty. */
static span window_span(const pool_axis *axis, size_t position) {
    size_t start = position * axis->stride;
    size_t first = cpu_max(start, axis->before) - axis->before;
    return (span){first, cpu_min(start + axis->taps - axis->before, axis->input) - first};
}

static void pool_rows(void *user, size_t begin, size_t end, int32_t worker) {
    (void)worker;
    const cpu_job *job = user;
    const pool *p = job->state;
    const pool_axis *across = &p->across;
    const float *input = ferry_call_data(job->call, p->input);
    float *output = ferry_call_data(job->call, p->output);
    cpu_windows windows = {.in_step = across->stride * p->channels,
                           .out_step = p->channels,
                           .row_step = across->input * p->channels,
                           .pixel_step = p->channels,
                           .channels = p->channels,
                           .scale = 1,
                           .bounds = p->bounds};
    for (size_t row = begin; row < end; row++) {
        span rows = window_span(&p->down, row % p->down.output);
        const float *top =
            input + (row / p->down.output * p->down.input + rows.first) * windows.row_step;
        windows.height = rows.length;
        for (size_t x = 0; x < across->output && !ferry_host_cancelled(job->call->host);
             x += windows.count) {
            span columns = window_span(across, x);
            windows.width = columns.length;
            windows.count = 1;
            if (columns.length == across->taps)
                windows.count +=
                    cpu_min((across->input - columns.first - across->taps) / across->stride,
                            cpu_min(across->output - x, p->most_windows) - 1);
            if (p->fold == CPU_FOLD_SUM)
                windows.scale = 1 / (float)(rows.length * columns.length);
            p->kernels->fold[p->fold](&windows, output + (row * across->output + x) * p->channels,
                                      top + columns.first * p->channels);
        }
    }
}

static size_t largest_window(const pool *p) {
    return cpu_min(p->down.taps, p->down.input) * cpu_min(p->across.taps, p->across.input);
}

static ferry_status run_pool(void *state, const ferry_call *call) {
    const pool *p = state;
    return cpu_run_job(p, call, p->batch * p->down.output,
                       p->across.output * cpu_max(p->channels, 8) * largest_window(p) / 2,
                       pool_rows);
}

static pool_axis describe_axis(const cpu_lowering *lowering, int32_t axis, int32_t taps,
                               int32_t stride) {
    return (pool_axis){(size_t)cpu_input(lowering, 0)->shape.dims[axis],
                       (size_t)cpu_output(lowering, 0)->shape.dims[axis], (size_t)taps,
                       (size_t)stride, (size_t)lowering->op->geometry.before[axis]};
}

static bool covers_axis(const pool_axis *axis) {
    return axis->output == 1 && window_span(axis, 0).length == axis->input;
}

ferry_status cpu_lower_pool(cpu_lowering *lowering) {
    const ferry_operator *op = lowering->op;
    const ferry_shape *shape = &cpu_input(lowering, 0)->shape;
    if (!cpu_takes_float(lowering) || op->params.activation == FERRY_ACTIVATION_TANH)
        return FERRY_OK;
    pool described = {.kernels = lowering->context->kernels->f32.window,
                      .fold = op->type == FERRY_OP_MAX_POOL_2D ? CPU_FOLD_MAXIMUM : CPU_FOLD_SUM,
                      .input = op->inputs[0],
                      .output = op->outputs[0],
                      .down = describe_axis(lowering, 1, op->params.filter_h, op->params.stride_h),
                      .across =
                          describe_axis(lowering, 2, op->params.filter_w, op->params.stride_w),
                      .batch = (size_t)shape->dims[0],
                      .channels = (size_t)shape->dims[3],
                      .bounds = cpu_activation_bounds(op->params.activation)};
    if (covers_axis(&described.down) && covers_axis(&described.across) &&
        op->params.activation == FERRY_ACTIVATION_NONE)
        return cpu_add_reduction(lowering, 1U << 1 | 1U << 2, described.fold,
                                 described.fold == CPU_FOLD_SUM);
    pool *p = cpu_allocate(lowering, sizeof *p);
    if (!p)
        return cpu_no_memory(lowering);
    *p = described;
    p->most_windows = cpu_max((size_t)CPU_SLICE_COST / largest_window(p) / p->channels, 1);
    return cpu_add_step(lowering, (ferry_step){.kernel = "pool", .state = p, .run = run_pool});
}
