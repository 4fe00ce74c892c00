/* A step is a list of kernel launches. A draft collects them and remembers its first failure, so
 * that the code for an operator reads straight through. */
#ifndef FERRY_OPENCL_STEPS_STEP_H
#define FERRY_OPENCL_STEPS_STEP_H

#include "opencl/device/image.h"
#include "opencl/device/program.h"
#include "opencl/kernels/typed_params.h"

enum { SCRATCH = -2, MAX_BUFFERS = 10, MAX_FUSED = 4 + MAX_LINKS };
enum { MOST_OUTER_GROUPS = 65535 }; /* along a grid's second and third axes, on some GPUs */
enum { CHOICE_POINTS = 8, CHOICE_BITS = 8, STEP_NAME_BYTES = 64 };

/* The memory behind a kernel's argument. */
typedef struct region {
    int32_t tensor; /* or SCRATCH, or FERRY_NO_TENSOR */
    size_t offset;  /* in bytes, within the scratch */
    size_t bytes;
    format format;
} region;

#define NO_REGION ((region){.tensor = FERRY_NO_TENSOR})

typedef struct argument {
    region region;
    ferry_access access;
    bool is_image; /* of four floats or halves to a texel. Only a launch's first may be */
} argument;

/* Elementwise operators that a kernel ends with. */
typedef struct chain {
    int family;   /* the value of CHAIN in the kernel; 0 if there are none */
    region links; /* a chain_params, and then its terms */
    region extra; /* a tensor that lies as the output does, or NO_REGION */
} chain;

typedef struct launch {
    struct launch *next;
    const program *program;
    cl_kernel kernel;
    size_t groups[3], group[3];
    int buffer_count;
    argument arguments[MAX_BUFFERS];
    bool is_bound;
    ferry_buffer bound[MAX_BUFFERS];
    buffer_image image;
    uint64_t moved_bytes;
    size_t params_bytes;
    union {
        product_params product;
        map_params map;
        update_params update;
        reduce_params reduce;
        softmax_params softmax;
        window_params window;
        fours_params fours;
        resize_params resize;
        loss_params loss;
        apply_params apply;
        check_params check;
        typed_map_params typed_map;
        integer_params integer;
        narrow_params narrow;
        gather_params gather;
        rope_params rope;
        attention_params attention;
    } params;
} launch;

typedef struct step {
    device *device;
    launch *launches;
    const ferry_node *node;
    /* Optional. Runs in place of run_launches(), for a step that does more on the host. */
    ferry_status (*run)(struct step *self, const ferry_call *call);
    bool flushes;
    index_report report;
} step;

typedef struct draft {
    step step;
    ferry_partition *partition;
    ferry_status status;
    bool half;
    char name[STEP_NAME_BYTES];
    size_t scratch_bytes;
    launch **end; /* where the next launch goes */
    int32_t node_count, nodes[MAX_FUSED];
    bool in_place; /* the output may take over the memory of the first tensor that is read */
    bool is_alias; /* the node has been computed without a step */
    const struct stand_in *stand_ins;
    int stand_in_count;

    bool is_wrong;    /* it has failed because its results did */
    bool is_outline;  /* its launches get no kernels, and cannot run */
    uint64_t choices; /* the answers to draft_choose(), the first in the lowest bits */
    int choice_points;
    uint8_t choice_counts[CHOICE_POINTS];
} draft;

void draft_start(draft *self, device *owner, ferry_partition *partition, int32_t position);
/* Hands the launches to the host as a step, or releases them after a failure. */
ferry_status draft_finish(draft *self);

/* NULL once the draft has failed. */
const program *draft_program(draft *self, const char *name, const char *defines);
region draft_scratch(draft *self, size_t bytes);

typedef struct launch_request {
    const program *program;
    const void *params;
    size_t params_bytes;
    int buffer_count;
    argument arguments[MAX_BUFFERS];
    uint64_t moved_bytes; /* for the tally; 0 if it reads or writes the whole of each argument */
} launch_request;

/* Sets the request's program, and adds the arguments of its chain. */
void request_program(draft *self, launch_request *request, const char *name, const char *defines,
                     chain then);
void launch_grid(draft *self, const launch_request *request, const size_t groups[3],
                 const size_t group[3]);
/* For a kernel with a work item for each of `items`. */
void launch_items(draft *self, const launch_request *request, size_t items);
/* For a kernel with a work-group for each of `results`, which share `terms` among their items. */
void launch_groups(draft *self, const launch_request *request, size_t results, size_t batches,
                   size_t terms);

ferry_status run_step(void *state, const ferry_call *call);
ferry_status run_launches(step *self, const ferry_call *call);
void release_launches(const device *owner, launch **list);

static inline size_t divide_up(size_t value, size_t by) {
    return (value + by - 1) / by;
}

#endif
