/* Walks a plan's steps, and times or checks them if that is asked for. */
#include "exec/executor.h"

#include "base/clock.h"
#include "base/error.h"
#include "exec/guards.h"

static ferry_status wait_for_devices(const plan *stage, ferry_error *error) {
    ferry_status first = FERRY_OK;
    for (int32_t i = 0; i < stage->devices.count; i++) {
        ferry_status status =
            backend_wait(stage->devices.items[i], first == FERRY_OK ? error : NULL);
        first = first == FERRY_OK ? status : first;
    }
    return first;
}

static void record_time(step_details *details, uint64_t nanoseconds) {
    if (details->timed_runs++ == 0 || nanoseconds < details->least_nanoseconds)
        details->least_nanoseconds = nanoseconds;
    details->total_nanoseconds += nanoseconds;
}

static ferry_status run_watched(executor *self, const plan *stage, int32_t index,
                                ferry_error *error) {
    const plan_step *step = &stage->steps.items[index];
    const backend_set *set = &self->program.backends;
    bool checked = set->settings.options.check_backends && step->backend != set->builtin;
    uint64_t read_digest = 0;
    if (checked)
        FERRY_TRY(guards_arm(stage, index, &read_digest, error));
    uint64_t start = clock_nanoseconds();
    FERRY_TRY(step_result(stage, step, step->run(step->state, &step->call), error));
    FERRY_TRY(wait_for_devices(stage, error));
    uint64_t end = clock_nanoseconds();
    if (self->profiling)
        record_time(step->details, end - start);
    trace_step(&self->trace, stage, step, start, end);
    return checked ? guards_check(stage, index, read_digest, error) : FERRY_OK;
}

static ferry_status walk(executor *self, const plan *stage, ferry_error *error) {
    bool watched = self->profiling || self->trace.file ||
                   self->program.backends.settings.options.check_backends;
    for (int32_t index = 0; index < stage->steps.count; index++) {
        const plan_step *step = &stage->steps.items[index];
        if (atomic_load_explicit(&self->cancelled, memory_order_relaxed) &&
            index <= stage->first_change)
            return FAIL(error, FERRY_CANCELLED, "cancelled");
        if (watched) {
            FERRY_TRY(run_watched(self, stage, index, error));
            continue;
        }
        ferry_status status = step->run(step->state, &step->call);
        if (status != FERRY_OK)
            return step_result(stage, step, status, error);
    }
    return FERRY_OK;
}

static ferry_status walk_at_pace(executor *self, plan *stage, ferry_error *error) {
    thread_pool *threads = self->program.backends.threads;
    uint64_t splits = thread_pool_splits(threads);
    uint64_t start = stage->splits_work ? clock_nanoseconds() : 0;
    thread_pool_set_alone(threads, stage->pace.alone);
    ferry_status status = walk(self, stage, error);
    thread_pool_set_alone(threads, false);
    if (stage->splits_work && status == FERRY_OK)
        pace_record(&stage->pace, clock_nanoseconds() - start);
    stage->splits_work = thread_pool_splits(threads) != splits;
    return status;
}

ferry_status executor_run_steps(executor *self, plan *stage, ferry_error *error) {
    ferry_status status = walk_at_pace(self, stage, error);
    ferry_status waited = wait_for_devices(stage, status == FERRY_OK ? error : NULL);
    return status == FERRY_OK ? waited : status;
}
