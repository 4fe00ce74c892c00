/* A convolution, plain or depthwise, by oneDNN. Each worker has a primitive of its own for its
 * share of the images, or of one image's lines. */
#include "cpu/conv/methods.h"
#include "cpu/providers/onednn.h"

#include <math.h>
#include <stdatomic.h>

typedef struct task {
    onednn_task call;
    size_t first_input, first_pixel, pixels;
} task;

typedef struct convolution {
    cpu_layer layer;
    const cpu_onednn *dnn;
    dnnl_memory_desc_t weights; /* at first in any form, then in the one that oneDNN chose */
    size_t parts, scratch_bytes;
    task reorder, *tasks;
    atomic_bool *failed;
} convolution;

static void destroy(void *state) {
    convolution *c = state;
    onednn_end_task(c->dnn, &c->reorder.call);
    for (size_t part = 0; part < c->parts; part++)
        onednn_end_task(c->dnn, &c->tasks[part].call);
}

static void execute(const convolution *c, const task *t, const void *const data[ROLES]) {
    if (!onednn_execute(c->dnn, &t->call, data))
        *c->failed = true;
}

static bool describe_filter(const convolution *c, bool as_stored, dnnl_memory_desc_t *form) {
    const cpu_layer *layer = &c->layer;
    bool depthwise = layer->op->type == FERRY_OP_DEPTHWISE_CONV_2D, plain = layer->groups == 1;
    dnnl_dims_t dims = {(dnnl_dim_t)layer->groups, (dnnl_dim_t)(layer->channels / layer->groups),
                        (dnnl_dim_t)(layer->input_channels / layer->groups),
                        (dnnl_dim_t)layer->down.taps, (dnnl_dim_t)layer->across.taps};
    dnnl_dims_t ungrouped = {dims[1], dims[2], dims[3], dims[4]};
    dnnl_format_tag_t stored =
        plain ? (depthwise ? dnnl_hwio : dnnl_ohwi) : (depthwise ? dnnl_hwigo : dnnl_gohwi);
    return !c->dnn->memory_desc_init_by_tag(form, plain ? 4 : 5, plain ? ungrouped : dims, dnnl_f32,
                                            as_stored ? stored : dnnl_format_tag_any);
}

static bool describe_images(const convolution *c, size_t images, size_t channels, size_t height,
                            size_t width, dnnl_memory_desc_t *form) {
    dnnl_dims_t dims = {(dnnl_dim_t)images, (dnnl_dim_t)channels, (dnnl_dim_t)height,
                        (dnnl_dim_t)width};
    return !c->dnn->memory_desc_init_by_tag(form, 4, dims, dnnl_f32, dnnl_nhwc);
}

/* The axis as a part sees it; `first` is the input line at which the part starts. */
static cpu_axis cut_axis(const cpu_axis *axis, cpu_range outputs, size_t *first) {
    cpu_axis part = *axis;
    size_t top = outputs.begin * axis->stride;
    *first = cpu_min(cpu_max(top, axis->before) - axis->before, axis->input);
    part.output = outputs.end - outputs.begin;
    part.before = cpu_max(top, axis->before) - top;
    part.input = cpu_min(axis->input - *first,
                         cpu_max(cpu_axis_span(&part, part.output), part.before) - part.before);
    return part;
}

static dnnl_dim_t padding_after(const cpu_axis *axis) {
    size_t span = cpu_axis_span(axis, axis->output);
    return (dnnl_dim_t)(span - cpu_min(span, axis->before + axis->input));
}

static bool begin_part(convolution *c, size_t part) {
    const cpu_onednn *dnn = c->dnn;
    const cpu_layer *layer = &c->layer;
    const cpu_axis *across = &layer->across;
    bool by_images = layer->batch > 1;
    cpu_range images = by_images ? cpu_share(layer->batch, 1, part, c->parts) : (cpu_range){0, 1};
    cpu_range lines =
        cpu_share(layer->down.output, 1, by_images ? 0 : part, by_images ? 1 : c->parts);
    size_t first_line = 0, count = images.end - images.begin;
    cpu_axis down = by_images ? layer->down : cut_axis(&layer->down, lines, &first_line);
    task *t = &c->tasks[part];
    t->first_input =
        (images.begin * down.input + first_line) * across->input * layer->input_channels;
    t->first_pixel = (images.begin * down.output + lines.begin) * across->output;
    t->pixels = count * down.output * across->output;

    dnnl_memory_desc_t source, target, bias;
    dnnl_convolution_desc_t operation;
    dnnl_primitive_desc_t descriptor;
    if (down.input == 0 ||
        !describe_images(c, count, layer->input_channels, down.input, across->input, &source) ||
        !describe_images(c, count, layer->channels, down.output, across->output, &target) ||
        dnn->memory_desc_init_by_tag(&bias, 1, (dnnl_dims_t){(dnnl_dim_t)layer->channels}, dnnl_f32,
                                     dnnl_x) ||
        dnn->dilated_convolution_forward_desc_init(
            &operation, dnnl_forward_inference, dnnl_convolution_direct, &source, &c->weights,
            layer->bias >= 0 ? &bias : NULL, &target,
            (dnnl_dims_t){(dnnl_dim_t)down.stride, (dnnl_dim_t)across->stride},
            (dnnl_dims_t){(dnnl_dim_t)down.dilation - 1, (dnnl_dim_t)across->dilation - 1},
            (dnnl_dims_t){(dnnl_dim_t)down.before, (dnnl_dim_t)across->before},
            (dnnl_dims_t){padding_after(&down), padding_after(across)}) ||
        dnn->primitive_desc_create(&descriptor, &operation, dnn->attributes, dnn->engine, NULL))
        return false;
    c->weights = *dnn->primitive_desc_query_md(descriptor, dnnl_query_weights_md, 0);
    size_t scratch = dnn->memory_desc_get_size(
        dnn->primitive_desc_query_md(descriptor, dnnl_query_scratchpad_md, 0));
    c->scratch_bytes = cpu_max(c->scratch_bytes, cpu_round_up(scratch, 64));
    return onednn_begin_task(dnn, descriptor, layer->bias >= 0 ? ROLES : BIAS, &t->call);
}

static bool begin_tasks(convolution *c) {
    const cpu_onednn *dnn = c->dnn;
    int threads = onednn_enter(dnn);
    dnnl_memory_desc_t stored;
    dnnl_primitive_desc_t descriptor;
    bool good = describe_filter(c, false, &c->weights) && describe_filter(c, true, &stored);
    for (size_t part = 0; good && part < c->parts; part++)
        good = begin_part(c, part);
    good = good &&
           !dnn->reorder_primitive_desc_create(&descriptor, &stored, dnn->engine, &c->weights,
                                               dnn->engine, NULL) &&
           onednn_begin_task(dnn, descriptor, SCRATCHPAD, &c->reorder.call);
    onednn_leave(dnn, threads);
    return good;
}

static void reorder_filter(const void *user, const float *filter, cpu_range units, float *packed) {
    (void)units;
    const convolution *c = user;
    execute(c, &c->reorder, (const void *[ROLES]){filter, packed});
}

static ferry_status pack_filter(cpu_lowering *lowering, convolution *c) {
    char tag[ONEDNN_TAG_BYTES];
    onednn_name_form(&c->weights, tag);
    size_t floats = c->dnn->memory_desc_get_size(&c->weights) / sizeof(float);
    return cpu_layer_pack(lowering, &c->layer,
                          &(cpu_filter_form){tag, floats, 1, reorder_filter, c});
}

static void compute_parts(void *user, size_t begin, size_t end, int32_t worker) {
    const ferry_call *call = ((const cpu_job *)user)->call;
    const convolution *c = ((const cpu_job *)user)->state;
    const cpu_layer *layer = &c->layer;
    const float *input = ferry_call_data(call, layer->input);
    cpu_sink output = cpu_layer_output(layer, call);
    for (const task *t = c->tasks + begin; t < c->tasks + end; t++) {
        cpu_sink sink = cpu_sink_part(&output, t->first_pixel, 0, layer->channels);
        char *scratch = NULL;
        if (c->scratch_bytes)
            scratch = (char *)ferry_call_scratch(call) + (size_t)worker * c->scratch_bytes;
        execute(c, t,
                (const void *[ROLES]){input + t->first_input, sink.data, scratch,
                                      ferry_call_data(call, layer->filter), sink.bias});
        sink.bias = NULL;
        if (sink.addend || sink.low > -INFINITY || sink.high < INFINITY)
            layer->activations->store(sink.data, sink.row_step, t->pixels, &sink);
        cpu_layer_activate(layer, call, &sink, t->pixels, 0);
    }
}

static ferry_status run(void *state, const ferry_call *call) {
    const convolution *c = state;
    cpu_run_parts(c, call, c->parts, compute_parts);
    if (*c->failed)
        return call->host->fail(call->host, FERRY_BACKEND_ERROR, "oneDNN failed in operator %d",
                                c->layer.op->index);
    return FERRY_OK;
}

ferry_status cpu_lower_onednn_conv(cpu_lowering *lowering, const cpu_layer *layer) {
    const cpu_library *library;
    FERRY_TRY(cpu_open_onednn(lowering->context, &library));
    if (!library)
        return FERRY_OK;
    size_t weights = ferry_tensor_elements(cpu_tensor(lowering, layer->filter));
    size_t parts = cpu_min(
        cpu_workers_for(lowering->context, (double)cpu_layer_pixels(layer) * (double)weights),
        layer->batch > 1 ? layer->batch : layer->down.output);
    if ((double)cpu_layer_pixels(layer) * (double)weights >
        CPU_LONGEST_CALL_MULTIPLICATIONS * (double)parts)
        return FERRY_OK;
    convolution *c = cpu_allocate(lowering, sizeof *c);
    task *tasks = cpu_allocate(lowering, parts * sizeof *tasks);
    atomic_bool *failed = cpu_allocate(lowering, sizeof *failed);
    if (!c || !tasks || !failed)
        return cpu_no_memory(lowering);
    *c = (convolution){.layer = *layer,
                       .dnn = (const cpu_onednn *)library,
                       .parts = parts,
                       .tasks = tasks,
                       .failed = failed};
    bool taken = begin_tasks(c);
    ferry_status status = taken ? pack_filter(lowering, c) : FERRY_OK;
    if (!taken || status != FERRY_OK) {
        destroy(c);
        return status;
    }
    return cpu_layers_add_step(lowering, (const cpu_layer *[]){&c->layer}, 1,
                               (ferry_step){.kernel = "onednn_convolution",
                                            .scratch_bytes = parts * c->scratch_bytes,
                                            .state = c,
                                            .run = run,
                                            .destroy = destroy});
}
