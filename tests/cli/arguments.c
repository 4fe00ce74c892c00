#include "shell.h"

#include <stdio.h>

static const char *const commands[] = {"run",  "train",    "bench",   "plan",   "tune",
                                       "info", "backends", "conform", "compile"};

TEST_LOOP(each_command_has_help_with_an_example, COUNT_OF(commands)) {
    char line[64], example[64];
    snprintf(line, sizeof line, "ferry %s --help", commands[iteration]);
    snprintf(example, sizeof example, "ferry %s", commands[iteration]);
    ck_assert_ptr_nonnull(strstr(strstr(EXPECT(line, 0, "Example:").out, "Example:"), example));
    EXPECT("ferry --help", 0, commands[iteration]);
}

static const char *const unparsable[][2] = {
    {"ferry", "Usage"},
    {"ferry fly", "unknown command \"fly\""},
    {"ferry run", "MODEL is missing"},
    {"ferry run m --colour", "unknown option --colour"},
    {"ferry run m -z", "unknown option -z"},
    {"ferry run m -i", "-i needs a value"},
    {"ferry run m cat.png", "needs -i"},
    {"ferry run m --threads 0", "--threads takes a whole number from 1"},
    {"ferry run m --threads two", "not \"two\""},
    {"ferry run m --threads 99999999999", "--threads takes"},
    {"ferry run m --std 0", "cannot be 0"},
    {"ferry run m --mean 127,5", "such as 127.5"},
    {"ferry run m --memory-limit lots", "such as 64M"},
    {"ferry info m --json=yes", "takes no value"},
    {"ferry plan m --json --dot", "not both"},
    {"ferry plan m --loss cce", "--loss needs --train"},
    {"ferry train m --loss hinge", "mse|cce"},
    {"ferry train m --lr 0,01", "such as 0.01"},
    {"ferry train m --lr nan", "--lr takes"},
    {"ferry train m --seed -1", "--seed takes"},
    {"ferry train m --val-split 1", "below 1"},
    {"ferry train m --loss cce", "give them with -i"},
    {"ferry backends cpu", "unexpected argument"},
};

TEST_LOOP(an_unparsable_line_exits_with_2, COUNT_OF(unparsable)) {
    ck_assert_str_eq(EXPECT(unparsable[iteration][0], 2, unparsable[iteration][1]).out, "");
}

TEST(values_may_have_spaces_and_any_case) {
    save_classifier("m.tflite", FERRY_SHAPE(1, 4), 3);
    EXPECT("ferry bench --runs=' 2 ' m.tflite --train --loss CCE --optimizer ' Adam' --batch 5 "
           "--memory-limit '64 MiB' --warmup 0 --op-backend ''",
           0, "batch 5");
}

TEST(a_bad_model_or_backend_exits_with_1) {
    write_text("text.tflite", "This is not a model, though it is long enough to be one.");
    save_classifier("m.tflite", FERRY_SHAPE(1, 4), 3);
    EXPECT("ferry info missing.tflite", 1, "missing.tflite");
    EXPECT("ferry info text.tflite", 1, "text.tflite");
    EXPECT("head -c 200 m.tflite >cut.tflite; ferry plan cut.tflite", 1, "cut.tflite");
    EXPECT("ferry plan m.tflite --backends warp", 1, "warp");
    EXPECT("ferry info m.tflite >/dev/full", 1, "cannot write the results");
}
