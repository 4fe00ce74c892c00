/* Reading, writing and exporting the weights that a session trains. */
#include "train/training.h"

#include "base/hash.h"
#include "ferry/adapter.h"
#include "trainable/export.h"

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
    if (session->best.is_restored)
        session_forget_best(session);
    FERRY_TRY(session_enter_context(session, error));
    return context_leave(session->context, weight_write(found, 0, values, error));
}

ferry_status session_read_weights(ferry_session *session, pool *memory, const float *const **values,
                                  ferry_error *error) {
    int32_t count = ferry_session_weight_count(session);
    float **copies = POOL_NEW(memory, float *, count);
    if (!copies)
        return FAIL_NO_MEMORY(error);
    for (int32_t i = 0; i < count; i++) {
        size_t bytes = ferry_tensor_bytes(ferry_session_weight(session, i));
        copies[i] = pool_uninitialized(memory, bytes);
        FERRY_TRY(copies[i] ? ferry_session_read_weight(session, i, copies[i], bytes, error)
                            : FAIL_NO_MEMORY(error));
    }
    *values = (const float *const *)copies;
    return FERRY_OK;
}

uint64_t session_hash_weights(const ferry_session *session, const float *const *values) {
    uint64_t hash = 0;
    for (int32_t i = 0; i < ferry_session_weight_count(session); i++)
        hash = hash_bytes(hash, values[i], ferry_tensor_bytes(ferry_session_weight(session, i)));
    return hash;
}

/* NULL where the trained layers are to be float. */
static ferry_status choose_ranges(const ferry_session *session, const float *const *values,
                                  pool *scratch, const value_range **ranges, ferry_error *error) {
    const trainable_model *trainable = &session->trainable;
    const calibration *found = &session->calibration;
    id_list needed;
    if (!has_lost_quantization(trainable))
        return FERRY_OK;
    if (found->ranges && found->weights_hash == session_hash_weights(session, values)) {
        *ranges = found->ranges;
        return FERRY_OK;
    }
    const ferry_graph *graph = trainable->model->graphs[trainable->subgraph];
    const value_range *none = POOL_NEW(scratch, value_range, graph->tensor_count);
    if (!none || !list_calibrated(trainable, scratch, &needed))
        return FAIL_NO_MEMORY(error);
    *ranges = needed.count ? NULL : none;
    if (needed.count)
        log_write(&session->executor.program.backends.settings, FERRY_LOG_WARN,
                  "the trained layers are exported in float, since no fit has calibrated these "
                  "weights; one of no epochs is enough");
    return FERRY_OK;
}

typedef enum export_form { AS_THE_FILE, IN_FLOAT, ONLY_ADAPTERS } export_form;

static ferry_status export_from(ferry_session *session, pool *scratch, const char *path,
                                export_form form, ferry_error *error) {
    const float *const *values = NULL;
    const value_range *ranges = NULL;
    FERRY_TRY(session_read_weights(session, scratch, &values, error));
    if (form == ONLY_ADAPTERS)
        return training_export_adapters(&session->trainable, values, path, scratch, error);
    if (form == AS_THE_FILE)
        FERRY_TRY(choose_ranges(session, values, scratch, &ranges, error));
    return training_export(&session->trainable, values, ranges, session->notes, path, error);
}

static ferry_status export_as(ferry_session *session, const char *path, export_form form,
                              ferry_error *error) {
    FERRY_TRY(require_training(session, error));
    FERRY_TRY(session_check_output(session, path,
                                   form == ONLY_ADAPTERS ? OUTPUT_ADAPTER : OUTPUT_MODEL, error));
    /* Not counted against the memory limit: saving must not fail for being near it. */
    pool scratch = {.allocator = session->allocator};
    ferry_status status = export_from(session, &scratch, path, form, error);
    pool_release(&scratch);
    return status;
}

ferry_status ferry_session_export(ferry_session *session, const char *path, ferry_error *error) {
    return export_as(session, path, AS_THE_FILE, error);
}

ferry_status ferry_session_export_float(ferry_session *session, const char *path,
                                        ferry_error *error) {
    return export_as(session, path, IN_FLOAT, error);
}

ferry_status ferry_session_export_adapter(ferry_session *session, const char *path,
                                          ferry_error *error) {
    return export_as(session, path, ONLY_ADAPTERS, error);
}
