#include "cli/shell.h"

#if FERRY_HAS_TEXT
#include "text/toy/toy.h"

#include <stdlib.h>

static void save_files(void) {
    file_piece file = toy_attending_bundle();
    test_write_file("toy.litertlm", file.data, file.bytes);
    free((void *)file.data);
    write_text("chats.jsonl", "{\"messages\": [{\"role\": \"user\", \"content\": \"hi\"}, "
                              "{\"role\": \"assistant\", \"content\": \"ahoy\"}]}\n");
    write_text("prose.txt", "Some prose, which makes several samples.");
}

TEST(train_teaches_a_language_model_a_reply) {
    save_files();
    EXPECT("ferry train toy.litertlm --text chats.jsonl --lora 8 --lr 0.01 --epochs 60 -q "
           "--val-text prose.txt --export tuned.litertlm --export-adapter tuned/",
           0, "validation loss");
    EXPECT("ferry generate tuned.litertlm --prompt hi --max-tokens 4", 0, "ahoy");
    EXPECT("ferry generate toy.litertlm --adapter tuned/ --prompt hi --max-tokens 4", 0, "ahoy");
}

TEST(training_on_text_resumes_exactly) {
    save_files();
    EXPECT("t='ferry train toy.litertlm --text prose.txt --lora 2 --length 8 --batch 2 -q "
           "--val-split 0.2 --accumulate 2 --clip-norm 1 --warmup-steps 3 --label-smoothing 0.1 "
           "--class-weight balanced --patience 3 --restore-best'; $t --epochs 2 --export-adapter "
           "whole && $t --checkpoint state && "
           "$t --epochs 2 --resume state --export-adapter parts && cmp whole parts",
           0, "epoch 2/2");
}

TEST(no_output_replaces_weights_a_sound_or_the_files_of_a_tokenizer_or_an_adapter) {
    save_files();
    test_write_file("model.safetensors", "\10\0\0\0\0\0\0\0{\"w\":{}}", 16);
    test_write_file("bark", "RIFF\4\0\0\0WAVE", 12);
    write_text("hf/chat_template.jinja", "{{ messages }}");
#define TRAIN "ferry train toy.litertlm --text prose.txt --lora 2 -q "
    EXPECT(TRAIN "--export-adapter a/ && " TRAIN "--export-adapter a/adapter_model.safetensors", 0,
           "epoch");
    EXPECT(TRAIN "--export-adapter model.safetensors", 1, "would overwrite a file of weights");
    EXPECT(TRAIN "--checkpoint a/adapter_model.safetensors", 1, "would overwrite an adapter");
    EXPECT(TRAIN "--log bark", 1, "would overwrite a sound");
    EXPECT(TRAIN "--tokenizer hf --log hf/chat_template.jinja", 1, "would overwrite the tokenizer");
    EXPECT(TRAIN "--tokenizer hf/t.json --log hf/chat_template.jinja", 1,
           "overwrite the tokenizer");
    EXPECT("ferry generate toy.litertlm --prompt hi --adapter a --trace a/adapter_config.json", 1,
           "would overwrite the adapter");
}

TEST(training_on_text_is_timed_and_checks_its_options) {
    save_files();
    json_t *timed = shell_json(
        "ferry bench toy.litertlm --train --lora 2 --length 9 --batch 2 --runs 1 --json");
    ck_assert_int_eq(json_integer_value(json_object_get(timed, "length")), 9);
    ck_assert_int_eq(json_integer_value(json_object_get(timed, "batch")), 2);
    ck_assert(json_number_value(json_object_get(timed, "tokens_per_s")) > 0);
    json_decref(timed);
    EXPECT("ferry train toy.litertlm --text prose.txt", 2, "--lora 8");
    EXPECT("ferry train toy.litertlm --text prose.txt --lora 2 --loss mse", 1, "its loss is cce");
    EXPECT("ferry train toy.litertlm --text prose.txt --lora 2 --log prose.txt", 1,
           "would overwrite the data");
}
#endif
