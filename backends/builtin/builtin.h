/* The backend that is linked into the core. It owns host memory, runs permute layers and control
 * flow, and computes any operator with its reference kernel. */
#ifndef FERRY_BUILTIN_BUILTIN_H
#define FERRY_BUILTIN_BUILTIN_H

#include "ferry/backend.h"

extern const ferry_backend builtin_backend;

#endif
