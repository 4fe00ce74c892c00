#include "support/graphs.h"

#include <stdio.h>

static ferry_shape shape_of(const ferry_builder *builder, int32_t tensor) {
    return ferry_builder_get(builder, tensor)->shape;
}

int32_t add_conv(ferry_builder *builder, test_random *random, int32_t input, int32_t channels,
                 int32_t window) {
    int32_t depth = shape_of(builder, input).dims[3];
    int32_t filter =
        random_constant(builder, random, "filter", FERRY_SHAPE(channels, window, window, depth),
                        1.0F / (float)window);
    int32_t bias = random_constant(builder, random, "bias", FERRY_SHAPE(channels), 0.1F);
    return ferry_builder_apply(builder, FERRY_OP_CONV_2D, FERRY_LIST(input, filter, bias), NULL);
}

int32_t add_dense(ferry_builder *builder, test_random *random, int32_t input, int32_t units) {
    int32_t depth = shape_of(builder, input).dims[1];
    int32_t weights = random_constant(builder, random, "dense", FERRY_SHAPE(units, depth), 0.2F);
    return ferry_builder_apply(builder, FERRY_OP_FULLY_CONNECTED, FERRY_LIST(input, weights), NULL);
}

int32_t add_unary(ferry_builder *builder, ferry_operator_type type, int32_t input) {
    return ferry_builder_apply(builder, type, FERRY_LIST(input), NULL);
}

int32_t add_binary(ferry_builder *builder, ferry_operator_type type, int32_t left, int32_t right) {
    return ferry_builder_apply(builder, type, FERRY_LIST(left, right), NULL);
}

int32_t add_reshape(ferry_builder *builder, int32_t input, ferry_shape shape) {
    return add_binary(builder, FERRY_OP_RESHAPE, input,
                      ferry_builder_integers(builder, shape.dims, shape.rank));
}

ferry_model *small_classifier(int32_t batch) {
    test_random random = {7};
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t x = ferry_builder_input(b, "picture", FERRY_FLOAT32, FERRY_SHAPE(batch, 6, 5, 3));
    x = add_unary(b, FERRY_OP_RELU, add_conv(b, &random, x, 8, 3));
    x = add_reshape(b, add_conv(b, &random, x, 2, 1), FERRY_SHAPE(batch, 60));
    return finish_model(b, add_unary(b, FERRY_OP_SOFTMAX, add_dense(b, &random, x, 4)));
}

enum { MOST_VALUES = 24 };

typedef struct growth {
    ferry_builder *builder;
    test_random random;
    int32_t values[MOST_VALUES]; /* all of one shape */
    int32_t count;
    int32_t shared_filter, shared_constant;
} growth;

static int32_t pick(growth *self) {
    int32_t oldest = self->count > 4 && random_between(&self->random, 0, 3) ? self->count - 3 : 0;
    return self->values[random_between(&self->random, oldest, self->count - 1)];
}

static int32_t grow_layout_trap(growth *self, int32_t x) {
    ferry_builder *b = self->builder;
    ferry_shape shape = shape_of(b, x);
    const int32_t *dims = shape.dims;
    switch (random_between(&self->random, 0, 3)) {
    case 0:
        x = add_reshape(b, x, FERRY_SHAPE(dims[0], dims[3], dims[1], dims[2]));
        return add_reshape(b, add_unary(b, FERRY_OP_TANH, x), shape);
    case 1:
        return add_binary(
            b, FERRY_OP_ADD, pick(self),
            ferry_builder_apply(b, FERRY_OP_MEAN,
                                FERRY_LIST(x, ferry_builder_integers(b, FERRY_LIST(1, 2))),
                                FERRY_PARAMS(.keep_dims = true)));
    case 2:
        x = add_binary(b, FERRY_OP_TRANSPOSE, x, ferry_builder_integers(b, FERRY_LIST(0, 3, 1, 2)));
        return add_reshape(b, x, shape);
    default:
        x = ferry_builder_apply(b, FERRY_OP_CONCATENATION, FERRY_LIST(x, pick(self)),
                                FERRY_PARAMS(.axis = 3));
        return add_conv(b, &self->random, x, dims[3], 1);
    }
}

static int32_t grow(growth *self) {
    ferry_builder *b = self->builder;
    int32_t x = pick(self);
    switch (random_between(&self->random, 0, 9)) {
    case 0:
        return add_conv(b, &self->random, x, shape_of(b, x).dims[3], 3);
    case 1:
        return add_binary(b, FERRY_OP_CONV_2D, x, self->shared_filter);
    case 2:
        return add_unary(b, FERRY_OP_RELU, x);
    case 3:
        return add_binary(b, FERRY_OP_ADD, x, self->shared_constant);
    case 4:
    case 5:
        return add_binary(b, FERRY_OP_ADD, x, pick(self));
    case 6:
        return add_binary(b, FERRY_OP_MUL, x, add_unary(b, FERRY_OP_LOGISTIC, pick(self)));
    case 7:
        return ferry_builder_apply(b, FERRY_OP_AVERAGE_POOL_2D, FERRY_LIST(x),
                                   FERRY_PARAMS(.filter_h = 2, .filter_w = 3));
    default:
        return grow_layout_trap(self, x);
    }
}

ferry_model *random_graph(uint64_t seed) {
    return deep_random_graph(seed, 1, 1);
}

ferry_model *deep_random_graph(uint64_t seed, int32_t parts, int32_t scale) {
    growth self = {.builder = ferry_builder_create(NULL), .random = {seed}};
    ferry_builder *b = self.builder;
    int32_t channels = random_between(&self.random, 1, 6);
    ferry_shape shape =
        FERRY_SHAPE(random_between(&self.random, 1, 2), random_between(&self.random, 1, 5),
                    random_between(&self.random, 2, 6), channels);
    shape.dims[1] *= scale;
    shape.dims[2] *= scale;
    self.shared_filter =
        random_constant(b, &self.random, "shared", FERRY_SHAPE(channels, 1, 1, channels), 0.5F);
    self.shared_constant = random_constant(b, &self.random, "offset", shape, 1);
    int32_t input = self.values[self.count++] = ferry_builder_input(b, "x", FERRY_FLOAT32, shape);
    int32_t first = self.values[self.count++] = add_conv(b, &self.random, input, channels, 3);
    for (int32_t part = 0; part < parts; part++) {
        if (part > 0) {
            int32_t joined = add_binary(b, FERRY_OP_ADD, pick(&self), self.values[self.count - 1]);
            self.values[0] = add_unary(b, FERRY_OP_TANH, joined);
            self.count = 1;
        }
        for (int32_t total = random_between(&self.random, 6, MOST_VALUES); self.count < total;) {
            int32_t grown = grow(&self);
            self.values[self.count++] = grown;
        }
    }
    ferry_builder_output(b, add_binary(b, FERRY_OP_ADD, first, self.values[self.count - 1]));
    ferry_builder_output(b, pick(&self));
    return finish_model(b, seed % 4 == 0 ? input : pick(&self));
}

const char *random_pins(const ferry_model *model, const ferry_options *options,
                        const ferry_training *training, uint64_t seed) {
    ferry_session *session =
        training ? open_training(model, options, training) : open_session(model, options);
    const ferry_plan_report *report = session_report(session);
    test_random random = {seed};
    char *pins = test_allocate((size_t)report->operator_count * 32 + 1);
    for (int32_t i = 0, length = 0; i < report->operator_count; i++) {
        const ferry_operator_report *op = report->operators[i];
        if (op->candidate_count)
            length += sprintf(pins + length, "%d=%s;", i,
                              op->candidates[random_between(&random, 0, op->candidate_count - 1)]);
    }
    ferry_session_destroy(session);
    return pins;
}

static void note_opencl(void *user, const ferry_backend_report *report) {
    *(bool *)user |= report->available && strcmp(report->name, "opencl") == 0;
}

bool has_opencl(void) {
    bool found = false;
    ferry_options options = test_options(NULL);
    ASSERT_OK(ferry_list_backends(&options, note_opencl, &found, &test_error));
    return found;
}

const char *all_backends(void) {
    return has_opencl() ? "example;opencl;cpu" : "example;cpu";
}

ferry_session *open_training(const ferry_model *model, const ferry_options *options,
                             const ferry_training *training) {
    ferry_session *session = NULL;
    ASSERT_OK(ferry_session_create_for_training(model, options, training, &session, &test_error));
    return session;
}

void set_random_targets(ferry_session *session, uint64_t seed) {
    test_random random = {seed};
    ASSERT_OK(ferry_session_prepare(session, &test_error));
    for (int32_t i = 0; i < ferry_session_output_count(session); i++) {
        size_t count = ferry_tensor_elements(ferry_session_output(session, i));
        float *target = test_allocate(count * sizeof *target);
        random_floats(&random, target, count, 0, 1);
        ASSERT_OK(ferry_session_set_target(session, i, FERRY_FLOAT32, target,
                                           count * sizeof *target, &test_error));
    }
}

float *read_weight(ferry_session *session, int32_t index) {
    size_t bytes = ferry_tensor_bytes(ferry_session_weight(session, index));
    float *values = test_allocate(bytes);
    ASSERT_OK(ferry_session_read_weight(session, index, values, bytes, &test_error));
    return values;
}

void expect_same_weights(ferry_session *got, ferry_session *expected, double tolerance) {
    ck_assert_int_gt(ferry_session_weight_count(expected), 0);
    for (int32_t i = 0; i < ferry_session_weight_count(expected); i++)
        ASSERT_CLOSE(read_weight(got, i), read_weight(expected, i),
                     ferry_tensor_elements(ferry_session_weight(expected, i)), tolerance);
}

const char *placement_of(ferry_session *session) {
    const ferry_plan_report *report = session_report(session);
    char *text = test_allocate((size_t)report->operator_count * 32 + 1);
    for (int32_t i = 0, length = 0; i < report->operator_count; i++) {
        const char *name = report->operators[i]->backend;
        length += sprintf(text + length, "%s%s", i ? " " : "", name ? name : "-");
    }
    return text;
}
