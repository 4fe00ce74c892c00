/* All that the train backend may know of cpu: this folder's headers, and one symbol.
 *
 * The two are separate libraries. The version is a hash of these headers and those of common/,
 * made by the build, and train refuses to start beside a cpu that has another. */
#ifndef FERRY_CPU_INTERFACE_INTERFACE_H
#define FERRY_CPU_INTERFACE_INTERFACE_H

#include "common/jobs.h"
#include "common/targets.h"

typedef enum cpu_provider {
    CPU_PROVIDER_AUTO,
    CPU_PROVIDER_FERRY,
    CPU_PROVIDER_ONEDNN,
    CPU_PROVIDER_OPENBLAS,
} cpu_provider;

typedef struct cpu_context {
    const ferry_host *host;
    cpu_features features; /* those that the processor has and cpu.isa allows */
    cpu_provider provider;
    size_t cache_bytes; /* of one core's second level */
    /* The rest is cpu's own. */
    const struct cpu_kernels *kernels;
    int narrow_type;           /* the cpu_factor_type that products may round their factors to */
    struct cpu_onednn *onednn; /* NULL until a layer uses it */
    struct cpu_openblas *openblas;
    char description[96];
} cpu_context;

enum { CPU_MAX_FUSED = 48 };

/* A walk over a partition, standing at one node. */
typedef struct cpu_lowering {
    cpu_context *context;
    ferry_partition *partition;
    const ferry_operator *op;
    /* That node's position, and then those of the later nodes that the rule has absorbed. A rule
     * gives some back by lowering `node_count`. */
    int32_t nodes[CPU_MAX_FUSED];
    int32_t node_count;
    bool *done;                     /* by position: a step computes it, or it is deferred */
    struct cpu_deferral *deferrals; /* by position */
    const struct cpu_mask_survey *mask_surveys; /* the latest of a list */
} cpu_lowering;

/* Zeroed memory that lasts as long as the plan. On NULL, return cpu_no_memory(). */
static inline void *cpu_allocate(const cpu_lowering *lowering, size_t bytes) {
    return lowering->partition->allocate(lowering->partition, bytes);
}

static inline ferry_status cpu_no_memory(const cpu_lowering *lowering) {
    const ferry_host *host = lowering->context->host;
    return host->fail(host, FERRY_NO_MEMORY, "out of memory while preparing kernels");
}

/* These three give NULL for an absent tensor. */
static inline const ferry_tensor *cpu_tensor(const cpu_lowering *lowering, int32_t tensor) {
    return tensor < 0 ? NULL : lowering->partition->tensors[tensor];
}

static inline const ferry_tensor *cpu_input(const cpu_lowering *lowering, int32_t position) {
    return cpu_tensor(lowering, ferry_operator_input(lowering->op, position));
}

static inline const ferry_tensor *cpu_output(const cpu_lowering *lowering, int32_t position) {
    return cpu_tensor(lowering, lowering->op->outputs[position]);
}

/* Row-major c = a * b, where a transposed operand is stored the other way round. */
typedef struct cpu_product {
    size_t rows, columns, depth;
    const float *a, *b;
    float *c;
    size_t a_step, b_step, c_step;
    bool a_transposed, b_transposed;
    bool accumulate; /* add to c */
} cpu_product;

/* The first member of each provider's own struct. */
typedef struct cpu_library cpu_library;
struct cpu_library {
    const ferry_host *host;
    const char *product_kernel;
    bool concurrent; /* whether several workers gain from calling it at once */
    bool (*multiply)(const cpu_library *library, const cpu_product *product);
};

/* Where Ferry has no micro-kernels for the processor, OpenBLAS's repay its loading on a large
 * layer. */
static inline cpu_provider cpu_preferred_provider(const cpu_context *context,
                                                  double multiplications) {
    const double large = 2e7;
    if (context->provider != CPU_PROVIDER_AUTO)
        return context->provider;
    const ferry_host *host = context->host;
    bool unserved = !context->features && !host->option(host, "cpu.isa");
    return unserved && multiplications >= large ? CPU_PROVIDER_OPENBLAS : CPU_PROVIDER_FERRY;
}

struct cpu_attention;

/* The functions are described where cpu declares them, under the prefix cpu_. */
typedef struct cpu_interface {
    const char *version; /* stays first */
    ferry_status (*context_create)(const ferry_host *host, void **context);
    const char *(*context_describe)(void *context);
    void (*context_destroy)(void *context);
    const char *(*refusal)(const ferry_operator *op, const ferry_tensor *const *tensors);
    ferry_status (*lowering_begin)(cpu_lowering *lowering, cpu_context *context,
                                   ferry_partition *partition);
    ferry_status (*lower)(cpu_lowering *lowering, int32_t position);
    ferry_status (*lowering_end)(cpu_lowering *lowering);
    ferry_status (*add_step)(cpu_lowering *lowering, ferry_step step);
    ferry_status (*add_alias)(cpu_lowering *lowering, int32_t view, int32_t source);
    void (*absorb)(cpu_lowering *lowering, int32_t position);
    /* cpu_add_weight_only_derivative(), or in integers for a large dynamic-range layer. */
    ferry_status (*add_frozen_derivative)(cpu_lowering *lowering, int32_t derivative,
                                          int32_t result, bool accumulate);
    ferry_status (*describe_attention)(cpu_lowering *lowering, struct cpu_attention *a);
    const float *(*mask_floats)(const struct cpu_attention *a, const void *row, cpu_range keys,
                                float *room);
    ferry_status (*open_onednn)(cpu_context *context, const cpu_library **library);
    ferry_status (*open_openblas)(cpu_context *context, const cpu_library **library);
    const struct cpu_winograd_kernels *(*winograd_kernels)(const cpu_context *context);
    const struct cpu_outlier_kernels *(*outlier_kernels)(const cpu_context *context);
} cpu_interface;

extern FERRY_API const cpu_interface ferry_cpu_interface;

#endif
