/* Finds the operators after a layer that its kernels can do before they store a result. */
#include "cpu/conv/layer.h"

#include <math.h>

static bool clamp(cpu_layer *layer, float low, float high) {
    layer->low = fminf(fmaxf(layer->low, low), high);
    layer->high = fminf(fmaxf(layer->high, low), high);
    return true;
}

static bool set_activation(cpu_layer *layer, cpu_activation activation) {
    layer->activation = activation;
    return true;
}

static bool activate(cpu_layer *layer, ferry_activation activation) {
    switch (activation) {
    case FERRY_ACTIVATION_RELU:
        return clamp(layer, 0, INFINITY);
    case FERRY_ACTIVATION_RELU6:
        return clamp(layer, 0, 6);
    case FERRY_ACTIVATION_RELU_N1_TO_1:
        return clamp(layer, -1, 1);
    case FERRY_ACTIVATION_TANH:
        return set_activation(layer, CPU_ACTIVATION_TANH);
    default:
        return true;
    }
}

static size_t last_length(const ferry_tensor *tensor) {
    return tensor->shape.rank ? (size_t)tensor->shape.dims[tensor->shape.rank - 1] : 1;
}

/* Whether `other` broadcasts over the layer's result as one value for each channel. */
static bool is_per_channel(const cpu_lowering *lowering, const cpu_layer *layer, int32_t other) {
    const ferry_tensor *tensor = cpu_tensor(lowering, other);
    return last_length(cpu_tensor(lowering, layer->output)) == layer->channels &&
           last_length(tensor) == layer->channels &&
           ferry_tensor_elements(tensor) == layer->channels;
}

/* Whether the step can read it: it exists, and is not something that the step itself makes. */
static bool is_outside(const cpu_lowering *lowering, int32_t tensor) {
    int32_t producer = lowering->partition->producer(lowering->partition, tensor);
    return producer < lowering->nodes[0] || lowering->done[producer];
}

/* The forward operator at a position, if it has the type and no step computes it yet. */
static const ferry_operator *waiting(const cpu_lowering *lowering, int32_t position,
                                     ferry_operator_type type) {
    const ferry_partition *partition = lowering->partition;
    if (position <= lowering->nodes[0] || position >= partition->node_count ||
        lowering->done[position])
        return NULL;
    const ferry_node *node = partition->nodes[position];
    return node->kind == FERRY_NODE_FORWARD && node->op->type == type ? node->op : NULL;
}

/* A shortcut that has fewer channels than the layer is filled up with zeros by a PAD. */
static bool add_padded(cpu_lowering *lowering, cpu_layer *layer, int32_t padded) {
    const ferry_partition *partition = lowering->partition;
    int32_t position = partition->producer(partition, padded);
    const ferry_operator *pad = waiting(lowering, position, FERRY_OP_PAD);
    if (!pad || partition->reader_count(partition, padded) != 1 ||
        !is_outside(lowering, pad->inputs[0]))
        return false;
    const ferry_tensor *source = cpu_tensor(lowering, pad->inputs[0]);
    if (last_length(cpu_tensor(lowering, padded)) != layer->channels)
        return false;
    for (int32_t axis = 0; axis < source->shape.rank; axis++)
        if (pad->geometry.before[axis] ||
            (pad->geometry.after[axis] && axis + 1 < source->shape.rank))
            return false;
    cpu_absorb(lowering, position);
    layer->addend = pad->inputs[0];
    layer->addend_step = layer->addend_channels = last_length(source);
    return true;
}

static bool add(cpu_lowering *lowering, cpu_layer *layer, const ferry_operator *op) {
    int32_t other = op->inputs[op->inputs[0] == layer->output];
    bool whole = ferry_tensor_elements(cpu_tensor(lowering, other)) ==
                 cpu_layer_pixels(layer) * layer->channels;
    if (layer->addend >= 0 || layer->low > -INFINITY || layer->high < INFINITY)
        return false;
    if (is_outside(lowering, other) && (whole || is_per_channel(lowering, layer, other))) {
        layer->addend = other;
        layer->addend_channels = layer->channels;
        layer->addend_step = whole ? layer->channels : 0;
    } else if (!whole || !add_padded(lowering, layer, other)) {
        return false;
    }
    return activate(layer, op->params.activation);
}

static bool fuse_operator(cpu_lowering *lowering, cpu_layer *layer, const ferry_operator *op,
                          bool adds) {
    switch (op->type) {
    case FERRY_OP_ADD:
        return adds && add(lowering, layer, op);
    case FERRY_OP_RELU:
        return activate(layer, FERRY_ACTIVATION_RELU);
    case FERRY_OP_RELU6:
        return activate(layer, FERRY_ACTIVATION_RELU6);
    case FERRY_OP_RELU_N1_TO_1:
        return activate(layer, FERRY_ACTIVATION_RELU_N1_TO_1);
    case FERRY_OP_RELU_0_TO_1:
        return clamp(layer, 0, 1);
    case FERRY_OP_TANH:
        return set_activation(layer, CPU_ACTIVATION_TANH);
    case FERRY_OP_LOGISTIC:
        return set_activation(layer, CPU_ACTIVATION_LOGISTIC);
    case FERRY_OP_SWISH:
        return set_activation(layer, CPU_ACTIVATION_SWISH);
    case FERRY_OP_HARD_SWISH:
        return set_activation(layer, CPU_ACTIVATION_HARD_SWISH);
    case FERRY_OP_GELU:
        return set_activation(layer, op->params.approximate ? CPU_ACTIVATION_GELU_TANH
                                                            : CPU_ACTIVATION_GELU);
    case FERRY_OP_LEAKY_RELU:
        layer->slope = op->params.alpha;
        return set_activation(layer, CPU_ACTIVATION_LEAKY);
    case FERRY_OP_PRELU:
        if (!is_outside(lowering, op->inputs[1]) || !is_per_channel(lowering, layer, op->inputs[1]))
            return false;
        layer->slopes = op->inputs[1];
        return set_activation(layer, CPU_ACTIVATION_LEAKY);
    default:
        return false;
    }
}

/* The operator that alone reads the result, if it makes as many floats. */
static const ferry_operator *next_in_kind(const cpu_lowering *lowering, const cpu_layer *layer) {
    int32_t position = lowering->partition->sole_reader(lowering->partition, layer->output);
    if (position < 0)
        return NULL;
    const ferry_node *node = lowering->partition->nodes[position];
    if (node->kind != FERRY_NODE_FORWARD || lowering->done[position] || node->op->output_count != 1)
        return NULL;
    const ferry_tensor *output = cpu_tensor(lowering, node->op->outputs[0]);
    bool alike = output->type == FERRY_FLOAT32 &&
                 ferry_tensor_elements(output) == cpu_layer_pixels(layer) * layer->channels;
    return alike ? node->op : NULL;
}

void cpu_layer_fuse(cpu_lowering *lowering, cpu_layer *layer, bool adds) {
    activate(layer, layer->op->params.activation);
    /* A reshape is absorbed only for the sake of what follows it. */
    int32_t kept_nodes = lowering->node_count, kept_output = layer->output;
    while (layer->activation == CPU_ACTIVATION_NONE && lowering->node_count + 2 <= CPU_MAX_FUSED) {
        const ferry_operator *op = next_in_kind(lowering, layer);
        if (op && (op->type == FERRY_OP_RESHAPE || op->type == FERRY_OP_SQUEEZE ||
                   op->type == FERRY_OP_EXPAND_DIMS)) {
            layer->output = cpu_absorb_next(lowering, layer->output);
            continue;
        }
        if (!op || !fuse_operator(lowering, layer, op, adds))
            break;
        layer->output = cpu_absorb_next(lowering, layer->output);
        kept_nodes = lowering->node_count;
        kept_output = layer->output;
    }
    lowering->node_count = kept_nodes;
    layer->output = kept_output;
}
