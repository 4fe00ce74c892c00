/* What a checkpoint knows beside the weights, and the values that it never holds. */
#include "base/file.h"
#include "base/hash.h"
#include "support/graphs.h"

#include <math.h>

static const char *const animals[] = {"ant", "bee", "cat", "dog"};
static const float mean[] = {1, 2, 3}, std[] = {4, 5, 6};

static ferry_session *open_adam(ferry_loss loss) {
    ferry_model *model = small_classifier(1);
    ferry_options options = test_options("cpu");
    ferry_session *session = open_training(
        model, &options, &FERRY_TRAINING(.loss = loss, .optimizer = FERRY_OPTIMIZER_ADAM));
    ferry_model_destroy(model);
    return session;
}

static const char *save_described(void) {
    ferry_session *session = open_adam(FERRY_LOSS_CCE);
    ASSERT_OK(ferry_session_set_labels(session, 0, animals, 4, &test_error));
    ASSERT_OK(ferry_session_set_normalization(session, 0, mean, std, 3, &test_error));
    ASSERT_OK(ferry_session_set_validation_split(session, 0.25F, &test_error));
    set_random_inputs(session, 1);
    set_random_targets(session, 1);
    ASSERT_OK(ferry_session_train_step(session, NULL, &test_error));
    ASSERT_OK(ferry_session_save_checkpoint(session, test_path("saved"),
                                            &(ferry_progress){.epoch = 3}, &test_error));
    ferry_session_destroy(session);
    return test_path("saved");
}

TEST(a_checkpoint_brings_back_its_classes_and_scaling) {
    const char *path = save_described();
    ferry_checkpoint_info info;
    ASSERT_OK(ferry_checkpoint_describe(path, &info, &test_error));
    ck_assert(info.version == 2 && info.optimizer == FERRY_OPTIMIZER_ADAM &&
              info.progress.step == 1 && info.progress.epoch == 3);
    ferry_session *session = open_adam(FERRY_LOSS_CCE);
    ASSERT_OK(ferry_session_load_checkpoint(session, path, NULL, &test_error));
    const float *means = NULL, *deviations = NULL;
    ck_assert_str_eq(ferry_session_labels(session, 0), "ant\nbee\ncat\ndog\n");
    ck_assert_int_eq(ferry_session_normalization(session, 0, &means, &deviations), 3);
    ck_assert(means[2] == 3 && deviations[1] == 5);
    ASSERT_OK(ferry_session_set_labels(session, 0, animals, 4, &test_error));
    ferry_session_destroy(session);
}

static ferry_status set_otherwise(ferry_session *session, int which) {
    static const char *const swapped[] = {"ant", "cat", "bee", "dog"};
    if (which == 0)
        return ferry_session_set_labels(session, 0, swapped, 4, &test_error);
    return which == 1 ? ferry_session_set_normalization(session, 0, mean, std, 1, &test_error)
                      : ferry_session_set_validation_split(session, 0, &test_error);
}

TEST_LOOP(other_classes_scaling_or_split_are_refused_before_or_after_loading, 3) {
    static const char *const causes[] = {"class 1 is \"bee\", not \"cat\"", "mean 1,2,3 and std",
                                         "split is 0.25, not 0"};
    const char *path = save_described();
    ferry_session *before = open_adam(FERRY_LOSS_CCE), *after = open_adam(FERRY_LOSS_CCE);
    ASSERT_OK(set_otherwise(before, iteration));
    ASSERT_FAILS(ferry_session_load_checkpoint(before, path, NULL, &test_error), FERRY_BAD_DATA,
                 causes[iteration]);
    expect_same_weights(before, after, 0);
    ASSERT_OK(ferry_session_load_checkpoint(after, path, NULL, &test_error));
    ASSERT_FAILS(set_otherwise(after, iteration), FERRY_BAD_DATA, causes[iteration]);
    ferry_session_destroy(before);
    ferry_session_destroy(after);
}

TEST(a_checkpoint_of_another_loss_is_refused) {
    ferry_session *session = open_adam(FERRY_LOSS_MSE);
    ASSERT_FAILS(ferry_session_load_checkpoint(session, save_described(), NULL, &test_error),
                 FERRY_BAD_DATA, "loss is cce, not mse");
    ferry_session_destroy(session);
}

/* The file ends with the last bias, its two moments, and the checksum. */
static const struct {
    size_t floats_from_end;
    float value;
    ferry_status status;
} spoilers[] = {{9, NAN, FERRY_NOT_FINITE},
                {5, -INFINITY, FERRY_NOT_FINITE},
                {1, INFINITY, FERRY_NOT_FINITE},
                {1, -1e-3F, FERRY_BAD_DATA},
                {5, -1e-3F, FERRY_OK}};

TEST_LOOP(values_that_would_spoil_every_weight_are_not_loaded, COUNT_OF(spoilers)) {
    file_mapping file;
    ASSERT_OK(file_map(save_described(), &file, &test_error));
    size_t bytes = file.bytes, end = bytes - sizeof(uint64_t);
    uint8_t *copy = memcpy(test_allocate(bytes), file.data, bytes);
    file_unmap(&file);
    memcpy(copy + end - spoilers[iteration].floats_from_end * sizeof(float),
           &spoilers[iteration].value, sizeof(float));
    memcpy(copy + end, &(uint64_t){hash_bytes(0, copy, end)}, sizeof(uint64_t));
    ferry_session *session = open_adam(FERRY_LOSS_CCE), *fresh = open_adam(FERRY_LOSS_CCE);
    ferry_status status = ferry_session_load_checkpoint(
        session, test_write_file("spoilt", copy, bytes), NULL, &test_error);
    ck_assert_int_eq(status, spoilers[iteration].status);
    if (status != FERRY_OK)
        expect_same_weights(session, fresh, 0);
    ferry_session_destroy(session);
    ferry_session_destroy(fresh);
}
