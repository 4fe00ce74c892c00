#include "train/backward/elementwise.h"

#include <math.h>

/* The result is preferred to the argument: the next layer keeps it anyway, and the function can
 * then be fused into the layer before. */
static const struct {
    ferry_operator_type type;
    train_slope slope;
} functions[] = {
    {FERRY_OP_RELU, {{TRAIN_BETWEEN, 1, 0, INFINITY}, true}},
    {FERRY_OP_RELU6, {{TRAIN_BETWEEN, 1, 0, 6}, true}},
    {FERRY_OP_RELU_N1_TO_1, {{TRAIN_BETWEEN, 1, -1, 1}, true}},
    {FERRY_OP_RELU_0_TO_1, {{TRAIN_BETWEEN, 1, 0, 1}, true}},
    {FERRY_OP_LEAKY_RELU, {{TRAIN_LEAKY, 1}, true}},
    {FERRY_OP_LOGISTIC, {{TRAIN_LOGISTIC, 1}, true}},
    {FERRY_OP_TANH, {{TRAIN_TANH, 1}, true}},
    {FERRY_OP_ELU, {{TRAIN_ELU, 1}, true}},
    {FERRY_OP_EXP, {{TRAIN_TIMES, 1}, true}},
    {FERRY_OP_SQRT, {{TRAIN_OVER, 0.5F}, true}},
    {FERRY_OP_RSQRT, {{TRAIN_RSQRT, 1}, true}},
    {FERRY_OP_NEG, {{TRAIN_PASS, -1}, true}},
    {FERRY_OP_SWISH, {{TRAIN_SWISH, 1}}},
    {FERRY_OP_HARD_SWISH, {{TRAIN_HARD_SWISH, 1}}},
    {FERRY_OP_GELU, {{TRAIN_GELU, 1}}},
    {FERRY_OP_LOG, {{TRAIN_OVER, 1}}},
    {FERRY_OP_SQUARE, {{TRAIN_TIMES, 2}}},
    {FERRY_OP_ABS, {{TRAIN_ABS, 1}}},
    {FERRY_OP_SIN, {{TRAIN_SIN, 1}}},
    {FERRY_OP_COS, {{TRAIN_COS, 1}}},
};

bool train_slope_of(const ferry_operator *op, train_slope *slope) {
    for (size_t i = 0; i < sizeof functions / sizeof *functions; i++) {
        if (functions[i].type != op->type)
            continue;
        *slope = functions[i].slope;
        if (op->type == FERRY_OP_GELU && op->params.approximate)
            slope->formula.kind = TRAIN_GELU_TANH;
        if (op->type == FERRY_OP_LEAKY_RELU) {
            slope->formula.low = op->params.alpha;
            slope->from_output = op->params.alpha >= 0;
        }
        return true;
    }
    return false;
}

train_formula train_activation_slope(ferry_activation activation) {
    static const ferry_operator_type types[] = {
        [FERRY_ACTIVATION_RELU] = FERRY_OP_RELU,
        [FERRY_ACTIVATION_RELU_N1_TO_1] = FERRY_OP_RELU_N1_TO_1,
        [FERRY_ACTIVATION_RELU6] = FERRY_OP_RELU6,
        [FERRY_ACTIVATION_TANH] = FERRY_OP_TANH,
    };
    train_slope slope = {{TRAIN_PASS, 1}};
    if (activation != FERRY_ACTIVATION_NONE)
        train_slope_of(&(ferry_operator){.type = types[activation]}, &slope);
    return slope.formula;
}

static ferry_status add_slope(const train_node *node, train_slope slope, train_target target) {
    const ferry_operator *op = node->op;
    train_map map =
        train_map_over("function_backward", train_space(train_shape(node, op->outputs[0])), target,
                       node->derivative);
    map.formula = slope.formula;
    map.operands[TRAIN_A].tensor = slope.from_output ? op->outputs[0] : op->inputs[0];
    return train_add_map(node, map);
}

ferry_status train_undo_activation(train_node *node, int32_t tensor) {
    if (tensor < 0)
        FERRY_TRY(train_temporary(node, train_elements(node, node->op->outputs[0]), &tensor));
    train_slope slope = {train_activation_slope(node->op->params.activation), true};
    FERRY_TRY(add_slope(node, slope, (train_target){tensor}));
    node->derivative = tensor;
    return FERRY_OK;
}

ferry_status train_unary(train_node *node) {
    train_slope slope = {0};
    train_slope_of(node->op, &slope);
    return add_slope(node, slope, train_target_of(node, 0));
}

/* The formula for one input of a binary operator, and which inputs its `a` and `b` are. */
typedef struct partial {
    train_formula_kind kind;
    int8_t scale, a, b;
} partial;

enum { UNUSED = -1 };

static partial partial_of(ferry_operator_type type, int32_t position) {
    static const struct {
        ferry_operator_type type;
        partial partials[2];
    } operators[] = {
        {FERRY_OP_SUB, {{TRAIN_PASS, 1, UNUSED, UNUSED}, {TRAIN_PASS, -1, UNUSED, UNUSED}}},
        {FERRY_OP_MUL, {{TRAIN_TIMES, 1, 1, UNUSED}, {TRAIN_TIMES, 1, 0, UNUSED}}},
        {FERRY_OP_DIV, {{TRAIN_OVER, 1, 1, UNUSED}, {TRAIN_DIVISOR, -1, 0, 1}}},
        {FERRY_OP_POW, {{TRAIN_POWER_BASE, 1, 0, 1}, {TRAIN_POWER_EXPONENT, 1, 0, 1}}},
        {FERRY_OP_SQUARED_DIFFERENCE, {{TRAIN_DIFFERENCE, 2, 0, 1}, {TRAIN_DIFFERENCE, 2, 1, 0}}},
        {FERRY_OP_MAXIMUM, {{TRAIN_AT_LEAST, 1, 0, 1}, {TRAIN_ABOVE, 1, 1, 0}}},
        {FERRY_OP_MINIMUM, {{TRAIN_AT_LEAST, 1, 1, 0}, {TRAIN_ABOVE, 1, 0, 1}}},
        {FERRY_OP_STABLEHLO_MULTIPLY, {{TRAIN_TIMES, 1, 1, UNUSED}, {TRAIN_TIMES, 1, 0, UNUSED}}},
        {FERRY_OP_STABLEHLO_MAXIMUM, {{TRAIN_AT_LEAST, 1, 0, 1}, {TRAIN_ABOVE, 1, 1, 0}}},
        {FERRY_OP_STABLEHLO_MINIMUM, {{TRAIN_AT_LEAST, 1, 1, 0}, {TRAIN_ABOVE, 1, 0, 1}}},
        {FERRY_OP_ATAN2, {{TRAIN_ANGLE, 1, 1, 0}, {TRAIN_ANGLE, -1, 0, 1}}},
        {FERRY_OP_FLOOR_MOD, {{TRAIN_PASS, 1, UNUSED, UNUSED}, {TRAIN_QUOTIENT, -1, 0, 1}}},
        {FERRY_OP_PRELU, {{TRAIN_PRELU, 1, 0, 1}, {TRAIN_PRELU_SLOPE, 1, 0, UNUSED}}},
    };
    for (size_t i = 0; i < sizeof operators / sizeof *operators; i++)
        if (operators[i].type == type)
            return operators[i].partials[position];
    return (partial){TRAIN_PASS, 1, UNUSED, UNUSED};
}

static train_operand broadcast_input(const train_node *node, int32_t position) {
    if (position == UNUSED)
        return (train_operand){FERRY_NO_TENSOR};
    int32_t input = node->op->inputs[position];
    return train_broadcast(input, train_shape(node, input),
                           train_shape(node, node->op->outputs[0]));
}

static ferry_status add_partial(const train_node *node, int32_t position, int32_t derivative) {
    partial rule = partial_of(node->op->type, position);
    train_map map =
        train_map_over("arithmetic_backward", train_space(train_shape(node, node->op->outputs[0])),
                       train_target_of(node, position), derivative);
    map.formula = (train_formula){rule.kind, rule.scale};
    map.operands[TRAIN_TARGET].access = broadcast_input(node, position).access;
    map.operands[TRAIN_A] = broadcast_input(node, rule.a);
    map.operands[TRAIN_B] = broadcast_input(node, rule.b);
    map.target_floats = train_elements(node, node->op->inputs[position]);
    return train_add_map(node, map);
}

/* The input of an addition whose derivative is simply the sum's, or UNUSED. */
static int32_t plain_addend(const train_node *node) {
    const ferry_operator *op = node->op;
    for (int32_t i = 0; i < 2 && op->inputs[0] != op->inputs[1]; i++) {
        train_target target = train_target_of(node, i);
        if (target.tensor >= 0 && !target.accumulate &&
            train_elements(node, op->inputs[i]) == train_elements(node, op->outputs[0]))
            return i;
    }
    return UNUSED;
}

/* An addend's derivative can be the sum's own bytes, if nothing else writes it. */
static bool can_share_derivative(const train_node *node, int32_t position) {
    const ferry_partition *partition = node->lowering->partition;
    const ferry_operator *op = node->op;
    const train_target target = train_target_of(node, position);
    if (op->type != FERRY_OP_ADD || node->derivative != node->backward->output_derivatives[0] ||
        target.tensor < 0 || target.accumulate || op->inputs[0] == op->inputs[1] ||
        train_elements(node, op->inputs[position]) != train_elements(node, op->outputs[0]) ||
        partition->producer(partition, target.tensor) != node->lowering->nodes[0])
        return false;
    const int32_t reader = partition->sole_reader(partition, target.tensor);
    return reader >= 0 && partition->nodes[reader]->kind == FERRY_NODE_BACKWARD;
}

ferry_status train_binary(train_node *node) {
    int32_t done = UNUSED;
    if (node->op->type == FERRY_OP_ADD && node->op->params.activation != FERRY_ACTIVATION_NONE) {
        done = plain_addend(node);
        FERRY_TRY(train_undo_activation(node, done == UNUSED ? FERRY_NO_TENSOR
                                                             : train_target_of(node, done).tensor));
    }
    for (int32_t i = 0; i < 2; i++)
        if (can_share_derivative(node, i))
            FERRY_TRY(ferry_cpu_interface.add_alias(node->lowering, train_target_of(node, i).tensor,
                                                    node->derivative));
        else if (i != done)
            FERRY_TRY(add_partial(node, i, node->derivative));
    return FERRY_OK;
}

ferry_status train_add_n(train_node *node) {
    for (int32_t i = 0; i < node->op->input_count; i++)
        FERRY_TRY(add_partial(node, i, node->derivative));
    return FERRY_OK;
}

typedef struct widening {
    int32_t from, to;
    size_t count;
} widening;

static ferry_status widen_condition(void *state, const ferry_call *call) {
    const widening *w = state;
    const uint8_t *from = ferry_call_data(call, w->from);
    float *to = ferry_call_data(call, w->to);
    for (size_t i = 0; i < w->count; i++)
        to[i] = from[i] ? 1 : -1;
    return FERRY_OK;
}

ferry_status train_select(train_node *node) {
    const ferry_operator *op = node->op;
    const ferry_shape *output = train_shape(node, op->outputs[0]);
    ferry_shape condition = *train_shape(node, op->inputs[0]);
    /* SELECT's vector of conditions runs along the first axis. */
    while (op->type == FERRY_OP_SELECT && condition.rank < output->rank)
        condition.dims[condition.rank++] = 1;
    widening w = {op->inputs[0], .count = ferry_shape_elements(&condition)};
    FERRY_TRY(train_temporary(node, w.count, &w.to));
    FERRY_TRY(
        train_add_step(node->lowering, &(train_step){"select_backward", widen_condition, &w,
                                                     sizeof w, .read_count = 1, .reads = {w.from},
                                                     .target_count = 1, .targets = {{w.to}}}));
    for (int32_t i = 1; i <= 2; i++) {
        train_map map = train_map_over("select_backward", train_space(output),
                                       train_target_of(node, i), node->derivative);
        map.formula = (train_formula){TRAIN_BETWEEN, 1, i == 1 ? 0 : -2, i == 1 ? 2 : 0};
        map.operands[TRAIN_TARGET].access = broadcast_input(node, i).access;
        map.operands[TRAIN_A] = train_broadcast(w.to, &condition, output);
        map.target_floats = train_elements(node, op->inputs[i]);
        FERRY_TRY(train_add_map(node, map));
    }
    return FERRY_OK;
}
