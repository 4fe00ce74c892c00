/* An int8 convolution or fully connected layer by oneDNN. Each worker stages its share of the
 * lines as uint8, with their padding, so that oneDNN sees neither edges nor a zero point. */
#include "cpu/providers/onednn.h"
#include "cpu/quant/matrix.h"

#include <stdatomic.h>

typedef struct convolution {
    quant_layer layer;
    const cpu_onednn *dnn;
    quant_gemm_kernels kernels;
    dnnl_memory_desc_t weights; /* at first in any form, then in the one that oneDNN chose */
    size_t parts, staged_bytes, scratchpad_bytes;
    onednn_task reorder, *tasks;
    atomic_bool *failed;
} convolution;

static void destroy(void *state) {
    convolution *c = state;
    onednn_end_task(c->dnn, &c->reorder);
    for (size_t part = 0; part < c->parts; part++)
        onednn_end_task(c->dnn, &c->tasks[part]);
}

static bool describe(const convolution *c, const size_t lengths[4], dnnl_data_type_t type,
                     dnnl_format_tag_t order, dnnl_memory_desc_t *form) {
    dnnl_dims_t dims;
    for (int axis = 0; axis < 4; axis++)
        dims[axis] = (dnnl_dim_t)lengths[axis];
    return !c->dnn->memory_desc_init_by_tag(form, order == dnnl_x ? 1 : 4, dims, type, order);
}

static bool begin_part(convolution *c, const_dnnl_primitive_attr_t attributes, size_t part) {
    const cpu_onednn *dnn = c->dnn;
    const quant_layer *layer = &c->layer;
    const cpu_axis *down = &layer->down, *across = &layer->across;
    cpu_range share = cpu_share(down->output, 1, part, c->parts);
    size_t lines = share.end - share.begin;
    size_t staged[4] = {1, layer->input_channels, cpu_axis_span(down, lines),
                        cpu_axis_span(across, across->output)};
    dnnl_memory_desc_t source, target, bias;
    dnnl_convolution_desc_t operation;
    dnnl_primitive_desc_t descriptor;
    if ((double)staged[1] * (double)staged[2] * (double)staged[3] > quant_staging_limit(layer) ||
        !describe(c, staged, dnnl_u8, dnnl_nhwc, &source) ||
        !describe(c, (size_t[4]){1, layer->channels, lines, across->output}, dnnl_s8, dnnl_nhwc,
                  &target) ||
        !describe(c, (size_t[4]){layer->channels}, dnnl_s32, dnnl_x, &bias) ||
        dnn->dilated_convolution_forward_desc_init(
            &operation, dnnl_forward_inference, dnnl_convolution_direct, &source, &c->weights,
            &bias, &target, (dnnl_dims_t){(dnnl_dim_t)down->stride, (dnnl_dim_t)across->stride},
            (dnnl_dims_t){(dnnl_dim_t)down->dilation - 1, (dnnl_dim_t)across->dilation - 1},
            (dnnl_dims_t){0}, (dnnl_dims_t){0}) ||
        dnn->primitive_desc_create(&descriptor, &operation, attributes, dnn->engine, NULL))
        return false;
    c->weights = *dnn->primitive_desc_query_md(descriptor, dnnl_query_weights_md, 0);
    size_t scratchpad = dnn->memory_desc_get_size(
        dnn->primitive_desc_query_md(descriptor, dnnl_query_scratchpad_md, 0));
    c->scratchpad_bytes = cpu_max(c->scratchpad_bytes, cpu_round_up(scratchpad, 64));
    c->staged_bytes =
        cpu_max(c->staged_bytes, cpu_round_up(staged[1] * staged[2] * staged[3], 64) + QUANT_SLACK);
    return onednn_begin_task(dnn, descriptor, ROLES, &c->tasks[part]);
}

static bool set_rounding(const convolution *c, const float *scales,
                         dnnl_primitive_attr_t attributes) {
    enum { BY_CHANNEL = 1 << 1 };
    const cpu_onednn *dnn = c->dnn;
    const quant_format *to = &c->layer.to;
    dnnl_post_ops_t after;
    if (dnn->post_ops_create(&after))
        return false;
    bool good = !dnn->post_ops_append_eltwise(after, 1, dnnl_eltwise_linear, 1, (float)to->zero) &&
                !dnn->post_ops_append_eltwise(after, 1, dnnl_eltwise_clip, (float)to->low,
                                              (float)to->high) &&
                !dnn->primitive_attr_set_post_ops(attributes, after) &&
                !dnn->primitive_attr_set_output_scales(attributes, (dnnl_dim_t)c->layer.channels,
                                                       BY_CHANNEL, scales) &&
                !dnn->primitive_attr_set_scratchpad_mode(attributes, dnnl_scratchpad_mode_user);
    dnn->post_ops_destroy(after);
    return good;
}

static bool begin_tasks(convolution *c, const float *scales) {
    const cpu_onednn *dnn = c->dnn;
    const quant_layer *layer = &c->layer;
    size_t filter[4] = {layer->channels, layer->input_channels, layer->down.taps,
                        layer->across.taps};
    dnnl_primitive_attr_t attributes;
    if (dnn->primitive_attr_create(&attributes))
        return false;
    int threads = onednn_enter(dnn);
    dnnl_memory_desc_t stored;
    dnnl_primitive_desc_t descriptor;
    bool good = set_rounding(c, scales, attributes) &&
                describe(c, filter, dnnl_s8, dnnl_format_tag_any, &c->weights) &&
                describe(c, filter, dnnl_s8, dnnl_ohwi, &stored);
    for (size_t part = 0; good && part < c->parts; part++)
        good = begin_part(c, attributes, part);
    good = good &&
           !dnn->reorder_primitive_desc_create(&descriptor, &stored, dnn->engine, &c->weights,
                                               dnn->engine, NULL) &&
           onednn_begin_task(dnn, descriptor, SCRATCHPAD, &c->reorder);
    onednn_leave(dnn, threads);
    dnn->primitive_attr_destroy(attributes);
    return good;
}

static size_t entry_bytes(const convolution *c) {
    return cpu_round_up(c->layer.channels * quant_channel_bytes(&c->layer), 64);
}

static void fill(const void *user, const quant_weights *weights, const void *bias, void *packed) {
    const convolution *c = user;
    const quant_layer *layer = &c->layer;
    quant_channels channels = quant_channels_at(packed, layer->channels);
    size_t depth = ferry_tensor_elements(layer->filter_tensor) / layer->channels;
    for (size_t channel = 0; channel < layer->channels; channel++) {
        int64_t sum = 0;
        for (size_t i = 0; i < depth; i++)
            sum += weights->data[channel * depth + i];
        quant_channel_fill(layer, &channels, channel, channel, bias, (int32_t)sum,
                           c->kernels.offset);
    }
    if (!onednn_execute(c->dnn, &c->reorder,
                        (const void *[ROLES]){weights->data, (char *)packed + entry_bytes(c)}))
        *c->failed = true;
}

static void compute_lines(const convolution *c, const ferry_call *call, size_t part, size_t image) {
    const quant_layer *layer = &c->layer;
    const cpu_axis *down = &layer->down, *across = &layer->across;
    int8_t *staged =
        (int8_t *)ferry_call_scratch(call) + part * (c->staged_bytes + c->scratchpad_bytes);
    cpu_range lines = cpu_share(down->output, 1, part, c->parts);
    quant_stage(
        layer, call, &c->kernels,
        &(quant_tile){down, across, image, lines.begin, lines.end - lines.begin, 0, across->output},
        staged, cpu_axis_span(across, across->output) * layer->input_channels);
    quant_patch patch = {(image * down->output + lines.begin) * across->output,
                         (lines.end - lines.begin) * across->output, 1, 0, layer->channels};
    const char *packed = ferry_call_data(call, layer->packed);
    const char *output =
        (char *)ferry_call_data(call, layer->output) + patch.pixel * layer->channels;
    if (!onednn_execute(c->dnn, &c->tasks[part],
                        (const void *[ROLES]){staged, output, staged + c->staged_bytes,
                                              packed + entry_bytes(c), packed}))
        *c->failed = true;
    quant_layer_finish(layer, call, &patch);
}

static void compute_parts(void *user, size_t begin, size_t end, int32_t worker) {
    (void)worker;
    const cpu_job *job = user;
    const convolution *c = job->state;
    for (size_t part = begin; part < end; part++)
        for (size_t image = 0; image < c->layer.batch && !ferry_host_cancelled(job->call->host);
             image++)
            compute_lines(c, job->call, part, image);
}

static ferry_status run(void *state, const ferry_call *call) {
    const convolution *c = state;
    cpu_run_parts(c, call, c->parts, compute_parts);
    if (*c->failed)
        return call->host->fail(call->host, FERRY_BACKEND_ERROR, "oneDNN failed in operator %d",
                                c->layer.op->index);
    return FERRY_OK;
}

/* Without VNNI, oneDNN's products of bytes saturate. */
static bool suits(const cpu_context *context, const quant_layer *layer) {
    ferry_operator_type type = layer->op->type;
    const quant_weights *weights = &layer->weights;
    return (context->features & CPU_AVX512_VNNI) &&
           (type == FERRY_OP_CONV_2D || type == FERRY_OP_FULLY_CONNECTED) && layer->groups == 1 &&
           layer->kind == QUANT_BYTES && !layer->to.flip && !weights->flip && !weights->zero &&
           !weights->nibbles;
}

ferry_status quant_lower_onednn(cpu_lowering *lowering, const quant_layer *layer) {
    const cpu_library *library = NULL;
    if (suits(lowering->context, layer))
        FERRY_TRY(cpu_open_onednn(lowering->context, &library));
    if (!library)
        return FERRY_OK;
    quant_layer made = *layer;
    if (layer->op->type == FERRY_OP_FULLY_CONNECTED) {
        made.down = layer->across;
        made.across = layer->down;
    }
    size_t parts = cpu_min((size_t)lowering->context->host->threads, made.down.output);
    double image_work = (double)(made.down.output * made.across.output) *
                        (double)ferry_tensor_elements(layer->filter_tensor);
    if (image_work > CPU_LONGEST_CALL_MULTIPLICATIONS * (double)parts)
        return FERRY_OK;
    convolution *c = cpu_allocate(lowering, sizeof *c);
    onednn_task *tasks = cpu_allocate(lowering, parts * sizeof *tasks);
    atomic_bool *failed = cpu_allocate(lowering, sizeof *failed);
    float *scales = cpu_allocate(lowering, layer->channels * sizeof *scales);
    if (!c || !tasks || !failed || !scales)
        return cpu_no_memory(lowering);
    *c = (convolution){.layer = made,
                       .dnn = (const cpu_onednn *)library,
                       .kernels = quant_gemm_kernels_for(lowering->context, QUANT_BYTES),
                       .parts = parts,
                       .tasks = tasks,
                       .failed = failed};
    for (size_t channel = 0; channel < layer->channels; channel++)
        scales[channel] = quant_layer_scale(layer, channel);
    bool taken = begin_tasks(c, scales);
    ferry_status status = FERRY_OK;
    if (taken) {
        char tag[ONEDNN_TAG_BYTES];
        onednn_name_form(&c->weights, tag);
        size_t bytes = entry_bytes(c) + c->dnn->memory_desc_get_size(&c->weights);
        status = quant_layer_pack(lowering, &c->layer, &(quant_packing){tag, 0, bytes, fill, c});
    }
    if (!taken || status != FERRY_OK) {
        destroy(c);
        return status;
    }
    return quant_layer_add_step(
        lowering, &c->layer,
        (ferry_step){.kernel = "onednn_int8",
                     .scratch_bytes = parts * (c->staged_bytes + c->scratchpad_bytes),
                     .state = c,
                     .run = run,
                     .destroy = destroy});
}
