#include "plugin/manifest.h"

#include "base/error.h"
#include "base/ini_file.h"

#include <ctype.h>
#include <string.h>

typedef struct manifest_reading {
    pool *memory;
    const char *folder;
    manifest *result;
} manifest_reading;

static char *lower_case(pool *memory, span text) {
    char *copy = pool_text(memory, text.start, text.length);
    for (size_t i = 0; copy && i < text.length; i++)
        copy[i] = (char)tolower((unsigned char)copy[i]);
    return copy;
}

static ferry_status set_name(manifest_reading *reading, span value, ferry_error *error) {
    bool plain = value.length > 0;
    for (size_t i = 0; i < value.length; i++)
        plain &= isalnum((unsigned char)value.start[i]) || strchr("_-", value.start[i]);
    if (!plain)
        return FAIL(error, FERRY_BAD_ARGUMENT,
                    "the name \"%.*s\" must be made of letters, digits, _ and -",
                    SPAN_ARGUMENTS(value));
    const char *name = lower_case(reading->memory, value);
    if (!name)
        return FAIL_NO_MEMORY(error);
    reading->result->name = name;
    return FERRY_OK;
}

static ferry_status set_backend_key(manifest_reading *reading, span key, span value,
                                    ferry_error *error) {
    manifest *result = reading->result;
    if (span_is(key, "name"))
        return set_name(reading, value, error);
    if (span_is(key, "priority") && !span_to_integer(value, &result->priority))
        return FAIL(error, FERRY_BAD_ARGUMENT, "the priority \"%.*s\" is not a whole number",
                    SPAN_ARGUMENTS(value));
    const char **member = span_is(key, "aliases")   ? &result->aliases
                          : span_is(key, "library") ? &result->library
                                                    : NULL;
    if (!member || !value.length)
        return FERRY_OK; /* a later version may know the key */
    bool relative = member == &result->library && value.start[0] != '/';
    const char *text = pool_format(reading->memory, "%s%s%.*s", relative ? reading->folder : "",
                                   relative ? "/" : "", (int)value.length, value.start);
    if (!text)
        return FAIL_NO_MEMORY(error);
    *member = text;
    return FERRY_OK;
}

static ferry_status visit(void *user, span section, span key, span value, ferry_error *error) {
    manifest_reading *reading = user;
    if (span_is(section, "backend"))
        return set_backend_key(reading, key, value, error);
    if (!span_is(section, "options"))
        return FERRY_OK;
    manifest_option option = {lower_case(reading->memory, key),
                              pool_text(reading->memory, value.start, value.length)};
    if (!option.key || !option.value ||
        !LIST_PUSH(reading->memory, reading->result->options, option))
        return FAIL_NO_MEMORY(error);
    return FERRY_OK;
}

ferry_status manifest_read(pool *memory, const char *folder, const char *file, manifest *result,
                           ferry_error *error) {
    span stem = {file, strlen(file) - strlen(".ini")};
    *result = (manifest){.name = lower_case(memory, stem), .library = "", .aliases = ""};
    const char *path = pool_format(memory, "%s/%s", folder, file);
    if (!path || !result->name)
        return FAIL_NO_MEMORY(error);

    manifest_reading reading = {memory, folder, result};
    ferry_error problem;
    ferry_status status = ini_file_read(path, visit, &reading, &problem);
    if (status == FERRY_OK && !result->library[0])
        status = FAIL(&problem, FERRY_BAD_ARGUMENT, "%s has no library under [backend]", path);
    if (status == FERRY_OK)
        return FERRY_OK;
    result->problem = pool_format(memory, "%s", problem.message);
    return result->problem && status != FERRY_NO_MEMORY ? FERRY_OK : FAIL_NO_MEMORY(error);
}
