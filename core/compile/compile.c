#include "compile/passes.h"

#include "base/cancel.h"
#include "base/float_mode.h"

/* Once this much is packed, the file's pages are given back. */
#define WORTH_TRIMMING_BYTES (256U << 10U)

/* Folded data is gone with the scratch pool, so nothing may point at it any longer. */
static void forget_transients(plan *made) {
    for (int32_t id = 0; id < made->tensors.count; id++)
        if (plan_tensor_at(made, id)->transient)
            plan_tensor_at(made, id)->tensor.data = NULL;
}

static bool any_lies_in_file(const plan *made, const int32_t *ids, int32_t count) {
    for (int32_t i = 0; i < count; i++)
        if (ids[i] >= 0 &&
            model_maps(made->program->model, plan_tensor_at(made, ids[i])->tensor.data))
            return true;
    return false;
}

/* A plan whose weights are all packed needs the file no longer. */
static bool reads_file(const plan *made) {
    for (int32_t id = 0; id < made->tensors.count; id++) {
        const plan_tensor *held = plan_tensor_at(made, id);
        const ferry_model *model = made->program->model;
        const ferry_blocks *blocks = held->buffer.memory ? held->tensor.blocks : NULL;
        if (held->storage == STORAGE_CONSTANT && model_maps(model, held->buffer.memory))
            return true;
        if (blocks && (model_maps(model, blocks->scales) || model_maps(model, blocks->zero_points)))
            return true;
    }
    const ferry_operator *tail = made->tail ? made->tail->op : NULL;
    return tail ? any_lies_in_file(made, tail->inputs, tail->input_count)
                : any_lies_in_file(made, made->outputs, made->graph->output_count);
}

/* `accepted` is false for a sound plan that is too large for the memory limit. */
static ferry_status run_passes(compilation *self, bool *accepted) {
    static ferry_status (*const passes[])(compilation *) = {
        infer_stage,    select_nodes,    insert_views,    locate_state,
        mark_trainable, rewrite_nodes,   place_nodes,     order_operands,
        schedule_nodes, insert_permutes, append_backward, recompute_activations,
        generate_steps, update_in_place, share_variables, plan_memory};
    for (size_t i = 0; i < COUNT_OF(passes); i++)
        FERRY_TRY(passes[i](self));
    *accepted = recompute_accepts_plan(self);
    if (!*accepted)
        return FERRY_OK;
    if (self->folded_bytes)
        forget_transients(self->plan);
    self->plan->reads_file = reads_file(self->plan);
    folds_release(self);
    pool_release(&self->scratch);
    if (self->packed_bytes >= WORTH_TRIMMING_BYTES)
        model_trim(self->program->model);
    return plan_bind(self->plan, &self->culprit, self->error);
}

/* Makes a plan with the backends that have not failed. The weights stay placed between tries. */
static ferry_status make_plan(compilation *self, int32_t subgraph, plan_request request) {
    const compilation start = *self;
    for (;; *self = start) {
        bool accepted = false;
        self->plan = plan_create(self->program, subgraph, request);
        if (!self->plan)
            return FAIL_NO_MEMORY(self->error);
        ferry_status status = run_passes(self, &accepted);
        folds_release(self);
        pool_release(&self->scratch);
        if (status == FERRY_OK && accepted)
            return FERRY_OK;
        plan_destroy(self->plan);
        if (status != FERRY_OK && !recompute_survives_failure(self, status))
            return status;
    }
}

/* The file is checked before, so that a short one is not read, and after, for what was read. */
static ferry_status make_sound_plan(compilation *self, int32_t subgraph, plan_request request) {
    program *owner = self->program;
    FERRY_TRY(model_check_files(owner->model, self->error));
    /* Packed constants outlast the run, so they must not be cut short. */
    bool was_barred = cancel_hide(&owner->backends.cancel);
    uint64_t float_mode = float_mode_swap(FLOAT_MODE_FOR_KERNELS);
    ferry_status status = make_plan(self, subgraph, request);
    float_mode_set(float_mode);
    cancel_reveal(&owner->backends.cancel, was_barred);
    if (model_check_files(owner->model, self->error) == FERRY_OK)
        return status;
    if (status == FERRY_OK)
        plan_destroy(self->plan);
    self->culprit = NULL;
    return FERRY_IO_ERROR;
}

bool backend_has_failed(const compilation *self, const backend *asked) {
    for (int32_t i = 0; i < self->failed_count; i++)
        if (self->failed[i] == asked)
            return true;
    return false;
}

/* A wrong option, or a host that is out of memory, would fail the next backend too. A backend
 * that fails twice holds weights, and cannot be left out. */
static bool next_backend_may_help(const compilation *self, ferry_status status) {
    const backend *culprit = self->culprit;
    return culprit && culprit != self->builtin && !backend_has_failed(self, culprit) &&
           self->failed_count < MAX_LISTED_BACKENDS && self->program->backends.listed.count > 1 &&
           status != FERRY_BAD_ARGUMENT &&
           !(status == FERRY_NO_MEMORY && backend_in_host_memory(culprit));
}

ferry_status compile_stage(program *owner, int32_t subgraph, plan_request request,
                           const plan *previous, const value *slots, plan **result,
                           ferry_error *error) {
    backend *failed[MAX_LISTED_BACKENDS];
    ferry_error cause;
    ferry_error first_cause;
    *result = NULL;
    for (int32_t failed_count = 0;; failed_count++) {
        level_search search = {0};
        compilation self = {.program = owner,
                            .builtin = owner->backends.builtin,
                            .previous = previous,
                            .slots = slots,
                            .scratch = {.allocator = owner->backends.memory.allocator},
                            .error = &cause,
                            .failed = failed,
                            .failed_count = failed_count,
                            .search = &search};
        ferry_status status = make_sound_plan(&self, subgraph, request);
        if (status == FERRY_OK) {
            weights_commit(&owner->weights);
            *result = self.plan;
            return FERRY_OK;
        }
        weights_roll_back(&owner->weights);
        if (self.culprit && self.culprit != self.builtin)
            error_prefix(&cause, "backend %s failed: ", self.culprit->name);
        if (!next_backend_may_help(&self, status)) {
            if (failed_count == 0)
                return FAIL(error, status, "%s", cause.message);
            return FAIL(error, first_cause.status, "%s; and then %s", first_cause.message,
                        cause.message);
        }
        log_write(&owner->backends.settings, FERRY_LOG_WARN, "%s; going on without it",
                  cause.message);
        if (failed_count == 0)
            first_cause = cause;
        failed[failed_count] = self.culprit;
    }
}
