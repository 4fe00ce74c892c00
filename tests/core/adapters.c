/* Low-rank adapters: training them, and their ways into and out of files. */
#include "ferry/adapter.h"
#include "format/safetensors.h"
#include "support/graphs.h"

#include <math.h>
#include <stdio.h>

#define LORA(...)                                                                                  \
    FERRY_TRAINING(.loss = FERRY_LOSS_MSE, .optimizer = FERRY_OPTIMIZER_ADAMW,                     \
                   .learning_rate = 0.05F, __VA_ARGS__)

static ferry_model *every_kind_of_layer(void) {
    test_random random = {1};
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(1, 6, 6, 3));
    int32_t filter = random_constant(b, &random, "strided", FERRY_SHAPE(5, 3, 2, 3), 1);
    x = ferry_builder_apply(
        b, FERRY_OP_CONV_2D, FERRY_LIST(x, filter),
        FERRY_PARAMS(.stride_h = 2, .stride_w = 2, .activation = FERRY_ACTIVATION_RELU));
    filter = random_constant(b, &random, "depthwise", FERRY_SHAPE(1, 3, 3, 5), 1);
    x = ferry_builder_apply(b, FERRY_OP_DEPTHWISE_CONV_2D, FERRY_LIST(x, filter), NULL);
    filter = random_constant(b, &random, "transposed", FERRY_SHAPE(4, 2, 2, 5), 1);
    int32_t shape = ferry_builder_integers(b, (int32_t[]){1, 6, 6, 4}, 4);
    x = ferry_builder_apply(b, FERRY_OP_TRANSPOSE_CONV, FERRY_LIST(shape, filter, x),
                            FERRY_PARAMS(.stride_h = 2, .stride_w = 2));
    return finish_model(b, add_dense(b, &random, add_reshape(b, x, FERRY_SHAPE(1, 144)), 7));
}

static ferry_session *train(const ferry_model *model, const char *backends, ferry_training how,
                            int steps) {
    ferry_options options = test_options(backends);
    ferry_session *session = open_training(model, &options, &how);
    for (int step = 0; step < steps; step++) {
        set_random_inputs(session, 1);
        set_random_targets(session, 1);
        ASSERT_OK(ferry_session_train_step(session, NULL, &test_error));
    }
    return session;
}

static void expect_same_answers(ferry_session *trained, const ferry_model *model,
                                const char *signature, double tolerance) {
    ferry_options options = test_options("cpu");
    options.signature = signature;
    ferry_session *both[] = {trained, open_session(model, &options)};
    for (int i = 0; i < 2; i++) {
        set_random_inputs(both[i], 2);
        ASSERT_OK(ferry_session_run(both[i], &test_error));
    }
    expect_same_outputs(both[1], both[0], tolerance);
    ferry_session_destroy(both[1]);
}

TEST(adapters_start_as_the_model_and_both_exports_give_what_they_learned) {
    ferry_model *model = every_kind_of_layer(), *exported = NULL, *adapted = NULL;
    ferry_session *fresh = train(model, "cpu", LORA(.lora_rank = 2), 0);
    ck_assert_int_eq(ferry_session_weight_count(fresh), 6);
    expect_same_answers(fresh, model, NULL, 1e-6);

    ferry_session *trained = train(model, "cpu", LORA(.lora_rank = 2, .lora_alpha = 3), 3);
    ck_assert(fabsf(read_weight(trained, 1)[0]) > 0.01F);
    ASSERT_OK(ferry_session_export(trained, test_path("out.tflite"), &test_error));
    ASSERT_OK(ferry_model_open(test_path("out.tflite"), NULL, &exported, &test_error));
    expect_same_answers(trained, exported, NULL, 1e-5);
    const char *const paths[] = {test_path("one.safetensors"), test_path("folder/")};
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        ASSERT_OK(ferry_session_export_adapter(trained, paths[i], &test_error));
        ASSERT_OK(ferry_model_adapt(model, paths[i], &adapted, &test_error));
        expect_same_answers(trained, adapted, NULL, 1e-5);
        ferry_model_destroy(adapted);
    }
    ck_assert_int_eq(count_entries(paths[1]), 4);
    test_write_file("base.safetensors", "\10\0\0\0\0\0\0\0{\"w\":{}}", 16);
    ASSERT_FAILS(ferry_session_export_adapter(trained, test_path("base.safetensors"), &test_error),
                 FERRY_BAD_ARGUMENT, "would overwrite a file of weights");
    ferry_session_destroy(fresh);
    ferry_session_destroy(trained);
    ferry_model_destroy(exported);
    ferry_model_destroy(model);
}

TEST_LOOP(adapters_train_alike_on_any_split, 3) {
    ferry_model *model = small_classifier(2);
    ferry_training how = FERRY_TRAINING(.loss = FERRY_LOSS_MSE, .learning_rate = 1, .lora_rank = 3);
    ferry_session *alone = train(model, "cpu", how, 2);
    ferry_options options = test_options(all_backends());
    options.op_backend = random_pins(model, &options, &how, (uint64_t)iteration);
    ferry_session *split = open_training(model, &options, &how);
    for (int step = 0; step < 2; step++) {
        set_random_inputs(split, 1);
        set_random_targets(split, 1);
        ASSERT_OK(ferry_session_train_step(split, NULL, &test_error));
    }
    expect_same_weights(split, alone, 1e-4);
    ferry_session_destroy(alone);
    ferry_session_destroy(split);
    ferry_model_destroy(model);
}

#define LAYER "wrap.Export/lib.Causal_model/lib.Body_model/lib.DecoderLayer_3/lib.Attention_attn/"
#define Q LAYER "torch.nn.Linear_q_proj;"
#define K LAYER "torch.nn.Linear_k_proj;"

/* Two signatures with copies of the same int8 weights, named as litert-torch names them. */
static ferry_model *two_signatures(const char *query) {
    static const int8_t weights[2][4] = {{10, 0, 0, 10}, {0, 20, 20, 0}};
    const char *const names[] = {K ";" Q "1", query}, *const keys[] = {"first", "second"};
    ferry_builder *b = ferry_builder_create(NULL);
    for (int graph = 0; graph < 2; graph++) {
        if (graph)
            ferry_builder_add_subgraph(b, keys[graph]);
        int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(1, 2));
        for (int i = 0; i < 2; i++) {
            int32_t filter =
                ferry_builder_constant(b, Q, FERRY_INT8, FERRY_SHAPE(2, 2), weights[i]);
            ferry_builder_quantize(b, filter,
                                   (ferry_quantization){.count = 1, .scales = &(float){0.1F}});
            int32_t y =
                ferry_builder_apply(b, FERRY_OP_FULLY_CONNECTED, FERRY_LIST(x, filter), NULL);
            ferry_builder_rename(b, y, names[i]);
            ferry_builder_output(b, y);
        }
        ferry_builder_signature(b, keys[graph]);
    }
    return finish_model(b, FERRY_NO_TENSOR);
}

TEST(an_export_gives_every_signature_the_adapters_and_keeps_the_stored_weights) {
    ferry_model *model = two_signatures(Q "2"), *exported = NULL;
    ferry_session *trained = train(model, "cpu", LORA(.lora_rank = 1, .trainable = "k_proj"), 5);
    ck_assert_int_eq(ferry_session_weight_count(trained), 2);
    ck_assert_str_eq(ferry_session_weight(trained, 0)->name,
                     "model.layers.3.attn.k_proj.lora_A.weight");
    ASSERT_OK(ferry_session_export(trained, test_path("out.tflite"), &test_error));
    ASSERT_OK(ferry_model_open(test_path("out.tflite"), NULL, &exported, &test_error));
    expect_same_answers(trained, exported, "first", 0.01);
    expect_same_answers(trained, exported, "second", 0.01);
    const ferry_graph *graph = ferry_model_graph(exported, 1);
    ck_assert_int_eq(graph->operator_count, 5);
    ck_assert_int_eq(graph->tensors[graph->operators[0]->inputs[1]]->type, FERRY_INT8);
    ferry_session_destroy(trained);
    ferry_model_destroy(exported);
    ferry_model_destroy(model);
}

static const char *write_adapter(const char *module, int32_t inputs, const char *config) {
    static const float down[] = {1, 2, 3, 4, 5, 6}, up[] = {0.5F, 0, 0, -1};
    char names[2][200];
    snprintf(names[0], sizeof names[0], "base_model.model.%s.lora_A.weight", module);
    snprintf(names[1], sizeof names[1], "base_model.model.%s.lora_B.weight", module);
    named_array arrays[] = {{names[0], FERRY_SHAPE(2, inputs), down},
                            {names[1], FERRY_SHAPE(2, 2), up}};
    const char *path = test_path("adapter_model.safetensors");
    ASSERT_OK(safetensors_write(&(array_file){{arrays, 2}}, path, &test_error));
    if (config)
        test_write_file("adapter_config.json", config, strlen(config));
    return path;
}

TEST_LOOP(a_peft_adapter_adds_alpha_over_rank_times_its_product, 2) {
    static const char *const configs[] = {"\xEF\xBB\xBF{\"lora_alpha\": 6,\r\n\"use_dora\": false}",
                                          "{\"lora_alpha\": 6, \"use_rslora\": true}"};
    const float scale = iteration ? 6 / sqrtf(2) : 3, x[] = {1, -1};
    ferry_model *model = two_signatures(Q "2"), *adapted = NULL;
    const char *path = write_adapter("model.h.3.attn.q_proj", 2, configs[iteration]);
    ASSERT_OK(ferry_model_adapt(model, path, &adapted, &test_error));
    ferry_model_destroy(model);
    ferry_options options = test_options("cpu");
    ferry_session *session = open_session(adapted, &options);
    ASSERT_OK(ferry_session_set_input(session, 0, x, sizeof x, &test_error));
    ASSERT_OK(ferry_session_run(session, &test_error));
    ASSERT_CLOSE(ferry_session_output_data(session, 0), x, 2, 0.01);
    ASSERT_CLOSE(ferry_session_output_data(session, 1), ((float[]){-2 - scale / 2, 2 + scale}), 2,
                 0.01);
    ferry_session_destroy(session);
    ferry_model_destroy(adapted);
}

TEST_LOOP(an_adapter_that_might_not_mean_what_it_did_is_refused, 7) {
    static const struct {
        const char *module, *config, *words;
        int32_t inputs;
        ferry_status status;
    } cases[] = {
        {"q_proj", NULL, "does not say its alpha", 2, FERRY_BAD_DATA},
        {"q_proj", "{\"lora_alpha\": 1, \"use_dora\": true}", "use_dora", 2, FERRY_UNSUPPORTED},
        {"q_proj", "{\"lora_alpha\": 1, \"init_lora_weights\": \"pissa\"}", "init_lora_weights", 2,
         FERRY_UNSUPPORTED},
        {"q_proj", "{\"lora_alpha\": 1}", "with 2 inputs and 2 outputs", 3, FERRY_BAD_DATA},
        {"model.layers.4.attn.q_proj", "{\"lora_alpha\": 1}", "has no layer", 2, FERRY_BAD_DATA},
        {"q_proj", "{\"r\": 2}", "lora_alpha", 2, FERRY_BAD_DATA},
        {"lm_head.base_layer.weight", "{\"lora_alpha\": 1}", "save_embedding_layers=False", 2,
         FERRY_UNSUPPORTED},
    };
    ferry_model *model = two_signatures(Q "2"), *adapted = NULL;
    const char *path =
        write_adapter(cases[iteration].module, cases[iteration].inputs, cases[iteration].config);
    ASSERT_FAILS(ferry_model_adapt(model, path, &adapted, &test_error), cases[iteration].status,
                 cases[iteration].words);
    ck_assert_ptr_null(adapted);
    ferry_model_destroy(model);
}

TEST(a_layer_with_a_folded_factor_is_not_taken_for_its_module) {
    ferry_model *model = two_signatures(Q ";wrap.Export/lib.Causal_model;"), *adapted = NULL;
    const char *path = write_adapter("q_proj", 2, "{\"lora_alpha\": 1}");
    ASSERT_FAILS(ferry_model_adapt(model, path, &adapted, &test_error), FERRY_UNSUPPORTED,
                 "folded");
    ferry_session *trained = train(model, "cpu", LORA(.lora_rank = 1, .trainable = "q_proj"), 2);
    ck_assert_str_eq(ferry_session_weight(trained, 1)->name,
                     "model.layers.3.attn.q_proj.folded.lora_B.weight");
    ASSERT_OK(ferry_session_export_adapter(trained, path, &test_error));
    ASSERT_OK(ferry_model_adapt(model, path, &adapted, &test_error));
    expect_same_answers(trained, adapted, NULL, 0.01);
    ferry_session_destroy(trained);
    ferry_model_destroy(adapted);
    ferry_model_destroy(model);
}

TEST(a_new_head_trains_whole_beside_the_adapters) {
    ferry_model *model = every_kind_of_layer(), *exported = NULL;
    ferry_session *trained = train(model, "cpu", LORA(.lora_rank = 2, .classes = 3), 2);
    ck_assert_int_eq(ferry_session_weight_count(trained), 6);
    ck_assert_int_eq(ferry_session_weight(trained, 4)->shape.dims[0], 3);
    ASSERT_FAILS(ferry_session_export_adapter(trained, test_path("a.safetensors"), &test_error),
                 FERRY_BAD_ARGUMENT, "new head");
    ASSERT_OK(ferry_session_export(trained, test_path("out.tflite"), &test_error));
    ASSERT_OK(ferry_model_open(test_path("out.tflite"), NULL, &exported, &test_error));
    expect_same_answers(trained, exported, NULL, 1e-5);
    ferry_session_destroy(trained);
    ferry_model_destroy(exported);
    ferry_model_destroy(model);
}

TEST(a_checkpoint_of_adapters_needs_the_same_alpha) {
    ferry_model *model = every_kind_of_layer();
    ferry_session *first = train(model, "cpu", LORA(.lora_rank = 2), 1);
    ferry_session *same = train(model, "cpu", LORA(.lora_rank = 2, .lora_alpha = 4, .seed = 9), 0);
    ferry_session *other = train(model, "cpu", LORA(.lora_rank = 2, .lora_alpha = 2), 0);
    const char *path = test_path("state");
    ASSERT_OK(ferry_session_save_checkpoint(first, path, NULL, &test_error));
    ASSERT_OK(ferry_session_load_checkpoint(same, path, NULL, &test_error));
    expect_same_weights(same, first, 0);
    ASSERT_FAILS(ferry_session_load_checkpoint(other, path, NULL, &test_error), FERRY_BAD_DATA,
                 "alpha 4");
    ferry_session_destroy(first);
    ferry_session_destroy(same);
    ferry_session_destroy(other);
    ferry_model_destroy(model);
}
