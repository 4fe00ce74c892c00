/* Which outputs and targets each loss takes. */
#include "ferry/backend.h"
#include "support/graphs.h"

#include <math.h>

enum { ROWS = 2, UNITS = 3, COUNT = ROWS * UNITS };

typedef enum ending {
    LINEAR,
    ONE_UNIT,
    SIGMOID,
    RESHAPED_SIGMOID,
    SIGMOID_BESIDE_LOGITS,
    SOFTMAX,
    LOG_SOFTMAX,
    FLATTENED_SOFTMAX,
    TRANSPOSED_SOFTMAX,
} ending;

static int32_t add_ending(ferry_builder *b, int32_t y, ending kind) {
    if (kind == LINEAR || kind == ONE_UNIT)
        return y;
    int32_t squashed = add_unary(b,
                                 kind < SOFTMAX        ? FERRY_OP_LOGISTIC
                                 : kind == LOG_SOFTMAX ? FERRY_OP_LOG_SOFTMAX
                                                       : FERRY_OP_SOFTMAX,
                                 y);
    if (kind == SIGMOID_BESIDE_LOGITS)
        return ferry_builder_apply(b, FERRY_OP_CONCATENATION, FERRY_LIST(y, squashed),
                                   FERRY_PARAMS(.axis = 1));
    if (kind == TRANSPOSED_SOFTMAX)
        return add_binary(b, FERRY_OP_TRANSPOSE, squashed,
                          ferry_builder_integers(b, FERRY_LIST(1, 0)));
    if (kind == RESHAPED_SIGMOID || kind == FLATTENED_SOFTMAX)
        return add_reshape(b, squashed, FERRY_SHAPE(1, COUNT));
    return squashed;
}

static ferry_status open_ending(ending kind, ferry_loss loss, ferry_options options,
                                ferry_session **session) {
    test_random random = {3};
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(ROWS, 4));
    int32_t y = add_dense(b, &random, x, kind == ONE_UNIT ? 1 : UNITS);
    ferry_model *model = finish_model(b, add_ending(b, y, kind));
    ferry_status status = ferry_session_create_for_training(
        model, &options, &FERRY_TRAINING(.loss = loss), session, &test_error);
    ferry_model_destroy(model);
    if (status == FERRY_OK)
        set_random_inputs(*session, 1);
    return status;
}

static const struct {
    ending kind;
    ferry_loss loss;
    const char *words;
} misfits[] = {
    {ONE_UNIT, FERRY_LOSS_CCE, "use the loss bce"},
    {SIGMOID, FERRY_LOSS_CCE, "use the loss bce"},
    {RESHAPED_SIGMOID, FERRY_LOSS_CCE, "use the loss bce"},
    {FLATTENED_SOFTMAX, FERRY_LOSS_CCE, "not as rows"},
    {TRANSPOSED_SOFTMAX, FERRY_LOSS_CCE, "not as rows"},
    {SOFTMAX, FERRY_LOSS_BCE, "use the loss cce"},
    {LOG_SOFTMAX, FERRY_LOSS_BCE, "use the loss cce"},
    {SIGMOID_BESIDE_LOGITS, FERRY_LOSS_BCE, "cannot reach their logits"},
};

TEST_LOOP(a_loss_that_would_mean_nothing_is_refused, sizeof misfits / sizeof *misfits) {
    ferry_session *session = NULL;
    ASSERT_FAILS(open_ending(misfits[iteration].kind, misfits[iteration].loss, test_options("cpu"),
                             &session),
                 FERRY_BAD_ARGUMENT, misfits[iteration].words);
}

static float evaluate(ferry_session *session, ferry_type type, const void *target) {
    float loss = 0;
    ASSERT_OK(ferry_session_set_target(session, 0, type, target, COUNT * ferry_type_bits(type) / 8,
                                       &test_error));
    ASSERT_OK(ferry_session_evaluate(session, &loss, &test_error));
    return loss;
}

static const float answers[COUNT] = {1, 0, 0, 0, 0, 1};

static float loss_of(ending kind, ferry_loss loss) {
    ferry_session *session = NULL;
    ASSERT_OK(open_ending(kind, loss, test_options("cpu"), &session));
    ck_assert(ferry_session_output_is_logits(session, 0) ==
              (kind == LINEAR || kind == LOG_SOFTMAX));
    float result = evaluate(session, FERRY_FLOAT32, answers);
    ferry_session_destroy(session);
    return result;
}

TEST(probabilities_are_scored_from_their_logits) {
    ck_assert_float_eq(loss_of(SIGMOID, FERRY_LOSS_BCE), loss_of(LINEAR, FERRY_LOSS_BCE));
    ck_assert_float_eq(loss_of(RESHAPED_SIGMOID, FERRY_LOSS_BCE), loss_of(LINEAR, FERRY_LOSS_BCE));
    ck_assert_float_eq_tol(loss_of(LOG_SOFTMAX, FERRY_LOSS_CCE), loss_of(SOFTMAX, FERRY_LOSS_CCE),
                           1e-6);
}

TEST(bce_reads_targets_of_any_type_in_place_and_checks_their_range) {
    ferry_session *session = NULL;
    ASSERT_OK(open_ending(SIGMOID, FERRY_LOSS_BCE, test_options("cpu"), &session));
    float loss = evaluate(session, FERRY_FLOAT32, answers);
    int64_t integers[COUNT] = {1, 0, 0, 0, 0, 1};
    ck_assert_float_eq(evaluate(session, FERRY_BOOL, (uint8_t[]){1, 0, 0, 0, 0, 1}), loss);
    ck_assert_float_eq(evaluate(session, FERRY_FLOAT64, (double[]){1, 0, 0, 0, 0, 1}), loss);
    ck_assert_float_eq(evaluate(session, FERRY_INT64, integers), loss);
    const float *before = read_weight(session, 0);
    for (integers[4] = -1; integers[4] <= 2; integers[4] += 3)
        ASSERT_FAILS(ferry_session_train_step(session, &loss, &test_error), FERRY_BAD_DATA,
                     "element 4 of the batch, but bce needs values from 0 to 1");
    ASSERT_CLOSE(read_weight(session, 0), before, (size_t)UNITS * 4, 0);
    ferry_session_destroy(session);
}

TEST(an_output_without_a_target_need_not_fit_the_loss) {
    test_random random = {3};
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(ROWS, 4));
    ferry_builder_output(b, add_dense(b, &random, x, UNITS));
    ferry_model *model = finish_model(b, add_dense(b, &random, x, 1));
    ferry_session *session = open_training(model, NULL, &FERRY_TRAINING(.loss = FERRY_LOSS_CCE));
    set_random_inputs(session, 1);
    float loss = evaluate(session, FERRY_FLOAT32, answers);
    ck_assert_float_gt(loss, 0);
    ASSERT_OK(ferry_session_set_target(session, 1, FERRY_FLOAT32, answers, ROWS * sizeof(float),
                                       &test_error));
    ASSERT_FAILS(ferry_session_train_step(session, &loss, &test_error), FERRY_BAD_ARGUMENT, "bce");
    ferry_session_destroy(session);
    ferry_model_destroy(model);
}

static int losses_offered;

static bool count_losses(void *context, const ferry_node *node, const ferry_tensor *const *tensors,
                         ferry_claim *claim) {
    (void)context, (void)tensors, (void)claim;
    losses_offered += node->kind == FERRY_NODE_LOSS;
    return false;
}

static ferry_status generate_nothing(void *context, ferry_partition *partition) {
    (void)context, (void)partition;
    return FERRY_OK;
}

TEST_LOOP(a_plugin_from_before_bce_is_never_offered_it, 4) {
    static const ferry_kernel_generator generator = {
        .size = sizeof generator, .claim = count_losses, .generate = generate_nothing};
    ferry_backend plugin = {FERRY_BACKEND_HEADER, .name = "eager", .generator = &generator};
    plugin.abi_minor = iteration / 2;
    ferry_options options = test_options("eager;cpu");
    options.linked_backends = (const ferry_backend *const[]){&plugin, NULL};
    ferry_session *session = NULL;
    losses_offered = 0;
    ASSERT_OK(
        open_ending(LINEAR, iteration % 2 ? FERRY_LOSS_CCE : FERRY_LOSS_BCE, options, &session));
    ck_assert((losses_offered > 0) == (iteration > 0));
    ferry_session_destroy(session);
}
