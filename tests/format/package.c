#include "format/files.h"

#include <stdio.h>
#include <unistd.h>

#if FERRY_HAS_JANSSON && FERRY_HAS_LIBZIP
#define MODELS "\"models\": [\"first.tflite\", \"./sub/second.circle\"]"
#define PORTS MODELS ", \"pkg-inputs\": [\"1:0:0\"], \"pkg-outputs\": [\"0:0:0\"], "
#define LINK(from, to) "\"model-connect\": [{\"from\": \"" from "\", \"to\": [\"" to "\"]}]"

static const float input[] = {1, -2};

/* Takes int8 [1, 2] in halves if it is quantised, and otherwise float [2]; multiplies by `factor`.
 */
static file_piece scaling(float factor, bool is_quantized, bool as_circle) {
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t x = ferry_builder_input(b, "x", is_quantized ? FERRY_INT8 : FERRY_FLOAT32,
                                    is_quantized ? FERRY_SHAPE(1, 2) : FERRY_SHAPE(2));
    if (is_quantized) {
        ferry_builder_quantize(b, x, (ferry_quantization){1, 0, &(float){0.5F}});
        x = ferry_builder_apply(b, FERRY_OP_DEQUANTIZE, FERRY_LIST(x), NULL);
    }
    int32_t k = ferry_builder_constant(b, "k", FERRY_FLOAT32, FERRY_SCALAR, &factor);
    ferry_model *model =
        finish_model(b, ferry_builder_apply(b, FERRY_OP_MUL, FERRY_LIST(x, k), NULL));
    file_piece bytes = saved_bytes(model, as_circle);
    ferry_model_destroy(model);
    return bytes;
}

static ferry_status open_package(const char *manifest, const char *config, file_piece first,
                                 bool as_zip, ferry_model **model) {
    const zip_entry entries[] = {{"net/metadata/MANIFEST", text_piece(manifest)},
                                 {"net/metadata/a.cfg", text_piece(config)},
                                 {"net/first.tflite", first},
                                 {"net/sub/second.circle", scaling(1.1F, false, true)},
                                 {"outside.tflite", first},
                                 {0}};
    for (const zip_entry *entry = entries; !as_zip && entry->name; entry++)
        test_write_file(entry->name, entry->content.data, entry->content.bytes);
    file_piece zip = as_zip ? zipped(entries) : (file_piece){0};
    return ferry_model_open(as_zip ? test_write_file("net.zip", zip.data, zip.bytes)
                                   : test_path("net"),
                            NULL, model, &test_error);
}

static void expect_result(ferry_model *model, float first, float second) {
    ASSERT_CLOSE(run_once(model, input), ((float[]){first, second}), 2, 1e-6);
    ferry_model_destroy(model);
}

TEST_LOOP(without_connections_the_first_model_runs_with_the_packages_settings, 2) {
    ferry_model *model = NULL;
    ASSERT_OK(open_package(
        "\xEF\xBB\xBF{\"major-version\": \"1\",\r\n\"configs\": [\"a.cfg\"], " MODELS "}",
        "\xEF\xBB\xBF# a note\r\n\r\n  BACKENDS = acl_cl;cpu # why\r\nNUM_THREADS=2",
        scaling(3, false, false), iteration, &model));
    ck_assert_str_eq(ferry_model_describe(model)->format, "nnpackage");
    ck_assert_int_eq(model->setting_count, 2);
    ck_assert_str_eq(model->settings[0].key, "BACKENDS");
    ck_assert_str_eq(model->settings[0].value, "acl_cl;cpu");
    expect_result(model, 3, -6);
}

TEST(a_manifest_may_have_comments_and_trailing_commas) {
    ferry_model *model = NULL;
    ASSERT_OK(open_package("// it's \"one\r\n{\"note\": \"\\\" /* ,] \\\\\", /**//* , */\n"
                           "\"models\": [\"sub//second.circle\", // last\n], } // end",
                           "", scaling(3, false, false), false, &model));
    expect_result(model, 1.1F, -2.2F);
}

TEST(a_manifest_may_have_null_lists_repeated_keys_and_words_after_it) {
    ferry_model *model = NULL;
    ASSERT_OK(open_package("{\"configs\": null, \"models\": [\"absent.tflite\"], " MODELS "} end",
                           "", scaling(3, false, false), false, &model));
    expect_result(model, 3, -6);
}

static void count_skips(void *user, ferry_log_level level, const char *message) {
    *(int *)user += level == FERRY_LOG_WARN && strstr(message, "package's");
}

TEST(a_packages_stray_lines_missing_configs_and_pins_to_missing_backends_are_skipped) {
    ferry_model *model = NULL;
    ASSERT_OK(open_package("{\"configs\": [\"a.cfg\", \"absent.cfg\"], " MODELS "}",
                           "[net]\nOP_BACKEND_ALLOPS=builtin\nOP_BACKEND_MAP=0=trix\n"
                           "OP_BACKEND_BinaryArithmetic=trix\nOP_BACKEND_ALLOPS",
                           scaling(3, false, false), false, &model));
    int skips = 0;
    ferry_options options = test_options("cpu");
    options.log = count_skips;
    options.log_user = &skips;
    options.log_level = FERRY_LOG_WARN;
    ferry_session *session = open_session(model, &options);
    ck_assert_int_eq(skips, 5);
    ck_assert_str_eq(session_report(session)->operators[0]->backend, "builtin");
    ferry_session_destroy(session);
    options.op_backend = "0=trix";
    ASSERT_FAILS(ferry_session_create(model, &options, &session, &test_error), FERRY_BAD_ARGUMENT,
                 "trix");
    expect_result(model, 3, -6);
}

TEST_LOOP(connected_models_run_as_one_and_can_be_saved, 2) {
    ferry_model *model = NULL;
    ASSERT_OK(open_package("{" PORTS LINK("1:0:0", "0:0:0") "}", "", scaling(3, false, false),
                           iteration, &model));
    expect_result(open_bytes(saved_bytes(model, false)), 3.3F, -6.6F);
    expect_result(model, 3.3F, -6.6F);
}

TEST(a_connection_reshapes_and_quantises) {
    ferry_model *model = NULL;
    ASSERT_OK(open_package("{" PORTS LINK("1:0:0", "0:0:0") "}", "", scaling(3, true, false), false,
                           &model));
    expect_result(model, 3, -6);
}

TEST(a_connected_model_keeps_its_control_flow) {
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(2));
    int32_t no = ferry_builder_constant(b, "no", FERRY_BOOL, FERRY_SCALAR, &(bool){false});
    int32_t y = ferry_builder_tensor(b, ferry_builder_get(b, x));
    ferry_builder_operator(b, &(ferry_operator){.size = sizeof(ferry_operator),
                                                .type = FERRY_OP_IF,
                                                .inputs = (int32_t[]){no, x},
                                                .input_count = 2,
                                                .outputs = &y,
                                                .output_count = 1,
                                                .params.subgraphs = {2, 1}});
    ferry_builder_output(b, y);
    for (int body = 0; body < 2; body++) {
        ferry_builder_add_subgraph(b, "body");
        x = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(2));
        ferry_builder_output(
            b, ferry_builder_apply(b, body ? FERRY_OP_ABS : FERRY_OP_NEG, FERRY_LIST(x), NULL));
    }
    ferry_model *model = finish_model(b, FERRY_NO_TENSOR);
    file_piece branching = saved_bytes(model, false);
    ferry_model_destroy(model);
    ASSERT_OK(open_package("{" PORTS LINK("1:0:0", "0:0:0") "}", "", branching, true, &model));
    expect_result(model, -1.1F, 2.2F);
}

TEST_LOOP(a_bad_package_is_refused_with_its_cause, 2) {
    const char *const cases[][2] = {
        {"{\"models\": [\"../outside.tflite\"]}", "leaves the package"},
        {"{\"models\": [\"sub\\\\..\\\\..\\\\outside.tflite\"]}", "leaves the package"},
        {"{\"models\": [\"/first.tflite\"]}", "leaves the package"},
        {"{\"configs\": [\"../../outside.tflite\"], " MODELS "}", "leaves the package"},
        {"{\"models\": [\"absent.tflite\"]}", "absent.tflite"},
        {"{\"models\": [\"metadata/MANIFEST\"], \"more\": \"words\"}", "not a tflite"},
        {"{\"models\": \"first.tflite\"}", "must be a list"},
        {"{\"models\": [1]}", "must list strings"},
        {"{}", "no \"models\""},
        {"{\n" MODELS ",,}", "line 2"},
        {"/* a\n */ {\"models\": [,]}", "line 2"},
        {"{" MODELS " /* open }", "not valid JSON"},
        {"{\"major-version\": 2, " MODELS "}", "major-version"},
        {"{\"model-types\": [\"tvn\"], " MODELS "}", "\"tvn\""},
        {"{" PORTS LINK("1:0", "0:0:0") "}", "model:subgraph:position"},
        {"{" PORTS LINK("1:0:1", "0:0:0") "}", "no output 1:0:1"},
        {"{" PORTS LINK("1:0:0", "2:0:0") "}", "no input 2:0:0"},
        {"{" PORTS LINK("0:0:0", "0:0:0") "}", "cycle"},
        {"{" PORTS LINK("0:0:0", "1:0:0") "}", "0:0:0 is in neither"},
        {"{" MODELS ", \"pkg-inputs\": [\"0:0:0\", \"1:0:0\"], \"pkg-outputs\": [\"0:0:0\"], " LINK(
             "0:0:0", "1:0:0") "}",
         "fed twice"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        ferry_model *model = NULL;
        ck_assert_int_ne(
            open_package(cases[i][0], "BACKENDS cpu", scaling(3, false, false), iteration, &model),
            FERRY_OK);
        ck_assert_msg(strstr(test_error.message, cases[i][1]), "%s", test_error.message);
    }
}

TEST(a_link_cannot_leave_the_package) {
    ferry_model *model = NULL;
    test_write_file("net/other", "", 0);
    ck_assert_int_eq(symlink("../outside.tflite", test_path("net/link.tflite")), 0);
    ASSERT_FAILS(open_package("{\"models\": [\"link.tflite\"]}", "", scaling(3, false, false),
                              false, &model),
                 FERRY_BAD_MODEL, "leaves the package");
    ASSERT_FAILS(ferry_model_open(test_path("net/sub"), NULL, &model, &test_error), FERRY_BAD_MODEL,
                 "without metadata/MANIFEST");
}

TEST(the_limit_on_unpacking_holds_for_the_models_together) {
    file_piece zip = zipped(
        (zip_entry[]){{"metadata/MANIFEST", text_piece("{" PORTS LINK("1:0:0", "0:0:0") "}")},
                      {"first.tflite", scaling(3, false, false)},
                      {"sub/second.circle", scaling(3, false, true)},
                      {0}});
    /* Each model's entry in the directory now claims over 2 GiB. */
    uint8_t *entry = (uint8_t *)zip.data + zip.bytes - 22;
    for (int found = 0; found < 2; entry--)
        if (memcmp(entry, "PK\1\2", 4) == 0) {
            entry[27] = 0x80;
            found++;
        }
    ASSERT_FAILS(try_bytes(zip), FERRY_OVER_LIMIT, "its models unpack past the limit");
}

TEST(a_damaged_or_oversized_zip_is_refused) {
    const char *manifest = "{\"models\": [\"m\"]}";
    file_piece zip = zipped((zip_entry[]){
        {"metadata/MANIFEST", text_piece(manifest)}, {"m", scaling(3, false, false)}, {0}});
    expect_result(open_bytes(zip), 3, -6);
    ASSERT_FAILS(try_bytes((file_piece){zip.data, zip.bytes / 2}), FERRY_BAD_MODEL, "truncated");

    /* The model's entry in the directory, just in front of the 22 bytes that end a zip. */
    uint8_t *entry = (uint8_t *)zip.data + zip.bytes - 22;
    while (memcmp(entry, "PK\1\2", 4) != 0)
        entry--;
    entry[16] ^= 1;
    ASSERT_FAILS(try_bytes(zip), FERRY_BAD_MODEL, "CRC");
    entry[27] = 0x70;
    ASSERT_FAILS(try_bytes(zip), FERRY_BAD_MODEL, "more than the zip can hold");

    zip = zipped((zip_entry[]){{"metadata/MANIFEST", {test_allocate(2 << 20), 2 << 20}}, {0}});
    ASSERT_FAILS(try_bytes(zip), FERRY_OVER_LIMIT, "past the limit");
    ASSERT_FAILS(try_bytes(zipped((zip_entry[]){{"config.json", text_piece("{}")}, {0}})),
                 FERRY_BAD_MODEL, "not an nnpackage");
}
#endif
