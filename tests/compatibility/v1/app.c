/* An app, as written for version 1. Never edit.
 * Usage: app PLUGINS CHECKPOINT [save]. The model is y = relu(w x + b), with two pixels. */
#include <ferry/inspect.h>
#include <ferry/train.h>

#include <stdio.h>

static ferry_status build(ferry_model **model, ferry_error *error) {
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(1, 1, 2, 1));
    int32_t w =
        ferry_builder_constant(b, "w", FERRY_FLOAT32, FERRY_SHAPE(2, 1, 1, 1), (float[]){1, -1});
    int32_t sums =
        ferry_builder_apply(b, FERRY_OP_CONV_2D, FERRY_LIST(x, w), FERRY_PARAMS(.stride_h = 1));
    ferry_builder_output(b, ferry_builder_apply(b, FERRY_OP_RELU, FERRY_LIST(sums), NULL));
    return ferry_builder_finish(b, model, error);
}

static ferry_status use(ferry_session *session, const char *checkpoint, bool saves,
                        ferry_error *error) {
    static const float input[] = {2, -1};
    static const float target[4];
    ferry_progress progress = {.epoch = 7};
    const ferry_plan_report *plan = NULL;
    float loss = 0;
    FERRY_TRY(ferry_session_set_input(session, 0, input, sizeof input, error));
    FERRY_TRY(ferry_session_set_target(session, 0, FERRY_FLOAT32, target, sizeof target, error));
    if (saves) {
        FERRY_TRY(ferry_session_train_step(session, &loss, error));
        FERRY_TRY(ferry_session_save_checkpoint(session, checkpoint, &progress, error));
    }
    progress.epoch = 0;
    FERRY_TRY(ferry_session_load_checkpoint(session, checkpoint, &progress, error));
    FERRY_TRY(ferry_session_train_step(session, &loss, error));
    FERRY_TRY(ferry_session_report(session, &plan, error));
    FERRY_TRY(ferry_session_run(session, error));
    const float *output = ferry_session_output_data(session, 0);
    printf("on %s, epoch %d, step %d, loss %.4f, output %.3f %.3f %.3f %.3f\n",
           plan->operators[1]->backend, (int)progress.epoch, (int)progress.step, loss, output[0],
           output[1], output[2], output[3]);
    return FERRY_OK;
}

int main(int argc, char **argv) {
    if (argc < 3)
        return 2;
    ferry_options options = FERRY_OPTIONS(.backends = "cpu", .op_backend = "RELU=first_release",
                                          .plugin_path = argv[1]);
    ferry_training training =
        FERRY_TRAINING(.loss = FERRY_LOSS_MSE, .learning_rate = 0.1F, .momentum = 0.5F);
    ferry_model *model = NULL;
    ferry_session *session = NULL;
    ferry_error error;
    bool done = build(&model, &error) == FERRY_OK &&
                ferry_session_create_for_training(model, &options, &training, &session, &error) ==
                    FERRY_OK &&
                use(session, argv[2], argc > 3, &error) == FERRY_OK;
    if (!done)
        puts(error.message);
    ferry_session_destroy(session);
    ferry_model_destroy(model);
    return !done;
}
