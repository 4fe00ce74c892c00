#include "harness.h"

#include "cpu/isas.h"

#include <stdio.h>

graph begin_graph(int seed) {
    return (graph){ferry_builder_create(NULL), {(uint64_t)seed + 1}};
}

int32_t between(graph *g, int32_t low, int32_t high) {
    return random_between(&g->random, low, high);
}

ferry_shape random_shape(graph *g, int32_t most_axes, size_t most_elements) {
    static const int32_t lengths[] = {1, 1, 2, 3, 3, 4, 5, 6, 8, 12, 16, 17, 35, 64, 150, 2500};
    ferry_shape shape = {.rank = between(g, 1, most_axes)};
    do {
        for (int32_t axis = 0; axis < shape.rank; axis++)
            shape.dims[axis] = lengths[between(g, 0, COUNT(lengths) - 1)];
    } while (ferry_shape_elements(&shape) > most_elements);
    return shape;
}

ferry_type random_type(graph *g) {
    static const ferry_type types[] = {FERRY_FLOAT32, FERRY_FLOAT32, FERRY_INT8,
                                       FERRY_UINT8,   FERRY_INT16,   FERRY_INT64};
    return types[between(g, 0, COUNT(types) - 1)];
}

ferry_shape shape_of(const graph *g, int32_t tensor) {
    const ferry_tensor *found = ferry_builder_get(g->builder, tensor);
    if (!found)
        finish_model(g->builder, tensor);
    return found ? found->shape : FERRY_SCALAR;
}

int32_t add_typed_input(graph *g, ferry_type type, ferry_shape shape) {
    int32_t input = ferry_builder_input(g->builder, "input", type, shape);
    if (type != FERRY_BOOL && ferry_type_bits(type) < 32)
        ferry_builder_quantize(
            g->builder, input,
            (ferry_quantization){1, 0, &(float){0.5F}, &(int32_t){type == FERRY_INT16 ? 0 : 7}});
    return input;
}

int32_t add_input(graph *g, ferry_shape shape) {
    return add_typed_input(g, FERRY_FLOAT32, shape);
}

int32_t add_scalar(graph *g, float value) {
    return ferry_builder_constant(g->builder, "scalar", FERRY_FLOAT32, FERRY_SCALAR, &value);
}

int32_t add_weights(graph *g, ferry_shape shape) {
    return random_constant(g->builder, &g->random, "weights", shape, 0.5F);
}

static int32_t add_list(graph *g, const ferry_shape *list) {
    return ferry_builder_integers(g->builder, list->dims, list->rank);
}

int32_t add_reshape(graph *g, int32_t tensor, ferry_shape shape) {
    return APPLY(g, RESHAPE, tensor, add_list(g, &shape));
}

static int32_t add_random_reshape(graph *g, int32_t tensor, ferry_shape shape) {
    int32_t left = (int32_t)ferry_shape_elements(&shape);
    shape.rank = between(g, 1, 4);
    for (int32_t axis = shape.rank - 1; axis > 0; axis--) {
        shape.dims[axis] = between(g, 1, 20);
        while (left % shape.dims[axis] != 0)
            shape.dims[axis]--;
        left /= shape.dims[axis];
    }
    shape.dims[0] = left;
    return add_reshape(g, tensor, shape);
}

static int32_t add_random_slice(graph *g, int32_t tensor, ferry_shape shape) {
    ferry_shape begin = shape, end = shape, step = shape;
    for (int32_t axis = 0; axis < shape.rank; axis++) {
        int32_t length = shape.dims[axis], kind = between(g, 0, 5);
        begin.dims[axis] = kind < 3 ? 0 : between(g, kind == 5 ? length / 2 : 0, length / 2);
        end.dims[axis] = kind == 5 ? -length - 1 : length;
        step.dims[axis] = kind == 5 ? -between(g, 1, 2) : kind == 4 ? between(g, 2, 3) : 1;
    }
    return APPLY(g, STRIDED_SLICE, tensor, add_list(g, &begin), add_list(g, &end),
                 add_list(g, &step));
}

int32_t add_random_move(graph *g, int32_t tensor) {
    ferry_shape shape = shape_of(g, tensor), list = {.rank = shape.rank};
    int32_t kind = between(g, 0, 7);
    if (kind < 2 || shape.rank == 0)
        return add_random_reshape(g, tensor, shape);
    if (kind == 2)
        return add_random_slice(g, tensor, shape);
    if (kind == 3)
        return APPLY(g, REVERSE_V2, tensor, INTEGERS(g, between(g, 0, shape.rank - 1)));
    if (kind == 4 && ferry_shape_elements(&shape) < 2000) {
        for (int32_t axis = 0; axis < shape.rank; axis++)
            list.dims[axis] = between(g, 1, 2);
        return APPLY(g, TILE, tensor, add_list(g, &list));
    }
    for (int32_t axis = 0; axis < shape.rank; axis++) {
        int32_t other = between(g, 0, axis);
        list.dims[axis] = list.dims[other];
        list.dims[other] = axis;
    }
    return APPLY(g, TRANSPOSE, tensor, add_list(g, &list));
}

static void expect_kernels(ferry_session *session, const char *expected) {
    const ferry_plan_report *report = session_report(session);
    char names[512] = "";
    for (int32_t i = 0; i < report->step_count; i++)
        if (strcmp(report->steps[i]->backend, "cpu") == 0)
            snprintf(names + strlen(names), sizeof names - strlen(names), "%s%s", *names ? " " : "",
                     report->steps[i]->kernel);
    ck_assert_str_eq(names, expected);
}

/* The second run shows that state is kept, and that no step spoils an input. */
static ferry_session *run_twice(const ferry_model *model, const ferry_options *options) {
    ferry_session *session = open_session(model, options);
    set_random_inputs(session, 1);
    ASSERT_OK(ferry_session_run(session, &test_error));
    ASSERT_OK(ferry_session_run(session, &test_error));
    return session;
}

void check_graph(graph *g, int32_t output, const char *kernels) {
    ferry_model *model = finish_model(g->builder, output);
    ferry_options options = test_options("builtin");
    ferry_session *expected = run_twice(model, &options);
    for (const cpu_isa *isa = ferry_cpu_isas; isa->name; isa++) {
        if (!runs_own_floats(isa))
            continue;
        char choice[32];
        snprintf(choice, sizeof choice, "cpu.isa=%s", isa->name);
        options = test_options("cpu");
        options.backend_options = choice;
        for (options.threads = 1; options.threads <= 3; options.threads += 2) {
            ferry_session *session = run_twice(model, &options);
            expect_same_outputs(session, expected, 2e-5);
            if (kernels)
                expect_kernels(session, kernels);
            ferry_session_destroy(session);
        }
    }
    ferry_session_destroy(expected);
    ferry_model_destroy(model);
}
