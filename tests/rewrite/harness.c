#include "harness.h"

#include <stdio.h>

graph begin_graph(int seed) {
    return (graph){ferry_builder_create(NULL), {(uint64_t)seed + 1}};
}

int32_t input(graph *g, ferry_shape shape) {
    return ferry_builder_input(g->builder, "x", FERRY_FLOAT32, shape);
}

int32_t weights(graph *g, ferry_shape shape) {
    return random_constant(g->builder, &g->random, "weights", shape, 1);
}

int32_t number(graph *g, float scalar) {
    return ferry_builder_constant(g->builder, "number", FERRY_FLOAT32, FERRY_SCALAR, &scalar);
}

const char *fusions_of(ferry_session *session) {
    enum { ROOM = 1024 };
    const ferry_plan_report *report = session_report(session);
    char *text = test_allocate(ROOM);
    const char *last = NULL;
    for (int32_t i = 0; i < report->operator_count; i++) {
        const char *fused = report->operators[i]->fused;
        if (!report->operators[i]->backend || (last && strcmp(last, fused) == 0))
            continue;
        snprintf(text + strlen(text), ROOM - strlen(text), "%s%s", last ? " " : "",
                 *fused ? fused : "-");
        last = fused;
    }
    return text;
}

void expect_fusions(graph *g, int32_t output, const char *fusions) {
    ferry_model *model = finish_model(g->builder, output);
    ferry_options options = test_options("cpu");
    ferry_session *session = open_session(model, &options);
    ck_assert_str_eq(fusions_of(session), fusions);
    ferry_session_destroy(session);
    expect_reference_results(model, &options, g->random.state, 1e-4);
    ferry_model_destroy(model);
}
