/* Placement files, which `ferry tune` writes. */
#ifndef FERRY_COMPILE_PLACEMENT_FILE_H
#define FERRY_COMPILE_PLACEMENT_FILE_H

#include "compile/program.h"

/* Adds the pins of the file that the options name, if any. One for another model or device is
 * ignored with a warning. */
ferry_status placement_file_apply(program *self, ferry_error *error);

#endif
