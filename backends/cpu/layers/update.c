/* DYNAMIC_UPDATE_SLICE, which writes a cache. In place, it touches only the new elements. */
#include "common/lookahead.h"
#include "common/view.h"
#include "cpu/layers/copy.h"
#include "cpu/layers/layers.h"

#include <string.h>

enum { MOST_FETCHED = 256, MISS_COST = 256 };

typedef struct slice_update {
    const cpu_copy_kernels *kernels;
    const ferry_operator *op;
    bool has_long_starts;
    int32_t rank;
    size_t whole_bytes;
    struct {
        int64_t last_start;
        size_t stride; /* in bytes */
    } axes[FERRY_MAX_RANK];
    cpu_plane line; /* one row of runs of bytes */
    cpu_view lines; /* where each lies in the whole, in bytes */
} slice_update;

static size_t start_offset(const slice_update *u, const void *starts) {
    size_t offset = 0;
    for (int32_t axis = 0; axis < u->rank; axis++) {
        int64_t start = cpu_index_at(starts, u->has_long_starts, (size_t)axis);
        int64_t last = u->axes[axis].last_start;
        offset += (size_t)(start < 0 ? 0 : start > last ? last : start) * u->axes[axis].stride;
    }
    return offset;
}

static void copy_whole(void *user, size_t begin, size_t end, int32_t worker) {
    (void)worker;
    const cpu_job *job = user;
    const slice_update *u = job->state;
    memcpy((char *)ferry_call_data(job->call, u->op->outputs[0]) + begin,
           (const char *)ferry_call_data(job->call, u->op->inputs[0]) + begin, end - begin);
}

/* Then each run misses the cache, and as a rule the page tables' cache too. A token's transposed
 * values are such runs. */
static bool is_scattered(const slice_update *u) {
    return u->line.to_column > (ptrdiff_t)u->line.unit + CPU_LINE_BYTES;
}

static void write_runs(void *user, size_t begin, size_t end, int32_t worker) {
    (void)worker;
    const cpu_job *job = user;
    const slice_update *u = job->state;
    char *whole = (char *)ferry_call_data(job->call, u->op->outputs[0]) +
                  start_offset(u, ferry_call_data(job->call, u->op->inputs[2]));
    const char *from = ferry_call_data(job->call, u->op->inputs[1]);
    cpu_plane part = u->line;
    for (size_t run = begin; run < end; run += part.columns) {
        size_t line = run / u->line.columns, column = run % u->line.columns;
        char *to = whole + cpu_access_at(&u->lines.space, &u->lines.access, line) +
                   (ptrdiff_t)column * part.to_column;
        part.columns = cpu_min(cpu_min(u->line.columns - column, end - run), MOST_FETCHED);
        /* Stores would wait in turn. */
        for (size_t i = 0; is_scattered(u) && i < part.columns; i++)
            cpu_fetch_line((uintptr_t)(to + (ptrdiff_t)i * part.to_column));
        u->kernels->move(&part, to, from + run * part.unit);
    }
}

static ferry_status run_update(void *state, const ferry_call *call) {
    const slice_update *u = state;
    if (ferry_call_data(call, u->op->outputs[0]) != ferry_call_data(call, u->op->inputs[0]))
        FERRY_TRY(cpu_run_job(u, call, u->whole_bytes, 1, copy_whole));
    return cpu_run_job(u, call, cpu_space_points(&u->lines.space) * u->line.columns,
                       u->line.unit / sizeof(float) + (is_scattered(u) ? MISS_COST : 0),
                       write_runs);
}

/* Takes off the innermost axis, which has a length of 1 if there is none. */
static size_t take_axis(cpu_view *view, ptrdiff_t *stride) {
    if (view->space.rank == 0)
        return 1;
    *stride = view->access.strides[--view->space.rank];
    return view->space.dims[view->space.rank];
}

ferry_status cpu_lower_update_slice(cpu_lowering *lowering) {
    const ferry_tensor *whole = cpu_input(lowering, 0), *update = cpu_input(lowering, 1);
    const ferry_type index_type = cpu_input(lowering, 2)->type;
    const size_t element = cpu_element_bytes(whole);
    if (element == 0 || (index_type != FERRY_INT32 && index_type != FERRY_INT64))
        return FERRY_OK;
    slice_update *u = cpu_allocate(lowering, sizeof *u);
    if (!u)
        return cpu_no_memory(lowering);
    *u = (slice_update){lowering->context->kernels->copy, lowering->op, index_type == FERRY_INT64,
                        whole->shape.rank, ferry_tensor_bytes(whole)};
    for (int32_t axis = 0; axis < u->rank; axis++) {
        u->axes[axis].last_start = whole->shape.dims[axis] - update->shape.dims[axis];
        u->axes[axis].stride = element * cpu_axes_elements(&whole->shape, axis + 1, u->rank);
        cpu_view_append(&u->lines, (size_t)update->shape.dims[axis],
                        (ptrdiff_t)u->axes[axis].stride);
    }
    cpu_view_append(&u->lines, element, 1);
    cpu_view_simplify(&u->lines);
    cpu_view *view = &u->lines;
    cpu_plane *line = &u->line;
    bool has_runs = view->space.rank > 0 && view->access.strides[view->space.rank - 1] == 1;
    line->unit = has_runs ? take_axis(view, &line->from_column) : 1;
    line->rows = 1;
    line->columns = take_axis(view, &line->to_column);
    line->from_column = (ptrdiff_t)line->unit;
    return cpu_add_step(
        lowering,
        (ferry_step){.kernel = "update_slice", .reusable_reads = 1, .state = u, .run = run_update});
}
