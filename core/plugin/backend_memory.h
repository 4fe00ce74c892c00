/* Blocks and tensors in a backend's memory, through its tensor builder and registry. Each function
 * takes a home: a backend that has those tables. */
#ifndef FERRY_PLUGIN_BACKEND_MEMORY_H
#define FERRY_PLUGIN_BACKEND_MEMORY_H

#include "plugin/backend.h"

#define MAX_BACKEND_ALIGNMENT (1 << 20)

/* A tensor and where it lies. */
typedef struct located {
    backend *home;
    const ferry_tensor *tensor;
    ferry_buffer buffer;
} located;

ferry_status backend_allocate(backend *home, size_t bytes, void **memory, ferry_error *error);
/* A block of the app's memory, which counts as 0 bytes. FERRY_UNSUPPORTED if `owner`, which need
 * not be a home, cannot use it where it lies. */
ferry_status backend_import(backend *owner, const ferry_tensor *tensor, const ferry_handle *handle,
                            void **memory, ferry_error *error);
void backend_release(backend *home, void *memory, size_t bytes);
/* The size of all but the last of the arena's blocks; SIZE_MAX if it is always one. */
size_t backend_block_bytes(const backend *home);
ferry_buffer backend_arena_at(const backend *home, size_t offset);
/* Makes the arena at least this large. Whatever it held is lost if it moves. */
ferry_status backend_reserve_arena(backend *home, size_t bytes, ferry_error *error);
/* Frees the arena, unless another session of the context has reserved it too. */
void backend_drop_arena(backend *home);
/* The room that a tensor takes there. */
size_t backend_tensor_bytes(const backend *home, const ferry_tensor *tensor);

ferry_status located_map(located at, ferry_access access, void **data, ferry_error *error);
ferry_status located_unmap(located at, ferry_access access, void *data, ferry_error *error);
ferry_status located_read(located from, void *data, ferry_error *error);
ferry_status located_write(located to, const void *data, ferry_error *error);
ferry_status located_clear(located at, ferry_error *error);

/* A stand-in for `bytes` of plain data, which must be at most INT32_MAX. */
ferry_tensor plain_bytes_tensor(size_t bytes);

#endif
