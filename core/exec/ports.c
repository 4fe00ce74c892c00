/* A session's inputs and outputs. */
#include "exec/session.h"

#include "base/error.h"
#include "base/strings.h"
#include "format/metadata.h"
#include "graph/operator_table.h"

#include <string.h>

static port *make_ports(ferry_session *self, const int32_t *ids, int32_t count,
                        const char *const *names) {
    port *ports = POOL_NEW(&self->executor.program.backends.memory, port, count);
    for (int32_t i = 0; ports && i < count; i++) {
        ports[i].tensor = *self->graph->tensors[ids[i]];
        ports[i].tensor.data = NULL;
        ports[i].signature_name = names ? names[i] : "";
        port_reshape(&ports[i], &ports[i].tensor.shape);
    }
    return ports;
}

/* WHILE swaps its buffers about, so it cannot be lent the app's. */
static ferry_status find_direct_outputs(ferry_session *self, ferry_error *error) {
    const ferry_graph *graph = self->graph;
    bool *writable = POOL_NEW(&self->report_memory, bool, graph->tensor_count);
    if (!writable)
        return FAIL_NO_MEMORY(error);
    for (int32_t index = 0; index < graph->operator_count; index++) {
        const ferry_operator *op = graph->operators[index];
        for (int32_t i = 0; i < op->output_count; i++)
            writable[op->outputs[i]] = op->type != FERRY_OP_WHILE;
    }
    for (int32_t i = 0; i < graph->output_count; i++) {
        self->outputs[i].direct = writable[graph->outputs[i]];
        writable[graph->outputs[i]] = false;
    }
    pool_release(&self->report_memory);
    return FERRY_OK;
}

ferry_status session_make_ports(ferry_session *self, const ferry_signature *signature,
                                ferry_error *error) {
    const ferry_graph *graph = self->graph;
    self->inputs = make_ports(self, graph->inputs, graph->input_count,
                              signature ? signature->input_names : NULL);
    self->outputs = make_ports(self, graph->outputs, graph->output_count,
                               signature ? signature->output_names : NULL);
    if (!self->bindings)
        self->bindings = POOL_NEW(&self->executor.program.backends.memory, port_binding,
                                  graph->input_count + graph->output_count);
    if (!self->inputs || !self->outputs || !self->bindings)
        return FAIL_NO_MEMORY(error);
    return find_direct_outputs(self, error);
}

void port_reshape(port *input, const ferry_shape *shape) {
    input->value.shape = input->tensor.shape = *shape;
    size_t bytes = ferry_tensor_bytes(&input->tensor);
    if (bytes != input->value.bytes) {
        input->is_rebound |= input->value.data != NULL;
        input->value.data = NULL;
        port_hold(input, NULL);
    }
    input->value.bytes = bytes;
}

ferry_status port_check_room(const port *output, int32_t index, size_t bytes, ferry_error *error) {
    if (!output->value.given || bytes <= output->value.given_bytes)
        return FERRY_OK;
    return FAIL(error, FERRY_BAD_DATA,
                "output %d (\"%.200s\") is %s and needs %zu bytes, but its buffer has %zu", index,
                output->tensor.name, shape_text(&output->tensor.shape).text, bytes,
                output->value.given_bytes);
}

ferry_status session_deliver(ferry_session *self, ferry_error *error) {
    const plan *stage = self->frame->last_stage;
    for (int32_t i = 0; i < self->graph->output_count; i++) {
        port *output = &self->outputs[i];
        const value *result = &self->frame->results[i];
        value *shown = &output->value;
        output->tensor.shape = session_planned_shape(self, stage, stage->outputs[i]);
        if (port_on_device(output) && plan_reaches_port(stage, self->graph->input_count + i))
            continue;
        FERRY_TRY(port_check_room(output, i, result->bytes, error));
        void *lasting =
            shown->given ? shown->given : self->frame->slots[self->graph->outputs[i]].own;
        if (result->data == lasting)
            value_borrow(shown, result);
        else
            FERRY_TRY(value_copy(shown, executor_allocator(&self->executor), result, error));
    }
    self->has_results = true;
    return FERRY_OK;
}

/* The last run's strings may be this one's input, so each output has two places in turn. */
ferry_status session_keep_strings(ferry_session *self, ferry_error *error) {
    for (port *output = self->outputs; output < self->outputs + self->graph->output_count;
         output++) {
        if (output->tensor.type != FERRY_STRING)
            continue;
        size_t count = ferry_tensor_elements(&output->tensor);
        value text = output->texts[1];
        output->texts[1] = output->texts[0];
        ferry_status status = value_reserve(&text, executor_allocator(&self->executor),
                                            strings_bytes(output->value.data, count), error);
        output->texts[0] = text;
        self->has_results &= status == FERRY_OK;
        FERRY_TRY(status);
        strings_move(output->value.data, count, text.data);
    }
    return FERRY_OK;
}

int32_t ferry_session_input_count(const ferry_session *session) {
    return session ? session->graph->input_count : 0;
}

int32_t ferry_session_output_count(const ferry_session *session) {
    return session ? session->graph->output_count : 0;
}

const ferry_tensor *ferry_session_input(const ferry_session *session, int32_t index) {
    bool exists = index >= 0 && index < ferry_session_input_count(session);
    return exists ? &session->inputs[index].tensor : NULL;
}

const ferry_tensor *ferry_session_output(const ferry_session *session, int32_t index) {
    bool exists = index >= 0 && index < ferry_session_output_count(session);
    return exists ? &session->outputs[index].tensor : NULL;
}

static int32_t find_port(const port *ports, int32_t count, const char *name) {
    for (int32_t i = 0; name && name[0] && i < count; i++)
        if (strcmp(ports[i].signature_name, name) == 0)
            return i;
    for (int32_t i = 0; name && i < count; i++)
        if (strcmp(ports[i].tensor.name, name) == 0)
            return i;
    return -1;
}

int32_t ferry_session_find_input(const ferry_session *session, const char *name) {
    return session ? find_port(session->inputs, session->graph->input_count, name) : -1;
}

int32_t ferry_session_find_output(const ferry_session *session, const char *name) {
    return session ? find_port(session->outputs, session->graph->output_count, name) : -1;
}

ferry_status port_check_index(const char *what, int32_t index, int32_t count, ferry_error *error) {
    if (index < 0 || index >= count)
        return FAIL(error, FERRY_BAD_ARGUMENT, "there is no %s %d: there are %d, from 0", what,
                    index, count);
    return FERRY_OK;
}

static ferry_status check_alignment(const ferry_tensor *tensor, const void *data,
                                    ferry_error *error) {
    size_t alignment = tensor->type == FERRY_STRING ? _Alignof(ferry_string)
                                                    : (ferry_type_bits(tensor->type) + 7) / 8;
    if ((uintptr_t)data & (alignment - 1))
        return FAIL(error, FERRY_BAD_ARGUMENT, "the buffer for \"%.200s\" is not aligned for %s",
                    tensor->name, ferry_type_name(tensor->type));
    return FERRY_OK;
}

ferry_status port_check_buffer(const char *what, int32_t index, const ferry_tensor *tensor,
                               const void *data, size_t bytes, ferry_error *error) {
    if (bytes != ferry_tensor_bytes(tensor))
        return FAIL(error, FERRY_BAD_DATA,
                    "%s %d (\"%.200s\") is %s %s, which is %zu bytes, not %zu", what, index,
                    tensor->name, ferry_type_name(tensor->type), shape_text(&tensor->shape).text,
                    ferry_tensor_bytes(tensor), bytes);
    if (!data && bytes)
        return FAIL(error, FERRY_BAD_ARGUMENT, "the buffer for %s %d is NULL", what, index);
    return check_alignment(tensor, data, error);
}

bool session_input_is_unranked(const ferry_session *self, int32_t index) {
    const ferry_graph *graph = self->model->graphs[self->executor.program.subgraph];
    return ((const model_tensor *)graph->tensors[graph->inputs[index]])->is_unranked;
}

bool session_input_is_resized(const ferry_session *self, int32_t index) {
    const ferry_tensor *declared = self->graph->tensors[self->graph->inputs[index]];
    const ferry_shape *shape = &self->inputs[index].tensor.shape;
    for (int32_t axis = self->batch ? 1 : 0; axis < declared->shape.rank; axis++)
        if (!(declared->open_axes >> axis & 1U) && shape->dims[axis] != declared->shape.dims[axis])
            return true;
    return false;
}

void session_note_shapes(ferry_session *self) {
    bool is_resized = false;
    for (int32_t i = 0; i < self->graph->input_count; i++)
        is_resized |= session_input_is_resized(self, i);
    self->executor.program.is_resized = is_resized;
}

/* Training keeps the shapes that its export will have, and a batch keeps its own axis. */
static uint32_t resizable_axes(const ferry_session *self, const ferry_tensor *input) {
    return input->open_axes | (self->executor.program.trains ? 0 : self->batch ? ~1U : ~0U);
}

static bool allows(const ferry_session *self, int32_t index, const ferry_shape *shape) {
    const ferry_tensor *input = &self->inputs[index].tensor;
    if (!self->executor.program.trains && session_input_is_unranked(self, index))
        return true;
    uint32_t resizable = resizable_axes(self, input);
    bool allowed = shape->rank == input->shape.rank;
    for (int32_t axis = 0; allowed && axis < shape->rank; axis++)
        allowed = resizable >> axis & 1U || shape->dims[axis] == input->shape.dims[axis];
    return allowed;
}

ferry_status ferry_session_resize_input(ferry_session *session, int32_t index, ferry_shape shape,
                                        ferry_error *error) {
    REQUIRE_SESSION(session, error);
    FERRY_TRY(port_check_index("input", index, session->graph->input_count, error));
    port *input = &session->inputs[index];
    ferry_error cause;
    ferry_status status = shape_check(&shape, &cause);
    if (status != FERRY_OK)
        return FAIL(error, status == FERRY_OVER_LIMIT ? status : FERRY_BAD_DATA, "input %d: %s",
                    index, cause.message);
    if (!allows(session, index, &shape)) {
        ferry_shape pattern = input->tensor.shape;
        for (int32_t axis = 0; axis < pattern.rank; axis++)
            pattern.dims[axis] = input->tensor.open_axes >> axis & 1U ? -1 : pattern.dims[axis];
        return FAIL(error, FERRY_BAD_DATA,
                    "input %d (\"%.200s\") has the shape %s, and cannot be %s", index,
                    input->tensor.name, shape_text(&pattern).text, shape_text(&shape).text);
    }
    bool is_new = !ferry_shape_equal(&shape, &input->tensor.shape);
    port_reshape(input, &shape);
    if (is_new)
        session_note_shapes(session);
    session->from_features = false;
    return FERRY_OK;
}

ferry_status ferry_session_set_input(ferry_session *session, int32_t index, const void *data,
                                     size_t bytes, ferry_error *error) {
    REQUIRE_SESSION(session, error);
    FERRY_TRY(port_check_index("input", index, session->graph->input_count, error));
    port *input = &session->inputs[index];
    FERRY_TRY(port_check_buffer("input", index, &input->tensor, data, bytes, error));
    input->is_rebound |= input->value.data != data;
    input->value.data = (void *)data;
    port_hold(input, NULL);
    session->from_features = false;
    return FERRY_OK;
}

void session_give_output(ferry_session *self, int32_t index, void *data, size_t bytes,
                         ferry_tensor_buffer *buffer) {
    port *output = &self->outputs[index];
    output->is_rebound |= output->value.given != data || output->value.given_bytes != bytes;
    /* The last result may end with its buffer. */
    if (output->buffer && output->buffer != buffer)
        output->value.data = NULL;
    output->value.given = data;
    output->value.given_bytes = bytes;
    if (output->direct) {
        value *slot = &self->frame->slots[self->graph->outputs[index]];
        slot->given = data;
        slot->given_bytes = bytes;
    }
    port_hold(output, buffer);
}

ferry_status ferry_session_set_output(ferry_session *session, int32_t index, void *data,
                                      size_t bytes, ferry_error *error) {
    REQUIRE_SESSION(session, error);
    FERRY_TRY(port_check_index("output", index, session->graph->output_count, error));
    FERRY_TRY(check_alignment(&session->outputs[index].tensor, data, error));
    session_give_output(session, index, data, bytes, NULL);
    return FERRY_OK;
}

const void *ferry_session_output_data(const ferry_session *session, int32_t index) {
    if (!ferry_session_output(session, index) || session->started_in || !session->has_results)
        return NULL;
    const port *output = &session->outputs[index];
    return port_on_device(output) || port_is_mapped(output) ? NULL : output->value.data;
}

const char *ferry_session_labels(const ferry_session *session, int32_t index) {
    return session
               ? notes_find(session->notes, session->executor.program.subgraph, SIDE_OUTPUT, index)
                     .labels
               : NULL;
}

int32_t ferry_session_normalization(const ferry_session *session, int32_t index, const float **mean,
                                    const float **std) {
    port_note note = {0};
    if (session)
        note = notes_find(session->notes, session->executor.program.subgraph, SIDE_INPUT, index);
    if (mean)
        *mean = note.mean;
    if (std)
        *std = note.std;
    return note.count;
}

int32_t ferry_session_sample_rate(const ferry_session *session, int32_t index) {
    if (!ferry_session_input(session, index))
        return 0;
    const program *running = &session->executor.program;
    return metadata_sample_rate(running->model, running->subgraph, index);
}
