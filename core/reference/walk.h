/* Visiting every position of a shape in row-major order, and finding it in other tensors. A walk
 * ends early if its run is cancelled. */
#ifndef FERRY_REFERENCE_WALK_H
#define FERRY_REFERENCE_WALK_H

#include "ferry/operators.h"

typedef struct walk {
    const ferry_shape *shape;
    size_t index, count;
    int32_t at[FERRY_MAX_RANK];
} walk;

static inline void walk_advance(walk *w) {
    w->index++;
    for (int32_t axis = w->shape->rank - 1; axis >= 0; axis--) {
        if (++w->at[axis] < w->shape->dims[axis])
            return;
        w->at[axis] = 0;
    }
}

// NOLINTBEGIN(bugprone-macro-parentheses): `w` is a name that is being declared
#define WALK(w, over) WALK_UNLESS (w, over, NULL)
#define WALK_UNLESS(w, over, cancel)                                                               \
    for (walk w = {.shape = (over), .count = ferry_shape_elements(over)};                          \
         w.index < w.count && !ferry_cancel_flag_is_set(cancel); walk_advance(&w))
// NOLINTEND(bugprone-macro-parentheses)

static inline size_t index_at(const ferry_shape *shape, const int32_t *at) {
    size_t index = 0;
    for (int32_t axis = 0; axis < shape->rank; axis++)
        index = index * (size_t)shape->dims[axis] + (size_t)at[axis];
    return index;
}

/* The walk's position in a tensor that is broadcast to the walk's shape. */
static inline size_t index_broadcast(const ferry_shape *shape, const walk *w) {
    const int32_t *at = w->at + w->shape->rank - shape->rank;
    size_t index = 0;
    for (int32_t axis = 0; axis < shape->rank; axis++)
        if (shape->dims[axis] != 1)
            index = index * (size_t)shape->dims[axis] + (size_t)at[axis];
    return index;
}

#endif
