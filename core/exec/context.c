#include "exec/context.h"

#include "base/cancel.h"
#include "builtin/builtin.h"

#include <string.h>

ferry_status ferry_context_create(const ferry_options *options, ferry_context **context,
                                  ferry_error *error) {
    if (!context)
        return FAIL(error, FERRY_BAD_ARGUMENT, "there is nowhere to put the context");
    *context = NULL;
    ferry_options given;
    copy_sized(&given, sizeof given, options);
    if (given.context)
        return FAIL(error, FERRY_BAD_ARGUMENT, "a context cannot be made in another context");
    if (given.memory_limit || given.signature)
        return FAIL(error, FERRY_BAD_ARGUMENT, "a context has no %s; give one to each session",
                    given.signature ? "signature" : "memory limit");
    ferry_allocator allocator = allocator_or_default(given.allocator);
    ferry_context *self = memory_allocate(&allocator, sizeof *self);
    if (!self)
        return FAIL_NO_MEMORY(error);
    memset(self, 0, sizeof *self);
    self->references = 1;
    ferry_status status = backend_set_open(&self->backends, &builtin_backend, options, NULL, error);
    if (status == FERRY_OK)
        *context = self;
    else
        ferry_context_destroy(self);
    return status;
}

ferry_context *context_retain(ferry_context *self) {
    if (self)
        self->references++;
    return self;
}

ferry_context *ferry_context_retain(ferry_context *context) {
    return context_retain(context);
}

void ferry_context_destroy(ferry_context *context) {
    if (!context || --context->references > 0)
        return;
    ferry_allocator allocator = context->backends.budget.source;
    backend_set_show_cancel(&context->backends, &context->backends.cancel);
    backend_set_close(&context->backends);
    memory_release(&allocator, context);
}

ferry_status context_enter(ferry_context *self, const void *holder, const ferry_cancel_flag *cancel,
                           ferry_error *error) {
    if (!self)
        return FERRY_OK;
    switch (fair_lock_take(&self->lock, holder, cancel)) {
    case LOCK_TAKEN:
        backend_set_show_cancel(&self->backends, cancel);
        return FERRY_OK;
    case LOCK_CANCELLED:
        return FAIL_CANCELLED(error);
    case LOCK_REENTERED:
        return FAIL(error, FERRY_BAD_ARGUMENT,
                    "the context is busy with the call that led to this one; a callback needs a "
                    "context of its own");
    default:
        return FAIL(error, FERRY_BAD_ARGUMENT,
                    "another thread was using the context at fork(); make a new one in the child");
    }
}

ferry_status context_leave(ferry_context *self, ferry_status status) {
    if (!self)
        return status;
    while (self->lock.depth == 1 && self->disposals) {
        disposal *end = self->disposals;
        self->disposals = end->next;
        backend_set_show_cancel(&self->backends, &self->backends.cancel);
        end->release(end->object);
        self->references--; /* never the last, since the holder has one */
    }
    fair_lock_give(&self->lock);
    return status;
}

void context_dispose(ferry_context *self, disposal *end) {
    if (!self) {
        end->release(end->object);
        return;
    }
    lock_result result = fair_lock_take(&self->lock, end, &self->backends.cancel);
    if (result == LOCK_LOST)
        return;
    end->next = self->disposals;
    self->disposals = end;
    if (result == LOCK_REENTERED)
        return;
    context_retain(self);
    context_leave(self, FERRY_OK);
    ferry_context_destroy(self);
}

static bool differs(const char *given, const char *fixed) {
    span text = span_of(given);
    return text.length &&
           (!fixed || strlen(fixed) != text.length || memcmp(fixed, text.start, text.length) != 0);
}

static bool lists_differ(const ferry_backend *const *given, const ferry_backend *const *fixed) {
    if (!given || !*given)
        return false;
    while (fixed && *given && *given == *fixed)
        given++, fixed++;
    return !fixed || *given != *fixed;
}

static bool objects_differ(const ferry_backend_object *given, const ferry_backend_object *fixed) {
    for (; given && given->key; given++, fixed++)
        if (!fixed || !fixed->key || differs(given->key, fixed->key) ||
            given->object != fixed->object)
            return true;
    return false;
}

static const char *find_conflict(const ferry_options *given, const ferry_options *fixed) {
    return given->threads && given->threads != -1 && given->threads != fixed->threads ? "threads"
           : differs(given->backend_options, fixed->backend_options)        ? "backend_options"
           : differs(given->plugin_path, fixed->plugin_path)                ? "plugin_path"
           : differs(given->plugin_files, fixed->plugin_files)              ? "plugin_files"
           : differs(given->cache_folder, fixed->cache_folder)              ? "cache_folder"
           : objects_differ(given->backend_objects, fixed->backend_objects) ? "backend_objects"
           : lists_differ(given->linked_backends, fixed->linked_backends)   ? "linked_backends"
                                                                            : NULL;
}

static void inherit_text(const char **member, const char *inherited) {
    if (!span_of(*member).length)
        *member = inherited;
}

ferry_status context_complete_options(ferry_options *options, ferry_error *error) {
    const backend_set *shared = &options->context->backends;
    const ferry_options *common = &shared->settings.options;
    const char *conflict = find_conflict(options, common);
    if (conflict)
        return FAIL(error, FERRY_BAD_ARGUMENT,
                    "the option %s differs from the context's; set it when the context is made",
                    conflict);
    options->threads = common->threads;
    inherit_text(&options->backends, shared->settings.onert_backends ? NULL : common->backends);
    inherit_text(&options->op_backend, common->op_backend);
    inherit_text(&options->placement_file, common->placement_file);
    inherit_text(&options->trace_file, common->trace_file);
    if (!options->custom_operators)
        options->custom_operators = common->custom_operators;
    if (!options->allocator)
        options->allocator = &shared->budget.source;
    if (!options->log_level)
        options->log_level = common->log_level;
    if (!options->log) {
        options->log = common->log;
        options->log_user = common->log_user;
    }
    if (!options->weight_cache_bytes)
        options->weight_cache_bytes = common->weight_cache_bytes;
    options->ignore_environment |= common->ignore_environment;
    options->prepares_later |= common->prepares_later;
    options->check_backends |= common->check_backends;
    return FERRY_OK;
}
