#include "decoder/session_options.h"

#include "basics/fail.h"
#include "basics/sized.h"
#include "platform/environment.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

/* `member` is the address of a pointer, which then points to a copy. */
static bool keep(session_options *self, void *member, size_t bytes) {
    const void *original = NULL;
    memcpy(&original, member, sizeof original);
    if (!original)
        return true;
    void *copy = LIST_RESERVE(&self->copies, 1) ? malloc(bytes) : NULL;
    if (!copy)
        return false;
    self->copies.data[self->copies.count++] = memcpy(copy, original, bytes);
    memcpy(member, &copy, sizeof copy);
    return true;
}

static bool keep_all(session_options *self) {
    ferry_options *all = &self->options;
    const char **texts[] = {&all->backends,       &all->op_backend,  &all->backend_options,
                            &all->placement_file, &all->plugin_path, &all->plugin_files,
                            &all->cache_folder,   &all->trace_file};
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++)
        if (*texts[i] && !keep(self, texts[i], strlen(*texts[i]) + 1))
            return false;
    size_t backends = 0, operators = 0;
    while (all->linked_backends && all->linked_backends[backends])
        backends++;
    while (all->custom_operators && all->custom_operators[operators])
        operators++;
    return keep(self, &all->linked_backends, (backends + 1) * sizeof(void *)) &&
           keep(self, &all->custom_operators, (operators + 1) * sizeof(void *)) &&
           keep(self, &all->allocator, sizeof *all->allocator);
}

static void take_variable(const ferry_options *options, const char **member, const char *name) {
    const char *value = options->ignore_environment ? NULL : platform_variable(name);
    if (!*member && value && *value)
        *member = value;
}

ferry_status session_options_keep(session_options *self, const ferry_options *given,
                                  ferry_error *error) {
    sized_copy(&self->options, sizeof self->options, given);
    self->options.signature = NULL;
    take_variable(&self->options, &self->options.op_backend, "FERRY_OP_BACKEND");
    take_variable(&self->options, &self->options.trace_file, "FERRY_TRACE");
    if (!keep_all(self))
        return TEXT_NO_MEMORY(error);
    self->context = ferry_context_retain(self->options.context);
    if (self->context)
        return FERRY_OK;
    /* These are for one session only, and a context would give them to all. */
    ferry_options shared = self->options;
    shared.trace_file = shared.placement_file = NULL;
    shared.memory_limit = 0;
    FERRY_TRY(ferry_context_create(&shared, &self->context, error));
    self->options.context = self->context;
    return FERRY_OK;
}

/* The length of the "NAME/" that the rule starts with; or 0. */
static size_t prefix_bytes(const char *rule) {
    size_t named = strcspn(rule, "/=:;,\n");
    return rule[named] == '/' ? named + 1 : 0;
}

static bool is_for(const char *rule, const char *name) {
    return prefix_bytes(rule) == strlen(name) + 1 && strncmp(rule, name, strlen(name)) == 0;
}

ferry_status session_options_check_pins(const session_options *self, const char *const *names,
                                        ferry_error *error) {
    for (const char *rule = self->options.op_backend; rule && *rule;
         rule += strcspn(rule, ";,\n")) {
        rule += strspn(rule, " \t;,\n");
        const char *const *name = names;
        while (*name && !is_for(rule, *name))
            name++;
        if (*name || !prefix_bytes(rule))
            continue;
        char known[400] = "";
        for (name = names; *name; name++)
            snprintf(known + strlen(known), sizeof known - strlen(known), " %s/", *name);
        return TEXT_FAIL(error, FERRY_BAD_ARGUMENT,
                         "the pin \"%.*s\" names no graph of the decoder; there are:%s",
                         (int)strcspn(rule, ";,\n"), rule, known);
    }
    return FERRY_OK;
}

/* Keeps the rules that are for this graph, without their "NAME/". */
static char *pins_for(const char *rules, const char *name, bool is_main) {
    char *kept = malloc(strlen(rules) + 3), *end = kept;
    if (!kept)
        return NULL;
    *end++ = ';'; /* an empty list would let the variable through */
    while (*rules) {
        rules += strspn(rules, " \t");
        size_t length = strcspn(rules, ";,\n"), skipped = prefix_bytes(rules);
        if (skipped ? is_for(rules, name) : is_main || !isdigit((unsigned char)*rules)) {
            end = mempcpy(end, rules + skipped, length - skipped);
            *end++ = ';';
        }
        rules += length + (rules[length] != '\0');
    }
    *end = '\0';
    return kept;
}

ferry_status session_options_open(const session_options *self, const ferry_model *model,
                                  const char *signature, const char *name, bool is_main,
                                  ferry_session **session, ferry_error *error) {
    ferry_options options = self->options;
    options.signature = signature;
    if (!is_main) {
        options.placement_file = NULL;
        options.trace_file = options.trace_file ? "/dev/null" : NULL;
    }
    char *pins = options.op_backend ? pins_for(options.op_backend, name, is_main) : NULL;
    if (options.op_backend && !pins)
        return TEXT_NO_MEMORY(error);
    options.op_backend = pins;
    ferry_error cause;
    ferry_status status = ferry_session_create(model, &options, session, &cause);
    free(pins);
    return status == FERRY_OK ? status
                              : TEXT_FAIL(error, status, "%.100s: %s", name, cause.message);
}

ferry_status session_options_train(const session_options *self, const ferry_model *model,
                                   const char *signature, const ferry_training *training,
                                   ferry_session **session, ferry_error *error) {
    ferry_options options = self->options;
    options.signature = signature;
    return ferry_session_create_for_training(model, &options, training, session, error);
}

void session_options_release(session_options *self) {
    ferry_context_destroy(self->context);
    for (size_t i = 0; i < self->copies.count; i++)
        free(self->copies.data[i]);
    free(self->copies.data);
}
