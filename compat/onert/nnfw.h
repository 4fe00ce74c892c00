/* The binary interface of onert 1.30. Apps keep their own headers, so this one is not installed. */
#ifndef FERRY_COMPAT_NNFW_H
#define FERRY_COMPAT_NNFW_H

#include <ferry/types.h>

typedef struct nnfw_session nnfw_session;

typedef enum nnfw_status {
    NNFW_OK,
    NNFW_ERROR,
    NNFW_UNEXPECTED_NULL,
    NNFW_INVALID_STATE,
    NNFW_OUT_OF_MEMORY,
    NNFW_INSUFFICIENT_OUTPUT_SIZE,
    NNFW_DEPRECATED,
} nnfw_status;

typedef enum nnfw_type {
    NNFW_FLOAT32,
    NNFW_INT32,
    NNFW_QUANTIZED_UINT8,
    NNFW_BOOL,
    NNFW_UINT8,
    NNFW_INT64,
    NNFW_QUANTIZED_INT8,
    NNFW_QUANTIZED_INT16,
} nnfw_type;

enum { NNFW_ANY_LAYOUT, NNFW_CHANNELS_LAST, NNFW_CHANNELS_FIRST };
enum { NNFW_PREPARE_PROFILE, NNFW_PREPARE_OWN_OUTPUTS };
enum { NNFW_MAX_RANK = 6 };

typedef struct nnfw_tensorinfo {
    nnfw_type type;
    int32_t rank, dims[NNFW_MAX_RANK];
} nnfw_tensorinfo;

typedef struct nnfw_operand {
    nnfw_tensorinfo info;
    void *data;
} nnfw_operand;

typedef struct nnfw_operands {
    size_t input_count;
    nnfw_operand *inputs;
    size_t output_count;
    nnfw_operand *outputs;
} nnfw_operands;

typedef struct nnfw_custom_kernel {
    void (*run)(nnfw_operands *operands, char *options, size_t option_bytes);
} nnfw_custom_kernel;

/* In each of these, 0 is undefined. */
enum { NNFW_MSE = 1, NNFW_CCE = 2 };
enum { NNFW_MEAN = 1, NNFW_SUM = 2 };
enum { NNFW_SGD = 1, NNFW_ADAM = 2 };
enum { NNFW_SCATTERED_OPERATORS = -2, NNFW_ALL_OPERATORS = -1 };

typedef struct nnfw_train_info {
    float learning_rate;
    uint32_t batch;
    int32_t loss, reduction, optimizer;
    int32_t trainable_operators; /* so many of the last */
} nnfw_train_info;

#define NNFW_API FERRY_API nnfw_status

/* onert declares a few calls without extern "C", so its clients ask for their mangled names. */
#define NNFW_CXX_NAME(function, mangled)                                                           \
    extern FERRY_API __typeof__(function) function##_cxx __asm__(mangled)                          \
        __attribute__((alias(#function)))
#if __SIZEOF_SIZE_T__ == 8
#define MANGLED_SIZE_T "m"
#else
#define MANGLED_SIZE_T "j"
#endif

NNFW_API nnfw_create_session(nnfw_session **session);
NNFW_API nnfw_close_session(nnfw_session *self);
NNFW_API nnfw_load_model_from_file(nnfw_session *self, const char *path);
NNFW_API nnfw_load_circle_from_buffer(nnfw_session *self, uint8_t *data, size_t bytes);
NNFW_API nnfw_prepare(nnfw_session *self);
NNFW_API nnfw_run(nnfw_session *self);
NNFW_API nnfw_run_async(nnfw_session *self);
NNFW_API nnfw_await(nnfw_session *self);
NNFW_API nnfw_query_info_u32(nnfw_session *self, int id, uint32_t *value);

NNFW_API nnfw_input_size(nnfw_session *self, uint32_t *count);
NNFW_API nnfw_output_size(nnfw_session *self, uint32_t *count);
NNFW_API nnfw_input_tensorinfo(nnfw_session *self, uint32_t index, nnfw_tensorinfo *info);
NNFW_API nnfw_output_tensorinfo(nnfw_session *self, uint32_t index, nnfw_tensorinfo *info);
NNFW_API nnfw_input_tensorindex(nnfw_session *self, const char *name, uint32_t *index);
NNFW_API nnfw_output_tensorindex(nnfw_session *self, const char *name, uint32_t *index);
NNFW_API nnfw_set_input_tensorinfo(nnfw_session *self, uint32_t index, const nnfw_tensorinfo *info);
NNFW_API nnfw_set_input(nnfw_session *self, uint32_t index, nnfw_type type, const void *data,
                        size_t bytes);
NNFW_API nnfw_set_output(nnfw_session *self, uint32_t index, nnfw_type type, void *data,
                         size_t bytes);
NNFW_API nnfw_set_input_layout(nnfw_session *self, uint32_t index, int layout);
NNFW_API nnfw_set_output_layout(nnfw_session *self, uint32_t index, int layout);
NNFW_API nnfw_get_output(nnfw_session *self, uint32_t index, nnfw_tensorinfo *info,
                         const void **data);

NNFW_API nnfw_set_available_backends(nnfw_session *self, const char *backends);
NNFW_API nnfw_set_backends_per_operation(nnfw_session *self, const char *pins);
NNFW_API nnfw_set_workspace(nnfw_session *self, const char *folder);
NNFW_API nnfw_set_config(nnfw_session *self, const char *key, const char *value);
NNFW_API nnfw_get_config(nnfw_session *self, const char *key, char *value, size_t bytes);
NNFW_API nnfw_set_prepare_config(nnfw_session *self, int key, const char *value);
NNFW_API nnfw_reset_prepare_config(nnfw_session *self);
NNFW_API nnfw_reset_execute_config(nnfw_session *self);
NNFW_API nnfw_register_custom_op_info(nnfw_session *self, const char *name,
                                      nnfw_custom_kernel *kernel);

NNFW_API nnfw_train_get_traininfo(nnfw_session *self, nnfw_train_info *info);
NNFW_API nnfw_train_set_traininfo(nnfw_session *self, const nnfw_train_info *info);
NNFW_API nnfw_train_prepare(nnfw_session *self);
NNFW_API nnfw_train_input_tensorinfo(nnfw_session *self, uint32_t index, nnfw_tensorinfo *info);
NNFW_API nnfw_train_expected_tensorinfo(nnfw_session *self, uint32_t index, nnfw_tensorinfo *info);
NNFW_API nnfw_train_set_input(nnfw_session *self, uint32_t index, const void *data,
                              const nnfw_tensorinfo *info);
NNFW_API nnfw_train_set_expected(nnfw_session *self, uint32_t index, const void *data,
                                 const nnfw_tensorinfo *info);
NNFW_API nnfw_train_set_output(nnfw_session *self, uint32_t index, nnfw_type type, void *data,
                               size_t bytes);
NNFW_API nnfw_train(nnfw_session *self, bool updates);
NNFW_API nnfw_train_get_loss(nnfw_session *self, uint32_t index, float *loss);
NNFW_API nnfw_train_export_circle(nnfw_session *self, const char *path);
NNFW_API nnfw_train_export_checkpoint(nnfw_session *self, const char *path);
NNFW_API nnfw_train_import_checkpoint(nnfw_session *self, const char *path);

#endif
