/* Making a training session, and its steps. */
#include "train/training.h"

#include "builtin/check.h"
#include "graph/losses.h"
#include "trainable/signatures.h"

#include <float.h>
#include <math.h>
#include <string.h>

/* Each try is a compilation. */
enum { MOST_OUTPUTS_TRIED = 32 };

static ferry_status check_rate(float rate, ferry_error *error) {
    if (!isfinite(rate) || rate < 0)
        return FAIL(error, FERRY_BAD_ARGUMENT, "the learning rate is %g, but must be 0 or more",
                    rate);
    return FERRY_OK;
}

static bool is_fraction(float number) {
    return number >= 0 && number < 1;
}

static ferry_status complete(ferry_training *chosen, ferry_error *error) {
    if (!ferry_loss_describe(chosen->loss))
        return FAIL(error, FERRY_BAD_ARGUMENT, "training needs a loss, such as FERRY_LOSS_CCE");
    chosen->optimizer = chosen->optimizer ? chosen->optimizer : FERRY_OPTIMIZER_SGD;
    const optimizer_rule *optimizer = optimizer_rule_of(chosen->optimizer);
    if (!optimizer)
        return FAIL(error, FERRY_BAD_ARGUMENT, "optimizer %d is unknown", (int)chosen->optimizer);
    if (chosen->learning_rate == 0)
        chosen->learning_rate = optimizer->info.learning_rate;
    chosen->beta1 = chosen->beta1 != 0 ? chosen->beta1 : 0.9F;
    chosen->beta2 = chosen->beta2 != 0 ? chosen->beta2 : 0.999F;
    chosen->epsilon = chosen->epsilon != 0 ? chosen->epsilon : optimizer->epsilon;
    if (chosen->weight_decay == 0)
        chosen->weight_decay = optimizer->weight_decay;
    else if (optimizer->weight_decay == 0)
        return FAIL(error, FERRY_BAD_ARGUMENT, "%s has no weight decay; choose AdamW",
                    optimizer->info.title);
    if (!isfinite(chosen->weight_decay) || chosen->weight_decay < 0)
        return FAIL(error, FERRY_BAD_ARGUMENT, "the weight decay is %g, but must be 0 or more",
                    chosen->weight_decay);
    if (!(chosen->momentum >= 0 && chosen->momentum <= 1))
        return FAIL(error, FERRY_BAD_ARGUMENT, "the momentum is %g, but must be from 0 to 1",
                    chosen->momentum);
    if (!is_fraction(chosen->beta1) || !is_fraction(chosen->beta2) || !(chosen->epsilon >= FLT_MIN))
        return FAIL(error, FERRY_BAD_ARGUMENT,
                    "Adam's betas must be from 0 to below 1, and its epsilon above 0");
    if (chosen->ignores_label && loss_kind(chosen->loss) != FERRY_FOR_CLASSES)
        return FAIL(error, FERRY_BAD_ARGUMENT, "only the loss cce has labels to ignore");
    if (!isfinite(chosen->clip_norm) || chosen->clip_norm < 0)
        return FAIL(error, FERRY_BAD_ARGUMENT, "the norm to clip to is %g, but must be 0 or more",
                    chosen->clip_norm);
    return check_rate(chosen->learning_rate, error);
}

static ferry_status adopt_weights(ferry_session *self, ferry_error *error) {
    program *shared = &self->executor.program;
    pool *memory = &shared->backends.memory;
    weight *items = POOL_NEW(memory, weight, self->trainable.weight_count);
    self->targets = POOL_NEW(memory, uint8_t, self->graph->output_count);
    self->assumed_targets = POOL_NEW(memory, uint8_t, self->graph->output_count);
    self->given_targets = POOL_NEW(memory, given_target, self->graph->output_count);
    shared->losses = POOL_NEW(memory, ferry_output_loss, self->graph->output_count);
    if (!items || !shared->losses || !self->targets || !self->assumed_targets ||
        !self->given_targets)
        return FAIL_NO_MEMORY(error);
    shared->training.trainable = NULL;
    shared->weights = (weight_set){items, self->trainable.weight_count,
                                   1 + optimizer_slot_count(&shared->training)};
    for (int32_t i = 0; i < shared->weights.count; i++) {
        int32_t id = self->trainable.weights[i];
        items[i] = (weight){
            .id = id, .declared = self->trainable.model->graphs[shared->subgraph]->tensors[id]};
    }
    session_start_losses(self);
    self->keeps_gradients = shared->training.clip_norm > 0;
    return FERRY_OK;
}

/* The app has not yet said which outputs get targets, so one that cannot be trained must not
 * refuse the session while another can. */
static ferry_status narrow_assumed_targets(ferry_session *self, ferry_error *error) {
    int32_t count = self->graph->output_count;
    uint8_t all[MOST_OUTPUTS_TRIED];
    ferry_error cause;
    if (count < 2 || count > MOST_OUTPUTS_TRIED)
        return FERRY_OK;
    memcpy(all, self->assumed_targets, (size_t)count);
    ferry_status status = ferry_session_prepare(self, &cause);
    int32_t unsupported = -1;
    bool refused = status == FERRY_UNSUPPORTED || status == FERRY_BAD_ARGUMENT;
    for (int32_t i = 0; refused && i < count && status != FERRY_OK && status != FERRY_NO_MEMORY;
         i++) {
        memset(self->assumed_targets, TARGET_NONE, (size_t)count);
        self->assumed_targets[i] = all[i];
        status = ferry_session_prepare(self, &cause);
        unsupported = status == FERRY_UNSUPPORTED ? i : unsupported;
    }
    /* That the loss does not fit another output is then not the cause to report. */
    for (int32_t i = 0; status != FERRY_OK && i < count; i++)
        self->assumed_targets[i] = unsupported < 0 || i == unsupported ? all[i] : TARGET_NONE;
    return status == FERRY_NO_MEMORY ? FAIL(error, status, "%s", cause.message) : FERRY_OK;
}

static ferry_status warn_of_other_signatures(ferry_session *self, ferry_error *error) {
    ferry_error text;
    FERRY_TRY(describe_untrained_signatures(&self->trainable, &text, error));
    if (text.message[0])
        log_write(&self->executor.program.backends.settings, FERRY_LOG_WARN, "%s", text.message);
    return FERRY_OK;
}

ferry_status ferry_session_create_for_training(const ferry_model *model,
                                               const ferry_options *options,
                                               const ferry_training *training,
                                               ferry_session **session, ferry_error *error) {
    ferry_training chosen;
    copy_sized(&chosen, sizeof chosen, training);
    if (session)
        *session = NULL;
    FERRY_TRY(complete(&chosen, error));
    ferry_status status = session_open(model, options, &chosen, session, error);
    if (status == FERRY_OK)
        status = adopt_weights(*session, error);
    if (status == FERRY_OK && chosen.batch != 0)
        status = session_set_batch(*session, chosen.batch, error);
    if (status == FERRY_OK)
        status = narrow_assumed_targets(*session, error);
    if (status == FERRY_OK)
        status = warn_of_other_signatures(*session, error);
    FERRY_TRY(session_finish(session, status, error));
    if ((*session)->trainable.frozen)
        log_write(&(*session)->executor.program.backends.settings, FERRY_LOG_WARN, "%s",
                  (*session)->trainable.frozen);
    return FERRY_OK;
}

ferry_status ferry_session_set_batch(ferry_session *session, int32_t batch, ferry_error *error) {
    REQUIRE_SESSION(session, error);
    return session_set_batch(session, batch, error);
}

ferry_status ferry_session_set_learning_rate(ferry_session *session, float rate,
                                             ferry_error *error) {
    FERRY_TRY(require_training(session, error));
    FERRY_TRY(check_rate(rate, error));
    session->executor.program.training.learning_rate = rate;
    return FERRY_OK;
}

ferry_status session_run_with_loss(ferry_session *self, plan_mode mode, float *loss,
                                   ferry_error *error) {
    plan_request request = session_request(self, mode);
    if (request.targets != self->targets)
        return FAIL(error, FERRY_BAD_ARGUMENT,
                    "no output has a target: call ferry_session_set_target()");
    self->executor.failed_sample = -1;
    if (!request.keeps_gradients) /* session_add_gradients() has done so */
        FERRY_TRY(session_ready_targets(self, request, error));
    FERRY_TRY(session_execute(self, request, error));
    float sum = 0;
    for (int32_t i = 0; i < self->graph->output_count; i++)
        if (self->targets[i] != TARGET_NONE && session_loss(self, i)->loss != FERRY_LOSS_CUSTOM)
            sum += *(const float *)self->frame->slots[loss_slot(self->graph, i)].data;
    if (loss)
        *loss = sum;
    return FERRY_OK;
}

/* The first slot was filled under earlier limits, or from a checkpoint, and must fit this one. */
static ferry_status check_first_slots(ferry_session *self, ferry_error *error) {
    program *shared = &self->executor.program;
    weight_set *set = &shared->weights;
    float limit = optimizer_rule_of(shared->training.optimizer)->sums_gradients
                      ? self->executor.update.gradient_limit
                      : (float)SAFE_CHANGE;
    for (int32_t i = 0; set->part_count > 1 && set->slot_bound > limit && i < set->count; i++) {
        const weight *each = &set->items[i];
        size_t place = SIZE_MAX;
        if (!each->owner)
            continue;
        FERRY_TRY(session_enter_context(self, error));
        FERRY_TRY(context_leave(self->context,
                                located_find_past(weight_part(each, 1), limit, &place, error)));
        if (place != SIZE_MAX)
            return FAIL(error, FERRY_NOT_FINITE,
                        "the optimizer's state for \"%.200s\" would overflow at this learning rate",
                        each->declared->name);
    }
    set->slot_bound = limit;
    return FERRY_OK;
}

int32_t ferry_session_failed_sample(const ferry_session *session) {
    return session ? session->executor.failed_sample : -1;
}

ferry_status session_ready_update(ferry_session *session, ferry_error *error) {
    const ferry_training *chosen = &session->executor.program.training;
    session->executor.update = (ferry_update){.size = sizeof(ferry_update),
                                              .rate = chosen->learning_rate,
                                              .momentum = chosen->momentum,
                                              .beta1 = chosen->beta1,
                                              .beta2 = chosen->beta2,
                                              .epsilon = chosen->epsilon,
                                              .decay = chosen->weight_decay};
    optimizer_rule_of(chosen->optimizer)
        ->complete(&session->executor.update, (double)session->step + 1);
    session->executor.failed_sample = -1;
    return check_first_slots(session, error);
}

ferry_status ferry_session_train_step(ferry_session *session, float *loss, ferry_error *error) {
    FERRY_TRY(require_training(session, error));
    session->sum_factor = 0;
    session->keeps_gradients = session->executor.program.training.clip_norm > 0;
    if (session->keeps_gradients) {
        FERRY_TRY(session_add_gradients(session, 1, false, loss, error));
        return ferry_session_apply_gradients(session, error);
    }
    FERRY_TRY(session_ready_update(session, error));
    FERRY_TRY(session_run_with_loss(session, MODE_TRAIN, loss, error));
    session->step++;
    return FERRY_OK;
}

ferry_status ferry_session_evaluate(ferry_session *session, float *loss, ferry_error *error) {
    FERRY_TRY(require_training(session, error));
    return session_run_with_loss(session, MODE_EVALUATE, loss, error);
}
