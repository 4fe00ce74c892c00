#include "trainable/export.h"

#include "adapter/peft.h"
#include "base/error.h"
#include "trainable/signatures.h"

/* Trained layers no longer read what unpacked their old weights. Returns, by tensor id, what is
 * still read; NULL without memory. */
static const bool *drop_unused_unpacking(ferry_builder *builder) {
    graph_draft *graph = builder->graph;
    bool *is_read = BUILDER_NEW(builder, bool, graph->tensors.count);
    if (!is_read)
        return NULL;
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
    return is_read;
}

static bool can_take_place(const ferry_tensor *fresh, const model_tensor *old) {
    return old->origin.table && old->tensor.data && !old->refusal &&
           old->tensor.type == fresh->type && ferry_shape_equal(&old->tensor.shape, &fresh->shape);
}

static void blank(model_tensor *unread) {
    *unread = (model_tensor){.tensor = {sizeof(ferry_tensor), ""}};
}

/* A saved file holds all of the old one, and every constant that was added. So weights that were
 * quantised again take the place of old ones, and their float forms go. */
static void reuse_room(ferry_builder *builder, const bool *is_read, int32_t old_count) {
    const graph_draft *graph = builder->graph;
    model_tensor **tensors = graph->tensors.items;
    id_list spare = {0};
    /* Float ones may be the scales of blocks, which no operator reads. */
    for (int32_t id = old_count; id-- > 0;)
        if (!is_read[id] && (tensors[id]->tensor.quantization.count || tensors[id]->tensor.blocks))
            BUILDER_PUSH(builder, spare, id);
    for (int32_t id = old_count; id < graph->tensors.count; id++) {
        if (!tensors[id]->tensor.data)
            continue;
        if (!is_read[id])
            blank(tensors[id]);
        for (int32_t i = spare.count; is_read[id] && i-- > 0;) {
            model_tensor *old = tensors[spare.items[i]];
            if (!can_take_place(&tensors[id]->tensor, old))
                continue;
            tensors[id]->origin = (model_origin){old->origin.table, true, true};
            blank(old);
            spare.items[i] = spare.items[--spare.count];
            break;
        }
    }
}

/* The main graph has the trained values by now. */
static void return_inner_weights(ferry_builder *builder, const trainable_model *trainable) {
    model_tensor **outer = builder->graphs.items[trainable->subgraph]->tensors.items;
    const inner_weight *inner = trainable->unrolled.weights.items;
    for (int32_t i = trainable->unrolled.weights.count; i-- > 0;) {
        model_tensor *home = builder->graphs.items[inner[i].subgraph]->tensors.items[inner[i].id];
        home->tensor.data = outer[inner[i].weight]->tensor.data;
        home->origin.new_values = true;
        if (inner[i].is_stand_in)
            blank(outer[inner[i].weight]);
    }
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

/* By site; NULL without memory. */
static const adapter *trained_adapters(const trainable_model *trainable, const float *const *values,
                                       pool *memory) {
    const adapter_set *set = &trainable->adapters;
    adapter *trained = pool_copy(memory, set->items, (size_t)set->sites.count * sizeof *trained);
    for (int32_t i = 0; trained && i < set->sites.count; i++)
        if (trained[i].rank) {
            trained[i].down = values[set->constants[i] - trainable->weights[0]];
            trained[i].up = values[set->constants[i] - trainable->weights[0] + 1];
        }
    return trained;
}

static bool trains_only_adapters(const trainable_model *trainable) {
    int32_t count = 0;
    for (int32_t i = 0; i < trainable->adapters.sites.count; i++)
        count += trainable->adapters.items[i].rank ? 2 : 0;
    return count == trainable->weight_count;
}

bool fits_base_model(const trainable_model *trainable) {
    if (!trains_only_adapters(trainable))
        return false;
    const ferry_graph *graph = trainable->model->parent->graphs[trainable->subgraph];
    const ferry_graph *now = trainable->model->graphs[trainable->subgraph];
    for (int32_t i = 0; i < graph->operator_count; i++)
        for (int32_t k = 0; k < graph->operators[i]->output_count; k++) {
            int32_t id = graph->operators[i]->outputs[k];
            if (graph->tensors[id]->type != now->tensors[id]->type)
                return false;
        }
    return true;
}

static ferry_builder *edit_base_model(const trainable_model *trainable,
                                      const float *const *values) {
    ferry_builder *builder = builder_edit(trainable->adapters.base);
    const adapter *trained =
        builder ? trained_adapters(trainable, values, &builder->model->memory) : NULL;
    if (builder_had_memory(builder, trained))
        adapters_attach_all(builder, &trainable->adapters.sites, trained);
    return builder;
}

ferry_builder *edit_trained_model(const trainable_model *trainable, const float *const *values,
                                  const value_range *ranges) {
    ferry_builder *builder = builder_edit(trainable->model);
    ferry_builder_select_subgraph(builder, trainable->subgraph);
    for (int32_t i = 0; builder_ok(builder) && i < trainable->weight_count; i++) {
        model_tensor *weight = builder->graph->tensors.items[trainable->weights[i]];
        weight->tensor.data = values[i];
        weight->origin.new_values = true;
    }
    if (builder_ok(builder))
        share_trained_weights(builder, trainable);
    if (builder_ok(builder))
        return_inner_weights(builder, trainable);
    for (int32_t i = 0; builder_ok(builder) && i < builder->graphs.count; i++) {
        const bool is_main = i == trainable->subgraph;
        const bool restores =
            ranges && (is_main || graph_lost_quantization(trainable->model->graphs[i]));
        ferry_builder_select_subgraph(builder, i);
        if (restores)
            requantize(builder, trainable, is_main ? ranges : NULL);
        const int32_t old_count = trainable->model->parent->graphs[i]->tensor_count;
        if (!builder_ok(builder) || (!is_main && builder->graph->tensors.count <= old_count))
            continue;
        const bool *is_read = drop_unused_unpacking(builder);
        if (is_read && restores)
            reuse_room(builder, is_read, old_count);
    }
    return builder;
}

ferry_builder *edit_to_observe(const trainable_model *trainable, const float *const *values,
                               id_list tensors) {
    ferry_builder *builder = edit_trained_model(trainable, values, NULL);
    ferry_builder_select_subgraph(builder, trainable->subgraph);
    for (int32_t i = 0; i < tensors.count; i++)
        ferry_builder_output(builder, tensors.items[i]);
    for (int32_t i = 0; builder_ok(builder) && i < builder->signatures.count; i++)
        builder->signatures.items[i]->input_names = NULL;
    return builder;
}

ferry_status training_export(const trainable_model *trainable, const float *const *values,
                             const value_range *ranges, const port_note *notes, const char *path,
                             ferry_error *error) {
    bool from_base = fits_base_model(trainable);
    ferry_builder *builder = from_base ? edit_base_model(trainable, values)
                                       : edit_trained_model(trainable, values, ranges);
    /* A stand-in has other ports than the file. */
    if (builder_ok(builder) && !(from_base && trainable->model->parent->stands_for_parent)) {
        ferry_builder_select_subgraph(builder, trainable->subgraph);
        builder->model->notes = notes;
        close_batch_of_scores(builder, notes);
    }
    ferry_model *trained = NULL;
    FERRY_TRY(ferry_builder_finish(builder, &trained, error));
    ferry_status status = ferry_model_save(trained, path, error);
    ferry_model_destroy(trained);
    return status;
}

ferry_status training_export_adapters(const trainable_model *trainable, const float *const *values,
                                      const char *path, pool *scratch, ferry_error *error) {
    const adapter_set *set = &trainable->adapters;
    if (!trains_only_adapters(trainable))
        return FAIL(error, FERRY_BAD_ARGUMENT,
                    set->base ? "an adapter file cannot hold a new head; export the model"
                              : "the session trains no adapters: give it a rank");
    const adapter *trained = trained_adapters(trainable, values, scratch);
    return trained ? peft_save(trainable->model, trained, set->sites.count, set->alpha, path,
                               scratch, error)
                   : FAIL_NO_MEMORY(error);
}
