/* Byte-pair encoding: the neighbours with the best rank merge first, taken from a heap. */
#include "basics/fail.h"
#include "basics/utf8.h"
#include "tokenizer/words.h"

#include <stdlib.h>
#include <string.h>

static uint32_t *slot_of(const word_model *model, int32_t left, int32_t right) {
    const uint64_t hash = ((uint64_t)left << 32U | (uint32_t)right) * 0x9E3779B97F4A7C15U;
    for (size_t at = (size_t)(hash >> 36U);; at++) {
        uint32_t *slot = &model->merge_slots[at & (model->merge_slot_count - 1)];
        if (!*slot || (model->merges.data[*slot - 1].left == left &&
                       model->merges.data[*slot - 1].right == right))
            return slot;
    }
}

static setting_text next_name(const byte_list *merges, size_t *at) {
    uint32_t bytes;
    memcpy(&bytes, merges->data + *at, sizeof bytes);
    *at += sizeof bytes + bytes;
    return (setting_text){merges->data + *at - bytes, bytes};
}

static ferry_status add_merge(word_model *self, const vocabulary *names, setting_text left,
                              setting_text right, byte_list *joined, ferry_error *error) {
    const size_t skipped = self->prefix.bytes <= right.bytes ? self->prefix.bytes : 0;
    joined->count = 0;
    if (!byte_list_append(joined, left.data, left.bytes) ||
        !byte_list_append(joined, right.data + skipped, right.bytes - skipped))
        return TEXT_NO_MEMORY(error);
    const bpe_merge merge = {vocabulary_find(names, left.data, left.bytes),
                             vocabulary_find(names, right.data, right.bytes),
                             vocabulary_find(names, joined->data, joined->count)};
    if (merge.left < 0 || merge.right < 0 || merge.result < 0)
        return TEXT_FAIL(error, FERRY_BAD_MODEL,
                         "the tokenizer's merge %zu (\"%.100s\") needs a token that it lacks",
                         self->merges.count, joined->data);
    return LIST_ADD(&self->merges, merge) ? FERRY_OK : TEXT_NO_MEMORY(error);
}

ferry_status bpe_read_merges(word_model *self, const vocabulary *names, const byte_list *merges,
                             ferry_error *error) {
    byte_list joined = {0};
    ferry_status status = FERRY_OK;
    for (size_t at = 0; status == FERRY_OK && at < merges->count;) {
        const setting_text left = next_name(merges, &at);
        status = add_merge(self, names, left, next_name(merges, &at), &joined, error);
    }
    free(joined.data);
    FERRY_TRY(status);

    for (self->merge_slot_count = 16; self->merge_slot_count < 2 * self->merges.count;)
        self->merge_slot_count *= 2;
    if (!(self->merge_slots = calloc(self->merge_slot_count, sizeof *self->merge_slots)))
        return TEXT_NO_MEMORY(error);
    for (uint32_t rank = 0; rank < self->merges.count; rank++)
        *slot_of(self, self->merges.data[rank].left, self->merges.data[rank].right) = rank + 1;
    return FERRY_OK;
}

static bool add_symbol(word_encoder *self, int32_t token, size_t start, size_t end) {
    const int32_t place = (int32_t)self->symbols.count;
    return LIST_ADD(&self->symbols,
                    (bpe_symbol){token, place - 1, place + 1, (uint32_t)start, (uint32_t)end});
}

/* As in `tokenizers`, an unknown character waits for the next known one, and bytes pass it. */
static ferry_status spell(word_encoder *self, marked_view word, ferry_error *error) {
    const word_model *model = self->model;
    size_t unknown_start = 0, unknown_end = 0;
    bool ok = true;
    self->symbols.count = 0;
    for (size_t at = 0, end; ok && at < word.count; at = end) {
        int32_t code, token;
        end = at + utf8_read(word.data + at, word.count - at, &code);
        FERRY_TRY(word_encoder_find(self, word, at, end, &token, error));
        if (token < 0 && word_encoder_has_bytes(self, marked_part(word, at, end))) {
            for (size_t i = at; ok && i < end; i++)
                ok = add_symbol(self, vocabulary_find_byte(self->vocabulary, word.data[i]), i,
                                i + 1);
            continue;
        }
        if (unknown_end && (token >= 0 || !model->fuse_unknown)) {
            ok = add_symbol(self, model->unknown, unknown_start, unknown_end);
            unknown_end = 0;
        }
        if (token >= 0) {
            ok = ok && add_symbol(self, token, at, end);
        } else if (model->unknown >= 0) {
            unknown_start = unknown_end ? unknown_start : at;
            unknown_end = end;
        }
    }
    if (!ok || (unknown_end && !add_symbol(self, model->unknown, unknown_start, unknown_end)))
        return TEXT_NO_MEMORY(error);
    if (self->symbols.count)
        self->symbols.data[self->symbols.count - 1].next = -1;
    return FERRY_OK;
}

/* Queues the merge of a symbol with the next, by its rank and then its place. */
static bool offer(word_encoder *self, int32_t place) {
    const bpe_symbol *symbols = self->symbols.data;
    if (place < 0 || symbols[place].next < 0)
        return true;
    const uint32_t slot =
        *slot_of(self->model, symbols[place].token, symbols[symbols[place].next].token);
    if (!slot)
        return true;
    const uint64_t key = (uint64_t)(slot - 1) << 32U | (uint32_t)place;
    if (!LIST_ADD(&self->queue, key))
        return false;
    uint64_t *heap = self->queue.data;
    size_t at = self->queue.count - 1;
    for (; at && heap[(at - 1) / 2] > key; at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = key;
    return true;
}

static uint64_t take_best(word_encoder *self) {
    uint64_t *heap = self->queue.data;
    const size_t count = --self->queue.count;
    const uint64_t best = heap[0], last = heap[count];
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && heap[child + 1] < heap[child];
        if (heap[child] >= last)
            break;
        heap[at] = heap[child];
    }
    heap[at] = last;
    return best;
}

static bool merge_all(word_encoder *self, marked_view word) {
    bpe_symbol *symbols = self->symbols.data;
    self->queue.count = 0;
    for (size_t i = 0; i < self->symbols.count; i++)
        if (!offer(self, (int32_t)i))
            return false;
    while (self->queue.count) {
        const uint64_t key = take_best(self);
        const bpe_merge *merge = &self->model->merges.data[key >> 32U];
        const int32_t place = (int32_t)(key & UINT32_MAX);
        bpe_symbol *left = &symbols[place];
        if (left->token != merge->left || left->next < 0)
            continue;
        bpe_symbol *right = &symbols[left->next];
        const uint32_t start = left->start < right->start ? left->start : right->start;
        const uint32_t end = left->end > right->end ? left->end : right->end;
        if (right->token != merge->right ||
            !vocabulary_allows(self->vocabulary, merge->result, word, start, end))
            continue;
        *left = (bpe_symbol){merge->result, left->previous, right->next, start, end};
        right->token = -1;
        if (left->next >= 0)
            symbols[left->next].previous = place;
        if (!offer(self, left->previous) || !offer(self, place))
            return false;
    }
    return true;
}

ferry_status bpe_encode(word_encoder *self, marked_view word, ferry_error *error) {
    if (self->model->ignore_merges) {
        const int32_t whole = vocabulary_find(self->vocabulary, word.data, word.count);
        if (model_may_give(self->vocabulary, whole, word, 0, word.count))
            return word_encoder_add(self, whole, marks_between(word, 0, word.count), error);
    }
    FERRY_TRY(spell(self, word, error));
    if (!merge_all(self, word))
        return TEXT_NO_MEMORY(error);
    for (size_t i = 0; i < self->symbols.count; i++) {
        const bpe_symbol *symbol = &self->symbols.data[i];
        if (symbol->token >= 0)
            FERRY_TRY(word_encoder_add(self, symbol->token,
                                       marks_between(word, symbol->start, symbol->end), error));
    }
    return FERRY_OK;
}
