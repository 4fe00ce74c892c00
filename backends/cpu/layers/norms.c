/* Operators that scale an element by its neighbours, and are no expression: INSTANCE_NORM,
 * LOCAL_RESPONSE_NORMALIZATION and ROPE. */
#include "common/view.h"
#include "cpu/layers/tile.h"
#include "cpu/layers/window.h"

enum { CHANNEL_BLOCK = 32, PIXEL_BLOCK = 32 };

typedef struct norm {
    const cpu_tile_kernels *tiles;
    const cpu_window_kernels *windows;
    const ferry_operator *op;
    ferry_range_task *task;
    size_t task_count, cost;
    size_t pixels, channels;
    bool channel_gamma, channel_beta;
    cpu_view angles; /* ROPE's tables */
} norm;

static const cpu_bounds unbounded = {-INFINITY, INFINITY};

static void add_pixels(const norm *n, const float *pixels, size_t count, size_t step,
                       size_t channels, double *totals) {
    float sums[CHANNEL_BLOCK];
    cpu_windows window = {1, 0, 0, 1, 0, count, step, channels, 1, unbounded};
    n->windows->fold[CPU_FOLD_SUM](&window, sums, pixels);
    for (size_t c = 0; c < channels; c++)
        totals[c] += sums[c];
}

/* A task is a block of one image's channels. */
static void normalize_instances(void *user, size_t begin, size_t end, int32_t worker) {
    (void)worker;
    const cpu_job *job = user;
    const norm *n = job->state;
    const float *gamma = ferry_call_data(job->call, n->op->inputs[1]);
    const float *beta = ferry_call_data(job->call, n->op->inputs[2]);
    const size_t blocks = cpu_divide_up(n->channels, CHANNEL_BLOCK);
    const ptrdiff_t step = (ptrdiff_t)n->channels;
    for (size_t task = begin; task < end; task++) {
        size_t first = task % blocks * CHANNEL_BLOCK,
               width = cpu_min(CHANNEL_BLOCK, n->channels - first);
        size_t start = task / blocks * n->pixels * n->channels + first;
        const float *in = (const float *)ferry_call_data(job->call, n->op->inputs[0]) + start;
        float *out = (float *)ferry_call_data(job->call, n->op->outputs[0]) + start;
        double sums[CHANNEL_BLOCK] = {0}, deviations[CHANNEL_BLOCK] = {0};
        float means[CHANNEL_BLOCK], factors[CHANNEL_BLOCK], offsets[CHANNEL_BLOCK];
        float block[PIXEL_BLOCK * CHANNEL_BLOCK];
        for (size_t p = 0; p < n->pixels; p += PIXEL_BLOCK)
            add_pixels(n, in + p * n->channels, cpu_min(PIXEL_BLOCK, n->pixels - p), n->channels,
                       width, sums);
        for (size_t c = 0; c < width; c++)
            means[c] = (float)(sums[c] / (double)n->pixels);
        cpu_tile centre = {0, width,    block, CHANNEL_BLOCK, {{in, step, 1}, {means, 0, 1}},
                           0, unbounded};
        for (size_t p = 0; p < n->pixels; p += PIXEL_BLOCK) {
            centre.rows = cpu_min(PIXEL_BLOCK, n->pixels - p);
            centre.in[0].data = in + p * n->channels;
            n->tiles->functions[CPU_SQUARED_DIFFERENCE](&centre);
            add_pixels(n, block, centre.rows, CHANNEL_BLOCK, width, deviations);
        }
        for (size_t c = 0; c < width; c++) {
            double spread = sqrt(deviations[c] / (double)n->pixels + n->op->params.epsilon);
            factors[c] = (float)(gamma[(first + c) * n->channel_gamma] / spread);
            offsets[c] = beta[(first + c) * n->channel_beta];
        }
        for (size_t p = 0; p < n->pixels; p += PIXEL_BLOCK) {
            centre.rows = cpu_min(PIXEL_BLOCK, n->pixels - p);
            centre.in[0].data = in + p * n->channels;
            n->tiles->functions[CPU_SUB](&centre);
            n->tiles->functions[CPU_MULTIPLY_ADD](
                &(cpu_tile){centre.rows,
                            width,
                            out + p * n->channels,
                            step,
                            {{block, CHANNEL_BLOCK, 1}, {factors, 0, 1}, {offsets, 0, 1}},
                            .bounds = cpu_activation_bounds(n->op->params.activation)});
        }
    }
}

/* The output's row holds the steps of x * exp(-beta * log(bias + alpha * sum of squares)). */
static void normalize_locally(void *user, size_t begin, size_t end, int32_t worker) {
    (void)worker;
    const cpu_job *job = user;
    const norm *n = job->state;
    const ferry_params *params = &n->op->params;
    const size_t channels = n->channels, radius = cpu_min((size_t)params->radius, channels - 1);
    const float power = -params->beta;
    cpu_tile_function *const *functions = n->tiles->functions;
    for (size_t row = begin; row < end && !ferry_host_cancelled(job->call->host); row++) {
        const float *in = (float *)ferry_call_data(job->call, n->op->inputs[0]) + row * channels;
        float *out = (float *)ferry_call_data(job->call, n->op->outputs[0]) + row * channels;
        cpu_operand x = {in, 0, 1}, y = {out, 0, 1};
        functions[CPU_SQUARE](&(cpu_tile){1, channels, out, 0, {x}});
        for (size_t shift = 1; shift <= 2 * radius && !ferry_host_cancelled(job->call->host);
             shift++) {
            size_t distance = (shift + 1) / 2, up = shift % 2 * distance, down = distance - up;
            cpu_operand other = {in + down, 0, 1};
            functions[CPU_MULTIPLY_ADD](&(cpu_tile){1,
                                                    channels - distance,
                                                    out + up,
                                                    0,
                                                    {other, other, {out + up, 0, 1}},
                                                    0,
                                                    unbounded});
        }
        functions[CPU_MULTIPLY_ADD](
            &(cpu_tile){1, channels, out, 0, {y, {&params->alpha}, {&params->bias}}, 0, unbounded});
        functions[CPU_LOG](&(cpu_tile){1, channels, out, 0, {y}});
        functions[CPU_MUL](&(cpu_tile){1, channels, out, 0, {y, {&power}}, 0, unbounded});
        functions[CPU_EXP](&(cpu_tile){1, channels, out, 0, {y}});
        functions[CPU_MUL](&(cpu_tile){1, channels, out, 0, {y, x}, 0, unbounded});
    }
}

/* Turns pairs of elements: neighbours, or one from each half of the row. */
static void rotate_pairs(void *user, size_t begin, size_t end, int32_t worker) {
    (void)worker;
    const cpu_job *job = user;
    const norm *n = job->state;
    const bool neighbours = n->op->params.mode == 1;
    const size_t channels = n->channels, distance = neighbours ? 1 : channels / 2;
    for (size_t row = begin; row < end; row++) {
        ptrdiff_t angle = cpu_access_at(&n->angles.space, &n->angles.access, row * channels);
        const float *in = (float *)ferry_call_data(job->call, n->op->inputs[0]) + row * channels;
        const float *sines = (float *)ferry_call_data(job->call, n->op->inputs[1]) + angle;
        const float *cosines = (float *)ferry_call_data(job->call, n->op->inputs[2]) + angle;
        float *out = (float *)ferry_call_data(job->call, n->op->outputs[0]) + row * channels;
        for (size_t i = 0, j = distance; j < channels; i += 1U + neighbours, j = i + distance) {
            out[i] = in[i] * cosines[i] - in[j] * sines[i];
            out[j] = in[i] * sines[j] + in[j] * cosines[j];
        }
    }
}

static ferry_status run_norm(void *state, const ferry_call *call) {
    const norm *n = state;
    return cpu_run_job(n, call, n->task_count, n->cost, n->task);
}

ferry_status cpu_lower_norm(cpu_lowering *lowering) {
    const ferry_operator *op = lowering->op;
    const ferry_shape *shape = &cpu_input(lowering, 0)->shape;
    bool by_instance = op->type == FERRY_OP_INSTANCE_NORM, rotates = op->type == FERRY_OP_ROPE;
    if (by_instance ? shape->rank != 4 || op->params.activation == FERRY_ACTIVATION_TANH
                    : !rotates && !(op->params.bias > 0 && op->params.alpha >= 0))
        return FERRY_OK;
    norm *n = cpu_allocate(lowering, sizeof *n);
    if (!n)
        return cpu_no_memory(lowering);
    *n = (norm){.tiles = lowering->context->kernels->f32.tile,
                .windows = lowering->context->kernels->f32.window,
                .op = op,
                .task = rotates ? rotate_pairs : normalize_locally,
                .task_count = cpu_axes_elements(shape, 0, shape->rank - 1),
                .channels = (size_t)shape->dims[shape->rank - 1]};
    if (rotates)
        n->angles = cpu_broadcast_view(&cpu_input(lowering, 1)->shape, shape);
    if (by_instance) {
        n->task = normalize_instances;
        n->task_count = (size_t)shape->dims[0] * cpu_divide_up(n->channels, CHANNEL_BLOCK);
        n->pixels = cpu_axes_elements(shape, 1, 3);
        n->channel_gamma = ferry_tensor_elements(cpu_input(lowering, 1)) > 1;
        n->channel_beta = ferry_tensor_elements(cpu_input(lowering, 2)) > 1;
    }
    n->cost = ferry_shape_elements(shape) / n->task_count * 8;
    const char *kernel = by_instance ? "instance_norm" : rotates ? "rope" : "local_response_norm";
    return cpu_add_step(lowering, (ferry_step){.kernel = kernel, .state = n, .run = run_norm});
}
