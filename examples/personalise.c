/* Teaches a classifier the user's own classes from a few pictures. It keeps the model's layers as
 * they are, puts a new last layer on them, trains that, and saves the result.
 *
 *     personalise MODEL RESULT DIVISOR 0 mug.jpg 0 mug2.jpg 1 keys.jpg ...
 */
#include "picture.h"

#include <ferry/fit.h>

#include <stdio.h>
#include <stdlib.h>

enum { STEPS = 200, MAX_PICTURES = 256, MAX_CLASSES = 1000 };

typedef struct lesson {
    int32_t count, class_count;
    int32_t classes[MAX_PICTURES];
    const char *paths[MAX_PICTURES];
    float divisor;
} lesson;

static ferry_status print_loss(void *user, const ferry_fit_report *report, ferry_error *error) {
    (void)user;
    (void)error;
    int step = (int)report->progress.step;
    if (report->stage == FERRY_FIT_STEP && (step == 1 || step % 50 == 0))
        printf("step %d: loss %.4f\n", step, report->step_loss);
    return FERRY_OK;
}

/* All the pictures make one batch, so an epoch is a step. The frozen layers run only once. */
static ferry_status train(ferry_session *session, const lesson *given, const float *pixels,
                          ferry_error *error) {
    size_t picture_bytes =
        ferry_tensor_bytes(ferry_session_input(session, 0)) / (size_t)given->count;
    const ferry_column pictures = {pixels, picture_bytes};
    const ferry_column classes = {given->classes, sizeof(int32_t), FERRY_INT32};
    const ferry_dataset data =
        FERRY_DATASET(.count = (size_t)given->count, .input_count = 1, .inputs = &pictures,
                      .target_count = 1, .targets = &classes);
    return ferry_session_fit(
        session, &FERRY_FIT(.data = &data, .epochs = STEPS, .report = print_loss), NULL, error);
}

/* Returns NULL, having said why, if a picture cannot be read. */
static float *read_pictures(const lesson *given, const ferry_tensor *input) {
    size_t values = ferry_tensor_elements(input);
    float *pixels = malloc(values * sizeof *pixels);
    for (int32_t i = 0; pixels && i < given->count; i++)
        if (!read_picture(given->paths[i], input, given->divisor,
                          pixels + (size_t)i * (values / (size_t)given->count))) {
            free(pixels);
            return NULL;
        }
    return pixels;
}

static bool personalise(const char *model_path, const char *result_path, const lesson *given) {
    const ferry_training training =
        FERRY_TRAINING(.loss = FERRY_LOSS_CCE, .optimizer = FERRY_OPTIMIZER_ADAM,
                       .learning_rate = 0.01F, .batch = given->count, .trainable = "last:1",
                       .classes = given->class_count);
    ferry_model *model = NULL;
    ferry_session *session = NULL;
    ferry_error error = {.message = "the pictures could not be read"};
    bool ok =
        ferry_model_open(model_path, NULL, &model, &error) == FERRY_OK &&
        ferry_session_create_for_training(model, NULL, &training, &session, &error) == FERRY_OK;
    float *pixels = ok ? read_pictures(given, ferry_session_input(session, 0)) : NULL;
    /* The result says how its pixels are scaled, so that `ferry run` and MediaPipe do the same. */
    const float mean = 0;
    ok = pixels && train(session, given, pixels, &error) == FERRY_OK &&
         ferry_session_set_normalization(session, 0, &mean, &given->divisor, 1, &error) ==
             FERRY_OK &&
         ferry_session_export(session, result_path, &error) == FERRY_OK;
    if (!ok)
        fprintf(stderr, "personalise: %s\n", error.message);
    ferry_session_destroy(session);
    ferry_model_destroy(model);
    free(pixels);
    return ok;
}

static bool parse_lesson(char **words, int count, lesson *given) {
    if (count < 3 || count % 2 == 0 || count / 2 > MAX_PICTURES)
        return false;
    given->divisor = strtof(words[0], NULL);
    for (int i = 1; i < count; i += 2) {
        char *end;
        long label = strtol(words[i], &end, 10);
        if (*end || label < 0 || label >= MAX_CLASSES)
            return false;
        if (label >= given->class_count)
            given->class_count = (int32_t)label + 1;
        given->classes[given->count] = (int32_t)label;
        given->paths[given->count++] = words[i + 1];
    }
    return given->divisor > 0 && given->class_count >= 2;
}

int main(int argc, char **argv) {
    lesson given = {0};
    if (argc < 3 || !parse_lesson(argv + 3, argc - 3, &given)) {
        fputs("usage: personalise MODEL RESULT DIVISOR CLASS PICTURE CLASS PICTURE...\n"
              "Classes count from 0, and there must be two or more.\n",
              stderr);
        return 2;
    }
    return personalise(argv[1], argv[2], &given) ? 0 : 1;
}
