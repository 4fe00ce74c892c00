/* Walks a plan's steps, and times or checks them if that is asked for. */
#include "exec/executor.h"

#include "base/cancel.h"
#include "base/clock.h"
#include "exec/guards.h"

enum { RECENT_NANOSECONDS = 20 * 1000 };

static ferry_status wait_for_devices(const plan *stage, ferry_error *error) {
    ferry_status first = FERRY_OK;
    for (int32_t i = 0; i < stage->devices.count; i++) {
        ferry_status status =
            backend_wait(stage->devices.items[i], first == FERRY_OK ? error : NULL);
        first = first == FERRY_OK ? status : first;
    }
    return first;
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
    if (self->profile.on)
        profile_add(&self->profile, stage, index, start, end, true);
    trace_step(&self->trace, stage, step, start, end);
    FERRY_TRY(cancel_check(&set->cancel, error));
    if (self->seeks_non_finite)
        FERRY_TRY(executor_seek_non_finite(self, stage, step, error));
    return checked ? guards_check(stage, index, read_digest, error) : FERRY_OK;
}

ferry_status executor_check_file(executor *self, ferry_error *error) {
    if (!self->reads_file)
        return FERRY_OK;
    FERRY_TRY(model_check_files(self->program.model, error));
    self->checked_at = clock_nanoseconds();
    return FERRY_OK;
}

bool executor_is_watched(const executor *self) {
    return self->profile.on || self->trace.file || self->seeks_non_finite ||
           self->program.backends.settings.options.check_backends;
}

static inline ferry_status run_in_order(const plan *stage, int32_t first, int32_t end,
                                        ferry_error *error) {
    const ferry_cancel_flag *cancel = &stage->program->backends.cancel;
    for (int32_t index = first; index < end; index++) {
        const plan_step *step = &stage->steps.items[index];
        FERRY_TRY(cancel_check(cancel, error));
        ferry_status status = step->run(step->state, &step->call);
        if (status != FERRY_OK)
            return step_result(stage, step, status, error);
    }
    return FERRY_OK;
}

ferry_status stage_run_in_order(const plan *stage, int32_t first, int32_t end, ferry_error *error) {
    return run_in_order(stage, first, end, error);
}

static ferry_status walk_steps(executor *self, const plan *stage, int32_t first, int32_t end,
                               ferry_error *error) {
    const ferry_cancel_flag *cancel = &self->program.backends.cancel;
    if (executor_is_watched(self)) {
        for (int32_t index = first; index < end; index++) {
            FERRY_TRY(cancel_check(cancel, error));
            FERRY_TRY(run_watched(self, stage, index, error));
        }
    } else {
        FERRY_TRY(stage->jobs.count ? executor_run_side_by_side(self, stage, first, end, error)
                                    : run_in_order(stage, first, end, error));
    }
    return cancel_check(cancel, error);
}

/* Weights change only if all that came before is sound, and then nothing stops them. */
static ferry_status walk_to_end(executor *self, const plan *stage, int32_t first,
                                ferry_error *error) {
    FERRY_TRY(walk_steps(self, stage, first, stage->first_change, error));
    if (stage->first_change == stage->steps.count || self->seeks_non_finite)
        return FERRY_OK;
    FERRY_TRY(executor_check_file(self, error));
    if (!cancel_bar(&self->program.backends.cancel))
        return FAIL_CANCELLED(error);
    return walk_steps(self, stage, stage->first_change, stage->steps.count, error);
}

static ferry_status walk_with_chosen_threads(executor *self, plan *stage, ferry_error *error) {
    thread_pool *threads = self->program.backends.threads;
    uint64_t splits = thread_pool_splits(threads);
    uint64_t start = stage->splits_work ? clock_nanoseconds() : 0;
    thread_pool_set_alone(threads, stage->thread_choice.alone);
    ferry_status status = sums_gradients(stage->request)
                              ? walk_steps(self, stage, 0, stage->first_check, error)
                              : walk_to_end(self, stage, 0, error);
    thread_pool_set_alone(threads, false);
    if (stage->splits_work && status == FERRY_OK)
        thread_choice_record(&stage->thread_choice, clock_nanoseconds() - start);
    stage->splits_work = thread_pool_splits(threads) != splits;
    return status;
}

static ferry_status begin_stage(executor *self, const plan *stage, ferry_error *error) {
    /* The check after the run is what keeps it right. This one spares it a truncated file, in an
     * app that has since taken SIGBUS for itself; runs of microseconds do without. */
    if (stage->reads_file && !self->reads_file) {
        self->reads_file = true;
        if (clock_nanoseconds() - self->checked_at > RECENT_NANOSECONDS)
            FERRY_TRY(executor_check_file(self, error));
    }
    self->changed_state |= stage->changes_state;
    self->changed_sums |= stage->request.keeps_gradients && !stage->tail;
    if (!self->profile.on)
        return FERRY_OK;
    if (stage->subgraph == self->program.subgraph && stage->depth == 0)
        profile_set_root(&self->profile, stage);
    return profile_prepare(&self->profile, stage, error);
}

static inline ferry_status finish(const plan *stage, ferry_status status, ferry_error *error) {
    if (stage->devices.count == 0)
        return status;
    ferry_status waited = wait_for_devices(stage, status == FERRY_OK ? error : NULL);
    FERRY_TRY(status == FERRY_OK ? waited : status);
    /* A device that was cancelled as it was awaited may have dropped its work. */
    return cancel_check(&stage->program->backends.cancel, error);
}

static ferry_status walk_between_hooks(executor *self, plan *stage, ferry_error *error) {
    const enqueue_hooks *hooks = self->hooks;
    if (hooks)
        FERRY_TRY(hooks->before(hooks->user, error));
    FERRY_TRY(walk_with_chosen_threads(self, stage, error));
    return hooks ? hooks->after(hooks->user, error) : FERRY_OK;
}

ferry_status executor_run_steps(executor *self, plan *stage, ferry_error *error) {
    FERRY_TRY(begin_stage(self, stage, error));
    return finish(stage, walk_between_hooks(self, stage, error), error);
}

ferry_status executor_run_update(executor *self, const plan *stage, ferry_error *error) {
    return finish(stage, walk_to_end(self, stage, stage->first_check, error), error);
}
