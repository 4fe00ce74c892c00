/* What apps and plugins share: statuses, element types, shapes and tensors.
 *
 * Rules for every Ferry header:
 * - A struct whose first member is `size` may grow at its end. Whoever fills it sets `size` to
 *   its sizeof and zeroes what it does not use. Such structs are listed as arrays of pointers.
 * - A struct without `size` never changes, and an enumerator never changes its value.
 */
#ifndef FERRY_TYPES_H
#define FERRY_TYPES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#if defined(__GNUC__)
#define FERRY_API __attribute__((visibility("default")))
#define FERRY_PRINTF(format_at, first_at) __attribute__((format(printf, format_at, first_at)))
#else
#define FERRY_API
#define FERRY_PRINTF(format_at, first_at)
#endif

typedef enum ferry_status {
    FERRY_OK = 0,
    FERRY_BAD_ARGUMENT = 1,  /* the call, an option or a variable is wrong */
    FERRY_BAD_MODEL = 2,     /* the file is foreign, corrupt or inconsistent */
    FERRY_UNSUPPORTED = 3,   /* valid, but beyond Ferry or the chosen backends */
    FERRY_BAD_DATA = 4,      /* inputs, targets or indices do not fit the model */
    FERRY_NO_MEMORY = 5,     /* an allocation failed, or would pass the memory limit */
    FERRY_IO_ERROR = 6,      /* a file could not be read or written */
    FERRY_BACKEND_ERROR = 7, /* a backend or its device is missing, or failed */
    FERRY_CANCELLED = 8,     /* ferry_session_cancel() was called */
    FERRY_OVER_LIMIT = 9,    /* past one of the FERRY_MAX_ limits */
    FERRY_NOT_FINITE = 10,   /* a loss, gradient or update is NaN or infinite; no weight changed */
} ferry_status;

/* Filled by a call that fails, and left alone by one that succeeds. Every call accepts NULL. */
typedef struct ferry_error {
    ferry_status status;
    char message[2044]; /* one line, with any control character as \xNN */
} ferry_error;

/* Returns `status` from the calling function unless it is FERRY_OK. */
#define FERRY_TRY(status)                                                                          \
    do {                                                                                           \
        ferry_status ferry_try_status = (status);                                                  \
        if (ferry_try_status != FERRY_OK)                                                          \
            return ferry_try_status;                                                               \
    } while (0)

typedef enum ferry_log_level {
    FERRY_LOG_ERROR = 1,
    FERRY_LOG_WARN = 2,
    FERRY_LOG_INFO = 3,
    FERRY_LOG_DEBUG = 4,
} ferry_log_level;

/* An app's own memory. Both functions may be called from any thread that calls Ferry. */
typedef struct ferry_allocator {
    void *(*allocate)(void *user, size_t bytes, size_t alignment); /* NULL on failure */
    void (*release)(void *user, void *memory);
    void *user;
} ferry_allocator;

#define FERRY_MAX_RANK 8
#define FERRY_MAX_ELEMENTS INT32_MAX /* in one tensor */
#define FERRY_MAX_OPERATORS 1000000  /* in one model */
#define FERRY_MAX_TENSORS 2000000    /* in one model */
#define FERRY_MAX_NESTING 32         /* of IF and WHILE bodies */
#define FERRY_MAX_THREADS 256        /* in one session */
#if SIZE_MAX > UINT32_MAX
#define FERRY_MAX_ARENA_BYTES (16ULL << 30U)   /* of one tensor, or one backend in one session */
#define FERRY_MAX_UNPACKED_BYTES (4ULL << 30U) /* of a zipped package, or of sparse constants */
#else /* no object may pass PTRDIFF_MAX, and the sum of two such sizes does not wrap */
#define FERRY_MAX_ARENA_BYTES (2047ULL << 20U)
#define FERRY_MAX_UNPACKED_BYTES (2047ULL << 20U)
#endif

/* The values are those of the tflite schema. */
typedef enum ferry_type {
    FERRY_FLOAT32 = 0,
    FERRY_FLOAT16 = 1,
    FERRY_INT32 = 2,
    FERRY_UINT8 = 3,
    FERRY_INT64 = 4,
    FERRY_BOOL = 6, /* one byte, 0 or 1 */
    FERRY_INT16 = 7,
    FERRY_INT8 = 9,
    FERRY_FLOAT64 = 10,
    FERRY_UINT32 = 15,
    FERRY_UINT16 = 16,
    FERRY_INT4 = 17, /* two in a byte, the first in the low half */
    /* Since 1.1. ferry_type_bits() gives 0 for these in a program that was built against 1.0. */
    FERRY_STRING = 5,    /* a ferry_string */
    FERRY_COMPLEX64 = 8, /* two float32, the real part first */
    FERRY_COMPLEX128 = 11,
    FERRY_UINT64 = 12,
    FERRY_RESOURCE = 13, /* an int32 that stands for a variable or a table of the session */
    FERRY_VARIANT = 14,  /* an int32 that stands for a list of tensors */
    FERRY_BFLOAT16 = 18,
    FERRY_INT2 = 19,  /* four in a byte, the first in the lowest bits */
    FERRY_UINT4 = 20, /* laid out like FERRY_INT4 */
    FERRY_FLOAT8_E4M3FN = 21,
    FERRY_FLOAT8_E5M2 = 22,
} ferry_type;

/* Any bytes, without a terminator. */
typedef struct ferry_string {
    const char *data;
    size_t bytes;
} ferry_string;

/* The order in memory of a tensor of rank 4. Other ranks are always row-major. Shapes, axes and
 * broadcasts are always given in the model's own order, N H W C, whatever the layout. */
typedef enum ferry_layout {
    FERRY_NHWC = 0,
    FERRY_NCHW = 1,
} ferry_layout;

typedef struct ferry_shape {
    int32_t rank;
    int32_t dims[FERRY_MAX_RANK];
} ferry_shape;

/* real = scale * (stored - zero_point) */
typedef struct ferry_quantization {
    int32_t count; /* 0: not quantised; 1: per tensor; else one for each index along `axis` */
    int32_t axis;
    const float *scales;
    const int32_t *zero_points; /* `count` of them, like the scales */
} ferry_quantization;

/* Since 1.1. The same, with a scale for each block of a constant. The blocks tile the tensor, and
 * their scales and zero points are in row-major order. Both last as long as its `data`. */
typedef struct ferry_blocks {
    size_t size;
    ferry_shape shape; /* of a block: it has the tensor's rank, and divides each of its axes */
    ferry_type scale_type, zero_point_type;
    const void *scales;
    const void *zero_points; /* NULL if all are 0 */
} ferry_blocks;

/* Tensors are named by id: a position in a list of tensors. */
#define FERRY_NO_TENSOR (-1)

typedef struct ferry_tensor {
    size_t size;
    const char *name; /* never NULL; any bytes, so escape it wherever it is shown */
    ferry_type type;
    ferry_layout layout;
    ferry_shape shape;
    uint32_t open_axes; /* bit i is set if the model lets axis i be resized */
    bool is_variable;   /* state that an operator updates, and that lasts between runs */
    ferry_quantization quantization;
    const void *data;           /* a constant's dense, row-major, aligned values; otherwise NULL */
    const ferry_blocks *blocks; /* since 1.1; NULL, or else `quantization` is empty */
} ferry_tensor;

/* 0 for a value that is not a ferry_type. */
static inline size_t ferry_type_bits(ferry_type type) {
    switch (type) {
    case FERRY_INT2:
        return 2;
    case FERRY_INT4:
    case FERRY_UINT4:
        return 4;
    case FERRY_UINT8:
    case FERRY_INT8:
    case FERRY_BOOL:
    case FERRY_FLOAT8_E4M3FN:
    case FERRY_FLOAT8_E5M2:
        return 8;
    case FERRY_FLOAT16:
    case FERRY_BFLOAT16:
    case FERRY_INT16:
    case FERRY_UINT16:
        return 16;
    case FERRY_FLOAT32:
    case FERRY_INT32:
    case FERRY_UINT32:
    case FERRY_RESOURCE:
    case FERRY_VARIANT:
        return 32;
    case FERRY_INT64:
    case FERRY_UINT64:
    case FERRY_FLOAT64:
    case FERRY_COMPLEX64:
        return 64;
    case FERRY_COMPLEX128:
        return 128;
    case FERRY_STRING:
        return 8 * sizeof(ferry_string);
    }
    return 0;
}

/* Cannot overflow for a shape that came from Ferry. */
static inline size_t ferry_shape_elements(const ferry_shape *shape) {
    size_t elements = 1;
    for (int32_t axis = 0; axis < shape->rank; axis++)
        elements *= (size_t)shape->dims[axis];
    return elements;
}

static inline bool ferry_shape_equal(const ferry_shape *a, const ferry_shape *b) {
    bool equal = a->rank == b->rank;
    for (int32_t axis = 0; equal && axis < a->rank; axis++)
        equal = a->dims[axis] == b->dims[axis];
    return equal;
}

static inline size_t ferry_tensor_elements(const ferry_tensor *tensor) {
    return ferry_shape_elements(&tensor->shape);
}

/* SIZE_MAX if a size_t cannot hold it. Ferry runs no tensor past FERRY_MAX_ARENA_BYTES. */
static inline size_t ferry_tensor_bytes(const ferry_tensor *tensor) {
    uint64_t bits = (uint64_t)ferry_tensor_elements(tensor) * ferry_type_bits(tensor->type);
    uint64_t bytes = (bits + 7) / 8;
    return bytes < SIZE_MAX ? (size_t)bytes : SIZE_MAX;
}

/* Whether the elements lie in the model's own order, as they also do under NCHW when there is one
 * channel or one pixel. A reshape between two such tensors moves nothing. */
static inline bool ferry_tensor_is_row_major(const ferry_tensor *tensor) {
    const int32_t *dims = tensor->shape.dims;
    return tensor->layout == FERRY_NHWC || tensor->shape.rank != 4 || dims[3] == 1 ||
           (dims[1] == 1 && dims[2] == 1);
}

/* The distance in elements along each of the model's axes, under the tensor's layout. */
static inline void ferry_tensor_strides(const ferry_tensor *tensor,
                                        size_t strides[FERRY_MAX_RANK]) {
    const int32_t *dims = tensor->shape.dims;
    size_t stride = 1;
    for (int32_t axis = tensor->shape.rank - 1; axis >= 0; axis--) {
        strides[axis] = stride;
        stride *= (size_t)dims[axis];
    }
    if (tensor->layout == FERRY_NCHW && tensor->shape.rank == 4) {
        strides[1] = (size_t)dims[2];
        strides[2] = 1;
        strides[3] = (size_t)dims[1] * (size_t)dims[2];
    }
}

/* ---- Devices, since 1.1 ---- */

typedef enum ferry_device_kind {
    FERRY_DEVICE_OTHER = 0,
    FERRY_DEVICE_CPU = 1,
    FERRY_DEVICE_GPU = 2,
    FERRY_DEVICE_NPU = 3,
} ferry_device_kind;

typedef struct ferry_device {
    size_t size;
    const char *id; /* the value of the backend's option `device`; "" if there is no choice */
    const char *name;
    ferry_device_kind kind;
    bool is_chosen;        /* the backend uses this one under the present options */
    uint64_t memory_bytes; /* 0 if it is not known */
} ferry_device;

typedef enum ferry_handle_kind {
    FERRY_HANDLE_DMA_BUF = 1,         /* `descriptor`: a dma-buf, or other memory that mmap takes */
    FERRY_HANDLE_HARDWARE_BUFFER = 2, /* `object`: an AHardwareBuffer, with no gaps between rows */
    FERRY_HANDLE_NATIVE = 3,          /* `object`: as the backend defines it, such as a cl_mem */
} ferry_handle_kind;

/* Memory that Ferry did not allocate. A dense, row-major tensor starts `offset` bytes into it. */
typedef struct ferry_handle {
    size_t size;
    ferry_handle_kind kind;
    int descriptor;
    void *object;
    size_t offset;
} ferry_handle;

#define FERRY_HANDLE(...) ((ferry_handle){.size = sizeof(ferry_handle), __VA_ARGS__})

typedef enum ferry_loss {
    FERRY_LOSS_MSE = 1, /* the mean over all elements of the squared error */
    FERRY_LOSS_CCE = 2, /* the mean cross entropy, with the classes along the last axis */
    FERRY_LOSS_BCE = 3, /* the mean binary cross entropy over all elements */
    /* Since 1.1, and also means over all elements. */
    FERRY_LOSS_MAE = 4,   /* the absolute error */
    FERRY_LOSS_HUBER = 5, /* e * e / 2 for an error e up to delta, and linear from there */
    /* The app's own: its target is the derivative of that loss. A backend computes the mean of
     * prediction * target. */
    FERRY_LOSS_CUSTOM = 6,
} ferry_loss;

typedef enum ferry_optimizer {
    FERRY_OPTIMIZER_SGD = 1,   /* v = momentum * v - rate * g;  w += v */
    FERRY_OPTIMIZER_ADAM = 2,  /* as in Keras */
    FERRY_OPTIMIZER_ADAMW = 3, /* since 1.1: Adam with weight decay, as in PyTorch */
} ferry_optimizer;

#ifdef __cplusplus
}
#endif

#endif
