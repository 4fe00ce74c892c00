/* Building, running and comparing the tests' own models. Any failure ends the test. */
#ifndef FERRY_TESTS_SUPPORT_RUN_H
#define FERRY_TESTS_SUPPORT_RUN_H

#include "ferry/inspect.h"
#include "support/test.h"

/* A float32 constant with values in [-magnitude, magnitude]. */
int32_t random_constant(ferry_builder *builder, test_random *random, const char *name,
                        ferry_shape shape, float magnitude);
/* Makes `output` the last output, unless it is FERRY_NO_TENSOR, and finishes the builder. */
ferry_model *finish_model(ferry_builder *builder, int32_t output);

/* Options that ignore the environment, check the backends, and find the example plugin. */
ferry_options test_options(const char *backends);
ferry_session *open_session(const ferry_model *model, const ferry_options *options);

/* Sets every input from the seed: floats in [-1, 1], quantised integers over their whole range,
 * and other integers from 1 to 4. */
void set_random_inputs(ferry_session *session, uint64_t seed);

/* Runs the model on random inputs under `options` and on the reference kernels. Floats agree within
 * `tolerance` of each output's largest value, quantised integers within a step, others exactly. */
void expect_reference_results(const ferry_model *model, const ferry_options *options, uint64_t seed,
                              double tolerance);
/* The same comparison for the last runs of two sessions. */
void expect_same_outputs(const ferry_session *got, const ferry_session *expected, double tolerance);

const ferry_plan_report *session_report(ferry_session *session);

#endif
