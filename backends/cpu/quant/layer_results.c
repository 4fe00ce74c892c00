/* From a layer's sums to its results. */
#include "cpu/quant/layer.h"

void quant_channel_fill(const quant_layer *layer, const quant_channels *channels, size_t index,
                        size_t channel, const void *bias, int32_t weight_sum, int32_t offset) {
    int64_t value = 0;
    if (bias)
        value = layer->bias_tensor->type == FERRY_INT64 ? ((const int64_t *)bias)[channel]
                                                        : ((const int32_t *)bias)[channel];
    channels->scales[index] = quant_layer_scale(layer, channel);
    channels->starts[index] = 0;
    if (layer->kind == QUANT_WORDS)
        channels->biases[index] = (double)value;
    else if (layer->kind == QUANT_DYNAMIC)
        channels->weight_sums[index] = weight_sum;
    else
        channels->starts[index] =
            (int32_t)(value - (int64_t)(layer->from.zero + offset) * weight_sum);
}

/* Pixels that share a grid are converted together, and so are neighbours that have one each. */
static void store_floats(const quant_layer *layer, const ferry_call *call, const quant_patch *patch,
                         const quant_sums *sums, quant_block block) {
    const quant_grid *grids = ferry_call_data(call, layer->grids);
    const float *biases = ferry_call_data(call, layer->bias);
    quant_to_float how = {.column_sums = sums->channels.weight_sums + sums->index,
                          .biases = biases ? biases + patch->channel : NULL,
                          .by_row = layer->grid_pixels == 1 && patch->pixel_step == 1,
                          .offset = sums->offset,
                          .low = layer->low,
                          .high = layer->high};
    for (size_t done = 0; done < patch->pixels; done += block.rows) {
        size_t pixel = patch->pixel + done * patch->pixel_step, grid = pixel / layer->grid_pixels;
        if (!how.by_row)
            block.rows = cpu_min(patch->pixels - done, (grid + 1) * layer->grid_pixels - pixel);
        how.grids = &grids[grid + patch->grid_shift];
        layer->values->sums_to_floats(&block, &how);
        block.sums += block.rows * block.sum_stride;
        block.output = (float *)block.output + block.rows * block.output_stride;
    }
}

void quant_layer_store(const quant_layer *layer, const ferry_call *call, const quant_patch *patch,
                       const quant_sums *sums) {
    size_t first = patch->pixel * layer->channels + patch->channel;
    quant_block block = {.sums = sums->sums,
                         .scales = sums->channels.scales + sums->index,
                         .output = (char *)ferry_call_data(call, layer->output) +
                                   first * quant_output_bytes(layer),
                         .rows = patch->pixels,
                         .columns = patch->channels,
                         .sum_stride = sums->stride,
                         .output_stride = patch->pixel_step * layer->channels};
    if (layer->kind == QUANT_BYTES)
        layer->values->requantize(&block, &layer->to);
    else if (layer->kind == QUANT_WORDS)
        layer->values->requantize_totals(&block, sums->totals, sums->channels.biases + sums->index,
                                         &layer->to);
    else
        store_floats(layer, call, patch, sums, block);
}

void quant_layer_finish(const quant_layer *layer, const ferry_call *call,
                        const quant_patch *patch) {
    if (layer->addend < 0 && !layer->table)
        return;
    int8_t *output = ferry_call_data(call, layer->output);
    const int8_t *addend = ferry_call_data(call, layer->addend);
    size_t stride = patch->pixel_step * layer->channels;
    size_t runs = patch->channels == stride ? 1 : patch->pixels;
    size_t count = patch->pixels / runs * patch->channels;
    size_t at = patch->pixel * layer->channels + patch->channel;
    for (size_t run = 0; run < runs; run++, at += stride) {
        if (addend)
            layer->values->add_or_multiply(output + at, output + at, addend + at, count,
                                           &layer->arithmetic);
        if (layer->table)
            layer->values->look_up(output + at, output + at, count, layer->table);
    }
}
