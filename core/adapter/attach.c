#include "adapter/attach.h"

#include "base/error.h"
#include "graph/operator_table.h"

ferry_shape adapter_down_shape(const adapter *self) {
    ferry_shape shape = self->site->filter->shape;
    shape.dims[0] = self->rank;
    return shape;
}

ferry_shape adapter_up_shape(const adapter *self) {
    const ferry_shape *filter = &self->site->filter->shape;
    return filter->rank == 2 ? FERRY_SHAPE(filter->dims[0], self->rank)
                             : FERRY_SHAPE(filter->dims[0], 1, 1, self->rank);
}

static int32_t add_constant(ferry_builder *builder, const char *name, const char *suffix,
                            ferry_shape shape, const void *values) {
    ferry_tensor constant = {.name = pool_format(&builder->model->memory, "%s%s", name, suffix),
                             .shape = shape,
                             .data = values};
    builder_had_memory(builder, constant.name && values);
    return builder_adopt_tensor(builder, &constant);
}

int32_t adapter_add_constants(ferry_builder *builder, const adapter *self) {
    const char *name = self->site->name;
    int32_t first = add_constant(builder, name, DOWN_SUFFIX, adapter_down_shape(self), self->down);
    add_constant(builder, name, UP_SUFFIX, adapter_up_shape(self), self->up);
    return first;
}

static int32_t add_result(ferry_builder *builder, const model_tensor *like, const char *name,
                          int32_t channels) {
    ferry_tensor result = {
        .name = name, .shape = like->tensor.shape, .open_axes = like->tensor.open_axes};
    if (result.shape.rank > 0)
        result.shape.dims[result.shape.rank - 1] = channels;
    int32_t id = builder_adopt_tensor(builder, &result);
    if (builder_ok(builder))
        builder->graph->tensors.items[id]->is_unranked = like->is_unranked;
    return id;
}

static void add_operator(ferry_builder *builder, ferry_operator_type type, ferry_params params,
                         const int32_t *inputs, int32_t input_count, int32_t output) {
    ferry_builder_operator(builder, &(ferry_operator){.size = sizeof(ferry_operator),
                                                      .type = type,
                                                      .input_count = input_count,
                                                      .output_count = 1,
                                                      .inputs = inputs,
                                                      .outputs = &output,
                                                      .params = params});
}

/* LiteRT's CONV_2D must have a bias. */
static void add_layer(ferry_builder *builder, ferry_operator_type type, ferry_params params,
                      const int32_t *from, int32_t filter, int32_t output) {
    int32_t inputs[] = {from[0], filter,
                        type == FERRY_OP_TRANSPOSE_CONV ? from[2] : FERRY_NO_TENSOR};
    if (type == FERRY_OP_CONV_2D && builder_ok(builder)) {
        const ferry_tensor *weights = ferry_builder_get(builder, filter);
        int32_t count = weights->shape.dims[0];
        inputs[2] = add_constant(builder, weights->name, ".zeros", FERRY_SHAPE(count),
                                 BUILDER_NEW(builder, float, count));
    }
    add_operator(builder, type, params, inputs, 3, output);
}

/* A transposed convolution is told the shape of its output, which may come from a run. */
static int32_t with_channels(ferry_builder *builder, int32_t shape, int32_t channels) {
    const int32_t *known = ferry_builder_get(builder, shape)->data;
    if (known && ferry_tensor_bytes(ferry_builder_get(builder, shape)) == 4 * sizeof *known)
        return ferry_builder_integers(builder, (int32_t[]){known[0], known[1], known[2], channels},
                                      4);
    const int32_t cut[] = {shape, ferry_builder_integers(builder, &(int32_t){0}, 1),
                           ferry_builder_integers(builder, &(int32_t){3}, 1)};
    const int32_t parts[] = {ferry_builder_apply(builder, FERRY_OP_SLICE, cut, 3, NULL),
                             ferry_builder_integers(builder, &channels, 1)};
    return ferry_builder_apply(builder, FERRY_OP_CONCATENATION, parts, 2, NULL);
}

/* The activation moves behind the sum. */
static ferry_params take_over_output(model_operator *layer, const int32_t *output) {
    ferry_params sum = {.activation = layer->op.params.activation};
    if (sum.activation != FERRY_ACTIVATION_NONE)
        layer->origin.table = 0;
    layer->op.params.activation = FERRY_ACTIVATION_NONE;
    layer->op.outputs = output;
    layer->origin.edited = true;
    return sum;
}

void adapter_attach(ferry_builder *builder, int32_t constants, float scale) {
    int32_t *plain = BUILDER_NEW(builder, int32_t, 1);
    if (!builder_ok(builder))
        return;
    const graph_draft *graph = builder->graph;
    model_operator *layer = graph->operators.items[graph->operators.count - 1];
    const ferry_operator_type type = layer->op.type;
    const int32_t output = layer->op.outputs[0];
    const model_tensor *like = graph->tensors.items[output];
    const ferry_tensor *down = ferry_builder_get(builder, constants);
    const ferry_tensor *up = ferry_builder_get(builder, constants + 1);
    const int32_t rank = down->shape.dims[0], channels = up->shape.dims[0];

    *plain = add_result(builder, like, like->tensor.name, channels);
    const ferry_params sum = take_over_output(layer, plain);
    ferry_params params = layer->op.params;
    params.asymmetric_inputs = false;
    int32_t from[] = {layer->op.inputs[0], 0, ferry_operator_input(&layer->op, 2)};
    if (type == FERRY_OP_TRANSPOSE_CONV)
        from[0] = with_channels(builder, from[0], rank);
    int32_t low = add_result(builder, like, "lora_A", rank);
    add_layer(builder, type, params, from, constants, low);
    if (scale != 1) {
        const int32_t factors[] = {low, ferry_builder_constant(builder, "lora_scale", FERRY_FLOAT32,
                                                               (ferry_shape){0}, &scale)};
        low = add_result(builder, like, "lora_scaled", rank);
        add_operator(builder, FERRY_OP_MUL, (ferry_params){0}, factors, 2, low);
    }
    const int32_t terms[] = {*plain, add_result(builder, like, "lora_B", channels)};
    if (type == FERRY_OP_FULLY_CONNECTED)
        add_layer(builder, type, params, &low, constants + 1, terms[1]);
    else
        add_layer(builder, FERRY_OP_CONV_2D, (ferry_params){.padding = FERRY_PADDING_VALID}, &low,
                  constants + 1, terms[1]);
    add_operator(builder, FERRY_OP_ADD, sum, terms, 2, output);
}

/* Its scale goes into B, which saves a step. */
static adapter keep_adapter(ferry_builder *builder, const adapter *given) {
    ferry_shape down_shape = adapter_down_shape(given), up_shape = adapter_up_shape(given);
    const float *down = pool_copy(&builder->model->memory, given->down,
                                  ferry_shape_elements(&down_shape) * sizeof(float));
    size_t count = ferry_shape_elements(&up_shape);
    float *up = BUILDER_NEW(builder, float, count);
    for (size_t i = 0; up && i < count; i++)
        up[i] = given->up[i] * given->scale;
    return (adapter){given->site, given->rank, 1, down, up};
}

static void attach_in_graph(ferry_builder *builder, const ferry_graph *graph,
                            const site_list *sites, const adapter *adapters) {
    const ferry_tensor **filters = adaptable_filters(graph, &builder->model->memory);
    int32_t *constants = BUILDER_NEW(builder, int32_t, sites->count); /* 0 until they are added */
    builder_had_memory(builder, filters);
    if (!filters || !constants)
        return;
    graph_draft *draft = builder->graph;
    model_operator **operators = draft->operators.items;
    draft->operators = (__typeof__(draft->operators)){0};
    for (int32_t i = 0; builder_ok(builder) && i < graph->operator_count; i++) {
        BUILDER_PUSH(builder, draft->operators, operators[i]);
        int32_t site = site_of_filter(sites, filters[i]);
        if (site < 0 || !adapters[site].rank)
            continue;
        if (graph->tensors[graph->operators[i]->outputs[0]]->type != FERRY_FLOAT32) {
            error_write(&builder->error, FERRY_UNSUPPORTED,
                        "layer \"%.200s\" does not compute in float32, so an adapter would change "
                        "the ranges that it was quantised for; export the trained model instead",
                        adapters[site].site->name);
            return;
        }
        if (!constants[site])
            constants[site] = adapter_add_constants(builder, &adapters[site]);
        adapter_attach(builder, constants[site], 1);
    }
}

void adapters_attach_all(ferry_builder *builder, const site_list *sites, const adapter *adapters) {
    adapter *kept = builder_ok(builder) ? BUILDER_NEW(builder, adapter, sites->count) : NULL;
    for (int32_t i = 0; kept && i < sites->count; i++)
        if (adapters[i].rank)
            kept[i] = keep_adapter(builder, &adapters[i]);
    for (int32_t i = 0; kept && builder_ok(builder) && i < builder->graphs.count; i++) {
        const ferry_model *base = builder->model->parent;
        ferry_builder_select_subgraph(builder, i);
        if (is_entry(base, i))
            attach_in_graph(builder, base->graphs[i], sites, kept);
    }
}
