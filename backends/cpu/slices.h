/* Long work, cut so that its run can be cancelled. */
#ifndef FERRY_CPU_SLICES_H
#define FERRY_CPU_SLICES_H

#include "cpu/cpu.h"

/* In additions of floats: some milliseconds. Less than this is never cut. */
#define CPU_SLICE_COST (1ULL << 26U)
/* A call that nothing can interrupt, such as a library's, gets no more than this. */
#define CPU_LONGEST_CALL_MULTIPLICATIONS 4e9

/* As host->parallel_for(), but each worker takes its range a slice at a time, until the run is
 * cancelled. `cost` is that of one item. */
FERRY_API void ferry_cpu_run_slices(cpu_job *job, size_t count, size_t grain, size_t cost,
                                    ferry_range_task *task);

/* Planning cannot be cancelled, so a rule declines shapes that need a longer table than this. */
static inline bool cpu_tabulates(size_t entries) {
    return entries <= 1U << 22U;
}

static inline bool cpu_is_long(size_t count, size_t cost) {
    return (uint64_t)count * cost > CPU_SLICE_COST;
}

#endif
