/* The XNNPACK and GPU delegates only name a backend. Any other delegate becomes a backend, which is
 * linked into the interpreter's sessions. */
#include "delegation.h"

#include "interface/external.h"
#include "platform/environment.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* ---- Stand-ins ---- */

typedef struct stand_in {
    tflite_delegate delegate;
    const char *backend;
    tflite_xnnpack_options options;
    char later_options[64]; /* which an app that was built against a later release may read */
} stand_in;

static tflite_status refuse_other_runtime(tflite_context *context, tflite_delegate *delegate) {
    (void)delegate;
    context->report(context, "this delegate works only in Ferry's own interpreter");
    return TFLITE_ERROR;
}

static const stand_in *as_stand_in(const tflite_delegate *delegate) {
    return delegate && delegate->prepare == refuse_other_runtime ? delegate->user : NULL;
}

static tflite_delegate *make_stand_in(const char *backend, tflite_xnnpack_options options) {
    stand_in *self = malloc(sizeof *self);
    if (self)
        *self = (stand_in){{.user = self, .prepare = refuse_other_runtime}, backend, options};
    return self ? &self->delegate : NULL;
}

tflite_xnnpack_options TfLiteXNNPackDelegateOptionsDefault(void) {
    return (tflite_xnnpack_options){.flags = 3}; /* both kinds of 8-bit operator */
}

tflite_delegate *TfLiteXNNPackDelegateCreate(const tflite_xnnpack_options *options) {
    return make_stand_in("cpu", options ? *options : TfLiteXNNPackDelegateOptionsDefault());
}

tflite_delegate *TfLiteXNNPackDelegateCreateWithThreadpool(const tflite_xnnpack_options *options,
                                                           tflite_context *context) {
    (void)context;
    return TfLiteXNNPackDelegateCreate(options);
}

const tflite_xnnpack_options *TfLiteXNNPackDelegateGetOptions(tflite_delegate *delegate) {
    return as_stand_in(delegate) ? &as_stand_in(delegate)->options : NULL;
}

int TfLiteXNNPackDelegateGetFlags(tflite_delegate *delegate) {
    return as_stand_in(delegate) ? (int)as_stand_in(delegate)->options.flags : 0;
}

void *TfLiteXNNPackDelegateGetThreadPool(tflite_delegate *delegate) {
    (void)delegate;
    return NULL;
}

void TfLiteXNNPackDelegateDelete(tflite_delegate *delegate) {
    free(delegate);
}

/* A model's interpreters always share its packed weights, so a cache has nothing to hold. */
void *TfLiteXNNPackDelegateWeightsCacheCreate(void) {
    return malloc(1);
}

void *TfLiteXNNPackDelegateWeightsCacheCreateWithSize(size_t bytes) {
    (void)bytes;
    return TfLiteXNNPackDelegateWeightsCacheCreate();
}

bool TfLiteXNNPackDelegateWeightsCacheFinalizeSoft(void *cache) {
    return cache;
}

bool TfLiteXNNPackDelegateWeightsCacheFinalizeHard(void *cache) {
    return cache;
}

void TfLiteXNNPackDelegateWeightsCacheDelete(void *cache) {
    free(cache);
}

tflite_gpu_options TfLiteGpuDelegateOptionsV2Default(void) {
    /* Precision comes first, and quantised models are allowed. */
    return (tflite_gpu_options){.priorities = {1}, .flags = 1, .most_partitions = 1};
}

tflite_delegate *TfLiteGpuDelegateV2Create(const tflite_gpu_options *options) {
    (void)options;
    return make_stand_in("opencl", (tflite_xnnpack_options){0});
}

void TfLiteGpuDelegateV2Delete(tflite_delegate *delegate) {
    free(delegate);
}

tflite_nnapi_options TfLiteNnapiDelegateOptionsDefault(void) {
    return (tflite_nnapi_options){.preference = -1, .avoids_processor = 1, .most_partitions = 3};
}

tflite_delegate *TfLiteNnapiDelegateCreate(const tflite_nnapi_options *options) {
    (void)options;
    report_error(&(reporter){0}, "Ferry does not support NNAPI");
    return NULL;
}

void TfLiteNnapiDelegateDelete(tflite_delegate *delegate) {
    (void)delegate;
}

/* ---- External delegates ---- */

typedef struct loaded {
    tflite_delegate delegate;
    external_delegate external;
} loaded;

static tflite_status apply_loaded(tflite_context *context, tflite_delegate *delegate) {
    return subgraph_apply(subgraph_of(context), ((loaded *)delegate)->external.delegate);
}

tflite_status TfLiteExternalDelegateOptionsInsert(tflite_external_options *options, const char *key,
                                                  const char *value) {
    if (options->count < 0 || options->count >= TFLITE_EXTERNAL_OPTIONS)
        return TFLITE_ERROR;
    options->keys[options->count] = key;
    options->values[options->count++] = value;
    return TFLITE_OK;
}

tflite_external_options TfLiteExternalDelegateOptionsDefault(const char *library) {
    return (tflite_external_options){.library = library,
                                     .insert = TfLiteExternalDelegateOptionsInsert};
}

tflite_delegate *TfLiteExternalDelegateCreate(const tflite_external_options *options) {
    loaded *self = options && options->library ? calloc(1, sizeof *self) : NULL;
    ferry_error error;
    if (!self)
        return NULL;
    self->delegate.prepare = apply_loaded;
    if (external_delegate_open(&self->external, options->library, options->keys, options->values,
                               (size_t)options->count, &error))
        return &self->delegate;
    report_error(&(reporter){0}, "%s", error.message);
    free(self);
    return NULL;
}

void TfLiteExternalDelegateDelete(tflite_delegate *delegate) {
    loaded *self = (loaded *)delegate;
    if (self)
        self->external.destroy(self->external.delegate);
    free(self);
}

/* ---- Backends ---- */

enum { NAME_BYTES = 16 };

struct delegation {
    int count; /* of the delegates that are no stand-ins */
    int32_t threads;
    hosting hostings[MOST_DELEGATES];
    ferry_backend tables[MOST_DELEGATES];
    const ferry_backend *linked[MOST_DELEGATES + 1];
    char names[MOST_DELEGATES][NAME_BYTES];
    char list[(MOST_DELEGATES + 1) * NAME_BYTES];
};

/* A backend's `create` has no argument of ours. It is called by the thread that has just called
 * delegation_choose(), and each place in the list has its own. */
static _Thread_local const delegation *being_opened;

static ferry_status create_at(int place, const ferry_host *host, void **context) {
    hosting *chosen = (hosting *)&being_opened->hostings[place];
    chosen->host = host;
    *context = chosen;
    return FERRY_OK;
}

#define CREATE_AT(place)                                                                           \
    static ferry_status create_##place(const ferry_host *host, void **context) {                   \
        return create_at(place, host, context);                                                    \
    }
/* clang-format off */
CREATE_AT(0) CREATE_AT(1) CREATE_AT(2) CREATE_AT(3)
CREATE_AT(4) CREATE_AT(5) CREATE_AT(6) CREATE_AT(7)
static ferry_status (*const creators[MOST_DELEGATES])(const ferry_host *, void **) = {
    create_0, create_1, create_2, create_3, create_4, create_5, create_6, create_7};
/* clang-format on */

static void list_backend(delegation *self, const char *name) {
    size_t length = strlen(self->list);
    snprintf(self->list + length, sizeof self->list - length, "%s;", name);
}

static void add_backend(delegation *self, tflite_delegate *delegate, subgraph_owner owner) {
    int place = self->count++;
    owner.find_metadata = NULL; /* it may speak of tensors by the file's numbers */
    snprintf(self->names[place], NAME_BYTES, "app%d", place + 1);
    self->hostings[place] = (hosting){.delegate = delegate, .owner = owner};
    self->tables[place] = (ferry_backend){FERRY_BACKEND_HEADER,
                                          .name = self->names[place],
                                          .version = FERRY_VERSION,
                                          .create = creators[place],
                                          .generator = &hosting_generator,
                                          .custom_operators = hosting_custom_operators};
    self->linked[place] = &self->tables[place];
    list_backend(self, self->names[place]);
}

delegation *delegation_create(tflite_interpreter *interpreter) {
    const tflite_options *options = &interpreter->options;
    delegation *self = calloc(1, sizeof *self);
    if (!self)
        return NULL;
    self->threads = options->threads > 1 ? options->threads : 1;
    for (int i = 0; i < options->delegate_count; i++) {
        const stand_in *named = as_stand_in(options->delegates[i]);
        if (!named)
            add_backend(self, options->delegates[i], interpreter_as_owner(interpreter));
        else
            list_backend(self, named->backend);
        if (named && named->options.threads > self->threads)
            self->threads = named->options.threads;
    }
    list_backend(self, "cpu");
    return self;
}

static bool is_set(const char *variable) {
    const char *value = platform_variable(variable);
    return value && value[strspn(value, " \t\r\n")];
}

void delegation_choose(const delegation *self, ferry_options *options) {
    being_opened = self;
    options->linked_backends = self->linked;
    options->backends = is_set("FERRY_BACKENDS") ? NULL : self->list;
    options->threads = is_set("FERRY_THREADS")             ? 0
                       : self->threads > FERRY_MAX_THREADS ? FERRY_MAX_THREADS
                                                           : self->threads;
}

bool delegation_has_failed(const delegation *self) {
    for (int i = 0; i < self->count; i++)
        if (self->hostings[i].has_failed)
            return true;
    return false;
}
