/* Operators that make random numbers. */
#include "graph/operator_table.h"
#include "graph/shapes/rules.h"

ferry_status infer_random(inference *in) {
    return read_output_shape(in, 0);
}

ferry_status infer_multinomial(inference *in) {
    FERRY_TRY(require_rank(in, in->data, "the matrix of logits", 2, 2));
    REQUIRE(in, in->dims[1] > 0, "there are no classes to draw from");
    return read_integers(in, 1, "the number of samples", 1, &in->dims[1]);
}

/* The first output is the next state, and the second the bits. */
ferry_status infer_random_bits(inference *in) {
    ferry_tensor *const *outputs = in->operands->outputs;
    size_t words = ferry_tensor_elements(in->data);
    REQUIRE(in, (uint32_t)in->params->mode <= 2, "algorithm %d is unknown", in->params->mode);
    REQUIRE(in, words == 2 || (words == 3 && in->params->mode != 2),
            "its algorithm cannot have a state of %zu words", words);
    REFUSE_UNLESS(in,
                  (tensor_kind(outputs[1]) & (KIND_INTEGER | KIND_UINT64)) &&
                      ferry_type_bits(outputs[1]->type) >= 32,
                  FERRY_UNSUPPORTED, "it does not give %s", ferry_type_name(outputs[1]->type));
    FERRY_TRY(shape_check(&in->params->dims, in->error));
    outputs[0]->shape = in->data->shape;
    outputs[1]->shape = in->params->dims;
    in->outputs_shaped = true;
    return FERRY_OK;
}
