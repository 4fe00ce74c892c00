/* The state that the stages of training_prepare() share. They run in this order. */
#ifndef FERRY_TRAINABLE_PREPARATION_H
#define FERRY_TRAINABLE_PREPARATION_H

#include "base/error.h"
#include "trainable/prepare.h"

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

enum { NOTED_INPUTS = 5 };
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
    bool can_unroll;          /* a loop, a branch, a composite or a recurrent operator */
    bool trains_inside;       /* of such a one: some of its own weights are picked */
    int32_t bias;             /* the weight, once a layer that trains it is rewritten */
    input_note *unfused_bias; /* of a layer whose bias a later ADD holds */
    adapter *adapter;         /* that it could take; after start_adapters(), that it takes */
    input_note inputs[NOTED_INPUTS];
} operator_note;

/* For each subgraph. */
typedef struct body_note {
    struct preparation *prepared; /* NULL unless its weights can train */
    int32_t callers;
    bool is_closed, is_made;
} body_note;

typedef struct preparation {
    const ferry_graph *graph; /* as given */
    ferry_builder *builder;
    ferry_error *error; /* the builder's */
    /* For a run that began with a version 1 checkpoint: "all" means only the layers, a pattern
     * takes any constant, and a new head keeps the old activation. */
    bool as_version_1;
    bool adds_no_biases;
    tensor_note *tensors;
    operator_note *operators;
    int32_t last_layer;     /* -1 if there is none */
    uint64_t layer_weights; /* for weights_meet_groups() */
    bool has_roles;
    id_list weights;
    const char *frozen;
    bool dropped_activation;
    adapter_set adapters;
    int32_t subgraph;
    body_note *bodies;
    /* Only of a body, by input: the caller's constant that it is, or FERRY_NO_TENSOR. */
    const int32_t *passed;
    unrolling unrolled;
} preparation;

/* False without memory. */
bool take_notes(preparation *p);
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

/* Sets can_unroll, and starts a preparation for each body that can train. */
ferry_status find_bodies(preparation *p);
/* NULL if that one cannot. */
preparation *body_of(const preparation *p, const ferry_operator *op, int32_t position);
/* Past a loop's condition. */
int32_t first_trained_body(const ferry_operator *op);
/* Whether a composite's decomposition has a layer or a loop of its own. */
bool holds_weights(const ferry_model *model, const ferry_operator *call);
/* Tells each operator what was picked in its bodies. */
void note_picked_bodies(preparation *p);
/* After make_trainable(): the same for the bodies that a derivative reaches. Sets `unrolled`. */
ferry_status make_bodies_trainable(preparation *p, bool has_batches);

/* Recurrent operators, loops and branches that cannot be unrolled are always barriers. These are
 * the other kinds. */
enum {
    BARRIER_NO_DERIVATIVE = 1,
    BARRIER_POSSIBLE = 2, /* a custom operator, or a shape that depends on data */
    BARRIER_QUANTIZED = 4,
};
/* By operator: one that stops the derivative on its way there, NO_BARRIER or LEADS_NOWHERE. NULL
 * without memory. */
int32_t *find_barriers(preparation *p, uint32_t kinds);
/* Sets `frozen`, if "all" has left out any weights. */
ferry_status describe_frozen(preparation *p);

/* For a run with adapters. */
ferry_status find_adapter_sites(preparation *p, const ferry_training *settings);
ferry_status pick_all_sites(preparation *p);
ferry_status pick_sites_by_name(preparation *p, const char *pattern);

bool has_picked(const preparation *p);
bool is_cell_weight(const preparation *p, const ferry_operator *op, int32_t position);
/* Sets is_picked and trains_bias from ferry_training's `trainable`. */
ferry_status pick_weights(preparation *p, const char *trainable, bool with_last_layer);
/* Makes adapters for the picked layers, and freezes all of those but a new head. */
ferry_status start_adapters(preparation *p, const ferry_training *settings);
/* Makes the weights, and turns all that depends on them into float. */
ferry_status make_trainable(preparation *p);
/* Takes out the activations behind the head, but for the softmax or sigmoid that `loss` scores. */
ferry_status make_head_linear(preparation *p, model_operator *head, ferry_loss loss);
ferry_status replace_head(preparation *p, model_operator *head, int32_t classes, uint64_t seed);

#endif
