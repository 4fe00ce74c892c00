/* The backend that hosts an external delegate of TensorFlow Lite. Any number of manifests may name
 * this library, each with a delegate of its own. */
#include "interface/external.h"
#include "interface/hosting.h"

#include <ctype.h>
#include <string.h>

enum { MOST_OPTIONS = 256 };

typedef struct hosted {
    hosting hosting;
    external_delegate external;
    const char *library;
    size_t option_count;
    const char *keys[MOST_OPTIONS], *values[MOST_OPTIONS];
    char text[]; /* where those point */
} hosted;

static char *trim(char *text) {
    for (size_t end = strlen(text); end > 0 && isspace((unsigned char)text[end - 1]);)
        text[--end] = '\0';
    return text + strspn(text, " \t\r");
}

/* As TensorFlow Lite's own tools take them: key:value;key:value. A ';' would end the option in
 * `backend_options`, so ASCII's record separator does as well. */
static ferry_status split_options(hosted *self, const ferry_host *host) {
    for (char *rest = self->text, *item; (item = strsep(&rest, ";\n\x1E"));) {
        item = trim(item);
        if (!*item)
            continue;
        char *divide = item + strcspn(item, ":=");
        if (!*divide || divide == item)
            return host->fail(host, FERRY_BAD_ARGUMENT,
                              "the delegate's option \"%s\" is not like key:value", item);
        if (self->option_count == MOST_OPTIONS)
            return host->fail(host, FERRY_BAD_ARGUMENT, "a delegate takes %d options at most",
                              MOST_OPTIONS);
        *divide = '\0';
        self->keys[self->option_count] = trim(item);
        self->values[self->option_count++] = trim(divide + 1);
    }
    return FERRY_OK;
}

/* Delegates report each node that they leave out, so a report is no warning. */
static void log_report(void *user, const char *message) {
    const ferry_host *host = user;
    host->log(host, FERRY_LOG_INFO, "%s", message);
}

static void destroy(void *context) {
    hosted *self = context;
    if (self->external.delegate)
        self->external.destroy(self->external.delegate);
    self->hosting.host->release(self->hosting.host, self);
}

static ferry_status create(const ferry_host *host, void **context) {
    const char *library = host->option(host, "library");
    const char *options = host->option(host, "options");
    if (!library)
        return host->fail(host, FERRY_BACKEND_ERROR,
                          "its option \"library\" names no TensorFlow Lite delegate");
    size_t text_bytes = options ? strlen(options) + 1 : 1;
    hosted *self = host->allocate(host, sizeof *self + text_bytes);
    if (!self)
        return host->fail(host, FERRY_NO_MEMORY, "no memory for the delegate's options");
    *self = (hosted){.hosting = {.host = host, .owner = {(void *)host, log_report}},
                     .library = library};
    memcpy(self->text, options ? options : "", text_bytes);
    ferry_error cause;
    ferry_status status = split_options(self, host);
    if (status == FERRY_OK && !external_delegate_open(&self->external, library, self->keys,
                                                      self->values, self->option_count, &cause))
        status = host->fail(host, FERRY_BACKEND_ERROR, "%s", cause.message);
    if (status != FERRY_OK) {
        destroy(self);
        return status;
    }
    self->hosting.delegate = self->external.delegate;
    *context = self;
    return FERRY_OK;
}

static const char *describe(void *context) {
    return ((const hosted *)context)->library;
}

static const ferry_backend_option library_option = {sizeof library_option, "library"};
static const ferry_backend_option options_option = {sizeof options_option, "options"};
static const ferry_backend_option *const known_options[] = {&library_option, &options_option, NULL};

static const ferry_backend tables = {
    FERRY_BACKEND_HEADER,
    .name = "delegate",
    .version = "0.1.0",
    .create = create,
    .destroy = destroy,
    .describe = describe,
    .generator = &hosting_generator,
    .custom_operators = hosting_custom_operators,
    .options = known_options,
    .lost_in_fork = true, /* nothing is known of the delegate's threads and driver */
    .priority = -1,
};

FERRY_BACKEND(delegate, tables)
