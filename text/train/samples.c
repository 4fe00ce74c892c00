/* Cutting documents into samples of one length, and reading those for the training loop. */
#include "train/corpus.h"

#include <string.h>

static ferry_status add_samples(ferry_corpus *self, const document *from, ferry_error *error) {
    size_t starts = self->text->start.count, end = from->first + from->count;
    starts = 2 * starts > (size_t)self->length ? 0 : starts;
    for (size_t first = from->first; first + 1 < end;) {
        size_t start_count = first == from->first ? 0 : starts;
        size_t count = (size_t)self->length - start_count;
        count = count < end - 1 - first ? count : end - 1 - first;
        if (memchr(self->learned.data + first + 1, 1, count) &&
            !LIST_ADD(&self->samples, (excerpt){first, (int32_t)count, (int32_t)start_count}))
            return TEXT_NO_MEMORY(error);
        first += count;
    }
    return FERRY_OK;
}

/* Padding comes last, where no token that counts attends to it. */
static void write_row(const ferry_corpus *self, const excerpt *from, int32_t *targets) {
    const int32_t *tokens = self->tokens.data + from->first;
    const char *learned = self->learned.data + from->first;
    for (int32_t row = 0, i = -from->start_count; row < self->length; row++, i++) {
        bool is_own = i >= 0 && i < from->count;
        self->row.data[row] = i < 0 ? self->text->start.data[row] : is_own ? tokens[i] : 0;
        targets[row] = is_own && learned[i + 1] ? tokens[i + 1] : FERRY_NO_TOKEN;
    }
}

static ferry_status write_input(const ferry_corpus *self, input_role role, void *data,
                                ferry_error *error) {
    decoder *owner = &self->text->decoder;
    if (role == INPUT_EMBEDDINGS || role == INPUT_LAYER_EMBEDDINGS)
        return embedder_run(role == INPUT_EMBEDDINGS ? &owner->embedder : &owner->layer_embedder,
                            self->row.data, self->length, data, error);
    for (int32_t row = 0; row < self->length; row++)
        ((int32_t *)data)[row] = role == INPUT_TOKENS ? self->row.data[row] : row;
    return FERRY_OK;
}

static ferry_status read_samples(void *user, const uint32_t *samples, int32_t count,
                                 void *const *inputs, void *const *targets, ferry_error *error) {
    const ferry_corpus *self = user;
    for (size_t i = 0; i < (size_t)count; i++) {
        write_row(self, &self->samples.data[samples[i]],
                  (int32_t *)targets[0] + i * (size_t)self->length);
        for (int32_t k = 0; k < self->data.input_count; k++)
            if (inputs[k])
                FERRY_TRY(write_input(self, self->roles[k],
                                      (char *)inputs[k] + i * self->inputs[k].sample_bytes, error));
    }
    return FERRY_OK;
}

/* The session's inputs have the names of the decoder's. */
static ferry_status describe_inputs(ferry_corpus *self, const ferry_session *session,
                                    ferry_error *error) {
    static const input_role known[] = {INPUT_POSITIONS, INPUT_TOKENS, INPUT_EMBEDDINGS,
                                       INPUT_LAYER_EMBEDDINGS};
    const ports *single = &self->text->decoder.decode.ports;
    int32_t count = ferry_session_input_count(session), found = 0;
    self->length = 0;
    for (size_t i = 0; i < sizeof known / sizeof *known && count <= INPUT_ROLE_COUNT; i++) {
        const ferry_tensor *own = ports_role(single, known[i]);
        int32_t index = own ? ferry_session_find_input(
                                  session, single->signature->input_names[single->inputs[known[i]]])
                            : -1;
        const ferry_tensor *input = ferry_session_input(session, index);
        if (!own || !input || input->shape.rank < 2)
            continue;
        self->length = found ? self->length : input->shape.dims[1];
        self->roles[index] = known[i];
        self->inputs[index].sample_bytes = (size_t)self->length * ferry_tensor_bytes(own);
        found += ferry_tensor_bytes(input) ==
                 (size_t)input->shape.dims[0] * self->inputs[index].sample_bytes;
    }
    if (!found || found != count || self->length < 1 || ferry_session_output_count(session) != 1)
        return TEXT_FAIL(error, FERRY_BAD_ARGUMENT,
                         "the session is not from ferry_text_create_trainer() for this model");
    return FERRY_OK;
}

ferry_status ferry_corpus_cut(ferry_corpus *corpus, const ferry_session *session,
                              const ferry_dataset **data, ferry_error *error) {
    if (data)
        *data = NULL;
    if (!corpus || !session || !data)
        return TEXT_FAIL(error, FERRY_BAD_ARGUMENT,
                         "the corpus, the session or the result is NULL");
    corpus->samples.count = corpus->data.count = 0;
    FERRY_TRY(describe_inputs(corpus, session, error));
    decoder *owner = &corpus->text->decoder;
    FERRY_TRY(block_open_embedders(&owner->decode, owner, error));
    if (!LIST_RESERVE(&corpus->row, (size_t)corpus->length))
        return TEXT_NO_MEMORY(error);
    for (size_t i = 0; i < corpus->documents.count; i++)
        FERRY_TRY(add_samples(corpus, &corpus->documents.data[i], error));
    if (!corpus->samples.count)
        return TEXT_FAIL(error, FERRY_BAD_DATA,
                         "there is nothing to learn: no token follows another");
    corpus->targets = (ferry_column){NULL, (size_t)corpus->length * sizeof(int32_t), FERRY_INT32};
    corpus->data = FERRY_DATASET(.count = corpus->samples.count,
                                 .input_count = ferry_session_input_count(session),
                                 .target_count = 1, .inputs = corpus->inputs,
                                 .targets = &corpus->targets, .read = read_samples, .user = corpus);
    *data = &corpus->data;
    return FERRY_OK;
}
