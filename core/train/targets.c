/* The targets that the app sets, and their way into the form that a loss reads. */
#include "train/training.h"

#include "graph/elements.h"
#include "graph/losses.h"
#include "graph/movement.h"

static value *slot_of(ferry_session *self, int32_t output) {
    return &self->frame->slots[target_slot(self->graph, output)];
}

static ferry_status check_type(ferry_loss_kind kind, ferry_type type, ferry_error *error) {
    if (type == FERRY_FLOAT32 || (kind == FERRY_FOR_CLASSES && type == FERRY_INT32) ||
        (kind == FERRY_FOR_YES_OR_NO && ferry_type_bits(type) >= 8))
        return FERRY_OK;
    return FAIL(error, FERRY_BAD_DATA,
                "a target is float32, for cce also int32 classes, and for bce of any type of whole "
                "bytes, but not %s",
                ferry_type_name(type));
}

ferry_status ferry_session_set_target(ferry_session *session, int32_t index, ferry_type type,
                                      const void *data, size_t bytes, ferry_error *error) {
    FERRY_TRY(require_training(session, error));
    FERRY_TRY(port_check_index("output", index, session->graph->output_count, error));
    ferry_loss_kind kind = loss_kind(session->executor.program.training.loss);
    FERRY_TRY(check_type(kind, type, error));
    size_t element = ferry_type_bits(type) / 8;
    if (!data || (uintptr_t)data % element != 0)
        return FAIL(error, FERRY_BAD_ARGUMENT, "the target's buffer is NULL, or not aligned");
    bool is_converted = kind == FERRY_FOR_YES_OR_NO && type != FERRY_FLOAT32;
    if (is_converted && (bytes % element != 0 || bytes / element > SIZE_MAX / sizeof(float)))
        return FAIL(error, FERRY_BAD_DATA, "%zu bytes are no target of %s", bytes,
                    ferry_type_name(type));
    if (is_converted)
        FERRY_TRY(value_reserve(slot_of(session, index), executor_allocator(&session->executor),
                                bytes / element * sizeof(float), error));
    else
        value_borrow(slot_of(session, index), &(value){.data = (void *)data, .bytes = bytes});
    session->given_targets[index] = (given_target){type, data};
    session->targets[index] =
        kind == FERRY_FOR_CLASSES && type == FERRY_INT32 ? TARGET_CLASSES : TARGET_VALUES;
    return FERRY_OK;
}

static ferry_status ready_target(ferry_session *self, int32_t index, ferry_error *error) {
    given_target given = self->given_targets[index];
    const ferry_loss_info *loss = ferry_loss_describe(self->executor.program.training.loss);
    bool is_binary = loss->kind == FERRY_FOR_YES_OR_NO;
    float *values = slot_of(self, index)->data;
    size_t count = values ? slot_of(self, index)->bytes / sizeof(float) : 0;
    for (size_t i = 0; given.type != FERRY_FLOAT32 && i < count; i++)
        values[i] = (float)element_number(given.type, given.data, i);
    /* A NaN is left to the loss. A row of cce may sum to more than 1, as a class's weight. */
    for (size_t i = 0; i < count; i++)
        if (values[i] < 0 || (is_binary && values[i] > 1))
            return FAIL(
                error, FERRY_BAD_DATA,
                "the target of output %d holds %g, as element %zu of the batch, but %s needs %s",
                index, values[i], i, loss->name,
                is_binary ? "values from 0 to 1" : "classes or probabilities");
    return FERRY_OK;
}

ferry_status session_ready_targets(ferry_session *self, ferry_error *error) {
    if (loss_kind(self->executor.program.training.loss) == FERRY_FOR_VALUES)
        return FERRY_OK;
    for (int32_t i = 0; i < self->graph->output_count; i++)
        if (self->targets[i] == TARGET_VALUES)
            FERRY_TRY(ready_target(self, i, error));
    return FERRY_OK;
}

bool ferry_session_output_is_logits(const ferry_session *session, int32_t index) {
    if (!session || index < 0 || index >= session->graph->output_count)
        return false;
    const ferry_graph *graph = session->graph;
    int32_t id = graph->outputs[index];
    for (int32_t i = graph->operator_count; i-- > 0;) {
        const ferry_operator *op = graph->operators[i];
        if (op->output_count != 1 || op->outputs[0] != id)
            continue;
        if (!operator_keeps_order(op->type))
            return op->type != FERRY_OP_SOFTMAX && op->type != FERRY_OP_LOGISTIC;
        id = ferry_operator_input(op, 0);
    }
    return true;
}
