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
