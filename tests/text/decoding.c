#include "support/graphs.h"
#include "text/harness.h"

static void fill_tokens(test_random *random, int32_t *tokens, int32_t from) {
    for (int32_t i = from; i < TOY_WIDTH; i++)
        tokens[i] = random_between(random, TOY_START, TOY_VOCABULARY - 1);
}

/* Each sequence extends, shortens or branches from the one before, often up to the cache's end. */
static void expect_any_history(ferry_text *text, toy_form form, int rounds) {
    test_random random = {form};
    int32_t tokens[TOY_WIDTH], count = 0;
    for (int round = 0; round < rounds; round++) {
        fill_tokens(&random, tokens, round % 3 ? count : random_between(&random, 0, count));
        count = round % 7 == 6 ? TOY_WIDTH : random_between(&random, 1, TOY_WIDTH);
        if (round % 5 == 4)
            ASSERT_OK(ferry_text_prefill(text, (ferry_tokens){tokens, count}, NULL, &test_error));
        if (round % 16 == 15)
            ferry_text_reset(text);
        expect_total(text, form, tokens, count);
        expect_total(text, form, tokens, count);
    }
    ferry_text_destroy(text);
}

TEST_LOOP(the_logits_are_those_of_the_whole_sequence_whatever_the_cache_held, TOY_FORM_COUNT) {
    expect_any_history(open_toy(&(toy){(toy_form)iteration}), (toy_form)iteration, 60);
}

TEST_LOOP(any_operator_of_any_signature_may_be_pinned, 3) {
    static const char *const pins[] = {("DYNAMIC_UPDATE_SLICE=builtin; 3-5=builtin, "
                                        "prefill_6/0-2=builtin;tf_lite_embedder/1=builtin"),
                                       "MUL=opencl;DYNAMIC_UPDATE_SLICE=opencl",
                                       "decode/DYNAMIC_UPDATE_SLICE=opencl"};
    SKIP_UNLESS(!iteration || has_opencl(), "no OpenCL device");
    ferry_options options = test_options("cpu");
    options.op_backend = pins[iteration];
    ferry_text *text = NULL;
    ASSERT_OK(try_text(toy_path(&(toy){TOY_EMBEDDERS}), &options, NULL, &text));
    expect_any_history(text, TOY_EMBEDDERS, 18);
}

TEST(a_pin_for_a_graph_that_the_decoder_lacks_is_refused) {
    ferry_options options = test_options("cpu");
    options.op_backend = "SUM=builtin; prefill_7/0=builtin,decode/1=cpu";
    ferry_text *text = NULL;
    ASSERT_FAILS(try_text(toy_path(&(toy){0}), &options, NULL, &text), FERRY_BAD_ARGUMENT,
                 "\"prefill_7/0=builtin\" names no graph of the decoder; there are: decode/ "
                 "prefill/ prefill_6/ prefill_32/");
}

TEST(a_signature_is_compiled_only_once_it_is_needed) {
    ferry_options options = test_options("cpu");
    options.op_backend = "tf_lite_embedder/999=cpu";
    ferry_text *text = NULL;
    ASSERT_OK(try_text(toy_path(&(toy){TOY_EMBEDDERS}), &options, NULL, &text));
    for (int again = 0; again < 2; again++)
        ASSERT_FAILS(ferry_text_prefill(text, (ferry_tokens){(int32_t[]){7}, 1}, NULL, &test_error),
                     FERRY_BAD_ARGUMENT, "tf_lite_embedder: the pin \"999=cpu\"");
    ferry_text_destroy(text);
}

TEST(a_prompt_that_does_not_fit_is_refused_and_the_cache_stays) {
    ferry_text *text = open_toy(&(toy){TOY_RING_CACHE});
    int32_t tokens[TOY_WIDTH + 1] = {0};
    fill_tokens(&(test_random){1}, tokens, 0);
    expect_total(text, TOY_RING_CACHE, tokens, 20);
    ASSERT_FAILS(ferry_text_prefill(text, (ferry_tokens){tokens, TOY_WIDTH + 1}, NULL, &test_error),
                 FERRY_OVER_LIMIT, "the prompt has 97 tokens, but the model's cache holds 96");
    ASSERT_FAILS(ferry_text_prefill(text, (ferry_tokens){(int32_t[]){5, TOY_VOCABULARY}, 2}, NULL,
                                    &test_error),
                 FERRY_BAD_DATA, "token 1 of the prompt is 260");
    ASSERT_FAILS(ferry_text_generate(text, (ferry_tokens){0}, NULL, NULL, &test_error),
                 FERRY_BAD_DATA, "empty");
    const ferry_reply *reply = NULL;
    ASSERT_OK(ferry_text_generate(text, (ferry_tokens){tokens, 30}, NULL, &reply, &test_error));
    ck_assert_int_eq(reply->reused_tokens, 20);
    ck_assert_int_eq(reply->ending, FERRY_ENDED_BY_CAPACITY);
    ck_assert_int_eq(reply->tokens.count, TOY_WIDTH - 30 + 1);
    ferry_text_destroy(text);
}

TEST(the_apps_context_and_options_may_end_first) {
    ferry_options options = test_options("cpu");
    ferry_context *context = NULL;
    ASSERT_OK(ferry_context_create(&options, &context, &test_error));
    char pins[] = "SUM=builtin";
    ferry_text *text = NULL;
    ASSERT_OK(try_text(toy_path(&(toy){0}), &FERRY_OPTIONS(.context = context, .op_backend = pins),
                       &FERRY_TEXT_OPTIONS(.capacity = 3), &text));
    ferry_context_destroy(context);
    pins[0] = '?';
    expect_total(text, TOY_FLOAT_MASK, (int32_t[]){4, 5, 6}, 3);
    ck_assert_int_eq(ferry_text_describe(text)->capacity, 3);
    ferry_text_destroy(text);
}

TEST(what_a_bare_model_cannot_tell_is_refused) {
    ferry_text *text = NULL;
    ASSERT_FAILS(try_text(keep_file("a.tflite", toy_embedder(1)), NULL, NULL, &text),
                 FERRY_UNSUPPORTED, "no signature \"decode\"");
    ASSERT_FAILS(
        try_text(keep_file("b.tflite", toy_decoder(&(toy){TOY_RING_CACHE})), NULL, NULL, &text),
        FERRY_UNSUPPORTED, "sliding window");
    ASSERT_OK(try_text(keep_file("c.tflite", toy_decoder(&(toy){0})), NULL, NULL, &text));
    expect_total(text, TOY_FLOAT_MASK, (int32_t[]){4, 5, 6}, 3);
    ASSERT_FAILS(ferry_text_chat(text, "a", 1, NULL, NULL, &test_error), FERRY_BAD_ARGUMENT,
                 "no tokenizer");
    ferry_text_destroy(text);
}
