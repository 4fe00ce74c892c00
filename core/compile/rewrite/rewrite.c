/* Replaces groups of nodes by fused operators. The walk goes from the last node to the first, so a
 * pattern is tried before any smaller one inside it, which still has its turn if that is refused.
 */
#include "compile/rewrite/rule.h"

/* By the type of the root, in the order in which they are tried. */
static const struct {
    ferry_operator_type root;
    rewrite_rule *describe;
} rules[] = {
    {FERRY_OP_CONV_2D, rewrite_weight_only},
    {FERRY_OP_FULLY_CONNECTED, rewrite_weight_only},
    {FERRY_OP_BATCH_MATMUL, rewrite_weight_only},
    {FERRY_OP_EMBEDDING_LOOKUP, rewrite_weight_only_lookup},
    {FERRY_OP_GATHER, rewrite_weight_only_lookup},
    {FERRY_OP_CONV_2D, rewrite_padding},
    {FERRY_OP_DEPTHWISE_CONV_2D, rewrite_padding},
    {FERRY_OP_BATCH_TO_SPACE_ND, rewrite_dilation},
    {FERRY_OP_BATCH_MATMUL, rewrite_attention},
    {FERRY_OP_FULLY_CONNECTED, rewrite_attention},
    {FERRY_OP_MUL, rewrite_glu},
    {FERRY_OP_MUL, rewrite_swish},
    {FERRY_OP_ADD, rewrite_rotated_sum},
    {FERRY_OP_CONCATENATION, rewrite_rotated_halves},
    {FERRY_OP_CONCATENATION, rewrite_rotated_pairs},
    {FERRY_OP_PACK, rewrite_rotated_pairs},
    {FERRY_OP_CONCATENATION, rewrite_cache_update},
    {FERRY_OP_SELECT, rewrite_cache_selection},
    {FERRY_OP_SELECT_V2, rewrite_cache_selection},
    {FERRY_OP_TRANSPOSE, rewrite_transposed_norm},
    {FERRY_OP_ADD, rewrite_norm},
    {FERRY_OP_SUB, rewrite_norm},
    {FERRY_OP_MUL, rewrite_norm},
    {FERRY_OP_DIV, rewrite_norm},
};

/* The nodes that a replacement leaves without a reader, by position. */
typedef struct removal {
    int32_t positions[MOST_PARTS];
    int32_t count;
} removal;

static void count_reads(const rewriting *self, const node *reader, int32_t change) {
    for (int32_t i = 0; i < reader->input_count; i++)
        if (reader->inputs[i] >= 0 && reader->inputs[i] < self->known)
            self->flows[reader->inputs[i]].readers += change;
}

static bool is_removed(const removal *parts, int32_t position) {
    for (int32_t i = 0; i < parts->count; i++)
        if (parts->positions[i] == position)
            return true;
    return false;
}

static bool is_unread(const rewriting *self, const node *producer) {
    for (int32_t i = 0; i < producer->output_count; i++)
        if (self->flows[producer->outputs[i]].readers > 0)
            return false;
    return true;
}

/* Takes the parts' reads out of the counts. It stops short at MOST_PARTS. */
static void find_parts(const rewriting *self, removal *parts) {
    for (int32_t next = 0; next < parts->count; next++) {
        const node *part = self->nodes[parts->positions[next]];
        count_reads(self, part, -1);
        for (int32_t i = 0; i < part->input_count && parts->count < MOST_PARTS; i++) {
            int32_t producer = part->inputs[i] < 0 ? -1 : self->flows[part->inputs[i]].producer;
            if (producer >= 0 && is_unread(self, self->nodes[producer]) &&
                !is_removed(parts, producer))
                parts->positions[parts->count++] = producer;
        }
    }
}

static bool is_read_by_added(const rewriting *self, int32_t id) {
    for (int32_t i = 0; i < self->added_count; i++)
        for (int32_t k = 0; k < self->added[i]->input_count; k++)
            if (self->added[i]->inputs[k] >= 0 &&
                rewrite_base(self, self->added[i]->inputs[k]) == rewrite_base(self, id))
                return true;
    return false;
}

static bool is_bypassed(const rewriting *self, int32_t id) {
    for (int32_t i = 0; i < self->bypassed_count; i++)
        if (rewrite_base(self, self->bypassed[i]) == rewrite_base(self, id))
            return true;
    return false;
}

/* A value from inside the pattern that is wanted elsewhere would be computed twice. State may
 * change between a part and the root, and no backend is offered an empty tensor. */
static bool stands_alone(const rewriting *self, const removal *parts, const node *part) {
    for (int32_t i = 0; i < part->input_count; i++) {
        int32_t id = part->inputs[i];
        if (id < 0)
            continue;
        const plan_tensor *input = tensor_at(self->compilation, id);
        if (input->tensor.is_variable || ferry_tensor_elements(&input->tensor) == 0)
            return false;
        if (input->storage != STORAGE_CONSTANT && !is_removed(parts, self->flows[id].producer) &&
            !is_read_by_added(self, id) && !is_bypassed(self, id))
            return false;
    }
    return true;
}

/* Has the last added node write the root's output, and passes the derivatives' path through. */
static void connect(rewriting *self, const node *root) {
    int32_t output = root->outputs[0];
    rewrite_reshape(self, self->added[self->added_count - 1]->outputs[0],
                    *rewrite_shape(self, output));
    self->added[self->added_count - 1]->outputs[0] = output;
    for (int32_t i = 0; self->status == FERRY_OK && i < self->added_count; i++) {
        node *added = self->added[i];
        added->op->index = self->named->index;
        for (int32_t k = 0; root->abi.differentiated && k < added->input_count; k++)
            if (added->inputs[k] >= 0 && tensor_at(self->compilation, added->inputs[k])->wanted) {
                added->abi.differentiated |= position_bit(k);
                tensor_at(self->compilation, added->outputs[0])->wanted = true;
            }
    }
}

static ferry_status replace(rewriting *self, int32_t position, bool *taken) {
    removal parts = {{position}, 1};
    for (int32_t i = 0; i < self->added_count; i++)
        count_reads(self, self->added[i], 1);
    find_parts(self, &parts);
    node *in_order[MOST_PARTS];
    bool is_sound = true;
    for (int32_t i = 0; i < parts.count; i++) {
        int32_t earlier = 0;
        for (int32_t k = 0; k < parts.count; k++)
            earlier += parts.positions[k] < parts.positions[i];
        in_order[earlier] = self->nodes[parts.positions[i]];
        is_sound = is_sound && stands_alone(self, &parts, in_order[earlier]);
    }
    if (is_sound)
        FERRY_TRY(rewrite_offer(self, in_order, parts.count, taken));
    for (int32_t i = 0; !*taken && i < parts.count; i++)
        count_reads(self, self->nodes[parts.positions[i]], 1);
    for (int32_t i = 0; !*taken && i < self->added_count; i++)
        count_reads(self, self->added[i], -1);
    return FERRY_OK;
}

/* Leaves in `added` the nodes that stand at a position from now on. */
static ferry_status try_rules(rewriting *self, int32_t position) {
    plan *made = self->compilation->plan;
    node *root = self->nodes[position];
    for (size_t i = 0; root->op && i < COUNT_OF(rules); i++) {
        if (rules[i].root != root->op->type)
            continue;
        int32_t tensor_count = made->tensors.count;
        bool taken = false;
        self->root = self->named = root->op;
        self->added_count = self->bypassed_count = 0;
        self->status = FERRY_OK;
        bool matches = rules[i].describe(self) && self->status == FERRY_OK;
        if (matches)
            connect(self, root);
        if (self->status == FERRY_NO_MEMORY)
            return self->status;
        if (matches && self->status == FERRY_OK)
            FERRY_TRY(replace(self, position, &taken));
        if (taken)
            return FERRY_OK;
        made->tensors.count = tensor_count;
    }
    self->added[0] = root;
    self->added_count = 1;
    return FERRY_OK;
}

static void trace_flows(const rewriting *self) {
    const plan *made = self->compilation->plan;
    for (int32_t id = 0; id < self->known; id++)
        self->flows[id] = (tensor_flow){-1, plan_tensor_at(made, id)->escapes, id};
    for (int32_t position = 0; position < made->nodes.count; position++) {
        const node *at = self->nodes[position];
        count_reads(self, at, 1);
        for (int32_t i = 0; i < at->output_count; i++)
            self->flows[at->outputs[i]].producer = position;
        if (at->op && operator_find(at->op->type)->traits & OPERATOR_RESHAPES)
            self->flows[at->outputs[0]].base = self->flows[at->inputs[0]].base;
    }
}

ferry_status rewrite_nodes(compilation *self) {
    plan *made = self->plan;
    rewriting pass = {self, made->nodes.items,
                      POOL_NEW(&self->scratch, tensor_flow, made->tensors.count),
                      made->tensors.count};
    LIST(node *) reversed = {0};
    if (!pass.flows || !LIST_RESERVE(&self->scratch, reversed, made->nodes.count + 1))
        return FAIL_NO_MEMORY(self->error);
    trace_flows(&pass);
    for (int32_t position = made->nodes.count; position-- > 0;) {
        if (pass.nodes[position]->whole)
            continue;
        FERRY_TRY(try_rules(&pass, position));
        for (int32_t i = pass.added_count; i-- > 0;)
            if (!LIST_PUSH(&self->scratch, reversed, pass.added[i]))
                return FAIL_NO_MEMORY(self->error);
    }
    made->nodes.count = 0;
    for (int32_t i = reversed.count; i-- > 0;)
        if (!LIST_PUSH(&made->memory, made->nodes, reversed.items[i]))
            return FAIL_NO_MEMORY(self->error);
    return FERRY_OK;
}
