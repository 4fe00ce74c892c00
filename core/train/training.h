/* What the files behind ferry/train.h share. */
#ifndef FERRY_TRAIN_TRAINING_H
#define FERRY_TRAIN_TRAINING_H

#include "base/error.h"
#include "exec/session.h"

static inline ferry_status require_training(const ferry_session *session, ferry_error *error) {
    REQUIRE_SESSION(session, error);
    if (!session->executor.program.trains)
        return FAIL(error, FERRY_BAD_ARGUMENT,
                    "the session does not train: make it with ferry_session_create_for_training()");
    return FERRY_OK;
}

/* Before a loss is computed: converts the targets that are not float32, and checks their range. */
ferry_status session_ready_targets(ferry_session *self, ferry_error *error);

/* Gives a weight a place in host memory if no plan has used it yet. */
ferry_status session_settle_weight(ferry_session *session, int32_t index, weight **result,
                                   ferry_error *error);
/* On success the session takes over `wanted`'s model, whose weights start from the file's values.
 * Otherwise it keeps its own. For once in a session's life. */
ferry_status session_change_weights(ferry_session *self, trainable_model *wanted,
                                    ferry_error *error);

#endif
