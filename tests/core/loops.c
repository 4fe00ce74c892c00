/* Counted loops, and training through loops, branches, composites and recurrent operators. */
#include "exec/session.h"
#include "ferry/fit.h"
#include "graph/elements.h"
#include "graph/recurrent.h"
#include "support/graphs.h"
#include "support/ledger.h"

#include <math.h>

enum { BATCH = 3, WORDS = 5, WIDTH = 3, UNITS = 4, LENGTH = 4 };

#define INTS(...) ferry_builder_integers(b, FERRY_LIST(__VA_ARGS__))
#define OP(type, ...) ferry_builder_apply(b, FERRY_OP_##type, FERRY_LIST(__VA_ARGS__), NULL)

static test_random numbers;
static int32_t opening_batch = BATCH, first_turn, extra_turns;

static int32_t learned(ferry_builder *b, const char *name, ferry_shape shape) {
    return random_constant(b, &numbers, name, shape, 0.7F);
}

static int32_t zeros(ferry_builder *b, ferry_shape shape) {
    return ferry_builder_constant(b, "zeros", FERRY_FLOAT32, shape,
                                  test_allocate(ferry_shape_elements(&shape) * sizeof(float)));
}

static int32_t integer(ferry_builder *b, int32_t number) {
    return ferry_builder_constant(b, "", FERRY_INT32, FERRY_SCALAR, &number);
}

static int32_t declare(ferry_builder *b, ferry_type type, ferry_shape shape) {
    return ferry_builder_tensor(b,
                                &(ferry_tensor){sizeof(ferry_tensor), "y", type, .shape = shape});
}

/* Its outputs are like `results`; returns the first. */
static int32_t add_control(ferry_builder *b, ferry_operator_type type, const int32_t *inputs,
                           int32_t input_count, const int32_t *results, int32_t result_count) {
    int32_t outputs[8];
    for (int32_t i = 0; i < result_count; i++) {
        const ferry_tensor *like = ferry_builder_get(b, results[i]);
        outputs[i] = declare(b, like->type, like->shape);
    }
    ferry_builder_operator(b, &(ferry_operator){sizeof(ferry_operator), type, 0, input_count,
                                                result_count, .inputs = inputs, .outputs = outputs,
                                                .custom_name = "test.layer",
                                                .params.subgraphs = {1, 2}});
    return outputs[0];
}

static ferry_session *open_trainer(const ferry_model *model, const char *trainable) {
    ferry_options options = test_options("cpu");
    ferry_session *session =
        open_training(model, &options,
                      &FERRY_TRAINING(.loss = FERRY_LOSS_MSE, .learning_rate = 1,
                                      .batch = opening_batch, .trainable = trainable));
    ASSERT_OK(ferry_session_set_batch(session, BATCH, &test_error));
    return session;
}

static void feed(ferry_session *session, uint64_t seed) {
    set_random_inputs(session, seed);
    ASSERT_OK(ferry_session_run(session, &test_error));
    set_random_targets(session, seed);
}

static double loss_with(ferry_session *session, int32_t index, const float *values) {
    float loss = 0;
    ASSERT_OK(ferry_session_write_weight(session, index, values,
                                         ferry_tensor_bytes(ferry_session_weight(session, index)),
                                         &test_error));
    ASSERT_OK(ferry_session_evaluate(session, &loss, &test_error));
    return loss;
}

/* One step at a rate of 1 must take each weight down by its finite difference. */
static void expect_true_step(ferry_session *session) {
    const float step = 1.0F / 128;
    const int32_t count = ferry_session_weight_count(session);
    float **expected = test_allocate((size_t)count * sizeof *expected);
    for (int32_t i = 0; i < count; i++) {
        float *values = read_weight(session, i);
        expected[i] = read_weight(session, i);
        for (size_t k = 0; k < ferry_tensor_elements(ferry_session_weight(session, i)); k++) {
            const float old = values[k];
            values[k] = old + step;
            const double above = loss_with(session, i, values);
            values[k] = old - step;
            expected[i][k] -= (float)((above - loss_with(session, i, values)) / (2 * step));
            values[k] = old;
        }
        loss_with(session, i, values);
    }
    ASSERT_OK(ferry_session_train_step(session, NULL, &test_error));
    for (int32_t i = 0; i < count; i++) {
        const float *got = read_weight(session, i);
        for (size_t k = 0; k < ferry_tensor_elements(ferry_session_weight(session, i)); k++)
            ck_assert_float_eq_tol(got[k], expected[i][k], 1e-3F);
    }
}

/* The export has the file's operators, and the reference kernels give each sample's answer. */
static void expect_same_export(ferry_session *session, const ferry_model *model) {
    const char *path = test_path("trained.tflite");
    ferry_options options = test_options("builtin");
    ferry_model *trained = NULL;
    ASSERT_OK(ferry_session_export(session, path, &test_error));
    ASSERT_OK(ferry_model_open(path, &options, &trained, &test_error));
    ck_assert_int_eq(trained->graph_count, model->graph_count);
    ck_assert_int_eq(trained->graphs[0]->operator_count, model->graphs[0]->operator_count);
    for (int32_t i = 0; i < model->graphs[0]->operator_count; i++)
        ck_assert_int_eq(trained->graphs[0]->operators[i]->type,
                         model->graphs[0]->operators[i]->type);
    ASSERT_OK(ferry_session_run(session, &test_error));
    ferry_session *reference = open_session(trained, &options);
    for (size_t sample = 0; sample < BATCH; sample++) {
        for (int32_t i = 0; i < ferry_session_input_count(session); i++) {
            const value *all = &session->inputs[i].value;
            ferry_shape shape = all->shape;
            shape.dims[0] = 1;
            ASSERT_OK(ferry_session_resize_input(reference, i, shape, &test_error));
            ASSERT_OK(ferry_session_set_input(reference, i,
                                              (const char *)all->data + sample * all->bytes / BATCH,
                                              all->bytes / BATCH, &test_error));
        }
        ASSERT_OK(ferry_session_reset_state(reference, &test_error));
        ASSERT_OK(ferry_session_run(reference, &test_error));
        const size_t count = ferry_tensor_elements(ferry_session_output(reference, 0));
        ASSERT_CLOSE((const float *)ferry_session_output_data(session, 0) + sample * count,
                     ferry_session_output_data(reference, 0), count, 1e-4);
    }
    ferry_session_destroy(reference);
    ferry_model_destroy(trained);
}

/* Ends the model. */
static void expect_whole_training(ferry_model *model, int32_t weights) {
    ferry_session *session = open_trainer(model, NULL);
    ck_assert_int_eq(ferry_session_weight_count(session), weights);
    ck_assert_pstr_eq(session->trainable.frozen, NULL);
    feed(session, 5);
    expect_true_step(session);
    ck_assert_pstr_eq(session->turn_reason, NULL);
    expect_same_export(session, model);
    ferry_session_destroy(session);
    ferry_model_destroy(model);
}

/* ---- Loops ---- */

typedef enum loop_kind {
    JOINS_SLICES, /* as Keras writes a row of its result */
    STOPS_EARLY,  /* where a second input says */
    UPDATES_SLICE,
    HAS_OPEN_LENGTH,
    HAS_NO_BOUND,
    SHIFTS_ROWS, /* it joins slices, but not so as to replace one row */
} loop_kind;

enum { COUNTER, LIST, STATE, SEQUENCE, MATRIX, BOUND, LIMIT, CARRIED };

static void add_loop_inputs(ferry_builder *b, int32_t length) {
    ferry_builder_add_subgraph(b, "");
    ferry_builder_input(b, "counter", FERRY_INT32, FERRY_SCALAR);
    ferry_builder_input(b, "list", FERRY_FLOAT32, FERRY_SHAPE(length, 1, UNITS));
    ferry_builder_input(b, "state", FERRY_FLOAT32, FERRY_SHAPE(1, UNITS));
    ferry_builder_input(b, "sequence", FERRY_FLOAT32, FERRY_SHAPE(length, 1, WIDTH));
    ferry_builder_input(b, "matrix", FERRY_FLOAT32, FERRY_SHAPE(UNITS, UNITS));
    ferry_builder_input(b, "bound", FERRY_INT32, FERRY_SCALAR);
    ferry_builder_input(b, "limit", FERRY_INT32, FERRY_SHAPE(1));
}

static int32_t row_index(ferry_builder *b, int32_t row, int32_t rest) {
    return OP(CONCATENATION, OP(RESHAPE, row, INTS(1)), INTS(rest, rest));
}

static void add_cell(ferry_builder *b, loop_kind kind, int32_t length) {
    int32_t fed = OP(FULLY_CONNECTED, OP(GATHER, SEQUENCE, COUNTER),
                     learned(b, "cell/kernel", FERRY_SHAPE(UNITS, WIDTH)));
    int32_t sum = OP(ADD, fed, OP(FULLY_CONNECTED, STATE, MATRIX));
    int32_t state = OP(TANH, OP(ADD, sum, learned(b, "cell/bias", FERRY_SHAPE(UNITS))));
    int32_t next = OP(ADD, COUNTER, integer(b, 1)), row = OP(RESHAPE, state, INTS(1, 1, UNITS));
    int32_t list = FERRY_NO_TENSOR;
    if (kind == UPDATES_SLICE) {
        list = OP(DYNAMIC_UPDATE_SLICE, LIST, row, row_index(b, COUNTER, 0));
    } else {
        int32_t parts[] = {OP(SLICE, LIST, INTS(0, 0, 0), row_index(b, COUNTER, -1)), row,
                           OP(SLICE, LIST, row_index(b, next, 0), INTS(-1, -1, -1))};
        if (kind == SHIFTS_ROWS)
            SWAP(parts[0], parts[2]);
        list = declare(b, FERRY_FLOAT32, FERRY_SHAPE(length, 1, UNITS));
        ferry_builder_operator(b, &(ferry_operator){sizeof(ferry_operator), FERRY_OP_CONCATENATION,
                                                    0, 3, 1, .inputs = parts, .outputs = &list});
    }
    const int32_t results[CARRIED] = {next, list, state, SEQUENCE, MATRIX, BOUND, LIMIT};
    for (int32_t i = 0; i < CARRIED; i++)
        ferry_builder_output(b, results[i]);
}

/* An embedding, a plain recurrent cell whose state's matrix is passed in, and a dense layer. */
static ferry_model *looped(loop_kind kind, int32_t length) {
    ferry_builder *b = ferry_builder_create(NULL);
    numbers = (test_random){3};
    add_loop_inputs(b, length);
    int32_t within = OP(LESS, COUNTER, BOUND), allowed = OP(LESS, COUNTER, LIMIT);
    ferry_builder_output(b, kind == STOPS_EARLY    ? OP(LOGICAL_AND, allowed, within)
                            : kind == HAS_NO_BOUND ? allowed
                                                   : within);
    add_loop_inputs(b, length);
    add_cell(b, kind, length);
    ferry_builder_select_subgraph(b, 0);
    int32_t words = ferry_builder_input(b, "words", FERRY_INT32,
                                        FERRY_SHAPE(1, kind == HAS_OPEN_LENGTH ? -1 : length));
    int32_t limit = ferry_builder_input(b, "limit", FERRY_INT32, FERRY_SHAPE(1));
    int32_t x = OP(GATHER, learned(b, "table", FERRY_SHAPE(WORDS, WIDTH)), words);
    int32_t count = OP(GATHER, OP(SHAPE, words), integer(b, 1));
    int32_t list =
        OP(FILL, OP(PACK, count, integer(b, 1), integer(b, UNITS)), zeros(b, FERRY_SCALAR));
    const int32_t carried[CARRIED] = {integer(b, first_turn),
                                      list,
                                      zeros(b, FERRY_SHAPE(1, UNITS)),
                                      OP(TRANSPOSE, x, INTS(1, 0, 2)),
                                      learned(b, "cell/recurrent", FERRY_SHAPE(UNITS, UNITS)),
                                      extra_turns ? OP(ADD, count, integer(b, extra_turns)) : count,
                                      limit};
    int32_t first = add_control(b, FERRY_OP_WHILE, carried, CARRIED, carried, CARRIED);
    int32_t mean = OP(MEAN, first + LIST, INTS(0));
    return finish_model(b, add_dense(b, &numbers, OP(ADD, mean, first + STATE), 2));
}

static int32_t count_body_operators_that_run(ferry_session *session) {
    const ferry_plan_report *report = session_report(session);
    int32_t count = 0, listed = 0;
    for (int32_t i = 0; i < report->operator_count; i++) {
        listed += report->operators[i]->subgraph == 2;
        count += report->operators[i]->subgraph == 2 && report->operators[i]->backend;
    }
    ck_assert_int_eq(listed, report->model->graphs[2]->operator_count);
    return count;
}

TEST_LOOP(a_loop_gives_the_answer_of_the_file_s_own_operators, 4 * (SHIFTS_ROWS + 1)) {
    static const int32_t ranges[][2] = {{0, 0}, {1, -1}, {2, -3}, {0, -LENGTH}};
    const loop_kind kind = (loop_kind)(iteration / 4);
    first_turn = ranges[iteration % 4][0];
    extra_turns = ranges[iteration % 4][1];
    ferry_model *model = looped(kind, LENGTH);
    first_turn = extra_turns = 0;
    ferry_options options = test_options("cpu"), plain = test_options("builtin");
    ferry_session *sessions[] = {open_session(model, &options), open_session(model, &plain)};
    for (int32_t run = 0; run < 3; run++) {
        for (int i = 0; i < 2; i++) {
            if (kind == HAS_OPEN_LENGTH)
                ASSERT_OK(ferry_session_resize_input(sessions[i], 0, FERRY_SHAPE(1, 9 - 4 * run),
                                                     &test_error));
            set_random_inputs(sessions[i], (uint64_t)run);
            ASSERT_OK(ferry_session_run(sessions[i], &test_error));
        }
        expect_same_outputs(sessions[0], sessions[1], 1e-5);
    }
    /* The state's product, two sums, the tangent and the row's shape. */
    if (kind == JOINS_SLICES || kind == UPDATES_SLICE || kind == HAS_OPEN_LENGTH)
        ck_assert_int_eq(count_body_operators_that_run(sessions[0]), 5);
    ck_assert_int_eq(count_body_operators_that_run(sessions[1]), model->graphs[2]->operator_count);
    ferry_session_destroy(sessions[0]);
    ferry_session_destroy(sessions[1]);
    ferry_model_destroy(model);
}

TEST_LOOP(a_loop_that_runs_past_its_rows_fails, 4) {
    first_turn = iteration % 2 ? -1 : 0;
    extra_turns = iteration % 2 ? 0 : 1;
    ferry_model *model = looped(JOINS_SLICES, LENGTH);
    first_turn = extra_turns = 0;
    ferry_options options = test_options(iteration / 2 ? "builtin" : "cpu");
    ferry_session *session = open_session(model, &options);
    set_random_inputs(session, 1);
    ck_assert_int_eq(ferry_session_run(session, &test_error), FERRY_BAD_DATA);
    ck_assert_ptr_nonnull(strstr(test_error.message, "WHILE"));
    ferry_session_destroy(session);
    ferry_model_destroy(model);
}

static ferry_status run_once(const ferry_model *model, const ferry_options *options) {
    const int32_t one = 1;
    ferry_session *session = NULL;
    ferry_status status = ferry_session_create(model, options, &session, &test_error);
    if (status == FERRY_OK)
        status = ferry_session_set_input(session, 0, &one, sizeof one, &test_error);
    if (status == FERRY_OK)
        status = ferry_session_set_input(session, 1, &one, sizeof one, &test_error);
    if (status == FERRY_OK)
        status = ferry_session_run(session, &test_error);
    ferry_session_destroy(session);
    return status;
}

TEST_LOOP(a_loop_trains_whole_and_is_exported_as_a_loop, 6) {
    opening_batch = iteration % 2 ? LARGE_BATCH : BATCH;
    expect_whole_training(looped((loop_kind)(iteration / 2), LENGTH), 6);
    opening_batch = BATCH;
}

TEST(a_loop_follows_an_open_length_from_step_to_step) {
    ferry_model *model = looped(HAS_OPEN_LENGTH, 1);
    ferry_session *session = open_trainer(model, NULL);
    for (int32_t turn = 0; turn < 3; turn++) {
        ASSERT_OK(ferry_session_resize_input(session, 0, FERRY_SHAPE(BATCH, turn == 1 ? 2 : 5),
                                             &test_error));
        feed(session, (uint64_t)turn);
        expect_true_step(session);
    }
    expect_same_export(session, model);
    ferry_session_destroy(session);
    ferry_model_destroy(model);
}

TEST(a_pattern_picks_a_weight_inside_a_loop) {
    ferry_model *model = looped(JOINS_SLICES, LENGTH);
    ferry_session *session = open_trainer(model, "*kernel");
    ck_assert_int_eq(ferry_session_weight_count(session), 1);
    ck_assert_str_eq(ferry_session_weight(session, 0)->name, "cell/kernel");
    feed(session, 1);
    expect_true_step(session);
    expect_same_export(session, model);
    ferry_session_destroy(session);
    ferry_model_destroy(model);
}

TEST(a_loop_without_a_bound_is_named_as_frozen) {
    ferry_model *model = looped(HAS_NO_BOUND, LENGTH);
    ferry_session *session = open_trainer(model, NULL);
    ck_assert_int_eq(ferry_session_weight_count(session), 2);
    ck_assert_ptr_nonnull(
        strstr(session->trainable.frozen, "the own weights of operator 6 (WHILE"));
    ck_assert_ptr_nonnull(
        strstr(session->trainable.frozen, "table \"table\", since no derivative"));
    ferry_session_destroy(session);
    ferry_model_destroy(model);
}

static ferry_status train_at_two_lengths(const ferry_model *model, const ferry_options *options) {
    ferry_session *session = NULL;
    ferry_status status = ferry_session_create_for_training(
        model, options, &FERRY_TRAINING(.loss = FERRY_LOSS_MSE, .batch = BATCH), &session,
        &test_error);
    if (status == FERRY_OK)
        status = ferry_session_resize_input(session, 0, FERRY_SHAPE(BATCH, 9), &test_error);
    if (status == FERRY_OK)
        status = ferry_session_prepare(session, &test_error);
    ferry_session_destroy(session);
    return status;
}

TEST_LOOP(unrolling_and_counting_survive_any_allocation_that_fails, 2) {
    const char *path = test_path("loop.tflite");
    ferry_model *model = looped(HAS_OPEN_LENGTH, 1);
    ASSERT_OK(ferry_model_save(model, path, &test_error));
    ferry_model_destroy(model);
    ledger account = {0};
    const ferry_allocator allocator = ledger_allocator(&account);
    ferry_options options = test_options("cpu");
    options.allocator = &allocator;
    options.threads = 1;
    for (long call = 1; account.calls >= account.failing_call; call++) {
        account.failing_call = 0;
        ASSERT_OK(ferry_model_open(path, &options, &model, &test_error));
        account.calls = 0;
        account.failing_call = call;
        ferry_status status = (iteration ? run_once : train_at_two_lengths)(model, &options);
        ck_assert_msg(status == FERRY_OK || status == FERRY_NO_MEMORY, "%s", test_error.message);
        ferry_model_destroy(model);
        ck_assert_int_eq(account.blocks, 0);
    }
}

static size_t unrolled_elements(loop_kind kind, int32_t length) {
    ferry_model *model = looped(kind, length);
    ferry_session *session = open_trainer(model, NULL);
    size_t elements = 0;
    for (int32_t id = 0; id < session->graph->tensor_count; id++)
        elements += ferry_tensor_elements(session->graph->tensors[id]);
    ferry_session_destroy(session);
    ferry_model_destroy(model);
    return elements;
}

TEST_LOOP(an_unrolled_loop_grows_no_faster_than_its_length, 3) {
    ck_assert_uint_le(unrolled_elements((loop_kind)iteration, 128),
                      4 * unrolled_elements((loop_kind)iteration, 32) + 100);
}

/* ---- Branches and composites ---- */

/* x has one value. Each branch gives NaN for the samples that do not take it. */
TEST(a_branch_that_is_not_taken_adds_nothing_to_the_gradients) {
    ferry_builder *b = ferry_builder_create(NULL);
    numbers = (test_random){4};
    for (int branch = 0; branch < 2; branch++) {
        ferry_builder_add_subgraph(b, "");
        int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(1, 1));
        int32_t h = ferry_builder_input(b, "h", FERRY_FLOAT32, FERRY_SHAPE(1, UNITS));
        int32_t root = OP(SQRT, branch ? OP(NEG, x) : x);
        ferry_builder_output(b, add_dense(b, &numbers, OP(MUL, h, root), UNITS));
    }
    ferry_builder_select_subgraph(b, 0);
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(1, 1));
    int32_t h = add_dense(b, &numbers, x, UNITS);
    int32_t is_positive = OP(GREATER, x, zeros(b, FERRY_SCALAR));
    ferry_model *model =
        finish_model(b, add_control(b, FERRY_OP_IF, FERRY_LIST(is_positive, x, h), FERRY_LIST(h)));
    ferry_session *session = open_trainer(model, NULL);
    ck_assert_int_eq(ferry_session_weight_count(session), 6);
    feed(session, 1);
    static const float both_ways[BATCH] = {0.5F, -0.7F, 0.9F};
    ASSERT_OK(ferry_session_set_input(session, 0, both_ways, sizeof both_ways, &test_error));
    expect_true_step(session);
    ck_assert_pstr_eq(session->turn_reason, NULL);
    expect_same_export(session, model);
    ferry_session_destroy(session);
    ferry_model_destroy(model);
}

TEST(a_composite_trains_the_layer_in_its_decomposition) {
    ferry_builder *b = ferry_builder_create(NULL);
    numbers = (test_random){5};
    ferry_builder_add_subgraph(b, "");
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(1, UNITS));
    ferry_builder_output(b, OP(TANH, add_dense(b, &numbers, x, UNITS)));
    ferry_builder_select_subgraph(b, 0);
    x = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(1, UNITS));
    for (int use = 0; use < 2; use++)
        x = add_control(b, FERRY_OP_STABLEHLO_COMPOSITE, FERRY_LIST(x), FERRY_LIST(x));
    expect_whole_training(finish_model(b, x), 2);
}

TEST(dynamic_range_weights_in_a_body_come_back_quantised) {
    static const int8_t steps[] = {90, -127, 30, 127, 5, -60};
    static const float x[BATCH] = {0.5F, -0.7F, 0.9F}, y[BATCH][6] = {{1, 1, 1, 1, 1, 1}};
    ferry_builder *b = ferry_builder_create(NULL);
    ferry_builder_add_subgraph(b, "");
    int32_t input = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(1, 1));
    int32_t filter = ferry_builder_constant(b, "filter", FERRY_INT8, FERRY_SHAPE(6, 1), steps);
    ferry_builder_quantize(b, filter, (ferry_quantization){1, 0, &(float){0.01F}});
    ferry_builder_output(b, OP(FULLY_CONNECTED, input, filter));
    ferry_builder_select_subgraph(b, 0);
    input = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(1, 1));
    int32_t like = zeros(b, FERRY_SHAPE(1, 6));
    ferry_model *model =
        finish_model(b, add_control(b, FERRY_OP_STABLEHLO_COMPOSITE, &input, 1, &like, 1));
    ferry_session *session = open_trainer(model, NULL);
    ferry_column inputs = {x, sizeof x[0]}, targets = {y, sizeof y[0], FERRY_FLOAT32};
    ferry_dataset data = FERRY_DATASET(.count = BATCH, .input_count = 1, .target_count = 1,
                                       .inputs = &inputs, .targets = &targets);
    ASSERT_OK(ferry_session_fit(session, &FERRY_FIT(.data = &data), NULL, &test_error));
    const char *path = test_path("trained.tflite");
    ferry_model *trained = NULL;
    ASSERT_OK(ferry_session_export(session, path, &test_error));
    ASSERT_OK(ferry_model_open(path, NULL, &trained, &test_error));
    const ferry_graph *body = trained->graphs[1];
    const ferry_tensor *rounded = body->tensors[body->operators[0]->inputs[1]];
    float reals[6];
    ck_assert_int_eq(rounded->type, FERRY_INT8);
    elements_to_reals(rounded, rounded->data, 0, 6, reals);
    ASSERT_CLOSE(reals, read_weight(session, 0), 6, 0.005);
    ferry_model_destroy(trained);
    ferry_session_destroy(session);
    ferry_model_destroy(model);
}

/* The converter writes a body for each use, and merges their constants. */
TEST(a_layer_in_two_bodies_stays_one_layer) {
    ferry_builder *b = ferry_builder_create(NULL);
    for (int branch = 0; branch < 2; branch++) {
        numbers = (test_random){9};
        ferry_builder_add_subgraph(b, "");
        int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(1, 1));
        x = OP(FULLY_CONNECTED, x, learned(b, "filter", FERRY_SHAPE(UNITS, 1)));
        ferry_builder_output(b, branch ? OP(TANH, x) : OP(LOGISTIC, x));
    }
    ferry_builder_select_subgraph(b, 0);
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(1, 1));
    int32_t is_positive = OP(GREATER, x, zeros(b, FERRY_SCALAR));
    int32_t like = zeros(b, FERRY_SHAPE(1, UNITS));
    expect_whole_training(
        finish_model(b, add_control(b, FERRY_OP_IF, FERRY_LIST(is_positive, x), FERRY_LIST(like))),
        2);
}

/* ---- Operators ---- */

TEST_LOOP(the_gates_of_an_lstm_get_a_bias_each_where_the_file_shares_one, 2) {
    ferry_builder *b = ferry_builder_create(NULL);
    numbers = (test_random){6};
    int32_t words = ferry_builder_input(b, "words", FERRY_INT32, FERRY_SHAPE(1, LENGTH));
    int32_t inputs[LSTM_NORMS], bias = zeros(b, FERRY_SHAPE(UNITS));
    memset(inputs, 0xFF, sizeof inputs);
    inputs[0] = OP(GATHER, learned(b, "table", FERRY_SHAPE(WORDS, WIDTH)), words);
    for (int32_t gate = 0; gate < GATE_COUNT; gate++) {
        inputs[LSTM_INPUT_WEIGHTS + gate] = learned(b, "kernel", FERRY_SHAPE(UNITS, WIDTH));
        inputs[LSTM_RECURRENT_WEIGHTS + gate] = learned(b, "recurrent", FERRY_SHAPE(UNITS, UNITS));
        inputs[LSTM_BIASES + gate] = bias;
    }
    for (int32_t i = LSTM_OUTPUT_STATE; i <= LSTM_CELL_STATE; i++)
        inputs[i] = ferry_builder_tensor(b, &(ferry_tensor){sizeof(ferry_tensor),
                                                            .shape = FERRY_SHAPE(1, UNITS),
                                                            .is_variable = true});
    int32_t y = ferry_builder_apply(b, FERRY_OP_UNIDIRECTIONAL_SEQUENCE_LSTM, inputs, LSTM_NORMS,
                                    FERRY_PARAMS(.activation = FERRY_ACTIVATION_TANH));
    opening_batch = iteration ? LARGE_BATCH : BATCH;
    expect_whole_training(finish_model(b, y), 1 + 3 * GATE_COUNT);
    opening_batch = BATCH;
}

TEST(volumes_train_together_and_gain_their_biases) {
    ferry_builder *b = ferry_builder_create(NULL);
    numbers = (test_random){8};
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(1, 3, 2, 4, 1));
    x = OP(TANH, OP(CONV_3D, x, learned(b, "down", FERRY_SHAPE(2, 2, 3, 1, 2))));
    x = OP(CONV_3D_TRANSPOSE, INTS(1, 3, 2, 4, 3), learned(b, "up", FERRY_SHAPE(2, 1, 2, 3, 2)), x);
    expect_whole_training(finish_model(b, x), 4);
}

TEST(the_samples_of_a_dilated_convolution_run_together) {
    ferry_builder *b = ferry_builder_create(NULL);
    numbers = (test_random){7};
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(1, 5, 4, 1));
    int32_t margins =
        ferry_builder_constant(b, "", FERRY_INT32, FERRY_SHAPE(2, 2), (int32_t[]){1, 2, 0, 2});
    x = OP(SPACE_TO_BATCH_ND, add_conv(b, &numbers, x, 2, 1), INTS(2, 3), margins);
    x = OP(BATCH_TO_SPACE_ND, add_conv(b, &numbers, x, 2, 3), INTS(2, 3), margins);
    expect_whole_training(finish_model(b, x), 4);
}
