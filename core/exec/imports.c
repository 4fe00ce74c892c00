/* Imported buffers that the host has mapped: their caches are synchronised around each run. */
#include "exec/session.h"

#include "exec/tensor_buffer.h"

bool port_is_mapped(const port *self) {
    return self->buffer && tensor_buffer_is_mapped(self->buffer);
}

/* Outputs come first, so that the first port of a buffer knows whether it is written. */
static port *port_at(const ferry_session *self, int32_t index) {
    int32_t outputs = self->graph->output_count;
    return index < outputs ? &self->outputs[index] : &self->inputs[index - outputs];
}

static bool opens_buffer(const ferry_session *self, int32_t index) {
    const port *at = port_at(self, index);
    bool is_first = port_is_mapped(at);
    for (int32_t i = 0; is_first && i < index; i++)
        is_first = port_at(self, i)->buffer != at->buffer;
    return is_first;
}

static void point_ports(ferry_session *self, ferry_tensor_buffer *buffer, void *data) {
    for (int32_t i = 0; i < self->graph->output_count; i++)
        if (self->outputs[i].buffer == buffer)
            session_give_output(self, i, data, ferry_tensor_bytes(&buffer->tensor), buffer);
    for (port *input = self->inputs; input < self->inputs + self->graph->input_count; input++) {
        if (input->buffer != buffer)
            continue;
        input->is_rebound |= input->value.data != data;
        input->value.data = data;
    }
}

static ferry_status end_ports(ferry_session *self, int32_t count, ferry_status status,
                              ferry_error *error) {
    for (int32_t i = 0; i < count; i++) {
        if (!opens_buffer(self, i))
            continue;
        ferry_status ended = tensor_buffer_end(
            port_at(self, i)->buffer, i < self->graph->output_count, status ? NULL : error);
        status = status == FERRY_OK ? ended : status;
    }
    return status;
}

ferry_status session_begin_imports(ferry_session *self, ferry_error *error) {
    for (int32_t i = 0; i < self->graph->output_count + self->graph->input_count; i++) {
        if (!opens_buffer(self, i))
            continue;
        ferry_tensor_buffer *buffer = port_at(self, i)->buffer;
        void *data = NULL;
        ferry_status status =
            tensor_buffer_begin(buffer, i < self->graph->output_count, &data, error);
        if (status != FERRY_OK)
            return end_ports(self, i, status, error);
        point_ports(self, buffer, data);
    }
    return FERRY_OK;
}

ferry_status session_end_imports(ferry_session *self, ferry_status status, ferry_error *error) {
    return end_ports(self, self->graph->output_count + self->graph->input_count, status, error);
}
