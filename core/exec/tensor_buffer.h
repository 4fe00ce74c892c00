/* A buffer that an app binds to inputs and outputs. */
#ifndef FERRY_EXEC_TENSOR_BUFFER_H
#define FERRY_EXEC_TENSOR_BUFFER_H

#include "exec/context.h"
#include "platform/shared_memory.h"
#include "plugin/backend_memory.h"

struct ferry_tensor_buffer {
    ferry_tensor tensor;
    ferry_context *context; /* may be NULL in host memory */
    backend *device;        /* the context's; NULL in host memory */
    void *memory;
    bool is_wrapped; /* the memory is the app's */
    shared_memory
        mapping;     /* of an import in host memory, which has an address only while it is used */
    uint64_t serial; /* on a device, where a new block may have the handle of an old one */
    ferry_allocator allocator;
    atomic_int references; /* the app's, and one for each port that it is bound to */
    disposal end;
};

static inline located tensor_buffer_located(const ferry_tensor_buffer *self) {
    return (located){self->device, &self->tensor, {self->memory}};
}

static inline bool tensor_buffer_is_mapped(const ferry_tensor_buffer *self) {
    return self->mapping.calls;
}

/* For a buffer on a device. */
ferry_status tensor_buffer_upload(const ferry_tensor_buffer *self, const void *data,
                                  ferry_error *error);

/* Fails for a mapped buffer that its owner has closed to reading, or to writing. */
ferry_status tensor_buffer_check_access(const ferry_tensor_buffer *self, bool writes,
                                        ferry_error *error);
/* The host touches a buffer in its own memory only between these two, and only at `*data`. */
ferry_status tensor_buffer_begin(const ferry_tensor_buffer *self, bool writes, void **data,
                                 ferry_error *error);
ferry_status tensor_buffer_end(const ferry_tensor_buffer *self, bool writes, ferry_error *error);

#endif
