/* The plain RNN, bidirectional layers, SVDF and the GRU. */
#include "graph/directions.h"
#include "reference/sequence.h"

static void load_bias(const kernel_call *call, int32_t position, float *sums, size_t count) {
    for (size_t i = 0; i < count; i++)
        sums[i] = (float)vector_value(call, position, i);
}

static void run_rnn(const kernel_call *call, sequence s) {
    operand state = call_input(call, RNN_STATE);
    operand auxiliary = call_input(call, RNN_AUXILIARY_INPUT);
    size_t units = state.count / s.batches;
    float *input = scratch_row(call, 0);
    float *hidden = scratch_row(call, 1);
    float *sums = scratch_row(call, 2);
    for (size_t batch = 0; batch < s.batches && goes_on(call); batch++) {
        load_row(hidden, &state, batch, units);
        for (size_t time = 0; time < s.times && goes_on(call); time++) {
            size_t row = sequence_row(&s, batch, time);
            load_row(input, &call->x, row, s.width);
            load_bias(call, RNN_BIAS, sums, units);
            add_matrix_product(call, RNN_WEIGHTS, input, sums);
            if (auxiliary.tensor) {
                load_row(input, &auxiliary, row, length_of(&auxiliary, -1));
                add_matrix_product(call, RNN_AUXILIARY_WEIGHTS, input, sums);
            }
            add_matrix_product(call, RNN_RECURRENT_WEIGHTS, hidden, sums);
            for (size_t i = 0; i < units; i++)
                hidden[i] = (float)activate(sums[i], call->params->activation);
            store_result(call, &s, row, hidden, units);
        }
        store_row(&state, batch, hidden, units);
    }
}

ferry_status reference_rnn(const kernel_call *call) {
    run_rnn(call, sequence_of(call));
    return FERRY_OK;
}

ferry_status reference_bidirectional(const kernel_call *call) {
    bool is_lstm = call->type == FERRY_OP_BIDIRECTIONAL_SEQUENCE_LSTM;
    bool merges = call->params->merge_outputs;
    size_t filled = 0;
    for (int32_t side = 0; side < 2; side++) {
        direction one;
        direction_take(&one, call->operands, side);
        kernel_call part = *call;
        part.operands = &one.operands;
        part.x = call_input(&part, 0);
        part.y = operand_output(call->operands, side && !merges);
        sequence s = sequence_of(&part);
        s.is_backward = side;
        s.output_before = merges ? filled : 0;
        (is_lstm ? run_lstm : run_rnn)(&part, s);
        filled = call_input(&part, is_lstm ? LSTM_OUTPUT_STATE : RNN_STATE).count / s.batches;
    }
    return FERRY_OK;
}

/* Each filter remembers its last responses, the oldest first, and weighs them. */
ferry_status reference_svdf(const kernel_call *call) {
    sequence s = sequence_of(call);
    operand state = call_input(call, SVDF_STATE);
    operand weights = weights_input(call, SVDF_TIME_WEIGHTS, !is_quantized(&call->x));
    size_t filters = length_of(&weights, 0);
    size_t memory = length_of(&weights, 1);
    size_t units = length_of(&call->y, 1);
    size_t taps = filters / units * memory;
    float *input = scratch_row(call, 0);
    float *responses = scratch_row(call, 1);
    for (size_t batch = 0; batch < s.batches && goes_on(call); batch++) {
        load_row(input, &call->x, batch, s.width);
        for (size_t filter = 0; filter < filters; filter++)
            responses[filter] = 0;
        add_matrix_product(call, SVDF_FEATURE_WEIGHTS, input, responses);
        for (size_t filter = 0; filter < filters; filter++) {
            size_t oldest = (batch * filters + filter) * memory;
            copy_elements(&state, oldest, &state, oldest + 1, memory - 1);
            set_real(&state, oldest + memory - 1, responses[filter]);
        }
        for (size_t unit = 0; unit < units; unit++) {
            size_t index = batch * units + unit;
            double sum =
                dot((line){&state, index * taps, 1}, (line){&weights, unit * taps, 1}, taps);
            sum = sum * state.scale * weights.scale + vector_value(call, SVDF_BIAS, unit);
            /* LiteRT's integer kernel leaves the activation to the output's range. */
            set_real(&call->y, index,
                     is_quantized(&call->y) ? sum : activate(sum, call->params->activation));
        }
    }
    return FERRY_OK;
}

/* The gates come in the order update, reset, candidate, and the reset acts after the recurrent
 * product. The state is only where each run starts. */
ferry_status reference_gru(const kernel_call *call) {
    sequence s = sequence_of(call);
    operand state = call_input(call, GRU_STATE);
    int32_t for_input = gru_input_weights(call->operands->inputs);
    int32_t for_state = GRU_FIRST_WEIGHTS + GRU_SECOND_WEIGHTS - for_input;
    size_t units = length_of(&call->y, -1);
    float *input = scratch_row(call, 0);
    float *hidden = scratch_row(call, 1);
    float *fed = scratch_row(call, 2);
    float *recalled = scratch_row(call, 3);
    for (size_t batch = 0; batch < s.batches && goes_on(call); batch++) {
        load_row(hidden, &state, batch, units);
        for (size_t time = 0; time < s.times && goes_on(call); time++) {
            size_t row = sequence_row(&s, batch, time);
            load_row(input, &call->x, row, s.width);
            load_bias(call, for_input + 1, fed, 3 * units);
            load_bias(call, for_state + 1, recalled, 3 * units);
            add_matrix_product(call, for_input, input, fed);
            add_matrix_product(call, for_state, hidden, recalled);
            for (size_t i = 0; i < units; i++) {
                double kept = logistic(fed[i] + recalled[i]);
                double reset = logistic(fed[units + i] + recalled[units + i]);
                double candidate = tanh(fed[2 * units + i] + reset * recalled[2 * units + i]);
                hidden[i] = (float)(kept * hidden[i] + (1 - kept) * candidate);
            }
            if (call->params->return_sequences)
                store_row(&call->y, row, hidden, units);
        }
        if (!call->params->return_sequences)
            store_row(&call->y, batch, hidden, units);
    }
    return FERRY_OK;
}
