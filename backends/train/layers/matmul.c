/* BATCH_MATMUL. A broadcast operand's derivative sums over the results that it went into. */
#include "train/backward/map.h"
#include "train/layers/multiply.h"

typedef struct matmul {
    train_multiplier multiplier;
    int32_t derivative, other;
    train_target target;
    int32_t position;
    bool adjoint[2];
    size_t rows, columns, depth; /* of the forward product */
    /* The batch axes, first those that the target has. Accesses count matrices. */
    cpu_space space;
    cpu_access results, others;
    size_t matrices, summed, parts; /* of the target, for each of those, and workers for each */
} matmul;

static cpu_matrix operand(const float *data, size_t rows, size_t columns, bool adjoint) {
    return adjoint ? (cpu_matrix){data, 1, rows} : train_rows(data, columns);
}

static train_gemm gemm_at(const matmul *m, const ferry_call *call, size_t point) {
    size_t at[CPU_MAX_AXES];
    for (int32_t axis = m->space.rank - 1; axis >= 0; point /= m->space.dims[axis--])
        at[axis] = point % m->space.dims[axis];
    const float *derivative = ferry_call_data(call, m->derivative);
    const float *other = ferry_call_data(call, m->other);
    derivative += (size_t)train_locate(&m->results, m->space.rank, at) * m->rows * m->columns;
    other += (size_t)train_locate(&m->others, m->space.rank, at) * m->depth *
             (m->position ? m->rows : m->columns);
    cpu_matrix d = train_rows(derivative, m->columns);
    train_gemm gemm = {m->rows, m->depth, m->columns, d,
                       train_transposed(operand(other, m->depth, m->columns, m->adjoint[1]))};
    if (m->position)
        gemm = (train_gemm){m->depth, m->columns, m->rows,
                            train_transposed(operand(other, m->rows, m->depth, m->adjoint[0])), d};
    if (m->adjoint[m->position])
        gemm = (train_gemm){gemm.columns, gemm.rows, gemm.depth, train_transposed(gemm.b),
                            train_transposed(gemm.a)};
    return gemm;
}

static void multiply_units(void *user, size_t begin, size_t end, int32_t worker) {
    const cpu_job *job = user;
    const matmul *m = job->state;
    float *panel = (float *)ferry_call_scratch(job->call) + (size_t)worker * TRAIN_PANEL_FLOATS;
    float *result = ferry_call_data(job->call, m->target.tensor);
    for (size_t unit = begin; unit < end; unit++) {
        size_t matrix = unit / m->parts;
        for (size_t i = 0; i < m->summed && !ferry_host_cancelled(job->call->host); i++) {
            train_gemm gemm = gemm_at(m, job->call, matrix * m->summed + i);
            gemm.c = result + matrix * gemm.rows * gemm.columns;
            gemm.c_row = gemm.columns;
            gemm.accumulate = m->target.accumulate || i > 0;
            train_multiply(&m->multiplier, gemm, unit % m->parts, m->parts, panel);
        }
    }
}

static ferry_status run(void *state, const ferry_call *call) {
    const matmul *m = state;
    size_t vectors = cpu_divide_up(m->summed * m->rows * m->columns * m->depth / m->parts + 1, 16);
    return cpu_run_job(m, call, m->matrices * m->parts, vectors, multiply_units);
}

static ferry_shape batch_of(const train_node *node, int32_t tensor) {
    ferry_shape shape = *train_shape(node, tensor);
    shape.rank -= 2;
    return shape;
}

static void order_axes(const train_node *node, matmul *m) {
    ferry_shape all = batch_of(node, node->op->outputs[0]), other = batch_of(node, m->other);
    ferry_shape own = batch_of(node, node->op->inputs[m->position]);
    cpu_view targets = cpu_broadcast_view(&own, &all), others = cpu_broadcast_view(&other, &all);
    cpu_view results = cpu_dense_view(&all);
    for (int sums = 0; sums < 2; sums++) {
        for (int32_t axis = 0; axis < all.rank; axis++) {
            if ((targets.access.strides[axis] == 0) != sums)
                continue;
            m->results.strides[m->space.rank] = results.access.strides[axis];
            m->others.strides[m->space.rank] = others.access.strides[axis];
            m->space.dims[m->space.rank++] = results.space.dims[axis];
        }
    }
    m->matrices = ferry_shape_elements(&own);
    m->summed = ferry_shape_elements(&all) / m->matrices;
}

static ferry_status lower_operand(const train_node *node, int32_t position) {
    const ferry_operator *op = node->op;
    const cpu_context *context = node->lowering->context;
    const ferry_shape *left = train_shape(node, op->inputs[0]);
    const ferry_shape *result = train_shape(node, op->outputs[0]);
    size_t threads = (size_t)context->host->threads;
    matmul m = {.multiplier = {train_kernels_of(context).product, .cancel = context->host->cancel},
                .derivative = node->derivative,
                .other = op->inputs[!position],
                .target = train_target_of(node, position),
                .position = position,
                .adjoint = {op->params.adjoint_x, op->params.adjoint_y},
                .rows = (size_t)result->dims[result->rank - 2],
                .columns = (size_t)result->dims[result->rank - 1],
                .depth = (size_t)left->dims[left->rank - 1 - op->params.adjoint_x]};
    if (m.target.tensor < 0)
        return FERRY_OK;
    order_axes(node, &m);
    FERRY_TRY(train_choose_library(node->lowering->context,
                                   (double)ferry_shape_elements(result) * (double)m.depth,
                                   &m.multiplier));
    m.parts = cpu_divide_up(threads, m.matrices);
    return train_add_step(
        node->lowering,
        &(train_step){train_product_kernel(&m.multiplier, "matmul_backward"), run, &m, sizeof m,
                      .scratch_floats = threads * TRAIN_PANEL_FLOATS, .read_count = 2,
                      .reads = {m.derivative, m.other}, .target_count = 1, .targets = {m.target}});
}

ferry_status train_matmul(train_node *node) {
    FERRY_TRY(lower_operand(node, 0));
    return lower_operand(node, 1);
}
