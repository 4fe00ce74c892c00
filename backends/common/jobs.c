#include "common/jobs.h"

typedef struct sliced_job {
    cpu_job *job;
    ferry_range_task *task;
    size_t items; /* in a slice */
} sliced_job;

static void run_range(void *user, size_t begin, size_t end, int32_t worker) {
    const sliced_job *sliced = user;
    for (size_t at = begin; at < end && !ferry_host_cancelled(sliced->job->call->host);) {
        size_t items = cpu_min(sliced->items, end - at);
        sliced->task(sliced->job, at, at + items, worker);
        at += items;
    }
}

void cpu_run_slices(cpu_job *job, size_t count, size_t grain, size_t cost, ferry_range_task *task) {
    const ferry_host *host = job->call->host;
    sliced_job sliced = {job, task, cpu_max((size_t)CPU_SLICE_COST / cpu_max(cost, 1), 1)};
    host->parallel_for(host, count, grain, run_range, &sliced);
}
