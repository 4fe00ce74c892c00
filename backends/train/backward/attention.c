/* Attention's backward pass, a block of queries at a time. A block finds its weights again, for the
 * keys that its rows of the mask reach, so nothing is kept from the forward pass but the inputs.
 *
 * The blocks of all heads are cut into even parts, one for each worker. A part sums the derivatives
 * of each group's keys and values in a slot of its own, and a second pass adds the slots up. */
#include "cpu/interface/attention.h"
#include "train/base/train.h"
#include "train/kernels/attention.h"
#include "train/kernels/product.h"

#include <string.h>

enum { BLOCK_QUERIES = 48, KEY_UNIT = 16, CHUNK_KEYS = 256 };
enum { QUERIES, KEYS, VALUES, OPERANDS };

typedef struct backward {
    cpu_attention a;
    train_kernels kernels;
    int32_t derivative;
    train_target results[OPERANDS];
    size_t blocks; /* in a head */
    size_t parts;
    size_t key_step; /* of the rows that run along the keys; odd, in cache lines */
    size_t part_floats, slot_floats;
} backward;

/* What a part works on. */
typedef struct share {
    const backward *b;
    const ferry_call *call;
    const float *keys;                  /* [keys, depth] */
    float *key_columns, *value_columns; /* [depth, keys] and [width, keys] */
    float *weights, *derivatives;       /* [BLOCK_QUERIES, keys] */
    float *slopes, *mask;               /* a row each */
    float *key_rows;                    /* room for `keys`, where the input is transposed */
    float *key_sums, *value_sums;       /* [keys, depth] and [keys, width] */
} share;

static cpu_range units_of(const backward *b, size_t part) {
    return cpu_share(b->a.groups * b->a.group_heads * b->blocks, 1, part, b->parts);
}

static size_t group_of(const backward *b, size_t unit) {
    return unit / b->blocks / b->a.group_heads;
}

static float *slot_at(const backward *b, const ferry_call *call, size_t part, size_t group) {
    return (float *)ferry_call_scratch(call) + b->parts * b->part_floats +
           (group + part) * b->slot_floats;
}

static void multiply(const share *s, train_product product) {
    static const train_term whole = {0, 0};
    product.terms = &whole;
    product.term_count = 1;
    s->b->kernels.product->multiply(&product);
}

/* Keys or values, with a column for each key. */
static void make_columns(const share *s, const cpu_stack *stack, const float *from, size_t length,
                         float *to) {
    const train_product_kernels *k = s->b->kernels.product;
    const size_t keys = s->b->a.keys;
    if (stack->column_step == 1)
        k->transpose(&(train_block){keys, length, from, to, stack->row_step, s->b->key_step});
    else
        k->copy(&(train_block){length, keys, from, to, stack->column_step, s->b->key_step});
}

static void begin_group(share *s, size_t part, size_t group) {
    const cpu_attention *a = &s->b->a;
    const size_t head = group * a->group_heads;
    s->keys = cpu_matrix_at(s->call, &a->k, head);
    make_columns(s, &a->k, s->keys, a->depth, s->key_columns);
    make_columns(s, &a->v, cpu_matrix_at(s->call, &a->v, head), a->width, s->value_columns);
    if (a->k.column_step != 1) {
        s->b->kernels.product->transpose(
            &(train_block){a->depth, a->keys, s->keys, s->key_rows, a->k.column_step, a->depth});
        s->keys = s->key_rows;
    }
    s->key_sums = slot_at(s->b, s->call, part, group);
    s->value_sums = s->key_sums + a->keys * a->depth;
    memset(s->key_sums, 0, s->b->slot_floats * sizeof(float));
}

/* Some queries of one head. */
typedef struct block {
    size_t count, mask_row;
    const float *queries, *derivative;
    const cpu_spans *spans; /* by the mask's row; or NULL */
} block;

static cpu_range find_reach(const cpu_attention *a, const block *q) {
    cpu_range reach = {q->spans ? a->keys : 0, q->spans ? 0 : a->keys};
    for (size_t i = 0; q->spans && i < q->count; i++) {
        const cpu_range own = q->spans[q->mask_row + i * a->mask.row_step].reach;
        reach = (cpu_range){cpu_min(reach.begin, own.begin), cpu_max(reach.end, own.end)};
    }
    return (cpu_range){reach.begin / KEY_UNIT * KEY_UNIT,
                       cpu_min(cpu_round_up(reach.end, KEY_UNIT), a->keys)};
}

static void mask_row(const share *s, const block *q, size_t query, cpu_range keys,
                     train_score_row *row) {
    const cpu_attention *a = &s->b->a;
    const size_t index = q->mask_row + query * a->mask.row_step;
    const cpu_range clear = q->spans ? q->spans[index].clear : (cpu_range){0, 0};
    const size_t passed = clear.begin <= keys.begin ? cpu_max(clear.end, keys.begin) : keys.begin;
    if (a->mask.tensor < 0 || passed >= keys.end)
        return;
    const char *mask = ferry_call_data(s->call, a->mask.tensor);
    row->unmasked = (passed - keys.begin) / KEY_UNIT * KEY_UNIT;
    row->mask =
        ferry_cpu_interface.mask_floats(a, mask + index * cpu_mask_row_bytes(a),
                                        (cpu_range){keys.begin + row->unmasked, keys.end}, s->mask);
}

/* Leaves the weights, and the derivatives of the products. False if other keys have weight too. */
static bool weigh_keys(const share *s, const block *q, cpu_range keys) {
    const cpu_attention *a = &s->b->a;
    const size_t count = keys.end - keys.begin, step = s->b->key_step;
    multiply(s, (train_product){q->count, count, a->depth, q->queries, s->key_columns + keys.begin,
                                s->weights, a->depth, 1, step, step});
    multiply(s, (train_product){q->count, count, a->width, q->derivative,
                                s->value_columns + keys.begin, s->derivatives, a->width, 1, step,
                                step});
    for (size_t i = 0; i < q->count; i++) {
        train_score_row row = {count, s->weights + i * step, s->derivatives + i * step, s->slopes,
                               count, .selects = a->selects};
        mask_row(s, q, i, keys, &row);
        const float largest = s->b->kernels.attention->weigh_row(&row, a->params);
        if (count < a->keys && !cpu_has_no_weight(a, cpu_hidden_score(a), largest))
            return false;
    }
    return true;
}

static void compute_block(const share *s, size_t head, cpu_range queries) {
    const backward *b = s->b;
    const cpu_attention *a = &b->a;
    const size_t first = head * a->queries + queries.begin, step = b->key_step;
    const block q = {queries.end - queries.begin,
                     cpu_head_offset(&a->mask, head) + queries.begin * a->mask.row_step,
                     (float *)ferry_call_data(s->call, a->q.tensor) + first * a->depth,
                     (float *)ferry_call_data(s->call, b->derivative) + first * a->width,
                     a->spans < 0 ? NULL : ferry_call_data(s->call, a->spans)};
    cpu_range keys = find_reach(a, &q);
    if (!weigh_keys(s, &q, keys)) {
        keys = (cpu_range){0, a->keys};
        weigh_keys(s, &q, keys);
    }
    const size_t count = keys.end - keys.begin;
    if (b->results[VALUES].tensor >= 0)
        multiply(s, (train_product){count, a->width, q.count, s->weights, q.derivative,
                                    s->value_sums + keys.begin * a->width, 1, step, a->width,
                                    a->width, .accumulate = true});
    if (b->results[KEYS].tensor >= 0)
        multiply(s, (train_product){count, a->depth, q.count, s->derivatives, q.queries,
                                    s->key_sums + keys.begin * a->depth, 1, step, a->depth,
                                    a->depth, .accumulate = true});
    const train_target result = b->results[QUERIES];
    for (size_t done = 0; result.tensor >= 0 && done < count; done += CHUNK_KEYS)
        multiply(s, (train_product){
                        q.count, a->depth, cpu_min(CHUNK_KEYS, count - done), s->derivatives + done,
                        s->keys + (keys.begin + done) * a->depth,
                        (float *)ferry_call_data(s->call, result.tensor) + first * a->depth, step,
                        1, a->depth, a->depth, .accumulate = result.accumulate || done > 0});
}

static void compute_parts(void *user, size_t begin, size_t end, int32_t worker) {
    (void)worker;
    const cpu_job *job = user;
    const backward *b = job->state;
    for (size_t part = begin; part < end; part++) {
        share s = {b, job->call,
                   .key_columns = (float *)ferry_call_scratch(job->call) + part * b->part_floats};
        s.value_columns = s.key_columns + b->a.depth * b->key_step;
        s.weights = s.value_columns + b->a.width * b->key_step;
        s.derivatives = s.weights + BLOCK_QUERIES * b->key_step;
        s.slopes = s.derivatives + BLOCK_QUERIES * b->key_step;
        s.mask = s.slopes + b->key_step;
        s.key_rows = s.mask + b->key_step;
        const cpu_range units = units_of(b, part);
        for (size_t unit = units.begin; unit < units.end; unit++) {
            if (ferry_host_cancelled(job->call->host))
                return;
            if (unit == units.begin || group_of(b, unit) != group_of(b, unit - 1))
                begin_group(&s, part, group_of(b, unit));
            /* Blocks from the two ends alternate, which evens out the parts under a causal mask. */
            const size_t turn = unit % b->blocks;
            const size_t first = (turn % 2 ? b->blocks - 1 - turn / 2 : turn / 2) * BLOCK_QUERIES;
            compute_block(&s, unit / b->blocks,
                          (cpu_range){first, cpu_min(first + BLOCK_QUERIES, b->a.queries)});
        }
    }
}

/* Groups reach each matrix of the result first in the matrices' own order. */
static void add_up(const backward *b, const ferry_call *call, int operand, cpu_range keys) {
    const cpu_attention *a = &b->a;
    const cpu_stack *stack = operand == KEYS ? &a->k : &a->v;
    const size_t length = operand == KEYS ? a->depth : a->width;
    const size_t start = (operand == KEYS ? 0 : a->keys * a->depth) + keys.begin * length;
    float *result = ferry_call_data(call, b->results[operand].tensor);
    size_t untouched = 0;
    for (size_t part = 0; part < b->parts; part++) {
        const cpu_range units = units_of(b, part);
        for (size_t group = group_of(b, units.begin); group <= group_of(b, units.end - 1);
             group++) {
            const size_t offset = cpu_head_offset(stack, group * a->group_heads);
            const train_block sums = {keys.end - keys.begin,
                                      length,
                                      slot_at(b, call, part, group) + start,
                                      result + offset + keys.begin * stack->row_step,
                                      length,
                                      stack->column_step == 1 ? stack->row_step
                                                              : stack->column_step,
                                      b->results[operand].accumulate || offset < untouched};
            (stack->column_step == 1 ? b->kernels.product->copy
                                     : b->kernels.product->transpose)(&sums);
            untouched = cpu_max(untouched, offset + 1);
        }
    }
}

typedef struct addition {
    const backward *b;
    int operand;
} addition;

static void add_up_keys(void *user, size_t begin, size_t end, int32_t worker) {
    (void)worker;
    const cpu_job *job = user;
    const addition *sum = job->state;
    add_up(sum->b, job->call, sum->operand,
           (cpu_range){begin * KEY_UNIT, cpu_min(end * KEY_UNIT, sum->b->a.keys)});
}

static ferry_status run(void *state, const ferry_call *call) {
    const backward *b = state;
    FERRY_TRY(cpu_run_parts(b, call, b->parts, compute_parts));
    for (int operand = KEYS; operand <= VALUES && !ferry_host_cancelled(call->host); operand++)
        if (b->results[operand].tensor >= 0)
            FERRY_TRY(cpu_run_job(&(addition){b, operand}, call, cpu_divide_up(b->a.keys, KEY_UNIT),
                                  KEY_UNIT * b->a.groups * b->a.depth, add_up_keys));
    return FERRY_OK;
}

bool train_shares_queries(const ferry_operator *op, const ferry_tensor *const *tensors) {
    const ferry_shape *q = &tensors[op->inputs[0]]->shape,
                      *result = &tensors[op->outputs[0]]->shape;
    return cpu_axes_elements(q, 0, q->rank - 1) != cpu_axes_elements(result, 0, result->rank - 1);
}

ferry_status train_attention(train_node *node) {
    enum { MULTIPLICATIONS_PER_PART = 32768 };
    const cpu_context *context = node->lowering->context;
    backward b = {.kernels = train_kernels_of(context), .derivative = node->derivative};
    const cpu_attention *a = &b.a;
    FERRY_TRY(ferry_cpu_interface.describe_attention(node->lowering, &b.a));
    for (int32_t i = 0; i < OPERANDS; i++)
        b.results[i] = train_target_of(node, i);
    const size_t heads = a->groups * a->group_heads;
    const double worth = (double)(heads * a->queries) * (double)a->keys *
                         (double)(a->depth + a->width) / MULTIPLICATIONS_PER_PART;
    b.blocks = cpu_divide_up(a->queries, BLOCK_QUERIES);
    b.parts = cpu_min((size_t)fmin(worth + 1, context->host->threads), heads * b.blocks);
    b.key_step = (cpu_divide_up(a->keys, KEY_UNIT) | 1U) * KEY_UNIT;
    const double floats_at_most = 2 * (double)b.key_step * (double)(b.parts + a->groups) *
                                  (double)(a->depth + a->width + BLOCK_QUERIES + 1);
    if (2 * floats_at_most >= (double)SIZE_MAX)
        return cpu_no_memory(node->lowering);
    b.part_floats = b.key_step * (a->depth + a->width + (size_t)2 * BLOCK_QUERIES + 2 +
                                  (a->k.column_step == 1 ? 0 : a->depth));
    b.slot_floats = cpu_round_up(a->keys * (a->depth + a->width), KEY_UNIT);
    train_step step = {
        "attention_backward",
        run,
        &b,
        sizeof b,
        b.parts * b.part_floats + (a->groups + b.parts - 1) * b.slot_floats,
        .read_count = 4 + (a->mask.tensor >= 0) + (a->spans >= 0),
        .reads = {b.derivative, a->q.tensor, a->k.tensor, a->v.tensor, a->mask.tensor, a->spans}};
    train_list_targets(&step, b.results, OPERANDS);
    return train_add_step(node->lowering, &step);
}
