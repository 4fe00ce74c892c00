/* The state that the stages of training_prepare() share. They run in this order. */
#ifndef FERRY_TRAIN_PREPARATION_H
#define FERRY_TRAIN_PREPARATION_H

#include "base/error.h"
#include "graph/builder.h"

/* For each tensor of the model as it was given. */
typedef struct tensor_note {
    int32_t source;   /* the constant that it is, or that it only unpacks; or FERRY_NO_TENSOR */
    int32_t readers;  /* operator inputs and subgraph outputs */
    int32_t as_float; /* what float operators read in its place; or FERRY_NO_TENSOR */
    bool is_picked;   /* of a source: it is one weight, for all its readers */
    bool is_affected; /* its value depends on a weight */
} tensor_note;

typedef struct operator_note {
    bool is_layer; /* a convolution or fully connected operator with a constant filter */
    bool trains_bias;
} operator_note;

typedef struct preparation {
    const ferry_graph *graph; /* as given */
    ferry_builder *builder;
    ferry_error *error; /* the builder's */
    tensor_note *tensors;
    operator_note *operators;
    int32_t last_layer; /* -1 if there is none */
    id_list weights;
} preparation;

/* 0 for an operator that is not a convolution or fully connected. */
int32_t bias_position(const ferry_operator *op);
/* The constant behind an input; or FERRY_NO_TENSOR. */
int32_t input_source(const preparation *p, const ferry_operator *op, int32_t position);
/* The filter's axis for output channels. */
int32_t filter_output_axis(const ferry_operator *op);
void add_weight(preparation *p, int32_t tensor);
/* A new float32 constant, which keeps `values`. */
int32_t add_float_constant(preparation *p, const char *name, ferry_shape shape,
                           const float *values);

/* Sets is_picked and trains_bias from ferry_training's `trainable`. */
ferry_status pick_weights(preparation *p, const char *trainable, bool with_last_layer);
/* Makes the weights, and turns all that depends on them into float. */
ferry_status make_trainable(preparation *p);
ferry_status replace_head(preparation *p, model_operator *head, int32_t classes, uint64_t seed);

#endif
