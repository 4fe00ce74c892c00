/* What writing a file must spare: the session's inputs, memory, and the folder's tidiness. */
#include "base/draft.h"
#include "format/files.h"
#include "support/graphs.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static const char *save_classifier(const char *name) {
    ferry_model *model = small_classifier(1);
    file_piece bytes = saved_bytes(model, false);
    ferry_model_destroy(model);
    return test_write_file(name, bytes.data, bytes.bytes);
}

static ferry_status try_outputs(const ferry_model *model, int which, const char *path) {
    ferry_options options = test_options("cpu");
    options.trace_file = which == 0 ? path : NULL;
    ferry_session *session = NULL;
    FERRY_TRY(ferry_session_create_for_training(
        model, &options, &FERRY_TRAINING(.loss = FERRY_LOSS_CCE), &session, &test_error));
    ferry_status status = which == 1
                              ? ferry_session_save_checkpoint(session, path, NULL, &test_error)
                              : ferry_session_export(session, path, &test_error);
    ferry_session_destroy(session);
    return status;
}

TEST_LOOP(only_an_export_replaces_the_model_through_any_link, 3) {
    const char *paths[] = {save_classifier("m.tflite"), test_path("soft"), test_path("hard")};
    ck_assert_int_eq(symlink(paths[0], paths[1]) | link(paths[0], paths[2]), 0);
    size_t bytes = file_bytes(paths[0]).bytes;
    ferry_model *model = NULL;
    ASSERT_OK(ferry_model_open(paths[0], NULL, &model, &test_error));
    ck_assert(ferry_model_uses_file(model, paths[iteration]));
    ck_assert(!ferry_model_uses_file(model, save_classifier("twin.tflite")));
    for (int which = 0; which < 2; which++)
        ASSERT_FAILS(try_outputs(model, which, paths[iteration]), FERRY_BAD_ARGUMENT,
                     "would overwrite the model");
    ck_assert_uint_eq(file_bytes(paths[0]).bytes, bytes);
    ASSERT_OK(try_outputs(model, 2, paths[iteration]));
    ferry_model_destroy(model);
}

#if FERRY_HAS_JANSSON
TEST_LOOP(no_output_replaces_an_array_or_a_packages_manifest, 3) {
    static const char manifest[] = "{\"models\": [\"m.tflite\"]}";
    const char *path = test_write_file("net/metadata/MANIFEST", manifest, strlen(manifest));
    save_classifier("net/m.tflite");
    ferry_model *model = NULL;
    ASSERT_OK(ferry_model_open(test_path("net"), NULL, &model, &test_error));
    ASSERT_FAILS(try_outputs(model, iteration, path), FERRY_BAD_ARGUMENT, "the model's package");
    ck_assert_str_eq(file_bytes(path).data, manifest);
    ASSERT_FAILS(try_outputs(model, iteration, test_write_file("x", "\x93NUMPY\1", 8)),
                 FERRY_BAD_ARGUMENT, "an array");
    ferry_model_destroy(model);
}
#endif

enum { ROWS = 1 << 18, COLUMNS = 8 };

static void *allocate_little(void *user, size_t bytes, size_t alignment) {
    (void)user;
    void *memory = NULL;
    return bytes < ROWS * COLUMNS && posix_memalign(&memory, alignment, bytes) == 0 ? memory : NULL;
}

static void release(void *user, void *memory) {
    (void)user;
    free(memory);
}

TEST_LOOP(an_export_holds_no_copy_of_a_frozen_table, 2) {
    ferry_builder *b = ferry_builder_create(NULL);
    test_random random = {1};
    int32_t table = random_constant(b, &random, "table", FERRY_SHAPE(ROWS, COLUMNS), 1);
    int32_t row = ferry_builder_input(b, "row", FERRY_INT32, FERRY_SHAPE(1));
    row = ferry_builder_apply(b, FERRY_OP_GATHER, FERRY_LIST(table, row), NULL);
    ferry_model *built = finish_model(b, add_dense(b, &random, row, 3));
    ASSERT_OK(ferry_model_save(built, test_path("m.tflite"), &test_error));

    ferry_options options = test_options("cpu");
    options.allocator = &(ferry_allocator){allocate_little, release};
    ferry_model *model = NULL;
    ASSERT_OK(ferry_model_open(test_path("m.tflite"), &options, &model, &test_error));
    ferry_session *session = open_training(
        model, &options, &FERRY_TRAINING(.loss = FERRY_LOSS_CCE, .trainable = "last:1"));
    const char *path = test_path(iteration ? "t.circle" : "t.tflite");
    ASSERT_OK(ferry_session_export(session, path, &test_error));
    ferry_session_destroy(session);
    ferry_model_destroy(model);
    model = open_bytes(file_bytes(path));
    const int32_t last = ROWS - 1;
    ASSERT_CLOSE(run_once(model, &last), run_once(built, &last), 3, 0);
    ferry_model_destroy(model);
    ferry_model_destroy(built);
}

TEST_LOOP(a_killed_writer_leaves_nothing_for_good, 2) {
    const char *path = test_write_file("out/kept", "old", 3);
    draft_force_names(iteration);
    draft file;
    pid_t child = fork();
    if (child == 0) {
        if (draft_open(&file, path, NULL) == FERRY_OK)
            draft_append(&file, "half", 4);
        raise(SIGKILL);
    }
    ck_assert(child > 0 && waitpid(child, NULL, 0) == child);
    ck_assert_str_eq(file_bytes(path).data, "old");
    ck_assert(!iteration || count_entries(test_path("out")) == 4);

    /* The next writer sweeps, but a third spares the draft of one that lives. */
    ASSERT_OK(draft_open(&file, path, &test_error));
    ASSERT_OK(ferry_file_write(test_path("out/other"), "a", 1, "b", 1, &test_error));
    draft_append(&file, "new", 3);
    ASSERT_OK(draft_finish(&file, FERRY_OK, &test_error));
    draft_force_names(false);
    ck_assert_str_eq(file_bytes(path).data, "new");
    ck_assert_int_eq(count_entries(test_path("out")), 4);
}
