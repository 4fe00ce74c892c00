#include "template/turns.h"

enum { LEARNED = 16 };

typedef struct chat_tokens {
    const turn_signs *signs;
    const int32_t *tokens;
    const char *marks;
    size_t count;
} chat_tokens;

static bool is_marker(const chat_tokens *chat, size_t at) {
    const tokenizer *vocabulary = chat->signs->vocabulary;
    return tokenizer_is_control(vocabulary, chat->tokens[at]) &&
           !tokenizer_is_tag(vocabulary, chat->tokens[at]) &&
           !(chat->marks[at] & (MARK_TYPED | MARK_ASSISTANT)); /* the unknown token */
}

static bool opens_at(const chat_tokens *chat, size_t at) {
    const token_list *opening = &chat->signs->opening;
    if (!opening->count || opening->count > chat->count - at)
        return false;
    for (size_t i = 0; i < opening->count; i++)
        if (chat->tokens[at + i] != opening->data[i] ||
            (chat->marks[at + i] & (MARK_TYPED | MARK_ASSISTANT)))
            return false;
    return true;
}

/* A turn runs to the first marker after the assistant's last word, or without one to that word.
 * `stop` gets where the next turn can begin. */
static size_t turn_end(const chat_tokens *chat, size_t start, size_t *stop) {
    const turn_signs *signs = chat->signs;
    size_t end = start, at = start;
    bool closed = false;
    for (; at < chat->count; at++) {
        if (chat->marks[at] & MARK_ASSISTANT) {
            end = at + 1;
            closed = false;
            continue;
        }
        const bool marker = is_marker(chat, at);
        const bool another =
            marker && signs->opening.count && chat->tokens[at] == signs->opening.data[0];
        if ((chat->marks[at] & MARK_TYPED) || another || opens_at(chat, at))
            break;
        if (marker && !closed) {
            end = at + 1;
            closed = true;
        }
        if (chat->tokens[at] == signs->end_token)
            break;
    }
    *stop = at;
    return end;
}

/* Whether a generation block starts here that holds no marker, and so not its own end. */
static bool starts_open_block(const chat_tokens *chat, size_t at) {
    if (!(chat->marks[at] & MARK_TURN) || (at && (chat->marks[at - 1] & MARK_TURN)))
        return false;
    for (; at < chat->count && (chat->marks[at] & MARK_TURN); at++)
        if (is_marker(chat, at))
            return false;
    return true;
}

void turns_mark(const turn_signs *signs, const int32_t *tokens, char *marks, size_t count) {
    const chat_tokens chat = {signs, tokens, marks, count};
    bool tagged = false; /* the template itself says where turns start */
    for (size_t at = 0; at < count; at++)
        tagged |= (marks[at] & MARK_TURN) != 0;
    const int spoken = MARK_ASSISTANT | (tagged ? MARK_TURN : 0);
    for (size_t at = 0, stop = 0; at<count; at = stop> at ? stop : at + 1) {
        const bool opens = !tagged && opens_at(&chat, at);
        if (!opens && (marks[at] & spoken) != spoken && !starts_open_block(&chat, at))
            continue;
        const size_t start = opens ? at + signs->opening.count : at;
        for (size_t i = turn_end(&chat, start, &stop); i > start; i--)
            marks[i - 1] |= LEARNED;
    }
    for (size_t at = 0; at < count; at++)
        marks[at] = (char)((marks[at] & (LEARNED | MARK_TURN)) != 0);
}
