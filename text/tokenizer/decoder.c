#include "tokenizer/decoder.h"

#include "basics/fail.h"
#include "basics/utf8.h"

static ferry_status add(decoder *self, decoder_step step, ferry_error *error) {
    FERRY_TRY(settings_check_room(self->count, "decoder", error));
    self->steps[self->count++] = step;
    return FERRY_OK;
}

static ferry_status add_replace(decoder *self, decoder_kind kind, setting_text old,
                                setting_text content, bool option, ferry_error *error) {
    FERRY_TRY(add(self, (decoder_step){kind, .content = content, .option = option}, error));
    return pattern_create(old, true, &self->steps[self->count - 1].pattern, error);
}

/* Once the tokens are fused, a step can run on each piece only if it never looks across pieces. */
static bool streams_when_fused(const json_t *step) {
    const setting_text old = setting_string(json_object_get(step, "pattern"), "String", "");
    return setting_is(step, "type", "Strip") || setting_is(step, "type", "Fuse") ||
           (setting_is(step, "type", "Replace") && utf8_count(old.data, old.bytes) == 1);
}

static ferry_status read_step(void *user, const json_t *step, ferry_error *error) {
    decoder *self = user;
    const setting_text content = setting_string(step, "content", ""), space = {" ", 1};
    if (self->fused && !streams_when_fused(step))
        return settings_refuse(step, "decoder, after the tokens are joined,", error);
    if (setting_is(step, "type", "Fuse")) {
        self->fused = true;
        return FERRY_OK;
    }
    if (setting_is(step, "type", "ByteLevel")) {
        self->fused = true;
        return add(self, (decoder_step){DECODER_BYTE_LEVEL}, error);
    }
    if (setting_is(step, "type", "ByteFallback"))
        return add(self, (decoder_step){DECODER_BYTE_FALLBACK}, error);
    if (setting_is(step, "type", "Replace")) {
        FERRY_TRY(add(self, (decoder_step){DECODER_REPLACE, .content = content}, error));
        return pattern_read(step, &self->steps[self->count - 1].pattern, error);
    }
    if (setting_is(step, "type", "Strip")) {
        if (json_integer_value(json_object_get(step, "stop")) || !content.bytes)
            return settings_refuse(step, "decoder, with these settings,", error);
        const size_t count = (size_t)json_integer_value(json_object_get(step, "start"));
        return add(self, (decoder_step){DECODER_STRIP, NULL, content, count, self->fused}, error);
    }
    if (setting_is(step, "type", "Metaspace"))
        return add_replace(self, DECODER_METASPACE, setting_string(step, "replacement", METASPACE),
                           space, setting_prepend_scheme(step) != PREPEND_NEVER, error);
    if (setting_is(step, "type", "BPEDecoder"))
        return add_replace(self, DECODER_SUFFIX, setting_string(step, "suffix", "</w>"), space,
                           false, error);
    if (setting_is(step, "type", "WordPiece"))
        return add(self,
                   (decoder_step){DECODER_WORDPIECE, NULL, setting_string(step, "prefix", "##"),
                                  .option = setting_flag(step, "cleanup", true)},
                   error);
    return settings_refuse(step, "decoder", error);
}

ferry_status decoder_read(decoder *self, const json_t *settings, ferry_error *error) {
    if (!settings || json_is_null(settings)) /* spaces between tokens: no prefix ever matches */
        return add(self, (decoder_step){DECODER_WORDPIECE, .content = {"\xFF", 1}}, error);
    return settings_read_steps(settings, "decoders", read_step, self, error);
}

ferry_status decoder_for_pieces(decoder *self, ferry_error *error) {
    FERRY_TRY(add_replace(self, DECODER_REPLACE, (setting_text){METASPACE, 3},
                          (setting_text){" ", 1}, false, error));
    return add(self, (decoder_step){DECODER_BYTE_FALLBACK}, error);
}

void decoder_release(decoder *self) {
    for (size_t i = 0; i < self->count; i++)
        pcre2_code_free(self->steps[i].pattern);
}
