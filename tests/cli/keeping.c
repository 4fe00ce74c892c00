/* No command loses an input, or training that an earlier run has done. */
#include "shell.h"

#include <stdio.h>

#define TRAIN "ferry train m.tflite -i x.npy --target y.npy --loss cce --batch 2 "
#define KEPT "--val-split 0.25 --checkpoint c --export t.tflite --log log "

static void save_files(void) {
    float x[8][4];
    random_floats(&(test_random){3}, x[0], 32, -1, 1);
    save_classifier("m.tflite", FERRY_SHAPE(1, 4), 3);
    write_array("x.npy", FERRY_FLOAT32, FERRY_SHAPE(8, 4), x);
    write_array("y.npy", FERRY_INT32, FERRY_SHAPE(8), (int32_t[]){0, 1, 2, 0, 1, 2, 0, 1});
}

/* The line ends as expected, and leaves every file as it was. */
static void expect_no_change(const char *line, int status, const char *words) {
    static const char *const sums = "find . -type f -size +0 ! -name '.*' | sort | xargs cksum";
    const char *before = shell(sums).out;
    EXPECT(line, status, words);
    ck_assert_str_eq(shell(sums).out, before);
}

static const char *const clashes[][2] = {
    {"ferry run m.tflite -i x.npy --trace m.tflite", "the model"},
    {"ferry run m.tflite -i x=raw --trace soft", "the data"},
    {"FERRY_TRACE=hard ferry bench m.tflite -i raw", "the data"},
    {"ferry run m.tflite -i /dev/stdin --trace raw <raw", "the data"},
    {"ferry run m.tflite -i x.npy --labels names --trace ./names", "the labels"},
    {"ferry run m.tflite -i out/output_0.npy -o out/../out", "the data"},
    {"ferry plan m.tflite --placement pins --trace pins", "the placement file"},
    {"ferry tune m.tflite -i raw -o hard", "the data"},
    {"ferry tune m.tflite -o m.tflite", "the model"},
    {"ferry tune net -o net/metadata/MANIFEST", "the model's package"},
    {"FERRY_PLACEMENT=pins " TRAIN "--log pins", "the placement file"},
    {TRAIN "--val-input x.npy --val-target out/output_0.npy --log out/output_0.npy", "the data"},
    {TRAIN "--labels names --export names", "the labels"},
    {TRAIN "--log net/m.tflite", "a model"},
    {TRAIN "--log new --trace new", "the same file"},
    {"ferry train net -i x.npy --target y.npy --loss cce --log net/metadata/MANIFEST", "package"},
    {"ferry train m.tflite -i data --loss cce --log data/a/picture", "a picture"},
};

TEST_LOOP(no_output_replaces_an_input, COUNT_OF(clashes)) {
    save_files();
    write_text("raw", "sixteen letters.");
    write_text("names", "a\nb\nc\n");
    write_text("pins", "[operators]\n");
    write_text("net/metadata/MANIFEST", "{\"models\": [\"m.tflite\"]}");
    write_png("data/a/picture", 1, 1, 1, (uint8_t[]){9});
    EXPECT("ln -s raw soft && ln raw hard && cp m.tflite net && mkdir out && "
           "cp x.npy out/output_0.npy",
           0, "");
    expect_no_change(clashes[iteration][0], 1, clashes[iteration][1]);
}

TEST(an_export_over_a_part_of_a_joined_package_is_refused_before_training) {
    save_files();
    write_text("net/metadata/MANIFEST",
               "{\"models\": [\"m.tflite\", \"same.tflite\"], \"pkg-inputs\": [\"0:0:0\"], "
               "\"pkg-outputs\": [\"1:0:0\"], "
               "\"model-connect\": [{\"from\": \"0:0:0\", \"to\": [\"1:0:0\"]}]}");
    save_identity("net/same.tflite", FERRY_FLOAT32, FERRY_SHAPE(1, 3), 0, 0);
    EXPECT("cp m.tflite net", 0, "");
    expect_no_change("ferry train net -i x.npy --target y.npy --loss mse --export net/m.tflite", 1,
                     "--export net/m.tflite would overwrite a file of the model's package");
}

TEST(outputs_replace_earlier_ones_and_an_export_its_own_model) {
    save_files();
    write_text("names", "a\r\nb\r\nc\r\n");
    EXPECT("for twice in 1 2; do ferry run m.tflite -i x.npy -o out --trace trace && " TRAIN
           "--export m.tflite --log log --labels names --export-labels names || exit; done",
           0, "");
    ck_assert_str_eq(read_file("names", NULL), "a\r\nb\r\nc\r\n");
}

TEST(zero_epochs_replace_no_file) {
    save_files();
    EXPECT(TRAIN KEPT "--epochs 2 && cp c early && " TRAIN KEPT "--epochs 3 --resume c", 0, "");
    expect_no_change(TRAIN KEPT "--epochs 0", 0, "validation loss");
    expect_no_change(TRAIN KEPT "--epochs 0 --resume early", 0, "validation loss");
    expect_no_change(TRAIN "--epochs 0 --classes 4 --export m.tflite", 1, "replaces no file");
    EXPECT(TRAIN "--epochs 0 --resume c --export new.tflite && cmp new.tflite t.tflite", 0, "");
}

TEST(a_forgotten_or_stale_resume_replaces_no_file) {
    save_files();
    EXPECT(TRAIN KEPT "--epochs 2 && cp c early && " TRAIN KEPT "--epochs 3 --resume c", 0, "");
    expect_no_change(TRAIN KEPT "--epochs 9", 1, "give --resume c");
    expect_no_change(TRAIN KEPT "--epochs 9 --resume early", 1, "up to step 9");
    EXPECT(TRAIN KEPT "--epochs 4 --resume c --checkpoint early", 0, "epoch 4/4");
}

TEST(the_log_of_a_stopped_run_stays_with_its_checkpoint) {
    save_files();
    EXPECT(TRAIN "--epochs 3 --log log --checkpoint t.tflite.checkpoint && cp log old && " TRAIN
                 "--log log --export t.tflite && cmp old t.tflite.checkpoint.log",
           0, "");
}

TEST(resuming_keeps_the_long_lines_that_many_classes_give_a_log) {
    save_files();
    EXPECT(TRAIN KEPT "--classes 200 --epochs 2 && mv log whole && rm c && " TRAIN KEPT
                      "--classes 200 --epochs 1 && " TRAIN KEPT
                      "--classes 200 --epochs 2 --resume c && cmp log whole",
           0, "");
}

TEST(resuming_with_another_split_or_loss_is_refused) {
    save_files();
    EXPECT(TRAIN KEPT, 0, "");
    expect_no_change(TRAIN KEPT "--resume c --epochs 2 --val-split 0.5", 1, "split is 0.25");
    expect_no_change(TRAIN "--resume c --epochs 2 --log log", 1, "split is 0.25");
    expect_no_change(TRAIN KEPT "--resume c --epochs 2 --loss mse", 1, "loss is cce");
    write_array("x.npy", FERRY_FLOAT32, FERRY_SHAPE(4, 4), (float[16]){0});
    write_array("y.npy", FERRY_INT32, FERRY_SHAPE(4), (int32_t[4]){0});
    expect_no_change(TRAIN KEPT "--resume c --epochs 2", 1, "would validate on some");
}
