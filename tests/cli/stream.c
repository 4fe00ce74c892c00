/* ferry run --stream. */
#include "shell.h"

/* The sum of all the frames so far, in a variable that starts at (100, 200). */
static void save_running_sum(void) {
    ferry_builder *b = ferry_builder_create(NULL);
    ferry_shape shape = FERRY_SHAPE(1, 2);
    ferry_tensor like = {.size = sizeof like, .name = "", .type = FERRY_RESOURCE};
    ferry_builder_add_subgraph(b, "");
    int32_t ids[2];
    for (int32_t graph = 1; graph >= 0; graph--) {
        ferry_builder_select_subgraph(b, graph);
        ferry_operator op = {sizeof op, FERRY_OP_CALL_ONCE, .params.subgraphs = {1}};
        if (graph == 0)
            ferry_builder_operator(b, &op);
        ids[0] = ferry_builder_tensor(b, &like);
        op = (ferry_operator){sizeof op, FERRY_OP_VAR_HANDLE, .output_count = 1, .outputs = ids};
        ferry_builder_operator(b, &op);
        if (graph == 1) {
            ids[1] = ferry_builder_constant(b, "", FERRY_FLOAT32, shape, (float[]){100, 200});
        } else {
            int32_t old = ferry_builder_tensor(b, &(ferry_tensor){sizeof like, "", .shape = shape});
            op = (ferry_operator){sizeof op, FERRY_OP_READ_VARIABLE, 0, 1, 1, 0, ids, &old};
            ferry_builder_operator(b, &op);
            int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, shape);
            ids[1] = ferry_builder_apply(b, FERRY_OP_ADD, FERRY_LIST(old, x), NULL);
        }
        op = (ferry_operator){sizeof op, FERRY_OP_ASSIGN_VARIABLE, .input_count = 2, .inputs = ids};
        ferry_builder_operator(b, &op);
    }
    save_model("sum.tflite", b, ids[1]);
}

TEST(a_stream_keeps_its_state_and_stacks_its_results) {
    static const float frames[] = {1, 2, 3, 4, 5, 6}, sums[] = {101, 202, 104, 206, 109, 212};
    save_running_sum();
    write_array("whole.npy", FERRY_FLOAT32, FERRY_SHAPE(3, 1, 2), frames);
    write_array("short.npy", FERRY_FLOAT32, FERRY_SHAPE(3, 2), frames);
    EXPECT("ferry run sum.tflite --stream -i whole.npy -o out", 0, "");
    expect_output(FERRY_FLOAT32, FERRY_SHAPE(3, 1, 2), sums);
    EXPECT("tail -c 24 whole.npy > raw; rm -r out; ferry run sum.tflite --stream -i raw -o out", 0,
           "");
    expect_output(FERRY_FLOAT32, FERRY_SHAPE(3, 1, 2), sums);
    EXPECT("ferry run sum.tflite --stream -i short.npy", 0, "101 202 104 206 109 212");
    EXPECT("ferry plan sum.tflite", 0, "READ_VARIABLE");
}

TEST(a_stream_needs_whole_frames_and_as_many_for_each_input) {
    static const float values[6];
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(1, 2));
    int32_t y = ferry_builder_input(b, "y", FERRY_FLOAT32, FERRY_SHAPE(1, 2));
    save_model("m.tflite", b, ferry_builder_apply(b, FERRY_OP_ADD, FERRY_LIST(x, y), NULL));
    write_array("three.npy", FERRY_FLOAT32, FERRY_SHAPE(3, 1, 2), values);
    write_array("two.npy", FERRY_FLOAT32, FERRY_SHAPE(2, 1, 2), values);
    write_array("none.npy", FERRY_FLOAT32, FERRY_SHAPE(0, 1, 2), values);
    write_text("raw", "123456789");
    EXPECT("ferry run m.tflite --stream -i three.npy -i two.npy", 1, "an earlier input has 3");
    EXPECT("ferry run m.tflite --stream -i none.npy -i none.npy", 1, "it has 0 frames");
    EXPECT("ferry run m.tflite --stream -i raw -i raw", 1, "not whole frames");
}
