#include "reference/product.h"

#include "graph/operator_table.h"
#include "reference/rescale.h"

double dot(line a, line b, size_t count) {
    double sum = 0;
    if (a.of->type == FERRY_FLOAT32 && b.of->type == FERRY_FLOAT32) {
        const float *left = a.of->data;
        const float *right = b.of->data;
        for (size_t i = 0; i < count; i++)
            sum += (double)left[a.first + i * a.step] * right[b.first + i * b.step];
    } else if (a.of->type == FERRY_INT8 && b.of->type == FERRY_INT8) {
        const int8_t *left = a.of->data;
        const int8_t *right = b.of->data;
        for (size_t i = 0; i < count; i++)
            sum += (left[a.first + i * a.step] - a.of->zero_point) *
                   (right[b.first + i * b.step] - b.of->zero_point);
    } else {
        for (size_t i = 0; i < count; i++)
            sum +=
                get_centered(a.of, a.first + i * a.step) * get_centered(b.of, b.first + i * b.step);
    }
    return sum;
}

/* The first dynamic-range converter wrote signed bytes into uint8 tensors. */
operand weights_input(const kernel_call *call, int32_t position, bool meets_floats) {
    operand weights = call_input(call, position);
    if (call->params->weight_only) {
        /* Like blocks, these are scaled one by one, along whichever axis. */
        weights.kind = KIND_BLOCKWISE;
        weights.scale = 1;
        return weights;
    }
    if (meets_floats && weights.type == FERRY_UINT8 && weights.zero_point == 0)
        weights.type = FERRY_INT8;
    return weights;
}

void round_to_8_bits(float *to, const float *from, size_t count, size_t step) {
    double low = 0;
    double high = 0;
    for (size_t i = 0; i < count; i++) {
        low = minimum(low, from[i * step]);
        high = maximum(high, from[i * step]);
    }
    float scale = (float)((high - low) / 255);
    float inverse = 1 / scale;
    float zero = (float)round(-128 - low / ((high - low) / 255));
    for (size_t i = 0; i < count; i++) {
        float value = from[i * step];
        if (!isfinite(scale))
            value = NAN;
        else if (isfinite(inverse))
            value = ((float)clamp(zero + rintf(value * inverse), -128, 127) - zero) * scale;
        to[i * step] = value;
    }
}

/* Each group gets a symmetric grid, unless one grid for the whole row is finer in the mean square.
 */
static void round_by_groups(float *to, const float *from, size_t count) {
    double low = 0;
    double high = 0;
    double squares = 0;
    for (size_t first = 0; first < count; first += ROUNDED_GROUP) {
        double largest = 0;
        for (size_t i = first; i < first + ROUNDED_GROUP; i++) {
            low = minimum(low, from[i]);
            high = maximum(high, from[i]);
            largest = maximum(largest, fabsf(from[i]));
        }
        float scale = (float)largest / 127;
        float inverse = 1 / scale;
        squares += (double)scale * scale * ROUNDED_GROUP;
        for (size_t i = first; i < first + ROUNDED_GROUP; i++)
            to[i] = isfinite(inverse) ? rintf(from[i] * inverse) * scale : from[i];
    }
    double whole = (high - low) / 255;
    if (!isfinite(whole) || squares > whole * whole * (double)count)
        round_to_8_bits(to, from, count, 1);
}

static bool has_grouped_input(const ferry_operands *operands) {
    return operands->op->type == FERRY_OP_FULLY_CONNECTED && operands->op->params.mode == 1 &&
           operands->inputs[1]->shape.dims[1] % ROUNDED_GROUP == 0;
}

static bool is_dynamic_range(const ferry_operands *operands) {
    const ferry_tensor *x = operands->inputs[operator_find(operands->op->type)->data_input];
    const ferry_tensor *weights = operands->inputs[1];
    return x->type == FERRY_FLOAT32 && weights->type != FERRY_FLOAT32 &&
           (!weights->blocks || has_grouped_input(operands)) && !operands->op->params.weight_only;
}

size_t product_scratch_bytes(const ferry_operands *operands) {
    const ferry_tensor *x = operands->inputs[operator_find(operands->op->type)->data_input];
    return is_dynamic_range(operands) ? ferry_tensor_bytes(x) : 0;
}

product product_begin(const kernel_call *call, int32_t bias_position) {
    return (product){.call = call,
                     .x = call->x,
                     .weights = weights_input(call, 1, !is_quantized(&call->x)),
                     .bias = call_input(call, bias_position)};
}

void product_round_input(product *p, size_t count, size_t step) {
    if (!is_dynamic_range(p->call->operands))
        return;
    const float *from = p->x.data;
    float *to = p->x.data = p->call->operands->scratch;
    const bool by_groups = has_grouped_input(p->call->operands);
    for (size_t block = 0; block < p->x.count; block += count * step) {
        if (by_groups)
            round_by_groups(to + block, from + block, count);
        for (size_t first = block; !by_groups && first < block + step; first++)
            round_to_8_bits(to + first, from + first, count, step);
    }
}

void product_store(const product *p, const operand *weights, size_t channel, size_t index,
                   double sum) {
    const operand *y = &p->call->y;
    ferry_activation activation = p->call->params->activation;
    double bias = p->bias.tensor ? get_centered(&p->bias, channel) : 0;
    if (y->type == FERRY_INT32) {
        set_real(y, index, sum);
        return;
    }
    if (!is_quantized(y)) {
        set_real(y, index, activate(sum * weights->scale + bias, activation));
        return;
    }
    multiplier by = multiplier_of(p->x.scale * weights->scale / y->scale);
    bool wide = p->x.type == FERRY_INT16 && !(p->bias.tensor && p->bias.type == FERRY_INT32);
    int64_t total = to_integer(sum + bias);
    set_steps(y, index, wide ? rescale_wide(total, by) : rescale(total, by), activation);
}
