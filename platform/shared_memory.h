/* Memory that a process shares with devices, as the processor reaches it: a dma-buf, or Android's
 * AHardwareBuffer. Each call that can fail returns NULL, or else a phrase for the cause. */
#ifndef FERRY_PLATFORM_SHARED_MEMORY_H
#define FERRY_PLATFORM_SHARED_MEMORY_H

#include "ferry/types.h"

typedef struct shared_memory {
    const struct shared_memory_calls *calls; /* NULL unless it is open */
    bool is_readable, is_writable;
    int descriptor;
    void *object; /* the mapping, or the hardware buffer */
    size_t mapped_bytes;
    size_t offset; /* of the tensor, from the start of either */
    uint64_t usage;
} shared_memory;

/* Takes a reference to `bytes` of the handle's memory. */
const char *shared_memory_open(shared_memory *self, const ferry_handle *handle, size_t bytes);
void shared_memory_close(shared_memory *self);

/* The processor's caches agree with the devices only between these two, which get the same
 * `writes`. The address may differ each time. */
const char *shared_memory_begin(const shared_memory *self, bool writes, void **data);
const char *shared_memory_end(const shared_memory *self, bool writes);

/* ---- What each kind provides ---- */

typedef struct shared_memory_calls {
    const char *(*open)(shared_memory *self, const ferry_handle *handle, size_t bytes);
    void (*close)(shared_memory *self);
    const char *(*begin)(const shared_memory *self, bool writes, void **start);
    const char *(*end)(const shared_memory *self, bool writes);
} shared_memory_calls;

extern const shared_memory_calls dma_buf_calls, hardware_buffer_calls;

static inline const char *shared_memory_check_room(uint64_t room, size_t offset, size_t bytes) {
    return offset <= room && bytes <= room - offset ? NULL : "the tensor reaches past its end";
}

#endif
