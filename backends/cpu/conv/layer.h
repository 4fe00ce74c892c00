/* A float layer: a convolution or a matrix product, with the operators around it that one step
 * can do in passing. */
#ifndef FERRY_CPU_CONV_LAYER_H
#define FERRY_CPU_CONV_LAYER_H

#include "cpu/conv/activation.h"

typedef struct cpu_axis {
    size_t input, output; /* lengths */
    size_t taps, stride, dilation;
    size_t before; /* padding */
} cpu_axis;

/* How much of the padded input `outputs` neighbouring outputs read. */
static inline size_t cpu_axis_span(const cpu_axis *axis, size_t outputs) {
    return (outputs - 1) * axis->stride + (axis->taps - 1) * axis->dilation + 1;
}

static inline bool cpu_axis_is_padded(const cpu_axis *axis) {
    return axis->before > 0 || cpu_axis_span(axis, axis->output) > axis->input;
}

/* output = activation(clamp(input * filter + bias + addend)). A matrix product is a layer with one
 * pixel in each image. In three dimensions, the images are the slices of the output along `deep`.
 */
typedef struct cpu_layer {
    const ferry_operator *op;
    size_t batch;
    cpu_axis deep, down, across;
    size_t input_channels, channels, groups;
    int32_t input, filter, bias, addend, slopes, output; /* tensors */
    size_t addend_step, addend_channels;
    cpu_factor_type narrow_type; /* what its factors may be rounded to */
    float low, high, slope;
    cpu_activation activation;
    const cpu_activation_kernels *activations;
} cpu_layer;

static inline size_t cpu_layer_pixels(const cpu_layer *layer) {
    return layer->batch * layer->down.output * layer->across.output;
}

/* Whether each output pixel comes from the input pixel in the same place. */
static inline bool cpu_layer_is_pointwise(const cpu_layer *layer) {
    const cpu_axis *down = &layer->down, *across = &layer->across;
    return down->taps * down->stride * across->taps * across->stride == 1 &&
           down->input == down->output && across->input == across->output;
}

/* Whether it is a depthwise layer that is computed as a convolution with a group for each input
 * channel. Converters write a first layer on sound or on a grey picture so. */
static inline bool cpu_layer_spreads(const cpu_layer *layer) {
    enum { MANY_FILTERS = 32 };
    return layer->op->type == FERRY_OP_DEPTHWISE_CONV_2D &&
           layer->channels >= (layer->groups == 1 ? 2 : MANY_FILTERS * layer->groups);
}

/* Reads the tensors and the sizes of a layer. */
void cpu_layer_measure(const cpu_lowering *lowering, const ferry_operator *op, cpu_layer *layer);
/* The same, but false unless all its tensors are float. */
bool cpu_layer_describe(const cpu_lowering *lowering, const ferry_operator *op, cpu_layer *layer);
/* Absorbs the activations that follow, and an addition if `adds`. */
void cpu_layer_fuse(cpu_lowering *lowering, cpu_layer *layer, bool adds);
/* Describes and absorbs the reader of `tensor`, if it is a `type` of layer with that as its input.
 */
bool cpu_layer_follow(cpu_lowering *lowering, int32_t tensor, ferry_operator_type type,
                      cpu_layer *layer);

/* Adds the step that computes layers in a row. Their `filter` is what that step reads. Its first
 * read is the addend, which is reusable if each value is read before its result is stored. */
ferry_status cpu_layers_add_step(cpu_lowering *lowering, const cpu_layer *const *layers,
                                 size_t count, ferry_step step);

/* How a filter is put in a kernel's own form, in `units` that can be done side by side. */
typedef struct cpu_filter_form {
    const char *tag;
    size_t floats, units;
    void (*fill)(const void *user, const float *filter, cpu_range units, float *packed);
    const void *user; /* lasts as long as the plan */
} cpu_filter_form;

/* oneDNN's forms depend on its version, which no tag names. */
static inline bool cpu_packs_last(const cpu_context *context) {
    return !context->onednn;
}

/* Replaces the layer's filter by one in that form: once for the model if it is a constant, and
 * otherwise by a step of its own. Call it when nothing more will be absorbed. */
ferry_status cpu_layer_pack(cpu_lowering *lowering, cpu_layer *layer, const cpu_filter_form *form);

/* The whole of the layer's result, as it lies from `data` on with pixels `step` apart. */
cpu_sink cpu_layer_sink(const cpu_layer *layer, const ferry_call *call, float *data, size_t step);

static inline cpu_sink cpu_layer_output(const cpu_layer *layer, const ferry_call *call) {
    return cpu_layer_sink(layer, call, ferry_call_data(call, layer->output), layer->channels);
}

/* Applies the activation to a part of the result that starts at `channel`. */
static inline void cpu_layer_activate(const cpu_layer *layer, const ferry_call *call,
                                      const cpu_sink *part, size_t pixels, size_t channel) {
    if (layer->activation == CPU_ACTIVATION_NONE)
        return;
    const float *slopes = ferry_call_data(call, layer->slopes);
    layer->activations->apply(layer->activation, part, pixels, slopes ? slopes + channel : NULL,
                              layer->slope);
}

/* Floats that are a whole number of cache lines. */
static inline size_t cpu_whole_lines(size_t floats) {
    return cpu_round_up(floats, 16);
}

#endif
