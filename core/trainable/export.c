#include "builder/builder.h"
#include "trainable/signatures.h"

/* Trained layers no longer read what unpacked their old weights. */
static void drop_unused_unpacking(ferry_builder *builder) {
    graph_draft *graph = builder->graph;
    bool *is_read = BUILDER_NEW(builder, bool, graph->tensors.count);
    if (!is_read)
        return;
    for (int32_t i = 0; i < graph->outputs.count; i++)
        is_read[graph->outputs.items[i]] = true;
    int32_t first = graph->operators.count;
    for (int32_t i = graph->operators.count - 1; i >= 0; i--) {
        const ferry_operator *op = &graph->operators.items[i]->op;
        if ((op->type == FERRY_OP_DEQUANTIZE || op->type == FERRY_OP_DENSIFY) &&
            op->output_count == 1 && !is_read[op->outputs[0]])
            continue;
        for (int32_t k = 0; k < op->input_count; k++)
            if (op->inputs[k] != FERRY_NO_TENSOR)
                is_read[op->inputs[k]] = true;
        graph->operators.items[--first] = graph->operators.items[i];
    }
    graph->operators.items += first;
    graph->operators.count -= first;
    graph->operators.capacity -= first;
}

/* MediaPipe 1.5 sizes a classifier's result by its signature, and fails on Keras's open batch.
 * Only an input's signature decides what can be resized, so nothing is lost. */
static void close_batch_of_scores(ferry_builder *builder, const port_note *notes) {
    const graph_draft *graph = builder->graph;
    if (graph->inputs.count != 1 || !notes_find(notes, builder->subgraph, SIDE_INPUT, 0).count)
        return;
    for (int32_t i = 0; i < graph->outputs.count; i++) {
        int32_t id = graph->outputs.items[i];
        const ferry_tensor *output = ferry_builder_get(builder, id);
        bool is_only_batch = output->open_axes == 1 && id != graph->inputs.items[0];
        ferry_tensor *scores =
            is_only_batch && notes_find(notes, builder->subgraph, SIDE_OUTPUT, i).labels
                ? builder_change_tensor(builder, id)
                : NULL;
        if (scores)
            scores->open_axes = 0;
    }
}

ferry_status training_export(const trainable_model *trainable, const float *const *values,
                             const port_note *notes, const char *path, ferry_error *error) {
    ferry_builder *builder = builder_edit(trainable->model);
    ferry_builder_select_subgraph(builder, trainable->subgraph);
    for (int32_t i = 0; builder_ok(builder) && i < trainable->weight_count; i++) {
        model_tensor *weight = builder->graph->tensors.items[trainable->weights[i]];
        weight->tensor.data = values[i];
        weight->origin.new_values = true;
    }
    if (builder_ok(builder)) {
        builder->model->notes = notes;
        close_batch_of_scores(builder, notes);
        share_trained_weights(builder, trainable);
    }
    for (int32_t i = 0; builder_ok(builder) && i < builder->graphs.count; i++) {
        ferry_builder_select_subgraph(builder, i);
        if (i == trainable->subgraph ||
            builder->graph->tensors.count > trainable->model->graphs[i]->tensor_count)
            drop_unused_unpacking(builder);
    }
    ferry_model *trained = NULL;
    FERRY_TRY(ferry_builder_finish(builder, &trained, error));
    ferry_status status = ferry_model_save(trained, path, error);
    ferry_model_destroy(trained);
    return status;
}
