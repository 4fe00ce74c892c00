/* GATHER and EMBEDDING_LOOKUP: each picked slice's derivative is added where it came from. */
#include "train/base/train.h"
#include "train/kernels/formula.h"

#include <string.h>

typedef struct gather {
    const train_formula_kernels *kernels;
    int32_t indices, derivative;
    ferry_type index_type;
    train_target target;
    size_t rows, rows_per_batch, picks, length, inner;
} gather;

static int64_t index_at(const gather *g, const void *indices, size_t position) {
    if (g->index_type == FERRY_INT64)
        return ((const int64_t *)indices)[position];
    return g->index_type == FERRY_INT16 ? ((const int16_t *)indices)[position]
                                        : ((const int32_t *)indices)[position];
}

static void scatter_rows(void *user, size_t begin, size_t end, int32_t worker) {
    (void)worker;
    const cpu_job *job = user;
    const gather *g = job->state;
    const void *indices = ferry_call_data(job->call, g->indices);
    const float *from = ferry_call_data(job->call, g->derivative);
    float *result = ferry_call_data(job->call, g->target.tensor);
    for (size_t row = begin; row < end; row++) {
        float *to = result + row * g->length * g->inner;
        if (!g->target.accumulate)
            memset(to, 0, g->length * g->inner * sizeof *to);
        for (size_t pick = 0; pick < g->picks; pick++) {
            uint64_t index =
                (uint64_t)index_at(g, indices, row / g->rows_per_batch * g->picks + pick);
            /* The forward kernel has reported any other. */
            if (index < g->length)
                g->kernels->add_scaled(to + index * g->inner,
                                       from + (row * g->picks + pick) * g->inner, 1, g->inner);
        }
    }
}

static ferry_status run(void *state, const ferry_call *call) {
    const gather *g = state;
    return cpu_run_job(g, call, g->rows, (g->picks + g->length) * g->inner, scatter_rows);
}

ferry_status train_gather(train_node *node) {
    const ferry_operator *op = node->op;
    bool lookup = op->type == FERRY_OP_EMBEDDING_LOOKUP;
    const ferry_shape *table = train_shape(node, op->inputs[lookup]);
    const ferry_tensor *indices = cpu_tensor(node->lowering, op->inputs[!lookup]);
    int32_t axis = lookup ? 0 : op->geometry.axis, batch_axes = op->params.batch_dims;
    batch_axes += batch_axes < 0 ? indices->shape.rank : 0;
    gather g = {.kernels = train_kernels_of(node->lowering->context).formula,
                .indices = op->inputs[!lookup],
                .derivative = node->derivative,
                .index_type = indices->type,
                .target = train_target_of(node, lookup),
                .rows_per_batch = cpu_axes_elements(table, batch_axes, axis),
                .picks = cpu_axes_elements(&indices->shape, batch_axes, indices->shape.rank),
                .length = (size_t)table->dims[axis],
                .inner = cpu_axes_elements(table, axis + 1, table->rank),
                .rows = cpu_axes_elements(table, 0, axis)};
    return train_add_step(node->lowering,
                          &(train_step){"gather_backward", run, &g, sizeof g, .read_count = 2,
                                        .reads = {node->derivative, g.indices}, .target_count = 1,
                                        .targets = {g.target}});
}
