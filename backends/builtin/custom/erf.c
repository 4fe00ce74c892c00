#include "builtin/custom/custom.h"

static ferry_status infer(void *user, const ferry_operands *operands, size_t *scratch_bytes,
                          ferry_error *error) {
    (void)user, (void)scratch_bytes;
    FERRY_TRY(expect_arity(operands, 1, 1, 1, error));
    operands->outputs[0]->shape = operands->inputs[0]->shape;
    return expect_floats(operands, error);
}

static ferry_status run(void *user, const ferry_operands *operands, ferry_error *error) {
    (void)user, (void)error;
    const float *x = operands->input_data[0];
    float *y = operands->output_data[0];
    size_t count = ferry_tensor_elements(operands->inputs[0]);
    for (size_t i = 0; i < count && !ferry_operands_cancelled(operands); i++)
        y[i] = erff(x[i]);
    return FERRY_OK;
}

const ferry_custom_operator custom_erf = {sizeof custom_erf, "Erf", .infer = infer, .run = run};
