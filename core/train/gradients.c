/* A step in its parts. Plans add to the weights' sums, which stand for the gradients up to one
 * factor, so that batches of equal weight need no pass of scaling between them. */
#include "train/training.h"

#include <float.h>
#include <math.h>

/* Lets the sums stand for the same gradients under another factor. */
static ferry_status change_factor(ferry_session *self, double factor, ferry_error *error) {
    float ratio = (float)(self->sum_factor / factor);
    self->sum_factor = 0;
    FERRY_TRY(session_enter_context(self, error));
    FERRY_TRY(context_leave(self->context,
                            weights_scale_sums(&self->executor.program.weights, ratio, error)));
    self->sum_factor = factor;
    return FERRY_OK;
}

static ferry_status add_gradients(ferry_session *self, double scale, bool by_weight, float *loss,
                                  ferry_error *error) {
    self->keeps_gradients = true;
    FERRY_TRY(session_ready_update(self, error));
    FERRY_TRY(ferry_session_prepare(self, error)); /* which settles whether samples take turns */
    plan_request request = session_request(self, MODE_TRAIN);
    FERRY_TRY(session_ready_targets(self, request, error));
    /* A batch whose labels are all ignored adds zeros, at any weight. */
    scale *= by_weight ? fmax(session_batch_weight(self), 1) : 1;
    FERRY_TRY(change_factor(self, request.in_turn ? scale / self->batch : scale, error));
    return session_run_with_loss(self, MODE_TRAIN, loss, error);
}

ferry_status session_add_gradients(ferry_session *self, double scale, bool by_weight, float *loss,
                                   ferry_error *error) {
    ferry_status status = add_gradients(self, scale, by_weight, loss, error);
    if (status != FERRY_OK)
        self->sum_factor = 0;
    return status;
}

ferry_status ferry_session_compute_gradients(ferry_session *session, float scale, float *loss,
                                             ferry_error *error) {
    FERRY_TRY(require_training(session, error));
    if (isnormal(scale))
        return session_add_gradients(session, scale, false, loss, error);
    session->sum_factor = 0;
    return FAIL(error, FERRY_BAD_ARGUMENT,
                "the gradients' scale is %g, but must be finite and not 0", scale);
}

static ferry_status reach_sum(ferry_session *session, int32_t index, const float *values,
                              size_t bytes, weight **found, ferry_error *error) {
    FERRY_TRY(require_training(session, error));
    FERRY_TRY(port_check_index("weight", index, ferry_session_weight_count(session), error));
    FERRY_TRY(port_check_buffer("weight", index, ferry_session_weight(session, index), values,
                                bytes, error));
    FERRY_TRY(session_enter_context(session, error));
    ferry_status status = session_settle_weight(session, index, found, error);
    if (status == FERRY_OK)
        status = weight_reserve_sum(*found, error);
    FERRY_TRY(context_leave(session->context, status));
    return session->sum_factor == 1 ? FERRY_OK : change_factor(session, 1, error);
}

ferry_status ferry_session_read_gradient(ferry_session *session, int32_t index, float *values,
                                         size_t bytes, ferry_error *error) {
    weight *found = NULL;
    FERRY_TRY(reach_sum(session, index, values, bytes, &found, error));
    FERRY_TRY(session_enter_context(session, error));
    return context_leave(session->context, weight_read(found, WEIGHT_SUM, values, error));
}

ferry_status ferry_session_write_gradient(ferry_session *session, int32_t index,
                                          const float *values, size_t bytes, ferry_error *error) {
    weight *found = NULL;
    FERRY_TRY(reach_sum(session, index, values, bytes, &found, error));
    size_t place = find_value_past(values, bytes / sizeof *values, FLT_MAX);
    if (place != SIZE_MAX)
        return FAIL(error, FERRY_NOT_FINITE,
                    "element %zu of the gradient of \"%.200s\" would be %g", place,
                    found->declared->name, values[place]);
    FERRY_TRY(session_enter_context(session, error));
    return context_leave(session->context, weight_write(found, WEIGHT_SUM, values, error));
}

/* As PyTorch's clip_grad_norm_(). A norm that is not finite is left for the update's check. */
static ferry_status clip(ferry_session *self, double *factor, ferry_error *error) {
    const program *shared = &self->executor.program;
    double squares = 0;
    if (shared->training.clip_norm == 0)
        return FERRY_OK;
    FERRY_TRY(session_enter_context(self, error));
    FERRY_TRY(context_leave(self->context, weights_square_sums(&shared->weights, &squares, error)));
    if (isfinite(squares))
        *factor *= fmin(1, shared->training.clip_norm / (sqrt(squares) * fabs(*factor) + 1e-6));
    return FERRY_OK;
}

ferry_status ferry_session_apply_gradients(ferry_session *session, ferry_error *error) {
    FERRY_TRY(require_training(session, error));
    double factor = session->sum_factor;
    session->sum_factor = 0;
    if (factor == 0)
        return FAIL(error, FERRY_BAD_ARGUMENT,
                    "there are no gradients to apply: compute or write them first");
    session->keeps_gradients = true;
    FERRY_TRY(session_ready_update(session, error));
    FERRY_TRY(clip(session, &factor, error));
    FERRY_TRY(session_apply_sums(session, (float)factor, error));
    session->step++;
    return FERRY_OK;
}

void ferry_session_clear_gradients(ferry_session *session) {
    if (session)
        session->sum_factor = 0;
}
