/* Shapes the stage's tensors, and folds the operators whose results are known beforehand. */
#include "compile/batch.h"
#include "compile/grouped_input.h"
#include "compile/operator_state.h"
#include "compile/rewrite/loops.h"

/* Folding stops where it would bloat the model or hold up the start, which cannot be cancelled. A
 * stage may visit as many elements as it may write bytes. */
enum {
    ALWAYS_FOLDED_BYTES = 4 << 10, /* shapes and the like */
    FREE_OPERATOR_BYTES = 4 << 20, /* one operator's results, whatever it reads */
    FREE_STAGE_BYTES = 32 << 20,   /* and all of a stage's */
    MOST_GROWTH = 8,
    MOST_FOLDED_PRODUCTS = 1 << 26,
};

static ferry_status start_node(compilation *self, int32_t index, node *made) {
    const ferry_operator *source = self->plan->graph->operators[index];
    ferry_operator *op = pool_copy(&self->plan->memory, source, sizeof *source);
    int32_t *inputs = NULL;
    int32_t *outputs = NULL;
    int32_t *inner = NULL;
    if (!op)
        return FAIL_NO_MEMORY(self->error);
    FERRY_TRY(stage_take_tensors(self, source->inputs, source->input_count, &inputs));
    FERRY_TRY(stage_take_tensors(self, source->outputs, source->output_count, &outputs));
    FERRY_TRY(stage_take_tensors(self, source->intermediates, source->intermediate_count, &inner));
    op->inputs = inputs;
    op->outputs = outputs;
    op->intermediates = inner;
    if (op->type == FERRY_OP_FULLY_CONNECTED)
        FERRY_TRY(choose_input_groups(self, op));
    *made = (node){.abi = {.size = sizeof(ferry_node), .kind = FERRY_NODE_FORWARD, .op = op},
                   .op = op,
                   .source = source,
                   .input_count = op->input_count,
                   .output_count = op->output_count,
                   .inputs = inputs,
                   .outputs = outputs,
                   .partition = -1,
                   .kernel = "",
                   .backward_kernel = ""};
    if (operator_is(op->type, OPERATOR_STATEFUL))
        return program_operator_state(self->program, self->plan->subgraph, index, &made->state,
                                      self->error);
    if (op->type == FERRY_OP_CUSTOM)
        made->custom = program_find_custom(self->program, op->custom_name);
    if (made->custom)
        return program_check_custom(self->program, made->custom, source, self->plan->graph->tensors,
                                    self->error);
    return FERRY_OK;
}

/* Gives a tail that only found its output's shape that shape as a constant. */
static ferry_status resume_tail(compilation *self, node *resumed) {
    const ferry_shape *found = &tensor_at(self, resumed->outputs[0])->tensor.shape;
    const void *dims = pool_copy(&self->plan->memory, found->dims, sizeof found->dims);
    if (!dims)
        return FAIL_NO_MEMORY(self->error);
    const ferry_tensor like = {
        .size = sizeof like, .name = "output shape", .type = FERRY_INT32, .shape = {1, {4}}};
    FERRY_TRY(plan_add_tensor(self->plan, &like, self->builtin, FERRY_NO_TENSOR,
                              &resumed->inputs[0], self->error));
    tensor_make_constant(tensor_at(self, resumed->inputs[0]), dims, false, false);
    return FERRY_OK;
}

static bool is_tail(const compilation *self, const node *candidate) {
    const operator_info *info = operator_find(candidate->op->type);
    uint32_t value_inputs =
        candidate->custom ? candidate->custom->value_inputs : info->value_inputs;
    for (int32_t i = 0; i < candidate->input_count && i < 32; i++)
        if (value_inputs >> i & 1U && candidate->inputs[i] >= 0 &&
            !tensor_at(self, candidate->inputs[i])->tensor.data)
            return true;
    return info->traits & (OPERATOR_CONTROL | OPERATOR_ENDS_STAGE);
}

static size_t folding_allowance(compilation *self) {
    const ferry_graph *graph = self->plan->graph;
    if (self->folding_allowance)
        return self->folding_allowance;
    uint64_t stored = 0;
    for (int32_t id = 0; id < graph->tensor_count; id++)
        stored += graph->tensors[id]->data ? ferry_tensor_bytes(graph->tensors[id]) : 0;
    uint64_t allowance = FREE_STAGE_BYTES + MOST_GROWTH * stored;
    return self->folding_allowance = allowance < SIZE_MAX ? (size_t)allowance : SIZE_MAX;
}

static bool is_cheap(compilation *self, const plain_operator *plain) {
    const ferry_operands *operands = &plain->operands;
    const ferry_operator *op = operands->op;
    size_t read = 0;
    size_t written = 0;
    for (int32_t i = 0; i < op->input_count; i++)
        read += operands->inputs[i] ? ferry_tensor_bytes(operands->inputs[i]) : 0;
    for (int32_t i = 0; i < op->output_count; i++)
        written += ferry_tensor_bytes(operands->outputs[i]);
    if (written > FREE_OPERATOR_BYTES && written / MOST_GROWTH > read)
        return false;
    size_t total = self->folded_bytes + written;
    if (written > ALWAYS_FOLDED_BYTES && total > FREE_STAGE_BYTES &&
        total > folding_allowance(self))
        return false;
    double work = plain_operator_work(plain), all_work = self->folded_work + work;
    if (work > ALWAYS_FOLDED_BYTES && all_work > FREE_STAGE_BYTES &&
        all_work > (double)folding_allowance(self))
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
static bool can_fold(compilation *self, const node *candidate, const plain_operator *plain,
                     bool *stable) {
    *stable = false;
    if (candidate->custom || candidate->state)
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
    return is_cheap(self, plain);
}

static ferry_status infer_outputs(compilation *self, node *current, plain_operator **plain) {
    if (current->custom && self->plan->follows_samples)
        FERRY_TRY(batch_decline(self, "what a custom operator does with a batch is unknown"));
    if (operator_is(current->op->type, OPERATOR_RANDOM) && self->plan->follows_samples)
        FERRY_TRY(batch_decline(self, "each sample needs random numbers of its own"));
    if (batch_reaches(self, current))
        return batch_infer(self, current, plain);
    *plain = plain_operator_create(&self->scratch, current->op, current->custom,
                                   (ferry_tensor *const *)self->plan->tensors.items);
    return *plain ? plain_operator_infer(*plain, self->error) : FAIL_NO_MEMORY(self->error);
}

static ferry_status infer_resource(compilation *self, node *current) {
    if (!accesses_variable(current->op)) {
        current->reason = current->op->type == FERRY_OP_CALL_ONCE
                              ? "its subgraph runs once, before the others"
                              : "what it names is found when the session opens";
        return FERRY_OK;
    }
    FERRY_TRY(fold_inputs(self, current));
    variable_access *access = POOL_NEW(&self->plan->memory, variable_access, 1);
    if (!access)
        return FAIL_NO_MEMORY(self->error);
    *access = (variable_access){*current->op, plan_resource(self->plan, current->inputs[0])};
    current->abi.op = current->op = &access->op;
    const ferry_tensor *variable = &tensor_at(self, current->inputs[0])->tensor;
    plan_tensor *passed = tensor_at(self, accessed_value(current->op));
    if (current->op->type == FERRY_OP_READ_VARIABLE) {
        passed->tensor.shape = variable->shape;
        current->runs = !tensor_settle_if_empty(passed);
        current->reason = "its outputs are empty";
        return FERRY_OK;
    }
    if (batch_reaches(self, current))
        FERRY_TRY(batch_decline(self, "a variable has no room for a batch"));
    if (!ferry_shape_equal(&passed->tensor.shape, &variable->shape))
        return FAIL(self->error, FERRY_BAD_MODEL,
                    "its value is %s, but the variable \"%.200s\" is %s, and Ferry cannot change "
                    "a variable's shape",
                    shape_text(&passed->tensor.shape).text, variable->name,
                    shape_text(&variable->shape).text);
    current->runs = true;
    return fold_inputs(self, current);
}

static ferry_status infer_node(compilation *self, node *current) {
    plain_operator *plain = NULL;
    if (operator_find(current->op->type)->traits & OPERATOR_RESOURCE)
        return infer_resource(self, current);
    FERRY_TRY(fold_inputs(self, current));
    FERRY_TRY(infer_outputs(self, current, &plain));
    if (self->program->is_resized)
        FERRY_TRY(check_resized(self, current));
    bool all_empty = current->output_count > 0;
    for (int32_t i = 0; i < current->output_count; i++)
        all_empty &= tensor_settle_if_empty(tensor_at(self, current->outputs[i]));
    bool stable = false;
    if (all_empty) {
        current->reason = "its outputs are empty";
    } else if (can_fold(self, current, plain, &stable)) {
        current->reason = stable ? "folded: its inputs are constant"
                                 : "folded: its result follows from the shapes";
        self->folded_work += plain_operator_work(plain);
        return fold_operator(self, current, plain, stable);
    } else {
        current->runs = true;
        return fold_inputs(self, current);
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
    tail->reason = operator_find(op->type)->traits & OPERATOR_CONTROL ? "control flow is builtin's"
                   : tail->state                                      ? "it fills a table"
                                 : "its output shape depends on data";
    if (program_counted_loop(self->program, op))
        tail->reason = "control flow is builtin's, which counts this loop's turns itself";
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
    if (!made->tail)
        return FAIL_NO_MEMORY(self->error);
    made->tail->state = tail->state;
    if (tail_only_shapes(made)) {
        tail->kernel = "output_shape";
        tail->candidates = UINT32_MAX; /* the next stage finds them */
    }
    return FERRY_OK;
}

ferry_status infer_stage(compilation *self) {
    plan *made = self->plan;
    int32_t count = made->graph->operator_count;
    made->first = self->previous ? plan_next_operator(self->previous) : 0;
    made->depth = self->previous ? self->previous->depth + 1 : 0;
    FERRY_TRY(stage_begin_tensors(self));
    FERRY_TRY(batch_begin(self));
    /* A first stage is most often the whole graph. A later one is gathered, and then copied. */
    LIST(node) operators = {0};
    if (!self->previous && !LIST_RESERVE(&made->memory, operators, count + 1))
        return FAIL_NO_MEMORY(self->error);
    for (made->end = made->first; made->end < count; made->end++) {
        if (!LIST_PUSH(&self->scratch, operators, (node){0}))
            return FAIL_NO_MEMORY(self->error);
        node *current = &operators.items[operators.count - 1];
        FERRY_TRY(start_node(self, made->end, current));
        if (self->previous && made->end == self->previous->end)
            FERRY_TRY(resume_tail(self, current));
        if (is_tail(self, current))
            break;
        FERRY_TRY(blame_node(self, current, infer_node(self, current)));
    }
    made->operators =
        !self->previous ? operators.items
                        : pool_copy(&made->memory, operators.items, operators.count * sizeof(node));
    if (!made->operators)
        return FAIL_NO_MEMORY(self->error);
    FERRY_TRY(stage_end_tensors(self));
    if (made->end == count)
        return batch_end(self);
    node *tail = &made->operators[made->end - made->first];
    FERRY_TRY(make_tail(self, tail));
    return made->follows_samples
               ? blame_node(self, tail, batch_decline(self, "what it does depends on the data"))
               : FERRY_OK;
}
