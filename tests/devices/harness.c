#include "harness.h"

#include <poll.h>
#include <unistd.h>

enum { DEADLOCK_MILLISECONDS = 20 * 1000 };

ferry_model *two_branches(void) {
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(COUNT));
    int32_t left = add_unary(b, FERRY_OP_NEG, x);
    int32_t right = add_unary(b, FERRY_OP_ABS, x);
    return finish_model(b, add_binary(b, FERRY_OP_ADD, left, right));
}

ferry_options pretend_options(pretend_pair *pair, const char *pins) {
    ferry_options options = FERRY_OPTIONS(.backends = "a;b;cpu", .op_backend = pins, .threads = 2,
                                          .ignore_environment = true);
    pretend_link(pair, &options);
    return options;
}

ferry_session *open_branches(const ferry_options *options) {
    ferry_model *model = two_branches();
    ferry_session *session = open_session(model, options);
    ferry_model_destroy(model);
    return session;
}

float *ramp(int middle) {
    float *x = test_allocate(BYTES);
    for (int i = 0; i < COUNT; i++)
        x[i] = (float)(i - middle);
    return x;
}

void expect_branches(const float *y, int middle) {
    ck_assert_ptr_nonnull(y);
    for (int i = 0; i < COUNT; i++)
        ck_assert_float_eq(y[i], i < middle ? 2.0F * (float)(middle - i) : 0);
}

bool await_count(const atomic_int *counter, int value) {
    for (int i = 0; i < DEADLOCK_MILLISECONDS && *counter < value; i++)
        usleep(1000);
    return *counter >= value;
}

bool is_signalled(int fence) {
    return poll(&(struct pollfd){fence, POLLIN}, 1, 0) == 1;
}

void await_signal(int fence) {
    ck_assert_int_eq(poll(&(struct pollfd){fence, POLLIN}, 1, DEADLOCK_MILLISECONDS), 1);
}
