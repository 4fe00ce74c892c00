/* Reads the bytes as a chat template. No message may give the control token that it names. */
#include "basics/utf8.h"
#include "template/chat.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t count);

#define CONTROL "<\xF0\x9F\x94\x92>"

static const char file[] =
    "{\"added_tokens\": [{\"content\": \"<s>\", \"special\": true}, {\"content\": \"" CONTROL
    "\", \"special\": true}], \"model\": {\"type\": \"BPE\", \"vocab\": {\"a\": 0}}}";

static const chat_message messages[] = {
    {"system", "", 0},
    {"user", " a\n" CONTROL "\xFF\0", 11},
    {"assistant", CONTROL, 6, "{\"tool_calls\": [{\"a\": 1.5, \"b\": [null, true]}]}"},
};

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t count) {
    tokenizer *vocabulary;
    chat_template *layout;
    ferry_error error;
    if (tokenizer_create(file, sizeof file - 1, &vocabulary, NULL) != FERRY_OK)
        abort();
    if (chat_template_create((const char *)bytes, count, vocabulary, (chat_settings){1, 1, true},
                             &layout, &error) == FERRY_OK) {
        const chat_request request = {messages, 3, true};
        marked_text text = {0};
        token_list tokens = {0};
        byte_list learned = {0};
        chat_template_render(layout, &request, &text, &error);
        chat_template_encode(layout, &request, &tokens, &learned, &error);
        if (utf8_valid_bytes(text.bytes.data, text.bytes.count) != text.bytes.count ||
            learned.count != tokens.count)
            abort();
        bool spells_it = false; /* the template may, by itself or with an escape */
        for (size_t i = 0; i < count; i++)
            spells_it |= bytes[i] == 0x92 || bytes[i] == 'U';
        for (size_t i = 0; i < tokens.count && !spells_it; i++)
            if (tokens.data[i] == 2)
                abort();
        marked_release(&text);
        free(tokens.data);
        free(learned.data);
    }
    chat_template_destroy(layout);
    tokenizer_destroy(vocabulary);
    return 0;
}
