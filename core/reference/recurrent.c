/* The plain RNN, SVDF and the GRU. */
#include "reference/sequence.h"

static void load_bias(const kernel_call *call, int32_t position, float *sums, size_t count) {
    for (size_t i = 0; i < count; i++)
        sums[i] = (float)vector_value(call, position, i);
}

ferry_status reference_rnn(const kernel_call *call) {
    sequence s = sequence_of(call);
    operand state = call_input(call, RNN_STATE);
    size_t units = length_of(&call->y, -1);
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
            add_matrix_product(call, RNN_RECURRENT_WEIGHTS, hidden, sums);
            for (size_t i = 0; i < units; i++)
                hidden[i] = (float)activate(sums[i], call->params->activation);
            store_row(&call->y, row, hidden, units);
        }
        store_row(&state, batch, hidden, units);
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
