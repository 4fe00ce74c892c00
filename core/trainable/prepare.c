#include "trainable/prepare.h"

#include "graph/operator_table.h"
#include "trainable/preparation.h"
#include "trainable/values.h"

int32_t bias_position(const ferry_operator *op) {
    if (op->type == FERRY_OP_TRANSPOSE_CONV || op->type == FERRY_OP_CONV_3D_TRANSPOSE)
        return 3;
    bool is_layer = op->type == FERRY_OP_CONV_2D || op->type == FERRY_OP_DEPTHWISE_CONV_2D ||
                    op->type == FERRY_OP_CONV_3D || op->type == FERRY_OP_FULLY_CONNECTED;
    return is_layer ? 2 : 0;
}

int32_t input_source(const preparation *p, const ferry_operator *op, int32_t position) {
    int32_t id = ferry_operator_input(op, position);
    return id == FERRY_NO_TENSOR || id >= p->graph->tensor_count ? FERRY_NO_TENSOR
                                                                 : p->tensors[id].source;
}

int32_t filter_output_axis(const ferry_operator *op) {
    if (op->type == FERRY_OP_CONV_3D)
        return 4;
    return op->type == FERRY_OP_DEPTHWISE_CONV_2D || op->type == FERRY_OP_CONV_3D_TRANSPOSE ? 3 : 0;
}

/* Converters also merge the equal biases of separate layers, such as zeros. */
bool is_same_layer(const preparation *p, int32_t first, int32_t second) {
    const ferry_operator *a = p->graph->operators[first], *b = p->graph->operators[second];
    if (p->as_version_1 || !p->operators[first].is_layer || !p->operators[second].is_layer ||
        a->type != b->type || input_source(p, a, 1) != input_source(p, b, 1))
        return false;
    int32_t bias = input_source(p, a, bias_position(a));
    return bias != FERRY_NO_TENSOR && bias == input_source(p, b, bias_position(b)) &&
           holds_reals(p->graph->tensors[bias]) && count_distinct(p->graph->tensors[bias]) > 1;
}

void add_weight(preparation *p, int32_t tensor) {
    BUILDER_PUSH(p->builder, p->weights, tensor);
}

int32_t add_float_constant(preparation *p, const char *name, ferry_shape shape,
                           const float *values) {
    builder_had_memory(p->builder, name && values);
    return builder_adopt_tensor(p->builder,
                                &(ferry_tensor){.name = name, .shape = shape, .data = values});
}

static bool is_layer(const preparation *p, const ferry_operator *op) {
    if (!bias_position(op) || op->output_count != 1 || op->input_count > bias_position(op) + 1 ||
        ferry_operator_input(op, operator_find(op->type)->data_input) == FERRY_NO_TENSOR)
        return false;
    int32_t filter = input_source(p, op, 1);
    bool is_3d = op->type == FERRY_OP_CONV_3D || op->type == FERRY_OP_CONV_3D_TRANSPOSE;
    return filter != FERRY_NO_TENSOR && !(is_3d && p->as_version_1) &&
           ferry_tensor_elements(p->graph->tensors[filter]) > 0 &&
           p->graph->tensors[filter]->shape.rank ==
               (op->type == FERRY_OP_FULLY_CONNECTED ? 2 : 4 + is_3d);
}

static bool is_fixed(const preparation *p, const ferry_operator *op) {
    const operator_info *info = operator_find(op->type);
    if (!info || !info->shape_rule)
        return false;
    for (int32_t i = 0; i < op->input_count && !(info->traits & OPERATOR_SHAPE_ONLY); i++)
        if (op->inputs[i] != FERRY_NO_TENSOR && !p->tensors[op->inputs[i]].is_fixed)
            return false;
    return true;
}

/* Any other constant is left to its operator, which refuses it. */
static bool may_be_weights(const ferry_tensor *tensor) {
    return tensor->data && tensor->type != FERRY_STRING && tensor->type != FERRY_RESOURCE;
}

bool take_notes(preparation *p) {
    const ferry_graph *graph = p->graph;
    p->tensors = BUILDER_NEW(p->builder, tensor_note, graph->tensor_count);
    p->operators = BUILDER_NEW(p->builder, operator_note, graph->operator_count);
    p->last_layer = -1;
    if (!p->tensors || !p->operators)
        return false;
    for (int32_t id = 0; id < graph->tensor_count; id++)
        p->tensors[id] =
            (tensor_note){.source = may_be_weights(graph->tensors[id]) ? id : FERRY_NO_TENSOR,
                          .producer = -1,
                          .as_float = FERRY_NO_TENSOR,
                          .barrier = NO_BARRIER,
                          .is_fixed = graph->tensors[id]->data};
    for (int32_t i = 0; i < graph->output_count; i++)
        p->tensors[graph->outputs[i]].readers++;
    for (int32_t i = 0; i < graph->operator_count; i++) {
        const ferry_operator *op = graph->operators[i];
        for (int32_t k = 0; k < op->input_count; k++)
            if (op->inputs[k] != FERRY_NO_TENSOR)
                p->tensors[op->inputs[k]].readers++;
        bool has_fixed_outputs =
            is_fixed(p, op) && !operator_is(op->type, OPERATOR_STATEFUL | OPERATOR_ENDS_STAGE);
        for (int32_t k = 0; k < op->output_count; k++) {
            p->tensors[op->outputs[k]].producer = i;
            p->tensors[op->outputs[k]].is_fixed = has_fixed_outputs;
        }
        for (int32_t k = 0; k < NOTED_INPUTS; k++)
            p->operators[i].inputs[k] = (input_note){.tie = TIED_TO_ALL, .barrier = NO_BARRIER};
        if ((op->type == FERRY_OP_DEQUANTIZE || op->type == FERRY_OP_DENSIFY) &&
            op->output_count == 1)
            p->tensors[op->outputs[0]].source = input_source(p, op, 0);
        p->operators[i].is_layer = is_layer(p, op);
        p->last_layer = p->operators[i].is_layer ? i : p->last_layer;
    }
    return true;
}

ferry_status training_refuse_variables(ferry_error *error) {
    return FAIL(error, FERRY_UNSUPPORTED,
                "a model with resource variables cannot be trained, since each run depends on "
                "those before it; convert the form that takes a whole sequence, and train that");
}

static const char *find_refusal(const ferry_graph *graph, const int32_t *ids, int32_t count) {
    for (int32_t i = 0; i < count; i++)
        if (ids[i] != FERRY_NO_TENSOR && tensor_refusal(graph->tensors[ids[i]]))
            return tensor_refusal(graph->tensors[ids[i]]);
    return NULL;
}

/* An edit must not build on what the reader left half read. */
static ferry_status check_readable(preparation *p) {
    const ferry_graph *graph = p->graph;
    const char *refusal = find_refusal(graph, graph->outputs, graph->output_count);
    for (int32_t i = 0; !refusal && i < graph->operator_count; i++) {
        const ferry_operator *op = graph->operators[i];
        refusal = operator_refusal(op);
        refusal = refusal ? refusal : find_refusal(graph, op->inputs, op->input_count);
        refusal = refusal ? refusal : find_refusal(graph, op->outputs, op->output_count);
    }
    return refusal ? FAIL(p->error, FERRY_UNSUPPORTED, "%s", refusal) : FERRY_OK;
}

static ferry_status edit(preparation *p, const ferry_training *settings) {
    if (settings->classes < 0)
        return FAIL(p->error, FERRY_BAD_ARGUMENT, "a new head cannot have %d classes",
                    settings->classes);
    for (int32_t i = 0; i < p->graph->operator_count; i++)
        if (p->graph->operators[i]->type == FERRY_OP_VAR_HANDLE)
            return training_refuse_variables(p->error);
    FERRY_TRY(check_readable(p));
    if (!take_notes(p))
        return FERRY_NO_MEMORY;
    FERRY_TRY(find_bodies(p));
    bool has_adapters = settings->lora_rank != 0 || settings->lora_alpha != 0;
    if (has_adapters)
        FERRY_TRY(find_adapter_sites(p, settings));
    FERRY_TRY(pick_weights(p, settings->trainable, settings->classes > 0));
    if (has_adapters)
        FERRY_TRY(start_adapters(p, settings));
    model_operator *head =
        settings->classes ? p->builder->graph->operators.items[p->last_layer] : NULL;
    FERRY_TRY(make_trainable(p));
    FERRY_TRY(make_bodies_trainable(p, settings->batch > 1));
    if (head && !p->as_version_1)
        FERRY_TRY(make_head_linear(p, head, settings->loss));
    return head ? replace_head(p, head, settings->classes, settings->seed) : FERRY_OK;
}

static ferry_status prepare(const ferry_model *model, int32_t subgraph,
                            const ferry_training *settings, bool as_version_1,
                            trainable_model *result, ferry_error *error) {
    *result = (trainable_model){.subgraph = subgraph};
    ferry_builder *builder = builder_edit(model);
    ferry_builder_select_subgraph(builder, subgraph);
    preparation p = {.graph = ferry_model_graph(model, subgraph),
                     .builder = builder,
                     .as_version_1 = as_version_1,
                     .adds_no_biases = settings->adds_no_biases,
                     .subgraph = subgraph};
    if (builder_ok(builder)) {
        p.error = &builder->error;
        edit(&p, settings);
    }
    FERRY_TRY(ferry_builder_finish(builder, &result->model, error));
    result->weights = p.weights.items;
    result->weight_count = p.weights.count;
    result->old_operators = settings->classes ? p.last_layer : p.graph->operator_count;
    result->frozen = p.frozen;
    result->dropped_activation = p.dropped_activation;
    result->adapters = p.adapters;
    result->unrolled = p.unrolled;
    result->unrolled.lifts = settings->batch > 0 && settings->batch < LARGE_BATCH;
    return FERRY_OK;
}

ferry_status training_prepare(const ferry_model *model, int32_t subgraph,
                              const ferry_training *settings, trainable_model *result,
                              ferry_error *error) {
    return prepare(model, subgraph, settings, false, result, error);
}

ferry_status training_prepare_as_version_1(const ferry_model *model, int32_t subgraph,
                                           const ferry_training *settings, trainable_model *result,
                                           ferry_error *error) {
    return prepare(model, subgraph, settings, true, result, error);
}
