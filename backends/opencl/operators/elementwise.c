/* Arithmetic and activations, and their derivatives. */
#include "opencl/operators/rules.h"

mapping forward_mapping(const layer *work) {
    const ferry_operator *op = work->op;
    bool approximates = op->type == FERRY_OP_GELU && op->params.approximate;
    return (mapping){
        .function = approximates ? MAP_GELU_TANH : (map_function)work->rule->function,
        .alpha = op->type == FERRY_OP_LEAKY_RELU ? op->params.alpha
                 : op->type == FERRY_OP_NEG      ? -1
                                                 : 1,
        .input_count = op->input_count,
        .clamps = true,
        .low = work->after.low,
        .high = work->after.high,
    };
}

static void forward(draft *self, const layer *work) {
    mapping made = forward_mapping(work);
    for (int32_t i = 0; i < made.input_count; i++)
        made.inputs[i] = input_view(self, i);
    made.then = chain_of(self, work);
    launch_map(self, &made, (sink){tensor_view(self, work->output)});
}

bool is_elementwise(const rule *self) {
    return self->forward == forward;
}

static void select_forward(draft *self, const layer *work) {
    (void)work;
    mapping made = {MAP_SELECT, .input_count = 3,
                    .inputs = {input_view(self, 1), input_view(self, 2), input_view(self, 0)}};
    launch_map(self, &made, (sink){output_view(self, 0)});
}

static void select_backward(draft *self, const layer *work) {
    view derivative = output_derivative(self, work, 0);
    view zero = scratch_view(self, (ferry_shape){0}, FERRY_NHWC);
    launch_fill(self, 0, zero);
    for (int32_t position = 1; position <= 2; position++) {
        sink wanted = input_derivative(self, work, position);
        mapping chosen = {MAP_SELECT, .input_count = 3,
                          .inputs = {zero, zero, input_view(self, 0)}};
        chosen.inputs[position - 1] = derivative;
        if (view_exists(&wanted.view))
            launch_map_summed(self, &chosen, &derivative, wanted);
    }
}

static void unary_backward(draft *self, const layer *work) {
    mapping slope = forward_mapping(work);
    slope.function = slope.function == MAP_GELU_TANH ? MAP_GELU_TANH_SLOPE : work->rule->slope;
    slope.clamps = false;
    if (slope.function == MAP_CLAMP_OUTPUT_SLOPE) {
        slope.alpha = work->after.low;
        slope.beta = work->after.high;
        slope.inputs[0] = tensor_view(self, work->backward->output_derivatives[0]);
    }
    if (slope.function != MAP_CLAMP_OUTPUT_SLOPE || !view_exists(&slope.inputs[0]))
        slope.inputs[0] = output_derivative(self, work, 0);
    if (work->rule->keeps_output || work->rule->kept_inputs)
        slope.inputs[slope.input_count++] =
            work->rule->keeps_output ? output_view(self, 0) : input_view(self, 0);
    launch_map(self, &slope, input_derivative(self, work, 0));
}

static mapping binary_slope(ferry_operator_type type, bool second, view derivative, view x,
                            view y) {
    mapping made = {.input_count = 3, .inputs = {derivative, x, y}};
    switch (type) {
    case FERRY_OP_MUL:
        return (mapping){MAP_MUL, .input_count = 2, .inputs = {derivative, second ? x : y}};
    case FERRY_OP_DIV:
        made.function = MAP_DIVISOR_SLOPE;
        return second ? made : (mapping){MAP_DIV, .input_count = 2, .inputs = {derivative, y}};
    case FERRY_OP_SQUARED_DIFFERENCE:
        made.function = MAP_SQUARED_DIFFERENCE_SLOPE;
        made.alpha = second ? -2 : 2;
        return made;
    case FERRY_OP_PRELU:
        made.function = second ? MAP_PRELU_ALPHA_SLOPE : MAP_PRELU_INPUT_SLOPE;
        return made;
    default:
        return (mapping){MAP_SCALE, type == FERRY_OP_SUB && second ? -1 : 1, .input_count = 1,
                         .inputs = {derivative}};
    }
}

static void binary_backward(draft *self, const layer *work) {
    view derivative = output_derivative(self, work, 0);
    for (int32_t position = 0; position < 2; position++) {
        sink wanted = input_derivative(self, work, position);
        mapping slope = binary_slope(work->op->type, position, derivative, input_view(self, 0),
                                     input_view(self, 1));
        if (view_exists(&wanted.view))
            launch_map_summed(self, &slope, &derivative, wanted);
    }
}

#define FORWARD_ONLY(type, name, map)                                                              \
    { FERRY_OP_##type, name, forward, NULL, EVERY_INPUT, .function = (map), .any_layout = true }
#define BINARY(type, name, map, kept)                                                              \
    {                                                                                              \
        FERRY_OP_##type, name, forward, binary_backward, EVERY_INPUT, kept, .function = (map),     \
                                                                            .any_layout = true     \
    }
#define SLOPE_OF_INPUT(type, name, map, its_slope)                                                 \
    {                                                                                              \
        FERRY_OP_##type, name, forward, unary_backward, BIT(0), BIT(0), false, map, its_slope,     \
            .any_layout = true                                                                     \
    }
#define SLOPE_OF_OUTPUT(type, name, map, its_slope)                                                \
    {                                                                                              \
        FERRY_OP_##type, name, forward, unary_backward, BIT(0), 0, true, map, its_slope,           \
            .any_layout = true                                                                     \
    }

const rule elementwise_rules[] = {
    BINARY(ADD, "add", MAP_ADD, 0),
    BINARY(SUB, "sub", MAP_SUB, 0),
    BINARY(MUL, "mul", MAP_MUL, EVERY_INPUT),
    BINARY(DIV, "div", MAP_DIV, EVERY_INPUT),
    BINARY(SQUARED_DIFFERENCE, "squared_difference", MAP_SQUARED_DIFFERENCE, EVERY_INPUT),
    BINARY(PRELU, "prelu", MAP_PRELU, EVERY_INPUT),
    FORWARD_ONLY(MAXIMUM, "maximum", MAP_MAXIMUM),
    FORWARD_ONLY(MINIMUM, "minimum", MAP_MINIMUM),
    FORWARD_ONLY(FLOOR, "floor", MAP_FLOOR),
    FORWARD_ONLY(CEIL, "ceil", MAP_CEIL),
    FORWARD_ONLY(ROUND, "round", MAP_ROUND),
    SLOPE_OF_OUTPUT(RELU, "relu", MAP_SCALE, MAP_CLAMP_OUTPUT_SLOPE),
    SLOPE_OF_OUTPUT(RELU6, "relu6", MAP_SCALE, MAP_CLAMP_OUTPUT_SLOPE),
    SLOPE_OF_OUTPUT(RELU_N1_TO_1, "relu_n1_to_1", MAP_SCALE, MAP_CLAMP_OUTPUT_SLOPE),
    SLOPE_OF_OUTPUT(LOGISTIC, "logistic", MAP_LOGISTIC, MAP_LOGISTIC_OUTPUT_SLOPE),
    SLOPE_OF_OUTPUT(TANH, "tanh", MAP_TANH, MAP_TANH_OUTPUT_SLOPE),
    SLOPE_OF_OUTPUT(ELU, "elu", MAP_ELU, MAP_ELU_OUTPUT_SLOPE),
    SLOPE_OF_OUTPUT(EXP, "exp", MAP_EXP, MAP_MUL),
    SLOPE_OF_OUTPUT(SQRT, "sqrt", MAP_SQRT, MAP_SQRT_OUTPUT_SLOPE),
    SLOPE_OF_OUTPUT(RSQRT, "rsqrt", MAP_RSQRT, MAP_RSQRT_OUTPUT_SLOPE),
    SLOPE_OF_INPUT(LOG, "log", MAP_LOG, MAP_DIV),
    SLOPE_OF_INPUT(ABS, "abs", MAP_ABS, MAP_ABS_SLOPE),
    SLOPE_OF_INPUT(SQUARE, "square", MAP_SQUARE, MAP_SQUARE_SLOPE),
    SLOPE_OF_INPUT(LEAKY_RELU, "leaky_relu", MAP_LEAKY_RELU, MAP_LEAKY_RELU_SLOPE),
    SLOPE_OF_INPUT(HARD_SWISH, "hard_swish", MAP_HARD_SWISH, MAP_HARD_SWISH_SLOPE),
    SLOPE_OF_INPUT(SWISH, "swish", MAP_SWISH, MAP_SWISH_SLOPE),
    SLOPE_OF_INPUT(GELU, "gelu", MAP_GELU, MAP_GELU_SLOPE),
    {FERRY_OP_NEG, "neg", forward, unary_backward, BIT(0), .function = MAP_SCALE,
     .slope = MAP_SCALE, .any_layout = true},
    {FERRY_OP_SELECT_V2, "select", select_forward, select_backward, BIT(1) | BIT(2), BIT(0),
     .any_layout = true},
    {0},
};
