/* Fully connected layers and pointwise convolutions: two matrix products. */
#include "train/layers/layer.h"

static void compute(const train_layer *layer, const train_slice *slice) {
    size_t inputs = layer->input_channels, outputs = layer->channels;
    cpu_matrix derivative = train_rows(slice->derivative, outputs);
    if (slice->gradient)
        train_multiply(&layer->multiplier,
                       (train_gemm){outputs, inputs, slice->images, train_transposed(derivative),
                                    train_rows(slice->input, inputs), slice->gradient, inputs,
                                    slice->adds_to_gradient, slice->lookahead},
                       slice->part, slice->parts, slice->scratch);
    if (slice->result)
        train_multiply(&layer->multiplier,
                       (train_gemm){slice->images, inputs, outputs, derivative,
                                    train_rows(slice->filter, inputs), slice->result, inputs,
                                    layer->result.accumulate, slice->lookahead, slice->input_clamp},
                       slice->part, slice->parts, slice->scratch);
}

/* Each slice passes over the filter and its gradient, which takes many rows to repay. An adapter's
 * factor has hardly any, and its long rows are best read a few at a time. */
static size_t slice_rows(const train_layer *layer) {
    const size_t inputs = layer->input_channels, outputs = layer->channels;
    if (layer->multiplier.library)
        return 1024;
    if (cpu_min(inputs, outputs) <= 16 && cpu_max(inputs, outputs) >= 512)
        return 32;
    return inputs * outputs >= TRAIN_LARGE_FLOATS ? 512 : 128;
}

ferry_status train_dense_method(const train_node *node, train_layer *layer) {
    if (layer->type != FERRY_OP_FULLY_CONNECTED)
        return FERRY_OK;
    double work = (double)(layer->images * layer->channels) * (double)layer->input_channels;
    FERRY_TRY(train_choose_library(node->lowering->context, work, &layer->multiplier));
    layer->multiplier.sparse = train_kernels_of(node->lowering->context).sparse;
    layer->method =
        (train_method){.kernel = train_product_kernel(&layer->multiplier, "dense_backward"),
                       .takes_input_clamp = !layer->multiplier.library,
                       .scratch_floats = TRAIN_PANEL_FLOATS,
                       .slice_pixels = slice_rows(layer),
                       .compute = compute};
    return FERRY_OK;
}
