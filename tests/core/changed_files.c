/* A model's file that changes while it is open gives the old answer or an error. */
#include "support/graphs.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LARGE = 1 << 15, SMALL = 64, UNITS = 4 };

/* The scale is read where it lies in the file, and the dense layer's weights are packed. With
 * `is_interrupted`, the custom operator Meddle comes first. */
static const char *save_model(const char *name, int32_t width, uint64_t seed, bool is_interrupted) {
    test_random random = {seed};
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(1, width));
    if (is_interrupted) {
        int32_t y = ferry_builder_tensor(b, ferry_builder_get(b, x));
        ferry_builder_operator(b, &(ferry_operator){.size = sizeof(ferry_operator),
                                                    .type = FERRY_OP_CUSTOM,
                                                    .custom_name = "Meddle",
                                                    .params.size = sizeof(ferry_params),
                                                    .inputs = &x,
                                                    .input_count = 1,
                                                    .outputs = &y,
                                                    .output_count = 1});
        x = y;
    }
    x = add_binary(b, FERRY_OP_MUL, x, random_constant(b, &random, "", FERRY_SHAPE(width), 1));
    x = add_unary(b, FERRY_OP_TANH, x);
    ferry_model *model = finish_model(b, add_dense(b, &random, x, UNITS));
    ASSERT_OK(ferry_model_save(model, test_path(name), &test_error));
    ferry_model_destroy(model);
    return test_path(name);
}

static ferry_model *open_live_model(int32_t width, bool is_interrupted) {
    save_model("other", width, 2, is_interrupted);
    ferry_model *model = NULL;
    ASSERT_OK(
        ferry_model_open(save_model("live", width, 1, is_interrupted), NULL, &model, &test_error));
    return model;
}

static void write_other_over_live(int flags) {
    struct stat about;
    int from = open(test_path("other"), O_RDONLY), to = open(test_path("live"), O_WRONLY | flags);
    ck_assert(from >= 0 && to >= 0 && fstat(from, &about) == 0);
    void *bytes = test_allocate((size_t)about.st_size);
    ck_assert(read(from, bytes, (size_t)about.st_size) == about.st_size);
    ck_assert(write(to, bytes, (size_t)about.st_size) == about.st_size);
    close(from);
    close(to);
}

static void copy_over(void) {
    write_other_over_live(O_TRUNC);
}

static void write_in_place(void) {
    write_other_over_live(0);
}

static void cut_short(void) {
    ck_assert_int_eq(truncate(test_path("live"), 100), 0);
}

static void rename_over(void) {
    ck_assert_int_eq(rename(test_path("other"), test_path("live")), 0);
}

static void delete (void) {
    ck_assert_int_eq(unlink(test_path("live")), 0);
}

static void protect(void) {
    ck_assert_int_eq(chmod(test_path("live"), 0400), 0);
}

static void (*const harmful[])(void) = {copy_over, write_in_place, cut_short};
static void (*const harmless[])(void) = {rename_over, delete, protect};
enum { WAYS = 3 };

static void expect_old_answer(int32_t width, void (*change)(void)) {
    ferry_model *model = open_live_model(width, false);
    ferry_options options = test_options("cpu");
    ferry_session *before = open_session(model, &options);
    set_random_inputs(before, 1);
    ASSERT_OK(ferry_session_run(before, &test_error));
    change();
    ferry_session *after = open_session(model, &options);
    set_random_inputs(after, 1);
    ASSERT_OK(ferry_session_run(after, &test_error));
    expect_same_outputs(after, before, 0);
    ferry_session_destroy(before);
    ferry_session_destroy(after);
    ferry_model_destroy(model);
}

TEST_LOOP(a_small_model_keeps_its_answer_whatever_becomes_of_its_file, WAYS) {
    expect_old_answer(SMALL, harmful[iteration]);
}

TEST_LOOP(a_large_model_keeps_its_answer_if_its_file_is_not_written, WAYS) {
    expect_old_answer(LARGE, harmless[iteration]);
}

TEST_LOOP(a_large_model_whose_file_was_written_fails_by_name, WAYS) {
    ferry_model *model = open_live_model(LARGE, false);
    ferry_options options = test_options("cpu");
    ferry_session *session = open_session(model, &options), *later = NULL;
    set_random_inputs(session, 1);
    ASSERT_OK(ferry_session_run(session, &test_error));
    harmful[iteration]();
    ASSERT_FAILS(ferry_session_run(session, &test_error), FERRY_IO_ERROR, "live has changed");
    ck_assert_ptr_null(ferry_session_output_data(session, 0));
    ASSERT_FAILS(ferry_session_create(model, &options, &later, &test_error), FERRY_IO_ERROR,
                 "live has changed");
    ck_assert_int_eq(ferry_model_graph(model, 0)->tensors[0]->shape.dims[1], LARGE);
    ferry_session_destroy(session);
    ferry_model_destroy(model);
}

static ferry_status infer_meddle(void *user, const ferry_operands *operands, size_t *scratch_bytes,
                                 ferry_error *error) {
    (void)user, (void)error;
    *scratch_bytes = 0;
    operands->outputs[0]->shape = operands->inputs[0]->shape;
    return FERRY_OK;
}

static ferry_status run_meddle(void *user, const ferry_operands *operands, ferry_error *error) {
    (void)error;
    memcpy(operands->output_data[0], operands->input_data[0],
           ferry_tensor_bytes(operands->inputs[0]));
    harmful[*(int *)user]();
    return FERRY_OK;
}

TEST_LOOP(a_change_in_the_middle_of_a_step_fails_it_and_spoils_no_weight, 2 * WAYS) {
    int way = iteration % WAYS;
    bool trains = iteration / WAYS;
    ferry_custom_operator meddle = {sizeof meddle, "Meddle", &way, 0, infer_meddle, run_meddle};
    ferry_options options = test_options("cpu");
    options.check_backends = false;
    options.custom_operators = (const ferry_custom_operator *[]){&meddle, NULL};
    ferry_training training = FERRY_TRAINING(.loss = FERRY_LOSS_MSE, .trainable = "last:1");
    ferry_model *model = open_live_model(LARGE, true);
    ferry_session *session =
        trains ? open_training(model, &options, &training) : open_session(model, &options);
    set_random_inputs(session, 1);
    if (trains) {
        set_random_targets(session, 1);
        const float *weights = read_weight(session, 0);
        ASSERT_FAILS(ferry_session_train_step(session, NULL, &test_error), FERRY_IO_ERROR,
                     "live has changed");
        ASSERT_CLOSE(read_weight(session, 0), weights, (size_t)UNITS * LARGE, 0);
    } else {
        ASSERT_FAILS(ferry_session_run(session, &test_error), FERRY_IO_ERROR, "live has changed");
    }
    ferry_session_destroy(session);
    ferry_model_destroy(model);
}

enum { HANDLED = 42 };

static void leave_as_handled(int number) {
    (void)number;
    _exit(HANDLED);
}

TEST_LOOP(a_bus_error_of_the_app_s_own_goes_where_it_went_before, 2) {
    bool has_handler = iteration;
    pid_t child = fork();
    if (child == 0) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){0});
        signal(SIGBUS, has_handler ? leave_as_handled : SIG_DFL);
        open_live_model(LARGE, false);
        int empty = open(test_write_file("empty", "", 0), O_RDONLY);
        /* Long, since qemu-arm reports the fault a little past its address. */
        _exit(*(volatile char *)mmap(NULL, 1 << 20, PROT_READ, MAP_PRIVATE, empty, 0));
    }
    int status;
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    ck_assert(has_handler ? WIFEXITED(status) && WEXITSTATUS(status) == HANDLED
                          : WIFSIGNALED(status) && WTERMSIG(status) == SIGBUS);
}
