#include "plugin/catalog.h"

#include "base/error.h"
#include "platform/image.h"
#include "plugin/beside.h"
#include "plugin/library.h"
#include "plugin/static_backends.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* What an app hands over itself goes ahead of anything installed. */
enum { APP_PRIORITY = 1000 };

static const manifest *find_by_name(const catalog *within, span name) {
    for (int32_t i = 0; i < within->entries.count; i++)
        if (span_is(name, within->entries.items[i].name))
            return &within->entries.items[i];
    return NULL;
}

const manifest *catalog_find(const catalog *within, span name) {
    const manifest *found = find_by_name(within, name);
    for (int32_t i = 0; !found && i < within->entries.count; i++) {
        span aliases = span_of(within->entries.items[i].aliases);
        for (span alias; span_next(&aliases, ",; \t", &alias);)
            if (alias.length == name.length && !strncasecmp(alias.start, name.start, name.length))
                found = &within->entries.items[i];
    }
    return found;
}

static ferry_status add(catalog *to, pool *memory, const manifest *entry, ferry_error *error) {
    if (find_by_name(to, span_of(entry->name)))
        return FERRY_OK;
    if (!LIST_PUSH(memory, to->entries, *entry))
        return FAIL_NO_MEMORY(error);
    manifest *entries = to->entries.items;
    for (int32_t i = to->entries.count - 1; i > 0 && entries[i - 1].priority < entry->priority;
         i--) {
        entries[i] = entries[i - 1];
        entries[i - 1] = *entry;
    }
    return FERRY_OK;
}

static void take_description(manifest *entry) {
    ferry_backend tables;
    copy_sized(&tables, sizeof tables, entry->tables);
    entry->aliases = tables.aliases ? tables.aliases : "";
    entry->priority = tables.priority;
}

static ferry_status add_tables(catalog *to, pool *memory, manifest entry, bool is_apps,
                               ferry_error *error) {
    FERRY_TRY(library_check_tables(entry.tables, error));
    entry.name = entry.tables->name;
    take_description(&entry);
    if (is_apps)
        entry.priority = APP_PRIORITY;
    return add(to, memory, &entry, error);
}

static ferry_status add_app_backends(catalog *to, const settings *from, ferry_error *error) {
    manifest entry = {.library = ""};
    for (const ferry_backend *const *tables = from->options.linked_backends; tables && *tables;
         tables++) {
        entry.tables = *tables;
        FERRY_TRY(add_tables(to, from->memory, entry, true, error));
    }
    span files = span_of(from->options.plugin_files);
    for (span file; span_next(&files, ":", &file);) {
        entry.library = pool_text(from->memory, file.start, file.length);
        if (!entry.library)
            return FAIL_NO_MEMORY(error);
        FERRY_TRY(library_open(entry.library, &entry.tables, error));
        FERRY_TRY(add_tables(to, from->memory, entry, true, error));
    }
    return FERRY_OK;
}

static int compare_names(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static bool is_manifest(const char *name) {
    const char *ending = strrchr(name, '.');
    return name[0] != '.' && ending && strcasecmp(ending, ".ini") == 0;
}

static ferry_status add_folder(catalog *to, const settings *from, const char *folder,
                               ferry_log_level if_missing, ferry_error *error) {
    DIR *listing = opendir(folder);
    if (!listing) {
        log_write(from, if_missing, "cannot look for backends in %s: %s", folder, strerror(errno));
        return FERRY_OK;
    }
    LIST(const char *) files = {0};
    bool listed = true;
    for (const struct dirent *file; listed && (file = readdir(listing));) {
        if (!is_manifest(file->d_name))
            continue;
        const char *name = pool_format(from->memory, "%s", file->d_name);
        listed = name && LIST_PUSH(from->memory, files, name);
    }
    closedir(listing);
    if (!listed)
        return FAIL_NO_MEMORY(error);
    if (files.count)
        qsort(files.items, (size_t)files.count, sizeof *files.items, compare_names);
    for (int32_t i = 0; i < files.count; i++) {
        manifest entry;
        FERRY_TRY(manifest_read(from->memory, folder, files.items[i], &entry, error));
        FERRY_TRY(add(to, from->memory, &entry, error));
    }
    return FERRY_OK;
}

/* One that does not load is kept with its problem, as it would be if it had a manifest. */
static ferry_status add_library(catalog *to, pool *memory, const char *folder, const char *name,
                                ferry_error *error) {
    if (find_by_name(to, span_of(name)))
        return FERRY_OK;
    manifest entry = {.name = name, .library = beside_path(memory, folder, name), .aliases = ""};
    if (!entry.library)
        return FAIL_NO_MEMORY(error);
    ferry_error problem;
    if (library_open(entry.library, &entry.tables, &problem) == FERRY_OK &&
        library_check_tables(entry.tables, &problem) == FERRY_OK)
        take_description(&entry);
    else if (!(entry.problem = pool_format(memory, "%s", problem.message)))
        return FAIL_NO_MEMORY(error);
    return add(to, memory, &entry, error);
}

/* The installed backends lie in a folder beside libferry, wherever that has been moved. Without
 * that folder, as in an APK, they lie beside libferry itself and describe themselves. */
static ferry_status add_installed(catalog *to, const settings *from, ferry_error *error) {
    const char *own = platform_own_folder();
    if (!own)
        return FERRY_OK;
    const char *folder = pool_format(from->memory, "%s/ferry/plugins.d", own);
    if (!folder)
        return FAIL_NO_MEMORY(error);
    if (access(folder, F_OK) == 0)
        return add_folder(to, from, folder, FERRY_LOG_DEBUG, error);
    backend_names names;
    if (!beside_list(from->memory, own, &names))
        return FAIL_NO_MEMORY(error);
    if (names.count)
        qsort(names.items, (size_t)names.count, sizeof *names.items, compare_names);
    for (int32_t i = 0; i < names.count; i++)
        FERRY_TRY(add_library(to, from->memory, own, names.items[i], error));
    return FERRY_OK;
}

ferry_status catalog_scan(catalog *result, const settings *from, ferry_error *error) {
    *result = (catalog){0};
    FERRY_TRY(add_app_backends(result, from, error));
    span folders = span_of(from->options.plugin_path);
    for (span item; span_next(&folders, ":", &item);) {
        const char *folder = pool_text(from->memory, item.start, item.length);
        if (!folder)
            return FAIL_NO_MEMORY(error);
        FERRY_TRY(add_folder(result, from, folder, FERRY_LOG_WARN, error));
    }
    if (!static_backends[0])
        return add_installed(result, from, error);
    for (ferry_backend_entry_point *const *linked = static_backends; *linked; linked++) {
        manifest entry = {.library = "", .tables = (*linked)(FERRY_ABI_MAJOR)};
        FERRY_TRY(add_tables(result, from->memory, entry, false, error));
    }
    return FERRY_OK;
}
