/* Recipes for operators with windows, weights or state. */
#include "conform/recipes.h"

#include "support.h"

#include <stdlib.h>

/* Half of the windows are the square ones of real networks, which backends have fast paths for. */
static ferry_params pick_window(maker *m, bool dilates) {
    static const int32_t usual_sides[] = {1, 1, 3, 3, 3, 5, 2};
    ferry_params params = {.size = sizeof params, .dilation_h = 1, .dilation_w = 1};
    params.activation = pick_activation(m);
    params.padding = one_in(m, 2) ? FERRY_PADDING_SAME : FERRY_PADDING_VALID;
    params.filter_h = params.filter_w = usual_sides[pick(m, 0, 6)];
    params.stride_h = params.stride_w = one_in(m, 3) ? 2 : 1;
    if (one_in(m, 2))
        return params;
    params.filter_h = pick(m, 1, 5);
    params.filter_w = pick(m, 1, 5);
    params.stride_h = pick(m, 1, 3);
    params.stride_w = pick(m, 1, 3);
    if (dilates && one_in(m, 3)) {
        params.dilation_h = pick(m, 1, 3);
        params.dilation_w = pick(m, 1, 3);
    }
    return params;
}

static void pad_if_too_small(ferry_params *params, ferry_shape image) {
    if ((params->filter_h - 1) * params->dilation_h >= image.dims[1] ||
        (params->filter_w - 1) * params->dilation_w >= image.dims[2])
        params->padding = FERRY_PADDING_SAME;
}

/* Moves the window's size from the parameters, where only a pool has it, to a filter's shape. */
static ferry_shape take_filter_shape(ferry_params *params, int32_t first, int32_t last) {
    ferry_shape shape = FERRY_SHAPE(first, params->filter_h, params->filter_w, last);
    params->filter_h = params->filter_w = 0;
    return shape;
}

/* A PAD that is not itself under test. The host offers it as the convolution's explicit padding. */
static int32_t add_margins(maker *m, int32_t x) {
    int32_t margins[8] = {0};
    for (int32_t i = 2; i < 6; i++)
        margins[i] = pick(m, 0, one_in(m, 4) ? 4 : 1);
    m->operator_count++;
    return ferry_builder_apply(m->builder, FERRY_OP_PAD,
                               FERRY_LIST(x, add_integers(m, FERRY_SHAPE(4, 2), margins)), NULL);
}

int32_t make_conv(maker *m, int32_t x) {
    ferry_params params = pick_window(m, true);
    if (one_in(m, 4))
        x = add_margins(m, x);
    pad_if_too_small(&params, shape_of(m, x));
    int32_t depth = shape_of(m, x).dims[3];
    int32_t taps = params.filter_h * params.filter_w;
    int32_t channels = pick_channels(m);
    int32_t filter = FERRY_NO_TENSOR;
    if (m->op == FERRY_OP_DEPTHWISE_CONV_2D) {
        params.depth_multiplier = one_in(m, 4) ? pick(m, 2, 3) : 1;
        channels = depth * params.depth_multiplier;
        filter = add_weights(m, take_filter_shape(&params, 1, channels), 3, taps);
    } else {
        int32_t groups = pick(m, 2, 8);
        if (depth % groups == 0 && one_in(m, 2)) {
            depth /= groups;
            channels = groups * pick(m, 1, 9);
        }
        filter = add_weights(m, take_filter_shape(&params, channels, depth), 0, taps * depth);
    }
    return apply(m, FERRY_LIST(x, filter, add_bias(m, x, filter, channels)), &params);
}

static int32_t pick_spread(maker *m, int32_t length, int32_t taps, int32_t stride, bool same) {
    return (length - 1) * stride + (same ? 1 : taps) + pick(m, 0, stride - 1);
}

int32_t make_transpose_conv(maker *m, int32_t x) {
    ferry_params params = pick_window(m, false);
    ferry_shape shape = shape_of(m, x);
    bool same = params.padding == FERRY_PADDING_SAME;
    int32_t depth = shape.dims[3];
    int32_t terms = params.filter_h * params.filter_w * depth;
    shape.dims[1] = pick_spread(m, shape.dims[1], params.filter_h, params.stride_h, same);
    shape.dims[2] = pick_spread(m, shape.dims[2], params.filter_w, params.stride_w, same);
    shape.dims[3] = pick(m, 1, 19);
    int32_t inputs[4] = {add_vector(m, shape.dims, 4), FERRY_NO_TENSOR, x};
    inputs[1] = add_weights(m, take_filter_shape(&params, shape.dims[3], depth), 0, terms);
    if (one_in(m, 3))
        return apply(m, inputs, 3, &params);
    inputs[3] = add_bias(m, x, inputs[1], shape.dims[3]);
    return apply(m, inputs, 4, &params);
}

static bool pick_asymmetry(maker *m) {
    return m->made->quantizes_floats && one_in(m, 2);
}

/* In blocks of 32, as language models have them. */
static int32_t add_blockwise_weights(maker *m, ferry_shape shape) {
    enum { BLOCK = 32, LEAST_SCALE = 0x2000, MOST_SCALE = 0x23FF }; /* 2^-7 to 2^-6, in float16 */
    ferry_tensor weights = {
        .size = sizeof weights, .name = "blockwise", .type = FERRY_INT4, .shape = shape};
    const size_t count = ferry_shape_elements(&shape);
    uint8_t *values = allocate(count / 2, 1);
    uint16_t *scales = allocate(count / BLOCK, sizeof *scales);
    for (size_t i = 0; i < count / 2; i++)
        values[i] = (uint8_t)pick(m, 0, UINT8_MAX);
    for (size_t i = 0; i < count / BLOCK; i++)
        scales[i] = (uint16_t)pick(m, LEAST_SCALE, MOST_SCALE);
    ferry_blocks blocks = {sizeof blocks, FERRY_SHAPE(1, BLOCK), FERRY_FLOAT16, .scales = scales};
    weights.data = values;
    weights.blocks = &blocks;
    int32_t id = ferry_builder_tensor(m->builder, &weights);
    free(values);
    free(scales);
    m->made->quantizes_floats = true;
    return id;
}

/* Large enough for its input to be rounded by groups. */
static int32_t make_large_layer(maker *m) {
    const ferry_shape shape = FERRY_SHAPE(pick(m, 128, 150), 64 * pick(m, 8, 9));
    int32_t x = add_activation(m, FERRY_SHAPE(one_in(m, 2) ? 1 : pick(m, 2, 20), shape.dims[1]));
    int32_t weights = add_blockwise_weights(m, shape);
    return apply(m, FERRY_LIST(x, weights, add_bias(m, x, weights, shape.dims[0])),
                 FERRY_PARAMS(.asymmetric_inputs = true));
}

int32_t make_fully_connected(maker *m, int32_t x) {
    if (m->flavour == FLAVOUR_DYNAMIC && one_in(m, 6))
        return make_large_layer(m);
    ferry_shape shape = shape_of(m, x);
    ferry_params params = {.size = sizeof params, .activation = pick_activation(m)};
    params.keep_dims = one_in(m, 2);
    int32_t depth = shape.dims[shape.rank - 1];
    if (!params.keep_dims && shape.rank > 2 && one_in(m, 2))
        depth = (int32_t)ferry_shape_elements(&shape) / shape.dims[0];
    int32_t units = pick_channels(m);
    int32_t weights = add_weights(m, FERRY_SHAPE(units, depth), 0, depth);
    int32_t bias = one_in(m, 4) ? FERRY_NO_TENSOR : add_bias(m, x, weights, units);
    params.asymmetric_inputs = pick_asymmetry(m);
    return apply(m, FERRY_LIST(x, weights, bias), &params);
}

int32_t make_batch_matmul(maker *m, int32_t x) {
    ferry_shape batches = shape_of(m, x);
    ferry_params params = {.size = sizeof params, .adjoint_x = one_in(m, 3)};
    params.adjoint_y = one_in(m, 2);
    batches.rank -= 2;
    int32_t depth = batches.dims[batches.rank + !params.adjoint_x];
    ferry_shape shape = pick_broadcast(m, batches);
    shape.dims[shape.rank + params.adjoint_y] = depth;
    shape.dims[shape.rank + !params.adjoint_y] = pick_channels(m);
    shape.rank += 2;
    bool constant = m->flavour == FLAVOUR_DYNAMIC || (m->type != FERRY_INT16 && one_in(m, 2));
    int32_t other = constant ? add_weights(m, shape, -1, depth) : add_activation(m, shape);
    params.asymmetric_inputs = pick_asymmetry(m);
    int32_t y = apply(m, FERRY_LIST(x, other), &params);
    quantize_randomly(m, y, constant ? 4 : 4 + depth / 2.0);
    return y;
}

int32_t make_pool(maker *m, int32_t x) {
    ferry_params params = pick_window(m, false);
    ferry_shape image = shape_of(m, x);
    if (one_in(m, 6)) {
        params.filter_h = image.dims[1];
        params.filter_w = image.dims[2];
    }
    pad_if_too_small(&params, image);
    return apply(m, FERRY_LIST(x), &params);
}

int32_t make_resize(maker *m, int32_t x) {
    ferry_shape image = shape_of(m, x);
    int32_t size[2];
    bool doubles = one_in(m, 3);
    for (int32_t i = 0; i < 2; i++)
        size[i] = doubles ? 2 * image.dims[1 + i] : pick(m, 1, 20);
    int32_t mode = pick(m, 0, 2);
    return apply(m, FERRY_LIST(x, add_vector(m, size, 2)),
                 FERRY_PARAMS(.align_corners = mode == 1, .half_pixel_centers = mode == 2));
}

typedef struct cell {
    ferry_params params;
    int32_t batch, width, units;
} cell;

static cell pick_cell(maker *m, int32_t x) {
    ferry_shape shape = shape_of(m, x);
    cell c = {.params = {.size = sizeof c.params, .activation = FERRY_ACTIVATION_TANH},
              .width = shape.dims[shape.rank - 1],
              .units = pick(m, 3, 20)};
    c.params.time_major = shape.rank == 3 && one_in(m, 2);
    c.batch = shape.dims[c.params.time_major];
    return c;
}

static int32_t add_matrix(maker *m, int32_t rows, int32_t columns) {
    return add_weights(m, FERRY_SHAPE(rows, columns), -1, 2 * columns);
}

int32_t make_lstm(maker *m, int32_t x) {
    enum { WEIGHTS = 1, RECURRENT = 5, PEEPHOLES = 9, BIASES = 12, PROJECTION = 16, STATES = 18 };
    enum { NORMS = 20, INPUTS = 24, CELL_GATE = 2 };
    cell c = pick_cell(m, x);
    ferry_shape row = FERRY_SHAPE(c.units);
    bool peeps = one_in(m, 3);
    bool projects = one_in(m, 3);
    bool normalizes = m->flavour == FLAVOUR_FLOAT32 && one_in(m, 4);
    int32_t outputs = projects ? pick(m, 1, 12) : c.units;
    int32_t inputs[INPUTS] = {x};
    for (int32_t i = 1; i < INPUTS; i++)
        inputs[i] = FERRY_NO_TENSOR;
    for (int32_t gate = one_in(m, 4); gate < 4; gate++) {
        inputs[WEIGHTS + gate] = add_matrix(m, c.units, c.width);
        inputs[RECURRENT + gate] = add_matrix(m, c.units, outputs);
        inputs[BIASES + gate] = add_floats(m, row, -1, 1);
        if (peeps && gate != CELL_GATE)
            inputs[PEEPHOLES + gate - (gate > CELL_GATE)] = add_weights(m, row, -1, 4);
        if (normalizes)
            inputs[NORMS + gate] = add_floats(m, row, 0.2, 0.6);
    }
    if (projects) {
        inputs[PROJECTION] = add_matrix(m, outputs, c.units);
        inputs[PROJECTION + 1] = add_floats(m, FERRY_SHAPE(outputs), -0.5, 0.5);
        c.params.projection_clip = one_in(m, 2) ? 0.5F : 0;
    }
    inputs[STATES] = add_state(m, FERRY_SHAPE(c.batch, outputs));
    inputs[STATES + 1] = add_state(m, FERRY_SHAPE(c.batch, c.units));
    c.params.cell_clip = one_in(m, 2) ? 0.8F : 0;
    c.params.asymmetric_inputs = pick_asymmetry(m);
    return apply(m, inputs, INPUTS, &c.params);
}

int32_t make_rnn(maker *m, int32_t x) {
    cell c = pick_cell(m, x);
    int32_t weights = add_matrix(m, c.units, c.width);
    int32_t recurrent = add_matrix(m, c.units, c.units);
    int32_t bias = add_floats(m, FERRY_SHAPE(c.units), -1, 1);
    int32_t state = add_state(m, FERRY_SHAPE(c.batch, c.units));
    c.params.activation = one_in(m, 2) ? FERRY_ACTIVATION_TANH : FERRY_ACTIVATION_RELU;
    c.params.asymmetric_inputs = pick_asymmetry(m);
    return apply(m, FERRY_LIST(x, weights, recurrent, bias, state), &c.params);
}

/* Fills the 17 weights of one direction of an LSTM, and its 4 for an auxiliary input. */
static void add_lstm_direction(maker *m, const cell *c, int32_t first_gate, int32_t *weights,
                               int32_t *auxiliary) {
    enum { RECURRENT = 4, PEEPHOLES = 8, BIASES = 11, PROJECTION = 15, CELL_GATE = 2 };
    ferry_shape row = FERRY_SHAPE(c->units);
    bool peeps = one_in(m, 3);
    for (int32_t gate = first_gate; gate < 4; gate++) {
        weights[gate] = add_matrix(m, c->units, c->width);
        weights[RECURRENT + gate] = add_matrix(m, c->units, c->units);
        weights[BIASES + gate] = add_floats(m, row, -1, 1);
        if (peeps && gate != CELL_GATE)
            weights[PEEPHOLES + gate - (gate > CELL_GATE)] = add_weights(m, row, -1, 4);
        if (auxiliary)
            auxiliary[gate] = add_matrix(m, c->units, c->width);
    }
    if (one_in(m, 3))
        weights[PROJECTION] = add_matrix(m, c->units, c->units);
}

/* An auxiliary input is added in through weights of its own, or else feeds the backward direction.
 * The cases keep clear of what LiteRT refuses or gets wrong. */
int32_t make_bidirectional(maker *m, int32_t x) {
    enum { LSTM_WEIGHTS = 17, LSTM_STATES = 35, LSTM_AUXILIARY = 39, RNN_AUXILIARY = 9 };
    bool is_lstm = m->op == FERRY_OP_BIDIRECTIONAL_SEQUENCE_LSTM;
    cell c = pick_cell(m, x);
    if (!is_lstm && m->flavour == FLAVOUR_DYNAMIC && c.params.time_major)
        return FERRY_NO_TENSOR;
    int32_t inputs[MAX_OPERATOR_INPUTS] = {x};
    for (int32_t i = 1; i < MAX_OPERATOR_INPUTS; i++)
        inputs[i] = FERRY_NO_TENSOR;
    int32_t *auxiliary = inputs + (is_lstm ? LSTM_AUXILIARY : RNN_AUXILIARY);
    bool mixes = one_in(m, 3);
    if (mixes || ((is_lstm || c.params.time_major) && one_in(m, 2)))
        *auxiliary = add_activation(m, shape_of(m, x));
    int32_t first_gate = one_in(m, 4);
    for (ptrdiff_t side = 0; side < 2; side++, c.units = is_lstm ? c.units : pick(m, 3, 20)) {
        ferry_shape state = FERRY_SHAPE(c.batch, c.units);
        if (is_lstm) {
            add_lstm_direction(m, &c, first_gate, inputs + 1 + LSTM_WEIGHTS * side,
                               mixes ? auxiliary + 1 + 4 * side : NULL);
            inputs[LSTM_STATES + 2 * side] = add_state(m, state);
            inputs[LSTM_STATES + 2 * side + 1] = add_state(m, state);
            continue;
        }
        inputs[1 + 4 * side] = add_matrix(m, c.units, c.width);
        inputs[2 + 4 * side] = add_matrix(m, c.units, c.units);
        inputs[3 + 4 * side] = add_floats(m, FERRY_SHAPE(c.units), -1, 1);
        inputs[4 + 4 * side] = add_state(m, state);
        auxiliary[1 + side] = mixes ? add_matrix(m, c.units, c.width) : FERRY_NO_TENSOR;
    }
    c.params.merge_outputs = (!is_lstm || c.params.time_major) && one_in(m, 2);
    c.params.cell_clip = is_lstm && one_in(m, 2) ? 0.8F : 0;
    c.params.asymmetric_inputs = pick_asymmetry(m);
    return apply(m, inputs, is_lstm ? MAX_OPERATOR_INPUTS : RNN_AUXILIARY + 3, &c.params);
}

int32_t make_svdf(maker *m, int32_t x) {
    cell c = pick_cell(m, x);
    c.params.rank = pick(m, 1, 3);
    c.params.activation = pick_activation(m);
    int32_t filters = c.units * c.params.rank;
    int32_t memory = pick(m, 1, 6);
    int32_t features = add_matrix(m, filters, c.width);
    int32_t times = add_matrix(m, filters, memory);
    int32_t bias = add_floats(m, FERRY_SHAPE(c.units), -1, 1);
    int32_t state = add_state(m, FERRY_SHAPE(c.batch, filters * memory));
    return apply(m, FERRY_LIST(x, features, times, bias, state), &c.params);
}

int32_t make_gru(maker *m, int32_t x) {
    cell c = pick_cell(m, x);
    int32_t inputs[6] = {x};
    for (int32_t i = 0; i < 2; i++) {
        inputs[1 + 2 * i] = add_matrix(m, 3 * c.units, i ? c.units : c.width);
        inputs[2 + 2 * i] = add_floats(m, FERRY_SHAPE(3 * c.units), -1, 1);
    }
    inputs[5] = add_floats(m, FERRY_SHAPE(c.batch, c.units), -1, 1);
    c.params.return_sequences = one_in(m, 2);
    return apply(m, inputs, 6, &c.params);
}

/* `x` would be too large, and is left unused. */
int32_t make_conv_3d(maker *m, int32_t x) {
    ferry_params params = {.size = sizeof params, .activation = pick_activation(m)};
    params.padding = one_in(m, 2) ? FERRY_PADDING_SAME : FERRY_PADDING_VALID;
    int32_t *strides[] = {&params.stride_d, &params.stride_h, &params.stride_w};
    int32_t *dilations[] = {&params.dilation_d, &params.dilation_h, &params.dilation_w};
    bool transposed = m->op == FERRY_OP_CONV_3D_TRANSPOSE;
    ferry_shape large = FERRY_SHAPE(pick(m, 1, 2), 0, 0, 0, 0);
    ferry_shape small = large;
    ferry_shape taps = large;
    for (int32_t axis = 1; axis <= 3; axis++) {
        int32_t stride = *strides[axis - 1] = pick(m, 1, 3);
        *dilations[axis - 1] = one_in(m, 4) ? 2 : 1;
        taps.dims[axis - 1] = pick(m, 1, 3);
        int32_t extent = (taps.dims[axis - 1] - 1) * *dilations[axis - 1] + 1;
        large.dims[axis] = extent + pick(m, 0, 4);
        small.dims[axis] =
            (large.dims[axis] - (params.padding == FERRY_PADDING_SAME ? 1 : extent)) / stride + 1;
    }
    large.dims[4] = taps.dims[3] = pick(m, 1, 5);
    small.dims[4] = taps.dims[4] = pick(m, 1, 5);
    x = add_activation(m, transposed ? small : large);
    int32_t filter = add_floats(m, taps, -0.3, 0.3);
    int32_t bias = one_in(m, 3) ? FERRY_NO_TENSOR
                                : add_floats(m, FERRY_SHAPE(taps.dims[transposed ? 3 : 4]), -1, 1);
    if (transposed)
        return apply(m, FERRY_LIST(add_vector(m, large.dims, 5), filter, x, bias), &params);
    return apply(m, FERRY_LIST(x, filter, bias), &params);
}
