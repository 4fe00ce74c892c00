/* Runs a step's work on the host's threads. Long work is cut so that its run can be cancelled. */
#ifndef FERRY_COMMON_JOBS_H
#define FERRY_COMMON_JOBS_H

#include "common/sizes.h"
#include "ferry/backend.h"

/* What a step's task gets as its `user`. */
typedef struct cpu_job {
    const void *state;
    const ferry_call *call;
} cpu_job;

/* In additions of floats: some milliseconds. Less than this is never cut. */
#define CPU_SLICE_COST (1ULL << 26U)
/* A call that nothing can interrupt, such as a library's, gets no more than this. */
#define CPU_LONGEST_CALL_MULTIPLICATIONS 4e9

/* As host->parallel_for(), but each worker takes its range a slice at a time, until the run is
 * cancelled. `cost` is that of one item. */
void cpu_run_slices(cpu_job *job, size_t count, size_t grain, size_t cost, ferry_range_task *task);

/* Planning cannot be cancelled, so a rule declines shapes that need a longer table than this. */
static inline bool cpu_tabulates(size_t entries) {
    return entries <= 1U << 22U;
}

static inline bool cpu_is_long(size_t count, size_t cost) {
    return (uint64_t)count * cost > CPU_SLICE_COST;
}

/* Spreads `count` items, each about as costly as adding `cost` floats, over as many threads as
 * repay being woken. */
static inline ferry_status cpu_run_job(const void *state, const ferry_call *call, size_t count,
                                       size_t cost, ferry_range_task *task) {
    enum { COST_PER_THREAD = 16384 };
    cpu_job job = {state, call};
    size_t grain = cpu_divide_up(COST_PER_THREAD, cpu_max(cost, 1));
    if (cpu_is_long(count, cost))
        cpu_run_slices(&job, count, grain, cost, task);
    else if (count < 2 * grain)
        task(&job, 0, count, 0);
    else
        call->host->parallel_for(call->host, count, grain, task, &job);
    return FERRY_OK;
}

/* Runs `task` for each of `parts`, on as many workers. */
static inline ferry_status cpu_run_parts(const void *state, const ferry_call *call, size_t parts,
                                         ferry_range_task *task) {
    cpu_job job = {state, call};
    if (parts == 1)
        task(&job, 0, 1, 0);
    else
        call->host->parallel_for(call->host, parts, 1, task, &job);
    return FERRY_OK;
}

#endif
