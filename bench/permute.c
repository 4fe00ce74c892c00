/* Times a 16 MB layout permute, as a session runs it, beside memcpy of the same bytes. */
#include "clock.h"
#include "ferry/backend.h"
#include "ferry/inspect.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BYTES = 16 << 20, ROUNDS = 40 };

/* A backend that wants NCHW and does nothing, so that only the permutes take time. */
static bool claim(void *context, const ferry_node *node, const ferry_tensor *const *tensors,
                  ferry_claim *wishes) {
    (void)context, (void)node, (void)tensors;
    wishes->layout = FERRY_NCHW;
    return true;
}

static ferry_status generate(void *context, ferry_partition *partition) {
    (void)context;
    const ferry_operator *op = partition->nodes[0]->op;
    return partition->add_alias(partition, 0, op->outputs[0], op->inputs[0]);
}

static const ferry_kernel_generator generator = {sizeof generator, claim, generate};
static const ferry_backend idle = {FERRY_BACKEND_HEADER, .name = "idle", .generator = &generator};

static ferry_status compare(ferry_session *session, const char *input, char *output, char *spare,
                            ferry_error *error) {
    FERRY_TRY(ferry_session_set_input(session, 0, input, BYTES, error));
    FERRY_TRY(ferry_session_set_output(session, 0, output, BYTES, error));
    ferry_session_profile(session, true);
    double copy_ms[2] = {1e9, 1e9};
    for (int round = 0; round < ROUNDS; round++) {
        FERRY_TRY(ferry_session_run(session, error));
        for (int leg = 0; leg < 2; leg++) {
            double start = now_seconds();
            memcpy(leg ? output : spare, leg ? spare : input, BYTES);
            double ms = (now_seconds() - start) * 1e3;
            copy_ms[leg] = ms < copy_ms[leg] ? ms : copy_ms[leg];
        }
    }
    const ferry_plan_report *plan = NULL;
    FERRY_TRY(ferry_session_report(session, &plan, error));
    const int32_t *dims = plan->shapes[0].dims;
    printf("%4d x %4d x %4d %8d %10.2f %8.2f %8.2f\n", dims[1], dims[2], dims[3], plan->threads,
           copy_ms[0], copy_ms[0] / plan->steps[0]->min_ms, copy_ms[1] / plan->steps[1]->min_ms);
    return FERRY_OK;
}

static ferry_status measure(ferry_shape shape, int32_t threads, char *memory, ferry_error *error) {
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, shape);
    ferry_builder_output(b, ferry_builder_apply(b, FERRY_OP_RELU, FERRY_LIST(x), NULL));
    ferry_model *model = NULL;
    ferry_session *session = NULL;
    FERRY_TRY(ferry_builder_finish(b, &model, error));
    ferry_options options =
        FERRY_OPTIONS(.backends = "idle", .threads = threads,
                      .linked_backends = (const ferry_backend *[]){&idle, NULL});
    ferry_status status = ferry_session_create(model, &options, &session, error);
    if (status == FERRY_OK)
        status = compare(session, memory, memory + BYTES, memory + 2 * (size_t)BYTES, error);
    ferry_session_destroy(session);
    ferry_model_destroy(model);
    return status;
}

int main(void) {
    const ferry_shape shapes[] = {FERRY_SHAPE(1, 1024, 1024, 4), FERRY_SHAPE(1, 512, 512, 16),
                                  FERRY_SHAPE(1, 256, 256, 64), FERRY_SHAPE(1, 128, 128, 256),
                                  FERRY_SHAPE(1, 64, 64, 1024)};
    char *memory = aligned_alloc(64, 3 * (size_t)BYTES);
    if (!memory)
        return 1;
    memset(memory, 1, 3 * (size_t)BYTES);
    ferry_error error = {FERRY_OK};
    printf("Speed as a share of memcpy's, each at its best of %d turns\n%-18s %8s %10s %8s %8s\n",
           ROUNDS, "H x W x C", "threads", "memcpy ms", "to NCHW", "to NHWC");
    for (size_t i = 0; i < 2 * sizeof shapes / sizeof *shapes && error.status == FERRY_OK; i++)
        if (measure(shapes[i / 2], 1 + (int32_t)(i % 2), memory, &error) != FERRY_OK)
            fprintf(stderr, "%s\n", error.message);
    free(memory);
    return error.status != FERRY_OK;
}
