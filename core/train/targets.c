/* The targets that the app sets, and their way into the form that a loss reads. */
#include "train/training.h"

#include "graph/elements.h"
#include "graph/losses.h"
#include "graph/movement.h"

static value *slot_of(ferry_session *self, int32_t output) {
    return &self->frame->slots[target_slot(self->graph, output)];
}

ferry_status target_check_type(ferry_loss_kind kind, ferry_type type, ferry_error *error) {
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
    ferry_loss_kind kind = loss_kind(session_loss(session, index)->loss);
    FERRY_TRY(target_check_type(kind, type, error));
    size_t element = ferry_type_bits(type) / 8;
    if (!data || (uintptr_t)data % element != 0)
        return FAIL(error, FERRY_BAD_ARGUMENT, "the target's buffer is NULL, or not aligned");
    bool is_converted =
        kind == FERRY_FOR_DERIVATIVES || (kind == FERRY_FOR_YES_OR_NO && type != FERRY_FLOAT32);
    if (is_converted && (bytes % element != 0 || bytes / element > SIZE_MAX / sizeof(float)))
        return FAIL(error, FERRY_BAD_DATA, "%zu bytes are no target of %s", bytes,
                    ferry_type_name(type));
    if (is_converted)
        FERRY_TRY(value_reserve(slot_of(session, index), executor_allocator(&session->executor),
                                bytes / element * sizeof(float), error));
    else
        value_borrow(slot_of(session, index), &(value){.data = (void *)data, .bytes = bytes});
    session->given_targets[index].type = type;
    session->given_targets[index].data = data;
    session->targets[index] =
        kind == FERRY_FOR_CLASSES && type == FERRY_INT32 ? TARGET_CLASSES : TARGET_VALUES;
    return FERRY_OK;
}

static ferry_status ready_target(ferry_session *self, int32_t index, ferry_error *error) {
    given_target given = self->given_targets[index];
    const ferry_loss_info *loss = ferry_loss_describe(session_loss(self, index)->loss);
    bool is_binary = loss->kind == FERRY_FOR_YES_OR_NO;
    float *values = slot_of(self, index)->data;
    size_t count = values ? slot_of(self, index)->bytes / sizeof(float) : 0;
    /* Backends take the mean of a custom loss's terms, but the app has given the whole derivative.
     */
    for (size_t i = 0; loss->kind == FERRY_FOR_DERIVATIVES && i < count; i++)
        values[i] = ((const float *)given.data)[i] * (float)count;
    if (!is_binary && loss->kind != FERRY_FOR_CLASSES)
        return FERRY_OK;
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

int32_t target_class(ferry_loss_kind kind, ferry_type type, const void *target, size_t row,
                     size_t classes) {
    if (kind == FERRY_FOR_YES_OR_NO)
        return element_number(type, target, row) > 0.5;
    if (type == FERRY_INT32)
        return ((const int32_t *)target)[row];
    const float *values = (const float *)target + row * classes;
    size_t best = 0;
    for (size_t i = 1; i < classes; i++)
        best = values[i] > values[best] ? i : best;
    return (int32_t)best;
}

/* As in Keras, class weights leave the mean's divisor alone. A class out of range is left to the
 * loss, which names it. */
static ferry_status ready_row_weights(ferry_session *self, int32_t index, bool trains,
                                      ferry_error *error) {
    const ferry_output_loss *loss = session_loss(self, index);
    const ferry_loss_kind kind = loss_kind(loss->loss);
    const void *target = slot_of(self, index)->data;
    const bool has_labels = self->targets[index] == TARGET_CLASSES;
    const size_t width = kind == FERRY_FOR_CLASSES && !has_labels ? (size_t)loss->class_count : 1;
    size_t rows = target ? slot_of(self, index)->bytes / sizeof(float) / width : 0, scored = 0;
    value *slot = &self->frame->slots[row_weights_slot(self->graph, index)];
    FERRY_TRY(
        value_reserve(slot, executor_allocator(&self->executor), rows * sizeof(float), error));
    float *weights = slot->data;
    for (size_t i = 0; i < rows; i++) {
        int32_t label =
            target_class(kind, has_labels ? FERRY_INT32 : FERRY_FLOAT32, target, i, width);
        bool counts = !has_labels || !session_ignores(self, index, label);
        bool is_weighed = counts && trains && label >= 0 && label < loss->class_count;
        weights[i] = is_weighed ? loss->class_weights[label] : (float)counts;
        scored += counts;
    }
    const double usual = trains ? self->given_targets[index].rows_per_sample : 0;
    const float divisor = usual > 0 ? (float)(usual * session_sample_count(self)) : (float)scored;
    for (size_t i = 0; scored && i < rows; i++)
        weights[i] /= divisor;
    self->given_targets[index].rows = rows;
    self->given_targets[index].scored_rows = scored;
    return FERRY_OK;
}

double session_batch_weight(const ferry_session *self) {
    int32_t count = 0, last = 0;
    for (int32_t i = 0; i < self->graph->output_count; i++) {
        count += self->targets[i] != TARGET_NONE;
        last = self->targets[i] != TARGET_NONE ? i : last;
    }
    if (count == 1 && ignores_labels(&self->executor.program, last, self->targets[last]))
        return (double)self->given_targets[last].scored_rows;
    return session_sample_count(self);
}

ferry_status session_ready_targets(ferry_session *self, plan_request request, ferry_error *error) {
    for (int32_t i = 0; i < self->graph->output_count; i++) {
        if (self->targets[i] == TARGET_VALUES)
            FERRY_TRY(ready_target(self, i, error));
        if (self->targets[i] != TARGET_NONE && weighs_rows(&self->executor.program, request, i))
            FERRY_TRY(ready_row_weights(self, i, request.mode == MODE_TRAIN, error));
    }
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
