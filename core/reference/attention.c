#include "reference/product.h"
#include "reference/walk.h"

static size_t key_count(const ferry_operands *operands) {
    const ferry_shape *k = &operands->inputs[1]->shape;
    return (size_t)k->dims[k->rank - 2 + operands->op->params.adjoint_x];
}

size_t attention_scratch_bytes(const ferry_operands *operands) {
    return key_count(operands) * sizeof(double);
}

/* Where the matrix starts that a position of the scores reads. */
static size_t matrix_at(const operand *stack, const walk *w) {
    size_t matrix = 0;
    for (int32_t axis = 0; axis < stack->shape.rank - 2; axis++) {
        int32_t own = axis + w->shape->rank - stack->shape.rank, length = stack->shape.dims[axis];
        matrix = matrix * (size_t)length + (size_t)(w->at[own] / (w->shape->dims[own] / length));
    }
    return matrix * length_of(stack, -2) * length_of(stack, -1);
}

static double score(const kernel_call *call, const operand *k, const operand *mask, const walk *w) {
    const ferry_params *params = call->params;
    size_t depth = length_of(&call->x, -1), keys = key_count(call->operands);
    size_t query = (size_t)w->at[w->shape->rank - 2], key = (size_t)w->at[w->shape->rank - 1];
    line row = {&call->x, matrix_at(&call->x, w) + query * depth, 1};
    line column = params->adjoint_x ? (line){k, matrix_at(k, w) + key, keys}
                                    : (line){k, matrix_at(k, w) + key * depth, 1};
    double scaled = params->alpha * dot(row, column, depth);
    if (params->cell_clip > 0)
        scaled = params->cell_clip * tanh(scaled);
    if (!mask->tensor)
        return scaled;
    size_t place = index_broadcast(&mask->shape, w);
    if (mask->type == FERRY_FLOAT32)
        return (float)(scaled + get_real(mask, place));
    return (get_integer(mask, place) != 0) != params->reverse ? scaled : params->bias;
}

ferry_status reference_attention(const kernel_call *call) {
    operand k = call_input(call, 1), v = call_input(call, 2), mask = call_input(call, 3);
    double *weights = call->operands->scratch;
    size_t keys = key_count(call->operands), width = length_of(&call->y, -1);
    ferry_shape rows = call->y.shape;
    rows.dims[rows.rank - 1] = 1;
    WALK_UNLESS (w, &rows, call->cancel) {
        walk place = w;
        double largest = -INFINITY;
        double total = 0;
        for (size_t key = 0; key < keys; key++, place.at[rows.rank - 1]++) {
            weights[key] = call->params->beta * score(call, &k, &mask, &place);
            largest = fmax(largest, weights[key]);
        }
        for (size_t key = 0; key < keys; key++)
            total += weights[key] = exp(weights[key] - largest);
        size_t values = matrix_at(&v, &w);
        for (size_t column = 0; column < width; column++) {
            double sum = 0;
            for (size_t key = 0; key < keys; key++)
                sum += weights[key] *
                       get_real(&v, values + (call->params->adjoint_y ? column * keys + key
                                                                      : key * width + column));
            set_real(&call->y, w.index * width + column, sum / total);
        }
    }
    return FERRY_OK;
}
