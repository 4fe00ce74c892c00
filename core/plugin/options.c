#include "plugin/options.h"

#include "base/error.h"
#include "plugin/library.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { NAME_BYTES = 128, SHORT_KEY = 5 };

/* Takes the next NAME.KEY=VALUE off `rest`. The name is empty if the item has another form. */
typedef struct given_option {
    span whole, name, key, value;
} given_option;

static bool next_given(span *rest, given_option *item) {
    if (!span_next(rest, ";\n", &item->whole))
        return false;
    if (!span_split(item->whole, "=", &item->key, &item->value) ||
        !span_split(item->key, ".", &item->name, &item->key))
        item->name = (span){0};
    return true;
}

/* The last one wins, as with repeated flags. */
static span from_app(const backend_set *set, const manifest *owner, const char *key) {
    span rest = span_of(set->settings.options.backend_options);
    span found = {0};
    for (given_option item; next_given(&rest, &item);)
        if (span_is(item.key, key) && catalog_find(&set->catalog, item.name) == owner)
            found = item.value;
    return found;
}

static void name_variable(span owner, const char *key, char name[NAME_BYTES]) {
    snprintf(name, NAME_BYTES, "FERRY_%.*s_%s", SPAN_ARGUMENTS(owner), key);
    for (char *letter = name; *letter; letter++)
        *letter = isalnum((unsigned char)*letter) ? (char)toupper((unsigned char)*letter) : '_';
}

static span from_manifest(const manifest *owner, const char *key) {
    for (int32_t i = owner->options.count; i-- > 0;)
        if (span_is(span_of(key), owner->options.items[i].key))
            return span_of(owner->options.items[i].value);
    return (span){0};
}

/* One copy of each text, so that a backend which asks in every plan does not make the session grow.
 */
static const char *keep_text(backend_set *set, span text) {
    for (int32_t i = 0; i < set->option_values.count; i++) {
        const char *known = set->option_values.items[i];
        if (strlen(known) == text.length && memcmp(known, text.start, text.length) == 0)
            return known;
    }
    const char *copy = pool_text(&set->memory, text.start, text.length);
    return copy && LIST_PUSH(&set->memory, set->option_values, copy) ? copy : NULL;
}

static span find_value(const backend_set *set, const char *asker, const char *key) {
    const char *dot = strchr(key, '.');
    span name = dot ? (span){key, (size_t)(dot - key)} : span_of(asker);
    key = dot ? dot + 1 : key;
    const manifest *owner = catalog_find(&set->catalog, name);
    char variable[NAME_BYTES];
    name_variable(name, key, variable);
    span value = owner ? from_app(set, owner, key) : (span){0};
    if (!value.length)
        value = span_of(settings_variable(&set->settings, variable));
    if (!value.length && owner)
        value = from_manifest(owner, key);
    return value;
}

const char *option_find(backend_set *set, const char *asker, const char *key) {
    const span value = find_value(set, asker, key);
    return value.length ? keep_text(set, value) : NULL;
}

static digest after_option(digest earlier, span key, span value) {
    earlier = digest_after(earlier, key.start, key.length, NULL);
    return digest_after(earlier, value.start, value.length, NULL);
}

/* A backend that lists none may read any that it is given. */
static digest digest_given(const backend *self, digest sum) {
    const backend_set *set = self->set->shared;
    span rest = span_of(set->settings.options.backend_options);
    for (given_option item; next_given(&rest, &item);)
        if (catalog_find(&set->catalog, item.name) == self->manifest)
            sum = after_option(sum, item.key, item.value);
    char prefix[NAME_BYTES];
    name_variable(span_of(self->name), "", prefix);
    for (char **entry = environ; !set->settings.options.ignore_environment && entry && *entry;
         entry++)
        if (strncmp(*entry, prefix, strlen(prefix)) == 0)
            sum = digest_after(sum, *entry, strlen(*entry), NULL);
    for (int32_t i = 0; i < self->manifest->options.count; i++)
        sum = after_option(sum, span_of(self->manifest->options.items[i].key),
                           span_of(self->manifest->options.items[i].value));
    return sum;
}

digest options_digest(const backend *self, digest earlier) {
    if (!self->tables.options)
        return digest_given(self, earlier);
    for (const ferry_backend_option *const *at = self->tables.options; *at; at++) {
        ferry_backend_option option;
        copy_sized(&option, sizeof option, *at);
        const span value = find_value(self->set->shared, self->name, option.key);
        if (value.length && !option.spares_compiled)
            earlier = after_option(earlier, span_of(option.key), value);
    }
    return earlier;
}

/* ---- Checks ---- */

typedef const ferry_backend_option *const *declarations;

static const ferry_backend_option *find_declared(declarations declared, span key) {
    while (*declared && !span_is(key, (*declared)->key))
        declared++;
    return *declared;
}

static ferry_status refuse_key(const char *owner, declarations declared, span key,
                               ferry_error *error) {
    error_write(error, FERRY_BAD_ARGUMENT, "backend %s has no option \"%.*s\"; it has%s", owner,
                SPAN_ARGUMENTS(key), *declared ? ":" : " none");
    for (declarations at = declared; *at; at++)
        error_append(error, "%s %s", at == declared ? "" : ",", (*at)->key);
    return FERRY_BAD_ARGUMENT;
}

static ferry_status check_value(const char *owner, const ferry_backend_option *declared, span value,
                                ferry_error *error) {
    if (!declared->values || !value.length)
        return FERRY_OK;
    span rest = span_of(declared->values);
    for (span known; span_next(&rest, ",", &known);)
        if (known.length == value.length &&
            strncasecmp(known.start, value.start, value.length) == 0)
            return FERRY_OK;
    return FAIL(error, FERRY_BAD_ARGUMENT, "%s.%s is \"%.*s\"; use one of: %s", owner,
                declared->key, SPAN_ARGUMENTS(value), declared->values);
}

/* NULL if the backend does not list them, or cannot be loaded to say. */
static declarations declarations_of(const manifest *entry) {
    const ferry_backend *tables = entry->tables;
    if (entry->problem || (!tables && library_open(entry->library, &tables, NULL) != FERRY_OK) ||
        library_check_tables(tables, NULL) != FERRY_OK)
        return NULL;
    ferry_backend whole;
    copy_sized(&whole, sizeof whole, tables);
    return whole.options;
}

static ferry_status check_given(const backend_set *set, given_option item, ferry_error *error) {
    const manifest *owner = NULL;
    FERRY_TRY(backend_set_find(set, item.name, &owner, error));
    declarations declared = declarations_of(owner);
    if (!declared)
        return FERRY_OK;
    const ferry_backend_option *option = find_declared(declared, item.key);
    return option ? check_value(owner->name, option, item.value, error)
                  : refuse_key(owner->name, declared, item.key, error);
}

ferry_status options_check_given(const backend_set *set, ferry_error *error) {
    span rest = span_of(set->settings.options.backend_options);
    for (given_option item; next_given(&rest, &item);) {
        if (!item.name.length)
            return FAIL(error, FERRY_BAD_ARGUMENT,
                        "the backend option \"%.*s\" is not like cpu.isa=avx2",
                        SPAN_ARGUMENTS(item.whole));
        if (check_given(set, item, error) != FERRY_OK) {
            error_prefix(error, "the backend option \"%.*s\": ", SPAN_ARGUMENTS(item.whole));
            return FERRY_BAD_ARGUMENT;
        }
    }
    return FERRY_OK;
}

static bool is_same_letter(char a, char b) {
    return isalnum((unsigned char)a) ? tolower((unsigned char)a) == tolower((unsigned char)b)
                                     : !isalnum((unsigned char)b);
}

static span without(span text, size_t letters) {
    return (span){text.start + letters, text.length - letters};
}

/* Whether so many letters added, lost, changed or swapped lead from one to the other. */
static bool is_within(span a, span b, int slips) { // NOLINT(misc-no-recursion): `slips` deep
    while (a.length && b.length && is_same_letter(*a.start, *b.start))
        a = without(a, 1), b = without(b, 1);
    if (!a.length || !b.length)
        return a.length + b.length <= (size_t)slips;
    if (slips-- == 0)
        return false;
    bool swapped = a.length > 1 && b.length > 1 && is_same_letter(a.start[0], b.start[1]) &&
                   is_same_letter(a.start[1], b.start[0]);
    return is_within(without(a, 1), b, slips) || is_within(a, without(b, 1), slips) ||
           is_within(without(a, 1), without(b, 1), slips) ||
           (swapped && is_within(without(a, 2), without(b, 2), slips));
}

static ferry_status check_stray_key(const backend *self, span source, span key,
                                    ferry_error *error) {
    declarations declared = self->tables.options;
    for (declarations at = declared; *at; at++) {
        span known = span_of((*at)->key);
        if (is_within(key, known, known.length < SHORT_KEY ? 1 : 2)) {
            refuse_key(self->name, declared, key, error);
            error_prefix(error, "%.*s: ", SPAN_ARGUMENTS(source));
            return FERRY_BAD_ARGUMENT;
        }
    }
    log_write(&self->set->settings, FERRY_LOG_INFO, "%.*s: backend %s has no option \"%.*s\"",
              SPAN_ARGUMENTS(source), self->name, SPAN_ARGUMENTS(key));
    return FERRY_OK;
}

static ferry_status check_variable(const backend *self, const char *entry, size_t prefix_length,
                                   ferry_error *error) {
    char name[NAME_BYTES];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(entry, "="), entry);
    if (!settings_variable(&self->set->settings, name))
        return FERRY_OK;
    for (declarations at = self->tables.options; *at; at++) {
        char known[NAME_BYTES];
        name_variable(span_of(self->name), (*at)->key, known);
        if (strcmp(name, known) == 0)
            return FERRY_OK;
    }
    return check_stray_key(self, span_of(name), span_of(name + prefix_length), error);
}

ferry_status options_check_ambient(const backend *self, ferry_error *error) {
    if (!self->tables.options || !*self->tables.options)
        return FERRY_OK;
    char prefix[NAME_BYTES];
    name_variable(span_of(self->name), "", prefix);
    size_t length = strlen(prefix);
    for (char **entry = environ; !self->set->settings.options.ignore_environment && entry && *entry;
         entry++)
        if (strncmp(*entry, prefix, length) == 0)
            FERRY_TRY(check_variable(self, *entry, length, error));
    for (int32_t i = 0; i < self->manifest->options.count; i++) {
        span key = span_of(self->manifest->options.items[i].key);
        if (!find_declared(self->tables.options, key))
            FERRY_TRY(check_stray_key(self, span_of("its manifest"), key, error));
    }
    for (declarations at = self->tables.options; *at; at++)
        FERRY_TRY(check_value(self->name, *at,
                              span_of(option_find(self->set, self->name, (*at)->key)), error));
    return FERRY_OK;
}
