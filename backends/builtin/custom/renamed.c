/* TensorFlow operators that old converters stored as custom ones, and that are now built in. */
#include "builtin/custom/custom.h"

#include "graph/operator_table.h"
#include "reference/reference.h"

typedef struct translation {
    ferry_operator op;
    ferry_tensor output, *outputs[1];
    ferry_operands operands;
} translation;

static ferry_status translate(const void *type, const ferry_operands *operands, translation *t,
                              ferry_error *error) {
    const ferry_operator *custom = operands->op;
    FERRY_TRY(expect_arity(operands, 2, 1, 1, error));
    t->op = *custom;
    t->op.type = *(const ferry_operator_type *)type;
    t->op.params = *FERRY_PARAMS(.keep_dims = attribute_number(custom, "keep_dims", 0) != 0,
                                 .adjoint_x = attribute_number(custom, "adj_x", 0) != 0,
                                 .adjoint_y = attribute_number(custom, "adj_y", 0) != 0);
    t->output = *operands->outputs[0];
    t->outputs[0] = &t->output;
    t->operands = *operands;
    t->operands.op = &t->op;
    t->operands.outputs = t->outputs;
    return operator_infer(&t->operands, &t->op.geometry, error);
}

static ferry_status infer(void *type, const ferry_operands *operands, size_t *scratch_bytes,
                          ferry_error *error) {
    translation t;
    FERRY_TRY(translate(type, operands, &t, error));
    operands->outputs[0]->shape = t.output.shape;
    *scratch_bytes = reference_scratch_bytes(&t.operands);
    return FERRY_OK;
}

static ferry_status run(void *type, const ferry_operands *operands, ferry_error *error) {
    translation t;
    FERRY_TRY(translate(type, operands, &t, error));
    return reference_run(&t.operands, error);
}

#define RENAMED(name, type, value_inputs)                                                          \
    {                                                                                              \
        sizeof(ferry_custom_operator), name, (void *)&(const ferry_operator_type){type},           \
            value_inputs, infer, run                                                               \
    }

const ferry_custom_operator custom_add = RENAMED("AddV2", FERRY_OP_ADD, 0);
const ferry_custom_operator custom_all = RENAMED("All", FERRY_OP_REDUCE_ALL, 1U << 1);
const ferry_custom_operator custom_batch_matmul =
    RENAMED("BatchMatMulV2", FERRY_OP_BATCH_MATMUL, 0);
const ferry_custom_operator custom_broadcast_to =
    RENAMED("BroadcastTo", FERRY_OP_BROADCAST_TO, 1U << 1);
