/* A layer with a filter or a window, and the methods that differentiate it. A method is given a
 * slice of the batch, whose derivative has been through the activation already. */
#ifndef FERRY_TRAIN_LAYERS_LAYER_H
#define FERRY_TRAIN_LAYERS_LAYER_H

#include "train/base/train.h"
#include "train/kernels/formula.h"
#include "train/layers/multiply.h"

/* Through a tap, input `phase + j * input_step` meets output `shift + j * output_step`. Both exist
 * for j from `first` up to `end`. */
typedef struct train_tap {
    size_t phase, first, end;
    int64_t shift;
} train_tap;

typedef struct train_axis {
    size_t input, output, tap_count;
    size_t input_step, output_step; /* the stride is the first, or if transposed the second */
    size_t dilation, before;
    const train_tap *taps;
    size_t margin, padded; /* zeros in front of a slice's derivative; its length with all zeros */
} train_axis;

/* How many inputs a phase has. */
static inline size_t train_phase_length(const train_axis *axis, size_t phase) {
    return cpu_divide_up(axis->input - phase, axis->input_step);
}

/* Some images, and one of `parts` shares of the work on them. Unwanted results are NULL. */
typedef struct train_slice {
    size_t images, part, parts, worker;
    const float *input, *filter;
    const float *derivative; /* past the margins */
    float *result, *gradient;
    bool adds_to_gradient;
    train_input_clamp input_clamp; /* from the first image on */
    cpu_lookahead *lookahead;
    float *scratch; /* this worker's own */
} train_slice;

typedef struct train_layer train_layer;

typedef struct train_method {
    const char *kernel;
    void *plan; /* the method's own, like the next */
    const void *kernels;
    bool has_margins, takes_input_clamp;
    double saving; /* if not 0, how many times fewer multiplications than the plain sums it takes */
    size_t scratch_floats;
    size_t slice_pixels;   /* of input: how much it likes at once, if an image is less */
    size_t image_multiple; /* if not 0, slices have a multiple of so many images */
    void (*compute)(const train_layer *layer, const train_slice *slice);
    /* Optional: slices are given the filter in a form of the method's own. */
    size_t prepared_floats;
    void (*prepare)(const train_layer *layer, const float *filter, float *prepared, size_t part,
                    size_t parts);
    /* Optional: the method sums the gradient in a form of its own, which `finish` converts. */
    size_t sum_floats;
    void (*finish)(const train_layer *layer, const float *sums, float *gradient, size_t part,
                   size_t parts);
    /* Optional, for a library. */
    bool (*has_failed)(void *plan);
    void (*destroy)(void *plan);
} train_method;

/* A fully connected or pointwise layer has one pixel in each of its images. */
struct train_layer {
    ferry_operator_type type;
    size_t images, input_channels, channels, groups;
    train_axis down, across;
    int32_t input, filter, output, derivative; /* FERRY_NO_TENSOR where not needed */
    train_target result, gradient, bias_gradient;
    float low, high;
    train_multiplier multiplier;
    const train_formula_kernels *formulas;
    train_method method;
    size_t line_floats, image_floats; /* of a slice's derivative */
};

static inline size_t train_filter_depth(const train_layer *layer) {
    return layer->down.tap_count * layer->across.tap_count * layer->input_channels / layer->groups;
}

static inline size_t train_input_floats(const train_layer *layer) {
    return layer->down.input * layer->across.input * layer->input_channels;
}

static inline size_t train_output_floats(const train_layer *layer) {
    return layer->down.output * layer->across.output * layer->channels;
}

static inline bool train_prepares_filter(const train_layer *layer) {
    return layer->method.prepare && layer->filter >= 0;
}

static inline bool train_is_pool(ferry_operator_type type) {
    return type == FERRY_OP_MAX_POOL_2D || type == FERRY_OP_AVERAGE_POOL_2D;
}

static inline size_t train_workers_for(const cpu_context *context, const train_layer *layer) {
    const double worthwhile_multiplications = 2e5;
    double work = (double)(layer->images * train_output_floats(layer)) *
                  (double)(train_filter_depth(layer) + 16);
    return work < worthwhile_multiplications ? 1 : (size_t)context->host->threads;
}

/* Unasked, oneDNN gets the long, strided convolutions whose filters overflow the cache. */
static inline bool train_prefers_onednn(const cpu_context *context, const train_layer *layer) {
    const double long_multiplications = 2e8;
    if (layer->type != FERRY_OP_CONV_2D || layer->groups != 1)
        return false;
    if (context->provider != CPU_PROVIDER_AUTO)
        return context->provider == CPU_PROVIDER_ONEDNN;
    size_t depth = train_filter_depth(layer);
    return layer->down.input_step > 1 &&
           depth * layer->channels * sizeof(float) > 4 * context->cache_bytes &&
           (double)(layer->images * train_output_floats(layer)) * (double)depth >
               long_multiplications;
}

/* Reads the layer's tensors and sizes from its node, short of a method. */
ferry_status train_layer_describe(const train_node *node, train_layer *layer);
/* Chooses the method for the results that are wanted. */
ferry_status train_layer_choose_method(const train_node *node, train_layer *layer);

/* Each sets the layer's method if it suits the layer. The last suits any. */
typedef ferry_status train_method_rule(const train_node *node, train_layer *layer);
train_method_rule train_pool_method, train_onednn_method, train_dense_method,
    train_depthwise_method, train_first_method, train_winograd_method, train_convolution_method;

/* The position of the filter's APPLY node if it pays to make the gradient inside it, or -1. */
int32_t train_applier_to_fuse(const train_node *node, const train_layer *layer);
/* The layer's derivative has been through the activation, and its other results have their steps.
 */
ferry_status train_add_dense_update(const train_node *node, const train_layer *layer,
                                    int32_t applier);

#endif
