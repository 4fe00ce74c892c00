#include "shell.h"
#include "support/graphs.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { SAMPLES = 50, FEATURES = 4, CLASSES = 3 };

#define TRAIN "ferry train m.tflite -i x.npy --loss cce --optimizer adam --lr 0.05 --batch 8 "

/* A sample's class is the feature that stands out. */
static void save_task(void) {
    float x[SAMPLES][FEATURES], one_hot[SAMPLES][CLASSES] = {0};
    int64_t y[SAMPLES];
    test_random random = {7};
    for (int i = 0; i < SAMPLES; i++) {
        random_floats(&random, x[i], FEATURES, -0.3F, 0.3F);
        y[i] = i % CLASSES;
        x[i][y[i]] += 1;
        one_hot[i][y[i]] = 1;
    }
    save_classifier("m.tflite", FERRY_SHAPE(1, FEATURES), CLASSES);
    write_array("x.npy", FERRY_FLOAT32, FERRY_SHAPE(SAMPLES, FEATURES), x);
    write_array("y.npy", FERRY_INT64, FERRY_SHAPE(SAMPLES), y);
    write_array("one_hot.npy", FERRY_FLOAT32, FERRY_SHAPE(SAMPLES, CLASSES), one_hot);
    write_array("short.npy", FERRY_INT64, FERRY_SHAPE(SAMPLES - 1), y);
    y[17] = CLASSES;
    write_array("wild.npy", FERRY_INT64, FERRY_SHAPE(SAMPLES), y);
    x[21][2] = NAN;
    write_array("nan.npy", FERRY_FLOAT32, FERRY_SHAPE(SAMPLES, FEATURES), x);
}

static size_t read_losses(const char *name, float *losses, size_t capacity) {
    size_t count = 0;
    for (const char *line = read_file(name, NULL); *line; line = strchr(line, '\n') + 1) {
        json_t *entry = json_loads(line, JSON_DISABLE_EOF_CHECK, NULL);
        ck_assert(count < capacity &&
                  json_integer_value(json_object_get(entry, "step")) == (json_int_t)count + 1);
        losses[count++] = (float)json_real_value(json_object_get(entry, "loss"));
        json_decref(entry);
    }
    return count;
}

static void expect_same_losses(const char *first, const char *second) {
    float a[64], b[64];
    size_t count = read_losses(first, a, COUNT_OF(a));
    ck_assert(count > 0 && read_losses(second, b, COUNT_OF(b)) == count);
    ASSERT_CLOSE(a, b, count, 1e-4);
}

TEST(training_learns_and_the_export_keeps_it) {
    save_task();
    EXPECT(TRAIN "--target y.npy --epochs 8 --val-split 0.2 --log log --export t.tflite", 0,
           "accuracy 100.00%");
    float losses[64];
    ck_assert_uint_eq(read_losses("log", losses, COUNT_OF(losses)), 8 * 5);
    ck_assert(losses[39] < losses[0] / 10);
    EXPECT("ferry train t.tflite -i x.npy --target y.npy --loss cce --epochs 0 --val-input x.npy "
           "--val-target one_hot.npy",
           0, "accuracy 100.00%");
}

TEST(the_first_loss_is_that_of_the_models_own_outputs) {
    save_task();
    EXPECT("ferry run m.tflite -i x.npy -o out", 0, "");
    const float *scores = (const float *)read_array("out/output_0.npy").data;
    float entropy = 0, squares = 0, losses[7];
    for (int i = 0; i < 8 * CLASSES; i++) {
        bool is_right = i % CLASSES == i / CLASSES % CLASSES;
        entropy -= is_right ? logf(scores[i]) / 8 : 0;
        squares += powf(scores[i] - (float)is_right, 2) / (8 * CLASSES);
    }
    EXPECT(TRAIN "--target y.npy --no-shuffle --log log", 0, "epoch 1/1");
    ck_assert_uint_eq(read_losses("log", losses, 7), 7);
    ASSERT_CLOSE(losses, &entropy, 1, 1e-5);
    EXPECT(TRAIN "--target y.npy --no-shuffle --log log --loss mse", 0, "");
    read_losses("log", losses, 7);
    ASSERT_CLOSE(losses, &squares, 1, 1e-5);
}

TEST(indices_and_one_hot_rows_train_alike) {
    save_task();
    EXPECT(TRAIN "--target y.npy --log a && " TRAIN "--target one_hot.npy --log b", 0, "");
    expect_same_losses("a", "b");
}

TEST(a_huge_batch_is_all_the_samples_and_a_rate_of_zero_learns_nothing) {
    save_task();
    EXPECT(TRAIN "--target y.npy --batch 2000000000 --lr 0 --no-shuffle --epochs 2 --log log", 0,
           "");
    float losses[2];
    ck_assert_uint_eq(read_losses("log", losses, 2), 2);
    ck_assert(losses[0] > 0 && losses[0] == losses[1]);
}

TEST(the_seed_decides_the_order) {
    save_task();
    EXPECT("for run in 1a 1b 2a; do " TRAIN "--target y.npy --seed ${run%?} --log $run; done; "
           "cmp 1a 1b && ! cmp 1a 2a",
           0, "");
}

TEST(cached_features_train_like_the_frozen_layers) {
    save_task();
    EXPECT(
        TRAIN
        "--target y.npy --trainable last:1 --epochs 3 --val-split 0.1 --log a && " TRAIN
        "--target y.npy --trainable last:1 --epochs 3 --val-split 0.1 --log b --no-feature-cache",
        0, "");
    expect_same_losses("a", "b");
}

#define LONG_RUN TRAIN "--target y.npy --epochs 600 --lr-schedule cosine --seed 5 "

/* The log is a pipe that is drained only after the signal, so the run cannot end before it. */
TEST(an_interrupted_run_resumes_bit_for_bit) {
    save_task();
    EXPECT(LONG_RUN "--export whole.tflite --log whole.log", 0, "");
    EXPECT("mkfifo pipe; " LONG_RUN "--export t.tflite --log pipe & "
           "{ read -r line; echo \"$line\"; kill -INT $!; cat; } <pipe >t.log; wait $!",
           1, "--resume t.tflite.checkpoint");
    EXPECT("test ! -e t.tflite && tail -n 1 whole.log >>t.log && " LONG_RUN
           "--export t.tflite --log t.log --resume t.tflite.checkpoint && "
           "cmp t.tflite whole.tflite && cmp t.log whole.log",
           0, "");
}

static const char *const failures[][2] = {
    {TRAIN "--target short.npy", "x.npy has 50, and short.npy has 49"},
    {TRAIN "--target wild.npy", "the label 3 of sample 17 is out of range"},
    {TRAIN "--target x.npy", "float32 [50, 4] does not fit output 0"},
    {"ferry train m.tflite -i one_hot.npy --target y.npy --loss cce", "[50, 3]"},
    {"ferry train m.tflite -i nan.npy --target y.npy --loss mse --trainable last:1 --val-input "
     "x.npy",
     "--val-target"},
    {"ferry train m.tflite -i x.npy --target y.npy --loss cce --lr 1e30 --epochs 9", "lower --lr"},
    {TRAIN "--target y.npy --export nowhere/t.tflite", "cannot write nowhere/t.tflite"},
    {TRAIN "--target y.npy --checkpoint .", "it is a folder"},
    {TRAIN "--target y.npy --export ./x.npy", "would overwrite the data"},
    {TRAIN "--target y.npy --checkpoint m.tflite", "would overwrite the model"},
    {TRAIN "--target y.npy --export same --checkpoint ./same", "the same file"},
    {TRAIN "--target y.npy --resume y.npy", "checkpoint"},
    {TRAIN "--target y.npy --val-split 0.999", "leaves none"},
};

TEST_LOOP(bad_training_input_is_named_before_any_epoch_ends, COUNT_OF(failures)) {
    save_task();
    ck_assert_str_eq(EXPECT(failures[iteration][0], 1, failures[iteration][1]).out, "");
}

TEST(a_nan_in_the_data_is_traced_to_its_sample_and_spoils_no_file) {
    save_task();
    write_text("t.tflite", "earlier");
    EXPECT("ferry train m.tflite -i nan.npy --target y.npy --loss cce --batch 8 --export t.tflite",
           1, "sample 21 of nan.npy");
    ck_assert_str_eq(read_file("t.tflite", NULL), "earlier");
}

TEST(the_steps_before_a_nan_are_kept_beside_the_checkpoint) {
    save_task();
    EXPECT("ferry train m.tflite -i nan.npy --target y.npy --loss cce --batch 8 --no-shuffle "
           "--checkpoint c",
           1, "after step 2. To go on, add --resume ferry.checkpoint");
    EXPECT("test ! -e c", 0, "");
    EXPECT("ferry train m.tflite -i x.npy --target y.npy --loss cce --batch 8 --no-shuffle "
           "--resume ferry.checkpoint",
           0, "epoch 1/1");
}

TEST(a_checkpoint_of_another_model_is_refused) {
    save_task();
    EXPECT(TRAIN "--target y.npy --checkpoint c", 0, "");
    save_classifier("m.tflite", FERRY_SHAPE(1, FEATURES), CLASSES + 1);
    EXPECT(TRAIN "--target y.npy --resume c --epochs 2", 1, "model");
}

static void save_picture_folders(void) {
    save_classifier("m.tflite", FERRY_SHAPE(1, 2, 2, 3), 5);
    for (int i = 0; i < 12; i++) {
        uint8_t pixels[4 * 6][3] = {0};
        for (int k = 0; k < 4 * 6; k++)
            pixels[k][i % 2 ? 0 : 2] = (uint8_t)(150 + 3 * i + k);
        char name[32];
        snprintf(name, sizeof name, "data/%s/%d.PNG", i % 2 ? "red" : "blue", i);
        write_png(name, 4, 6, 3, pixels[0]);
    }
    write_text("data/.DS_Store", "");
    write_text("data/red/notes.txt", "");
}

#define TRAIN_FOLDERS                                                                              \
    "ferry train m.tflite -i data --std 255 --loss cce --optimizer adam --lr 0.05 "

TEST(folders_of_pictures_train_a_new_head) {
    save_picture_folders();
    EXPECT(TRAIN_FOLDERS, 1, "give --classes 2");
    EXPECT(TRAIN_FOLDERS
           "--classes 2 --epochs 30 --val-input data --export t.tflite --export-labels names",
           0, "accuracy 100.00%");
    ck_assert_str_eq(read_file("names", NULL), "blue\nred\n");
    EXPECT("ferry run t.tflite -i data/red/3.PNG --std 255 --labels names --top 1", 0, "red");
}

TEST(labels_give_folders_their_classes) {
    save_picture_folders();
    write_text("names", "green\nred\nblack\nwhite\nblue\n");
    EXPECT(TRAIN_FOLDERS "--labels names --epochs 30 --export t.tflite", 0, "");
    EXPECT("ferry run t.tflite -i data/blue/0.PNG --top 1", 0, "blue");
    EXPECT("mv data/red data/pink; " TRAIN_FOLDERS "--labels names", 1, "\"pink\" is not one");
    EXPECT(": >data/blue/empty.jpg; " TRAIN_FOLDERS "--classes 2", 1, "data/blue/empty.jpg");
}

TEST(an_export_needs_no_options_to_be_run) {
    save_picture_folders();
    EXPECT(TRAIN_FOLDERS "--mean 9,8,7 --classes 2 --epochs 30 --export t.tflite", 0, "");
    EXPECT("ferry run t.tflite -i data/red/3.PNG --top 1", 0, "red");
    EXPECT("ferry run t.tflite -i data/blue/0.PNG --top 1", 0, "blue");
    write_png("p.png", 2, 2, 3, (uint8_t[12]){200, 3, 50, 180});
    write_array("p.npy", FERRY_UINT8, FERRY_SHAPE(1, 2, 2, 3), (uint8_t[12]){200, 3, 50, 180});
    EXPECT("ferry run t.tflite -i p.png -o told --mean 9,8,7 --std 255 && for p in p.png p.npy; do "
           "ferry run t.tflite -i $p -o bare && cmp */output_0.npy || exit; done",
           0, "");
}

TEST(folders_follow_the_models_own_labels) {
    save_picture_folders();
    write_text("names", "Dark red\nred\ncrane\ncrane\nblue\n");
    EXPECT(TRAIN_FOLDERS "--labels names --epochs 0 --export new.tflite && mv new.tflite m.tflite "
                         "&& mv data/red data/dark_red",
           0, "");
    EXPECT(TRAIN_FOLDERS "--epochs 9 --checkpoint c && " TRAIN_FOLDERS
                         "--epochs 30 --resume c --export t.tflite",
           0, "");
    EXPECT("ferry run t.tflite -i data/dark_red/3.PNG --top 1", 0, "Dark red");
    EXPECT("ferry run t.tflite -i data/blue/0.PNG --top 1", 0, "blue");
    EXPECT("mv data/blue data/crane; " TRAIN_FOLDERS, 1, "fits 2 of the classes");
    EXPECT("mv data/crane data/navy; " TRAIN_FOLDERS, 1, "give --classes 2");
    EXPECT(TRAIN_FOLDERS "--classes 2 --export-labels new", 0, "");
    ck_assert_str_eq(read_file("new", NULL), "dark_red\nnavy\n");
}

TEST(one_units_label_is_the_class_that_it_says_yes_to) {
    save_picture_folders();
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(1, 2, 2, 3));
    save_model("m.tflite", b,
               add_dense(b, &(test_random){1}, add_reshape(b, x, FERRY_SHAPE(1, 12)), 1));
    EXPECT(TRAIN_FOLDERS "--loss bce --export m.tflite && mv data/blue data/sky && " TRAIN_FOLDERS
                         "--loss bce --epochs 30 --export t.tflite",
           0, "");
    ck_assert_ptr_null(strchr(EXPECT("ferry run t.tflite -i data/red/3.PNG", 0, "red").out, '-'));
    EXPECT("ferry run t.tflite -i data/sky/0.PNG", 0, " -");
}

TEST(resuming_with_other_classes_or_scaling_is_refused) {
    save_picture_folders();
    EXPECT(TRAIN_FOLDERS "--classes 2 --checkpoint c", 0, "");
    EXPECT(TRAIN_FOLDERS "--classes 2 --resume c --mean 1", 1, "mean 0 and std 255, not mean 1");
    EXPECT("mv data/red data/Red; " TRAIN_FOLDERS "--classes 2 --resume c", 1,
           "class 0 is \"blue\", not \"Red\"");
}

TEST(a_new_head_trains_alone_and_long_enough_by_default) {
    save_task();
    const char *line = "ferry train m.tflite -i x.npy --target y.npy --loss cce --classes 3";
    char command[256];
    snprintf(command, sizeof command, "%s --val-input x.npy --val-target y.npy", line);
    outcome alone = EXPECT(command, 0, "epoch 500/500");
    ck_assert_ptr_nonnull(strstr(alone.err, "27 weights in 2 tensors"));
    const char *accuracy = strstr(strstr(alone.out, "epoch 500/500"), "accuracy ");
    /* Chance is a third, and the frozen layer is random. */
    ck_assert_double_gt(strtod(accuracy + strlen("accuracy "), NULL), 75);
    ck_assert_ptr_eq(strstr(alone.out, "epoch 50/500"), alone.out);
    snprintf(command, sizeof command, "%s --epochs 2", line);
    EXPECT(command, 0, "epoch 1/2");
    snprintf(command, sizeof command, "%s --trainable all", line);
    ck_assert_ptr_nonnull(strstr(EXPECT(command, 0, "epoch 1/1").err, "in 4 tensors"));
}

TEST(weights_that_stay_frozen_are_named_even_when_quiet) {
    save_task();
    test_random random = {2};
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(1, FEATURES));
    int32_t filter = random_constant(b, &random, "filter", FERRY_SHAPE(CLASSES, FEATURES), 1);
    int32_t gamma = random_constant(b, &random, "gamma", FERRY_SHAPE(CLASSES), 1);
    x = ferry_builder_apply(b, FERRY_OP_FULLY_CONNECTED, FERRY_LIST(x, filter), NULL);
    save_model("m.tflite", b, ferry_builder_apply(b, FERRY_OP_MUL, FERRY_LIST(x, gamma), NULL));
    outcome frozen = EXPECT(TRAIN "--target y.npy -q", 0, "epoch 1/1");
    ck_assert_ptr_nonnull(strstr(frozen.err, "stay frozen: the constant \"gamma\""));
    ck_assert_str_eq(EXPECT(TRAIN "--target y.npy -q --trainable all,gamma", 0, "epoch").err, "");
}
