/* What each operator means in an expression. */
#include "cpu/layers/expression.h"

typedef struct meaning {
    ferry_operator_type type;
    cpu_role role;
    cpu_function function;
    int32_t arity;
} meaning;

#define AS(type, function, arity)                                                                  \
    { FERRY_OP_##type, CPU_ROLE_ELEMENTWISE, CPU_##function, arity }
#define SAME(type, arity, ...) AS(type, type, arity),
#define MOVE(type)                                                                                 \
    { FERRY_OP_##type, CPU_ROLE_MOVE, CPU_COPY, 1 }
#define ROWS(type, function)                                                                       \
    { FERRY_OP_##type, CPU_ROLE_ROWS, CPU_##function, 1 }
#define REDUCTION(type, function)                                                                  \
    { FERRY_OP_##type, CPU_ROLE_REDUCTION, CPU_ROW_##function, 1 }

// clang-format off
static const meaning meanings[] = {
    MOVE(RESHAPE), MOVE(SQUEEZE), MOVE(EXPAND_DIMS), MOVE(TRANSPOSE), MOVE(SLICE),
    MOVE(STRIDED_SLICE), MOVE(REVERSE_V2), MOVE(TILE), MOVE(BROADCAST_TO), MOVE(SPACE_TO_DEPTH),
    MOVE(DEPTH_TO_SPACE),

    CPU_VECTOR_OPERATORS(SAME)
    CPU_LIBRARY_OPERATORS(SAME)

    AS(RELU, CLAMP, 1), AS(RELU6, CLAMP, 1), AS(RELU_N1_TO_1, CLAMP, 1), AS(RELU_0_TO_1, CLAMP, 1),
    AS(ADD_N, ADD, 2), AS(CAST, COPY, 1), AS(GREATER, LESS, 2), AS(GREATER_EQUAL, LESS_EQUAL, 2),
    AS(LOGICAL_AND, MINIMUM, 2), AS(LOGICAL_OR, MAXIMUM, 2), AS(LOGICAL_NOT, NOT, 1),
    AS(SELECT_V2, SELECT, 3), AS(GLU, SWISH, 1),

    ROWS(SOFTMAX, SOFTMAX), ROWS(LOG_SOFTMAX, LOG_SOFTMAX), ROWS(L2_NORMALIZATION, ROW_SQUARES),
    ROWS(RMS_NORM, ROW_SQUARES), ROWS(LAYER_NORM, STANDARDIZE),

    REDUCTION(MEAN, SUM), REDUCTION(SUM, SUM), REDUCTION(REDUCE_PROD, PRODUCT),
    REDUCTION(REDUCE_MAX, MAXIMUM), REDUCTION(REDUCE_MIN, MINIMUM),
};
// clang-format on

static const meaning *find_meaning(ferry_operator_type type) {
    for (size_t i = 0; i < sizeof meanings / sizeof *meanings; i++)
        if (meanings[i].type == type)
            return &meanings[i];
    return NULL;
}

static bool is_reduction(const ferry_operator *op) {
    return find_meaning(op->type)->role == CPU_ROLE_REDUCTION;
}

size_t cpu_row_length(const cpu_lowering *lowering, const ferry_operator *op) {
    const ferry_shape *input = &cpu_tensor(lowering, op->inputs[0])->shape;
    if (!is_reduction(op))
        return (size_t)input->dims[input->rank - 1];
    return ferry_shape_elements(input) /
           ferry_tensor_elements(cpu_tensor(lowering, op->outputs[0]));
}

static bool reduces_last_axes(const ferry_operator *op, const ferry_shape *input) {
    bool reducing = false;
    for (int32_t axis = 0; axis < input->rank; axis++) {
        if (input->dims[axis] == 1)
            continue;
        if (reducing && !(op->geometry.axes >> axis & 1U))
            return false;
        reducing = op->geometry.axes >> axis & 1U;
    }
    return reducing;
}

static bool is_float_or_bool(ferry_type type) {
    return type == FERRY_FLOAT32 || type == FERRY_BOOL;
}

static bool has_elementwise_form(const cpu_lowering *lowering, const ferry_operator *op) {
    enum { MOST_ADDENDS = 12 };
    const ferry_tensor *input = cpu_tensor(lowering, op->inputs[0]);
    const ferry_tensor *output = cpu_tensor(lowering, op->outputs[0]);
    if (op->type == FERRY_OP_CAST)
        return output->type == FERRY_FLOAT32 &&
               (is_float_or_bool(input->type) || input->type == FERRY_UINT8 ||
                input->type == FERRY_INT8 || input->type == FERRY_INT16 ||
                input->type == FERRY_INT32);
    /* SELECT's condition may also go with the first axis, which is no broadcast. */
    if (op->type == FERRY_OP_SELECT && input->shape.rank != output->shape.rank &&
        ferry_tensor_elements(input) != 1)
        return false;
    return is_float_or_bool(input->type) && is_float_or_bool(output->type) &&
           op->input_count <= MOST_ADDENDS;
}

cpu_role cpu_operator_role(const cpu_lowering *lowering, const ferry_operator *op) {
    enum { LONGEST_REDUCED_ROW = 16384 };
    const meaning *found = find_meaning(op->type);
    if (!found || (op->params.activation != FERRY_ACTIVATION_NONE &&
                   (found->function < CPU_ADD || found->function > CPU_DIV)))
        return CPU_ROLE_NONE;
    /* Long rows that are scaled as a whole are planes, and group_norm.c needs no copy of them. */
    if (op->type == FERRY_OP_LAYER_NORM && cpu_row_length(lowering, op) > LONGEST_REDUCED_ROW &&
        !cpu_varies_by_channel(lowering, op, 1) && !cpu_varies_by_channel(lowering, op, 2))
        return CPU_ROLE_NONE;
    const ferry_tensor *input = cpu_tensor(lowering, op->inputs[0]);
    bool suits = false;
    if (found->role == CPU_ROLE_MOVE)
        suits = cpu_element_bytes(input) > 0;
    else if (found->role == CPU_ROLE_ELEMENTWISE)
        suits = has_elementwise_form(lowering, op);
    else if (input->type == FERRY_FLOAT32 && cpu_row_length(lowering, op) > 1)
        suits =
            found->role == CPU_ROLE_ROWS || (reduces_last_axes(op, &input->shape) &&
                                             cpu_row_length(lowering, op) <= LONGEST_REDUCED_ROW);
    return suits ? found->role : CPU_ROLE_NONE;
}

cpu_term cpu_operator_term(const cpu_lowering *lowering, const ferry_operator *op) {
    const meaning *found = find_meaning(op->type);
    cpu_term term = {.tensor = FERRY_NO_TENSOR,
                     .function = found->function,
                     .arity = found->arity,
                     .alpha = 1,
                     .bounds = cpu_activation_bounds(op->params.activation)};
    switch (op->type) {
    case FERRY_OP_RELU:
        term.bounds.low = 0;
        break;
    case FERRY_OP_RELU6:
        term.bounds = (cpu_bounds){0, 6};
        break;
    case FERRY_OP_RELU_N1_TO_1:
        term.bounds = (cpu_bounds){-1, 1};
        break;
    case FERRY_OP_RELU_0_TO_1:
        term.bounds = (cpu_bounds){0, 1};
        break;
    case FERRY_OP_GELU:
        term.function = op->params.approximate ? CPU_GELU_TANH : CPU_GELU;
        break;
    case FERRY_OP_GLU:
        if (op->params.mode == 1)
            term.function = op->params.approximate ? CPU_GELU_TANH : CPU_GELU;
        break;
    case FERRY_OP_LEAKY_RELU:
        term.alpha = op->params.alpha;
        break;
    case FERRY_OP_SOFTMAX:
        term.alpha = op->params.beta;
        break;
    case FERRY_OP_RSQRT:
        term.alpha = -0.0F; /* the one addend that keeps every sign */
        break;
    case FERRY_OP_LAYER_NORM:
        term.alpha = op->params.epsilon;
        break;
    case FERRY_OP_MEAN:
    case FERRY_OP_RMS_NORM:
        term.alpha = (float)(1 / (double)cpu_row_length(lowering, op));
        break;
    default:
        break;
    }
    return term;
}
