/* Resource variables, and CALL_ONCE. */
#include "support/graphs.h"
#include "support/ledger.h"

#include <string.h>

enum { LENGTH = 24 };

static int32_t declare(ferry_builder *b, ferry_type type, ferry_shape shape) {
    return ferry_builder_tensor(
        b, &(ferry_tensor){.size = sizeof(ferry_tensor), .name = "", .type = type, .shape = shape});
}

static void add_operator(ferry_builder *b, ferry_operator op, const int32_t *inputs,
                         int32_t input_count, const int32_t *outputs, int32_t output_count) {
    op.size = sizeof op;
    op.params.size = sizeof op.params;
    op.inputs = inputs;
    op.input_count = input_count;
    op.outputs = outputs;
    op.output_count = output_count;
    ferry_builder_operator(b, &op);
}

/* A name of the form "container/name" has a container. */
static int32_t add_handle(ferry_builder *b, const char *name) {
    int32_t handle = declare(b, FERRY_RESOURCE, FERRY_SCALAR);
    const char *slash = strchr(name, '/');
    add_operator(b,
                 (ferry_operator){.type = FERRY_OP_VAR_HANDLE,
                                  .custom_name = slash ? slash + 1 : name,
                                  .custom_options = (const uint8_t *)name,
                                  .custom_option_bytes = slash ? (size_t)(slash - name) : 0},
                 NULL, 0, &handle, 1);
    return handle;
}

static int32_t add_read(ferry_builder *b, int32_t handle) {
    int32_t value = declare(b, FERRY_FLOAT32, FERRY_SHAPE(1, LENGTH));
    add_operator(b, (ferry_operator){.type = FERRY_OP_READ_VARIABLE}, &handle, 1, &value, 1);
    return value;
}

static void add_assign(ferry_builder *b, int32_t handle, int32_t value) {
    add_operator(b, (ferry_operator){.type = FERRY_OP_ASSIGN_VARIABLE}, FERRY_LIST(handle, value),
                 NULL, 0);
}

static void add_call_once(ferry_builder *b, int32_t subgraph) {
    add_operator(b, (ferry_operator){.type = FERRY_OP_CALL_ONCE, .params.subgraphs = {subgraph}},
                 NULL, 0, NULL, 0);
}

static const char *const names[] = {"a", "b", "other/a"};

/* Adds subgraph 1, in which variable i starts at 10 * (i + 1), and has subgraph 0 call it. */
static ferry_builder *begin_model(void) {
    ferry_builder *b = ferry_builder_create(NULL);
    add_call_once(b, 1);
    ferry_builder_add_subgraph(b, "initial");
    for (int i = 0; i < 3; i++) {
        float values[LENGTH];
        for (int k = 0; k < LENGTH; k++)
            values[k] = 10.0F * (float)(i + 1);
        add_assign(b, add_handle(b, names[i]),
                   ferry_builder_constant(b, "", FERRY_FLOAT32, FERRY_SHAPE(1, LENGTH), values));
    }
    ferry_builder_select_subgraph(b, 0);
    return b;
}

static int32_t add_input(ferry_builder *b) {
    return ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(1, LENGTH));
}

static ferry_status run_on(ferry_session *session, float x) {
    static float input[LENGTH];
    for (int k = 0; k < LENGTH; k++)
        input[k] = x;
    ASSERT_OK(ferry_session_set_input(session, 0, input, sizeof input, &test_error));
    return ferry_session_run(session, &test_error);
}

static float result_of(ferry_session *session, float x) {
    ASSERT_OK(run_on(session, x));
    return ((const float *)ferry_session_output_data(session, 0))[LENGTH - 1];
}

/* "add" does a += x, and "peek" gives a - x. */
static ferry_model *accumulator(void) {
    ferry_builder *b = begin_model();
    int32_t handle = add_handle(b, "a");
    int32_t sum = add_binary(b, FERRY_OP_ADD, add_read(b, handle), add_input(b));
    add_assign(b, handle, sum);
    ferry_builder_output(b, sum);
    ferry_builder_signature(b, "add");
    ferry_builder_add_subgraph(b, "");
    add_call_once(b, 1);
    int32_t held = add_read(b, add_handle(b, "a"));
    ferry_builder_output(b, add_binary(b, FERRY_OP_SUB, held, add_input(b)));
    ferry_builder_signature(b, "peek");
    return finish_model(b, FERRY_NO_TENSOR);
}

static void expect_refusal(ferry_model *model, ferry_status status, const char *words) {
    ferry_options options = test_options("cpu");
    ferry_session *session = NULL;
    ck_assert_int_eq(ferry_session_create(model, &options, &session, &test_error), status);
    ck_assert_msg(strstr(test_error.message, words), "%s", test_error.message);
    ferry_model_destroy(model);
}

TEST(a_resource_variable_lasts_until_it_is_reset) {
    ferry_model *model = accumulator();
    ferry_options options = test_options("cpu");
    ferry_session *session = open_session(model, &options), *other = open_session(model, &options);
    ck_assert_float_eq(result_of(session, 1), 11);
    ck_assert_float_eq(result_of(session, 2), 13);
    ck_assert_float_eq(result_of(other, 5), 15);
    ASSERT_OK(ferry_session_reset_state(session, &test_error));
    ck_assert_float_eq(result_of(session, 4), 14);
    ck_assert_float_eq(result_of(other, 5), 20);
    ferry_session_destroy(session);
    ferry_session_destroy(other);
    ferry_model_destroy(model);
}

TEST(signatures_in_a_context_share_variables_but_streams_do_not) {
    ferry_model *model = accumulator();
    ferry_options options = test_options("cpu");
    ferry_context *context = NULL;
    ASSERT_OK(ferry_context_create(&options, &context, &test_error));
    ferry_session *add[2], *peek[2];
    for (int i = 0; i < 2; i++) {
        add[i] = open_session(model, &FERRY_OPTIONS(.context = context, .signature = "add"));
        peek[i] = open_session(model, &FERRY_OPTIONS(.context = context, .signature = "peek"));
    }
    ferry_context_destroy(context);
    ferry_model_destroy(model);
    ck_assert_float_eq(result_of(add[0], 1), 11);
    ck_assert_float_eq(result_of(add[1], 7), 17);
    ck_assert_float_eq(result_of(peek[0], 0), 11);
    ASSERT_OK(ferry_session_reset_state(peek[0], &test_error));
    ck_assert_float_eq(result_of(add[0], 2), 12);
    for (int i = 0; i < 2; i++) {
        ferry_session_destroy(add[i]);
        ck_assert_float_eq(result_of(peek[i], 0), i ? 17 : 12);
        ferry_session_destroy(peek[i]);
    }
}

TEST(any_allocation_for_variables_may_fail) {
    ferry_model *model = accumulator();
    for (long call = 1, calls = 1; call <= calls; call++) {
        ledger account = {.failing_call = call};
        ferry_allocator allocator = ledger_allocator(&account);
        ferry_options options = test_options("builtin");
        options.allocator = &allocator;
        options.threads = 1;
        options.check_backends = false;
        ferry_session *session = NULL;
        ferry_status status = ferry_session_create(model, &options, &session, &test_error);
        if (status == FERRY_OK && run_on(session, 0) != FERRY_OK)
            ck_assert_int_eq(test_error.status, FERRY_NO_MEMORY);
        if (status == FERRY_OK)
            ck_assert_float_eq(result_of(session, 1), 11);
        ferry_session_destroy(session);
        ck_assert_int_eq(account.blocks, 0);
        calls = account.calls + (account.calls >= call);
    }
    ferry_model_destroy(model);
}

TEST(a_loop_updates_a_variable_through_its_handle) {
    ferry_builder *b = begin_model();
    int32_t x = add_input(b), in[2][2];
    int32_t start[] = {ferry_builder_integers(b, FERRY_LIST(3)), add_handle(b, "b")};
    int32_t before = add_read(b, start[1]);
    int32_t out[] = {declare(b, FERRY_INT32, FERRY_SHAPE(1)),
                     declare(b, FERRY_RESOURCE, FERRY_SCALAR)};
    add_operator(b, (ferry_operator){.type = FERRY_OP_WHILE, .params.subgraphs = {2, 3}}, start, 2,
                 out, 2);
    int32_t growth = add_binary(b, FERRY_OP_SUB, add_read(b, out[1]), before);
    ferry_builder_output(b, add_binary(b, FERRY_OP_ADD, growth, x));
    for (int i = 0; i < 2; i++) {
        ferry_builder_add_subgraph(b, "");
        in[i][0] = ferry_builder_input(b, "", FERRY_INT32, FERRY_SHAPE(1));
        in[i][1] = ferry_builder_input(b, "", FERRY_RESOURCE, FERRY_SCALAR);
        ferry_builder_output(b, add_binary(b, i ? FERRY_OP_SUB : FERRY_OP_GREATER, in[i][0],
                                           ferry_builder_integers(b, FERRY_LIST(i))));
    }
    int32_t held = add_read(b, in[1][1]);
    add_assign(b, in[1][1], add_binary(b, FERRY_OP_ADD, held, held));
    ferry_model *model = finish_model(b, in[1][1]);
    ferry_options options = test_options("cpu");
    options.check_backends = false;
    ferry_session *session = open_session(model, &options);
    ck_assert_float_eq(result_of(session, 1), 160 - 20 + 1);
    ck_assert_float_eq(result_of(session, 0), 1280 - 160);
    ferry_session_destroy(session);
    ferry_model_destroy(model);
}

TEST(a_variable_is_updated_where_it_lies) {
    enum { ROWS = 4096 };
    static const float zeros[ROWS * LENGTH];
    ferry_shape shape = FERRY_SHAPE(ROWS, LENGTH);
    ferry_builder *b = ferry_builder_create(NULL);
    add_call_once(b, 1);
    int32_t handle = add_handle(b, "cache"), old = declare(b, FERRY_FLOAT32, shape);
    add_operator(b, (ferry_operator){.type = FERRY_OP_READ_VARIABLE}, &handle, 1, &old, 1);
    int32_t corner = ferry_builder_integers(b, FERRY_LIST(5, 0)), x = add_input(b);
    int32_t sum = add_binary(
        b, FERRY_OP_ADD, x,
        ferry_builder_apply(
            b, FERRY_OP_SLICE,
            FERRY_LIST(old, corner, ferry_builder_integers(b, FERRY_LIST(1, LENGTH))), NULL));
    add_assign(
        b, handle,
        ferry_builder_apply(b, FERRY_OP_DYNAMIC_UPDATE_SLICE, FERRY_LIST(old, sum, corner), NULL));
    ferry_builder_output(b, sum);
    ferry_builder_add_subgraph(b, "");
    add_assign(b, add_handle(b, "cache"),
               ferry_builder_constant(b, "", FERRY_FLOAT32, shape, zeros));
    ferry_model *model = finish_model(b, FERRY_NO_TENSOR);
    ferry_options options = test_options("cpu");
    options.check_backends = false;
    ferry_session *session = open_session(model, &options);
    ck_assert_float_eq(result_of(session, 2), 2);
    ck_assert_float_eq(result_of(session, 3), 5);
    const ferry_plan_report *report = session_report(session);
    ck_assert_int_gt(report->memory_count, 0);
    for (int32_t i = 0; i < report->memory_count; i++)
        ck_assert_uint_lt(report->memory[i]->arena_bytes, sizeof zeros / 8);
    ferry_session_destroy(session);
    ferry_model_destroy(model);
}

/* ---- Random programs, beside the same steps on plain numbers ---- */

enum { STEPS = 12, RUNS = 4 };
typedef enum action { READ, ASSIGN, ADD, SUBTRACT, NEGATE, RESHAPE, ACTION_COUNT } action;

/* Value 0 is the input, and value i + 1 the result of step i. */
typedef struct program_step {
    action what;
    int variable, left, right;
} program_step;

static ferry_model *random_program(uint64_t seed, program_step steps[STEPS]) {
    test_random random = {seed};
    ferry_builder *b = begin_model();
    int32_t values[STEPS + 1] = {add_input(b)};
    for (int i = 0; i < STEPS; i++) {
        int pick = random_between(&random, 0, ACTION_COUNT + 1);
        program_step step = steps[i] = (program_step){
            (action)(pick % ACTION_COUNT), random_between(&random, 0, 2),
            random_between(&random, i > 2 ? i - 2 : 0, i), random_between(&random, 0, i)};
        int32_t left = values[step.left], right = values[step.right];
        if (step.what == ASSIGN)
            add_assign(b, add_handle(b, names[step.variable]), left);
        values[i + 1] = step.what == READ       ? add_read(b, add_handle(b, names[step.variable]))
                        : step.what == ADD      ? add_binary(b, FERRY_OP_ADD, left, right)
                        : step.what == SUBTRACT ? add_binary(b, FERRY_OP_SUB, left, right)
                        : step.what == NEGATE   ? add_unary(b, FERRY_OP_NEG, left)
                        : step.what == RESHAPE  ? add_reshape(b, left, FERRY_SHAPE(1, LENGTH))
                                                : left;
    }
    int32_t late = add_binary(b, FERRY_OP_ADD, values[STEPS], values[STEPS / 2]);
    return finish_model(b, add_binary(b, FERRY_OP_ADD, late, values[STEPS - 2]));
}

static float run_by_hand(const program_step steps[STEPS], float variables[3], float x) {
    float values[STEPS + 1] = {x};
    for (int i = 0; i < STEPS; i++) {
        program_step step = steps[i];
        float left = values[step.left], right = values[step.right];
        if (step.what == ASSIGN)
            variables[step.variable] = left;
        values[i + 1] = step.what == READ       ? variables[step.variable]
                        : step.what == ADD      ? left + right
                        : step.what == SUBTRACT ? left - right
                        : step.what == NEGATE   ? -left
                                                : left;
    }
    return values[STEPS] + values[STEPS / 2] + values[STEPS - 2];
}

TEST(reads_and_assignments_keep_their_order_in_any_plan) {
    for (uint64_t seed = 1; seed <= 600; seed++) {
        program_step steps[STEPS];
        ferry_model *model = random_program(seed, steps);
        ferry_options options = test_options(seed % 3 ? "cpu" : "builtin");
        options.check_backends = seed % 7 == 0;
        if (seed % 20 == 0) {
            options.backends = all_backends();
            options.op_backend = random_pins(model, &options, NULL, seed);
        }
        ferry_session *session = open_session(model, &options);
        float variables[] = {10, 20, 30};
        for (int run = 1; run <= RUNS; run++)
            ck_assert_msg(result_of(session, (float)run) ==
                              run_by_hand(steps, variables, (float)run),
                          "seed %d, run %d", (int)seed, run);
        ferry_session_destroy(session);
        ferry_model_destroy(model);
    }
}

TEST(a_saved_model_keeps_its_variables_apart) {
    ferry_builder *b = begin_model();
    int32_t first = add_read(b, add_handle(b, "a")), second = add_read(b, add_handle(b, "other/a"));
    int32_t gap = add_binary(b, FERRY_OP_SUB, second, first);
    ferry_model *model = finish_model(b, add_binary(b, FERRY_OP_ADD, gap, add_input(b)));
    ferry_options options = test_options("cpu");
    for (int i = 0; i < 2; i++) {
        const char *path = test_path(i ? "saved.circle" : "saved.tflite");
        ASSERT_OK(ferry_model_save(model, path, &test_error));
        ferry_model_destroy(model);
        ASSERT_OK(ferry_model_open(path, &options, &model, &test_error));
        ferry_session *session = open_session(model, &options);
        ck_assert_float_eq(result_of(session, 1), 21);
        ferry_session_destroy(session);
    }
    ferry_model_destroy(model);
}

TEST(a_variable_without_a_value_fails_the_run) {
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t held = add_read(b, add_handle(b, "unset"));
    ferry_model *model = finish_model(b, add_binary(b, FERRY_OP_ADD, held, add_input(b)));
    ferry_options options = test_options("cpu");
    ferry_session *session = open_session(model, &options);
    ck_assert_int_ne(run_on(session, 1), FERRY_OK);
    ck_assert_ptr_nonnull(strstr(test_error.message, "\"unset\" has no value yet"));
    ferry_session_destroy(session);
    ferry_model_destroy(model);
}

TEST(misused_variables_are_refused) {
    ferry_builder *b = begin_model();
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(2 * LENGTH));
    add_assign(b, add_handle(b, "a"), x);
    expect_refusal(finish_model(b, x), FERRY_BAD_MODEL, "cannot change a variable's shape");

    b = begin_model();
    x = ferry_builder_input(b, "x", FERRY_INT8, FERRY_SHAPE(1, LENGTH));
    add_assign(b, add_handle(b, "a"), x);
    expect_refusal(finish_model(b, x), FERRY_BAD_MODEL, "its value is int8");

    b = begin_model();
    expect_refusal(finish_model(b, add_read(b, add_input(b))), FERRY_UNSUPPORTED, "no VAR_HANDLE");

    b = begin_model();
    expect_refusal(finish_model(b, add_handle(b, "a")), FERRY_UNSUPPORTED, "resource handle");
}

TEST(resource_variables_take_no_batch_and_no_training) {
    test_random random = {1};
    ferry_builder *b = begin_model();
    int32_t handle = add_handle(b, "a");
    int32_t sum = add_binary(b, FERRY_OP_ADD, add_read(b, handle), add_input(b));
    add_assign(b, handle, sum);
    ferry_model *model = finish_model(b, add_dense(b, &random, sum, 2));
    ferry_options options = test_options("cpu");
    ferry_session *session = open_session(model, &options);
    ferry_status status = ferry_session_set_batch(session, 3, &test_error);
    ck_assert_int_ne(status ? status : ferry_session_prepare(session, &test_error), FERRY_OK);
    ck_assert_msg(strstr(test_error.message, "a session of its own"), "%s", test_error.message);
    ferry_session_destroy(session);
    options = test_options(NULL);
    ck_assert_int_eq(ferry_session_create_for_training(model, &options,
                                                       &FERRY_TRAINING(.loss = FERRY_LOSS_MSE),
                                                       &session, &test_error),
                     FERRY_UNSUPPORTED);
    ck_assert_msg(strstr(test_error.message, "resource variables"), "%s", test_error.message);
    ferry_model_destroy(model);
}
