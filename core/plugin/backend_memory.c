#include "plugin/backend_memory.h"

#include "base/error.h"

#include <string.h>

/* Host memory is counted by the allocator that it comes from, unless that is a context's. */
static size_t charge_for(const backend *home, size_t bytes) {
    return backend_in_host_memory(home) && home->opened == home ? 0 : bytes;
}

ferry_status backend_allocate(backend *home, size_t bytes, void **memory, ferry_error *error) {
    *memory = NULL;
    size_t charge = charge_for(home, bytes);
    if (!budget_charge(&home->set->budget, charge))
        return FAIL_NO_MEMORY(error);
    /* A backend may take its own memory from the host, and must not pay for it twice. */
    home->set->budget.prepaid = charge;
    ferry_status status = home->builder.allocate(home->context, bytes ? bytes : 1, memory);
    home->set->budget.prepaid = 0;
    if (status != FERRY_OK) {
        *memory = NULL;
        budget_refund(&home->set->budget, charge);
    }
    return device_result(home, status, error);
}

ferry_status backend_import(backend *owner, const ferry_tensor *tensor, const ferry_handle *handle,
                            void **memory, ferry_error *error) {
    const size_t bytes = ferry_tensor_bytes(tensor);
    FERRY_TRY(backend_check_alive(owner, error));
    if (!owner->builder.import || bytes == 0)
        return FAIL(error, FERRY_UNSUPPORTED, "backend %s imports no %s", owner->name,
                    bytes ? "memory" : "empty tensor");
    if (backend_tensor_bytes(owner, tensor) != bytes)
        return FAIL(error, FERRY_UNSUPPORTED, "backend %s holds such a tensor with padding",
                    owner->name);
    void *block = NULL;
    FERRY_TRY(
        device_result(owner, owner->builder.import(owner->context, tensor, handle, &block), error));
    *memory = block;
    return FERRY_OK;
}

void backend_release(backend *home, void *memory, size_t bytes) {
    if (!memory)
        return;
    if (!backend_is_lost(home))
        home->builder.release(home->context, memory);
    budget_refund(&home->set->budget, charge_for(home, bytes));
}

size_t backend_block_bytes(const backend *home) {
    size_t bytes = home->builder.largest_block ? home->builder.largest_block(home->context) : 0;
    bytes &= ~(home->builder.alignment - 1);
    return bytes ? bytes : SIZE_MAX;
}

ferry_buffer backend_arena_at(const backend *home, size_t offset) {
    const backend *opened = home->opened;
    if (offset >= opened->arena_bytes)
        return (ferry_buffer){opened->arena[0]}; /* of a tensor that no step touches */
    return (ferry_buffer){opened->arena[offset / opened->block_bytes],
                          offset % opened->block_bytes};
}

static void free_arena(backend *opened) {
    opened->set->arena_moves += opened->arena[0] != NULL;
    for (int i = 0; opened->arena_bytes > 0; i++) {
        size_t bytes =
            opened->arena_bytes < opened->block_bytes ? opened->arena_bytes : opened->block_bytes;
        backend_release(opened, opened->arena[i], bytes);
        opened->arena[i] = NULL;
        opened->arena_bytes -= bytes;
    }
}

static ferry_status make_arena(backend *opened, size_t bytes, ferry_error *error) {
    size_t block = opened->block_bytes = backend_block_bytes(opened);
    if ((bytes - 1) / block >= MAX_ARENA_BLOCKS)
        return FAIL(error, FERRY_NO_MEMORY,
                    "an arena of %zu bytes passes %d of the largest blocks of %s", bytes,
                    MAX_ARENA_BLOCKS, opened->name);
    for (int i = 0; opened->arena_bytes < bytes; i++) {
        size_t own = bytes - opened->arena_bytes < block ? bytes - opened->arena_bytes : block;
        ferry_status status = backend_allocate(opened, own, &opened->arena[i], error);
        if (status != FERRY_OK) {
            free_arena(opened);
            return status;
        }
        opened->arena_bytes += own;
    }
    return FERRY_OK;
}

ferry_status backend_reserve_arena(backend *home, size_t bytes, ferry_error *error) {
    backend *opened = home->opened;
    /* Each session counts as much of a shared arena as it uses. */
    if (home != opened && bytes > home->arena_bytes) {
        if (!budget_charge(&home->set->budget, bytes - home->arena_bytes))
            return FAIL_NO_MEMORY(error);
        opened->arena_users += home->arena_bytes == 0;
        home->arena_bytes = bytes;
    }
    if (bytes <= opened->arena_bytes)
        return FERRY_OK;
    free_arena(opened);
    return make_arena(opened, bytes, error);
}

void backend_drop_arena(backend *home) {
    backend *opened = home->opened;
    if (home != opened) {
        budget_refund(&home->set->budget, home->arena_bytes);
        opened->arena_users -= home->arena_bytes > 0;
        home->arena_bytes = 0;
    }
    if (opened->arena_users == 0)
        free_arena(opened);
}

size_t backend_tensor_bytes(const backend *home, const ferry_tensor *tensor) {
    size_t plain = ferry_tensor_bytes(tensor);
    size_t own = home->builder.tensor_bytes ? home->builder.tensor_bytes(home->context, tensor) : 0;
    return own ? own : plain;
}

ferry_status located_map(located at, ferry_access access, void **data, ferry_error *error) {
    backend *home = at.home;
    FERRY_TRY(backend_check_alive(home, error));
    return device_result(
        home, home->registry.map(home->context, at.tensor, at.buffer, access, data), error);
}

ferry_status located_unmap(located at, ferry_access access, void *data, ferry_error *error) {
    backend *home = at.home;
    return device_result(
        home, home->registry.unmap(home->context, at.tensor, at.buffer, access, data), error);
}

ferry_status located_read(located from, void *data, ferry_error *error) {
    backend *home = from.home;
    FERRY_TRY(backend_check_alive(home, error));
    if (home->registry.read)
        return device_result(
            home, home->registry.read(home->context, from.tensor, from.buffer, data), error);
    void *mapped = NULL;
    FERRY_TRY(located_map(from, FERRY_READ, &mapped, error));
    memcpy(data, mapped, ferry_tensor_bytes(from.tensor));
    return located_unmap(from, FERRY_READ, mapped, error);
}

ferry_status located_write(located to, const void *data, ferry_error *error) {
    backend *home = to.home;
    FERRY_TRY(backend_check_alive(home, error));
    if (home->registry.write)
        return device_result(home, home->registry.write(home->context, to.tensor, to.buffer, data),
                             error);
    void *mapped = NULL;
    FERRY_TRY(located_map(to, FERRY_WRITE, &mapped, error));
    memcpy(mapped, data, ferry_tensor_bytes(to.tensor));
    return located_unmap(to, FERRY_WRITE, mapped, error);
}

ferry_status located_clear(located at, ferry_error *error) {
    void *data = NULL;
    FERRY_TRY(located_map(at, FERRY_WRITE, &data, error));
    memset(data, 0, ferry_tensor_bytes(at.tensor));
    return located_unmap(at, FERRY_WRITE, data, error);
}

ferry_tensor plain_bytes_tensor(size_t bytes) {
    return (ferry_tensor){.size = sizeof(ferry_tensor),
                          .name = "",
                          .type = FERRY_UINT8,
                          .shape = {1, {(int32_t)bytes}}};
}
