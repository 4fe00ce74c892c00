/* Unigram: the tokens whose scores have the largest sum, found by Viterbi's method. */
#include "basics/fail.h"
#include "basics/utf8.h"
#include "tokenizer/words.h"

enum { NO_PATH = -1, UNKNOWN = -2 };

static void offer(unigram_path *paths, size_t start, size_t end, int32_t token, double score) {
    score += paths[start].score;
    if (paths[end].token == NO_PATH || score > paths[end].score)
        paths[end] = (unigram_path){score, token, (uint32_t)start};
}

static void extend_from(word_encoder *self, marked_view word, size_t start, size_t first_end) {
    const word_model *model = self->model;
    const vocabulary *names = self->vocabulary;
    uint32_t hash = NAME_HASH_START;
    bool known = false;
    for (size_t end = start; end < word.count && end - start < names->longest;) {
        int32_t code;
        const size_t length = utf8_read(word.data + end, word.count - end, &code);
        hash = name_hash(hash, word.data + end, length);
        end += length;
        const int32_t token = vocabulary_find_hashed(names, hash, word.data + start, end - start);
        if (model_may_give(names, token, word, start, end)) {
            offer(self->paths.data, start, end, token == model->unknown ? UNKNOWN : token,
                  model->scores.data[token]);
            known |= end == first_end;
        }
    }
    if (!known)
        offer(self->paths.data, start, first_end, UNKNOWN, model->unknown_score);
}

static ferry_status add_unknown_run(word_encoder *self, marked_view run, ferry_error *error) {
    int32_t token;
    FERRY_TRY(word_encoder_find(self, run, 0, run.count, &token, error));
    if (token >= 0)
        return word_encoder_add(self, token, marks_between(run, 0, run.count), error);
    if (!word_encoder_has_bytes(self, run))
        return word_encoder_add_unknown(self, run, error);
    for (size_t i = 0; i < run.count; i++)
        FERRY_TRY(word_encoder_add(self, vocabulary_find_byte(self->vocabulary, run.data[i]),
                                   run.marks[i], error));
    return FERRY_OK;
}

ferry_status unigram_encode(word_encoder *self, marked_view word, ferry_error *error) {
    if (!LIST_RESERVE(&self->paths, word.count + 1))
        return TEXT_NO_MEMORY(error);
    unigram_path *paths = self->paths.data;
    for (size_t i = 0; i <= word.count; i++)
        paths[i] = (unigram_path){0, NO_PATH, 0};
    for (size_t start = 0, end; start < word.count; start = end) {
        int32_t code;
        end = start + utf8_read(word.data + start, word.count - start, &code);
        extend_from(self, word, start, end);
    }

    /* Turns the links of the best path around, so that each leads to the end of the next token. */
    uint32_t after = 0;
    for (uint32_t at = (uint32_t)word.count; at;) {
        const uint32_t before = paths[at].link;
        paths[at].link = after;
        after = at;
        at = before;
    }
    for (size_t start = 0, end = after; end; start = end, end = paths[end].link) {
        if (paths[end].token != UNKNOWN) {
            FERRY_TRY(
                word_encoder_add(self, paths[end].token, marks_between(word, start, end), error));
            continue;
        }
        while (paths[end].link && paths[paths[end].link].token == UNKNOWN)
            end = paths[end].link;
        FERRY_TRY(add_unknown_run(self, marked_part(word, start, end), error));
    }
    return FERRY_OK;
}
