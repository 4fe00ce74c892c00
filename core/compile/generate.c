/* Hands each partition to its backend's kernel generator, and checks what comes back. */
#include "base/cancel.h"
#include "compile/partition.h"
#include "compile/refusals.h"
#include "compile/rewrite/operands.h"

#include <string.h>

#define MISUSE(self, ...) FAIL((self)->compilation->error, FERRY_BACKEND_ERROR, __VA_ARGS__)

static usage usage_of(const partition *self, int32_t id) {
    return id >= 0 && id < self->usage_count ? self->usages[id] : (usage){-1, -1};
}

static int32_t position_of(const partition *self, int32_t in_plan) {
    int32_t position = in_plan - self->first;
    return in_plan >= 0 && position >= 0 && position < self->abi.node_count ? position : -1;
}

static int32_t producer(const ferry_partition *abi, int32_t id) {
    const partition *self = (const partition *)abi;
    return position_of(self, usage_of(self, id).writer);
}

static int32_t reader_count(const ferry_partition *abi, int32_t id) {
    return usage_of((const partition *)abi, id).reader_count;
}

static int32_t sole_reader(const ferry_partition *abi, int32_t id) {
    const partition *self = (const partition *)abi;
    usage used = usage_of(self, id);
    return used.reader_count == 1 ? position_of(self, used.reader) : -1;
}

static void *allocate(ferry_partition *abi, size_t bytes) {
    return pool_aligned(&((partition *)abi)->compilation->plan->memory, bytes);
}

static ferry_status add_bytes(partition *self, size_t bytes, int32_t *id) {
    compilation *c = self->compilation;
    if (bytes > FERRY_MAX_ARENA_BYTES)
        return FAIL(c->error, FERRY_OVER_LIMIT, "a buffer of %zu bytes passes the limit of %llu",
                    bytes, FERRY_MAX_ARENA_BYTES);
    ferry_tensor like = plain_bytes_tensor(bytes < INT32_MAX ? bytes : INT32_MAX);
    FERRY_TRY(plan_add_tensor(c->plan, &like, self->backend, FERRY_NO_TENSOR, id, c->error));
    tensor_at(c, *id)->bytes = bytes;
    return FERRY_OK;
}

static ferry_status add_temporary(ferry_partition *abi, size_t bytes, int32_t *id) {
    return answer((partition *)abi, add_bytes((partition *)abi, bytes, id));
}

static ferry_status check_id(const partition *self, int32_t id) {
    if (id < 0 || id >= self->compilation->plan->tensors.count)
        return MISUSE(self, "it names tensor %d, which does not exist", id);
    const backend *home = tensor_at(self->compilation, id)->owner->home;
    if (home != self->backend->home && self->backend != self->compilation->builtin)
        return MISUSE(self, "it names tensor %d, which is in another backend's memory", id);
    return FERRY_OK;
}

static ferry_status make_packed(partition *self, const ferry_pack *given, int32_t *id) {
    ferry_pack pack;
    copy_sized(&pack, sizeof pack, given);
    if (!pack.tag || !pack.tag[0] || !pack.fill || pack.source_count < 0)
        return MISUSE(self, "a packed constant lacks its tag or its fill function");
    if (pack.bytes > INT32_MAX && !backend_in_host_memory(self->backend))
        return MISUSE(self, "a packed constant of %zu bytes is too large to upload", pack.bytes);
    for (int32_t i = 0; i < pack.source_count; i++)
        if (pack.sources[i] != FERRY_NO_TENSOR)
            FERRY_TRY(check_id(self, pack.sources[i]));
    FERRY_TRY(add_bytes(self, pack.bytes, id));
    tensor_at(self->compilation, *id)->storage = STORAGE_FIXED;
    return constant_pack(self->compilation, &pack, *id);
}

static ferry_status add_packed(ferry_partition *abi, const ferry_pack *pack, int32_t *id) {
    return answer((partition *)abi, make_packed((partition *)abi, pack, id));
}

/* Keeps the positions of the reads, on which `reusable_reads` depends. */
static ferry_status copy_tensor_list(partition *self, const int32_t **list, int32_t count,
                                     bool written) {
    compilation *c = self->compilation;
    if (count < 0 || (count > 0 && !*list))
        return MISUSE(self, "a step lacks its list of tensors");
    for (int32_t i = 0; i < count; i++) {
        int32_t id = (*list)[i];
        if (id == FERRY_NO_TENSOR)
            continue;
        FERRY_TRY(check_id(self, id));
        const plan_tensor *used = tensor_at(c, id);
        bool read_only = used->storage == STORAGE_CONSTANT || used->storage == STORAGE_GIVEN;
        if (written && read_only && !used->tensor.is_variable &&
            ferry_tensor_elements(&used->tensor))
            return MISUSE(self, "a step writes \"%.200s\", which is read-only", used->tensor.name);
        if (used->storage == STORAGE_CONSTANT)
            FERRY_TRY(constant_materialize(c, id));
    }
    *list = pool_copy(&c->plan->memory, *list, (size_t)count * sizeof(int32_t));
    return *list ? FERRY_OK : FAIL_NO_MEMORY(c->error);
}

static ferry_status mark_computed(partition *self, int32_t position, const char *kernel) {
    if (position < 0 || position >= self->abi.node_count)
        return MISUSE(self, "it names node %d, which is not in the partition", position);
    node *done = self->nodes[position];
    const char **shown = done->forward ? &done->forward->backward_kernel : &done->kernel;
    if (done->computed && strcmp(*shown, kernel) != 0)
        kernel = pool_format(&self->compilation->plan->memory, "%s+%s", *shown, kernel);
    if (!kernel)
        return FAIL_NO_MEMORY(self->compilation->error);
    *shown = kernel;
    done->computed = true;
    return FERRY_OK;
}

static ferry_status keep_step(partition *self, ferry_step step, backend *runner) {
    compilation *c = self->compilation;
    pool *memory = &c->plan->memory;
    if (!step.run || step.node_count < 0 || (step.node_count > 0 && !step.nodes))
        return MISUSE(self, "a step lacks its run function or its nodes");
    step_details *details = POOL_NEW(memory, step_details, 1);
    node **nodes = POOL_NEW(memory, node *, step.node_count);
    step.kernel = step.kernel ? step.kernel : "";
    step.kernel = pool_text(memory, step.kernel, strlen(step.kernel));
    if (!details || !nodes || !step.kernel)
        return FAIL_NO_MEMORY(c->error);
    for (int32_t i = 0; i < step.node_count; i++) {
        FERRY_TRY(mark_computed(self, step.nodes[i], step.kernel));
        nodes[i] = self->nodes[step.nodes[i]];
    }
    step.nodes = NULL;
    FERRY_TRY(copy_tensor_list(self, &step.reads, step.read_count, false));
    FERRY_TRY(copy_tensor_list(self, &step.writes, step.write_count, true));
    *details = (step_details){.declared = step, .nodes = nodes, .scratch = FERRY_NO_TENSOR};
    if (step.scratch_bytes)
        FERRY_TRY(add_bytes(self, step.scratch_bytes, &details->scratch));
    plan_step kept = {step.run,
                      step.state,
                      {sizeof(ferry_call), &runner->host, runner->context},
                      runner,
                      details};
    return LIST_PUSH(memory, c->plan->steps, kept) ? FERRY_OK : FAIL_NO_MEMORY(c->error);
}

static ferry_status add_step(ferry_partition *abi, const ferry_step *given) {
    partition *self = (partition *)abi;
    ferry_step step;
    copy_sized(&step, sizeof step, given);
    ferry_status status = answer(self, keep_step(self, step, self->backend));
    if (status != FERRY_OK && step.destroy)
        step.destroy(step.state);
    return status;
}

static ferry_status add_copy_step(partition *self, int32_t position, int32_t view, int32_t source) {
    compilation *c = self->compilation;
    permute_pair *pair = POOL_NEW(&c->plan->memory, permute_pair, 1);
    if (!pair)
        return FAIL_NO_MEMORY(c->error);
    pair->from = (permute_end){source, self->backend->home, &tensor_at(c, source)->tensor};
    pair->to = (permute_end){view, self->backend->home, &tensor_at(c, view)->tensor};
    ferry_step step = {.kernel = "copy",
                       .node_count = 1,
                       .nodes = &position,
                       .read_count = 1,
                       .reads = &source,
                       .write_count = 1,
                       .writes = &view,
                       .reusable_reads = 1,
                       .state = pair,
                       .run = permute_run_copy};
    return keep_step(self, step, self->backend);
}

static ferry_status make_alias(partition *self, int32_t position, int32_t view, int32_t source) {
    compilation *c = self->compilation;
    FERRY_TRY(check_id(self, view));
    FERRY_TRY(check_id(self, source));
    plan_tensor *alias = tensor_at(c, view);
    int32_t root_id = plan_root(c->plan, source);
    plan_tensor *root = tensor_at(c, root_id);
    if (ferry_tensor_bytes(&alias->tensor) != ferry_tensor_bytes(&root->tensor) ||
        alias->alias != FERRY_NO_TENSOR || root == alias)
        return MISUSE(self, "\"%.200s\" cannot be an alias of \"%.200s\"", alias->tensor.name,
                      root->tensor.name);
    bool changes = usage_of(self, view).writer_count > 1 || root->tensor.is_variable;
    /* Only the arena can make more room for a padded form. */
    bool is_apart =
        changes || ((alias->storage == STORAGE_RESULT || root->storage >= STORAGE_GIVEN) &&
                    backend_tensor_bytes(self->backend->home, &alias->tensor) !=
                        backend_tensor_bytes(self->backend->home, &root->tensor));
    if (!is_apart && alias->storage == STORAGE_ARENA && root->storage != STORAGE_CONSTANT)
        alias->alias = root_id;
    else if (!is_apart && alias->storage == STORAGE_RESULT && root->storage == STORAGE_ARENA)
        root->alias = view;
    else
        return add_copy_step(self, position, view, source);
    return mark_computed(self, position, "alias");
}

static ferry_status add_alias(ferry_partition *abi, int32_t position, int32_t view,
                              int32_t source) {
    return answer((partition *)abi, make_alias((partition *)abi, position, view, source));
}

static ferry_status make_reference(partition *self, int32_t position) {
    compilation *c = self->compilation;
    if (position < 0 || position >= self->abi.node_count ||
        !backend_in_host_memory(self->backend) ||
        self->nodes[position]->abi.kind != FERRY_NODE_FORWARD)
        return MISUSE(self, "a reference kernel takes only a forward node in host memory");
    node *target = self->nodes[position];
    ferry_operator *op = node_in_file_order(c->plan, target);
    ferry_tensor *const *tensors = (ferry_tensor *const *)c->plan->tensors.items;
    plain_operator *plain =
        op ? plain_operator_create(&c->plan->memory, op, target->custom, tensors) : NULL;
    if (!plain)
        return FAIL_NO_MEMORY(c->error);
    plain->state = target->state;
    FERRY_TRY(blame_node(c, target, plain_operator_infer(plain, c->error)));
    ferry_step step = {.kernel = target->custom ? "custom" : "reference",
                       .node_count = 1,
                       .nodes = &position,
                       .read_count = target->abi.read_count,
                       .reads = target->abi.reads,
                       .write_count = target->abi.write_count,
                       .writes = target->abi.writes,
                       .reusable_reads = operator_updates_input(target->op->type),
                       .scratch_bytes = plain->scratch_bytes,
                       .state = plain,
                       .run = plain_operator_step};
    return keep_step(self, step, self->backend);
}

static ferry_status add_reference(ferry_partition *abi, int32_t position) {
    return answer((partition *)abi, make_reference((partition *)abi, position));
}

static void blame(ferry_partition *abi, int32_t position) {
    if (position >= 0 && position < abi->node_count)
        ((partition *)abi)->nodes[position]->is_blamed = true;
}

static ferry_status generate_partition(partition *self, int32_t count, int32_t number) {
    compilation *c = self->compilation;
    const ferry_node **nodes = POOL_NEW(&c->scratch, const ferry_node *, count);
    if (!nodes)
        return FAIL_NO_MEMORY(c->error);
    for (int32_t i = 0; i < count; i++) {
        node *member = self->nodes[i];
        nodes[i] = member->permute ? &member->permute->node
                   : member->check ? &member->check->node
                                   : &member->abi;
        member->partition = number;
    }
    edges found;
    FERRY_TRY(find_edges(c, self->usages, self->first, self->first + count, &found));
    self->abi = (ferry_partition){.size = sizeof self->abi,
                                  .host = &self->backend->host,
                                  .node_count = count,
                                  .nodes = nodes,
                                  .tensors = plan_tensor_list(c->plan),
                                  .producer = producer,
                                  .reader_count = reader_count,
                                  .sole_reader = sole_reader,
                                  .allocate = allocate,
                                  .add_temporary = add_temporary,
                                  .add_packed = add_packed,
                                  .add_step = add_step,
                                  .add_alias = add_alias,
                                  .add_reference = add_reference,
                                  .input_count = found.inputs.count,
                                  .output_count = found.outputs.count,
                                  .constant_count = found.constants.count,
                                  .inputs = found.inputs.items,
                                  .outputs = found.outputs.items,
                                  .constants = found.constants.items,
                                  .tensor_count = c->plan->tensors.count,
                                  .blame = blame};
    backend *on = self->backend;
    c->culprit = on;
    compiled_begin(self);
    ferry_status status = on->generator.generate(on->context, &self->abi);
    compiled_end(self);
    FERRY_TRY(backend_result(on, status, c->error));
    for (int32_t i = 0; i < count; i++)
        if (!self->nodes[i]->computed)
            return blame_node(c, self->nodes[i], MISUSE(self, "no step computes it"));
    c->culprit = NULL;
    return FERRY_OK;
}

static ferry_status note_device(compilation *self, backend *used) {
    plan *made = self->plan;
    bool known = !used->tables.wait;
    for (int32_t i = 0; i < made->devices.count; i++)
        known |= made->devices.items[i] == used;
    return known || LIST_PUSH(&made->memory, made->devices, used) ? FERRY_OK
                                                                  : FAIL_NO_MEMORY(self->error);
}

static int32_t find_first_step(const plan *made, ferry_node_kind kind) {
    for (int32_t i = 0; made->request.mode == MODE_TRAIN && i < made->steps.count; i++) {
        const step_details *details = made->steps.items[i].details;
        for (int32_t j = 0; j < details->declared.node_count; j++)
            if (details->nodes[j]->abi.kind == kind)
                return i;
    }
    return made->steps.count;
}

/* A run that sums gradients stops before the checks, so no step may reach across them. */
static bool continues_partition(const plan *made, int32_t first, int32_t position) {
    const node *next = made->nodes.items[position];
    bool is_barrier = sums_gradients(made->request) && next->abi.kind == FERRY_NODE_CHECK;
    return position == first || (next->backend == made->nodes.items[first]->backend && !is_barrier);
}

static ferry_status give_up(const partition *self) {
    compilation *c = self->compilation;
    bool is_narrowed = false;
    for (int32_t i = 0; c->attempts->count < PATIENT_TRIES && i < self->abi.node_count; i++)
        is_narrowed |= self->nodes[i]->is_blamed;
    for (int32_t i = 0; i < self->abi.node_count; i++)
        if (!is_narrowed || self->nodes[i]->is_blamed)
            FERRY_TRY(fail_node(c, self->nodes[i], !is_narrowed));
    return FERRY_OK;
}

/* After a failure the backend's other partitions still come, so that one more try is enough. */
static ferry_status generate_from(compilation *self, int32_t first) {
    plan *made = self->plan;
    partition current = {.compilation = self,
                         .first = first,
                         .usages = count_usages(self),
                         .usage_count = made->tensors.count};
    if (!current.usages)
        return FAIL_NO_MEMORY(self->error);
    int32_t number = 0;
    backend *failed = NULL;
    ferry_error cause;
    for (int32_t end = first; current.first < made->nodes.count; current.first = end) {
        current.nodes = made->nodes.items + current.first;
        current.backend = current.nodes[0]->backend;
        bool computes = false;
        for (; end < made->nodes.count && continues_partition(made, current.first, end); end++)
            computes |= !made->nodes.items[end]->permute;
        if (failed && current.backend != failed)
            continue;
        self->culprit = NULL;
        FERRY_TRY(note_device(self, current.backend));
        ferry_status status = generate_partition(&current, end - current.first, number);
        number += computes;
        FERRY_TRY(cancel_check(&self->program->backends.cancel, self->error));
        if (status == FERRY_OK)
            continue;
        /* The session's memory limit is no partition's fault. */
        if (!next_backend_may_help(self, status) ||
            (status == FERRY_NO_MEMORY && self->program->backends.budget.refused))
            return status;
        if (!failed)
            error_write(&cause, status, "%s", self->error->message);
        failed = current.backend;
        FERRY_TRY(give_up(&current));
    }
    self->culprit = failed;
    if (failed)
        return error_pass(cause.status, &cause, self->error);
    made->first_check = find_first_step(made, FERRY_NODE_CHECK);
    made->first_change = find_first_step(made, FERRY_NODE_APPLY);
    return FERRY_OK;
}

ferry_status generate_steps(compilation *self) {
    plan *made = self->plan;
    if (!LIST_RESERVE(&made->memory, made->steps, made->nodes.count))
        return FAIL_NO_MEMORY(self->error);
    return generate_from(self, 0);
}

ferry_status generate_last_node(compilation *self) {
    int32_t last = self->plan->nodes.count - 1;
    FERRY_TRY(node_list_tensors(self, self->plan->nodes.items[last]));
    return generate_from(self, last);
}
