/* Builds an expression from its result back to tensors that exist. Moves only change how those are
 * indexed, so transposes, slices and broadcasts cost nothing and may cancel. */
#include "cpu/layers/expression.h"

#include "cpu/layers/defer.h"

enum { MOST_VISITS = 2 * CPU_MAX_TERMS };

typedef struct expression_builder {
    const cpu_lowering *lowering;
    cpu_expression *expression;
    bool space_split;
    bool has_short_rows; /* because of a move, which a copy then does faster than a tile */
    int32_t obstacle;    /* the tensor that could not be expressed */
    int32_t visit_count;
    struct {
        int32_t tensor, term;
        cpu_access access;
    } visits[MOST_VISITS];
} expression_builder;

static int32_t express(expression_builder *builder, int32_t tensor, const cpu_access *access);

static int32_t last_axis(const expression_builder *builder) {
    return builder->expression->space.rank - 1;
}

static bool repeats_along(const expression_builder *builder, const cpu_access *access,
                          int32_t axis) {
    return builder->expression->space.dims[axis] > 1 && access->strides[axis] == 0;
}

/* One place stays free, for copying the result. */
static int32_t add_term(expression_builder *builder, const cpu_term *term) {
    cpu_expression *expression = builder->expression;
    for (int32_t i = 0; i < term->arity; i++)
        if (term->operands[i] == CPU_NO_TERM)
            return CPU_NO_TERM;
    if (expression->count == CPU_MAX_TERMS - 1)
        return CPU_NO_TERM;
    expression->terms[expression->count] = *term;
    return expression->count++;
}

static cpu_term plain_term(cpu_function function, int32_t arity, int32_t a, int32_t b,
                           bool per_row) {
    return (cpu_term){.tensor = FERRY_NO_TENSOR,
                      .function = function,
                      .arity = arity,
                      .operands = {a, b},
                      .bounds = cpu_activation_bounds(FERRY_ACTIVATION_NONE),
                      .per_row = per_row};
}

static int32_t apply(expression_builder *builder, cpu_function function, int32_t arity, int32_t a,
                     int32_t b, bool per_row) {
    cpu_term term = plain_term(function, arity, a, b, per_row);
    return add_term(builder, &term);
}

static bool compose(expression_builder *builder, const cpu_view *view, cpu_access *access) {
    if (builder->space_split)
        return false;
    cpu_composition result = cpu_compose(&builder->expression->space, view, access);
    builder->space_split = result == CPU_SPACE_SPLIT;
    return result == CPU_COMPOSED;
}

static int32_t express_view(expression_builder *builder, int32_t tensor, cpu_view view,
                            cpu_access access) {
    cpu_view_simplify(&view);
    return compose(builder, &view, &access) ? express(builder, tensor, &access) : CPU_NO_TERM;
}

static int32_t express_input(expression_builder *builder, const ferry_operator *op,
                             int32_t position, const cpu_access *access) {
    const ferry_shape *input = &cpu_tensor(builder->lowering, op->inputs[position])->shape;
    const ferry_shape *output = &cpu_tensor(builder->lowering, op->outputs[0])->shape;
    return express_view(builder, op->inputs[position], cpu_broadcast_view(input, output), *access);
}

/* Squares and cubes are common, in norms and in GELU's formula, and powf() is slow. */
static float constant_exponent(const cpu_lowering *lowering, const ferry_operator *op) {
    const ferry_tensor *exponent =
        op->type == FERRY_OP_POW ? cpu_tensor(lowering, op->inputs[1]) : NULL;
    bool known = exponent && exponent->data && ferry_tensor_elements(exponent) == 1;
    return known ? *(const float *)exponent->data : 0;
}

static int32_t express_elementwise(expression_builder *builder, const ferry_operator *op,
                                   const cpu_access *access) {
    cpu_term term = cpu_operator_term(builder->lowering, op);
    term.per_row = repeats_along(builder, access, last_axis(builder));
    int32_t result = express_input(builder, op, 0, access);
    float exponent = constant_exponent(builder->lowering, op);
    if (exponent == 2 || exponent == 3) {
        int32_t square = apply(builder, CPU_SQUARE, 1, result, result, term.per_row);
        return exponent == 2 ? square : apply(builder, CPU_MUL, 2, square, result, term.per_row);
    }
    if (op->type == FERRY_OP_ADD_N) {
        for (int32_t i = 1; i < op->input_count; i++)
            result = apply(builder, CPU_ADD, 2, result, express_input(builder, op, i, access),
                           term.per_row);
        return result;
    }
    if (term.function == CPU_COPY)
        return result;
    bool swaps = op->type == FERRY_OP_GREATER || op->type == FERRY_OP_GREATER_EQUAL;
    term.operands[swaps] = result;
    for (int32_t i = 1; i < term.arity; i++)
        term.operands[swaps ? 0 : i] = express_input(builder, op, i, access);
    result = add_term(builder, &term);
    if (op->type == FERRY_OP_GLU)
        return apply(builder, CPU_MUL, 2, result, express_input(builder, op, 1, access),
                     term.per_row);
    if (op->params.activation == FERRY_ACTIVATION_TANH)
        return apply(builder, CPU_TANH, 1, result, result, term.per_row);
    return result;
}

/* A function of rows wants every element in memory, even if they are all the same. */
static int32_t express_rows_of(expression_builder *builder, int32_t tensor,
                               const cpu_access *access) {
    int32_t rows = express(builder, tensor, access);
    if (rows != CPU_NO_TERM && builder->expression->terms[rows].per_row)
        return apply(builder, CPU_COPY, 1, rows, rows, false);
    return rows;
}

static int32_t express_reduction(expression_builder *builder, const ferry_operator *op,
                                 cpu_access access) {
    size_t length = cpu_row_length(builder->lowering, op);
    int32_t last = last_axis(builder);
    if (builder->expression->space.dims[last] != length || access.strides[last] != 0)
        return CPU_NO_TERM;
    access.offset *= (ptrdiff_t)length;
    for (int32_t axis = 0; axis < last; axis++)
        access.strides[axis] *= (ptrdiff_t)length;
    access.strides[last] = 1;
    cpu_term term = cpu_operator_term(builder->lowering, op);
    term.per_row = true;
    term.operands[0] = express_rows_of(builder, op->inputs[0], &access);
    return add_term(builder, &term);
}

/* Applies a norm's gamma and beta. */
static int32_t express_affine(expression_builder *builder, const ferry_operator *op,
                              const cpu_access *access, int32_t result) {
    size_t length = cpu_row_length(builder->lowering, op);
    size_t elements = ferry_tensor_elements(cpu_tensor(builder->lowering, op->inputs[0]));
    for (int32_t position = 1; position <= 2; position++) {
        int32_t vector = ferry_operator_input(op, position);
        if (vector < 0)
            continue;
        bool single = ferry_tensor_elements(cpu_tensor(builder->lowering, vector)) == 1;
        cpu_view each_row = {{2, {elements / length, length}}, {0, {0, !single}}};
        result = apply(builder, position == 1 ? CPU_MUL : CPU_ADD, 2, result,
                       express_view(builder, vector, each_row, *access), false);
    }
    return result;
}

static int32_t express_row_operator(expression_builder *builder, const ferry_operator *op,
                                    cpu_access access) {
    const float smallest_l2_norm = 1e-6F;
    size_t length = cpu_row_length(builder->lowering, op);
    size_t elements = ferry_tensor_elements(cpu_tensor(builder->lowering, op->inputs[0]));
    /* Left unsimplified, this view splits the space into rows. */
    cpu_view rows = {{2, {elements / length, length}}, {0, {(ptrdiff_t)length, 1}}};
    int32_t last = last_axis(builder);
    if (!compose(builder, &rows, &access) || builder->expression->space.dims[last] != length ||
        access.strides[last] != 1)
        return CPU_NO_TERM;
    cpu_term term = cpu_operator_term(builder->lowering, op);
    int32_t input = term.operands[0] = express_rows_of(builder, op->inputs[0], &access);
    term.per_row = term.function >= CPU_ROW_SUM;
    int32_t result = add_term(builder, &term);
    if (op->type == FERRY_OP_LAYER_NORM)
        return express_affine(builder, op, &access, result);
    if (op->type == FERRY_OP_RMS_NORM) {
        cpu_term scale = plain_term(CPU_RSQRT, 1, result, result, true);
        scale.alpha = op->params.epsilon;
        return express_affine(builder, op, &access,
                              apply(builder, CPU_MUL, 2, input, add_term(builder, &scale), false));
    }
    if (op->type != FERRY_OP_L2_NORMALIZATION)
        return result;
    cpu_term norm = plain_term(CPU_SQRT, 1, result, result, true);
    norm.bounds.low = smallest_l2_norm;
    return apply(builder, CPU_DIV, 2, input, add_term(builder, &norm), false);
}

static int32_t express_move(expression_builder *builder, const ferry_operator *op, cpu_view view,
                            cpu_access access) {
    enum { SHORT_ROW = 8, MANY_POINTS = 2048 };
    const cpu_space *space = &builder->expression->space;
    const bool had_long_rows = space->dims[last_axis(builder)] >= SHORT_ROW;
    cpu_view_simplify(&view);
    if (compose(builder, &view, &access))
        return express(builder, op->inputs[0], &access);
    builder->has_short_rows |= had_long_rows && space->dims[last_axis(builder)] < SHORT_ROW &&
                               cpu_space_points(space) >= MANY_POINTS;
    return CPU_NO_TERM;
}

static int32_t express_operator(expression_builder *builder, const ferry_operator *op,
                                const cpu_access *access) {
    const cpu_lowering *lowering = builder->lowering;
    cpu_view view;
    const bool moves = cpu_operator_view(lowering->partition, op, &view);
    if (builder->has_short_rows &&
        moves != (cpu_operator_role(lowering, lowering->op) == CPU_ROLE_MOVE))
        return CPU_NO_TERM;
    if (moves)
        return express_move(builder, op, view, *access);
    /* Under such a broadcast it would be computed again and again. */
    for (int32_t axis = 0; axis < last_axis(builder); axis++)
        if (repeats_along(builder, access, axis))
            return CPU_NO_TERM;
    switch (cpu_operator_role(lowering, op)) {
    case CPU_ROLE_REDUCTION:
        return express_reduction(builder, op, *access);
    case CPU_ROLE_ROWS:
        return express_row_operator(builder, op, *access);
    default:
        return express_elementwise(builder, op, access);
    }
}

static int32_t express(expression_builder *builder, int32_t tensor, const cpu_access *access) {
    if (builder->obstacle != FERRY_NO_TENSOR)
        return CPU_NO_TERM;
    for (int32_t i = 0; i < builder->visit_count; i++)
        if (builder->visits[i].tensor == tensor &&
            cpu_access_equal(&builder->expression->space, &builder->visits[i].access, access))
            return builder->visits[i].term;
    const ferry_operator *op = cpu_deferred_operator(builder->lowering, tensor);
    cpu_term read = {.tensor = tensor,
                     .access = *access,
                     .per_row = repeats_along(builder, access, last_axis(builder))};
    int32_t term = op ? express_operator(builder, op, access) : add_term(builder, &read);
    if (term == CPU_NO_TERM || builder->visit_count == MOST_VISITS) {
        if (op && builder->obstacle == FERRY_NO_TENSOR)
            builder->obstacle = tensor;
        return CPU_NO_TERM;
    }
    builder->visits[builder->visit_count].tensor = tensor;
    builder->visits[builder->visit_count].term = term;
    builder->visits[builder->visit_count++].access = *access;
    return term;
}

static int32_t deferred_input(const cpu_lowering *lowering) {
    for (int32_t i = 0; i < lowering->op->input_count; i++)
        if (cpu_deferred_operator(lowering, lowering->op->inputs[i]))
            return lowering->op->inputs[i];
    return FERRY_NO_TENSOR;
}

int32_t cpu_expression_build(const cpu_lowering *lowering, cpu_expression *expression) {
    expression_builder builder;
    int32_t result;
    builder.lowering = lowering;
    builder.expression = expression;
    builder.has_short_rows = false;
    expression->space = (cpu_space){1, {ferry_tensor_elements(cpu_output(lowering, 0))}};
    do {
        builder.space_split = false;
        builder.obstacle = FERRY_NO_TENSOR;
        builder.visit_count = expression->count = 0;
        cpu_access dense = cpu_dense_access(&expression->space);
        result = express_operator(&builder, lowering->op, &dense);
    } while (builder.space_split);
    /* An operator whose inputs all exist always has an expression. */
    if (result == CPU_NO_TERM)
        return builder.obstacle != FERRY_NO_TENSOR ? builder.obstacle : deferred_input(lowering);
    expression->count = result + 1;
    return FERRY_NO_TENSOR;
}
