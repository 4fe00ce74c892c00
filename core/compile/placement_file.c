#include "compile/placement_file.h"

#include "base/error.h"
#include "base/ini_file.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

typedef struct reading {
    program *program;
    bool applying; /* the first pass only checks, so that a foreign file changes nothing */
    bool names_model;
    ferry_error mismatch;
} reading;

static ferry_status check_model(reading *self, span key, span text, ferry_error *error) {
    char fingerprint[17];
    int32_t subgraph = 0;
    if (span_is(key, "fingerprint")) {
        snprintf(fingerprint, sizeof fingerprint, "%016" PRIx64,
                 ferry_model_fingerprint(self->program->backends.settings.model));
        self->names_model = true;
        if (!span_is(text, fingerprint))
            error_write(&self->mismatch, FERRY_BAD_DATA, "it was made for another model");
    } else if (span_is(key, "subgraph")) {
        if (!span_to_integer(text, &subgraph))
            return FAIL(error, FERRY_BAD_ARGUMENT, "the subgraph is not a whole number");
        if (subgraph != self->program->subgraph)
            error_write(&self->mismatch, FERRY_BAD_DATA, "it was made for another signature");
    }
    return FERRY_OK;
}

static ferry_status find_backend(reading *self, span name, backend **found, ferry_error *error) {
    ferry_error cause;
    *found = NULL;
    ferry_status status = backend_load_named(&self->program->backends, name, found, &cause);
    if (status == FERRY_NO_MEMORY)
        return FAIL_NO_MEMORY(error);
    if (status != FERRY_OK)
        error_write(&self->mismatch, status, "%s", cause.message);
    return FERRY_OK;
}

static ferry_status check_device(reading *self, span name, span text, ferry_error *error) {
    backend *found = NULL;
    FERRY_TRY(find_backend(self, name, &found, error));
    char device[FERRY_PLACEMENT_DEVICE_LENGTH + 1] = "";
    snprintf(device, sizeof device, "%s", found ? backend_description(found) : "");
    device[strcspn(device, FERRY_PLACEMENT_DEVICE_ENDS)] = '\0';
    span actual = span_of(device);
    if (found &&
        (actual.length != text.length || memcmp(actual.start, text.start, text.length) != 0))
        error_write(&self->mismatch, FERRY_BAD_DATA,
                    "it was made for another device: %s was \"%.*s\", and is \"%s\"", found->name,
                    SPAN_ARGUMENTS(text), backend_description(found));
    return FERRY_OK;
}

static ferry_status read_operators(reading *self, span range, span name, ferry_error *error) {
    int32_t first = 0;
    int32_t last = 0;
    backend *found = NULL;
    if (!pins_parse_range(range, &first, &last))
        return FAIL(error, FERRY_BAD_ARGUMENT, "\"%.*s\" is not an index or a range, such as 10-14",
                    SPAN_ARGUMENTS(range));
    FERRY_TRY(find_backend(self, name, &found, error));
    if (!self->applying)
        return FERRY_OK;
    return pins_set_range(&self->program->pins, &self->program->backends.memory, first, last,
                          (pin){found, PIN_MEASURED}, error);
}

static ferry_status visit(void *user, span section, span key, span text, ferry_error *error) {
    reading *self = user;
    if (self->mismatch.status != FERRY_OK)
        return FERRY_OK;
    if (span_is(section, "operators"))
        return read_operators(self, key, text, error);
    if (self->applying)
        return FERRY_OK;
    if (span_is(section, "model"))
        return check_model(self, key, text, error);
    return span_is(section, "devices") ? check_device(self, key, text, error) : FERRY_OK;
}

ferry_status placement_file_apply(program *self, ferry_error *error) {
    const char *path = self->backends.settings.options.placement_file;
    if (!path)
        return FERRY_OK;
    reading state = {.program = self};
    FERRY_TRY(ini_file_read(path, visit, &state, error));
    if (state.mismatch.status == FERRY_OK && !state.names_model)
        return FAIL(error, FERRY_BAD_ARGUMENT,
                    "%s is not a placement file: it has no fingerprint under [model]", path);
    if (self->trains)
        error_write(&state.mismatch, FERRY_BAD_DATA, "it was made for inference");
    if (state.mismatch.status != FERRY_OK) {
        log_write(&self->backends.settings, FERRY_LOG_WARN, "ignoring the placement file %s: %s",
                  path, state.mismatch.message);
        return FERRY_OK;
    }
    state.applying = true;
    return ini_file_read(path, visit, &state, error);
}
