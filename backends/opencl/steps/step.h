/* A step is a list of kernel launches. A draft collects them and remembers its first failure, so
 * that the code for an operator reads straight through. */
#ifndef FERRY_OPENCL_STEPS_STEP_H
#define FERRY_OPENCL_STEPS_STEP_H

#include "opencl/device/program.h"
#include "opencl/kernels/params.h"

enum { SCRATCH = -2, MAX_BUFFERS = 6, MAX_FUSED = 4 };

/* The memory behind a kernel's argument. */
typedef struct region {
    int32_t tensor; /* or SCRATCH, or FERRY_NO_TENSOR */
    size_t offset;  /* in bytes, within the scratch */
    size_t bytes;
} region;

#define NO_REGION ((region){.tensor = FERRY_NO_TENSOR})

typedef struct argument {
    region region;
    ferry_access access;
} argument;

typedef struct launch {
    struct launch *next;
    const program *program;
    cl_kernel kernel;
    size_t groups[3], group[3];
    int buffer_count;
    argument arguments[MAX_BUFFERS];
    bool is_bound;
    ferry_buffer bound[MAX_BUFFERS];
    size_t params_bytes;
    union {
        product_params product;
        map_params map;
        update_params update;
        reduce_params reduce;
        softmax_params softmax;
        window_params window;
        resize_params resize;
        loss_params loss;
        apply_params apply;
        check_params check;
    } params;
} launch;

typedef struct step {
    device *device;
    launch *launches;
    const ferry_node *node;
    /* Optional. Runs in place of run_launches(), for a step that does more on the host. */
    ferry_status (*run)(struct step *self, const ferry_call *call);
    bool flushes;
} step;

typedef struct draft {
    step step;
    ferry_partition *partition;
    ferry_status status;
    bool half;
    char name[64];
    size_t scratch_bytes;
    launch **end; /* where the next launch goes */
    int32_t node_count, nodes[MAX_FUSED];
    bool in_place; /* the output may take over the memory of the first tensor that is read */
    bool is_alias; /* the node has been computed without a step */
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
} launch_request;

void launch_grid(draft *self, const launch_request *request, const size_t groups[3],
                 const size_t group[3]);
/* For a kernel with a work item for each of `items`. */
void launch_items(draft *self, const launch_request *request, size_t items);
/* For a kernel with a work-group for each of `results`, which share `terms` among their items. */
void launch_groups(draft *self, const launch_request *request, size_t results, size_t batches,
                   size_t terms);

/* `buffers` has one for each of the launch's arguments. */
ferry_status enqueue_launch(const device *owner, launch *self, const ferry_buffer *buffers);
ferry_status run_launches(step *self, const ferry_call *call);
void release_launches(const device *owner, launch **list);

static inline size_t divide_up(size_t value, size_t by) {
    return (value + by - 1) / by;
}

#endif
