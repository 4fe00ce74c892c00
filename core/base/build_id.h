/* Tells one build of a library or a program from another. */
#ifndef FERRY_BASE_BUILD_ID_H
#define FERRY_BASE_BUILD_ID_H

#include "base/file.h"

/* The linker's id for whatever holds the code at `address`, valid while that stays loaded. It is
 * empty if the linker gave none. */
file_piece build_id_at(uintptr_t address);

#endif
