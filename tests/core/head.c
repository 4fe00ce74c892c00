/* What a new head keeps of the old one, and what trains with it. */
#include "support/graphs.h"

#include <math.h>

enum { WIDTH = 6, OLD_CLASSES = 5 };

typedef enum ending {
    PLAIN,
    FUSED_RELU,
    RELU6,
    TANH,
    SIGMOID,
    SWISH,
    SLOPES,
    UNIT_LENGTH,
    SOFTMAX,
    RELU_AND_SOFTMAX,
    ENDING_COUNT
} ending;

static ferry_model *model_ending_in(ending kind) {
    static const ferry_operator_type types[] = {[RELU6] = FERRY_OP_RELU6,
                                                [TANH] = FERRY_OP_TANH,
                                                [SIGMOID] = FERRY_OP_LOGISTIC,
                                                [UNIT_LENGTH] = FERRY_OP_L2_NORMALIZATION,
                                                [SOFTMAX] = FERRY_OP_SOFTMAX};
    test_random random = {4};
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(1, WIDTH));
    x = add_dense(b, &random, x, WIDTH);
    int32_t filter = random_constant(b, &random, "head", FERRY_SHAPE(OLD_CLASSES, WIDTH), 1);
    x = ferry_builder_apply(b, FERRY_OP_FULLY_CONNECTED, FERRY_LIST(x, filter),
                            FERRY_PARAMS(.activation = kind == FUSED_RELU ? FERRY_ACTIVATION_RELU
                                                                          : FERRY_ACTIVATION_NONE));
    if (kind == SWISH)
        x = add_binary(b, FERRY_OP_MUL, add_unary(b, FERRY_OP_LOGISTIC, x), x);
    else if (kind == SLOPES)
        x = add_binary(b, FERRY_OP_PRELU, x,
                       random_constant(b, &random, "slopes", FERRY_SHAPE(OLD_CLASSES), 1));
    else if (kind == RELU_AND_SOFTMAX)
        x = add_unary(b, FERRY_OP_SOFTMAX, add_unary(b, FERRY_OP_RELU, x));
    else if (kind > FUSED_RELU)
        x = add_unary(b, types[kind], x);
    return finish_model(b, x);
}

static ferry_session *open_head(ending kind, ferry_training training) {
    ferry_model *model = model_ending_in(kind);
    ferry_options options = test_options("cpu");
    ferry_session *session = open_training(model, &options, &training);
    ferry_model_destroy(model);
    return session;
}

/* After a step, and through a file. */
static float *exported_answer(ferry_session *session, int32_t classes) {
    ferry_model *exported = NULL;
    ferry_options options = test_options("cpu");
    set_random_inputs(session, 1);
    set_random_targets(session, 1);
    ASSERT_OK(ferry_session_train_step(session, NULL, &test_error));
    ASSERT_OK(ferry_session_export(session, test_path("out.tflite"), &test_error));
    ferry_session_destroy(session);
    ASSERT_OK(ferry_model_open(test_path("out.tflite"), NULL, &exported, &test_error));
    ferry_session *reopened = open_session(exported, &options);
    set_random_inputs(reopened, 2);
    ASSERT_OK(ferry_session_run(reopened, &test_error));
    size_t bytes = (size_t)classes * sizeof(float);
    ck_assert_uint_eq(ferry_tensor_bytes(ferry_session_output(reopened, 0)), bytes);
    float *answer = memcpy(test_allocate(bytes), ferry_session_output_data(reopened, 0), bytes);
    ferry_session_destroy(reopened);
    ferry_model_destroy(exported);
    return answer;
}

TEST_LOOP(a_new_head_is_linear_up_to_what_its_loss_scores, 3 * ENDING_COUNT) {
    static const ferry_loss losses[] = {FERRY_LOSS_MSE, FERRY_LOSS_CCE, FERRY_LOSS_BCE};
    ending kind = (ending)(iteration / 3);
    ferry_training training = FERRY_TRAINING(.loss = losses[iteration % 3], .classes = 8);
    float *expected = exported_answer(open_head(PLAIN, training), training.classes), sum = 0;
    for (int32_t i = 0; i < training.classes; i++)
        sum += expf(expected[i]);
    for (int32_t i = 0; i < training.classes; i++) {
        if (kind >= SOFTMAX && training.loss == FERRY_LOSS_CCE)
            expected[i] = expf(expected[i]) / sum;
        if (kind == SIGMOID && training.loss == FERRY_LOSS_BCE)
            expected[i] = 1 / (1 + expf(-expected[i]));
    }
    ASSERT_CLOSE(exported_answer(open_head(kind, training), training.classes), expected,
                 (size_t)training.classes, 1e-5);
}

/* Keras spells a Dense on a sequence so, where the batch is open. */
TEST(a_new_head_changes_a_shape_that_is_joined_from_its_lengths) {
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(1, 6));
    int32_t filter = random_constant(b, &(test_random){1}, "w", FERRY_SHAPE(OLD_CLASSES, 6), 1);
    int32_t front = ferry_builder_integers(b, FERRY_LIST(1, 1));
    int32_t units = ferry_builder_integers(b, FERRY_LIST(OLD_CLASSES));
    int32_t shape = ferry_builder_apply(b, FERRY_OP_CONCATENATION, FERRY_LIST(front, units), NULL);
    x = ferry_builder_apply(b, FERRY_OP_FULLY_CONNECTED, FERRY_LIST(x, filter), NULL);
    ferry_model *model =
        finish_model(b, ferry_builder_apply(b, FERRY_OP_RESHAPE, FERRY_LIST(x, shape), NULL));
    ferry_options options = test_options("cpu");
    ferry_training training = FERRY_TRAINING(.loss = FERRY_LOSS_CCE, .classes = OLD_CLASSES + 2);
    exported_answer(open_training(model, &options, &training), training.classes);
    ferry_model_destroy(model);
}

TEST(a_new_head_trains_alone_unless_more_is_asked_for) {
    const struct {
        const char *trainable;
        int32_t count;
    } cases[] = {{NULL, 2}, {"", 2}, {"last:1", 2}, {"dense", 3}, {"last:2", 4}, {"all", 4}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        ferry_session *session =
            open_head(SLOPES, FERRY_TRAINING(.loss = FERRY_LOSS_CCE, .classes = 3,
                                             .trainable = cases[i].trainable));
        ck_assert_int_eq(ferry_session_weight_count(session), cases[i].count);
        ferry_session_destroy(session);
    }
}
