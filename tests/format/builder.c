#include "format/files.h"

static ferry_status try_finish(ferry_builder *b) {
    ferry_model *model = NULL;
    ferry_status status = ferry_builder_finish(b, &model, &test_error);
    ferry_model_destroy(model);
    return status;
}

static int32_t declare(ferry_builder *b, ferry_type type) {
    return ferry_builder_tensor(b, &(ferry_tensor){.size = sizeof(ferry_tensor), .type = type});
}

static void add(ferry_builder *b, ferry_operator_type type, const int32_t *inputs, int32_t count,
                int32_t output, int32_t body) {
    ferry_builder_operator(b, &(ferry_operator){.size = sizeof(ferry_operator),
                                                .type = type,
                                                .inputs = inputs,
                                                .input_count = count,
                                                .outputs = &output,
                                                .output_count = 1,
                                                .params.subgraphs = {body, body}});
}

TEST(shape_arithmetic_gives_later_operators_their_shapes) {
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(2, 3, 5));
    int32_t shape = ferry_builder_apply(b, FERRY_OP_SHAPE, FERRY_LIST(x), NULL);
    int32_t axis = ferry_builder_integers(b, FERRY_LIST(0));
    int32_t reversed = ferry_builder_apply(b, FERRY_OP_REVERSE_V2, FERRY_LIST(shape, axis), NULL);
    int32_t y = ferry_builder_apply(b, FERRY_OP_RESHAPE, FERRY_LIST(x, reversed), NULL);
    ck_assert(ferry_shape_equal(&ferry_builder_get(b, y)->shape, &FERRY_SHAPE(5, 3, 2)));
    ASSERT_OK(try_finish(b));
}

TEST(the_builder_reports_its_first_error) {
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(2));
    int32_t y = ferry_builder_input(b, "y", FERRY_FLOAT32, FERRY_SHAPE(3));
    ck_assert_int_eq(ferry_builder_apply(b, FERRY_OP_ADD, FERRY_LIST(x, y), NULL), FERRY_NO_TENSOR);
    ferry_builder_output(b, 99);
    ASSERT_FAILS(try_finish(b), FERRY_BAD_MODEL, "operator 0 (ADD)");

    b = ferry_builder_create(NULL);
    ferry_builder_output(b, 99);
    ASSERT_FAILS(try_finish(b), FERRY_BAD_ARGUMENT, "no tensor 99");
    b = ferry_builder_create(NULL);
    ferry_builder_constant(b, "w", FERRY_FLOAT32, FERRY_SHAPE(2), NULL);
    ASSERT_FAILS(try_finish(b), FERRY_BAD_ARGUMENT, "needs values");
    b = ferry_builder_create(NULL);
    ferry_builder_quantize(b, ferry_builder_input(b, "x", FERRY_INT8, FERRY_SHAPE(3)),
                           (ferry_quantization){2, 0, (float[]){1, 1}});
    ASSERT_FAILS(try_finish(b), FERRY_BAD_MODEL, "2 scales for axis 0");
    ASSERT_FAILS(try_finish(NULL), FERRY_NO_MEMORY, "memory");
}

TEST(state_that_an_operator_writes_must_be_a_variable) {
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(1, 1));
    int32_t one = ferry_builder_constant(b, "one", FERRY_FLOAT32, FERRY_SHAPE(1, 1), &(float){1});
    ferry_builder_apply(b, FERRY_OP_RNN, FERRY_LIST(x, one, one, one, one), NULL);
    ASSERT_FAILS(try_finish(b), FERRY_BAD_MODEL, "the state is not a variable");
}

TEST(each_tensor_gets_its_value_once_and_before_it_is_read) {
    const struct {
        int32_t input, output;
        const char *words;
    } cases[] = {{2, 2, "read before"}, {0, 1, "written twice"}, {1, 0, "is an input"},
                 {7, 2, "tensor 7"},    {0, -1, "tensor -1"},    {0, 3, "is an output, but never"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        ferry_builder *b = ferry_builder_create(NULL);
        ferry_builder_apply(b, FERRY_OP_ABS,
                            FERRY_LIST(ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SCALAR)),
                            NULL);
        ferry_builder_output(b, declare(b, FERRY_FLOAT32));
        declare(b, FERRY_FLOAT32);
        add(b, FERRY_OP_ABS, &cases[i].input, 1, cases[i].output, 0);
        ASSERT_FAILS(try_finish(b), FERRY_BAD_MODEL, cases[i].words);
    }
}

/* Each subgraph is an IF that runs the next; the last one runs `last_body`, if that is not -1. */
static ferry_status nest(int32_t depth, int32_t last_body, ferry_type last_type) {
    ferry_builder *b = ferry_builder_create(NULL);
    for (int32_t level = 0; level <= depth; level++) {
        if (level > 0)
            ferry_builder_add_subgraph(b, "body");
        int32_t value =
            ferry_builder_input(b, "x", level < depth ? FERRY_BOOL : last_type, FERRY_SCALAR);
        if (level < depth || last_body >= 0) {
            int32_t result = declare(b, FERRY_BOOL);
            add(b, FERRY_OP_IF, FERRY_LIST(value, value), result,
                level < depth ? level + 1 : last_body);
            value = result;
        }
        ferry_builder_output(b, value);
    }
    return try_finish(b);
}

TEST(control_flow_matches_its_bodies_and_ends) {
    ASSERT_OK(nest(FERRY_MAX_NESTING, -1, FERRY_BOOL));
    ASSERT_FAILS(nest(FERRY_MAX_NESTING + 1, -1, FERRY_BOOL), FERRY_OVER_LIMIT, "nested");
    ASSERT_FAILS(nest(2, 1, FERRY_BOOL), FERRY_BAD_MODEL, "runs itself");
    ASSERT_FAILS(nest(2, 3, FERRY_BOOL), FERRY_BAD_MODEL, "runs subgraph 3");
    ASSERT_FAILS(nest(1, -1, FERRY_INT32), FERRY_BAD_MODEL, "it is int32");
}
