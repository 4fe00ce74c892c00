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
    /* Constant indices that count up in runs of this length are copied a run at a time, as when a
     * sound is cut into frames. They have been checked. 0 for any others. */
    size_t run;
} gather;

static void gather_slices(void *user, size_t begin, size_t end, int32_t worker) {
    (void)worker;
    const cpu_job *job = user;
    const gather *g = job->state;
    const void *indices = ferry_call_data(job->call, g->indices);
    const size_t bytes = g->slice_bytes, run = cpu_max(g->run, 1);
    char *output = ferry_call_data(job->call, g->output);
    begin *= run, end *= run;
    for (size_t row = begin / cpu_max(g->picks, 1); begin < end; row++) {
        size_t pick = row / g->rows * g->picks + (begin - row * g->picks);
        const char *slices = (char *)ferry_call_data(job->call, g->table) + row * g->length * bytes;
        for (size_t stop = cpu_min(end, (row + 1) * g->picks); begin < stop;
             begin += run, pick += run) {
            const char *slice =
                slices + (size_t)cpu_index_at(indices, g->wide_indices, pick) * bytes;
            if (run * bytes == sizeof(float))
                memcpy(output + begin * bytes, slice, sizeof(float));
            else
                memcpy(output + begin * bytes, slice, run * bytes);
        }
    }
}

static void widen_rows(void *user, size_t begin, size_t end, int32_t worker) {
    (void)worker;
    const cpu_job *job = user;
    const gather *g = job->state;
    const void *indices = ferry_call_data(job->call, g->indices);
    cpu_stored_matrix table = g->weights;
    table.data = ferry_call_data(job->call, g->table);
    float *output = ferry_call_data(job->call, g->output);
    for (size_t pick = begin; pick < end; pick++) {
        size_t row = (size_t)cpu_index_at(indices, g->wide_indices, pick);
        g->stored->widen(&table, (cpu_range){row, row + 1}, (cpu_range){0, table.columns},
                         output + pick * table.columns, 0);
    }
}

static ferry_status run_gather(void *state, const ferry_call *call) {
    const gather *g = state;
    if (g->run)
        return cpu_run_job(g, call, g->batches * g->rows * g->picks / g->run,
                           g->run * g->slice_bytes / 4 + 8, gather_slices);
    const void *indices = ferry_call_data(call, g->indices);
    for (size_t i = 0; i < g->batches * g->picks; i++) {
        long long index = cpu_index_at(indices, g->wide_indices, i);
        if (index < 0 || index >= (long long)g->length)
            return call->host->fail(call->host, FERRY_BAD_DATA,
                                    "index %lld is out of range for axis %d, of length %zu", index,
                                    g->axis, g->length);
    }
    return cpu_run_job(g, call, g->batches * g->rows * g->picks, g->slice_bytes / 4 + 8,
                       g->stored ? widen_rows : gather_slices);
}

/* The length of the first run, if all are as long and within the table; otherwise 0. */
static size_t find_run(const gather *g, const void *indices) {
    size_t run = 0;
    for (size_t i = 0; i < g->batches * g->picks; i++) {
        const int64_t index = cpu_index_at(indices, g->wide_indices, i);
        if (index < 0 || index >= (int64_t)g->length)
            return 0;
        const bool goes_on =
            i % g->picks && index == cpu_index_at(indices, g->wide_indices, i - 1) + 1;
        run += i == 0 || (i == run && goes_on);
        if (i % run && !goes_on)
            return 0;
    }
    return run > 1 && g->picks % run == 0 ? run : 0;
}

ferry_status cpu_lower_gather(cpu_lowering *lowering) {
    const ferry_operator *op = lowering->op;
    bool lookup = op->type == FERRY_OP_EMBEDDING_LOOKUP;
    const ferry_tensor *table = cpu_input(lowering, lookup),
                       *indices = cpu_input(lowering, !lookup);
    const ferry_tensor *output = cpu_output(lowering, 0);
    const size_t slice_elements = cpu_axes_elements(&table->shape, 1, table->shape.rank);
    cpu_stored_matrix weights = {0};
    /* Unless it is weight-only, a uint8 table may hold signed bytes. */
    const bool widens = lookup && table->type != output->type && output->type == FERRY_FLOAT32 &&
                        (op->params.weight_only || table->type != FERRY_UINT8) &&
                        cpu_stored_matrix_of(table, slice_elements, &weights);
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
                                 cpu_element_bytes(output),
                  .weights = weights};
    if (widens)
        g->stored = lowering->context->kernels->f32.stored;
    else if (indices->data)
        g->run = find_run(g, indices->data);
    return cpu_add_step(lowering, (ferry_step){.kernel = widens ? "gather_weight_only" : "gather",
                                               .state = g,
                                               .run = run_gather});
}
