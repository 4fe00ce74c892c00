/* Keeps a command from writing over what it reads, through any path or link. */
#ifndef FERRY_CLI_CLASHES_H
#define FERRY_CLI_CLASHES_H

#include "ferry/ferry.h"
#include "settings.h"

/* Refuses an output that is one of the command's inputs, another of its outputs, or a model, a
 * checkpoint, an array or a picture that it would replace by something else. */
ferry_status check_clashes(const settings *given, const ferry_model *model, ferry_error *error);

/* Where `run -o`, `tune` and `compile` write. The caller frees the path. */
char *output_path(const settings *given, int32_t index);
char *placement_path(const settings *given);
char *compiled_path(const settings *given);

#endif
