/* A program outside the checkout: it builds y = w x + b, runs it, and trains it to y = 3 x. */
#include <ferry/train.h>

#include <stdio.h>

static ferry_status fit(ferry_model **model, ferry_session **session, ferry_error *error) {
    const float x = 1;
    const float target = 3;
    const float weight = 0.5F;
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t input = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(1, 1));
    int32_t w = ferry_builder_constant(b, "w", FERRY_FLOAT32, FERRY_SHAPE(1, 1), &weight);
    ferry_builder_output(
        b, ferry_builder_apply(b, FERRY_OP_FULLY_CONNECTED, FERRY_LIST(input, w), NULL));
    FERRY_TRY(ferry_builder_finish(b, model, error));
    ferry_training training = FERRY_TRAINING(.loss = FERRY_LOSS_MSE, .learning_rate = 0.1F);
    FERRY_TRY(ferry_session_create_for_training(*model, &FERRY_OPTIONS(.backends = "cpu"),
                                                &training, session, error));
    FERRY_TRY(ferry_session_set_input(*session, 0, &x, sizeof x, error));
    FERRY_TRY(ferry_session_set_target(*session, 0, FERRY_FLOAT32, &target, sizeof target, error));
    for (int round = 0; round < 2; round++) {
        FERRY_TRY(ferry_session_run(*session, error));
        printf(round ? " %.2f\n" : "%.2f", *(const float *)ferry_session_output_data(*session, 0));
        for (int step = 0; step < 50; step++)
            FERRY_TRY(ferry_session_train_step(*session, NULL, error));
    }
    return FERRY_OK;
}

int main(void) {
    ferry_model *model = NULL;
    ferry_session *session = NULL;
    ferry_error error;
    ferry_status status = fit(&model, &session, &error);
    if (status != FERRY_OK)
        fprintf(stderr, "%s\n", error.message);
    ferry_session_destroy(session);
    ferry_model_destroy(model);
    return status != FERRY_OK;
}
