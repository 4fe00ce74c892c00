/* Turns a layer's BACKWARD node into steps, together with the layers before it where it can. */
#include "train/backward/elementwise.h"
#include "train/layers/chain.h"

static train_chain begin_chain(const train_node *node, const train_layer *layer) {
    size_t batch = (size_t)train_shape(node, node->op->outputs[0])->dims[0];
    return train_chain_begin(node->lowering->context, layer, batch);
}

static ferry_status add_alone(const train_node *node, const train_layer *layer) {
    train_chain chain = begin_chain(node, layer);
    return train_chain_add_step(node->lowering, &chain);
}

static size_t data_floats(const train_node *node) {
    return train_elements(node, node->op->inputs[0]);
}

static bool is_multiplied(const train_node *node, const train_layer *layer) {
    return data_floats(node) != layer->images * train_input_floats(layer);
}

/* With a depth multiplier, the layer is taken as a plain one on an input with repeated channels. */
static ferry_status add_multiplied(const train_node *node, train_layer *layer) {
    size_t floats = data_floats(node);
    cpu_space space = {2, {floats, layer->images * train_input_floats(layer) / floats}};
    const cpu_access repeated = {0, {1, 0}};
    train_target result = layer->result;
    if (layer->input >= 0) {
        train_map repeat =
            train_map_over("repeat_channels", space, (train_target){0}, layer->input);
        FERRY_TRY(train_temporary(node, repeat.target_floats, &layer->input));
        repeat.operands[TRAIN_TARGET].tensor = layer->input;
        repeat.operands[TRAIN_D].access = repeated;
        FERRY_TRY(train_add_map(node, repeat));
    }
    layer->result.accumulate = false;
    if (result.tensor >= 0)
        FERRY_TRY(train_temporary(node, cpu_space_points(&space), &layer->result.tensor));
    FERRY_TRY(add_alone(node, layer));
    train_map sum = train_map_over("sum_channels", space, result, layer->result.tensor);
    sum.operands[TRAIN_TARGET].access = repeated;
    sum.target_floats = floats;
    return train_add_map(node, sum);
}

static ferry_status add_steps(const train_node *node, train_layer layer) {
    FERRY_TRY(train_layer_choose_method(node, &layer));
    return is_multiplied(node, &layer) ? add_multiplied(node, &layer) : add_alone(node, &layer);
}

/* Where one tensor is in several roles, as in x times x, the roles take turns in their order. */
static ferry_status add_in_turn(const train_node *node, const train_layer *layer) {
    const train_target none = {FERRY_NO_TENSOR};
    for (int turn = 0; turn < 3; turn++) {
        train_layer part = *layer;
        part.result = turn == 0 ? layer->result : none;
        part.gradient = turn == 1 ? layer->gradient : none;
        part.bias_gradient = turn == 2 ? layer->bias_gradient : none;
        if (part.result.tensor >= 0 || part.gradient.tensor >= 0 || part.bias_gradient.tensor >= 0)
            FERRY_TRY(add_steps(node, part));
    }
    return FERRY_OK;
}

static ferry_status add_with_applier(train_node *node, train_layer *layer, int32_t applier) {
    if (layer->output >= 0)
        FERRY_TRY(train_undo_activation(node, FERRY_NO_TENSOR));
    layer->output = layer->gradient.tensor = FERRY_NO_TENSOR;
    layer->derivative = node->derivative;
    if (layer->result.tensor >= 0 || layer->bias_gradient.tensor >= 0)
        FERRY_TRY(add_steps(node, *layer));
    return train_add_dense_update(node, layer, applier);
}

static bool coincide(train_target a, train_target b) {
    return a.tensor >= 0 && a.tensor == b.tensor;
}

static bool has_shared_roles(const train_layer *layer) {
    return coincide(layer->result, layer->gradient) ||
           coincide(layer->result, layer->bias_gradient) ||
           coincide(layer->gradient, layer->bias_gradient);
}

/* The position of the layer that alone reads a derivative, if it comes next; or -1. */
static int32_t next_layer(const cpu_lowering *lowering, train_target result) {
    const ferry_partition *partition = lowering->partition;
    if (result.tensor < 0 || result.accumulate)
        return -1;
    int32_t position = lowering->nodes[lowering->node_count - 1] + 1;
    if (partition->sole_reader(partition, result.tensor) != position)
        return -1;
    const ferry_node *next = partition->nodes[position];
    bool follows = next->kind == FERRY_NODE_BACKWARD &&
                   train_rule_of(lowering, next->op) == train_chain_of_layers &&
                   next->backward->output_derivatives[0] == result.tensor &&
                   next->op->params.activation != FERRY_ACTIVATION_TANH;
    return follows ? position : -1;
}

/* A chain's gradients are finished only at its end, so no other layer in it may add to them. */
static bool adds_to_chain(const train_chain *chain, const train_layer *layer) {
    bool adds = layer->gradient.accumulate || layer->bias_gradient.accumulate;
    for (size_t i = 0; i < chain->stage_count; i++)
        adds |= coincide(layer->result, chain->stages[i].layer.gradient) ||
                coincide(layer->result, chain->stages[i].layer.bias_gradient);
    return adds;
}

static ferry_status extend(cpu_lowering *lowering, train_chain *chain) {
    train_layer layer = chain->stages[0].layer;
    for (int32_t position; (position = next_layer(lowering, layer.result)) >= 0;) {
        const ferry_node *next = lowering->partition->nodes[position];
        train_node node = {lowering, next->op, next->backward, layer.result.tensor};
        FERRY_TRY(train_layer_describe(&node, &layer));
        if (has_shared_roles(&layer) || is_multiplied(&node, &layer) ||
            adds_to_chain(chain, &layer) || train_prefers_onednn(lowering->context, &layer))
            break;
        FERRY_TRY(train_layer_choose_method(&node, &layer));
        if (!train_chain_extend(lowering->context, chain, &layer))
            break;
        ferry_cpu_interface.absorb(lowering, position);
    }
    return FERRY_OK;
}

ferry_status train_chain_of_layers(train_node *node) {
    if (node->op->params.activation == FERRY_ACTIVATION_TANH)
        FERRY_TRY(train_undo_activation(node, FERRY_NO_TENSOR));
    train_layer layer;
    FERRY_TRY(train_layer_describe(node, &layer));
    if (has_shared_roles(&layer))
        return add_in_turn(node, &layer);
    int32_t applier = train_applier_to_fuse(node, &layer);
    if (applier >= 0)
        return add_with_applier(node, &layer, applier);
    /* A library's primitives are each a step of their own, which ends them. */
    if (is_multiplied(node, &layer) || train_prefers_onednn(node->lowering->context, &layer))
        return add_steps(node, layer);
    FERRY_TRY(train_layer_choose_method(node, &layer));
    train_chain chain = begin_chain(node, &layer);
    FERRY_TRY(extend(node->lowering, &chain));
    return train_chain_add_step(node->lowering, &chain);
}

/* The weights are frozen, and cpu has the product with them. */
ferry_status train_frozen_layer(train_node *node) {
    train_target result = train_target_of(node, 0);
    if (result.tensor >= 0)
        FERRY_TRY(ferry_cpu_interface.add_frozen_derivative(node->lowering, node->derivative,
                                                            result.tensor, result.accumulate));
    if (train_target_of(node, 2).tensor < 0)
        return FERRY_OK;
    train_layer layer;
    FERRY_TRY(train_layer_describe(node, &layer));
    layer.output = layer.result.tensor = FERRY_NO_TENSOR;
    return add_steps(node, layer);
}
