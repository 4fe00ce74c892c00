/* The results of a model's frozen start, taken out of a session and put back. */
#include "train/training.h"

#include <string.h>

size_t ferry_session_feature_bytes(const ferry_session *session) {
    const plan_cache *cache = session ? &session->frame->first_stages : NULL;
    for (int32_t i = 0; cache && i < cache->count; i++)
        if (cache->plans[i]->request.mode != MODE_RUN)
            return features_sample_bytes(cache->plans[i]);
    return 0;
}

static ferry_status plan_features(ferry_session *session, plan_request request,
                                  const void *features, size_t bytes, plan **stage,
                                  ferry_error *error) {
    session->from_features = false;
    FERRY_TRY(session_plan(session, request, stage, error));
    bool in_turn = (*stage)->request.in_turn;
    uint64_t wanted = (uint64_t)features_sample_bytes(*stage) *
                      (uint64_t)(in_turn ? session->batch : (*stage)->request.samples);
    if (wanted == 0)
        return FAIL(error, FERRY_UNSUPPORTED,
                    "the model has no frozen start with a row for each sample");
    if (!features || bytes != wanted)
        return FAIL(error, FERRY_BAD_DATA, "a batch of features is %llu bytes, not %zu",
                    (unsigned long long)wanted, features ? bytes : 0);
    return in_turn ? value_reserve(&session->turn_features, executor_allocator(&session->executor),
                                   bytes, error)
                   : FERRY_OK;
}

ferry_status ferry_session_compute_features(ferry_session *session, void *features, size_t bytes,
                                            ferry_error *error) {
    FERRY_TRY(require_training(session, error));
    plan *stage = NULL;
    FERRY_TRY(plan_features(session, session_request(session, MODE_FEATURES), features, bytes,
                            &stage, error));
    plan_request request = session_request(session, MODE_FEATURES);
    FERRY_TRY(session_execute(session, request, error));
    if (request.in_turn)
        memcpy(features, session->turn_features.data, bytes);
    else
        features_take(&session->executor, session->frame->last_stage, features);
    return FERRY_OK;
}

ferry_status ferry_session_set_features(ferry_session *session, const void *features, size_t bytes,
                                        ferry_error *error) {
    FERRY_TRY(require_training(session, error));
    plan_request request = session_request(session, MODE_TRAIN);
    plan *stage = NULL;
    request.from_features = true;
    FERRY_TRY(plan_features(session, request, features, bytes, &stage, error));
    if (stage->request.in_turn)
        memcpy(session->turn_features.data, features, bytes);
    else
        FERRY_TRY(features_put(&session->executor, stage, features, error));
    session->from_features = true;
    return FERRY_OK;
}
