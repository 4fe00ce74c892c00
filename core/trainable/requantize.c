/* Each operator that training made float remembers the file's operator, which says what type each
 * of its tensors had. It gets those types back, with new scales, and QUANTIZE and DEQUANTIZE are
 * put wherever a tensor is then not what its reader wants. Frozen weights are the file's own. */
#include "trainable/requantize.h"

#include "graph/elements.h"
#include "graph/movement.h"
#include "trainable/preparation.h"

#include <math.h>

typedef struct tensor_state {
    value_range range;
    int32_t readers;
    int32_t unpacks;   /* the tensor that a DEQUANTIZE or DENSIFY makes it from; or itself */
    int32_t converted; /* the last one made from it for a reader; or itself */
    bool is_imposed;   /* its range is that of the operator which joins it with others */
    bool is_restored;  /* it was float while training */
    const ferry_tensor *as_output; /* the file's, if it is an output */
} tensor_state;

typedef struct restoration {
    ferry_builder *builder;
    const ferry_graph *file, *trained;
    tensor_state *tensors;
} restoration;

static const model_operator *operator_at(const ferry_graph *graph, int32_t index) {
    return (const model_operator *)graph->operators[index];
}

static const ferry_graph *file_graph(const trainable_model *trainable) {
    return trainable->model->parent->graphs[trainable->subgraph];
}

static const ferry_tensor *file_output(const ferry_graph *file, const model_operator *op,
                                       int32_t position) {
    return file->tensors[op->was->outputs[op->is_adapter ? 0 : position]];
}

/* A part of an adapter, or what stands for a new head's old activation. Its inputs are not those of
 * the file's operator, so they take the type of that one's output. */
static bool is_added(const model_operator *op) {
    return op->is_adapter || op->op.type != op->was->type;
}

static bool is_integer_operator(const ferry_graph *file, const model_operator *op) {
    for (int32_t i = 0; op->was && i < op->was->input_count; i++) {
        int32_t id = op->was->inputs[i];
        if (id != FERRY_NO_TENSOR && !file->tensors[id]->data &&
            tensor_has_scales(file->tensors[id]))
            return true;
    }
    return op->was && op->was->output_count && tensor_has_scales(file_output(file, op, 0));
}

bool graph_lost_quantization(const ferry_graph *graph) {
    for (int32_t i = 0; i < graph->operator_count; i++)
        if (operator_at(graph, i)->was)
            return true;
    return false;
}

bool has_lost_quantization(const trainable_model *trainable) {
    for (int32_t i = 0; i < trainable->model->graph_count; i++)
        if (graph_lost_quantization(trainable->model->graphs[i]))
            return !fits_base_model(trainable);
    return false;
}

bool list_calibrated(const trainable_model *trainable, pool *memory, id_list *tensors) {
    const ferry_graph *graph = trainable->model->graphs[trainable->subgraph];
    const ferry_graph *file = file_graph(trainable);
    enum { WANTED = 1, CONSTANT = 2 };
    uint8_t *marks = POOL_NEW(memory, uint8_t, graph->tensor_count);
    for (int32_t i = 0; marks && i < graph->operator_count; i++) {
        const ferry_operator *op = graph->operators[i];
        if (op->type == FERRY_OP_DEQUANTIZE && graph->tensors[op->inputs[0]]->data)
            marks[op->outputs[0]] = CONSTANT;
        if (!is_integer_operator(file, operator_at(graph, i)))
            continue;
        for (int32_t k = 0; k < op->input_count; k++)
            if (op->inputs[k] != FERRY_NO_TENSOR)
                marks[op->inputs[k]] |= WANTED;
        for (int32_t k = 0; k < op->output_count; k++)
            marks[op->outputs[k]] |= WANTED;
    }
    for (int32_t i = 0; marks && i < graph->output_count; i++)
        if (tensor_has_scales(file->tensors[file->outputs[i]]))
            marks[graph->outputs[i]] |= WANTED;
    *tensors = (id_list){0};
    bool ok = marks;
    for (int32_t id = 0; ok && id < graph->tensor_count; id++)
        if (marks[id] == WANTED && !graph->tensors[id]->data &&
            graph->tensors[id]->type == FERRY_FLOAT32)
            ok = LIST_PUSH(memory, *tensors, id);
    return ok;
}

/* ---- Which tensors share a scale ---- */

/* LiteRT's kernels for these need the scale of their output at that input. */
static bool shares_scale(const restoration *r, const ferry_operator *op, int32_t position) {
    if (op->inputs[position] == FERRY_NO_TENSOR ||
        r->trained->tensors[op->inputs[position]]->type != FERRY_FLOAT32)
        return false;
    switch (op->type) {
    case FERRY_OP_AVERAGE_POOL_2D:
    case FERRY_OP_MAX_POOL_2D:
    case FERRY_OP_REDUCE_MAX:
    case FERRY_OP_REDUCE_MIN:
    case FERRY_OP_MAXIMUM:
    case FERRY_OP_MINIMUM:
    case FERRY_OP_PAD:
    case FERRY_OP_PADV2:
    case FERRY_OP_MIRROR_PAD:
    case FERRY_OP_RESIZE_BILINEAR:
    case FERRY_OP_SPACE_TO_BATCH_ND:
    case FERRY_OP_BATCH_TO_SPACE_ND:
    case FERRY_OP_SELECT:
    case FERRY_OP_SELECT_V2:
    case FERRY_OP_SCATTER_ND:
    case FERRY_OP_DYNAMIC_UPDATE_SLICE:
    case FERRY_OP_TOPK_V2:
    case FERRY_OP_FILL:
        return true;
    default:
        return operator_moves_input(op->type, position);
    }
}

static int32_t count_sharing(const restoration *r, const ferry_operator *op, int32_t *last) {
    int32_t count = 0;
    for (int32_t i = 0; i < op->input_count; i++)
        if (shares_scale(r, op, i))
            *last = i, count++;
    return count;
}

static bool has_fixed_scale(ferry_operator_type type) {
    return type == FERRY_OP_SOFTMAX || type == FERRY_OP_LOG_SOFTMAX || type == FERRY_OP_LOGISTIC ||
           type == FERRY_OP_TANH || type == FERRY_OP_L2_NORMALIZATION;
}

/* What is only joined with others is made on their grid, and so rounded once. */
static void impose_ranges(restoration *r) {
    for (int32_t i = r->trained->operator_count; i-- > 0;) {
        const ferry_operator *op = r->trained->operators[i];
        int32_t count = op->output_count == 1 ? count_sharing(r, op, &(int32_t){0}) : 0;
        if (!count || !is_integer_operator(r->file, operator_at(r->trained, i)) ||
            (count == 1 && !r->tensors[op->outputs[0]].is_imposed))
            continue;
        for (int32_t k = 0; k < op->input_count; k++)
            if (shares_scale(r, op, k) && r->tensors[op->inputs[k]].readers == 1) {
                r->tensors[op->inputs[k]].range = r->tensors[op->outputs[0]].range;
                r->tensors[op->inputs[k]].is_imposed = true;
            }
    }
}

/* An app may have an output's scale written into it, so the old one stays while it fits. */
static ferry_quantization own_grid(restoration *r, int32_t id, ferry_type type) {
    const value_range range = r->tensors[id].range;
    const ferry_tensor *old = r->tensors[id].as_output;
    if (old && old->type == type && old->quantization.count == 1) {
        const value_range held = range_of_grid(old);
        if (held.low <= range.low && range.high <= held.high &&
            held.high - held.low <= 2 * (range.high - range.low))
            return old->quantization;
    }
    return grid_for_range(r->builder, type, range);
}

/* ---- Conversions ---- */

static bool is_as_wanted(const ferry_tensor *tensor, ferry_type type,
                         const ferry_quantization *grid) {
    const ferry_quantization *own = &tensor->quantization;
    return tensor->type == type &&
           (!grid || (own->count == 1 && grid->count == 1 && own->scales[0] == grid->scales[0] &&
                      own->zero_points[0] == grid->zero_points[0]));
}

static int32_t add_conversion(restoration *r, int32_t id, ferry_type type,
                              ferry_quantization grid) {
    const ferry_tensor *from = ferry_builder_get(r->builder, id);
    if (!builder_ok(r->builder))
        return FERRY_NO_TENSOR;
    const ferry_tensor made = {
        .name = pool_format(&r->builder->model->memory, "%s_%s", from->name, ferry_type_name(type)),
        .type = type,
        .shape = from->shape,
        .open_axes = from->open_axes,
        .quantization = grid};
    builder_had_memory(r->builder, made.name);
    const int32_t result = builder_adopt_tensor(r->builder, &made);
    ferry_builder_operator(
        r->builder,
        &(ferry_operator){.size = sizeof(ferry_operator),
                          .type = type == FERRY_FLOAT32 ? FERRY_OP_DEQUANTIZE : FERRY_OP_QUANTIZE,
                          .input_count = 1,
                          .output_count = 1,
                          .inputs = &id,
                          .outputs = &result});
    return result;
}

/* An activation in that type, and on that grid unless it is NULL. */
static int32_t activation_as(restoration *r, int32_t id, ferry_type type,
                             const ferry_quantization *grid) {
    const int32_t source = r->tensors[id].unpacks;
    id = type != FERRY_FLOAT32 && tensor_has_scales(r->trained->tensors[source]) ? source : id;
    tensor_state *state = &r->tensors[id];
    const ferry_tensor *tensor = ferry_builder_get(r->builder, id);
    if (!builder_ok(r->builder) || is_as_wanted(tensor, type, grid))
        return id;
    if (is_as_wanted(ferry_builder_get(r->builder, state->converted), type, grid))
        return state->converted;
    ferry_quantization chosen = grid ? *grid : (ferry_quantization){0};
    if (!grid && type != FERRY_FLOAT32)
        chosen = tensor_has_scales(tensor) ? grid_for_range(r->builder, type, range_of_grid(tensor))
                                           : own_grid(r, id, type);
    return state->converted = add_conversion(r, id, type, chosen);
}

/* ---- Constants ---- */

static const ferry_tensor *constant_behind(const restoration *r, int32_t id) {
    const ferry_tensor *source = ferry_builder_get(r->builder, r->tensors[id].unpacks);
    return source->data ? source : NULL;
}

static bool is_trained(const restoration *r, int32_t id) {
    return r->builder->graph->tensors.items[id]->origin.new_values;
}

static ferry_tensor as_reals(restoration *r, const ferry_tensor *constant) {
    ferry_tensor real = {.name = constant->name, .shape = constant->shape, .data = constant->data};
    if (constant->type == FERRY_FLOAT32)
        return real;
    float *values = BUILDER_NEW(r->builder, float, ferry_tensor_elements(constant));
    if (values)
        elements_to_reals(constant, constant->data, 0, ferry_tensor_elements(constant), values);
    real.data = values;
    return real;
}

static bool has_zero_points(const ferry_tensor *tensor) {
    for (int32_t i = 0; i < tensor->quantization.count; i++)
        if (tensor->quantization.zero_points[i])
            return true;
    return tensor->type == FERRY_UINT8;
}

static const ferry_tensor *float_bias(const restoration *r, const ferry_operator *op) {
    int32_t id = bias_position(op) ? ferry_operator_input(op, bias_position(op)) : FERRY_NO_TENSOR;
    const ferry_tensor *bias = id == FERRY_NO_TENSOR ? NULL : ferry_builder_get(r->builder, id);
    return bias && bias->data && bias->type == FERRY_FLOAT32 ? bias : NULL;
}

static const ferry_tensor *data_of_layer(const restoration *r, const ferry_operator *op) {
    return ferry_builder_get(r->builder, op->inputs[op->type == FERRY_OP_TRANSPOSE_CONV ? 2 : 0]);
}

/* A bias counts in steps of the input's scale times the filter's, and must fit 32 bits. */
static const float *scales_for_bias(restoration *r, const ferry_operator *op, int32_t channels) {
    const ferry_tensor *bias = float_bias(r, op), *input = data_of_layer(r, op);
    if (!bias || !tensor_has_scales(input) || ferry_tensor_elements(bias) != (size_t)channels)
        return NULL;
    float *least = BUILDER_NEW(r->builder, float, channels);
    for (int32_t i = 0; least && i < channels; i++)
        least[i] = fabsf(((const float *)bias->data)[i]) / input->quantization.scales[0] / 0x1p29F;
    return least;
}

/* Converters give a dead channel a bias of 2^30 steps, which a finer input makes overflow. */
static bool outgrows_filter(restoration *r, const model_operator *op, const ferry_tensor *filter) {
    const int32_t channels = filter->shape.dims[filter_output_axis(&op->op)];
    const int32_t bias = ferry_operator_input(op->was, bias_position(op->was));
    const float *least = scales_for_bias(r, &op->op, channels);
    const ferry_quantization *grid = &filter->quantization;
    if (!least || !grid->count || bias < 0 || r->file->tensors[bias]->type != FERRY_INT32)
        return false;
    for (int32_t i = 0; i < channels; i++)
        if (least[i] > 3.5F * grid->scales[i % grid->count])
            return true;
    return false;
}

static int32_t restore_constant(restoration *r, const model_operator *op, int32_t position) {
    const int32_t id = op->op.inputs[position];
    const bool is_filter = position == 1 && bias_position(&op->op);
    const int32_t old = ferry_operator_input(op->was, position);
    const ferry_tensor *like = old == FERRY_NO_TENSOR ? NULL : constant_behind(r, old);
    if (is_added(op) && !is_filter)
        like = file_output(r->file, op, 0);
    if (!like || !tensor_has_scales(like))
        return id;
    const ferry_tensor *real = ferry_builder_get(r->builder, id);
    /* A new head has new constants for its classes, also frozen ones. */
    const bool is_same =
        !is_added(op) && !is_trained(r, id) && ferry_shape_equal(&real->shape, &like->shape);
    if (is_same && !(is_filter && outgrows_filter(r, op, like)))
        return old;
    const ferry_tensor values = as_reals(r, is_same ? like : real);
    ferry_tensor form = *like;
    if (op->is_adapter && is_filter && ferry_type_bits(form.type) < 8)
        form.type = FERRY_INT8;
    rounding how = {&form, !has_zero_points(like) && (is_filter || like->type == FERRY_INT16 ||
                                                      !is_integer_operator(r->file, op))};
    if (is_filter) {
        how.is_filter = true;
        how.channel_axis = filter_output_axis(&op->op);
        how.least_scales = scales_for_bias(r, &op->op, real->shape.dims[how.channel_axis]);
    }
    /* Layers that share a filter still do, unless their biases may need other scales. */
    tensor_state *state = &r->tensors[id];
    if (state->converted != id && !how.least_scales &&
        (!r->file->tensors[old]->data) == !ferry_builder_get(r->builder, state->converted)->data)
        return state->converted;
    int32_t made = add_quantized(r->builder, &values, how);
    if (!is_added(op) && r->file->tensors[old]->type == FERRY_FLOAT32)
        made = add_conversion(r, made, FERRY_FLOAT32, (ferry_quantization){0});
    return state->converted = made;
}

static int32_t restore_bias(restoration *r, const ferry_operator *op, const ferry_operator *was) {
    const ferry_tensor *bias = float_bias(r, op), *input = data_of_layer(r, op);
    const ferry_quantization *filter = &ferry_builder_get(r->builder, op->inputs[1])->quantization;
    float *scales = BUILDER_NEW(r->builder, float, filter->count);
    const int32_t *zero_points = BUILDER_NEW(r->builder, int32_t, filter->count);
    if (!bias || !tensor_has_scales(input) || !filter->count || !scales || !zero_points)
        return op->inputs[bias_position(op)];
    for (int32_t i = 0; i < filter->count; i++)
        scales[i] = input->quantization.scales[0] * filter->scales[i];
    const int32_t old = ferry_operator_input(was, bias_position(was));
    const ferry_type type = old != FERRY_NO_TENSOR       ? r->file->tensors[old]->type
                            : input->type == FERRY_INT16 ? FERRY_INT64
                                                         : FERRY_INT32;
    ferry_tensor flat = *bias;
    flat.shape = FERRY_SHAPE((int32_t)ferry_tensor_elements(bias));
    return add_rounded(r->builder, &flat, type,
                       (ferry_quantization){filter->count, 0, scales, zero_points});
}

/* ---- Operators ---- */

static void set_input(restoration *r, model_operator *op, int32_t position, int32_t id) {
    if (builder_ok(r->builder) && id != op->op.inputs[position])
        builder_set_input(r->builder, op, position, id);
}

static void keep_float_inputs(restoration *r, model_operator *op) {
    for (int32_t i = 0; i < op->op.input_count; i++)
        if (op->op.inputs[i] != FERRY_NO_TENSOR && r->tensors[op->op.inputs[i]].is_restored)
            set_input(r, op, i, activation_as(r, op->op.inputs[i], FERRY_FLOAT32, NULL));
}

/* `grid`, unless NULL, is for the inputs that share the output's scale. */
static void restore_activations(restoration *r, model_operator *op, const ferry_operator *trained,
                                const ferry_quantization *grid) {
    for (int32_t i = 0; builder_ok(r->builder) && i < trained->input_count; i++) {
        const int32_t id = trained->inputs[i], old = ferry_operator_input(op->was, i);
        if (id == FERRY_NO_TENSOR || r->trained->tensors[id]->type != FERRY_FLOAT32)
            continue;
        const ferry_tensor *constant = constant_behind(r, id);
        const ferry_quantization *wanted = shares_scale(r, trained, i) ? grid : NULL;
        const ferry_tensor *like = is_added(op) || old == FERRY_NO_TENSOR
                                       ? file_output(r->file, op, 0)
                                       : r->file->tensors[old];
        const ferry_type type = tensor_has_scales(like) ? like->type : FERRY_FLOAT32;
        if (!constant) {
            set_input(r, op, i, activation_as(r, id, type, wanted));
        } else if (wanted) {
            const ferry_tensor real = as_reals(r, constant);
            set_input(r, op, i, add_rounded(r->builder, &real, type, *wanted));
        }
    }
}

static void restore_constants(restoration *r, model_operator *op, const ferry_operator *trained) {
    for (int32_t i = 0; builder_ok(r->builder) && i < trained->input_count; i++) {
        const int32_t id = trained->inputs[i];
        if (id == FERRY_NO_TENSOR || id != op->op.inputs[i] || !constant_behind(r, id) ||
            r->trained->tensors[id]->type != FERRY_FLOAT32)
            continue;
        bool is_bias = i > 0 && i == bias_position(trained);
        set_input(r, op, i,
                  is_bias ? restore_bias(r, &op->op, op->was) : restore_constant(r, op, i));
    }
}

static void restore_operator(restoration *r, model_operator *op, const ferry_operator *trained) {
    int32_t shared = 0;
    const ferry_tensor *first = file_output(r->file, op, 0);
    const int32_t sharing = tensor_has_scales(first) ? count_sharing(r, trained, &shared) : 0;
    ferry_quantization grid = {0};
    if (sharing > 1)
        grid = own_grid(r, trained->outputs[0], first->type);
    restore_activations(r, op, trained, sharing > 1 ? &grid : NULL);
    restore_constants(r, op, trained);
    if (builder_ok(r->builder) && sharing == 1)
        grid = ferry_builder_get(r->builder, op->op.inputs[shared])->quantization;
    for (int32_t i = 0; builder_ok(r->builder) && i < trained->output_count; i++) {
        const ferry_tensor *like = file_output(r->file, op, i);
        if (!tensor_has_scales(like))
            continue;
        ferry_tensor *output = builder_change_tensor(r->builder, trained->outputs[i]);
        output->type = like->type;
        output->quantization = has_fixed_scale(trained->type) ? like->quantization
                               : grid.count == 1              ? grid
                                                 : own_grid(r, trained->outputs[i], like->type);
        r->tensors[trained->outputs[i]].is_restored = true;
    }
    op->op.params.asymmetric_inputs = !is_added(op) && op->was->params.asymmetric_inputs;
    op->origin.table = 0;
}

static void restore_outputs(restoration *r) {
    const id_list *outputs = &r->builder->graph->outputs;
    for (int32_t i = 0; builder_ok(r->builder) && i < outputs->count; i++) {
        const ferry_tensor *old = r->file->tensors[r->file->outputs[i]];
        const int32_t id = outputs->items[i];
        if (r->trained->tensors[id]->type != FERRY_FLOAT32 || r->trained->tensors[id]->data)
            continue;
        outputs->items[i] =
            activation_as(r, id, tensor_has_scales(old) ? old->type : FERRY_FLOAT32, NULL);
        if (builder_ok(r->builder) && outputs->items[i] != id) {
            const char *other = ferry_builder_get(r->builder, outputs->items[i])->name;
            ferry_builder_rename(r->builder, outputs->items[i], old->name);
            ferry_builder_rename(r->builder, id, other);
        }
    }
}

static void take_stock(restoration *r, const value_range *ranges) {
    const ferry_graph *graph = r->trained;
    for (int32_t id = 0; id < graph->tensor_count; id++)
        r->tensors[id] =
            (tensor_state){ranges ? ranges[id] : (value_range){0}, .unpacks = id, .converted = id};
    for (int32_t i = 0; i < graph->operator_count; i++) {
        const ferry_operator *op = graph->operators[i];
        for (int32_t k = 0; k < op->input_count; k++)
            if (op->inputs[k] != FERRY_NO_TENSOR)
                r->tensors[op->inputs[k]].readers++;
        if (op->type == FERRY_OP_DEQUANTIZE || op->type == FERRY_OP_DENSIFY)
            r->tensors[op->outputs[0]].unpacks = r->tensors[op->inputs[0]].unpacks;
    }
    for (int32_t i = 0; i < graph->output_count; i++) {
        r->tensors[graph->outputs[i]].readers++;
        r->tensors[graph->outputs[i]].as_output = r->file->tensors[r->file->outputs[i]];
    }
}

void requantize(ferry_builder *builder, const trainable_model *trainable,
                const value_range *ranges) {
    restoration r = {builder, trainable->model->parent->graphs[builder->subgraph],
                     trainable->model->graphs[builder->subgraph]};
    r.tensors =
        builder_ok(builder) ? BUILDER_NEW(builder, tensor_state, r.trained->tensor_count) : NULL;
    if (!r.tensors)
        return;
    take_stock(&r, ranges);
    impose_ranges(&r);
    graph_draft *draft = builder->graph;
    model_operator **operators = draft->operators.items;
    draft->operators = (__typeof__(draft->operators)){0};
    for (int32_t i = 0; builder_ok(builder) && i < r.trained->operator_count; i++) {
        if (operators[i]->was && operators[i]->op.output_count > 0)
            restore_operator(&r, operators[i], r.trained->operators[i]);
        else
            keep_float_inputs(&r, operators[i]);
        BUILDER_PUSH(builder, draft->operators, operators[i]);
    }
    restore_outputs(&r);
}
