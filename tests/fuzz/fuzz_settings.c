/* Any text as a backend list, as pins, as backend options, as a placement file, as a manifest or as
 * a delegate's options. The first byte says which. */
#include "ferry/inspect.h"
#include "fixtures.h"
#include "plugin/manifest.h"

#include <inttypes.h>
#include <string.h>

static void read_manifest(const char *path) {
    pool memory = {.allocator = allocator_or_default(NULL)};
    manifest found;
    manifest_read(&memory, "/proc/self/fd", strrchr(path, '/') + 1, &found, NULL);
    pool_release(&memory);
}

/* The options are split before the library is looked for. */
static ferry_options with_delegate(const char *text) {
    setenv("FERRY_DELEGATE_OPTIONS", text, 1);
    ferry_options options = seed_options();
    options.ignore_environment = false;
    options.backends = "delegate";
    options.backend_options = "delegate.library=/dev/null";
    return options;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes) {
    static ferry_model *model;
    char text[4096];
    model = model ? model : seed_dense_model();
    if (bytes == 0)
        return 0;
    ferry_options options = seed_options();
    int kind = data[0] % 6;
    int length = kind != 3 ? 0
                           : snprintf(text, sizeof text, "[model]\nfingerprint=%016" PRIx64 "\n",
                                      ferry_model_fingerprint(model));
    snprintf(text + length, sizeof text - (size_t)length, "%.*s", (int)bytes - 1,
             (const char *)data + 1);
    const char **targets[] = {&options.backends, &options.op_backend, &options.backend_options};
    if (kind == 4) {
        read_manifest(memory_file(data + 1, bytes - 1));
        return 0;
    }
    if (kind == 3)
        options.placement_file = memory_file(text, strlen(text));
    else if (kind == 5)
        options = with_delegate(text);
    else
        *targets[kind] = text;
    ferry_session *session = NULL;
    ferry_session_create(model, &options, &session, NULL);
    ferry_session_destroy(session);
    return 0;
}
