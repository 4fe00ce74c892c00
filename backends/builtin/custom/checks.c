#include "builtin/custom/custom.h"

#include "ferry/graph.h"

ferry_status expect_tensors(const ferry_operands *operands, int32_t inputs, int32_t min_outputs,
                            int32_t max_outputs, ferry_error *error) {
    const ferry_operator *op = operands->op;
    EXPECT(op->input_count == inputs, "it has %d inputs, but takes %d", op->input_count, inputs);
    EXPECT(op->output_count >= min_outputs && op->output_count <= max_outputs,
           "it has %d outputs, but gives %d", op->output_count,
           op->output_count < min_outputs ? min_outputs : max_outputs);
    for (int32_t i = 0; i < op->input_count; i++)
        EXPECT(operands->inputs[i], "input %d is missing", i);
    for (int32_t i = 0; i < op->output_count; i++)
        EXPECT(operands->outputs[i], "output %d is missing", i);
    return FERRY_OK;
}

ferry_status expect_arity(const ferry_operands *operands, int32_t inputs, int32_t min_outputs,
                          int32_t max_outputs, ferry_error *error) {
    FERRY_TRY(expect_tensors(operands, inputs, min_outputs, max_outputs, error));
    return attributes_check(operands->op, error);
}

ferry_status expect_rank(const ferry_tensor *tensor, int32_t rank, ferry_error *error) {
    EXPECT(tensor->shape.rank == rank, "\"%s\" has rank %d, but must have rank %d", tensor->name,
           tensor->shape.rank, rank);
    return FERRY_OK;
}

ferry_status expect_shape(const ferry_tensor *tensor, ferry_shape shape, ferry_error *error) {
    EXPECT(ferry_shape_equal(&tensor->shape, &shape), "\"%s\" has the shape %s, but must have %s",
           tensor->name, shape_text(&tensor->shape).text, shape_text(&shape).text);
    return FERRY_OK;
}

ferry_status expect_type(const ferry_tensor *tensor, ferry_type type, ferry_error *error) {
    if (tensor->type != type)
        return FAIL(error, FERRY_UNSUPPORTED, "\"%s\" is %s, but must be %s", tensor->name,
                    ferry_type_name(tensor->type), ferry_type_name(type));
    return FERRY_OK;
}

ferry_status expect_floats(const ferry_operands *operands, ferry_error *error) {
    for (int32_t i = 0; i < operands->op->input_count; i++)
        FERRY_TRY(expect_type(operands->inputs[i], FERRY_FLOAT32, error));
    for (int32_t i = 0; i < operands->op->output_count; i++)
        FERRY_TRY(expect_type(operands->outputs[i], FERRY_FLOAT32, error));
    return FERRY_OK;
}

ferry_status expect_integers(const ferry_tensor *tensor, size_t count, ferry_error *error) {
    if (tensor->type != FERRY_INT64)
        FERRY_TRY(expect_type(tensor, FERRY_INT32, error));
    EXPECT(ferry_tensor_elements(tensor) == count, "\"%s\" has %zu elements, but must have %zu",
           tensor->name, ferry_tensor_elements(tensor), count);
    return FERRY_OK;
}

ferry_status expect_option(const ferry_operator *op, const char *key, int32_t low, int32_t high,
                           ferry_error *error) {
    double value = attribute_number(op, key, NAN);
    EXPECT(value >= low && value <= high, "its option %s must be from %d to %d", key, low, high);
    return FERRY_OK;
}
