/* TensorFlow Lite's C API, as libtensorflowlite_c.so exports it. Apps use their own headers, so
 * this one is not installed. docs/switching.md says what is not supported. */
#ifndef FERRY_COMPAT_TFLITE_API_H
#define FERRY_COMPAT_TFLITE_API_H

#include "ferry/graph.h"
#include "interface/tensor.h"

#include <stdarg.h>

typedef struct tflite_options tflite_options;
typedef struct tflite_interpreter tflite_interpreter;
typedef struct tflite_runner tflite_runner;

typedef void tflite_reporter(void *user, const char *format, va_list list);
/* These return a tflite_kernel of some version, or a tflite_operator. */
typedef const void *tflite_find_builtin(void *user, int code, int version);
typedef const void *tflite_find_custom(void *user, const char *name, int version);

/* As in release 2.17. It is returned by value, so a longer one would overrun such an app's. Later
 * releases add to it, and keep `threads` first. */
typedef struct tflite_xnnpack_options {
    int32_t threads;
    uint32_t flags;
    void *weight_cache;
    bool takes_variables;
    const char *weight_cache_file;
} tflite_xnnpack_options;

typedef struct tflite_gpu_options {
    int32_t allows_rounding, usage, priorities[3];
    int64_t flags;
    int32_t most_partitions;
    const char *cache_folder, *model_token;
} tflite_gpu_options;

typedef struct tflite_nnapi_options {
    int preference;
    const char *accelerator, *cache_folder, *model_token;
    int avoids_processor, allows_float16, most_partitions;
    void *support_library;
} tflite_nnapi_options;

enum { TFLITE_EXTERNAL_OPTIONS = 256 };

typedef struct tflite_external_options {
    const char *library;
    int count;
    const char *keys[TFLITE_EXTERNAL_OPTIONS], *values[TFLITE_EXTERNAL_OPTIONS];
    tflite_status (*insert)(struct tflite_external_options *options, const char *key,
                            const char *value);
} tflite_external_options;

#pragma GCC visibility push(default)

/* ---- model.c ---- */

const char *TfLiteVersion(void);
const char *TfLiteExtensionApisVersion(void);
int TfLiteSchemaVersion(void);
ferry_model *TfLiteModelCreateWithErrorReporter(const void *data, size_t bytes,
                                                tflite_reporter *report, void *user);
ferry_model *TfLiteModelCreate(const void *data, size_t bytes);
ferry_model *TfLiteModelCreateFromFileWithErrorReporter(const char *path, tflite_reporter *report,
                                                        void *user);
ferry_model *TfLiteModelCreateFromFile(const char *path);
void TfLiteModelDelete(ferry_model *model);

/* ---- options.c ---- */

tflite_options *TfLiteInterpreterOptionsCreate(void);
tflite_options *TfLiteInterpreterOptionsCopy(const tflite_options *from);
void TfLiteInterpreterOptionsDelete(tflite_options *options);
void TfLiteInterpreterOptionsSetNumThreads(tflite_options *options, int32_t threads);
void TfLiteInterpreterOptionsSetErrorReporter(tflite_options *options, tflite_reporter *report,
                                              void *user);
tflite_status TfLiteInterpreterOptionsEnableCancellation(tflite_options *options, bool enable);
void TfLiteInterpreterOptionsAddDelegate(tflite_options *options, tflite_delegate *delegate);
void TfLiteInterpreterOptionsSetEnableDelegateFallback(tflite_options *options, bool enable);
void TfLiteInterpreterOptionsSetUseNNAPI(tflite_options *options, bool enable);
void TfLiteInterpreterOptionsSetTelemetryProfiler(tflite_options *options, void *profiler);
void TfLiteInterpreterOptionsAddOperator(tflite_options *options, tflite_operator *kernel);
void TfLiteInterpreterOptionsAddCustomOp(tflite_options *options, const char *name,
                                         const tflite_kernel *kernel, int32_t first_version,
                                         int32_t last_version);
void TfLiteInterpreterOptionsAddBuiltinOp(tflite_options *options, int32_t code,
                                          const tflite_kernel *kernel, int32_t first_version,
                                          int32_t last_version);
void TfLiteInterpreterOptionsSetOpResolverExternalWithFallback(
    tflite_options *options, tflite_find_builtin *find_opaque_builtin,
    tflite_find_custom *find_opaque_custom, tflite_find_builtin *find_builtin,
    tflite_find_custom *find_custom, void *user);
void TfLiteInterpreterOptionsSetOpResolverExternal(tflite_options *options,
                                                   tflite_find_builtin *find_builtin,
                                                   tflite_find_custom *find_custom, void *user);
void TfLiteInterpreterOptionsSetOpResolver(tflite_options *options,
                                           tflite_find_builtin *find_builtin,
                                           tflite_find_custom *find_custom, void *user);
void TfLiteInterpreterOptionsSetOpResolverV3(tflite_options *options,
                                             tflite_find_builtin *find_builtin,
                                             tflite_find_custom *find_custom, void *user);
void TfLiteInterpreterOptionsSetOpResolverV2(tflite_options *options,
                                             tflite_find_builtin *find_builtin,
                                             tflite_find_custom *find_custom, void *user);
void TfLiteInterpreterOptionsSetOpResolverV1(tflite_options *options,
                                             tflite_find_builtin *find_builtin,
                                             tflite_find_custom *find_custom, void *user);

/* ---- interpreter.c ---- */

tflite_interpreter *TfLiteInterpreterCreate(const ferry_model *model,
                                            const tflite_options *options);
tflite_interpreter *TfLiteInterpreterCreateWithSelectedOps(const ferry_model *model,
                                                           const tflite_options *options);
void TfLiteInterpreterDelete(tflite_interpreter *self);
tflite_status TfLiteInterpreterModifyGraphWithDelegate(tflite_interpreter *self,
                                                       tflite_delegate *delegate);
tflite_status TfLiteInterpreterAllocateTensors(tflite_interpreter *self);
tflite_status TfLiteInterpreterInvoke(tflite_interpreter *self);
tflite_status TfLiteInterpreterCancel(const tflite_interpreter *self);
tflite_status TfLiteInterpreterResetVariableTensors(tflite_interpreter *self);
tflite_tensor *TfLiteInterpreterGetTensor(const tflite_interpreter *self, int id);
int32_t TfLiteInterpreterGetInputTensorCount(const tflite_interpreter *self);
int32_t TfLiteInterpreterGetOutputTensorCount(const tflite_interpreter *self);
const int *TfLiteInterpreterInputTensorIndices(const tflite_interpreter *self);
const int *TfLiteInterpreterOutputTensorIndices(const tflite_interpreter *self);
int32_t TfLiteInterpreterGetInputTensorIndex(const tflite_interpreter *self, int32_t index);
int32_t TfLiteInterpreterGetOutputTensorIndex(const tflite_interpreter *self, int32_t index);
tflite_tensor *TfLiteInterpreterGetInputTensor(const tflite_interpreter *self, int32_t index);
const tflite_tensor *TfLiteInterpreterGetOutputTensor(const tflite_interpreter *self,
                                                      int32_t index);
tflite_status TfLiteInterpreterResizeInputTensor(tflite_interpreter *self, int32_t index,
                                                 const int *dims, int32_t rank);
int32_t TfLiteInterpreterGetVariableTensorCount(const tflite_interpreter *self);
tflite_tensor *TfLiteInterpreterGetVariableTensor(const tflite_interpreter *self, int32_t index);
tflite_status TfLiteInterpreterSetCustomAllocationForTensor(tflite_interpreter *self, int id,
                                                            const tflite_room *memory,
                                                            int64_t skips_alignment);
tflite_status TfLiteInterpreterEnsureTensorDataIsReadable(tflite_interpreter *self, int id);
tflite_status TfLiteInterpreterSetBufferHandle(tflite_interpreter *self, tflite_tensor *tensor,
                                               int handle, tflite_delegate *delegate);
tflite_status TfLiteInterpreterGetBufferHandle(tflite_interpreter *self, int id, int *handle,
                                               tflite_delegate **delegate);
void TfLiteSetAllowBufferHandleOutput(const tflite_interpreter *self, bool allow);

/* ---- signatures.c ---- */

int32_t TfLiteInterpreterGetSignatureCount(const tflite_interpreter *self);
const char *TfLiteInterpreterGetSignatureKey(const tflite_interpreter *self, int32_t index);
tflite_runner *TfLiteInterpreterGetSignatureRunner(tflite_interpreter *self, const char *key);
void TfLiteSignatureRunnerDelete(tflite_runner *self);
size_t TfLiteSignatureRunnerGetInputCount(const tflite_runner *self);
size_t TfLiteSignatureRunnerGetOutputCount(const tflite_runner *self);
const char *TfLiteSignatureRunnerGetInputName(const tflite_runner *self, int32_t index);
const char *TfLiteSignatureRunnerGetOutputName(const tflite_runner *self, int32_t index);
tflite_tensor *TfLiteSignatureRunnerGetInputTensor(tflite_runner *self, const char *name);
const tflite_tensor *TfLiteSignatureRunnerGetOutputTensor(const tflite_runner *self,
                                                          const char *name);
tflite_status TfLiteSignatureRunnerResizeInputTensor(tflite_runner *self, const char *name,
                                                     const int *dims, int32_t rank);
tflite_status TfLiteSignatureRunnerAllocateTensors(tflite_runner *self);
tflite_status TfLiteSignatureRunnerInvoke(tflite_runner *self);
tflite_status TfLiteSignatureRunnerCancel(tflite_runner *self);

/* ---- tensors.c ---- */

size_t TfLiteIntArrayGetSizeInBytes(int count);
tflite_ints *TfLiteIntArrayCreate(int count);
tflite_ints *TfLiteIntArrayCopy(const tflite_ints *array);
int TfLiteIntArrayEqualsArray(const tflite_ints *array, int count, const int *items);
int TfLiteIntArrayEqual(const tflite_ints *a, const tflite_ints *b);
void TfLiteIntArrayFree(tflite_ints *array);
int TfLiteFloatArrayGetSizeInBytes(int count);
tflite_floats *TfLiteFloatArrayCreate(int count);
tflite_floats *TfLiteFloatArrayCopy(const tflite_floats *array);
void TfLiteFloatArrayFree(tflite_floats *array);
const char *TfLiteTypeGetName(tflite_type type);
tflite_type TfLiteTensorType(const tflite_tensor *tensor);
int32_t TfLiteTensorNumDims(const tflite_tensor *tensor);
int32_t TfLiteTensorDim(const tflite_tensor *tensor, int32_t axis);
const tflite_ints *TfLiteTensorGetDimsSignature(const tflite_tensor *tensor);
size_t TfLiteTensorByteSize(const tflite_tensor *tensor);
void *TfLiteTensorData(const tflite_tensor *tensor);
const char *TfLiteTensorName(const tflite_tensor *tensor);
tflite_scale TfLiteTensorQuantizationParams(const tflite_tensor *tensor);
tflite_status TfLiteTensorCopyFromBuffer(tflite_tensor *tensor, const void *data, size_t bytes);
tflite_status TfLiteTensorCopyToBuffer(const tflite_tensor *tensor, void *data, size_t bytes);
tflite_status TfLiteTensorCopy(const tflite_tensor *from, tflite_tensor *to);
tflite_status TfLiteTensorRealloc(size_t bytes, tflite_tensor *tensor);
tflite_status TfLiteTensorResizeMaybeCopy(size_t bytes, tflite_tensor *tensor, bool keeps_values);
void TfLiteTensorDataFree(tflite_tensor *tensor);
void TfLiteQuantizationFree(tflite_quantization *quantization);
void TfLiteTensorFree(tflite_tensor *tensor);
void TfLiteTensorReset(tflite_type type, const char *name, tflite_ints *shape, tflite_scale scale,
                       char *data, size_t bytes, tflite_storage storage, const void *mapping,
                       bool is_variable, tflite_tensor *tensor);
int TfLiteTensorGetAllocationStrategy(const tflite_tensor *tensor);
int TfLiteTensorGetBufferAddressStability(const tflite_tensor *tensor);
int TfLiteTensorGetDataStability(const tflite_tensor *tensor);
int TfLiteTensorGetDataKnownStep(const tflite_tensor *tensor);
int TfLiteTensorGetShapeKnownStep(const tflite_tensor *tensor);
int32_t TfLiteOpaqueTensorDim(const tflite_tensor *tensor, int32_t axis);
tflite_status TfLiteOpaqueTensorGetNumDimsSignature(const tflite_tensor *tensor, int32_t *rank);
tflite_status TfLiteOpaqueTensorGetDimSignature(const tflite_tensor *tensor, int32_t axis,
                                                int32_t *length);
tflite_status TfLiteOpaqueTensorCopyFromBuffer(tflite_tensor *tensor, const void *data,
                                               size_t bytes);
tflite_status TfLiteOpaqueTensorCopyToBuffer(const tflite_tensor *tensor, void *data, size_t bytes);
void TfLiteOpaqueTensorSetAllocationTypeToDynamic(tflite_tensor *tensor);
tflite_status TfLiteOpaqueTensorGetString(const tflite_tensor *tensor, int index, const char **data,
                                          int *bytes);
tflite_status TfLiteOpaqueTensorWriteStrings(tflite_tensor *tensor, const char *const *data,
                                             int count, const int *bytes);
tflite_status TfLiteOpaqueTensorWriteString(tflite_tensor *tensor, const char *data, int bytes);
tflite_type TfLiteOpaqueTensorType(const tflite_tensor *tensor);
int32_t TfLiteOpaqueTensorNumDims(const tflite_tensor *tensor);
int TfLiteOpaqueTensorIsVariable(const tflite_tensor *tensor);
size_t TfLiteOpaqueTensorByteSize(const tflite_tensor *tensor);
void *TfLiteOpaqueTensorData(const tflite_tensor *tensor);
const char *TfLiteOpaqueTensorName(const tflite_tensor *tensor);
tflite_quantization TfLiteOpaqueTensorGetQuantization(const tflite_tensor *tensor);
tflite_scale TfLiteOpaqueTensorGetQuantizationParams(const tflite_tensor *tensor);
tflite_storage TfLiteOpaqueTensorGetAllocationType(const tflite_tensor *tensor);
int TfLiteOpaqueTensorGetAllocationStrategy(const tflite_tensor *tensor);
int TfLiteOpaqueTensorGetBufferAddressStability(const tflite_tensor *tensor);
int TfLiteOpaqueTensorGetDataStability(const tflite_tensor *tensor);
int TfLiteOpaqueTensorGetDataKnownStep(const tflite_tensor *tensor);
int TfLiteOpaqueTensorGetShapeKnownStep(const tflite_tensor *tensor);
int TfLiteOpaqueTensorGetStringCount(const tflite_tensor *tensor);

/* ---- delegation.c ---- */

tflite_xnnpack_options TfLiteXNNPackDelegateOptionsDefault(void);
tflite_delegate *TfLiteXNNPackDelegateCreate(const tflite_xnnpack_options *options);
tflite_delegate *TfLiteXNNPackDelegateCreateWithThreadpool(const tflite_xnnpack_options *options,
                                                           tflite_context *context);
const tflite_xnnpack_options *TfLiteXNNPackDelegateGetOptions(tflite_delegate *delegate);
int TfLiteXNNPackDelegateGetFlags(tflite_delegate *delegate);
void *TfLiteXNNPackDelegateGetThreadPool(tflite_delegate *delegate);
void TfLiteXNNPackDelegateDelete(tflite_delegate *delegate);
void *TfLiteXNNPackDelegateWeightsCacheCreate(void);
void *TfLiteXNNPackDelegateWeightsCacheCreateWithSize(size_t bytes);
bool TfLiteXNNPackDelegateWeightsCacheFinalizeSoft(void *cache);
bool TfLiteXNNPackDelegateWeightsCacheFinalizeHard(void *cache);
void TfLiteXNNPackDelegateWeightsCacheDelete(void *cache);
tflite_gpu_options TfLiteGpuDelegateOptionsV2Default(void);
tflite_delegate *TfLiteGpuDelegateV2Create(const tflite_gpu_options *options);
void TfLiteGpuDelegateV2Delete(tflite_delegate *delegate);
tflite_nnapi_options TfLiteNnapiDelegateOptionsDefault(void);
tflite_delegate *TfLiteNnapiDelegateCreate(const tflite_nnapi_options *options);
void TfLiteNnapiDelegateDelete(tflite_delegate *delegate);
tflite_status TfLiteExternalDelegateOptionsInsert(tflite_external_options *options, const char *key,
                                                  const char *value);
tflite_external_options TfLiteExternalDelegateOptionsDefault(const char *library);
tflite_delegate *TfLiteExternalDelegateCreate(const tflite_external_options *options);
void TfLiteExternalDelegateDelete(tflite_delegate *delegate);

/* ---- kernels.c ---- */

tflite_operator *TfLiteOperatorCreateWithData(int32_t code, const char *name, int version,
                                              void *user);
tflite_operator *TfLiteOperatorCreate(int32_t code, const char *name, int version, void *user);
void TfLiteOperatorDelete(tflite_operator *self);
int32_t TfLiteOperatorGetBuiltInCode(const tflite_operator *self);
const char *TfLiteOperatorGetCustomName(const tflite_operator *self);
int TfLiteOperatorGetVersion(const tflite_operator *self);
void *TfLiteOperatorGetUserData(const tflite_operator *self);
void TfLiteOperatorSetInplaceOperator(tflite_operator *self, uint64_t may_share);
tflite_delegate TfLiteDelegateCreate(void);
tflite_delegate *TfLiteOpaqueDelegateCreate(const tflite_opaque_delegate *calls);
void TfLiteOpaqueDelegateDelete(tflite_delegate *delegate);
void *TfLiteOpaqueDelegateGetData(const tflite_delegate *delegate);
void TfLiteOperatorSetInit(tflite_operator *self, tflite_init *call);
tflite_status TfLiteOperatorSetInitWithData(tflite_operator *self, tflite_user_init *call);
void TfLiteOperatorSetFree(tflite_operator *self, tflite_end *call);
tflite_status TfLiteOperatorSetFreeWithData(tflite_operator *self, tflite_user_end *call);
void TfLiteOperatorSetPrepare(tflite_operator *self, tflite_work *call);
tflite_status TfLiteOperatorSetPrepareWithData(tflite_operator *self, tflite_user_work *call);
void TfLiteOperatorSetInvoke(tflite_operator *self, tflite_work *call);
tflite_status TfLiteOperatorSetInvokeWithData(tflite_operator *self, tflite_user_work *call);
void TfLiteOperatorSetAsyncKernel(tflite_operator *self, void *call);
tflite_status TfLiteOperatorSetAsyncKernelWithData(tflite_operator *self, void *call);

/* ---- opaque.c ---- */

int TfLiteOpaqueNodeNumberOfInputs(const tflite_node *node);
int TfLiteOpaqueNodeNumberOfOutputs(const tflite_node *node);
int TfLiteOpaqueNodeGetInputTensorIndex(const tflite_node *node, int index);
int TfLiteOpaqueNodeGetOutputTensorIndex(const tflite_node *node, int index);
const tflite_tensor *TfLiteOpaqueNodeGetInput(const tflite_context *context,
                                              const tflite_node *node, int index);
tflite_tensor *TfLiteOpaqueNodeGetOutput(tflite_context *context, const tflite_node *node,
                                         int index);
tflite_status TfLiteOpaqueNodeInputs(const tflite_node *node, const int **ids, int *count);
tflite_status TfLiteOpaqueNodeOutputs(const tflite_node *node, const int **ids, int *count);
tflite_status TfLiteOpaqueNodeTemporaries(const tflite_node *node, const int **ids, int *count);
tflite_status TfLiteOpaqueNodeSetTemporaries(tflite_node *node, const int *ids, int count);
void *TfLiteOpaqueNodeGetUserData(const tflite_node *node);
void *TfLiteOpaqueNodeGetBuiltinData(const tflite_node *node);
tflite_status TfLiteOpaqueNodeGetCustomInitialData(const tflite_node *node, const void **data,
                                                   int *bytes);
tflite_tensor *TfLiteOpaqueContextGetOpaqueTensor(const tflite_context *context, int id);
size_t TfLiteOpaqueContextGetNumTensors(const tflite_context *context);
size_t TfLiteOpaqueContextGetNumNodes(const tflite_context *context);
const char *TfLiteOpaqueContextGetName(const tflite_context *context);
tflite_status TfLiteOpaqueContextGetInputs(const tflite_context *context, const int **ids,
                                           int *count);
tflite_status TfLiteOpaqueContextGetOutputs(const tflite_context *context, const int **ids,
                                            int *count);
tflite_status TfLiteOpaqueContextGetVariables(const tflite_context *context, const int **ids,
                                              int *count);
tflite_status TfLiteOpaqueContextGetExecutionPlan(tflite_context *context, tflite_ints **plan);
tflite_status TfLiteOpaqueContextGetExternalContext(tflite_context *context, void **shared,
                                                    int kind);
tflite_status TfLiteOpaqueContextGetNodeAndRegistration(tflite_context *context, int index,
                                                        tflite_node **node,
                                                        tflite_operator **kernel);
tflite_status TfLiteOpaqueContextReplaceNodeSubsetsWithDelegateKernels(tflite_context *context,
                                                                       tflite_operator *kernel,
                                                                       const tflite_ints *nodes,
                                                                       tflite_delegate *delegate);
tflite_status TfLiteOpaqueContextResizeTensor(tflite_context *context, tflite_tensor *tensor,
                                              tflite_ints *shape);
tflite_status TfLiteOpaqueContextGetSizeOfType(tflite_context *context, tflite_type type,
                                               size_t *bytes);
tflite_status TfLiteOpaqueContextGetMetadata(tflite_context *context, const char *name,
                                             const char **data, size_t *bytes);
void TfLiteOpaqueContextReportErrorVa(tflite_context *context, const char *format, va_list list);
void TfLiteOpaqueContextReportError(tflite_context *context, const char *format, ...);
tflite_status TfLiteOpaqueContextAcquireSubgraphContext(tflite_context *context, int index,
                                                        tflite_context **other);
tflite_status TfLiteOpaqueContextReleaseSubgraphContext(tflite_context *context, int index);
tflite_status TfLiteOpaqueContextMarkSubgraphAsDelegationSkippable(tflite_context *context,
                                                                   int index);
tflite_status TfLiteOpaqueContextGetNodeInitDataMmapInfo(tflite_context *context,
                                                         const tflite_node *node, int *descriptor,
                                                         int64_t *offset, int64_t *bytes);
tflite_tensor *TfLiteOpaqueTensorBuilderCreate(void);
void TfLiteOpaqueTensorBuilderDelete(tflite_tensor *builder);
tflite_status TfLiteOpaqueContextAddTensor(tflite_context *context, tflite_tensor *builder,
                                           int *id);
tflite_tensor *TfLiteOpaqueTensorBuilderSetType(tflite_tensor *builder, tflite_type value);
tflite_tensor *TfLiteOpaqueTensorBuilderSetData(tflite_tensor *builder, void *value);
tflite_tensor *TfLiteOpaqueTensorBuilderSetAllocationType(tflite_tensor *builder,
                                                          tflite_storage value);
tflite_tensor *TfLiteOpaqueTensorBuilderSetQuantizationParams(tflite_tensor *builder,
                                                              tflite_scale value);
tflite_tensor *TfLiteOpaqueTensorBuilderSetQuantization(tflite_tensor *builder,
                                                        tflite_quantization value);

#pragma GCC visibility pop

#endif
