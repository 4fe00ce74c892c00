#include "restate.h"

#include <stdio.h>
#include <stdlib.h>

static bool stands_alone(const tflite_runner *runner) {
    const ferry_graph *graph = runner->graph;
    for (int32_t id = 0; id < graph->tensor_count; id++)
        if (graph->tensors[id]->is_variable || graph->tensors[id]->type == FERRY_RESOURCE)
            return false;
    for (int32_t i = 0; i < graph->operator_count; i++)
        if (graph->operators[i]->type == FERRY_OP_CUSTOM)
            return false;
    return ferry_model_graph_count(runner->interpreter->model) == 1;
}

static const int32_t *renumber(const int32_t *ids, int32_t count, const int32_t *numbers,
                               int32_t **room) {
    int32_t *list = *room;
    for (int32_t i = 0; i < count; i++)
        list[i] = ids[i] < 0 ? FERRY_NO_TENSOR : numbers[ids[i]];
    *room += count;
    return list;
}

/* `numbers` has a place for each tensor, and then for any operator's lists. */
static void copy_graph(ferry_builder *builder, const tflite_runner *runner, int32_t *numbers) {
    const ferry_graph *graph = runner->graph;
    for (int32_t id = 0; id < graph->tensor_count; id++)
        numbers[id] = FERRY_NO_TENSOR;
    for (int32_t i = 0; i < graph->input_count; i++) {
        int32_t id = graph->inputs[i];
        const ferry_tensor *input = graph->tensors[id];
        ferry_shape shape = input->shape;
        tflite_get_shape(&runner->tensors[id], &shape);
        numbers[id] = ferry_builder_input(builder, input->name, input->type, shape);
        if (input->quantization.count)
            ferry_builder_quantize(builder, numbers[id], input->quantization);
    }
    for (int32_t id = 0; id < graph->tensor_count; id++)
        if (numbers[id] == FERRY_NO_TENSOR)
            numbers[id] = ferry_builder_tensor(builder, graph->tensors[id]);
    for (int32_t i = 0; i < graph->operator_count; i++) {
        ferry_operator op = *graph->operators[i];
        int32_t *room = numbers + graph->tensor_count;
        op.inputs = renumber(op.inputs, op.input_count, numbers, &room);
        op.outputs = renumber(op.outputs, op.output_count, numbers, &room);
        op.intermediates = renumber(op.intermediates, op.intermediate_count, numbers, &room);
        ferry_builder_operator(builder, &op);
    }
    for (int32_t i = 0; i < graph->output_count; i++)
        ferry_builder_output(builder, numbers[graph->outputs[i]]);
}

static ferry_status fail(ferry_error *error, ferry_status status, const char *message) {
    snprintf(error->message, sizeof error->message, "%s", message);
    return status;
}

ferry_status restate_model(const tflite_runner *runner, ferry_model **model, ferry_error *error) {
    const ferry_graph *graph = runner->graph;
    if (!stands_alone(runner))
        return fail(error, FERRY_UNSUPPORTED,
                    "an input cannot change its rank in a model with state, several subgraphs or "
                    "custom operators");
    size_t longest = 0;
    for (int32_t i = 0; i < graph->operator_count; i++) {
        const ferry_operator *op = graph->operators[i];
        size_t length =
            (size_t)op->input_count + (size_t)op->output_count + (size_t)op->intermediate_count;
        longest = length > longest ? length : longest;
    }
    int32_t *numbers = calloc((size_t)graph->tensor_count + longest + 1, sizeof *numbers);
    if (!numbers)
        return fail(error, FERRY_NO_MEMORY, "there is no memory to change an input's rank");
    ferry_builder *builder = ferry_builder_create(NULL);
    copy_graph(builder, runner, numbers);
    free(numbers);
    return ferry_builder_finish(builder, model, error);
}
