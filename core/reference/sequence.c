#include "reference/sequence.h"

#include "base/size.h"

sequence sequence_of(const kernel_call *call) {
    const operand *x = &call->x;
    if (x->shape.rank == 2)
        return (sequence){length_of(x, 0), 1, length_of(x, 1), 1, 0};
    if (call->geometry->axis == 0)
        return (sequence){length_of(x, 1), length_of(x, 0), length_of(x, 2), 1, length_of(x, 1)};
    return (sequence){length_of(x, 0), length_of(x, 1), length_of(x, 2), length_of(x, 1), 1};
}

static size_t longest_side(const ferry_operands *operands) {
    int32_t longest = 0;
    for (int32_t i = 1; i < operands->op->input_count; i++) {
        const ferry_tensor *input = operands->inputs[i];
        for (int32_t axis = 0; input && input->shape.rank == 2 && axis < 2; axis++)
            longest = input->shape.dims[axis] > longest ? input->shape.dims[axis] : longest;
    }
    return (size_t)longest;
}

size_t recurrent_scratch_bytes(const ferry_operands *operands) {
    return size_times(longest_side(operands), SCRATCH_ROWS * sizeof(float));
}

float *scratch_row(const kernel_call *call, size_t row) {
    return (float *)call->operands->scratch + row * longest_side(call->operands);
}

void load_row(float *to, const operand *from, size_t row, size_t width) {
    for (size_t i = 0; i < width; i++)
        to[i] = (float)get_real(from, row * width + i);
}

void store_row(const operand *to, size_t row, const float *from, size_t width) {
    for (size_t i = 0; i < width; i++)
        set_real(to, row * width + i, from[i]);
}

void store_result(const kernel_call *call, const sequence *s, size_t row, const float *from,
                  size_t width) {
    size_t first = row * length_of(&call->y, -1) + s->output_before;
    for (size_t i = 0; i < width; i++)
        set_real(&call->y, first + i, from[i]);
}

double vector_value(const kernel_call *call, int32_t position, size_t index) {
    operand vector = weights_input(call, position, !is_quantized(&call->x));
    if (!vector.tensor)
        return 0;
    double scale = vector.type == FERRY_INT32 ? vector.tensor->quantization.scales[0] : 1;
    return get_real(&vector, index) * scale;
}

void add_matrix_product(const kernel_call *call, int32_t position, const float *row, float *sums) {
    bool meets_floats = !is_quantized(&call->x);
    operand matrix = weights_input(call, position, meets_floats);
    size_t width = length_of(&matrix, 1);
    operand vector = {.type = FERRY_FLOAT32, .data = (void *)row};
    if (meets_floats && matrix.type != FERRY_FLOAT32) {
        vector.data = scratch_row(call, SCRATCH_ROWS - 1);
        round_to_8_bits(vector.data, row, width, 1);
    }
    for (size_t i = 0; i < length_of(&matrix, 0); i++) {
        operand weights = operand_channel(&matrix, i);
        sums[i] += (float)(dot((line){&vector, 0, 1}, (line){&weights, i * width, 1}, width) *
                           weights.scale);
    }
}
