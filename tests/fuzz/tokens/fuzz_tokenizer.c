/* Reads the bytes as a tokenizer, and has it encode and decode their own end. */
#include "basics/utf8.h"
#include "tokenizer/tokenizer.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t count);

static void decode(const tokenizer *vocabulary, const token_list *tokens, unsigned flags) {
    byte_list text = {0};
    tokenizer_decode(vocabulary, tokens->data, tokens->count, flags, &text, NULL);
    if (utf8_valid_bytes(text.data, text.count) != text.count)
        abort();
    free(text.data);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t count) {
    tokenizer *vocabulary;
    ferry_error error;
    if (tokenizer_create(bytes, count, &vocabulary, &error) != FERRY_OK)
        return 0;
    const size_t length = count < 200 ? count : 200;
    const char *text = (const char *)bytes + count - length;
    token_list tokens = {0};
    tokenizer_protect(vocabulary, text, length);
    tokenizer_encode(vocabulary, text, length, true, &tokens, &error);
    tokenizer_encode(vocabulary, text, length, false, &tokens, &error);
    for (size_t i = 0; i < tokens.count; i++)
        if (!tokenizer_name(vocabulary, tokens.data[i], NULL))
            abort();
    for (int32_t token = -1; token < 20; token++)
        if (!LIST_ADD(&tokens, token))
            abort();
    decode(vocabulary, &tokens, count % 4);
    free(tokens.data);
    tokenizer_destroy(vocabulary);
    return 0;
}
