/* Describing inputs and outputs, and noting the app's shapes and buffers for them. */
#include "session.h"

#include <string.h>

nnfw_status check_index(const char *kind, uint32_t index, int32_t count) {
    return index < (uint32_t)count
               ? NNFW_OK
               : FAIL(NNFW_ERROR, "there is no %s %u: the model has %d", kind, index, count);
}

bool describe(const ferry_tensor *tensor, nnfw_tensorinfo *info) {
    static const ferry_type types[] = {
        [NNFW_FLOAT32] = FERRY_FLOAT32,       [NNFW_INT32] = FERRY_INT32,
        [NNFW_QUANTIZED_UINT8] = FERRY_UINT8, [NNFW_BOOL] = FERRY_BOOL,
        [NNFW_UINT8] = FERRY_UINT8,           [NNFW_INT64] = FERRY_INT64,
        [NNFW_QUANTIZED_INT8] = FERRY_INT8,   [NNFW_QUANTIZED_INT16] = FERRY_INT16};
    /* onert calls every uint8 of a file quantised, and that is the first to match. */
    for (size_t i = 0; i < sizeof types / sizeof *types; i++)
        if (types[i] == tensor->type && tensor->shape.rank <= NNFW_MAX_RANK) {
            *info = (nnfw_tensorinfo){(nnfw_type)i, tensor->shape.rank};
            memcpy(info->dims, tensor->shape.dims, (size_t)info->rank * sizeof *info->dims);
            return true;
        }
    return false;
}

static nnfw_status describe_port(const ferry_tensor *tensor, nnfw_tensorinfo *info) {
    return describe(tensor, info) ? NNFW_OK
                                  : FAIL(NNFW_ERROR, "onert's API cannot describe %s of rank %d",
                                         ferry_type_name(tensor->type), tensor->shape.rank);
}

/* In training, onert counts the expected outputs as further inputs. */
static int32_t input_count(const nnfw_session *self) {
    return self->graph->input_count + (self->state & TRAINING ? self->graph->output_count : 0);
}

nnfw_status nnfw_input_size(nnfw_session *self, uint32_t *count) {
    REQUIRE(self, WITH_MODEL | RUNNING, count);
    *count = (uint32_t)input_count(self);
    return NNFW_OK;
}

nnfw_status nnfw_output_size(nnfw_session *self, uint32_t *count) {
    REQUIRE(self, WITH_MODEL | RUNNING, count);
    *count = (uint32_t)self->graph->output_count;
    return NNFW_OK;
}

nnfw_status nnfw_output_tensorinfo(nnfw_session *self, uint32_t index, nnfw_tensorinfo *info) {
    REQUIRE(self, WITH_MODEL | RUNNING, info);
    NNFW_TRY(check_index("output", index, self->graph->output_count));
    bool is_ready = self->state & READY;
    return describe_port(is_ready ? ferry_session_output(self->session, (int32_t)index)
                                  : &self->outputs[index].declared,
                         info);
}

nnfw_status nnfw_input_tensorinfo(nnfw_session *self, uint32_t index, nnfw_tensorinfo *info) {
    REQUIRE(self, WITH_MODEL | RUNNING, info);
    NNFW_TRY(check_index("input", index, input_count(self)));
    if (index >= (uint32_t)self->graph->input_count)
        return nnfw_output_tensorinfo(self, index - (uint32_t)self->graph->input_count, info);
    const ferry_tensor *input = &self->inputs[index].declared;
    NNFW_TRY(describe_port(input, info));
    for (int32_t axis = 0; axis < info->rank; axis++)
        if (input->open_axes >> axis & 1U && !(self->state & TRAINING))
            info->dims[axis] = -1;
    return NNFW_OK;
}

static nnfw_status find(const port *ports, int32_t count, const char *name, uint32_t *index) {
    for (int32_t i = 0; i < count; i++)
        if (strcmp(ports[i].declared.name, name) == 0) {
            *index = (uint32_t)i;
            return NNFW_OK;
        }
    return NNFW_ERROR;
}

nnfw_status nnfw_input_tensorindex(nnfw_session *self, const char *name, uint32_t *index) {
    REQUIRE(self, WITH_MODEL | RUNNING, name && index);
    return find(self->inputs, self->graph->input_count, name, index);
}

nnfw_status nnfw_output_tensorindex(nnfw_session *self, const char *name, uint32_t *index) {
    REQUIRE(self, WITH_MODEL | RUNNING, name && index);
    return find(self->outputs, self->graph->output_count, name, index);
}

static nnfw_status resize(nnfw_session *self, int32_t index, ferry_shape shape) {
    ferry_error error;
    return pass_on(ferry_session_resize_input(self->session, index, shape, &error), &error);
}

nnfw_status apply_shapes(nnfw_session *self) {
    ferry_error error;
    for (int32_t i = 0; i < self->graph->input_count; i++)
        NNFW_TRY(resize(self, i, self->inputs[i].declared.shape));
    NNFW_TRY(pass_on(ferry_session_prepare(self->session, &error), &error));
    for (int32_t i = 0; i < self->graph->output_count; i++)
        self->outputs[i].declared.shape = ferry_session_output(self->session, i)->shape;
    return NNFW_OK;
}

nnfw_status nnfw_set_input_tensorinfo(nnfw_session *self, uint32_t index,
                                      const nnfw_tensorinfo *info) {
    REQUIRE(self, LOADED | PREPARED | HAS_RUN, info);
    NNFW_TRY(check_index("input", index, self->graph->input_count));
    ferry_shape shape = {info->rank};
    if (info->rank < 0 || info->rank > NNFW_MAX_RANK)
        return FAIL(NNFW_ERROR, "input %u cannot have the rank %d", index, info->rank);
    for (int32_t axis = 0; axis < info->rank; axis++)
        if ((shape.dims[axis] = info->dims[axis]) < 1)
            return FAIL(NNFW_ERROR, "input %u cannot have an axis of %d", index, info->dims[axis]);
    if (self->session)
        NNFW_TRY(resize(self, (int32_t)index, shape));
    self->inputs[index].declared.shape = shape;
    self->inputs[index].declared.open_axes = 0;
    return NNFW_OK;
}

/* As in onert, any type but float stands for the tensor's own. */
static nnfw_status set_buffer(port *to, nnfw_type type, void *data, size_t bytes) {
    const ferry_tensor *tensor = &to->declared;
    nnfw_tensorinfo info;
    NNFW_TRY(describe_port(tensor, &info));
    bool converts = type == NNFW_FLOAT32 && info.type != NNFW_FLOAT32;
    bool is_quantized = tensor->quantization.count == 1 && ferry_type_bits(tensor->type) <= 16 &&
                        tensor->type != FERRY_BOOL;
    if (!data && bytes)
        return FAIL(NNFW_ERROR, "a buffer of %zu bytes is NULL", bytes);
    if (converts && !is_quantized)
        return FAIL(NNFW_ERROR, "a buffer of floats cannot stand for %s that is not quantised",
                    ferry_type_name(tensor->type));
    to->data = data;
    to->bytes = bytes;
    to->is_float = converts;
    return NNFW_OK;
}

nnfw_status nnfw_set_input(nnfw_session *self, uint32_t index, nnfw_type type, const void *data,
                           size_t bytes) {
    REQUIRE(self, READY, true);
    NNFW_TRY(check_index("input", index, self->graph->input_count));
    return set_buffer(&self->inputs[index], type, (void *)data, bytes);
}

nnfw_status nnfw_set_output(nnfw_session *self, uint32_t index, nnfw_type type, void *data,
                            size_t bytes) {
    REQUIRE(self, READY, true);
    NNFW_TRY(check_index("output", index, self->graph->output_count));
    return set_buffer(&self->outputs[index], type, data, bytes);
}

static nnfw_status set_layout(port *to, int layout) {
    if (layout < NNFW_ANY_LAYOUT || layout > NNFW_CHANNELS_FIRST)
        return FAIL(NNFW_ERROR, "there is no layout %d", layout);
    to->is_channels_first = layout == NNFW_CHANNELS_FIRST;
    return NNFW_OK;
}

nnfw_status nnfw_set_input_layout(nnfw_session *self, uint32_t index, int layout) {
    REQUIRE(self, PREPARED | HAS_RUN, true);
    NNFW_TRY(check_index("input", index, self->graph->input_count));
    return set_layout(&self->inputs[index], layout);
}

nnfw_status nnfw_set_output_layout(nnfw_session *self, uint32_t index, int layout) {
    REQUIRE(self, PREPARED | HAS_RUN, true);
    NNFW_TRY(check_index("output", index, self->graph->output_count));
    return set_layout(&self->outputs[index], layout);
}

nnfw_status nnfw_get_output(nnfw_session *self, uint32_t index, nnfw_tensorinfo *info,
                            const void **data) {
    REQUIRE(self, HAS_RUN, info && data);
    if (!self->gives_outputs)
        return FAIL(NNFW_ERROR, "nnfw_get_output() needs NNFW_ENABLE_INTERNAL_OUTPUT_ALLOC");
    NNFW_TRY(nnfw_output_tensorinfo(self, index, info));
    *data = ferry_session_output_data(self->session, (int32_t)index);
    if (!*data && ferry_tensor_bytes(ferry_session_output(self->session, (int32_t)index)))
        return FAIL(NNFW_INVALID_STATE, "the last run's results are gone");
    return NNFW_OK;
}
NNFW_CXX_NAME(nnfw_get_output, "_Z15nnfw_get_outputP12nnfw_sessionjP15nnfw_tensorinfoPPKv");
