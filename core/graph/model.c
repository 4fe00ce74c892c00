#include "graph/model.h"

#include "base/error.h"

ferry_model *model_create(const ferry_allocator *allocator) {
    pool memory = {.allocator = allocator_or_default(allocator)};
    ferry_model *model = POOL_NEW(&memory, ferry_model, 1);
    if (!model)
        return NULL;
    model->memory = memory;
    model->packed.memory.allocator = memory.allocator;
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

ferry_model *ferry_model_retain(const ferry_model *model) {
    return model ? model_retain(model) : NULL;
}

packed_store *model_lock_packed(const ferry_model *model) {
    ferry_model *shared = (ferry_model *)model;
    /* A store that a fork caught half changed is left to the plans that point into it. */
    if (!fork_mutex_lock(&shared->packed_lock))
        shared->packed = (packed_store){.memory.allocator = model->memory.allocator};
    return &shared->packed;
}

void model_unlock_packed(const ferry_model *model) {
    fork_mutex_unlock(&((ferry_model *)model)->packed_lock);
}

static void release_packed(ferry_model *model) {
    packed_store *store = model_lock_packed(model);
    for (cached_file *file = model->cached_files; file; file = file->next)
        file_unmap(&file->mapping.file);
    for (int32_t i = 0; i < store->loose.count; i++)
        memory_release(&store->memory.allocator, *store->loose.items[i]);
    pool_release(&store->memory);
    model_unlock_packed(model);
}

void ferry_model_destroy(ferry_model *model) {
    while (model && atomic_fetch_sub(&model->references, 1) == 1) {
        ferry_model *parent = (ferry_model *)model->parent;
        for (int32_t i = 0; i < model->mappings.count; i++)
            file_unmap(&model->mappings.items[i].file);
        release_packed(model);
        pool_release(&model->memory);
        model = parent;
    }
}

ferry_status model_keep_mapping(ferry_model *model, file_mapping mapping, const char *name,
                                ferry_error *error) {
    model_mapping kept = {mapping, pool_format(&model->memory, "%s", name)};
    if (kept.name && LIST_PUSH(&model->memory, model->mappings, kept))
        return FERRY_OK;
    file_unmap(&mapping);
    return FAIL_NO_MEMORY(error);
}

ferry_status model_keep_cached_file(const ferry_model *model, cached_file *file,
                                    ferry_error *error) {
    ferry_model *shared = (ferry_model *)model;
    cached_file *kept = pool_copy(&shared->packed.memory, file, sizeof *file);
    if (!kept ||
        !(kept->mapping.name = pool_format(&shared->packed.memory, "%s", file->mapping.name))) {
        file_unmap(&file->mapping.file);
        return FAIL_NO_MEMORY(error);
    }
    kept->next = shared->cached_files;
    shared->cached_files = kept;
    return FERRY_OK;
}

static bool maps(const file_mapping *file, const void *data) {
    return file->watch && (uintptr_t)data - (uintptr_t)file->data < file->bytes;
}

file_watch *model_watch_of(const ferry_model *model, const void *data) {
    for (; model; model = model->parent) {
        for (int32_t i = 0; i < model->mappings.count; i++)
            if (maps(&model->mappings.items[i].file, data))
                return model->mappings.items[i].file.watch;
        for (const cached_file *file = model->cached_files; file; file = file->next)
            if (maps(&file->mapping.file, data))
                return file->mapping.file.watch;
    }
    return NULL;
}

bool model_maps(const ferry_model *model, const void *data) {
    return model_watch_of(model, data);
}

ferry_status model_check_files(const ferry_model *model, ferry_error *error) {
    for (; model; model = model->parent) {
        for (int32_t i = 0; i < model->mappings.count; i++) {
            const model_mapping *mapping = &model->mappings.items[i];
            FERRY_TRY(file_check(&mapping->file, mapping->name, error));
        }
        for (const cached_file *file = model->cached_files; file; file = file->next)
            FERRY_TRY(file_check(&file->mapping.file, file->mapping.name, error));
    }
    return FERRY_OK;
}

void model_trim(const ferry_model *model) {
    for (; model; model = model->parent)
        for (int32_t i = 0; i < model->mappings.count; i++)
            file_trim(&model->mappings.items[i].file);
}

void model_trim_bytes(const ferry_model *model, const void *data, size_t bytes) {
    enum { WORTHWHILE_BYTES = 1 << 20 };
    for (; model && bytes >= WORTHWHILE_BYTES; model = model->parent)
        for (int32_t i = 0; i < model->mappings.count; i++)
            file_trim_bytes(&model->mappings.items[i].file, data, bytes);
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
