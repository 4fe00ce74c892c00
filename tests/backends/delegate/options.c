/* The words follow TensorFlow Lite's structs, as on a little-endian machine. */
#include "interface/options.h"
#include "support/test.h"

TEST(options_have_tensorflow_lites_layouts) {
    static const struct {
        ferry_operator_type type;
        int version;
        int32_t words[9];
    } cases[] = {{FERRY_OP_CONV_2D, 1, {2, 2, 3, 3, 4, 5, 1}},
                 {FERRY_OP_DEPTHWISE_CONV_2D, 2, {2, 2, 3, 2, 3, 4, 5}},
                 {FERRY_OP_MAX_POOL_2D, 1, {2, 2, 3, 6, 7, 3}},
                 {FERRY_OP_FULLY_CONNECTED, 6, {3, 0, 1, 1}},
                 {FERRY_OP_RESIZE_BILINEAR, 3, {0x100}},
                 {FERRY_OP_MIRROR_PAD, 1, {2}},
                 {FERRY_OP_RESHAPE, 1, {1, 2, 2, 8, 0, 0, 0, 0, 4}}};
    const ferry_tensor input = {.shape = {4, {1, 2, 2, 4}}}, output = {.shape = {4, {1, 2, 2, 8}}};
    const ferry_tensor *const tensors[] = {&input, &output};
    ferry_operator op = {.input_count = 2,
                         .inputs = (int32_t[]){0, 0},
                         .output_count = 1,
                         .outputs = (int32_t[]){1},
                         .params = {.padding = FERRY_PADDING_VALID,
                                    .stride_w = 2,
                                    .stride_h = 3,
                                    .activation = FERRY_ACTIVATION_RELU6,
                                    .dilation_w = 4,
                                    .dilation_h = 5,
                                    .filter_w = 6,
                                    .filter_h = 7,
                                    .mode = 1,
                                    .keep_dims = true,
                                    .half_pixel_centers = true}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        int32_t words[TFLITE_OPTION_BYTES / sizeof(int32_t)] = {0};
        op.type = cases[i].type;
        ck_assert(tflite_write_options(&op, tensors, words));
        ck_assert_msg(!memcmp(words, cases[i].words, sizeof cases[i].words), "case %zu", i);
        ck_assert_int_eq(tflite_version_of(&op, tensors), cases[i].version);
    }
}
