#include "builtin/builtin.h"
#include "plugin/backend.h"
#include "support/graphs.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define MOCK FERRY_BUILD_FOLDER "/tests/libmock_plugin.so"
#define MANIFEST "[backend]\nname = mock\nlibrary = " MOCK "\n"

static char warning[2048];
static char detail[2048];

static void keep_warning(void *user, ferry_log_level level, const char *message) {
    (void)user, (void)level;
    snprintf(warning, sizeof warning, "%s", message);
}

static void keep_detail(void *user, const ferry_backend_report *report) {
    (void)user;
    if (strcmp(report->name, "mock") == 0)
        snprintf(detail, sizeof detail, "%s: %s", report->available ? "available" : "missing",
                 report->detail);
}

static ferry_options with_manifest(const char *text) {
    test_write_file("plugins.d/mock.ini", text, strlen(text));
    ferry_options options = test_options("mock;cpu");
    options.plugin_path = test_path("plugins.d");
    options.log = keep_warning;
    return options;
}

static void expect_runs_on(const ferry_options *options, const char *name) {
    ferry_model *model = small_classifier(1);
    ferry_session *session = open_session(model, options);
    ck_assert_str_eq(session_report(session)->operators[0]->backend, name);
    ferry_session_destroy(session);
    expect_reference_results(model, options, 1, 1e-5);
    ferry_model_destroy(model);
}

static void expect_words(const char *text, const char *words) {
    ck_assert_msg(strstr(text, words), "\"%s\" lacks \"%s\"", text, words);
}

TEST_LOOP(a_backend_that_does_not_load_is_explained_and_skipped, 8) {
    static const struct {
        const char *manifest, *tables, *cause;
    } cases[] = {
        {"[backend]\nname = mock\nlibrary = absent.so\n", "", "absent.so"},
        {"[backend]\nname = mock\nlibrary = " FERRY_BUILD_FOLDER "/lib/libferry.so\n", "",
         "ferry_backend_entry"},
        {"[backend]\nname = mock\n", "", "library"},
        {MANIFEST "priority = high\n", "", "high"},
        {"[backend]\rname = mock\r", "", "CR alone"},
        {MANIFEST, "future", "ABI version 2"},
        {MANIFEST, "hole", "generator->generate"},
        {MANIFEST "[options]\nfault = device\n", "", "unplugged"},
    };
    setenv("MOCK_TABLES", cases[iteration].tables, 1);
    ferry_options options = with_manifest(cases[iteration].manifest);
    ASSERT_OK(ferry_list_backends(&options, keep_detail, NULL, &test_error));
    expect_words(detail, "missing: ");
    expect_words(detail, cases[iteration].cause);
    expect_runs_on(&options, "cpu");
    expect_words(warning, cases[iteration].cause);
}

TEST_LOOP(an_old_plugins_custom_operator_meets_no_later_type, 2) {
    setenv("MOCK_TABLES", "old", 1);
    ferry_options options = with_manifest(MANIFEST);
    options.backends = "mock;cpu";
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t x =
        ferry_builder_input(b, "x", iteration ? FERRY_COMPLEX64 : FERRY_FLOAT32, FERRY_SHAPE(2));
    int32_t y = ferry_builder_tensor(b, &(ferry_tensor){.size = sizeof(ferry_tensor), .name = "y"});
    ferry_builder_operator(b, &(ferry_operator){.size = sizeof(ferry_operator),
                                                .type = FERRY_OP_CUSTOM,
                                                .custom_name = "Idle",
                                                .inputs = &x,
                                                .input_count = 1,
                                                .outputs = &y,
                                                .output_count = 1});
    ferry_model *model = finish_model(b, y);
    ferry_session *session = NULL;
    ferry_status status = ferry_session_create(model, &options, &session, &test_error);
    if (status == FERRY_OK)
        status = ferry_session_prepare(session, &test_error);
    ferry_session_destroy(session);
    ferry_model_destroy(model);
    if (iteration)
        ASSERT_FAILS(status, FERRY_UNSUPPORTED,
                     "mock, which defines it, was built for an earlier ABI");
    else
        ASSERT_OK(status);
}

TEST(a_step_that_asks_for_no_scratch_memory_still_gets_an_address) {
    ferry_options options = with_manifest(MANIFEST);
    options.backend_options = "mock.slow=SOFTMAX";
    expect_runs_on(&options, "mock");
}

TEST_LOOP(a_backend_that_fails_to_prepare_is_replaced_by_the_next, 5) {
    static const char *const cases[][2] = {{"mock.fault=generate", "does not build"},
                                           {"mock.fault=bind", "the driver said no"},
                                           {"mock.fault=lazy", "no step computes it"},
                                           {"mock.fault=stray", "does not exist"},
                                           {"mock.fault=early", "before any step writes it"}};
    ferry_options options = with_manifest(MANIFEST);
    options.backend_options = cases[iteration][0];
    expect_runs_on(&options, "cpu");
    expect_words(warning, cases[iteration][1]);

    ferry_model *model = small_classifier(1);
    ferry_session *session = NULL;
    options.op_backend = "0=mock";
    ASSERT_FAILS(ferry_session_create(model, &options, &session, &test_error), FERRY_BACKEND_ERROR,
                 cases[iteration][1]);
    ferry_model_destroy(model);
}

TEST(a_manifest_is_read_as_people_type_it) {
    ck_assert_int_eq(symlink(MOCK, test_path("lib mock.so")), 0);
    ferry_options options = with_manifest(
        "\xEF\xBB\xBF# a vendor's\r\n\r\n[ Backend ]\r\n  Name : Mock "
        "\r\n\tlibrary=\"../lib mock.so\" ; relative\r\n"
        "PRIORITY = 99 # high\r\naliases\xC2\xA0= npu; Other\r\n[OPTIONS]\r\nDevice = first");
    ASSERT_OK(ferry_list_backends(&options, keep_detail, NULL, &test_error));
    ck_assert_str_eq(detail, "available: first");
    options.backends = "OTHER";
    expect_runs_on(&options, "mock");
    options.backends = NULL;
    expect_runs_on(&options, "mock");
}

TEST(a_backend_with_a_priority_below_zero_is_opened_only_when_named) {
    ferry_options options = with_manifest("[backend]\nlibrary = absent.so\npriority = -1\n");
    options.backends = NULL;
    ferry_model *model = small_classifier(1);
    ferry_session_destroy(open_session(model, &options));
    ck_assert_str_eq(warning, "");
    options.backends = "mock;cpu";
    ferry_session_destroy(open_session(model, &options));
    expect_words(warning, "absent.so");
    ferry_model_destroy(model);
}

TEST(an_alias_in_a_broken_manifest_is_refused_with_the_manifest_s_fault) {
    ferry_options options = with_manifest(MANIFEST "priority = high\naliases = npu\n");
    ferry_model *model = small_classifier(1);
    ferry_session *session = NULL;
    options.backends = "npu";
    ASSERT_FAILS(ferry_session_create(model, &options, &session, &test_error), FERRY_BAD_ARGUMENT,
                 "mock.ini, line 4");
    ferry_model_destroy(model);
}

TEST(an_option_comes_from_the_app_then_a_variable_then_the_manifest) {
    ferry_options options = with_manifest(MANIFEST "[options]\ndevice = manifest\n");
    options.ignore_environment = false;
    setenv("FERRY_MOCK_DEVICE", " variable ", 1);
    ASSERT_OK(ferry_list_backends(&options, keep_detail, NULL, &test_error));
    ck_assert_str_eq(detail, "available: variable");
    options.backend_options = "mock.device=app";
    ASSERT_OK(ferry_list_backends(&options, keep_detail, NULL, &test_error));
    ck_assert_str_eq(detail, "available: app");
}

TEST(an_option_that_is_read_again_takes_no_more_memory) {
    ferry_options options = with_manifest(MANIFEST "[options]\ndevice = first\n");
    backend_set set;
    ASSERT_OK(backend_set_open(&set, &builtin_backend, &options, NULL, &test_error));
    const ferry_host *host = &set.builtin->host;
    const char *value = host->option(host, "mock.device");
    ck_assert_str_eq(value, "first");
    ck_assert_ptr_eq(host->option(host, "mock.device"), value);
    backend_set_close(&set);
}

TEST(an_app_registers_a_plugin_by_path_alone) {
    expect_runs_on(&FERRY_OPTIONS(.plugin_files = MOCK, .ignore_environment = true), "mock");
}

TEST(the_working_folder_is_never_searched) {
    ferry_options options = with_manifest(MANIFEST);
    ck_assert_int_eq(chdir(options.plugin_path), 0);
    options.plugin_path = "::";
    ASSERT_OK(ferry_list_backends(&options, keep_detail, NULL, &test_error));
    ck_assert_str_eq(detail, "");
}
