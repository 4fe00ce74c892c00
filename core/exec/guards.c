#include "exec/guards.h"

#include "base/error.h"
#include "base/hash.h"

#include <string.h>

enum { GUARD_PATTERN = 0xA5, NAN_PATTERN = 0xFF };

typedef struct region {
    backend *home;
    ferry_buffer buffer;
    size_t bytes;
} region;

static ferry_status fill(region at, int pattern, ferry_error *error) {
    ferry_tensor plain = plain_bytes_tensor(at.bytes < INT32_MAX ? at.bytes : INT32_MAX);
    located where = {at.home, &plain, at.buffer};
    void *data = NULL;
    if (at.bytes == 0)
        return FERRY_OK;
    FERRY_TRY(located_map(where, FERRY_WRITE, &data, error));
    memset(data, pattern, ferry_tensor_bytes(&plain));
    return located_unmap(where, FERRY_WRITE, data, error);
}

static region guard_of(const plan *stage, int32_t root, bool after) {
    const plan_tensor *held = plan_tensor_at(stage, root);
    region guard = {held->owner->home, stage->buffers[root], GUARD_BYTES};
    guard.buffer.offset =
        after ? guard.buffer.offset + held->bytes : guard.buffer.offset - GUARD_BYTES;
    return guard;
}

/* The step's writes and then its scratch, if they are in an arena; otherwise FERRY_NO_TENSOR. */
static int32_t guarded_root(const plan *stage, const step_details *details, int32_t position) {
    const ferry_step *step = &details->declared;
    int32_t id = position < step->write_count ? step->writes[position] : details->scratch;
    if (id == FERRY_NO_TENSOR)
        return id;
    id = plan_root(stage, id);
    return plan_tensor_at(stage, id)->storage == STORAGE_ARENA ? id : FERRY_NO_TENSOR;
}

static bool is_written(const plan *stage, const ferry_step *step, int32_t id) {
    for (int32_t i = 0; i < step->write_count; i++)
        if (step->writes[i] >= 0 && plan_root(stage, step->writes[i]) == plan_root(stage, id))
            return true;
    return false;
}

static ferry_status digest_reads(const plan *stage, const ferry_step *step, uint64_t *digest,
                                 ferry_error *error) {
    *digest = 0;
    for (int32_t i = 0; i < step->read_count; i++) {
        int32_t id = step->reads[i];
        const plan_tensor *held = id < 0 ? NULL : plan_tensor_at(stage, id);
        if (!held || !ferry_tensor_bytes(&held->tensor) || is_written(stage, step, id))
            continue;
        located where = {held->owner->home, &held->tensor, stage->buffers[id]};
        void *data = NULL;
        FERRY_TRY(located_map(where, FERRY_READ, &data, error));
        *digest = hash_bytes(*digest, data, ferry_tensor_bytes(&held->tensor));
        FERRY_TRY(located_unmap(where, FERRY_READ, data, error));
    }
    return FERRY_OK;
}

ferry_status guards_arm(const plan *stage, int32_t step, uint64_t *read_digest,
                        ferry_error *error) {
    const step_details *details = stage->steps.items[step].details;
    for (int32_t i = 0; i <= details->declared.write_count; i++) {
        int32_t root = guarded_root(stage, details, i);
        if (root == FERRY_NO_TENSOR)
            continue;
        const plan_tensor *held = plan_tensor_at(stage, root);
        FERRY_TRY(fill(guard_of(stage, root, false), GUARD_PATTERN, error));
        FERRY_TRY(fill(guard_of(stage, root, true), GUARD_PATTERN, error));
        if (held->born_at == step)
            FERRY_TRY(fill((region){held->owner->home, stage->buffers[root], held->bytes},
                           NAN_PATTERN, error));
    }
    return digest_reads(stage, &details->declared, read_digest, error);
}

static ferry_status check_guard(region guard, bool *intact, ferry_error *error) {
    uint8_t bytes[GUARD_BYTES];
    ferry_tensor plain = plain_bytes_tensor(sizeof bytes);
    FERRY_TRY(located_read((located){guard.home, &plain, guard.buffer}, bytes, error));
    for (size_t i = 0; i < sizeof bytes; i++)
        *intact &= bytes[i] == GUARD_PATTERN;
    return FERRY_OK;
}

static ferry_status accuse(const plan *stage, const plan_step *step, const char *what,
                           ferry_error *error) {
    const ferry_host *host = &step->backend->host;
    return step_result(stage, step,
                       host->fail(host, FERRY_BACKEND_ERROR, "the kernel \"%.100s\" %s",
                                  step->details->declared.kernel, what),
                       error);
}

ferry_status guards_check(const plan *stage, int32_t step, uint64_t read_digest,
                          ferry_error *error) {
    const plan_step *checked = &stage->steps.items[step];
    const step_details *details = checked->details;
    for (int32_t i = 0; i <= details->declared.write_count; i++) {
        int32_t root = guarded_root(stage, details, i);
        bool intact = true;
        if (root == FERRY_NO_TENSOR)
            continue;
        FERRY_TRY(check_guard(guard_of(stage, root, false), &intact, error));
        FERRY_TRY(check_guard(guard_of(stage, root, true), &intact, error));
        if (!intact)
            return accuse(stage, checked,
                          i < details->declared.write_count ? "wrote out of bounds"
                                                            : "wrote out of bounds of its scratch",
                          error);
    }
    uint64_t digest = 0;
    FERRY_TRY(digest_reads(stage, &details->declared, &digest, error));
    return digest == read_digest
               ? FERRY_OK
               : accuse(stage, checked, "changed a tensor that it may only read", error);
}
