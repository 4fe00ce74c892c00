/* The time to write one token into a cache of 512 positions and of 4,096, on each backend.
 *
 *     cache [BACKEND...]
 */
#include "clock.h"

#include <ferry/ferry.h>

#include <stdio.h>

enum { HEADS = 8, WIDTH = 64, ROUNDS = 30, RUNS = 20 };

typedef struct subject {
    ferry_model *model;
    ferry_session *session;
    ferry_tensor_buffer *old, *new;
} subject;

static ferry_status build(subject *s, ferry_shape shape, ferry_error *error) {
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t cache = ferry_builder_input(b, "cache", FERRY_FLOAT32, shape);
    int32_t token = ferry_builder_input(b, "token", FERRY_FLOAT32, FERRY_SHAPE(1, HEADS, 1, WIDTH));
    int32_t start = ferry_builder_input(b, "start", FERRY_INT32, FERRY_SHAPE(4));
    ferry_builder_output(b, ferry_builder_apply(b, FERRY_OP_DYNAMIC_UPDATE_SLICE,
                                                FERRY_LIST(cache, token, start), NULL));
    return ferry_builder_finish(b, &s->model, error);
}

/* Gives the least of the rounds' mean times. */
static ferry_status time_tokens(subject *s, const ferry_options *options, int32_t length,
                                bool in_place, double *microseconds, ferry_error *error) {
    static const float token[HEADS * WIDTH];
    int32_t start[4] = {0};
    const ferry_shape shape = FERRY_SHAPE(1, HEADS, length, WIDTH);
    FERRY_TRY(build(s, shape, error));
    FERRY_TRY(ferry_session_create(s->model, options, &s->session, error));
    for (int i = 0; i < 2; i++)
        FERRY_TRY(ferry_tensor_buffer_create(options->context, options->backends, FERRY_FLOAT32,
                                             shape, i ? &s->new : &s->old, error));
    FERRY_TRY(ferry_session_bind_input(s->session, 0, s->old, error));
    FERRY_TRY(ferry_session_bind_output(s->session, 0, in_place ? s->old : s->new, error));
    FERRY_TRY(ferry_session_set_input(s->session, 1, token, sizeof token, error));
    FERRY_TRY(ferry_session_set_input(s->session, 2, start, sizeof start, error));
    for (int round = 0; round < ROUNDS; round++) {
        double begin = now_seconds();
        for (int run = 0; run < RUNS; run++) {
            start[2] = (round * RUNS + run) % length;
            FERRY_TRY(ferry_session_run(s->session, error));
        }
        double mean = (now_seconds() - begin) * 1e6 / RUNS;
        *microseconds = round == 0 || mean < *microseconds ? mean : *microseconds;
    }
    return FERRY_OK;
}

static ferry_status print_row(const char *backend, ferry_error *error) {
    ferry_options options = FERRY_OPTIONS(.backends = backend, .threads = 1);
    ferry_context *context = NULL;
    FERRY_TRY(ferry_context_create(&options, &context, error));
    options.context = context;
    double microseconds[4] = {0};
    ferry_status status = FERRY_OK;
    for (int i = 0; status == FERRY_OK && i < 4; i++) {
        subject s = {0};
        status = time_tokens(&s, &options, i % 2 ? 4096 : 512, i < 2, &microseconds[i], error);
        ferry_tensor_buffer_destroy(s.old);
        ferry_tensor_buffer_destroy(s.new);
        ferry_session_destroy(s.session);
        ferry_model_destroy(s.model);
    }
    ferry_context_destroy(context);
    if (status == FERRY_OK)
        printf("| %s | %.2f | %.2f | %.0f | %.0f |\n", backend, microseconds[0], microseconds[1],
               microseconds[2], microseconds[3]);
    return status;
}

int main(int argc, char **argv) {
    puts("| µs a token | in place, 512 | 4,096 | to another buffer, 512 | 4,096 |\n"
         "|---|--:|--:|--:|--:|");
    for (int i = 1; i == 1 || i < argc; i++) {
        ferry_error error;
        if (print_row(i < argc ? argv[i] : "cpu", &error) != FERRY_OK) {
            fprintf(stderr, "cache: %s\n", error.message);
            return 1;
        }
    }
    return 0;
}
