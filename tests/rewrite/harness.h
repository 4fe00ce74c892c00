/* Short ways to write a pattern, and to ask what became of it. */
#ifndef FERRY_TESTS_REWRITE_HARNESS_H
#define FERRY_TESTS_REWRITE_HARNESS_H

#include "support/graphs.h"

typedef struct graph {
    ferry_builder *builder;
    test_random random;
} graph;

graph begin_graph(int seed);
int32_t input(graph *g, ferry_shape shape);
int32_t weights(graph *g, ferry_shape shape);
int32_t number(graph *g, float scalar);

/* These use the graph `g`. */
#define WITH(type, params, ...)                                                                    \
    ferry_builder_apply(g->builder, FERRY_OP_##type, FERRY_LIST(__VA_ARGS__), params)
#define OP(type, ...) WITH(type, NULL, __VA_ARGS__)
#define INTS(...) ferry_builder_integers(g->builder, FERRY_LIST(__VA_ARGS__))
#define PAIRS(...)                                                                                 \
    ferry_builder_constant(g->builder, "pairs", FERRY_INT32,                                       \
                           FERRY_SHAPE(FERRY_COUNT(__VA_ARGS__) / 2, 2), (int32_t[]){__VA_ARGS__})
#define RESHAPE(x, ...) OP(RESHAPE, x, INTS(__VA_ARGS__))
#define MEAN(x, ...) WITH(MEAN, FERRY_PARAMS(.keep_dims = true), x, INTS(__VA_ARGS__))

/* For each run of operators that are in one fused operator, its name; "-" for the others that run.
 */
const char *fusions_of(ferry_session *session);
/* Ends the graph. On cpu it must have those fusions, and give the results of its parts. */
void expect_fusions(graph *g, int32_t output, const char *fusions);

#endif
