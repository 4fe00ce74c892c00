/* Reading, writing and exporting the weights that a session trains. */
#include "train/training.h"

#include <float.h>

ferry_status session_settle_weight(ferry_session *session, int32_t index, weight **result,
                                   ferry_error *error) {
    program *shared = &session->executor.program;
    *result = &shared->weights.items[index];
    if ((*result)->owner)
        return FERRY_OK;
    ferry_status status =
        weight_place(&shared->weights, *result, shared->backends.builtin, FERRY_NHWC, error);
    (*result)->committed = status == FERRY_OK;
    weights_roll_back(&shared->weights);
    return status;
}

int32_t ferry_session_weight_count(const ferry_session *session) {
    return session ? session->executor.program.weights.count : 0;
}

const ferry_tensor *ferry_session_weight(const ferry_session *session, int32_t index) {
    bool exists = index >= 0 && index < ferry_session_weight_count(session);
    return exists ? session->executor.program.weights.items[index].declared : NULL;
}

static ferry_status reach(ferry_session *session, int32_t index, const float *values, size_t bytes,
                          weight **found, ferry_error *error) {
    FERRY_TRY(require_training(session, error));
    FERRY_TRY(port_check_index("weight", index, ferry_session_weight_count(session), error));
    FERRY_TRY(port_check_buffer("weight", index, ferry_session_weight(session, index), values,
                                bytes, error));
    FERRY_TRY(session_enter_context(session, error));
    return context_leave(session->context, session_settle_weight(session, index, found, error));
}

ferry_status ferry_session_read_weight(ferry_session *session, int32_t index, float *values,
                                       size_t bytes, ferry_error *error) {
    weight *found = NULL;
    FERRY_TRY(reach(session, index, values, bytes, &found, error));
    FERRY_TRY(session_enter_context(session, error));
    return context_leave(session->context, weight_read(found, 0, values, error));
}

ferry_status ferry_session_write_weight(ferry_session *session, int32_t index, const float *values,
                                        size_t bytes, ferry_error *error) {
    weight *found = NULL;
    FERRY_TRY(reach(session, index, values, bytes, &found, error));
    size_t place = find_value_past(values, bytes / sizeof *values, FLT_MAX);
    if (place != SIZE_MAX)
        return FAIL(error, FERRY_NOT_FINITE, "element %zu of weight %d (\"%.200s\") would be %g",
                    place, index, found->declared->name, values[place]);
    FERRY_TRY(session_enter_context(session, error));
    return context_leave(session->context, weight_write(found, 0, values, error));
}

static ferry_status export_from(ferry_session *session, pool *scratch, const char *path,
                                ferry_error *error) {
    int32_t count = ferry_session_weight_count(session);
    float **values = POOL_NEW(scratch, float *, count);
    if (!values)
        return FAIL_NO_MEMORY(error);
    for (int32_t i = 0; i < count; i++) {
        size_t bytes = ferry_tensor_bytes(ferry_session_weight(session, i));
        values[i] = pool_uninitialized(scratch, bytes);
        FERRY_TRY(values[i] ? ferry_session_read_weight(session, i, values[i], bytes, error)
                            : FAIL_NO_MEMORY(error));
    }
    return training_export(&session->trainable, (const float *const *)values, session->notes, path,
                           error);
}

ferry_status ferry_session_export(ferry_session *session, const char *path, ferry_error *error) {
    FERRY_TRY(require_training(session, error));
    FERRY_TRY(session_check_output(session, path, OUTPUT_MODEL, error));
    /* Not counted against the memory limit: saving must not fail for being near it. */
    pool scratch = {.allocator = session->allocator};
    ferry_status status = export_from(session, &scratch, path, error);
    pool_release(&scratch);
    return status;
}
