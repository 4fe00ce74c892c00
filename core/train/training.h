/* What the files behind ferry/train.h share. */
#ifndef FERRY_TRAIN_TRAINING_H
#define FERRY_TRAIN_TRAINING_H

#include "base/error.h"
#include "exec/session.h"
#include "ferry/losses.h"

static inline ferry_status require_training(const ferry_session *session, ferry_error *error) {
    REQUIRE_SESSION(session, error);
    if (!session->executor.program.trains)
        return FAIL(error, FERRY_BAD_ARGUMENT,
                    "the session does not train: make it with ferry_session_create_for_training()");
    return FERRY_OK;
}

static inline const ferry_output_loss *session_loss(const ferry_session *self, int32_t index) {
    return &self->executor.program.losses[index];
}

/* Gives every output the loss of the ferry_training. */
void session_start_losses(ferry_session *self);
bool session_ignores(const ferry_session *self, int32_t index, int32_t label);
ferry_status target_check_type(ferry_loss_kind kind, ferry_type type, ferry_error *error);
/* The class of a row of the target, whose rows have `classes` values unless they are int32. */
int32_t target_class(ferry_loss_kind kind, ferry_type type, const void *target, size_t row,
                     size_t classes);

/* Before a loss is computed: converts the targets that are not float32, checks their range, and
 * weighs their rows. */
ferry_status session_ready_targets(ferry_session *self, plan_request request, ferry_error *error);

/* What the last batch's loss counts for in a mean: its samples, or where there is one target, its
 * rows that are not ignored. */
double session_batch_weight(const ferry_session *self);
/* For MODE_TRAIN, MODE_EVALUATE and MODE_SCORE. */
ferry_status session_run_with_loss(ferry_session *self, plan_mode mode, float *loss,
                                   ferry_error *error);

/* Sets the optimizer's numbers for the next step. */
ferry_status session_ready_update(ferry_session *session, ferry_error *error);
/* Adds `scale` times the batch's gradients, or with `by_weight` times session_batch_weight() too.
 */
ferry_status session_add_gradients(ferry_session *self, double scale, bool by_weight, float *loss,
                                   ferry_error *error);

static inline bool session_has_best_restored(const ferry_session *self) {
    return self->best.is_restored && self->best.restored_at == self->step;
}

void session_forget_best(ferry_session *self);

/* Copies all the weights into `memory`. */
ferry_status session_read_weights(ferry_session *session, pool *memory, const float *const **values,
                                  ferry_error *error);
uint64_t session_hash_weights(const ferry_session *session, const float *const *values);

/* Gives a weight a place in host memory if no plan has used it yet. */
ferry_status session_settle_weight(ferry_session *session, int32_t index, weight **result,
                                   ferry_error *error);
/* On success the session takes over `wanted`'s model, whose weights start from the file's values.
 * Otherwise it keeps its own. For once in a session's life. */
ferry_status session_change_weights(ferry_session *self, trainable_model *wanted,
                                    ferry_error *error);

#endif
