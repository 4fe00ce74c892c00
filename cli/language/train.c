/* The session and the data for training a language model. */
#include "language/speaker.h"
#include "train/language.h"

#include <stdlib.h>

enum { TRIAL_LENGTH = 256 };

struct language {
    ferry_text *text;
    ferry_corpus *data, *validation;
};

static ferry_status check_options(const settings *given, ferry_error *error) {
    if (given->inputs.count || given->targets.count || given->validation_inputs.count ||
        given->validation_targets.count || given->labels || given->target_columns.count ||
        given->dropped_columns.count || given->mean.count || given->std.count)
        return FAIL(error, USAGE_ERROR,
                    "a language model learns from --text and validates on --val-text, so it takes "
                    "no arrays, pictures or labels");
    if (given->validation_texts.count && given->validation_split > 0)
        return FAIL(error, USAGE_ERROR, "give --val-text or --val-split, not both");
    return given->lora_rank
               ? FERRY_OK
               : FAIL(error, USAGE_ERROR,
                      "a language model trains adapters; give their rank, as --lora 8");
}

static ferry_status read_corpus(ferry_text *text, string_list paths, ferry_corpus **corpus,
                                ferry_error *error) {
    FERRY_TRY(ferry_corpus_create(text, corpus, error));
    for (size_t i = 0; i < paths.count; i++)
        FERRY_TRY(ferry_corpus_add_file(*corpus, paths.items[i], error));
    return FERRY_OK;
}

static ferry_status invent_corpus(const trainer *t, int32_t length, ferry_error *error) {
    const struct language *self = t->language;
    uint64_t seed = 0, vocabulary = (uint64_t)ferry_text_describe(self->text)->vocabulary;
    if ((int64_t)length * t->training.batch > 1 << 24)
        return FAIL(error, FERRY_OVER_LIMIT, "a step cannot have more than %d tokens", 1 << 24);
    int32_t *ids = allocate((size_t)length + 1, sizeof *ids);
    ferry_status status = FERRY_OK;
    for (int32_t row = 0; status == FERRY_OK && row < t->training.batch; row++) {
        for (int32_t i = 0; i <= length; i++)
            ids[i] = (int32_t)(next_random(&seed) % vocabulary);
        status = ferry_corpus_add_tokens(self->data, (ferry_tokens){ids, length + 1}, NULL, error);
    }
    free(ids);
    return status;
}

static ferry_status cut(const trainer *t, ferry_corpus *corpus, dataset *made, ferry_error *error) {
    const ferry_dataset *data = NULL;
    FERRY_TRY(ferry_corpus_cut(corpus, t->work.session, &data, error));
    made->described = *data;
    made->count = data->count;
    return FERRY_OK;
}

ferry_status language_open(trainer *t, ferry_error *error) {
    const settings *given = t->given;
    FERRY_TRY(check_options(given, error));
    struct language *self = t->language = allocate(1, sizeof *self);
    FERRY_TRY(speaker_create(given, &t->work, &self->text, error));
    FERRY_TRY(read_corpus(self->text, given->texts, &self->data, error));
    FERRY_TRY(read_corpus(self->text, given->validation_texts, &self->validation, error));
    if (!given->texts.count)
        FERRY_TRY(invent_corpus(t, given->length ? given->length : TRIAL_LENGTH, error));
    int32_t own = ferry_corpus_length(self->data, given->length);
    int32_t other = ferry_corpus_length(self->validation, given->length);
    t->length = own > other ? own : other;
    /* A large --batch may only mean "all the samples", so it waits until they are counted. */
    ferry_training opening = t->training;
    opening.batch = given->texts.count ? 1 : opening.batch;
    double start = now_ms();
    FERRY_TRY(ferry_text_create_trainer(self->text, &opening, t->length, &t->work.session, error));
    t->work.load_ms += now_ms() - start;
    workload_take_session(&t->work);
    FERRY_TRY(cut(t, self->data, &t->data, error));
    return given->validation_texts.count ? cut(t, self->validation, &t->validation_data, error)
                                         : FERRY_OK;
}

void language_close(struct language *self) {
    if (!self)
        return;
    if (self->text) {
        ferry_corpus_destroy(self->data);
        ferry_corpus_destroy(self->validation);
        ferry_text_destroy(self->text);
    }
    free(self);
}
