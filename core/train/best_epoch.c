/* Early stopping, and the weights of the best epoch. */
#include "train/fit.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

void session_forget_best(ferry_session *self) {
    value_release(&self->best.weights, &self->allocator);
    self->best = (best_epoch){0};
}

static size_t weight_bytes(const ferry_session *session, int32_t index) {
    return ferry_tensor_bytes(ferry_session_weight(session, index));
}

static ferry_status keep_weights(fit_run *run) {
    ferry_session *session = run->session;
    size_t total = 0;
    for (int32_t i = 0; i < ferry_session_weight_count(session); i++)
        total += weight_bytes(session, i);
    FERRY_TRY(value_reserve(&session->best.weights, &session->allocator, total, run->error));
    char *next = session->best.weights.data;
    for (int32_t i = 0; i < ferry_session_weight_count(session); next += weight_bytes(session, i++))
        FERRY_TRY(ferry_session_read_weight(session, i, (float *)next, weight_bytes(session, i),
                                            run->error));
    return FERRY_OK;
}

/* Exchanges the session's weights with those that are kept. */
static ferry_status swap_weights(fit_run *run) {
    ferry_session *session = run->session;
    best_epoch *best = &session->best;
    size_t largest = 0;
    for (int32_t i = 0; i < ferry_session_weight_count(session); i++)
        largest = weight_bytes(session, i) > largest ? weight_bytes(session, i) : largest;
    float *spare = pool_uninitialized(&run->memory, largest);
    if (!spare)
        return FAIL_NO_MEMORY(run->error);
    const bool restores = !best->is_restored;
    best->is_restored = false; /* or else writing a weight would forget the others */
    char *next = best->weights.data;
    for (int32_t i = 0; i < ferry_session_weight_count(session); i++) {
        size_t bytes = weight_bytes(session, i);
        FERRY_TRY(ferry_session_read_weight(session, i, spare, bytes, run->error));
        FERRY_TRY(ferry_session_write_weight(session, i, (const float *)next, bytes, run->error));
        next = mempcpy(next, spare, bytes);
    }
    best->is_restored = restores;
    best->restored_at = session->step;
    return FERRY_OK;
}

static ferry_monitor monitor_of(const fit_run *run) {
    return run->given.monitor ? run->given.monitor : FERRY_MONITOR_LOSS;
}

static void report_best(fit_run *run) {
    const best_epoch *best = &run->session->best;
    const uint64_t patience = (uint64_t)run->given.patience;
    run->report.best_epoch = best->epoch;
    run->report.stopped_early =
        patience && best->judged - best->epoch >= patience && best->judged < run->report.epochs;
}

static bool has_accuracy(const fit_run *run) {
    const ferry_dataset *data = &run->validation_set.data->given;
    for (int32_t i = 0; !run->given.loss_only && i < data->target_count; i++)
        if (fit_has_classes(run, i))
            return true;
    return false;
}

ferry_status fit_begin_watch(fit_run *run) {
    ferry_session *session = run->session;
    const best_epoch *best = &session->best;
    const bool trains = run->report.progress.epoch < run->report.epochs;
    if (run->given.resume && session_has_best_restored(session) && (trains || fit_watches(run)))
        FERRY_TRY(swap_weights(run));
    if ((trains || fit_watches(run)) &&
        (!run->given.resume || !fit_watches(run) || best->is_restored))
        session_forget_best(session);
    if (!fit_watches(run))
        return FERRY_OK;
    if (!run->validation_set.count && (trains || !best->epoch))
        return FAIL(run->error, FERRY_BAD_ARGUMENT,
                    "early stopping and the best epoch need a validation set or split");
    if (trains && monitor_of(run) == FERRY_MONITOR_ACCURACY && !has_accuracy(run))
        return FAIL(run->error, FERRY_BAD_ARGUMENT,
                    "the validation gives no accuracy, so monitor its loss");
    if (trains && best->epoch && best->monitor != monitor_of(run))
        return FAIL(run->error, FERRY_BAD_DATA, "the checkpoint monitors the validation %s",
                    best->monitor == FERRY_MONITOR_LOSS ? "loss" : "accuracy");
    if (best->epoch && run->given.restores_best && !best->weights.data)
        return FAIL(run->error, FERRY_BAD_DATA,
                    "the checkpoint has not kept the weights of its best epoch, %" PRIu64,
                    best->epoch);
    report_best(run);
    return FERRY_OK;
}

ferry_status fit_judge_epoch(fit_run *run) {
    best_epoch *best = &run->session->best;
    if (!fit_watches(run))
        return FERRY_OK;
    const bool by_loss = (best->epoch ? best->monitor : monitor_of(run)) == FERRY_MONITOR_LOSS;
    const double score = by_loss ? run->report.validation_loss : -run->report.validation_accuracy;
    if (isnan(score))
        return FAIL(run->error, FERRY_BAD_DATA,
                    "validation: every label is ignored, so no epoch is the best");
    if (!best->epoch || score < best->score - run->given.min_delta) {
        if (run->given.restores_best || best->weights.data)
            FERRY_TRY(keep_weights(run));
        best->epoch = run->report.progress.epoch;
        best->score = score;
        best->monitor = by_loss ? FERRY_MONITOR_LOSS : FERRY_MONITOR_ACCURACY;
    }
    best->judged = run->report.progress.epoch;
    report_best(run);
    return FERRY_OK;
}

ferry_status fit_end_watch(fit_run *run) {
    const ferry_progress *place = &run->report.progress;
    const uint64_t best = run->session->best.epoch;
    if (!fit_watches(run) || !best)
        return FERRY_OK;
    if (run->given.restores_best && (best != place->epoch || place->sample)) {
        run->report.stage = FERRY_FIT_BEST;
        FERRY_TRY(swap_weights(run));
        FERRY_TRY(fit_score(run));
    }
    return fit_tell(run, FERRY_FIT_BEST);
}
