/* Rewrites the operators in order. Those that no weight affects stay as they are, quantised or
 * not. The others read float weights directly, and compute in float. */
#include "graph/elements.h"
#include "graph/grouped_weights.h"
#include "graph/operator_table.h"
#include "trainable/preparation.h"

#include <math.h>

static float *real_values(preparation *p, const ferry_tensor *tensor) {
    size_t count = ferry_tensor_elements(tensor);
    float *values = BUILDER_NEW(p->builder, float, count);
    if (values)
        elements_to_reals(tensor, tensor->data, 0, count, values);
    return values;
}

static int32_t float_constant(preparation *p, int32_t source) {
    const ferry_tensor *tensor = p->graph->tensors[source];
    tensor_note *note = &p->tensors[source];
    if (note->as_float != FERRY_NO_TENSOR)
        return note->as_float;
    note->as_float =
        tensor->type == FERRY_FLOAT32
            ? source
            : add_float_constant(p, tensor->name, tensor->shape, real_values(p, tensor));
    if (note->is_picked)
        add_weight(p, note->as_float);
    return note->as_float;
}

/* What becomes float32 after a trained layer. */
static bool is_narrow(const ferry_tensor *tensor) {
    return tensor_has_scales(tensor) || type_is_half(tensor->type);
}

static int32_t float_activation(preparation *p, int32_t id) {
    tensor_note *note = &p->tensors[id];
    if (note->as_float != FERRY_NO_TENSOR)
        return note->as_float;
    const ferry_tensor *tensor = p->graph->tensors[id];
    ferry_tensor real = {.name = pool_format(&p->builder->model->memory, "%s_float", tensor->name),
                         .shape = tensor->shape,
                         .open_axes = tensor->open_axes};
    builder_had_memory(p->builder, real.name);
    note->as_float = builder_adopt_tensor(p->builder, &real);
    ferry_builder_operator(p->builder, &(ferry_operator){.size = sizeof(ferry_operator),
                                                         .type = tensor->type == FERRY_BFLOAT16
                                                                     ? FERRY_OP_CAST
                                                                     : FERRY_OP_DEQUANTIZE,
                                                         .input_count = 1,
                                                         .output_count = 1,
                                                         .inputs = &id,
                                                         .outputs = &note->as_float});
    return note->as_float;
}

/* An integer bias counts in steps of the input's scale times the filter's. */
static void scale_bias(const preparation *p, const ferry_operator *op, float *values,
                       size_t count) {
    const ferry_quantization *input =
        &p->graph->tensors[op->inputs[operator_find(op->type)->data_input]]->quantization;
    const ferry_quantization *filter = &p->graph->tensors[op->inputs[1]]->quantization;
    for (size_t i = 0; input->count && filter->count && i < count; i++)
        values[i] *= input->scales[0] * filter->scales[i % (size_t)filter->count];
}

static int32_t own_bias(preparation *p, const ferry_operator *op) {
    int32_t id = ferry_operator_input(op, bias_position(op));
    int32_t source = input_source(p, op, bias_position(op));
    const ferry_tensor *filter = p->graph->tensors[op->inputs[1]];
    const ferry_tensor *old = source == FERRY_NO_TENSOR ? NULL : p->graph->tensors[source];
    if (old && id == source && old->type == FERRY_FLOAT32 && p->tensors[id].readers == 1)
        return id;
    ferry_shape shape = old ? old->shape : FERRY_SHAPE(filter->shape.dims[filter_output_axis(op)]);
    float *values = old ? real_values(p, old) : BUILDER_NEW(p->builder, float, shape.dims[0]);
    if (old && values && tensor_kind(old) == KIND_INTEGER)
        scale_bias(p, op, values, ferry_shape_elements(&shape));
    const char *name = old && p->tensors[id].readers == 1
                           ? old->name
                           : pool_format(&p->builder->model->memory, "%s/bias",
                                         p->graph->tensors[op->outputs[0]]->name);
    return add_float_constant(p, name, shape, values);
}

static int32_t trained_bias(preparation *p, const ferry_operator *op) {
    for (int32_t i = 0; i < op->index; i++)
        if (p->operators[i].trains_bias && is_same_layer(p, i, op->index))
            return p->operators[i].bias;
    p->operators[op->index].bias = own_bias(p, op);
    add_weight(p, p->operators[op->index].bias);
    return p->operators[op->index].bias;
}

static bool trains_copy(const preparation *p, const ferry_operator *op, int32_t position) {
    return position < NOTED_INPUTS && p->operators[op->index].inputs[position].is_picked;
}

static int32_t add_copy(preparation *p, int32_t source, int32_t number) {
    const ferry_tensor *old = p->graph->tensors[source];
    const char *name = pool_format(&p->builder->model->memory, "%s/%d", old->name, number);
    int32_t copy = add_float_constant(p, name, old->shape, real_values(p, old));
    add_weight(p, copy);
    return copy;
}

static int32_t own_copy(preparation *p, const ferry_operator *op, int32_t position) {
    input_note *use = &p->operators[op->index].inputs[position];
    int32_t source = input_source(p, op, position);
    for (const input_note *made = p->tensors[source].copies; made; made = made->next_copy)
        if (made->tie == use->tie)
            return made->copy;
    use->copy = add_copy(p, source, op->index);
    if (use->tie != TIED_TO_NONE) {
        use->next_copy = p->tensors[source].copies;
        p->tensors[source].copies = use;
    }
    return use->copy;
}

/* Large frozen weights stay as they are stored, behind a DEQUANTIZE unless they need none. */
static int32_t frozen_weights(preparation *p, int32_t id) {
    const ferry_tensor *weights = p->graph->tensors[id];
    if (ferry_tensor_elements(weights) < FEWEST_NARROW_WEIGHTS)
        return float_constant(p, id);
    return weights->blocks && !weights->blocks->zero_points ? id : float_activation(p, id);
}

/* A large dynamic-range layer whose filter is frozen goes on multiplying integers. */
static bool stays_dynamic_range(preparation *p, const ferry_operator *op) {
    if (op->type != FERRY_OP_FULLY_CONNECTED || op->input_count < 2 || op->inputs[0] < 0 ||
        op->inputs[1] < 0 || trains_copy(p, op, 1) || p->tensors[op->inputs[1]].is_picked)
        return false;
    const ferry_tensor *filter = p->graph->tensors[op->inputs[1]];
    bool meet = false;
    if (p->graph->tensors[op->inputs[0]]->type == FERRY_FLOAT32 && filter->data &&
        !weights_meet_groups(p->graph, filter, &p->builder->model->memory, &p->layer_weights,
                             &meet))
        builder_had_memory(p->builder, false);
    return meet;
}

static int32_t float_input(preparation *p, const ferry_operator *op, int32_t position) {
    const operator_note *note = &p->operators[op->index];
    int32_t id = ferry_operator_input(op, position);
    int32_t source = input_source(p, op, position);
    if (note->is_layer && position == bias_position(op) &&
        (note->trains_bias ||
         (source != FERRY_NO_TENSOR && p->graph->tensors[id]->type != FERRY_FLOAT32)))
        return note->trains_bias ? trained_bias(p, op) : own_bias(p, op);
    if (id == FERRY_NO_TENSOR || (position == 1 && stays_dynamic_range(p, op)))
        return id;
    if (trains_copy(p, op, position))
        return own_copy(p, op, position);
    if (source != FERRY_NO_TENSOR && p->tensors[source].is_picked)
        return float_constant(p, source);
    if (note->trains_inside && is_cell_weight(p, op, position))
        return add_copy(p, source, op->index * 100 + position);
    if (source != FERRY_NO_TENSOR && is_narrow(p->graph->tensors[id]))
        return source == id ? frozen_weights(p, id) : float_constant(p, source);
    if (p->tensors[id].is_affected)
        return p->tensors[id].as_float;
    return is_narrow(p->graph->tensors[id]) ? float_activation(p, id) : id;
}

static bool is_affected(const preparation *p, const ferry_operator *op) {
    if (op->output_count == 1 && p->tensors[op->outputs[0]].source != FERRY_NO_TENSOR)
        return false;
    const operator_note *note = &p->operators[op->index];
    bool affected = note->trains_bias || note->adapter || note->trains_inside;
    for (int32_t i = 0; i < op->input_count && !affected; i++) {
        int32_t source = input_source(p, op, i);
        affected = source != FERRY_NO_TENSOR
                       ? p->tensors[source].is_picked || trains_copy(p, op, i)
                       : op->inputs[i] != FERRY_NO_TENSOR && p->tensors[op->inputs[i]].is_affected;
    }
    return affected;
}

static bool touches_narrow(const preparation *p, const ferry_operator *op) {
    bool touches = false;
    for (int32_t i = 0; i < op->input_count; i++)
        touches |= op->inputs[i] != FERRY_NO_TENSOR && is_narrow(p->graph->tensors[op->inputs[i]]);
    for (int32_t i = 0; i < op->output_count; i++)
        touches |= is_narrow(p->graph->tensors[op->outputs[i]]);
    return touches;
}

/* Also through the DEQUANTIZE of weights. */
static bool touches_scales(const preparation *p, const ferry_operator *op) {
    bool touches = false;
    for (int32_t i = 0; i < op->input_count; i++) {
        int32_t source = input_source(p, op, i), id = source < 0 ? op->inputs[i] : source;
        touches |= id != FERRY_NO_TENSOR && tensor_has_scales(p->graph->tensors[id]);
    }
    for (int32_t i = 0; i < op->output_count; i++)
        touches |= tensor_has_scales(p->graph->tensors[op->outputs[i]]);
    return touches;
}

static void attach_adapter(preparation *p, const model_operator *layer, const adapter *taken) {
    const graph_draft *draft = p->builder->graph;
    const int32_t first = draft->operators.count;
    bool is_integer = tensor_has_scales(p->graph->tensors[layer->op.outputs[0]]);
    adapter_attach(p->builder, p->adapters.constants[taken - p->adapters.items], taken->scale);
    for (int32_t i = first; is_integer && i < draft->operators.count; i++) {
        model_operator *part = draft->operators.items[i];
        part->is_adapter =
            ferry_builder_get(p->builder, part->op.outputs[0])->type == FERRY_FLOAT32;
        part->was = part->is_adapter ? layer->was : NULL;
    }
}

static bool has_float_form(const preparation *p, const ferry_operator *op) {
    const operator_info *info = operator_find(op->type);
    if (p->operators[op->index].can_unroll && is_recurrent(op->type))
        return true;
    for (int32_t i = 0; i < op->input_count; i++)
        if (op->inputs[i] != FERRY_NO_TENSOR && p->graph->tensors[op->inputs[i]]->is_variable)
            return false;
    /* A CAST ignores scales. */
    if (op->type == FERRY_OP_CAST)
        return op->input_count == 1 && op->output_count == 1 && op->inputs[0] != FERRY_NO_TENSOR &&
               !tensor_has_scales(p->graph->tensors[op->inputs[0]]) &&
               !tensor_has_scales(p->graph->tensors[op->outputs[0]]);
    return info && info->shape_rule && op->type != FERRY_OP_BITCAST;
}

/* Converters drop a ReLU where the output's range does the same. */
static void restore_activation(const preparation *p, ferry_operator *op) {
    const ferry_tensor *output = p->graph->tensors[op->outputs[0]];
    integer_range range = type_range(output->type);
    bool can_fuse = bias_position(op) || op->type == FERRY_OP_ADD;
    if (!can_fuse || op->index >= p->last_layer || op->params.activation != FERRY_ACTIVATION_NONE ||
        !tensor_has_scales(output) || output->quantization.zero_points[0] != range.low)
        return;
    float top = output->quantization.scales[0] * (float)(range.high - range.low);
    op->params.activation = fabsf(top - 6) < 0.01F ? FERRY_ACTIVATION_RELU6 : FERRY_ACTIVATION_RELU;
}

static void make_outputs_float(preparation *p, const ferry_operator *op) {
    const operator_info *info = operator_find(op->type);
    for (int32_t i = 0; i < op->output_count; i++) {
        int32_t id = op->outputs[i];
        p->tensors[id].is_affected = !(info && (info->traits & OPERATOR_SHAPE_ONLY));
        p->tensors[id].as_float = id;
        ferry_tensor *output =
            is_narrow(p->graph->tensors[id]) ? builder_change_tensor(p->builder, id) : NULL;
        if (output) {
            output->type = FERRY_FLOAT32;
            output->quantization = (ferry_quantization){0};
        }
    }
}

static ferry_status rewrite_operator(preparation *p, model_operator *edited) {
    const ferry_operator *op = p->graph->operators[edited->op.index];
    bool was_narrow = touches_narrow(p, op);
    if (was_narrow && !has_float_form(p, op)) {
        error_write(
            p->error, FERRY_UNSUPPORTED,
            "it follows a trained layer, but is quantised or 16-bit, and cannot become float32");
        error_name_operator(p->error, op, p->graph->tensors);
        return FERRY_UNSUPPORTED;
    }
    bool only_rescales = op->type == FERRY_OP_QUANTIZE || op->type == FERRY_OP_DEQUANTIZE;
    if (was_narrow && only_rescales && op->input_count == 1 && op->output_count == 1) {
        int32_t input = float_input(p, op, 0);
        p->tensors[op->outputs[0]].is_affected = true;
        p->tensors[op->outputs[0]].as_float = input;
        return p->error->status;
    }
    int32_t count = p->operators[op->index].trains_bias ? bias_position(op) + 1 : op->input_count;
    for (int32_t i = 0; i < count && builder_ok(p->builder); i++) {
        int32_t input = float_input(p, op, i);
        if (input != ferry_operator_input(op, i))
            builder_set_input(p->builder, edited, i, input);
    }
    make_outputs_float(p, op);
    if (was_narrow && op->output_count > 0) {
        restore_activation(p, &edited->op);
        edited->op.params.asymmetric_inputs &= stays_dynamic_range(p, op);
        if (type_is_half(op->params.out_type))
            edited->op.params.out_type = FERRY_FLOAT32;
        edited->origin.table = 0;
    }
    BUILDER_PUSH(p->builder, p->builder->graph->operators, edited);
    edited->was = touches_scales(p, op) ? op : NULL;
    if (p->operators[op->index].adapter)
        attach_adapter(p, edited, p->operators[op->index].adapter);
    return p->error->status;
}

ferry_status make_trainable(preparation *p) {
    graph_draft *draft = p->builder->graph;
    model_operator **operators = draft->operators.items;
    draft->operators = (__typeof__(draft->operators)){0};
    for (int32_t i = 0; i < p->graph->operator_count; i++) {
        if (is_affected(p, p->graph->operators[i]))
            FERRY_TRY(rewrite_operator(p, operators[i]));
        else
            BUILDER_PUSH(p->builder, draft->operators, operators[i]);
    }
    for (int32_t i = 0; i < draft->outputs.count; i++) {
        int32_t id = draft->outputs.items[i];
        if (p->tensors[id].is_affected && p->tensors[id].as_float != id) {
            draft->outputs.items[i] = p->tensors[id].as_float;
            ferry_builder_rename(p->builder, draft->outputs.items[i], p->graph->tensors[id]->name);
        }
    }
    return p->error->status;
}
