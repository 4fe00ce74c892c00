/* STABLEHLO_SCATTER that replaces or adds. Updates are applied in their order, and so on one
 * thread. An element that falls outside is left out. */
#include "cpu/layers/slices.h"

enum { ROWS_BETWEEN_CHECKS = 4096 };

/* The updates are walked in rows, which lie in one piece in the output too. Strides are in
 * elements. */
typedef struct window_scatter {
    const ferry_operator *op;
    bool wide_indices, is_real;
    int32_t rank;
    size_t rows, row_length, part_stride, element_bytes, output_bytes;
    /* An axis runs either through a window or through the indices. */
    struct {
        int32_t length;
        size_t output_stride, index_stride;
    } axes[FERRY_MAX_RANK];
    /* The axis of the output that each part of an index moves a window along. */
    struct {
        int32_t length, walked_by; /* FERRY_MAX_RANK if windows drop the axis */
        size_t stride;
    } parts[FERRY_MAX_RANK];
} window_scatter;

/* Adds the place of a window to `to`; false if the row at `at` in it lies outside. */
static bool place_row(const window_scatter *s, const void *indices, size_t pick, const int32_t *at,
                      size_t *to) {
    for (int32_t i = 0; i < s->op->params.indexed_axes.rank; i++, pick += s->part_stride) {
        const int64_t start = cpu_index_at(indices, s->wide_indices, pick);
        const int32_t within = at[s->parts[i].walked_by];
        if (start < -within || start >= s->parts[i].length - within)
            return false;
        *to += (size_t)start * s->parts[i].stride;
    }
    return true;
}

static ferry_status run_scatter(void *state, const ferry_call *call) {
    const window_scatter *s = state;
    const void *input = ferry_call_data(call, s->op->inputs[0]);
    const void *indices = ferry_call_data(call, s->op->inputs[1]);
    const char *update = ferry_call_data(call, s->op->inputs[2]);
    char *output = ferry_call_data(call, s->op->outputs[0]);
    if (output != input)
        memcpy(output, input, s->output_bytes);
    const size_t bytes = s->row_length * s->element_bytes;
    int32_t at[FERRY_MAX_RANK + 1] = {0};
    for (size_t row = 0, in_window = 0, pick = 0; row < s->rows; row++, update += bytes) {
        if (row % ROWS_BETWEEN_CHECKS == 0 && ferry_host_cancelled(call->host))
            break;
        size_t to = in_window;
        const bool is_inside = place_row(s, indices, pick, at, &to);
        if (is_inside && s->op->params.mode == FERRY_COMBINE_ADD)
            cpu_add_slice(s->is_real, output + to * s->element_bytes, update, s->row_length);
        else if (is_inside)
            cpu_copy_slice(output + to * s->element_bytes, update, bytes);
        for (int32_t axis = s->rank; axis-- > 0;) {
            in_window += s->axes[axis].output_stride, pick += s->axes[axis].index_stride;
            if (++at[axis] < s->axes[axis].length)
                break;
            in_window -= (size_t)at[axis] * s->axes[axis].output_stride;
            pick -= (size_t)at[axis] * s->axes[axis].index_stride;
            at[axis] = 0;
        }
    }
    return FERRY_OK;
}

static size_t stride_of(const ferry_shape *shape, int32_t axis) {
    return axis < shape->rank ? cpu_axes_elements(shape, axis + 1, shape->rank) : 1;
}

static void find_axes(const cpu_lowering *lowering, window_scatter *s) {
    const ferry_operator *op = lowering->op;
    const ferry_shape *output = &cpu_output(lowering, 0)->shape;
    const ferry_shape *indexed = &op->params.indexed_axes;
    for (int32_t i = 0; i < indexed->rank; i++) {
        s->parts[i].length = output->dims[indexed->dims[i]];
        s->parts[i].stride = stride_of(output, indexed->dims[i]);
        s->parts[i].walked_by = FERRY_MAX_RANK;
    }
    for (int32_t axis = s->rank; axis-- > 0;) {
        const int32_t source = op->geometry.permutation[axis];
        s->axes[axis].length = cpu_input(lowering, 2)->shape.dims[axis];
        if (!(op->geometry.axes >> axis & 1U)) {
            s->axes[axis].index_stride = stride_of(&cpu_input(lowering, 1)->shape, source);
            continue;
        }
        s->axes[axis].output_stride = stride_of(output, source);
        bool extends_row = axis == s->rank - 1 && s->axes[axis].output_stride == s->row_length;
        for (int32_t i = 0; i < indexed->rank; i++)
            if (indexed->dims[i] == source)
                s->parts[i].walked_by = axis, extends_row = false;
        if (extends_row)
            s->row_length *= (size_t)s->axes[--s->rank].length;
    }
}

ferry_status cpu_lower_window_scatter(cpu_lowering *lowering) {
    const ferry_operator *op = lowering->op;
    const ferry_tensor *indices = cpu_input(lowering, 1), *updates = cpu_input(lowering, 2);
    const ferry_tensor *output = cpu_output(lowering, 0);
    const bool adds = op->params.mode == FERRY_COMBINE_ADD && cpu_adds_slices(output);
    if ((!adds && op->params.mode != FERRY_COMBINE_REPLACE) || cpu_element_bytes(output) == 0 ||
        (indices->type != FERRY_INT32 && indices->type != FERRY_INT64))
        return FERRY_OK;
    window_scatter *s = cpu_allocate(lowering, sizeof *s);
    if (!s)
        return cpu_no_memory(lowering);
    *s = (window_scatter){.op = op,
                          .wide_indices = indices->type == FERRY_INT64,
                          .is_real = output->type == FERRY_FLOAT32,
                          .rank = updates->shape.rank,
                          .row_length = 1,
                          .part_stride = stride_of(&indices->shape, op->params.axis),
                          .element_bytes = cpu_element_bytes(output),
                          .output_bytes = ferry_tensor_bytes(output)};
    find_axes(lowering, s);
    s->rows = ferry_tensor_elements(updates) / s->row_length;
    return cpu_add_step(lowering, (ferry_step){.kernel = "window_scatter",
                                               .reusable_reads = 1,
                                               .state = s,
                                               .run = run_scatter});
}
