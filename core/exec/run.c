/* A session's preparations and runs. */
#include "exec/session.h"

#include "base/cancel.h"
#include "base/float_mode.h"
#include "compile/operator_state.h"

plan_request session_request(const ferry_session *self, plan_mode mode) {
    plan_request request = {.mode = mode};
    session_request_batch(self, &request);
    if (!has_loss(request))
        return request;
    request.from_features = self->from_features;
    request.keeps_gradients = mode == MODE_TRAIN && self->keeps_gradients;
    request.targets = self->assumed_targets;
    for (int32_t i = 0; i < self->graph->output_count; i++)
        if (self->targets[i] != TARGET_NONE)
            request.targets = self->targets;
    return request;
}

/* What does not work at the app's own shapes is not the model's fault. A batch is planned at the
 * file's size first, so its size is never the cause. */
static ferry_status explain(ferry_session *self, ferry_status status, ferry_error *error) {
    for (int32_t i = 0; status == FERRY_BAD_MODEL && i < self->graph->input_count; i++) {
        const ferry_shape *shape = &self->inputs[i].tensor.shape;
        ferry_shape declared = self->graph->tensors[self->graph->inputs[i]]->shape;
        if (self->batch && holds_samples(shape, self->batch))
            declared.dims[0] = self->batch;
        if (ferry_shape_equal(shape, &declared) ||
            (self->executor.program.is_resized && !session_input_is_resized(self, i)))
            continue;
        if (session_input_is_resized(self, i))
            error_prefix(error, "input %d (\"%.200s\") has the shape %s, and cannot be %s: ", i,
                         self->inputs[i].tensor.name, shape_text(&declared).text,
                         shape_text(shape).text);
        else
            error_prefix(error, "with input %d of the shape %s: ", i, shape_text(shape).text);
        status = FERRY_BAD_DATA;
        if (error)
            error->status = status;
    }
    return budget_explain(&self->executor.program.backends.budget, status, error);
}

static void show_input_shapes(ferry_session *self, plan_request request) {
    for (int32_t i = 0; i < self->graph->input_count; i++)
        self->frame->slots[self->graph->inputs[i]].shape = session_input_shape(self, request, i);
}

static void mark_busy(ferry_session *self, uint32_t generation) {
    atomic_store_explicit(&self->busy_in, generation, memory_order_relaxed);
}

static ferry_status get_ready(ferry_session *self, plan_request request, ferry_error *error) {
    executor *engine = &self->executor;
    FERRY_TRY(backend_set_resume(&engine->program.backends, error));
    FERRY_TRY(session_follow_shapes(self, error));
    FERRY_TRY(session_review_bindings(self, error));
    if (interrupter_is_needed(&self->interrupter, &engine->program.backends))
        FERRY_TRY(interrupter_arm(&self->interrupter, &engine->program.backends, error));
    trace_disown(&engine->trace);
    mark_busy(self, fork_generation());
    engine->program.backends.budget.was_reached = false;
    if (!self->has_late_state)
        return FERRY_OK;
    /* Such a run cannot start again when it meets the limit, so room is made beforehand. */
    show_input_shapes(self, request);
    session_request_bindings(self, &request);
    if (!executor_has_plan(engine, engine->program.subgraph, request))
        session_shed(self);
    return FERRY_OK;
}

static ferry_status enter(ferry_session *self, plan_request request, ferry_error *error) {
    FERRY_TRY(session_check_stranded(self, error));
    self->has_results = false;
    FERRY_TRY(session_enter_context(self, error));
    ferry_status status = get_ready(self, request, error);
    return status == FERRY_OK ? status : context_leave(self->context, status);
}

static ferry_status leave(ferry_session *self, ferry_status status, const ferry_error *cause,
                          ferry_error *error) {
    mark_busy(self, 0);
    interrupter_disarm(&self->interrupter);
    context_leave(self->context, status);
    return status == FERRY_OK ? status : explain(self, error_pass(status, cause, error), error);
}

static ferry_status find_plan(ferry_session *self, plan_request request, plan **result,
                              ferry_error *error) {
    executor *engine = &self->executor;
    show_input_shapes(self, request);
    return executor_plan(engine, engine->program.subgraph, request, NULL, self->frame->slots,
                         result, error);
}

/* For a batch that cannot be planned as a whole, for the reason in `error`. */
static ferry_status plan_turns(ferry_session *self, plan_request *request, plan **result,
                               ferry_error *error) {
    ferry_error reason = *error;
    if (self->from_features && request->from_features)
        return FAIL(error, FERRY_BAD_ARGUMENT, "%s; so set the targets before the features",
                    reason.message);
    FERRY_TRY(session_begin_turns(self, reason.message, error));
    session_request_batch(self, request);
    ferry_status status = find_plan(self, *request, result, error);
    if (status != FERRY_OK)
        self->turn_reason = NULL;
    return status;
}

/* `error` is not NULL. The request changes if the samples turn out to need turns. */
static ferry_status plan_first_stage(ferry_session *self, plan_request *request, plan **result,
                                     ferry_error *error) {
    executor *engine = &self->executor;
    session_request_batch(self, request);
    session_request_bindings(self, request);
    ferry_status status = find_plan(self, *request, result, error);
    if (status == FERRY_UNSUPPORTED && is_rebatched(*request))
        status = plan_turns(self, request, result, error);
    FERRY_TRY(status);
    for (int32_t i = 0; i < self->graph->output_count; i++)
        self->outputs[i].tensor.shape =
            session_planned_shape(self, *result, self->graph->outputs[i]);
    return executor_attach(engine, *result, error);
}

ferry_status session_plan_allowed(ferry_session *self, plan_request request, plan **result,
                                  ferry_error *error) {
    ferry_error cause;
    FERRY_TRY(enter(self, request, error));
    ferry_status status = plan_first_stage(self, &request, result, &cause);
    if (session_made_room(self, status))
        status = plan_first_stage(self, &request, result, &cause);
    return leave(self, status, &cause, error);
}

static void allow_cancel(ferry_session *self) {
    cancel_allow(&self->executor.program.backends.cancel);
}

static ferry_status end_cancel(ferry_session *self, ferry_status status) {
    cancel_end(&self->executor.program.backends.cancel);
    return status;
}

ferry_status session_plan(ferry_session *self, plan_request request, plan **result,
                          ferry_error *error) {
    allow_cancel(self);
    return end_cancel(self, session_plan_allowed(self, request, result, error));
}

ferry_status session_prepare_allowed(ferry_session *self, ferry_error *error) {
    plan *prepared = NULL;
    plan_mode mode = self->executor.program.trains ? MODE_TRAIN : MODE_RUN;
    return session_plan_allowed(self, session_request(self, mode), &prepared, error);
}

ferry_status ferry_session_prepare(ferry_session *session, ferry_error *error) {
    REQUIRE_SESSION(session, error);
    allow_cancel(session);
    return end_cancel(session, session_prepare_allowed(session, error));
}

static ferry_status check_inputs(const ferry_session *self, ferry_error *error) {
    for (int32_t i = 0; i < self->graph->input_count; i++) {
        const port *input = &self->inputs[i];
        if (!input->value.data && input->value.bytes && !input->buffer)
            return FAIL(error, FERRY_BAD_ARGUMENT, "input %d (\"%.200s\") has not been set", i,
                        input->tensor.name);
    }
    return FERRY_OK;
}

static ferry_status run_together(ferry_session *self, plan_request request, ferry_error *error) {
    executor *engine = &self->executor;
    /* Samples are independent, so none starts from the state that another left. */
    if (engine->program.trains)
        executor_reset_variables(engine);
    for (int32_t i = 0; !request.from_features && i < self->graph->input_count; i++)
        FERRY_TRY(
            executor_set_input(engine, engine->program.subgraph, i, &self->inputs[i].value, error));
    FERRY_TRY(executor_run(engine, engine->program.subgraph, request, error));
    return delivers(request) ? session_deliver(self, error) : FERRY_OK;
}

static ferry_status execute(ferry_session *self, plan_request request, ferry_error *error) {
    executor *engine = &self->executor;
    backend_set *set = &engine->program.backends;
    plan *first = NULL;
    engine->reads_file = engine->changed_state = engine->changed_sums = false;
    if (!request.from_features)
        FERRY_TRY(check_inputs(self, error));
    if (is_rebatched(request) || self->has_bindings)
        FERRY_TRY(plan_first_stage(self, &request, &first, error));
    if (self->has_bindings)
        FERRY_TRY(session_fetch_inputs(self, first, error));
    uint64_t float_mode = float_mode_swap(FLOAT_MODE_FOR_KERNELS);
    thread_pool_set_running(set->threads, true);
    ferry_status status = request.in_turn ? session_run_in_turn(self, request, error)
                                          : run_together(self, request, error);
    thread_pool_set_running(set->threads, false);
    float_mode_set(float_mode);
    if (status == FERRY_OK && delivers(request))
        status = session_keep_strings(self, error);
    pool_release(&engine->made_strings);
    if (status == FERRY_OK && delivers(request))
        status = session_store_outputs(self, first, error);
    trace_flush(&engine->trace);
    /* Either of these explains whatever else went wrong. A training step was checked before it
     * changed the weights, and must not fail now. */
    if (status != FERRY_OK)
        FERRY_TRY(cancel_check(&set->cancel, error));
    if (status != FERRY_OK || request.mode != MODE_TRAIN || request.keeps_gradients)
        FERRY_TRY(executor_check_file(engine, error));
    return status;
}

/* A second run, which watches every step, finds where the first NaN arose. */
static void find_non_finite(ferry_session *self, plan_request request, ferry_error *error) {
    ferry_error found;
    if (session_blame_data(self, request, error))
        return;
    self->executor.seeks_non_finite = true;
    if (execute(self, request, &found) == FERRY_NOT_FINITE)
        *error = found;
    self->executor.seeks_non_finite = false;
}

static ferry_status enter_and_execute(ferry_session *self, plan_request request,
                                      ferry_error *error) {
    executor *engine = &self->executor;
    backend_set *set = &engine->program.backends;
    ferry_error cause;
    FERRY_TRY(enter(self, request, error));
    self->from_features = request.from_features; /* a whole run overwrites them */
    engine->failed_sample = -1;
    ferry_status status = session_set_inputs_aside(self, &cause);
    const bool has_inputs = status == FERRY_OK;
    if (has_inputs)
        status = execute(self, request, &cause);
    /* Only inference keeps its state from one run to the next. */
    bool can_repeat = engine->program.trains ? !engine->changed_sums : !engine->changed_state;
    self->has_late_state |= !can_repeat && set->budget.limit && self->frame->later_stages > 0;
    if (has_inputs && session_made_room(self, status) && can_repeat)
        status = execute(self, request, &cause);
    if (status == FERRY_NOT_FINITE && has_loss(request))
        find_non_finite(self, request, &cause);
    if (status != FERRY_OK && engine->failed_sample >= 0)
        error_prefix(&cause, "sample %d of the batch: ", engine->failed_sample);
    if (self->may_overlap || self->has_bindings)
        session_restore_inputs(self);
    self->has_results &= status == FERRY_OK;
    return leave(self, status, &cause, error);
}

ferry_status session_execute_allowed(ferry_session *self, plan_request request,
                                     ferry_error *error) {
    if (!self->has_imports)
        return enter_and_execute(self, request, error);
    self->has_results = false;
    FERRY_TRY(session_check_stranded(self, error));
    FERRY_TRY(session_begin_imports(self, error));
    return session_end_imports(self, enter_and_execute(self, request, error), error);
}

/* A run can be cancelled while it waits for its context. */
ferry_status session_execute(ferry_session *self, plan_request request, ferry_error *error) {
    allow_cancel(self);
    return end_cancel(self, session_execute_allowed(self, request, error));
}

static ferry_status apply_sums(ferry_session *self, plan *stage, float factor, ferry_error *error) {
    executor *engine = &self->executor;
    backend_set *set = &engine->program.backends;
    backend *culprit = NULL;
    while (stage->tail && stage->next.count)
        stage = stage->next.plans[0];
    if (stage->tail)
        return FAIL(error, FERRY_UNSUPPORTED,
                    "a model with control flow plans its update as it runs: compute one batch's "
                    "gradients at this batch size first");
    FERRY_TRY(plan_bind(stage, &culprit, error));
    FERRY_TRY(executor_make_lanes(engine, stage, error));
    engine->reads_file = false;
    uint64_t float_mode = float_mode_swap(FLOAT_MODE_FOR_KERNELS);
    ferry_status status = weights_scale_sums(&engine->program.weights, factor, error);
    thread_pool_set_running(set->threads, true);
    if (status == FERRY_OK)
        status = executor_run_update(engine, stage, error);
    thread_pool_set_running(set->threads, false);
    float_mode_set(float_mode);
    trace_flush(&engine->trace);
    return status;
}

ferry_status session_apply_sums(ferry_session *self, float factor, ferry_error *error) {
    plan_request request = session_request(self, MODE_TRAIN);
    plan *first = NULL;
    ferry_error cause;
    FERRY_TRY(session_plan(self, request, &first, error));
    allow_cancel(self);
    ferry_status status = session_enter_context(self, error);
    if (status == FERRY_OK) {
        mark_busy(self, fork_generation());
        status = leave(self, apply_sums(self, first, factor, &cause), &cause, error);
    }
    return end_cancel(self, status);
}

ferry_status ferry_session_run(ferry_session *session, ferry_error *error) {
    REQUIRE_SESSION(session, error);
    return session_execute(session, session_request(session, MODE_RUN), error);
}

ferry_status ferry_session_reset_state(ferry_session *session, ferry_error *error) {
    REQUIRE_SESSION(session, error);
    const variable_store *store = session->executor.program.store;
    ferry_context *context = store && store->list ? session->context : NULL;
    if (context)
        FERRY_TRY(session_enter_context(session, error));
    executor_reset_variables(&session->executor);
    program_rewind_streams(&session->executor.program);
    return context_leave(context, FERRY_OK);
}

void ferry_session_cancel(ferry_session *session) {
    if (!session)
        return;
    session->was_cancelled = true;
    cancel_ask(&session->executor.program.backends.cancel);
    interrupter_wake(&session->interrupter);
}

ferry_status session_check_cancelled(const ferry_session *self, ferry_error *error) {
    return self->was_cancelled ? FAIL_CANCELLED(error) : FERRY_OK;
}
