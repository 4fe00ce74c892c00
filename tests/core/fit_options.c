/* Gradients for apps, each output's loss, and the options of the training loop. */
#include "ferry/fit.h"
#include "support/graphs.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { SAMPLES = 11, HEIGHT = 6, WIDTH = 5, VALUES = HEIGHT * WIDTH * 3, CLASSES = 4 };

static float pixels[SAMPLES][VALUES];
static int32_t classes[SAMPLES], wrong_classes[SAMPLES];
static const ferry_column input = {pixels, sizeof *pixels};
static const ferry_column target = {classes, sizeof *classes, FERRY_INT32};
static const ferry_column wrong_target = {wrong_classes, sizeof *classes, FERRY_INT32};

static ferry_dataset make_data(const ferry_column *targets) {
    for (int i = 0; i < SAMPLES; i++) {
        classes[i] = i % CLASSES;
        wrong_classes[i] = (i + 1) % CLASSES;
        for (int k = 0; k < VALUES; k++)
            pixels[i][k] = sinf((float)(k * (1 + i % CLASSES))) + (float)i / 50;
    }
    return FERRY_DATASET(.count = SAMPLES, .input_count = 1, .target_count = 1, .inputs = &input,
                         .targets = targets);
}

static ferry_session *open_with(ferry_training training, const char *backends, uint64_t pins) {
    ferry_model *model = small_classifier(1);
    ferry_options options = test_options(backends);
    training.loss = training.loss ? training.loss : FERRY_LOSS_CCE;
    options.threads = 1;
    options.op_backend = pins ? random_pins(model, &options, &training, pins) : NULL;
    ferry_session *session = open_training(model, &options, &training);
    ferry_model_destroy(model);
    return session;
}

static void load_all(ferry_session *session) {
    ASSERT_OK(ferry_session_set_batch(session, SAMPLES, &test_error));
    ASSERT_OK(ferry_session_set_input(session, 0, pixels, sizeof pixels, &test_error));
}

static void expect_same_and_end(ferry_session *got, ferry_session *expected, double tolerance) {
    expect_same_weights(got, expected, tolerance);
    ferry_session_destroy(got);
    ferry_session_destroy(expected);
}

#define FIT(session, end, ...)                                                                     \
    ASSERT_OK(ferry_session_fit(session, &FERRY_FIT(__VA_ARGS__), end, &test_error))

TEST(accumulated_batches_are_one_large_batch_on_any_split) {
    const ferry_dataset data = make_data(&target);
    const ferry_training training = FERRY_TRAINING(.momentum = 0.5F, .clip_norm = 0.2F);
    const ferry_output_loss loss =
        FERRY_OUTPUT_LOSS(.weight = 2, .label_smoothing = 0.1F,
                          .class_weights = (float[]){1, 3, 0.5F, 1}, .class_count = CLASSES,
                          .ignores_label = true, .ignored_label = 3);
    for (uint64_t pins = 0; pins < 3; pins++) {
        ferry_session *whole = open_with(training, "cpu", 0);
        ferry_session *parts = open_with(training, pins ? all_backends() : "cpu", pins);
        ferry_fit_report first = {sizeof first}, second = {sizeof second};
        ASSERT_OK(ferry_session_set_loss(whole, 0, &loss, &test_error));
        ASSERT_OK(ferry_session_set_loss(parts, 0, &loss, &test_error));
        FIT(whole, &first, .data = &data, .batch = 6, .epochs = 2);
        FIT(parts, &second, .data = &data, .batch = 2, .accumulation = 3, .epochs = 2);
        ck_assert(second.progress.step == 4 && fabs(first.loss - second.loss) < 1e-4);
        expect_same_and_end(parts, whole, 1e-4);
    }
}

TEST(gradients_can_be_read_and_clipping_scales_them_to_its_norm) {
    make_data(&target);
    ferry_session *session =
        open_with(FERRY_TRAINING(.learning_rate = 1, .clip_norm = 0.125F), "cpu", 0);
    ferry_session *other =
        open_with(FERRY_TRAINING(.learning_rate = 1, .clip_norm = 0.125F), "cpu", 0);
    ferry_session *start = open_with(FERRY_TRAINING(), "cpu", 0);
    load_all(session);
    ASSERT_OK(ferry_session_set_target(session, 0, FERRY_INT32, classes, sizeof classes, NULL));
    ck_assert_int_eq(ferry_session_apply_gradients(session, NULL), FERRY_BAD_ARGUMENT);
    ASSERT_OK(ferry_session_compute_gradients(session, 3, NULL, &test_error));
    expect_same_weights(session, start, 0);
    for (int32_t i = 0; i < ferry_session_weight_count(session); i++) {
        size_t bytes = ferry_tensor_bytes(ferry_session_weight(session, i));
        float *gradient = malloc(bytes);
        ASSERT_OK(ferry_session_read_gradient(session, i, gradient, bytes, &test_error));
        ASSERT_OK(ferry_session_write_gradient(other, i, gradient, bytes, &test_error));
        free(gradient);
    }
    ASSERT_OK(ferry_session_apply_gradients(session, &test_error));
    ASSERT_OK(ferry_session_apply_gradients(other, &test_error));
    double squares = 0;
    for (int32_t i = 0; i < ferry_session_weight_count(session); i++) {
        const float *now = read_weight(session, i), *before = read_weight(start, i);
        for (size_t k = 0; k < ferry_tensor_elements(ferry_session_weight(session, i)); k++)
            squares += pow(now[k] - before[k], 2);
    }
    ck_assert_double_eq_tol(sqrt(squares), 0.125, 1e-5);
    ferry_session_destroy(start);
    expect_same_and_end(session, other, 0);
}

TEST(an_apps_derivative_trains_like_the_loss_that_it_comes_from) {
    make_data(&target);
    ferry_session *own = open_with(FERRY_TRAINING(.loss = FERRY_LOSS_CUSTOM), "cpu", 0);
    ferry_session *plain = open_with(FERRY_TRAINING(), "cpu", 0);
    float derivative[SAMPLES * CLASSES] = {0};
    load_all(own);
    load_all(plain);
    ASSERT_OK(ferry_session_run(own, &test_error));
    const float *chances = ferry_session_output_data(own, 0);
    for (int i = 0; i < SAMPLES; i++)
        derivative[i * CLASSES + classes[i]] = -1 / chances[i * CLASSES + classes[i]] / SAMPLES;
    ASSERT_OK(ferry_session_set_target(own, 0, FERRY_FLOAT32, derivative, sizeof derivative, NULL));
    ASSERT_OK(ferry_session_set_target(plain, 0, FERRY_INT32, classes, sizeof classes, NULL));
    ASSERT_OK(ferry_session_train_step(own, NULL, &test_error));
    ASSERT_OK(ferry_session_train_step(plain, NULL, &test_error));
    expect_same_and_end(own, plain, 1e-6);
}

TEST(balanced_classes_weigh_as_much_as_each_other) {
    const ferry_dataset data = make_data(&target);
    ferry_session *balanced = open_with(FERRY_TRAINING(), "cpu", 0);
    ferry_session *given = open_with(FERRY_TRAINING(), "cpu", 0);
    const float weights[] = {11.0F / 12, 11.0F / 12, 11.0F / 12, 11.0F / 8};
    ASSERT_OK(ferry_session_set_loss(
        given, 0, &FERRY_OUTPUT_LOSS(.class_weights = weights, .class_count = 4), &test_error));
    ferry_fit_report end = {sizeof end};
    FIT(balanced, &end, .data = &data, .validation = &data, .batch = 4, .balances_classes = true);
    FIT(given, NULL, .data = &data, .batch = 4);
    ck_assert_int_eq(ferry_session_loss(balanced, 0)->class_count, 0);
    int32_t count = 0;
    const ferry_class_score *each = ferry_session_class_scores(balanced, 0, &count);
    ck_assert(count == CLASSES && each[0].count == 3 && each[3].count == 2);
    ck_assert((double)(each[0].right + each[1].right + each[2].right + each[3].right) / SAMPLES ==
              end.validation_accuracy);
    expect_same_and_end(balanced, given, 0);
}

TEST(a_run_that_stops_improving_ends_with_its_best_weights) {
    const ferry_dataset data = make_data(&target), wrong = make_data(&wrong_target);
    ferry_session *stopped = open_with(FERRY_TRAINING(.learning_rate = 0.05F), "cpu", 0);
    ferry_session *shorter = open_with(FERRY_TRAINING(.learning_rate = 0.05F), "cpu", 0);
    ferry_fit_report end = {sizeof end}, best = {sizeof best};
    FIT(stopped, &end, .data = &data, .validation = &wrong, .epochs = 50, .patience = 2,
        .restores_best = true);
    ck_assert(end.stopped_early && end.progress.epoch == end.best_epoch + 2);
    FIT(shorter, &best, .data = &data, .validation = &wrong, .epochs = (int32_t)end.best_epoch);
    ck_assert(end.validation_loss == best.validation_loss);
    expect_same_and_end(stopped, shorter, 0);
}

static ferry_status stop_at_step(void *user, const ferry_fit_report *report, ferry_error *error) {
    (void)error;
    return report->stage == FERRY_FIT_STEP && report->progress.step == *(uint64_t *)user
               ? FERRY_CANCELLED
               : FERRY_OK;
}

TEST(a_run_with_every_option_resumes_exactly_from_any_step) {
    const ferry_dataset data = make_data(&target), wrong = make_data(&wrong_target);
    const ferry_training training =
        FERRY_TRAINING(.optimizer = FERRY_OPTIMIZER_ADAMW, .learning_rate = 0.02F, .clip_norm = 1);
    const ferry_fit fit =
        FERRY_FIT(.data = &data, .validation = &wrong, .batch = 2, .accumulation = 2, .epochs = 20,
                  .warmup_steps = 4, .schedule = FERRY_SCHEDULE_COSINE, .balances_classes = true,
                  .patience = 2, .restores_best = true, .flip = FERRY_FLIP_BOTH, .crop_padding = 1,
                  .seed = 5);
    ferry_session *whole = open_with(training, "cpu", 0);
    ferry_fit_report expected = {sizeof expected};
    ASSERT_OK(ferry_session_fit(whole, &fit, &expected, &test_error));
    ck_assert(expected.stopped_early);
    for (uint64_t step = 1; step <= expected.progress.step; step++) {
        ferry_session *first = open_with(training, "cpu", 0),
                      *second = open_with(training, "cpu", 0);
        ferry_fit part = fit;
        ferry_fit_report end = {sizeof end};
        ferry_progress place;
        part.report = stop_at_step;
        part.user = &step;
        ck_assert_int_eq(ferry_session_fit(first, &part, &end, NULL), FERRY_CANCELLED);
        ASSERT_OK(
            ferry_session_save_checkpoint(first, test_path("state"), &end.progress, &test_error));
        ASSERT_OK(ferry_session_load_checkpoint(second, test_path("state"), &place, &test_error));
        part = fit;
        part.resume = &place;
        for (int i = 0; i < 2; i++) {
            ASSERT_OK(ferry_session_fit(i ? first : second, &part, &end, &test_error));
            ck_assert(end.best_epoch == expected.best_epoch &&
                      end.progress.step == expected.progress.step);
            expect_same_weights(i ? first : second, whole, 0);
        }
        ferry_session_destroy(first);
        ferry_session_destroy(second);
    }
    ferry_session_destroy(whole);
}

/* The model returns its input, and a target that moved otherwise would leave a loss. */
TEST(a_target_is_flipped_and_cropped_with_its_picture_but_not_in_validation) {
    static const float ones[] = {1, 0, 0, 0, 1, 0, 0, 0, 1};
    static float zeros[SAMPLES][VALUES];
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(1, HEIGHT, WIDTH, 3));
    int32_t w = ferry_builder_constant(b, "w", FERRY_FLOAT32, FERRY_SHAPE(3, 1, 1, 3), ones);
    ferry_builder_output(b, ferry_builder_apply(b, FERRY_OP_CONV_2D, FERRY_LIST(x, w), NULL));
    ferry_model *model = NULL;
    ASSERT_OK(ferry_builder_finish(b, &model, &test_error));
    ferry_options options = test_options("cpu");
    ferry_session *session =
        open_training(model, &options, &FERRY_TRAINING(.loss = FERRY_LOSS_MAE));
    ASSERT_OK(ferry_session_set_learning_rate(session, 0, &test_error));
    const ferry_dataset same = make_data(&input);
    const ferry_dataset blank = make_data(&(ferry_column){zeros, sizeof *zeros});
    ferry_fit_report end = {sizeof end}, plain = {sizeof plain};
    FIT(session, &end, .data = &same, .flip = FERRY_FLIP_BOTH, .crop_padding = 4);
    ck_assert(end.loss == 0);
    FIT(session, &plain, .data = &blank, .validation = &blank);
    FIT(session, &end, .data = &blank, .validation = &blank, .crop_padding = 2);
    ck_assert(fabs(end.loss - plain.loss) > 1e-5 && end.validation_loss == plain.validation_loss);
    ferry_session_destroy(session);
    ferry_model_destroy(model);
}

TEST(batches_accumulate_exactly_where_one_of_two_targets_ignores_rows) {
    static float sizes[SAMPLES][2];
    test_random random = {1};
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(1, VALUES));
    int32_t hidden = add_dense(b, &random, x, 5);
    ferry_builder_output(b, add_dense(b, &random, hidden, CLASSES));
    ferry_builder_output(b, add_dense(b, &random, hidden, 2));
    ferry_model *model = NULL;
    ASSERT_OK(ferry_builder_finish(b, &model, &test_error));
    const ferry_column targets[] = {target, {sizes, sizeof *sizes}};
    ferry_dataset data = make_data(targets);
    data.target_count = 2;
    ferry_options options = test_options("cpu");
    ferry_session *sessions[2];
    for (int i = 0; i < 2; i++) {
        sessions[i] = open_training(model, &options, &FERRY_TRAINING(.loss = FERRY_LOSS_HUBER));
        ASSERT_OK(ferry_session_set_loss(
            sessions[i], 0, &FERRY_OUTPUT_LOSS(.loss = FERRY_LOSS_CCE, .ignores_label = true),
            &test_error));
        FIT(sessions[i], NULL, .data = &data, .batch = i ? 6 : 2, .accumulation = i ? 1 : 3);
    }
    expect_same_and_end(sessions[0], sessions[1], 1e-5);
    ferry_model_destroy(model);
}

static ferry_session *open_dense(bool takes_turns) {
    test_random random = {1};
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(1, VALUES));
    int32_t start = ferry_builder_integers(b, (int32_t[]){0, 0}, 2);
    if (takes_turns) /* all of it is replaced by itself, where no rule follows the samples */
        x = ferry_builder_apply(b, FERRY_OP_DYNAMIC_UPDATE_SLICE, FERRY_LIST(x, x, start), NULL);
    ferry_model *model = finish_model(b, add_dense(b, &random, x, CLASSES));
    ferry_options options = test_options("cpu");
    ferry_session *session =
        open_training(model, &options, &FERRY_TRAINING(.loss = FERRY_LOSS_CCE, .clip_norm = 2));
    ferry_model_destroy(model);
    ASSERT_OK(ferry_session_set_loss(
        session, 0, &FERRY_OUTPUT_LOSS(.ignores_label = true, .ignored_label = 1), &test_error));
    return session;
}

TEST(samples_that_take_turns_accumulate_like_those_that_run_together) {
    const ferry_dataset data = make_data(&target);
    ferry_session *turns = open_dense(true), *together = open_dense(false);
    FIT(turns, NULL, .data = &data, .batch = 2, .accumulation = 3, .balances_classes = true);
    FIT(together, NULL, .data = &data, .batch = 6, .balances_classes = true);
    ASSERT_OK(ferry_session_set_batch(turns, 2, &test_error));
    ASSERT_OK(ferry_session_prepare(turns, &test_error));
    ck_assert(session_report(turns)->turn_reason);
    expect_same_and_end(turns, together, 1e-5);
}
