/* What only circle files have: ggml blocks, and CALL. */
#include "format/files.h"

#include "base/half.h"

enum { ROWS = 3, COLUMNS = 64, BLOCK = 32, COUNT = ROWS * COLUMNS };

/* Random blocks of a type, and the values that they stand for. */
static raw_model *ggml_model(int32_t code, float values[COUNT]) {
    bool is_narrow = code == CIRCLE_Q4_0 || code == CIRCLE_Q4_1;
    size_t head = code == CIRCLE_Q4_0 || code == CIRCLE_Q8_0 ? 2 : 4;
    size_t block_bytes = head + (is_narrow ? BLOCK / 2 : BLOCK);
    uint8_t *stored = test_allocate(COUNT / BLOCK * block_bytes);
    test_random random = {1};
    for (size_t i = 0; i < COUNT; i++) {
        size_t number = i / BLOCK, place = i % BLOCK;
        uint8_t *block = stored + number * block_bytes;
        float scale = (float)number / 4 - 0.375F, least = 1.5F;
        memcpy(block, (uint16_t[]){half_from_float(scale), half_from_float(least)}, head);
        int32_t q = is_narrow ? random_between(&random, 0, 15) : random_between(&random, -127, 127);
        if (is_narrow)
            block[head + place % 16] |= (uint8_t)(place < 16 ? q : q << 4);
        else
            block[head + place] = (uint8_t)q;
        values[i] = code == CIRCLE_Q4_1 ? scale * (float)q + least
                                        : scale * (float)(code == CIRCLE_Q4_0 ? q - 8 : q);
    }
    raw_model *raw = raw_begin(ROWS, COLUMNS, values);
    flat_set(&raw->tensors[RAW_W], TENSOR_TYPE, 1, (uint8_t)code);
    flat_set_ref(&raw->buffer, BUFFER_DATA,
                 flat_write_vector(&raw->out, stored, COUNT / BLOCK * block_bytes, 1));
    raw->graph_count = 2;
    return raw;
}

TEST_LOOP(ggml_blocks_are_multiplied_also_when_saved_as_tflite, 4) {
    float weights[COUNT], x[COLUMNS], sums[ROWS] = {0};
    ferry_model *model =
        open_bytes(raw_finish(ggml_model(CIRCLE_Q4_0 - iteration, weights), CIRCLE_IDENTIFIER));
    random_floats(&(test_random){2}, x, COLUMNS, -1, 1);
    for (size_t i = 0; i < COUNT; i++)
        sums[i / COLUMNS] += weights[i] * x[i % COLUMNS];
    ASSERT_CLOSE(run_once(model, x), sums, ROWS, 2e-2);
    model = reopened(reopened(model, true), false);
    ASSERT_CLOSE(run_once(model, x), sums, ROWS, 2e-2);
    ferry_model_destroy(model);
}

TEST_LOOP(rows_of_ggml_blocks_are_gathered, 4) {
    float table[COUNT];
    raw_model *raw = ggml_model(CIRCLE_Q4_0 - iteration, table);
    flat_set(&raw->code, CODE_BYTE, 1, FERRY_OP_GATHER);
    flat_set(&raw->tensors[RAW_X], TENSOR_TYPE, 1, FERRY_INT32);
    flat_set_ref(&raw->tensors[RAW_X], TENSOR_SHAPE, raw_integers(raw, FERRY_LIST(2)));
    flat_set_ref(&raw->op, OPERATOR_INPUTS, raw_integers(raw, FERRY_LIST(RAW_W, RAW_X)));
    ferry_model *model = open_bytes(raw_finish(raw, CIRCLE_IDENTIFIER));
    ASSERT_CLOSE(run_once(model, (int32_t[]){1, 2}), table + COLUMNS, (size_t)2 * COLUMNS, 0);
    ferry_model_destroy(model);
}

TEST(ggml_blocks_must_fill_their_rows) {
    float weights[COUNT];
    raw_model *raw = ggml_model(CIRCLE_Q4_0, weights);
    flat_set_ref(&raw->tensors[RAW_W], TENSOR_SHAPE, raw_integers(raw, FERRY_LIST(12, 16)));
    ASSERT_FAILS(try_bytes(raw_finish(raw, CIRCLE_IDENTIFIER)), FERRY_BAD_MODEL, "ggml blocks");
    raw = ggml_model(CIRCLE_Q4_0, weights);
    flat_set(&raw->tensors[RAW_W], TENSOR_TYPE, 1, (uint8_t)CIRCLE_Q8_0);
    ASSERT_FAILS(try_bytes(raw_finish(raw, CIRCLE_IDENTIFIER)), FERRY_BAD_MODEL, "ggml blocks");
}

TEST(a_call_runs_its_subgraph) {
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(2));
    for (int i = 0; i < 2; i++) {
        int32_t y = ferry_builder_tensor(b, ferry_builder_get(b, x));
        ferry_builder_operator(b, &(ferry_operator){.size = sizeof(ferry_operator),
                                                    .type = FERRY_OP_CALL,
                                                    .input_count = 1,
                                                    .output_count = 1,
                                                    .inputs = &x,
                                                    .outputs = &y,
                                                    .params = *FERRY_PARAMS(.subgraphs = {1})});
        x = y;
    }
    ferry_builder_output(b, x);
    ferry_builder_add_subgraph(b, "square");
    x = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(2));
    ferry_model *model = reopened(
        finish_model(b, ferry_builder_apply(b, FERRY_OP_SQUARE, FERRY_LIST(x), NULL)), true);
    ASSERT_CLOSE(run_once(model, (float[]){2, -3}), ((float[]){16, 81}), 2, 0);
    ferry_model_destroy(model);
}
