/* MatrixBandPart keeps some diagonals below and above the main one. A negative count keeps all. */
#include "builtin/custom/custom.h"

static ferry_status infer(void *user, const ferry_operands *operands, size_t *scratch_bytes,
                          ferry_error *error) {
    (void)user, (void)scratch_bytes;
    FERRY_TRY(expect_arity(operands, 3, 1, 1, error));
    const ferry_tensor *x = operands->inputs[0];
    EXPECT(x->shape.rank >= 2 && x->type != FERRY_INT4, "\"%s\" must hold matrices", x->name);
    FERRY_TRY(expect_integers(operands->inputs[1], 1, error));
    FERRY_TRY(expect_integers(operands->inputs[2], 1, error));
    operands->outputs[0]->shape = x->shape;
    return expect_type(operands->outputs[0], x->type, error);
}

static ferry_status run(void *user, const ferry_operands *operands, ferry_error *error) {
    (void)user, (void)error;
    operand x = operand_input(operands, 0);
    operand y = operand_output(operands, 0);
    int64_t below = element_integer(operands->inputs[1]->type, operands->input_data[1], 0);
    int64_t above = element_integer(operands->inputs[2]->type, operands->input_data[2], 0);
    size_t columns = length_of(&x, -1);
    for (size_t i = 0; i < x.count && !ferry_operands_cancelled(operands); i++) {
        int64_t diagonal = (int64_t)(i % columns) - (int64_t)(i / columns % length_of(&x, -2));
        if ((below < 0 || -diagonal <= below) && (above < 0 || diagonal <= above))
            copy_elements(&y, i, &x, i, 1);
        else
            set_real(&y, i, 0);
    }
    return FERRY_OK;
}

const ferry_custom_operator custom_band_part = {sizeof custom_band_part, "MatrixBandPart",
                                                .infer = infer, .run = run};
