/* GROUP_NORM; INSTANCE_NORM, which has a group for each channel; and the LAYER_NORM that is no
 * expression, whose rows are planes of one channel. */
#include "cpu/layers/tile.h"
#include "cpu/layers/window.h"

enum { CHANNEL_BLOCK = 32, PIXEL_BLOCK = 32 };

typedef struct group_norm {
    const cpu_tile_kernels *tiles;
    const cpu_window_kernels *windows;
    const ferry_operator *op;
    size_t samples, pixels, channels;
    size_t group; /* its channels */
    size_t span;  /* the channels of a task: one group, or several that fit a block */
    bool channels_last, channel_gamma, channel_beta;
} group_norm;

/* Some channels of one sample. */
typedef struct task {
    const group_norm *norm;
    const float *gamma, *beta, *in;
    float *out;
    size_t first, count;
} task;

static const cpu_bounds unbounded = {-INFINITY, INFINITY};

static void find_affine(const task *t, size_t offset, size_t width, const double *variances,
                        float *factors, float *shifts) {
    const group_norm *n = t->norm;
    for (size_t c = 0; c < width; c++) {
        size_t channel = t->first + offset + c;
        double deviation = sqrt(variances[(offset + c) / n->group] + n->op->params.epsilon);
        factors[c] = (float)((t->gamma ? t->gamma[channel * n->channel_gamma] : 1) / deviation);
        shifts[c] = t->beta ? t->beta[channel * n->channel_beta] : 0;
    }
}

/* Fills `block` with a function of some pixels and their groups' means. */
static void center(const task *t, cpu_function function, size_t pixel, size_t offset,
                   const float *means, float *block) {
    const group_norm *n = t->norm;
    n->tiles->functions[function](&(cpu_tile){
        cpu_min(PIXEL_BLOCK, n->pixels - pixel),
        cpu_min(CHANNEL_BLOCK, t->count - offset),
        block,
        CHANNEL_BLOCK,
        {{t->in + pixel * n->channels + offset, (ptrdiff_t)n->channels, 1}, {means, 0, 1}},
        .bounds = unbounded});
}

/* For each group, the mean of its values; or with `means`, of their squared distances from those.
 */
static void average(const task *t, const float *means, double *averages) {
    const group_norm *n = t->norm;
    float block[PIXEL_BLOCK * CHANNEL_BLOCK], sums[CHANNEL_BLOCK];
    for (size_t offset = 0; offset < t->count; offset += CHANNEL_BLOCK) {
        size_t width = cpu_min(CHANNEL_BLOCK, t->count - offset);
        double totals[CHANNEL_BLOCK] = {0};
        for (size_t p = 0; p < n->pixels; p += PIXEL_BLOCK) {
            cpu_windows window = {1,
                                  0,
                                  0,
                                  1,
                                  0,
                                  cpu_min(PIXEL_BLOCK, n->pixels - p),
                                  means ? CHANNEL_BLOCK : n->channels,
                                  width,
                                  1,
                                  unbounded};
            if (means)
                center(t, CPU_SQUARED_DIFFERENCE, p, offset, means, block);
            n->windows->fold[CPU_FOLD_SUM](&window, sums,
                                           means ? block : t->in + p * n->channels + offset);
            for (size_t c = 0; c < width; c++)
                totals[c] += sums[c];
        }
        for (size_t c = 0; c < width; c++)
            averages[(offset + c) / n->group] += totals[c] / (double)(n->pixels * n->group);
    }
}

static void normalize_pixels(const task *t) {
    const group_norm *n = t->norm;
    double averages[CHANNEL_BLOCK] = {0}, variances[CHANNEL_BLOCK] = {0};
    float means[CHANNEL_BLOCK], factors[CHANNEL_BLOCK], shifts[CHANNEL_BLOCK];
    float block[PIXEL_BLOCK * CHANNEL_BLOCK];
    average(t, NULL, averages);
    /* A task of several blocks is one group, so these serve for each. */
    for (size_t c = 0; c < CHANNEL_BLOCK; c++)
        means[c] = (float)averages[c / n->group];
    average(t, means, variances);
    for (size_t offset = 0; offset < t->count; offset += CHANNEL_BLOCK) {
        size_t width = cpu_min(CHANNEL_BLOCK, t->count - offset);
        find_affine(t, offset, width, variances, factors, shifts);
        for (size_t p = 0; p < n->pixels; p += PIXEL_BLOCK) {
            center(t, CPU_SUB, p, offset, means, block);
            n->tiles->functions[CPU_MULTIPLY_ADD](
                &(cpu_tile){cpu_min(PIXEL_BLOCK, n->pixels - p),
                            width,
                            t->out + p * n->channels + offset,
                            (ptrdiff_t)n->channels,
                            {{block, CHANNEL_BLOCK, 1}, {factors, 0, 1}, {shifts, 0, 1}},
                            .bounds = cpu_activation_bounds(n->op->params.activation)});
        }
    }
}

/* The mean of a function over a long row, whose pieces are added in double. */
static double average_row(const task *t, cpu_function function, float mean) {
    enum { PIECE = 4096 };
    size_t length = t->count * t->norm->pixels;
    double total = 0;
    for (size_t done = 0; done < length; done += PIECE) {
        float sum;
        t->norm->tiles->functions[function](&(cpu_tile){1,
                                                        cpu_min(PIECE, length - done),
                                                        &sum,
                                                        1,
                                                        {{t->in + done, 0, 1}, {&mean}},
                                                        .alpha = 1});
        total += sum;
    }
    return total / (double)length;
}

static void normalize_planes(const task *t) {
    enum { CACHED_FLOATS = 4096 };
    const group_norm *n = t->norm;
    const ptrdiff_t step = (ptrdiff_t)n->pixels;
    float mean = (float)average_row(t, CPU_ROW_SUM, 0);
    double variance = average_row(t, CPU_ROW_DEVIATIONS, mean);
    size_t block = cpu_min(cpu_divide_up(CACHED_FLOATS, n->pixels), CHANNEL_BLOCK);
    for (size_t offset = 0; offset < t->count; offset += block) {
        float factors[CHANNEL_BLOCK], shifts[CHANNEL_BLOCK], *out = t->out + offset * n->pixels;
        size_t rows = cpu_min(block, t->count - offset);
        find_affine(t, offset, rows, &variance, factors, shifts);
        n->tiles->functions[CPU_SUB](&(cpu_tile){rows,
                                                 n->pixels,
                                                 out,
                                                 step,
                                                 {{t->in + offset * n->pixels, step, 1}, {&mean}},
                                                 .bounds = unbounded});
        n->tiles->functions[CPU_MULTIPLY_ADD](
            &(cpu_tile){rows,
                        n->pixels,
                        out,
                        step,
                        {{out, step, 1}, {factors, 1, 0}, {shifts, 1, 0}},
                        .bounds = cpu_activation_bounds(n->op->params.activation)});
    }
}

static void normalize(void *user, size_t begin, size_t end, int32_t worker) {
    (void)worker;
    const cpu_job *job = user;
    const group_norm *n = job->state;
    size_t spans = cpu_divide_up(n->channels, n->span);
    for (size_t index = begin; index < end; index++) {
        size_t first = index % spans * n->span;
        size_t start =
            index / spans * n->pixels * n->channels + first * (n->channels_last ? 1 : n->pixels);
        task t = {n,
                  ferry_call_data(job->call, ferry_operator_input(n->op, 1)),
                  ferry_call_data(job->call, ferry_operator_input(n->op, 2)),
                  (const float *)ferry_call_data(job->call, n->op->inputs[0]) + start,
                  (float *)ferry_call_data(job->call, n->op->outputs[0]) + start,
                  first,
                  cpu_min(n->span, n->channels - first)};
        (n->channels_last ? normalize_pixels : normalize_planes)(&t);
    }
}

static ferry_status run(void *state, const ferry_call *call) {
    const group_norm *n = state;
    return cpu_run_job(n, call, n->samples * cpu_divide_up(n->channels, n->span),
                       n->pixels * cpu_min(n->span, n->channels) * 8, normalize);
}

ferry_status cpu_lower_group_norm(cpu_lowering *lowering) {
    const ferry_operator *op = lowering->op;
    const ferry_shape *shape = &cpu_input(lowering, 0)->shape;
    int32_t axis = op->geometry.axis;
    bool by_rows = op->type == FERRY_OP_LAYER_NORM;
    ferry_shape planes = {3, {(int32_t)cpu_axes_elements(shape, 0, axis), 1, shape->dims[axis]}};
    if (by_rows) {
        shape = &planes;
        axis = 1;
    }
    bool by_instance = op->type == FERRY_OP_INSTANCE_NORM, channels_last = axis == shape->rank - 1;
    if ((!channels_last && axis != 1) || op->params.activation == FERRY_ACTIVATION_TANH)
        return FERRY_OK;
    group_norm *n = cpu_allocate(lowering, sizeof *n);
    if (!n)
        return cpu_no_memory(lowering);
    size_t channels = (size_t)shape->dims[axis];
    size_t group = by_instance || by_rows ? 1 : channels / (size_t)op->params.count;
    *n = (group_norm){.tiles = lowering->context->kernels->f32.tile,
                      .windows = lowering->context->kernels->f32.window,
                      .op = op,
                      .samples = (size_t)shape->dims[0],
                      .pixels = cpu_axes_elements(shape, 1, shape->rank) / channels,
                      .channels = channels,
                      .group = group,
                      .span = channels_last ? cpu_max(CHANNEL_BLOCK / group, 1) * group : group,
                      .channels_last = channels_last,
                      .channel_gamma = cpu_varies_by_channel(lowering, op, 1),
                      .channel_beta = cpu_varies_by_channel(lowering, op, 2)};
    return cpu_add_step(lowering,
                        (ferry_step){.kernel = by_instance ? "instance_norm" : "group_norm",
                                     .state = n,
                                     .run = run});
}
