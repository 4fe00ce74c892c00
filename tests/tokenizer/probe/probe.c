/* Answers each line of JSON with one, so that tests/differential can reach the tokenizers and the
 * templates. */
#include "template/chat.h"

#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static tokenizer *vocabulary;
static chat_template *layout;
static ferry_error error;

static const char *text_of(const json_t *request, const char *key) {
    return json_string_value(json_object_get(request, key));
}

static size_t bytes_of(const json_t *request, const char *key) {
    return json_string_length(json_object_get(request, key));
}

static bool flag_of(const json_t *request, const char *key) {
    return json_is_true(json_object_get(request, key));
}

static int32_t number_of(const json_t *request, const char *key) {
    return (int32_t)json_integer_value(json_object_get(request, key));
}

static ferry_status open_file(const char *path) {
    FILE *file = fopen(path, "rb");
    if (!file)
        abort();
    byte_list data = {0};
    char block[65536];
    for (size_t bytes; (bytes = fread(block, 1, sizeof block, file));)
        if (!byte_list_append(&data, block, bytes))
            abort();
    fclose(file);
    chat_template_destroy(layout);
    layout = NULL;
    tokenizer_destroy(vocabulary);
    const ferry_status status = tokenizer_create(data.data, data.count, &vocabulary, &error);
    free(data.data);
    return status;
}

static ferry_status decode(const json_t *request, marked_text *text) {
    const json_t *list = json_object_get(request, "decode");
    token_list tokens = {0};
    for (size_t i = 0; i < json_array_size(list); i++)
        if (!LIST_ADD(&tokens, (int32_t)json_integer_value(json_array_get(list, i))))
            abort();
    const unsigned flags = flag_of(request, "controls") ? DECODE_CONTROLS : 0;
    const ferry_status status =
        tokenizer_decode(vocabulary, tokens.data, tokens.count, flags, &text->bytes, &error);
    free(tokens.data);
    return status;
}

static ferry_status chat(const json_t *request, marked_text *text, token_list *tokens,
                         byte_list *learned) {
    const json_t *list = json_object_get(request, "chat");
    chat_message messages[64];
    chat_request wanted = {messages, 0, flag_of(request, "prompt"), text_of(request, "variables")};
    for (size_t i = 0; i < json_array_size(list) && i < 64; i++) {
        const json_t *entry = json_array_get(list, i);
        messages[wanted.message_count++] =
            (chat_message){text_of(entry, "role"), text_of(entry, "content"),
                           bytes_of(entry, "content"), text_of(entry, "fields")};
    }
    FERRY_TRY(chat_template_render(layout, &wanted, text, &error));
    return chat_template_encode(layout, &wanted, tokens, learned, &error);
}

static ferry_status serve(const json_t *request, marked_text *text, token_list *tokens,
                          byte_list *learned) {
    if (text_of(request, "open"))
        return open_file(text_of(request, "open"));
    if (!vocabulary)
        return error.status;
    if (text_of(request, "encode"))
        return tokenizer_encode(vocabulary, text_of(request, "encode"), bytes_of(request, "encode"),
                                flag_of(request, "controls"), tokens, &error);
    if (json_object_get(request, "decode"))
        return decode(request, text);
    chat_template_destroy(layout);
    const chat_settings settings = {number_of(request, "start"), number_of(request, "end")};
    FERRY_TRY(chat_template_create(text_of(request, "template"), bytes_of(request, "template"),
                                   vocabulary, settings, &layout, &error));
    return chat(request, text, tokens, learned);
}

static json_t *answer(const json_t *request) {
    marked_text text = {0};
    token_list tokens = {0};
    byte_list learned = {0};
    json_t *reply;
    if (serve(request, &text, &tokens, &learned) == FERRY_OK) {
        json_t *numbers = json_array(), *mask = json_array();
        for (size_t i = 0; i < tokens.count; i++)
            json_array_append_new(numbers, json_integer(tokens.data[i]));
        for (size_t i = 0; i < learned.count; i++)
            json_array_append_new(mask, json_integer(learned.data[i]));
        reply = json_pack("{s:s%,s:o,s:o}", "text", marked_all(&text).data, text.bytes.count,
                          "tokens", numbers, "learned", mask);
    } else {
        reply = json_pack("{s:s}", "error", error.message);
    }
    marked_release(&text);
    free(tokens.data);
    free(learned.data);
    return reply;
}

int main(void) {
    char *line = NULL;
    for (size_t room = 0; getline(&line, &room, stdin) > 0;) {
        json_t *request = json_loads(line, JSON_ALLOW_NUL, NULL);
        json_t *reply = request ? answer(request) : NULL;
        if (json_dumpf(reply, stdout, JSON_COMPACT) != 0)
            abort();
        putchar('\n');
        json_decref(request);
        json_decref(reply);
    }
    free(line);
    chat_template_destroy(layout);
    tokenizer_destroy(vocabulary);
    return 0;
}
