#include "trainable/old_classes.h"

#include "format/metadata.h"
#include "format/metadata_schema.h"

void forget_classes(ferry_builder *builder, const model_operator *head) {
    const graph_draft *graph = builder->graph;
    ferry_model *model = builder->model;
    if (!metadata_find(model->parent, NOTES_ENTRY, NOTES_IDENTIFIER).data)
        return;
    bool *is_behind = BUILDER_NEW(builder, bool, graph->tensors.count);
    for (int32_t i = 0; is_behind && i < graph->operators.count; i++) {
        const ferry_operator *op = &graph->operators.items[i]->op;
        bool follows = op == &head->op;
        for (int32_t k = 0; k < op->input_count; k++)
            follows |= op->inputs[k] != FERRY_NO_TENSOR && is_behind[op->inputs[k]];
        for (int32_t k = 0; k < op->output_count; k++)
            is_behind[op->outputs[k]] = follows;
    }
    for (int32_t i = 0; is_behind && i < graph->outputs.count; i++) {
        if (!is_behind[graph->outputs.items[i]])
            continue;
        port_note note = notes_find(model->notes, builder->subgraph, SIDE_OUTPUT, i);
        if (model->info.labels == note.labels)
            model->info.labels = NULL;
        note.labels = NULL;
        note.edited = true;
        builder_had_memory(builder, notes_add(&model->notes, &model->memory, note));
    }
}
