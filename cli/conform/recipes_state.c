/* Recipes for what only builtin runs: control flow, variables, tables, strings and random numbers.
 * Their inputs and outputs are numbers, like those of every case. */
#include "conform/recipes.h"

#include "support.h"

#include <string.h>

static int32_t add_result(maker *m, ferry_type type, ferry_shape shape) {
    return ferry_builder_tensor(
        m->builder, &(ferry_tensor){sizeof(ferry_tensor), "result", type, .shape = shape});
}

/* Adds a subgraph that applies `type` to its input and a constant. */
static int32_t add_body(maker *m, int32_t like, ferry_operator_type type, float constant) {
    ferry_builder *b = m->builder;
    ferry_shape shape = shape_of(m, like);
    int32_t body = ferry_builder_add_subgraph(b, "body");
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, shape);
    int32_t other = ferry_builder_constant(b, "", FERRY_FLOAT32, FERRY_SCALAR, &constant);
    ferry_builder_output(b, ferry_builder_apply(b, type, FERRY_LIST(x, other), NULL));
    ferry_builder_select_subgraph(b, 0);
    return body;
}

int32_t make_call(maker *m, int32_t x) {
    int32_t inputs[2] = {x, x}, y = FERRY_NO_TENSOR;
    bool loops = m->op == FERRY_OP_WHILE;
    int32_t bodies[] = {add_body(m, x, loops ? FERRY_OP_LESS : FERRY_OP_MUL, 5),
                        add_body(m, x, FERRY_OP_ADD, 1.5F), add_body(m, x, FERRY_OP_SUB, 3)};
    ferry_operator op = {.type = m->op, .input_count = 1, .inputs = inputs};
    memcpy(op.params.subgraphs, bodies, sizeof op.params.subgraphs);
    if (m->op == FERRY_OP_IF) {
        inputs[0] = add_input(m, FERRY_BOOL, FERRY_SCALAR, (value_range){0, 1});
        op.input_count = 2;
    } else if (m->op == FERRY_OP_STABLEHLO_CASE) {
        inputs[0] = add_input(m, FERRY_INT32, FERRY_SCALAR, (value_range){-1, 3});
        op.input_count = 2;
        op.custom_options = (const uint8_t *)bodies;
        op.custom_option_bytes = sizeof bodies;
    } else if (!loops) {
        op.custom_name = "conform.scale";
    }
    y = add_result(m, FERRY_FLOAT32, shape_of(m, x));
    m->made->shapes_vary = m->op != FERRY_OP_STABLEHLO_COMPOSITE;
    return add_operator(m, op, y);
}

static int32_t add_handle(maker *m, ferry_operator op) {
    return add_operator(m, op, add_result(m, FERRY_RESOURCE, FERRY_SHAPE(1)));
}

/* Until end_initializer(), operators go into a subgraph that CALL_ONCE runs. */
static void begin_initializer(maker *m) {
    add_operator(m, (ferry_operator){.type = FERRY_OP_CALL_ONCE, .params.subgraphs = {1}},
                 FERRY_NO_TENSOR);
    ferry_builder_add_subgraph(m->builder, "initializer");
    m->is_in_body = true;
}

static void end_initializer(maker *m) {
    ferry_builder_select_subgraph(m->builder, 0);
    m->is_in_body = false;
}

static int32_t use_handle(maker *m, ferry_operator_type type, const int32_t *inputs, int32_t count,
                          int32_t y) {
    return add_operator(m, (ferry_operator){.type = type, .inputs = inputs, .input_count = count},
                        y);
}

/* A running sum. */
int32_t make_variable(maker *m, int32_t x) {
    ferry_shape shape = shape_of(m, x);
    ferry_operator naming = {.type = FERRY_OP_VAR_HANDLE, .custom_name = "sum"};
    begin_initializer(m);
    int32_t handle = add_handle(m, naming);
    use_handle(m, FERRY_OP_ASSIGN_VARIABLE, FERRY_LIST(handle, add_floats(m, shape, -1, 1)),
               FERRY_NO_TENSOR);
    end_initializer(m);
    handle = add_handle(m, naming);
    int32_t old = use_handle(m, FERRY_OP_READ_VARIABLE, &handle, 1, add_result(m, m->type, shape));
    int32_t sum = apply_other(m, FERRY_OP_ADD, FERRY_LIST(old, x));
    use_handle(m, FERRY_OP_ASSIGN_VARIABLE, FERRY_LIST(handle, sum), FERRY_NO_TENSOR);
    return use_handle(m, FERRY_OP_READ_VARIABLE, &handle, 1, add_result(m, m->type, shape));
}

static const char *const words[] = {"a",   "b",     "c",     "a b",       "b c",          "a c",
                                    "c a", "a b c", "b c a", "a b c a b", "c  b\ta b c ", ""};
enum { WORDS = COUNT_OF(words) };

static int32_t add_words(maker *m, int32_t count, bool shuffles) {
    ferry_string list[WORDS];
    for (int32_t i = 0; i < count; i++) {
        const char *word = words[shuffles ? pick(m, 0, WORDS - 1) : i];
        list[i] = (ferry_string){word, strlen(word)};
    }
    return ferry_builder_constant(m->builder, "words", FERRY_STRING, FERRY_SHAPE(count), list);
}

static int32_t add_longs(maker *m, ferry_shape shape) {
    int64_t values[WORDS];
    for (size_t i = 0; i < ferry_shape_elements(&shape); i++)
        values[i] = pick(m, -99, 99);
    return ferry_builder_constant(m->builder, "numbers", FERRY_INT64, shape, values);
}

/* Looks up words that an input picks, or the grams of one. Some keys repeat, and some are missing.
 */
int32_t make_table(maker *m, int32_t x) {
    ferry_operator naming = {
        .type = FERRY_OP_HASHTABLE,
        .params = {.count = pick(m, 0, 9), .key_type = FERRY_STRING, .out_type = FERRY_INT64}};
    bool has_grams = m->op == FERRY_OP_SKIP_GRAM;
    ferry_shape shape = has_grams ? FERRY_SHAPE(1) : shape_of(m, x);
    begin_initializer(m);
    int32_t count = has_grams ? WORDS : pick(m, 1, WORDS);
    int32_t entries[] = {add_handle(m, naming), 0, 0};
    entries[1] = add_words(m, count, !has_grams);
    entries[2] = add_longs(m, FERRY_SHAPE(count));
    use_handle(m, FERRY_OP_HASHTABLE_IMPORT, entries, 3, FERRY_NO_TENSOR);
    end_initializer(m);
    int32_t handle = add_handle(m, naming);
    if (m->op == FERRY_OP_HASHTABLE_SIZE)
        return use_handle(m, m->op, &handle, 1, add_result(m, FERRY_INT64, FERRY_SHAPE(1)));
    int32_t ids = add_input(m, FERRY_INT32, shape, (value_range){has_grams ? 7 : 0, WORDS - 2});
    int32_t keys = apply_other(m, FERRY_OP_GATHER, FERRY_LIST(add_words(m, WORDS, false), ids));
    if (has_grams) {
        ferry_params params = {sizeof params, .count = pick(m, 1, 3)};
        params.radius = pick(m, 0, 2);
        params.all_ngrams = one_in(m, 2);
        keys = apply(m, &keys, 1, &params);
    }
    int32_t absent = add_longs(m, FERRY_SCALAR);
    return use_handle(m, FERRY_OP_HASHTABLE_FIND, FERRY_LIST(handle, keys, absent),
                      add_result(m, FERRY_INT64, shape));
}

/* `x` lends its shape, or holds the logits. */
int32_t make_random(maker *m, int32_t x) {
    ferry_params params = {sizeof params, .out_type = one_in(m, 2) ? FERRY_INT64 : FERRY_INT32};
    for (size_t i = 0; i < 4; i++)
        params.seeds[i / 2][i % 2] = (uint32_t)pick(m, INT32_MIN, INT32_MAX);
    ferry_shape shape = shape_of(m, x);
    if (m->op == FERRY_OP_MULTINOMIAL)
        return apply(m, FERRY_LIST(x, add_scalar(m, pick(m, 1, 9))), &params);
    /* LiteRT writes past the end of an odd number of normal values. */
    shape.dims[0] *= 2;
    return apply(m, FERRY_LIST(add_vector(m, shape.dims, shape.rank)), &params);
}

/* The output is the bits, and then those from the next state. */
int32_t make_random_bits(maker *m, int32_t x) {
    ferry_params params = {sizeof params, .mode = pick(m, 0, 2), .out_type = m->type,
                           .dims = shape_of(m, x)};
    ferry_shape length = FERRY_SHAPE(params.mode == 2 ? 2 : pick(m, 2, 3));
    int32_t seed = add_input(m, FERRY_INT64, length, (value_range){INT32_MIN, INT32_MAX});
    m->operator_count++;
    int32_t state = ferry_builder_apply(m->builder, FERRY_OP_BITCAST, &seed, 1,
                                        FERRY_PARAMS(.out_type = FERRY_UINT64));
    state = apply(m, &state, 1, &params);
    ferry_builder_output(m->builder, state + 1);
    int32_t bits = apply(m, &state, 1, &params) + 1;
    m->output_count = 1;
    return bits;
}
