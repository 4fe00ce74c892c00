/* Prompts and training on a decoder with real attention. */
#include "ferry/corpus.h"
#include "text/harness.h"

#include <math.h>

enum { CACHE = TOY_ATTENDING_WIDTH };

static const char *decoder_path(void) {
    return keep_file("toy.litertlm", toy_attending_bundle());
}

static ferry_text *open_decoder(const char *path, const char *backends) {
    ferry_text *text = NULL;
    const ferry_options options = test_options(backends);
    ASSERT_OK(try_text(path, &options, NULL, &text));
    return text;
}

/* The lengths make new blocks, use old ones again, and reach the end of the cache. */
TEST(prompts_of_any_length_give_the_logits_of_single_tokens) {
    static const int32_t ends[] = {6, 7, 13, 150, 20, 40, 71, 153, CACHE};
    const char *path = decoder_path();
    ferry_text *text = open_decoder(path, "cpu"), *singly = open_decoder(path, "cpu");
    test_random random = {1};
    int32_t ids[CACHE];
    for (int32_t i = 0; i < CACHE; i++)
        ids[i] = random_between(&random, 0, TOY_VOCABULARY - 1);
    const float *logits = NULL, *expected = NULL;
    for (size_t i = 0; i < COUNT_OF(ends); i++) {
        for (int32_t count = i ? ends[i - 1] : 1; count < ends[i]; count++)
            ASSERT_OK(ferry_text_prefill(singly, (ferry_tokens){ids, count}, NULL, &test_error));
        ASSERT_OK(ferry_text_prefill(singly, (ferry_tokens){ids, ends[i]}, &expected, &test_error));
        ASSERT_OK(ferry_text_prefill(text, (ferry_tokens){ids, ends[i]}, &logits, &test_error));
        ASSERT_CLOSE(logits, expected, TOY_VOCABULARY, 1e-4);
    }
    ferry_text_destroy(text);
    ferry_text_destroy(singly);
}

typedef struct lesson {
    ferry_text *text;
    ferry_corpus *corpus;
    ferry_session *session;
    const ferry_dataset *data;
} lesson;

static ferry_status add_file(ferry_corpus *corpus, const char *name, const char *contents) {
    return ferry_corpus_add_file(corpus, test_write_file(name, contents, strlen(contents)),
                                 &test_error);
}

static lesson open_lesson(const char *name, const char *contents, int32_t most) {
    lesson made = {open_decoder(decoder_path(), "train;cpu")};
    ASSERT_OK(ferry_corpus_create(made.text, &made.corpus, &test_error));
    ASSERT_OK(add_file(made.corpus, name, contents));
    ASSERT_OK(ferry_text_create_trainer(
        made.text, &FERRY_TRAINING(.lora_rank = 8, .learning_rate = 0.01F),
        ferry_corpus_length(made.corpus, most), &made.session, &test_error));
    ASSERT_OK(ferry_corpus_cut(made.corpus, made.session, &made.data, &test_error));
    return made;
}

static void close_lesson(lesson *self) {
    ferry_session_destroy(self->session);
    ferry_corpus_destroy(self->corpus);
    ferry_text_destroy(self->text);
}

/* Each sample as "inputs>targets|", with ^ for a control token and . for no target. */
static const char *show_samples(const lesson *self) {
    enum { MOST = 64 };
    size_t length = self->data->targets[0].sample_bytes / sizeof(int32_t);
    char *shown = test_allocate(self->data->count * (2 * length + 2) + 1), *end = shown;
    for (uint32_t index = 0; index < self->data->count; index++) {
        int32_t sides[2][MOST], positions[MOST];
        ASSERT_OK(self->data->read(self->data->user, &index, 1, (void *[]){sides[0], positions},
                                   (void *[]){sides[1]}, &test_error));
        ck_assert_int_eq(positions[length - 1], (int32_t)length - 1);
        for (size_t side = 0; side < 2; side++) {
            for (const int32_t *id = sides[side]; id < sides[side] + length; id++)
                *end++ = (char)(*id < 0 ? '.' : *id < TOY_FIRST_BYTE ? '^' : *id - TOY_FIRST_BYTE);
            *end++ = ">|"[side];
        }
    }
    return shown;
}

#define CHAT(reply)                                                                                \
    "{\"messages\": [{\"role\": \"user\", \"content\": \"Q\"}, "                                   \
    "{\"role\": \"assistant\", \"content\": \"" reply "\"}]}"
#define CHAT_SAMPLE "^^uQ^\n^aXY>.......XY^|"

static const struct {
    const char *name, *contents;
    int32_t most;
    const char *samples;
} files[] = {
    {"a.txt", "abcdefgh", 4, "^abc>abcd|^def>.efg|^g^^>.h..|"},
    {"a.txt",
     "\xEF\xBB\xBF"
     "a\r\nb</s>",
     0, "^a\nb</s>a\nb</s>|"},
    {"a.jsonl", "{\"text\": \"ab\"}\n{\"text\": \"c\"}", 0, "^a>ab|^^>c.|"},
    {"a.jsonl", CHAT("XY") "\n", 10, CHAT_SAMPLE},
    {"A.JSONL", "\xEF\xBB\xBF\r\n" CHAT("XY") "\r\n\r\n" CHAT("XY"), 10, CHAT_SAMPLE CHAT_SAMPLE},
    {"a.txt", "[\n" CHAT("XY") "\n]", 10, CHAT_SAMPLE},
    {"a.jsonl", CHAT("XY"), 5, "^\n^aX>...XY|^Y^^^>.^...|"},
};

TEST_LOOP(a_file_is_cut_into_samples_that_learn_each_token_once, COUNT_OF(files)) {
    lesson made =
        open_lesson(files[iteration].name, files[iteration].contents, files[iteration].most);
    ck_assert_str_eq(show_samples(&made), files[iteration].samples);
    close_lesson(&made);
}

TEST(a_bad_file_is_named_with_its_line_and_adds_nothing) {
    static const char *const cases[][2] = {
        {CHAT("X") "\n\n{\"messages\": [", "line 3: it is not JSON"},
        {CHAT("X") "\n{\"prompt\": \"a\"}", "line 2: it must be"},
        {"{\"messages\": [{\"role\": \"user\", \"content\": \"Q\"}]}", "nothing to learn"},
        {"{\"messages\": [{\"role\": \"gpt\", \"content\": \"Q\"}]}", "message 1: the role"},
        {"{\"messages\": [{\"role\": \"user\"}]}", "message 1: it needs"},
        {"\n\xE9", "line 2 is not UTF-8"},
        {"\xFF\xFE{", "UTF-16"},
        {" \r\n", "it is empty"}};
    lesson made = open_lesson("a.txt", "ab", 0);
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        ASSERT_FAILS(add_file(made.corpus, "bad.jsonl", cases[i][0]), FERRY_BAD_DATA, cases[i][1]);
    ASSERT_OK(ferry_corpus_cut(made.corpus, made.session, &made.data, &test_error));
    ck_assert_str_eq(show_samples(&made), "^a>ab|");
    ferry_session *other = NULL;
    ASSERT_FAILS(ferry_text_create_trainer(made.text, NULL, 4, &other, &test_error),
                 FERRY_BAD_ARGUMENT, "needs their rank");
    close_lesson(&made);
}

TEST(the_loss_is_that_of_decoding_and_the_export_recites_what_was_learned) {
    static const char words[] = "a ferry";
    lesson made = open_lesson("a.txt", words, 0);
    ferry_tokens all;
    double expected = 0;
    ASSERT_OK(
        ferry_text_encode(made.text, words, strlen(words), FERRY_TEXT_START, &all, &test_error));
    for (int32_t count = 1; count < all.count; count++) {
        const float *logits = NULL;
        double sum = 0;
        ASSERT_OK(
            ferry_text_prefill(made.text, (ferry_tokens){all.ids, count}, &logits, &test_error));
        for (int32_t i = 0; i < TOY_VOCABULARY; i++)
            sum += exp((double)logits[i]);
        expected += (log(sum) - logits[all.ids[count]]) / (all.count - 1);
    }
    ferry_fit_report end = {sizeof end};
    ferry_fit fit =
        FERRY_FIT(.data = made.data, .validation = made.data, .epochs = FERRY_NO_EPOCHS);
    ASSERT_OK(ferry_session_fit(made.session, &fit, &end, &test_error));
    ck_assert_double_eq_tol(end.validation_loss, expected, 1e-4);

    /* It goes on from a checkpoint at another length. */
    fit = FERRY_FIT(.data = made.data, .epochs = 50);
    ASSERT_OK(ferry_session_fit(made.session, &fit, NULL, &test_error));
    ASSERT_OK(ferry_session_save_checkpoint(made.session, test_path("state"), NULL, &test_error));
    ferry_session_destroy(made.session);
    ASSERT_OK(ferry_text_create_trainer(made.text, &FERRY_TRAINING(.lora_rank = 8), 9,
                                        &made.session, &test_error));
    ASSERT_OK(ferry_session_load_checkpoint(made.session, test_path("state"), NULL, &test_error));
    ASSERT_OK(ferry_session_export(made.session, test_path("tuned.litertlm"), &test_error));

    ferry_text *tuned = open_decoder(test_path("tuned.litertlm"), "cpu");
    const ferry_reply *reply = NULL;
    ASSERT_OK(ferry_text_generate(tuned, (ferry_tokens){all.ids, 1},
                                  &FERRY_GENERATION(.max_tokens = all.count - 1), &reply,
                                  &test_error));
    ck_assert_str_eq(reply->text.data, words);
    ferry_text_destroy(tuned);
    close_lesson(&made);
}
