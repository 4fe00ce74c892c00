#ifndef FERRY_BUILTIN_TRANSPOSE_H
#define FERRY_BUILTIN_TRANSPOSE_H

#include "ferry/backend.h"

/* Copies between two forms of one tensor in host memory, on the host's threads. They may differ in
 * layout, and between float32 and float16. Only floats can be accumulated. */
void transpose_tensor(const ferry_host *host, const ferry_tensor *from, const void *source,
                      const ferry_tensor *to, void *destination, bool accumulate);

#endif
