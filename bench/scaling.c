/* How the time to compile and to run grows with ten times the batch, the area or the operators.
 *
 *     scaling [THREADS]
 */
#include "clock.h"

#include <ferry/ferry.h>

#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>

enum { CHANNELS = 24, WIDE = 96, ROUNDS = 9, RUNS = 3, FACTOR = 10 };

typedef struct size {
    int32_t batch, height, width, blocks;
} size;

typedef struct subject {
    size of;
    ferry_model *model;
    ferry_session *session;
    float *input;
} subject;

static void fill_randomly(float *values, size_t count, float width) {
    static unsigned short random_state[3] = {1, 2, 3};
    for (size_t i = 0; values && i < count; i++)
        values[i] = (float)(erand48(random_state) - 0.5) * width;
}

static int32_t add_layer(ferry_builder *b, ferry_operator_type type, int32_t x, ferry_shape filter,
                         ferry_activation activation) {
    float values[WIDE * CHANNELS];
    fill_randomly(values, sizeof values / sizeof *values, 0.125F);
    int32_t outputs = filter.dims[type == FERRY_OP_CONV_2D ? 0 : 3];
    int32_t weights = ferry_builder_constant(b, "filter", FERRY_FLOAT32, filter, values);
    int32_t bias = ferry_builder_constant(b, "bias", FERRY_FLOAT32, FERRY_SHAPE(outputs), values);
    return ferry_builder_apply(b, type, FERRY_LIST(x, weights, bias),
                               FERRY_PARAMS(.activation = activation, .depth_multiplier = 1));
}

/* A chain of inverted residual blocks, of four operators each. */
static ferry_status build(subject *s, ferry_error *error) {
    const ferry_activation relu6 = FERRY_ACTIVATION_RELU6;
    ferry_builder *b = ferry_builder_create(NULL);
    ferry_shape shape = FERRY_SHAPE(s->of.batch, s->of.height, s->of.width, CHANNELS);
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, shape);
    for (int32_t block = 0; block < s->of.blocks; block++) {
        int32_t y = add_layer(b, FERRY_OP_CONV_2D, x, FERRY_SHAPE(WIDE, 1, 1, CHANNELS), relu6);
        y = add_layer(b, FERRY_OP_DEPTHWISE_CONV_2D, y, FERRY_SHAPE(1, 3, 3, WIDE), relu6);
        y = add_layer(b, FERRY_OP_CONV_2D, y, FERRY_SHAPE(CHANNELS, 1, 1, WIDE),
                      FERRY_ACTIVATION_NONE);
        x = ferry_builder_apply(b, FERRY_OP_ADD, FERRY_LIST(x, y), NULL);
    }
    ferry_builder_output(b, x);
    if (!s->input) {
        s->input = calloc(ferry_shape_elements(&shape), sizeof(float));
        fill_randomly(s->input, ferry_shape_elements(&shape), 2);
    }
    return ferry_builder_finish(b, &s->model, error);
}

/* Adds to the times of a compile and of a run. The model is new in each turn, since a model keeps
 * its packed weights. */
static ferry_status time_turn(subject *s, const ferry_options *options, double ms[2],
                              ferry_error *error) {
    FERRY_TRY(build(s, error));
#ifdef __GLIBC__
    malloc_trim(0); /* or only the smaller model would find its pages still mapped */
#endif
    double start = now_seconds();
    FERRY_TRY(ferry_session_create(s->model, options, &s->session, error));
    ms[0] += (now_seconds() - start) * 1e3;
    FERRY_TRY(ferry_session_set_input(
        s->session, 0, s->input, ferry_tensor_bytes(ferry_session_input(s->session, 0)), error));
    FERRY_TRY(ferry_session_run(s->session, error));
    start = now_seconds();
    for (int run = 0; run < RUNS; run++)
        FERRY_TRY(ferry_session_run(s->session, error));
    ms[1] += (now_seconds() - start) * 1e3 / RUNS;
    return FERRY_OK;
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median(double values[ROUNDS]) {
    qsort(values, ROUNDS, sizeof *values, ascending);
    return values[ROUNDS / 2];
}

static void print_figures(double ms[ROUNDS][2][2], int phase) {
    double small[ROUNDS], large[ROUNDS], ratios[ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        small[round] = ms[round][0][phase] / FACTOR;
        large[round] = ms[round][1][phase];
        ratios[round] = large[round] / small[round];
    }
    printf(" %.3g | %.3g | %.1f× |", median(small), median(large), median(ratios));
}

/* In a round the small model takes ten turns around one of the large, so that both are exposed to
 * the machine's noise for equally long. */
static ferry_status compare(const char *what, size small, size large, const ferry_options *options,
                            ferry_error *error) {
    subject pair[2] = {{.of = small}, {.of = large}};
    double ms[ROUNDS][2][2] = {0};
    ferry_status status = FERRY_OK;
    for (int turn = 0; status == FERRY_OK && turn < ROUNDS * (FACTOR + 1); turn++) {
        bool is_large = turn % (FACTOR + 1) == FACTOR / 2;
        subject *s = &pair[is_large];
        s->session = NULL;
        status = time_turn(s, options, ms[turn / (FACTOR + 1)][is_large], error);
        ferry_session_destroy(s->session);
        ferry_model_destroy(s->model);
    }
    if (status == FERRY_OK) {
        printf("| %s |", what);
        print_figures(ms, 0);
        print_figures(ms, 1);
        putchar('\n');
    }
    free(pair[0].input);
    free(pair[1].input);
    return status;
}

int main(int argc, char **argv) {
    static const struct {
        const char *what;
        size small, large;
    } cases[] = {
        {"batch, 1 to 10", {1, 56, 56, 4}, {10, 56, 56, 4}},
        {"area, 56×56 to 140×224", {1, 56, 56, 4}, {1, 140, 224, 4}},
        {"operators, 100 to 1,000", {1, 14, 14, 25}, {1, 14, 14, 250}},
        {"operators, 1,000 to 10,000", {1, 14, 14, 250}, {1, 14, 14, 2500}},
    };
    int32_t threads = argc > 1 ? (int32_t)strtol(argv[1], NULL, 10) : 1;
    const ferry_options options = FERRY_OPTIONS(.backends = "cpu", .threads = threads);
    puts("| ten times the | compile ms | then | ratio | run ms | then | ratio |\n"
         "|---|--:|--:|--:|--:|--:|--:|");
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        ferry_error error;
        if (compare(cases[i].what, cases[i].small, cases[i].large, &options, &error) != FERRY_OK) {
            fprintf(stderr, "scaling: %s\n", error.message);
            return 1;
        }
    }
    return 0;
}
