/* The training loop and the tuner, as an app uses them. */
#include "ferry/fit.h"
#include "ferry/losses.h"
#include "ferry/tune.h"
#include "support/graphs.h"
#include "support/ledger.h"

#include <math.h>

enum { SAMPLES = 11, VALUES = 6 * 5 * 3 };

static float pixels[SAMPLES][VALUES];
static int32_t classes[SAMPLES];
static const ferry_column input = {pixels, sizeof *pixels};
static const ferry_column target = {classes, sizeof *classes, FERRY_INT32};

static ferry_dataset make_data(void) {
    for (int i = 0; i < SAMPLES; i++) {
        classes[i] = i % 4;
        for (int k = 0; k < VALUES; k++)
            pixels[i][k] = sinf((float)(k * (1 + i % 4))) + (float)i / 50;
    }
    return FERRY_DATASET(.count = SAMPLES, .input_count = 1, .target_count = 1, .inputs = &input,
                         .targets = &target);
}

static ferry_session *open_classifier(const char *trainable, const ferry_allocator *allocator) {
    ferry_model *model = small_classifier(1);
    ferry_options options = test_options("cpu");
    options.allocator = allocator;
    options.threads = 1;
    ferry_session *session =
        open_training(model, &options,
                      &FERRY_TRAINING(.loss = FERRY_LOSS_CCE, .optimizer = FERRY_OPTIMIZER_ADAM,
                                      .trainable = trainable));
    ferry_model_destroy(model);
    return session;
}

TEST(a_fit_in_order_is_the_steps_that_an_app_would_take) {
    const ferry_dataset data = make_data();
    ferry_session *fitted = open_classifier("all", NULL), *stepped = open_classifier("all", NULL);
    ferry_fit_report end = {sizeof end};
    ASSERT_OK(ferry_session_fit(
        fitted, &FERRY_FIT(.data = &data, .validation = &data, .batch = 4, .in_order = true), &end,
        &test_error));
    double sum = 0;
    for (size_t first = 0; first < SAMPLES; first += 4) {
        size_t count = first + 4 < SAMPLES ? 4 : SAMPLES - first;
        float loss = 0;
        ASSERT_OK(ferry_session_set_batch(stepped, (int32_t)count, &test_error));
        ASSERT_OK(ferry_session_set_input(stepped, 0, pixels[first], count * sizeof *pixels,
                                          &test_error));
        ASSERT_OK(ferry_session_set_target(stepped, 0, FERRY_INT32, classes + first,
                                           count * sizeof *classes, &test_error));
        ASSERT_OK(ferry_session_train_step(stepped, &loss, &test_error));
        sum += (double)loss * (double)count;
    }
    expect_same_weights(fitted, stepped, 0);
    ck_assert(end.progress.step == 3 && end.progress.epoch == 1 && end.loss == sum / SAMPLES);
    /* It has its batch size back, and no pointer into the loop's buffers. */
    ck_assert_int_eq(ferry_session_run(fitted, &test_error), FERRY_BAD_ARGUMENT);
    int right = 0;
    for (int i = 0; i < SAMPLES; i++) {
        ASSERT_OK(ferry_session_set_input(fitted, 0, pixels[i], sizeof *pixels, &test_error));
        ASSERT_OK(ferry_session_run(fitted, &test_error));
        const float *scores = ferry_session_output_data(fitted, 0);
        right +=
            scores[classes[i]] == fmaxf(fmaxf(scores[0], scores[1]), fmaxf(scores[2], scores[3]));
    }
    ck_assert(end.validation_accuracy == (double)right / SAMPLES);
    ferry_session_destroy(fitted);
    ferry_session_destroy(stepped);
}

static ferry_status cancel_after_step_4(void *session, const ferry_fit_report *report,
                                        ferry_error *error) {
    (void)error;
    if (report->progress.step == 4)
        ferry_session_cancel(session);
    return FERRY_OK;
}

TEST_LOOP(a_fit_that_is_cancelled_between_steps_resumes_to_the_same_bits, 2) {
    const char *trainable = iteration ? "last:1" : "all", *path = test_path("stopped");
    const ferry_dataset data = make_data();
    ferry_fit fit = FERRY_FIT(.data = &data, .validation_split = 0.2F, .batch = 4, .epochs = 3,
                              .schedule = FERRY_SCHEDULE_COSINE, .seed = 9);
    ferry_session *whole = open_classifier(trainable, NULL),
                  *stopped = open_classifier(trainable, NULL),
                  *resumed = open_classifier(trainable, NULL);
    ferry_fit_report end = {sizeof end};
    ASSERT_OK(ferry_session_fit(whole, &fit, NULL, &test_error));
    ferry_fit cut = fit;
    cut.report = cancel_after_step_4;
    cut.user = stopped;
    ck_assert_int_eq(ferry_session_fit(stopped, &cut, &end, NULL), FERRY_CANCELLED);
    ck_assert(end.progress.step == 4 && end.progress.epoch == 1 && end.progress.sample == 4);
    ASSERT_OK(ferry_session_save_checkpoint(stopped, path, &end.progress, &test_error));
    fit.checkpoint = path;
    ck_assert_int_eq(ferry_session_fit(resumed, &fit, NULL, &test_error), FERRY_BAD_ARGUMENT);
    ck_assert(strstr(test_error.message, "up to step 4"));
    ferry_progress place;
    ASSERT_OK(ferry_session_load_checkpoint(resumed, path, &place, &test_error));
    fit.resume = &place;
    fit.seed = 0;
    ASSERT_OK(ferry_session_fit(resumed, &fit, NULL, &test_error));
    expect_same_weights(resumed, whole, 0);
    fit.checkpoint = NULL;
    ASSERT_OK(ferry_session_fit(stopped, &fit, NULL, &test_error));
    expect_same_weights(stopped, whole, 0);
    ferry_session_destroy(whole);
    ferry_session_destroy(stopped);
    ferry_session_destroy(resumed);
}

static ferry_status read_pixels(void *reads, const uint32_t *samples, int32_t count,
                                void *const *inputs, void *const *targets, ferry_error *error) {
    (void)error;
    ck_assert(!targets[0]);
    for (int32_t i = 0; inputs[0] && i < count; i++, ++*(int *)reads)
        memcpy((char *)inputs[0] + (size_t)i * sizeof *pixels, pixels[samples[i]], sizeof *pixels);
    return FERRY_OK;
}

TEST_LOOP(cached_features_spare_the_reading_and_give_the_same_weights, 3) {
    const ferry_dataset arrays = make_data();
    int reads = 0;
    ferry_dataset data = arrays;
    data.inputs = &(ferry_column){NULL, sizeof *pixels};
    data.read = read_pixels;
    data.user = &reads;
    ferry_session *read = open_classifier("last:1", NULL), *plain = open_classifier("last:1", NULL);
    ASSERT_OK(ferry_session_fit(
        read,
        &FERRY_FIT(.data = &data, .epochs = 3, .feature_cache = (ferry_feature_cache)iteration),
        NULL, &test_error));
    ASSERT_OK(ferry_session_fit(
        plain, &FERRY_FIT(.data = &arrays, .epochs = 3, .feature_cache = FERRY_FEATURES_NOT_CACHED),
        NULL, &test_error));
    ck_assert_int_eq(reads, iteration == FERRY_FEATURES_NOT_CACHED ? 3 * SAMPLES : SAMPLES);
    expect_same_weights(read, plain, 1e-4);
    ferry_session_destroy(read);
    ferry_session_destroy(plain);
}

TEST(a_fit_names_what_is_wrong_with_its_data) {
    ferry_dataset data = make_data();
    ferry_session *session = open_classifier("all", NULL);
    data.name = "photos";
    pixels[7][3] = NAN;
    ck_assert_int_eq(ferry_session_fit(session, &FERRY_FIT(.data = &data), NULL, &test_error),
                     FERRY_NOT_FINITE);
    ck_assert(strstr(test_error.message, "sample 7 of photos: input 0"));
    ck_assert_int_eq(ferry_session_fit(session,
                                       &FERRY_FIT(.data = &data, .validation_split = 0.99F), NULL,
                                       &test_error),
                     FERRY_BAD_DATA);
    ck_assert(strstr(test_error.message, "leaves none of the 11"));
    data.inputs = &(ferry_column){pixels, sizeof(float)};
    ck_assert_int_eq(ferry_session_fit(session, &FERRY_FIT(.data = &data), NULL, NULL),
                     FERRY_BAD_DATA);
    data.input_count = 0;
    ck_assert_int_eq(ferry_session_fit(session, &FERRY_FIT(.data = &data), NULL, NULL),
                     FERRY_BAD_DATA);
    ck_assert_int_eq(ferry_session_fit(session, NULL, NULL, NULL), FERRY_BAD_ARGUMENT);
    ferry_session_destroy(session);
}

/* Checkpoints hold only the share, so the choice must never change. */
TEST(the_split_of_a_data_set_is_fixed) {
    uint32_t samples[10];
    ck_assert_int_eq(ferry_split_samples(10, 0.3F, samples), 7);
    ck_assert_mem_eq(samples, ((uint32_t[]){1, 4, 5, 6, 7, 8, 9, 0, 2, 3}), sizeof samples);
}

TEST_LOOP(fitting_and_tuning_survive_each_failed_allocation, 2) {
    const ferry_dataset data = make_data();
    const ferry_fit fit = FERRY_FIT(.data = &data, .epochs = 2, .validation_split = 0.2F);
    ferry_model *model = small_classifier(1);
    for (long failing = 1, calls = 1; failing <= calls; failing++) {
        ledger account = {0};
        ferry_allocator allocator = ledger_allocator(&account);
        ferry_options options = test_options("cpu");
        options.allocator = &allocator;
        options.threads = 1;
        ferry_session *session = NULL;
        if (iteration) {
            ASSERT_OK(ferry_session_create(model, &options, &session, &test_error));
            ASSERT_OK(ferry_session_set_input(session, 0, pixels, sizeof *pixels, &test_error));
        } else {
            session = open_classifier("last:1", &allocator);
        }
        long before = account.calls;
        account.failing_call = before + failing;
        ferry_status status = iteration ? ferry_session_tune(session, test_path("placement"),
                                                             &FERRY_TUNING(.runs = 1), NULL)
                                        : ferry_session_fit(session, &fit, NULL, NULL);
        ck_assert(status == FERRY_NO_MEMORY || (status == FERRY_OK && failing > 1));
        calls = account.calls - before + (status != FERRY_OK);
        ferry_session_destroy(session);
        ck_assert_int_eq(account.blocks, 0);
    }
    ferry_model_destroy(model);
}

TEST(every_listed_loss_trains_with_every_listed_optimizer) {
    ck_assert(!ferry_loss_describe(0) && !ferry_optimizer_describe(0));
    for (ferry_loss loss = 1; loss < FERRY_LOSS_CUSTOM; loss++)
        for (ferry_optimizer optimizer = 1; ferry_optimizer_describe(optimizer); optimizer++) {
            ferry_model *model = small_classifier(1);
            ferry_options options = test_options("cpu");
            ferry_session *session =
                open_training(model, &options,
                              &FERRY_TRAINING(.loss = loss, .optimizer = optimizer, .classes = 3));
            float before = 0, after = 0;
            set_random_inputs(session, 1);
            set_random_targets(session, 1);
            ASSERT_OK(ferry_session_train_step(session, &before, &test_error));
            ASSERT_OK(ferry_session_evaluate(session, &after, &test_error));
            ck_assert_msg(after < before, "%s with %s", ferry_loss_describe(loss)->name,
                          ferry_optimizer_describe(optimizer)->name);
            ferry_session_destroy(session);
            ferry_model_destroy(model);
        }
}
