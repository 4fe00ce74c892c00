#include "shell.h"
#include "support/graphs.h"

#define ON_NPU " --backends 'pretend;cpu'"
#define ON_PHONE "FERRY_CACHE=phone FERRY_LOG=info ferry bench --runs 1 --warmup 0" ON_NPU

static void save_layer(const char *name) {
    test_random random = {1};
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(1, 16, 16, 16));
    save_model(name, b, add_conv(b, &random, x, 16, 3));
}

TEST(a_compiled_file_starts_without_compiling_at_each_of_its_shapes) {
    save_layer("model.tflite");
    EXPECT("ferry compile model.tflite --shape 1x20x20x16" ON_NPU, 0,
           "Wrote model.compiled.tflite, with 2 compiled partitions (2 new)");
    outcome got = EXPECT(ON_PHONE " model.compiled.tflite --shape 1x20x20x16", 0, "");
    ck_assert(strstr(got.err, "pretend: loaded") && !strstr(got.err, "pretend: compiled"));
    EXPECT("ferry compile model.compiled.tflite -o model.compiled.tflite --backend-option "
           "pretend.chip=p1" ON_NPU,
           0, "3 compiled partitions (1 new)");
    EXPECT("ferry info model.compiled.tflite", 0, "ferry.compiled/pretend/");
}

TEST(compile_writes_nothing_where_nothing_compiles_and_spares_other_files) {
    save_layer("model.tflite");
    EXPECT("ferry compile model.tflite --backends cpu", 1, "no backend has a compiled form");
    EXPECT("test ! -e model.compiled.tflite", 0, "");
    write_array("x.npy", FERRY_FLOAT32, FERRY_SHAPE(1), &(float){1});
    EXPECT("ferry compile model.tflite -o x.npy" ON_NPU, 1, "an array");
}
