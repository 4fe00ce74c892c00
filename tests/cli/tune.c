#include "cli/shell.h"
#include "support/graphs.h"

#define MOCK "\nlibrary = " FERRY_BUILD_FOLDER "/tests/libmock_plugin.so\n[options]\n"
#define WITH_MOCKS "export FERRY_PLUGIN_PATH=$PWD FERRY_BACKENDS=left,right; "

static void set_up(void) {
    write_text("left.ini", "[backend]\nname = left" MOCK "slow = CONV_2D\ndevice = one;two\n");
    write_text("right.ini", "[backend]\nname = right" MOCK "slow = FULLY_CONNECTED\n");
    ferry_model *model = small_classifier(1);
    ASSERT_OK(ferry_model_save(model, test_path("m.tflite"), &test_error));
    ferry_model_destroy(model);
}

static const char *backend_of(json_t *plan, size_t index) {
    return json_string_value(
        json_object_get(json_array_get(json_object_get(plan, "operators"), index), "backend"));
}

TEST(tune_gives_each_operator_to_the_backend_that_is_fast_at_it) {
    set_up();
    EXPECT(WITH_MOCKS "ferry tune m.tflite --runs 5 | grep chosen", 0, "a split");
    json_t *plan =
        shell_json(WITH_MOCKS "ferry plan m.tflite --json --placement m.tflite.placement");
    ck_assert_str_eq(backend_of(plan, 0), "right");
    ck_assert_str_eq(backend_of(plan, 2), "right");
    ck_assert_str_eq(backend_of(plan, 4), "left");
    json_decref(plan);
    EXPECT(WITH_MOCKS
           "FERRY_LEFT_DEVICE=other FERRY_PLACEMENT=m.tflite.placement ferry plan m.tflite 2>&1",
           0, "made for another device");
}

TEST(tune_spares_the_model_and_finds_a_bad_destination_first) {
    set_up();
    EXPECT("ferry tune m.tflite -o ./m.tflite", 1, "would overwrite the model");
    EXPECT("ferry tune m.tflite -o nowhere/m.placement", 1, "nowhere");
}
