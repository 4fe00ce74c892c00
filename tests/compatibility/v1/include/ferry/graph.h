/* A model's graphs, and a builder that makes or edits a model in memory. */
#ifndef FERRY_GRAPH_H
#define FERRY_GRAPH_H

#include "ferry/operators.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct ferry_model ferry_model;

/* One subgraph. Every operator comes after those that produce its inputs. */
typedef struct ferry_graph {
    size_t size;
    const char *name;
    int32_t tensor_count, operator_count, input_count, output_count;
    const ferry_tensor *const *tensors;
    const ferry_operator *const *operators;
    const int32_t *inputs, *outputs;
} ferry_graph;

/* A named way into the model. The names follow the order of the subgraph's inputs and outputs;
 * one that the signature leaves out is "". */
typedef struct ferry_signature {
    size_t size;
    const char *key;
    int32_t subgraph;
    const char *const *input_names;
    const char *const *output_names;
} ferry_signature;

/* These live as long as the model. An index out of range gives NULL. */
FERRY_API int32_t ferry_model_graph_count(const ferry_model *model);
FERRY_API const ferry_graph *ferry_model_graph(const ferry_model *model, int32_t index);
FERRY_API int32_t ferry_model_signature_count(const ferry_model *model);
FERRY_API const ferry_signature *ferry_model_signature(const ferry_model *model, int32_t index);

/* The schema's name, such as "CONV_2D", also for operators that Ferry cannot run; or "UNKNOWN". */
FERRY_API const char *ferry_operator_name(ferry_operator_type type);
/* "float32", "int8" and so on; or "unknown". */
FERRY_API const char *ferry_type_name(ferry_type type);

/* A builder copies all that it is given. It remembers its first error, ignores the calls that
 * follow, which return FERRY_NO_TENSOR, and reports it from ferry_builder_finish():
 *
 *     ferry_builder *b = ferry_builder_create(NULL);
 *     int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(1, 8));
 *     int32_t w = ferry_builder_constant(b, "w", FERRY_FLOAT32, FERRY_SHAPE(4, 8), weights);
 *     ferry_builder_output(b, ferry_builder_apply(b, FERRY_OP_FULLY_CONNECTED, FERRY_LIST(x, w),
 *                          FERRY_PARAMS(.activation = FERRY_ACTIVATION_RELU)));
 *     ferry_status status = ferry_builder_finish(b, &model, &error);
 */
typedef struct ferry_builder ferry_builder;

#define FERRY_COUNT(...) ((int32_t)(sizeof((int32_t[]){__VA_ARGS__}) / sizeof(int32_t)))
#define FERRY_LIST(...) (const int32_t[]){__VA_ARGS__}, FERRY_COUNT(__VA_ARGS__)
#define FERRY_SHAPE(...) ((ferry_shape){FERRY_COUNT(__VA_ARGS__), {__VA_ARGS__}})
#define FERRY_SCALAR ((ferry_shape){0, {0}})
#define FERRY_PARAMS(...) (&(ferry_params){.size = sizeof(ferry_params), __VA_ARGS__})

/* `allocator` may be NULL. Without memory the result is NULL, which the other calls accept. */
FERRY_API ferry_builder *ferry_builder_create(const ferry_allocator *allocator);
/* Ends the builder, whatever the result. On success the caller owns `*model`. */
FERRY_API ferry_status ferry_builder_finish(ferry_builder *builder, ferry_model **model,
                                            ferry_error *error);
/* Ends a builder that will not be finished. */
FERRY_API void ferry_builder_destroy(ferry_builder *builder);

/* Calls act on the current subgraph, at first number 0. Adding one makes it current, and returns
 * its number. */
FERRY_API int32_t ferry_builder_add_subgraph(ferry_builder *builder, const char *name);
FERRY_API void ferry_builder_select_subgraph(ferry_builder *builder, int32_t subgraph);
/* Names the current subgraph; its inputs and outputs go by their tensors' names. */
FERRY_API void ferry_builder_signature(ferry_builder *builder, const char *key);
FERRY_API void ferry_builder_metadata(ferry_builder *builder, const char *name, const void *data,
                                      size_t bytes);

/* These return a tensor id. In an input's shape, -1 is an open axis, at first of length 1. */
FERRY_API int32_t ferry_builder_tensor(ferry_builder *builder, const ferry_tensor *tensor);
FERRY_API int32_t ferry_builder_input(ferry_builder *builder, const char *name, ferry_type type,
                                      ferry_shape shape);
FERRY_API int32_t ferry_builder_constant(ferry_builder *builder, const char *name, ferry_type type,
                                         ferry_shape shape, const void *values);
/* A constant int32 vector, for axes, sizes and the like. */
FERRY_API int32_t ferry_builder_integers(ferry_builder *builder, const int32_t *values,
                                         int32_t count);

/* Appends an operator and makes its outputs, whose ids are consecutive; returns the first. Their
 * shapes and types are inferred, and they take the data input's quantisation. `params` may be
 * NULL; zero stands for 1 in a stride, a dilation and SOFTMAX's beta. */
FERRY_API int32_t ferry_builder_apply(ferry_builder *builder, ferry_operator_type type,
                                      const int32_t *inputs, int32_t input_count,
                                      const ferry_params *params);
/* Appends an operator whose outputs exist already: custom ones, IF, WHILE, QUANTIZE. */
FERRY_API void ferry_builder_operator(ferry_builder *builder, const ferry_operator *op);
FERRY_API void ferry_builder_output(ferry_builder *builder, int32_t tensor);

FERRY_API void ferry_builder_rename(ferry_builder *builder, int32_t tensor, const char *name);
FERRY_API void ferry_builder_quantize(ferry_builder *builder, int32_t tensor,
                                      ferry_quantization quantization);
/* Valid until the builder ends. NULL for a bad id. */
FERRY_API const ferry_tensor *ferry_builder_get(const ferry_builder *builder, int32_t tensor);

#ifdef __cplusplus
}
#endif

#endif
