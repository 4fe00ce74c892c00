/* A string tensor in a file: an int32 count, an offset for each string and for the end, and the
 * bytes. */
#ifndef FERRY_FORMAT_STRING_BUFFER_H
#define FERRY_FORMAT_STRING_BUFFER_H

#include "base/memory.h"

/* Sets the tensor's `data` to strings whose bytes lie in `memory`, and not in the file. */
ferry_status string_buffer_read(pool *memory, const void *stored, size_t bytes,
                                ferry_tensor *tensor, ferry_error *error);
/* NULL without memory, or if the offsets would overflow. */
void *string_buffer_make(pool *memory, const ferry_tensor *tensor, size_t *bytes);

#endif
