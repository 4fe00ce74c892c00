/* GATHER_ND, SCATTER_ND and ONE_HOT. */
#include "cpu/layers/slices.h"

#include <string.h>

/* `picks` slices of a table, each at an index of `depth` numbers. For ONE_HOT, `inner` picks lie
 * side by side, and their classes one below the other. */
typedef struct indexed {
    const ferry_operator *op;
    ferry_shape table;
    int32_t indices, depth;
    bool wide_indices, is_real;
    size_t picks, inner, element_bytes, output_bytes;
} indexed;

static ferry_status check_indices(const indexed *s, const ferry_call *call) {
    const void *indices = ferry_call_data(call, s->indices);
    for (int32_t axis = 0; axis < s->depth; axis++)
        for (size_t pick = 0; pick < s->picks; pick++) {
            long long index =
                cpu_index_at(indices, s->wide_indices, pick * (size_t)s->depth + (size_t)axis);
            if (index < 0 || index >= s->table.dims[axis])
                return call->host->fail(call->host, FERRY_BAD_DATA,
                                        "index %lld is out of range for axis %d, of length %d",
                                        index, axis, s->table.dims[axis]);
        }
    return FERRY_OK;
}

/* In elements. */
static inline size_t slice_start(const indexed *s, const void *indices, size_t pick) {
    size_t slice = 0;
    for (int32_t axis = 0; axis < s->depth; axis++)
        slice =
            slice * (size_t)s->table.dims[axis] +
            (size_t)cpu_index_at(indices, s->wide_indices, pick * (size_t)s->depth + (size_t)axis);
    return slice * s->inner;
}

static void gather_slices(void *user, size_t begin, size_t end, int32_t worker) {
    (void)worker;
    const cpu_job *job = user;
    const indexed s = *(const indexed *)job->state;
    const void *indices = ferry_call_data(job->call, s.indices);
    const char *table = ferry_call_data(job->call, s.op->inputs[0]);
    char *output = ferry_call_data(job->call, s.op->outputs[0]);
    const size_t bytes = s.inner * s.element_bytes;
    for (size_t pick = begin; pick < end; pick++)
        cpu_copy_slice(output + pick * bytes,
                       table + slice_start(&s, indices, pick) * s.element_bytes, bytes);
}

static ferry_status run_gather_nd(void *state, const ferry_call *call) {
    const indexed *s = state;
    FERRY_TRY(check_indices(s, call));
    return cpu_run_job(s, call, s->picks, s->inner * s->element_bytes / 4 + 8, gather_slices);
}

/* On one thread, since updates of one slice are added in their order. */
static ferry_status run_scatter_nd(void *state, const ferry_call *call) {
    const indexed s = *(const indexed *)state;
    const void *indices = ferry_call_data(call, s.indices);
    const void *updates = ferry_call_data(call, s.op->inputs[1]);
    void *output = ferry_call_data(call, s.op->outputs[0]);
    FERRY_TRY(check_indices(&s, call));
    memset(output, 0, s.output_bytes);
    for (size_t pick = 0; pick < s.picks; pick++) {
        size_t to = slice_start(&s, indices, pick), from = pick * s.inner;
        cpu_add_slice(s.is_real, (uint32_t *)output + to, (const uint32_t *)updates + from,
                      s.inner);
    }
    return FERRY_OK;
}

static void mark_classes(void *user, size_t begin, size_t end, int32_t worker) {
    enum { CACHED_BYTES = 4096 };
    (void)worker;
    const cpu_job *job = user;
    const indexed s = *(const indexed *)job->state;
    const void *indices = ferry_call_data(job->call, s.indices);
    const char *on = ferry_call_data(job->call, s.op->inputs[2]);
    const size_t block = (size_t)s.depth * s.inner * s.element_bytes, bytes = (end - begin) * block;
    char *output = (char *)ferry_call_data(job->call, s.op->outputs[0]) + begin * block;
    memcpy(output, ferry_call_data(job->call, s.op->inputs[3]), s.element_bytes);
    for (size_t done = s.element_bytes, more = 0; done < bytes; done += more) {
        more = cpu_min(cpu_min(done, CACHED_BYTES), bytes - done);
        memcpy(output + done, output, more);
    }
    for (size_t row = begin; row < end; row++, output += block)
        for (size_t i = 0; i < s.inner; i++) {
            int64_t hot = cpu_index_at(indices, s.wide_indices, row * s.inner + i);
            if (hot >= 0 && hot < s.depth)
                cpu_copy_slice(output + ((size_t)hot * s.inner + i) * s.element_bytes, on,
                               s.element_bytes);
        }
}

static ferry_status run_one_hot(void *state, const ferry_call *call) {
    const indexed *s = state;
    return cpu_run_job(s, call, s->picks / s->inner, (size_t)s->depth * s->inner, mark_classes);
}

ferry_status cpu_lower_indexed(cpu_lowering *lowering) {
    const ferry_operator *op = lowering->op;
    const bool gathers = op->type == FERRY_OP_GATHER_ND, scatters = op->type == FERRY_OP_SCATTER_ND;
    const ferry_tensor *indices = cpu_input(lowering, gathers), *output = cpu_output(lowering, 0);
    if ((indices->type != FERRY_INT32 && indices->type != FERRY_INT64) ||
        cpu_element_bytes(output) == 0 || (scatters && !cpu_adds_slices(output)) ||
        (op->type != FERRY_OP_ONE_HOT && indices->shape.rank == 0))
        return FERRY_OK;
    indexed *s = cpu_allocate(lowering, sizeof *s);
    if (!s)
        return cpu_no_memory(lowering);
    *s = (indexed){.op = op,
                   .table = gathers ? cpu_input(lowering, 0)->shape : output->shape,
                   .indices = op->inputs[gathers],
                   .wide_indices = indices->type == FERRY_INT64,
                   .is_real = output->type == FERRY_FLOAT32,
                   .picks = ferry_tensor_elements(indices),
                   .element_bytes = cpu_element_bytes(output),
                   .output_bytes = ferry_tensor_bytes(output)};
    if (op->type == FERRY_OP_ONE_HOT) {
        s->depth = output->shape.dims[op->geometry.axis];
        s->inner = cpu_axes_elements(&output->shape, op->geometry.axis + 1, output->shape.rank);
        return cpu_add_step(lowering,
                            (ferry_step){.kernel = "one_hot", .state = s, .run = run_one_hot});
    }
    s->depth = indices->shape.dims[indices->shape.rank - 1];
    s->picks = cpu_axes_elements(&indices->shape, 0, indices->shape.rank - 1);
    s->inner = cpu_axes_elements(&s->table, s->depth, s->table.rank);
    return cpu_add_step(lowering, (ferry_step){.kernel = gathers ? "gather_nd" : "scatter_nd",
                                               .state = s,
                                               .run = gathers ? run_gather_nd : run_scatter_nd});
}
