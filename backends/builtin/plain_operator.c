#include "builtin/plain_operator.h"

#include "base/error.h"
#include "graph/operator_table.h"
#include "reference/reference.h"

static ferry_tensor **by_position(pool *memory, const int32_t *ids, int32_t count,
                                  ferry_tensor *const *tensors) {
    ferry_tensor **list = POOL_NEW(memory, ferry_tensor *, count);
    for (int32_t i = 0; list && i < count; i++)
        list[i] = ids[i] < 0 ? NULL : tensors[ids[i]];
    return list;
}

plain_operator *plain_operator_create(pool *memory, ferry_operator *op,
                                      const ferry_custom_operator *custom,
                                      ferry_tensor *const *tensors) {
    plain_operator *self = POOL_NEW(memory, plain_operator, 1);
    void **data = POOL_NEW(memory, void *, op->input_count + op->output_count);
    ferry_tensor **inputs = by_position(memory, op->inputs, op->input_count, tensors);
    ferry_tensor **outputs = by_position(memory, op->outputs, op->output_count, tensors);
    ferry_tensor **inner = by_position(memory, op->intermediates, op->intermediate_count, tensors);
    if (!self || !data || !inputs || !outputs || !inner)
        return NULL;
    for (int32_t i = 0; i < op->input_count; i++)
        data[i] = inputs[i] ? (void *)inputs[i]->data : NULL;
    *self = (plain_operator){.operands = {.size = sizeof(ferry_operands),
                                          .op = op,
                                          .inputs = (const ferry_tensor *const *)inputs,
                                          .outputs = outputs,
                                          .intermediates = (const ferry_tensor *const *)inner,
                                          .input_data = data,
                                          .output_data = data + op->input_count},
                             .op = op,
                             .custom = custom,
                             .input_data = data,
                             .output_data = data + op->input_count};
    return self;
}

static ferry_status custom_result(ferry_status status, ferry_error *cause, ferry_error *error) {
    if (status == FERRY_OK)
        return FERRY_OK;
    cause->message[sizeof cause->message - 1] = '\0';
    return FAIL(error, status, "%s",
                cause->message[0] ? cause->message : "it failed without giving a cause");
}

static ferry_status infer_custom(plain_operator *self, ferry_error *error) {
    const ferry_custom_operator *custom = self->custom;
    ferry_error cause;
    cause.message[0] = '\0';
    if (custom->infer)
        FERRY_TRY(custom_result(
            custom->infer(custom->user, &self->operands, &self->scratch_bytes, &cause), &cause,
            error));
    for (int32_t i = 0; i < self->op->output_count; i++)
        FERRY_TRY(shape_check(&self->operands.outputs[i]->shape, error));
    return FERRY_OK;
}

ferry_status plain_operator_infer(plain_operator *self, ferry_error *error) {
    self->scratch_bytes = 0;
    if (self->custom)
        return infer_custom(self, error);
    FERRY_TRY(operator_infer(&self->operands, &self->op->geometry, error));
    self->scratch_bytes = reference_scratch_bytes(&self->operands);
    return FERRY_OK;
}

ferry_status plain_operator_run(const plain_operator *self, ferry_error *error) {
    const ferry_custom_operator *custom = self->custom;
    if (!custom)
        return reference_run_with(&self->operands, self->state, error);
    if (!custom->run)
        return FAIL(error, FERRY_UNSUPPORTED, "its definition has no kernel that the host can run");
    ferry_error cause;
    cause.message[0] = '\0';
    return custom_result(custom->run(custom->user, &self->operands, &cause), &cause, error);
}

double plain_operator_work(const plain_operator *self) {
    bool is_free =
        operator_find(self->op->type)->traits & (OPERATOR_RESHAPES | OPERATOR_SHAPE_ONLY);
    return is_free ? 0 : reference_work(&self->operands);
}

ferry_status plain_operator_step(void *state, const ferry_call *call) {
    plain_operator *self = state;
    const ferry_operator *op = self->op;
    for (int32_t i = 0; i < op->input_count; i++)
        self->input_data[i] = ferry_call_data(call, op->inputs[i]);
    for (int32_t i = 0; i < op->output_count; i++)
        self->output_data[i] = ferry_call_data(call, op->outputs[i]);
    self->operands.scratch = ferry_call_scratch(call);
    self->operands.cancel = call->host->cancel;
    ferry_error cause;
    ferry_status status = plain_operator_run(self, &cause);
    return status == FERRY_OK ? status : call->host->fail(call->host, status, "%s", cause.message);
}
