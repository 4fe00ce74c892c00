/* GATHER and EMBEDDING_LOOKUP. */
#include "cpu/gemm/stored.h"
#include "cpu/layers/layers.h"

#include <string.h>

/* Takes [batches, rows, picks] slices from [batches, rows, length]. */
typedef struct gather {
    int32_t table, indices, output, axis;
    bool wide_indices;
    size_t batches, rows, length, picks, slice_bytes;
    const cpu_stored_kernels *stored; /* NULL unless the slices are widened, as rows of `weights` */
    cpu_stored_matrix weights;
} gather;

static int64_t index_at(const gather *g, const void *indices, size_t position) {
    return g->wide_indices ? ((const int64_t *)indices)[position]
                           : ((const int32_t *)indices)[position];
}

static void gather_slices(void *user, size_t begin, size_t end, int32_t worker) {
    (void)worker;
    const cpu_job *job = user;
    const gather *g = job->state;
    const void *indices = ferry_call_data(job->call, g->indices);
    const size_t bytes = g->slice_bytes;
    char *output = ferry_call_data(job->call, g->output);
    for (size_t row = begin / cpu_max(g->picks, 1); begin < end; row++) {
        size_t pick = row / g->rows * g->picks + (begin - row * g->picks);
        const char *slices = (char *)ferry_call_data(job->call, g->table) + row * g->length * bytes;
        for (size_t stop = cpu_min(end, (row + 1) * g->picks); begin < stop; begin++, pick++) {
            const char *slice = slices + (size_t)index_at(g, indices, pick) * bytes;
            if (bytes == sizeof(float))
                memcpy(output + begin * bytes, slice, sizeof(float));
            else
                memcpy(output + begin * bytes, slice, bytes);
        }
    }
}

static void widen_rows(void *user, size_t begin, size_t end, int32_t worker) {
    (void)worker;
    const cpu_job *job = user;
    const gather *g = job->state;
    cpu_stored_matrix table = g->weights;
    table.data = ferry_call_data(job->call, g->table);
    float *output = ferry_call_data(job->call, g->output);
    for (size_t pick = begin; pick < end; pick++) {
        size_t row = (size_t)index_at(g, ferry_call_data(job->call, g->indices), pick);
        g->stored->widen(&table, (cpu_range){row, row + 1}, (cpu_range){0, table.columns},
                         output + pick * table.columns, 0);
    }
}

static ferry_status run_gather(void *state, const ferry_call *call) {
    const gather *g = state;
    const void *indices = ferry_call_data(call, g->indices);
    for (size_t i = 0; i < g->batches * g->picks; i++) {
        long long index = index_at(g, indices, i);
        if (index < 0 || index >= (long long)g->length)
            return call->host->fail(call->host, FERRY_BAD_DATA,
                                    "index %lld is out of range for axis %d, of length %zu", index,
                                    g->axis, g->length);
    }
    return cpu_run_job(g, call, g->batches * g->rows * g->picks, g->slice_bytes / 4 + 8,
                       g->stored ? widen_rows : gather_slices);
}

ferry_status cpu_lower_gather(cpu_lowering *lowering) {
    const ferry_operator *op = lowering->op;
    bool lookup = op->type == FERRY_OP_EMBEDDING_LOOKUP;
    const ferry_tensor *table = cpu_input(lowering, lookup),
                       *indices = cpu_input(lowering, !lookup);
    const ferry_tensor *output = cpu_output(lowering, 0);
    bool widens = op->params.weight_only;
    if ((!widens && table->type != output->type) || cpu_element_bytes(output) == 0 ||
        (indices->type != FERRY_INT32 && indices->type != FERRY_INT64))
        return FERRY_OK;
    int32_t axis = lookup ? 0 : op->geometry.axis, batch_axes = lookup ? 0 : op->params.batch_dims;
    batch_axes += batch_axes < 0 ? indices->shape.rank : 0;
    gather *g = cpu_allocate(lowering, sizeof *g);
    if (!g)
        return cpu_no_memory(lowering);
    *g = (gather){.table = op->inputs[lookup],
                  .indices = op->inputs[!lookup],
                  .output = op->outputs[0],
                  .axis = axis,
                  .wide_indices = indices->type == FERRY_INT64,
                  .batches = cpu_axes_elements(&table->shape, 0, batch_axes),
                  .rows = cpu_axes_elements(&table->shape, batch_axes, axis),
                  .length = (size_t)table->shape.dims[axis],
                  .picks = cpu_axes_elements(&indices->shape, batch_axes, indices->shape.rank),
                  .slice_bytes = cpu_axes_elements(&table->shape, axis + 1, table->shape.rank) *
                                 cpu_element_bytes(output)};
    if (widens && cpu_stored_matrix_of(table, g->slice_bytes / sizeof(float), &g->weights))
        g->stored = lowering->context->kernels->f32.stored;
    return cpu_add_step(lowering, (ferry_step){.kernel = widens ? "gather_weight_only" : "gather",
                                               .state = g,
                                               .run = run_gather});
}
