/* What each constant is for. A file does not say which were learned, and converters spell a norm in
 * many ways, so this follows what the values are as they flow through the operators. */
#include "graph/elements.h"
#include "graph/movement.h"
#include "graph/operator_table.h"
#include "trainable/preparation.h"
#include "trainable/values.h"

#include <string.h>

typedef enum flow_kind {
    FLOW_PLAIN,
    FLOW_PRODUCT,    /* of a layer, before any activation */
    FLOW_LOOKED_UP,  /* rows of a table */
    FLOW_STATISTIC,  /* a mean or a sum, such as a variance */
    FLOW_DEVIATION,  /* its root, or one over that */
    FLOW_NORMALIZED, /* divided by a deviation */
    FLOW_SCALED,     /* and multiplied by a norm's scale */
    FLOW_NEGATED,
    FLOW_BELOW_ZERO, /* the part of a value that PRELU's slope applies to */
} flow_kind;

typedef struct flow {
    flow_kind kind;
    int32_t layers[2];   /* of a product: the operator, and another that is added to it; or -1 */
    bool is_part;        /* of a product: only a slice of it */
    bool follows_weight; /* something learned lies in front of it */
} flow;

typedef struct survey {
    preparation *p;
    flow *flows; /* by tensor */
} survey;

/* An operand of an operator, and the constant that it is or only rearranges. */
typedef struct operand {
    int32_t id;
    flow flow;
    bool is_fixed;
    const ferry_tensor *constant; /* NULL unless it holds real numbers */
    input_note *use;              /* where that is first read */
} operand;

static const ferry_operator *producer_of(const preparation *p, int32_t id) {
    int32_t index = id == FERRY_NO_TENSOR ? -1 : p->tensors[id].producer;
    return index < 0 ? NULL : p->graph->operators[index];
}

static operand operand_of(const survey *s, const ferry_operator *op, int32_t position) {
    enum { MOST_MOVES = 8 };
    preparation *p = s->p;
    operand found = {.id = ferry_operator_input(op, position), .is_fixed = true};
    if (found.id == FERRY_NO_TENSOR)
        return found;
    found.flow = s->flows[found.id];
    found.is_fixed = p->tensors[found.id].is_fixed;
    for (int moves = 0; moves < MOST_MOVES && input_source(p, op, position) == FERRY_NO_TENSOR;
         moves++) {
        op = producer_of(p, ferry_operator_input(op, position));
        if (!found.is_fixed || !op || !operator_moves_input(op->type, 0) ||
            operator_moves_input(op->type, 1))
            return found;
        position = 0;
    }
    int32_t source = input_source(p, op, position);
    if (source != FERRY_NO_TENSOR && position < NOTED_INPUTS &&
        holds_reals(p->graph->tensors[source]) &&
        ferry_tensor_elements(p->graph->tensors[source])) {
        found.constant = p->graph->tensors[source];
        found.use = &p->operators[op->index].inputs[position];
    }
    return found;
}

static bool is_array(operand of) {
    return of.constant && ferry_tensor_elements(of.constant) > 1;
}

static bool is_fixed_array(operand of, bool is_added) {
    return is_array(of) && (is_mask(of.constant, is_added) || is_sinusoid(of.constant));
}

/* Converters merge constants of equal values, such as the ones of all fresh norms. Those that
 * differ within themselves are one weight that is really shared. */
static bool give_role(operand to, constant_role role) {
    if (!to.constant)
        return false;
    bool is_added = role == ROLE_BIAS || role == ROLE_SHIFT || role == ROLE_POSITIONS;
    to.use->role = is_fixed_array(to, is_added) ? ROLE_FIXED : role;
    to.use->tie = count_distinct(to.constant) == 1 ? TIED_TO_NONE : TIED_TO_ALL;
    return to.use->role == role;
}

static bool give_array_role(operand to, constant_role role) {
    return is_array(to) && give_role(to, role);
}

static bool lacks_bias(const preparation *p, int32_t layer) {
    const ferry_operator *op = p->graph->operators[layer];
    int32_t bias = input_source(p, op, bias_position(op));
    return !bias_position(op) || ferry_operator_input(op, bias_position(op)) == FERRY_NO_TENSOR ||
           (bias != FERRY_NO_TENSOR && is_filled_with(p->graph->tensors[bias], 0));
}

static bool is_vector(const ferry_tensor *tensor) {
    int32_t long_axes = 0;
    for (int32_t axis = 0; axis < tensor->shape.rank; axis++)
        long_axes += tensor->shape.dims[axis] != 1;
    return long_axes == 1;
}

static bool is_bias_for(const preparation *p, const ferry_tensor *constant, int32_t layer) {
    const ferry_operator *op = p->graph->operators[layer];
    if (!p->operators[layer].is_layer)
        return is_vector(constant) && lacks_bias(p, layer);
    int32_t units = p->graph->tensors[op->inputs[1]]->shape.dims[filter_output_axis(op)];
    return ferry_tensor_elements(constant) == (size_t)units && lacks_bias(p, layer);
}

/* A layer that has a bias gets another only in an unrolled cell, whose first step has the recurrent
 * layer's bias without that layer. */
static flow_kind add_to_product(preparation *p, const ferry_operator *op, flow product,
                                operand constant) {
    int32_t layer = product.layers[0];
    bool is_missing = is_bias_for(p, constant.constant, layer);
    if (!is_missing && !is_vector(constant.constant))
        return op->index < p->last_layer && give_role(constant, ROLE_POSITIONS) ? FLOW_LOOKED_UP
                                                                                : FLOW_PLAIN;
    if ((!is_missing && !product.is_part) || !give_role(constant, ROLE_BIAS))
        return FLOW_PLAIN;
    /* A cell's steps share their bias. Fresh cells may all have the same zeros and ones. */
    if (count_distinct(constant.constant) <= 2 && p->operators[layer].is_layer)
        constant.use->tie = input_source(p, p->graph->operators[layer], 1);
    for (int i = 0; i < 2 && product.layers[i] >= 0; i++)
        if (is_bias_for(p, constant.constant, product.layers[i]))
            p->operators[product.layers[i]].unfused_bias = constant.use;
    return FLOW_PLAIN;
}

static bool is_in_norm(flow_kind kind) {
    return kind >= FLOW_STATISTIC && kind <= FLOW_SCALED;
}

static flow_kind with_array(preparation *p, const ferry_operator *op, flow x, operand constant) {
    bool adds = op->type == FERRY_OP_ADD || op->type == FERRY_OP_SUB;
    bool multiplies =
        op->type == FERRY_OP_MUL || (op->type == FERRY_OP_DIV && op->inputs[0] == constant.id);
    if (x.kind == FLOW_STATISTIC && count_distinct(constant.constant) == 1) {
        constant.use->role = ROLE_FIXED;
        return FLOW_STATISTIC;
    }
    if (x.follows_weight && (adds || multiplies) && constant.use->role == ROLE_NONE &&
        count_distinct(constant.constant) > 1)
        give_role(constant, ROLE_UNKNOWN);
    if (is_fixed_array(constant, adds)) {
        constant.use->role = ROLE_FIXED;
        return adds && x.kind == FLOW_LOOKED_UP ? x.kind : FLOW_PLAIN;
    }
    if (multiplies && (x.kind == FLOW_DEVIATION || x.kind == FLOW_NORMALIZED))
        return give_role(constant, ROLE_SCALE) ? FLOW_SCALED : FLOW_PLAIN;
    if (multiplies && x.kind == FLOW_BELOW_ZERO)
        give_role(constant, ROLE_SLOPE);
    if (adds && (x.kind == FLOW_NORMALIZED || x.kind == FLOW_SCALED))
        give_role(constant, ROLE_SHIFT);
    if (op->type == FERRY_OP_ADD && x.kind == FLOW_LOOKED_UP)
        return give_role(constant, ROLE_POSITIONS) ? FLOW_LOOKED_UP : FLOW_PLAIN;
    return op->type == FERRY_OP_ADD && x.kind == FLOW_PRODUCT ? add_to_product(p, op, x, constant)
                                                              : FLOW_PLAIN;
}

static flow_kind with_scalar(const ferry_operator *op, flow x, operand scalar) {
    bool multiplies = op->type == FERRY_OP_MUL || op->type == FERRY_OP_DIV;
    double value = scalar.constant ? real_element(scalar.constant, 0) : 1;
    if (scalar.constant && is_in_norm(x.kind))
        scalar.use->role = ROLE_FIXED;
    if (op->type == FERRY_OP_POW && x.kind == FLOW_STATISTIC)
        return value == 0.5 || value == -0.5 ? FLOW_DEVIATION : FLOW_STATISTIC;
    if (is_in_norm(x.kind) && (x.kind <= FLOW_DEVIATION || multiplies || op->type == FERRY_OP_SUB))
        return x.kind;
    if (multiplies && (x.kind == FLOW_LOOKED_UP || x.kind == FLOW_BELOW_ZERO))
        return x.kind;
    if (multiplies && value == -1)
        return FLOW_NEGATED;
    return op->type == FERRY_OP_MINIMUM && value == 0 ? FLOW_BELOW_ZERO : FLOW_PLAIN;
}

/* If the tensor is made for one reader, as some value times an array: gives that array the role. */
static bool give_factor_role(const survey *s, int32_t id, int32_t value, constant_role role) {
    const ferry_operator *product = producer_of(s->p, id);
    if (!product || product->type != FERRY_OP_MUL || s->p->tensors[id].readers != 1)
        return false;
    for (int32_t i = 0; i < 2; i++)
        if (value == FERRY_NO_TENSOR || ferry_operator_input(product, 1 - i) == value)
            if (give_array_role(operand_of(s, product, i), role))
                return true;
    return false;
}

static flow_kind multiplied(const survey *s, operand a, operand b) {
    if (a.flow.kind == FLOW_SCALED || b.flow.kind == FLOW_SCALED)
        return FLOW_SCALED;
    if (a.flow.kind != FLOW_DEVIATION && b.flow.kind != FLOW_DEVIATION)
        return FLOW_PLAIN;
    int32_t divided = b.flow.kind == FLOW_DEVIATION ? a.id : b.id;
    return give_factor_role(s, divided, FERRY_NO_TENSOR, ROLE_SCALE) ? FLOW_SCALED
                                                                     : FLOW_NORMALIZED;
}

static bool is_rectified(const preparation *p, int32_t id) {
    const ferry_operator *op = producer_of(p, id);
    return op && (op->type == FERRY_OP_RELU || op->params.activation == FERRY_ACTIVATION_RELU);
}

/* PRELU as relu(x) - slope * relu(-x), where a converter may have folded the minus into a copy of
 * the layer in front. One slope for all channels could as well be a fixed leak. */
static void find_slope(const survey *s, const ferry_operator *difference) {
    const ferry_operator *product = producer_of(s->p, ferry_operator_input(difference, 1));
    if (!product || product->type != FERRY_OP_MUL ||
        !is_rectified(s->p, ferry_operator_input(difference, 0)))
        return;
    for (int32_t i = 0; i < 2; i++) {
        operand slope = operand_of(s, product, i);
        if (is_rectified(s->p, ferry_operator_input(product, 1 - i)))
            give_role(slope, is_array(slope) ? ROLE_SLOPE : ROLE_UNKNOWN);
    }
}

static flow binary_flow(const survey *s, const ferry_operator *op) {
    operand a = operand_of(s, op, 0), b = operand_of(s, op, 1);
    flow result = a.is_fixed ? b.flow : a.flow;
    operand fixed = a.is_fixed ? a : b;
    bool adds = op->type == FERRY_OP_ADD || op->type == FERRY_OP_SUB;
    if (op->type == FERRY_OP_SUB)
        find_slope(s, op);
    if (fixed.is_fixed)
        result.kind =
            is_array(fixed) ? with_array(s->p, op, result, fixed) : with_scalar(op, result, fixed);
    else if (a.flow.kind == b.flow.kind && (adds || a.flow.kind == FLOW_STATISTIC))
        result.layers[1] = b.flow.layers[0];
    else if (op->type == FERRY_OP_MUL || op->type == FERRY_OP_DIV)
        result.kind = multiplied(s, a, b);
    else
        result.kind = FLOW_PLAIN;
    return result;
}

static flow moved_flow(const survey *s, const ferry_operator *op) {
    flow result = {FLOW_PLAIN};
    bool is_first = true;
    for (int32_t i = 0; i < op->input_count; i++) {
        operand input = operand_of(s, op, i);
        if (!operator_moves_input(op->type, i))
            continue;
        if (op->type == FERRY_OP_CONCATENATION && is_array(input) &&
            count_distinct(input.constant) > 2)
            give_role(input, ROLE_UNKNOWN);
        if (input.is_fixed)
            continue;
        result = is_first ? input.flow : result.kind == input.flow.kind ? result : (flow){0};
        is_first = false;
    }
    result.is_part |= op->type == FERRY_OP_SLICE || op->type == FERRY_OP_STRIDED_SLICE ||
                      op->type == FERRY_OP_UNPACK || op->output_count > 1;
    return result;
}

static flow lookup_flow(const survey *s, const ferry_operator *op) {
    operand table = operand_of(s, op, operator_find(op->type)->data_input);
    if (!table.constant)
        return moved_flow(s, op);
    bool is_learned = table.constant->shape.rank >= 2 && give_array_role(table, ROLE_TABLE);
    return (flow){is_learned ? FLOW_LOOKED_UP : FLOW_PLAIN, .follows_weight = is_learned};
}

/* Of a layer, or of any other operator that multiplies by a matrix or a filter. */
static flow product_flow(const survey *s, const ferry_operator *op) {
    bool is_layer = s->p->operators[op->index].is_layer, is_learned = is_layer;
    for (int32_t i = 0; !is_layer && i < 2; i++)
        is_learned |= give_array_role(operand_of(s, op, i), ROLE_MATRIX);
    int32_t bias = bias_position(op);
    input_note *uses = s->p->operators[op->index].inputs;
    if (is_layer)
        uses[1].role = ROLE_FILTER;
    if (is_layer && input_source(s->p, op, bias) != FERRY_NO_TENSOR) {
        uses[bias].role = ROLE_BIAS;
        uses[bias].tie = TIED_TO_NONE;
    } else if (is_learned && bias) {
        give_role(operand_of(s, op, bias), ROLE_BIAS);
    }
    return (flow){is_learned ? FLOW_PRODUCT : FLOW_PLAIN, {op->index, -1}, false, is_learned};
}

static flow_kind unary_flow(ferry_operator_type type, flow_kind kind) {
    if (kind == FLOW_STATISTIC)
        return type == FERRY_OP_SQRT || type == FERRY_OP_RSQRT ? FLOW_DEVIATION : kind;
    if (type == FERRY_OP_NEG)
        return is_in_norm(kind) || kind == FLOW_BELOW_ZERO ? kind : FLOW_NEGATED;
    return type == FERRY_OP_RELU && kind == FLOW_NEGATED ? FLOW_BELOW_ZERO : FLOW_PLAIN;
}

/* Those whose inputs are x, gamma and beta. */
static bool is_composite_norm(const ferry_operator *op) {
    static const char *const names[] = {"odml.rms_norm", "odml.layer_norm", "odml.group_norm"};
    for (size_t i = 0; op->type == FERRY_OP_STABLEHLO_COMPOSITE && i < COUNT_OF(names); i++)
        if (op->custom_name && strcmp(op->custom_name, names[i]) == 0)
            return true;
    return false;
}

static flow follow(const survey *s, const ferry_operator *op) {
    switch (is_composite_norm(op) ? FERRY_OP_RMS_NORM : op->type) {
    case FERRY_OP_GATHER:
    case FERRY_OP_GATHER_ND:
    case FERRY_OP_STABLEHLO_GATHER:
    case FERRY_OP_EMBEDDING_LOOKUP:
    case FERRY_OP_EMBEDDING_LOOKUP_SPARSE:
        return lookup_flow(s, op);
    case FERRY_OP_BATCH_TO_SPACE_ND:
        return operand_of(s, op, 0).flow;
    case FERRY_OP_MEAN:
    case FERRY_OP_SUM:
    case FERRY_OP_AVERAGE_POOL_2D:
        return (flow){FLOW_STATISTIC};
    case FERRY_OP_L2_NORMALIZATION:
        return (flow){FLOW_NORMALIZED};
    case FERRY_OP_INSTANCE_NORM:
    case FERRY_OP_RMS_NORM: {
        give_array_role(operand_of(s, op, 2), ROLE_SHIFT);
        return (flow){give_array_role(operand_of(s, op, 1), ROLE_SCALE) ? FLOW_SCALED
                                                                        : FLOW_NORMALIZED};
    }
    case FERRY_OP_PRELU:
        give_role(operand_of(s, op, 1), ROLE_SLOPE);
        return (flow){FLOW_PLAIN};
    case FERRY_OP_SELECT:
    case FERRY_OP_SELECT_V2:
        for (int32_t i = 1; i <= 2 && op->input_count == 3; i++)
            give_factor_role(s, op->inputs[i], op->inputs[3 - i], ROLE_SLOPE);
        return (flow){FLOW_PLAIN};
    default:
        break;
    }
    if (bias_position(op) || op->type == FERRY_OP_BATCH_MATMUL)
        return product_flow(s, op);
    if (operator_moves_input(op->type, 0) || operator_moves_input(op->type, 1))
        return moved_flow(s, op);
    const operator_info *info = operator_find(op->type);
    if (!info || !(info->traits & OPERATOR_ELEMENTWISE) || op->input_count > 2)
        return (flow){FLOW_PLAIN};
    return op->input_count == 2 ? binary_flow(s, op)
                                : (flow){unary_flow(op->type, operand_of(s, op, 0).flow.kind)};
}

ferry_status find_roles(preparation *p) {
    if (p->has_roles)
        return FERRY_OK;
    p->has_roles = true;
    survey s = {p, BUILDER_NEW(p->builder, flow, p->graph->tensor_count)};
    for (int32_t index = 0; s.flows && index < p->graph->operator_count; index++) {
        const ferry_operator *op = p->graph->operators[index];
        flow result = follow(&s, op);
        if (op->params.activation != FERRY_ACTIVATION_NONE)
            result.kind = op->params.activation == FERRY_ACTIVATION_RELU
                              ? unary_flow(FERRY_OP_RELU, result.kind)
                              : FLOW_PLAIN;
        for (int32_t i = 0; i < op->input_count; i++)
            result.follows_weight |=
                op->inputs[i] != FERRY_NO_TENSOR && s.flows[op->inputs[i]].follows_weight;
        for (int32_t i = 0; i < op->output_count; i++)
            s.flows[op->outputs[i]] = result;
    }
    return p->error->status;
}
