/* The rules for operators other than products and quantised arithmetic, and what they share. */
#ifndef FERRY_CPU_LAYERS_LAYERS_H
#define FERRY_CPU_LAYERS_LAYERS_H

#include "cpu/slices.h"

#include <math.h>

ferry_status cpu_lower_join(cpu_lowering *lowering);
ferry_status cpu_lower_split(cpu_lowering *lowering);
ferry_status cpu_lower_pad(cpu_lowering *lowering);
ferry_status cpu_lower_mirror_pad(cpu_lowering *lowering);
ferry_status cpu_lower_batch_blocks(cpu_lowering *lowering);
ferry_status cpu_lower_fill(cpu_lowering *lowering);
ferry_status cpu_lower_gather(cpu_lowering *lowering);
ferry_status cpu_lower_lines(cpu_lowering *lowering);
ferry_status cpu_lower_integers(cpu_lowering *lowering);
ferry_status cpu_lower_norm(cpu_lowering *lowering);
ferry_status cpu_lower_recurrent(cpu_lowering *lowering);
ferry_status cpu_lower_pool(cpu_lowering *lowering);
ferry_status cpu_lower_reduce(cpu_lowering *lowering);
ferry_status cpu_lower_resize(cpu_lowering *lowering);

/* Spreads `count` items, each about as costly as adding `cost` floats, over as many threads as
 * repay being woken. */
static inline ferry_status cpu_run_job(const void *state, const ferry_call *call, size_t count,
                                       size_t cost, ferry_range_task *task) {
    enum { COST_PER_THREAD = 16384 };
    cpu_job job = {state, call};
    size_t grain = cpu_divide_up(COST_PER_THREAD, cpu_max(cost, 1));
    if (cpu_is_long(count, cost))
        ferry_cpu_run_slices(&job, count, grain, cost, task);
    else if (count < 2 * grain)
        task(&job, 0, count, 0);
    else
        call->host->parallel_for(call->host, count, grain, task, &job);
    return FERRY_OK;
}

/* Scratch for each worker, in floats, rounded so that workers share no cache line. */
static inline size_t cpu_worker_floats(size_t floats) {
    return cpu_round_up(floats, 16);
}

static inline size_t cpu_scratch_bytes(const cpu_lowering *lowering, size_t worker_floats) {
    return cpu_worker_floats(worker_floats) * sizeof(float) *
           (size_t)lowering->context->host->threads;
}

static inline float *cpu_worker_scratch(const ferry_call *call, size_t worker_floats,
                                        int32_t worker) {
    return (float *)ferry_call_scratch(call) + cpu_worker_floats(worker_floats) * (size_t)worker;
}

static inline bool cpu_takes_float(const cpu_lowering *lowering) {
    return cpu_input(lowering, 0)->type == FERRY_FLOAT32 &&
           cpu_output(lowering, 0)->type == FERRY_FLOAT32;
}

/* 0 for int4, which no copy here can address. */
static inline size_t cpu_element_bytes(const ferry_tensor *tensor) {
    return ferry_type_bits(tensor->type) / 8;
}

/* The product of the lengths of the axes from `first` up to `end`. */
static inline size_t cpu_axes_elements(const ferry_shape *shape, int32_t first, int32_t end) {
    size_t elements = 1;
    for (int32_t axis = first; axis < end; axis++)
        elements *= (size_t)shape->dims[axis];
    return elements;
}

typedef struct cpu_bounds {
    float low, high;
} cpu_bounds;

/* The range to which an activation clamps: all numbers for none, and for tanh. */
static inline cpu_bounds cpu_activation_bounds(ferry_activation activation) {
    switch (activation) {
    case FERRY_ACTIVATION_RELU:
        return (cpu_bounds){0, INFINITY};
    case FERRY_ACTIVATION_RELU_N1_TO_1:
        return (cpu_bounds){-1, 1};
    case FERRY_ACTIVATION_RELU6:
        return (cpu_bounds){0, 6};
    default:
        return (cpu_bounds){-INFINITY, INFINITY};
    }
}

#endif
