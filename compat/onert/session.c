/* A session's life: loading, preparing and running. */
#include "session.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum { VERSION_ID = 0, VERSION = 0x01001E00 }; /* 1.30.0 */

void complain(const char *format, ...) {
    ferry_error line;
    va_list list;
    va_start(list, format);
    vsnprintf(line.message, sizeof line.message, format, list);
    va_end(list);
    fprintf(stderr, "ferry: nnfw: %s\n", line.message);
}

nnfw_status pass_on(ferry_status status, const ferry_error *error) {
    if (status == FERRY_OK)
        return NNFW_OK;
    return FAIL(status == FERRY_NO_MEMORY ? NNFW_OUT_OF_MEMORY : NNFW_ERROR, "%s", error->message);
}

nnfw_status nnfw_query_info_u32(nnfw_session *self, int id, uint32_t *value) {
    (void)self;
    if (id != VERSION_ID || !value)
        return NNFW_ERROR;
    *value = VERSION;
    return NNFW_OK;
}

nnfw_status nnfw_create_session(nnfw_session **session) {
    if (!session)
        return NNFW_UNEXPECTED_NULL;
    *session = calloc(1, sizeof **session);
    if (!*session)
        return FAIL_NO_MEMORY();
    (*session)->state = EMPTY;
    return NNFW_OK;
}

nnfw_status nnfw_close_session(nnfw_session *self) {
    if (!self)
        return NNFW_OK;
    if (self->state == RUNNING)
        pthread_join(self->runner, NULL);
    ferry_session_destroy(self->session);
    for (int32_t i = 0; self->graph && i < self->graph->input_count; i++)
        free(self->inputs[i].staged);
    ferry_model_destroy(self->model);
    release_options(self);
    free(self->inputs);
    free(self->trains);
    free(self);
    return NNFW_OK;
}

static nnfw_status adopt(nnfw_session *self, ferry_model *model) {
    const ferry_graph *graph = ferry_model_graph(model, 0);
    port *ports =
        calloc((size_t)graph->input_count + (size_t)graph->output_count + 1, sizeof *ports);
    bool *trains = calloc((size_t)graph->operator_count + 1, sizeof *trains);
    if (!ports || !trains) {
        free(ports);
        free(trains);
        ferry_model_destroy(model);
        return FAIL_NO_MEMORY();
    }
    self->model = model;
    self->graph = graph;
    self->inputs = ports;
    self->outputs = ports + graph->input_count;
    self->trains = trains;
    for (int32_t i = 0; i < graph->input_count; i++)
        self->inputs[i].declared = *graph->tensors[graph->inputs[i]];
    for (int32_t i = 0; i < graph->output_count; i++)
        self->outputs[i].declared = *graph->tensors[graph->outputs[i]];
    read_stored_training(self);
    self->state = LOADED;
    return NNFW_OK;
}

nnfw_status nnfw_load_model_from_file(nnfw_session *self, const char *path) {
    REQUIRE(self, EMPTY, path);
    ferry_model *model;
    ferry_error error;
    NNFW_TRY(pass_on(ferry_model_open(path, NULL, &model, &error), &error));
    return adopt(self, model);
}

nnfw_status nnfw_load_circle_from_buffer(nnfw_session *self, uint8_t *data, size_t bytes) {
    REQUIRE(self, EMPTY, data);
    ferry_model *model;
    ferry_error error;
    NNFW_TRY(pass_on(ferry_model_from_memory(data, bytes, NULL, &model, &error), &error));
    return adopt(self, model);
}
NNFW_CXX_NAME(nnfw_load_circle_from_buffer,
              "_Z28nnfw_load_circle_from_bufferP12nnfw_sessionPh" MANGLED_SIZE_T);

nnfw_status nnfw_prepare(nnfw_session *self) {
    REQUIRE(self, LOADED, true);
    NNFW_TRY(open_session(self, NULL));
    self->state = PREPARED;
    return NNFW_OK;
}

static nnfw_status run(nnfw_session *self) {
    ferry_error error;
    NNFW_TRY(give_inputs(self));
    NNFW_TRY(pass_on(ferry_session_run(self->session, &error), &error));
    return take_outputs(self);
}

nnfw_status nnfw_run(nnfw_session *self) {
    REQUIRE(self, READY, true);
    nnfw_status status = run(self);
    if (!(self->state & TRAINING))
        self->state = status == NNFW_OK ? HAS_RUN : PREPARED;
    return status;
}

static void *run_in_thread(void *session) {
    nnfw_session *self = session;
    self->runner_status = run(self);
    return NULL;
}

nnfw_status nnfw_run_async(nnfw_session *self) {
    REQUIRE(self, PREPARED | HAS_RUN, true);
    if (pthread_create(&self->runner, NULL, run_in_thread, self) != 0)
        return FAIL(NNFW_ERROR, "no thread could be started");
    self->state = RUNNING;
    return NNFW_OK;
}

nnfw_status nnfw_await(nnfw_session *self) {
    if (!self)
        return NNFW_UNEXPECTED_NULL;
    if (self->state != RUNNING)
        return FAIL(NNFW_ERROR, "nnfw_await() has no run to wait for");
    pthread_join(self->runner, NULL);
    self->state = self->runner_status == NNFW_OK ? HAS_RUN : PREPARED;
    return self->runner_status;
}
