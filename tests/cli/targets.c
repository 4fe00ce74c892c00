/* Targets of yes and no, and the shapes that training data must have. */
#include "shell.h"
#include "support/graphs.h"

#include <stdio.h>

enum { SAMPLES = 40 };

#define TRAIN "ferry train m.tflite --optimizer adam --lr 0.1 --epochs 40 "

static void save_one_unit(ferry_shape input, bool has_sigmoid) {
    test_random random = {1};
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, input);
    x = add_reshape(b, x, FERRY_SHAPE(-1, (int32_t)ferry_shape_elements(&input)));
    int32_t y = add_dense(b, &random, x, 1);
    save_model("m.tflite", b, has_sigmoid ? add_unary(b, FERRY_OP_LOGISTIC, y) : y);
}

TEST_LOOP(one_unit_learns_yes_or_no, 2) {
    float x[SAMPLES][2];
    uint8_t y[SAMPLES];
    for (int i = 0; i < SAMPLES; i++) {
        y[i] = i % 3 == 0;
        x[i][0] = y[i] ? 0.5F : -0.5F;
        x[i][1] = (float)i / SAMPLES;
    }
    save_one_unit(FERRY_SHAPE(1, 2), iteration);
    write_array("x.npy", FERRY_FLOAT32, FERRY_SHAPE(SAMPLES, 2), x);
    write_array("y.npy", FERRY_BOOL, FERRY_SHAPE(SAMPLES), y);
    y[7] = 255;
    write_array("wild.npy", FERRY_UINT8, FERRY_SHAPE(SAMPLES, 1), y);
    EXPECT(TRAIN "-i x.npy --target y.npy --loss cce", 1, "bce");
    EXPECT(TRAIN "-i x.npy --target wild.npy --loss bce", 1, "the target 255 of sample 7");
    const char *out = EXPECT(TRAIN "-i x.npy --target y.npy --loss bce --val-split 0.3", 0, "").out;
    ck_assert_ptr_nonnull(strstr(strstr(out, "epoch 40/40"), "accuracy 100.00%"));
    EXPECT("ferry bench m.tflite --train --loss bce --runs 2", 0, "");
    EXPECT("ferry plan m.tflite --train", 0, iteration ? "the loss does not need it" : "backward");
}

TEST(two_folders_train_one_unit) {
    save_one_unit(FERRY_SHAPE(1, 2, 2, 3), true);
    for (int i = 0; i < 8; i++) {
        uint8_t pixels[4][3] = {0};
        for (int k = 0; k < 4; k++)
            pixels[k][i % 2 ? 0 : 2] = (uint8_t)(150 + 3 * i + k);
        char name[32];
        snprintf(name, sizeof name, "data/%s/%d.png", i % 2 ? "red" : "blue", i);
        write_png(name, 2, 2, 3, pixels[0]);
    }
    EXPECT(TRAIN "-i data --std 255 --loss bce --val-input data --export t.tflite", 0,
           "accuracy 100.00%");
    EXPECT("ferry run t.tflite -i data/red/1.png --std 255 -o out", 0, "");
    ck_assert_float_gt(*(const float *)read_array("out/output_0.npy").data, 0.9F);
    EXPECT("cp -r data/red data/pink; " TRAIN "-i data --loss bce", 1, "one unit needs two");
}

TEST(transposed_data_of_the_right_size_is_refused) {
    static const float zeros[4 * 6];
    test_random random = {1};
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(-1, -1, -1, 1));
    save_model("m.tflite", b, add_conv(b, &random, x, 1, 1));
    write_array("wide.npy", FERRY_FLOAT32, FERRY_SHAPE(4, 2, 3, 1), zeros);
    write_array("tall.npy", FERRY_FLOAT32, FERRY_SHAPE(4, 3, 2, 1), zeros);
    EXPECT(TRAIN "--loss mse -i wide.npy --target tall.npy", 1, "does not fit output 0");
    EXPECT(TRAIN
           "--loss mse -i wide.npy --target wide.npy --val-input tall.npy --val-target tall.npy",
           1, "another shape");
}

TEST(clipped_samples_are_told_of_in_training_and_in_validation) {
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t x = ferry_builder_input(b, "x", FERRY_INT8, FERRY_SHAPE(1, 2));
    ferry_builder_quantize(b, x, (ferry_quantization){1, 0, &(float){0.01F}, &(int32_t){0}});
    x = ferry_builder_apply(b, FERRY_OP_DEQUANTIZE, FERRY_LIST(x), NULL);
    int32_t w = ferry_builder_constant(b, "w", FERRY_FLOAT32, FERRY_SHAPE(2, 2), (float[4]){1});
    save_model("m.tflite", b,
               ferry_builder_apply(b, FERRY_OP_FULLY_CONNECTED, FERRY_LIST(x, w), NULL));
    write_array("x.npy", FERRY_FLOAT32, FERRY_SHAPE(2, 2), (float[]){1, 0, -1, 0});
    write_array("far.npy", FERRY_FLOAT32, FERRY_SHAPE(2, 2), (float[]){9, 0, -9, 0});
    const char *const warning = "far.npy: 50% of the values lie outside";
    EXPECT("ferry train m.tflite --loss mse -i far.npy --target x.npy 2>&1", 0, warning);
    EXPECT("ferry train m.tflite --loss mse -i x.npy --target x.npy --val-input far.npy "
           "--val-target x.npy --epochs 0 2>&1",
           0, warning);
}
