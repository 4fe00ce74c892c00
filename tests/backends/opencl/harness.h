/* Small graphs for the opencl backend. Without a device the whole program exits as skipped.
 * FERRY_TEST_OPENCL holds backend options for every test, such as "opencl.kernels=gpu". */
#ifndef FERRY_TESTS_BACKENDS_OPENCL_HARNESS_H
#define FERRY_TESTS_BACKENDS_OPENCL_HARNESS_H

#include "support/run.h"

typedef struct sketch {
    ferry_builder *builder;
    test_random random;
} sketch;

#define APPLY(g, type, inputs, ...)                                                                \
    ferry_builder_apply((g)->builder, FERRY_OP_##type, inputs, FERRY_PARAMS(__VA_ARGS__))
#define OF FERRY_LIST
#define INTEGERS(g, ...) ferry_builder_integers((g)->builder, FERRY_LIST(__VA_ARGS__))

sketch start_sketch(uint64_t seed);
int32_t pick(sketch *g, int32_t low, int32_t high);
int32_t input(sketch *g, ferry_shape shape);
int32_t weight(sketch *g, ferry_shape shape);
int32_t margins(sketch *g, int32_t rank, const int32_t *pairs);
ferry_shape shape_of(const sketch *g, int32_t tensor);
void output(sketch *g, int32_t tensor);

/* A convolution with a bias, and SAME padding. */
int32_t convolve(sketch *g, int32_t image, int32_t channels, int32_t side, int32_t stride);
/* A convolution, a depthwise or transposed one, or a pool of `image`, with random options. */
int32_t random_window(sketch *g, ferry_operator_type type, int32_t image);

/* `settings` may be NULL. */
ferry_options opencl_options(const char *backends, const char *settings);
/* A log function, whose `user` has LOG_BYTES of text. */
enum { LOG_BYTES = 4096 };
void remember(void *user, ferry_log_level level, const char *message);
void expect_all_on(ferry_session *session, const char *backend);
/* Finishes the sketch, and checks that it runs wholly on opencl and matches the reference. */
void expect_right(sketch *g, const char *settings, double tolerance);

#endif
