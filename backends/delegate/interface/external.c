#include "external.h"

#include "platform/loader.h"

#include <stdio.h>
#include <string.h>

typedef tflite_delegate *create_call(const char *const *keys, const char *const *values,
                                     size_t count, void (*report)(const char *message));

/* The callback has no argument of ours, and a delegate may keep it. */
static _Thread_local char last_report[512];

static void note_report(const char *message) {
    snprintf(last_report, sizeof last_report, "%s", message ? message : "");
}

/* Whether the loader's complaint is of a symbol in the namespace tflite. */
static bool names_interpreter(const char *complaint) {
    return strstr(complaint, "_ZN6tflite") || strstr(complaint, "_ZNK6tflite");
}

bool external_delegate_open(external_delegate *self, const char *library, const char *const *keys,
                            const char *const *values, size_t count, ferry_error *error) {
    *self = (external_delegate){0};
    /* A symbol that is missing must fail here, and not end the process when it is first used. */
    void *handle = platform_open_library(library, RTLD_NOW);
    if (!handle) {
        const char *cause = dlerror();
        snprintf(error->message, sizeof error->message, "cannot load the delegate%s: %s",
                 cause && names_interpreter(cause)
                     ? ", which needs the C++ of TensorFlow Lite's own interpreter"
                     : "",
                 cause ? cause : library);
        return false;
    }
    create_call *create = dlsym(handle, "tflite_plugin_create_delegate");
    self->destroy = dlsym(handle, "tflite_plugin_destroy_delegate");
    dlclose(handle);
    if (!create || !self->destroy) {
        snprintf(error->message, sizeof error->message,
                 "%s is not an external delegate: it has no symbol tflite_plugin_%s_delegate",
                 library, create ? "destroy" : "create");
        return false;
    }
    last_report[0] = '\0';
    self->delegate = create(keys, values, count, note_report);
    if (!self->delegate)
        snprintf(error->message, sizeof error->message, "%s made no delegate: %s", library,
                 last_report[0] ? last_report : "it lacks its device, or an option is wrong");
    return self->delegate;
}
