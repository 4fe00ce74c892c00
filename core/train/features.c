/* The results of a model's frozen start, taken out of a session and put back. */
#include "train/training.h"

#include <string.h>

static size_t batch_of(const plan *stage) {
    const ferry_graph *graph = stage->graph;
    const ferry_shape *shape =
        graph->input_count ? &plan_tensor_at(stage, graph->inputs[0])->tensor.shape : NULL;
    return shape && shape->rank ? (size_t)shape->dims[0] : 0;
}

static size_t sample_bytes(const plan *stage) {
    size_t batch = batch_of(stage);
    size_t bytes = 0;
    bool computed = false;
    for (int32_t i = 0; batch && i < stage->features.count; i++) {
        int32_t id = stage->features.items[i];
        const ferry_tensor *feature = &plan_tensor_at(stage, id)->tensor;
        if (feature->shape.rank == 0 || (size_t)feature->shape.dims[0] != batch)
            return 0;
        bool is_input = false;
        for (int32_t input = 0; input < stage->graph->input_count; input++)
            is_input |= stage->graph->inputs[input] == id;
        computed |= !is_input;
        bytes += ferry_tensor_bytes(feature) / batch;
    }
    return computed ? bytes : 0;
}

size_t ferry_session_feature_bytes(const ferry_session *session) {
    const plan_cache *cache = session ? &session->frame->first_stages : NULL;
    for (int32_t i = 0; cache && i < cache->count; i++)
        if (cache->plans[i]->request.mode != MODE_RUN)
            return sample_bytes(cache->plans[i]);
    return 0;
}

static ferry_status plan_features(ferry_session *session, plan_request request,
                                  const void *features, size_t bytes, plan **stage,
                                  ferry_error *error) {
    FERRY_TRY(session_plan(session, request, stage, error));
    size_t wanted = sample_bytes(*stage) * batch_of(*stage);
    if (wanted == 0)
        return FAIL(error, FERRY_UNSUPPORTED,
                    "the model has no frozen start with a row for each sample");
    if (!features || bytes != wanted)
        return FAIL(error, FERRY_BAD_DATA, "a batch of features is %zu bytes, not %zu", wanted,
                    features ? bytes : 0);
    return FERRY_OK;
}

/* Between the frame, which holds them tensor by tensor, and the app's order, sample by sample. */
static void interleave(const plan *stage, const frame *within, char *features, bool outward) {
    size_t batch = batch_of(stage);
    for (size_t sample = 0; sample < batch; sample++)
        for (int32_t i = 0; i < stage->features.count; i++) {
            const value *held = &within->slots[stage->features.items[i]];
            size_t bytes = held->bytes / batch;
            char *row = (char *)held->data + sample * bytes;
            memcpy(outward ? features : row, outward ? row : features, bytes);
            features += bytes;
        }
}

ferry_status ferry_session_compute_features(ferry_session *session, void *features, size_t bytes,
                                            ferry_error *error) {
    FERRY_TRY(require_training(session, error));
    plan_request request = session_request(session, MODE_FEATURES);
    plan *stage = NULL;
    FERRY_TRY(plan_features(session, request, features, bytes, &stage, error));
    session->from_features = false;
    executor_reset_variables(&session->executor);
    FERRY_TRY(session_execute(session, request, error));
    interleave(stage, session->frame, features, true);
    return FERRY_OK;
}

ferry_status ferry_session_set_features(ferry_session *session, const void *features, size_t bytes,
                                        ferry_error *error) {
    FERRY_TRY(require_training(session, error));
    plan_request request = session_request(session, MODE_TRAIN);
    plan *stage = NULL;
    request.from_features = true;
    FERRY_TRY(plan_features(session, request, features, bytes, &stage, error));
    session->from_features = false;
    for (int32_t i = 0; i < stage->features.count; i++) {
        int32_t id = stage->features.items[i];
        FERRY_TRY(value_reserve(&session->frame->slots[id], executor_allocator(&session->executor),
                                ferry_tensor_bytes(&plan_tensor_at(stage, id)->tensor), error));
    }
    interleave(stage, session->frame, (char *)features, false);
    session->from_features = true;
    return FERRY_OK;
}
