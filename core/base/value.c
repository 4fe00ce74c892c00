#include "base/value.h"

#include "base/error.h"

#include <string.h>

static ferry_status grow(value *self, const ferry_allocator *allocator, size_t bytes,
                         ferry_error *error) {
    if (self->own && bytes <= self->own_bytes)
        return FERRY_OK;
    if (bytes > FERRY_MAX_ARENA_BYTES)
        return FAIL(error, FERRY_OVER_LIMIT, "a tensor of %zu bytes passes the limit of %llu",
                    bytes, FERRY_MAX_ARENA_BYTES);
    value_release(self, allocator);
    self->own = memory_allocate(allocator, bytes);
    self->own_bytes = self->own ? bytes : 0;
    return self->own ? FERRY_OK : FAIL_NO_MEMORY(error);
}

ferry_status value_reserve(value *self, const ferry_allocator *allocator, size_t bytes,
                           ferry_error *error) {
    bool fits_given = self->given && bytes <= self->given_bytes;
    if (!fits_given)
        FERRY_TRY(grow(self, allocator, bytes, error));
    self->data = fits_given ? self->given : self->own;
    self->bytes = bytes;
    return FERRY_OK;
}

ferry_status value_copy(value *to, const ferry_allocator *allocator, const value *from,
                        ferry_error *error) {
    FERRY_TRY(value_reserve(to, allocator, from->bytes, error));
    to->shape = from->shape;
    if (from->bytes && to->data != from->data)
        memmove(to->data, from->data, from->bytes);
    return FERRY_OK;
}

void value_release(value *self, const ferry_allocator *allocator) {
    memory_release(allocator, self->own);
    self->own = self->data = NULL;
    self->own_bytes = 0;
}
