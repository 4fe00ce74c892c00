#include "data/convert.h"
#include "shell.h"

#include <math.h>

static const float six[] = {1, 2, 3, 4, 5, 6};

TEST(a_saved_array_has_the_bytes_that_numpy_writes) {
    write_array("a.npy", FERRY_INT16, FERRY_SHAPE(2), (int16_t[]){1, -2});
    size_t bytes;
    const char *file = read_file("a.npy", &bytes);
    const char start[] =
        "\x93NUMPY\1\0\x76\0{'descr': '<i2', 'fortran_order': False, 'shape': (2,), }  ";
    ck_assert_uint_eq(bytes, 132);
    ck_assert_mem_eq(file, start, sizeof start - 1);
    ck_assert_mem_eq(file + 126, " \n\1\0\xfe\xff", 6);
}

static const struct {
    const char *dictionary;
    const void *data;
    size_t bytes;
} spellings[] = {
    {"{'descr': '<f4', 'fortran_order': False, 'shape': (1, 2, 3), }", six, 24},
    {"{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }", six, 24},
    {"{\"shape\":(1L,1L,2L,3L),\"fortran_order\":False,\"descr\":\"=f4\"}", six, 24},
    {"{'descr': '<f4', 'fortran_order': True, 'shape': (1, 2, 3), }",
     (const float[]){1, 4, 2, 5, 3, 6}, 24},
    {"{'descr': '<f8', 'fortran_order': True, 'shape': (2, 3), }",
     (const double[]){1, 4, 2, 5, 3, 6}, 48},
    {"{'descr': '>f2', 'fortran_order': False, 'shape': (2, 3), }",
     "\x3c\0\x40\0\x42\0\x44\0\x45\0\x46\0", 12},
    {"{'descr': '>f4', 'fortran_order': False, 'shape': (2, 3), }",
     "\x3f\x80\0\0\x40\0\0\0\x40\x40\0\0\x40\x80\0\0\x40\xa0\0\0\x40\xc0\0\0", 24},
};

TEST_LOOP(every_spelling_of_an_array_gives_the_same_input, COUNT_OF(spellings)) {
    save_identity("m.tflite", FERRY_FLOAT32, FERRY_SHAPE(1, 2, 3), 0, 0);
    write_npy("x.npy", spellings[iteration].dictionary, spellings[iteration].data,
              spellings[iteration].bytes);
    EXPECT("ferry run m.tflite -i x.npy -o out", 0, "");
    expect_output(FERRY_FLOAT32, FERRY_SHAPE(1, 2, 3), six);
}

static const char *const refused[][2] = {
    {"{'descr': '<f4', 'fortran_order': False, 'shape': (7,), }", "truncated"},
    {"{'descr': '<f4', 'fortran_order': False, 'shape': (5,), }", "longer"},
    {"{'descr': '<f4', 'fortran_order': False, 'shape': (3, 2), }", "[3, 2] does not fit"},
    {"{'descr': '<i4', 'fortran_order': False, 'shape': (2, 3), }", "int32 does not fit"},
    {"{'descr': '|O', 'fortran_order': False, 'shape': (2, 3), }", "pickled"},
    {"{'descr': '<c32', 'fortran_order': False, 'shape': (3,), }", "complex"},
    {"{'descr': [('a', '<f4')], 'fortran_order': False, 'shape': (6,), }", "records"},
    {"{'descr': '<f4', 'fortran_order': False, 'shape': (-6,), }", "'shape'"},
    {"{'descr': '<f4', 'shape': (6,), }", "'fortran_order'"},
    {"{'descr': '<f4', 'fortran_order': False, 'shape': (1,1,1,1,1,1,1,1,6), }", "8 axes"},
    {"{'descr': '<f4', 'fortran_order': False, 'shape': (2000000000, 2000000000, 8), }",
     "too large"},
};

TEST_LOOP(a_bad_array_is_refused_with_its_cause, COUNT_OF(refused)) {
    save_identity("m.tflite", FERRY_FLOAT32, FERRY_SHAPE(1, 2, 3), 0, 0);
    write_npy("x.npy", refused[iteration][0], six, sizeof six);
    ck_assert(strstr(EXPECT("ferry run m.tflite -i x.npy -o out", 1, refused[iteration][1]).err,
                     "x.npy"));
    EXPECT("test ! -e out", 0, "");
}

TEST(an_open_axis_is_resized_even_without_the_batch_axis) {
    save_identity("m.tflite", FERRY_FLOAT32, FERRY_SHAPE(-1, -1, 3), 0, 0);
    write_array("x.npy", FERRY_FLOAT32, FERRY_SHAPE(2, 1, 3), six);
    EXPECT("ferry run m.tflite -i x.npy -o out", 0, "");
    expect_output(FERRY_FLOAT32, FERRY_SHAPE(2, 1, 3), six);
    write_array("x.npy", FERRY_FLOAT32, FERRY_SHAPE(2, 3), six);
    EXPECT("ferry run m.tflite -i x.npy -o out", 0, "");
    expect_output(FERRY_FLOAT32, FERRY_SHAPE(1, 2, 3), six);
}

TEST(raw_bytes_may_come_from_a_pipe_and_look_like_another_format) {
    const uint8_t bytes[12] = {0, 0, 8, 1, 0, 0, 0, 4, 1, 2, 3, 4};
    save_identity("m.tflite", FERRY_UINT8, FERRY_SHAPE(-1, 12), 0, 0);
    test_write_file("x.bin", bytes, sizeof bytes);
    EXPECT("cat x.bin | ferry run m.tflite -i /dev/stdin -o out", 0, "");
    expect_output(FERRY_UINT8, FERRY_SHAPE(1, 12), bytes);
    EXPECT("printf abcde >y.bin; ferry run m.tflite -i y.bin", 1, "it has 5 bytes");
    EXPECT("cat x.bin x.bin >y.bin; ferry run m.tflite -i y.bin --shape 2x12", 0, "uint8 [2, 12]");
}

TEST(idx_bytes_are_pixels_plain_or_gzipped) {
    save_identity("m.tflite", FERRY_FLOAT32, FERRY_SHAPE(1, 2, 3, 1), 0, 0);
    test_write_file("x.idx", "\0\0\x08\2\0\0\0\2\0\0\0\3\3\5\7\x09\x0b\x0d", 18);
    EXPECT("gzip <x.idx >x.gz; ferry run m.tflite -i x.gz --mean 1 --std 2 -o out", 0, "");
    expect_output(FERRY_FLOAT32, FERRY_SHAPE(1, 2, 3, 1), six);
    EXPECT("head -c 20 x.gz >cut.gz; ferry run m.tflite -i cut.gz", 1, "truncated");
    EXPECT("cat x.gz x.gz >long.gz; ferry run m.tflite -i long.gz", 1, "longer than its header");
}

TEST(floats_are_quantised_and_results_dequantised) {
    save_identity("m.tflite", FERRY_INT8, FERRY_SHAPE(1, 4), 0.5F, -3);
    write_array("x.npy", FERRY_FLOAT32, FERRY_SHAPE(1, 4), (float[]){1, -0.8F, 1000, -1000});
    ck_assert(strstr(EXPECT("ferry run m.tflite -i x.npy -o out", 0, "").err,
                     "outside the input's range"));
    expect_output(FERRY_INT8, FERRY_SHAPE(1, 4), (int8_t[]){-1, -5, 127, -128});
    EXPECT("ferry run m.tflite -i out/output_0.npy", 0, "values 1 -1 65 -62.5");
    write_array("x.npy", FERRY_FLOAT32, FERRY_SHAPE(1, 4), (float[]){1, NAN, 0, 0});
    EXPECT("ferry run m.tflite -i x.npy", 1, "NaN");
}

TEST(a_scaling_that_would_not_be_applied_is_refused) {
    save_classifier("m.tflite", FERRY_SHAPE(1, 2), 2);
    write_array("x.npy", FERRY_FLOAT32, FERRY_SHAPE(1, 2), (float[]){0, 255});
    EXPECT("ferry run m.tflite -i x.npy --std 255", 1, "no input gets any");
    EXPECT("ferry train m.tflite -i x.npy --target x.npy --loss mse --std 255", 1,
           "no input gets any");
}

TEST(integers_narrow_only_if_they_fit) {
    save_identity("m.tflite", FERRY_INT32, FERRY_SHAPE(2), 0, 0);
    write_array("x.npy", FERRY_INT64, FERRY_SHAPE(2), (int64_t[]){INT32_MIN, INT32_MAX});
    EXPECT("ferry run m.tflite -i x.npy", 0, "values -2147483648 2147483647");
    write_array("x.npy", FERRY_INT64, FERRY_SHAPE(2), (int64_t[]){0, INT32_MAX + 1LL});
    EXPECT("ferry run m.tflite -i x.npy", 1, "2147483648, which does not fit int32");
}

TEST(every_float16_survives_a_trip_through_float32) {
    enum { COUNT = 0x7c01 }; /* from zero to infinity */
    uint16_t *halves = test_allocate(2 * COUNT), *back = test_allocate(2 * COUNT);
    float *floats = test_allocate(4 * COUNT);
    for (int i = 0; i < COUNT; i++)
        halves[i] = (uint16_t)(i | (i % 2) << 15);
    array narrow = {.type = FERRY_FLOAT16, .data = (uint8_t *)halves};
    array wide = {.type = FERRY_FLOAT32, .data = (uint8_t *)floats};
    ASSERT_OK(convert_array(&(converter){FERRY_FLOAT32}, &narrow, 0, COUNT, floats, &test_error));
    ASSERT_OK(convert_array(&(converter){FERRY_FLOAT16}, &wide, 0, COUNT, back, &test_error));
    ck_assert(floats[1] == -0x1p-24F && floats[0x3c00] == 1 && floats[0x7bff] == -65504);
    ck_assert(memcmp(halves, back, 2 * COUNT) == 0);
}

TEST(inputs_go_by_name_and_then_in_order) {
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t left = ferry_builder_input(b, "left", FERRY_FLOAT32, FERRY_SHAPE(1));
    int32_t right = ferry_builder_input(b, "a=b:0", FERRY_FLOAT32, FERRY_SHAPE(1));
    save_model("m.tflite", b, ferry_builder_apply(b, FERRY_OP_SUB, FERRY_LIST(left, right), NULL));
    write_array("x=5.npy", FERRY_FLOAT32, FERRY_SHAPE(1), &six[4]);
    write_array("2.npy", FERRY_FLOAT32, FERRY_SHAPE(1), &six[1]);
    EXPECT("ferry run m.tflite -i x=5.npy 2.npy", 0, "values 3\n");
    EXPECT("ferry run m.tflite -i x=5.npy -i left=2.npy", 0, "values -3\n");
    EXPECT("ferry run m.tflite -i a=b:0=x=5.npy -i 2.npy", 0, "values -3\n");
    EXPECT("ferry run m.tflite -i 2.npy", 1, "input 1 (\"a=b:0\", float32 [1]) is missing");
    EXPECT("ferry run m.tflite -i top=2.npy", 1, "no input is named \"top\"");
    EXPECT("ferry run m.tflite -i left=2.npy -i left=2.npy", 1, "twice");
    EXPECT("ferry run m.tflite -i 2.npy 2.npy 2.npy", 1, "no input is left");
}

TEST(complex_arrays_are_read_shown_and_saved) {
    save_identity("m.tflite", FERRY_COMPLEX64, FERRY_SHAPE(1), 0, 0);
    write_npy("x.npy", "{'descr': '>c8', 'fortran_order': False, 'shape': (1,), }",
              "\x3f\x80\0\0\xc0\0\0\0", 8);
    EXPECT("ferry run m.tflite -i x.npy", 0, "1-2i");
    EXPECT("ferry run m.tflite -i x.npy -o out", 0, "");
    expect_output(FERRY_COMPLEX64, FERRY_SHAPE(1), (float[]){1, -2});
    save_identity("m.tflite", FERRY_INT32, FERRY_SHAPE(1), 0, 0);
    EXPECT("ferry run m.tflite -i x.npy", 1, "complex64 does not fit");
}
