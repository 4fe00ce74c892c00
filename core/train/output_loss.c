/* Each output's loss, with its weights and options. */
#include "train/training.h"

#include "graph/losses.h"

#include <math.h>

static void assume_target(ferry_session *self, int32_t index) {
    self->assumed_targets[index] = loss_kind(session_loss(self, index)->loss) == FERRY_FOR_CLASSES
                                       ? TARGET_CLASSES
                                       : TARGET_VALUES;
}

void session_start_losses(ferry_session *self) {
    program *shared = &self->executor.program;
    for (int32_t i = 0; i < self->graph->output_count; i++) {
        shared->losses[i] =
            FERRY_OUTPUT_LOSS(.loss = shared->training.loss, .weight = 1, .huber_delta = 1);
        if (self->outputs[i].tensor.type == FERRY_FLOAT32)
            assume_target(self, i);
    }
}

static ferry_status check_class_weights(const ferry_output_loss *loss, ferry_error *error) {
    if (loss->class_count < 0 || (loss->class_count && !loss->class_weights))
        return FAIL(error, FERRY_BAD_ARGUMENT, "the class weights or their count are missing");
    if (loss_kind(loss->loss) == FERRY_FOR_YES_OR_NO && loss->class_count && loss->class_count != 2)
        return FAIL(error, FERRY_BAD_ARGUMENT,
                    "bce takes two class weights, for no and for yes, not %d", loss->class_count);
    for (int32_t i = 0; i < loss->class_count; i++)
        if (!isfinite(loss->class_weights[i]) || loss->class_weights[i] < 0)
            return FAIL(error, FERRY_BAD_ARGUMENT,
                        "the weight of class %d is %g, but must be 0 or more", i,
                        loss->class_weights[i]);
    return FERRY_OK;
}

static ferry_status check_loss(const ferry_output_loss *loss, ferry_error *error) {
    if (!ferry_loss_describe(loss->loss))
        return FAIL(error, FERRY_BAD_ARGUMENT, "loss %d is unknown", (int)loss->loss);
    if (!isfinite(loss->weight) || loss->weight < 0 || !isfinite(loss->huber_delta) ||
        loss->huber_delta < 0)
        return FAIL(error, FERRY_BAD_ARGUMENT,
                    "a loss's weight and Huber's delta must be finite, and not negative");
    if (!(loss->label_smoothing >= 0 && loss->label_smoothing <= 1))
        return FAIL(error, FERRY_BAD_ARGUMENT, "the label smoothing is %g, but must be from 0 to 1",
                    loss->label_smoothing);
    if ((loss->label_smoothing != 0 || loss->class_count) && !is_cross_entropy(loss->loss))
        return FAIL(error, FERRY_BAD_ARGUMENT,
                    "only the losses cce and bce have label smoothing and class weights");
    if (loss->ignores_label && loss_kind(loss->loss) != FERRY_FOR_CLASSES)
        return FAIL(error, FERRY_BAD_ARGUMENT, "only the loss cce has labels to ignore");
    return check_class_weights(loss, error);
}

ferry_status ferry_session_set_loss(ferry_session *session, int32_t index,
                                    const ferry_output_loss *loss, ferry_error *error) {
    FERRY_TRY(require_training(session, error));
    FERRY_TRY(port_check_index("output", index, session->graph->output_count, error));
    program *shared = &session->executor.program;
    ferry_output_loss chosen;
    copy_sized(&chosen, sizeof chosen, loss);
    chosen.loss = chosen.loss ? chosen.loss : shared->training.loss;
    chosen.weight = chosen.weight != 0 ? chosen.weight : 1;
    chosen.huber_delta = chosen.huber_delta != 0 ? chosen.huber_delta : 1;
    FERRY_TRY(check_loss(&chosen, error));
    value weights = {0}, *kept = &session->given_targets[index].class_weights;
    const value given = {.data = (void *)chosen.class_weights,
                         .bytes = (size_t)chosen.class_count * sizeof(float)};
    FERRY_TRY(session_enter_context(session, error));
    if (given.bytes && value_copy(&weights, &session->allocator, &given, error) != FERRY_OK)
        return context_leave(session->context, FERRY_NO_MEMORY);
    value_release(kept, &session->allocator);
    *kept = weights;
    chosen.class_weights = weights.data;
    shared->losses[index] = chosen;
    session->targets[index] = TARGET_NONE;
    if (session->outputs[index].tensor.type == FERRY_FLOAT32 &&
        (session->assumed_targets[index] != TARGET_NONE || chosen.loss != shared->training.loss))
        assume_target(session, index);
    session->from_features = false;
    session_shed(session);
    return context_leave(session->context, FERRY_OK);
}

const ferry_output_loss *ferry_session_loss(const ferry_session *session, int32_t index) {
    bool exists = session && session->executor.program.losses && index >= 0 &&
                  index < session->graph->output_count;
    return exists ? session_loss(session, index) : NULL;
}

bool session_ignores(const ferry_session *self, int32_t index, int32_t label) {
    const ferry_training *training = &self->executor.program.training;
    const ferry_output_loss *loss = session_loss(self, index);
    return (training->ignores_label && label == training->ignored_label) ||
           (loss->ignores_label && label == loss->ignored_label);
}
