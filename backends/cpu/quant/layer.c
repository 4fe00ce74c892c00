/* Reads a quantised layer from its operator, and finds what it can absorb. */
#include "cpu/quant/layer.h"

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
    if (!quant_weights_of(layer->filter_tensor, floats, &layer->weights))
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
    /* LiteRT keeps 15 bits of the multiplier for 64-bit sums, which can be worth a step. */
    int exponent;
    double fraction = fmin(round(frexp(scale, &exponent) * 0x1p15), INT16_MAX);
    return (float)ldexp(fraction, exponent - 15);
}

static cpu_axis window_axis(const cpu_lowering *lowering, const quant_layer *layer, int axis) {
    const ferry_params *params = &layer->op->params;
    int32_t dilation = axis == 1 ? params->dilation_h : params->dilation_w;
    cpu_axis made = {.input = (size_t)cpu_tensor(lowering, layer->input)->shape.dims[axis],
                     .output = (size_t)cpu_tensor(lowering, layer->output)->shape.dims[axis],
                     .taps = (size_t)layer->filter_tensor->shape.dims[axis],
                     .stride = (size_t)(axis == 1 ? params->stride_h : params->stride_w),
                     .before = (size_t)layer->op->geometry.before[axis]};
    made.dilation = made.taps > 1 && dilation > 1 ? (size_t)dilation : 1;
    return made;
}

static void measure(const cpu_lowering *lowering, quant_layer *layer) {
    const ferry_shape *input = &cpu_tensor(lowering, layer->input)->shape;
    const ferry_shape *filter = &layer->filter_tensor->shape;
    const ferry_shape *output = &cpu_tensor(lowering, layer->output)->shape;
    ferry_operator_type type = layer->op->type;
    layer->channels = (size_t)output->dims[output->rank - 1];
    layer->groups = layer->grid_pixels = 1;
    if (type == FERRY_OP_FULLY_CONNECTED || type == FERRY_OP_BATCH_MATMUL) {
        bool batched = type == FERRY_OP_BATCH_MATMUL;
        size_t all = ferry_shape_elements(output) / layer->channels;
        size_t rows = batched ? (size_t)output->dims[output->rank - 2] : all;
        layer->input_channels =
            (size_t)(batched ? input->dims[input->rank - 1 - layer->op->params.adjoint_x]
                             : filter->dims[1]);
        layer->batch = all / rows;
        layer->down = (cpu_axis){1, 1, 1, 1, 1, 0};
        layer->across = (cpu_axis){rows, rows, 1, 1, 1, 0};
        return;
    }
    layer->batch = (size_t)input->dims[0];
    layer->input_channels = (size_t)input->dims[3];
    layer->down = window_axis(lowering, layer, 1);
    layer->across = window_axis(lowering, layer, 2);
    layer->grid_pixels = layer->down.output * layer->across.output;
    if (type == FERRY_OP_CONV_2D)
        layer->groups = layer->input_channels / (size_t)filter->dims[3];
    else if (type == FERRY_OP_DEPTHWISE_CONV_2D)
        layer->groups = layer->input_channels;
}

static bool describe_alone(const cpu_lowering *lowering, const ferry_operator *op,
                           quant_layer *layer) {
    bool transposed = op->type == FERRY_OP_TRANSPOSE_CONV;
    int32_t bias = ferry_operator_input(op, transposed ? 3 : 2);
    *layer = (quant_layer){.op = op,
                           .input = op->inputs[transposed ? 2 : 0],
                           .filter = op->inputs[1],
                           .bias = bias,
                           .addend = FERRY_NO_TENSOR,
                           .grids = FERRY_NO_TENSOR,
                           .output = op->outputs[0],
                           .filter_tensor = cpu_tensor(lowering, op->inputs[1]),
                           .bias_tensor = cpu_tensor(lowering, bias),
                           .values = quant_value_kernels_for(lowering->context->isa)};
    if (!read_types(lowering, layer))
        return false;
    measure(lowering, layer);
    const ferry_quantization *q = &layer->filter_tensor->quantization;
    float largest = 0;
    for (int32_t i = 0; i < q->count; i++)
        largest = q->scales[i] > largest ? q->scales[i] : largest;
    layer->small_scales = largest * layer->from.scale < 0.99F * layer->to.scale;
    return true;
}

/* Whether it pads only the height and the width, with zeros, by what a filter might reach. */
static bool is_margin(const cpu_lowering *lowering, const ferry_operator *pad) {
    enum { WIDEST_MARGIN = 16 };
    const int32_t *before = pad->geometry.before, *after = pad->geometry.after;
    const ferry_tensor *input = cpu_tensor(lowering, pad->inputs[0]);
    quant_format from, to;
    bool alike = input->type == FERRY_FLOAT32 ||
                 (quant_format_of(input, &from) &&
                  quant_format_of(cpu_tensor(lowering, pad->outputs[0]), &to) &&
                  quant_same_format(&from, &to));
    return alike && ferry_operator_input(pad, 2) < 0 && input->shape.rank == 4 &&
           (before[0] | after[0] | before[3] | after[3]) == 0 &&
           (before[1] | after[1] | before[2] | after[2]) < WIDEST_MARGIN;
}

bool quant_layer_describe(cpu_lowering *lowering, quant_layer *layer) {
    const ferry_operator *pad = lowering->op;
    if (pad->type != FERRY_OP_PAD)
        return describe_alone(lowering, lowering->op, layer);
    int32_t padded = pad->outputs[0];
    const ferry_operator *op = is_margin(lowering, pad) ? ferry_cpu_next(lowering, padded) : NULL;
    if (!op || (op->type != FERRY_OP_CONV_2D && op->type != FERRY_OP_DEPTHWISE_CONV_2D) ||
        !describe_alone(lowering, op, layer) || layer->input != padded || layer->filter == padded ||
        layer->bias == padded)
        return false;
    cpu_absorb_next(lowering, padded);
    layer->input = pad->inputs[0];
    const int32_t *dims = cpu_tensor(lowering, layer->input)->shape.dims;
    layer->down.input = (size_t)dims[1];
    layer->across.input = (size_t)dims[2];
    layer->down.before += (size_t)pad->geometry.before[1];
    layer->across.before += (size_t)pad->geometry.before[2];
    return true;
}

static void fuse_arithmetic(cpu_lowering *lowering, quant_layer *layer) {
    const ferry_operator *op = ferry_cpu_next(lowering, layer->output);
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
    return context->isa == CPU_ISA_AMX && products >= FEWEST_PRODUCTS &&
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
    return lowering->done[lowering->nodes[0]] ? FERRY_OK : quant_lower_gemm(lowering, &layer);
}
