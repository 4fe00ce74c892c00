/* A key is a digest of the weights' values themselves, with the builds of the core and the backend.
 * So no file's name or time is relied on, and an entry cannot be stale. */
#include "compile/weight_cache.h"

#include "base/build_id.h"

#include <string.h>
#include <unistd.h>

/* Below these, packing takes no longer than finding the result would. */
enum { SMALLEST_GRAPH = 16 << 20, SMALLEST_FILE = 4 << 20, SMALLEST_ENTRY = 16 << 10 };

typedef struct weight_cache {
    const char *folder; /* NULL if the graph is small, or there is none */
    LIST(weight_entry) packed;
    size_t packed_bytes, mapped_bytes;
} weight_cache;

static bool has_large_graph(const compilation *self) {
    const ferry_graph *graph = self->plan->graph;
    uint64_t bytes = 0;
    for (int32_t id = 0; id < graph->tensor_count; id++)
        bytes += graph->tensors[id]->data ? ferry_tensor_bytes(graph->tensors[id]) : 0;
    return bytes >= SMALLEST_GRAPH;
}

static digest after_text(digest earlier, const char *text) {
    return digest_after(earlier, text, text ? strlen(text) : 0, NULL);
}

/* Widened weights are known by the stored ones. NULL for the result of any other folding. */
static const plan_tensor *stored_source(const compilation *self, int32_t id) {
    const ferry_operator *fold = deferred_operator(tensor_at(self, id));
    const plan_tensor *stored =
        tensor_at(self, fold && fold->type == FERRY_OP_DEQUANTIZE ? fold->inputs[0] : id);
    return stored->deferred ? NULL : stored;
}

bool weight_cache_takes(compilation *self, const backend *packer, const ferry_pack *pack,
                        digest *form) {
    if (!pack->is_lasting || pack->bytes < SMALLEST_ENTRY ||
        !self->program->backends.settings.options.weight_cache_bytes)
        return false;
    for (int32_t i = 0; i < pack->source_count; i++)
        if (pack->sources[i] >= 0 && !stored_source(self, pack->sources[i]))
            return false;
    if (!self->weight_cache) {
        if (!(self->weight_cache = POOL_NEW(&self->scratch, weight_cache, 1)))
            return false;
        if (has_large_graph(self))
            self->weight_cache->folder = packer->host.cache_folder(&packer->host);
    }
    if (!self->weight_cache->folder)
        return false;
    const file_piece builds[] = {build_id_at((uintptr_t)weight_cache_takes),
                                 build_id_at((uintptr_t)pack->fill)};
    *form = digest_after((digest){0}, &pack->bytes, sizeof pack->bytes, NULL);
    for (size_t i = 0; i < COUNT_OF(builds); i++)
        *form = digest_after(*form, builds[i].data, builds[i].bytes, NULL);
    *form = after_text(after_text(*form, packer->name), pack->tag);
    if (packer->tables.describe)
        *form = after_text(*form, packer->tables.describe(packer->context));
    return builds[0].bytes && builds[1].bytes;
}

static void add_meaning(digest *key, const ferry_tensor *tensor) {
    const ferry_quantization *q = &tensor->quantization;
    const int32_t numbers[] = {(int32_t)tensor->type, q->count, q->axis};
    *key = digest_after(*key, numbers, sizeof numbers, NULL);
    *key =
        digest_after(*key, tensor->shape.dims, (size_t)tensor->shape.rank * sizeof(int32_t), NULL);
    *key = digest_after(*key, q->scales, (size_t)q->count * sizeof *q->scales, NULL);
    *key = digest_after(*key, q->zero_points, (size_t)q->count * sizeof *q->zero_points, NULL);
}

static void add_blocks(digest *key, const ferry_tensor *tensor, thread_pool *threads) {
    const ferry_blocks *blocks = tensor->blocks;
    const size_t count = ferry_tensor_elements(tensor) / ferry_shape_elements(&blocks->shape);
    ferry_tensor values = {
        .size = sizeof values, .type = blocks->scale_type, .shape = blocks->shape};
    add_meaning(key, &values);
    values.shape = FERRY_SHAPE((int32_t)count);
    *key = digest_after(*key, blocks->scales, ferry_tensor_bytes(&values), threads);
    if (!blocks->zero_points)
        return;
    values.type = blocks->zero_point_type;
    add_meaning(key, &values);
    *key = digest_after(*key, blocks->zero_points, ferry_tensor_bytes(&values), threads);
}

static void add_source(const compilation *self, digest *key, int32_t id) {
    thread_pool *threads = self->program->backends.threads;
    *key = digest_after(*key, &(bool){id >= 0}, sizeof(bool), NULL);
    if (id < 0)
        return;
    const plan_tensor *stored = stored_source(self, id);
    const ferry_tensor *tensor = &stored->tensor;
    add_meaning(key, &tensor_at(self, id)->tensor);
    add_meaning(key, tensor);
    *key = digest_after(*key, tensor->data, ferry_tensor_bytes(tensor), threads);
    if (tensor->blocks)
        add_blocks(key, tensor, threads);
    model_trim_bytes(self->program->model, tensor->data, ferry_tensor_bytes(tensor));
}

static weight_search search(compilation *self, cached_file *file, weight_entry *entry) {
    if (file->is_spoilt)
        return WEIGHT_ABSENT;
    const file_mapping *mapping = &file->mapping.file;
    weight_search result = weight_file_find((file_piece){mapping->data, mapping->bytes}, entry,
                                            self->program->backends.threads);
    if (result != WEIGHT_DAMAGED)
        return result;
    log_write(&self->program->backends.settings, FERRY_LOG_INFO,
              "%s is damaged, so it will be made again", file->mapping.name);
    unlink(file->mapping.name);
    file->is_spoilt = true;
    return result;
}

/* A file joins the model only if it gives something, since each run must then check it. */
static ferry_status search_new_file(compilation *self, const ferry_model *keeper,
                                    weight_entry *entry) {
    char path[PATH_MAX];
    cached_file file = {.mapping.name = path};
    if (!weight_file_path(self->weight_cache->folder, entry->key, path) ||
        !weight_file_map(path, &file.mapping.file))
        return FERRY_OK;
    if (search(self, &file, entry) == WEIGHT_FOUND)
        return model_keep_cached_file(keeper, &file, self->error);
    file_unmap(&file.mapping.file);
    return FERRY_OK;
}

ferry_status weight_cache_find(compilation *self, const ferry_model *keeper, const ferry_pack *pack,
                               digest form, weight_entry *entry) {
    *entry = (weight_entry){form, NULL, pack->bytes};
    for (int32_t i = 0; i < pack->source_count; i++)
        add_source(self, &entry->key, pack->sources[i]);
    for (cached_file *file = keeper->cached_files; file && !entry->data; file = file->next)
        search(self, file, entry);
    if (!entry->data)
        FERRY_TRY(search_new_file(self, keeper, entry));
    self->weight_cache->mapped_bytes += entry->data ? entry->bytes : 0;
    return FERRY_OK;
}

ferry_status weight_cache_add(compilation *self, weight_entry entry) {
    weight_cache *cache = self->weight_cache;
    if (cache->packed.count == WEIGHT_FILE_MOST_ENTRIES)
        return FERRY_OK;
    cache->packed_bytes += entry.bytes;
    return LIST_PUSH(&self->scratch, cache->packed, entry) ? FERRY_OK : FAIL_NO_MEMORY(self->error);
}

void weight_cache_save(compilation *self) {
    const weight_cache *cache = self->weight_cache;
    const backend_set *set = &self->program->backends;
    if (cache && cache->mapped_bytes)
        log_write(&set->settings, FERRY_LOG_INFO, "mapped %zu bytes of packed weights from %s",
                  cache->mapped_bytes, cache->folder);
    /* If the model's file has changed, an entry may not be made of what its key stands for. */
    if (!cache || cache->packed_bytes < SMALLEST_FILE ||
        model_check_files(self->program->model, NULL) != FERRY_OK)
        return;
    ferry_error cause;
    if (weight_file_write(cache->folder, set->settings.options.weight_cache_bytes,
                          cache->packed.items, (size_t)cache->packed.count, set->threads,
                          &cause) == FERRY_OK)
        log_write(&set->settings, FERRY_LOG_INFO, "saved %zu bytes of packed weights in %s",
                  cache->packed_bytes, cache->folder);
    else
        log_write(&set->settings, FERRY_LOG_INFO, "%s, so weights will be packed again",
                  cause.message);
}
