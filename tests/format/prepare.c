#include "format/files.h"
#include "trainable/export.h"

#include <math.h>
#include <stdlib.h>

static const float input[] = {0.5F, -1};

static int32_t dense(ferry_builder *b, int32_t x, int32_t filter, int32_t bias) {
    return ferry_builder_apply(b, FERRY_OP_FULLY_CONNECTED, FERRY_LIST(x, filter, bias), NULL);
}

/* Four layers: the first two share a filter and a bias, the third has a float16 filter and no bias,
 * and the last is followed by a reshape and a softmax. */
static ferry_model *awkward_model(const ferry_allocator *allocator, ferry_status *status) {
    test_random random = {3};
    ferry_builder *b = ferry_builder_create(allocator);
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(1, 2));
    int32_t tied = random_constant(b, &random, "tied/kernel", FERRY_SHAPE(2, 2), 1);
    int32_t bias = random_constant(b, &random, "shared/bias", FERRY_SHAPE(2), 1);
    x = dense(b, dense(b, x, tied, bias), tied, bias);
    int32_t half = ferry_builder_constant(b, "half[0]", FERRY_FLOAT16, FERRY_SHAPE(2, 2),
                                          (uint16_t[]){0x3C00, 0xC000, 0x3800, 0});
    x = dense(b, x, ferry_builder_apply(b, FERRY_OP_DEQUANTIZE, FERRY_LIST(half), NULL),
              FERRY_NO_TENSOR);
    x = dense(b, x, random_constant(b, &random, "head/kernel", FERRY_SHAPE(3, 2), 1),
              FERRY_NO_TENSOR);
    x = ferry_builder_apply(b, FERRY_OP_ADD,
                            FERRY_LIST(x, random_constant(b, &random, "shift", FERRY_SHAPE(3), 1)),
                            NULL);
    x = ferry_builder_apply(b, FERRY_OP_RESHAPE,
                            FERRY_LIST(x, ferry_builder_integers(b, FERRY_LIST(-1, 3))), NULL);
    ferry_builder_output(b, ferry_builder_apply(b, FERRY_OP_SOFTMAX, FERRY_LIST(x), NULL));
    ferry_builder_signature(b, "serve");
    ferry_model *model = NULL;
    *status = ferry_builder_finish(b, &model, &test_error);
    return model;
}

static ferry_model *awkward_file(void) {
    ferry_status status = FERRY_OK;
    ferry_model *model = awkward_model(NULL, &status);
    ASSERT_OK(status);
    return reopened(model, false);
}

static trainable_model prepared(const ferry_model *model, ferry_training settings) {
    trainable_model result;
    ASSERT_OK(training_prepare(model, 0, &settings, &result, &test_error));
    return result;
}

static const ferry_tensor *weight_of(trainable_model trainable, int32_t index) {
    return trainable.model->graphs[0]->tensors[trainable.weights[index]];
}

TEST(the_setting_picks_weights_and_changes_no_result) {
    const struct {
        const char *trainable;
        int32_t count;
    } cases[] = {{NULL, 6},
                 {" ALL ", 6},
                 {"last:1", 2},
                 {"Last : 3\r\n", 6},
                 {"last:99", 6},
                 {"*/kernel", 2},
                 {"shared/bias", 1},
                 {"half[0], shift,", 2},
                 {"head", 1},
                 {"*", 5},
                 {"operators:0, 2,4", 4},
                 {"last:1,shift", 3},
                 {"operators:0,3,half,last:1", 6},
                 {"all,shift", 6}};
    ferry_model *model = awkward_file();
    const float *expected = run_once(model, input);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        trainable_model trainable =
            prepared(model, FERRY_TRAINING(.trainable = cases[i].trainable));
        ck_assert_msg(trainable.weight_count == cases[i].count, "%s gave %d", cases[i].trainable,
                      trainable.weight_count);
        ck_assert_int_eq(trainable.model->graphs[0]->operator_count,
                         model->graphs[0]->operator_count);
        for (int32_t k = 0; k < trainable.weight_count; k++)
            ck_assert(weight_of(trainable, k)->type == FERRY_FLOAT32 &&
                      weight_of(trainable, k)->data);
        ASSERT_CLOSE(run_once(trainable.model, input), expected, 3, 1e-6);
        ferry_model_destroy(trainable.model);
    }
    ferry_model_destroy(model);
}

TEST_LOOP(sixteen_bit_layers_are_trained_in_float32, 2) {
    ferry_type type = iteration ? FERRY_BFLOAT16 : FERRY_FLOAT16;
    const uint16_t one = iteration ? 0x3F80 : 0x3C00, two = 0x4000;
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(1, 2));
    int32_t filter =
        ferry_builder_constant(b, "w", type, FERRY_SHAPE(1, 2), (uint16_t[]){one, two});
    x = ferry_builder_apply(b, FERRY_OP_CAST, FERRY_LIST(x), FERRY_PARAMS(.out_type = type));
    x = ferry_builder_apply(b, FERRY_OP_CAST, FERRY_LIST(dense(b, x, filter, FERRY_NO_TENSOR)),
                            FERRY_PARAMS(.out_type = FERRY_FLOAT32));
    x = ferry_builder_apply(b, FERRY_OP_CAST, FERRY_LIST(x), FERRY_PARAMS(.out_type = type));
    ferry_model *model = finish_model(b, x);
    trainable_model trainable = prepared(model, FERRY_TRAINING(.trainable = "all"));
    ck_assert_int_eq(weight_of(trainable, 0)->type, FERRY_FLOAT32);
    ck_assert_float_eq(*run_once(trainable.model, input), -1.5F);
    ferry_model_destroy(trainable.model);
    ferry_model_destroy(model);
}

TEST(a_setting_that_picks_nothing_is_refused) {
    const char *const cases[][2] = {{"last:0", "from 1"},           {"last:two", "\"two\""},
                                    {"last:-1", "from 1"},          {"lats:2", "\"head/kernel\""},
                                    {"shift,absent", "\"absent\""}, {"operators:8", "8 operators"},
                                    {"operators:7", "none of"}};
    ferry_model *model = awkward_file();
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        trainable_model trainable;
        ASSERT_FAILS(training_prepare(model, 0, &FERRY_TRAINING(.trainable = cases[i][0]),
                                      &trainable, &test_error),
                     FERRY_BAD_ARGUMENT, cases[i][1]);
        ck_assert_ptr_null(trainable.model);
    }
    ferry_model_destroy(model);
}

/* Weight i is filled with i + 1. */
static ferry_status export_numbered(trainable_model trainable, const char *path) {
    const float **values = test_allocate((size_t)trainable.weight_count * sizeof *values);
    for (int32_t i = 0; i < trainable.weight_count; i++) {
        float *numbers = test_allocate(ferry_tensor_bytes(weight_of(trainable, i)));
        for (size_t k = 0; k < ferry_tensor_elements(weight_of(trainable, i)); k++)
            numbers[k] = (float)(i + 1);
        values[i] = numbers;
    }
    return training_export(&trainable, values, NULL, trainable.model->notes, path, &test_error);
}

TEST_LOOP(an_export_has_the_new_values_and_the_old_signature, 2) {
    const char *path = test_path(iteration ? "out.circle" : "out.tflite");
    ferry_model *model = awkward_file();
    trainable_model trainable = prepared(model, FERRY_TRAINING());
    ferry_model_destroy(model);
    ASSERT_OK(export_numbered(trainable, path));
    model = open_bytes(file_bytes(path));
    for (int32_t i = 0; i < trainable.weight_count; i++)
        ck_assert_float_eq(*(const float *)model->graphs[0]->tensors[trainable.weights[i]]->data,
                           i + 1);
    ck_assert_int_eq(model->graphs[0]->operator_count, 7);
    ck_assert_int_eq(model->graphs[0]->operators[0]->inputs[2],
                     model->graphs[0]->operators[1]->inputs[2]);
    ck_assert_str_eq(ferry_model_signature(model, 0)->input_names[0], "x");
    ferry_model_destroy(model);
    ferry_model_destroy(trainable.model);
}

TEST(a_buffer_that_two_tensors_share_is_not_overwritten) {
    raw_model *raw = raw_begin(2, 3, (float[]){7, 7, 7, 7, 7, 7});
    raw->tensors[RAW_X] = raw->tensors[RAW_W];
    flat_set_ref(&raw->graph, SUBGRAPH_INPUTS, 0);
    ferry_model *model = open_bytes(raw_finish(raw, "TFL3"));
    trainable_model trainable = prepared(model, FERRY_TRAINING());
    ferry_model_destroy(model);
    ASSERT_OK(export_numbered(trainable, test_path("out.tflite")));
    ferry_model_destroy(trainable.model);
    model = open_bytes(file_bytes(test_path("out.tflite")));
    ck_assert_float_eq(*(const float *)model->graphs[0]->tensors[RAW_X]->data, 7);
    ck_assert_float_eq(*(const float *)model->graphs[0]->tensors[RAW_W]->data, 1);
    ferry_model_destroy(model);
}

TEST(a_new_head_has_the_classes_and_follows_the_seed) {
    ferry_model *model = awkward_file();
    uint64_t fingerprints[3];
    for (uint64_t i = 0; i < 3; i++) {
        trainable_model trainable =
            prepared(model, FERRY_TRAINING(.loss = FERRY_LOSS_CCE, .trainable = "last:1",
                                           .classes = 5, .seed = i / 2));
        ck_assert_int_eq(trainable.weight_count, 2);
        ck_assert(ferry_shape_equal(&weight_of(trainable, 0)->shape, &FERRY_SHAPE(5, 2)));
        fingerprints[i] = ferry_model_fingerprint(trainable.model);
        const float *values = weight_of(trainable, 0)->data;
        for (int k = 0; k < 10; k++)
            ck_assert(values[k] != 0 && fabsf(values[k]) <= sqrtf(6.0F / 7));
        ferry_model *saved = reopened(trainable.model, false);
        const float *output = run_once(saved, input);
        ck_assert_float_eq_tol(output[0] + output[1] + output[2] + output[3] + output[4], 1, 1e-6);
        ferry_model_destroy(saved);
    }
    ck_assert(fingerprints[0] == fingerprints[1] && fingerprints[1] != fingerprints[2]);
    ferry_model_destroy(model);
}

static int32_t scaled(ferry_builder *b, int32_t tensor, float scale, int32_t zero_point) {
    ferry_builder_quantize(b, tensor, (ferry_quantization){1, 0, &scale, &zero_point});
    return tensor;
}

/* relu([[1, 0], [0, 2]] x + [1, -1]), with the ReLU left to the range, and then [[1, 1], [-2, 1]].
 */
static ferry_model *int8_model(void) {
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(1, 2));
    x = scaled(b,
               ferry_builder_tensor(b, &(ferry_tensor){.size = sizeof(ferry_tensor),
                                                       .type = FERRY_INT8,
                                                       .shape = ferry_builder_get(b, x)->shape}),
               0.25F, 3);
    ferry_builder_operator(b, &(ferry_operator){.size = sizeof(ferry_operator),
                                                .type = FERRY_OP_QUANTIZE,
                                                .inputs = &(int32_t){0},
                                                .input_count = 1,
                                                .outputs = &x,
                                                .output_count = 1});
    int32_t first =
        ferry_builder_constant(b, "first", FERRY_INT8, FERRY_SHAPE(2, 2), (int8_t[]){2, 0, 0, 16});
    ferry_builder_quantize(b, first, (ferry_quantization){2, 0, (float[]){0.5F, 0.125F}});
    int32_t bias =
        ferry_builder_constant(b, "bias", FERRY_INT32, FERRY_SHAPE(2), (int32_t[]){8, -32});
    x = scaled(b, dense(b, x, first, bias), 0.125F, -128);
    int32_t second = scaled(
        b,
        ferry_builder_constant(b, "second", FERRY_INT8, FERRY_SHAPE(2, 2), (int8_t[]){2, 2, -4, 2}),
        0.5F, 0);
    x = scaled(b, dense(b, x, second, FERRY_NO_TENSOR), 0.25F, 0);
    x = ferry_builder_apply(b, FERRY_OP_DEQUANTIZE, FERRY_LIST(x), NULL);
    ferry_builder_rename(b, x, "scores");
    ferry_builder_signature(b, "serve");
    return reopened(finish_model(b, x), false);
}

TEST_LOOP(quantised_layers_become_float_from_the_first_trained_one, 2) {
    ferry_model *model = int8_model();
    trainable_model trainable =
        prepared(model, FERRY_TRAINING(.trainable = iteration ? "all" : "last:1"));
    ck_assert_int_eq(trainable.weight_count, iteration ? 4 : 2);
    ferry_model *saved = reopened(trainable.model, false);
    const ferry_graph *graph = saved->graphs[0];
    ck_assert_int_eq(graph->operator_count, 4);
    ck_assert_int_eq(graph->operators[iteration ? 1 : 2]->type, FERRY_OP_DEQUANTIZE);
    ck_assert_str_eq(graph->tensors[graph->outputs[0]]->name, "scores");
    ck_assert_str_eq(ferry_model_signature(saved, 0)->output_names[0], "scores");
    ASSERT_CLOSE(run_once(model, input), ((float[]){1.5F, -3}), 2, 0);
    ASSERT_CLOSE(run_once(saved, input), ((float[]){1.5F, -3}), 2, 0);
    ferry_model_destroy(saved);
    ferry_model_destroy(model);
}

typedef struct failing_memory {
    int until_failure, live;
} failing_memory;

static void *failing_allocate(void *user, size_t bytes, size_t alignment) {
    failing_memory *memory = user;
    if (--memory->until_failure == 0)
        return NULL;
    memory->live++;
    return aligned_alloc(alignment, align_up(bytes, alignment));
}

static void failing_release(void *user, void *pointer) {
    ((failing_memory *)user)->live--;
    free(pointer);
}

static ferry_status build_save_open_and_export(const ferry_allocator *allocator) {
    ferry_status status = FERRY_OK;
    ferry_model *model = awkward_model(allocator, &status);
    if (status == FERRY_OK)
        status = ferry_model_save(model, test_path("a.tflite"), &test_error);
    ferry_model_destroy(model);
    FERRY_TRY(status);
    FERRY_TRY(ferry_model_open(test_path("a.tflite"), &FERRY_OPTIONS(.allocator = allocator),
                               &model, &test_error));
    trainable_model trainable;
    status = training_prepare(model, 0, &FERRY_TRAINING(.classes = 5000), &trainable, &test_error);
    ferry_model_destroy(model);
    FERRY_TRY(status);
    status = export_numbered(trainable, test_path("b.tflite"));
    ferry_model_destroy(trainable.model);
    return status;
}

TEST(each_allocation_may_fail) {
    for (int call = 1;; call++) {
        failing_memory memory = {call};
        ferry_status status = build_save_open_and_export(
            &(ferry_allocator){failing_allocate, failing_release, &memory});
        ck_assert_int_eq(memory.live, 0);
        if (memory.until_failure > 0) {
            ASSERT_OK(status);
            break;
        }
        ASSERT_FAILS(status, FERRY_NO_MEMORY, "memory");
    }
}
