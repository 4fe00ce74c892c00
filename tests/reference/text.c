/* Strings, tables and the operators of text models. */
#include "support/literal.h"

#include <math.h>
#include <string.h>

#define INT64S(shape, ...) LITERAL(FERRY_INT64, int64_t, shape, __VA_ARGS__)

/* From a list with a bar after each. */
static literal strings(const char *list) {
    ferry_string *items = test_allocate(strlen(list) * sizeof *items + 1);
    int32_t count = 0;
    for (const char *end; (end = strchr(list, '|')); list = end + 1)
        items[count++] = (ferry_string){list, (size_t)(end - list)};
    return (literal){LITERAL_INPUT, FERRY_STRING, S(count), items};
}

TEST(strings_are_moved_and_compared) {
    literal x = strings("cat||a cat|");
    expect_operator(OPERATOR(GATHER, 0), ALL(constant(x), INT32S(S(3), 2, 1, 2)),
                    ALL(strings("a cat||a cat|")));
    expect_operator(OPERATOR(TILE, 0), ALL(strings("a|b|"), constant(INT32S(S(1), 2))),
                    ALL(strings("a|b|a|b|")));
    expect_operator(OPERATOR(EQUAL, 0), ALL(x, strings("cat|")), ALL(BOOLS(S(3), 1, 0, 0)));
    expect_operator(OPERATOR(NOT_EQUAL, 0), ALL(x, strings("|")), ALL(BOOLS(S(3), 1, 0, 1)));
    expect_operator(OPERATOR(HASHTABLE_LOOKUP, 0),
                    ALL(INT32S(S(2), 7, 2), INT32S(S(3), 1, 3, 7), x),
                    ALL(strings("a cat||"), LITERAL(FERRY_UINT8, uint8_t, S(2), 1, 0)));
}

TEST(no_number_becomes_a_string) {
    ASSERT_FAILS(try_operator(OPERATOR(CAST, 0), ALL(INT64S(S(1), 1)), ALL(strings("a|"))),
                 FERRY_UNSUPPORTED, "strings");
    ASSERT_FAILS(
        try_operator(OPERATOR(LESS, 0), ALL(strings("a|"), strings("b|")), ALL(BOOLS(S(1), 0))),
        FERRY_UNSUPPORTED, "string");
}

TEST(a_string_output_outlasts_its_input_and_can_be_fed_back) {
    char text[] = "ab|c|";
    ferry_session *session = NULL;
    literal x = strings(text);
    ASSERT_OK(
        open_operator(OPERATOR(GATHER, 0), ALL(x, constant(INT32S(S(2), 1, 0))), ALL(x), &session));
    expect_run(session, ALL(strings("c|ab|")));
    memset(text, '-', sizeof text);
    ASSERT_OK(ferry_session_set_input(session, 0, ferry_session_output_data(session, 0),
                                      2 * sizeof(ferry_string), &test_error));
    expect_run(session, ALL(strings("ab|c|")));
    ferry_session_destroy(session);
}

TEST(unique_keeps_the_first_of_each_value) {
    expect_operator(OPERATOR(UNIQUE, 0), ALL(FLOATS(S(5), 3, 0, 3, -0.0F, 1)),
                    ALL(FLOATS(S(3), 3, 0, 1), INT32S(S(5), 0, 1, 0, 1, 2)));
    expect_operator(OPERATOR(UNIQUE, 0), ALL(constant(strings("b||b|"))),
                    ALL(strings("b||"), INT64S(S(3), 0, 1, 0)));
}

TEST(skip_grams_come_longest_first) {
    literal x = strings(" a  bb\tc |");
    expect_operator(OPERATOR(SKIP_GRAM, .count = 2, .radius = 1), ALL(x),
                    ALL(strings("a bb|a c|bb c|")));
    expect_operator(OPERATOR(SKIP_GRAM, .count = 2, .all_ngrams = true), ALL(constant(x)),
                    ALL(strings("a bb|a|bb c|bb|c|")));
    expect_operator(OPERATOR(SKIP_GRAM, .count = 4), ALL(x), ALL(strings("")));
}

TEST(bags_are_combined_in_any_order) {
    literal places = INT32S(S(3, 2), 2, 0, 0, 0, 2, 1), table = FLOATS(S(2, 1), 10, 20);
    literals inputs = ALL(INT32S(S(3), 0, 1, 1), places, constant(INT32S(S(2), 3, 2)),
                          FLOATS(S(3), 3, 2, 4), table);
    expect_operator(OPERATOR(EMBEDDING_LOOKUP_SPARSE, .mode = 0), inputs,
                    ALL(FLOATS(S(3, 1), 40, 0, 110)));
    expect_operator(OPERATOR(EMBEDDING_LOOKUP_SPARSE, .mode = 2), inputs,
                    ALL(FLOATS(S(3, 1), 20, 0, 22)));
}

/* Words to numbers, from a table whose keys are a constant and whose values are input 0. */
static ferry_model *make_lookup(void) {
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t handle =
        ferry_builder_tensor(b, &(ferry_tensor){sizeof(ferry_tensor), "", FERRY_RESOURCE});
    ferry_operator op = OPERATOR(HASHTABLE, .key_type = FERRY_STRING, .out_type = FERRY_INT64);
    op.size = sizeof op;
    op.output_count = 1;
    op.outputs = &handle;
    ferry_builder_operator(b, &op);
    int32_t entries[] = {
        handle, ferry_builder_constant(b, "", FERRY_STRING, S(3), strings("dog||dog|").values),
        ferry_builder_input(b, "values", FERRY_INT64, S(3))};
    ferry_builder_operator(b, &(ferry_operator){sizeof op, FERRY_OP_HASHTABLE_IMPORT,
                                                .input_count = 3, .inputs = entries});
    int32_t words = ferry_builder_input(b, "words", FERRY_STRING, S(3));
    int32_t size = ferry_builder_apply(b, FERRY_OP_HASHTABLE_SIZE, &handle, 1,
                                       FERRY_PARAMS(.out_type = FERRY_INT64));
    ferry_builder_output(
        b, ferry_builder_apply(b, FERRY_OP_HASHTABLE_FIND, FERRY_LIST(handle, words, size), NULL));
    ferry_model *built = NULL, *model = NULL;
    ASSERT_OK(ferry_builder_finish(b, &built, &test_error));
    ASSERT_OK(ferry_model_save(built, test_path("lookup.tflite"), &test_error));
    ASSERT_OK(ferry_model_open(test_path("lookup.tflite"), NULL, &model, &test_error));
    ferry_model_destroy(built);
    return model;
}

TEST(a_table_keeps_its_first_import_until_a_reset) {
    ferry_model *model = make_lookup();
    ferry_session *session = NULL;
    ferry_options options = test_options("builtin");
    ASSERT_OK(ferry_session_create(model, &options, &session, &test_error));
    int64_t values[] = {7, 8, 9};
    ASSERT_OK(ferry_session_set_input(session, 0, values, sizeof values, &test_error));
    ASSERT_OK(ferry_session_set_input(session, 1, strings("do|dog||").values,
                                      3 * sizeof(ferry_string), &test_error));
    expect_run(session, ALL(INT64S(S(3), 2, 7, 8)));
    values[0] = 5;
    expect_run(session, ALL(INT64S(S(3), 2, 7, 8)));
    ASSERT_OK(ferry_session_reset_state(session, &test_error));
    expect_run(session, ALL(INT64S(S(3), 2, 5, 8)));
    ferry_session_destroy(session);
    ferry_model_destroy(model);
}
