#include "runner.h"

#include "restate.h"
#include "text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Below this, copying the outputs costs less than finding out whether it is needed. */
enum { COPIED_OUTPUT_BYTES = 16 << 10 };

#define FAIL(self, ...) report_error(&(self)->interpreter->options.reporter, __VA_ARGS__)

static tflite_status check(const tflite_runner *self, ferry_status status,
                           const ferry_error *error) {
    if (status == FERRY_OK)
        return TFLITE_OK;
    FAIL(self, "%s", error->message);
    return status == FERRY_CANCELLED ? TFLITE_CANCELLED : TFLITE_ERROR;
}

static int compare_names(const void *a, const void *b) {
    return strcmp((*(port *const *)a)->name, (*(port *const *)b)->name);
}

/* Without a signature the ports go by their tensors' names, or else by their places. */
static bool name_ports(const tflite_runner *self, port *ports, const int32_t *ids, int32_t count,
                       const char *const *names, const char *noun, port **named, size_t *length) {
    for (int32_t i = 0; i < count; i++) {
        char place[32];
        snprintf(place, sizeof place, "%s%d", noun, i);
        const char *own = self->graph->tensors[ids[i]]->name;
        ports[i] = (port){.id = ids[i], .name = strdup(names ? names[i] : own[0] ? own : place)};
        if (!ports[i].name)
            return false;
        if (ports[i].name[0])
            named[(*length)++] = &ports[i];
    }
    qsort(named, *length, sizeof *named, compare_names);
    return true;
}

static bool describe(tflite_runner *self) {
    const ferry_graph *graph = self->graph;
    const ferry_signature *signature = self->signature;
    size_t port_count = (size_t)graph->input_count + (size_t)graph->output_count;
    self->tensors = calloc((size_t)graph->tensor_count + 1, sizeof *self->tensors);
    self->inputs = calloc(port_count + 1, sizeof *self->inputs);
    self->named_inputs = calloc(port_count + 1, sizeof *self->named_inputs);
    if (!self->tensors || !self->inputs || !self->named_inputs)
        return false;
    self->outputs = self->inputs + graph->input_count;
    self->named_outputs = self->named_inputs + graph->input_count;
    for (int32_t id = 0; id < graph->tensor_count; id++)
        if (!tflite_tensor_describe(&self->tensors[id], graph->tensors[id]))
            return false;
    /* The app writes to an input, even if the file has values for it. */
    for (int32_t i = 0; i < graph->input_count; i++) {
        tflite_tensor *input = &self->tensors[graph->inputs[i]];
        input->storage = input->storage == TFLITE_CONSTANT ? TFLITE_ARENA : input->storage;
        input->data = NULL;
    }
    return name_ports(self, self->inputs, graph->inputs, graph->input_count,
                      signature ? signature->input_names : NULL, "input", self->named_inputs,
                      &self->named_input_count) &&
           name_ports(self, self->outputs, graph->outputs, graph->output_count,
                      signature ? signature->output_names : NULL, "output", self->named_outputs,
                      &self->named_output_count);
}

tflite_runner *runner_create(tflite_interpreter *interpreter, const ferry_signature *signature) {
    tflite_runner *self = calloc(1, sizeof *self);
    if (!self)
        return NULL;
    self->interpreter = interpreter;
    self->signature = signature;
    self->graph = ferry_model_graph(interpreter->model, signature ? signature->subgraph : 0);
    if (self->graph && describe(self))
        return self;
    runner_destroy(self);
    return NULL;
}

static port *ports_end(const tflite_runner *self) {
    return self->outputs + self->graph->output_count;
}

void runner_destroy(tflite_runner *self) {
    if (!self)
        return;
    runner_close(self);
    for (int32_t id = 0; self->tensors && id < self->graph->tensor_count; id++)
        tflite_tensor_release(&self->tensors[id]);
    for (port *at = self->inputs; self->outputs && at < ports_end(self); at++) {
        free(at->name);
        free(at->room.data);
        free(at->strings);
    }
    free(self->tensors);
    free(self->inputs);
    free(self->named_inputs);
    free(self);
}

tflite_status runner_open(tflite_runner *self) {
    if (self->session)
        return TFLITE_OK;
    ferry_session *session = NULL;
    ferry_error error;
    ferry_status status = interpreter_open_session(self->interpreter, self->interpreter->model,
                                                   self->signature, &session, &error);
    self->session = session;
    return check(self, status, &error);
}

void runner_close(tflite_runner *self) {
    ferry_session_destroy(atomic_exchange(&self->session, NULL));
    self->is_ready = false;
}

/* The first port of a tensor holds its memory, as a tensor may be listed several times. */
static port *holder_of(const tflite_runner *self, int id) {
    for (port *at = self->inputs; at < ports_end(self); at++)
        if (at->id == id)
            return at;
    return NULL;
}

tflite_status runner_resize(tflite_runner *self, const port *input, const int *dims, int32_t rank) {
    tflite_tensor *tensor = &self->tensors[input->id];
    if (rank < 0 || rank > FERRY_MAX_RANK || (rank && !dims))
        return FAIL(self, "the input \"%s\" cannot have %d axes", tensor->name, rank);
    ferry_shape shape = {rank};
    for (int32_t axis = 0; axis < rank; axis++)
        shape.dims[axis] = dims[axis];
    if (tflite_has_shape(tensor, &shape))
        return TFLITE_OK;
    if (!tflite_tensor_reshape(tensor, &shape))
        return FAIL(self, "the shape for the input \"%s\" is negative or too large", tensor->name);
    if (tensor->storage == TFLITE_ARENA)
        tensor->data = NULL;
    self->is_ready = false;
    return TFLITE_OK;
}

static tflite_status give_room(tflite_runner *self, port *holder) {
    tflite_tensor *tensor = &self->tensors[holder->id];
    if (tensor->storage == TFLITE_CONSTANT || tensor->type == TFLITE_STRING)
        return TFLITE_OK;
    if (holder->given.data && holder->given.bytes < tensor->bytes) {
        tensor->data = NULL;
        return FAIL(self, "the tensor \"%s\" needs %zu bytes, but its custom allocation has %zu",
                    tensor->name, tensor->bytes, holder->given.bytes);
    }
    bool works =
        tensor->storage == TFLITE_HEAP
            ? tflite_tensor_reallocate(tensor, tensor->bytes)
            : tflite_room_lend(holder->given.data ? &holder->given : &holder->room, tensor);
    return works ? TFLITE_OK : FAIL(self, "there is no memory for the tensor \"%s\"", tensor->name);
}

tflite_status runner_give_memory(tflite_runner *self, int id, tflite_room memory) {
    port *holder = holder_of(self, id);
    if (!holder || self->tensors[id].storage == TFLITE_CONSTANT ||
        self->tensors[id].storage == TFLITE_HEAP)
        return FAIL(self, "only an input or an output of numbers can have a custom allocation");
    holder->given = memory;
    self->tensors[id].storage = TFLITE_APP_MEMORY;
    self->tensors[id].data = memory.data;
    self->is_ready &= memory.bytes >= self->tensors[id].bytes;
    return TFLITE_OK;
}

static tflite_status follow_output(tflite_runner *self, int32_t index) {
    tflite_tensor *tensor = &self->tensors[self->outputs[index].id];
    if (!tflite_tensor_reshape(tensor, &ferry_session_output(self->session, index)->shape))
        return FAIL(self, "there is no memory for the tensor \"%s\"", tensor->name);
    return give_room(self, holder_of(self, self->outputs[index].id));
}

/* Only an operator that builtin runs can make a shape depend on data. A composite, or a loop with a
 * layer in front of it, has a list of kernels. */
static bool shapes_are_settled(const tflite_runner *self) {
    const ferry_plan_report *plan = NULL;
    if (ferry_session_report(self->session, &plan, NULL) != FERRY_OK)
        return false;
    for (int32_t i = 0; i < plan->operator_count; i++) {
        const char *kernel = plan->operators[i]->kernel;
        if (strstr(kernel, "control_flow") || strstr(kernel, "reference") ||
            strstr(kernel, "custom") || strstr(kernel, "output_shape"))
            return false;
    }
    return true;
}

static void choose_written_outputs(tflite_runner *self) {
    size_t bytes = 0;
    for (port *at = self->outputs; at < ports_end(self); at++)
        bytes += self->tensors[at->id].bytes;
    bool can_write = bytes > COPIED_OUTPUT_BYTES && shapes_are_settled(self);
    for (port *at = self->outputs; at < ports_end(self); at++) {
        tflite_storage storage = self->tensors[at->id].storage;
        at->is_written = can_write && holder_of(self, at->id) == at &&
                         (storage == TFLITE_ARENA || storage == TFLITE_APP_MEMORY);
    }
}

static ferry_status reopen_at_other_ranks(tflite_runner *self, ferry_error *error) {
    ferry_model *model = NULL;
    ferry_session *session = NULL;
    FERRY_TRY(restate_model(self, &model, error));
    ferry_status status = interpreter_open_session(self->interpreter, model, NULL, &session, error);
    ferry_model_destroy(model);
    if (status == FERRY_OK)
        ferry_session_destroy(atomic_exchange(&self->session, session));
    return status;
}

static ferry_status plan(tflite_runner *self, ferry_error *error) {
    for (int32_t i = 0; i < self->graph->input_count; i++) {
        ferry_shape shape = {-1};
        tflite_get_shape(&self->tensors[self->inputs[i].id], &shape);
        ferry_status status = ferry_session_resize_input(self->session, i, shape, error);
        if (status != FERRY_OK && shape.rank != ferry_session_input(self->session, i)->shape.rank)
            return reopen_at_other_ranks(self, error);
        FERRY_TRY(status);
    }
    for (int32_t i = 0; i < self->graph->output_count; i++)
        FERRY_TRY(ferry_session_set_output(self->session, i, NULL, 0, error));
    return ferry_session_prepare(self->session, error);
}

tflite_status runner_allocate(tflite_runner *self) {
    ferry_error error;
    if (self->is_ready)
        return TFLITE_OK;
    if (runner_open(self) || check(self, plan(self, &error), &error))
        return TFLITE_ERROR;
    for (port *at = self->inputs; at < self->outputs; at++)
        if (give_room(self, holder_of(self, at->id)))
            return TFLITE_ERROR;
    for (int32_t i = 0; i < self->graph->output_count; i++)
        if (follow_output(self, i))
            return TFLITE_ERROR;
    choose_written_outputs(self);
    self->is_ready = true;
    return runner_reset_variables(self);
}

/* This API resets variable tensors, and leaves resource variables alone. */
tflite_status runner_reset_variables(tflite_runner *self) {
    ferry_error error;
    for (int32_t id = 0; self->session && id < self->graph->tensor_count; id++)
        if (self->tensors[id].is_variable)
            return check(self, ferry_session_reset_state(self->session, &error), &error);
    return TFLITE_OK;
}

/* In every run, since the struct is public and some apps point it at memory of their own. */
static tflite_status bind(tflite_runner *self) {
    ferry_session *session = self->session;
    ferry_error error;
    for (int32_t i = 0; i < self->graph->input_count; i++) {
        port *input = &self->inputs[i];
        const tflite_tensor *tensor = &self->tensors[input->id];
        const void *data = tensor->data;
        size_t bytes = tensor->bytes;
        if (tensor->type == TFLITE_STRING) {
            size_t count = ferry_tensor_elements(ferry_session_input(session, i));
            if (!text_read(tensor, count, &input->strings))
                return FAIL(self, "the input \"%s\" does not hold %zu strings", tensor->name,
                            count);
            data = input->strings;
            bytes = count * sizeof *input->strings;
        }
        if (check(self, ferry_session_set_input(session, i, data, bytes, &error), &error))
            return TFLITE_ERROR;
    }
    for (int32_t i = 0; i < self->graph->output_count; i++) {
        const tflite_tensor *tensor = &self->tensors[self->outputs[i].id];
        if (self->outputs[i].is_written &&
            check(self, ferry_session_set_output(session, i, tensor->data, tensor->bytes, &error),
                  &error))
            return TFLITE_ERROR;
    }
    return TFLITE_OK;
}

static tflite_status collect(tflite_runner *self, int32_t index) {
    tflite_tensor *tensor = &self->tensors[self->outputs[index].id];
    const ferry_tensor *result = ferry_session_output(self->session, index);
    const void *data = ferry_session_output_data(self->session, index);
    if (!tflite_has_shape(tensor, &result->shape) && follow_output(self, index))
        return TFLITE_ERROR;
    if (tensor->type == TFLITE_STRING)
        return text_write(tensor, data, ferry_tensor_elements(result))
                   ? TFLITE_OK
                   : FAIL(self, "there is no memory for the tensor \"%s\"", tensor->name);
    if (!tensor->data)
        return FAIL(self, "the output \"%s\" has no memory", tensor->name);
    if (tensor->storage != TFLITE_CONSTANT && tensor->bytes && tensor->data != data)
        memcpy(tensor->data, data, tensor->bytes);
    return TFLITE_OK;
}

/* Writing strings gives a tensor their number as its shape, with no allocation after it. */
static bool strings_are_resized(const tflite_runner *self) {
    for (int32_t i = 0; i < self->graph->input_count; i++) {
        const tflite_tensor *tensor = &self->tensors[self->inputs[i].id];
        if (tensor->type == TFLITE_STRING &&
            !tflite_has_shape(tensor, &ferry_session_input(self->session, i)->shape))
            return true;
    }
    return false;
}

/* One string may stand in a shape such as [1, 1], which writing it has flattened. */
static bool restore_string_shapes(tflite_runner *self) {
    for (int32_t i = 0; i < self->graph->input_count; i++) {
        tflite_tensor *tensor = &self->tensors[self->inputs[i].id];
        const ferry_tensor *planned = ferry_session_input(self->session, i);
        if (tensor->type == TFLITE_STRING &&
            (size_t)text_count(tensor) == ferry_tensor_elements(planned) &&
            !tflite_tensor_reshape(tensor, &planned->shape))
            return false;
    }
    return true;
}

tflite_status runner_invoke(tflite_runner *self, ferry_status *cause) {
    *cause = FERRY_OK;
    if (!self->is_ready)
        return FAIL(self, "the tensors are not allocated: call AllocateTensors first");
    if (strings_are_resized(self)) {
        self->is_ready = restore_string_shapes(self) && !strings_are_resized(self);
        if (runner_allocate(self))
            return TFLITE_ERROR;
    }
    if (bind(self))
        return TFLITE_ERROR;
    ferry_error error;
    *cause = ferry_session_run(self->session, &error);
    tflite_status status = check(self, *cause, &error);
    for (int32_t i = 0; status == TFLITE_OK && i < self->graph->output_count; i++)
        status = collect(self, i);
    return status;
}
