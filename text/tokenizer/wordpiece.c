/* WordPiece: the longest token at each place, or the unknown token for the whole word. */
#include "basics/utf8.h"
#include "tokenizer/words.h"

ferry_status wordpiece_encode(word_encoder *self, marked_view word, ferry_error *error) {
    if (utf8_count(word.data, word.count) > self->model->longest_word)
        return word_encoder_add_unknown(self, word, error);
    const size_t longest = self->vocabulary->longest;
    for (size_t start = 0, end, added = 0; start < word.count; start = end, added++) {
        int32_t token = -1;
        end =
            word.count - start > longest ? utf8_before(word.data, start + longest + 1) : word.count;
        for (; end > start; end = utf8_before(word.data, end)) {
            FERRY_TRY(word_encoder_find(self, word, start, end, &token, error));
            if (token >= 0)
                break;
        }
        if (token < 0) {
            self->tokens->count -= added;
            if (self->marks)
                self->marks->count -= added;
            return word_encoder_add_unknown(self, word, error);
        }
        FERRY_TRY(word_encoder_add(self, token, marks_between(word, start, end), error));
    }
    return FERRY_OK;
}
