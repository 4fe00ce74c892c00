#include "tokenizer/charmap.h"

#include "basics/fail.h"
#include "basics/utf8.h"
#include "tokenizer/pattern.h"

#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

/* The first word is the trie's length in bytes, and its units follow. */
static uint32_t word_at(const byte_list *table, size_t index) {
    uint32_t word;
    memcpy(&word, table->data + 4 * index, sizeof word);
    return word;
}

static uint32_t unit_at(const byte_list *table, uint32_t index) {
    return index < word_at(table, 0) / 4 ? word_at(table, index + 1) : UINT32_MAX;
}

static uint32_t children_of(uint32_t unit) {
    return unit >> 10U << ((unit & 0x200U) >> 6U);
}

/* The replacement of the shortest key that the text starts with, or NULL. */
static const char *look_up(const byte_list *table, const char *text, size_t bytes) {
    uint32_t node = children_of(unit_at(table, 0));
    for (size_t i = 0; i < bytes && text[i]; i++) {
        node ^= (unsigned char)text[i];
        const uint32_t unit = unit_at(table, node);
        if ((unit & 0x800000FFU) != (unsigned char)text[i])
            break;
        node ^= children_of(unit);
        if (unit & 0x100U) {
            const size_t texts = 4 + (size_t)word_at(table, 0);
            const size_t offset = unit_at(table, node) & 0x7FFFFFFFU;
            if (offset >= table->count - texts || (table->data[texts + offset] & 0xC0) == 0x80)
                break;
            return table->data + texts + offset;
        }
    }
    return NULL;
}

static bool has_both_parts(const byte_list *table) {
    if (table->count < 4 || word_at(table, 0) > table->count - 4)
        return false;
    const size_t texts = 4 + (size_t)word_at(table, 0);
    return utf8_valid_bytes(table->data + texts, table->count - texts) == table->count - texts;
}

static ferry_status corrupt(ferry_error *error) {
    return TEXT_FAIL(error, FERRY_BAD_MODEL, "the tokenizer's precompiled_charsmap is corrupt");
}

ferry_status charmap_read(setting_text base64, byte_list *table, ferry_error *error) {
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    if (!LIST_RESERVE(table, base64.bytes + 1))
        return TEXT_NO_MEMORY(error);
    uint32_t bits = 0;
    size_t read = 0;
    for (const char *digit; base64.data[read] && (digit = strchr(digits, base64.data[read]));
         read++) {
        bits = bits << 6U | (uint32_t)(digit - digits);
        if (read % 4)
            table->data[table->count++] = (char)(bits >> (6 - read % 4 * 2));
    }
    table->data[table->count] = '\0';
    const bool whole = read + strspn(base64.data + read, "=") == base64.bytes;
    return whole && has_both_parts(table) ? FERRY_OK : corrupt(error);
}

enum { MAX_KEY_BYTES = 256, MAX_NESTED_KEYS = 32, UNSOUND = MAX_NESTED_KEYS + 1 };

/* The most keys on one path from this unit. `known` holds each answer, plus one. */
static int nested_keys(const byte_list *table, uint32_t index, int depth, uint8_t *known) {
    if (known[index])
        return known[index] - 1;
    const uint32_t unit = unit_at(table, index), node = index ^ children_of(unit);
    const size_t text_bytes = table->count - 4 - word_at(table, 0);
    const bool ends_key = unit & 0x100U;
    if (depth > MAX_KEY_BYTES || (node | 0xFFU) >= word_at(table, 0) / 4 ||
        (ends_key && (unit_at(table, node) & 0x7FFFFFFFU) >= text_bytes))
        return UNSOUND;
    known[index] = UNSOUND + 1; /* for a path that comes back here */
    int most = 0;
    for (uint32_t byte = 0; byte < 256 && most < UNSOUND; byte++) {
        if ((word_at(table, (node ^ byte) + 1) & 0x800000FFU) != byte)
            continue;
        const int below = nested_keys(table, node ^ byte, depth + 1, known);
        most = below > most ? below : most;
    }
    most += ends_key && most < UNSOUND;
    known[index] = (uint8_t)(most + 1);
    return most;
}

ferry_status charmap_check(const byte_list *table, ferry_error *error) {
    if (!has_both_parts(table))
        return corrupt(error);
    uint8_t *known = calloc(table->count / 4, 1);
    if (!known)
        return TEXT_NO_MEMORY(error);
    const int most = nested_keys(table, 0, 0, known);
    free(known);
    return most < UNSOUND ? FERRY_OK : corrupt(error);
}

static size_t grapheme_end(marked_view text, size_t at) {
    int32_t last, code, state = 0;
    at += utf8_read(text.data + at, text.count - at, &last);
    for (; at < text.count; last = code) {
        const size_t length = utf8_read(text.data + at, text.count - at, &code);
        if (utf8proc_grapheme_break_stateful(last, code, &state))
            break;
        at += length;
    }
    return at;
}

ferry_status charmap_apply(const byte_list *table, marked_view text, size_t limit, marked_text *out,
                           ferry_error *error) {
    for (size_t at = 0, grapheme = 0, end; at < text.count; at = end) {
        const char *replacement = NULL;
        if (at == grapheme && (end = grapheme = grapheme_end(text, at)) - at < 6)
            replacement = look_up(table, text.data + at, end - at);
        if (!replacement) {
            int32_t code;
            end = at + utf8_read(text.data + at, text.count - at, &code);
            replacement = look_up(table, text.data + at, end - at);
        }
        if (replacement ? !marked_append(out, replacement, strlen(replacement),
                                         marks_between(text, at, end))
                        : !marked_append_view(out, marked_part(text, at, end)))
            return TEXT_NO_MEMORY(error);
        FERRY_TRY(check_growth(out->bytes.count, limit, error));
    }
    return FERRY_OK;
}
