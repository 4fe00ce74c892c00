/* The positions of the recurrent operators' inputs. */
#ifndef FERRY_GRAPH_RECURRENT_H
#define FERRY_GRAPH_RECURRENT_H

#include "ferry/operators.h"

typedef enum lstm_gate { GATE_INPUT, GATE_FORGET, GATE_CELL, GATE_OUTPUT, GATE_COUNT } lstm_gate;

enum {
    LSTM_INPUT_WEIGHTS = 1,     /* for each gate */
    LSTM_RECURRENT_WEIGHTS = 5, /* for each gate */
    LSTM_PEEPHOLES = 9,         /* for each gate but GATE_CELL */
    LSTM_BIASES = 12,           /* for each gate */
    LSTM_PROJECTION = 16,
    LSTM_PROJECTION_BIAS = 17,
    LSTM_OUTPUT_STATE = 18,
    LSTM_CELL_STATE = 19,
    LSTM_NORMS = 20, /* for each gate */
    LSTM_INPUT_COUNT = 24,
    /* Only a direction of a bidirectional layer has these. */
    LSTM_AUXILIARY_INPUT = 25,
    LSTM_AUXILIARY_WEIGHTS = 26, /* for each gate */
};

/* An integer LSTM has an intermediate for each gate, and then this one. */
enum { LSTM_HIDDEN_INTERMEDIATE = GATE_COUNT };

/* The position of a gate's peephole weights; past the last input for the cell's own gate. */
static inline int32_t lstm_peephole(lstm_gate gate) {
    if (gate == GATE_CELL)
        return LSTM_INPUT_COUNT;
    return LSTM_PEEPHOLES + (gate == GATE_OUTPUT ? 2 : (int32_t)gate);
}

enum { RNN_WEIGHTS = 1, RNN_RECURRENT_WEIGHTS, RNN_BIAS, RNN_STATE };
enum { RNN_AUXILIARY_INPUT = RNN_STATE + 1, RNN_AUXILIARY_WEIGHTS };
enum { SVDF_FEATURE_WEIGHTS = 1, SVDF_TIME_WEIGHTS, SVDF_BIAS, SVDF_STATE };

/* A GRU has two matrices, each followed by its bias. */
enum { GRU_FIRST_WEIGHTS = 1, GRU_SECOND_WEIGHTS = 3, GRU_STATE = 5 };

/* Which matrix meets the input. onert-micro takes the first, although circle's names for them
 * suggest the second, so the shapes decide wherever they can. */
static inline int32_t gru_input_weights(const ferry_tensor *const *inputs) {
    bool first = inputs[GRU_FIRST_WEIGHTS]->shape.dims[1] == inputs[0]->shape.dims[2];
    return first ? GRU_FIRST_WEIGHTS : GRU_SECOND_WEIGHTS;
}

#endif
