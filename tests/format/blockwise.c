#include "format/files.h"

#include "base/half.h"

/* Two rows of four, in blocks of two. */
static const int8_t stored[] = {1, -2, 3, 4, -5, 6, 7, -8};
static const uint8_t nibbles[] = {0xE1, 0x43, 0x6B, 0x87};
static const float scales[] = {0.5F, 2, 0.25F, 4};
static const int8_t zero_points[] = {1, 0, -1, 2};

typedef struct variant {
    bool is_int4, has_halves, has_zero_points;
    ferry_shape block;
    float reals[8];
} variant;

static const variant variants[] = {
    {true, true, false, {2, {1, 2}}, {0.5F, -1, 6, 8, -1.25F, 1.5F, 28, -32}},
    {false, false, true, {2, {1, 2}}, {0, -1.5F, 6, 8, -1, 1.75F, 20, -40}},
    {true, false, false, {2, {2, 1}}, {0.5F, -4, 0.75F, 16, -2.5F, 12, 1.75F, -32}},
};

static int32_t add_weights(ferry_builder *b, const variant *v) {
    uint16_t halves[4];
    for (int i = 0; i < 4; i++)
        halves[i] = half_from_float(scales[i]);
    ferry_blocks blocks = {.size = sizeof blocks,
                           .shape = v->block,
                           .scale_type = v->has_halves ? FERRY_FLOAT16 : FERRY_FLOAT32,
                           .zero_point_type = FERRY_INT8,
                           .scales = v->has_halves ? (const void *)halves : scales,
                           .zero_points = v->has_zero_points ? zero_points : NULL};
    return ferry_builder_tensor(b,
                                &(ferry_tensor){.size = sizeof(ferry_tensor),
                                                .name = "w",
                                                .type = v->is_int4 ? FERRY_INT4 : FERRY_INT8,
                                                .shape = FERRY_SHAPE(2, 4),
                                                .data = v->is_int4 ? (const void *)nibbles : stored,
                                                .blocks = &blocks});
}

static ferry_model *dense_model(const variant *v, bool dequantizes) {
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(4, 4));
    int32_t w = add_weights(b, v);
    if (dequantizes)
        w = ferry_builder_apply(b, FERRY_OP_DEQUANTIZE, FERRY_LIST(w), NULL);
    return finish_model(b,
                        ferry_builder_apply(b, FERRY_OP_FULLY_CONNECTED, FERRY_LIST(x, w), NULL));
}

TEST_LOOP(blockwise_weights_are_saved_read_and_multiplied, 2 * COUNT_OF(variants)) {
    const variant *v = &variants[iteration / 2];
    ferry_model *model = reopened(dense_model(v, iteration % 2), false);
    const float identity[16] = {[0] = 1, [5] = 1, [10] = 1, [15] = 1};
    const float *got = run_once(model, identity);
    for (int i = 0; i < 8; i++)
        ck_assert_float_eq(got[i % 4 * 2 + i / 4], v->reals[i]);
    ferry_model_destroy(model);
}

TEST_LOOP(a_blockwise_table_gives_its_rows, COUNT_OF(variants)) {
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t rows = ferry_builder_input(b, "rows", FERRY_INT32, FERRY_SHAPE(2));
    int32_t table = add_weights(b, &variants[iteration]);
    ferry_model *model = finish_model(
        b, ferry_builder_apply(b, FERRY_OP_EMBEDDING_LOOKUP, FERRY_LIST(rows, table), NULL));
    const float *got = run_once(model, (int32_t[]){1, 0});
    ASSERT_CLOSE(got, variants[iteration].reals + 4, 4, 0);
    ASSERT_CLOSE(got + 4, variants[iteration].reals, 4, 0);
    ferry_model_destroy(model);
}

TEST(blocks_are_refused_where_their_scales_would_be_lost) {
    ferry_model *model = dense_model(variants, false);
    file_piece bytes;
    ASSERT_FAILS(try_saving(model, true, &bytes), FERRY_UNSUPPORTED, "only to tflite");
    ferry_model_destroy(model);

    ferry_builder *b = ferry_builder_create(NULL);
    int32_t w = add_weights(b, variants);
    ferry_builder_output(b, w);
    ASSERT_FAILS(ferry_builder_finish(b, &model, &test_error), FERRY_BAD_MODEL, "blockwise");

    b = ferry_builder_create(NULL);
    add_weights(b, &(variant){.block = FERRY_SHAPE(1, 3)});
    ASSERT_FAILS(ferry_builder_finish(b, &model, &test_error), FERRY_UNSUPPORTED, "do not divide");
}

TEST(a_blockwise_file_with_a_changed_bit_is_refused_or_runs) {
    ferry_model *model = dense_model(&variants[1], false);
    file_piece bytes = saved_bytes(model, false);
    ferry_model_destroy(model);
    int about_blocks = 0;
    for (size_t bit = 0; bit < bytes.bytes * 8; bit++) {
        ((uint8_t *)bytes.data)[bit / 8] ^= 1U << bit % 8;
        if (ferry_model_from_memory(bytes.data, bytes.bytes, NULL, &model, &test_error) == FERRY_OK)
            ferry_model_fingerprint(model); /* reads every value and every scale */
        else
            about_blocks += strstr(test_error.message, "blocks") != NULL;
        ferry_model_destroy(model);
        ((uint8_t *)bytes.data)[bit / 8] ^= 1U << bit % 8;
    }
    ck_assert_int_gt(about_blocks, 50);
}
