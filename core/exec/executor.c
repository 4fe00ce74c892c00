#include "exec/executor.h"

#include "base/clock.h"
#include "base/error.h"
#include "graph/elements.h"

#include <string.h>

enum { SPARE_PLANS = 256 };

static int32_t slot_count(const ferry_graph *graph) {
    return loss_slot(graph, graph->output_count);
}

static bool has_loop(const ferry_graph *graph) {
    for (int32_t i = 0; i < graph->operator_count; i++)
        if (graph->operators[i]->type == FERRY_OP_WHILE)
            return true;
    return false;
}

ferry_status executor_frame(executor *self, int32_t subgraph, frame **result, ferry_error *error) {
    *result = self->frames[subgraph];
    if (*result)
        return FERRY_OK;
    pool *memory = &self->program.graph_memory;
    const ferry_graph *graph = self->program.graphs[subgraph];
    frame made = {.slots = POOL_NEW(memory, value, slot_count(graph)),
                  .results = POOL_NEW(memory, value, graph->output_count)};
    if (!made.slots || !made.results ||
        (has_loop(graph) && !(made.spares = POOL_NEW(memory, value, graph->tensor_count))))
        return FAIL_NO_MEMORY(error);
    made.resources = self->program.resources ? &self->program.resources[subgraph] : NULL;
    for (int32_t i = 0; made.resources && i < made.resources->variables.count; i++) {
        const resource_variable *variable = made.resources->variables.items[i];
        made.slots[made.resources->first + i] =
            (value){variable->tensor.shape, variable->data, ferry_tensor_bytes(&variable->tensor)};
    }
    *result = self->frames[subgraph] = pool_copy(memory, &made, sizeof made);
    return *result ? FERRY_OK : FAIL_NO_MEMORY(error);
}

void executor_release(executor *self) {
    profile_clear(&self->profile);
    pool_release(&self->made_strings);
    value_release(&self->tail_scratch, executor_allocator(self));
    for (int32_t index = 0; self->frames && index < self->program.model->graph_count; index++) {
        const ferry_graph *graph = self->program.graphs[index];
        frame *used = self->frames[index];
        if (!used)
            continue;
        plan_cache_clear(&used->first_stages);
        for (int32_t slot = 0; slot < slot_count(graph); slot++)
            value_release(&used->slots[slot], executor_allocator(self));
        for (int32_t id = 0; used->spares && id < graph->tensor_count; id++)
            value_release(&used->spares[id], executor_allocator(self));
    }
}

static bool is_same_request(const plan *cached, plan_request request) {
    plan_request known = cached->request;
    return known.mode == request.mode && known.from_features == request.from_features &&
           known.in_turn == request.in_turn && known.keeps_gradients == request.keeps_gradients &&
           known.samples == request.samples && known.file_batch == request.file_batch &&
           plan_serves_bindings(cached, request.bindings) &&
           (!has_loss(request) ||
            memcmp(known.targets, request.targets, (size_t)cached->graph->output_count) == 0);
}

static bool fits(const plan *cached, plan_request request, const plan *previous,
                 const value *slots) {
    for (int32_t i = 0; i < cached->received_count; i++) {
        const plan_tensor *received = plan_tensor_at(cached, cached->received[i]);
        if (!ferry_shape_equal(&received->tensor.shape, &slots[received->slot].shape))
            return false;
    }
    return previous || is_same_request(cached, request);
}

bool executor_has_plan(const executor *self, int32_t subgraph, plan_request request) {
    const frame *within = self->frames[subgraph];
    for (int32_t i = 0; i < within->first_stages.count; i++)
        if (fits(within->first_stages.plans[i], request, NULL, within->slots))
            return true;
    return false;
}

ferry_status executor_plan(executor *self, int32_t subgraph, plan_request request, plan *previous,
                           const value *slots, plan **result, ferry_error *error) {
    plan_cache *cache = previous ? &previous->next : &self->frames[subgraph]->first_stages;
    int32_t place = 0;
    while (place < cache->count && !fits(cache->plans[place], request, previous, slots))
        place++;
    if (place == cache->count) {
        plan *made = NULL;
        FERRY_TRY(compile_stage(&self->program, subgraph, request, previous, slots, &made, error));
        for (int32_t i = 0; request.mode == MODE_TRAIN && i < made->steps.count; i++)
            made->steps.items[i].call.update = &self->update;
        if (cache->count == CACHED_PLANS)
            plan_destroy(cache->plans[--cache->count]);
        self->frames[subgraph]->later_plans += previous != NULL;
        place = cache->count++;
        cache->plans[place] = made;
    }
    *result = cache->plans[place];
    for (; place > 0; place--)
        cache->plans[place] = cache->plans[place - 1];
    cache->plans[0] = *result;
    plan_take_buffers(*result, request.bindings);
    return FERRY_OK;
}

/* Zero, as a real number. */
static void clear_variable(const ferry_tensor *tensor, void *data) {
    int32_t zero = tensor_kind(tensor) == KIND_QUANTIZED ? tensor->quantization.zero_points[0] : 0;
    memset(data, tensor->type == FERRY_INT16 ? 0 : zero, ferry_tensor_bytes(tensor));
    for (size_t i = 0; tensor->type == FERRY_INT16 && i < ferry_tensor_elements(tensor); i++)
        ((int16_t *)data)[i] = (int16_t)zero;
}

/* Moves a variable's value to the device or back, if it is not where the plan has it. */
static ferry_status move_variable(const plan *stage, const slot_binding *binding, bool is_fresh,
                                  void *data, ferry_error *error) {
    const program *shared = stage->program;
    held_variable *held =
        stage->subgraph == shared->subgraph ? program_held_variable(shared, binding->slot) : NULL;
    if (!held)
        return FERRY_OK;
    const plan_tensor *variable = plan_tensor_at(stage, binding->tensor);
    bool on_device = variable->owner == held->device;
    located there = {held->device, &variable->tensor, {held->memory}};
    held->is_current &= !is_fresh;
    if (held->is_current != on_device)
        FERRY_TRY(on_device ? located_write(there, data, error) : located_read(there, data, error));
    held->is_current = on_device;
    return FERRY_OK;
}

ferry_status executor_attach(executor *self, plan *stage, ferry_error *error) {
    backend *culprit = NULL;
    FERRY_TRY(plan_bind(stage, &culprit, error));
    if (stage->jobs.count)
        FERRY_TRY(executor_make_lanes(self, stage, error));
    value *slots = self->frames[stage->subgraph]->slots;
    for (int32_t i = 0; i < stage->slots.count; i++) {
        const slot_binding *binding = &stage->slots.items[i];
        const ferry_tensor *tensor = &plan_tensor_at(stage, binding->tensor)->tensor;
        value *held = &slots[binding->slot];
        bool is_fresh = binding->storage == STORAGE_VARIABLE &&
                        (!held->data || !ferry_shape_equal(&held->shape, &tensor->shape));
        if (is_fresh || binding->storage == STORAGE_RESULT) {
            FERRY_TRY(
                value_reserve(held, executor_allocator(self), ferry_tensor_bytes(tensor), error));
            held->shape = tensor->shape;
        }
        if (is_fresh)
            clear_variable(tensor, held->data);
        if (binding->storage == STORAGE_VARIABLE) {
            stage->changes_state = true;
            FERRY_TRY(move_variable(stage, binding, is_fresh, held->data, error));
            if (!backend_in_host_memory(plan_tensor_at(stage, binding->tensor)->owner))
                continue;
        }
        stage->buffers[binding->tensor] = (ferry_buffer){held->data};
    }
    return FERRY_OK;
}

void executor_reset_variables(executor *self) {
    for (int32_t index = 0; index < self->program.model->graph_count; index++) {
        const ferry_graph *graph = self->program.graphs[index];
        for (int32_t id = 0; self->frames[index] && id < graph->tensor_count; id++)
            if (graph->tensors[id]->is_variable && !program_resource(&self->program, index, id))
                self->frames[index]->slots[id].data = NULL;
    }
    if (self->program.store)
        variable_store_reset(self->program.store);
}

ferry_status executor_set_input(executor *self, int32_t subgraph, int32_t index, const value *input,
                                ferry_error *error) {
    const ferry_graph *graph = self->program.graphs[subgraph];
    int32_t id = graph->inputs[index];
    value *slot = &self->frames[subgraph]->slots[id];
    /* An operator may write a variable, and the caller's memory is only lent for reading. */
    if (graph->tensors[id]->is_variable && input->data)
        return value_copy(slot, executor_allocator(self), input, error);
    value_borrow(slot, input);
    return FERRY_OK;
}

/* Only now is each output's shape sure to be known. */
static ferry_status check_targets(const plan *stage, const frame *within, ferry_error *error) {
    for (int32_t i = 0; i < stage->slots.count; i++) {
        const slot_binding *binding = &stage->slots.items[i];
        int32_t output = binding->slot - target_slot(stage->graph, 0);
        const ferry_tensor *wanted = &plan_tensor_at(stage, binding->tensor)->tensor;
        const value *target = &within->slots[binding->slot];
        if (output < 0 || output >= stage->graph->output_count || binding->storage != STORAGE_GIVEN)
            continue;
        if (!target->data)
            return FAIL(error, FERRY_BAD_ARGUMENT,
                        "the target of output %d has not been set for this batch size", output);
        if (target->bytes != ferry_tensor_bytes(wanted))
            return FAIL(error, FERRY_BAD_DATA,
                        "the target of output %d must be %s %s, which is %zu bytes, not %zu",
                        output, ferry_type_name(wanted->type), shape_text(&wanted->shape).text,
                        ferry_tensor_bytes(wanted), target->bytes);
    }
    return FERRY_OK;
}

/* Each stage has a cache of next stages, so shapes that keep changing would grow a tree without
 * end. Now and then it is cut back to the ways that were taken last. */
static void prune_plans(frame *within) {
    if (within->later_plans <= SPARE_PLANS + CACHED_PLANS * within->later_stages)
        return;
    for (int32_t i = 0; i < within->first_stages.count; i++)
        for (plan_cache *cache = &within->first_stages.plans[i]->next; cache->count;
             cache = &cache->plans[0]->next)
            while (cache->count > 1)
                plan_destroy(cache->plans[--cache->count]);
    within->later_plans = 0;
}

static ferry_status call_once(executor *self, const graph_resources *resources,
                              ferry_error *error) {
    bool *has_run = self->program.store->has_run;
    for (int32_t i = 0; i < resources->initializers.count; i++) {
        int32_t subgraph = resources->initializers.items[i];
        frame *body = NULL;
        if (has_run[subgraph])
            continue;
        FERRY_TRY(executor_frame(self, subgraph, &body, error));
        FERRY_TRY(executor_run(self, subgraph, (plan_request){MODE_RUN}, error));
        has_run[subgraph] = true;
    }
    return FERRY_OK;
}

ferry_status executor_run(executor *self, int32_t subgraph, plan_request request,
                          ferry_error *error) {
    frame *within = self->frames[subgraph];
    plan *stage = NULL;
    if (within->resources)
        FERRY_TRY(call_once(self, within->resources, error));
    prune_plans(within);
    within->later_stages = -1;
    do {
        within->later_stages++;
        const plan *before = stage;
        uint64_t start = before && self->profile.on ? clock_nanoseconds() : 0;
        FERRY_TRY(executor_plan(self, subgraph, request, stage, within->slots, &stage, error));
        if (has_loss(request) && !stage->tail)
            FERRY_TRY(check_targets(stage, within, error));
        FERRY_TRY(executor_attach(self, stage, error));
        if (start)
            profile_add(&self->profile, before, before->steps.count, start, clock_nanoseconds(),
                        false);
        FERRY_TRY(executor_run_steps(self, stage, error));
        if (stage->tail)
            FERRY_TRY(executor_run_tail(self, stage, error));
        request.bindings = NULL; /* only a first stage reaches the app's buffers */
    } while (stage->tail);
    within->last_stage = stage;
    for (int32_t i = 0; i < stage->graph->output_count; i++)
        stage_lend_value(stage, within, stage->outputs[i], &within->results[i]);
    return FERRY_OK;
}
