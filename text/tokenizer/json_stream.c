#include "tokenizer/json_stream.h"

#include "basics/fail.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <yajl/yajl_parse.h>

enum { MAX_DEPTH = 32, MAX_SETTINGS = 2000000, LIST_DEPTH = 3 };

typedef struct reader {
    tokenizer *tokenizer;
    byte_list *merges;
    ferry_error *error;
    ferry_status status;
    json_t *open[MAX_DEPTH];
    size_t depth, setting_count;
    byte_list key;
    enum { IN_SETTINGS, IN_VOCABULARY, IN_SCORES, IN_MERGES } place;
    size_t members; /* so far, of a pair in one of the lists */
} reader;

/* yajl goes on while its callbacks return true. */
static int check(reader *self, ferry_status status) {
    self->status = status;
    return status == FERRY_OK;
}

static int need(reader *self, bool allocated) {
    return allocated || check(self, TEXT_NO_MEMORY(self->error));
}

static int malformed(reader *self) {
    return check(self, TEXT_FAIL(self->error, FERRY_BAD_MODEL,
                                 "the tokenizer's \"%s\" has an entry of the wrong form",
                                 self->place == IN_MERGES ? "merges" : "vocab"));
}

/* Takes the value. */
static int add_setting(reader *self, json_t *value) {
    if (self->place != IN_SETTINGS) {
        json_decref(value);
        return malformed(self);
    }
    if (!value || ++self->setting_count > MAX_SETTINGS) {
        json_decref(value);
        return check(self, TEXT_FAIL(self->error, FERRY_BAD_MODEL,
                                     "the tokenizer has an invalid value, or too many, at \"%s\"",
                                     self->key.data));
    }
    if (!self->depth) {
        self->tokenizer->settings = value;
        return true;
    }
    json_t *parent = self->open[self->depth - 1];
    return need(self, (json_is_array(parent)
                           ? json_array_append_new(parent, value)
                           : json_object_set_new_nocheck(parent, self->key.data, value)) == 0);
}

static int add_merge_name(reader *self, const char *name, size_t bytes) {
    const uint32_t length = (uint32_t)bytes;
    return need(self, byte_list_append(self->merges, &length, sizeof length) &&
                          byte_list_append(self->merges, name, bytes));
}

static int add_token(reader *self, int64_t token, const char *name, size_t bytes) {
    return check(self, vocabulary_add(&self->tokenizer->vocabulary, token, name, bytes,
                                      TOKEN_IN_MODEL, self->error));
}

/* Rounds twice, as `tokenizers` does. The last bit decides ties, as among the cuts of "......". */
static double read_score(const char *text, const char *end) {
    const bool negative = *text == '-';
    uint64_t digits = 0;
    double exponent = 0, power = 0;
    bool fraction = false;
    for (text += negative; text < end && *text != 'e' && *text != 'E'; text++) {
        const bool fits = digits < UINT64_MAX / 10;
        if (*text == '.') {
            fraction = true;
            continue;
        }
        digits = fits ? 10 * digits + (unsigned)(*text - '0') : digits;
        exponent += !fits - fraction;
    }
    for (const char *at = text; at < end; at++)
        power = *at >= '0' && *at <= '9' ? 10 * power + (*at - '0') : power;
    exponent += text < end && text[1] == '-' ? -power : power;
    const double scale = pow(10, fabs(exponent));
    const double size = exponent < 0 ? (double)digits / scale : (double)digits * scale;
    return negative ? -size : size;
}

static int on_null(void *self) {
    return add_setting(self, json_null());
}

static int on_boolean(void *self, int value) {
    return add_setting(self, json_boolean(value));
}

static int on_number(void *user, const char *text, size_t bytes) {
    reader *self = user;
    if (self->place == IN_VOCABULARY) {
        int64_t token = 0;
        for (size_t i = 0; i < bytes; i++) {
            if (text[i] < '0' || text[i] > '9' || i > 12)
                return malformed(self);
            token = 10 * token + text[i] - '0';
        }
        return add_token(self, token, self->key.data, self->key.count);
    }
    if (self->place != IN_SCORES)
        return add_setting(self, json_loadb(text, bytes, JSON_DECODE_ANY, NULL));
    if (self->depth == LIST_DEPTH || self->members++ != 1)
        return malformed(self);
    return need(self, LIST_ADD(&self->tokenizer->model.scores, read_score(text, text + bytes)));
}

static int on_string(void *user, const unsigned char *letters, size_t bytes) {
    reader *self = user;
    const char *text = (const char *)letters;
    if (self->place == IN_MERGES && self->depth == LIST_DEPTH) {
        const char *space = memchr(text, ' ', bytes);
        if (!space)
            return malformed(self);
        const size_t left = (size_t)(space - text);
        return add_merge_name(self, text, left) &&
               add_merge_name(self, space + 1, bytes - left - 1);
    }
    if (self->place == IN_MERGES)
        return self->members++ < 2 ? add_merge_name(self, text, bytes) : malformed(self);
    if (self->place == IN_SCORES && self->depth > LIST_DEPTH && self->members++ == 0)
        return add_token(self, (int64_t)self->tokenizer->model.scores.count, text, bytes);
    return add_setting(self, json_stringn(text, bytes));
}

static int on_key(void *user, const unsigned char *text, size_t bytes) {
    reader *self = user;
    self->key.count = 0;
    return need(self, byte_list_append(&self->key, text, bytes));
}

static int open_container(reader *self, bool array) {
    if (self->place != IN_SETTINGS) {
        self->members = 0;
        return (array && self->place != IN_VOCABULARY && self->depth++ == LIST_DEPTH) ||
               malformed(self);
    }
    if (self->depth == MAX_DEPTH)
        return check(self, TEXT_FAIL(self->error, FERRY_OVER_LIMIT,
                                     "the tokenizer's JSON is nested over %d deep", MAX_DEPTH));
    json_t *container = array ? json_array() : json_object();
    if (!need(self, container) || !add_setting(self, container))
        return false;
    self->open[self->depth++] = container;
    if (self->depth != LIST_DEPTH || !json_is_object(self->open[1]) ||
        self->open[1] != json_object_get(self->open[0], "model"))
        return true;
    if (strcmp(self->key.data, "vocab") == 0)
        self->place = array ? IN_SCORES : IN_VOCABULARY;
    if (strcmp(self->key.data, "merges") == 0) {
        self->place = IN_MERGES;
        return array || malformed(self);
    }
    return true;
}

static int on_object(void *self) {
    return open_container(self, false);
}

static int on_array(void *self) {
    return open_container(self, true);
}

static int on_end(void *user) {
    reader *self = user;
    if (--self->depth < LIST_DEPTH)
        self->place = IN_SETTINGS;
    return self->place == IN_SETTINGS || self->members == 2 || malformed(self);
}

ferry_status json_stream_read(tokenizer *self, const char *data, size_t bytes, byte_list *merges,
                              ferry_error *error) {
    static const yajl_callbacks callbacks = {on_null,   on_boolean, NULL,      NULL,
                                             on_number, on_string,  on_object, on_key,
                                             on_end,    on_array,   on_end};
    reader state = {self, merges, error};
    yajl_handle parser = NULL;
    if (!byte_list_append(&state.key, "", 0) || !(parser = yajl_alloc(&callbacks, NULL, &state))) {
        free(state.key.data);
        return TEXT_NO_MEMORY(error);
    }
    /* The vocabulary and jansson check the text, and more strictly. */
    yajl_config(parser, yajl_dont_validate_strings, 1);
    yajl_status result = yajl_parse(parser, (const unsigned char *)data, bytes);
    const size_t reached = yajl_get_bytes_consumed(parser);
    if (result == yajl_status_ok)
        result = yajl_complete_parse(parser);
    yajl_free(parser);
    free(state.key.data);
    if (result == yajl_status_error)
        return TEXT_FAIL(error, FERRY_BAD_MODEL, "the tokenizer's JSON is %s at byte %zu",
                         reached == bytes ? "cut short" : "invalid", reached);
    return state.status;
}
