/* A step that would spoil a weight changes none, and says where it went wrong. */
#include "support/graphs.h"

#include <math.h>

enum { SAMPLES = 6, WIDTH = 128, BAD_SAMPLE = 4 };

/* The length of a layer's result, whose derivative is NaN for a sample of zeros, and then a layer
 * whose own gradient is sound. The first is large enough for a fused update. */
static ferry_model *length_model(bool in_turn) {
    test_random random = {3};
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(1, WIDTH));
    if (in_turn)
        x = ferry_builder_apply(b, FERRY_OP_DYNAMIC_UPDATE_SLICE,
                                FERRY_LIST(x, x, ferry_builder_integers(b, FERRY_LIST(0, 0))),
                                NULL);
    x = add_unary(b, FERRY_OP_SQUARE, add_dense(b, &random, x, 64));
    x = ferry_builder_apply(b, FERRY_OP_SUM,
                            FERRY_LIST(x, ferry_builder_integers(b, FERRY_LIST(1))),
                            FERRY_PARAMS(.keep_dims = true));
    return finish_model(b, add_dense(b, &random, add_unary(b, FERRY_OP_SQRT, x), 2));
}

typedef struct trial {
    ferry_session *session;
    float inputs[SAMPLES][WIDTH], targets[SAMPLES][2];
} trial;

static trial *open_trial(ferry_model *model, const char *backends, ferry_training training) {
    trial *self = test_allocate(sizeof *self);
    ferry_options options = test_options(backends);
    training.batch = SAMPLES;
    self->session = open_training(model, &options, &training);
    random_floats(&(test_random){1}, self->inputs[0], (size_t)SAMPLES * WIDTH, -1, 1);
    random_floats(&(test_random){2}, self->targets[0], (size_t)SAMPLES * 2, -1, 1);
    ASSERT_OK(
        ferry_session_set_input(self->session, 0, self->inputs, sizeof self->inputs, &test_error));
    ASSERT_OK(ferry_session_set_target(self->session, 0, FERRY_FLOAT32, self->targets,
                                       sizeof self->targets, &test_error));
    return self;
}

/* The step after the refused one shows that the optimizer's slots are untouched too. */
TEST_LOOP(a_nan_derivative_under_a_finite_loss_changes_no_weight, 8) {
    SKIP_UNLESS(!(iteration & 2) || has_opencl(), "there is no OpenCL device");
    ferry_model *model = length_model(iteration & 1);
    const char *backends = iteration & 2 ? all_backends() : "cpu";
    ferry_training training =
        FERRY_TRAINING(.loss = FERRY_LOSS_MSE, .momentum = iteration & 4 ? 0.9F : 0,
                       .optimizer = iteration & 4 ? FERRY_OPTIMIZER_SGD : FERRY_OPTIMIZER_ADAM);
    trial *failing = open_trial(model, backends, training);
    trial *sound = open_trial(model, backends, training);
    memset(failing->inputs[BAD_SAMPLE], 0, sizeof failing->inputs[0]);
    ASSERT_OK(ferry_session_evaluate(failing->session, NULL, &test_error));
    ASSERT_FAILS(ferry_session_train_step(failing->session, NULL, &test_error), FERRY_NOT_FINITE,
                 "(SQRT");
    ck_assert_ptr_nonnull(strstr(test_error.message, "sample 4 of the batch"));
    ck_assert_int_eq(ferry_session_failed_sample(failing->session), BAD_SAMPLE);
    expect_same_weights(failing->session, sound->session, 0);

    memcpy(failing->inputs, sound->inputs, sizeof sound->inputs);
    ASSERT_OK(ferry_session_train_step(failing->session, NULL, &test_error));
    ASSERT_OK(ferry_session_train_step(sound->session, NULL, &test_error));
    ck_assert_int_eq(ferry_session_failed_sample(failing->session), -1);
    expect_same_weights(failing->session, sound->session, 0);
    ferry_session_destroy(failing->session);
    ferry_session_destroy(sound->session);
    ferry_model_destroy(model);
}

static ferry_model *saturating_model(int32_t units) {
    test_random random = {3};
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(1, WIDTH));
    x = add_unary(b, FERRY_OP_TANH, add_dense(b, &random, x, units));
    return finish_model(b, add_dense(b, &random, x, 2));
}

TEST(an_infinite_sample_that_an_activation_hides_is_named) {
    ferry_model *model = saturating_model(64);
    trial *self = open_trial(model, "cpu", FERRY_TRAINING(.loss = FERRY_LOSS_MSE));
    self->inputs[BAD_SAMPLE][7] = INFINITY;
    ASSERT_FAILS(ferry_session_train_step(self->session, NULL, &test_error), FERRY_NOT_FINITE,
                 "sample 4 of the batch: input 0");
    ferry_session_destroy(self->session);
    ferry_model_destroy(model);
}

/* The gradient is finite, but its square or its product with the rate is not. */
TEST_LOOP(an_update_that_would_overflow_is_refused, 4) {
    SKIP_UNLESS(!(iteration & 2) || has_opencl(), "there is no OpenCL device");
    test_random random = {3};
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(1, WIDTH));
    ferry_model *model = finish_model(b, add_dense(b, &random, x, 2));
    const char *backends = iteration & 2 ? all_backends() : "cpu";
    ferry_training training = FERRY_TRAINING(.loss = FERRY_LOSS_MSE, .learning_rate = 1e20F);
    if (iteration & 1)
        training = FERRY_TRAINING(.loss = FERRY_LOSS_MSE, .optimizer = FERRY_OPTIMIZER_ADAM);
    trial *self = open_trial(model, backends, training);
    const float *before = read_weight(self->session, 0);
    self->inputs[0][0] = 1e12F;
    ASSERT_FAILS(ferry_session_train_step(self->session, NULL, &test_error), FERRY_NOT_FINITE,
                 "FULLY_CONNECTED");
    ASSERT_CLOSE(read_weight(self->session, 0), before, (size_t)2 * WIDTH, 0);
    ferry_session_destroy(self->session);
    ferry_model_destroy(model);
}

TEST(a_weight_cannot_be_set_to_nan) {
    ferry_model *model = saturating_model(2);
    trial *self = open_trial(model, "cpu", FERRY_TRAINING(.loss = FERRY_LOSS_MSE));
    float *values = read_weight(self->session, 0);
    values[3] = NAN;
    ASSERT_FAILS(
        ferry_session_write_weight(self->session, 0, values, sizeof(float[2][WIDTH]), &test_error),
        FERRY_NOT_FINITE, "element 3");
    ferry_session_destroy(self->session);
    ferry_model_destroy(model);
}
