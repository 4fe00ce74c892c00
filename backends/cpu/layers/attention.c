#include "cpu/layers/attention.h"

#include "cpu/gemm/gemm.h"
#include "cpu/layers/copy.h"
#include "cpu/layers/tile.h"

#include <string.h>

/* A stack of matrices, perhaps shared by heads or transposed. */
typedef struct matrices {
    int32_t tensor;
    cpu_view stack;
    size_t row_step, column_step;
} matrices;

typedef struct attention {
    const cpu_attention_kernels *kernels;
    const cpu_gemm_kernels *gemm;
    const cpu_tile_kernels *tiles;
    const cpu_copy_kernels *copier;
    matrices q, k, mask, v; /* [queries, depth], [depth, keys], [queries, keys], [keys, width] */
    int32_t output;
    size_t heads, queries, depth, keys, width, block;
    const ferry_params *params;
    bool selects; /* the mask holds truth values */
} attention;

static const float *matrix_at(const ferry_call *call, const matrices *m, size_t head) {
    const float *data = ferry_call_data(call, m->tensor);
    return data + cpu_access_at(&m->stack.space, &m->stack.access, head);
}

static bool has_full_mask(const attention *a) {
    return a->mask.tensor >= 0 && a->mask.row_step != 0;
}

static size_t worker_floats(const attention *a) {
    return a->block * (a->depth + a->keys * (1U + has_full_mask(a) + a->selects) + a->width + 1);
}

/* Some of the mask's rows as floats. Truth values are converted into `room`. */
static const float *mask_rows(const attention *a, const ferry_call *call, size_t head, size_t first,
                              size_t count, float *room, matrices *steps) {
    const matrices *m = &a->mask;
    steps->row_step = a->selects ? a->keys : m->row_step;
    steps->column_step = a->selects ? 1 : m->column_step;
    if (!a->selects)
        return m->tensor < 0 ? NULL : matrix_at(call, m, head) + first * m->row_step;
    const uint8_t *truths = (const uint8_t *)ferry_call_data(call, m->tensor) +
                            cpu_access_at(&m->stack.space, &m->stack.access, head);
    for (size_t row = 0; row < count; row++)
        a->tiles->to_floats(FERRY_BOOL, room + row * a->keys, truths + (first + row) * m->row_step,
                            (ptrdiff_t)m->column_step, a->keys);
    return room;
}

/* Copies `count` of a matrix's rows into the columns of a panel, and fills the rest with zeros. */
static void load_panel(const attention *a, const matrices *m, const float *first_row, size_t count,
                       size_t length, size_t columns, float *panel) {
    const ptrdiff_t size = sizeof(float);
    if (count < columns)
        memset(panel, 0, length * columns * sizeof(float));
    cpu_plane plane = {length,
                       count,
                       sizeof(float),
                       (ptrdiff_t)columns * size,
                       size,
                       (ptrdiff_t)m->column_step * size,
                       (ptrdiff_t)m->row_step * size};
    a->copier->move(&plane, (char *)panel, (const char *)first_row);
}

/* result = transpose(matrix) * panel, where the matrix has `depth` rows. */
static void multiply_panel(const attention *a, const matrices *m, const float *matrix, size_t depth,
                           size_t rows, size_t columns, const float *panel, float *result) {
    cpu_walk left = cpu_walk_rows(matrix, rows, m->column_step, depth);
    cpu_sink sink = cpu_sink_rows(result, columns, columns);
    left.depth_step = m->row_step;
    a->gemm->multiply[columns / a->gemm->lanes - 1](
        &left, (cpu_panel){cpu_f32_factors(panel), columns}, &sink);
}

static void attend(void *user, size_t begin, size_t end, int32_t worker) {
    const cpu_job *job = user;
    const attention *a = job->state;
    const ptrdiff_t size = sizeof(float);
    size_t blocks = cpu_divide_up(a->queries, a->block);
    float *factors = cpu_worker_scratch(job->call, worker_floats(a), worker);
    float *queries = factors + a->block, *results = queries + a->block * a->depth;
    float *weights = results + a->block * a->width, *mask = weights + a->block * a->keys;
    for (size_t task = begin; task < end; task++) {
        size_t head = task / blocks, first = task % blocks * a->block;
        size_t count = cpu_min(a->block, a->queries - first);
        size_t columns = cpu_round_up(count, a->gemm->lanes);
        load_panel(a, &a->q, matrix_at(job->call, &a->q, head) + first * a->q.row_step, count,
                   a->depth, columns, queries);
        multiply_panel(a, &a->k, matrix_at(job->call, &a->k, head), a->depth, a->keys, columns,
                       queries, weights);
        matrices steps;
        cpu_scores scores = {weights,
                             a->keys,
                             columns,
                             .mask_per_key = !has_full_mask(a),
                             .scale = a->params->alpha,
                             .beta = a->params->beta,
                             .selects = a->selects,
                             .hidden = a->params->reverse,
                             .fill = a->params->bias};
        scores.mask = mask_rows(a, job->call, head, first, has_full_mask(a) ? count : 1,
                                mask + a->block * a->keys * has_full_mask(a), &steps);
        scores.mask_step = steps.column_step;
        if (has_full_mask(a)) {
            load_panel(a, &steps, scores.mask, count, a->keys, columns, mask);
            scores.mask = mask;
        }
        a->kernels->softmax(&scores, factors);
        multiply_panel(a, &a->v, matrix_at(job->call, &a->v, head), a->keys, a->width, columns,
                       weights, results);
        a->tiles->functions[CPU_MUL](
            &(cpu_tile){a->width,
                        columns,
                        results,
                        (ptrdiff_t)columns,
                        {{results, (ptrdiff_t)columns, 1}, {factors, 0, 1}},
                        .bounds = cpu_activation_bounds(FERRY_ACTIVATION_NONE)});
        float *output = ferry_call_data(job->call, a->output);
        cpu_plane plane = {count,
                           a->width,
                           sizeof(float),
                           (ptrdiff_t)a->width * size,
                           size,
                           size,
                           (ptrdiff_t)columns * size};
        a->copier->move(&plane, (char *)(output + (head * a->queries + first) * a->width),
                        (const char *)results);
    }
}

/* Turns one query's scores into weights. */
static void weigh_row(const attention *a, float *scores, const float *mask, size_t mask_step) {
    const ferry_params *params = a->params;
    cpu_tile_function *const *functions = a->tiles->functions;
    const cpu_operand row = {scores, 0, 1}, fill = {&params->bias}, given = {mask, 0, mask_step};
    cpu_tile tile = {1,
                     a->keys,
                     scores,
                     0,
                     {row, {&params->alpha}, given},
                     .bounds = cpu_activation_bounds(FERRY_ACTIVATION_NONE)};
    if (mask)
        functions[a->selects ? CPU_MUL : CPU_MULTIPLY_ADD](&tile);
    if (a->selects)
        functions[CPU_SELECT](
            &(cpu_tile){1,
                        a->keys,
                        scores,
                        0,
                        {given, params->reverse ? fill : row, params->reverse ? row : fill}});
    tile.alpha = mask ? params->beta : params->beta * params->alpha;
    functions[CPU_SOFTMAX](&tile);
}

/* result = vector * matrix, where the matrix has `depth` rows. */
static void multiply_row(const attention *a, const matrices *m, const float *matrix, size_t depth,
                         size_t columns, const float *vector, float *result) {
    if (m->row_step == 1)
        a->kernels->times_vector(result, matrix, vector, columns, depth);
    else
        a->kernels->vector_times(result, matrix, vector, depth, columns);
}

static void attend_singly(void *user, size_t begin, size_t end, int32_t worker) {
    const cpu_job *job = user;
    const attention *a = job->state;
    const ferry_call *call = job->call;
    float *scores = cpu_worker_scratch(call, worker_floats(a), worker);
    float *output = ferry_call_data(call, a->output);
    for (size_t task = begin; task < end && !ferry_host_cancelled(call->host); task++) {
        size_t head = task / a->queries, query = task % a->queries;
        matrices steps;
        multiply_row(a, &a->k, matrix_at(call, &a->k, head), a->depth, a->keys,
                     matrix_at(call, &a->q, head) + query * a->q.row_step, scores);
        const float *mask = mask_rows(a, call, head, query, 1, scores + a->keys, &steps);
        weigh_row(a, scores, mask, steps.column_step);
        multiply_row(a, &a->v, matrix_at(call, &a->v, head), a->keys, a->width, scores,
                     output + task * a->width);
    }
}

static ferry_status run_attention(void *state, const ferry_call *call) {
    const attention *a = state;
    return cpu_run_job(a, call, a->heads * cpu_divide_up(a->queries, a->block),
                       a->block * a->keys * (4 + (a->depth + a->width) / 3),
                       a->block == 1 ? attend_singly : attend);
}

static size_t length_from_end(const ferry_tensor *tensor, int32_t back) {
    return back <= tensor->shape.rank ? (size_t)tensor->shape.dims[tensor->shape.rank - back] : 1;
}

/* An input, stacked as the result is. */
static matrices describe(const cpu_lowering *lowering, int32_t position, bool transposed) {
    const ferry_tensor *tensor = cpu_input(lowering, position), *result = cpu_output(lowering, 0);
    if (!tensor)
        return (matrices){FERRY_NO_TENSOR};
    matrices m = {lowering->op->inputs[position]};
    size_t stride = ferry_tensor_elements(tensor), columns = length_from_end(tensor, 1);
    for (int32_t back = result->shape.rank; back > 2; back--) {
        size_t own = length_from_end(tensor, back);
        cpu_view_append(&m.stack, own, (ptrdiff_t)(stride /= own));
        cpu_view_append(&m.stack, length_from_end(result, back) / own, 0);
    }
    cpu_view_simplify(&m.stack);
    m.row_step = transposed ? 1 : columns;
    m.column_step = transposed ? columns : 1;
    if (position == 3) {
        m.row_step *= length_from_end(tensor, 2) > 1;
        m.column_step *= columns > 1;
    }
    return m;
}

ferry_status cpu_lower_attention(cpu_lowering *lowering) {
    /* With fewer, most lanes would be idle. */
    enum { FEWEST_QUERIES = 4, WIDEST_BLOCK = 32 };
    const ferry_params *params = &lowering->op->params;
    const ferry_tensor *output = cpu_output(lowering, 0), *mask = cpu_input(lowering, 3);
    const cpu_kernels *kernels = lowering->context->kernels;
    attention *a = cpu_allocate(lowering, sizeof *a);
    if (!a)
        return cpu_no_memory(lowering);
    *a = (attention){.kernels = kernels->f32.attention,
                     .gemm = kernels->products[CPU_F32].gemm,
                     .tiles = kernels->f32.tile,
                     .copier = kernels->copy,
                     .q = describe(lowering, 0, false),
                     .k = describe(lowering, 1, !params->adjoint_x),
                     .v = describe(lowering, 2, params->adjoint_y),
                     .mask = describe(lowering, 3, false),
                     .output = lowering->op->outputs[0],
                     .heads = cpu_axes_elements(&output->shape, 0, output->shape.rank - 2),
                     .queries = length_from_end(output, 2),
                     .depth = length_from_end(cpu_input(lowering, 0), 1),
                     .keys = length_from_end(cpu_input(lowering, 1), 2 - params->adjoint_x),
                     .width = length_from_end(output, 1),
                     .params = params,
                     .selects = mask && mask->type == FERRY_BOOL};
    a->block =
        a->queries < FEWEST_QUERIES ? 1 : cpu_min(a->gemm->lanes * a->gemm->widest, WIDEST_BLOCK);
    return cpu_add_step(lowering,
                        (ferry_step){.kernel = "attention",
                                     .scratch_bytes = cpu_scratch_bytes(lowering, worker_floats(a)),
                                     .state = a,
                                     .run = run_attention});
}
