/* An app's own operators and delegates. */
#include "app.h"

#include <stdio.h>
#include <stdlib.h>

static const float signed_values[] = {-1, 2, -3, 4, 5};
static int live_states;
static tflite_interpreter *to_cancel;

static ferry_model *custom_model(const char *name) {
    ferry_builder *builder = ferry_builder_create(NULL);
    int32_t x = ferry_builder_input(builder, "x", FERRY_FLOAT32, FERRY_SHAPE(-1));
    int32_t middle = declare_tensor(builder, "middle", FERRY_FLOAT32, FERRY_SHAPE(1));
    int32_t last = declare_tensor(builder, "last", FERRY_FLOAT32, FERRY_SHAPE(1));
    add_plain(builder, FERRY_OP_CUSTOM, name, &x, 1, middle);
    add_plain(builder, FERRY_OP_CUSTOM, name, &middle, 1, last);
    return finish_model(builder, add_unary(builder, FERRY_OP_NEG, last));
}

static void *start_count(tflite_context *context, const char *options, size_t bytes) {
    (void)context, (void)options, (void)bytes;
    live_states++;
    return calloc(1, sizeof(float));
}

static void end_count(tflite_context *context, void *state) {
    (void)context;
    live_states--;
    free(state);
}

static tflite_status keep_shape(tflite_context *context, tflite_node *node) {
    return context->resize(context, TfLiteOpaqueNodeGetOutput(context, node, 0),
                           TfLiteIntArrayCopy(TfLiteOpaqueNodeGetInput(context, node, 0)->shape));
}

/* Adds the number of this node's runs. */
static tflite_status add_count(tflite_context *context, tflite_node *node) {
    const tflite_tensor *input = &context->tensors[node->inputs->items[0]];
    float *output = context->tensors[node->outputs->items[0]].data, *count = node->state;
    *count += 1;
    for (int i = 0; i < input->shape->items[0]; i++)
        output[i] = ((const float *)input->data)[i] + *count;
    return to_cancel ? TfLiteInterpreterCancel(to_cancel) : TFLITE_OK;
}

static const tflite_kernel counter = {start_count, end_count, keep_shape, add_count};

TEST(each_custom_node_keeps_one_state_through_all_shapes) {
    tflite_options *options = app_options();
    TfLiteInterpreterOptionsAddCustomOp(options, "Count", &counter, 1, 1);
    tflite_interpreter *interpreter = app_open(custom_model("Count"), options);
    const int lengths[] = {2, 5, 2};
    for (int turn = 0; turn < 3; turn++) {
        const tflite_tensor *output = app_run(interpreter, signed_values, lengths[turn]);
        ck_assert_int_eq(TfLiteTensorDim(output, 0), lengths[turn]);
        ck_assert_float_eq(((float *)output->data)[1], -2.0F - 2.0F * (float)(turn + 1));
    }
    ck_assert_int_eq(live_states, 2);
    TfLiteInterpreterDelete(interpreter);
    ck_assert_int_eq(live_states, 0);
}

static bool is_y(const uint32_t *string) {
    return string[0] == 1 && memcmp(string + 1, "y", 2) == 0;
}

/* Points every reference to a string that is "y" at the last one, as a writer may. */
static void share_name(uint32_t *words, size_t count) {
    size_t last = count - 2;
    while (last > 0 && !is_y(words + last))
        last--;
    for (size_t i = 0; i < last; i++)
        if (words[i] % 4 == 0 && i + words[i] / 4 < last && is_y(words + i + words[i] / 4))
            words[i] = (uint32_t)(last - i) * 4;
}

TEST(custom_nodes_that_look_alike_in_two_subgraphs_have_a_state_each) {
    ferry_builder *builder = ferry_builder_create(NULL);
    for (int i = 0; i < 2; i++) {
        if (i)
            ferry_builder_add_subgraph(builder, "second");
        int32_t x = ferry_builder_input(builder, "x", FERRY_FLOAT32, FERRY_SHAPE(1));
        int32_t y = declare_tensor(builder, "y", FERRY_FLOAT32, FERRY_SHAPE(1));
        add_plain(builder, FERRY_OP_CUSTOM, "Count", &x, 1, y);
        ferry_builder_output(builder, y);
        ferry_builder_signature(builder, i ? "second" : "first");
    }
    ferry_model *model = finish_model(builder, FERRY_NO_TENSOR);
    ASSERT_OK(ferry_model_save(model, test_path("model.tflite"), &test_error));
    ferry_model_destroy(model);
    static uint32_t words[1024];
    FILE *file = fopen(test_path("model.tflite"), "rb");
    ck_assert_ptr_nonnull(file);
    const size_t bytes = fread(words, 1, sizeof words, file);
    fclose(file);
    share_name(words, bytes / sizeof *words);

    tflite_options *options = app_options();
    TfLiteInterpreterOptionsAddCustomOp(options, "Count", &counter, 1, 1);
    model = TfLiteModelCreate(words, bytes);
    tflite_interpreter *interpreter = TfLiteInterpreterCreate(model, options);
    ck_assert_ptr_eq(ferry_model_graph(model, 0)->tensors[1]->name,
                     ferry_model_graph(model, 1)->tensors[1]->name);
    for (int i = 0; i < 2; i++) {
        tflite_runner *runner =
            TfLiteInterpreterGetSignatureRunner(interpreter, i ? "second" : "first");
        ASSERT_DONE(TfLiteSignatureRunnerAllocateTensors(runner));
        ASSERT_DONE(TfLiteSignatureRunnerInvoke(runner));
        ck_assert_float_eq(*(float *)TfLiteSignatureRunnerGetOutputTensor(runner, "y")->data, 1);
    }
    ck_assert_int_eq(live_states, 2);
    TfLiteInterpreterDelete(interpreter);
    TfLiteInterpreterOptionsDelete(options);
    TfLiteModelDelete(model);
}

static tflite_status size_later(tflite_context *context, tflite_node *node) {
    TfLiteOpaqueTensorSetAllocationTypeToDynamic(TfLiteOpaqueNodeGetOutput(context, node, 0));
    return TFLITE_OK;
}

static tflite_status keep_positives(void *runs, tflite_context *context, tflite_node *node) {
    const tflite_tensor *input = TfLiteOpaqueNodeGetInput(context, node, 0);
    tflite_tensor *output = TfLiteOpaqueNodeGetOutput(context, node, 0);
    float kept[sizeof signed_values / sizeof(float)];
    tflite_ints *shape = TfLiteIntArrayCreate(1);
    for (int i = 0; i < TfLiteOpaqueTensorDim(input, 0); i++)
        if (((const float *)input->data)[i] > 0)
            kept[shape->items[0]++] = ((const float *)input->data)[i];
    ++*(int *)runs;
    ASSERT_DONE(TfLiteOpaqueContextResizeTensor(context, output, shape));
    return TfLiteOpaqueTensorCopyFromBuffer(output, kept, output->bytes);
}

TEST(a_custom_operator_sizes_its_output_as_it_runs) {
    int runs = 0;
    tflite_operator *kernel = TfLiteOperatorCreate(FERRY_OP_CUSTOM, "Positives", 1, &runs);
    TfLiteOperatorSetPrepare(kernel, size_later);
    TfLiteOperatorSetInvokeWithData(kernel, keep_positives);
    tflite_options *options = app_options();
    TfLiteInterpreterOptionsAddOperator(options, kernel);
    tflite_interpreter *interpreter = app_open(custom_model("Positives"), options);
    const tflite_tensor *output = app_run(interpreter, signed_values, 4);
    ck_assert_uint_eq(output->bytes, 2 * sizeof(float));
    ck_assert_uint_eq(app_run(interpreter, signed_values + 1, 4)->bytes, 3 * sizeof(float));
    ASSERT_CLOSE(output->data, ((float[]){-2, -4, -5}), 3, 0);
    ck_assert_uint_eq(app_run(interpreter, signed_values, 1)->bytes, 0);
    ck_assert_int_eq(runs, 6);
    TfLiteInterpreterDelete(interpreter);
    TfLiteOperatorDelete(kernel);
}

static const void *find_counter(void *user, const char *name, int version) {
    return !strcmp(name, user) && version == 1 ? &counter : NULL;
}

TEST(a_run_is_cancelled_only_if_the_options_allow_it) {
    tflite_options *options = app_options();
    TfLiteInterpreterOptionsSetOpResolverV1(options, NULL, find_counter, "Count");
    TfLiteInterpreterOptionsEnableCancellation(options, true);
    tflite_interpreter *interpreter = app_open(custom_model("Count"), options);
    ASSERT_DONE(TfLiteInterpreterCancel(interpreter));
    app_run(interpreter, signed_values, 2);
    to_cancel = interpreter;
    ck_assert_int_eq(TfLiteInterpreterInvoke(interpreter), TFLITE_CANCELLED);
    to_cancel = NULL;
    ASSERT_DONE(TfLiteInterpreterInvoke(interpreter));
    TfLiteInterpreterDelete(interpreter);

    interpreter = app_open(custom_model("Unknown"), app_options());
    ck_assert_int_eq(TfLiteInterpreterCancel(interpreter), TFLITE_ERROR);
    ck_assert_int_eq(TfLiteInterpreterAllocateTensors(interpreter), TFLITE_ERROR);
    ASSERT_REPORTED("custom \"Unknown\"");
    TfLiteInterpreterDelete(interpreter);
}

static tflite_delegate *load_toy(const char *key, const char *value) {
    tflite_external_options options = TfLiteExternalDelegateOptionsDefault(TOY_DELEGATE);
    ASSERT_DONE(options.insert(&options, key, value));
    tflite_delegate *toy = TfLiteExternalDelegateCreate(&options);
    ck_assert_ptr_nonnull(toy);
    return toy;
}

TEST_LOOP(the_first_delegate_in_the_options_goes_first, 2) {
    tflite_delegate *delegates[] = {load_toy("shift", "10"), TfLiteXNNPackDelegateCreate(NULL)};
    tflite_options *options = app_options();
    TfLiteInterpreterOptionsAddDelegate(options, delegates[iteration]);
    TfLiteInterpreterOptionsAddDelegate(options, delegates[1 - iteration]);
    tflite_interpreter *interpreter = app_open(doubling_model(), options);
    ck_assert_ptr_nonnull(TfLiteInterpreterGetInputTensor(interpreter, 0)->data);
    for (int count = 2; count < 5; count++)
        ck_assert_float_eq(((float *)app_run(interpreter, signed_values, count)->data)[1],
                           iteration ? 4 : 14);
    TfLiteInterpreterDelete(interpreter);
    TfLiteExternalDelegateDelete(delegates[0]);
    TfLiteXNNPackDelegateDelete(delegates[1]);
}

TEST(a_delegate_that_fails_is_refused_or_undone) {
    tflite_delegate *unfit = load_toy("fail", "choose"), *broken = load_toy("fail", "invoke");
    tflite_options *options = app_options();
    TfLiteInterpreterOptionsAddDelegate(options, unfit);
    ck_assert_ptr_null(app_open(doubling_model(), options));
    ASSERT_REPORTED("told to fail in choose");

    options = app_options();
    TfLiteInterpreterOptionsSetEnableDelegateFallback(options, true);
    tflite_interpreter *interpreter = app_open(doubling_model(), options);
    const tflite_tensor *output = app_run(interpreter, signed_values, 2);
    ck_assert_int_eq(TfLiteInterpreterModifyGraphWithDelegate(interpreter, unfit),
                     TFLITE_DELEGATE_ERROR);
    ASSERT_DONE(TfLiteInterpreterModifyGraphWithDelegate(interpreter, broken));
    ((float *)TfLiteInterpreterGetInputTensor(interpreter, 0)->data)[1] = 21;
    ck_assert_int_eq(TfLiteInterpreterInvoke(interpreter), TFLITE_DELEGATE_ERROR);
    ck_assert_float_eq(((float *)output->data)[1], 42);
    ASSERT_DONE(TfLiteInterpreterInvoke(interpreter));
    TfLiteInterpreterDelete(interpreter);
    TfLiteExternalDelegateDelete(unfit);
    TfLiteExternalDelegateDelete(broken);
}

static tflite_status copy_input(tflite_context *context, tflite_node *node) {
    return TfLiteTensorCopy(TfLiteOpaqueNodeGetInput(context, node, 0),
                            TfLiteOpaqueNodeGetOutput(context, node, 0));
}

static tflite_status take_all(tflite_context *context, tflite_delegate *delegate, void *user) {
    tflite_ints *plan = NULL;
    tflite_node *node = NULL;
    tflite_operator *kernel = NULL;
    ck_assert_ptr_eq(TfLiteOpaqueDelegateGetData(delegate), user);
    ASSERT_DONE(TfLiteOpaqueContextGetExecutionPlan(context, &plan));
    ASSERT_DONE(TfLiteOpaqueContextGetNodeAndRegistration(context, 0, &node, &kernel));
    ck_assert_int_eq(TfLiteOperatorGetBuiltInCode(kernel), FERRY_OP_ADD);
    kernel = TfLiteOperatorCreate(TFLITE_DELEGATE_CODE, "Copy", 1, NULL);
    TfLiteOperatorSetInvoke(kernel, copy_input);
    return TfLiteOpaqueContextReplaceNodeSubsetsWithDelegateKernels(context, kernel, plan,
                                                                    delegate);
}

TEST(an_opaque_delegate_replaces_nodes) {
    tflite_delegate *delegate =
        TfLiteOpaqueDelegateCreate(&(tflite_opaque_delegate){&live_states, take_all});
    tflite_options *options = app_options();
    TfLiteInterpreterOptionsAddDelegate(options, delegate);
    tflite_interpreter *interpreter = app_open(doubling_model(), options);
    ASSERT_CLOSE(app_run(interpreter, signed_values, 2)->data, signed_values, 2, 0);
    TfLiteInterpreterDelete(interpreter);
    TfLiteOpaqueDelegateDelete(delegate);
}
