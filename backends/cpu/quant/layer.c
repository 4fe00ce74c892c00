/* Reads a quantised layer from its operator, and finds what it can absorb. */
#include "cpu/quant/layer.h"

#include "cpu/base/kept.h"

#include <math.h>
#include <string.h>

bool quant_weights_of(const ferry_tensor *tensor, bool meets_floats, quant_weights *weights) {
    const ferry_quantization *q = &tensor->quantization;
    ferry_type type = tensor->type;
    if ((type != FERRY_INT8 && type != FERRY_UINT8 && type != FERRY_INT4) || q->count < 1)
        return false;
    int32_t zero = q->zero_points[0];
    for (int32_t i = 0; i < q->count; i++)
        if (q->zero_points[i] != zero || !(q->scales[i] >= 0 && q->scales[i] < 0x1p20F))
            return false;
    /* The first dynamic-range converter wrote signed bytes into uint8 tensors. */
    int32_t flip = type == FERRY_UINT8 && !(meets_floats && zero == 0) ? -128 : 0;
    if (zero < INT8_MIN - flip || zero > INT8_MAX - flip)
        return false;
    *weights = (quant_weights){.nibbles = type == FERRY_INT4, .flip = flip, .zero = zero + flip};
    return true;
}

static bool read_types(const cpu_lowering *lowering, quant_layer *layer) {
    const ferry_tensor *input = cpu_tensor(lowering, layer->input);
    const ferry_tensor *output = cpu_tensor(lowering, layer->output);
    ferry_activation activation = layer->op->params.activation;
    bool floats = input->type == FERRY_FLOAT32;
    if (layer->op->params.weight_only ||
        !quant_weights_of(layer->filter_tensor, floats, &layer->weights))
        return false;
    if (floats) {
        layer->kind = QUANT_DYNAMIC;
        layer->from = layer->to = (quant_format){.scale = 1, .bytes = 1};
        return output->type == FERRY_FLOAT32 && layer->weights.zero == 0 &&
               quant_real_limits(activation, &layer->low, &layer->high);
    }
    if (!quant_format_of(input, &layer->from) || !quant_format_of(output, &layer->to) ||
        layer->from.bytes != layer->to.bytes || !quant_limit(&layer->to, activation))
        return false;
    layer->kind = layer->from.bytes == 1 ? QUANT_BYTES : QUANT_WORDS;
    return layer->kind == QUANT_BYTES || (layer->from.zero == 0 && layer->weights.zero == 0);
}

float quant_layer_scale(const quant_layer *layer, size_t channel) {
    const ferry_quantization *q = &layer->filter_tensor->quantization;
    double scale =
        (double)layer->from.scale * q->scales[q->count > 1 ? channel : 0] / layer->to.scale;
    if (layer->kind != QUANT_WORDS ||
        (layer->bias_tensor && layer->bias_tensor->type == FERRY_INT32))
        return (float)scale;
    return quant_coarse_scale(scale);
}

/* The rows of a matrix become the pixels of a line. */
static void line_up_rows(const cpu_lowering *lowering, quant_layer *layer) {
    const ferry_shape *output = &cpu_tensor(lowering, layer->output)->shape;
    bool batched = layer->op->type == FERRY_OP_BATCH_MATMUL;
    size_t rows = batched ? (size_t)output->dims[output->rank - 2] : layer->batch;
    layer->batch /= rows;
    layer->across.input = layer->across.output = rows;
}

bool quant_layer_describe(cpu_lowering *lowering, quant_layer *layer) {
    cpu_layer sizes;
    cpu_layer_measure(lowering, lowering->op, &sizes);
    *layer = (quant_layer){.op = sizes.op,
                           .batch = sizes.batch,
                           .down = sizes.down,
                           .across = sizes.across,
                           .input_channels = sizes.input_channels,
                           .channels = sizes.channels,
                           .groups = sizes.groups,
                           .input = sizes.input,
                           .filter = sizes.filter,
                           .bias = sizes.bias,
                           .addend = FERRY_NO_TENSOR,
                           .output = sizes.output,
                           .grids = FERRY_NO_TENSOR,
                           .filter_tensor = lowering->partition->tensors[sizes.filter],
                           .bias_tensor = cpu_tensor(lowering, sizes.bias),
                           .grid_pixels = sizes.down.output * sizes.across.output,
                           .values = lowering->context->kernels->quantized.values};
    if (!read_types(lowering, layer))
        return false;
    if (layer->kind == QUANT_DYNAMIC && quant_rounds_by_pixel(layer)) {
        /* Pixels of padding would have no grids. */
        if (sizes.op->params.padding == FERRY_PADDING_EXPLICIT)
            return false;
        layer->grid_pixels = 1;
    }
    if (sizes.op->type == FERRY_OP_FULLY_CONNECTED || sizes.op->type == FERRY_OP_BATCH_MATMUL)
        line_up_rows(lowering, layer);
    const ferry_quantization *q = &layer->filter_tensor->quantization;
    float largest = 0;
    for (int32_t i = 0; i < q->count; i++)
        largest = q->scales[i] > largest ? q->scales[i] : largest;
    layer->small_scales = largest * layer->from.scale < 0.99F * layer->to.scale;
    return true;
}

static void fuse_arithmetic(cpu_lowering *lowering, quant_layer *layer) {
    const ferry_operator *op = cpu_next(lowering, layer->output);
    quant_arithmetic arithmetic;
    if (!op || !quant_arithmetic_of(lowering, op, &arithmetic) || op->inputs[0] == op->inputs[1])
        return;
    size_t count = ferry_tensor_elements(cpu_tensor(lowering, op->outputs[0]));
    for (int i = 0; i < 2; i++)
        if (ferry_tensor_elements(cpu_tensor(lowering, op->inputs[i])) != count)
            return;
    bool first = op->inputs[0] == layer->output;
    layer->arithmetic = arithmetic;
    if (!first) {
        layer->arithmetic.first = arithmetic.second;
        layer->arithmetic.second = arithmetic.first;
    }
    layer->addend = op->inputs[first];
    layer->output = cpu_absorb_next(lowering, layer->output);
}

ferry_status quant_layer_fuse(cpu_lowering *lowering, quant_layer *layer) {
    if (layer->kind != QUANT_BYTES)
        return FERRY_OK;
    fuse_arithmetic(lowering, layer);
    int8_t table[256];
    quant_identity_table(table);
    if (!quant_absorb_maps(lowering, &layer->output, table))
        return FERRY_OK;
    int8_t *kept = cpu_allocate(lowering, sizeof table);
    if (!kept)
        return cpu_no_memory(lowering);
    layer->table = memcpy(kept, table, sizeof table);
    return FERRY_OK;
}

/* Only its matrix units make oneDNN worth the milliseconds that it takes to load and compile. */
static bool wants_onednn(const cpu_context *context, const quant_layer *layer) {
    enum { FEWEST_CHANNELS = 64, FEWEST_PRODUCTS = 48 << 20 };
    if (context->provider != CPU_PROVIDER_AUTO)
        return context->provider == CPU_PROVIDER_ONEDNN;
    double products = (double)(layer->batch * layer->down.output * layer->across.output) *
                      (double)ferry_tensor_elements(layer->filter_tensor);
    return (context->features & CPU_AMX) && products >= FEWEST_PRODUCTS &&
           cpu_min(layer->input_channels, layer->channels) >= FEWEST_CHANNELS;
}

ferry_status quant_lower_layer(cpu_lowering *lowering) {
    quant_layer layer;
    if (!quant_layer_describe(lowering, &layer))
        return FERRY_OK;
    FERRY_TRY(quant_layer_fuse(lowering, &layer));
    if (layer.op->type == FERRY_OP_DEPTHWISE_CONV_2D && layer.input_channels > 1)
        return quant_lower_depthwise(lowering, &layer);
    if (wants_onednn(lowering->context, &layer))
        FERRY_TRY(quant_lower_onednn(lowering, &layer));
    if (CPU_KEEPS(CONV_2D) && !lowering->done[lowering->nodes[0]])
        FERRY_TRY(quant_lower_winograd(lowering, &layer));
    if (!lowering->done[lowering->nodes[0]] && layer.kind == QUANT_DYNAMIC)
        FERRY_TRY(quant_lower_dense(lowering));
    return lowering->done[lowering->nodes[0]] ? FERRY_OK : quant_lower_gemm(lowering, &layer);
}
