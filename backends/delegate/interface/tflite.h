/* The structs that TensorFlow Lite shares with apps, delegates and custom operators. Their layouts
 * and numbers are fixed by binaries that exist; the names of the members are Ferry's. */
#ifndef FERRY_DELEGATE_TFLITE_H
#define FERRY_DELEGATE_TFLITE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum tflite_status {
    TFLITE_OK = 0,
    TFLITE_ERROR = 1,
    TFLITE_DELEGATE_ERROR = 2,
    TFLITE_CANCELLED = 8,
} tflite_status;

/* Not the schema's numbers: tflite_type_of() converts. */
typedef int32_t tflite_type;
enum { TFLITE_NO_TYPE = 0, TFLITE_STRING = 5 };

/* Where a tensor's values lie. */
typedef enum tflite_storage {
    TFLITE_NOWHERE = 0,
    TFLITE_CONSTANT = 1,
    TFLITE_ARENA = 2,
    TFLITE_LASTING_ARENA = 3,
    TFLITE_HEAP = 4,          /* from malloc(), and sized as the operator runs */
    TFLITE_HEAP_CONSTANT = 5, /* from malloc(), and filled as the operator prepares */
    TFLITE_APP_MEMORY = 6,
    TFLITE_DEVICE = 8,
} tflite_storage;

enum {
    TFLITE_ALIGNMENT = 64,
    TFLITE_DELEGATE_CODE = 51, /* the operator that stands for a delegate's nodes */
    TFLITE_NO_HANDLE = -1,
    TFLITE_AFFINE = 1,
};

/* Both come from malloc(), since they change hands. */
typedef struct tflite_ints {
    int count;
    int items[];
} tflite_ints;

typedef struct tflite_floats {
    int count;
    float items[];
} tflite_floats;

typedef struct tflite_scale {
    float scale;
    int32_t zero_point;
} tflite_scale;

typedef struct tflite_affine {
    tflite_floats *scales;
    tflite_ints *zero_points;
    int32_t axis;
} tflite_affine;

typedef struct tflite_quantization {
    int32_t kind; /* 0, or TFLITE_AFFINE */
    tflite_affine *affine;
} tflite_quantization;

typedef struct tflite_context tflite_context;
typedef struct tflite_delegate tflite_delegate;

typedef struct tflite_tensor {
    tflite_type type;
    void *data;
    tflite_ints *shape;
    tflite_scale scale; /* zero unless the whole tensor has one */
    tflite_storage storage;
    size_t bytes;
    const void *mapping;
    const char *name;
    tflite_delegate *delegate;
    int handle;    /* of the delegate's own copy */
    bool is_stale; /* that copy is the newer */
    bool is_variable;
    tflite_quantization quantization;
    void *sparsity;
    tflite_ints *open_shape; /* with -1 for each open axis */
} tflite_tensor;

typedef struct tflite_node {
    tflite_ints *inputs, *outputs, *intermediates, *temporaries;
    void *state;   /* what its kernel's `init` returned */
    void *options; /* a struct for each builtin operator */
    const void *custom_options;
    int custom_option_bytes;
    tflite_delegate *delegate;
    bool has_side_effects;
} tflite_node;

typedef void *tflite_init(tflite_context *context, const char *options, size_t bytes);
typedef void tflite_end(tflite_context *context, void *state);
typedef tflite_status tflite_work(tflite_context *context, tflite_node *node);
typedef void *tflite_user_init(void *user, tflite_context *context, const char *options,
                               size_t bytes);
typedef void tflite_user_end(void *user, tflite_context *context, void *state);
typedef tflite_status tflite_user_work(void *user, tflite_context *context, tflite_node *node);

/* A kernel of the opaque API. A delegate may have its own copy of the calls that fill it. */
typedef struct tflite_operator {
    const char *custom_name;
    int version;
    tflite_init *init;
    tflite_end *end;
    tflite_work *prepare, *invoke;
    void *asynchronous;
    int32_t code;
    int node;
    uint64_t in_place;
    void *user;
    tflite_user_init *user_init;
    tflite_user_end *user_end;
    tflite_user_work *user_prepare, *user_invoke;
    void *user_asynchronous;
} tflite_operator;

/* Earlier versions end before `opaque`, `asynchronous` or `in_place`. */
typedef struct tflite_kernel {
    tflite_init *init;
    tflite_end *end;
    tflite_work *prepare, *invoke;
    void *profile_label;
    int32_t code;
    const char *custom_name;
    int version;
    tflite_operator *opaque;
    void *asynchronous;
    uint64_t in_place;
} tflite_kernel;

/* What a delegate's kernel gets in place of options. */
typedef struct tflite_subset {
    tflite_delegate *delegate;
    tflite_ints *nodes, *inputs, *outputs;
} tflite_subset;

typedef struct tflite_opaque_subset {
    tflite_delegate *delegate;
    void *user;
    tflite_ints *nodes, *inputs, *outputs;
} tflite_opaque_subset;

typedef struct tflite_opaque_delegate {
    void *user;
    tflite_status (*prepare)(tflite_context *context, tflite_delegate *delegate, void *user);
    tflite_status (*read_handle)(tflite_context *context, tflite_delegate *delegate, void *user,
                                 int handle, tflite_tensor *tensor);
    void *write_handle;
    void (*release_handle)(tflite_context *context, tflite_delegate *delegate, void *user,
                           int *handle);
    int64_t flags;
} tflite_opaque_delegate;

struct tflite_delegate {
    void *user;
    tflite_status (*prepare)(tflite_context *context, tflite_delegate *delegate);
    tflite_status (*read_handle)(tflite_context *context, tflite_delegate *delegate, int handle,
                                 tflite_tensor *tensor);
    void *write_handle;
    void (*release_handle)(tflite_context *context, tflite_delegate *delegate, int *handle);
    int64_t flags;
    tflite_opaque_delegate *opaque; /* counts only without `prepare`, as old delegates lack it */
};

struct tflite_context {
    size_t tensor_count;
    tflite_status (*get_plan)(tflite_context *context, tflite_ints **plan);
    tflite_tensor *tensors;
    void *interpreter; /* a C++ object, which Ferry does not have */
    /* Takes the shape, whatever the result. */
    tflite_status (*resize)(tflite_context *context, tflite_tensor *tensor, tflite_ints *shape);
    void (*report)(tflite_context *context, const char *format, ...)
        __attribute__((format(printf, 2, 3)));
    tflite_status (*add_tensors)(tflite_context *context, int count, int *first);
    tflite_status (*get_node)(tflite_context *context, int index, tflite_node **node,
                              tflite_kernel **kernel);
    tflite_status (*replace)(tflite_context *context, tflite_kernel kernel,
                             const tflite_ints *nodes, tflite_delegate *delegate);
    int threads;
    void *(*get_shared)(tflite_context *context, int kind);
    void (*set_shared)(tflite_context *context, int kind, void *shared);
    bool allows_float16;
    void *profiler;
    void *for_microcontrollers[5];
    tflite_status (*preview)(tflite_context *context, const tflite_ints *nodes,
                             tflite_subset **subsets, int *count);
    void *more_for_microcontrollers[2];
    tflite_status (*get_metadata)(const tflite_context *context, const char *name,
                                  const char **data, size_t *bytes);
    tflite_status (*enter_subgraph)(tflite_context *context, int index, tflite_context **other);
    tflite_status (*leave_subgraph)(tflite_context *context, int index);
};

#endif
