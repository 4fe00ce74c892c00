/* Version 1 wrote these checkpoints after two steps, and took the next two with these losses. */
#include "support/graphs.h"

#include <stdio.h>

typedef struct old_run {
    const char *file, *trainable;
    int32_t classes, weight_count;
    float losses[2];
} old_run;

static const old_run runs[] = {
    {"all.checkpoint", "all", 0, 4, {0.93515068F, 0.88273871F}},
    {"head.checkpoint", NULL, 3, 4, {1.1187807F, 1.0391628F}},
    {"star.checkpoint", "*", 0, 6, {0.89050108F, 0.82683265F}},
};

/* Its table and its slopes are learned weights that version 1 left out of "all". */
static ferry_model *old_model(void) {
    ferry_builder *b = ferry_builder_create(NULL);
    test_random random = {12};
    int32_t table = random_constant(b, &random, "table", FERRY_SHAPE(5, 3), 1);
    int32_t x = ferry_builder_input(b, "row", FERRY_INT32, FERRY_SHAPE(1));
    x = ferry_builder_apply(b, FERRY_OP_GATHER, FERRY_LIST(table, x), NULL);
    for (int32_t layer = 0; layer < 2; layer++) {
        int32_t filter = random_constant(b, &random, layer ? "w2" : "w1", FERRY_SHAPE(3, 3), 1);
        int32_t bias = random_constant(b, &random, layer ? "b2" : "b1", FERRY_SHAPE(3), 1);
        x = ferry_builder_apply(b, FERRY_OP_FULLY_CONNECTED, FERRY_LIST(x, filter, bias), NULL);
        if (layer == 0)
            x = add_binary(b, FERRY_OP_PRELU, x,
                           random_constant(b, &random, "slopes", FERRY_SHAPE(3), 1));
    }
    return finish_model(b, x);
}

static ferry_session *open_run(const old_run *run) {
    static const int32_t rows[] = {0, 1, 2, 4}, classes[] = {2, 0, 1, 0};
    ferry_model *model = old_model();
    ferry_options options = test_options("cpu");
    ferry_session *session =
        open_training(model, &options,
                      &FERRY_TRAINING(.loss = FERRY_LOSS_CCE, .optimizer = FERRY_OPTIMIZER_ADAM,
                                      .learning_rate = 0.05F, .batch = 4,
                                      .trainable = run->trainable, .classes = run->classes));
    ferry_model_destroy(model);
    ASSERT_OK(ferry_session_set_input(session, 0, rows, sizeof rows, &test_error));
    ASSERT_OK(
        ferry_session_set_target(session, 0, FERRY_INT32, classes, sizeof classes, &test_error));
    return session;
}

/* The second step starts from today's checkpoint of the first. */
TEST_LOOP(a_version_1_checkpoint_goes_on_with_the_weights_that_it_holds,
          sizeof runs / sizeof *runs) {
    const old_run *run = &runs[iteration];
    char old[4096];
    snprintf(old, sizeof old, "%s/%s", STORED_FOLDER, run->file);
    for (int step = 0; step < 2; step++) {
        ferry_session *session = open_run(run);
        float loss = 0;
        ASSERT_OK(ferry_session_load_checkpoint(session, step ? test_path("new") : old, NULL,
                                                &test_error));
        ck_assert_int_eq(ferry_session_weight_count(session), run->weight_count);
        ASSERT_OK(ferry_session_train_step(session, &loss, &test_error));
        ASSERT_CLOSE(&loss, &run->losses[step], 1, 1e-5);
        ASSERT_OK(ferry_session_save_checkpoint(session, test_path("new"), NULL, &test_error));
        ASSERT_OK(ferry_session_export(session, test_path("trained.tflite"), &test_error));
        ferry_session_destroy(session);
    }
}
