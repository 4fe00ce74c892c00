/* Operators that scale an element by its neighbours, and are no expression:
 * LOCAL_RESPONSE_NORMALIZATION and ROPE. */
#include "common/view.h"
#include "cpu/layers/attention_kernels.h"
#include "cpu/layers/tile.h"

typedef struct norm {
    const cpu_tile_kernels *tiles;
    const cpu_attention_kernels *attention;
    const ferry_operator *op;
    ferry_range_task *task;
    size_t task_count, cost;
    size_t channels;
    cpu_view angles; /* where each row lies in ROPE's tables */
} norm;

static const cpu_bounds unbounded = {-INFINITY, INFINITY};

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
    const size_t channels = n->channels;
    const cpu_view *rows = &n->angles;
    const int32_t last = rows->space.rank - 1;
    ptrdiff_t angle = 0;
    for (size_t row = begin, run_end = begin; row < end; row++) {
        /* Finding a place takes divisions, which cost more than a short row. */
        if (row < run_end) {
            angle += rows->access.strides[last];
        } else if (last >= 0) {
            angle = cpu_access_at(&rows->space, &rows->access, row);
            run_end = cpu_round_up(row + 1, rows->space.dims[last]);
        }
        const float *in = (float *)ferry_call_data(job->call, n->op->inputs[0]) + row * channels;
        const float *sines = (float *)ferry_call_data(job->call, n->op->inputs[1]) + angle;
        const float *cosines = (float *)ferry_call_data(job->call, n->op->inputs[2]) + angle;
        float *out = (float *)ferry_call_data(job->call, n->op->outputs[0]) + row * channels;
        if (n->op->params.mode == 0) {
            n->attention->rotate(out, in, sines, cosines, channels / 2);
            continue;
        }
        for (size_t i = 0, j = 1; j < channels; i += 2, j += 2) {
            const float first = in[i], second = in[j];
            out[i] = first * cosines[i] - second * sines[i];
            out[j] = first * sines[j] + second * cosines[j];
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
    bool rotates = op->type == FERRY_OP_ROPE;
    if (!rotates && !(op->params.bias > 0 && op->params.alpha >= 0))
        return FERRY_OK;
    norm *n = cpu_allocate(lowering, sizeof *n);
    if (!n)
        return cpu_no_memory(lowering);
    *n = (norm){.tiles = lowering->context->kernels->f32.tile,
                .attention = lowering->context->kernels->f32.attention,
                .op = op,
                .task = rotates ? rotate_pairs : normalize_locally,
                .task_count = cpu_axes_elements(shape, 0, shape->rank - 1),
                .channels = (size_t)shape->dims[shape->rank - 1]};
    if (rotates) {
        n->angles = cpu_broadcast_view(&cpu_input(lowering, 1)->shape, shape);
        n->angles.space.rank--;
        cpu_view_simplify(&n->angles);
    }
    n->cost = ferry_shape_elements(shape) / n->task_count * 8;
    const char *kernel = rotates ? "rope" : "local_response_norm";
    return cpu_add_step(
        lowering,
        (ferry_step){.kernel = kernel, .reusable_reads = rotates, .state = n, .run = run_norm});
}
