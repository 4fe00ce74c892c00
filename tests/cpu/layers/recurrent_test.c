#include "graph/recurrent.h"
#include "harness.h"

static int32_t add_state(graph *g, int32_t batch, int32_t units) {
    ferry_tensor state = {sizeof state, "state", .shape = FERRY_SHAPE(batch, units),
                          .is_variable = true};
    return ferry_builder_tensor(g->builder, &state);
}

/* With no time steps, the input of a single cell. */
static int32_t add_sequence(graph *g, int32_t batch, int32_t times, int32_t width,
                            bool time_major) {
    if (times == 0)
        return add_input(g, FERRY_SHAPE(batch, width));
    return add_input(g, FERRY_SHAPE(time_major ? times : batch, time_major ? batch : times, width));
}

TEST_LOOP(every_kind_of_lstm_matches_the_reference, 32) {
    graph g = begin_graph(iteration);
    bool coupled = iteration & 1, peepholes = iteration & 2, norms = iteration & 4;
    bool projects = iteration & 8, time_major = between(&g, 0, 1);
    int32_t batch = between(&g, 1, 40) / 8 * 9 + 1, times = between(&g, 0, 5);
    int32_t width = between(&g, 1, 20), cells = between(&g, 8, 21);
    int32_t outputs = projects ? between(&g, 1, 12) : cells, inputs[LSTM_INPUT_COUNT + 1];
    for (size_t i = 0; i < COUNT(inputs); i++)
        inputs[i] = FERRY_NO_TENSOR;
    inputs[0] = add_sequence(&g, batch, times, width, time_major);
    for (lstm_gate gate = coupled ? GATE_FORGET : GATE_INPUT; gate < GATE_COUNT; gate++) {
        inputs[LSTM_INPUT_WEIGHTS + gate] = add_weights(&g, FERRY_SHAPE(cells, width));
        inputs[LSTM_RECURRENT_WEIGHTS + gate] = add_weights(&g, FERRY_SHAPE(cells, outputs));
        inputs[LSTM_BIASES + gate] = add_weights(&g, FERRY_SHAPE(cells));
        if (peepholes)
            inputs[lstm_peephole(gate)] = add_weights(&g, FERRY_SHAPE(cells));
        if (norms)
            inputs[LSTM_NORMS + gate] = add_weights(&g, FERRY_SHAPE(cells));
    }
    if (projects) {
        inputs[LSTM_PROJECTION] = add_weights(&g, FERRY_SHAPE(outputs, cells));
        inputs[LSTM_PROJECTION_BIAS] = add_weights(&g, FERRY_SHAPE(outputs));
    }
    inputs[LSTM_OUTPUT_STATE] = add_state(&g, batch, outputs);
    inputs[LSTM_CELL_STATE] = add_state(&g, batch, cells);
    float clip = iteration & 16 ? 0.4F : 0;
    const ferry_params *params =
        FERRY_PARAMS(.activation = iteration % 5 ? FERRY_ACTIVATION_TANH : FERRY_ACTIVATION_RELU6,
                     .cell_clip = clip, .projection_clip = clip, .time_major = time_major);
    check_graph(&g,
                ferry_builder_apply(g.builder,
                                    times ? FERRY_OP_UNIDIRECTIONAL_SEQUENCE_LSTM : FERRY_OP_LSTM,
                                    inputs, LSTM_INPUT_COUNT, params),
                "lstm");
}

TEST_LOOP(rnns_match_the_reference, 8) {
    graph g = begin_graph(iteration);
    int32_t batch = 1 + iteration / 4 * 30, times = iteration % 4 * 2, units = between(&g, 1, 30);
    bool time_major = iteration % 2;
    int32_t inputs[] = {add_sequence(&g, batch, times, 11, time_major),
                        add_weights(&g, FERRY_SHAPE(units, 11)),
                        add_weights(&g, FERRY_SHAPE(units, units)),
                        add_weights(&g, FERRY_SHAPE(units)), add_state(&g, batch, units)};
    const ferry_params *params =
        FERRY_PARAMS(.activation = iteration % 3 ? FERRY_ACTIVATION_TANH : FERRY_ACTIVATION_RELU,
                     .time_major = time_major);
    check_graph(&g,
                ferry_builder_apply(g.builder,
                                    times ? FERRY_OP_UNIDIRECTIONAL_SEQUENCE_RNN : FERRY_OP_RNN,
                                    inputs, COUNT(inputs), params),
                "rnn");
}

static int32_t add_steps(graph *g, ferry_type type, ferry_shape shape, float scale, int32_t zero,
                         bool is_state) {
    ferry_tensor like = {sizeof like, "", type, .shape = shape, .is_variable = is_state};
    int8_t *bytes = test_allocate(ferry_tensor_bytes(&like));
    for (size_t i = 0; i < ferry_tensor_elements(&like); i++)
        bytes[i * ferry_type_bits(type) / 8] = (int8_t)between(g, -127, 127);
    int32_t id = is_state ? ferry_builder_tensor(g->builder, &like)
                          : ferry_builder_constant(g->builder, "", type, shape, bytes);
    ferry_builder_quantize(g->builder, id, (ferry_quantization){1, 0, &scale, &zero});
    return id;
}

TEST_LOOP(svdfs_match_the_reference, 12) {
    graph g = begin_graph(iteration);
    int32_t batch = between(&g, 1, 3), width = between(&g, 1, 50), units = between(&g, 1, 9);
    int32_t rank = between(&g, 1, 3), filters = rank * units, memory = between(&g, 1, 20);
    ferry_shape shapes[] = {FERRY_SHAPE(batch, width), FERRY_SHAPE(filters, width),
                            FERRY_SHAPE(filters, memory), FERRY_SHAPE(units),
                            FERRY_SHAPE(batch, filters * memory)};
    const ferry_params *params = FERRY_PARAMS(.rank = rank, .activation = FERRY_ACTIVATION_RELU);
    if (iteration % 3 == 0) {
        int32_t inputs[] = {add_input(&g, shapes[0]), add_weights(&g, shapes[1]),
                            add_weights(&g, shapes[2]), add_weights(&g, shapes[3]),
                            add_state(&g, batch, filters * memory)};
        check_graph(&g, ferry_builder_apply(g.builder, FERRY_OP_SVDF, inputs, 5, params), "svdf");
        return;
    }
    ferry_type held = iteration % 3 == 1 ? FERRY_INT8 : FERRY_INT16;
    int32_t inputs[] = {add_typed_input(&g, FERRY_INT8, shapes[0]),
                        add_steps(&g, FERRY_INT8, shapes[1], 0.002F, 0, false),
                        add_steps(&g, held, shapes[2], 0.003F, 0, false),
                        add_steps(&g, FERRY_INT32, shapes[3], 0.001F, 0, false),
                        add_steps(&g, held, shapes[4], 0.03F, held == FERRY_INT8 ? 5 : 0, true)};
    int32_t y = ferry_builder_apply(g.builder, FERRY_OP_SVDF, inputs, 5, params);
    ferry_builder_quantize(g.builder, y,
                           (ferry_quantization){1, 0, &(float){0.04F}, &(int32_t){-9}});
    check_graph(&g, y, "svdf");
}

TEST_LOOP(dynamic_range_svdfs_match_the_reference, 12) {
    graph g = begin_graph(iteration);
    int32_t batch = between(&g, 1, 3), width = between(&g, 1, 90), units = between(&g, 1, 9);
    int32_t rank = between(&g, 1, 3), filters = rank * units, memory = between(&g, 1, 20);
    ferry_shape features = FERRY_SHAPE(filters, width), times = FERRY_SHAPE(filters, memory);
    ferry_type bytes = iteration & 1 ? FERRY_UINT8 : FERRY_INT8;
    int32_t inputs[] = {add_input(&g, FERRY_SHAPE(batch, width)),
                        iteration % 3 == 1 ? add_weights(&g, features)
                                           : add_steps(&g, bytes, features, 0.004F, 0, false),
                        iteration % 3 == 2 ? add_weights(&g, times)
                                           : add_steps(&g, bytes, times, 0.003F, 0, false),
                        iteration & 2 ? add_weights(&g, FERRY_SHAPE(units)) : FERRY_NO_TENSOR,
                        add_state(&g, batch, filters * memory)};
    float scales[27];
    for (size_t i = 0; i < COUNT(scales); i++)
        scales[i] = 0.001F * (float)between(&g, 1, 9);
    if (iteration % 3 != 1 && iteration >= 6)
        ferry_builder_quantize(
            g.builder, inputs[1],
            (ferry_quantization){filters, 0, scales, (int32_t[COUNT(scales)]){0}});
    const ferry_params *params =
        FERRY_PARAMS(.rank = rank,
                     .activation = iteration & 4 ? FERRY_ACTIVATION_RELU6 : FERRY_ACTIVATION_NONE);
    check_graph(&g, ferry_builder_apply(g.builder, FERRY_OP_SVDF, inputs, 5, params), "svdf");
}

/* A batch of 37 takes its inputs three time steps at once. */
TEST_LOOP(grus_match_the_reference, 32) {
    graph g = begin_graph(iteration);
    bool time_major = iteration & 1, sequences = iteration & 2, swaps = iteration & 4;
    int32_t batch = iteration & 8 ? 37 : between(&g, 1, 2), times = between(&g, 1, 8);
    int32_t units = between(&g, 1, 40), width = iteration % 5 ? between(&g, 1, 20) : units;
    int32_t inputs[] = {add_sequence(&g, batch, times, width, time_major),
                        add_weights(&g, FERRY_SHAPE(3 * units, swaps ? units : width)),
                        iteration % 3 ? add_weights(&g, FERRY_SHAPE(3 * units)) : FERRY_NO_TENSOR,
                        add_weights(&g, FERRY_SHAPE(3 * units, swaps ? width : units)),
                        iteration % 7 ? add_weights(&g, FERRY_SHAPE(3 * units)) : FERRY_NO_TENSOR,
                        (iteration & 16 ? add_input : add_weights)(&g, FERRY_SHAPE(batch, units))};
    const ferry_params *params =
        FERRY_PARAMS(.time_major = time_major, .return_sequences = sequences);
    check_graph(&g, ferry_builder_apply(g.builder, FERRY_OP_GRU, inputs, COUNT(inputs), params),
                "gru");
}
