#include "cpu/layers/copy.h"

#include "cpu/layers/layers.h"

#include <string.h>

typedef struct copy_axis {
    size_t length;
    ptrdiff_t to, from; /* in bytes */
} copy_axis;

/* The last two axes form the plane that the micro-kernel moves. */
typedef struct copy_nest {
    int32_t to, from, rank;
    int32_t shared_axis; /* the one that threads divide; -1 for the unit's bytes */
    size_t unit;
    ptrdiff_t to_offset, from_offset;
    copy_axis axes[CPU_MAX_AXES];
} copy_nest;

struct cpu_copies {
    const cpu_copy_kernels *kernels;
    size_t count, element_bytes, bytes;
    char constant[8];
    copy_nest nests[];
};

cpu_copies *cpu_copies_create(cpu_lowering *lowering, size_t capacity, size_t element_bytes,
                              const void *constant) {
    cpu_copies *copies = cpu_allocate(lowering, sizeof *copies + capacity * sizeof(copy_nest));
    if (!copies)
        return NULL;
    copies->kernels = lowering->context->kernels->copy;
    copies->element_bytes = element_bytes;
    if (constant)
        memcpy(copies->constant, constant, element_bytes);
    return copies;
}

static void append_axis(copy_nest *nest, copy_axis axis) {
    if (nest->rank > 0) {
        copy_axis outer = nest->axes[nest->rank - 1];
        if (outer.to == axis.to * (ptrdiff_t)axis.length &&
            outer.from == axis.from * (ptrdiff_t)axis.length) {
            axis.length *= outer.length;
            nest->rank--;
        }
    }
    nest->axes[nest->rank++] = axis;
}

/* The rows should run along the source's memory, so that both sides use whole cache lines. */
static void choose_plane(copy_nest *nest) {
    enum { SHORT_UNIT = 64 };
    copy_axis *axes = nest->axes;
    while (nest->rank < 2) {
        axes[1] = axes[0];
        axes[0] = (copy_axis){.length = 1};
        nest->rank++;
    }
    for (int32_t axis = 0; axis < nest->rank - 2 && nest->unit < SHORT_UNIT; axis++) {
        if (axes[axis].from != (ptrdiff_t)nest->unit)
            continue;
        copy_axis rows = axes[axis];
        memmove(&axes[axis], &axes[axis + 1], (size_t)(nest->rank - 2 - axis) * sizeof *axes);
        axes[nest->rank - 2] = rows;
        break;
    }
}

static int32_t choose_shared_axis(const copy_nest *nest) {
    enum { ENOUGH = 32, LONG_UNIT = 4096 };
    int32_t longest = 0;
    for (int32_t axis = 0; axis < nest->rank; axis++) {
        if (nest->axes[axis].length >= ENOUGH)
            return axis;
        if (nest->axes[axis].length > nest->axes[longest].length)
            longest = axis;
    }
    return nest->unit >= LONG_UNIT ? -1 : longest;
}

void cpu_copies_add(cpu_copies *copies, const cpu_copy *copy) {
    ptrdiff_t size = (ptrdiff_t)copies->element_bytes;
    size_t points = cpu_space_points(&copy->space);
    if (points == 0)
        return;
    copy_nest *nest = &copies->nests[copies->count++];
    *nest = (copy_nest){.to = copy->to,
                        .from = copy->from,
                        .unit = copies->element_bytes,
                        .to_offset = copy->to_access.offset * size,
                        .from_offset = copy->from_access.offset * size};
    for (int32_t axis = 0; axis < copy->space.rank; axis++)
        if (copy->space.dims[axis] > 1)
            append_axis(nest,
                        (copy_axis){copy->space.dims[axis], copy->to_access.strides[axis] * size,
                                    copy->from_access.strides[axis] * size});
    if (nest->rank > 0 && nest->axes[nest->rank - 1].to == size &&
        nest->axes[nest->rank - 1].from == size)
        nest->unit *= nest->axes[--nest->rank].length;
    choose_plane(nest);
    nest->shared_axis = choose_shared_axis(nest);
    copies->bytes += points * copies->element_bytes;
}

typedef struct copy_walk {
    const cpu_copy_kernels *kernels;
    const copy_nest *nest;
    size_t shared_length;
    cpu_plane plane;
} copy_walk;

static size_t walk_length(const copy_walk *walk, int32_t axis) {
    return axis == walk->nest->shared_axis ? walk->shared_length : walk->nest->axes[axis].length;
}

static void walk_axis(const copy_walk *walk, int32_t axis, char *to, const char *from) {
    if (axis == walk->nest->rank - 2) {
        walk->kernels->move(&walk->plane, to, from);
        return;
    }
    const copy_axis *along = &walk->nest->axes[axis];
    for (ptrdiff_t i = 0, length = (ptrdiff_t)walk_length(walk, axis); i < length; i++)
        walk_axis(walk, axis + 1, to + i * along->to, from + i * along->from);
}

/* Does the shares from `begin` to `end` of each copy, out of one for each thread. */
static void copy_shares(void *user, size_t begin, size_t end, int32_t worker) {
    (void)worker;
    const cpu_job *job = user;
    const cpu_copies *copies = job->state;
    size_t shares = (size_t)job->call->host->threads;
    for (const copy_nest *nest = copies->nests; nest < copies->nests + copies->count; nest++) {
        bool by_bytes = nest->shared_axis < 0;
        copy_axis shared = by_bytes ? (copy_axis){nest->unit, 1, 1} : nest->axes[nest->shared_axis];
        size_t first = shared.length * begin / shares;
        copy_walk walk = {copies->kernels, nest, shared.length * end / shares - first};
        if (walk.shared_length == 0)
            continue;
        const copy_axis *rows = &nest->axes[nest->rank - 2], *columns = rows + 1;
        walk.plane = (cpu_plane){.rows = walk_length(&walk, nest->rank - 2),
                                 .columns = walk_length(&walk, nest->rank - 1),
                                 .unit = by_bytes ? walk.shared_length : nest->unit,
                                 .to_row = rows->to,
                                 .to_column = columns->to,
                                 .from_row = rows->from,
                                 .from_column = columns->from};
        char *to = ferry_call_data(job->call, nest->to);
        const char *from =
            nest->from < 0 ? copies->constant : ferry_call_data(job->call, nest->from);
        walk_axis(&walk, 0, to + nest->to_offset + (ptrdiff_t)first * shared.to,
                  from + nest->from_offset + (ptrdiff_t)first * shared.from);
    }
}

static ferry_status run_copies(void *state, const ferry_call *call) {
    const cpu_copies *copies = state;
    size_t shares = (size_t)call->host->threads;
    return cpu_run_job(state, call, shares, copies->bytes / sizeof(float) / shares, copy_shares);
}

static ferry_status run_short_pieces(void *state, const ferry_call *call) {
    const cpu_copies *copies = state;
    for (const copy_nest *nest = copies->nests; nest < copies->nests + copies->count; nest++)
        memmove((char *)ferry_call_data(call, nest->to) + nest->to_offset,
                (const char *)ferry_call_data(call, nest->from) + nest->from_offset, nest->unit);
    return FERRY_OK;
}

/* A streaming model moves its state in such pieces, and walking a nest takes longer than they do.
 */
static bool has_only_short_pieces(const cpu_copies *copies) {
    enum { SHORT_BYTES = 16384 };
    for (const copy_nest *nest = copies->nests; nest < copies->nests + copies->count; nest++)
        if (nest->from < 0 || nest->rank > 2 || nest->axes[0].length * nest->axes[1].length > 1)
            return false;
    return copies->bytes <= SHORT_BYTES;
}

ferry_step cpu_copies_step(cpu_copies *copies, const char *kernel) {
    return (ferry_step){.kernel = kernel,
                        .state = copies,
                        .run = has_only_short_pieces(copies) ? run_short_pieces : run_copies};
}
