#include "cli/shell.h"

#if FERRY_HAS_TEXT
#include "text/toy/toy.h"

#include <stdlib.h>

static void save_toy(const char *name, file_piece file) {
    test_write_file(name, file.data, file.bytes);
    free((void *)file.data);
}

/* The reply to a message of two letters. */
static const toy polite = {.script = "na\xC3\xAFve\2", .script_at = 9, .jinja = TOY_JINJA};

TEST(generate_answers_a_prompt_from_an_option_or_a_pipe_alike) {
    save_toy("toy.litertlm", toy_bundle(&polite));
    ck_assert_str_eq(shell("ferry generate toy.litertlm --prompt hi").out, "naïve\n");
    json_t *given = shell_json("ferry generate toy.litertlm --json --prompt 'a\nb'");
    json_t *piped =
        shell_json("printf '\\357\\273\\277a\\r\\nb\\r\\n' | ferry generate toy.litertlm --json");
    ck_assert(json_equal(given, piped));
    ck_assert_int_eq(json_array_size(json_object_get(given, "prompt_tokens")), 10);
    ck_assert_str_eq(json_string_value(json_object_get(given, "text")), "aïve");
    json_decref(given);
    json_decref(piped);
    EXPECT("ferry generate toy.litertlm --prompt hi --stop ve --top-p 0.5 --seed 3", 0, "naï\n");
    EXPECT("ferry generate toy.litertlm </dev/null", 2, "standard input is empty");
    EXPECT("seq 100 | ferry generate toy.litertlm", 1, "but the model's cache holds 96");
    EXPECT("ferry generate toy.litertlm --prompt hi --top-p 2", 2, "from 0 to 1");
    EXPECT("ferry generate toy.litertlm --prompt hi --trace toy.litertlm", 1, "would overwrite");
}

TEST(generate_names_what_is_wrong_with_a_prompt_or_a_stop) {
    save_toy("toy.litertlm", toy_bundle(&polite));
    EXPECT("printf 'caf\\351' | ferry generate toy.litertlm 2>&1", 0, "the prompt is not UTF-8");
    EXPECT("ferry generate toy.litertlm --prompt hi --stop \"$(printf '\\257')\"", 1,
           "a stop text is not UTF-8");
    EXPECT("seq 9999 | ferry generate toy.litertlm", 1, "bytes, but the model's cache holds 96");
    EXPECT("seq 9999 | ferry generate toy.litertlm --raw", 1, "bytes, but the model's cache");
}

TEST(any_seed_replaces_the_models_own) {
    save_toy("toy.litertlm", toy_bundle(&(toy){.seed = 5}));
#define DRAWS(seed)                                                                                \
    "\"$(ferry generate toy.litertlm --prompt hi --temperature 1e7 --json " seed ")\""
    EXPECT("test " DRAWS("") " = " DRAWS("--seed 5"), 0, "");
    EXPECT("test " DRAWS("") " != " DRAWS("--seed 0"), 0, "");
}

TEST(a_raw_prompt_gets_nothing_added_and_a_bare_model_needs_its_tokenizer) {
    save_toy("toy.tflite", toy_decoder(&polite));
    save_toy("tokenizer.json", toy_tokenizer());
    EXPECT("ferry generate toy.tflite --prompt hi", 2, "--tokenizer");
    EXPECT("ferry generate toy.tflite --tokenizer tokenizer.json --raw --prompt 'A</s>' "
           "--max-tokens 2 --json | tr -d ' \\n'",
           0,
           "{\"prompt_tokens\":[69,2],\"tokens\":[114,114],\"text\":\"nn\",\"ending\":\"max_"
           "tokens\"}");
}

TEST(bench_times_a_prompt_and_the_tokens_after_it) {
    save_toy("toy.litertlm", toy_bundle(&polite));
    json_t *times = shell_json("ferry bench toy.litertlm --prefill 80 --decode 16 --json");
    double first_ms = json_real_value(json_object_get(times, "first_token_ms"));
    ck_assert_double_eq_tol(
        json_real_value(json_object_get(times, "prefill_tokens_per_s")) * first_ms, 80e3, 1);
    ck_assert_double_gt(json_real_value(json_object_get(times, "decode_tokens_per_s")), 0);
    json_decref(times);
    EXPECT("ferry bench toy.litertlm --prefill 80 --decode 17", 1, "do not fit");
    EXPECT("ferry bench toy.litertlm --decode 4 --prefill 9 --profile", 0, "DYNAMIC_UPDATE_SLICE");
    EXPECT("ferry info toy.litertlm", 0, "tokenizer.json");
    EXPECT("ferry plan toy.litertlm --signature decode", 0, "DYNAMIC_UPDATE_SLICE");
}
#endif
