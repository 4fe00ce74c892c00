#include "train/backward/map.h"

#include <string.h>

enum { COLUMN_UNIT = 64 };

typedef struct mapper {
    train_map map;
    const train_formula_kernels *kernels;
    size_t cleared; /* floats of the target that become zero first */
    /* Workers share an axis along which the target moves, so each sum has one order. */
    int32_t axis;
    size_t unit;
} mapper;

train_map train_map_over(const char *kernel, cpu_space space, train_target target,
                         int32_t derivative) {
    cpu_access dense = cpu_dense_access(&space);
    return (train_map){.kernel = kernel,
                       .formula = {TRAIN_PASS, 1},
                       .space = space,
                       .operands = {{target.tensor, dense},
                                    {derivative, dense},
                                    {FERRY_NO_TENSOR, dense},
                                    {FERRY_NO_TENSOR, dense}},
                       .accumulate = target.accumulate,
                       .target_floats = cpu_space_points(&space)};
}

static void evaluate_units(void *user, size_t begin, size_t end, int32_t worker) {
    (void)worker;
    const cpu_job *job = user;
    const mapper *m = job->state;
    const train_operand *operands = m->map.operands;
    cpu_space space = m->map.space;
    int32_t outer = space.rank - 2;
    size_t first = begin * m->unit, at[CPU_MAX_AXES] = {0};
    space.dims[m->axis] = cpu_min(end * m->unit, space.dims[m->axis]) - first;
    train_plane plane = {space.dims[outer], space.dims[outer + 1], .accumulate = m->map.accumulate};
    do {
        for (int i = 0; i < TRAIN_OPERANDS; i++) {
            const cpu_access *access = &operands[i].access;
            plane.data[i] =
                (float *)ferry_call_data(job->call, operands[i].tensor) +
                (train_locate(access, outer, at) + (ptrdiff_t)first * access->strides[m->axis]);
            plane.row_strides[i] = access->strides[outer];
            plane.column_strides[i] = access->strides[outer + 1];
        }
        m->kernels->evaluate(&m->map.formula, &plane);
    } while (train_advance(&space, outer, at));
}

static ferry_status run(void *state, const ferry_call *call) {
    const mapper *m = state;
    memset(ferry_call_data(call, m->map.operands[TRAIN_TARGET].tensor), 0,
           m->cleared * sizeof(float));
    if (m->unit == 0)
        return FERRY_OK;
    size_t units = cpu_divide_up(m->map.space.dims[m->axis], m->unit);
    return cpu_run_job(m, call, units, cpu_space_points(&m->map.space) / units, evaluate_units);
}

static bool continues(const train_map *map, int32_t outer, int32_t inner) {
    for (int i = 0; i < TRAIN_OPERANDS; i++) {
        const ptrdiff_t *strides = map->operands[i].access.strides;
        if (strides[outer] != strides[inner] * (ptrdiff_t)map->space.dims[inner])
            return false;
    }
    return true;
}

static void move_axis(train_map *map, int32_t to, int32_t from, size_t times) {
    map->space.dims[to] = map->space.dims[from] * times;
    for (int i = 0; i < TRAIN_OPERANDS; i++)
        map->operands[i].access.strides[to] = map->operands[i].access.strides[from];
}

/* Leaves as few axes as it can, and at least two. */
static void simplify(train_map *map) {
    int32_t rank = 0;
    for (int32_t axis = 0; axis < map->space.rank; axis++) {
        if (map->space.dims[axis] == 1)
            continue;
        bool joins = rank > 0 && continues(map, rank - 1, axis);
        rank += !joins;
        move_axis(map, rank - 1, axis, joins ? map->space.dims[rank - 1] : 1);
    }
    for (; rank < 2; rank++) {
        move_axis(map, 1, 0, 1);
        map->space.dims[0] = 1;
    }
    map->space.rank = rank;
}

static void share_out(mapper *m, size_t threads) {
    const cpu_space *space = &m->map.space;
    size_t most = 1;
    m->unit = space->dims[0];
    for (int32_t axis = 0; axis < space->rank && most < 4 * threads; axis++) {
        size_t unit = axis == space->rank - 1 ? COLUMN_UNIT : 1;
        size_t units = cpu_divide_up(space->dims[axis], unit);
        if (m->map.operands[TRAIN_TARGET].access.strides[axis] != 0 && units > most)
            most = units, m->axis = axis, m->unit = unit;
    }
}

ferry_status train_add_map(const train_node *node, train_map map) {
    const cpu_context *context = node->lowering->context;
    train_operand *operands = map.operands;
    train_target target = {operands[TRAIN_TARGET].tensor, map.accumulate};
    if (target.tensor < 0)
        return FERRY_OK;
    for (int i = TRAIN_A; i < TRAIN_OPERANDS; i++)
        if (operands[i].tensor < 0)
            operands[i] = operands[TRAIN_D];
    simplify(&map);
    bool sums = false;
    for (int32_t axis = 0; axis < map.space.rank; axis++)
        sums |= map.space.dims[axis] > 1 && operands[TRAIN_TARGET].access.strides[axis] == 0;
    /* The kernel takes a last stride of zero for a sum, even over one element. */
    if (map.space.dims[map.space.rank - 1] == 1)
        operands[TRAIN_TARGET].access.strides[map.space.rank - 1] = 1;
    bool whole = !sums && cpu_space_points(&map.space) == map.target_floats;
    mapper m = {map, train_kernels_of(context).formula,
                .cleared = whole || map.accumulate ? 0 : map.target_floats};
    m.map.accumulate |= sums;
    share_out(&m, (size_t)context->host->threads);
    train_step step = {map.kernel,
                       run,
                       &m,
                       sizeof m,
                       .read_count = 3,
                       .target_count = 1,
                       .targets = {target},
                       .in_place = whole};
    for (int i = TRAIN_D; i < TRAIN_OPERANDS; i++) {
        step.reads[i - TRAIN_D] = operands[i].tensor;
        if (operands[i].tensor == operands[TRAIN_D].tensor)
            step.in_place &=
                cpu_access_equal(&map.space, &operands[TRAIN_TARGET].access, &operands[i].access);
    }
    return train_add_step(node->lowering, &step);
}

ferry_status train_add_zeros(const train_node *node, int32_t tensor, size_t floats) {
    mapper m = {.map.operands[TRAIN_TARGET].tensor = tensor, .cleared = floats};
    return train_add_step(node->lowering, &(train_step){"zeros", run, &m, sizeof m,
                                                        .target_count = 1, .targets = {{tensor}}});
}
