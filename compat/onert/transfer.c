/* Moves values between the app's buffers and a run. The app may hold real values for a quantised
 * tensor, and put its channels first. */
#include "session.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static size_t app_width(const port *app, const ferry_tensor *tensor) {
    return app->is_float ? sizeof(float) : ferry_type_bits(tensor->type) / 8;
}

static bool fits(const port *app, const ferry_tensor *tensor) {
    size_t width = app_width(app, tensor);
    return width && app->bytes / width >= ferry_tensor_elements(tensor);
}

static bool is_permuted(const port *app, const ferry_tensor *tensor) {
    return app->is_channels_first && tensor->shape.rank == 4;
}

/* Where the app keeps element i of the tensor. */
static char *app_element(const port *app, const ferry_tensor *tensor, size_t i) {
    if (is_permuted(app, tensor)) {
        const int32_t *dims = tensor->shape.dims;
        size_t channels = (size_t)dims[3], pixels = (size_t)dims[1] * (size_t)dims[2];
        size_t pixel = i / channels;
        i = (pixel / pixels * channels + i % channels) * pixels + pixel % pixels;
    }
    return (char *)app->data + i * app_width(app, tensor);
}

static void quantize(const ferry_tensor *tensor, const char *from, void *stored, size_t i) {
    float real;
    memcpy(&real, from, sizeof real);
    float steps =
        roundf(real / tensor->quantization.scales[0]) + (float)tensor->quantization.zero_points[0];
    if (tensor->type == FERRY_UINT8)
        ((uint8_t *)stored)[i] = (uint8_t)fminf(fmaxf(steps, 0), UINT8_MAX);
    else if (tensor->type == FERRY_INT8)
        ((int8_t *)stored)[i] = (int8_t)fminf(fmaxf(steps, INT8_MIN), INT8_MAX);
    else
        ((int16_t *)stored)[i] = (int16_t)fminf(fmaxf(steps, INT16_MIN), INT16_MAX);
}

static void dequantize(const ferry_tensor *tensor, const void *stored, size_t i, char *to) {
    float steps = tensor->type == FERRY_UINT8  ? (float)((const uint8_t *)stored)[i]
                  : tensor->type == FERRY_INT8 ? (float)((const int8_t *)stored)[i]
                                               : (float)((const int16_t *)stored)[i];
    float real =
        tensor->quantization.scales[0] * (steps - (float)tensor->quantization.zero_points[0]);
    memcpy(to, &real, sizeof real);
}

static nnfw_status stage(port *app, const ferry_tensor *tensor) {
    size_t bytes = ferry_tensor_bytes(tensor), width = app_width(app, tensor);
    if (app->staged_bytes < bytes) {
        void *larger = realloc(app->staged, bytes);
        if (!larger)
            return FAIL_NO_MEMORY();
        app->staged = larger;
        app->staged_bytes = bytes;
    }
    for (size_t i = 0, count = ferry_tensor_elements(tensor); i < count; i++)
        if (app->is_float)
            quantize(tensor, app_element(app, tensor, i), app->staged, i);
        else
            memcpy((char *)app->staged + i * width, app_element(app, tensor, i), width);
    return NNFW_OK;
}

nnfw_status give_inputs(nnfw_session *self) {
    ferry_error error;
    for (int32_t i = 0; i < self->graph->input_count; i++) {
        port *app = &self->inputs[i];
        const ferry_tensor *tensor = ferry_session_input(self->session, i);
        if (!fits(app, tensor))
            return FAIL(NNFW_ERROR, "input %d has %zu elements, but its buffer has %zu bytes", i,
                        ferry_tensor_elements(tensor), app->bytes);
        bool is_staged = app->is_float || is_permuted(app, tensor) ||
                         (uintptr_t)app->data % app_width(app, tensor) != 0;
        if (is_staged)
            NNFW_TRY(stage(app, tensor));
        NNFW_TRY(
            pass_on(ferry_session_set_input(self->session, i, is_staged ? app->staged : app->data,
                                            ferry_tensor_bytes(tensor), &error),
                    &error));
    }
    return NNFW_OK;
}

nnfw_status take_outputs(nnfw_session *self) {
    for (int32_t i = 0; i < self->graph->output_count; i++) {
        const port *app = &self->outputs[i];
        const ferry_tensor *tensor = ferry_session_output(self->session, i);
        const char *result = ferry_session_output_data(self->session, i);
        size_t count = ferry_tensor_elements(tensor), width = app_width(app, tensor);
        if (!app->data || count == 0)
            continue;
        if (!fits(app, tensor))
            return FAIL(NNFW_INSUFFICIENT_OUTPUT_SIZE,
                        "output %d has %zu elements, but its buffer has %zu bytes", i, count,
                        app->bytes);
        if (app->is_float)
            for (size_t k = 0; k < count; k++)
                dequantize(tensor, result, k, app_element(app, tensor, k));
        else if (is_permuted(app, tensor))
            for (size_t k = 0; k < count; k++)
                memcpy(app_element(app, tensor, k), result + k * width, width);
        else
            memmove(app->data, result, count * width);
    }
    return NNFW_OK;
}
