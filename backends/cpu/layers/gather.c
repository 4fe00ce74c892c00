/* Operators that take or give indices: GATHER, EMBEDDING_LOOKUP, ARG_MAX and ARG_MIN. */
#include "cpu/layers/layers.h"

#include <string.h>

/* Takes [batches, rows, picks] slices from [batches, rows, length]. */
typedef struct gather {
    int32_t table, indices, output, axis;
    bool wide_indices;
    size_t batches, rows, length, picks, slice_bytes;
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
    while (begin < end) {
        size_t row = begin / g->picks, pick = row / g->rows * g->picks + begin % g->picks;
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
                       gather_slices);
}

ferry_status cpu_lower_gather(cpu_lowering *lowering) {
    const ferry_operator *op = lowering->op;
    bool lookup = op->type == FERRY_OP_EMBEDDING_LOOKUP;
    const ferry_tensor *table = cpu_input(lowering, lookup),
                       *indices = cpu_input(lowering, !lookup);
    if (table->type != cpu_output(lowering, 0)->type || cpu_element_bytes(table) == 0 ||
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
                                 cpu_element_bytes(table)};
    return ferry_cpu_add_step(lowering,
                              (ferry_step){.kernel = "gather", .state = g, .run = run_gather});
}

/* Searches the middle axis of [outer, length, inner]. */
typedef struct search {
    int32_t input, output;
    ferry_type type;
    bool wide_indices;
    float sign; /* -1 to find the least */
    size_t count, length, inner;
} search;

#define DEFINE_FIND(type)                                                                          \
    static size_t find_##type(const search *s, const type *values) {                               \
        size_t found = 0;                                                                          \
        float best = (float)values[0] * s->sign;                                                   \
        for (size_t i = 1; i < s->length; i++) {                                                   \
            float value = (float)values[i * s->inner] * s->sign;                                   \
            found = value > best ? i : found;                                                      \
            best = value > best ? value : best;                                                    \
        }                                                                                          \
        return found;                                                                              \
    }
DEFINE_FIND(float)
DEFINE_FIND(int8_t)
DEFINE_FIND(uint8_t)

static void search_lines(void *user, size_t begin, size_t end, int32_t worker) {
    (void)worker;
    const cpu_job *job = user;
    const search *s = job->state;
    const void *input = ferry_call_data(job->call, s->input);
    void *output = ferry_call_data(job->call, s->output);
    for (size_t i = begin; i < end; i++) {
        size_t first = i / s->inner * s->length * s->inner + i % s->inner;
        size_t found = s->type == FERRY_FLOAT32 ? find_float(s, (const float *)input + first)
                       : s->type == FERRY_INT8  ? find_int8_t(s, (const int8_t *)input + first)
                                                : find_uint8_t(s, (const uint8_t *)input + first);
        if (s->wide_indices)
            ((int64_t *)output)[i] = (int64_t)found;
        else
            ((int32_t *)output)[i] = (int32_t)found;
    }
}

static ferry_status run_search(void *state, const ferry_call *call) {
    const search *s = state;
    return cpu_run_job(s, call, s->count, s->length * 8, search_lines);
}

ferry_status cpu_lower_arg_extreme(cpu_lowering *lowering) {
    const ferry_operator *op = lowering->op;
    const ferry_tensor *input = cpu_input(lowering, 0), *output = cpu_output(lowering, 0);
    if (input->type != FERRY_FLOAT32 && input->type != FERRY_INT8 && input->type != FERRY_UINT8)
        return FERRY_OK;
    search *s = cpu_allocate(lowering, sizeof *s);
    if (!s)
        return cpu_no_memory(lowering);
    *s = (search){.input = op->inputs[0],
                  .output = op->outputs[0],
                  .type = input->type,
                  .wide_indices = output->type == FERRY_INT64,
                  .sign = op->type == FERRY_OP_ARG_MAX ? 1 : -1,
                  .count = ferry_tensor_elements(output),
                  .length = (size_t)input->shape.dims[op->geometry.axis],
                  .inner =
                      cpu_axes_elements(&input->shape, op->geometry.axis + 1, input->shape.rank)};
    return ferry_cpu_add_step(lowering,
                              (ferry_step){.kernel = "arg_extreme", .state = s, .run = run_search});
}
