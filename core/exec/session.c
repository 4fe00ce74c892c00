/* A session's life, and its runs. */
#include "exec/session.h"

#include "base/cancel.h"
#include "base/float_mode.h"
#include "builtin/builtin.h"
#include "compile/placement_file.h"
#include "compile/rewrite/composite.h"

#include <string.h>

const char *ferry_version(void) {
    return FERRY_VERSION;
}

static ferry_status find_signature(const ferry_model *model, const char *key,
                                   const ferry_signature **result, ferry_error *error) {
    *result = NULL;
    for (int32_t i = model->signature_count; i-- > 0;)
        if (key ? strcmp(model->signatures[i]->key, key) == 0 : model->signatures[i]->subgraph == 0)
            *result = model->signatures[i];
    if (*result || !key)
        return FERRY_OK;
    error_write(error, FERRY_BAD_ARGUMENT, "the model has no signature \"%.200s\"; it has%s", key,
                model->signature_count ? "" : " none");
    for (int32_t i = 0; i < model->signature_count; i++)
        error_append(error, "%s \"%.100s\"", i ? "," : "", model->signatures[i]->key);
    return FERRY_BAD_ARGUMENT;
}

ferry_status session_check_output(const ferry_session *self, const char *path, output_kind kind,
                                  ferry_error *error) {
    const ferry_options *options = &self->executor.program.backends.settings.options;
    if (!path)
        return FAIL(error, FERRY_BAD_ARGUMENT, "the path is NULL");
    FERRY_TRY(sources_check(self->model, path, kind, error));
    FERRY_TRY(check_other_file(path, options->placement_file, "the placement file", error));
    return kind == OUTPUT_TRACE ? FERRY_OK
                                : check_other_file(path, options->trace_file, "the trace", error);
}

ferry_status session_read_program(ferry_session *self, ferry_error *error) {
    executor *engine = &self->executor;
    program *shared = &engine->program;
    FERRY_TRY(pins_read(&shared->pins, &shared->backends, shared->model, shared->subgraph, error));
    FERRY_TRY(placement_file_apply(shared, error));
    FERRY_TRY(program_check_operators(shared, error));
    FERRY_TRY(program_open_composites(shared, error));
    ferry_context *context = shared->model->signature_count > 1 ? self->context : NULL;
    FERRY_TRY(program_resolve_variables(shared, context ? &context->stores : NULL,
                                        context ? &context->backends.budget.source : NULL, error));
    self->graph = shared->graphs[shared->subgraph];
    engine->frames = POOL_NEW(&shared->backends.memory, frame *, shared->model->graph_count);
    return engine->frames ? executor_frame(engine, shared->subgraph, &self->frame, error)
                          : FAIL_NO_MEMORY(error);
}

static ferry_status set_up(ferry_session *self, const ferry_options *options,
                           const ferry_training *training, ferry_error *error) {
    executor *engine = &self->executor;
    program *shared = &engine->program;
    backend_set *set = &shared->backends;
    const ferry_signature *signature = NULL;
    shared->model = self->model;
    FERRY_TRY(self->context
                  ? backend_set_join(set, &self->context->backends, options, self->model, error)
                  : backend_set_open(set, &builtin_backend, options, self->model, error));
    self->report_memory.allocator = set->memory.allocator;
    shared->constant_memory.allocator = engine->profile.memory.allocator = set->memory.allocator;
    FERRY_TRY(find_signature(self->model, set->settings.options.signature, &signature, error));
    shared->subgraph = signature ? signature->subgraph : 0;
    FERRY_TRY(backend_set_select(set, training != NULL, error));
    if (training) {
        FERRY_TRY(program_check_readable(shared, error));
        FERRY_TRY(
            training_prepare(self->model, shared->subgraph, training, &self->trainable, error));
        shared->model = self->trainable.model;
        shared->subgraph = self->trainable.subgraph;
        shared->trains = true;
        shared->training = *training;
        self->trainable_words =
            pool_format(&set->memory, "%s", training->trainable ? training->trainable : "");
        if (!self->trainable_words)
            return FAIL_NO_MEMORY(error);
    }
    self->notes = shared->model->notes;
    FERRY_TRY(session_read_program(self, error));
    FERRY_TRY(session_make_ports(self, signature, error));
    if (set->settings.options.trace_file)
        FERRY_TRY(
            session_check_output(self, set->settings.options.trace_file, OUTPUT_TRACE, error));
    return trace_open(&engine->trace, set->settings.options.trace_file, error);
}

ferry_status session_open(const ferry_model *model, const ferry_options *options,
                          const ferry_training *training, ferry_session **result,
                          ferry_error *error) {
    if (!result)
        return FAIL(error, FERRY_BAD_ARGUMENT, "there is nowhere to put the session");
    *result = NULL;
    if (!model)
        return FAIL(error, FERRY_BAD_ARGUMENT, "the model is NULL");
    ferry_options given;
    copy_sized(&given, sizeof given, options);
    if (given.context) {
        FERRY_TRY(context_complete_options(&given, error));
        options = &given;
    }
    ferry_allocator allocator = allocator_or_default(given.allocator);
    ferry_session *self = memory_allocate(&allocator, sizeof *self);
    if (!self)
        return FAIL_NO_MEMORY(error);
    memset(self, 0, sizeof *self);
    self->allocator = self->note_memory.allocator = allocator;
    self->split = -1;
    self->model = model_retain(model);
    self->executor.failed_sample = -1;
    *result = self;
    FERRY_TRY(context_enter(given.context, self, NULL, error));
    self->context = context_retain(given.context);
    return context_leave(self->context, set_up(self, options, training, error));
}

static bool has_open_axes(const ferry_session *self) {
    for (int32_t i = 0; i < self->graph->input_count; i++)
        if (self->inputs[i].tensor.open_axes || session_input_is_unranked(self, i))
            return true;
    return false;
}

ferry_status session_finish(ferry_session **session, ferry_status status, ferry_error *error) {
    if (!session || !*session)
        return status;
    ferry_session *self = *session;
    if (status == FERRY_OK) {
        ferry_error cause;
        status = ferry_session_prepare(self, &cause);
        /* The lengths that a file gives its open axes are placeholders, which need not work. */
        if (status == FERRY_BAD_MODEL && has_open_axes(self))
            status = FERRY_OK;
        if (status != FERRY_OK)
            error_write(error, status, "%s", cause.message);
    }
    if (status != FERRY_OK) {
        budget_explain(&self->executor.program.backends.budget, status, error);
        ferry_session_destroy(self);
        *session = NULL;
    }
    return status;
}

ferry_status ferry_session_create(const ferry_model *model, const ferry_options *options,
                                  ferry_session **session, ferry_error *error) {
    return session_finish(session, session_open(model, options, NULL, session, error), error);
}

/* Another thread was inside the session at a fork, and may have left anything half done. */
static bool is_stranded(const ferry_session *self) {
    return self->busy_in && self->busy_in != fork_generation();
}

static void release_ports(ferry_session *self, port *ports, int32_t count) {
    for (int32_t i = 0; i < count; i++) {
        value_release(&ports[i].value, executor_allocator(&self->executor));
        port_hold(&ports[i], NULL);
    }
}

static void release(void *object) {
    ferry_session *session = object;
    executor *engine = &session->executor;
    trace_close(&engine->trace);
    pool_release(&session->report_memory);
    pool_release(&session->note_memory);
    session_release_turns(session);
    executor_release(engine);
    release_ports(session, session->inputs, session->inputs ? session->graph->input_count : 0);
    release_ports(session, session->outputs, session->outputs ? session->graph->output_count : 0);
    program_release_variables(&engine->program);
    variable_store_leave(engine->program.store, engine->program.subgraph);
    program_release_constants(&engine->program, false);
    weights_release(&engine->program.weights);
    backend_set_close(&engine->program.backends);
    ferry_model_destroy(session->trainable.model);
    ferry_model_destroy(session->retired_model);
    ferry_model_destroy(session->model);
    ferry_allocator allocator = session->allocator;
    memory_release(&allocator, session);
}

void ferry_session_destroy(ferry_session *session) {
    if (!session || is_stranded(session))
        return;
    session->end = (disposal){.release = release, .object = session};
    context_dispose(session->context, &session->end);
}

plan_request session_request(const ferry_session *self, plan_mode mode) {
    plan_request request = {.mode = mode};
    session_request_batch(self, &request);
    if (!has_loss(request))
        return request;
    request.from_features = self->from_features;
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

static ferry_status get_ready(ferry_session *self, plan_request request, ferry_error *error) {
    executor *engine = &self->executor;
    FERRY_TRY(backend_set_resume(&engine->program.backends, error));
    FERRY_TRY(session_review_bindings(self, error));
    trace_disown(&engine->trace);
    self->busy_in = fork_generation();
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
    if (is_stranded(self))
        return FAIL(error, FERRY_BAD_ARGUMENT,
                    "another thread was using the session at fork(); make a new one in the child");
    self->has_results = false;
    FERRY_TRY(session_enter_context(self, error));
    ferry_status status = get_ready(self, request, error);
    return status == FERRY_OK ? status : context_leave(self->context, status);
}

static ferry_status leave(ferry_session *self, ferry_status status, const ferry_error *cause,
                          ferry_error *error) {
    self->busy_in = 0;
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

ferry_status session_plan(ferry_session *self, plan_request request, plan **result,
                          ferry_error *error) {
    ferry_error cause;
    FERRY_TRY(enter(self, request, error));
    ferry_status status = plan_first_stage(self, &request, result, &cause);
    if (session_made_room(self, status))
        status = plan_first_stage(self, &request, result, &cause);
    return leave(self, status, &cause, error);
}

ferry_status ferry_session_prepare(ferry_session *session, ferry_error *error) {
    REQUIRE_SESSION(session, error);
    plan *prepared = NULL;
    plan_mode mode = session->executor.program.trains ? MODE_TRAIN : MODE_RUN;
    return session_plan(session, session_request(session, mode), &prepared, error);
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
    engine->reads_file = engine->changed_state = false;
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
        status = session_store_outputs(self, first, error);
    trace_flush(&engine->trace);
    /* Either of these explains whatever else went wrong. A training step was checked before it
     * changed the weights, and must not fail now. */
    if (status != FERRY_OK)
        FERRY_TRY(cancel_check(&set->cancel, error));
    if (status != FERRY_OK || request.mode != MODE_TRAIN)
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

ferry_status session_execute(ferry_session *self, plan_request request, ferry_error *error) {
    executor *engine = &self->executor;
    backend_set *set = &engine->program.backends;
    ferry_error cause;
    /* A run can be cancelled while it waits for its context. */
    cancel_allow(&set->cancel);
    ferry_status status = enter(self, request, error);
    if (status != FERRY_OK) {
        cancel_end(&set->cancel);
        return status;
    }
    self->from_features = request.from_features; /* a whole run overwrites them */
    engine->failed_sample = -1;
    status = session_set_inputs_aside(self, &cause);
    const bool has_inputs = status == FERRY_OK;
    if (has_inputs)
        status = execute(self, request, &cause);
    /* Only inference keeps its state from one run to the next. */
    bool can_repeat = engine->program.trains || !engine->changed_state;
    self->has_late_state |= !can_repeat && set->budget.limit && self->frame->later_stages > 0;
    if (has_inputs && session_made_room(self, status) && can_repeat)
        status = execute(self, request, &cause);
    if (status == FERRY_NOT_FINITE && has_loss(request))
        find_non_finite(self, request, &cause);
    if (status != FERRY_OK && engine->failed_sample >= 0)
        error_prefix(&cause, "sample %d of the batch: ", engine->failed_sample);
    if (self->may_overlap || self->has_bindings)
        session_restore_inputs(self);
    cancel_end(&set->cancel);
    self->has_results &= status == FERRY_OK;
    return leave(self, status, &cause, error);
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
    return context_leave(context, FERRY_OK);
}

void ferry_session_cancel(ferry_session *session) {
    if (!session)
        return;
    session->was_cancelled = true;
    cancel_ask(&session->executor.program.backends.cancel);
}

ferry_status session_check_cancelled(const ferry_session *self, ferry_error *error) {
    return self->was_cancelled ? FAIL_CANCELLED(error) : FERRY_OK;
}
