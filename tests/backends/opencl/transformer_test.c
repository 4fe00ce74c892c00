/* The parts of a transformer, against the reference. */
#include "backends/opencl/quantized.h"

#include <stdio.h>

#define TOLERANCE 1e-4

enum { TALLY_ROOM = 200 };

TEST_LOOP(narrow_weights_serve_layers_and_lookups, 2) {
    ferry_type type = iteration ? FERRY_INT8 : FERRY_INT4;
    sketch g = start_sketch(iteration);
    int32_t weights = block_weights(&g, type, 37, 48, 16), bias = weight(&g, FERRY_SHAPE(37));
    int32_t rows = iteration ? 2 : 9;
    int32_t y = APPLY(&g, FULLY_CONNECTED, OF(input(&g, FERRY_SHAPE(rows, 48)), weights, bias), 0);
    output(&g, APPLY(&g, ADD, OF(y, input(&g, FERRY_SHAPE(rows, 37))),
                     .activation = FERRY_ACTIVATION_RELU));
    int32_t indices = typed_input(&g, FERRY_INT32, FERRY_SHAPE(3));
    output(&g, APPLY(&g, EMBEDDING_LOOKUP, OF(indices, weights), 0));
    int32_t odd = integer_weights(&g, type, FERRY_SHAPE(5, 11), 0);
    output(&g, APPLY(&g, FULLY_CONNECTED, OF(input(&g, FERRY_SHAPE(rows, 11)), odd),
                     .weight_only = true));
    expect_right(&g, NULL, TOLERANCE);
}

/* Hides the keys from `seen` on, as a decoder's mask does. */
static int32_t hiding_mask(sketch *g, int32_t keys, int32_t seen) {
    float *values = test_allocate(keys * sizeof *values);
    for (int32_t i = seen; i < keys; i++)
        values[i] = -2e38F;
    return ferry_builder_constant(g->builder, "mask", FERRY_FLOAT32, FERRY_SHAPE(keys), values);
}

TEST(attention_spans_tiles_splits_and_shared_heads) {
    sketch g = start_sketch(1);
    int32_t q = input(&g, FERRY_SHAPE(1, 4, 5, 3)), k = input(&g, FERRY_SHAPE(1, 2, 7, 3));
    int32_t flags = typed_input(&g, FERRY_BOOL, FERRY_SHAPE(5, 7));
    output(&g,
           APPLY(&g, DOT_PRODUCT_ATTENTION, OF(q, k, input(&g, FERRY_SHAPE(1, 2, 19, 7)), flags),
                 .alpha = 2, .beta = 1.5F, .adjoint_y = true, .bias = -3, .cell_clip = 2));
    int32_t one = input(&g, FERRY_SHAPE(1, 2)), cache = input(&g, FERRY_SHAPE(1100, 2));
    output(&g, APPLY(&g, DOT_PRODUCT_ATTENTION, OF(one, cache, cache, hiding_mask(&g, 1100, 600)),
                     .alpha = 9, .beta = 1));
    expect_right(&g, NULL, TOLERANCE);
}

TEST(norms_rotations_and_gathers_match) {
    sketch g = start_sketch(2);
    int32_t x = convolve(&g, input(&g, FERRY_SHAPE(1, 5, 3, 2)), 6, 1, 1);
    int32_t sines = input(&g, FERRY_SHAPE(3, 6)), cosines = input(&g, FERRY_SHAPE(3, 6));
    output(&g, APPLY(&g, LAYER_NORM, OF(x, weight(&g, FERRY_SHAPE(6)), weight(&g, FERRY_SHAPE(1))),
                     .epsilon = 0.01F));
    output(&g, APPLY(&g, ROPE, OF(x, sines, cosines), .mode = 1));
    output(&g, APPLY(&g, GATHER, OF(x, typed_input(&g, FERRY_INT32, FERRY_SHAPE(2))), .axis = 1));
    output(&g, APPLY(&g, GATHER_ND,
                     OF(input(&g, FERRY_SHAPE(5, 6, 2)),
                        typed_input(&g, FERRY_INT32, FERRY_SHAPE(3, 2))),
                     0));
    expect_right(&g, NULL, TOLERANCE);
}

TEST(an_index_out_of_range_fails_its_run_and_no_other) {
    sketch g = start_sketch(3);
    int32_t indices = typed_input(&g, FERRY_INT32, FERRY_SHAPE(2));
    const float table[] = {10, 20, 30};
    int32_t values = ferry_builder_constant(g.builder, "", FERRY_FLOAT32, FERRY_SHAPE(3), table);
    ferry_model *model = finish_model(g.builder, APPLY(&g, GATHER, OF(values, indices), 0));
    ferry_options options = opencl_options("opencl", NULL);
    options.check_backends = false;
    ferry_session *session = open_session(model, &options);
    ASSERT_OK(
        ferry_session_set_input(session, 0, (int32_t[]){1, -7}, sizeof(int32_t[2]), &test_error));
    ASSERT_FAILS(ferry_session_run(session, &test_error), FERRY_BAD_DATA,
                 "index -7 is out of range for axis 0, of length 3");
    ASSERT_OK(
        ferry_session_set_input(session, 0, (int32_t[]){2, 0}, sizeof(int32_t[2]), &test_error));
    ASSERT_OK(ferry_session_run(session, &test_error));
    ASSERT_CLOSE(ferry_session_output_data(session, 0), ((float[]){30, 10}), 2, 0);
    ferry_session_destroy(session);
    ferry_model_destroy(model);
}

static int32_t project(sketch *g, int32_t x, int32_t units) {
    return APPLY(g, FULLY_CONNECTED, OF(x, block_weights(g, FERRY_INT4, units, 16, 8)), 0);
}

static int32_t normed(sketch *g, int32_t x) {
    return APPLY(g, RMS_NORM, OF(x, weight(g, FERRY_SHAPE(16))), .epsilon = 1e-3F);
}

static void keep_tally(void *user, ferry_log_level level, const char *message) {
    (void)level;
    if (strstr(message, "launches with"))
        snprintf(user, TALLY_ROOM, "%s", message);
}

TEST(a_decoded_token_costs_few_launches_and_one_wait) {
    sketch g = start_sketch(4);
    int32_t token = typed_input(&g, FERRY_INT32, FERRY_SHAPE(1));
    int32_t x = APPLY(&g, EMBEDDING_LOOKUP, OF(token, block_weights(&g, FERRY_INT4, 5, 16, 8)), 0);
    int32_t h = normed(&g, x), heads[3], turns = input(&g, FERRY_SHAPE(8));
    for (int i = 0; i < 3; i++) {
        heads[i] = APPLY(&g, RESHAPE,
                         OF(project(&g, h, i ? 24 : 16), INTEGERS(&g, 1, i ? 1 : 2, -1, 8)), 0);
        heads[i] = i < 2 ? APPLY(&g, ROPE, OF(heads[i], turns, turns), 0) : heads[i];
    }
    h = APPLY(&g, DOT_PRODUCT_ATTENTION, OF(heads[0], heads[1], heads[2]), .alpha = 3, .beta = 1);
    h = project(&g, APPLY(&g, RESHAPE, OF(h, INTEGERS(&g, 1, 16)), 0), 16);
    h = normed(&g, APPLY(&g, ADD, OF(x, h), 0));
    int32_t linear = project(&g, h, 10);
    ferry_model *model = finish_model(g.builder, APPLY(&g, GLU, OF(project(&g, h, 10), linear), 0));

    char tally[TALLY_ROOM] = "";
    ferry_options options = opencl_options("opencl", NULL);
    options.check_backends = false;
    options.log = keep_tally;
    options.log_user = tally;
    options.log_level = FERRY_LOG_DEBUG;
    expect_reference_results(model, &options, 1, TOLERANCE);
    ferry_session *session = open_session(model, &options);
    set_random_inputs(session, 2);
    for (int run = 0; run < 2; run++)
        ASSERT_OK(ferry_session_run(session, &test_error));
    ck_assert_msg(strstr(tally, "ran 8 launches with 1 waits"), "%s", tally);
    ferry_session_destroy(session);
    ferry_model_destroy(model);
}
