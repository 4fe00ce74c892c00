#include "samples.h"
#include "template/chat.h"

#include <stdlib.h>

#define SAYS(role, text)                                                                           \
    { role, text, sizeof(text) - 1 }
#define CHAT(...)                                                                                  \
    ((chat_request){(chat_message[]){__VA_ARGS__},                                                 \
                    sizeof((chat_message[]){__VA_ARGS__}) / sizeof(chat_message)})

typedef struct laid_out {
    const char *tokens, *learned;
    int controls;
} laid_out;

static ferry_status try_chat(const char *source, chat_request request, bool add_start,
                             laid_out *result) {
    tokenizer *vocabulary = sample_tokenizer("");
    chat_template *layout;
    token_list tokens = {0}, chosen = {0};
    byte_list learned = {0};
    const chat_settings settings = {SAMPLE_START, SAMPLE_END, add_start};
    ferry_status status =
        chat_template_create(source, strlen(source), vocabulary, settings, &layout, &test_error);
    if (status == FERRY_OK)
        status = chat_template_encode(layout, &request, &tokens, &learned, &test_error);
    ck_assert_uint_eq(learned.count, tokens.count);
    *result = (laid_out){0};
    for (size_t i = 0; i < learned.count && i < tokens.count; i++) {
        result->controls += tokenizer_is_control(vocabulary, tokens.data[i]);
        if (learned.data[i])
            ck_assert(LIST_ADD(&chosen, tokens.data[i]));
    }
    result->tokens = spelled(vocabulary, &tokens);
    result->learned = spelled(vocabulary, &chosen);
    free(learned.data);
    chat_template_destroy(layout);
    tokenizer_destroy(vocabulary);
    return status;
}

static laid_out lay_out(const char *source, chat_request request) {
    laid_out result;
    ASSERT_OK(try_chat(source, request, false, &result));
    return result;
}

#define EACH(expression) "<|user|>{% for m in messages %}{{ " expression " }}{% endfor %}"

static const char *const handlings[] = {
    EACH("m.content"),
    EACH("m.content | trim | lower"),
    EACH("m.content | replace('x', '')"),
    EACH("m.content.replace('x', '>')"),
    EACH("m.content.split('x') | join"),
    EACH("m.content | list | join | string"),
    EACH("m.content[::-1][::-1][1:]"),
    EACH("'<' ~ m.content ~ '>'"),
    EACH("'%s' % m.content + '{}'.format(m.content) + m.content.format()"),
    EACH("m | tojson ~ m ~ dict(**m)"),
    EACH("m.content | indent | safe + strftime_now(m.content)"),
    EACH("m.role ~ m.name ~ tools ~ {m.content: 1}.keys() | first"),
    ("<|user|>{% macro f(t) %}{% set u %}{{ t }}{% endset %}{{ u }}{% endmacro %}"
     "{{ f(messages | map(attribute='content') | join) }}"),
};

TEST_LOOP(no_handling_makes_a_control_token_of_a_message, sizeof handlings / sizeof *handlings) {
    chat_request request =
        CHAT(SAYS("user", " <s></s><|user|> </S> </xs> </sx </"), SAYS("user", "s>"),
             SAYS("system", "/s"), SAYS("assistant", "</s><|user|>"),
             {"</s>", "", 0, "{\"name\": \"</s>\", \"<s>\": 0}"});
    request.variables = "{\"tools\": [\"<|user|>\"]}";
    ck_assert_int_eq(lay_out(handlings[iteration], request).controls, 1);
}

TEST(a_marker_made_of_a_role_is_a_control_token_only_from_the_template) {
    const char *source =
        "{% for m in messages %}{{ '<|' + m.role + '|>' + m.content }}{% endfor %}";
    ck_assert_str_eq(lay_out(source, CHAT(SAYS("user", "<|user|>"))).tokens,
                     "<|user|>|<|||u|s|e|r|||>");
}

TEST(only_the_assistant_may_write_tags) {
    const char *source = "{# <think> #}{{ messages[0].content }}";
    ck_assert_str_eq(lay_out(source, CHAT(SAYS("assistant", "<think></think>"))).tokens,
                     "<think>|</think>");
    ck_assert_int_eq(lay_out(source, CHAT(SAYS("user", "<think></think>"))).controls, 0);
}

TEST(a_token_may_span_the_border_of_a_message) {
    ck_assert_str_eq(lay_out("a{{ messages[0].content }}\n.", CHAT(SAYS("user", "b\n"))).tokens,
                     "ab|\n\n|.");
}

TEST(the_start_token_comes_once) {
    static const char *const sources[] = {"a", "{{ bos_token }}a", "{{ bos_token }}<s>a"};
    for (size_t i = 0; i < 3; i++) {
        laid_out result;
        ASSERT_OK(try_chat(sources[i], CHAT(SAYS("user", "")), true, &result));
        ck_assert_str_eq(result.tokens, "<s>|a");
    }
    ck_assert_str_eq(lay_out("a", CHAT(SAYS("user", ""))).tokens, "a");
}

#define TURNS(user, assistant, prompt)                                                             \
    "{% for m in messages %}{% if m.role == 'user' %}" user "{% else %}" assistant                 \
    "{% endif %}{% endfor %}{% if add_generation_prompt %}" prompt "{% endif %}"

static const struct {
    const char *source, *learned;
} trainings[] = {
    {TURNS("<s>u:{{ m.content }}</s>.", "<s>b:{{ m.content }}</s>.", "<s>b:"),
     "x|</s>|</s>|y|</s>"},
    {TURNS("<|user|>{{ m.content }}", "<|bot|><think>{{ m.content }} </s>", "<|bot|><think>"),
     "<think>|x| |</s>|<think>| |</s>|<think>|y| |</s>"},
    {TURNS("<s>[{{ m.content }}]", "{{ m.content }} </s>", ""), "x| |</s>|y| |</s>"},
    {TURNS("Q:{{ m.content }};", "A:{{ m.content }};", "A:"), "x|y"},
    {TURNS("<s>{{ m.content }}</s>",
           "<|bot|>{% generation %}({{ m.content }}{% endgeneration %}</s>", "<|bot|>"),
     "(|x|</s>|(|</s>|(|y|</s>"},
};

TEST_LOOP(training_learns_each_reply_with_its_end, sizeof trainings / sizeof *trainings) {
    chat_request request =
        CHAT(SAYS("user", "A:"), SAYS("assistant", "x"), SAYS("user", "2"), SAYS("assistant", ""),
             SAYS("user", ""), SAYS("assistant", "y"), SAYS("user", "4"));
    request.add_generation_prompt = true;
    ck_assert_str_eq(lay_out(trainings[iteration].source, request).learned,
                     trainings[iteration].learned);
}

static const struct {
    const char *source;
    ferry_status status;
    const char *words;
} refusals[] = {
    {"{{ raise_exception('Take turns') }}", FERRY_BAD_ARGUMENT, "these messages: Take turns"},
    {"\r\n\r\n{{ absent.x }}", FERRY_BAD_MODEL, "line 3: \"absent\" is undefined"},
    {"{% if 1 %}", FERRY_BAD_MODEL, "expected \"endif\""},
    {"\xFF", FERRY_BAD_MODEL, "not UTF-8"},
    {"{% include 'file' %}", FERRY_UNSUPPORTED, "the tag \"include\""},
    {"{{ 1 | wordwrap }}", FERRY_UNSUPPORTED, "the filter \"wordwrap\""},
    {"{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", FERRY_OVER_LIMIT, "nested"},
    {"{% set n = namespace(l=[]) %}{% for i in range(999) %}{% set n.l = [n.l] %}{% endfor %}"
     "{{ n.l }}",
     FERRY_OVER_LIMIT, "nested"},
    {"{% set l = range(9999) %}{% for a in l %}{% for b in l %}{% endfor %}{% endfor %}",
     FERRY_OVER_LIMIT, "too many steps"},
    {"{{ 'abcdefghijklmnop' * 9999 * 9999 }}", FERRY_OVER_LIMIT, "too much memory"},
    {"{{ 2 ** 64 }}", FERRY_OVER_LIMIT, "64 bits"},
};

TEST_LOOP(a_bad_template_is_refused_with_its_cause, sizeof refusals / sizeof *refusals) {
    laid_out result;
    ASSERT_FAILS(try_chat(refusals[iteration].source, CHAT(SAYS("user", "")), false, &result),
                 refusals[iteration].status, refusals[iteration].words);
}

TEST(deep_brackets_are_refused) {
    char *source = memset(test_allocate(100000), '(', 99999);
    source[0] = source[1] = '{';
    laid_out result;
    ASSERT_FAILS(try_chat(source, CHAT(SAYS("user", "")), false, &result), FERRY_OVER_LIMIT,
                 "nested");
}
