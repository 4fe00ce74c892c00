#include "graph/directions.h"

/* A run of inputs: where it lies for one direction alone, and for each of the two. */
typedef struct input_run {
    uint8_t alone, count, paired[2];
} input_run;

/* The input, the weights, the state, the auxiliary input and its weights. */
enum { INPUT, AUXILIARY_INPUT = 3, AUXILIARY_WEIGHTS, RUNS };

static const input_run lstm_runs[RUNS] = {{0, 1, {0, 0}},
                                          {LSTM_INPUT_WEIGHTS, LSTM_PROJECTION_BIAS, {1, 18}},
                                          {LSTM_OUTPUT_STATE, 2, {35, 37}},
                                          {LSTM_AUXILIARY_INPUT, 1, {39, 39}},
                                          {LSTM_AUXILIARY_WEIGHTS, GATE_COUNT, {40, 44}}};
static const input_run rnn_runs[RUNS] = {{0, 1, {0, 0}},
                                         {RNN_WEIGHTS, RNN_BIAS, {1, 5}},
                                         {RNN_STATE, 1, {4, 8}},
                                         {RNN_AUXILIARY_INPUT, 1, {9, 9}},
                                         {RNN_AUXILIARY_WEIGHTS, 1, {10, 11}}};

void direction_take(direction *self, const ferry_operands *both, bool is_backward) {
    bool is_lstm = both->op->type == FERRY_OP_BIDIRECTIONAL_SEQUENCE_LSTM;
    const input_run *runs = is_lstm ? lstm_runs : rnn_runs;
    *self = (direction){.operands = *both, .op = *both->op};
    self->op.input_count = DIRECTION_INPUTS;
    self->operands.op = &self->op;
    self->operands.inputs = self->inputs;
    self->operands.input_data = self->data;
    for (const input_run *run = runs; run < runs + RUNS; run++)
        for (int32_t i = 0; i < run->count; i++) {
            int32_t from = run->paired[is_backward] + i;
            self->inputs[run->alone + i] = both->inputs[from];
            self->data[run->alone + i] = both->input_data ? both->input_data[from] : NULL;
        }
    /* Without weights of its own, the auxiliary input is all that the backward direction reads. */
    int32_t auxiliary = runs[AUXILIARY_INPUT].alone;
    if (!self->inputs[auxiliary] ||
        self->inputs[runs[AUXILIARY_WEIGHTS].alone + (is_lstm ? GATE_FORGET : 0)])
        return;
    if (is_backward) {
        self->inputs[0] = self->inputs[auxiliary];
        self->data[0] = self->data[auxiliary];
    }
    self->inputs[auxiliary] = NULL;
}
