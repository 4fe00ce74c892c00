#include "platform/shared_memory.h"

const char *shared_memory_open(shared_memory *self, const ferry_handle *handle, size_t bytes) {
    const shared_memory_calls *calls =
        handle->kind == FERRY_HANDLE_DMA_BUF ? &dma_buf_calls : &hardware_buffer_calls;
    const char *problem = calls->open(self, handle, bytes);
    self->calls = problem ? NULL : calls;
    return problem;
}

void shared_memory_close(shared_memory *self) {
    if (self->calls)
        self->calls->close(self);
    self->calls = NULL;
}

const char *shared_memory_begin(const shared_memory *self, bool writes, void **data) {
    void *start = NULL;
    const char *problem = self->calls->begin(self, writes, &start);
    *data = problem ? NULL : (char *)start + self->offset;
    return problem;
}

const char *shared_memory_end(const shared_memory *self, bool writes) {
    return self->calls->end(self, writes);
}
