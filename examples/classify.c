/* Prints the likeliest class of each picture. Pixels are divided by DIVISOR, often 1 or 255.
 *
 *     classify MODEL DIVISOR PICTURE...
 */
#include "picture.h"

#include <ferry/ferry.h>

#include <stdio.h>
#include <stdlib.h>

static bool succeeded(ferry_status status, const ferry_error *error) {
    if (status != FERRY_OK)
        fprintf(stderr, "classify: %s\n", error->message);
    return status == FERRY_OK;
}

static void print_best_class(const ferry_session *session, const char *path) {
    const float *scores = ferry_session_output_data(session, 0);
    size_t best = 0;
    for (size_t i = 1; i < ferry_tensor_elements(ferry_session_output(session, 0)); i++)
        best = scores[i] > scores[best] ? i : best;
    printf("%s: class %zu, score %.3f\n", path, best, scores[best]);
}

static bool classify(ferry_session *session, float divisor, char **paths, int count) {
    const ferry_tensor *input = ferry_session_input(session, 0);
    const ferry_tensor *output = ferry_session_output(session, 0);
    if (!input || !output || output->type != FERRY_FLOAT32 || !ferry_tensor_elements(output)) {
        fputs("classify: the model must give float32 scores\n", stderr);
        return false;
    }
    /* The session reads this buffer in place, so it is set once and refilled for each run. */
    ferry_error error;
    float *pixels = calloc(1, ferry_tensor_bytes(input));
    bool ok = succeeded(
        ferry_session_set_input(session, 0, pixels, ferry_tensor_bytes(input), &error), &error);
    for (int i = 0; ok && i < count; i++) {
        ok = read_picture(paths[i], input, divisor, pixels) &&
             succeeded(ferry_session_run(session, &error), &error);
        if (ok)
            print_best_class(session, paths[i]);
    }
    free(pixels);
    return ok;
}

int main(int argc, char **argv) {
    float divisor = argc > 3 ? strtof(argv[2], NULL) : 0;
    if (divisor <= 0) {
        fputs("usage: classify MODEL DIVISOR PICTURE...\n", stderr);
        return 2;
    }
    ferry_model *model = NULL;
    ferry_session *session = NULL;
    ferry_error error;
    bool ok = succeeded(ferry_model_open(argv[1], NULL, &model, &error), &error) &&
              succeeded(ferry_session_create(model, NULL, &session, &error), &error) &&
              classify(session, divisor, argv + 3, argc - 3);
    ferry_session_destroy(session);
    ferry_model_destroy(model);
    return ok ? 0 : 1;
}
