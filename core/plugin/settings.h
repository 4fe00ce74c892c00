/* A session's options, completed from the environment and the model's package. */
#ifndef FERRY_PLUGIN_SETTINGS_H
#define FERRY_PLUGIN_SETTINGS_H

#include "graph/model.h"
#include "platform/cores.h"

#include <stdarg.h>

typedef struct settings {
    ferry_options options; /* strings are trimmed, and NULL if unset */
    bool onert_backends;   /* the list came under onert's name, so unknown names are skipped */
    platform_cores cores;
    const ferry_model *model;
    pool *memory;
} settings;

/* `given` and `model` may be NULL. */
ferry_status settings_resolve(settings *result, pool *memory, const ferry_options *given,
                              const ferry_model *model, ferry_error *error);

/* A variable's value; NULL if it is unset or blank, or the environment is ignored. */
const char *settings_variable(const settings *from, const char *name);
/* The same for one of onert's names, which an nnpackage's config file may set too. */
const char *settings_onert(const settings *from, const char *name);

void log_write(const settings *to, ferry_log_level level, const char *format, ...)
    FERRY_PRINTF(3, 4);
void log_write_list(const settings *to, ferry_log_level level, const char *source,
                    const char *format, va_list list);

#endif
