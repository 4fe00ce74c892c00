#include "cpu/layers/attention.h"

#include "cpu/gemm/gemm.h"
#include "cpu/layers/copy.h"
#include "cpu/layers/tile.h"

#include <string.h>

/* A stack of matrices, perhaps broadcast or transposed. */
typedef struct matrices {
    int32_t tensor;
    cpu_view stack;
    size_t row_step, column_step;
} matrices;

enum { MOST_NODES = 16 };

typedef struct cpu_attention {
    struct cpu_attention *next_waiting;
    int32_t nodes[MOST_NODES], node_count;
    const cpu_attention_kernels *kernels;
    const cpu_gemm_kernels *gemm;
    const cpu_tile_kernels *tiles;
    const cpu_copy_kernels *copier;
    matrices q, k, mask, v; /* [queries, depth], [depth, keys], [queries, keys], [keys, width] */
    int32_t output;
    size_t heads, queries, depth, keys, width, block;
    float scale, beta;
} attention;

static const float *matrix_at(const ferry_call *call, const matrices *m, size_t head) {
    const float *data = ferry_call_data(call, m->tensor);
    return data + cpu_access_at(&m->stack.space, &m->stack.access, head);
}

static bool has_full_mask(const attention *a) {
    return a->mask.tensor >= 0 && a->mask.row_step != 0;
}

static size_t worker_floats(const attention *a) {
    return a->block * (a->depth + a->keys * (1U + has_full_mask(a)) + a->width + 1);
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
        cpu_scores scores = {weights,           a->keys,  columns, NULL, a->mask.column_step,
                             !has_full_mask(a), a->scale, a->beta};
        if (a->mask.tensor >= 0)
            scores.mask = matrix_at(job->call, &a->mask, head) + first * a->mask.row_step;
        if (has_full_mask(a)) {
            load_panel(a, &a->mask, scores.mask, count, a->keys, columns, mask);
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

static ferry_status run_attention(void *state, const ferry_call *call) {
    const attention *a = state;
    return cpu_run_job(a, call, a->heads * cpu_divide_up(a->queries, a->block),
                       a->block * a->keys * (4 + (a->depth + a->width) / 3), attend);
}

/* ---- Matching ---- */

static size_t length_from_end(const ferry_tensor *tensor, int32_t back) {
    return back <= tensor->shape.rank ? (size_t)tensor->shape.dims[tensor->shape.rank - back] : 1;
}

/* An operand, stacked as its operator's result is. */
static matrices describe(const cpu_lowering *lowering, const ferry_operator *op, int32_t position,
                         bool transposed) {
    const ferry_tensor *tensor = cpu_tensor(lowering, op->inputs[position]);
    ferry_shape result = cpu_tensor(lowering, op->outputs[0])->shape;
    result.dims[result.rank - 2] = (int32_t)length_from_end(tensor, 2);
    result.dims[result.rank - 1] = (int32_t)length_from_end(tensor, 1);
    matrices m = {op->inputs[position], cpu_broadcast_view(&tensor->shape, &result)};
    m.stack.space.rank -= 2;
    m.row_step = (size_t)m.stack.access.strides[m.stack.space.rank + transposed];
    m.column_step = (size_t)m.stack.access.strides[m.stack.space.rank + !transposed];
    return m;
}

/* Takes an operator between the first product and the softmax. */
static bool match_adjustment(const cpu_lowering *lowering, attention *a, const ferry_operator *op,
                             int32_t scores) {
    bool scales = op->type == FERRY_OP_MUL || (op->type == FERRY_OP_DIV && op->inputs[0] == scores);
    if ((!scales && op->type != FERRY_OP_ADD) || op->params.activation != FERRY_ACTIVATION_NONE ||
        op->inputs[0] == op->inputs[1])
        return false;
    int32_t position = op->inputs[0] == scores;
    const ferry_tensor *other = cpu_tensor(lowering, op->inputs[position]);
    if (!scales) {
        if (a->mask.tensor >= 0 || other->is_variable)
            return false;
        a->mask = describe(lowering, op, position, false);
        return true;
    }
    if (!other->data || ferry_tensor_elements(other) != 1)
        return false;
    float factor = *(const float *)other->data;
    *(a->mask.tensor < 0 ? &a->scale : &a->beta) *= op->type == FERRY_OP_DIV ? 1 / factor : factor;
    return true;
}

static bool match_second_product(const cpu_lowering *lowering, attention *a,
                                 const ferry_operator *op, int32_t weights) {
    const ferry_tensor *output = cpu_tensor(lowering, op->outputs[0]);
    a->v = describe(lowering, op, 1, op->params.adjoint_y);
    a->width = length_from_end(output, 1);
    a->output = op->outputs[0];
    return op->inputs[1] != weights && !op->params.adjoint_x &&
           cpu_tensor(lowering, a->v.tensor)->type == FERRY_FLOAT32 &&
           ferry_tensor_elements(output) == a->heads * a->queries * a->width &&
           isnormal(a->scale * a->beta) && a->scale > 0 && a->beta > 0;
}

static bool match(const cpu_lowering *lowering, attention *a) {
    const ferry_partition *partition = lowering->partition;
    int32_t scores = lowering->op->outputs[0];
    bool normalized = false;
    while (a->node_count < MOST_NODES) {
        int32_t position = partition->sole_reader(partition, scores);
        if (position < 0 || lowering->done[position] ||
            partition->nodes[position]->kind != FERRY_NODE_FORWARD)
            return false;
        const ferry_operator *op = partition->nodes[position]->op;
        a->nodes[a->node_count++] = position;
        if (op->type == FERRY_OP_BATCH_MATMUL)
            return normalized && match_second_product(lowering, a, op, scores);
        const ferry_tensor *result = cpu_tensor(lowering, op->outputs[0]);
        if (ferry_tensor_elements(result) != a->heads * a->queries * a->keys ||
            result->shape.rank < 2 || length_from_end(result, 1) != a->keys ||
            length_from_end(result, 2) != a->queries)
            return false;
        if (op->type == FERRY_OP_SOFTMAX && !normalized) {
            normalized = true;
            a->beta *= op->params.beta;
        } else if (op->type != FERRY_OP_RESHAPE &&
                   (normalized || !match_adjustment(lowering, a, op, scores))) {
            return false;
        }
        scores = op->outputs[0];
    }
    return false;
}

static ferry_status begin_attention(cpu_lowering *lowering) {
    /* With fewer, most lanes would be idle. */
    enum { FEWEST_QUERIES = 4, WIDEST_BLOCK = 32 };
    const ferry_operator *op = lowering->op;
    const ferry_tensor *q = cpu_input(lowering, 0), *k = cpu_input(lowering, 1);
    const ferry_tensor *scores = cpu_output(lowering, 0);
    const cpu_kernels *kernels = lowering->context->kernels;
    attention found = {.next_waiting = lowering->waiting_attention,
                       .nodes = {lowering->nodes[0]},
                       .node_count = 1,
                       .kernels = kernels->f32.attention,
                       .gemm = kernels->products[CPU_F32].gemm,
                       .tiles = kernels->f32.tile,
                       .copier = kernels->copy,
                       .q = describe(lowering, op, 0, op->params.adjoint_x),
                       .k = describe(lowering, op, 1, op->params.adjoint_y),
                       .mask.tensor = FERRY_NO_TENSOR,
                       .heads = cpu_axes_elements(&scores->shape, 0, scores->shape.rank - 2),
                       .queries = length_from_end(scores, 2),
                       .depth = length_from_end(q, op->params.adjoint_x ? 2 : 1),
                       .keys = length_from_end(scores, 1),
                       .scale = 1,
                       .beta = 1};
    found.block = cpu_min(found.gemm->lanes * found.gemm->widest, WIDEST_BLOCK);
    if (q->type != FERRY_FLOAT32 || k->type != FERRY_FLOAT32 || q->is_variable || k->is_variable ||
        found.queries < FEWEST_QUERIES || !match(lowering, &found))
        return FERRY_OK;
    lowering->waiting_attention = cpu_allocate(lowering, sizeof found);
    if (!lowering->waiting_attention)
        return cpu_no_memory(lowering);
    *lowering->waiting_attention = found;
    for (int32_t i = 0; i < found.node_count - 1; i++)
        lowering->done[found.nodes[i]] = true;
    return FERRY_OK;
}

ferry_status cpu_lower_attention(cpu_lowering *lowering) {
    attention **link = &lowering->waiting_attention;
    while (*link && (*link)->output != lowering->op->outputs[0])
        link = &(*link)->next_waiting;
    attention *a = *link;
    if (!a)
        return lowering->deferrals ? begin_attention(lowering) : FERRY_OK;
    *link = a->next_waiting;
    memcpy(lowering->nodes, a->nodes, sizeof a->nodes);
    lowering->node_count = a->node_count;
    const int32_t reads[] = {a->q.tensor, a->k.tensor, a->mask.tensor, a->v.tensor};
    return cpu_add_step(lowering,
                        (ferry_step){.kernel = "attention",
                                     .reads = reads,
                                     .read_count = sizeof reads / sizeof *reads,
                                     .scratch_bytes = cpu_scratch_bytes(lowering, worker_floats(a)),
                                     .state = a,
                                     .run = run_attention});
}
