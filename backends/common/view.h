/* Strided views: how operators that only move elements index their input, and how they compose. */
#ifndef FERRY_COMMON_VIEW_H
#define FERRY_COMMON_VIEW_H

#include "ferry/backend.h"

/* TILE makes two axes of each. */
enum { CPU_MAX_AXES = 2 * FERRY_MAX_RANK };

/* A nest of loops, the outermost first. */
typedef struct cpu_space {
    int32_t rank;
    size_t dims[CPU_MAX_AXES];
} cpu_space;

/* Which element of a tensor belongs to each point of a space. */
typedef struct cpu_access {
    ptrdiff_t offset;
    ptrdiff_t strides[CPU_MAX_AXES];
} cpu_access;

/* A dense tensor with the space's elements, whose values lie in another tensor. */
typedef struct cpu_view {
    cpu_space space;
    cpu_access access;
} cpu_view;

size_t cpu_space_points(const cpu_space *space);
cpu_access cpu_dense_access(const cpu_space *space);
/* Where the point with the given row-major number lies. */
ptrdiff_t cpu_access_at(const cpu_space *space, const cpu_access *access, size_t point);
bool cpu_access_equal(const cpu_space *space, const cpu_access *a, const cpu_access *b);

cpu_view cpu_dense_view(const ferry_shape *shape);
cpu_view cpu_broadcast_view(const ferry_shape *from, const ferry_shape *to);
void cpu_view_append(cpu_view *view, size_t length, ptrdiff_t stride);
/* Drops axes of length 1 and joins neighbours that step evenly. */
void cpu_view_simplify(cpu_view *view);
/* An operator's output as a view of its first input. False if it is not one. */
bool cpu_operator_view(const ferry_partition *partition, const ferry_operator *op, cpu_view *view);

typedef enum cpu_composition {
    CPU_COMPOSED,
    CPU_SPACE_SPLIT, /* an axis has become two, so every access to the space is stale */
    CPU_NOT_STRIDED,
} cpu_composition;

/* Turns an access to a view into one to the tensor behind it. */
cpu_composition cpu_compose(cpu_space *space, const cpu_view *view, cpu_access *access);

#endif
