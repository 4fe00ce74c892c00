/* Quantised bilinear resizes. An input line is stretched once, and serves every output line that
 * lies next to it. */
#include "cpu/quant/quant.h"

#include <math.h>

typedef struct resize {
    const quant_value_kernels *values;
    quant_format from, to;
    int32_t input, output;
    size_t batch, input_height, input_width, height, width, channels, worker_floats;
    cpu_blend blends[]; /* for each output line, and then each output column */
} resize;

static void blend_lines(void *user, size_t begin, size_t end, int32_t worker) {
    const cpu_job *job = user;
    const resize *r = job->state;
    const char *input = ferry_call_data(job->call, r->input);
    char *output = ferry_call_data(job->call, r->output);
    size_t line_values = r->width * r->channels, input_values = r->input_width * r->channels;
    float *stretched = cpu_worker_scratch(job->call, r->worker_floats, worker);
    float *reals = stretched + 2 * line_values;
    size_t held[2] = {SIZE_MAX, SIZE_MAX}; /* the latest even and odd input lines */
    for (size_t line = begin; line < end; line++) {
        cpu_blend down = r->blends[line % r->height];
        for (int32_t y = down.first; y <= down.second; y++) {
            size_t source = line / r->height * r->input_height + (size_t)y;
            if (held[y % 2] == source)
                continue;
            held[y % 2] = source;
            r->values->dequantize(reals, input + source * input_values * r->from.bytes,
                                  input_values, &r->from);
            r->values->blend(r->blends + r->height, r->width, r->channels,
                             stretched + (size_t)(y % 2) * line_values, reals);
        }
        r->values->blend(&(cpu_blend){down.first % 2, down.second % 2, down.share}, 1, line_values,
                         reals, stretched);
        r->values->quantize(output + line * line_values * r->to.bytes, reals, line_values, &r->to);
    }
}

static ferry_status run(void *state, const ferry_call *call) {
    const resize *r = state;
    return quant_run(r, call, r->batch * r->height, r->width * (r->channels / 2 + 2), blend_lines);
}

/* The rounding of a single-precision position would be several steps of a 16-bit result. */
static void place_samples(const ferry_params *params, size_t from, size_t to, cpu_blend *blends) {
    size_t corner = params->align_corners && to > 1;
    double half = params->half_pixel_centers ? 0.5 : 0;
    for (size_t i = 0; i < to; i++) {
        double place = ((double)i + half) * (double)(from - corner) / (double)(to - corner) - half;
        place = fmin(fmax(place, 0), (double)(from - 1));
        blends[i] =
            (cpu_blend){(int32_t)place, (int32_t)ceil(place), (float)(place - floor(place))};
    }
}

ferry_status quant_lower_resize(cpu_lowering *lowering) {
    const ferry_tensor *const *tensors = lowering->partition->tensors;
    const int32_t *from = tensors[lowering->op->inputs[0]]->shape.dims;
    const int32_t *to = tensors[lowering->op->outputs[0]]->shape.dims;
    quant_format formats[2];
    if (!cpu_tabulates((size_t)to[1] + (size_t)to[2]) ||
        !quant_format_of(cpu_input(lowering, 0), &formats[0]) ||
        !quant_format_of(cpu_output(lowering, 0), &formats[1]))
        return FERRY_OK;
    resize *r =
        cpu_allocate(lowering, sizeof *r + ((size_t)to[1] + (size_t)to[2]) * sizeof *r->blends);
    if (!r)
        return cpu_no_memory(lowering);
    *r = (resize){.values = lowering->context->kernels->quantized.values,
                  .from = formats[0],
                  .to = formats[1],
                  .input = lowering->op->inputs[0],
                  .output = lowering->op->outputs[0],
                  .batch = (size_t)from[0],
                  .input_height = (size_t)from[1],
                  .input_width = (size_t)from[2],
                  .height = (size_t)to[1],
                  .width = (size_t)to[2],
                  .channels = (size_t)from[3]};
    r->worker_floats = (2 * r->width + cpu_max(r->width, r->input_width)) * r->channels;
    place_samples(&lowering->op->params, r->input_height, r->height, r->blends);
    place_samples(&lowering->op->params, r->input_width, r->width, r->blends + r->height);
    return cpu_add_step(lowering,
                        (ferry_step){.kernel = "quant_resize",
                                     .scratch_bytes = cpu_scratch_bytes(lowering, r->worker_floats),
                                     .state = r,
                                     .run = run});
}
