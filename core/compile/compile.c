#include "compile/passes.h"

#include "base/cancel.h"
#include "base/float_mode.h"
#include "compile/refusals.h"
#include "compile/weight_cache.h"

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

/* A plan whose weights are all packed needs no file, unless they lie in one of the cache. */
static bool reads_file(const plan *made) {
    for (int32_t id = 0; id < made->tensors.count; id++) {
        const plan_tensor *held = plan_tensor_at(made, id);
        const ferry_model *model = made->program->model;
        const ferry_blocks *blocks = held->buffer.memory ? held->tensor.blocks : NULL;
        const bool is_kept = held->storage == STORAGE_CONSTANT || held->storage == STORAGE_FIXED;
        if (is_kept && model_maps(model, held->buffer.memory))
            return true;
        if (blocks && (model_maps(model, blocks->scales) || model_maps(model, blocks->zero_points)))
            return true;
    }
    const ferry_operator *tail = made->tail ? made->tail->op : NULL;
    return tail ? any_lies_in_file(made, tail->inputs, tail->input_count)
                : any_lies_in_file(made, made->outputs, made->graph->output_count);
}

static ferry_status bind_steps(compilation *self) {
    ferry_status status = plan_bind(self->plan, &self->culprit, self->error);
    const plan_step *failed = self->plan->unbound;
    if (failed && failed->details->declared.node_count)
        self->culprit_node = failed->details->nodes[0];
    return status;
}

/* What a backend made after a cancel may be cut short, and a failure then is not its fault. */
static ferry_status unless_cancelled(compilation *self, ferry_status status) {
    if (!ferry_cancel_flag_is_set(&self->program->backends.cancel))
        return status;
    self->culprit = NULL;
    self->starts_again = false;
    return FAIL_CANCELLED(self->error);
}

/* `accepted` is false if a backend gave nodes up, and for a plan too large for the memory limit. */
static ferry_status run_passes(compilation *self, bool *accepted) {
    static ferry_status (*const passes[])(compilation *) = {
        infer_stage,     select_nodes,        split_losses,          insert_views,
        locate_state,    mark_trainable,      rewrite_nodes,         place_nodes,
        schedule_nodes,  let_backends_choose, keep_angles_precise,   order_operands,
        insert_permutes, append_backward,     recompute_activations, delay_chunks,
        generate_steps,  update_in_place,     share_variables,       find_overlaps,
        plan_memory};
    for (size_t i = 0; i < COUNT_OF(passes) && !self->starts_again; i++)
        FERRY_TRY(unless_cancelled(self, passes[i](self)));
    self->attempts->count += self->starts_again;
    *accepted = !self->starts_again && recompute_accepts_plan(self);
    if (!*accepted)
        return FERRY_OK;
    if (self->folded_bytes)
        forget_transients(self->plan);
    self->plan->reads_file = reads_file(self->plan);
    weight_cache_save(self);
    folds_release(self);
    pool_release(&self->scratch);
    if (self->packed_bytes >= WORTH_TRIMMING_BYTES)
        model_trim(self->program->model);
    return unless_cancelled(self, bind_steps(self));
}

/* Sets `starts_again` if the next try will differ. A failure that belongs to no partition, such
 * as of an arena, costs the backend every node. */
static ferry_status note_failure(compilation *self, ferry_status status, int32_t known) {
    attempts *tries = self->attempts;
    if (!next_backend_may_help(self, status))
        return FERRY_OK;
    if (self->culprit_node)
        FERRY_TRY(fail_partition(self, self->culprit_node));
    if (tries->refusal_count == known || ++tries->count >= 2 * PATIENT_TRIES)
        FERRY_TRY(fail_backend(self, self->culprit));
    self->starts_again = tries->refusal_count > known;
    return FERRY_OK;
}

/* Makes a plan without what has been refused. The weights stay placed between tries. */
static ferry_status make_plan(compilation *self, int32_t subgraph, plan_request request) {
    const compilation start = *self;
    for (;; *self = start) {
        bool accepted = false;
        self->plan = plan_create(self->program, subgraph, request);
        if (!self->plan)
            return FAIL_NO_MEMORY(self->error);
        const int32_t known = self->attempts->refusal_count;
        ferry_status status = run_passes(self, &accepted);
        folds_release(self);
        pool_release(&self->scratch);
        if (status == FERRY_OK && accepted)
            return FERRY_OK;
        const bool is_over = status != FERRY_OK && !recompute_survives_failure(self, status);
        if (is_over && note_failure(self, status, known) != FERRY_OK)
            status = FERRY_NO_MEMORY;
        plan_destroy(self->plan);
        if (is_over)
            return status;
    }
}

/* The file is checked before, so that a short one is not read, and after, for what was read. */
static ferry_status make_sound_plan(compilation *self, int32_t subgraph, plan_request request) {
    program *owner = self->program;
    FERRY_TRY(model_check_files(owner->model, self->error));
    uint64_t float_mode = float_mode_swap(FLOAT_MODE_FOR_KERNELS);
    ferry_status status = make_plan(self, subgraph, request);
    float_mode_set(float_mode);
    if (model_check_files(owner->model, self->error) == FERRY_OK)
        return status;
    if (status == FERRY_OK)
        plan_destroy(self->plan);
    self->culprit = NULL;
    self->starts_again = false;
    return FERRY_IO_ERROR;
}

static ferry_status make_tries(const compilation *start, int32_t subgraph, plan_request request,
                               plan **result, ferry_error *error) {
    program *owner = start->program;
    ferry_error cause;
    ferry_error first_cause;
    for (bool is_first = true;; is_first = false) {
        level_search search = {0};
        compilation self = *start;
        self.error = &cause;
        self.search = &search;
        ferry_status status = make_sound_plan(&self, subgraph, request);
        if (status == FERRY_OK) {
            weights_commit(&owner->weights);
            *result = self.plan;
            return FERRY_OK;
        }
        weights_roll_back(&owner->weights);
        if (self.culprit && self.culprit != self.builtin)
            error_prefix(&cause, "backend %s failed: ", self.culprit->name);
        if (!self.starts_again) {
            if (is_first || status == FERRY_CANCELLED)
                return FAIL(error, status, "%s", cause.message);
            status = status == FERRY_NO_MEMORY ? status : first_cause.status;
            return FAIL(error, status, "%s; and then %s", first_cause.message, cause.message);
        }
        log_write(&owner->backends.settings, FERRY_LOG_WARN,
                  "%s; those operators go to the next backend", cause.message);
        if (is_first)
            first_cause = cause;
    }
}

ferry_status compile_stage(program *owner, int32_t subgraph, plan_request request,
                           const plan *previous, const value *slots, plan **result,
                           ferry_error *error) {
    const pool empty = {.allocator = owner->backends.memory.allocator};
    attempts tries = {.memory = empty, .forms = {empty}};
    const compilation start = {.program = owner,
                               .builtin = owner->backends.builtin,
                               .previous = previous,
                               .slots = slots,
                               .scratch = empty,
                               .attempts = &tries};
    *result = NULL;
    ferry_status status = make_tries(&start, subgraph, request, result, error);
    pool_release(&tries.forms.memory);
    pool_release(&tries.memory);
    return status;
}
