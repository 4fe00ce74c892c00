#include "shell.h"

TEST(a_picture_shrinks_by_averaging_and_is_scaled_by_channel) {
    save_identity("m.tflite", FERRY_FLOAT32, FERRY_SHAPE(1, 1, 2, 3), 0, 0);
    write_png("x.png", 1, 3, 3, (uint8_t[]){0, 30, 60, 90, 90, 90, 30, 0, 240});
    EXPECT("ferry run m.tflite -i x.png --mean '10, 20, 30' --std 2 -o out", 0, "");
    expect_output(FERRY_FLOAT32, FERRY_SHAPE(1, 1, 2, 3), (float[]){10, 15, 20, 20, 5, 80});
}

TEST(a_picture_fits_a_channels_first_quantised_input) {
    save_identity("m.tflite", FERRY_INT8, FERRY_SHAPE(1, 3, 1, 2), 1, -128);
    const uint8_t pixels[] = {0, 1, 2, 253, 254, 255};
    write_png("x.png", 1, 2, 3, pixels);
    EXPECT("ferry run m.tflite -i x.png -o out", 0, "");
    expect_output(FERRY_INT8, FERRY_SHAPE(1, 3, 1, 2), (int8_t[]){-128, 125, -127, 126, -126, 127});
}

TEST(pixels_that_a_quantised_input_would_clip_need_a_scaling) {
    save_identity("m.tflite", FERRY_UINT8, FERRY_SHAPE(1, 1, 2, 3), 1 / 128.0F, 128);
    const uint8_t pixels[] = {0, 1, 2, 253, 254, 255};
    write_png("x.png", 1, 2, 3, pixels);
    EXPECT("ferry run m.tflite -i x.png", 1, "--mean 128 --std 128 would fill");
    EXPECT("ferry run m.tflite -i x.png --mean 128 --std 128 -o out", 0, "");
    expect_output(FERRY_UINT8, FERRY_SHAPE(1, 1, 2, 3), pixels);
}

TEST(a_model_without_a_size_takes_the_pictures_own) {
    save_identity("m.tflite", FERRY_UINT8, FERRY_SHAPE(1, -1, -1, 1), 0, 0);
    const uint8_t pixels[] = {1, 2, 3, 4, 5, 6};
    write_png("x.png", 2, 3, 1, pixels);
    EXPECT("ferry run m.tflite -i x.png -o out", 0, "");
    expect_output(FERRY_UINT8, FERRY_SHAPE(1, 2, 3, 1), pixels);
}

/* Planning before the picture is decoded also keeps a huge input from being filled in vain. */
TEST(a_shape_past_a_limit_is_refused_before_the_picture_is_decoded) {
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(1, -1, -1, 1));
    int32_t times =
        ferry_builder_constant(b, "times", FERRY_INT32, FERRY_SHAPE(4), (int32_t[]){1, 1, 1, 4096});
    save_model("m.tflite", b, ferry_builder_apply(b, FERRY_OP_TILE, FERRY_LIST(x, times), NULL));
    write_png("x.png", 2, 3, 1, (uint8_t[6]){0});
    EXPECT("head -c 45 x.png >cut.png; ferry run m.tflite -i cut.png --shape 1x1024x1024x1", 1,
           "passes the limit");
}

TEST(a_folder_leaves_out_no_picture) {
    save_classifier("m.tflite", FERRY_SHAPE(1, 2, 2, 1), 2);
    const char *const names[] = {"data/a/1.PNG", "data/a/2", "data/b/3.php", "data/b/4.WebP"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        write_png(names[i], 2, 2, 1, (uint8_t[4]){(uint8_t)i});
    EXPECT("ferry train m.tflite -i data --loss cce --batch 1 2>&1", 0, "4 samples");
    write_text("data/b/5.gif", "GIF89a");
    EXPECT("ferry train m.tflite -i data --loss cce", 1, "5.gif: it is a GIF picture");
}

TEST(a_picture_that_cannot_serve_is_refused) {
    save_identity("flat.tflite", FERRY_FLOAT32, FERRY_SHAPE(1, 6), 0, 0);
    save_identity("grey.tflite", FERRY_FLOAT32, FERRY_SHAPE(1, 2, 3, 1), 0, 0);
    write_png("x.png", 2, 3, 1, (uint8_t[6]){0});
    EXPECT("ferry run flat.tflite -i x.png", 1, "a picture does not fit");
    EXPECT("ferry run grey.tflite -i x.png --mean 1,2,3", 1, "--mean has 3 values");
    EXPECT("head -c 45 x.png >cut.png; ferry run grey.tflite -i cut.png", 1, "damaged");
}

static void save_scores(void) {
    save_identity("m.tflite", FERRY_FLOAT32, FERRY_SHAPE(1, 3), 0, 0);
    write_array("x.npy", FERRY_FLOAT32, FERRY_SHAPE(1, 3), (float[]){0.25F, 0.125F, 0.5F});
}

static const char *const label_files[] = {
    "ant\nbee\nsea cow\n",
    "ant\r\nbee\r\nsea cow",
    "ant\rbee\rsea cow\r",
    "\357\273\277ant\nbee\nsea cow\n",
    "\n ant \n\nbee\t\nsea cow\n\n\n",
    "ant\r\n\r\nsea cow\r\n",
};

TEST_LOOP(labels_are_read_as_people_save_them, COUNT_OF(label_files)) {
    save_scores();
    write_text("labels.txt", label_files[iteration]);
    ck_assert_str_eq(EXPECT("ferry run m.tflite -i x.npy --labels labels.txt --top 2", 0, "").out,
                     "sea cow              0.5000\nant                  0.2500\n");
}

TEST(labels_that_do_not_match_the_classes_are_refused) {
    save_scores();
    write_text("four.txt", "background\nant\nbee\ncow\n");
    test_write_file("wide.txt",
                    "\xff\xfe"
                    "a\0\n\0",
                    6);
    EXPECT("ferry run m.tflite -i x.npy --labels four.txt", 1, "four.txt: it has 4 labels");
    EXPECT("ferry run m.tflite -i x.npy --labels wide.txt", 1, "UTF-8");
}
