/* A buffer that an app binds to inputs and outputs. */
#ifndef FERRY_EXEC_TENSOR_BUFFER_H
#define FERRY_EXEC_TENSOR_BUFFER_H

#include "exec/context.h"
#include "plugin/backend_memory.h"

struct ferry_tensor_buffer {
    ferry_tensor tensor;
    ferry_context *context; /* may be NULL in host memory */
    backend *device;        /* the context's; NULL in host memory */
    void *memory;
    bool is_wrapped;
    uint64_t serial; /* on a device, where a new block may have the handle of an old one */
    ferry_allocator allocator;
    atomic_int references; /* the app's, and one for each port that it is bound to */
    disposal end;
};

static inline located tensor_buffer_located(const ferry_tensor_buffer *self) {
    return (located){self->device, &self->tensor, {self->memory}};
}

#endif
