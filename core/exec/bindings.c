/* Buffers at a session's ports. A plan reaches most of them where they lie. For the rest, the
 * values pass through the session's own host memory before and after the run. */
#include "exec/session.h"

#include "base/error.h"
#include "exec/tensor_buffer.h"

bool port_on_device(const port *self) {
    return self->buffer && self->buffer->device;
}

void port_hold(port *self, ferry_tensor_buffer *buffer) {
    if (buffer)
        buffer->references++;
    self->is_rebound |= self->buffer != buffer;
    ferry_tensor_buffer *old = self->buffer;
    self->buffer = buffer;
    ferry_tensor_buffer_destroy(old);
}

static ferry_status check_buffer(const ferry_session *self, const char *what, int32_t index,
                                 const port *target, const ferry_tensor_buffer *buffer,
                                 ferry_error *error) {
    if (buffer->tensor.type != target->tensor.type)
        return FAIL(error, FERRY_BAD_DATA, "%s %d (\"%.200s\") is %s, but the buffer is %s", what,
                    index, target->tensor.name, ferry_type_name(target->tensor.type),
                    ferry_type_name(buffer->tensor.type));
    if (buffer->device && buffer->context != self->context)
        return FAIL(error, FERRY_BAD_ARGUMENT,
                    "the buffer for %s %d is on %s, so the session must be made in its context",
                    what, index, buffer->device->name);
    return FERRY_OK;
}

ferry_status ferry_session_bind_input(ferry_session *session, int32_t index,
                                      ferry_tensor_buffer *buffer, ferry_error *error) {
    REQUIRE_SESSION(session, error);
    FERRY_TRY(port_check_index("input", index, session->graph->input_count, error));
    port *input = &session->inputs[index];
    if (buffer) {
        FERRY_TRY(check_buffer(session, "input", index, input, buffer, error));
        FERRY_TRY(tensor_buffer_check_access(buffer, false, error));
        FERRY_TRY(ferry_session_resize_input(session, index, buffer->tensor.shape, error));
    }
    input->value.data = ferry_tensor_buffer_data(buffer);
    input->is_rebound |= !buffer;
    port_hold(input, buffer);
    session->has_imports |= port_is_mapped(input);
    return FERRY_OK;
}

ferry_status ferry_session_bind_output(ferry_session *session, int32_t index,
                                       ferry_tensor_buffer *buffer, ferry_error *error) {
    REQUIRE_SESSION(session, error);
    FERRY_TRY(port_check_index("output", index, session->graph->output_count, error));
    if (buffer) {
        FERRY_TRY(check_buffer(session, "output", index, &session->outputs[index], buffer, error));
        FERRY_TRY(tensor_buffer_check_access(buffer, true, error));
    }
    void *data = ferry_tensor_buffer_data(buffer);
    size_t bytes = buffer && data ? ferry_tensor_bytes(&buffer->tensor) : 0;
    session_give_output(session, index, data, bytes, buffer);
    session->has_imports |= port_is_mapped(&session->outputs[index]);
    return FERRY_OK;
}

/* ---- What the plans are told ---- */

static bool overlap(const void *a, size_t a_bytes, const void *b, size_t b_bytes) {
    uintptr_t x = (uintptr_t)a, y = (uintptr_t)b;
    return x && y && a_bytes && b_bytes && (x < y ? y - x < a_bytes : x - y < b_bytes);
}

static bool port_overlaps(const port *output, const void *data, size_t bytes) {
    const value *shown = &output->value;
    return shown->given ? overlap(shown->given, shown->given_bytes, data, bytes)
                        : overlap(shown->data, shown->bytes, data, bytes);
}

static ferry_status check_outputs_apart(const ferry_session *self, ferry_error *error) {
    for (int32_t i = 0; i < self->graph->output_count; i++) {
        const port *output = &self->outputs[i];
        for (int32_t k = 0; output->buffer && k < self->graph->output_count; k++) {
            const port *other = &self->outputs[k];
            bool shares = other->value.given
                              ? overlap(output->value.given, output->value.given_bytes,
                                        other->value.given, other->value.given_bytes)
                              : port_on_device(other) && other->buffer == output->buffer;
            if (k != i && shares)
                return FAIL(error, FERRY_BAD_ARGUMENT,
                            "outputs %d and %d are bound to the same memory", i, k);
        }
    }
    return FERRY_OK;
}

/* The output that starts where an input does, if no other one touches the input; or -1. */
static int32_t find_other_end(const ferry_session *self, const port *input) {
    int32_t found = -1;
    for (int32_t i = 0; i < self->graph->output_count; i++) {
        const port *output = &self->outputs[i];
        if (port_on_device(input) ? output->buffer != input->buffer
                                  : !overlap(output->value.given, output->value.given_bytes,
                                             input->value.data, input->value.bytes))
            continue;
        if (found >= 0 || (!port_on_device(input) && output->value.given != input->value.data))
            return -1;
        found = i;
    }
    return found;
}

static ferry_status describe_port(ferry_session *self, const port *from, port_binding *binding,
                                  ferry_error *error) {
    *binding = (port_binding){.other_end = -1};
    if (!port_on_device(from))
        return FERRY_OK;
    const ferry_tensor_buffer *buffer = from->buffer;
    self->has_bindings = true;
    binding->shape = buffer->tensor.shape;
    binding->memory = buffer->memory;
    binding->serial = buffer->serial;
    return backend_load(&self->executor.program.backends, buffer->device->manifest, true,
                        &binding->device, error);
}

static void pair_ends(ferry_session *self) {
    port_binding *outputs = self->bindings + self->graph->input_count;
    for (int32_t i = 0; i < self->graph->input_count; i++) {
        int32_t output = find_other_end(self, &self->inputs[i]);
        if (output < 0)
            continue;
        self->has_bindings = true;
        if (outputs[output].other_end < 0) {
            outputs[output].other_end = i;
            self->bindings[i].other_end = output;
        } else {
            /* A second input with the state's buffer reads a copy. */
            self->bindings[i] = (port_binding){.other_end = -1};
        }
    }
}

static port *port_at(const ferry_session *self, int32_t index) {
    int32_t inputs = self->graph->input_count;
    return index < inputs ? &self->inputs[index] : &self->outputs[index - inputs];
}

ferry_status session_review_bindings(ferry_session *self, ferry_error *error) {
    int32_t count = self->graph->input_count + self->graph->output_count;
    bool is_stale = false;
    for (int32_t i = 0; i < count; i++)
        is_stale |= port_at(self, i)->is_rebound;
    if (!is_stale)
        return FERRY_OK;
    self->has_bindings = false;
    self->may_overlap = true;
    FERRY_TRY(check_outputs_apart(self, error));
    for (int32_t i = 0; i < count; i++)
        FERRY_TRY(describe_port(self, port_at(self, i), &self->bindings[i], error));
    pair_ends(self);
    for (int32_t i = 0; i < count; i++)
        port_at(self, i)->is_rebound = false;
    return FERRY_OK;
}

void session_request_bindings(const ferry_session *self, plan_request *request) {
    bool is_plain_run =
        !self->executor.program.trains && !request->in_turn && !is_rebatched(*request);
    request->bindings = self->has_bindings && is_plain_run ? self->bindings : NULL;
}

/* ---- Around a run ---- */

static ferry_status set_aside(ferry_session *self, port *input, ferry_error *error) {
    const value given = input->value;
    input->lent = given.data;
    return value_copy(&input->value, executor_allocator(&self->executor), &given, error);
}

static bool is_state(const ferry_session *self, int32_t input) {
    return self->has_bindings && self->bindings[input].other_end >= 0;
}

ferry_status session_set_inputs_aside(ferry_session *self, ferry_error *error) {
    bool any = false;
    for (int32_t i = 0; self->may_overlap && i < self->graph->input_count; i++) {
        port *input = &self->inputs[i];
        bool is_exposed = false;
        for (int32_t k = 0; !is_state(self, i) && k < self->graph->output_count; k++)
            is_exposed |= port_overlaps(&self->outputs[k], input->value.data, input->value.bytes);
        if (is_exposed && !port_on_device(input))
            FERRY_TRY(set_aside(self, input, error));
        any |= is_exposed;
    }
    self->may_overlap = any;
    return FERRY_OK;
}

ferry_status session_fetch_inputs(ferry_session *self, const plan *first, ferry_error *error) {
    for (int32_t i = 0; i < self->graph->input_count; i++) {
        port *input = &self->inputs[i];
        if (plan_reaches_port(first, i))
            continue;
        if (port_on_device(input)) {
            FERRY_TRY(value_reserve(&input->value, executor_allocator(&self->executor),
                                    ferry_tensor_bytes(&input->tensor), error));
            FERRY_TRY(located_read(tensor_buffer_located(input->buffer), input->value.data, error));
        } else if (is_state(self, i) && !input->lent) {
            FERRY_TRY(set_aside(self, input, error));
        }
    }
    return FERRY_OK;
}

ferry_status session_store_outputs(ferry_session *self, const plan *first, ferry_error *error) {
    const ferry_graph *graph = self->graph;
    /* All are checked first, so that a wrong size changes no state. */
    for (int32_t i = 0; self->has_bindings && i < graph->output_count; i++) {
        const port *output = &self->outputs[i];
        const ferry_tensor *room = port_on_device(output) ? &output->buffer->tensor : NULL;
        if (room && ferry_tensor_bytes(room) != ferry_tensor_bytes(&output->tensor))
            return FAIL(error, FERRY_BAD_DATA,
                        "output %d (\"%.200s\") is %s, but its buffer on %s is %s", i,
                        output->tensor.name, shape_text(&output->tensor.shape).text,
                        output->buffer->device->name, shape_text(&room->shape).text);
    }
    for (int32_t i = 0; self->has_bindings && i < graph->output_count; i++) {
        const port *output = &self->outputs[i];
        if (port_on_device(output) && !plan_reaches_port(first, graph->input_count + i))
            FERRY_TRY(tensor_buffer_upload(output->buffer, output->value.data, error));
    }
    return FERRY_OK;
}

void session_restore_inputs(ferry_session *self) {
    for (port *input = self->inputs; input < self->inputs + self->graph->input_count; input++) {
        if (!input->lent)
            continue;
        input->value.data = input->lent;
        input->value.bytes = ferry_tensor_bytes(&input->tensor);
        input->lent = NULL;
    }
}
