/* The protobuf messages of .litertlm and .task files. */
#include "about/about.h"
#include "basics/fail.h"

#include <math.h>
#include <stdlib.h>

enum { MOST_METADATA_BYTES = 4 << 20, MOST_STOPS = 1024 };
enum { SAMPLER_TOP_K = 1, SAMPLER_TOP_P = 2, MAPS_BYTES = 1 };

static token_phrase ids_phrase(const stored_token_ids *ids) {
    return ids ? (token_phrase){NULL, ids->ids, ids->n_ids} : (token_phrase){0};
}

static token_phrase phrase_of(const stored_token_union *token) {
    if (token && token->text)
        return (token_phrase){token->text};
    return ids_phrase(token ? token->ids : NULL);
}

/* A temperature of 0 cannot be told from none, and a model that samples means 1 by that. */
static ferry_sampling sampling_of(const stored_sampler *stored) {
    if (!stored || (stored->type != SAMPLER_TOP_K && stored->type != SAMPLER_TOP_P))
        return (ferry_sampling){0};
    bool has_p = stored->type == SAMPLER_TOP_P && stored->p > 0 && stored->p < 1;
    bool has_temperature = isfinite(stored->temperature) && stored->temperature > 0;
    return (ferry_sampling){stored->k == 1    ? 0
                            : has_temperature ? stored->temperature
                                              : 1,
                            stored->k > 1 ? stored->k : 0, has_p ? stored->p : 0,
                            (uint32_t)stored->seed};
}

static bool take_metadata(about *self, const stored_llm_metadata *stored) {
    self->start = phrase_of(stored->start);
    self->pad = phrase_of(stored->pad);
    self->suppressed = ids_phrase(stored->suppressed);
    self->jinja = stored->jinja && *stored->jinja ? stored->jinja : NULL;
    self->sampling = sampling_of(stored->sampler);
    self->max_tokens = stored->max_tokens;
    if (stored->affixes) {
        const stored_affixes *roles[ROLE_COUNT] = {stored->affixes->user, stored->affixes->model,
                                                   stored->affixes->system};
        for (int role = 0; role < ROLE_COUNT; role++)
            if (roles[role])
                self->roles[role] = (affixes){roles[role]->prefix, roles[role]->suffix};
    }
    for (size_t i = 0; i < stored->n_stops; i++)
        if (!LIST_ADD(&self->stops, phrase_of(stored->stops[i])))
            return false;
    return true;
}

static bool take_parameters(about *self, const stored_llm_parameters *stored) {
    self->start = (token_phrase){stored->start, &stored->start_id, stored->has_start_id != 0};
    const stored_task_affixes *roles[ROLE_COUNT] = {stored->prompt};
    if (stored->affixes && stored->affixes->user) {
        roles[ROLE_USER] = stored->affixes->user;
        roles[ROLE_ASSISTANT] = stored->affixes->model;
        roles[ROLE_SYSTEM] = stored->affixes->system;
    }
    self->opening = stored->prompt ? stored->prompt->opening : NULL;
    for (int role = 0; role < ROLE_COUNT; role++)
        if (roles[role])
            self->roles[role] = (affixes){roles[role]->prefix, roles[role]->suffix};
    for (size_t i = 0; i < stored->n_normalizations; i++)
        self->maps_bytes |= stored->normalizations[i] == MAPS_BYTES;
    for (size_t i = 0; i < stored->n_stops; i++)
        if (!LIST_ADD(&self->stops, (token_phrase){stored->stops[i]}))
            return false;
    return true;
}

static ferry_status parse(about *self, ferry_section_kind kind, const byte_list *bytes,
                          ferry_error *error) {
    const uint8_t *data = (const uint8_t *)bytes->data;
    if (kind == FERRY_SECTION_EXECUTOR_METADATA) {
        self->executor_metadata = MESSAGE_READ(stored_executor_metadata, data, bytes->count);
        if (!self->executor_metadata)
            return TEXT_FAIL(error, FERRY_BAD_MODEL, "the bundle's list of caches is corrupt");
        self->executor = self->executor_metadata->llm;
        return FERRY_OK;
    }
    /* A .task has either message. Only MediaPipe's own has strings in field 5, and it always does.
     */
    if (kind == FERRY_SECTION_TASK_METADATA)
        self->parameters = MESSAGE_READ(stored_llm_parameters, data, bytes->count);
    if (self->parameters && self->parameters->n_stops)
        return take_parameters(self, self->parameters) ? FERRY_OK : TEXT_NO_MEMORY(error);
    self->metadata = MESSAGE_READ(stored_llm_metadata, data, bytes->count);
    if (!self->metadata)
        return TEXT_FAIL(error, FERRY_BAD_MODEL, "the bundle's metadata is corrupt");
    return take_metadata(self, self->metadata) ? FERRY_OK : TEXT_NO_MEMORY(error);
}

static ferry_status read_message(about *self, const ferry_model *model, ferry_section_kind kind,
                                 ferry_error *error) {
    int32_t index = section_find(model, kind, NULL);
    if (index < 0)
        return FERRY_OK;
    byte_list bytes = {0};
    ferry_status status = section_load(model, index, MOST_METADATA_BYTES, &bytes, error);
    if (status == FERRY_OK)
        status = parse(self, kind, &bytes, error);
    free(bytes.data);
    return status;
}

ferry_status about_read_bundle(about *self, const ferry_model *model, ferry_error *error) {
    bool is_task = section_find(model, FERRY_SECTION_TASK_METADATA, NULL) >= 0;
    FERRY_TRY(read_message(
        self, model, is_task ? FERRY_SECTION_TASK_METADATA : FERRY_SECTION_LLM_METADATA, error));
    if (self->stops.count > MOST_STOPS)
        return TEXT_FAIL(error, FERRY_OVER_LIMIT, "the bundle has %zu stops, past the limit of %d",
                         self->stops.count, MOST_STOPS);
    return read_message(self, model, FERRY_SECTION_EXECUTOR_METADATA, error);
}

void about_release(about *self) {
    message_release(self->metadata);
    message_release(self->parameters);
    message_release(self->executor_metadata);
    for (size_t i = 0; i < self->owned.count; i++)
        free(self->owned.data[i]);
    free(self->owned.data);
    free(self->stops.data);
}
