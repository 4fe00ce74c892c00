#include "stream.h"

#include "matching.h"

#include <stdlib.h>
#include <string.h>

static ferry_status begin_stack(const workload *work, int32_t index, run_result *stack,
                                ferry_error *error) {
    const ferry_tensor *first = ferry_session_output(work->session, index);
    if (first->shape.rank == FERRY_MAX_RANK)
        return FAIL(error, FERRY_OVER_LIMIT, "%s has too many axes to get one for the frames",
                    port_text(work->session, OUTPUTS, index).text);
    stack->tensor = *first;
    stack->tensor.shape = (ferry_shape){first->shape.rank + 1, {work->frame_count}};
    memcpy(stack->tensor.shape.dims + 1, first->shape.dims,
           (size_t)first->shape.rank * sizeof(int32_t));
    stack->tensor.quantization.axis++;
    stack->data = stack->own = allocate((size_t)work->frame_count, ferry_tensor_bytes(first));
    return FERRY_OK;
}

static ferry_status require_whole_bytes(const ferry_tensor *frame, ferry_error *error) {
    if (ferry_tensor_elements(frame) * ferry_type_bits(frame->type) % 8)
        return FAIL(error, FERRY_UNSUPPORTED, "--stream needs frames of whole bytes, but one is %s",
                    tensor_text(frame).text);
    return FERRY_OK;
}

static ferry_status keep_output(const workload *work, int32_t index, int32_t frame,
                                run_result *stack, ferry_error *error) {
    const ferry_tensor *output = ferry_session_output(work->session, index);
    FERRY_TRY(require_whole_bytes(output, error));
    if (frame == 0)
        FERRY_TRY(begin_stack(work, index, stack, error));
    if (output->shape.rank != stack->tensor.shape.rank - 1 ||
        memcmp(output->shape.dims, stack->tensor.shape.dims + 1,
               (size_t)output->shape.rank * sizeof(int32_t)) != 0)
        return FAIL(error, FERRY_BAD_DATA,
                    "%s has another shape than in the first frame, so the two cannot be stacked",
                    port_text(work->session, OUTPUTS, index).text);
    size_t bytes = ferry_tensor_bytes(output);
    if (bytes)
        memcpy((char *)stack->own + (size_t)frame * bytes,
               ferry_session_output_data(work->session, index), bytes);
    ferry_string *strings = (void *)((char *)stack->own + (size_t)frame * bytes);
    for (size_t i = 0; output->type == FERRY_STRING && i < ferry_tensor_elements(output); i++)
        strings[i].data = memcpy(allocate(strings[i].bytes, 1), strings[i].data, strings[i].bytes);
    return FERRY_OK;
}

void run_result_release(run_result *result) {
    bool has_strings = result->own && result->tensor.type == FERRY_STRING;
    for (size_t i = 0; has_strings && i < ferry_tensor_elements(&result->tensor); i++)
        free((void *)((ferry_string *)result->own)[i].data);
    free(result->own);
}

static ferry_status run_frame(const workload *work, int32_t frame, run_result *results,
                              ferry_error *error) {
    for (int32_t i = 0; i < work->input_count; i++) {
        FERRY_TRY(require_whole_bytes(ferry_session_input(work->session, i), error));
        size_t bytes = ferry_tensor_bytes(ferry_session_input(work->session, i));
        memcpy(work->inputs[i], (const char *)work->frames[i] + (size_t)frame * bytes, bytes);
    }
    FERRY_TRY(ferry_session_run(work->session, error));
    for (int32_t i = 0; i < ferry_session_output_count(work->session); i++)
        FERRY_TRY(keep_output(work, i, frame, &results[i], error));
    return FERRY_OK;
}

ferry_status stream_run(const workload *work, run_result *results, ferry_error *error) {
    if (work->frame_count == 0)
        return FAIL(error, FERRY_BAD_DATA, "--stream needs frames, but the model has no input");
    for (int32_t frame = 0; frame < work->frame_count; frame++) {
        ferry_status status = run_frame(work, frame, results, error);
        if (status == FERRY_OK)
            continue;
        char place[32];
        snprintf(place, sizeof place, "frame %d", frame);
        return within(status, error, place);
    }
    return FERRY_OK;
}
