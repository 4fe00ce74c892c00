/* The recurrent operators as their equations, which core/reference defines. A sequence is
 * [batch, time, width] here. */
#include "graph/directions.h"
#include "graph/elements.h"
#include "unroll/trace.h"

/* One direction of a layer. */
typedef struct cell {
    trace *t;
    const ferry_params *params;
    term *inputs[DIRECTION_INPUTS];
    int32_t batch, times;
    bool is_time_major, is_backward;
} cell;

bool is_recurrent(ferry_operator_type type) {
    return type == FERRY_OP_LSTM || type == FERRY_OP_UNIDIRECTIONAL_SEQUENCE_LSTM ||
           type == FERRY_OP_RNN || type == FERRY_OP_UNIDIRECTIONAL_SEQUENCE_RNN ||
           type == FERRY_OP_BIDIRECTIONAL_SEQUENCE_LSTM ||
           type == FERRY_OP_BIDIRECTIONAL_SEQUENCE_RNN || type == FERRY_OP_GRU ||
           type == FERRY_OP_SVDF;
}

static int32_t last_length(const term *x) {
    return x->tensor.shape.rank ? x->tensor.shape.dims[x->tensor.shape.rank - 1] : 0;
}

static term *swap_time(const cell *c, term *x) {
    const int32_t *dims = x->tensor.shape.dims;
    if (dims[0] == 1 || dims[1] == 1)
        return trace_reshape(c->t, x, FERRY_SHAPE(dims[1], dims[0], dims[2]));
    return APPLY(c->t, TRANSPOSE, x, trace_integers(c->t, FERRY_LIST(1, 0, 2)));
}

static term *as_sequence(const cell *c, term *x) {
    return c->is_time_major
               ? swap_time(c, x)
               : trace_reshape(c->t, x, FERRY_SHAPE(c->batch, c->times, last_length(x)));
}

static term *zeros(const cell *c, ferry_shape shape) {
    return APPLY(c->t, FILL, trace_integers(c->t, shape.dims, shape.rank),
                 trace_real_scalar(c->t, 0));
}

/* NULL if it is absent. */
static term *vector(const cell *c, int32_t position) {
    term *x = c->inputs[position];
    return x ? trace_reshape(c->t, x, FERRY_SHAPE((int32_t)ferry_tensor_elements(&x->tensor)))
             : NULL;
}

static term *product(const cell *c, term *x, term *matrix, term *bias) {
    return trace_apply(c->t, FERRY_OP_FULLY_CONNECTED, TERMS(x, matrix, bias),
                       FERRY_PARAMS(.keep_dims = x->tensor.shape.rank > 2));
}

static term *plus(const cell *c, term *a, term *b) {
    return a && b ? APPLY(c->t, ADD, a, b) : a ? a : b;
}

static term *times(const cell *c, term *a, term *b) {
    return a && b ? APPLY(c->t, MUL, a, b) : NULL;
}

static term *activate(const cell *c, term *x) {
    static const ferry_operator_type types[] = {[FERRY_ACTIVATION_RELU] = FERRY_OP_RELU,
                                                [FERRY_ACTIVATION_RELU_N1_TO_1] =
                                                    FERRY_OP_RELU_N1_TO_1,
                                                [FERRY_ACTIVATION_RELU6] = FERRY_OP_RELU6,
                                                [FERRY_ACTIVATION_TANH] = FERRY_OP_TANH};
    const ferry_activation activation = c->params->activation;
    return activation == FERRY_ACTIVATION_NONE ? x
                                               : trace_apply(c->t, types[activation], &x, 1, NULL);
}

static term *clip(const cell *c, term *x, float limit) {
    if (!(limit > 0))
        return x;
    return APPLY(c->t, MAXIMUM, APPLY(c->t, MINIMUM, x, trace_real_scalar(c->t, limit)),
                 trace_real_scalar(c->t, -limit));
}

/* The outputs follow each other; the last axis of `x` is cut into `count` parts. */
static term *split(const cell *c, term *x, int32_t count) {
    return trace_apply(c->t, FERRY_OP_SPLIT, TERMS(trace_scalar(c->t, FERRY_INT32, 1), x),
                       FERRY_PARAMS(.count = count));
}

static int32_t time_of(const cell *c, int32_t turn) {
    return c->is_backward ? c->times - 1 - turn : turn;
}

static term *row_of(const cell *c, term *sequence, int32_t turn) {
    return trace_reshape(c->t, trace_slice(c->t, sequence, 1, time_of(c, turn), 1),
                         FERRY_SHAPE(c->batch, last_length(sequence)));
}

/* A sequence on its way through a matrix; or with no matrix left, through it already. */
typedef struct feed {
    term *rows, *matrix, *bias;
} feed;

static feed feed_of(const cell *c, int32_t position, term *matrix, term *bias) {
    term *rows = c->inputs[position] ? as_sequence(c, c->inputs[position]) : NULL;
    return rows && c->t->lifts ? (feed){product(c, rows, matrix, bias)}
                               : (feed){rows, matrix, bias};
}

/* NULL if the input is absent. */
static term *fed_row(const cell *c, feed from, int32_t turn) {
    term *row = from.rows ? row_of(c, from.rows, turn) : NULL;
    return row && from.matrix ? product(c, row, from.matrix, from.bias) : row;
}

static void keep_row(const cell *c, term **rows, int32_t turn, term *row) {
    rows[time_of(c, turn)] = trace_reshape(c->t, row, FERRY_SHAPE(c->batch, 1, last_length(row)));
}

/* The matrices or the biases of an LSTM's gates, one below the other. */
static term *stack_gates(const cell *c, int32_t position, lstm_gate first, int32_t cells) {
    term *parts[GATE_COUNT];
    for (int32_t gate = (int32_t)first; gate < GATE_COUNT; gate++) {
        term *part =
            position == LSTM_BIASES ? vector(c, position + gate) : c->inputs[position + gate];
        parts[gate] = part ? part : zeros(c, FERRY_SHAPE(cells));
    }
    return trace_join(c->t, parts + first, GATE_COUNT - (int32_t)first, 0);
}

static term *normalize(const cell *c, term *x) {
    trace *t = c->t;
    term *axis = trace_integers(t, FERRY_LIST(1));
    const ferry_params *keeps = FERRY_PARAMS(.keep_dims = true);
    term *centred = APPLY(t, SUB, x, trace_apply(t, FERRY_OP_MEAN, TERMS(x, axis), keeps));
    term *variance = trace_apply(t, FERRY_OP_MEAN, TERMS(APPLY(t, SQUARE, centred), axis), keeps);
    return APPLY(t, MUL, centred,
                 APPLY(t, RSQRT, APPLY(t, ADD, variance, trace_real_scalar(t, 1e-8F))));
}

static term *lstm_gate_of(const cell *c, lstm_gate gate, term *sum, term *state, bool adds_bias) {
    term *scale = vector(c, LSTM_NORMS + (int32_t)gate);
    sum = plus(c, sum, times(c, state, vector(c, lstm_peephole(gate))));
    sum = scale ? times(c, normalize(c, sum), scale) : sum;
    sum = plus(c, sum, adds_bias ? vector(c, LSTM_BIASES + (int32_t)gate) : NULL);
    return gate == GATE_CELL ? activate(c, sum) : APPLY(c->t, LOGISTIC, sum);
}

static void trace_lstm(const cell *c, term **rows) {
    trace *t = c->t;
    const lstm_gate first = c->inputs[LSTM_INPUT_WEIGHTS] ? GATE_INPUT : GATE_FORGET;
    const int32_t *sides = c->inputs[LSTM_RECURRENT_WEIGHTS + GATE_OUTPUT]->tensor.shape.dims;
    bool has_norm = false;
    for (int32_t gate = 0; gate < GATE_COUNT; gate++)
        has_norm |= c->inputs[LSTM_NORMS + gate] != NULL;
    const feed input = feed_of(c, 0, stack_gates(c, LSTM_INPUT_WEIGHTS, first, 0),
                               has_norm ? NULL : stack_gates(c, LSTM_BIASES, first, sides[0]));
    feed auxiliary = {0};
    if (c->inputs[LSTM_AUXILIARY_INPUT])
        auxiliary = feed_of(c, LSTM_AUXILIARY_INPUT,
                            stack_gates(c, LSTM_AUXILIARY_WEIGHTS, first, 0), NULL);
    term *recurrent = stack_gates(c, LSTM_RECURRENT_WEIGHTS, first, 0);
    term *output = NULL, *state = NULL; /* while they are zero */
    for (int32_t turn = 0; turn < c->times; turn++) {
        term *sum = fed_row(c, input, turn);
        sum = plus(c, sum, fed_row(c, auxiliary, turn));
        sum = plus(c, sum, output ? product(c, output, recurrent, NULL) : NULL);
        term *sums = split(c, sum, GATE_COUNT - (int32_t)first), *gates[GATE_COUNT] = {0};
        if (!trace_ok(t))
            return;
        for (lstm_gate gate = first; gate < GATE_OUTPUT; gate++)
            gates[gate] = lstm_gate_of(c, gate, &sums[gate - first], state, has_norm);
        if (first != GATE_INPUT)
            gates[GATE_INPUT] = APPLY(t, SUB, trace_real_scalar(t, 1), gates[GATE_FORGET]);
        state = plus(c, times(c, gates[GATE_FORGET], state),
                     APPLY(t, MUL, gates[GATE_INPUT], gates[GATE_CELL]));
        state = clip(c, state, c->params->cell_clip);
        output =
            APPLY(t, MUL, lstm_gate_of(c, GATE_OUTPUT, &sums[GATE_OUTPUT - first], state, has_norm),
                  activate(c, state));
        if (c->inputs[LSTM_PROJECTION])
            output = clip(
                c, product(c, output, c->inputs[LSTM_PROJECTION], vector(c, LSTM_PROJECTION_BIAS)),
                c->params->projection_clip);
        keep_row(c, rows, turn, output);
    }
}

static void trace_rnn(const cell *c, term **rows) {
    const feed input = feed_of(c, 0, c->inputs[RNN_WEIGHTS], vector(c, RNN_BIAS));
    const feed auxiliary = feed_of(c, RNN_AUXILIARY_INPUT, c->inputs[RNN_AUXILIARY_WEIGHTS], NULL);
    term *state = NULL;
    for (int32_t turn = 0; turn < c->times && trace_ok(c->t); turn++) {
        term *recalled = state ? product(c, state, c->inputs[RNN_RECURRENT_WEIGHTS], NULL) : NULL;
        term *sum = plus(c, fed_row(c, input, turn), recalled);
        state = activate(c, plus(c, sum, fed_row(c, auxiliary, turn)));
        keep_row(c, rows, turn, state);
    }
}

static void trace_gru(const cell *c, int32_t for_input, term **rows) {
    trace *t = c->t;
    const int32_t for_state = GRU_FIRST_WEIGHTS + GRU_SECOND_WEIGHTS - for_input;
    const ferry_shape shape = FERRY_SHAPE(c->batch, last_length(c->inputs[for_state]));
    const feed input = feed_of(c, 0, c->inputs[for_input], vector(c, for_input + 1));
    term *state = c->inputs[GRU_STATE]->tensor.is_variable
                      ? zeros(c, shape)
                      : trace_reshape(t, c->inputs[GRU_STATE], shape);
    for (int32_t turn = 0; turn < c->times; turn++) {
        term *x = split(c, fed_row(c, input, turn), 3);
        term *h = split(c, product(c, state, c->inputs[for_state], vector(c, for_state + 1)), 3);
        if (!trace_ok(t))
            return;
        term *kept = APPLY(t, LOGISTIC, plus(c, &x[0], &h[0]));
        term *reset = APPLY(t, LOGISTIC, plus(c, &x[1], &h[1]));
        term *candidate = APPLY(t, TANH, plus(c, &x[2], times(c, reset, &h[2])));
        state = plus(c, candidate, times(c, kept, APPLY(t, SUB, state, candidate)));
        keep_row(c, rows, turn, state);
    }
}

/* From a state of zeros, only the newest response counts. */
static void trace_svdf(const cell *c, term **rows) {
    trace *t = c->t;
    term *weights = c->inputs[SVDF_TIME_WEIGHTS];
    const int32_t filters = weights->tensor.shape.dims[0], rank = c->params->rank;
    term *newest = trace_reshape(t, trace_slice(t, weights, 1, last_length(weights) - 1, 1),
                                 FERRY_SHAPE(filters));
    term *terms = times(c, product(c, c->inputs[0], c->inputs[SVDF_FEATURE_WEIGHTS], NULL), newest);
    term *sums = APPLY(t, SUM, trace_reshape(t, terms, FERRY_SHAPE(c->batch, filters / rank, rank)),
                       trace_integers(t, FERRY_LIST(2)));
    keep_row(c, rows, 0, activate(c, plus(c, sums, vector(c, SVDF_BIAS))));
}

/* Finds each term again by the tensor that it starts with. */
static void take_inputs(cell *c, step at, bool is_paired) {
    enum { MOST_INPUTS = 48 };
    const ferry_tensor *tensors[MOST_INPUTS] = {0};
    direction one;
    for (int32_t i = 0; i < at.op->input_count && i < MOST_INPUTS; i++)
        tensors[i] = at.inputs[i] ? &at.inputs[i]->tensor : NULL;
    if (is_paired)
        direction_take(&one, &(ferry_operands){.op = at.op, .inputs = tensors}, c->is_backward);
    for (int32_t i = 0; i < DIRECTION_INPUTS; i++)
        c->inputs[i] = (term *)(is_paired ? one.inputs[i] : tensors[i]);
}

static term *trace_direction(cell *c, ferry_operator_type type) {
    term **rows = TRACE_NEW(c->t, term *, c->times);
    if (!rows)
        return &c->t->nothing;
    if (type == FERRY_OP_GRU) {
        const ferry_tensor *both[] = {&c->inputs[0]->tensor, &c->inputs[GRU_FIRST_WEIGHTS]->tensor};
        trace_gru(c, gru_input_weights(both), rows);
    } else if (type == FERRY_OP_SVDF) {
        trace_svdf(c, rows);
    } else if (type == FERRY_OP_RNN || type == FERRY_OP_UNIDIRECTIONAL_SEQUENCE_RNN ||
               type == FERRY_OP_BIDIRECTIONAL_SEQUENCE_RNN) {
        trace_rnn(c, rows);
    } else {
        trace_lstm(c, rows);
    }
    if (!trace_ok(c->t))
        return &c->t->nothing;
    bool only_last = type == FERRY_OP_GRU && !c->params->return_sequences;
    term *result = only_last ? rows[c->times - 1] : trace_join(c->t, rows, c->times, 1);
    return c->is_time_major ? swap_time(c, result) : result;
}

/* A try sees the file's narrow weights, which become float32 before the operator trains. */
static bool can_take(trace *t, step at) {
    for (int32_t i = 0; i < at.op->input_count; i++) {
        const term *x = at.inputs[i];
        if (x && x->tensor.type != FERRY_FLOAT32 && x->tensor.data && !t->what)
            at.inputs[i] = new_term(t, &(ferry_tensor){sizeof x->tensor, .shape = x->tensor.shape});
        else if (x && (x->tensor.type != FERRY_FLOAT32 || ferry_tensor_elements(&x->tensor) == 0))
            trace_refuse(t, "it is quantised or empty");
    }
    return trace_ok(t);
}

void trace_cell(trace *t, step at, const ferry_geometry *geometry, term **outputs) {
    const ferry_operator_type type = at.op->type;
    const bool is_paired =
        type == FERRY_OP_BIDIRECTIONAL_SEQUENCE_LSTM || type == FERRY_OP_BIDIRECTIONAL_SEQUENCE_RNN;
    const ferry_shape *shape = &at.inputs[0]->tensor.shape;
    const bool is_time_major = shape->rank == 3 && geometry->axis == 0;
    term *results[2] = {0};
    if (!can_take(t, at))
        return;
    for (int32_t side = 0; side <= is_paired; side++) {
        cell c = {t,
                  &at.op->params,
                  .batch = shape->dims[is_time_major],
                  .times = shape->rank == 3 ? shape->dims[!is_time_major] : 1,
                  .is_time_major = is_time_major,
                  .is_backward = side};
        take_inputs(&c, at, is_paired);
        results[side] = trace_direction(&c, type);
    }
    if (is_paired && at.op->output_count == 1)
        results[0] = trace_join(t, results, 2, 2);
    for (int32_t i = 0; i < at.op->output_count && i <= is_paired; i++)
        outputs[i] = trace_reshape(t, results[i], at.outputs[i].tensor.shape);
}
