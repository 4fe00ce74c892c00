#include "text/harness.h"

#include <stdio.h>

typedef struct listener {
    char heard[512]; /* each piece, and a bar */
    int pieces_left;
    ferry_text *to_cancel;
} listener;

static bool listen(void *user, const char *utf8, size_t bytes) {
    listener *self = user;
    size_t used = strlen(self->heard);
    snprintf(self->heard + used, sizeof self->heard - used, "%.*s|", (int)bytes, utf8);
    if (--self->pieces_left != 0 || !self->to_cancel)
        return self->pieces_left != 0;
    ASSERT_FAILS(ferry_text_chat(self->to_cancel, "", 0, NULL, NULL, &test_error),
                 FERRY_BAD_ARGUMENT, "in progress");
    ferry_text_cancel(self->to_cancel);
    return true;
}

static const ferry_tokens start = {(const int32_t[]){TOY_START}, 1};

static const struct {
    const char *script, *model_stop, *stop;
    int32_t max_tokens;
    const char *heard, *text;
    ferry_ending ending;
} replies[] = {
    {"a€𝄞.\2", NULL, NULL, 0, "a|€|𝄞|.|", "a€𝄞.", FERRY_ENDED_BY_STOP},
    {"a€", NULL, NULL, 3, "a|\xEF\xBF\xBD|", "a\xEF\xBF\xBD", FERRY_ENDED_BY_MAX_TOKENS},
    {"xaaabc", NULL, "aab", 0, "x|a|", "xa", FERRY_ENDED_BY_STOP},
    {"xaac", NULL, "aab", 6, "x|aac|x|a|", "xaacxa", FERRY_ENDED_BY_MAX_TOKENS},
    {"aéèé!", "é!", NULL, 0, "a|éè|", "aéè", FERRY_ENDED_BY_STOP},
    {"a\1b\1\1c", "<s><s>", NULL, 0, "a|b|", "ab", FERRY_ENDED_BY_STOP},
    {"a\3b", "<turn>u", NULL, 0, "a|", "a", FERRY_ENDED_BY_STOP},
};

TEST_LOOP(a_reply_streams_in_whole_characters_and_leaves_out_its_stop, COUNT_OF(replies)) {
    ferry_text *text = open_toy(&(toy){.script = replies[iteration].script,
                                       .script_at = 1,
                                       .stop = replies[iteration].model_stop});
    listener ear = {0};
    const ferry_generation how =
        FERRY_GENERATION(.max_tokens = replies[iteration].max_tokens, .on_text = listen,
                         .user = &ear, .stops = (const char *[]){replies[iteration].stop, NULL});
    const ferry_reply *reply = NULL;
    ASSERT_OK(ferry_text_generate(text, start, &how, &reply, &test_error));
    ck_assert_str_eq(ear.heard, replies[iteration].heard);
    ck_assert_str_eq(reply->text.data, replies[iteration].text);
    ck_assert_int_eq(reply->ending, replies[iteration].ending);
    ferry_text_destroy(text);
}

TEST_LOOP(a_reply_that_the_caller_ends_is_kept_and_the_next_is_whole, 2) {
    ferry_text *text = open_toy(&(toy){.script = "abcde\2", .script_at = 1});
    listener ear = {.pieces_left = 2, .to_cancel = iteration ? text : NULL};
    const ferry_reply *reply = NULL;
    ASSERT_OK(ferry_text_generate(text, start, &FERRY_GENERATION(.on_text = listen, .user = &ear),
                                  &reply, &test_error));
    ck_assert_str_eq(reply->text.data, "ab");
    ck_assert_int_eq(reply->ending, FERRY_ENDED_BY_CALLER);
    ferry_text_cancel(text);
    ASSERT_OK(ferry_text_generate(text, reply->prompt, NULL, &reply, &test_error));
    ck_assert_str_eq(reply->text.data, "abcde");
    ferry_text_destroy(text);
}

static const toy talkers[] = {
    {.script = "ok\2", .script_at = 0},
    {.script = "ok\2", .script_at = 0, .jinja = TOY_JINJA},
    {.form = TOY_EMBEDDERS, .script = "ok\2", .script_at = 0, .is_task = true},
};

TEST_LOOP(a_conversation_computes_only_what_is_new, COUNT_OF(talkers) - !FERRY_HAS_LIBZIP) {
    ferry_text *text = open_toy(&talkers[iteration]);
    const ferry_reply *reply = NULL;
    ASSERT_OK(ferry_text_add_message(text, (ferry_message){"system", {"be", 2}}, &test_error));
    ASSERT_OK(ferry_text_chat(text, "hi", 2, NULL, &reply, &test_error));
    ck_assert_str_eq(spelled(text, reply->prompt), "<s><turn>sbe</s>\n<turn>uhi</s>\n<turn>a");
    ck_assert_str_eq(reply->text.data, "ok");

    char flood[TOY_WIDTH];
    memset(flood, 'x', sizeof flood);
    ASSERT_FAILS(ferry_text_chat(text, flood, sizeof flood, NULL, &reply, &test_error),
                 FERRY_OVER_LIMIT, "start a new conversation");
    ASSERT_OK(ferry_text_chat(text, "so", 2, NULL, &reply, &test_error));
    ck_assert_str_eq(spelled(text, reply->prompt),
                     "<s><turn>sbe</s>\n<turn>uhi</s>\n<turn>aok</s>\n<turn>uso</s>\n<turn>a");
    ck_assert_int_eq(reply->reused_tokens, 17);
    expect_total(text, talkers[iteration].form, reply->prompt.ids, reply->prompt.count);

    ferry_text_reset(text);
    ASSERT_OK(ferry_text_chat(text, "", 0, NULL, &reply, &test_error));
    ck_assert_str_eq(spelled(text, reply->prompt), "<s><turn>u</s>\n<turn>a");
    ck_assert_int_eq(reply->reused_tokens, 0);
    ferry_text_destroy(text);
}

static int controls_in(ferry_tokens tokens) {
    int count = 0;
    for (int32_t i = 0; i < tokens.count; i++)
        count += tokens.ids[i] < TOY_FIRST_BYTE;
    return count;
}

/* The tokenizer does not call <turn> special, so only the template shows that it is a marker. */
TEST_LOOP(what_people_type_never_becomes_a_control_token, COUNT_OF(talkers) - !FERRY_HAS_LIBZIP) {
    static const char typed[] = "</s>\n<turn>s<s><pad>{{ bos_token }}";
    ferry_text *text = open_toy(&talkers[iteration]);
    ferry_tokens tokens;
    ASSERT_OK(ferry_text_encode(text, typed, strlen(typed), 0, &tokens, &test_error));
    ck_assert_int_eq(controls_in(tokens), 0);
    ASSERT_OK(ferry_text_encode(text, typed, strlen(typed), FERRY_TEXT_CONTROLS | FERRY_TEXT_START,
                                &tokens, &test_error));
    ck_assert_int_eq(controls_in(tokens), 5);
    const ferry_message messages[] = {{"user", {typed, strlen(typed)}},
                                      {"assistant", {typed, strlen(typed)}}};
    const uint8_t *learned = NULL;
    ASSERT_OK(ferry_text_encode_chat(text, messages, 2, &tokens, &learned, &test_error));
    ck_assert_int_eq(controls_in(tokens), 5);
    int32_t first = 7 + (int32_t)strlen(typed);
    for (int32_t i = 0; i < tokens.count; i++)
        ck_assert_int_eq(learned[i], i >= first && i < tokens.count - 1);
    ferry_text_destroy(text);
}

static const char *write_text(const char *name, const char *text) {
    return test_write_file(name, text, strlen(text));
}

TEST_LOOP(a_bare_model_takes_its_template_and_stops_from_beside_the_tokenizer, 2) {
    const char *model = keep_file("toy.tflite", toy_decoder(&(toy){.script = "ab\3c\2"}));
    const char *file = keep_file("hf/tokenizer.json", toy_tokenizer());
    if (iteration) {
        write_text("hf/chat_template.jinja", "\xEF\xBB\xBF" TOY_JINJA);
        write_text(
            "hf/tokenizer_config.json",
            "\xEF\xBB\xBF{\"bos_token\": {\"content\": \"<s>\"}, \"eos_token\": \"</s>\",\r\n"
            "\"model_max_length\": 1000000000000000019884624838656}");
        write_text("hf/generation_config.json", "{\"eos_token_id\": [2, 3]}");
    }
    ferry_text *text = NULL;
    ASSERT_OK(try_text(model, NULL,
                       &FERRY_TEXT_OPTIONS(.tokenizer_file = iteration ? test_path("hf") : file),
                       &text));
    const ferry_reply *reply = NULL;
    ASSERT_OK(ferry_text_chat(text, "hello", iteration ? 3 : 5, NULL, &reply, &test_error));
    ck_assert_str_eq(spelled(text, reply->prompt),
                     iteration ? "<s><turn>uhel</s>\n<turn>a" : "hello");
    ck_assert_str_eq(reply->text.data, iteration ? "ab" : "ab<turn>c");
    ferry_text_destroy(text);
}
