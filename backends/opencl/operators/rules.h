/* What the backend does with each operator. */
#ifndef FERRY_OPENCL_OPERATORS_RULES_H
#define FERRY_OPENCL_OPERATORS_RULES_H

#include "opencl/steps/fours.h"
#include "opencl/steps/strided.h"

/* An operator with the neighbours that its kernel takes over. */
typedef struct layer {
    const struct rule *rule;
    const ferry_operator *op;
    const ferry_backward *backward;
    int32_t input, residual, output;
    epilogue after;
    bool applies_tanh;
    chain_params chain;       /* what follows all those */
    int32_t terms[MAX_LINKS]; /* the constant of each link, or FERRY_NO_TENSOR */
    int32_t extra;
} layer;

#define BIT(position) (1U << (position))
#define EVERY_INPUT UINT32_MAX

typedef void layer_launcher(draft *self, const layer *work);
/* NULL, or why the operator cannot run. */
typedef const char *objection(const ferry_node *node, const ferry_tensor *const *tensors);

typedef struct rule {
    ferry_operator_type type;
    const char *name;
    layer_launcher *forward, *backward;
    uint32_t float_inputs; /* its operands, by bit; `objects` checks any other that it reads */
    uint32_t kept_inputs;  /* those that `backward` reads */
    bool keeps_output;
    int function, slope; /* map_functions, or a reduction */
    uint32_t weights;    /* inputs that stay row-major */
    bool fuses;          /* `forward` honours the layer's residual and whole epilogue */
    bool any_layout;     /* `forward` follows each tensor's strides */
    objection *objects;  /* optional */
    bool is_typed;       /* its operands may have any format, and are NHWC unless `any_layout` */
    bool adds_steps;     /* with a quantised output, `forward` honours a residual and its clamp */
    bool chains;         /* `forward` honours the layer's chain */
    size_t local_bytes;  /* the most that its kernels declare, if they cannot make do with less */
} rule;

/* Each list ends with a rule without a name. */
extern const rule convolution_rules[], matrix_rules[], window_rules[], elementwise_rules[],
    movement_rules[], reduction_rules[], resize_rules[], transformer_rules[], attention_rules[];
/* For operators that have no rule for floats, or that meet other types. */
extern const rule typed_rules[], integer_rules[], narrow_rules[], gather_rules[];

const rule *float_rule(ferry_operator_type type);
const rule *find_rule(const ferry_operator *op, const ferry_tensor *const *tensors);
bool is_operand(const rule *self, int32_t position);
bool opencl_claim(void *context, const ferry_node *node, const ferry_tensor *const *tensors,
                  ferry_claim *claim);
ferry_status opencl_generate(void *context, ferry_partition *partition);

/* ---- chain.c and elementwise.c ---- */

/* Takes over the node that reads the layer's output, if it can be a link. */
bool extend_chain(layer *work, const ferry_node *node, const ferry_tensor *const *tensors);
chain chain_of(draft *self, const layer *work);
bool is_elementwise(const rule *self);
mapping forward_mapping(const layer *work);

/* ---- layer.c ---- */

layer plain_layer(const ferry_node *node, const ferry_tensor *const *tensors);
/* The epilogue that clamps as an activation does, or not at all. */
epilogue clamping(ferry_activation activation);
/* The activation that an operator is, if it only clamps; otherwise NONE. */
ferry_activation operator_as_activation(ferry_operator_type type);
/* The derivative of an output, taken back through the operator's activation. */
view output_derivative(draft *self, const layer *work, int32_t position);
/* Its view does not exist if the derivative is not wanted. */
sink input_derivative(draft *self, const layer *work, int32_t position);
/* Sums `derivative` over all but its last axis. */
void launch_bias_gradient(draft *self, view derivative, sink gradient);
/* Refuses a window whose padded image an int could not index. */
const char *window_objection(const ferry_node *node, const ferry_tensor *const *tensors);

/* An image in NCHW, for the kernels that take that for granted. A constant has to be copied. */
view planar_view(draft *self, int32_t tensor);
/* Of a convolution, or of a fully connected layer whose rows are seen as pixels. */
fours_work as_fours_work(draft *self, const layer *work, view input, view output);
/* The rows along the last axis of a whole tensor. */
row_layout rows_of(const view *self);

/* Runs the rule for floats on a quantised input and output, between two conversions. */
void launch_through_floats(draft *self, const layer *work);

void launch_loss(draft *self, const ferry_loss_node *loss);
void launch_check(draft *self, const ferry_node *node);
void launch_apply(draft *self, const ferry_apply_node *apply);

#endif
