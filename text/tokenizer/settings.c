#include "tokenizer/settings.h"

#include "basics/fail.h"

#include <string.h>

setting_text setting_string(const json_t *object, const char *key, const char *fallback) {
    const json_t *value = json_object_get(object, key);
    if (json_is_string(value))
        return (setting_text){json_string_value(value), json_string_length(value)};
    return (setting_text){fallback, strlen(fallback)};
}

bool setting_flag(const json_t *object, const char *key, bool fallback) {
    const json_t *value = json_object_get(object, key);
    return json_is_boolean(value) ? json_is_true(value) : fallback;
}

bool setting_is(const json_t *object, const char *key, const char *value) {
    return strcmp(setting_string(object, key, "").data, value) == 0;
}

ferry_status settings_read_steps(const json_t *step, const char *key, step_reader *read, void *user,
                                 ferry_error *error) {
    if (!step || json_is_null(step))
        return FERRY_OK;
    const json_t *members = json_object_get(step, key);
    if (!setting_is(step, "type", "Sequence") || !json_is_array(members))
        return read(user, step, error);
    for (size_t i = 0; i < json_array_size(members); i++)
        FERRY_TRY(settings_read_steps(json_array_get(members, i), key, read, user, error));
    return FERRY_OK;
}

ferry_status settings_refuse(const json_t *step, const char *part, ferry_error *error) {
    return TEXT_FAIL(error, FERRY_UNSUPPORTED, "the tokenizer's %s \"%s\" is not supported", part,
                     setting_string(step, "type", "").data);
}

ferry_status settings_check_room(size_t step_count, const char *part, ferry_error *error) {
    if (step_count < MAX_STEPS)
        return FERRY_OK;
    return TEXT_FAIL(error, FERRY_OVER_LIMIT, "the tokenizer's %s has more than %d steps", part,
                     MAX_STEPS);
}

prepend_scheme setting_prepend_scheme(const json_t *step) {
    if (!setting_flag(step, "add_prefix_space", true) ||
        setting_is(step, "prepend_scheme", "never"))
        return PREPEND_NEVER;
    return setting_is(step, "prepend_scheme", "first") ? PREPEND_FIRST : PREPEND_ALWAYS;
}
