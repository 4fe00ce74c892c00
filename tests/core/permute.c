#include "base/half.h"
#include "builtin/builtin.h"
#include "builtin/transpose.h"
#include "plugin/backend.h"
#include "support/graphs.h"

#include <math.h>

TEST_LOOP(a_transpose_puts_every_element_in_its_place, 40) {
    static const ferry_type types[] = {FERRY_FLOAT32, FERRY_INT8, FERRY_INT16, FERRY_INT64};
    test_random random = {(uint64_t)iteration};
    backend_set set;
    ferry_options options = test_options(NULL);
    options.threads = 1 + iteration % 3;
    ASSERT_OK(backend_set_open(&set, &builtin_backend, &options, NULL, &test_error));
    ferry_tensor from = {.type = types[iteration % 4],
                         .layout = iteration / 4 % 2 ? FERRY_NCHW : FERRY_NHWC,
                         .shape = FERRY_SHAPE(random_between(&random, 1, 3),
                                              random_between(&random, 1, 40),
                                              random_between(&random, 1, 40),
                                              random_between(&random, 1, iteration % 3 ? 150 : 4))};
    ferry_tensor to = from;
    to.layout = from.layout == FERRY_NHWC ? FERRY_NCHW : FERRY_NHWC;
    size_t width = ferry_type_bits(from.type) / 8;
    uint8_t *source = test_allocate(ferry_tensor_bytes(&from));
    uint8_t *got = test_allocate(ferry_tensor_bytes(&from));
    uint8_t *expected = test_allocate(ferry_tensor_bytes(&from));
    size_t strides[2][FERRY_MAX_RANK];
    ferry_tensor_strides(&from, strides[0]);
    ferry_tensor_strides(&to, strides[1]);
    for (size_t i = 0; i < ferry_tensor_elements(&from); i++) {
        size_t places[2] = {0};
        for (size_t axis = 4, rest = i; axis-- > 0; rest /= (size_t)from.shape.dims[axis])
            for (int side = 0; side < 2; side++)
                places[side] += rest % (size_t)from.shape.dims[axis] * strides[side][axis];
        uint64_t bits = random_bits(&random);
        memcpy(source + places[0] * width, &bits, width);
        memcpy(expected + places[1] * width, &bits, width);
    }
    transpose_tensor(&set.builtin->host, &from, source, &to, got, false);
    ck_assert(memcmp(got, expected, ferry_tensor_bytes(&to)) == 0);
    backend_set_close(&set);
}

TEST(a_transpose_converts_to_float16_and_accumulates) {
    backend_set set;
    ferry_options options = test_options(NULL);
    ASSERT_OK(backend_set_open(&set, &builtin_backend, &options, NULL, &test_error));
    ferry_tensor wide = {.type = FERRY_FLOAT32, .shape = FERRY_SHAPE(1, 1, 3, 2)};
    ferry_tensor narrow = {.type = FERRY_FLOAT16, .layout = FERRY_NCHW, .shape = wide.shape};
    ferry_tensor planar = {.type = FERRY_FLOAT32, .layout = FERRY_NCHW, .shape = wide.shape};
    const float values[] = {1, -2, 0.5F, 4, 65504, 0};
    uint16_t halves[6];
    float back[6];
    transpose_tensor(&set.builtin->host, &wide, values, &narrow, halves, false);
    ck_assert_mem_eq(halves, ((uint16_t[]){0x3C00, 0x3800, 0x7BFF, 0xC000, 0x4400, 0}),
                     sizeof halves);
    transpose_tensor(&set.builtin->host, &narrow, halves, &wide, back, false);
    ck_assert_mem_eq(back, values, sizeof back);
    float sums[] = {10, 10, 10, 20, 20, 20};
    transpose_tensor(&set.builtin->host, &wide, values, &planar, sums, true);
    ck_assert_mem_eq(sums, ((float[]){11, 10.5F, 65514, 18, 24, 20}), sizeof sums);
    backend_set_close(&set);
}

TEST(a_move_to_float16_keeps_finite_values_finite) {
    backend_set set;
    ferry_options options = test_options(NULL);
    ASSERT_OK(backend_set_open(&set, &builtin_backend, &options, NULL, &test_error));
    ferry_tensor wide = {.type = FERRY_FLOAT32, .shape = FERRY_SHAPE(4)};
    ferry_tensor narrow = {.type = FERRY_FLOAT16, .shape = wide.shape};
    uint16_t halves[4];
    transpose_tensor(&set.builtin->host, &wide, (const float[]){-1e9F, 65520, -INFINITY, NAN},
                     &narrow, halves, false);
    ck_assert_mem_eq(halves, ((uint16_t[]){0xFBFF, 0x7BFF, 0xFC00, 0x7E00}), sizeof halves);
    backend_set_close(&set);
}

TEST(every_float16_survives_and_ties_round_to_even) {
    uint16_t *halves = test_allocate(65536 * sizeof *halves);
    float *floats = test_allocate(65536 * sizeof *floats);
    for (uint32_t i = 0; i < 65536; i++)
        halves[i] = (uint16_t)i;
    halves_to_floats(floats, halves, 65536);
    int wrong = 0;
    for (uint32_t i = 0; i < 65536; i++) {
        bool is_nan = (i & 0x7FFFU) > 0x7C00U;
        wrong += is_nan ? !isnan(floats[i]) || !isnan(half_to_float(half_from_float(floats[i])))
                        : half_from_float(floats[i]) != i || floats[i] != half_to_float(halves[i]);
        if (i < 0x7BFFU)
            wrong += half_from_float((floats[i] + floats[i + 1]) / 2) != i + i % 2;
    }
    ck_assert_int_eq(wrong, 0);
    ck_assert(floats[1] == 0x1p-24F && floats[0x3555] == 0.333251953125F);
    ck_assert_uint_eq(half_from_float(65520), 0x7C00);
}

static int32_t count_moves(ferry_session *session, int32_t tensor, const char *to) {
    const ferry_plan_report *report = session_report(session);
    int32_t count = 0;
    for (int32_t i = 0; i < report->permute_count; i++)
        count += report->permutes[i]->tensor == tensor && strcmp(report->permutes[i]->to, to) == 0;
    return count;
}

TEST(readers_on_one_backend_share_one_copy) {
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(1, 3, 4, 5));
    int32_t shared = add_unary(b, FERRY_OP_TANH, x);
    ferry_builder_output(b, add_unary(b, FERRY_OP_RELU, shared));
    ferry_builder_output(b, add_binary(b, FERRY_OP_ADD, shared, shared));
    ferry_builder_output(b, add_unary(b, FERRY_OP_NEG, shared));
    ferry_model *model = finish_model(b, shared);
    ferry_options options = test_options("example;cpu");
    expect_reference_results(model, &options, 1, 1e-5);
    ferry_session *session = open_session(model, &options);
    ck_assert_int_eq(count_moves(session, shared, "example"), 1);
    const ferry_permute_report *move = session_report(session)->permutes[0];
    ck_assert(move->from_layout == FERRY_NHWC && move->to_layout == FERRY_NCHW && !move->backward);
    ck_assert_uint_eq(move->bytes, 240);
    ferry_session_destroy(session);
    ferry_model_destroy(model);
}

TEST(backends_in_host_memory_copy_nothing) {
    ferry_model *model = small_classifier(1);
    ferry_options options = test_options("cpu");
    options.op_backend = "2=builtin";
    options.check_backends = false;
    ferry_session *session = open_session(model, &options);
    const ferry_plan_report *report = session_report(session);
    for (int32_t i = 0; i < report->step_count; i++)
        ck_assert_str_ne(report->steps[i]->phase, "permute");
    ck_assert_str_eq(report->operators[3]->kernel, "alias");
    ck_assert_int_eq(report->memory_count, 1);
    ferry_session_destroy(session);
    ferry_model_destroy(model);
}
