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
    return backend_result(home, status, error);
}

void backend_release(backend *home, void *memory, size_t bytes) {
    if (!memory)
        return;
    if (!backend_is_lost(home))
        home->builder.release(home->context, memory);
    budget_refund(&home->set->budget, charge_for(home, bytes));
}

static void free_arena(backend *opened) {
    opened->set->arena_moves += opened->arena != NULL;
    backend_release(opened, opened->arena, opened->arena_bytes);
    opened->arena = NULL;
    opened->arena_bytes = 0;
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
    FERRY_TRY(backend_allocate(opened, bytes, &opened->arena, error));
    opened->arena_bytes = bytes;
    return FERRY_OK;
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
    return backend_result(
        home, home->registry.map(home->context, at.tensor, at.buffer, access, data), error);
}

ferry_status located_unmap(located at, ferry_access access, void *data, ferry_error *error) {
    backend *home = at.home;
    return backend_result(
        home, home->registry.unmap(home->context, at.tensor, at.buffer, access, data), error);
}

ferry_status located_read(located from, void *data, ferry_error *error) {
    backend *home = from.home;
    FERRY_TRY(backend_check_alive(home, error));
    if (home->registry.read)
        return backend_result(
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
        return backend_result(home, home->registry.write(home->context, to.tensor, to.buffer, data),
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
