/* The opaque API's contexts and nodes, which are the plain structs under other names. */
#include "api.h"
#include "interface/subgraph.h"

#include <stdio.h>
#include <stdlib.h>

static tflite_status show_list(const tflite_ints *list, const int **items, int *count) {
    *items = list->items;
    *count = list->count;
    return TFLITE_OK;
}

static int item_of(const tflite_ints *list, int index) {
    return index >= 0 && index < list->count ? list->items[index] : -1;
}

/* ---- Nodes ---- */

int TfLiteOpaqueNodeNumberOfInputs(const tflite_node *node) {
    return node->inputs->count;
}

int TfLiteOpaqueNodeNumberOfOutputs(const tflite_node *node) {
    return node->outputs->count;
}

int TfLiteOpaqueNodeGetInputTensorIndex(const tflite_node *node, int index) {
    return item_of(node->inputs, index);
}

int TfLiteOpaqueNodeGetOutputTensorIndex(const tflite_node *node, int index) {
    return item_of(node->outputs, index);
}

const tflite_tensor *TfLiteOpaqueNodeGetInput(const tflite_context *context,
                                              const tflite_node *node, int index) {
    return TfLiteOpaqueContextGetOpaqueTensor(context, item_of(node->inputs, index));
}

tflite_tensor *TfLiteOpaqueNodeGetOutput(tflite_context *context, const tflite_node *node,
                                         int index) {
    return TfLiteOpaqueContextGetOpaqueTensor(context, item_of(node->outputs, index));
}

tflite_status TfLiteOpaqueNodeInputs(const tflite_node *node, const int **ids, int *count) {
    return show_list(node->inputs, ids, count);
}

tflite_status TfLiteOpaqueNodeOutputs(const tflite_node *node, const int **ids, int *count) {
    return show_list(node->outputs, ids, count);
}

tflite_status TfLiteOpaqueNodeTemporaries(const tflite_node *node, const int **ids, int *count) {
    return show_list(node->temporaries, ids, count);
}

tflite_status TfLiteOpaqueNodeSetTemporaries(tflite_node *node, const int *ids, int count) {
    tflite_ints *list = tflite_ints_make(ids, count);
    if (!list)
        return TFLITE_ERROR;
    free(node->temporaries);
    node->temporaries = list;
    return TFLITE_OK;
}

void *TfLiteOpaqueNodeGetUserData(const tflite_node *node) {
    return node->state;
}

void *TfLiteOpaqueNodeGetBuiltinData(const tflite_node *node) {
    return node->options;
}

tflite_status TfLiteOpaqueNodeGetCustomInitialData(const tflite_node *node, const void **data,
                                                   int *bytes) {
    *data = node->custom_options;
    *bytes = node->custom_option_bytes;
    return TFLITE_OK;
}

/* ---- Contexts ---- */

tflite_tensor *TfLiteOpaqueContextGetOpaqueTensor(const tflite_context *context, int id) {
    return id >= 0 && (size_t)id < context->tensor_count ? &context->tensors[id] : NULL;
}

size_t TfLiteOpaqueContextGetNumTensors(const tflite_context *context) {
    return context->tensor_count;
}

size_t TfLiteOpaqueContextGetNumNodes(const tflite_context *context) {
    return (size_t)subgraph_of(context)->node_count;
}

const char *TfLiteOpaqueContextGetName(const tflite_context *context) {
    (void)context;
    return "";
}

tflite_status TfLiteOpaqueContextGetInputs(const tflite_context *context, const int **ids,
                                           int *count) {
    return show_list(subgraph_of(context)->inputs, ids, count);
}

tflite_status TfLiteOpaqueContextGetOutputs(const tflite_context *context, const int **ids,
                                            int *count) {
    return show_list(subgraph_of(context)->outputs, ids, count);
}

tflite_status TfLiteOpaqueContextGetVariables(const tflite_context *context, const int **ids,
                                              int *count) {
    return show_list(subgraph_of(context)->variables, ids, count);
}

tflite_status TfLiteOpaqueContextGetExecutionPlan(tflite_context *context, tflite_ints **plan) {
    return context->get_plan(context, plan);
}

tflite_status TfLiteOpaqueContextGetExternalContext(tflite_context *context, void **shared,
                                                    int kind) {
    *shared = context->get_shared(context, kind);
    return TFLITE_OK;
}

tflite_status TfLiteOpaqueContextGetNodeAndRegistration(tflite_context *context, int index,
                                                        tflite_node **node,
                                                        tflite_operator **kernel) {
    tflite_kernel *plain = NULL;
    if (context->get_node(context, index, node, &plain))
        return TFLITE_ERROR;
    *kernel = plain->opaque ? plain->opaque : &subgraph_of(context)->nodes[index]->opaque;
    return TFLITE_OK;
}

tflite_status TfLiteOpaqueContextReplaceNodeSubsetsWithDelegateKernels(tflite_context *context,
                                                                       tflite_operator *kernel,
                                                                       const tflite_ints *nodes,
                                                                       tflite_delegate *delegate) {
    if (!kernel)
        return TFLITE_DELEGATE_ERROR;
    kernel->code = TFLITE_DELEGATE_CODE;
    return context->replace(context,
                            (tflite_kernel){.custom_name = kernel->custom_name, .opaque = kernel},
                            nodes, delegate);
}

tflite_status TfLiteOpaqueContextResizeTensor(tflite_context *context, tflite_tensor *tensor,
                                              tflite_ints *shape) {
    return context->resize(context, tensor, shape);
}

tflite_status TfLiteOpaqueContextGetSizeOfType(tflite_context *context, tflite_type type,
                                               size_t *bytes) {
    *bytes = (tflite_type_bits(type) + 7) / 8;
    if (!*bytes)
        context->report(context, "the type %s has no size", TfLiteTypeGetName(type));
    return *bytes ? TFLITE_OK : TFLITE_ERROR;
}

tflite_status TfLiteOpaqueContextGetMetadata(tflite_context *context, const char *name,
                                             const char **data, size_t *bytes) {
    return context->get_metadata(context, name, data, bytes);
}

void TfLiteOpaqueContextReportErrorVa(tflite_context *context, const char *format, va_list list) {
    char message[sizeof subgraph_of(context)->message];
    vsnprintf(message, sizeof message, format, list);
    context->report(context, "%s", message);
}

void TfLiteOpaqueContextReportError(tflite_context *context, const char *format, ...) {
    va_list list;
    va_start(list, format);
    TfLiteOpaqueContextReportErrorVa(context, format, list);
    va_end(list);
}

tflite_status TfLiteOpaqueContextAcquireSubgraphContext(tflite_context *context, int index,
                                                        tflite_context **other) {
    return context->enter_subgraph(context, index, other);
}

tflite_status TfLiteOpaqueContextReleaseSubgraphContext(tflite_context *context, int index) {
    return context->leave_subgraph(context, index);
}

tflite_status TfLiteOpaqueContextMarkSubgraphAsDelegationSkippable(tflite_context *context,
                                                                   int index) {
    return context->leave_subgraph(context, index);
}

tflite_status TfLiteOpaqueContextGetNodeInitDataMmapInfo(tflite_context *context,
                                                         const tflite_node *node, int *descriptor,
                                                         int64_t *offset, int64_t *bytes) {
    (void)node;
    *descriptor = -1;
    *offset = *bytes = 0;
    context->report(context, "Ferry does not say where in its file a node's options lie");
    return TFLITE_ERROR;
}

/* ---- New tensors. A builder is a tensor without a shape. ---- */

tflite_tensor *TfLiteOpaqueTensorBuilderCreate(void) {
    return calloc(1, sizeof(tflite_tensor));
}

void TfLiteOpaqueTensorBuilderDelete(tflite_tensor *builder) {
    free(builder);
}

/* NOLINTBEGIN(bugprone-macro-parentheses): it defines a function */
#define SETTER(name, type, member)                                                                 \
    tflite_tensor *TfLiteOpaqueTensorBuilderSet##name(tflite_tensor *builder, type value) {        \
        builder->member = value;                                                                   \
        return builder;                                                                            \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

SETTER(Type, tflite_type, type)
SETTER(Data, void *, data)
SETTER(AllocationType, tflite_storage, storage)
SETTER(QuantizationParams, tflite_scale, scale)
SETTER(Quantization, tflite_quantization, quantization)

tflite_status TfLiteOpaqueContextAddTensor(tflite_context *context, tflite_tensor *builder,
                                           int *id) {
    bool is_in_arena = builder->storage == TFLITE_ARENA || builder->storage == TFLITE_LASTING_ARENA;
    if (builder->data ? builder->storage != TFLITE_HEAP : !is_in_arena) {
        context->report(context, "a new tensor is dynamic with data, or in an arena without");
        return TFLITE_ERROR;
    }
    int made = 0;
    if (context->add_tensors(context, 1, &made))
        return TFLITE_ERROR;
    context->tensors[made] = *builder;
    context->tensors[made].handle = TFLITE_NO_HANDLE;
    if (id)
        *id = made;
    return TFLITE_OK;
}
