/* A cross entropy over a large output layer, as of a language model, in chunks of rows. Each chunk
 * goes through the layer, the loss and the layer's derivative before the next begins, so the logits
 * are neither held whole nor computed twice. The chunks are ordinary nodes, for any backend. */
#include "compile/batch.h"
#include "compile/logits.h"

enum {
    CHUNK_BYTES = 16 << 20,
    ROW_STEP = 64,  /* a chunk has a multiple of it, since each reads all the layer's weights */
    MOST_LINKS = 8, /* the layer, and the scales and soft caps behind it */
};

/* The nodes from the layer to the loss, by position, the last first. */
typedef struct head {
    int32_t positions[MOST_LINKS];
    int32_t count;
    int32_t rows, chunk_rows;
} head;

typedef struct chunking {
    compilation *compilation;
    node **nodes; /* as they were; NULL for one that the chunks replace */
    int32_t count;
    int32_t *producers, *readers;
    LIST(node *) added;
    int32_t index; /* of the layer, as a part of which the added operators count */
} chunking;

/* The position of the one input that is not a constant scalar; or -1. */
static int32_t find_mapped(const compilation *self, const node *at) {
    int32_t found = -1;
    for (int32_t i = 0; i < at->input_count; i++) {
        const ferry_tensor *input = &tensor_at(self, at->inputs[i])->tensor;
        if (input->data && ferry_tensor_elements(input) == 1)
            continue;
        if (found >= 0)
            return -1;
        found = i;
    }
    return found;
}

static bool is_reshape(const node *at) {
    return operator_find(at->op->type)->traits & OPERATOR_RESHAPES;
}

static bool find_head(const chunking *self, const node *loss, head *found) {
    const compilation *c = self->compilation;
    int32_t id = loss->inputs[0];
    const ferry_tensor *logits = &tensor_at(c, id)->tensor,
                       *target = &tensor_at(c, loss->inputs[1])->tensor;
    int32_t classes = last_dimension(c, id);
    *found =
        (head){.rows = (int32_t)ferry_tensor_elements(target),
               .chunk_rows = CHUNK_BYTES / (int32_t)sizeof(float) / classes / ROW_STEP * ROW_STEP};
    found->chunk_rows = found->chunk_rows ? found->chunk_rows : ROW_STEP;
    if (target->type != FERRY_INT32 || found->rows <= found->chunk_rows)
        return false;
    while (found->count < MOST_LINKS && self->producers[id] >= 0 && self->readers[id] == 1) {
        const node *at = self->nodes[self->producers[id]];
        const plan_tensor *result = tensor_at(c, id);
        if (!at || result->escapes || result->storage != STORAGE_ARENA ||
            result->tensor.type != logits->type)
            return false;
        found->positions[found->count++] = self->producers[id];
        if (at->op->type == FERRY_OP_FULLY_CONNECTED)
            return tensor_at(c, at->inputs[1])->tensor.shape.dims[0] == classes;
        bool maps = operator_find(at->op->type)->traits & OPERATOR_ELEMENTWISE;
        int32_t position = is_reshape(at) ? 0 : maps ? find_mapped(c, at) : -1;
        if (position < 0)
            return false;
        id = at->inputs[position];
    }
    return false;
}

static ferry_status add_tensor(const chunking *self, int32_t like, int32_t *id) {
    compilation *c = self->compilation;
    const plan_tensor *old = tensor_at(c, like);
    ferry_tensor tensor = old->tensor;
    tensor.data = NULL;
    return plan_add_tensor(c->plan, &tensor, c->builtin, old->origin, id, c->error);
}

/* Makes `made` compute `op` on `inputs` into `output`, and appends it. */
static ferry_status append(chunking *self, node *made, const ferry_operator *op,
                           const int32_t *inputs, int32_t output) {
    compilation *c = self->compilation;
    pool *memory = &c->plan->memory;
    made->abi.op = made->op = pool_copy(memory, op, sizeof *op);
    made->inputs = pool_copy(memory, inputs, (size_t)op->input_count * sizeof *inputs);
    made->outputs = pool_copy(memory, &output, sizeof output);
    if (!made->op || !made->inputs || !made->outputs || !LIST_PUSH(&c->scratch, self->added, made))
        return FAIL_NO_MEMORY(c->error);
    made->op->inputs = made->inputs;
    made->op->outputs = made->outputs;
    made->input_count = op->input_count;
    made->output_count = made->op->output_count = 1;
    made->views = NULL;
    plain_operator *plain = plain_operator_create(&c->scratch, made->op, NULL,
                                                  (ferry_tensor *const *)c->plan->tensors.items);
    return plain ? plain_operator_infer(plain, c->error) : FAIL_NO_MEMORY(c->error);
}

static ferry_status add_helper(chunking *self, ferry_operator op, int32_t output) {
    node *made = node_create(self->compilation->plan, FERRY_NODE_FORWARD, NULL);
    if (!made)
        return FAIL_NO_MEMORY(self->compilation->error);
    made->kernel = made->backward_kernel = "";
    made->is_view = true;
    op.size = sizeof op;
    op.params.size = sizeof op.params;
    op.index = self->index;
    return append(self, made, &op, op.inputs, output);
}

/* `whole` has one or two axes. */
static ferry_status add_rows(chunking *self, int32_t whole, int32_t first, int32_t count,
                             int32_t *id) {
    compilation *c = self->compilation;
    ferry_shape list = {1, {tensor_at(c, whole)->tensor.shape.rank}};
    int32_t inputs[3] = {whole};
    FERRY_TRY(add_integer_constant(c, list, (int32_t[]){first, 0}, &inputs[1]));
    FERRY_TRY(add_integer_constant(c, list, (int32_t[]){count, -1}, &inputs[2]));
    FERRY_TRY(add_tensor(self, whole, id));
    return add_helper(
        self, (ferry_operator){.type = FERRY_OP_SLICE, .input_count = 3, .inputs = inputs}, *id);
}

/* A chunk's share of the mean, where the rows have no weights of their own. */
static ferry_status add_even_weights(const chunking *self, int32_t count, int32_t rows,
                                     int32_t *id) {
    compilation *c = self->compilation;
    float *values = POOL_NEW(&c->plan->memory, float, count);
    if (!values)
        return FAIL_NO_MEMORY(c->error);
    for (int32_t i = 0; i < count; i++)
        values[i] = 1 / (float)rows;
    ferry_tensor like = {.size = sizeof like, .name = "", .shape = {1, {count}}, .data = values};
    FERRY_TRY(plan_add_tensor(c->plan, &like, c->builtin, FERRY_NO_TENSOR, id, c->error));
    tensor_at(c, *id)->storage = STORAGE_CONSTANT;
    return FERRY_OK;
}

static ferry_status add_loss(chunking *self, const node *whole, const int32_t *ids) {
    compilation *c = self->compilation;
    pool *memory = &c->plan->memory;
    node *made = pool_copy(memory, whole, sizeof *whole);
    ferry_loss_node *details = pool_copy(memory, whole->loss, sizeof *details);
    int32_t *kept = pool_copy(memory, ids, 4 * sizeof *ids);
    if (!made || !details || !kept || !LIST_PUSH(&c->scratch, self->added, made))
        return FAIL_NO_MEMORY(c->error);
    details->prediction = ids[0];
    details->target = ids[1];
    details->row_weights = ids[2];
    details->value = ids[3];
    made->abi.loss = made->loss = details;
    made->inputs = kept;
    made->input_count = 3;
    made->outputs = kept + 3;
    return FERRY_OK;
}

/* The last chunk takes the file's own nodes, which reports speak of. */
static ferry_status add_link(chunking *self, node *old, bool is_last, int32_t *id) {
    compilation *c = self->compilation;
    node *made = is_last ? old : pool_copy(&c->plan->memory, old, sizeof *old);
    int32_t *inputs =
        pool_copy(&c->scratch, old->inputs, (size_t)old->input_count * sizeof *inputs);
    if (!made || !inputs)
        return FAIL_NO_MEMORY(c->error);
    inputs[old->op->type == FERRY_OP_FULLY_CONNECTED ? 0 : find_mapped(c, old)] = *id;
    FERRY_TRY(add_tensor(self, old->outputs[0], id));
    return append(self, made, old->op, inputs, *id);
}

static ferry_status add_chunk(chunking *self, const node *loss, const head *found, int32_t features,
                              int32_t first, int32_t *share) {
    int32_t left = found->rows - first, count = left < found->chunk_rows ? left : found->chunk_rows;
    int32_t ids[4]; /* logits, classes, weights and value */
    FERRY_TRY(add_rows(self, features, first, count, &ids[0]));
    self->added.items[self->added.count - 1]->begins_chunk = true;
    for (int32_t link = found->count; link-- > 0;)
        if (!is_reshape(self->nodes[found->positions[link]]))
            FERRY_TRY(add_link(self, self->nodes[found->positions[link]], count == left, &ids[0]));
    FERRY_TRY(add_rows(self, loss->loss->target, first, count, &ids[1]));
    FERRY_TRY(loss->loss->row_weights < 0
                  ? add_even_weights(self, count, found->rows, &ids[2])
                  : add_rows(self, loss->loss->row_weights, first, count, &ids[2]));
    FERRY_TRY(add_tensor(self, loss->loss->value, &ids[3]));
    *share = ids[3];
    return add_loss(self, loss, ids);
}

static ferry_status replace_head(chunking *self, const node *loss, const head *found) {
    compilation *c = self->compilation;
    const node *layer = self->nodes[found->positions[found->count - 1]];
    int32_t count = (found->rows - 1) / found->chunk_rows + 1, features = FERRY_NO_TENSOR;
    int32_t *shares = POOL_NEW(&c->scratch, int32_t, count);
    if (!shares)
        return FAIL_NO_MEMORY(c->error);
    self->index = layer->op->index;
    ferry_operator as_rows = {.type = FERRY_OP_RESHAPE,
                              .input_count = 1,
                              .inputs = layer->inputs,
                              .params.dims = {2, {found->rows, -1}}};
    FERRY_TRY(add_tensor(self, layer->inputs[0], &features));
    FERRY_TRY(add_helper(self, as_rows, features));
    for (int32_t i = 0; i < count; i++)
        FERRY_TRY(add_chunk(self, loss, found, features, i * found->chunk_rows, &shares[i]));
    for (int32_t link = 0; link < found->count; link++) {
        node **old = &self->nodes[found->positions[link]];
        if (is_reshape(*old)) {
            (*old)->runs = false;
            (*old)->reason = "the loss does not need it";
        }
        *old = NULL;
    }
    return add_helper(
        self, (ferry_operator){.type = FERRY_OP_ADD_N, .input_count = count, .inputs = shares},
        loss->loss->value);
}

ferry_status split_losses(compilation *self) {
    plan *made = self->plan;
    if (!has_loss(made->request))
        return FERRY_OK;
    chunking pass = {self, made->nodes.items, made->nodes.count, tensor_table(self),
                     POOL_NEW(&self->scratch, int32_t, made->tensors.count)};
    if (!pass.producers || !pass.readers)
        return FAIL_NO_MEMORY(self->error);
    for (int32_t index = 0; index < pass.count; index++) {
        const node *at = pass.nodes[index];
        for (int32_t i = 0; i < at->input_count; i++)
            if (at->inputs[i] >= 0)
                pass.readers[at->inputs[i]]++;
        for (int32_t i = 0; i < at->output_count; i++)
            pass.producers[at->outputs[i]] = index;
    }
    for (int32_t index = 0; index < pass.count; index++) {
        head found;
        if (pass.nodes[index]->loss && find_head(&pass, pass.nodes[index], &found)) {
            FERRY_TRY(replace_head(&pass, pass.nodes[index], &found));
            pass.nodes[index] = NULL;
        }
    }
    made->nodes.count = 0;
    for (int32_t index = 0; index < pass.count; index++)
        if (pass.nodes[index])
            made->nodes.items[made->nodes.count++] = pass.nodes[index];
    for (int32_t i = 0; i < pass.added.count; i++)
        if (!LIST_PUSH(&made->memory, made->nodes, pass.added.items[i]))
            return FAIL_NO_MEMORY(self->error);
    return FERRY_OK;
}

/* ---- Among the backward nodes ---- */

typedef struct delay {
    node *const *nodes; /* as they were */
    int32_t *writers;   /* by tensor: the position of a forward node that still waits; or -1 */
    bool *waits;        /* by position */
    plan *plan;
} delay;

static bool reads_delayed(const delay *self, const node *at) {
    for (int32_t i = 0; i < at->abi.read_count; i++)
        if (self->writers[at->abi.reads[i]] >= 0)
            return true;
    return false;
}

/* The chains are as short as a chunk. */
static void release(const delay *self, int32_t position) {
    node *at = self->nodes[position];
    self->waits[position] = false;
    for (int32_t i = 0; i < at->abi.read_count; i++) {
        int32_t writer = self->writers[at->abi.reads[i]];
        if (writer >= 0 && writer < position && self->waits[writer])
            release(self, writer);
    }
    self->plan->nodes.items[self->plan->nodes.count++] = at;
}

ferry_status delay_chunks(compilation *self) {
    plan *made = self->plan;
    int32_t count = made->nodes.count, first = 0;
    while (first < self->forward_count && !made->nodes.items[first]->begins_chunk)
        first++;
    if (first == self->forward_count)
        return FERRY_OK;
    delay pass = {pool_copy(&self->scratch, made->nodes.items, (size_t)count * sizeof(node *)),
                  tensor_table(self), POOL_NEW(&self->scratch, bool, count), made};
    if (!pass.nodes || !pass.writers || !pass.waits)
        return FAIL_NO_MEMORY(self->error);
    made->nodes.count = first;
    int32_t last_reader = self->forward_count - 1;
    for (int32_t index = first; index < count; index++) {
        const node *at = pass.nodes[index];
        bool is_forward = index < self->forward_count, follows = reads_delayed(&pass, at);
        pass.waits[index] = is_forward && (at->begins_chunk || follows);
        for (int32_t i = 0; pass.waits[index] && i < at->abi.write_count; i++)
            pass.writers[at->abi.writes[i]] = index;
        last_reader = follows ? index : last_reader;
    }
    for (int32_t index = first; index < count; index++) {
        if (!pass.waits[index])
            release(&pass, index);
        /* What no backward node needs, such as the sum of the chunks' losses. */
        for (int32_t rest = first; index == last_reader && rest < self->forward_count; rest++)
            if (pass.waits[rest])
                release(&pass, rest);
    }
    return FERRY_OK;
}
