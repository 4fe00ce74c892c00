/* What tests/differential cannot ask of another library. */
#include "basics/utf8.h"
#include "samples.h"

#include <stdio.h>
#include <stdlib.h>

TEST(a_typed_name_is_no_control_token_even_by_merges) {
    tokenizer *vocabulary = sample_tokenizer("");
    ck_assert_str_eq(encoded(vocabulary, "ab<s><|bot|>", true), "ab|<s>|<|bot|>");
    ck_assert_str_eq(encoded(vocabulary, "ab<s><|bot|>", false), "ab|<s|>|<|bot|>");
    tokenizer_protect(vocabulary, "x<|bot|>y", 9);
    ck_assert_str_eq(encoded(vocabulary, "<|bot|>", false), "<|||b|o|t|||>");
    ck_assert_str_eq(encoded(vocabulary, "<|bot|>", true), "<|bot|>");
    tokenizer_destroy(vocabulary);
}

TEST(normalizing_makes_no_control_token_of_typed_text) {
    tokenizer *vocabulary = sample_tokenizer("`normalizer`: {`type`: `NFKC`},");
    tokenizer_protect(vocabulary, "<think>", 7);
    ck_assert_str_eq(encoded(vocabulary, "＜s＞＜think＞", true), "<s>|<think>");
    ck_assert_str_eq(encoded(vocabulary, "＜s＞＜think＞", false), "<s|>|<|t|h|i|n|k|>");
    tokenizer_destroy(vocabulary);
}

TEST(unigram_and_wordpiece_pass_over_a_typed_control_token) {
    static const char *const models[] = {
        "{`type`: `Unigram`, `unk_id`: 0, `vocab`: [[`?`, 0], [`<s>`, 0], [`<s`, -5], [`>`, -5]]}",
        "{`type`: `WordPiece`, `unk_token`: `?`, `vocab`: {`?`: 0, `<s>`: 1, `<s`: 2, `>`: 3}}",
    };
    for (size_t i = 0; i < 2; i++) {
        char json[300];
        snprintf(json, sizeof json,
                 "{`added_tokens`: [{`content`: `<s>`, `special`: true}], `model`: %s}", models[i]);
        tokenizer *vocabulary;
        ASSERT_OK(open_json(json, &vocabulary));
        ck_assert_str_eq(encoded(vocabulary, "<s>xy", true), "<s>|?");
        ck_assert_str_eq(encoded(vocabulary, "<s>", false), "<s|>");
        tokenizer_destroy(vocabulary);
    }
}

TEST(nul_is_a_character_and_invalid_text_is_replaced) {
    static const char given[] = "a\0\xFF\xE2\x82z\xED\xA0";
    static const char expected[] =
        "a\0" UTF8_REPLACEMENT UTF8_REPLACEMENT "z" UTF8_REPLACEMENT UTF8_REPLACEMENT;
    tokenizer *vocabulary = sample_tokenizer("");
    token_list tokens = {0};
    byte_list text = {0};
    ASSERT_OK(tokenizer_encode(vocabulary, given, sizeof given - 1, false, &tokens, &test_error));
    ASSERT_OK(tokenizer_decode(vocabulary, tokens.data, tokens.count, 0, &text, &test_error));
    ck_assert_uint_eq(text.count, sizeof expected - 1);
    ck_assert_mem_eq(text.data, expected, sizeof expected);
    free(tokens.data);
    free(text.data);
    tokenizer_destroy(vocabulary);
}

TEST(a_character_comes_out_with_its_last_byte) {
    static const struct {
        int32_t token;
        const char *piece;
    } steps[] = {{0xE2, ""}, {0x82, ""}, {0xAC, "€"}, {SAMPLE_END, ""},
                 {-1, ""},   {9999, ""}, {0xC3, ""},  {'z', UTF8_REPLACEMENT "z"},
                 {0xF0, ""}};
    tokenizer *vocabulary = sample_tokenizer("");
    detokenizer *stream;
    byte_list text = {0};
    ASSERT_OK(detokenizer_create(vocabulary, 0, &stream, &test_error));
    for (size_t i = 0; i < sizeof steps / sizeof *steps; i++, text.count = 0) {
        ASSERT_OK(detokenizer_add(stream, steps[i].token, &text, &test_error));
        ck_assert(byte_list_append(&text, "", 0));
        ck_assert_str_eq(text.data, steps[i].piece);
    }
    ASSERT_OK(detokenizer_finish(stream, &text, &test_error));
    ck_assert_str_eq(text.data, UTF8_REPLACEMENT);
    free(text.data);
    detokenizer_destroy(stream);
    tokenizer_destroy(vocabulary);
}

TEST(text_that_continues_keeps_its_first_space) {
    tokenizer *vocabulary;
    ASSERT_OK(open_json("\xEF\xBB\xBF\r\n{`decoder`: {`type`: `Metaspace`},\r\n"
                        " `model`: {`vocab`: [[`▁a`, 0]]}}\r\n",
                        &vocabulary));
    byte_list text = {0};
    const int32_t tokens[] = {0, 0};
    ASSERT_OK(tokenizer_decode(vocabulary, tokens, 2, 0, &text, &test_error));
    ASSERT_OK(tokenizer_decode(vocabulary, tokens, 1, DECODE_CONTINUES, &text, &test_error));
    ck_assert_str_eq(text.data, "a a a");
    free(text.data);
    tokenizer_destroy(vocabulary);
}

TEST(one_long_word_is_merged_throughout) {
    enum { PAIRS = 50000 };
    char *word = test_allocate(2 * PAIRS);
    for (size_t i = 0; i < 2 * (size_t)PAIRS; i++)
        word[i] = "ab"[i % 2];
    tokenizer *vocabulary = sample_tokenizer("");
    token_list tokens = {0};
    ASSERT_OK(tokenizer_encode(vocabulary, word, 2 * PAIRS, false, &tokens, &test_error));
    ck_assert_uint_eq(tokens.count, PAIRS);
    ASSERT_FAILS(tokenizer_encode(vocabulary, word, TOKENIZER_MAX_TEXT_BYTES + 1, false, &tokens,
                                  &test_error),
                 FERRY_OVER_LIMIT, "64 MiB");
    free(tokens.data);
    tokenizer_destroy(vocabulary);
}

#define MODEL "`model`: {`type`: `BPE`, `vocab`: {`a`: 0}}}"
#define SPLIT(regex) "{`pre_tokenizer`: {`type`: `Split`, `pattern`: {`Regex`: `" regex "`}}," MODEL

static const struct {
    const char *json;
    ferry_status status;
    const char *words;
} refusals[] = {
    {"", FERRY_BAD_MODEL, "neither"},
    {"\xFF\xFE{", FERRY_BAD_MODEL, "UTF-16"},
    {"{`model`: {`vocab`: {`a`", FERRY_BAD_MODEL, "cut short"},
    {"{`chat_template`: ``}", FERRY_BAD_MODEL, "the file to use is tokenizer.json"},
    {"{`model`: {`vocab`: {`a`: 0, `b`: 0}}}", FERRY_BAD_MODEL, "two names"},
    {"{`model`: {`vocab`: {`a`: 99999999}}}", FERRY_OVER_LIMIT, "token 99999999"},
    {"{`model`: {`vocab`: [[`a`]]}}", FERRY_BAD_MODEL, "wrong form"},
    {"{`model`: {`vocab`: {`a`: 0}, `merges`: [`a a`]}}", FERRY_BAD_MODEL, "merge 0"},
    {"{`model`: {`type`: `WordLevel`, `vocab`: {`a`: 0}}}", FERRY_UNSUPPORTED, "WordLevel"},
    {"{`model`: {`type`: `BPE`, `dropout`: 0.1, `vocab`: {`a`: 0}}}", FERRY_UNSUPPORTED, "dropout"},
    {"{`normalizer`: {`type`: `Nmt`}," MODEL, FERRY_UNSUPPORTED, "normalizer \"Nmt\""},
    {"{`normalizer`: {`type`: `Precompiled`}," MODEL, FERRY_BAD_MODEL, "charsmap"},
    {"{`decoder`: {`type`: `CTC`}," MODEL, FERRY_UNSUPPORTED, "decoder \"CTC\""},
    {SPLIT("[a-z&&b]"), FERRY_UNSUPPORTED, "&&b"},
    {SPLIT("(a"), FERRY_UNSUPPORTED, "parenthesis"},
};

TEST_LOOP(a_bad_tokenizer_is_refused_with_its_cause, sizeof refusals / sizeof *refusals) {
    tokenizer *vocabulary;
    ASSERT_FAILS(open_json(refusals[iteration].json, &vocabulary), refusals[iteration].status,
                 refusals[iteration].words);
    ck_assert_ptr_null(vocabulary);
}

/* Each piece is its name and its type: 1 normal, 2 unknown, 3 control, 4 user-defined. */
#define PIECES                                                                                     \
    "\n\x09\n\5<unk>\x18\2\n\7\n\3<s>\x18\3\n\7\n\3<t>\x18\4\n\7\n\3▁\x18\1"                     \
    "\n\5\n\1<\x18\1\n\5\n\1>\x18\1\n\5\n\1s\x18\1\n\5\n\1t\x18\1\x12\2\x18\2"

TEST(sentencepiece_keeps_typed_markers_text) {
    SKIP_UNLESS(FERRY_HAS_SENTENCEPIECE, "SentencePiece");
    tokenizer *vocabulary;
    ASSERT_OK(tokenizer_create(PIECES, sizeof PIECES - 1, &vocabulary, &test_error));
    ck_assert_int_eq(tokenizer_start_token(vocabulary), 1);
    ck_assert_str_eq(encoded(vocabulary, "<s><t>", false), "▁|<|s|>|<t>");
    tokenizer_protect(vocabulary, "<t>", 3);
    ck_assert_str_eq(encoded(vocabulary, "<s><t>", false), "▁|<|s|>|<|t|>");
    ck_assert_str_eq(encoded(vocabulary, "<s><t>", true), "<s>|▁|<t>");
    tokenizer_destroy(vocabulary);
}

TEST(sentencepiece_never_sees_a_table_that_points_outside_itself) {
    SKIP_UNLESS(FERRY_HAS_SENTENCEPIECE, "SentencePiece");
    static const char model[] = PIECES "\x1A\x0B\x12\x09\4\0\0\0\0\0\xFF\x7F\0";
    tokenizer *vocabulary;
    ASSERT_FAILS(tokenizer_create(model, sizeof model - 1, &vocabulary, &test_error),
                 FERRY_BAD_MODEL, "charsmap");
    ASSERT_FAILS(tokenizer_create(model, 15, &vocabulary, &test_error), FERRY_BAD_MODEL, "corrupt");
}
