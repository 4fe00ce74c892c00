/* Small graphs, built in a few lines and checked on every instruction set. */
#ifndef FERRY_TESTS_CPU_LAYERS_HARNESS_H
#define FERRY_TESTS_CPU_LAYERS_HARNESS_H

#include "support/run.h"

typedef struct graph {
    ferry_builder *builder;
    test_random random;
} graph;

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define APPLY(g, type, ...) APPLY_WITH(g, type, NULL, __VA_ARGS__)
#define APPLY_WITH(g, type, params, ...)                                                           \
    ferry_builder_apply((g)->builder, FERRY_OP_##type, FERRY_LIST(__VA_ARGS__), params)
#define INTEGERS(g, ...) ferry_builder_integers((g)->builder, FERRY_LIST(__VA_ARGS__))

graph begin_graph(int seed);
int32_t between(graph *g, int32_t low, int32_t high);
/* Of a rank from 1 to `most_axes`, with lengths on both sides of every vector's width. */
ferry_shape random_shape(graph *g, int32_t most_axes, size_t most_elements);
/* Of 1, 2, 4 or 8 bytes. */
ferry_type random_type(graph *g);

ferry_shape shape_of(const graph *g, int32_t tensor);
int32_t add_input(graph *g, ferry_shape shape);
/* Integers narrower than 32 bits are quantised. */
int32_t add_typed_input(graph *g, ferry_type type, ferry_shape shape);
int32_t add_scalar(graph *g, float value);
int32_t add_weights(graph *g, ferry_shape shape);
int32_t add_reshape(graph *g, int32_t tensor, ferry_shape shape);
/* A transpose, slice, reversal, tiling or reshape. */
int32_t add_random_move(graph *g, int32_t tensor);

/* Ends the graph, and compares two runs of it with the reference kernels' on each instruction set,
 * alone and on three threads. Unless `kernels` is NULL, it must list the steps, split by spaces. */
void check_graph(graph *g, int32_t output, const char *kernels);

#endif
