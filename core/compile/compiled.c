/* Finds and keeps compiled forms. A model's file has each as a metadata entry that is named after
 * its fingerprint, so one for another chip, or for other weights, is simply never asked for. */
#include "compile/cache_file.h"
#include "compile/partition.h"

#include "base/build_id.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

typedef struct entry_name {
    char text[160];
} entry_name;

static entry_name name_of(const partition *self) {
    entry_name name;
    const char *maker = self->backend->tables.name;
    snprintf(name.text, sizeof name.text, FERRY_COMPILED_PREFIX "%.64s/%016" PRIx64 "%016" PRIx64,
             maker ? maker : "", self->fingerprint.words[0], self->fingerprint.words[1]);
    return name;
}

/* A vendor who rebuilds a plugin may not raise its version each time. */
static digest key_in_folder(const partition *self) {
    const file_piece build = build_id_at((uintptr_t)self->backend->generator.generate);
    return digest_after(self->fingerprint, build.data, build.bytes, NULL);
}

/* A later entry has replaced an earlier one. */
static const ferry_metadata *find_entry(const ferry_metadata *const *entries, int32_t count,
                                        const char *name) {
    while (count-- > 0)
        if (strcmp(entries[count]->name, name) == 0)
            return entries[count];
    return NULL;
}

static ferry_status open_entry(partition *self, const ferry_metadata *const *entries,
                               int32_t count) {
    const ferry_metadata *entry = find_entry(entries, count, name_of(self).text);
    if (!entry || self->loaded.data)
        return FERRY_OK;
    compilation *c = self->compilation;
    FERRY_TRY(
        sealed_open(c, self->fingerprint, (file_piece){entry->data, entry->bytes}, &self->loaded));
    model_trim_bytes(c->program->model, entry->data, entry->bytes);
    if (!self->loaded.data)
        log_write(&c->program->backends.settings, FERRY_LOG_WARN,
                  "the model's %s is damaged, so it is passed over", entry->name);
    return FERRY_OK;
}

/* Those in memory are for ferry_model_compile(), or else for the later tries at this plan. */
static compiled_forms *held_forms(const compilation *self) {
    return self->program->collected ? self->program->collected : &self->attempts->forms;
}

static bool hold(const partition *self, file_piece form) {
    const compilation *c = self->compilation;
    compiled_forms *held = held_forms(c);
    const digest seal =
        digest_after(self->fingerprint, form.data, form.bytes, c->program->backends.threads);
    char *sealed = pool_uninitialized(&held->memory, sizeof seal + form.bytes);
    ferry_metadata *entry = POOL_NEW(&held->memory, ferry_metadata, 1);
    if (!sealed || !entry)
        return false;
    memcpy(sealed, &seal, sizeof seal);
    memcpy(sealed + sizeof seal, form.data, form.bytes);
    *entry = (ferry_metadata){sizeof *entry, pool_format(&held->memory, "%s", name_of(self).text),
                              sealed, sizeof seal + form.bytes};
    return entry->name && LIST_PUSH(&held->memory, held->entries, entry);
}

/* The folder comes before the model's file, since it has what replaced a form that was rejected. */
static ferry_status load(partition *self) {
    compilation *c = self->compilation;
    const compiled_forms *held = held_forms(c);
    const ferry_model_info *info = &c->program->model->info;
    FERRY_TRY(partition_fingerprint(self));
    FERRY_TRY(open_entry(self, held->entries.items, held->entries.count));
    if (self->loaded.data)
        return FERRY_OK;
    FERRY_TRY(cache_file_read(c, key_in_folder(self), &self->loaded));
    if (self->loaded.data && c->program->collected && !hold(self, self->loaded))
        return FAIL_NO_MEMORY(c->error);
    return open_entry(self, info->metadata, info->metadata_count);
}

static ferry_status save(partition *self, file_piece form) {
    compilation *c = self->compilation;
    if (!form.data || !form.bytes)
        return FAIL(c->error, FERRY_BACKEND_ERROR, "its compiled form is empty");
    FERRY_TRY(partition_fingerprint(self));
    /* A compiler that was cancelled may have stopped half way. */
    if (ferry_host_cancelled(self->abi.host))
        return FERRY_OK;
    const bool is_on_disk = cache_file_write(c, key_in_folder(self), form);
    if (c->program->collected)
        return hold(self, form) ? FERRY_OK : FAIL_NO_MEMORY(c->error);
    if (!is_on_disk && !c->program->backends.budget.limit)
        hold(self, form);
    return FERRY_OK;
}

static ferry_status give_fingerprint(ferry_partition *abi, uint64_t words[2]) {
    partition *self = (partition *)abi;
    ferry_status status = answer(self, partition_fingerprint(self));
    memcpy(words, self->fingerprint.words, sizeof self->fingerprint.words);
    return status;
}

static ferry_status load_compiled(ferry_partition *abi, const void **data, size_t *bytes) {
    partition *self = (partition *)abi;
    ferry_status status = self->loaded.data ? FERRY_OK : answer(self, load(self));
    *data = self->loaded.data;
    *bytes = self->loaded.bytes;
    return status;
}

static ferry_status save_compiled(ferry_partition *abi, const void *data, size_t bytes) {
    return answer((partition *)abi, save((partition *)abi, (file_piece){data, bytes}));
}

static ferry_status load_constants(ferry_partition *abi) {
    partition *self = (partition *)abi;
    if (self->has_constants)
        return FERRY_OK;
    FERRY_TRY(
        answer(self, constants_borrow(self->compilation, abi->constants, abi->constant_count)));
    self->has_constants = true;
    return FERRY_OK;
}

void compiled_begin(partition *self) {
    self->abi.fingerprint = give_fingerprint;
    self->abi.load_compiled = load_compiled;
    self->abi.save_compiled = save_compiled;
    self->abi.load_constants = load_constants;
    self->has_fingerprint = self->has_constants = false;
    self->loaded = (file_piece){0};
}

void compiled_end(partition *self) {
    memory_release(&self->compilation->scratch.allocator, (void *)self->loaded.data);
    if (self->has_constants)
        constants_return(self->compilation, self->abi.constants, self->abi.constant_count);
}
