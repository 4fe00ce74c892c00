/* Times a model of two branches on pretend devices, which sleep for each operator. "In turn" is the
 * same plan while a profile is on, which waits for each step. */
#include "../tests/devices/pretend.h"
#include "clock.h"

#include <ferry/inspect.h>

#include <math.h>
#include <stdio.h>
#include <unistd.h>

enum { COUNT = 1 << 16, DEPTH = 4, OPERATOR_MICROSECONDS = 5000, RUNS = 10 };

static ferry_status take_time(pretend *self) {
    (void)self;
    usleep(OPERATOR_MICROSECONDS);
    return FERRY_OK;
}

static ferry_status build(ferry_model **model, ferry_error *error) {
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(COUNT));
    int32_t ends[] = {x, x};
    for (int i = 0; i < 2 * DEPTH; i++)
        ends[i % 2] =
            ferry_builder_apply(b, i % 2 ? FERRY_OP_ABS : FERRY_OP_NEG, &ends[i % 2], 1, NULL);
    ferry_builder_output(b, ferry_builder_apply(b, FERRY_OP_ADD, ends, 2, NULL));
    return ferry_builder_finish(b, model, error);
}

/* The least of several runs, in turn and then at once. */
static ferry_status time_runs(ferry_session *session, double least[2], ferry_error *error) {
    static const float x[COUNT];
    FERRY_TRY(ferry_session_set_input(session, 0, x, sizeof x, error));
    for (int run = 0; run < 2 * RUNS; run++) {
        ferry_session_profile(session, run % 2 == 0);
        double start = now_seconds();
        FERRY_TRY(ferry_session_run(session, error));
        least[run % 2] = fmin(least[run % 2], now_seconds() - start);
    }
    return FERRY_OK;
}

static ferry_status compare(const ferry_model *model, int kind, ferry_error *error) {
    pretend_pair pair = {{.kind = kind, .on_work = take_time},
                         {.kind = kind, .on_work = take_time}};
    ferry_options options =
        FERRY_OPTIONS(.backends = "a;b;cpu", .op_backend = "NEG=a;ABS=b;ADD=cpu");
    pretend_link(&pair, &options);
    ferry_session *session = NULL;
    FERRY_TRY(ferry_session_create(model, &options, &session, error));
    double least[] = {INFINITY, INFINITY};
    ferry_status status = time_runs(session, least, error);
    ferry_session_destroy(session);
    FERRY_TRY(status);
    printf("%-8s %-6s %8.1f ms %8.1f ms %6.2f\n", kind & ENQUEUES ? "enqueue" : "block",
           kind & OWN_MEMORY ? "own" : "host", least[0] * 1e3, least[1] * 1e3, least[1] / least[0]);
    return FERRY_OK;
}

int main(void) {
    ferry_model *model = NULL;
    ferry_error error;
    ferry_status status = build(&model, &error);
    puts("steps    memory     in turn     at once  ratio");
    for (int kind = 0; status == FERRY_OK && kind < PRETEND_KINDS; kind++)
        status = compare(model, kind, &error);
    if (status != FERRY_OK)
        fprintf(stderr, "overlap: %s\n", error.message);
    ferry_model_destroy(model);
    return status != FERRY_OK;
}
