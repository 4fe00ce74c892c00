/* TfLiteInterpreter. Its own tensors and runs are those of the first subgraph's runner. */
#include "custom.h"
#include "delegation.h"
#include "runner.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FAIL(self, ...) report_error(&(self)->options.reporter, __VA_ARGS__)

static void forward_report(void *user, const char *message) {
    FAIL((tflite_interpreter *)user, "%s", message);
}

static void forward_log(void *user, ferry_log_level level, const char *message) {
    if (level <= FERRY_LOG_WARN && ((tflite_interpreter *)user)->options.reporter.call)
        forward_report(user, message);
    else
        fprintf(stderr, "ferry: %s\n", message);
}

static bool find_metadata(void *user, const char *name, const char **data, size_t *bytes) {
    const ferry_model_info *info = ferry_model_describe(((tflite_interpreter *)user)->model);
    for (int32_t i = 0; i < info->metadata_count; i++)
        if (strcmp(info->metadata[i]->name, name) == 0) {
            *data = info->metadata[i]->data;
            *bytes = info->metadata[i]->bytes;
            return true;
        }
    return false;
}

subgraph_owner interpreter_as_owner(tflite_interpreter *self) {
    return (subgraph_owner){self, forward_report, find_metadata};
}

ferry_status interpreter_open_session(tflite_interpreter *self, const ferry_model *model,
                                      const ferry_signature *signature, ferry_session **session,
                                      ferry_error *error) {
    ferry_options options = FERRY_OPTIONS(.custom_operators = custom_operators_list(self->custom));
    /* The app is to hear that a backend which it asked for is missing. */
    options.log = forward_log;
    options.log_user = self;
    delegation_choose(self->delegation, &options);
    if (!self->context &&
        (ferry_model_signature_count(self->model) > 1 || self->options.delegate_count))
        FERRY_TRY(ferry_context_create(&options, &self->context, error));
    options.context = self->context;
    options.signature = signature ? signature->key : NULL;
    return ferry_session_create(model, &options, session, error);
}

tflite_runner *interpreter_runner(tflite_interpreter *self, int32_t signature) {
    if (!self->runners[signature])
        self->runners[signature] =
            runner_create(self, ferry_model_signature(self->model, signature));
    return self->runners[signature];
}

static void close_sessions(tflite_interpreter *self) {
    for (int32_t i = 0; self->runners && i < self->runner_count; i++)
        if (self->runners[i])
            runner_close(self->runners[i]);
    ferry_context_destroy(self->context);
    free(self->delegation);
    self->context = NULL;
    self->delegation = NULL;
}

/* Opens again, with the delegates that the options have now, all that was allocated. A delegate is
 * tried at once, since an app learns here whether it works. */
static tflite_status apply_delegates(tflite_interpreter *self) {
    delegation *chosen = delegation_create(self);
    bool *was_ready = calloc((size_t)self->runner_count, sizeof *was_ready);
    if (!chosen || !was_ready) {
        free(chosen);
        free(was_ready);
        return FAIL(self, "there is no memory for the interpreter");
    }
    for (int32_t i = 0; i < self->runner_count; i++)
        was_ready[i] = self->runners[i] && self->runners[i]->is_ready;
    close_sessions(self);
    self->delegation = chosen;
    tflite_status status = self->options.delegate_count ? runner_open(self->first) : TFLITE_OK;
    /* Apps count on a delegate's allocating too, unless the file's shapes are only placeholders. */
    if (self->first->session && ferry_session_prepare(self->first->session, NULL) == FERRY_OK)
        status = runner_allocate(self->first);
    for (int32_t i = 0; status == TFLITE_OK && i < self->runner_count; i++)
        status = was_ready[i] ? runner_allocate(self->runners[i]) : TFLITE_OK;
    free(was_ready);
    return status == TFLITE_OK && delegation_has_failed(chosen) ? TFLITE_DELEGATE_ERROR : status;
}

static tflite_status set_up(tflite_interpreter *self) {
    if (self->options.problem)
        return FAIL(self, "%s", self->options.problem);
    if (self->options.wants_nnapi) /* as on any device that lacks it */
        forward_log(self, FERRY_LOG_WARN, "Ferry has no NNAPI, and uses its own backends");
    int32_t signatures = ferry_model_signature_count(self->model), first = 0;
    while (first < signatures && ferry_model_signature(self->model, first)->subgraph != 0)
        first++;
    self->runner_count = signatures + 1;
    self->runners = calloc((size_t)self->runner_count, sizeof *self->runners);
    self->first = self->runners ? interpreter_runner(self, first) : NULL;
    if (!self->first)
        return FAIL(self, "there is no memory for the interpreter");
    return custom_operators_create(self, &self->custom) ? TFLITE_ERROR : apply_delegates(self);
}

tflite_interpreter *TfLiteInterpreterCreate(const ferry_model *model,
                                            const tflite_options *options) {
    tflite_interpreter *self = model ? calloc(1, sizeof *self) : NULL;
    if (!self)
        return NULL;
    self->model = ferry_model_retain(model);
    if (options)
        options_copy(&self->options, options);
    if (set_up(self) == TFLITE_OK)
        return self;
    TfLiteInterpreterDelete(self);
    return NULL;
}

tflite_interpreter *TfLiteInterpreterCreateWithSelectedOps(const ferry_model *model,
                                                           const tflite_options *options) {
    for (int32_t i = 0; model && i < ferry_model_graph_count(model); i++) {
        const ferry_graph *graph = ferry_model_graph(model, i);
        for (int32_t k = 0; k < graph->operator_count; k++)
            if (graph->operators[k]->type != FERRY_OP_CUSTOM) {
                report_error(options ? &options->reporter : &(reporter){0},
                             "Ferry has only its own kernel for %s: use TfLiteInterpreterCreate",
                             ferry_operator_name(graph->operators[k]->type));
                return NULL;
            }
    }
    return TfLiteInterpreterCreate(model, options);
}

void TfLiteInterpreterDelete(tflite_interpreter *self) {
    if (!self)
        return;
    close_sessions(self);
    for (int32_t i = 0; self->runners && i < self->runner_count; i++)
        runner_destroy(self->runners[i]);
    free(self->runners);
    custom_operators_destroy(self->custom);
    options_release(&self->options);
    ferry_model_destroy(self->model);
    free(self);
}

/* Resource variables and tables end with their sessions. */
static bool would_lose_state(const tflite_interpreter *self) {
    for (int32_t i = 0; self->has_run && i < ferry_model_graph_count(self->model); i++) {
        const ferry_graph *graph = ferry_model_graph(self->model, i);
        for (int32_t id = 0; id < graph->tensor_count; id++)
            if (graph->tensors[id]->type == FERRY_RESOURCE || graph->tensors[id]->is_variable)
                return true;
    }
    return false;
}

tflite_status TfLiteInterpreterModifyGraphWithDelegate(tflite_interpreter *self,
                                                       tflite_delegate *delegate) {
    if (would_lose_state(self))
        return FAIL(self, "a model with state takes a delegate only before its first run");
    if (!delegate || self->options.delegate_count == MOST_DELEGATES)
        return FAIL(self, "the delegate is NULL, or there are more than %d", MOST_DELEGATES);
    bool was_ready = self->first->is_ready;
    self->options.delegates[self->options.delegate_count++] = delegate;
    if (apply_delegates(self) == TFLITE_OK)
        return TFLITE_OK;
    self->options.delegate_count--;
    bool is_restored = !apply_delegates(self) && !(was_ready && runner_allocate(self->first));
    return is_restored ? TFLITE_DELEGATE_ERROR : TFLITE_ERROR;
}

tflite_status interpreter_invoke(tflite_runner *runner) {
    tflite_interpreter *self = runner->interpreter;
    ferry_status cause = FERRY_OK;
    tflite_status status = runner_invoke(runner, &cause);
    if (cause == FERRY_BACKEND_ERROR && self->options.falls_back && self->options.delegate_count &&
        !would_lose_state(self)) {
        self->options.delegate_count = 0;
        status = apply_delegates(self) || runner_invoke(runner, &cause) ? TFLITE_ERROR
                                                                        : TFLITE_DELEGATE_ERROR;
    }
    self->has_run = true;
    return status;
}

tflite_status TfLiteInterpreterAllocateTensors(tflite_interpreter *self) {
    return runner_allocate(self->first);
}

tflite_status TfLiteInterpreterInvoke(tflite_interpreter *self) {
    return interpreter_invoke(self->first);
}

tflite_status TfLiteInterpreterCancel(const tflite_interpreter *self) {
    for (int32_t i = 0; self->options.can_cancel && i < self->runner_count; i++) {
        const tflite_runner *runner = self->runners[i];
        if (runner)
            ferry_session_cancel(runner->session);
    }
    return self->options.can_cancel ? TFLITE_OK : TFLITE_ERROR;
}

tflite_status TfLiteInterpreterResetVariableTensors(tflite_interpreter *self) {
    return runner_reset_variables(self->first);
}

/* ---- Tensors ---- */

tflite_tensor *TfLiteInterpreterGetTensor(const tflite_interpreter *self, int id) {
    return id >= 0 && id < self->first->graph->tensor_count ? &self->first->tensors[id] : NULL;
}

int32_t TfLiteInterpreterGetInputTensorCount(const tflite_interpreter *self) {
    return self->first->graph->input_count;
}

int32_t TfLiteInterpreterGetOutputTensorCount(const tflite_interpreter *self) {
    return self->first->graph->output_count;
}

const int *TfLiteInterpreterInputTensorIndices(const tflite_interpreter *self) {
    return self->first->graph->inputs;
}

const int *TfLiteInterpreterOutputTensorIndices(const tflite_interpreter *self) {
    return self->first->graph->outputs;
}

int32_t TfLiteInterpreterGetInputTensorIndex(const tflite_interpreter *self, int32_t index) {
    const ferry_graph *graph = self->first->graph;
    return index >= 0 && index < graph->input_count ? graph->inputs[index] : FERRY_NO_TENSOR;
}

int32_t TfLiteInterpreterGetOutputTensorIndex(const tflite_interpreter *self, int32_t index) {
    const ferry_graph *graph = self->first->graph;
    return index >= 0 && index < graph->output_count ? graph->outputs[index] : FERRY_NO_TENSOR;
}

tflite_tensor *TfLiteInterpreterGetInputTensor(const tflite_interpreter *self, int32_t index) {
    return TfLiteInterpreterGetTensor(self, TfLiteInterpreterGetInputTensorIndex(self, index));
}

const tflite_tensor *TfLiteInterpreterGetOutputTensor(const tflite_interpreter *self,
                                                      int32_t index) {
    return TfLiteInterpreterGetTensor(self, TfLiteInterpreterGetOutputTensorIndex(self, index));
}

tflite_status TfLiteInterpreterResizeInputTensor(tflite_interpreter *self, int32_t index,
                                                 const int *dims, int32_t rank) {
    if (!TfLiteInterpreterGetInputTensor(self, index))
        return FAIL(self, "there is no input %d", index);
    return runner_resize(self->first, &self->first->inputs[index], dims, rank);
}

int32_t TfLiteInterpreterGetVariableTensorCount(const tflite_interpreter *self) {
    int32_t count = 0;
    for (int32_t id = 0; id < self->first->graph->tensor_count; id++)
        count += self->first->tensors[id].is_variable;
    return count;
}

tflite_tensor *TfLiteInterpreterGetVariableTensor(const tflite_interpreter *self, int32_t index) {
    for (int32_t id = 0; id < self->first->graph->tensor_count; id++)
        if (self->first->tensors[id].is_variable && index-- == 0)
            return &self->first->tensors[id];
    return NULL;
}

tflite_status TfLiteInterpreterSetCustomAllocationForTensor(tflite_interpreter *self, int id,
                                                            const tflite_room *memory,
                                                            int64_t skips_alignment) {
    if (!memory || !memory->data ||
        (!(skips_alignment & 1) && (uintptr_t)memory->data % TFLITE_ALIGNMENT))
        return FAIL(self, "a custom allocation must be aligned to %d bytes", TFLITE_ALIGNMENT);
    return runner_give_memory(self->first, id, *memory);
}

tflite_status TfLiteInterpreterEnsureTensorDataIsReadable(tflite_interpreter *self, int id) {
    const tflite_tensor *tensor = TfLiteInterpreterGetTensor(self, id);
    if (!tensor || !tensor->data)
        return FAIL(self, "tensor %d is no input, output or constant, or is not allocated", id);
    return TFLITE_OK;
}

/* ---- Buffer handles, which never reach the app ---- */

tflite_status TfLiteInterpreterSetBufferHandle(tflite_interpreter *self, tflite_tensor *tensor,
                                               int handle, tflite_delegate *delegate) {
    (void)tensor, (void)handle, (void)delegate;
    return FAIL(self, "Ferry does not take a delegate's buffer handles from the app");
}

tflite_status TfLiteInterpreterGetBufferHandle(tflite_interpreter *self, int id, int *handle,
                                               tflite_delegate **delegate) {
    *handle = TFLITE_NO_HANDLE;
    *delegate = NULL;
    return TfLiteInterpreterGetTensor(self, id) ? TFLITE_OK : TFLITE_ERROR;
}

/* It allows outputs to stay on a device, and does not ask for it. */
void TfLiteSetAllowBufferHandleOutput(const tflite_interpreter *self, bool allow) {
    (void)self, (void)allow;
}
