/* Operators on integers, booleans and quantised values, other than layers. Most borrow the rule
 * for floats, since launch_map() takes views of any format. */
#include "opencl/steps/typed.h"
#include "opencl/operators/tables.h"

enum { MAX_STAND_INS = 2 };

static format input_format(const ferry_node *node, const ferry_tensor *const *tensors,
                           int32_t position) {
    return format_of(tensors[node->op->inputs[position]]);
}

static format output_format(const ferry_node *node, const ferry_tensor *const *tensors) {
    return format_of(tensors[node->op->outputs[0]]);
}

static const char *float_rule_objection(const ferry_node *node,
                                        const ferry_tensor *const *tensors) {
    const rule *borrowed = float_rule(node->op->type);
    return borrowed && borrowed->objects ? borrowed->objects(node, tensors) : NULL;
}

static layer as_float_layer(const layer *work) {
    layer made = *work;
    made.rule = float_rule(work->op->type);
    return made;
}

static void as_for_floats(draft *self, const layer *work) {
    layer borrowed = as_float_layer(work);
    borrowed.rule->forward(self, &borrowed);
}

/* ---- Moves ---- */

static const char *move_objection(const ferry_node *node, const ferry_tensor *const *tensors) {
    const ferry_operator *op = node->op;
    format wanted = output_format(node, tensors);
    bool match = true;
    for (int32_t i = 0; i < op->input_count; i++)
        if (op->inputs[i] != FERRY_NO_TENSOR && is_operand(float_rule(op->type), i))
            match &= formats_match(input_format(node, tensors, i), wanted);
    for (int32_t i = 1; i < op->output_count; i++)
        match &= formats_match(format_of(tensors[op->outputs[i]]), wanted);
    return match ? float_rule_objection(node, tensors) : "moves only between equal scales";
}

/* ---- Arithmetic ---- */

static const char *scaled_objection(const ferry_node *node, const ferry_tensor *const *tensors) {
    return output_format(node, tensors).scale != 0 ? float_rule_objection(node, tensors)
                                                   : "takes only floats and quantised values";
}

/* A float is too coarse for the place of a sample of int16. */
static const char *byte_objection(const ferry_node *node, const ferry_tensor *const *tensors) {
    return input_format(node, tensors, 0).type == STORED_INT16 ? "takes no int16"
                                                               : scaled_objection(node, tensors);
}

static const char *number_objection(const ferry_node *node, const ferry_tensor *const *tensors) {
    return output_format(node, tensors).type == STORED_INT32 ? NULL
                                                             : scaled_objection(node, tensors);
}

/* The device could not fail a run that divides by zero. */
static const char *quotient_objection(const ferry_node *node, const ferry_tensor *const *tensors) {
    const ferry_tensor *divisors = tensors[node->op->inputs[1]];
    if (divisors->type != FERRY_INT32)
        return node->op->type == FERRY_OP_DIV ? scaled_objection(node, tensors)
                                              : "takes only int32";
    bool is_safe = divisors->data;
    for (size_t i = 0; is_safe && i < ferry_tensor_elements(divisors); i++) {
        int32_t value = ((const int32_t *)divisors->data)[i];
        is_safe = value != 0 && value != -1;
    }
    return is_safe ? NULL : "divides integers only by constants other than 0 and -1";
}

static const char *compare_objection(const ferry_node *node, const ferry_tensor *const *tensors) {
    return formats_match(input_format(node, tensors, 0), input_format(node, tensors, 1))
               ? NULL
               : "compares only under equal scales";
}

static const char *real_objection(const ferry_node *node, const ferry_tensor *const *tensors) {
    return output_format(node, tensors).type == STORED_FLOAT ? NULL : "takes only float32";
}

static void map_forward(draft *self, const layer *work) {
    mapping made = {(map_function)work->rule->function,
                    .alpha = 1,
                    .input_count = work->op->input_count,
                    .clamps = true,
                    .low = work->after.low,
                    .high = work->after.high};
    for (int32_t i = 0; i < made.input_count; i++)
        made.inputs[i] = input_view(self, i);
    launch_map(self, &made, (sink){output_view(self, 0)});
}

static view without_scale(view self) {
    self.region.format = (format){self.region.format.type};
    return self;
}

static void cast_forward(draft *self, const layer *work) {
    (void)work;
    launch_copy(self, without_scale(input_view(self, 0)),
                (sink){without_scale(output_view(self, 0))});
}

/* ---- ONE_HOT, with which a decoder writes into a ring ---- */

static ferry_status fill_counting(void *user, void *packed) {
    const int32_t *count = user;
    for (int32_t i = 0; i < *count; i++)
        ((int32_t *)packed)[i] = i;
    return FERRY_OK;
}

static void one_hot_forward(draft *self, const layer *work) {
    view output = output_view(self, 0);
    int32_t axis = work->op->geometry.axis, depth = output.shape.dims[axis];
    view places = {
        {FERRY_NO_TENSOR, 0, depth * sizeof depth, {STORED_INT32}}, {1, {depth}}, 0, {1}};
    ferry_pack pack = {sizeof pack,         "counting",    0,     NULL,
                       places.region.bytes, fill_counting, &depth};
    if (self->status == FERRY_OK)
        self->status = self->partition->add_packed(self->partition, &pack, &places.region.tensor);
    while (places.shape.rank < output.shape.rank - axis)
        places = view_with_axis(places, 1);
    view is_hot = typed_scratch(self, output.shape, (format){STORED_BOOL});
    mapping compare = {(map_function)MAP_EQUAL, .input_count = 2,
                       .inputs = {view_with_axis(input_view(self, 0), axis), places}};
    launch_map(self, &compare, (sink){is_hot});
    mapping choose = {MAP_SELECT, .input_count = 3, .inputs = {NO_VIEW, NO_VIEW, is_hot}};
    for (int32_t i = 0; i < 2; i++)
        choose.inputs[i] = view_reshaped(input_view(self, 2 + i), (ferry_shape){0});
    launch_map(self, &choose, (sink){output});
}

/* ---- Between two conversions ---- */

void launch_through_floats(draft *self, const layer *work) {
    layer borrowed = as_float_layer(work);
    view input = input_view(self, 0), output = output_view(self, 0);
    /* A pool, or a reduction over pixels, reads a plane at a time. */
    ferry_layout layout =
        work->op->params.filter_h || work->op->geometry.axes & BIT(1) ? FERRY_NCHW : FERRY_NHWC;
    const stand_in floats[MAX_STAND_INS] = {
        {work->input, scratch_view(self, input.shape, layout)},
        {work->output, scratch_view(self, output.shape, layout)},
    };
    launch_copy(self, input, (sink){floats[0].view});
    self->stand_ins = floats;
    self->stand_in_count = MAX_STAND_INS;
    borrowed.rule->forward(self, &borrowed);
    self->stand_ins = NULL;
    self->stand_in_count = 0;
    launch_copy(self, floats[1].view, (sink){output});
}

#define TYPED(type, name, forward, operands, check, ...)                                           \
    {                                                                                              \
        FERRY_OP_##type, name, forward, NULL, operands, .objects = (check), .is_typed = true,      \
                                                        __VA_ARGS__                                \
    }
#define MOVE(type, name, operands) TYPED(type, name, as_for_floats, operands, move_objection)
#define AS_FOR_FLOATS(type, name, check) TYPED(type, name, as_for_floats, EVERY_INPUT, check)
#define THROUGH_FLOATS(type, name, check) TYPED(type, name, launch_through_floats, BIT(0), check)
#define LOOK_UP(type) TYPED(type, "look_up", launch_look_up, BIT(0), scaled_objection)
#define MAP(type, name, map, check)                                                                \
    TYPED(type, name, map_forward, EVERY_INPUT, check, .function = (map), .any_layout = true)

const rule typed_rules[] = {
    MOVE(RESHAPE, "reshape", BIT(0)),
    MOVE(SQUEEZE, "reshape", BIT(0)),
    MOVE(EXPAND_DIMS, "reshape", BIT(0)),
    MOVE(TRANSPOSE, "transpose", BIT(0)),
    MOVE(SLICE, "slice", BIT(0)),
    MOVE(STRIDED_SLICE, "slice", BIT(0)),
    MOVE(REVERSE_V2, "reverse", BIT(0)),
    MOVE(BROADCAST_TO, "broadcast", BIT(0)),
    MOVE(TILE, "tile", BIT(0)),
    MOVE(PAD, "pad", ~BIT(1)),
    MOVE(PADV2, "pad", ~BIT(1)),
    MOVE(PACK, "pack", EVERY_INPUT),
    MOVE(SPLIT, "split", BIT(1)),
    MOVE(SPLIT_V, "split", BIT(0)),
    MOVE(UNPACK, "unpack", BIT(0)),
    MOVE(SPACE_TO_DEPTH, "space_to_depth", BIT(0)),
    MOVE(DEPTH_TO_SPACE, "depth_to_space", BIT(0)),
    MOVE(DYNAMIC_UPDATE_SLICE, "update_slice", BIT(0) | BIT(1)),
    MOVE(SELECT_V2, "select", BIT(1) | BIT(2)),
    AS_FOR_FLOATS(CONCATENATION, "concatenation", NULL),
    AS_FOR_FLOATS(ADD, "add", number_objection),
    AS_FOR_FLOATS(SUB, "sub", number_objection),
    AS_FOR_FLOATS(MUL, "mul", number_objection),
    AS_FOR_FLOATS(MAXIMUM, "maximum", number_objection),
    AS_FOR_FLOATS(MINIMUM, "minimum", number_objection),
    AS_FOR_FLOATS(NEG, "neg", number_objection),
    AS_FOR_FLOATS(DIV, "div", quotient_objection),
    AS_FOR_FLOATS(SQUARED_DIFFERENCE, "squared_difference", scaled_objection),
    AS_FOR_FLOATS(PRELU, "prelu", scaled_objection),
    LOOK_UP(ABS),
    AS_FOR_FLOATS(RELU, "relu", scaled_objection),
    AS_FOR_FLOATS(RELU6, "relu6", scaled_objection),
    AS_FOR_FLOATS(RELU_N1_TO_1, "relu_n1_to_1", scaled_objection),
    LOOK_UP(LEAKY_RELU),
    LOOK_UP(HARD_SWISH),
    LOOK_UP(LOGISTIC),
    LOOK_UP(TANH),
    LOOK_UP(ELU),
    LOOK_UP(EXP),
    LOOK_UP(LOG),
    LOOK_UP(SQRT),
    LOOK_UP(RSQRT),
    LOOK_UP(SQUARE),
    LOOK_UP(GELU),
    LOOK_UP(SWISH),
    LOOK_UP(RELU_0_TO_1),
    THROUGH_FLOATS(MEAN, "mean", scaled_objection),
    THROUGH_FLOATS(SUM, "sum", scaled_objection),
    THROUGH_FLOATS(REDUCE_MAX, "max", scaled_objection),
    THROUGH_FLOATS(REDUCE_MIN, "min", scaled_objection),
    TYPED(SOFTMAX, "softmax", launch_quantized_softmax, BIT(0), softmax_objection),
    THROUGH_FLOATS(LOG_SOFTMAX, "log_softmax", scaled_objection),
    THROUGH_FLOATS(RESIZE_BILINEAR, "resize_bilinear", byte_objection),
    THROUGH_FLOATS(RESIZE_NEAREST_NEIGHBOR, "resize_nearest", scaled_objection),
    MAP(QUANTIZE, "quantize", MAP_SCALE, scaled_objection),
    MAP(DEQUANTIZE, "dequantize", MAP_SCALE, NULL),
    MAP(FLOOR_DIV, "floor_div", MAP_FLOOR_DIV, quotient_objection),
    MAP(FLOOR_MOD, "floor_mod", MAP_FLOOR_MOD, quotient_objection),
    MAP(EQUAL, "compare", MAP_EQUAL, compare_objection),
    MAP(NOT_EQUAL, "compare", MAP_NOT_EQUAL, compare_objection),
    MAP(LESS, "compare", MAP_LESS, compare_objection),
    MAP(LESS_EQUAL, "compare", MAP_LESS_EQUAL, compare_objection),
    MAP(GREATER, "compare", MAP_GREATER, compare_objection),
    MAP(GREATER_EQUAL, "compare", MAP_GREATER_EQUAL, compare_objection),
    MAP(LOGICAL_AND, "and", MAP_MINIMUM, NULL),
    MAP(LOGICAL_OR, "or", MAP_MAXIMUM, NULL),
    MAP(LOGICAL_NOT, "not", MAP_NOT, NULL),
    MAP(SIN, "sin", MAP_SIN, real_objection),
    MAP(COS, "cos", MAP_COS, real_objection),
    MAP(POW, "pow", MAP_POW, real_objection),
    TYPED(ONE_HOT, "one_hot", one_hot_forward, ~BIT(1), NULL, .any_layout = true),
    TYPED(CAST, "cast", cast_forward, BIT(0), NULL, .any_layout = true),
    {0},
};
