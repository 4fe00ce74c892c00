/* Backends' own options: where their values come from, and refusing misspelt ones. */
#ifndef FERRY_PLUGIN_OPTIONS_H
#define FERRY_PLUGIN_OPTIONS_H

#include "base/digest.h"
#include "plugin/backend.h"

/* As host->option(), for the backend of that name. */
const char *option_find(backend_set *set, const char *asker, const char *key);
/* Stands for `earlier`, and for every option that may change what the backend compiles. */
digest options_digest(const backend *self, digest earlier);

/* Checks each of the app's options against the backend that it names, used or not. */
ferry_status options_check_given(const backend_set *set, ferry_error *error);
/* Checks the variables and the manifest of a backend that is about to be used. Other programs and
 * other versions share those, so a key fails only if it is close to a known one. */
ferry_status options_check_ambient(const backend *self, ferry_error *error);

#endif
