/* Building quantised graphs, and checking them on every instruction set. */
#ifndef FERRY_TESTS_CPU_QUANT_GRAPH_H
#define FERRY_TESTS_CPU_QUANT_GRAPH_H

#include "support/run.h"

typedef enum scheme {
    INT8_PER_CHANNEL,
    INT8_PER_TENSOR,
    LEGACY_UINT8,
    INT16_BY_8,
    DYNAMIC_INT8,
    DYNAMIC_INT4,
    SCHEMES,
} scheme;

/* The schemes before this one have quantised activations. */
enum { INTEGER_SCHEMES = DYNAMIC_INT8 };

typedef struct graph {
    ferry_builder *builder;
    test_random random;
    scheme scheme;
    bool changing; /* weights are inputs rather than constants */
} graph;

graph graph_begin(int seed, scheme kind);
int32_t pick(graph *g, int32_t low, int32_t high);
ferry_shape shape_of(const graph *g, int32_t tensor);
float scale_of(const graph *g, int32_t tensor);
void set_grid(graph *g, int32_t tensor, float scale, int32_t zero);
/* Gives an activation a random grid that reaches about `magnitude` on either side. */
int32_t spanning(graph *g, int32_t tensor, float magnitude);

/* Both hold values up to about 1. */
int32_t graph_input(graph *g, ferry_shape shape);
int32_t graph_weights(graph *g, ferry_shape shape, int32_t channel_axis);

/* A convolution or a product, with a bias where it may have one, whose sums have `depth` terms. */
int32_t graph_layer(graph *g, ferry_operator_type type, int32_t x, int32_t weights, int32_t depth,
                    const ferry_params *params);

/* Runs twice on seeded inputs. The caller ends the session. */
ferry_session *run_with(const ferry_model *model, const char *backend_options, int32_t threads);
bool has_isa(const char *name);
/* Ends the life of the session's results. */
bool uses_kernel(ferry_session *session, const char *kernel);
void expect_same_bytes(const ferry_session *got, const ferry_session *expected);

/* Every instruction set, on 1 to 3 threads, gives the same bytes, from a kernel whose name holds
 * `kernel`. Returns the session of one of them. */
ferry_session *expect_one_answer(const ferry_model *model, const char *kernel);
/* Finishes the model. That answer is also within a step of the reference kernels'. */
void graph_expect(graph *g, int32_t output, const char *kernel);

#endif
