/* The program's own definition takes the place of the cpu library's. */
#include "cpu/interface/interface.h"
#include "support/graphs.h"

const cpu_interface ferry_cpu_interface = {.version = "0123456789ab"};

TEST(train_refuses_a_cpu_backend_with_another_interface) {
    ferry_model *model = random_graph(1);
    ferry_options options = test_options("train");
    ferry_session *session = NULL;
    ASSERT_FAILS(ferry_session_create(model, &options, &session, &test_error), FERRY_BACKEND_ERROR,
                 "libferry_backend_cpu.so has 0123456789ab; install both from the same build");
    ferry_model_destroy(model);
}
