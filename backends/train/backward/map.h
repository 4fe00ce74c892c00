/* A map evaluates a formula at each point of a space, through a strided access to each operand.
 * Where several points share an element of the target, their results add. That covers broadcasts,
 * reductions and moves, in either direction. */
#ifndef FERRY_TRAIN_BACKWARD_MAP_H
#define FERRY_TRAIN_BACKWARD_MAP_H

#include "common/view.h"
#include "train/base/train.h"
#include "train/kernels/formula.h"

typedef struct train_operand {
    int32_t tensor; /* FERRY_NO_TENSOR if the formula does not use it */
    cpu_access access;
} train_operand;

typedef struct train_map {
    const char *kernel;
    train_formula formula;
    cpu_space space;
    train_operand operands[TRAIN_OPERANDS];
    bool accumulate;
    /* If the points reach fewer of the target's elements and it is overwritten, the others become
     * zero. With 0, they are left to other maps. */
    size_t target_floats;
} train_map;

/* Passes `derivative` to a target, both dense over the space. */
train_map train_map_over(const char *kernel, cpu_space space, train_target target,
                         int32_t derivative);
/* Does nothing if the target is not wanted. */
ferry_status train_add_map(const train_node *node, train_map map);
ferry_status train_add_zeros(const train_node *node, int32_t tensor, size_t floats);

static inline cpu_space train_space(const ferry_shape *shape) {
    return cpu_dense_view(shape).space;
}

/* A tensor of shape `from`, seen from each point of `to`. */
static inline train_operand train_broadcast(int32_t tensor, const ferry_shape *from,
                                            const ferry_shape *to) {
    return (train_operand){tensor, cpu_broadcast_view(from, to).access};
}

/* Moves on to the next point of the space's first `rank` axes. False after the last. */
static inline bool train_advance(const cpu_space *space, int32_t rank, size_t *at) {
    for (int32_t axis = rank - 1; axis >= 0; axis--) {
        if (++at[axis] < space->dims[axis])
            return true;
        at[axis] = 0;
    }
    return false;
}

static inline ptrdiff_t train_locate(const cpu_access *access, int32_t rank, const size_t *at) {
    ptrdiff_t offset = access->offset;
    for (int32_t axis = 0; axis < rank; axis++)
        offset += (ptrdiff_t)at[axis] * access->strides[axis];
    return offset;
}

#endif
