/* GROUP_NORM; INSTANCE_NORM, which has a group for each channel; and the LAYER_NORM that is no
 * expression, whose rows are planes of one channel. */
#include "cpu/conv/layer.h"
#include "cpu/layers/tile.h"
#include "cpu/layers/window.h"

enum { CHANNEL_BLOCK = 32, CACHED_FLOATS = 4096, FEWEST_PIXELS = 64 };

typedef struct group_norm {
    const cpu_tile_kernels *tiles;
    const cpu_window_kernels *windows;
    const ferry_operator *op;
    size_t samples, pixels, channels;
    size_t group; /* its channels */
    bool channel_gamma, channel_beta;
    /* With the channels last: what follows the norm, and the blocks of pixels in each sample. */
    cpu_layer after;
    size_t blocks;
} group_norm;

/* For some channels of one group. */
static void find_affine(const group_norm *n, const ferry_call *call, cpu_range channels,
                        double variance, float *factors, float *shifts) {
    const float *gamma = ferry_call_data(call, ferry_operator_input(n->op, 1));
    const float *beta = ferry_call_data(call, ferry_operator_input(n->op, 2));
    const double factor = 1 / sqrt(variance + n->op->params.epsilon);
    for (size_t c = channels.begin; c < channels.end; c++) {
        *factors++ = (float)((gamma ? gamma[c * n->channel_gamma] : 1) * factor);
        *shifts++ = beta ? beta[c * n->channel_beta] : 0;
    }
}

/* ---- Channels last: workers share the pixels, as they do in the layers on either side ---- */

/* A sample's scratch has a row of means and one of squares for each block, and then three rows for
 * its cpu_channel_affine. */
static size_t scratch_rows(const group_norm *n) {
    return 2 * n->blocks + 3;
}

static float *scratch_row(const group_norm *n, const ferry_call *call, size_t sample, size_t row) {
    return (float *)ferry_call_scratch(call) + (sample * scratch_rows(n) + row) * n->channels;
}

static size_t block_pixels(const group_norm *n) {
    return cpu_max(CACHED_FLOATS / n->channels, FEWEST_PIXELS);
}

static size_t pixels_in(const group_norm *n, size_t block) {
    return cpu_min(block_pixels(n), n->pixels - block * block_pixels(n));
}

static size_t block_start(const group_norm *n, size_t sample, size_t block) {
    return (sample * n->pixels + block * block_pixels(n)) * n->channels;
}

static void measure_blocks(void *user, size_t begin, size_t end, int32_t worker) {
    (void)worker;
    const cpu_job *job = user;
    const group_norm *n = job->state;
    const float *in = ferry_call_data(job->call, n->op->inputs[0]);
    for (size_t index = begin; index < end; index++) {
        size_t sample = index / n->blocks, block = index % n->blocks;
        float *means = scratch_row(n, job->call, sample, 2 * block);
        n->windows->moments(pixels_in(n, block), n->channels, in + block_start(n, sample, block),
                            means, means + n->channels);
    }
}

/* Adds up the blocks' moments in double, about the first of their means. */
static void join_groups(void *user, size_t begin, size_t end, int32_t worker) {
    (void)worker;
    const cpu_job *job = user;
    const group_norm *n = job->state;
    const size_t groups = n->channels / n->group, channels = n->channels;
    const double whole = (double)block_pixels(n), last = (double)pixels_in(n, n->blocks - 1);
    for (size_t index = begin; index < end; index++) {
        const size_t first = index % groups * n->group;
        float *row = scratch_row(n, job->call, index / groups, 0) + first;
        const double origin = row[0], count = (double)(n->pixels * n->group);
        double sum = 0, squares = 0;
        for (size_t block = 0; block < n->blocks; block++, row += 2 * channels) {
            for (size_t c = 0; c < n->group; c++) {
                double distance = row[c] - origin;
                double total = distance * (block + 1 < n->blocks ? whole : last);
                sum += total;
                squares += row[channels + c] + total * distance;
            }
        }
        for (size_t c = 0; c < n->group; c++)
            row[c] = (float)(origin + sum / count);
        find_affine(n, job->call, (cpu_range){first, first + n->group},
                    (squares - sum * sum / count) / count, row + channels, row + 2 * channels);
    }
}

static void standardize_blocks(void *user, size_t begin, size_t end, int32_t worker) {
    (void)worker;
    const cpu_job *job = user;
    const group_norm *n = job->state;
    const float *in = ferry_call_data(job->call, n->op->inputs[0]);
    float *out = ferry_call_data(job->call, n->after.output);
    /* The blocks that were measured last are still in the cache. */
    for (size_t index = end; index-- > begin;) {
        size_t sample = index / n->blocks, block = index % n->blocks;
        size_t start = block_start(n, sample, block), pixels = pixels_in(n, block);
        const float *means = scratch_row(n, job->call, sample, 2 * n->blocks);
        cpu_channel_affine affine = {
            means, means + n->channels, means + 2 * n->channels, {n->after.low, n->after.high}};
        n->windows->standardize(&affine, pixels, n->channels, out + start, in + start);
        cpu_sink done = cpu_sink_rows(out + start, n->channels, n->channels);
        cpu_layer_activate(&n->after, job->call, &done, pixels, 0);
    }
}

static ferry_status run_by_pixels(void *state, const ferry_call *call) {
    const group_norm *n = state;
    const size_t blocks = n->samples * n->blocks, cost = pixels_in(n, 0) * n->channels * 2;
    cpu_run_job(n, call, blocks, cost, measure_blocks);
    cpu_run_job(n, call, n->samples * n->channels / n->group, n->blocks * n->group * 8,
                join_groups);
    return cpu_run_job(n, call, blocks, cost, standardize_blocks);
}

static void plan_pixels(cpu_lowering *lowering, group_norm *n, ferry_step *step) {
    const cpu_axis unit = {1, 1, 1, 1, 1, 0};
    n->after = (cpu_layer){.op = n->op,
                           .batch = n->samples * n->pixels,
                           .down = unit,
                           .across = unit,
                           .channels = n->channels,
                           .addend = FERRY_NO_TENSOR,
                           .slopes = FERRY_NO_TENSOR,
                           .output = n->op->outputs[0],
                           .low = -INFINITY,
                           .high = INFINITY,
                           .activations = lowering->context->kernels->f32.activation};
    cpu_layer_fuse(lowering, &n->after, false);
    n->blocks = cpu_divide_up(n->pixels, block_pixels(n));
    step->scratch_bytes = n->samples * scratch_rows(n) * n->channels * sizeof(float);
    step->reusable_reads = n->after.slopes < 0;
    step->run = run_by_pixels;
}

/* ---- Channels first: workers share the groups ---- */

/* One group of one sample. */
typedef struct task {
    const group_norm *norm;
    const ferry_call *call;
    const float *in;
    float *out;
    size_t first; /* channel */
} task;

static const cpu_bounds unbounded = {-INFINITY, INFINITY};

/* The mean of a function over a long row, whose pieces are added in double. */
static double average_row(const task *t, cpu_function function, float mean) {
    enum { PIECE = 4096 };
    size_t length = t->norm->group * t->norm->pixels;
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

static void normalize_group(const task *t) {
    const group_norm *n = t->norm;
    const ptrdiff_t step = (ptrdiff_t)n->pixels;
    float mean = (float)average_row(t, CPU_ROW_SUM, 0);
    double variance = average_row(t, CPU_ROW_DEVIATIONS, mean);
    size_t block = cpu_min(cpu_divide_up(CACHED_FLOATS, n->pixels), CHANNEL_BLOCK);
    for (size_t offset = 0; offset < n->group; offset += block) {
        float factors[CHANNEL_BLOCK], shifts[CHANNEL_BLOCK], *out = t->out + offset * n->pixels;
        size_t rows = cpu_min(block, n->group - offset);
        find_affine(n, t->call, (cpu_range){t->first + offset, t->first + offset + rows}, variance,
                    factors, shifts);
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

static void normalize_groups(void *user, size_t begin, size_t end, int32_t worker) {
    (void)worker;
    const cpu_job *job = user;
    const group_norm *n = job->state;
    const float *in = ferry_call_data(job->call, n->op->inputs[0]);
    float *out = ferry_call_data(job->call, n->op->outputs[0]);
    for (size_t index = begin; index < end; index++) {
        size_t start = index * n->group * n->pixels;
        normalize_group(
            &(task){n, job->call, in + start, out + start, index * n->group % n->channels});
    }
}

static ferry_status run_by_groups(void *state, const ferry_call *call) {
    const group_norm *n = state;
    return cpu_run_job(n, call, n->samples * n->channels / n->group, n->pixels * n->group * 8,
                       normalize_groups);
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
                      .channel_gamma = cpu_varies_by_channel(lowering, op, 1),
                      .channel_beta = cpu_varies_by_channel(lowering, op, 2)};
    ferry_step step = {
        .kernel = by_instance ? "instance_norm" : "group_norm", .state = n, .run = run_by_groups};
    if (channels_last)
        plan_pixels(lowering, n, &step);
    return cpu_add_step(lowering, step);
}
