/* Turns the text after an option into its value. */
#include "option_table.h"

#include "ferry/losses.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static const char *skip_spaces(const char *text) {
    while (isspace((unsigned char)*text))
        text++;
    return text;
}

static bool parse_whole(const char *text, uint64_t low, uint64_t high, uint64_t *value) {
    char *end;
    errno = 0;
    *value = strtoull(text, &end, 10);
    return !strchr(text, '-') && end != text && !errno && !*skip_spaces(end) && *value >= low &&
           *value <= high;
}

/* Returns what follows the number and its spaces, or NULL if there is no finite number. */
static const char *parse_real(const char *text, float *value) {
    char *end;
    *value = strtof(text, &end);
    return end != text && isfinite(*value) ? skip_spaces(end) : NULL;
}

static bool parse_bytes(const char *text, size_t *bytes) {
    static const char prefixes[] = "KMG";
    char *end;
    double value = strtod(text, &end);
    const char *unit = skip_spaces(end);
    const char *prefix = *unit ? strchr(prefixes, toupper((unsigned char)*unit)) : NULL;
    if (prefix) {
        value = ldexp(value, 10 * (int)(prefix - prefixes + 1));
        unit += tolower((unsigned char)unit[1]) == 'i' ? 2 : 1;
    }
    unit += tolower((unsigned char)*unit) == 'b';
    if (*skip_spaces(unit) || !(value >= 1 && value < (double)SIZE_MAX))
        return false;
    *bytes = (size_t)value;
    return true;
}

/* Two values are refused: no picture has two channels, so "127,5" is a decimal comma. */
static bool parse_channels(const char *text, channel_values *channels) {
    channels->count = 0;
    do {
        if (channels->count == MAX_CHANNELS)
            return false;
        text = parse_real(text, &channels->values[channels->count++]);
        if (!text)
            return false;
        text += *text == ',' || *text == ';';
    } while (*skip_spaces(text));
    return channels->count != 2;
}

static bool parse_choice(const char *text, const char *words, int32_t *choice) {
    text = skip_spaces(text);
    for (*choice = 1; *words; ++*choice) {
        size_t length = strcspn(words, "|");
        if (strncasecmp(text, words, length) == 0 && !*skip_spaces(text + length))
            return true;
        words += length + (words[length] == '|');
    }
    return false;
}

option_words option_placeholder(const option_row *row) {
    option_words words = {""};
    for (ferry_optimizer each = 1; row->kind == VALUE_OPTIMIZER && ferry_optimizer_describe(each);
         each++) {
        size_t used = strlen(words.text);
        snprintf(words.text + used, sizeof words.text - used, "%s%s", used ? "|" : "",
                 ferry_optimizer_describe(each)->name);
    }
    if (!*words.text && row->placeholder)
        snprintf(words.text, sizeof words.text, "%s", row->placeholder);
    return words;
}

/* Returns NULL, or what the value should have been. */
static const char *store(const option_row *row, const char *words, const char *text, void *member) {
    uint64_t whole;
    const char *rest;
    float *real = member;
    string_list *list = member;
    switch (row->kind) {
    case VALUE_FLAG:
        *(bool *)member = true;
        return NULL;
    case VALUE_TEXT:
        /* A session's options follow their variables, for which empty means unset. */
        *(const char **)member = *text ? text : NULL;
        return *text || (row->groups & FOR_SESSION) ? NULL : "a value";
    case VALUE_LIST:
        list->items = grow(list->items, list->count, sizeof *list->items);
        list->items[list->count++] = text;
        return *text ? NULL : "a value";
    case VALUE_COUNT:
    case VALUE_NATURAL:
        if (!parse_whole(text, row->kind == VALUE_COUNT, INT32_MAX, &whole))
            return row->kind == VALUE_COUNT ? "a whole number from 1" : "a whole number from 0";
        *(int32_t *)member = (int32_t)whole;
        return NULL;
    case VALUE_SEED:
        return parse_whole(text, 0, UINT64_MAX, member) ? NULL : "a whole number from 0";
    case VALUE_BYTES:
        return parse_bytes(text, member) ? NULL : "a size, such as 64M";
    case VALUE_RATE:
        rest = parse_real(text, real);
        return rest && !*rest && *real >= 0 ? NULL : "a number from 0, such as 0.01";
    case VALUE_FRACTION:
        rest = parse_real(text, real);
        return rest && !*rest && *real >= 0 && *real < 1
                   ? NULL
                   : "a number from 0 and below 1, such as 0.9";
    case VALUE_CHANNELS:
        return parse_channels(text, member)
                   ? NULL
                   : "a number, such as 127.5, or one for each channel, such as 123.7,116.3,103.5";
    case VALUE_CHOICE:
    case VALUE_OPTIMIZER:
        return parse_choice(text, words, member) ? NULL : words;
    }
    return NULL;
}

ferry_status parse_option_value(const option_row *row, const char *text, settings *parsed,
                                ferry_error *error) {
    const option_words words = option_placeholder(row);
    const char *wanted = store(row, words.text, text, (char *)parsed + row->offset);
    if (wanted)
        return FAIL(error, USAGE_ERROR, "--%s takes %s, not \"%s\"", row->name, wanted, text);
    return FERRY_OK;
}
