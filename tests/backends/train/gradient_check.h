/* Checks the train backend's gradients against finite differences, through the public API. */
#ifndef FERRY_TESTS_BACKENDS_TRAIN_GRADIENT_CHECK_H
#define FERRY_TESTS_BACKENDS_TRAIN_GRADIENT_CHECK_H

#include "ferry/train.h"
#include "support/run.h"

/* Consecutive iterations go through every instruction set, 1 to 3 threads, and both overwriting
 * and adding to derivatives. */
#define EVERY_SETTING 12

/* A graph being built, whose variables are the weights that get trained. */
typedef struct trial {
    ferry_builder *builder;
    test_random random;
    int iteration;
    int variables;
    bool accumulates;    /* derivatives are added to, and variables pass through an operator */
    bool has_kinks;      /* the function is only piecewise smooth */
    const char *options; /* more backend options, or NULL */
} trial;

trial begin_trial(int iteration);
int32_t pick(trial *t, int32_t low, int32_t high);
ferry_shape pick_shape(trial *t, int32_t rank);
/* One of the fused activations, or none. */
ferry_activation pick_activation(trial *t);
int32_t variable_of(trial *t, ferry_shape shape, const float *values);
int32_t variable_between(trial *t, ferry_shape shape, float low, float high);
int32_t variable(trial *t, ferry_shape shape);

/* A session on the iteration's instruction set and threads, with random inputs. */
ferry_session *open_training(const trial *t, const ferry_model *model, ferry_training training);
float *read_weight(ferry_session *session, int32_t index);

/* These end the trial, and check the gradient of every variable. */
void check_operator(trial *t, ferry_operator_type type, const int32_t *inputs, int32_t input_count,
                    const ferry_params *params);
void check_network(trial *t, int32_t output);

/* Ends the trial, and expects this gradient of the sum of `output` for the first variable. */
void expect_gradient_of_sum(trial *t, int32_t output, const float *expected);

#endif
