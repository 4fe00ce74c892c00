/* Recurrent cells. For an input of rank 3, the geometry's axis is that of time. */
#include "graph/directions.h"
#include "graph/shapes/rules.h"

static ferry_status require_matrix(inference *in, int32_t position, const char *role, int32_t rows,
                                   int32_t columns) {
    REQUIRE(in, rule_input(in, position), "%s is missing", role);
    FERRY_TRY(require_shape(in, rule_input(in, position), role, FERRY_SHAPE(rows, columns)));
    REQUIRE(in, rows > 0 && columns > 0, "%s is empty", role);
    return require_weights(in, position, role, 0);
}

/* A bias, a state or a vector of weights, which may be absent: float, or with one scale. */
static ferry_status check_values(inference *in, int32_t position, const char *role, size_t count) {
    const ferry_tensor *tensor = rule_input(in, position);
    if (!tensor)
        return FERRY_OK;
    bool scaled = tensor->quantization.count == 1 &&
                  (tensor_kind(tensor) == KIND_QUANTIZED || tensor->type == FERRY_INT32);
    REQUIRE(in, tensor->type == FERRY_FLOAT32 || scaled, "%s must be float32, or have one scale",
            role);
    return require_count(in, tensor, role, count);
}

static ferry_status check_state(inference *in, int32_t position, const char *role, size_t count) {
    const ferry_tensor *state = rule_input(in, position);
    /* GRU alone only reads its state. */
    REQUIRE(in, state->is_variable || in->op->type == FERRY_OP_GRU, "%s is not a variable", role);
    REQUIRE(in, tensor_kind(state) == tensor_kind(in->data), "%s is %s, but the input is %s", role,
            ferry_type_name(state->type), ferry_type_name(in->data->type));
    return check_values(in, position, role, count);
}

/* The input is [batch, width], or a sequence of those. */
static ferry_status check_steps(inference *in, bool sequence, size_t *batch) {
    FERRY_TRY(require_rank(in, in->data, "the input", 2 + sequence, 2 + sequence));
    in->geometry->axis = sequence && !in->params->time_major;
    *batch = (size_t)in->dims[sequence && in->params->time_major];
    return FERRY_OK;
}

/* Only a direction of a bidirectional layer may have an auxiliary input, for each of its steps. */
static ferry_status check_auxiliary(inference *in, int32_t input, int32_t weights, int32_t rows) {
    const ferry_tensor *auxiliary = rule_input(in, input);
    if (!auxiliary)
        return FERRY_OK;
    ferry_shape shape = in->data->shape;
    shape.dims[2] = auxiliary->shape.dims[2];
    FERRY_TRY(require_type(in, auxiliary, "the auxiliary input", FERRY_FLOAT32));
    FERRY_TRY(require_shape(in, auxiliary, "the auxiliary input", shape));
    return require_matrix(in, weights, "an auxiliary matrix", rows, shape.dims[2]);
}

static ferry_status check_gate(inference *in, lstm_gate gate, int32_t cells, int32_t outputs) {
    int32_t width = in->data->shape.dims[in->rank - 1];
    int32_t index = (int32_t)gate;
    FERRY_TRY(
        require_matrix(in, LSTM_INPUT_WEIGHTS + index, "a gate's input matrix", cells, width));
    FERRY_TRY(require_matrix(in, LSTM_RECURRENT_WEIGHTS + index, "a gate's recurrent matrix", cells,
                             outputs));
    FERRY_TRY(check_auxiliary(in, LSTM_AUXILIARY_INPUT, LSTM_AUXILIARY_WEIGHTS + index, cells));
    FERRY_TRY(check_values(in, lstm_peephole(gate), "a gate's peephole", (size_t)cells));
    FERRY_TRY(check_values(in, LSTM_BIASES + index, "a gate's bias", (size_t)cells));
    return check_values(in, LSTM_NORMS + index, "a gate's layer norm", (size_t)cells);
}

static ferry_status check_projection(inference *in, int32_t cells, int32_t outputs) {
    if (!rule_input(in, LSTM_PROJECTION)) {
        REQUIRE(in, cells == outputs, "%d cells need a projection to give %d outputs", cells,
                outputs);
        return FERRY_OK;
    }
    FERRY_TRY(require_matrix(in, LSTM_PROJECTION, "the projection", outputs, cells));
    return check_values(in, LSTM_PROJECTION_BIAS, "the projection's bias", (size_t)outputs);
}

ferry_status infer_lstm(inference *in) {
    const ferry_tensor *recurrent = rule_input(in, LSTM_RECURRENT_WEIGHTS + GATE_OUTPUT);
    size_t batch = 0;
    FERRY_TRY(check_steps(in, in->op->type != FERRY_OP_LSTM, &batch));
    FERRY_TRY(require_rank(in, recurrent, "a gate's recurrent matrix", 2, 2));
    int32_t cells = recurrent->shape.dims[0];
    int32_t outputs = recurrent->shape.dims[1];
    /* Without an input gate of its own, the cell takes in as much as it forgets. */
    lstm_gate first = rule_input(in, LSTM_INPUT_WEIGHTS + GATE_INPUT) ? GATE_INPUT : GATE_FORGET;
    for (lstm_gate gate = first; gate < GATE_COUNT; gate++)
        FERRY_TRY(check_gate(in, gate, cells, outputs));
    FERRY_TRY(check_projection(in, cells, outputs));
    FERRY_TRY(check_state(in, LSTM_OUTPUT_STATE, "the output state", batch * (size_t)outputs));
    FERRY_TRY(check_state(in, LSTM_CELL_STATE, "the cell state", batch * (size_t)cells));
    in->dims[in->rank - 1] = outputs;
    return FERRY_OK;
}

ferry_status infer_rnn(inference *in) {
    const ferry_tensor *weights = rule_input(in, RNN_WEIGHTS);
    size_t batch = 0;
    FERRY_TRY(check_steps(in, in->op->type != FERRY_OP_RNN, &batch));
    FERRY_TRY(require_rank(in, weights, "the input matrix", 2, 2));
    int32_t units = weights->shape.dims[0];
    int32_t width = in->data->shape.dims[in->rank - 1];
    FERRY_TRY(require_matrix(in, RNN_WEIGHTS, "the input matrix", units, width));
    FERRY_TRY(require_matrix(in, RNN_RECURRENT_WEIGHTS, "the recurrent matrix", units, units));
    FERRY_TRY(check_auxiliary(in, RNN_AUXILIARY_INPUT, RNN_AUXILIARY_WEIGHTS, units));
    FERRY_TRY(check_values(in, RNN_BIAS, "the bias", (size_t)units));
    in->dims[in->rank - 1] = units;
    return check_state(in, RNN_STATE, "the state", batch * (size_t)units);
}

ferry_status infer_bidirectional(inference *in) {
    ferry_tensor *const *outputs = in->operands->outputs;
    bool merges = in->params->merge_outputs;
    REQUIRE(in, in->op->output_count == 2 - merges, "it must have %d outputs", 2 - merges);
    ferry_shape shapes[2];
    for (int32_t side = 0; side < 2; side++) {
        direction one;
        direction_take(&one, in->operands, side);
        inference part = *in;
        part.operands = &one.operands;
        part.op = &one.op;
        part.data = one.inputs[0];
        output_shape(&part, &part.data->shape);
        FERRY_TRY(require_type(in, part.data, "the input", FERRY_FLOAT32));
        FERRY_TRY(require_type(in, outputs[side && !merges], "the output", FERRY_FLOAT32));
        FERRY_TRY(in->op->type == FERRY_OP_BIDIRECTIONAL_SEQUENCE_LSTM ? infer_lstm(&part)
                                                                       : infer_rnn(&part));
        FERRY_TRY(output_narrow(&part, &shapes[side]));
        REQUIRE(in, part.dims[0] == in->dims[0] && part.dims[1] == in->dims[1],
                "its two inputs differ in their batch or their length");
    }
    in->dims[2] = (int64_t)shapes[0].dims[2] + shapes[1].dims[2];
    for (int32_t side = 0; !merges && side < 2; side++)
        outputs[side]->shape = shapes[side];
    in->outputs_shaped = !merges;
    return FERRY_OK;
}

ferry_status infer_svdf(inference *in) {
    const ferry_tensor *time = rule_input(in, SVDF_TIME_WEIGHTS);
    size_t batch = 0;
    FERRY_TRY(check_steps(in, false, &batch));
    FERRY_TRY(require_rank(in, time, "the time matrix", 2, 2));
    int32_t filters = time->shape.dims[0];
    int32_t rank = in->params->rank;
    size_t memory = ferry_tensor_elements(time);
    REQUIRE(in, memory > 0, "the time matrix is empty");
    REQUIRE(in, rank > 0 && filters % rank == 0, "%d filters do not divide by the rank, %d",
            filters, rank);
    FERRY_TRY(require_matrix(in, SVDF_FEATURE_WEIGHTS, "the feature matrix", filters,
                             in->data->shape.dims[1]));
    FERRY_TRY(check_values(in, SVDF_TIME_WEIGHTS, "the time matrix", memory));
    in->dims[1] = filters / rank;
    FERRY_TRY(check_values(in, SVDF_BIAS, "the bias", (size_t)in->dims[1]));
    return check_state(in, SVDF_STATE, "the state", batch * memory);
}

ferry_status infer_gru(inference *in) {
    const ferry_tensor *state = rule_input(in, GRU_STATE);
    FERRY_TRY(require_rank(in, in->data, "the input", 3, 3));
    FERRY_TRY(require_rank(in, rule_input(in, GRU_FIRST_WEIGHTS), "a matrix", 2, 2));
    int32_t gates = rule_input(in, GRU_FIRST_WEIGHTS)->shape.dims[0];
    int32_t units = gates / 3;
    REQUIRE(in, gates % 3 == 0, "%d rows do not make three gates", gates);
    int32_t for_input = gru_input_weights(in->operands->inputs);
    int32_t for_state = GRU_FIRST_WEIGHTS + GRU_SECOND_WEIGHTS - for_input;
    FERRY_TRY(require_matrix(in, for_input, "the input matrix", gates, in->data->shape.dims[2]));
    FERRY_TRY(require_matrix(in, for_state, "the recurrent matrix", gates, units));
    FERRY_TRY(check_values(in, for_input + 1, "the input bias", (size_t)gates));
    FERRY_TRY(check_values(in, for_state + 1, "the recurrent bias", (size_t)gates));
    /* Files put time first without saying so; the state's size shows which axis is the batch. */
    bool batch_first = !in->params->time_major &&
                       ferry_tensor_elements(state) == (size_t)in->dims[0] * (size_t)units;
    FERRY_TRY(
        check_state(in, GRU_STATE, "the state", (size_t)in->dims[!batch_first] * (size_t)units));
    in->geometry->axis = batch_first;
    if (!in->params->return_sequences)
        in->dims[batch_first] = 1;
    in->dims[2] = units;
    return FERRY_OK;
}
