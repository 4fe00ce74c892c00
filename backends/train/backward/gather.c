/* GATHER and the lookups: each picked slice's derivative is added where it came from. */
#include "train/backward/plain.h"
#include "train/kernels/formula.h"

#include <string.h>

typedef struct gather {
    const train_formula_kernels *kernels;
    int32_t indices, derivative;
    ferry_type index_type;
    train_target target;
    size_t rows, rows_per_batch, picks, length, inner;
} gather;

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
            uint64_t index = (uint64_t)train_integer_at(g->index_type, indices,
                                                        row / g->rows_per_batch * g->picks + pick);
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

enum { BAG_IDS, BAG_PLACES, BAG_WEIGHTS = 3, BAG_TABLE };

static size_t bag_of(const train_plain *at, size_t entry) {
    const train_value *places = &at->inputs[BAG_PLACES];
    const size_t rank = (size_t)places->shape.dims[1];
    size_t bag = 0;
    for (size_t axis = 0; axis + 1 < rank; axis++)
        bag = bag * (size_t)at->outputs[0].shape.dims[axis] +
              (size_t)train_integer_at(places->type, places->data, entry * rank + axis);
    return bag;
}

/* A bag is a weighted sum over a divisor, which is 1, the weights' sum or their norm. The forward
 * kernel has reported any index out of range. */
static void empty_bags(const train_plain *at) {
    const train_value *ids = &at->inputs[BAG_IDS], *table = &at->inputs[BAG_TABLE];
    const float *weights = at->inputs[BAG_WEIGHTS].data, *rows = table->data,
                *y = at->outputs[0].data;
    const size_t width = cpu_axes_elements(&table->shape, 1, table->shape.rank);
    const int32_t mode = at->op->params.mode;
    double *sums = memset(at->scratch, 0, at->outputs[0].count / width * sizeof *sums);
    for (size_t i = 0; i < ids->count; i++)
        sums[bag_of(at, i)] += mode == 2 ? (double)weights[i] * weights[i] : weights[i];
    for (size_t i = 0; i < ids->count && train_goes_on(at); i++) {
        const size_t bag = bag_of(at, i), row = (size_t)train_integer_at(ids->type, ids->data, i);
        const double divisor = mode == 0 ? 1 : mode == 1 ? sums[bag] : sqrt(sums[bag]);
        for (size_t k = 0; k < width && divisor != 0; k++) {
            const double d = at->derivative[bag * width + k] / divisor;
            const double growth = mode == 2 ? weights[i] / divisor : mode;
            if (table->target)
                table->target[row * width + k] += (float)(d * weights[i]);
            if (at->inputs[BAG_WEIGHTS].target)
                at->inputs[BAG_WEIGHTS].target[i] +=
                    (float)(d * (rows[row * width + k] - growth * y[bag * width + k]));
        }
    }
}

ferry_status train_sparse_lookup(train_node *node) {
    const size_t count = train_elements(node, node->op->outputs[0]);
    if (count > SIZE_MAX / 2 / sizeof(double))
        return cpu_no_memory(node->lowering);
    return train_add_plain(node, "sparse_lookup_backward", empty_bags, count * sizeof(double));
}
