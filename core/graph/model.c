#include "graph/model.h"

#include "base/error.h"

ferry_model *model_create(const ferry_allocator *allocator) {
    pool memory = {.allocator = allocator_or_default(allocator)};
    ferry_model *model = POOL_NEW(&memory, ferry_model, 1);
    if (!model || pthread_mutex_init(&model->packed_lock, NULL) != 0) {
        pool_release(&memory);
        return NULL;
    }
    model->memory = memory;
    atomic_init(&model->references, 1);
    model->info =
        (ferry_model_info){.size = sizeof model->info, .format = "tflite", .description = ""};
    return model;
}

ferry_model *model_retain(const ferry_model *model) {
    ferry_model *shared = (ferry_model *)model;
    atomic_fetch_add(&shared->references, 1);
    return shared;
}

void ferry_model_destroy(ferry_model *model) {
    while (model && atomic_fetch_sub(&model->references, 1) == 1) {
        ferry_model *parent = (ferry_model *)model->parent;
        for (int32_t i = 0; i < model->mappings.count; i++)
            file_unmap(&model->mappings.items[i]);
        pthread_mutex_destroy(&model->packed_lock);
        pool_release(&model->memory);
        model = parent;
    }
}

ferry_status model_keep_mapping(ferry_model *model, file_mapping mapping, ferry_error *error) {
    if (LIST_PUSH(&model->memory, model->mappings, mapping))
        return FERRY_OK;
    file_unmap(&mapping);
    return FAIL_NO_MEMORY(error);
}

void model_trim(const ferry_model *model) {
    for (; model; model = model->parent)
        for (int32_t i = 0; i < model->mappings.count; i++)
            file_trim(&model->mappings.items[i]);
}

int32_t ferry_model_graph_count(const ferry_model *model) {
    return model ? model->graph_count : 0;
}

const ferry_graph *ferry_model_graph(const ferry_model *model, int32_t index) {
    return index >= 0 && index < ferry_model_graph_count(model) ? model->graphs[index] : NULL;
}

int32_t ferry_model_signature_count(const ferry_model *model) {
    return model ? model->signature_count : 0;
}

const ferry_signature *ferry_model_signature(const ferry_model *model, int32_t index) {
    return index >= 0 && index < ferry_model_signature_count(model) ? model->signatures[index]
                                                                    : NULL;
}

const ferry_model_info *ferry_model_describe(const ferry_model *model) {
    return model ? &model->info : NULL;
}

const ferry_training *ferry_model_training(const ferry_model *model) {
    return model ? model->training : NULL;
}
