/* Which constants "all" and patterns take for learned weights. */
#include "base/file.h"
#include "format/stored_hash.h"
#include "graph/model.h"
#include "support/graphs.h"

#include <math.h>
#include <stdio.h>

enum { WORDS = 9, LENGTH = 3, WIDTH = 4 };

typedef struct net {
    ferry_builder *b;
    test_random random;
} net;

static net begin(void) {
    return (net){ferry_builder_create(NULL), {11}};
}

static int32_t learned(net *n, const char *name, ferry_shape shape) {
    return random_constant(n->b, &n->random, name, shape, 1);
}

static int32_t filled(net *n, const char *name, ferry_shape shape, float value) {
    float *values = test_allocate(ferry_shape_elements(&shape) * sizeof value);
    for (size_t i = 0; i < ferry_shape_elements(&shape); i++)
        values[i] = value;
    return ferry_builder_constant(n->b, name, FERRY_FLOAT32, shape, values);
}

static int32_t row_mean(net *n, int32_t x) {
    return ferry_builder_apply(n->b, FERRY_OP_MEAN,
                               FERRY_LIST(x, ferry_builder_integers(n->b, FERRY_LIST(-1))),
                               FERRY_PARAMS(.keep_dims = true));
}

static int32_t inverse_deviation(net *n, int32_t squares) {
    int32_t epsilon = filled(n, "epsilon", FERRY_SHAPE(1), 1e-3F);
    return add_unary(n->b, FERRY_OP_RSQRT,
                     add_binary(n->b, FERRY_OP_ADD, row_mean(n, squares), epsilon));
}

typedef enum spelling { AS_TORCH, AS_KERAS, AS_RMS, SPELLING_COUNT } spelling;

static int32_t norm(net *n, spelling how, int32_t x, int32_t scale, int32_t shift) {
    ferry_builder *b = n->b;
    if (how == AS_RMS) {
        x = add_binary(b, FERRY_OP_MUL, x, inverse_deviation(n, add_binary(b, FERRY_OP_MUL, x, x)));
        return add_binary(b, FERRY_OP_ADD, add_binary(b, FERRY_OP_MUL, scale, x), shift);
    }
    int32_t mean = row_mean(n, x);
    int32_t factor = inverse_deviation(n, add_binary(b, FERRY_OP_SQUARED_DIFFERENCE, x, mean));
    if (how == AS_TORCH) {
        x = add_binary(b, FERRY_OP_MUL, add_binary(b, FERRY_OP_SUB, x, mean), factor);
        return add_binary(b, FERRY_OP_ADD, add_binary(b, FERRY_OP_MUL, x, scale), shift);
    }
    factor = add_binary(b, FERRY_OP_MUL, factor, scale);
    shift = add_binary(b, FERRY_OP_SUB, shift, add_binary(b, FERRY_OP_MUL, mean, factor));
    return add_binary(b, FERRY_OP_ADD, add_binary(b, FERRY_OP_MUL, x, factor), shift);
}

static int32_t look_up(net *n, int32_t table) {
    int32_t words = ferry_builder_input(n->b, "words", FERRY_INT32, FERRY_SHAPE(1, LENGTH));
    words = add_reshape(n->b, words, FERRY_SHAPE(LENGTH));
    return add_binary(n->b, FERRY_OP_EMBEDDING_LOOKUP, words, table);
}

static int32_t layer(net *n, int32_t x, int32_t filter) {
    int32_t bias = learned(n, "bias", FERRY_SHAPE(ferry_builder_get(n->b, filter)->shape.dims[0]));
    return ferry_builder_apply(n->b, FERRY_OP_FULLY_CONNECTED, FERRY_LIST(x, filter, bias), NULL);
}

/* Every kind of weight, among constants that are none. */
static ferry_model *encoder(spelling how) {
    net n = begin();
    ferry_builder *b = n.b;
    float mask[LENGTH][WIDTH] = {{0, -1e4F}}, sines[LENGTH][WIDTH];
    for (int i = 0; i < LENGTH * WIDTH; i++)
        sines[i / WIDTH][i % WIDTH] = sinf(floorf((float)i / WIDTH) / powf(10, (float)(i % WIDTH)));
    int32_t x = look_up(&n, learned(&n, "table", FERRY_SHAPE(WORDS, WIDTH)));
    x = add_binary(b, FERRY_OP_MUL, x, filled(&n, "gain", FERRY_SCALAR, 2));
    x = add_binary(
        b, FERRY_OP_ADD, x,
        ferry_builder_constant(b, "sines", FERRY_FLOAT32, FERRY_SHAPE(LENGTH, WIDTH), sines));
    x = add_binary(b, FERRY_OP_ADD, x, learned(&n, "positions", FERRY_SHAPE(LENGTH, WIDTH)));
    int32_t scale = learned(&n, "scale", FERRY_SHAPE(WIDTH));
    x = norm(&n, how, x, scale, learned(&n, "shift", FERRY_SHAPE(WIDTH)));
    x = add_binary(b, FERRY_OP_PRELU, x, learned(&n, "slopes", FERRY_SHAPE(WIDTH)));
    x = layer(&n, x, learned(&n, "filter", FERRY_SHAPE(WIDTH, WIDTH)));
    x = add_binary(
        b, FERRY_OP_ADD, x,
        ferry_builder_constant(b, "mask", FERRY_FLOAT32, FERRY_SHAPE(LENGTH, WIDTH), mask));
    return finish_model(b, add_unary(b, FERRY_OP_SOFTMAX, x));
}

static void keep_warning(void *user, ferry_log_level level, const char *message) {
    ck_assert_int_eq(level, FERRY_LOG_WARN);
    snprintf(user, sizeof test_error.message, "%s", message);
}

typedef struct choice {
    ferry_session *session;
    const char *names, *warning;
} choice;

static choice choose(const ferry_model *model, const char *trainable) {
    char *names = test_allocate(256), *warning = test_allocate(sizeof test_error.message);
    ferry_options options = test_options("cpu");
    options.log = keep_warning;
    options.log_user = warning;
    ferry_session *session = open_training(
        model, &options,
        &FERRY_TRAINING(.loss = FERRY_LOSS_MSE, .learning_rate = 0.5F, .trainable = trainable));
    for (int32_t i = 0; i < ferry_session_weight_count(session); i++)
        snprintf(names + strlen(names), 256 - strlen(names), "%s%s", i ? " " : "",
                 ferry_session_weight(session, i)->name);
    return (choice){session, names, warning};
}

/* An empty `warning` asks for none. */
static void expect_choice(const ferry_model *model, const char *trainable, const char *names,
                          const char *warning) {
    choice made = choose(model, trainable);
    ck_assert_str_eq(made.names, names);
    ck_assert_msg(*warning ? strstr(made.warning, warning) != NULL : !*made.warning, "%s: \"%s\"",
                  trainable, made.warning);
    ferry_session_destroy(made.session);
}

TEST_LOOP(all_and_a_star_take_every_learned_weight_and_nothing_else, SPELLING_COUNT) {
    const char *weights = "table positions scale shift slopes filter bias";
    ferry_model *model = encoder((spelling)iteration);
    expect_choice(model, NULL, weights, "");
    expect_choice(model, "*", weights, "");
    expect_choice(model, "s*", "scale shift slopes", "");
    expect_choice(model, "last:1", "filter bias", "");
    ferry_model_destroy(model);
}

TEST(terms_combine_and_a_scalar_trains_when_it_is_asked_for) {
    ferry_model *model = encoder(AS_TORCH);
    expect_choice(model, "all, gain", "table gain positions scale shift slopes filter bias", "");
    expect_choice(model, "tab,last:1,gai*", "table gain filter bias", "");
    expect_choice(model, "epsilon", "epsilon", "");
    ferry_session *session = NULL;
    ASSERT_FAILS(ferry_session_create_for_training(
                     model, NULL, &FERRY_TRAINING(.loss = FERRY_LOSS_MSE, .trainable = "all,eps*"),
                     &session, &test_error),
                 FERRY_BAD_ARGUMENT, "\"eps*\"");
    ferry_model_destroy(model);
}

static void step_and_expect_change(ferry_session *session) {
    set_random_inputs(session, 1);
    set_random_targets(session, 1);
    ASSERT_OK(ferry_session_train_step(session, NULL, &test_error));
    for (int32_t i = 0; i < ferry_session_weight_count(session); i++) {
        const ferry_tensor *weight = ferry_session_weight(session, i);
        ck_assert_msg(memcmp(read_weight(session, i), weight->data, ferry_tensor_bytes(weight)) !=
                          0,
                      "%s stayed", weight->name);
    }
}

static void expect_export_agrees(ferry_session *session) {
    ferry_model *exported = NULL;
    ferry_options options = test_options("cpu");
    ASSERT_OK(ferry_session_export(session, test_path("out.tflite"), &test_error));
    ASSERT_OK(ferry_model_open(test_path("out.tflite"), NULL, &exported, &test_error));
    ferry_session *reopened = open_session(exported, &options);
    set_random_inputs(reopened, 1);
    ASSERT_OK(ferry_session_run(reopened, &test_error));
    ASSERT_OK(ferry_session_run(session, &test_error));
    expect_same_outputs(reopened, session, 1e-5);
    ferry_session_destroy(reopened);
    ferry_model_destroy(exported);
}

TEST_LOOP(each_kind_of_weight_learns_and_is_exported, SPELLING_COUNT) {
    ferry_model *model = encoder((spelling)iteration);
    ferry_session *session = choose(model, "all").session;
    step_and_expect_change(session);
    expect_export_agrees(session);
    ferry_session_destroy(session);
    ferry_model_destroy(model);
}

TEST(norms_whose_equal_constants_were_merged_train_apart) {
    net n = begin();
    int32_t ones = filled(&n, "ones", FERRY_SHAPE(WIDTH), 1);
    int32_t zeros = filled(&n, "zeros", FERRY_SHAPE(WIDTH), 0);
    int32_t x = ferry_builder_input(n.b, "x", FERRY_FLOAT32, FERRY_SHAPE(1, WIDTH));
    x = add_unary(n.b, FERRY_OP_TANH, norm(&n, AS_TORCH, x, ones, zeros));
    ferry_model *model = finish_model(n.b, norm(&n, AS_TORCH, x, ones, zeros));
    ferry_session *session = choose(model, "all").session;
    ck_assert_int_eq(ferry_session_weight_count(session), 4);
    step_and_expect_change(session);
    ck_assert_float_ne(read_weight(session, 1)[0], read_weight(session, 3)[0]);
    expect_export_agrees(session);
    ferry_session_destroy(session);
    ferry_model_destroy(model);
}

TEST(a_table_that_is_also_the_last_filter_stays_one_weight) {
    net n = begin();
    int32_t table = learned(&n, "table", FERRY_SHAPE(WORDS, WIDTH));
    ferry_model *model = finish_model(n.b, layer(&n, look_up(&n, table), table));
    expect_choice(model, "all", "table bias", "");
    ferry_model_destroy(model);
}

TEST(a_bias_in_a_later_add_is_the_layers_only_one) {
    net n = begin();
    int32_t x = ferry_builder_input(n.b, "x", FERRY_FLOAT32, FERRY_SHAPE(1, WIDTH));
    x = add_reshape(n.b, add_dense(n.b, &n.random, x, 2), FERRY_SHAPE(1, 1, 2));
    ferry_model *model =
        finish_model(n.b, add_binary(n.b, FERRY_OP_ADD, x, learned(&n, "late", FERRY_SHAPE(2))));
    expect_choice(model, "all", "dense late", "");
    ferry_model_destroy(model);
}

static int32_t recurrent_layer(net *n, int32_t x) {
    int32_t state = ferry_builder_tensor(n->b, &(ferry_tensor){.size = sizeof(ferry_tensor),
                                                               .shape = FERRY_SHAPE(LENGTH, WIDTH),
                                                               .is_variable = true});
    int32_t from_input = learned(n, "cell/input", FERRY_SHAPE(WIDTH, WIDTH));
    int32_t from_state = learned(n, "cell/state", FERRY_SHAPE(WIDTH, WIDTH));
    int32_t bias = learned(n, "cell/bias", FERRY_SHAPE(WIDTH));
    return ferry_builder_apply(n->b, FERRY_OP_RNN,
                               FERRY_LIST(x, from_input, from_state, bias, state), NULL);
}

TEST(a_recurrent_operator_and_the_table_in_front_of_it_are_learned) {
    net n = begin();
    int32_t x = recurrent_layer(&n, look_up(&n, learned(&n, "table", FERRY_SHAPE(WORDS, WIDTH))));
    ferry_model *model =
        finish_model(n.b, layer(&n, x, learned(&n, "filter", FERRY_SHAPE(2, WIDTH))));
    expect_choice(model, "all", "table cell/input cell/state cell/bias filter bias", "");
    expect_choice(model, "last:1", "filter bias", "");
    ferry_model_destroy(model);
}

TEST(a_model_with_only_frozen_weights_is_refused) {
    net n = begin();
    int32_t x = look_up(&n, learned(&n, "table", FERRY_SHAPE(WORDS, WIDTH)));
    ferry_model *model = finish_model(n.b, add_unary(n.b, FERRY_OP_FLOOR, x));
    ferry_session *session = NULL;
    ASSERT_FAILS(ferry_session_create_for_training(
                     model, NULL, &FERRY_TRAINING(.loss = FERRY_LOSS_MSE), &session, &test_error),
                 FERRY_UNSUPPORTED, "FLOOR");
    ferry_model_destroy(model);
}

TEST(a_table_behind_an_operator_without_a_derivative_is_named_as_frozen) {
    net n = begin();
    int32_t x = look_up(&n, learned(&n, "table", FERRY_SHAPE(WORDS, WIDTH)));
    x = add_unary(n.b, FERRY_OP_FLOOR, x);
    ferry_model *model =
        finish_model(n.b, layer(&n, x, learned(&n, "filter", FERRY_SHAPE(2, WIDTH))));
    expect_choice(model, "all", "filter bias", "passes operator 2 (FLOOR");
    ferry_model_destroy(model);
}

TEST(a_constant_of_no_known_kind_is_named_and_can_be_added) {
    net n = begin();
    int32_t x = ferry_builder_input(n.b, "x", FERRY_FLOAT32, FERRY_SHAPE(1, WIDTH));
    x = add_binary(n.b, FERRY_OP_SUB, x, learned(&n, "data_mean", FERRY_SHAPE(WIDTH)));
    x = add_unary(n.b, FERRY_OP_RELU, layer(&n, x, learned(&n, "filter", FERRY_SHAPE(2, WIDTH))));
    ferry_model *model =
        finish_model(n.b, add_binary(n.b, FERRY_OP_MUL, x, learned(&n, "gamma", FERRY_SHAPE(2))));
    expect_choice(model, "all", "filter bias", "frozen: the constant \"gamma\", which");
    expect_choice(model, "all,gamma", "filter bias gamma", "");
    ferry_model_destroy(model);
}

TEST(a_long_name_is_told_by_its_end_which_is_a_pattern_for_it) {
#define NAME_END "torch.nn.modules.batchnorm.BatchNorm1d_6/torch.nn.Parameter;"
    net n = begin();
    int32_t x = ferry_builder_input(n.b, "x", FERRY_FLOAT32, FERRY_SHAPE(1, WIDTH));
    x = layer(&n, x, learned(&n, "filter", FERRY_SHAPE(WIDTH, WIDTH)));
    int32_t gamma = learned(&n, "Sequential/" NAME_END, FERRY_SHAPE(WIDTH));
    ferry_model *model = finish_model(n.b, add_binary(n.b, FERRY_OP_MUL, x, gamma));
    expect_choice(model, "all", "filter bias", "\"*" NAME_END "\"");
    expect_choice(model, "all,*" NAME_END, "filter bias Sequential/" NAME_END, "");
    ferry_model_destroy(model);
}

/* Equal biases of separate layers are merged by converters, so only a distinctive one is shared. */
TEST_LOOP(a_layer_that_is_used_twice_keeps_one_bias, 2) {
    net n = begin();
    int32_t x = ferry_builder_input(n.b, "x", FERRY_FLOAT32, FERRY_SHAPE(1, WIDTH));
    int32_t filter = learned(&n, "filter", FERRY_SHAPE(WIDTH, WIDTH));
    int32_t bias = iteration ? filled(&n, "bias", FERRY_SHAPE(WIDTH), 0)
                             : learned(&n, "bias", FERRY_SHAPE(WIDTH));
    for (int i = 0; i < 2; i++)
        x = ferry_builder_apply(n.b, FERRY_OP_FULLY_CONNECTED, FERRY_LIST(x, filter, bias), NULL);
    ferry_model *model = finish_model(n.b, x);
    for (int i = 0; i < 2; i++) {
        ferry_session *session = choose(model, i ? "last:1" : "all").session;
        ck_assert_int_eq(ferry_session_weight_count(session), iteration && !i ? 3 : 2);
        step_and_expect_change(session);
        expect_export_agrees(session);
        ferry_session_destroy(session);
    }
    ferry_model_destroy(model);
}

/* Keras starts a masked recurrent layer's output so. */
TEST(zeros_like_a_trained_value_need_no_derivative) {
    ferry_session *sessions[2];
    for (int with_zeros = 0; with_zeros < 2; with_zeros++) {
        net n = begin();
        int32_t x = look_up(&n, learned(&n, "table", FERRY_SHAPE(WORDS, WIDTH)));
        x = layer(&n, x, learned(&n, "filter", FERRY_SHAPE(WIDTH, WIDTH)));
        if (with_zeros)
            x = add_binary(n.b, FERRY_OP_ADD, x, add_unary(n.b, FERRY_OP_ZEROS_LIKE, x));
        ferry_model *model = finish_model(n.b, x);
        choice made = choose(model, "all");
        ck_assert_str_eq(made.names, "table filter bias");
        step_and_expect_change(sessions[with_zeros] = made.session);
        ferry_model_destroy(model);
    }
    expect_same_weights(sessions[0], sessions[1], 1e-6F);
    ferry_session_destroy(sessions[0]);
    ferry_session_destroy(sessions[1]);
}

/* As litert-torch spells it behind a Linear: with a slope for each channel, and with one for all.
 */
TEST_LOOP(a_prelu_that_was_folded_into_two_layers_trains_its_slopes_or_names_its_one, 2) {
    net n = begin();
    int32_t x = ferry_builder_input(n.b, "x", FERRY_FLOAT32, FERRY_SHAPE(1, WIDTH));
    int32_t sides[2];
    for (int i = 0; i < 2; i++)
        sides[i] = add_unary(n.b, FERRY_OP_RELU,
                             layer(&n, x, learned(&n, "filter", FERRY_SHAPE(WIDTH, WIDTH))));
    int32_t slope = filled(&n, "slope", iteration ? (ferry_shape){0} : FERRY_SHAPE(WIDTH), 0.25F);
    ferry_model *model =
        finish_model(n.b, add_binary(n.b, FERRY_OP_SUB, sides[0],
                                     add_binary(n.b, FERRY_OP_MUL, sides[1], slope)));
    if (iteration)
        expect_choice(model, "all", "filter bias filter bias", "frozen: the constant \"slope\"");
    expect_choice(model, iteration ? "all,slope" : "all", "filter bias filter bias slope", "");
    ferry_model_destroy(model);
}

TEST(the_one_slope_of_a_prelu_operator_trains) {
    net n = begin();
    int32_t x = ferry_builder_input(n.b, "x", FERRY_FLOAT32, FERRY_SHAPE(1, 64));
    ferry_model *model = finish_model(
        n.b, add_binary(n.b, FERRY_OP_PRELU, x, filled(&n, "slope", (ferry_shape){0}, 0.25F)));
    choice made = choose(model, "all");
    ck_assert_str_eq(made.names, "slope");
    step_and_expect_change(made.session);
    ferry_session_destroy(made.session);
    ferry_model_destroy(model);
}

/* Version 1 has a shorter header. The session must have no labels or scaling. */
static const char *save_as_version_1(ferry_session *session) {
    enum { VERSION_AT = 8, OLD_HEADER = 88, NEW_HEADER = 160 };
    file_mapping file;
    ASSERT_OK(ferry_session_save_checkpoint(session, test_path("new"), NULL, &test_error));
    ASSERT_OK(file_map(test_path("new"), &file, &test_error));
    size_t end = file.bytes - sizeof(uint64_t) - (NEW_HEADER - OLD_HEADER);
    uint8_t *old = memcpy(test_allocate(file.bytes), file.data, OLD_HEADER);
    memcpy(old + OLD_HEADER, file.data + NEW_HEADER, end - OLD_HEADER);
    file_unmap(&file);
    old[VERSION_AT] = 1;
    memcpy(old + end, &(uint64_t){stored_hash_bytes(0, old, end)}, sizeof(uint64_t));
    return test_write_file("old", old, end + sizeof(uint64_t));
}

TEST_LOOP(a_version_1_run_goes_on_with_only_the_layers_and_with_its_old_head, 2) {
    ferry_model *model = encoder(AS_TORCH);
    ferry_options options = test_options("cpu");
    ferry_training training = FERRY_TRAINING(.loss = FERRY_LOSS_MSE, .classes = iteration * WIDTH);
    ferry_session *resumed = open_training(model, &options, &training);
    training.trainable = "last:1";
    ferry_session *old = open_training(model, &options, &training);
    step_and_expect_change(old);
    ASSERT_OK(ferry_session_load_checkpoint(resumed, save_as_version_1(old), NULL, &test_error));
    ck_assert_int_eq(ferry_session_weight_count(resumed), 2);
    expect_same_weights(resumed, old, 0);
    set_random_inputs(resumed, 1);
    ASSERT_OK(ferry_session_run(resumed, &test_error));
    const float *row = ferry_session_output_data(resumed, 0);
    ck_assert_float_eq_tol(row[0] + row[1] + row[2] + row[3], 1, 1e-5F);
    ferry_session_destroy(old);
    ferry_session_destroy(resumed);
    ferry_model_destroy(model);
}

TEST(a_version_1_run_with_a_new_head_goes_on_with_the_operators_that_its_file_lists) {
    net n = begin();
    int32_t x = ferry_builder_input(n.b, "x", FERRY_FLOAT32, FERRY_SHAPE(1, WIDTH));
    for (int i = 0; i < 3; i++)
        x = layer(&n, x, learned(&n, "filter", FERRY_SHAPE(WIDTH, WIDTH)));
    ferry_model *model = finish_model(n.b, x);
    ferry_options options = test_options("cpu");
    ferry_training training = FERRY_TRAINING(.loss = FERRY_LOSS_MSE, .classes = 2);
    ferry_session *resumed = open_training(model, &options, &training);
    training.trainable = "operators:1";
    model->training = &training;
    ferry_session *old = open_training(model, &options, &training);
    step_and_expect_change(old);
    ASSERT_OK(ferry_session_load_checkpoint(resumed, save_as_version_1(old), NULL, &test_error));
    ck_assert_int_eq(ferry_session_weight_count(resumed), 4);
    expect_same_weights(resumed, old, 0);
    ferry_session_destroy(old);
    ferry_session_destroy(resumed);
    ferry_model_destroy(model);
}
