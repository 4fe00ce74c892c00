#include "chip.h"

#include <math.h>

enum { LARGEST_STEP = 1 << 12 };

/* 0 for dimensions that make no sense. */
static uint64_t floats_in(const operand *of) {
    uint64_t count = 1;
    for (int axis = 0; axis < 4; axis++)
        count = of->dims[axis] > 0 && count <= INT32_MAX ? count * (uint64_t)of->dims[axis] : 0;
    return count <= INT32_MAX ? count : 0;
}

static bool fits(const program *code, const ports *memory, const operand *of, bool is_written) {
    const uint64_t count = floats_in(of);
    if (of->space == IN_PORT)
        return of->place < (uint32_t)memory->count && count == memory->floats[of->place] &&
               (!is_written || of->place >= (uint32_t)memory->input_count);
    if (of->space == IN_WEIGHTS)
        return count && !is_written && of->place + count <= code->weight_floats;
    return count && of->space == IN_SCRATCH && of->place + count <= code->scratch_floats;
}

static bool has_sound_window(const instruction *at) {
    const int32_t *const lists[] = {at->window, at->stride, at->dilation, at->padding};
    for (int i = 0; i < 8; i++)
        if (lists[i / 2][i % 2] < 0 || lists[i / 2][i % 2] > LARGEST_STEP)
            return false;
    return at->window[0] <= LARGEST_WINDOW && at->window[1] <= LARGEST_WINDOW &&
           at->input.dims[0] == at->output.dims[0];
}

static bool has_sound_shapes(const instruction *at) {
    const int32_t *in = at->input.dims, *other = at->other.dims, *out = at->output.dims;
    const bool has_filter = other[1] == at->window[0] && other[2] == at->window[1] &&
                            (at->bias.space == NOWHERE || at->bias.dims[3] == out[3]);
    switch (at->opcode) {
    case CONVOLVE:
        return has_sound_window(at) && has_filter && other[0] == out[3] && other[3] == in[3];
    case CONVOLVE_DEPTHWISE:
        return has_sound_window(at) && has_filter && other[3] == out[3] && in[3] == out[3];
    case POOL_MAX:
        return has_sound_window(at) && in[3] == out[3];
    case ADD:
    case MULTIPLY:
        return floats_in(&at->other) == floats_in(&at->output) &&
               floats_in(&at->input) == floats_in(&at->output);
    default:
        return at->opcode == CLAMP && floats_in(&at->input) == floats_in(&at->output);
    }
}

bool chip_accepts(const program *code, size_t bytes, const ports *memory) {
    if (bytes < sizeof *code || code->scratch_floats > INT32_MAX / sizeof(float) ||
        bytes != sizeof *code + (uint64_t)code->instruction_count * sizeof(instruction) +
                     (uint64_t)code->weight_floats * sizeof(float))
        return false;
    for (uint32_t i = 0; i < code->instruction_count; i++) {
        const instruction *at = &program_instructions(code)[i];
        const bool has_other = at->opcode != POOL_MAX && at->opcode != CLAMP;
        if (!fits(code, memory, &at->input, false) || !fits(code, memory, &at->output, true) ||
            (has_other ? !fits(code, memory, &at->other, false) : at->other.space != NOWHERE) ||
            (at->bias.space != NOWHERE && !fits(code, memory, &at->bias, false)) ||
            !has_sound_shapes(at))
            return false;
    }
    return true;
}

static float *address(const program *code, const ports *memory, const operand *of) {
    return of->space == IN_PORT      ? memory->data[of->place]
           : of->space == IN_WEIGHTS ? program_weights(code) + of->place
           : of->space == IN_SCRATCH ? memory->scratch + of->place
                                     : NULL;
}

/* Adds one pixel of the window to an output pixel. */
static void take_tap(const instruction *at, const float *pixel, const float *filter, size_t tap,
                     float *result) {
    const size_t depth = (size_t)at->input.dims[3], taps = (size_t)at->window[0] * at->window[1];
    for (size_t c = 0; c < (size_t)at->output.dims[3]; c++) {
        if (at->opcode == POOL_MAX)
            result[c] = fmaxf(result[c], pixel[c]);
        else if (at->opcode == CONVOLVE_DEPTHWISE)
            result[c] += pixel[c] * filter[tap * depth + c];
        for (size_t k = 0; at->opcode == CONVOLVE && k < depth; k++)
            result[c] += pixel[k] * filter[(c * taps + tap) * depth + k];
    }
}

static void slide_window(const instruction *at, const float *input, const float *filter,
                         const float *bias, float *output) {
    const int32_t *in = at->input.dims, *out = at->output.dims;
    for (int64_t pixel = 0; pixel < (int64_t)out[0] * out[1] * out[2]; pixel++) {
        float *result = output + pixel * out[3];
        for (int32_t c = 0; c < out[3]; c++)
            result[c] = at->opcode == POOL_MAX ? -INFINITY : bias ? bias[c] : 0;
        const int64_t image = pixel / out[2] / out[1];
        const int64_t top = pixel / out[2] % out[1] * at->stride[0] - at->padding[0];
        const int64_t left = pixel % out[2] * at->stride[1] - at->padding[1];
        for (int64_t tap = 0; tap < (int64_t)at->window[0] * at->window[1]; tap++) {
            const int64_t y = top + tap / at->window[1] * at->dilation[0];
            const int64_t x = left + tap % at->window[1] * at->dilation[1];
            if (y >= 0 && y < in[1] && x >= 0 && x < in[2])
                take_tap(at, input + ((image * in[1] + y) * in[2] + x) * in[3], filter, (size_t)tap,
                         result);
        }
    }
}

void chip_execute(const program *code, uint32_t position, const ports *memory) {
    const instruction *at = &program_instructions(code)[position];
    const float *input = address(code, memory, &at->input);
    const float *other = address(code, memory, &at->other);
    float *output = address(code, memory, &at->output);
    if (at->opcode <= POOL_MAX)
        slide_window(at, input, other, address(code, memory, &at->bias), output);
    for (size_t i = 0, count = (size_t)floats_in(&at->output); i < count; i++) {
        const float value = at->opcode == ADD        ? input[i] + other[i]
                            : at->opcode == MULTIPLY ? input[i] * other[i]
                            : at->opcode == CLAMP    ? input[i]
                                                     : output[i];
        output[i] = value < at->low ? at->low : value > at->high ? at->high : value;
    }
}
