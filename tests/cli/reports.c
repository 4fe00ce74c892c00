#include "shell.h"

TEST(bench_reports_the_contracted_figures) {
    save_classifier("m.tflite", FERRY_SHAPE(1, 4), 3);
    json_t *report =
        shell_json("ferry bench m.tflite --json --runs 7 --warmup 1 --profile --shape 64x4");
    double median, min, p90, load, first;
    json_int_t arena, resident, runs;
    json_t *steps;
    ck_assert(!json_unpack(report, "{sf sf sf sf sf sI sI sI so}", "median_ms", &median, "min_ms",
                           &min, "p90_ms", &p90, "load_ms", &load, "first_run_ms", &first,
                           "arena_bytes", &arena, "peak_rss_bytes", &resident, "runs", &runs,
                           "steps", &steps));
    ck_assert(0 < min && min <= median && median <= p90 && load > 0 && first > 0);
    ck_assert(arena >= 64 * 8 * 4 && resident > arena && runs == 7 && json_array_size(steps) > 0);
    json_decref(report);
    EXPECT("ferry bench m.tflite --runs 2 --warmup 0 --profile", 0, "0 FULLY_CONNECTED");
}

/* The example backend takes the RELU, in its own memory and layout. */
static void save_awkward_names(void) {
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t x =
        ferry_builder_input(b, "a\"b\\\n\033[2J\xff", FERRY_FLOAT32, FERRY_SHAPE(1, 2, 2, 3));
    x = ferry_builder_apply(b, FERRY_OP_TANH, FERRY_LIST(x), NULL);
    save_model("m.tflite", b, ferry_builder_apply(b, FERRY_OP_RELU, FERRY_LIST(x), NULL));
}

TEST(plan_lists_operators_and_permutes) {
    save_awkward_names();
    json_t *plan =
        shell_json("ferry plan m.tflite --json --backends 'cpu;example' --op-backend 1=example");
    const char *type, *backend, *kernel, *reason, *from, *to, *from_layout, *to_layout;
    int index, tensor, bytes, backward, crossings = 0;
    json_t *candidates, *permutes = json_object_get(plan, "permutes");
    ck_assert(!json_unpack(json_array_get(json_object_get(plan, "operators"), 1),
                           "{si ss ss so ss ss}", "index", &index, "type", &type, "backend",
                           &backend, "candidates", &candidates, "kernel", &kernel, "reason",
                           &reason));
    ck_assert(index == 1 && json_array_size(candidates) == 2 && *kernel && *reason);
    ck_assert_str_eq(type, "RELU");
    ck_assert_str_eq(backend, "example");
    for (size_t i = 0; i < json_array_size(permutes); i++) {
        ck_assert(!json_unpack(json_array_get(permutes, i), "{si ss ss ss ss si sb}", "tensor",
                               &tensor, "from", &from, "to", &to, "from_layout", &from_layout,
                               "to_layout", &to_layout, "bytes", &bytes, "backward", &backward));
        crossings += strcmp(from, "cpu") == 0 && strcmp(to, "example") == 0 &&
                     strcmp(to_layout, "NCHW") == 0 && bytes == 48 && !backward;
    }
    ck_assert_int_eq(crossings, 1);
    json_decref(plan);
}

TEST(names_from_a_model_stay_text) {
    save_awkward_names();
    EXPECT("ferry info m.tflite", 0, "\"a\"b\\\\x0a\\x1b[2J\\xff\"");
    EXPECT("ferry plan m.tflite --dot", 0, "label=\"a\\\"b\\\\\\\\x0a\\\\x1b[2J\\\\xff\"");
    ck_assert(!strchr(EXPECT("ferry run m.tflite", 1, "is missing").err, '\033'));
    json_t *info = shell_json("ferry info m.tflite --json");
    const char *name;
    int relus;
    ck_assert(!json_unpack(info, "{s[{ss}] s{si}}", "inputs", "name", &name, "operators", "RELU",
                           &relus));
    ck_assert_str_eq(name, "a\"b\\\n\033[2J?");
    ck_assert_int_eq(relus, 1);
    json_decref(info);
}

TEST(a_name_cannot_split_an_error_across_lines) {
    save_awkward_names();
    const char *message =
        EXPECT("ferry plan m.tflite --shape 1x3x3x3x2", 1, "b\\\\x0a\\x1b[2J").err;
    ck_assert_str_eq(strchr(message, '\n'), "\n");
}

TEST(backends_says_why_one_is_not_available) {
    write_text("plugins.d/gone.ini",
               "[backend]\nname = gone\nlibrary = libgone.so\npriority = 999\n");
    json_t *list = shell_json("FERRY_PLUGIN_PATH=$PWD/plugins.d ferry backends --json");
    int seen = 0;
    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *name, *path, *detail;
        int available;
        ck_assert(!json_unpack(json_array_get(list, i), "{ss sb ss ss}", "name", &name, "available",
                               &available, "path", &path, "detail", &detail));
        seen += strcmp(name, "gone") == 0 && !available && strstr(detail, "libgone.so");
        seen += strcmp(name, "cpu") == 0 && available && strstr(path, "libferry_backend_cpu.so");
    }
    ck_assert_int_eq(seen, 2);
    json_decref(list);
}

TEST(backends_lists_the_devices_and_marks_the_chosen_one) {
    EXPECT("ferry backends", 0, "* pretend.device=0  npu  first pretend NPU");
    EXPECT("ferry backends --backend-option pretend.device=1", 0, "* pretend.device=1");
    EXPECT("ferry backends --json", 0, "\"name\": \"second pretend NPU\"");
}

TEST(a_training_plan_needs_no_data) {
    save_classifier("m.tflite", FERRY_SHAPE(1, 4), 3);
    const char *plan =
        EXPECT("ferry plan m.tflite --train --loss cce --trainable last:1", 0, "backward by").out;
    ck_assert(strstr(plan, "[32, 3]") && strstr(plan, "cpu") && strstr(plan, "train"));
}

TEST(no_library_comes_from_the_working_folder) {
    save_classifier("m.tflite", FERRY_SHAPE(1, 4), 3);
    write_text("libjansson.so.4", "not a library");
    write_text("libopenblas.so.0", "not a library");
    EXPECT("ferry plan m.tflite --train --loss cce", 0, "train");
    const char *complaint = shell("ferry plan m.tflite --backend-option cpu.provider=openblas").err;
    ck_assert_msg(!strstr(complaint, "too short"), "%s", complaint);
}
