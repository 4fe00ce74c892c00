/* Small models that several tests of the core share. */
#ifndef FERRY_TESTS_SUPPORT_GRAPHS_H
#define FERRY_TESTS_SUPPORT_GRAPHS_H

#include "ferry/train.h"
#include "support/run.h"

int32_t add_conv(ferry_builder *builder, test_random *random, int32_t input, int32_t channels,
                 int32_t window);
int32_t add_dense(ferry_builder *builder, test_random *random, int32_t input, int32_t units);
int32_t add_unary(ferry_builder *builder, ferry_operator_type type, int32_t input);
int32_t add_binary(ferry_builder *builder, ferry_operator_type type, int32_t left, int32_t right);
int32_t add_reshape(ferry_builder *builder, int32_t input, ferry_shape shape);

/* 0 CONV_2D, 1 RELU, 2 CONV_2D, 3 RESHAPE, 4 FULLY_CONNECTED, 5 SOFTMAX, from [batch, 6, 5, 3] to
 * [batch, 4]. */
ferry_model *small_classifier(int32_t batch);
/* Branches that split and join, shared constants, and outputs that are also read. */
ferry_model *random_graph(uint64_t seed);
/* Several such parts in a row, on pictures `scale` times as high and as wide. */
ferry_model *deep_random_graph(uint64_t seed, int32_t parts, int32_t scale);
/* Pins each operator to one of its candidates under `options`, chosen by the seed. */
const char *random_pins(const ferry_model *model, const ferry_options *options,
                        const ferry_training *training, uint64_t seed);
bool has_opencl(void);
/* "example;opencl;cpu", or without opencl where it has no device. */
const char *all_backends(void);

ferry_session *open_training(const ferry_model *model, const ferry_options *options,
                             const ferry_training *training);
/* Float targets in [0, 1] for every output. */
void set_random_targets(ferry_session *session, uint64_t seed);
float *read_weight(ferry_session *session, int32_t index);
/* A tolerance of 0 asks for the same bits. */
void expect_same_weights(ferry_session *got, ferry_session *expected, double tolerance);
/* The operators' backends, as "cpu cpu example"; "-" for one that does not run. */
const char *placement_of(ferry_session *session);

#endif
