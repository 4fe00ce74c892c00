/* A backend option that nothing would read is an error. */
#include "support/graphs.h"

#include <stdlib.h>

static ferry_status open_with(const char *backend_options, bool reads_environment) {
    ferry_model *model = small_classifier(1);
    ferry_options options = test_options("cpu");
    options.backend_options = backend_options;
    options.ignore_environment = !reads_environment;
    ferry_session *session = NULL;
    ferry_status status = ferry_session_create(model, &options, &session, &test_error);
    ferry_session_destroy(session);
    ferry_model_destroy(model);
    return status;
}

static const char *const misspelt[][2] = {
    {"cpu.isaa=portable", "no option \"isaa\"; it has: isa, provider"},
    {"cpu.isa=portabel", "use one of: auto, portable"},
    {"cpuu.isa=portable", "there is no backend \"cpuu\""},
    {"cpu.isa=portable;train.isa=portable", "backend train has no option \"isa\""},
    {"isa=portable", "is not like cpu.isa=avx2"},
};

TEST_LOOP(a_misspelt_option_is_refused_with_the_right_ones, sizeof misspelt / sizeof *misspelt) {
    ASSERT_FAILS(open_with(misspelt[iteration][0], false), FERRY_BAD_ARGUMENT,
                 misspelt[iteration][1]);
}

TEST(options_may_have_spaces_and_any_case) {
    ASSERT_OK(open_with(" CPU.ISA = Portable ; cpu.provider=FERRY;", false));
}

TEST(a_backend_that_lists_no_options_takes_any) {
    ASSERT_OK(open_with("example.anything=1", false));
}

/* Other programs' variables may begin in the same way. */
TEST(a_variable_is_refused_only_if_it_is_nearly_an_option) {
    setenv("FERRY_CPU_COUNT_FOR_MY_SCRIPT", "4", 1);
    ASSERT_OK(open_with(NULL, true));
    setenv("FERRY_CPU_PROVDIER", "ferry", 1);
    ASSERT_OK(open_with(NULL, false));
    ASSERT_FAILS(open_with(NULL, true), FERRY_BAD_ARGUMENT, "FERRY_CPU_PROVDIER");
    unsetenv("FERRY_CPU_PROVDIER");
}
