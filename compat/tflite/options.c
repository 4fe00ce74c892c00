/* TfLiteInterpreterOptions. */
#include "interpreter.h"

#include <stdlib.h>
#include <string.h>

#define NO_MEMORY "there was no memory for an option"

static void add_kernel(tflite_options *self, const char *name, tflite_kernel kernel) {
    given_kernel *list = realloc(self->kernels, ((size_t)self->kernel_count + 1) * sizeof *list);
    if (list)
        self->kernels = list;
    char *copy = list && name ? strdup(name) : NULL;
    if (!list || (name && !copy))
        self->problem = NO_MEMORY;
    else
        list[self->kernel_count++] = (given_kernel){kernel, copy};
}

bool options_copy(tflite_options *to, const tflite_options *from) {
    *to = *from;
    to->kernels = NULL;
    to->kernel_count = 0;
    for (int i = 0; i < from->kernel_count; i++)
        add_kernel(to, from->kernels[i].name, from->kernels[i].kernel);
    return to->kernel_count == from->kernel_count;
}

void options_release(tflite_options *self) {
    for (int i = 0; i < self->kernel_count; i++)
        free(self->kernels[i].name);
    free(self->kernels);
}

tflite_options *TfLiteInterpreterOptionsCreate(void) {
    return calloc(1, sizeof(tflite_options));
}

tflite_options *TfLiteInterpreterOptionsCopy(const tflite_options *from) {
    tflite_options *copy = TfLiteInterpreterOptionsCreate();
    if (!copy || options_copy(copy, from))
        return copy;
    TfLiteInterpreterOptionsDelete(copy);
    return NULL;
}

void TfLiteInterpreterOptionsDelete(tflite_options *options) {
    if (options)
        options_release(options);
    free(options);
}

void TfLiteInterpreterOptionsSetNumThreads(tflite_options *options, int32_t threads) {
    options->threads = threads;
}

void TfLiteInterpreterOptionsSetErrorReporter(tflite_options *options, tflite_reporter *report,
                                              void *user) {
    options->reporter = (reporter){report, user};
}

tflite_status TfLiteInterpreterOptionsEnableCancellation(tflite_options *options, bool enable) {
    options->can_cancel = enable;
    return TFLITE_OK;
}

void TfLiteInterpreterOptionsAddDelegate(tflite_options *options, tflite_delegate *delegate) {
    if (!delegate)
        options->problem = "a delegate is NULL";
    else if (options->delegate_count == MOST_DELEGATES)
        options->problem = "Ferry takes 8 delegates at most";
    else
        options->delegates[options->delegate_count++] = delegate;
}

void TfLiteInterpreterOptionsSetEnableDelegateFallback(tflite_options *options, bool enable) {
    options->falls_back = enable;
}

void TfLiteInterpreterOptionsSetUseNNAPI(tflite_options *options, bool enable) {
    options->wants_nnapi = enable;
}

void TfLiteInterpreterOptionsSetTelemetryProfiler(tflite_options *options, void *profiler) {
    if (profiler)
        options->problem = "Ferry does not support a telemetry profiler; FERRY_TRACE names a file "
                           "for the time of each step";
}

void TfLiteInterpreterOptionsAddOperator(tflite_options *options, tflite_operator *kernel) {
    add_kernel(options, kernel->custom_name,
               (tflite_kernel){.code = kernel->code, .version = kernel->version, .opaque = kernel});
}

/* An app that was built against an older release has a shorter struct. */
static tflite_kernel read_kernel(const tflite_kernel *given, int32_t code, int version) {
    tflite_kernel kernel = {0};
    memcpy(&kernel, given, offsetof(tflite_kernel, opaque));
    kernel.opaque = kernel.invoke ? NULL : given->opaque;
    kernel.code = code;
    kernel.version = version;
    return kernel;
}

void TfLiteInterpreterOptionsAddCustomOp(tflite_options *options, const char *name,
                                         const tflite_kernel *kernel, int32_t first_version,
                                         int32_t last_version) {
    if (first_version <= last_version)
        add_kernel(options, name, read_kernel(kernel, FERRY_OP_CUSTOM, first_version));
}

void TfLiteInterpreterOptionsAddBuiltinOp(tflite_options *options, int32_t code,
                                          const tflite_kernel *kernel, int32_t first_version,
                                          int32_t last_version) {
    if (first_version <= last_version)
        add_kernel(options, NULL, read_kernel(kernel, code, first_version));
}

void TfLiteInterpreterOptionsSetOpResolverExternalWithFallback(
    tflite_options *options, tflite_find_builtin *find_opaque_builtin,
    tflite_find_custom *find_opaque_custom, tflite_find_builtin *find_builtin,
    tflite_find_custom *find_custom, void *user) {
    options->resolver = (resolver){find_builtin,
                                   find_opaque_builtin,
                                   find_custom,
                                   find_opaque_custom,
                                   offsetof(tflite_kernel, asynchronous),
                                   user};
}

void TfLiteInterpreterOptionsSetOpResolverExternal(tflite_options *options,
                                                   tflite_find_builtin *find_builtin,
                                                   tflite_find_custom *find_custom, void *user) {
    TfLiteInterpreterOptionsSetOpResolverExternalWithFallback(options, find_builtin, find_custom,
                                                              NULL, NULL, user);
}

void TfLiteInterpreterOptionsSetOpResolver(tflite_options *options,
                                           tflite_find_builtin *find_builtin,
                                           tflite_find_custom *find_custom, void *user) {
    TfLiteInterpreterOptionsSetOpResolverExternalWithFallback(options, NULL, NULL, find_builtin,
                                                              find_custom, user);
}

void TfLiteInterpreterOptionsSetOpResolverV3(tflite_options *options,
                                             tflite_find_builtin *find_builtin,
                                             tflite_find_custom *find_custom, void *user) {
    TfLiteInterpreterOptionsSetOpResolver(options, find_builtin, find_custom, user);
}

void TfLiteInterpreterOptionsSetOpResolverV2(tflite_options *options,
                                             tflite_find_builtin *find_builtin,
                                             tflite_find_custom *find_custom, void *user) {
    TfLiteInterpreterOptionsSetOpResolver(options, find_builtin, find_custom, user);
}

void TfLiteInterpreterOptionsSetOpResolverV1(tflite_options *options,
                                             tflite_find_builtin *find_builtin,
                                             tflite_find_custom *find_custom, void *user) {
    TfLiteInterpreterOptionsSetOpResolver(options, find_builtin, find_custom, user);
    options->resolver.kernel_bytes = offsetof(tflite_kernel, opaque);
}
