/* Bilinear resizes of floats, and nearest-neighbour resizes of anything. */
#include "cpu/layers/window.h"

#include <string.h>

typedef struct resize {
    const cpu_window_kernels *kernels;
    int32_t input, output;
    bool nearest;
    size_t batch, input_height, input_width, height, width, channels, pixel_bytes;
    cpu_blend blends[]; /* for each output row, and then each output column */
} resize;

static void blend_rows(void *user, size_t begin, size_t end, int32_t worker) {
    const cpu_job *job = user;
    const resize *r = job->state;
    const float *input = ferry_call_data(job->call, r->input);
    float *output = ferry_call_data(job->call, r->output);
    size_t row_floats = r->input_width * r->channels;
    float *between = cpu_worker_scratch(job->call, row_floats, worker);
    for (size_t row = begin; row < end; row++) {
        r->kernels->blend(&r->blends[row % r->height], 1, row_floats, between,
                          input + row / r->height * r->input_height * row_floats);
        r->kernels->blend(r->blends + r->height, r->width, r->channels,
                          output + row * r->width * r->channels, between);
    }
}

static inline void pick_pixels(const resize *r, char *to, const char *from, size_t bytes) {
    const cpu_blend *columns = r->blends + r->height;
    for (size_t x = 0, width = r->width; x < width; x++)
        memcpy(to + x * bytes, from + (size_t)columns[x].first * bytes, bytes);
}

static void pick_rows(void *user, size_t begin, size_t end, int32_t worker) {
    (void)worker;
    const cpu_job *job = user;
    const resize *r = job->state;
    const char *input = ferry_call_data(job->call, r->input);
    size_t row_bytes = r->width * r->pixel_bytes, previous_row = SIZE_MAX;
    for (size_t row = begin; row < end; row++) {
        char *to = (char *)ferry_call_data(job->call, r->output) + row * row_bytes;
        size_t source_row =
            row / r->height * r->input_height + (size_t)r->blends[row % r->height].first;
        const char *from = input + source_row * r->input_width * r->pixel_bytes;
        if (source_row == previous_row)
            memcpy(to, to - row_bytes, row_bytes);
        else if (r->pixel_bytes == sizeof(float))
            pick_pixels(r, to, from, sizeof(float));
        else if (r->pixel_bytes == 3 * sizeof(float))
            pick_pixels(r, to, from, 3 * sizeof(float));
        else
            pick_pixels(r, to, from, r->pixel_bytes);
        previous_row = source_row;
    }
}

static ferry_status run_resize(void *state, const ferry_call *call) {
    const resize *r = state;
    return cpu_run_job(r, call, r->batch * r->height, r->width * (r->pixel_bytes / 4 + 8),
                       r->nearest ? pick_rows : blend_rows);
}

ferry_status cpu_lower_resize(cpu_lowering *lowering) {
    const ferry_operator *op = lowering->op;
    const ferry_tensor *const *tensors = lowering->partition->tensors,
                              *input = tensors[op->inputs[0]];
    const int32_t *from = input->shape.dims, *to = tensors[op->outputs[0]]->shape.dims;
    bool nearest = op->type == FERRY_OP_RESIZE_NEAREST_NEIGHBOR;
    if ((!nearest && !cpu_takes_float(lowering)) || !cpu_tabulates((size_t)to[1] + (size_t)to[2]))
        return FERRY_OK;
    resize *r =
        cpu_allocate(lowering, sizeof *r + ((size_t)to[1] + (size_t)to[2]) * sizeof *r->blends);
    if (!r)
        return cpu_no_memory(lowering);
    *r = (resize){.kernels = lowering->context->kernels->f32.window,
                  .input = op->inputs[0],
                  .output = op->outputs[0],
                  .nearest = nearest,
                  .batch = (size_t)from[0],
                  .input_height = (size_t)from[1],
                  .input_width = (size_t)from[2],
                  .height = (size_t)to[1],
                  .width = (size_t)to[2],
                  .channels = (size_t)from[3],
                  .pixel_bytes = (size_t)from[3] * cpu_element_bytes(input)};
    cpu_place_samples(&op->params, nearest, r->input_height, r->height, r->blends);
    cpu_place_samples(&op->params, nearest, r->input_width, r->width, r->blends + r->height);
    return cpu_add_step(
        lowering,
        (ferry_step){.kernel = nearest ? "resize_nearest" : "resize_bilinear",
                     .scratch_bytes =
                         nearest ? 0 : cpu_scratch_bytes(lowering, r->input_width * r->channels),
                     .state = r,
                     .run = run_resize});
}
