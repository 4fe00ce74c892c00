/* The state that the stages of training_prepare() share. They run in this order. */
#ifndef FERRY_TRAINABLE_PREPARATION_H
#define FERRY_TRAINABLE_PREPARATION_H

#include "base/error.h"
#include "builder/builder.h"

/* What an operator uses a constant for. */
typedef enum constant_role {
    ROLE_NONE,
    ROLE_FIXED,   /* certainly not learned: a mask, a norm's epsilon, a table of sines */
    ROLE_UNKNOWN, /* it looks learned, but is none of the kinds of weight that follow */
    ROLE_FILTER,
    ROLE_BIAS,
    ROLE_MATRIX,
    ROLE_TABLE,
    ROLE_POSITIONS, /* rows of a table that the converter has already looked up */
    ROLE_SCALE,
    ROLE_SHIFT,
    ROLE_SLOPE,
} constant_role;

enum { NOTED_INPUTS = 4 };
enum { TIED_TO_ALL = -1, TIED_TO_NONE = -2 };
enum { NO_BARRIER = -1, LEADS_NOWHERE = -2 };

/* For one reading of a constant. */
typedef struct input_note {
    constant_role role;
    int32_t tie;     /* which readers share the weight: all, none, or those with the same tie */
    int32_t barrier; /* the operator that keeps "all" from training it; or one of the above */
    bool is_picked;  /* as a copy, apart from the readers that it is not tied to */
    int32_t copy;
    struct input_note *next_copy;
} input_note;

/* For each tensor of the model as it was given. */
typedef struct tensor_note {
    int32_t source;     /* the constant that it is, or that it only unpacks; or FERRY_NO_TENSOR */
    int32_t producer;   /* or -1 */
    int32_t readers;    /* operator inputs and subgraph outputs */
    int32_t as_float;   /* what float operators read in its place; or FERRY_NO_TENSOR */
    int32_t barrier;    /* of a source: that of any of its readers; or NO_BARRIER */
    input_note *copies; /* of a source: those made so far that readers may share */
    bool is_fixed;      /* it follows from constants and shapes alone */
    bool is_picked;     /* of a source: it is one weight, for all its readers */
    bool is_reported;   /* of a source: as frozen */
    bool is_affected;   /* its value depends on a weight */
} tensor_note;

typedef struct operator_note {
    bool is_layer; /* a convolution or fully connected operator with a constant filter */
    bool trains_bias;
    int32_t bias;             /* the weight, once a layer that trains it is rewritten */
    input_note *unfused_bias; /* of a layer whose bias a later ADD holds */
    input_note inputs[NOTED_INPUTS];
} operator_note;

typedef struct preparation {
    const ferry_graph *graph; /* as given */
    ferry_builder *builder;
    ferry_error *error; /* the builder's */
    /* For a run that began with a version 1 checkpoint: "all" means only the layers, a pattern
     * takes any constant, and a new head keeps the old activation. */
    bool as_version_1;
    tensor_note *tensors;
    operator_note *operators;
    int32_t last_layer; /* -1 if there is none */
    bool has_roles;
    id_list weights;
    const char *frozen;
    bool dropped_activation;
} preparation;

/* 0 for an operator that is not a convolution or fully connected. */
int32_t bias_position(const ferry_operator *op);
/* The constant behind an input; or FERRY_NO_TENSOR. */
int32_t input_source(const preparation *p, const ferry_operator *op, int32_t position);
/* The filter's axis for output channels. */
int32_t filter_output_axis(const ferry_operator *op);
/* Whether two operators are one layer used twice, and so have one bias. */
bool is_same_layer(const preparation *p, int32_t first, int32_t second);
void add_weight(preparation *p, int32_t tensor);
/* A new float32 constant, which keeps `values`. */
int32_t add_float_constant(preparation *p, const char *name, ferry_shape shape,
                           const float *values);

/* Sets each input's role and tie. */
ferry_status find_roles(preparation *p);

/* Recurrent operators, loops and branches are always barriers. These are the other kinds. */
enum {
    BARRIER_NO_DERIVATIVE = 1,
    BARRIER_POSSIBLE = 2, /* a custom operator, or a shape that depends on data */
    BARRIER_QUANTIZED = 4,
};
bool is_recurrent(ferry_operator_type type);
/* By operator: one that stops the derivative on its way there, NO_BARRIER or LEADS_NOWHERE. NULL
 * without memory. */
int32_t *find_barriers(preparation *p, uint32_t kinds);
/* Sets `frozen`, if "all" has left out any weights. */
ferry_status describe_frozen(preparation *p);

/* Sets is_picked and trains_bias from ferry_training's `trainable`. */
ferry_status pick_weights(preparation *p, const char *trainable, bool with_last_layer);
/* Makes the weights, and turns all that depends on them into float. */
ferry_status make_trainable(preparation *p);
/* Takes out the activations behind the head, but for the softmax or sigmoid that `loss` scores. */
ferry_status make_head_linear(preparation *p, model_operator *head, ferry_loss loss);
ferry_status replace_head(preparation *p, model_operator *head, int32_t classes, uint64_t seed);

#endif
