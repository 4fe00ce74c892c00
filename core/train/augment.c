/* Random flips and crops of a batch's pictures. Each draw follows from the seed, the epoch and the
 * sample alone, so a resumed run makes it again. */
#include "train/fit.h"

#include "base/random.h"

#include <stdlib.h>
#include <string.h>

typedef struct movement {
    bool flips_rows, flips_columns;
    int32_t down, right;
} movement;

static bool is_channel_count(int32_t length) {
    return length == 1 || length == 3 || length == 4;
}

/* The axis of an input's height, which its width follows; 0 if it holds no pictures. */
static int32_t find_height_axis(const ferry_tensor *input) {
    const int32_t *dims = input->shape.dims, rank = input->shape.rank;
    int32_t axis = rank == 3 || (rank == 4 && is_channel_count(dims[3])) ? 1
                   : rank == 4 && is_channel_count(dims[1])              ? 2
                                                                         : 0;
    bool is_plain = ferry_type_bits(input->type) >= 8 && input->type != FERRY_STRING;
    return axis && is_plain && dims[axis] > 1 && dims[axis + 1] > 1 ? axis : 0;
}

/* False if the samples do not have the pictures' height and width. */
static bool take_picture(fit_run *run, int32_t column, const ferry_shape *shape, int32_t axis) {
    if (axis + 1 >= shape->rank || shape->dims[axis] != run->height ||
        shape->dims[axis + 1] != run->width)
        return false;
    size_t planes = axis == 2 ? (size_t)shape->dims[1] : 1;
    size_t pixels = planes * (size_t)run->height * (size_t)run->width;
    size_t bytes = fit_column(run, &run->data, column)->sample_bytes;
    run->pictures[column] = (fit_picture){planes, bytes / pixels};
    return bytes % pixels == 0;
}

static ferry_status find_inputs(fit_run *run) {
    const ferry_session *session = run->session;
    for (int32_t i = 0; i < session->graph->input_count; i++) {
        const ferry_tensor *input = ferry_session_input(session, i);
        int32_t axis = session->model->stands_for_parent ? 0 : find_height_axis(input);
        if (axis && !run->height) {
            run->height = input->shape.dims[axis];
            run->width = input->shape.dims[axis + 1];
        }
        if (axis && !take_picture(run, i, &input->shape, axis))
            return FAIL(run->error, FERRY_BAD_ARGUMENT,
                        "flips and crops need pictures of one size, but input %d is %s", i,
                        shape_text(&input->shape).text);
    }
    if (!run->height)
        return FAIL(run->error, FERRY_BAD_ARGUMENT,
                    "flips and crops need pictures, but no input holds any");
    if (run->given.crop_padding >= run->height || run->given.crop_padding >= run->width)
        return FAIL(run->error, FERRY_BAD_ARGUMENT,
                    "a crop's padding of %d pixels is too much for pictures of %d by %d",
                    run->given.crop_padding, run->width, run->height);
    return FERRY_OK;
}

static int32_t count_long_axes(const ferry_shape *shape) {
    int32_t count = 0;
    for (int32_t axis = 1; axis < shape->rank; axis++)
        count += shape->dims[axis] > 1;
    return count;
}

ferry_status fit_find_pictures(fit_run *run) {
    const int32_t inputs = run->session->graph->input_count;
    size_t largest = 0;
    if (!run->given.flip && !run->given.crop_padding)
        return FERRY_OK;
    run->pictures = POOL_NEW(&run->memory, fit_picture, fit_column_count(run));
    FERRY_TRY(run->pictures ? find_inputs(run) : FAIL_NO_MEMORY(run->error));
    for (int32_t i = 0; i < fit_column_count(run); i++) {
        size_t bytes = fit_column(run, &run->data, i)->sample_bytes;
        largest = bytes > largest ? bytes : largest;
        if (i < inputs || !bytes)
            continue;
        const ferry_shape *shape = &ferry_session_output(run->session, i - inputs)->shape;
        if (!take_picture(run, i, shape, 1) && !take_picture(run, i, shape, 2) &&
            count_long_axes(shape) > 1)
            return FAIL(run->error, FERRY_BAD_ARGUMENT,
                        "the target of output %d, of the shape %s, cannot be flipped and cropped "
                        "with pictures of %d by %d",
                        i - inputs, shape_text(shape).text, run->width, run->height);
    }
    run->spare_picture = pool_uninitialized(&run->memory, largest);
    return run->spare_picture ? FERRY_OK : FAIL_NO_MEMORY(run->error);
}

static movement draw(const fit_run *run, uint32_t sample) {
    const ferry_progress *place = &run->report.progress;
    const int32_t padding = run->given.crop_padding;
    uint64_t state = ~place->seed;
    state = next_random(&state) + place->epoch;
    state = next_random(&state) + sample;
    uint64_t flips = next_random(&state) & run->given.flip, choices = 2 * (uint64_t)padding + 1;
    int32_t down = (int32_t)(next_random(&state) % choices) - padding;
    int32_t right = (int32_t)(next_random(&state) % choices) - padding;
    return (movement){flips & FERRY_FLIP_VERTICAL, flips & FERRY_FLIP_HORIZONTAL, down, right};
}

/* The mirror lies on the edge's pixel, which is not repeated. */
static size_t source_of(int32_t place, int32_t length, bool flips, int32_t shift) {
    int32_t last = length - 1, moved = abs((flips ? last - place : place) + shift);
    return (size_t)(moved > last ? 2 * last - moved : moved);
}

static inline void move_row(uint8_t *to, const uint8_t *from, int32_t width, movement how,
                            size_t bytes) {
    for (int32_t x = 0; x < width; x++, to += bytes)
        memcpy(to, from + source_of(x, width, how.flips_columns, how.right) * bytes, bytes);
}

static void move_plane(const fit_run *run, uint8_t *plane, size_t pixel_bytes, movement how) {
    const size_t row_bytes = (size_t)run->width * pixel_bytes;
    memcpy(run->spare_picture, plane, (size_t)run->height * row_bytes);
    for (int32_t y = 0; y < run->height; y++, plane += row_bytes) {
        const uint8_t *row =
            run->spare_picture + source_of(y, run->height, how.flips_rows, how.down) * row_bytes;
        /* At the usual sizes, a pixel's copy is then no call. */
        if (pixel_bytes == sizeof(float))
            move_row(plane, row, run->width, how, sizeof(float));
        else if (pixel_bytes == 3 * sizeof(float))
            move_row(plane, row, run->width, how, 3 * sizeof(float));
        else
            move_row(plane, row, run->width, how, pixel_bytes);
    }
}

void fit_augment(const fit_run *run, const uint32_t *samples, size_t count) {
    for (int32_t column = 0; run->pictures && column < fit_column_count(run); column++) {
        const fit_picture form = run->pictures[column];
        const size_t plane_bytes = (size_t)run->height * (size_t)run->width * form.pixel_bytes;
        for (size_t i = 0; i < count * form.planes; i++)
            move_plane(run, (uint8_t *)run->buffers[column] + i * plane_bytes, form.pixel_bytes,
                       draw(run, samples[i / form.planes]));
    }
}
