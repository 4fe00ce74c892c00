/* Runs each model twice on one thread, and marks the second run for blocks.c.
 *
 *     run_ferry MODEL...
 */
#include <ferry/ferry.h>

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { MOST_INPUTS = 256 };

/* Floats from -1 to 1, and zeros of any other type. */
static void *make_input(const ferry_tensor *tensor) {
    float *data = calloc(1, ferry_tensor_bytes(tensor) | 1U);
    for (size_t i = 0; data && tensor->type == FERRY_FLOAT32 && i < ferry_tensor_elements(tensor);
         i++)
        data[i] = (float)(i * 7919 % 2001) / 1000 - 1;
    return data;
}

static ferry_status run_twice(ferry_session *session, ferry_error *error) {
    void *inputs[MOST_INPUTS] = {0};
    ferry_status status = FERRY_OK;
    for (int32_t i = 0; status == FERRY_OK && i < MOST_INPUTS && ferry_session_input(session, i);
         i++) {
        const ferry_tensor *tensor = ferry_session_input(session, i);
        inputs[i] = make_input(tensor);
        status = ferry_session_set_input(session, i, inputs[i], ferry_tensor_bytes(tensor), error);
    }
    status = status == FERRY_OK ? ferry_session_run(session, error) : status;
    getppid();
    status = status == FERRY_OK ? ferry_session_run(session, error) : status;
    getppid();
    for (size_t i = 0; i < MOST_INPUTS; i++)
        free(inputs[i]);
    return status;
}

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        ferry_model *model = NULL;
        ferry_session *session = NULL;
        ferry_error error;
        const ferry_options options = FERRY_OPTIONS(.backends = "cpu", .threads = 1);
        bool ok = ferry_model_open(argv[i], NULL, &model, &error) == FERRY_OK &&
                  ferry_session_create(model, &options, &session, &error) == FERRY_OK &&
                  run_twice(session, &error) == FERRY_OK;
        ferry_session_destroy(session);
        ferry_model_destroy(model);
        if (!ok) {
            fprintf(stderr, "%s: %s\n", argv[i], error.message);
            return 1;
        }
    }
    return 0;
}
