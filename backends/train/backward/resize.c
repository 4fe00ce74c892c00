/* Resizes: each output pixel's derivative goes back to the pixels that it was blended from. */
#include "common/samples.h"
#include "train/base/train.h"
#include "train/kernels/formula.h"

#include <string.h>

typedef struct resize {
    const train_formula_kernels *kernels;
    int32_t derivative;
    train_target target;
    size_t images, input_height, input_width, height, width, channels;
    const cpu_blend *rows, *columns;
    bool nearest;
} resize;

static void spread(const resize *r, cpu_blend blend, const float *from, float *to, size_t floats) {
    float share = r->nearest ? 0 : blend.share;
    r->kernels->add_scaled(to + (size_t)blend.first * floats, from, 1 - share, floats);
    if (share != 0)
        r->kernels->add_scaled(to + (size_t)blend.second * floats, from, share, floats);
}

static void spread_images(void *user, size_t begin, size_t end, int32_t worker) {
    const cpu_job *job = user;
    const resize *r = job->state;
    size_t line_floats = r->input_width * r->channels;
    float *line = (float *)ferry_call_scratch(job->call) + (size_t)worker * line_floats;
    const float *from = ferry_call_data(job->call, r->derivative);
    float *result = ferry_call_data(job->call, r->target.tensor);
    from += begin * r->height * r->width * r->channels;
    for (size_t image = begin; image < end; image++) {
        float *to = result + image * r->input_height * line_floats;
        if (!r->target.accumulate)
            memset(to, 0, r->input_height * line_floats * sizeof *to);
        for (size_t y = 0; y < r->height; y++) {
            memset(line, 0, line_floats * sizeof *line);
            for (size_t x = 0; x < r->width; x++, from += r->channels)
                spread(r, r->columns[x], from, line, r->channels);
            spread(r, r->rows[y], line, to, line_floats);
        }
    }
}

static ferry_status run(void *state, const ferry_call *call) {
    const resize *r = state;
    return cpu_run_job(r, call, r->images, r->height * r->width * r->channels, spread_images);
}

ferry_status train_resize(train_node *node) {
    const ferry_operator *op = node->op;
    const cpu_context *context = node->lowering->context;
    const int32_t *from = train_shape(node, op->inputs[0])->dims;
    const int32_t *to = train_shape(node, op->outputs[0])->dims;
    cpu_blend *blends =
        cpu_allocate(node->lowering, ((size_t)to[1] + (size_t)to[2]) * sizeof *blends);
    if (!blends)
        return cpu_no_memory(node->lowering);
    resize r = {.kernels = train_kernels_of(context).formula,
                .derivative = node->derivative,
                .target = train_target_of(node, 0),
                .images = (size_t)from[0],
                .input_height = (size_t)from[1],
                .input_width = (size_t)from[2],
                .height = (size_t)to[1],
                .width = (size_t)to[2],
                .channels = (size_t)from[3],
                .rows = blends,
                .columns = blends + to[1],
                .nearest = op->type == FERRY_OP_RESIZE_NEAREST_NEIGHBOR};
    cpu_place_samples(&op->params, r.nearest, r.input_height, r.height, blends);
    cpu_place_samples(&op->params, r.nearest, r.input_width, r.width, blends + r.height);
    return train_add_step(
        node->lowering,
        &(train_step){"resize_backward", run, &r, sizeof r,
                      .scratch_floats = (size_t)context->host->threads * r.input_width * r.channels,
                      .read_count = 1, .reads = {r.derivative}, .target_count = 1,
                      .targets = {r.target}});
}
