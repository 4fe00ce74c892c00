/* Shapes the stage's tensors, and folds the operators whose results are known beforehand. */
#include "compile/passes.h"

#include "base/half.h"

/* Folding stops where it would bloat the model or hold up the start. */
enum { ALWAYS_FOLDED_BYTES = 4 << 20, MOST_GROWTH = 8, MOST_FOLDED_PRODUCTS = 1 << 26 };

static const _Alignas(MEMORY_ALIGNMENT) char no_elements[MEMORY_ALIGNMENT];

static void make_constant(plan_tensor *target, const void *data, bool stable, bool transient) {
    target->tensor.data = data;
    target->storage = STORAGE_CONSTANT;
    target->stable = stable;
    target->transient = transient;
}

static bool settle_if_empty(plan_tensor *target) {
    bool empty = ferry_tensor_elements(&target->tensor) == 0;
    if (empty)
        make_constant(target, no_elements, false, false);
    return empty;
}

static void receive(compilation *self, int32_t id) {
    plan_tensor *target = tensor_at(self, id);
    target->tensor.shape = self->slots[id].shape;
    target->tensor.data = NULL;
    target->storage = STORAGE_GIVEN;
    settle_if_empty(target);
}

static void inherit(compilation *self) {
    const plan *previous = self->previous;
    for (int32_t id = 0; id < previous->graph->tensor_count; id++) {
        const plan_tensor *known = plan_tensor_at(previous, id);
        plan_tensor *target = tensor_at(self, id);
        target->tensor.shape = known->tensor.shape;
        if (known->storage == STORAGE_CONSTANT && known->tensor.data)
            make_constant(target, known->tensor.data, known->stable, false);
        else if (known->escapes && target->storage == STORAGE_ARENA)
            target->storage = STORAGE_GIVEN;
    }
    const ferry_operator *tail = previous->tail->op;
    for (int32_t i = 0; i < tail->output_count; i++)
        receive(self, tail->outputs[i]);
}

/* Recurrent state has a row for each sample. */
static void rebatch_variable(compilation *self, ferry_shape *shape) {
    const ferry_graph *graph = self->plan->graph;
    const ferry_shape *declared = &graph->tensors[graph->inputs[0]]->shape;
    ferry_shape batched = *shape;
    if (declared->rank == 0 || shape->rank == 0 || shape->dims[0] != declared->dims[0])
        return;
    batched.dims[0] = self->slots[graph->inputs[0]].shape.dims[0];
    if (shape_check(&batched, NULL) == FERRY_OK)
        *shape = batched;
}

static ferry_status create_tensors(compilation *self) {
    plan *made = self->plan;
    const ferry_graph *graph = made->graph;
    plan_tensor *tensors = POOL_NEW(&made->memory, plan_tensor, graph->tensor_count);
    made->tensors.items = POOL_NEW(&made->memory, plan_tensor *, graph->tensor_count);
    if (!tensors || !made->tensors.items)
        return FAIL_NO_MEMORY(self->error);
    made->tensors.count = made->tensors.capacity = graph->tensor_count;
    for (int32_t id = 0; id < graph->tensor_count; id++) {
        plan_tensor *target = made->tensors.items[id] = &tensors[id];
        *target = (plan_tensor){.tensor = *graph->tensors[id],
                                .owner = self->builtin,
                                .origin = id,
                                .slot = id,
                                .alias = FERRY_NO_TENSOR};
        if (target->tensor.is_variable) {
            target->storage = STORAGE_VARIABLE;
            target->tensor.data = NULL;
            if (!self->previous && graph->input_count > 0 &&
                (made->request.rebatched || graph->tensors[graph->inputs[0]]->open_axes & 1U))
                rebatch_variable(self, &target->tensor.shape);
        } else if (target->tensor.data) {
            make_constant(target, target->tensor.data, true, false);
        }
    }
    if (self->previous)
        inherit(self);
    for (int32_t i = 0; !self->previous && i < graph->input_count; i++)
        receive(self, graph->inputs[i]);
    weight_set *weights = &self->program->weights;
    for (int32_t i = 0; made->subgraph == self->program->subgraph && i < weights->count; i++) {
        plan_tensor *target = tensor_at(self, weights->items[i].id);
        target->weight = &weights->items[i];
        target->storage = STORAGE_FIXED;
        target->tensor.data = NULL;
        target->stable = false;
    }
    return FERRY_OK;
}

/* The last operator that reads each tensor; past the end for the graph's outputs. */
static int32_t *find_last_readers(compilation *self) {
    const ferry_graph *graph = self->plan->graph;
    int32_t *last = tensor_table(self);
    for (int32_t index = self->plan->first; last && index < graph->operator_count; index++) {
        const ferry_operator *op = graph->operators[index];
        for (int32_t i = 0; i < op->input_count; i++)
            if (op->inputs[i] >= 0)
                last[op->inputs[i]] = index;
    }
    for (int32_t i = 0; last && i < graph->output_count; i++)
        last[graph->outputs[i]] = graph->operator_count;
    return last;
}

static ferry_status start_node(compilation *self, int32_t index, node *made) {
    pool *memory = &self->plan->memory;
    const ferry_operator *source = self->plan->graph->operators[index];
    ferry_operator *op = pool_copy(memory, source, sizeof *source);
    int32_t *inputs = pool_copy(memory, source->inputs, source->input_count * sizeof(int32_t));
    int32_t *outputs = pool_copy(memory, source->outputs, source->output_count * sizeof(int32_t));
    if (!op || !inputs || !outputs)
        return FAIL_NO_MEMORY(self->error);
    op->inputs = inputs;
    op->outputs = outputs;
    *made = (node){.abi = {.size = sizeof(ferry_node), .kind = FERRY_NODE_FORWARD, .op = op},
                   .op = op,
                   .input_count = op->input_count,
                   .output_count = op->output_count,
                   .inputs = inputs,
                   .outputs = outputs,
                   .partition = -1,
                   .kernel = "",
                   .backward_kernel = ""};
    if (op->type == FERRY_OP_CUSTOM)
        made->custom = program_find_custom(self->program, op->custom_name);
    return FERRY_OK;
}

static bool is_tail(const compilation *self, const node *candidate) {
    const operator_info *info = operator_find(candidate->op->type);
    uint32_t value_inputs = candidate->custom ? candidate->custom->value_inputs : info->value_inputs;
    for (int32_t i = 0; i < candidate->input_count && i < 32; i++)
        if (value_inputs >> i & 1U && candidate->inputs[i] >= 0 &&
            !tensor_at(self, candidate->inputs[i])->tensor.data)
            return true;
    return info->traits & OPERATOR_CONTROL;
}

static bool is_cheap(const ferry_operands *operands) {
    const ferry_operator *op = operands->op;
    size_t read = 0;
    size_t written = 0;
    for (int32_t i = 0; i < op->input_count; i++)
        read += operands->inputs[i] ? ferry_tensor_bytes(operands->inputs[i]) : 0;
    for (int32_t i = 0; i < op->output_count; i++)
        written += ferry_tensor_bytes(operands->outputs[i]);
    if (written > ALWAYS_FOLDED_BYTES && written / MOST_GROWTH > read)
        return false;
    const operator_info *info = operator_find(op->type);
    bool multiplies = op->type == FERRY_OP_CONV_2D || op->type == FERRY_OP_DEPTHWISE_CONV_2D ||
                      op->type == FERRY_OP_TRANSPOSE_CONV || op->type == FERRY_OP_BATCH_MATMUL ||
                      op->type == FERRY_OP_FULLY_CONNECTED;
    return !multiplies || (double)ferry_tensor_elements(operands->inputs[info->data_input]) *
                                  (double)ferry_tensor_elements(operands->inputs[1]) <=
                              MOST_FOLDED_PRODUCTS;
}

/* Whether the results follow from the constants and the shapes; `stable` if not from the shapes. */
static bool can_fold(const compilation *self, const node *candidate, const plain_operator *plain,
                     bool *stable) {
    *stable = false;
    if (candidate->custom)
        return false;
    if (operator_find(candidate->op->type)->traits & OPERATOR_SHAPE_ONLY)
        return true;
    *stable = true;
    for (int32_t i = 0; i < candidate->input_count; i++) {
        const plan_tensor *input =
            candidate->inputs[i] < 0 ? NULL : tensor_at(self, candidate->inputs[i]);
        if (input && !input->tensor.data)
            return false;
        *stable &= !input || input->stable;
    }
    return is_cheap(&plain->operands);
}

/* Whole models keep their weights in float16, which is worth more than the reference kernel. */
static bool widen_halves(const plain_operator *plain) {
    const ferry_tensor *input = plain->operands.inputs[0];
    if (plain->op->type != FERRY_OP_DEQUANTIZE || input->type != FERRY_FLOAT16)
        return false;
    halves_to_floats(plain->output_data[0], input->data, ferry_tensor_elements(input));
    return true;
}

static ferry_status fold(compilation *self, const node *folded, plain_operator *plain, bool stable) {
    if (operator_find(folded->op->type)->traits & OPERATOR_RESHAPES) {
        const plan_tensor *source = tensor_at(self, folded->inputs[0]);
        make_constant(tensor_at(self, folded->outputs[0]), source->tensor.data, stable,
                      source->transient);
        return FERRY_OK;
    }
    for (int32_t i = 0; i < folded->output_count; i++) {
        plan_tensor *output = tensor_at(self, folded->outputs[i]);
        plain->output_data[i] =
            pool_uninitialized(&self->scratch, ferry_tensor_bytes(&output->tensor));
        if (!plain->output_data[i])
            return FAIL_NO_MEMORY(self->error);
        make_constant(output, plain->output_data[i], stable, true);
    }
    plain->operands.scratch = pool_uninitialized(&self->scratch, plain->scratch_bytes);
    if (!plain->operands.scratch)
        return FAIL_NO_MEMORY(self->error);
    return widen_halves(plain) ? FERRY_OK : plain_operator_run(plain, self->error);
}

static ferry_status infer_node(compilation *self, node *current) {
    if (self->plan->request.rebatched)
        FERRY_TRY(rebatch_operator(self, current));
    plain_operator *plain = plain_operator_create(&self->scratch, current->op, current->custom,
                                                  (ferry_tensor *const *)self->plan->tensors.items);
    if (!plain)
        return FAIL_NO_MEMORY(self->error);
    FERRY_TRY(plain_operator_infer(plain, self->error));
    bool all_empty = current->output_count > 0;
    for (int32_t i = 0; i < current->output_count; i++)
        all_empty &= settle_if_empty(tensor_at(self, current->outputs[i]));
    bool stable = false;
    if (all_empty) {
        current->reason = "its outputs are empty";
    } else if (can_fold(self, current, plain, &stable)) {
        current->reason = stable ? "folded: its inputs are constant"
                                 : "folded: its result follows from the shapes";
        return fold(self, current, plain, stable);
    } else {
        current->runs = true;
    }
    return FERRY_OK;
}

static ferry_status mark_escapes(compilation *self, int32_t *last_readers) {
    plan *made = self->plan;
    for (int32_t index = made->end; index < made->graph->operator_count; index++) {
        const ferry_operator *later = made->graph->operators[index];
        for (int32_t i = 0; i < later->output_count; i++)
            last_readers[later->outputs[i]] = -1;
    }
    for (int32_t id = 0; id < made->graph->tensor_count; id++) {
        plan_tensor *target = tensor_at(self, id);
        target->escapes = last_readers[id] >= made->end;
        if (!target->escapes || !target->transient)
            continue;
        void *kept =
            pool_copy(&made->memory, target->tensor.data, ferry_tensor_bytes(&target->tensor));
        if (!kept)
            return FAIL_NO_MEMORY(self->error);
        make_constant(target, kept, target->stable, false);
    }
    return FERRY_OK;
}

/* The tail gets tensors of its own: the plan's take their backends' forms, and its outputs change
 * shape from run to run. */
static ferry_status make_tail(compilation *self, node *tail) {
    plan *made = self->plan;
    const ferry_operator *op = tail->op;
    tail->backend = self->builtin;
    tail->kernel = operator_find(op->type)->traits & OPERATOR_CONTROL ? "control_flow"
                   : tail->custom                                     ? "custom"
                                                                      : "reference";
    tail->reason = operator_find(op->type)->traits & OPERATOR_CONTROL
                       ? "control flow is builtin's"
                       : "its output shape depends on data";
    ferry_tensor **own = POOL_NEW(&self->scratch, ferry_tensor *, made->tensors.count);
    made->tail_values = POOL_NEW(&made->memory, value, op->input_count + 2 * op->output_count);
    if (!own || !made->tail_values)
        return FAIL_NO_MEMORY(self->error);
    const int32_t *lists[] = {op->inputs, op->outputs, op->intermediates};
    int32_t counts[] = {op->input_count, op->output_count, op->intermediate_count};
    for (size_t list = 0; list < COUNT_OF(lists); list++)
        for (int32_t i = 0; i < counts[list]; i++) {
            int32_t id = lists[list][i];
            if (id >= 0 &&
                !(own[id] = pool_copy(&made->memory, tensor_at(self, id), sizeof(ferry_tensor))))
                return FAIL_NO_MEMORY(self->error);
        }
    made->tail = plain_operator_create(&made->memory, tail->op, tail->custom, own);
    return made->tail ? FERRY_OK : FAIL_NO_MEMORY(self->error);
}

ferry_status infer_stage(compilation *self) {
    plan *made = self->plan;
    int32_t count = made->graph->operator_count;
    made->first = self->previous ? self->previous->end + 1 : 0;
    FERRY_TRY(create_tensors(self));
    int32_t *last_readers = find_last_readers(self);
    LIST(node) operators = {0};
    if (!last_readers)
        return FAIL_NO_MEMORY(self->error);
    for (made->end = made->first; made->end < count; made->end++) {
        if (!LIST_PUSH(&self->scratch, operators, (node){0}))
            return FAIL_NO_MEMORY(self->error);
        node *current = &operators.items[operators.count - 1];
        FERRY_TRY(start_node(self, made->end, current));
        if (is_tail(self, current))
            break;
        FERRY_TRY(blame_node(self, current, infer_node(self, current)));
    }
    made->operators = pool_copy(&made->memory, operators.items, operators.count * sizeof(node));
    if (!made->operators)
        return FAIL_NO_MEMORY(self->error);
    FERRY_TRY(mark_escapes(self, last_readers));
    return made->end < count ? make_tail(self, &made->operators[made->end - made->first])
                             : FERRY_OK;
}
