/* A session's life: opening it, and ending it. */
#include "exec/session.h"

#include "base/error.h"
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
    engine->frames = POOL_NEW(&shared->graph_memory, frame *, shared->model->graph_count);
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
    self->report_memory.allocator = shared->graph_memory.allocator = set->memory.allocator;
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
        FERRY_TRY(session_unroll(self, error));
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
    if (status == FERRY_OK && !self->executor.program.backends.settings.options.prepares_later) {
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
    uint32_t generation = self->started_in;
    generation = generation ? generation : self->busy_in;
    return generation && generation != fork_generation();
}

ferry_status session_check_stranded(const ferry_session *self, ferry_error *error) {
    if (is_stranded(self))
        return FAIL(error, FERRY_BAD_ARGUMENT,
                    "another thread was using the session at fork(); make a new one in the child");
    return FERRY_OK;
}

void session_refuse(const ferry_session *self, ferry_error *error) {
    if (!self)
        error_write(error, FERRY_BAD_ARGUMENT, "the session is NULL");
    else if (session_check_stranded(self, error) == FERRY_OK)
        error_write(error, FERRY_BAD_ARGUMENT,
                    "the session is busy with a started run: call ferry_session_wait() first");
}

static void release_ports(ferry_session *self, port *ports, int32_t count) {
    for (int32_t i = 0; i < count; i++) {
        for (size_t k = 0; k < COUNT_OF(ports[i].texts); k++)
            value_release(&ports[i].texts[k], executor_allocator(&self->executor));
        value_release(&ports[i].value, executor_allocator(&self->executor));
        port_hold(&ports[i], NULL);
    }
}

static void release(void *object) {
    ferry_session *session = object;
    executor *engine = &session->executor;
    interrupter_release(&session->interrupter);
    executor_stop_lanes(engine);
    trace_close(&engine->trace);
    pool_release(&session->report_memory);
    pool_release(&session->note_memory);
    session_release_turns(session);
    value_release(&session->best.weights, &session->allocator);
    for (int32_t i = 0; session->given_targets && i < session->graph->output_count; i++) {
        value_release(&session->given_targets[i].class_weights, &session->allocator);
        value_release(&session->given_targets[i].class_scores, &session->allocator);
    }
    executor_release(engine);
    release_ports(session, session->inputs, session->inputs ? session->graph->input_count : 0);
    release_ports(session, session->outputs, session->outputs ? session->graph->output_count : 0);
    program_release_variables(&engine->program);
    variable_store_leave(engine->program.store, engine->program.subgraph);
    program_release_constants(&engine->program, false);
    weights_release(&engine->program.weights);
    pool_release(&engine->program.graph_memory);
    backend_set_close(&engine->program.backends);
    ferry_model_destroy(session->unrolled);
    ferry_model_destroy(session->trainable.model);
    ferry_model_destroy(session->retired_model);
    ferry_model_destroy(session->model);
    ferry_allocator allocator = session->allocator;
    memory_release(&allocator, session);
}

void ferry_session_destroy(ferry_session *session) {
    if (!session || is_stranded(session) || !session_end_started(session))
        return;
    session->end = (disposal){.release = release, .object = session};
    context_dispose(session->context, &session->end);
}
