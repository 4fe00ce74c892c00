#include "sound_input.h"

#include "matching.h"
#include "sounds/sound.h"

#include <stdlib.h>
#include <string.h>

bool looks_like_sound(const uint8_t *bytes, size_t count) {
    if (count < 12)
        return false;
    if (memcmp(bytes, "fLaC", 4) == 0) /* its first block always has 34 bytes */
        return memcmp(bytes + 5, "\0\0\x22", 3) == 0;
    return bytes[0] == 'R' && memcmp(bytes + 8, "WAVE", 4) == 0;
}

bool has_sound_name(const char *path) {
    return has_suffix(path, ".wav") || has_suffix(path, ".flac");
}

static bool is_open(const ferry_tensor *input, int32_t axis) {
    return input->open_axes >> axis & 1U;
}

/* The only axis longer than 1, or else the last open one. One of 2 holds channels. -1 if none. */
static int32_t find_time_axis(const ferry_tensor *input) {
    int32_t found = -1;
    for (int32_t axis = 0; axis < input->shape.rank; axis++) {
        size_t length = (size_t)input->shape.dims[axis];
        if (length > 1)
            return length > 2 && length == ferry_tensor_elements(input) ? axis : -1;
        found = is_open(input, axis) ? axis : found;
    }
    return found;
}

static bool choose_converter(const ferry_tensor *input, converter *how) {
    *how = converter_for_numbers(FERRY_FLOAT32, input);
    if (input->type != FERRY_INT16 || input->quantization.count)
        return converts_as_numbers(FERRY_FLOAT32, input);
    how->scale = 0x1p-15;
    return true;
}

/* Nothing is dropped: a sound that is too long for the input is cut into windows, which are the
 * rows of a batch or the frames of a stream. */
static ferry_status fit_length(sound_input *self, int32_t axis, const sound *heard,
                               ferry_error *error) {
    const ferry_tensor *input = ferry_session_input(self->session, self->index);
    const phrase name = port_text(self->session, INPUTS, self->index);
    ferry_shape shape = input->shape;
    if (is_open(input, axis) && !self->keeps_length)
        shape.dims[axis] = (int32_t)heard->count;
    const size_t window = (size_t)shape.dims[axis];
    const size_t windows = window ? (heard->count - 1) / window + 1 : 0;
    const double rate = heard->rate, seconds = (double)heard->count / rate;
    const bool batches = !self->is_stream && axis > 0 && is_open(input, 0);
    if (!windows || (windows > 1 && !batches && !self->may_stream && !self->is_stream))
        return FAIL(error, FERRY_BAD_DATA, "it lasts %.6g s, but %s takes %.6g s; cut it", seconds,
                    name.text, (double)window / rate);
    self->is_stream |= windows > 1 && !batches;
    if (batches)
        shape.dims[0] = (int32_t)windows;
    FERRY_TRY(fit_input(self->session, self->index, shape, false, error));
    if (windows > 1)
        warning("%s: it lasts %.6g s, and is cut into %zu windows of %.6g s", self->path, seconds,
                windows, (double)window / rate);
    if (heard->count < windows * window)
        warning("%s: %.6g s of silence are added, to fill %s", self->path,
                (double)(windows * window - heard->count) / rate, name.text);
    self->windows = windows;
    float *padded = allocate(windows * window, sizeof *padded);
    self->samples = (array){.type = FERRY_FLOAT32,
                            .is_big_endian = __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__,
                            .data = memcpy(padded, heard->samples, heard->count * sizeof *padded)};
    return FERRY_OK;
}

static ferry_status fit_sound(sound_input *self, const mapped_file *file, sound *heard,
                              ferry_error *error) {
    const ferry_tensor *input = ferry_session_input(self->session, self->index);
    const int32_t axis = find_time_axis(input);
    if (axis < 0 || !choose_converter(input, &self->how))
        return FAIL(error, FERRY_BAD_DATA,
                    "a sound does not fit %s, which is not one channel of samples",
                    port_text(self->session, INPUTS, self->index).text);
    FERRY_TRY(sound_decode(file->bytes, file->count, heard, error));
    int32_t rate = self->rate ? self->rate : ferry_session_sample_rate(self->session, self->index);
    if (!rate)
        return FAIL(error, FERRY_BAD_DATA,
                    "the model does not say which sample rate it takes; give that as "
                    "--sample-rate (the sound's is %d, and is converted)",
                    heard->rate);
    if (rate != heard->rate)
        FERRY_TRY(sound_resample(heard, rate, error));
    return fit_length(self, axis, heard, error);
}

ferry_status sound_input_fit(sound_input *self, const mapped_file *file, ferry_error *error) {
    sound heard = {0};
    ferry_status status = fit_sound(self, file, &heard, error);
    free(heard.samples);
    return status;
}
