/* A tensor's value in host memory, where it passes between the app, plans and subgraphs. */
#ifndef FERRY_BASE_VALUE_H
#define FERRY_BASE_VALUE_H

#include "base/memory.h"

/* Starts zeroed. Its own buffer only grows, so sizes that were met before allocate nothing. */
typedef struct value {
    ferry_shape shape;
    void *data; /* `own`, `given`, or borrowed from elsewhere */
    size_t bytes;
    void *own, *given;
    size_t own_bytes, given_bytes;
} value;

/* Points `data` at room for `bytes`, in the given buffer if that is large enough. */
ferry_status value_reserve(value *self, const ferry_allocator *allocator, size_t bytes,
                           ferry_error *error);
ferry_status value_copy(value *to, const ferry_allocator *allocator, const value *from,
                        ferry_error *error);
void value_release(value *self, const ferry_allocator *allocator);

static inline void value_borrow(value *to, const value *from) {
    to->shape = from->shape;
    to->data = from->data;
    to->bytes = from->bytes;
}

#endif
