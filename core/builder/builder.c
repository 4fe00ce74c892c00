#include "builder/builder.h"

#include "base/error.h"
#include "base/strings.h"
#include "graph/elements.h"
#include "graph/validate.h"

#include <string.h>

bool builder_had_memory(ferry_builder *builder, bool succeeded) {
    if (!succeeded && builder_ok(builder))
        error_write(&builder->error, FERRY_NO_MEMORY, "out of memory");
    return succeeded;
}

void *builder_allocate(ferry_builder *builder, size_t count, size_t element_bytes) {
    void *memory = pool_array(&builder->model->memory, count, element_bytes);
    builder_had_memory(builder, memory);
    return memory;
}

static void *keep(ferry_builder *builder, const void *data, size_t bytes) {
    void *copy = pool_copy(&builder->model->memory, data, bytes);
    builder_had_memory(builder, copy);
    return copy;
}

static const char *keep_text(ferry_builder *builder, const char *text) {
    const char *copy = text && *text ? keep(builder, text, strlen(text) + 1) : NULL;
    return copy ? copy : "";
}

static bool require(ferry_builder *builder, bool holds, const char *fault) {
    if (!holds && builder_ok(builder))
        error_write(&builder->error, FERRY_BAD_ARGUMENT, "%s", fault);
    return holds && builder_ok(builder);
}

static ferry_builder *create_empty(const ferry_allocator *allocator) {
    ferry_model *model = model_create(allocator);
    ferry_builder *builder = model ? POOL_NEW(&model->memory, ferry_builder, 1) : NULL;
    if (!builder) {
        ferry_model_destroy(model);
        return NULL;
    }
    builder->model = model;
    return builder;
}

ferry_builder *ferry_builder_create(const ferry_allocator *allocator) {
    ferry_builder *builder = create_empty(allocator);
    ferry_builder_add_subgraph(builder, "main");
    return builder;
}

void ferry_builder_destroy(ferry_builder *builder) {
    if (builder)
        ferry_model_destroy(builder->model);
}

int32_t ferry_builder_add_subgraph(ferry_builder *builder, const char *name) {
    graph_draft *graph = builder_ok(builder) ? BUILDER_NEW(builder, graph_draft, 1) : NULL;
    if (!graph || !BUILDER_PUSH(builder, builder->graphs, graph))
        return -1;
    graph->name = keep_text(builder, name);
    ferry_builder_select_subgraph(builder, builder->graphs.count - 1);
    return builder->subgraph;
}

void ferry_builder_select_subgraph(ferry_builder *builder, int32_t subgraph) {
    if (!builder || !require(builder, subgraph >= 0 && subgraph < builder->graphs.count,
                             "the selected subgraph does not exist"))
        return;
    builder->subgraph = subgraph;
    builder->graph = builder->graphs.items[subgraph];
}

void ferry_builder_signature(ferry_builder *builder, const char *key) {
    if (!require(builder, key && *key, "a signature needs a key"))
        return;
    for (int32_t i = 0; i < builder->signatures.count; i++)
        require(builder, strcmp(builder->signatures.items[i]->key, key) != 0,
                "two signatures have the same key");
    ferry_signature *signature = BUILDER_NEW(builder, ferry_signature, 1);
    if (signature && BUILDER_PUSH(builder, builder->signatures, signature))
        *signature =
            (ferry_signature){sizeof *signature, keep_text(builder, key), builder->subgraph};
}

void ferry_builder_metadata(ferry_builder *builder, const char *name, const void *data,
                            size_t bytes) {
    if (!require(builder, name && (data || !bytes), "metadata needs a name and its bytes"))
        return;
    ferry_metadata *entry = BUILDER_NEW(builder, ferry_metadata, 1);
    if (entry && BUILDER_PUSH(builder, builder->metadata, entry))
        *entry = (ferry_metadata){sizeof *entry, keep_text(builder, name),
                                  keep(builder, data, bytes), bytes};
}

static bool accept_tensor(ferry_builder *builder, const ferry_tensor *tensor) {
    if (builder_ok(builder) && tensor_validate(tensor, &builder->error) != FERRY_OK)
        error_prefix(&builder->error, "tensor \"%.200s\": ", tensor->name);
    return builder_ok(builder);
}

int32_t builder_adopt_tensor(ferry_builder *builder, const ferry_tensor *tensor) {
    if (!accept_tensor(builder, tensor))
        return FERRY_NO_TENSOR;
    graph_draft *graph = builder->graph;
    model_tensor *added = BUILDER_NEW(builder, model_tensor, 1);
    if (!added || model_check_counts(0, graph->tensors.count + 1, &builder->error) != FERRY_OK ||
        !BUILDER_PUSH(builder, graph->tensors, added))
        return FERRY_NO_TENSOR;
    added->tensor = *tensor;
    added->tensor.size = sizeof *tensor;
    return graph->tensors.count - 1;
}

static ferry_quantization keep_quantization(ferry_builder *builder, ferry_quantization given) {
    if (given.count <= 0 || !given.scales)
        return (ferry_quantization){.count = given.count};
    size_t bytes = (size_t)given.count * sizeof(float);
    given.scales = keep(builder, given.scales, bytes);
    given.zero_points = given.zero_points ? keep(builder, given.zero_points, bytes)
                                          : BUILDER_NEW(builder, int32_t, given.count);
    return given;
}

static void keep_block_values(ferry_builder *builder, const ferry_tensor *tensor,
                              ferry_blocks *blocks) {
    ferry_tensor scales = blocks_scales(tensor), zeros = blocks_zero_points(tensor);
    blocks->scales = keep(builder, scales.data, ferry_tensor_bytes(&scales));
    if (zeros.data)
        blocks->zero_points = keep(builder, zeros.data, ferry_tensor_bytes(&zeros));
}

int32_t ferry_builder_tensor(ferry_builder *builder, const ferry_tensor *tensor) {
    if (!require(builder, tensor && tensor->size, "a tensor needs its size member"))
        return FERRY_NO_TENSOR;
    ferry_tensor copy;
    copy_sized(&copy, sizeof copy, tensor);
    copy.name = keep_text(builder, copy.name);
    copy.quantization = keep_quantization(builder, copy.quantization);
    ferry_blocks *blocks = copy.blocks ? BUILDER_NEW(builder, ferry_blocks, 1) : NULL;
    if (blocks)
        copy_sized(blocks, sizeof *blocks, copy.blocks);
    copy.blocks = blocks;
    if (copy.data && accept_tensor(builder, &copy)) {
        copy.data = copy.type == FERRY_STRING ? strings_copy(&builder->model->memory, copy.data,
                                                             ferry_tensor_elements(&copy))
                                              : keep(builder, copy.data, ferry_tensor_bytes(&copy));
        builder_had_memory(builder, copy.data);
        if (blocks)
            keep_block_values(builder, &copy, blocks);
    }
    return builder_adopt_tensor(builder, &copy);
}

int32_t ferry_builder_input(ferry_builder *builder, const char *name, ferry_type type,
                            ferry_shape shape) {
    ferry_tensor tensor = {.size = sizeof tensor, .name = name, .type = type, .shape = shape};
    for (int32_t axis = 0; axis < shape.rank && axis < FERRY_MAX_RANK; axis++) {
        if (shape.dims[axis] == -1) {
            tensor.shape.dims[axis] = 1;
            tensor.open_axes |= 1U << axis;
        }
    }
    int32_t id = ferry_builder_tensor(builder, &tensor);
    return builder_ok(builder) && BUILDER_PUSH(builder, builder->graph->inputs, id)
               ? id
               : FERRY_NO_TENSOR;
}

int32_t ferry_builder_constant(ferry_builder *builder, const char *name, ferry_type type,
                               ferry_shape shape, const void *values) {
    ferry_tensor tensor = {
        .size = sizeof tensor, .name = name ? name : "", .type = type, .shape = shape};
    if (accept_tensor(builder, &tensor))
        require(builder, values || ferry_shape_elements(&shape) == 0, "a constant needs values");
    tensor.data = values ? values : "";
    return ferry_builder_tensor(builder, &tensor);
}

int32_t ferry_builder_integers(ferry_builder *builder, const int32_t *values, int32_t count) {
    return ferry_builder_constant(builder, "", FERRY_INT32, FERRY_SHAPE(count), values);
}

static const int32_t *keep_ids(ferry_builder *builder, const int32_t *ids, int32_t count) {
    if (!require(builder, count == 0 || (count > 0 && ids), "an operator lacks a list of tensors"))
        return NULL;
    return keep(builder, ids, (size_t)count * sizeof *ids);
}

void ferry_builder_operator(ferry_builder *builder, const ferry_operator *op) {
    if (!require(builder, op && op->size, "an operator needs its size member"))
        return;
    graph_draft *graph = builder->graph;
    model_operator *added = BUILDER_NEW(builder, model_operator, 1);
    if (!added || model_check_counts(graph->operators.count + 1, 0, &builder->error) != FERRY_OK ||
        !BUILDER_PUSH(builder, graph->operators, added))
        return;
    ferry_operator *copy = &added->op;
    copy_sized(copy, sizeof *copy, op);
    copy->index = graph->operators.count - 1;
    copy->geometry = (ferry_geometry){0};
    copy->params.size = sizeof copy->params;
    builder_default_params(copy);
    copy->inputs = keep_ids(builder, copy->inputs, copy->input_count);
    copy->outputs = keep_ids(builder, copy->outputs, copy->output_count);
    copy->intermediates = keep_ids(builder, copy->intermediates, copy->intermediate_count);
    if (copy->custom_name)
        copy->custom_name = keep_text(builder, copy->custom_name);
    if (copy->custom_options)
        copy->custom_options = keep(builder, copy->custom_options, copy->custom_option_bytes);
    else
        copy->custom_option_bytes = 0;
    const ferry_params *params = &copy->params;
    const ferry_shape *lists[] = {
        &params->dims,         &params->window_axes,    &params->dropped_axes,
        &params->indexed_axes, &params->low_padding,    &params->high_padding,
        &params->spacing,      &params->window_strides, &params->window_dilations};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        require(builder, (uint32_t)lists[i]->rank <= FERRY_MAX_RANK,
                "an operator's options list too many dimensions");
}

const ferry_tensor *ferry_builder_get(const ferry_builder *builder, int32_t tensor) {
    if (!builder || !builder->graph || tensor < 0 || tensor >= builder->graph->tensors.count)
        return NULL;
    return &builder->graph->tensors.items[tensor]->tensor;
}

bool builder_has_tensor(ferry_builder *builder, int32_t tensor) {
    if (builder_ok(builder) && !ferry_builder_get(builder, tensor))
        error_write(&builder->error, FERRY_BAD_ARGUMENT, "there is no tensor %d", tensor);
    return builder_ok(builder);
}

ferry_tensor *builder_change_tensor(ferry_builder *builder, int32_t tensor) {
    if (!builder_has_tensor(builder, tensor))
        return NULL;
    model_tensor *changed = builder->graph->tensors.items[tensor];
    changed->origin.edited = true;
    return &changed->tensor;
}

void builder_set_input(ferry_builder *builder, model_operator *op, int32_t position,
                       int32_t tensor) {
    int32_t count = position < op->op.input_count ? op->op.input_count : position + 1;
    int32_t *inputs = BUILDER_NEW(builder, int32_t, count);
    if (!inputs)
        return;
    for (int32_t i = 0; i < count; i++)
        inputs[i] = i == position ? tensor : ferry_operator_input(&op->op, i);
    op->op.inputs = inputs;
    op->op.input_count = count;
    op->origin.edited = true;
}

void ferry_builder_output(ferry_builder *builder, int32_t tensor) {
    if (builder_has_tensor(builder, tensor))
        BUILDER_PUSH(builder, builder->graph->outputs, tensor);
}

void ferry_builder_rename(ferry_builder *builder, int32_t tensor, const char *name) {
    ferry_tensor *changed = builder_change_tensor(builder, tensor);
    if (changed)
        changed->name = keep_text(builder, name);
}

void ferry_builder_quantize(ferry_builder *builder, int32_t tensor,
                            ferry_quantization quantization) {
    ferry_tensor *changed = builder_change_tensor(builder, tensor);
    if (changed) {
        changed->quantization = keep_quantization(builder, quantization);
        accept_tensor(builder, changed);
    }
}

void builder_copy_graph(ferry_builder *builder, const ferry_graph *from) {
    ferry_builder_add_subgraph(builder, from->name);
    model_tensor *tensors = BUILDER_NEW(builder, model_tensor, from->tensor_count);
    model_operator *operators = BUILDER_NEW(builder, model_operator, from->operator_count);
    graph_draft *graph = builder->graph;
    for (int32_t i = 0; builder_ok(builder) && i < from->tensor_count; i++) {
        tensors[i] = *(const model_tensor *)from->tensors[i];
        BUILDER_PUSH(builder, graph->tensors, &tensors[i]);
    }
    for (int32_t i = 0; builder_ok(builder) && i < from->operator_count; i++) {
        operators[i] = *(const model_operator *)from->operators[i];
        BUILDER_PUSH(builder, graph->operators, &operators[i]);
    }
    for (int32_t i = 0; builder_ok(builder) && i < from->input_count; i++)
        BUILDER_PUSH(builder, graph->inputs, from->inputs[i]);
    for (int32_t i = 0; builder_ok(builder) && i < from->output_count; i++)
        BUILDER_PUSH(builder, graph->outputs, from->outputs[i]);
}

ferry_builder *builder_derive(const ferry_model *model) {
    ferry_builder *builder = create_empty(&model->memory.allocator);
    if (!builder)
        return NULL;
    ferry_model *derived = builder->model;
    derived->parent = model_retain(model);
    derived->info = model->info;
    derived->training = model->training;
    derived->settings = model->settings;
    derived->setting_count = model->setting_count;
    return builder;
}

ferry_builder *builder_edit(const ferry_model *model) {
    ferry_builder *builder = builder_derive(model);
    if (!builder)
        return NULL;
    builder->model->file = model->file;
    builder->model->file_bytes = model->file_bytes;
    builder->model->notes = model->notes;
    for (int32_t i = 0; i < model->graph_count; i++)
        builder_copy_graph(builder, model->graphs[i]);
    for (int32_t i = 0; i < model->signature_count; i++)
        BUILDER_PUSH(builder, builder->signatures,
                     keep(builder, model->signatures[i], sizeof(ferry_signature)));
    for (int32_t i = 0; i < model->info.metadata_count; i++)
        BUILDER_PUSH(builder, builder->metadata, model->info.metadata[i]);
    ferry_builder_select_subgraph(builder, 0);
    return builder;
}

static const ferry_graph *seal_graph(ferry_builder *builder, const graph_draft *draft) {
    ferry_graph *graph = BUILDER_NEW(builder, ferry_graph, 1);
    const ferry_tensor **tensors = BUILDER_NEW(builder, const ferry_tensor *, draft->tensors.count);
    const ferry_operator **operators =
        BUILDER_NEW(builder, const ferry_operator *, draft->operators.count);
    if (!builder_ok(builder))
        return NULL;
    for (int32_t i = 0; i < draft->tensors.count; i++)
        tensors[i] = &draft->tensors.items[i]->tensor;
    for (int32_t i = 0; i < draft->operators.count; i++) {
        draft->operators.items[i]->op.index = i;
        operators[i] = &draft->operators.items[i]->op;
    }
    *graph = (ferry_graph){
        .size = sizeof *graph,
        .name = draft->name,
        .tensor_count = draft->tensors.count,
        .operator_count = draft->operators.count,
        .input_count = draft->inputs.count,
        .output_count = draft->outputs.count,
        .tensors = tensors,
        .operators = operators,
        .inputs = keep_ids(builder, draft->inputs.items, draft->inputs.count),
        .outputs = keep_ids(builder, draft->outputs.items, draft->outputs.count),
    };
    return graph;
}

static const char *const *names_of(ferry_builder *builder, const graph_draft *graph, id_list ids) {
    const char **names = BUILDER_NEW(builder, const char *, ids.count);
    for (int32_t i = 0; names && i < ids.count; i++)
        names[i] = graph->tensors.items[ids.items[i]]->tensor.name;
    return names;
}

static ferry_status seal(ferry_builder *builder) {
    ferry_model *model = builder->model;
    const ferry_graph **graphs = BUILDER_NEW(builder, const ferry_graph *, builder->graphs.count);
    for (int32_t i = 0; builder_ok(builder) && i < builder->graphs.count; i++)
        graphs[i] = seal_graph(builder, builder->graphs.items[i]);
    for (int32_t i = 0; builder_ok(builder) && i < builder->signatures.count; i++) {
        ferry_signature *signature = builder->signatures.items[i];
        const graph_draft *graph = builder->graphs.items[signature->subgraph];
        if (!signature->input_names) {
            signature->input_names = names_of(builder, graph, graph->inputs);
            signature->output_names = names_of(builder, graph, graph->outputs);
        }
    }
    FERRY_TRY(builder->error.status);
    model->graphs = graphs;
    model->graph_count = builder->graphs.count;
    model->signatures = (const ferry_signature *const *)builder->signatures.items;
    model->signature_count = builder->signatures.count;
    model->info.metadata = builder->metadata.items;
    model->info.metadata_count = builder->metadata.count;
    return model_validate(model, &builder->error);
}

ferry_status ferry_builder_finish(ferry_builder *builder, ferry_model **model, ferry_error *error) {
    if (model)
        *model = NULL;
    if (!builder)
        return FAIL_NO_MEMORY(error);
    require(builder, model, "there is no place for the model");
    ferry_status status = seal(builder);
    if (model && status == FERRY_OK) {
        *model = builder->model;
        return FERRY_OK;
    }
    if (error)
        *error = builder->error;
    ferry_builder_destroy(builder);
    return status;
}
