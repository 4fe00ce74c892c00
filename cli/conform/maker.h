/* What recipes build a case with. */
#ifndef FERRY_CLI_CONFORM_MAKER_H
#define FERRY_CLI_CONFORM_MAKER_H

#include "conform/case.h"

typedef enum recipe_trait {
    RESCALES = 1,    /* a quantised output has a scale of its own */
    ROUNDS = 2,      /* it computes under the input's scale, or under a fixed one */
    POSITIVE = 4,    /* its operands must be positive */
    JUMPS = 8,       /* a small change of an operand may change the result a lot */
    STANDALONE = 16, /* it does not take what an earlier operator made */
    FUSED = 32,      /* it is built from its parts */
    SINGLE = 64,     /* it has state or subgraphs, which a twin would share */
} recipe_trait;

enum { MAX_OPERATOR_INPUTS = 48 };

typedef struct maker {
    ferry_builder *builder;
    test_case *made;
    uint64_t random;
    flavour flavour;
    ferry_type type;        /* of the activations */
    ferry_operator_type op; /* being added, with its traits */
    unsigned traits;
    int32_t input_count, operator_count, name_count;
    bool prefers_constants; /* as operands */
    bool is_in_body;        /* operators go into another subgraph than the first */
    /* Of the last operator under test. */
    int32_t inputs[MAX_OPERATOR_INPUTS], arity, output_count;
    ferry_params params;
} maker;

int32_t pick(maker *m, int32_t low, int32_t high);
static inline bool one_in(maker *m, int32_t count) {
    return pick(m, 1, count) == 1;
}
/* Counts from the end half of the time. */
int32_t either_way(maker *m, int32_t axis, int32_t rank);
/* Around the widths of vector registers. */
int32_t pick_channels(maker *m);
ferry_shape pick_shape(maker *m, int32_t rank);
/* A shape that broadcasts with `shape`. */
ferry_shape pick_broadcast(maker *m, ferry_shape shape);
ferry_activation pick_activation(maker *m);

const ferry_tensor *tensor_of(const maker *m, int32_t id);
static inline ferry_shape shape_of(const maker *m, int32_t id) {
    return tensor_of(m, id)->shape;
}

/* These return a tensor. Activations lie roughly between -2 and 2. */
int32_t add_activation(maker *m, ferry_shape shape);
/* An activation under the scale of `model`. */
int32_t add_alike(maker *m, ferry_shape shape, int32_t model);
/* An activation or a constant. */
int32_t add_operand(maker *m, ferry_shape shape);
int32_t add_input(maker *m, ferry_type type, ferry_shape shape, value_range range);
int32_t add_floats(maker *m, ferry_shape shape, double low, double high);
int32_t add_integers(maker *m, ferry_shape shape, const int32_t *values);
int32_t add_scalar(maker *m, int32_t value);
int32_t add_vector(maker *m, const int32_t *values, int32_t count);
int32_t add_state(maker *m, ferry_shape shape);
/* Scaled so that a sum of `terms` products is as large as an activation. Quantised weights may
 * have a scale for each index along `axis`, unless that is -1. */
int32_t add_weights(maker *m, ferry_shape shape, int32_t axis, int32_t terms);
int32_t add_bias(maker *m, int32_t x, int32_t weights, int32_t channels);

/* Gives a tensor of an 8-bit or 16-bit type a scale that spans about -magnitude to magnitude. */
void quantize_randomly(maker *m, int32_t id, double magnitude);
/* Spans exactly `low` to `high`; for int16, symmetrically. */
void quantize_fixed(maker *m, int32_t id, double low, double high);

/* Adds the operator under test, and returns its first output. */
int32_t apply(maker *m, const int32_t *inputs, int32_t count, const ferry_params *params);
/* The same for one input, and an output of its shape that is quantised before it is inferred. */
int32_t apply_declared(maker *m, int32_t x, ferry_type type);
/* The same for an operator that brings its inputs and its custom options. */
int32_t apply_whole(maker *m, ferry_operator op, ferry_type type);
/* Adds an operator that is not under test. */
int32_t apply_other(maker *m, ferry_operator_type type, const int32_t *inputs, int32_t count);
/* Adds any operator with the output `y`, which may be FERRY_NO_TENSOR, and returns that. */
int32_t add_operator(maker *m, ferry_operator op, int32_t y);

#endif
