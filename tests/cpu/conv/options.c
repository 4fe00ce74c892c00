/* The options cpu.provider and cpu.isa. */
#include "layers.h"

static ferry_model *one_convolution(void) {
    net n = net_begin(0);
    int32_t x = net_input(&n, FERRY_SHAPE(1, 20, 20, 8));
    return finish_model(n.builder, net_conv(&n, x, 24, 3, 2, FERRY_ACTIVATION_RELU));
}

TEST_LOOP(a_provider_that_is_asked_for_is_used, 3) {
    static const struct {
        bool present;
        const char *option, *kernel;
    } cases[] = {
        {true, "cpu.provider=Ferry", "conv_direct"},
        {TEST_ONEDNN, "cpu.provider=oneDNN", "onednn_convolution"},
        {TEST_OPENBLAS, "cpu.provider=openblas", "openblas_sgemm"},
    };
    SKIP_UNLESS(cases[iteration].present, "its library is not installed");
    ferry_model *model = one_convolution();
    ferry_options options = test_options("cpu");
    options.backend_options = cases[iteration].option;
    options.threads = 2;
    ferry_session *session = open_session(model, &options);
    ck_assert_str_eq(session_report(session)->operators[0]->kernel, cases[iteration].kernel);
    ferry_session_destroy(session);
    expect_reference_results(model, &options, 1, 1e-5);
    ferry_model_destroy(model);
}

TEST(a_provider_that_cannot_be_loaded_is_named) {
    ferry_model *model = one_convolution();
    ferry_options options = test_options("cpu");
    options.backend_options = "cpu.provider=openblas;cpu.openblas=libmissing.so";
    ferry_session *session = NULL;
    ASSERT_FAILS(ferry_session_create(model, &options, &session, &test_error), FERRY_BACKEND_ERROR,
                 "libmissing.so");
    ferry_model_destroy(model);
}
