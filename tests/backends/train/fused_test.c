/* The norms, ROPE, GLU and attention, as single operators. */
#include "gradient_check.h"

static int32_t norm_parameter(trial *t, int32_t channels, bool is_optional) {
    const int32_t kind = pick(t, is_optional ? 0 : 1, 3);
    return kind == 0 ? FERRY_NO_TENSOR : variable(t, FERRY_SHAPE(kind == 1 ? 1 : channels));
}

TEST_LOOP(norm_derivatives_match_differences, 4 * EVERY_SETTING) {
    static const ferry_operator_type types[] = {FERRY_OP_LAYER_NORM, FERRY_OP_RMS_NORM,
                                                FERRY_OP_GROUP_NORM, FERRY_OP_INSTANCE_NORM};
    const ferry_operator_type type = types[iteration / EVERY_SETTING];
    const bool by_rows = type == FERRY_OP_LAYER_NORM || type == FERRY_OP_RMS_NORM;
    trial t = begin_trial(iteration);
    ferry_shape shape = pick_shape(&t, pick(&t, by_rows ? 1 : 3, 4));
    shape.dims[shape.rank - 1] += 4;
    if (iteration % 4 == 2) /* enough for two workers */
        shape = FERRY_SHAPE(5, 9, 200);
    ferry_params params = *FERRY_PARAMS(.epsilon = 1e-3F, .count = pick(&t, 1, 3));
    params.axis = type == FERRY_OP_GROUP_NORM   ? pick(&t, 1, shape.rank - 1)
                  : !by_rows && shape.rank == 3 ? 1
                                                : shape.rank - 1;
    if (type == FERRY_OP_GROUP_NORM)
        shape.dims[params.axis] *= params.count;
    if (type == FERRY_OP_INSTANCE_NORM && pick(&t, 0, 1))
        params.activation = FERRY_ACTIVATION_TANH;
    const int32_t x = variable_between(&t, shape, -1, 2), channels = shape.dims[params.axis];
    const int32_t gamma = norm_parameter(&t, channels, iteration / EVERY_SETTING % 2 == 0);
    const int32_t beta = norm_parameter(&t, channels, type != FERRY_OP_INSTANCE_NORM);
    check_operator(&t, type, FERRY_LIST(x, gamma, beta), &params);
}

static int32_t add_table(trial *t, ferry_shape shape) {
    float *values = test_allocate(ferry_shape_elements(&shape) * sizeof *values);
    random_floats(&t->random, values, ferry_shape_elements(&shape), -1, 1);
    return ferry_builder_constant(t->builder, "table", FERRY_FLOAT32, shape, values);
}

TEST_LOOP(rope_derivatives_match_differences, EVERY_SETTING) {
    trial t = begin_trial(iteration);
    ferry_shape shape = pick_shape(&t, pick(&t, 2, 4));
    shape.dims[shape.rank - 1] *= 2;
    const int32_t x = variable(&t, shape);
    shape.dims[pick(&t, 0, shape.rank - 2)] = 1;
    const int32_t sines = add_table(&t, shape), cosines = add_table(&t, shape);
    check_operator(&t, FERRY_OP_ROPE, FERRY_LIST(x, sines, cosines),
                   FERRY_PARAMS(.mode = iteration % 2));
}

TEST_LOOP(glu_derivatives_match_differences, 2 * EVERY_SETTING) {
    trial t = begin_trial(iteration);
    const ferry_shape shape = pick_shape(&t, pick(&t, 1, 4));
    const int32_t kind = pick(&t, 0, 5), mode = pick(&t, 0, 2);
    const int32_t a = kind == 0 ? add_table(&t, shape) : variable_between(&t, shape, -3, 3);
    const int32_t b = kind == 1 ? add_table(&t, shape) : kind == 2 ? a : variable(&t, shape);
    check_operator(&t, FERRY_OP_GLU, FERRY_LIST(a, b),
                   FERRY_PARAMS(.mode = mode > 0, .approximate = mode == 2));
}

enum { NO_MASK, CAUSAL, WINDOW, PADDING, SCATTERED, MASK_KINDS };

static bool is_shown(trial *t, int kind, int32_t behind, int32_t key, int32_t keys) {
    return kind == CAUSAL    ? behind >= 0
           : kind == WINDOW  ? behind >= 0 && behind < 20
           : kind == PADDING ? key <= keys / 3
                             : pick(t, 0, 2) > 0;
}

/* With fewer keys than queries, some queries see none. A mild mask leaves hidden keys a weight. */
static int32_t add_mask(trial *t, int kind, ferry_shape shape, ferry_params *params) {
    const bool selects = pick(t, 0, 1);
    const int32_t queries = shape.dims[2], keys = shape.dims[3];
    const size_t count = ferry_shape_elements(&shape);
    params->reverse = selects && pick(t, 0, 1);
    params->bias = pick(t, 0, 2) ? -1e30F : -1;
    uint8_t *truths = test_allocate(count);
    float *addends = test_allocate(count * sizeof *addends);
    for (int32_t i = 0; i < (int32_t)count; i++) {
        int32_t behind = i / keys % queries + keys - queries - i % keys;
        /* An added mask that hides a whole row rounds its scores away, which has no slope. */
        bool shown = is_shown(t, kind, behind, i % keys, keys) ||
                     (!selects && i % keys == 0 && (kind == SCATTERED || behind < 0));
        truths[i] = shown != params->reverse;
        addends[i] = shown ? 0 : params->bias;
    }
    return selects ? ferry_builder_constant(t->builder, "mask", FERRY_BOOL, shape, truths)
                   : ferry_builder_constant(t->builder, "mask", FERRY_FLOAT32, shape, addends);
}

static int32_t add_heads(trial *t, int32_t batch, int32_t heads, int32_t keys, int32_t length,
                         bool transposed) {
    return variable(
        t, FERRY_SHAPE(batch, heads, transposed ? length : keys, transposed ? keys : length));
}

TEST_LOOP(attention_derivatives_match_differences, MASK_KINDS *EVERY_SETTING) {
    trial t = begin_trial(iteration);
    const int kind = iteration / EVERY_SETTING;
    const int32_t batch = pick(&t, 1, 2), groups = pick(&t, 1, 2), heads = groups * pick(&t, 1, 3);
    const int32_t queries = pick(&t, 1, 70), keys = pick(&t, 0, 1) ? queries : pick(&t, 2, 90);
    const int32_t depth = pick(&t, 2, 20), width = pick(&t, 2, 20);
    ferry_params params = *FERRY_PARAMS(.alpha = 0.6F, .beta = 1.5F);
    params.adjoint_x = pick(&t, 0, 1);
    params.adjoint_y = pick(&t, 0, 1);
    params.cell_clip = pick(&t, 0, 3) ? 0 : 2;
    int32_t inputs[4] = {variable(&t, FERRY_SHAPE(batch, heads, queries, depth))};
    inputs[1] = add_heads(&t, pick(&t, 1, batch), groups, keys, depth, params.adjoint_x);
    inputs[2] =
        add_heads(&t, batch, pick(&t, 0, 3) ? groups : heads, keys, width, params.adjoint_y);
    if (kind != NO_MASK)
        inputs[3] = add_mask(
            &t, kind,
            FERRY_SHAPE(batch, kind == SCATTERED ? heads : 1, kind == PADDING ? 1 : queries, keys),
            &params);
    check_operator(&t, FERRY_OP_DOT_PRODUCT_ATTENTION, inputs, 3 + (kind != NO_MASK), &params);
}

TEST_LOOP(one_tensor_may_be_queries_keys_and_values, 6) {
    trial t = begin_trial(iteration);
    const int32_t x = variable(&t, FERRY_SHAPE(2, iteration ? 50 : 300, 6));
    check_operator(&t, FERRY_OP_DOT_PRODUCT_ATTENTION, FERRY_LIST(x, x, x),
                   FERRY_PARAMS(.alpha = 1, .beta = 1));
}
