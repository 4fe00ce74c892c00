#include "samples.h"

#include <stdio.h>
#include <stdlib.h>

ferry_status open_json(const char *json, tokenizer **created) {
    const size_t bytes = strlen(json);
    char *text = test_allocate(bytes + 1);
    for (size_t i = 0; i < bytes; i++)
        text[i] = (char)(json[i] == '`' ? '"' : json[i]);
    return tokenizer_create(text, bytes, created, &test_error);
}

tokenizer *sample_tokenizer(const char *more) {
    char *json = test_allocate(8192), *end = json;
    end += sprintf(
        end,
        "{%s `added_tokens`: [{`content`: `<s>`, `special`: true},"
        " {`content`: `</s>`, `special`: true}, {`content`: `<|user|>`},"
        " {`content`: `<|bot|>`}, {`content`: `<think>`}, {`content`: `</think>`}],"
        " `decoder`: {`type`: `ByteFallback`}, `model`: {`type`: `BPE`,"
        " `byte_fallback`: true, `merges`: [`a b`, [`\\n`, `\\n`], `< s`, `<s >`], `vocab`: {",
        more);
    for (int byte = 0; byte < 256; byte++)
        end += sprintf(end, "`<0x%02X>`: %d, ", byte, byte);
    sprintf(end, "`<s>`: 256, `</s>`: 257, `a`: 258, `b`: 259, `ab`: 260, `\\n`: 261,"
                 " `\\n\\n`: 262, `<`: 263, `s`: 264, `>`: 265, `<s`: 266}}}");
    tokenizer *vocabulary;
    ASSERT_OK(open_json(json, &vocabulary));
    return vocabulary;
}

const char *spelled(const tokenizer *vocabulary, token_list *tokens) {
    char *text = test_allocate(32 * tokens->count + 1), *end = text;
    for (size_t i = 0; i < tokens->count; i++) {
        const char *name = tokenizer_name(vocabulary, tokens->data[i], NULL);
        const long byte = strncmp(name, "<0x", 3) == 0 ? strtol(name + 3, NULL, 16) : 0;
        if (byte >= ' ' && byte <= '~')
            end += sprintf(end, "%s%c", i ? "|" : "", (int)byte);
        else
            end += sprintf(end, "%s%s", i ? "|" : "", name);
    }
    free(tokens->data);
    *tokens = (token_list){0};
    return text;
}

const char *encoded(const tokenizer *vocabulary, const char *text, bool read_controls) {
    token_list tokens = {0};
    ASSERT_OK(
        tokenizer_encode(vocabulary, text, strlen(text), read_controls, &tokens, &test_error));
    return spelled(vocabulary, &tokens);
}
