#include "conform/relatives.h"

#include "data/convert.h"
#include "support.h"

#include <stdlib.h>
#include <string.h>

/* Ids in a copy are this much higher, so that a compiled form cannot rely on them. */
enum { SHIFT = 1, MOST_OPERANDS = 64 };

typedef struct copier {
    ferry_builder *builder;
    const ferry_graph *graph;
    variant kind;
    int32_t tensor, op; /* the one that differs; or -1 */
} copier;

static bool holds_weights(const ferry_tensor *tensor, variant kind) {
    if (!tensor->data || ferry_tensor_elements(tensor) < 2)
        return false;
    return kind == VARIANT_FOLDED ? tensor->type == FERRY_FLOAT32
                                  : ferry_type_bits(tensor->type) >= 8 &&
                                        (is_float(tensor->type) || tensor->quantization.count);
}

static int32_t find_largest_weights(const ferry_graph *graph, variant kind) {
    int32_t found = -1;
    for (int32_t id = 0; id < graph->tensor_count; id++)
        if (holds_weights(graph->tensors[id], kind) &&
            (found < 0 || ferry_tensor_elements(graph->tensors[id]) >
                              ferry_tensor_elements(graph->tensors[found])))
            found = id;
    return found;
}

static bool fuses_activation(ferry_operator_type type) {
    return type == FERRY_OP_ADD || type == FERRY_OP_SUB || type == FERRY_OP_MUL ||
           type == FERRY_OP_CONV_2D || type == FERRY_OP_DEPTHWISE_CONV_2D ||
           type == FERRY_OP_FULLY_CONNECTED || type == FERRY_OP_MAX_POOL_2D ||
           type == FERRY_OP_AVERAGE_POOL_2D;
}

static bool find_difference(copier *self, const test_case *made) {
    const ferry_graph *graph = self->graph;
    if (self->kind == VARIANT_WEIGHTS || self->kind == VARIANT_FOLDED)
        self->tensor = find_largest_weights(graph, self->kind);
    else if (self->kind == VARIANT_SCALE && made->rescales &&
             graph->tensors[graph->outputs[0]]->quantization.count == 1)
        self->tensor = graph->outputs[0];
    else if (self->kind == VARIANT_ACTIVATION && !made->fused &&
             fuses_activation(graph->operators[made->last_operator]->type))
        self->op = made->last_operator;
    return self->kind == VARIANT_COPY || self->tensor >= 0 || self->op >= 0;
}

/* A sum of the values, or a sample of them, stays as it was. */
static void swap_extremes(const ferry_tensor *tensor, void *values) {
    size_t least = 0, most = 0;
    for (size_t i = 0; i < ferry_tensor_elements(tensor); i++) {
        const double value = element_as_stored(tensor->type, values, i);
        least = value < element_as_stored(tensor->type, values, least) ? i : least;
        most = value > element_as_stored(tensor->type, values, most) ? i : most;
    }
    const size_t width = ferry_type_bits(tensor->type) / 8;
    memcpy((char *)values + least * width, (const char *)tensor->data + most * width, width);
    memcpy((char *)values + most * width, (const char *)tensor->data + least * width, width);
}

static bool is_input(const ferry_graph *graph, int32_t id) {
    for (int32_t i = 0; i < graph->input_count; i++)
        if (graph->inputs[i] == id)
            return true;
    return false;
}

static void copy_tensor(const copier *self, int32_t id) {
    ferry_tensor tensor = *self->graph->tensors[id];
    float scale = 0;
    void *values = NULL;
    if (id == self->tensor && self->kind == VARIANT_SCALE) {
        scale = 1.5F * tensor.quantization.scales[0];
        tensor.quantization.scales = &scale;
    } else if (id == self->tensor && self->kind == VARIANT_WEIGHTS) {
        values = allocate(ferry_tensor_bytes(&tensor), 1);
        swap_extremes(&tensor, memcpy(values, tensor.data, ferry_tensor_bytes(&tensor)));
        tensor.data = values;
    } else if (id == self->tensor) {
        tensor.data = NULL;
    }
    if (!is_input(self->graph, id))
        ferry_builder_tensor(self->builder, &tensor);
    else if (ferry_builder_input(self->builder, tensor.name, tensor.type, tensor.shape) >= 0 &&
             tensor.quantization.count)
        ferry_builder_quantize(self->builder, id + SHIFT, tensor.quantization);
    free(values);
}

static void add_fold(const copier *self) {
    const ferry_tensor *weights = self->graph->tensors[self->tensor];
    float *negated = allocate(ferry_tensor_elements(weights), sizeof *negated);
    for (size_t i = 0; i < ferry_tensor_elements(weights); i++)
        negated[i] = -((const float *)weights->data)[i];
    const int32_t source =
        ferry_builder_constant(self->builder, "negated", FERRY_FLOAT32, weights->shape, negated);
    free(negated);
    ferry_builder_operator(self->builder,
                           &(ferry_operator){.size = sizeof(ferry_operator),
                                             .type = FERRY_OP_NEG,
                                             .input_count = 1,
                                             .output_count = 1,
                                             .inputs = &source,
                                             .outputs = &(int32_t){self->tensor + SHIFT}});
}

static const int32_t *shift(const int32_t *ids, int32_t count, int32_t room[MOST_OPERANDS]) {
    for (int32_t i = 0; i < count && i < MOST_OPERANDS; i++)
        room[i] = ids[i] < 0 ? ids[i] : ids[i] + SHIFT;
    return room;
}

static void copy_operator(const copier *self, int32_t index) {
    ferry_operator op = *self->graph->operators[index];
    int32_t room[3][MOST_OPERANDS];
    op.inputs = shift(op.inputs, op.input_count, room[0]);
    op.outputs = shift(op.outputs, op.output_count, room[1]);
    op.intermediates = shift(op.intermediates, op.intermediate_count, room[2]);
    if (index == self->op)
        op.params.activation = op.params.activation == FERRY_ACTIVATION_NONE
                                   ? FERRY_ACTIVATION_RELU
                                   : FERRY_ACTIVATION_NONE;
    ferry_builder_operator(self->builder, &op);
}

static bool copy_graph(copier *self, ferry_model **copy) {
    const ferry_graph *graph = self->graph;
    self->builder = ferry_builder_create(NULL);
    ferry_builder_integers(self->builder, FERRY_LIST(0));
    for (int32_t id = 0; id < graph->tensor_count; id++)
        copy_tensor(self, id);
    if (self->kind == VARIANT_FOLDED)
        add_fold(self);
    for (int32_t i = 0; i < graph->operator_count; i++)
        copy_operator(self, i);
    for (int32_t i = 0; i < graph->output_count; i++)
        ferry_builder_output(self->builder, graph->outputs[i] + SHIFT);
    return ferry_builder_finish(self->builder, copy, NULL) == FERRY_OK;
}

bool make_relative(test_case *made, variant kind) {
    ferry_model *original = made->model;
    copier self = {NULL, ferry_model_graph(original, 0), kind, -1, -1};
    made->model = NULL;
    const bool is_made = ferry_model_graph_count(original) == 1 && !made->shapes_vary &&
                         find_difference(&self, made) && copy_graph(&self, &made->model);
    made->first_operator += kind == VARIANT_FOLDED;
    made->last_operator += kind == VARIANT_FOLDED;
    ferry_model_destroy(original);
    return is_made;
}
