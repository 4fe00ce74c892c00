/* The option cpu.precision, with whichever narrow type the processor has. */
#include "layers.h"

#include "cpu/isas.h"

#include <math.h>

typedef enum values {
    WHOLE,      /* -1, 0 and 1: both types hold them and the small sums that they make */
    SIGNED,     /* any float in [-1, 1] */
    MAGNITUDES, /* the same without their signs, so that a layer gives the sum of |x w| */
} values;

typedef enum form { DENSE, ONE_ROW, POINTWISE, WINDOW, BLOCK, FORMS } form;

static float *draw(net *n, values kind, size_t count) {
    float *data = test_allocate(count * sizeof *data);
    random_floats(&n->random, data, count, -1, 1);
    for (size_t i = 0; kind != SIGNED && i < count; i++)
        data[i] = kind == WHOLE ? roundf(data[i]) : fabsf(data[i]);
    return data;
}

static int32_t add_layer(net *n, values kind, ferry_operator_type type, int32_t x,
                         ferry_shape shape, const ferry_params *params) {
    int32_t channels = shape.dims[type == FERRY_OP_DEPTHWISE_CONV_2D ? 3 : 0];
    int32_t filter = ferry_builder_constant(n->builder, "", FERRY_FLOAT32, shape,
                                            draw(n, kind, ferry_shape_elements(&shape)));
    int32_t bias = ferry_builder_constant(n->builder, "", FERRY_FLOAT32, FERRY_SHAPE(channels),
                                          draw(n, kind, (size_t)channels));
    return ferry_builder_apply(n->builder, type, FERRY_LIST(x, filter, bias), params);
}

/* Its activations keep whole numbers small enough for either type. */
static int32_t add_block(net *n, values kind, int32_t x, int32_t channels) {
    int32_t wide = net_pick(n, 40, 150), stride = net_pick(n, 1, 2);
    x = add_layer(n, kind, FERRY_OP_CONV_2D, x, FERRY_SHAPE(wide, 1, 1, net_channels(n, x)),
                  FERRY_PARAMS(.activation = FERRY_ACTIVATION_RELU6));
    x = add_layer(
        n, kind, FERRY_OP_DEPTHWISE_CONV_2D, x, FERRY_SHAPE(1, 3, 3, wide),
        FERRY_PARAMS(.stride_h = stride, .stride_w = stride, .activation = FERRY_ACTIVATION_RELU6));
    return add_layer(n, kind, FERRY_OP_CONV_2D, x, FERRY_SHAPE(channels, 1, 1, wide), NULL);
}

/* Never 3 x 3, which might go to Winograd's method and not be exact. */
static int32_t add_window(net *n, values kind, int32_t x, int32_t channels) {
    ferry_params params = {.size = sizeof params};
    params.padding = (ferry_padding)net_pick(n, 0, 1);
    params.stride_h = net_pick(n, 1, 2);
    params.stride_w = net_pick(n, 1, 2);
    params.dilation_h = net_pick(n, 1, 2);
    params.dilation_w = net_pick(n, 0, 3) ? 1 : 2;
    int32_t rows = 2 * net_pick(n, 1, 2), columns = net_pick(n, 2, 3);
    rows = net_shape(n, x).dims[1] == 1 ? 1 : rows;
    return add_layer(n, kind, FERRY_OP_CONV_2D, x,
                     FERRY_SHAPE(channels, rows, columns, net_channels(n, x)), &params);
}

static ferry_model *build(net *n, values kind, form shape) {
    int32_t channels = net_pick(n, 20, 140), depth = net_pick(n, 32, 300);
    if (shape == DENSE || shape == ONE_ROW) {
        /* The deep ones are summed in slices. */
        depth += net_pick(n, 0, 5) ? 200 : 9000;
        int32_t x = net_input(n, FERRY_SHAPE(shape == DENSE ? net_pick(n, 2, 20) : 1, depth));
        return finish_model(n->builder, add_layer(n, kind, FERRY_OP_FULLY_CONNECTED, x,
                                                  FERRY_SHAPE(channels, depth), NULL));
    }
    int32_t height = net_pick(n, 7, 16), width = net_pick(n, 7, 16);
    const bool is_one_line = shape == WINDOW && height % 3 == 0;
    depth = shape == POINTWISE ? depth : net_pick(n, has_features(CPU_NEON_FP16) ? 24 : 6, 36);
    int32_t x = net_input(n, FERRY_SHAPE(net_pick(n, 1, 2), is_one_line ? 1 : height,
                                         is_one_line ? 60 * width : width, depth));
    if (shape == POINTWISE)
        x = add_layer(n, kind, FERRY_OP_CONV_2D, x, FERRY_SHAPE(channels, 1, 1, depth), NULL);
    else
        x = (shape == WINDOW ? add_window : add_block)(n, kind, x, channels);
    return finish_model(n->builder, x);
}

typedef struct result {
    float *data;
    size_t count;
    bool narrow;
} result;

static bool has_bf16(void) {
    return has_features(CPU_AVX512_BF16);
}

static bool has_f16(void) {
    return has_features(CPU_NEON_FP16);
}

static bool has_step_with(ferry_session *session, const char *suffix) {
    const ferry_plan_report *report = session_report(session);
    bool found = false;
    for (int32_t i = 0; i < report->step_count; i++)
        found |= strstr(report->steps[i]->kernel, suffix) != NULL;
    return found;
}

static ferry_session *open_with(const ferry_model *model, const char *backends, const char *way,
                                int32_t threads) {
    ferry_options options = test_options(backends);
    options.backend_options = way;
    options.threads = threads;
    return open_session(model, &options);
}

static const char *narrow_way(void) {
    return has_f16() ? "cpu.provider=ferry;cpu.precision=f16"
                     : "cpu.provider=ferry;cpu.precision=bf16";
}

static result compute(int seed, form shape, values kind, const char *backends) {
    net n = net_begin(seed);
    ferry_model *model = build(&n, kind, shape);
    ferry_session *session = open_with(model, backends, narrow_way(), 1 + seed % 3);
    bool narrow = has_step_with(session, has_f16() ? "_f16" : "_bf16");
    size_t inputs = ferry_tensor_elements(ferry_session_input(session, 0));
    ASSERT_OK(ferry_session_set_input(session, 0, draw(&n, kind, inputs), inputs * sizeof(float),
                                      &test_error));
    ASSERT_OK(ferry_session_run(session, &test_error));
    size_t count = ferry_tensor_elements(ferry_session_output(session, 0));
    result made = {test_allocate(count * sizeof(float)), count, narrow};
    memcpy(made.data, ferry_session_output_data(session, 0), count * sizeof(float));
    ferry_session_destroy(session);
    ferry_model_destroy(model);
    return made;
}

TEST_LOOP(a_narrow_type_is_exact_on_values_that_it_holds, 12 * FORMS) {
    SKIP_UNLESS(has_bf16() || has_f16(), "the processor multiplies neither bfloat16 nor float16");
    form shape = (form)(iteration % FORMS);
    result got = compute(iteration, shape, WHOLE, "cpu");
    ck_assert(got.narrow);
    ASSERT_CLOSE(got.data, compute(iteration, shape, WHOLE, "builtin").data, got.count, 0);
}

/* With 8 bits, a factor is off by at most u = 2^-8 of itself, and a product by 2u + u^2. Each
 * addition in float32 adds at most 2^-24 of the sum of magnitudes, on both sides. */
TEST_LOOP(bfloat16_stays_within_its_rounding, 4 * BLOCK) {
    SKIP_UNLESS(has_bf16(), "the processor lacks AVX512-BF16");
    const double u = 0x1p-8, most_terms = 9300, bound = 2 * u + u * u + 2 * most_terms * 0x1p-24;
    form shape = (form)(iteration % BLOCK);
    result got = compute(iteration, shape, SIGNED, "cpu");
    result right = compute(iteration, shape, SIGNED, "builtin");
    result sums = compute(iteration, shape, MAGNITUDES, "builtin");
    for (size_t i = 0; i < got.count; i++)
        if (!(fabsf(got.data[i] - right.data[i]) <= bound * sums.data[i]))
            ck_abort_msg("value %zu is %g, not %g", i, got.data[i], right.data[i]);
    /* Cutting bits off instead of rounding would lose about 2u / 3 of a sum of positive terms. */
    if (shape != WINDOW)
        ASSERT_CLOSE(compute(iteration, shape, MAGNITUDES, "cpu").data, sums.data, sums.count,
                     u / 2);
}

/* A sum of 64 positive terms is rounded 64 times by 2^-11 at most, and as often up as down. One of
 * 9,000 that stayed in float16 would stop growing near 1,000, and be less than half of the truth.
 */
TEST_LOOP(float16_keeps_long_sums, 4 * BLOCK) {
    SKIP_UNLESS(has_f16(), "the processor lacks float16 arithmetic");
    form shape = (form)(iteration % BLOCK);
    result got = compute(iteration, shape, MAGNITUDES, "cpu");
    ck_assert(got.narrow);
    ASSERT_CLOSE(got.data, compute(iteration, shape, MAGNITUDES, "builtin").data, got.count, 4e-3);
}

static int32_t add_matrices(net *n, int32_t count, int32_t rows, int32_t columns, bool adjoint,
                            bool is_constant) {
    ferry_shape shape = FERRY_SHAPE(count, adjoint ? columns : rows, adjoint ? rows : columns);
    return is_constant ? ferry_builder_constant(n->builder, "", FERRY_FLOAT32, shape,
                                                draw(n, WHOLE, ferry_shape_elements(&shape)))
                       : net_input(n, shape);
}

/* On inputs of -1, 0 and 1. */
static void expect_bf16(net *n, int32_t output, double tolerance) {
    ferry_model *model = finish_model(n->builder, output);
    ferry_session *got = open_with(model, "cpu", narrow_way(), net_pick(n, 1, 3));
    ferry_session *right = open_with(model, "builtin", "", 1);
    ck_assert(has_step_with(got, "_bf16"));
    for (int32_t i = 0; i < ferry_session_input_count(got); i++) {
        size_t count = ferry_tensor_elements(ferry_session_input(got, i));
        const float *data = draw(n, WHOLE, count);
        ASSERT_OK(ferry_session_set_input(got, i, data, count * sizeof *data, &test_error));
        ASSERT_OK(ferry_session_set_input(right, i, data, count * sizeof *data, &test_error));
    }
    ASSERT_OK(ferry_session_run(got, &test_error));
    ASSERT_OK(ferry_session_run(right, &test_error));
    const float *a = ferry_session_output_data(got, 0), *b = ferry_session_output_data(right, 0);
    for (size_t i = 0; i < ferry_tensor_elements(ferry_session_output(got, 0)); i++)
        if (!(fabsf(a[i] - b[i]) <= tolerance))
            ck_abort_msg("value %zu is %g, not %g", i, a[i], b[i]);
    ferry_session_destroy(got);
    ferry_session_destroy(right);
    ferry_model_destroy(model);
}

TEST_LOOP(a_batched_product_in_bfloat16_is_exact_on_values_that_it_holds, 16) {
    SKIP_UNLESS(has_bf16(), "the processor lacks AVX512-BF16");
    net n = net_begin(iteration);
    const bool turns_left = iteration % 2, turns_right = iteration / 2 % 2;
    const int32_t depth = net_pick(&n, 16, 50);
    int32_t left = add_matrices(&n, 2, net_pick(&n, 12, 120), depth, turns_left, false);
    int32_t right = add_matrices(&n, net_pick(&n, 1, 2), depth, net_pick(&n, 24, 90), turns_right,
                                 iteration / 4 == 1);
    expect_bf16(
        &n,
        ferry_builder_apply(n.builder, FERRY_OP_BATCH_MATMUL, FERRY_LIST(left, right),
                            FERRY_PARAMS(.adjoint_x = turns_left, .adjoint_y = turns_right)),
        0);
}

/* The scores are exact. Each weight is off by at most 2^-8 of itself, and no value passes 1. */
TEST_LOOP(attention_in_bfloat16_stays_within_its_rounding, 12) {
    SKIP_UNLESS(has_bf16(), "the processor lacks AVX512-BF16");
    net n = net_begin(iteration);
    const bool turns_keys = iteration % 2, turns_values = iteration / 2 % 2;
    const int32_t queries = net_pick(&n, 9, 150), keys = net_pick(&n, 2, 210);
    const int32_t depth = net_pick(&n, 2, 20);
    int32_t q = add_matrices(&n, 2, queries, depth, false, false);
    int32_t k = add_matrices(&n, 2, depth, keys, turns_keys, false);
    int32_t v = add_matrices(&n, 2, keys, net_pick(&n, 2, 20), turns_values, false);
    int32_t x = ferry_builder_apply(n.builder, FERRY_OP_BATCH_MATMUL, FERRY_LIST(q, k),
                                    FERRY_PARAMS(.adjoint_y = turns_keys));
    if (iteration / 4 == 1)
        x = net_apply(&n, FERRY_OP_ADD, FERRY_LIST(x, net_input(&n, FERRY_SHAPE(queries, keys))));
    x = net_apply(&n, FERRY_OP_SOFTMAX, FERRY_LIST(x));
    expect_bf16(&n,
                ferry_builder_apply(n.builder, FERRY_OP_BATCH_MATMUL, FERRY_LIST(x, v),
                                    FERRY_PARAMS(.adjoint_y = turns_values)),
                0x1p-8 + 1e-5);
}

static ferry_model *one_layer(bool changing, int32_t depth) {
    net n = net_begin(0);
    n.changing = changing;
    int32_t x = net_input(&n, FERRY_SHAPE(1, 6, 6, depth));
    return finish_model(n.builder, net_conv(&n, x, 64, 1, 1, FERRY_ACTIVATION_NONE));
}

TEST_LOOP(a_narrow_type_is_used_only_where_it_is_asked_for_and_pays, 11) {
    static const struct {
        const char *backends, *way;
        bool changing;
        int32_t depth;
        bool bf16, f16;
    } cases[] = {
        {"cpu", "", false, 64, false},
        {"cpu", "cpu.precision=F32", false, 64, false},
        {"cpu", "cpu.precision = BF16 ", false, 64, true},
        {"cpu", "cpu.precision=bfloat16", false, 64, true},
        {"cpu", "cpu.precision=bf16", true, 64, false},
        {"cpu", "cpu.precision=bf16", false, 1, false},
        {"train", "cpu.precision=bf16", false, 64, false},
        {"cpu", "cpu.precision=Float16", false, 64, .f16 = true},
        {"cpu", "cpu.precision=f16", true, 64, false},
        {"cpu", "cpu.precision=f16", false, 1, false},
        {"train", "cpu.precision=f16", false, 64, false},
    };
    ferry_model *model = one_layer(cases[iteration].changing, cases[iteration].depth);
    ferry_session *session = open_with(model, cases[iteration].backends, cases[iteration].way, 1);
    ck_assert_int_eq(has_step_with(session, "_bf16"), cases[iteration].bf16 && has_bf16());
    ck_assert_int_eq(has_step_with(session, "_f16"), cases[iteration].f16 && has_f16());
    ferry_session_destroy(session);
    ferry_model_destroy(model);
}

TEST(sessions_of_both_precisions_share_a_model) {
    ferry_model *model = one_layer(false, 64);
    ferry_session *narrow = open_with(model, "cpu", narrow_way(), 1);
    ferry_options options = test_options("cpu");
    expect_reference_results(model, &options, 1, 1e-5);
    ferry_session_destroy(narrow);
    ferry_model_destroy(model);
}

TEST(an_unknown_precision_is_named) {
    ferry_model *model = one_layer(false, 8);
    ferry_options options = test_options("cpu");
    options.backend_options = "cpu.precision=f8";
    ferry_session *session = NULL;
    ASSERT_FAILS(ferry_session_create(model, &options, &session, &test_error), FERRY_BAD_ARGUMENT,
                 "\"f8\"; use one of: auto, f32, float32, bf16");
    ferry_model_destroy(model);
}
