#include "support/graphs.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static char warning[2048];

static void keep_warning(void *user, ferry_log_level level, const char *message) {
    (void)user, (void)level;
    snprintf(warning, sizeof warning, "%s", message);
}

static const char *place(ferry_options options) {
    ferry_model *model = small_classifier(1);
    options.log = keep_warning;
    warning[0] = '\0';
    ferry_session *session = open_session(model, &options);
    const char *placement = placement_of(session);
    ferry_session_destroy(session);
    ferry_model_destroy(model);
    return placement;
}

static ferry_options pinned(const char *backends, const char *pins) {
    ferry_options options = test_options(backends);
    options.op_backend = pins;
    return options;
}

static ferry_status try_to_place(ferry_options options) {
    ferry_model *model = small_classifier(1);
    ferry_session *session = NULL;
    ferry_status status = ferry_session_create(model, &options, &session, &test_error);
    ferry_session_destroy(session);
    ferry_model_destroy(model);
    return status;
}

static ferry_options from_environment(void) {
    ferry_options options = test_options(NULL);
    options.ignore_environment = false;
    return options;
}

#define ON_EXAMPLE "example example example cpu cpu cpu"
#define ON_CPU "cpu cpu cpu cpu cpu cpu"

TEST(the_first_backend_that_takes_an_operator_gets_it) {
    ck_assert_str_eq(place(test_options("example;cpu")), ON_EXAMPLE);
    ck_assert_str_eq(place(test_options("cpu;example")), ON_CPU);
    ck_assert_str_eq(place(test_options(" Example , ,CPU;\r\n")), ON_EXAMPLE);
    ck_assert_str_eq(place(test_options("xnnpack")), ON_CPU);
}

TEST(a_report_gives_the_reason_and_the_candidates) {
    ferry_model *model = small_classifier(1);
    ferry_options options = test_options("example;cpu");
    ferry_session *session = open_session(model, &options);
    const ferry_operator_report *const *operators = session_report(session)->operators;
    ck_assert_str_eq(operators[4]->reason, "example has no kernel for it");
    ck_assert(operators[0]->candidate_count == 2 && operators[4]->candidate_count == 1);
    ck_assert(operators[2]->partition == 0 && operators[3]->partition == 1);
    ferry_session_destroy(session);
    ferry_model_destroy(model);
}

TEST(an_index_wins_over_a_type_and_a_pinned_backend_need_not_be_listed) {
    ck_assert_str_eq(place(pinned("cpu", "2=builtin;CONV_2D=example;4-5=builtin")),
                     "example cpu builtin cpu builtin builtin");
    ck_assert_str_eq(place(pinned("cpu", " conv_2d = Example ,\r\n 1 - 1 = EXAMPLE;")), ON_EXAMPLE);
}

TEST(a_stranded_elementwise_operator_joins_its_neighbours_unless_it_is_pinned) {
    ck_assert_str_eq(place(pinned("cpu;example", "CONV_2D=example")), ON_EXAMPLE);
    ck_assert_str_eq(place(pinned("cpu;example", "CONV_2D=example;1=cpu")),
                     "example cpu example cpu cpu cpu");
}

TEST(a_pin_that_cannot_hold_is_an_error) {
    ASSERT_FAILS(try_to_place(pinned("cpu", "SOFTMAX=example")), FERRY_UNSUPPORTED,
                 "operator 5 (SOFTMAX");
    ASSERT_FAILS(try_to_place(pinned("cpu", "6=cpu")), FERRY_BAD_ARGUMENT, "no operator 6");
    ASSERT_FAILS(try_to_place(pinned("cpu", "4-2=cpu")), FERRY_BAD_ARGUMENT, "backwards");
    ASSERT_FAILS(try_to_place(pinned("cpu", "CONV=cpu")), FERRY_BAD_ARGUMENT,
                 "\"CONV\" is neither");
    ASSERT_FAILS(try_to_place(pinned("cpu", "CONV_2D")), FERRY_BAD_ARGUMENT, "write it as");
    ASSERT_FAILS(try_to_place(pinned("cpu", "0=npu")), FERRY_BAD_ARGUMENT, "no backend \"npu\"");
}

TEST(every_operator_that_no_listed_backend_takes_is_named) {
    ASSERT_FAILS(try_to_place(test_options("example")), FERRY_UNSUPPORTED, "operator 3 (RESHAPE");
    ck_assert_ptr_nonnull(strstr(test_error.message, "operator 5 (SOFTMAX"));
}

TEST(a_call_wins_over_ferry_s_variable_which_wins_over_onert_s) {
    setenv("BACKENDS", "trix;example;ruy", 1);
    ck_assert_str_eq(place(from_environment()), ON_EXAMPLE);
    setenv("FERRY_BACKENDS", "cpu", 1);
    ck_assert_str_eq(place(from_environment()), ON_CPU);
    setenv("FERRY_BACKENDS", "trix;cpu", 1);
    ASSERT_FAILS(try_to_place(from_environment()), FERRY_BAD_ARGUMENT, "no backend \"trix\"");
    ferry_options options = from_environment();
    options.backends = "example;cpu";
    ck_assert_str_eq(place(options), ON_EXAMPLE);
}

TEST(onert_s_pins_keep_their_order_of_strength) {
    setenv("OP_BACKEND_ALLOPS", "builtin", 1);
    setenv("OP_BACKEND_Conv2D", "example", 1);
    setenv("OP_BACKEND_Softmax", "", 1);
    setenv("OP_BACKEND_MAP", "2=cpu;4=cpu", 1);
    ck_assert_str_eq(place(from_environment()), "example builtin cpu builtin cpu builtin");
    setenv("FERRY_BACKENDS", "cpu", 1);
    setenv("FERRY_OP_BACKEND", "5=cpu", 1);
    ck_assert_str_eq(place(from_environment()), ON_CPU);
}

TEST(bad_variables_name_themselves) {
    setenv("NUM_THREADS", "two", 1);
    ferry_options options = from_environment();
    options.threads = 0;
    ASSERT_FAILS(try_to_place(options), FERRY_BAD_ARGUMENT, "NUM_THREADS is \"two\"");
    setenv("FERRY_THREADS", "1000", 1);
    ASSERT_FAILS(try_to_place(options), FERRY_BAD_ARGUMENT, "FERRY_THREADS is 1000");
    setenv("FERRY_LOG", "loud", 1);
    ASSERT_FAILS(try_to_place(options), FERRY_BAD_ARGUMENT, "FERRY_LOG is \"loud\"");
}

static ferry_options with_placement_file(uint64_t fingerprint_offset, const char *rest) {
    ferry_model *model = small_classifier(1);
    char text[400];
    snprintf(text, sizeof text, "[model]\r\nfingerprint = %016" PRIx64 "\r\n%s",
             ferry_model_fingerprint(model) + fingerprint_offset, rest);
    ferry_model_destroy(model);
    ferry_options options = test_options("cpu");
    options.placement_file = test_write_file("model.placement", text, strlen(text));
    return options;
}

TEST(a_placement_file_holds_where_it_can_and_yields_to_pins) {
    ferry_options options = with_placement_file(0, "[devices]\nexample = an imaginary accelerator\n"
                                                   "[operators]\n0-5 = example\n");
    ck_assert_str_eq(place(options), ON_EXAMPLE);
    options.op_backend = "RELU=cpu";
    ck_assert_str_eq(place(options), "example cpu example cpu cpu cpu");
}

TEST(a_placement_file_for_another_model_or_device_is_ignored_with_a_warning) {
    ck_assert_str_eq(place(with_placement_file(1, "[operators]\n0-99 = example\n")), ON_CPU);
    ck_assert_ptr_nonnull(strstr(warning, "another model"));
    ck_assert_str_eq(
        place(with_placement_file(0, "[operators]\n0 = example\n[devices]\nexample = a GPU\n")),
        ON_CPU);
    ck_assert_ptr_nonnull(strstr(warning, "another device"));
    ASSERT_FAILS(try_to_place(with_placement_file(0, "[operators]\nfirst = cpu\n")),
                 FERRY_BAD_ARGUMENT, "\"first\"");
}
