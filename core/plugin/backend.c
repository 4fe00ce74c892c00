#include "plugin/backend.h"

#include "base/cancel.h"
#include "plugin/backend_memory.h"
#include "plugin/library.h"
#include "plugin/options.h"

#include <string.h>

ferry_status backend_result(const backend *self, ferry_status status, ferry_error *error) {
    ferry_error *failure = backend_failure(self);
    if (status != FERRY_OK) {
        if (status < FERRY_OK || status > FERRY_NOT_FINITE)
            status = FERRY_BACKEND_ERROR;
        if (failure->message[0])
            error_write(error, status, "%s", failure->message);
        else if (status == FERRY_NO_MEMORY)
            error_write(error, status, "out of memory");
        else
            error_write(error, status, "%s failed without giving a cause", self->name);
    }
    failure->message[0] = '\0';
    return status;
}

void backend_name_in(const backend *self, ferry_error *error) {
    size_t length = strlen(self->name);
    if (error && self != self->set->builtin &&
        !(strncmp(error->message, "on ", 3) == 0 &&
          strncmp(error->message + 3, self->name, length) == 0 &&
          error->message[3 + length] == ','))
        error_prefix(error, "on %s, ", self->name);
}

ferry_status device_result(const backend *self, ferry_status status, ferry_error *error) {
    status = backend_result(self, status, error);
    if (status != FERRY_OK)
        backend_name_in(self, error);
    return status;
}

ferry_status backend_wait(const backend *self, ferry_error *error) {
    return self->tables.wait ? device_result(self, self->tables.wait(self->context), error)
                             : FERRY_OK;
}

const char *backend_description(const backend *self) {
    const char *text = self->tables.describe ? self->tables.describe(self->context) : NULL;
    return text ? text : "";
}

static ferry_status adopt_tables(backend *self, ferry_error *error) {
    const ferry_backend *tables = self->manifest->tables;
    if (self->manifest->problem)
        return FAIL(error, FERRY_BACKEND_ERROR, "%s", self->manifest->problem);
    if (!tables)
        FERRY_TRY(library_open(self->manifest->library, &tables, error));
    FERRY_TRY(library_check_tables(tables, error));
    copy_sized(&self->tables, sizeof self->tables, tables);
    copy_sized(&self->generator, sizeof self->generator, self->tables.generator);
    copy_sized(&self->builder, sizeof self->builder, self->tables.builder);
    copy_sized(&self->registry, sizeof self->registry, self->tables.registry);
    size_t *alignment = &self->builder.alignment;
    if (*alignment & (*alignment - 1) || *alignment > MAX_BACKEND_ALIGNMENT)
        return FAIL(error, FERRY_BACKEND_ERROR,
                    "its alignment, %zu, is not a power of two up to %d", *alignment,
                    MAX_BACKEND_ALIGNMENT);
    *alignment = *alignment > MEMORY_ALIGNMENT ? *alignment : MEMORY_ALIGNMENT;
    self->home = self->tables.builder ? self : self->set->builtin;
    return FERRY_OK;
}

static ferry_status create_context(backend *self, ferry_error *error) {
    FERRY_TRY(options_check_ambient(self, error));
    FERRY_TRY(backend_note_start(self, error));
    if (!self->tables.create)
        return FERRY_OK;
    ferry_status status =
        backend_result(self, self->tables.create(&self->host, &self->context), error);
    bool users_fault = status == FERRY_BAD_ARGUMENT || status == FERRY_NO_MEMORY;
    /* Having no device is ordinary, and told apart from being broken. */
    return status == FERRY_OK || users_fault ? status : FERRY_UNSUPPORTED;
}

static ferry_status open_own(backend *self, bool named, ferry_error *error) {
    self->opened = self;
    self->host = host_services(self->set, named);
    FERRY_TRY(adopt_tables(self, error));
    if (self->tables.takes_shares)
        self->host.threads = thread_pool_shares(self->set->threads);
    return create_context(self, error);
}

/* It is tried without its name first. One that needs naming thus stays out of the sessions that do
 * not name it, whatever others have done before. */
static ferry_status open_in_context(backend_set *shared, const manifest *from, bool named,
                                    backend **result, ferry_error *error) {
    ferry_error cause;
    ferry_status status = backend_load(shared, from, false, result, &cause);
    if (status == FERRY_UNSUPPORTED && named)
        status = backend_load(shared, from, true, result, &cause);
    FERRY_TRY(error_pass(status, &cause, error));
    if (!named && (*result)->host.named)
        return FAIL(error, FERRY_UNSUPPORTED, "it is used only where it is named");
    return backend_is_lost(*result) ? backend_note_start(*result, error) : FERRY_OK;
}

static ferry_status borrow(backend *self, bool named, ferry_error *error) {
    backend_set *set = self->set;
    backend *opened = NULL;
    FERRY_TRY(open_in_context(set->shared, self->manifest, named, &opened, error));
    opened->host.cancel = &set->cancel;
    *self = *opened;
    self->set = set;
    self->home = opened->home == opened ? self : set->builtin;
    self->arena_bytes = 0;
    return FERRY_OK;
}

ferry_status backend_load(backend_set *set, const manifest *from, bool named, backend **result,
                          ferry_error *error) {
    for (int32_t i = 0; i < set->loaded.count; i++) {
        *result = set->loaded.items[i];
        if ((*result)->manifest == from)
            return FERRY_OK;
    }
    *result = NULL;
    backend *self = set->spare ? set->spare : POOL_NEW(&set->memory, backend, 1);
    set->spare = self;
    if (!self || !LIST_PUSH(&set->memory, set->loaded, self))
        return FAIL_NO_MEMORY(error);
    *self = (backend){.set = set, .manifest = from, .name = from->name};
    ferry_status status =
        set->shared == set ? open_own(self, named, error) : borrow(self, named, error);
    if (status != FERRY_OK) {
        set->loaded.count--;
        return status;
    }
    set->spare = NULL;
    *result = self;
    return FERRY_OK;
}

ferry_status backend_set_find(const backend_set *set, span name, const manifest **result,
                              ferry_error *error) {
    const manifest *builtin = &set->shared->builtin_manifest;
    *result = span_is(name, builtin->name) ? builtin : catalog_find(&set->catalog, name);
    if (*result)
        return FERRY_OK;
    error_write(error, FERRY_BAD_ARGUMENT,
                "there is no backend \"%.*s\"; there are:", SPAN_ARGUMENTS(name));
    for (int32_t i = 0; i < set->catalog.entries.count; i++)
        error_append(error, " %s,", set->catalog.entries.items[i].name);
    error_append(error, " builtin");
    /* The name may be an alias in a manifest that could not be read. */
    for (int32_t i = 0; i < set->catalog.entries.count; i++)
        if (set->catalog.entries.items[i].problem)
            error_append(error, "; %s", set->catalog.entries.items[i].problem);
    return FERRY_BAD_ARGUMENT;
}

ferry_status backend_load_named(backend_set *set, span name, backend **result, ferry_error *error) {
    const manifest *found = NULL;
    FERRY_TRY(backend_set_find(set, name, &found, error));
    ferry_status status = backend_load(set, found, true, result, error);
    if (status != FERRY_OK)
        error_prefix(error, "backend %s is not available: ", found->name);
    return status;
}

ferry_status backend_open_named(backend_set *shared, span name, backend **result,
                                ferry_error *error) {
    const manifest *found = NULL;
    FERRY_TRY(backend_set_find(shared, name, &found, error));
    ferry_status status = open_in_context(shared, found, true, result, error);
    if (status != FERRY_OK)
        error_prefix(error, "backend %s is not available: ", found->name);
    return status;
}

static ferry_status begin_set(backend_set *set, backend_set *shared, const ferry_options *options,
                              const ferry_model *model, ferry_error *error) {
    ferry_options given;
    copy_sized(&given, sizeof given, options);
    *set = (backend_set){.shared = shared,
                         .budget = {allocator_or_default(given.allocator), given.memory_limit},
                         .cancel = CANCEL_BARRED};
    set->memory.allocator = budget_allocator(&set->budget);
    return settings_resolve(&set->settings, &set->memory, options, model, error);
}

ferry_status backend_set_join(backend_set *set, backend_set *shared, const ferry_options *options,
                              const ferry_model *model, ferry_error *error) {
    ferry_status status = begin_set(set, shared, options, model, error);
    set->next = shared->next;
    shared->next = set;
    FERRY_TRY(status);
    set->catalog = shared->catalog;
    set->threads = shared->threads;
    return backend_load(set, &shared->builtin_manifest, true, &set->builtin, error);
}

ferry_status backend_set_open(backend_set *set, const ferry_backend *builtin,
                              const ferry_options *options, const ferry_model *model,
                              ferry_error *error) {
    FERRY_TRY(begin_set(set, set, options, model, error));
    set->builtin_manifest =
        (manifest){.name = builtin->name, .library = "", .aliases = "", .tables = builtin};
    set->generation = fork_generation();
    FERRY_TRY(catalog_scan(&set->catalog, &set->settings, error));
    FERRY_TRY(options_check_given(set, error));
    FERRY_TRY(thread_pool_start(&set->memory, set->settings.options.threads, set->settings.cores,
                                &set->threads, error));
    return backend_load(set, &set->builtin_manifest, true, &set->builtin, error);
}

void backend_set_close(backend_set *set) {
    for (int32_t i = set->loaded.count - 1; i >= 0; i--) {
        backend *self = set->loaded.items[i];
        backend_drop_arena(self);
        if (self->opened == self && self->tables.destroy && !backend_is_lost(self))
            self->tables.destroy(self->context);
    }
    if (set->shared == set)
        thread_pool_stop(set->threads);
    for (backend_set *before = set->shared; before; before = before->next)
        if (before->next == set)
            before->next = set->next;
    pool_release(&set->memory);
}

void backend_set_show_cancel(backend_set *set, const ferry_cancel_flag *cancel) {
    for (int32_t i = 0; i < set->loaded.count; i++)
        set->loaded.items[i]->host.cancel = cancel;
}
