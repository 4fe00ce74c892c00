#include "fixtures.h"

#include <sys/mman.h>
#include <unistd.h>

ferry_model *seed_dense_model(void) {
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(1, 2));
    int32_t w =
        ferry_builder_constant(b, "w", FERRY_FLOAT32, FERRY_SHAPE(2, 2), (float[]){1, 2, 3, 4});
    x = ferry_builder_apply(b, FERRY_OP_FULLY_CONNECTED, FERRY_LIST(x, w), NULL);
    x = ferry_builder_apply(b, FERRY_OP_TANH, FERRY_LIST(x), NULL);
    ferry_builder_output(b, ferry_builder_apply(b, FERRY_OP_NEG, FERRY_LIST(x), NULL));
    ferry_model *model = NULL;
    ferry_error error;
    require_success(ferry_builder_finish(b, &model, &error), &error);
    return model;
}

ferry_options seed_options(void) {
    return FERRY_OPTIONS(.backends = "cpu", .threads = 1, .ignore_environment = true,
                         .plugin_path = FERRY_BUILD_FOLDER "/lib/ferry/plugins.d",
                         .cache_folder = FERRY_BUILD_FOLDER "/cache");
}

const char *memory_file(const void *data, size_t bytes) {
    static int descriptor = -1;
    static char path[32];
    if (descriptor < 0)
        descriptor = memfd_create("input", MFD_CLOEXEC);
    if (ftruncate(descriptor, 0) != 0 || pwrite(descriptor, data, bytes, 0) != (ssize_t)bytes)
        abort();
    snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
    return path;
}
