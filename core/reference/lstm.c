/* The LSTM, with optional coupled gates, peepholes, layer norm and projection. A quantised one is
 * worked out in real numbers, rounded wherever the model stores an integer. */
#include "reference/sequence.h"

#include <string.h>

typedef struct lstm {
    const kernel_call *call;
    operand output_state, cell_state;
    size_t cells, outputs;
    float *input, *auxiliary, *output, *cell;
    float *gates[GATE_COUNT];
} lstm;

static void normalize_gate(const lstm *m, lstm_gate gate) {
    float *values = m->gates[gate];
    double mean = 0;
    double variance = 0;
    for (size_t i = 0; i < m->cells; i++)
        mean += values[i] / (double)m->cells;
    for (size_t i = 0; i < m->cells; i++)
        variance += (values[i] - mean) * (values[i] - mean) / (double)m->cells;
    for (size_t i = 0; i < m->cells; i++)
        values[i] = (float)((values[i] - mean) / sqrt(variance + 1e-8) *
                            vector_value(m->call, LSTM_NORMS + (int32_t)gate, i));
}

/* An integer LSTM holds what goes into a gate's activation with 3 integer bits. */
static double gate_activation(const lstm *m, lstm_gate gate, double value) {
    if (is_quantized(&m->call->x))
        value = clamp(value, -8, 8);
    return gate == GATE_CELL ? activate(value, m->call->params->activation) : logistic(value);
}

static void compute_gate(const lstm *m, lstm_gate gate) {
    const kernel_call *call = m->call;
    int32_t index = (int32_t)gate;
    float *values = m->gates[gate];
    for (size_t i = 0; i < m->cells; i++)
        values[i] = (float)(vector_value(call, lstm_peephole(gate), i) * m->cell[i]);
    add_matrix_product(call, LSTM_INPUT_WEIGHTS + index, m->input, values);
    if (m->auxiliary)
        add_matrix_product(call, LSTM_AUXILIARY_WEIGHTS + index, m->auxiliary, values);
    add_matrix_product(call, LSTM_RECURRENT_WEIGHTS + index, m->output, values);
    if (call_input(call, LSTM_NORMS + index).tensor)
        normalize_gate(m, gate);
    for (size_t i = 0; i < m->cells; i++)
        values[i] =
            (float)gate_activation(m, gate, values[i] + vector_value(call, LSTM_BIASES + index, i));
}

static float clip(double value, float limit) {
    return (float)(limit > 0 ? clamp(value, -limit, limit) : value);
}

static void update_cell(const lstm *m, size_t batch) {
    bool coupled = !call_input(m->call, LSTM_INPUT_WEIGHTS + GATE_INPUT).tensor;
    for (lstm_gate gate = coupled ? GATE_FORGET : GATE_INPUT; gate <= GATE_CELL; gate++)
        compute_gate(m, gate);
    for (size_t i = 0; i < m->cells; i++) {
        double kept = m->gates[GATE_FORGET][i];
        double taken = coupled ? 1 - kept : m->gates[GATE_INPUT][i];
        m->cell[i] =
            clip(kept * m->cell[i] + taken * m->gates[GATE_CELL][i], m->call->params->cell_clip);
    }
    store_row(&m->cell_state, batch, m->cell, m->cells);
    load_row(m->cell, &m->cell_state, batch, m->cells);
}

static float round_hidden(const lstm *m, double value) {
    const ferry_operands *operands = m->call->operands;
    if (!is_quantized(&m->call->x) ||
        operands->op->intermediate_count <= LSTM_HIDDEN_INTERMEDIATE || !operands->intermediates ||
        !operands->intermediates[LSTM_HIDDEN_INTERMEDIATE])
        return (float)value;
    const ferry_quantization *q = &operands->intermediates[LSTM_HIDDEN_INTERMEDIATE]->quantization;
    if (q->count != 1 || !(q->scales[0] > 0))
        return (float)value;
    double zero = q->zero_points[0];
    return (float)(clamp(round(value / q->scales[0]), -128 - zero, 127 - zero) * q->scales[0]);
}

static void update_output(const lstm *m) {
    const kernel_call *call = m->call;
    float *hidden = m->gates[GATE_OUTPUT];
    compute_gate(m, GATE_OUTPUT);
    for (size_t i = 0; i < m->cells; i++)
        hidden[i] = round_hidden(m, hidden[i] * activate(m->cell[i], call->params->activation));
    if (!call_input(call, LSTM_PROJECTION).tensor) {
        memcpy(m->output, hidden, m->cells * sizeof(float));
        return;
    }
    for (size_t i = 0; i < m->outputs; i++)
        m->output[i] = (float)vector_value(call, LSTM_PROJECTION_BIAS, i);
    add_matrix_product(call, LSTM_PROJECTION, hidden, m->output);
    for (size_t i = 0; i < m->outputs; i++)
        m->output[i] = clip(m->output[i], call->params->projection_clip);
}

void run_lstm(const kernel_call *call, sequence s) {
    operand auxiliary = call_input(call, LSTM_AUXILIARY_INPUT);
    lstm m = {.call = call,
              .output_state = call_input(call, LSTM_OUTPUT_STATE),
              .cell_state = call_input(call, LSTM_CELL_STATE),
              .auxiliary = auxiliary.tensor ? scratch_row(call, GATE_COUNT + 3) : NULL,
              .input = scratch_row(call, GATE_COUNT),
              .output = scratch_row(call, GATE_COUNT + 1),
              .cell = scratch_row(call, GATE_COUNT + 2)};
    m.outputs = m.output_state.count / s.batches;
    m.cells = m.cell_state.count / s.batches;
    for (size_t gate = 0; gate < GATE_COUNT; gate++)
        m.gates[gate] = scratch_row(call, gate);
    for (size_t batch = 0; batch < s.batches && goes_on(call); batch++) {
        load_row(m.output, &m.output_state, batch, m.outputs);
        load_row(m.cell, &m.cell_state, batch, m.cells);
        for (size_t time = 0; time < s.times && goes_on(call); time++) {
            size_t row = sequence_row(&s, batch, time);
            load_row(m.input, &call->x, row, s.width);
            if (m.auxiliary)
                load_row(m.auxiliary, &auxiliary, row, length_of(&auxiliary, -1));
            update_cell(&m, batch);
            update_output(&m);
            store_result(call, &s, row, m.output, m.outputs);
            store_row(&m.output_state, batch, m.output, m.outputs);
            load_row(m.output, &m.output_state, batch, m.outputs);
        }
    }
}

ferry_status reference_lstm(const kernel_call *call) {
    run_lstm(call, sequence_of(call));
    return FERRY_OK;
}
