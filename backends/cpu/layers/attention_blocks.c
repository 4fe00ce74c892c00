/* Attention for many queries. A block of them lies along the vectors, which spares the softmax all
 * work across lanes. It meets the keys a chunk at a time, so the scores stay in the cache. */
#include "cpu/gemm/gemm.h"
#include "cpu/layers/attention.h"

#include <float.h>
#include <stdatomic.h>

enum { CHUNK_KEYS = 96 };

typedef struct block {
    const cpu_attention *a;
    cpu_queries queries;
    size_t columns;
    float *panel, *results, *scores, *mask, *mask_rows;
    float *factors, *narrowed; /* the panel as the product reads it; chunks of keys and values */
    const float *kept_keys, *kept_values; /* those that are all in `narrowed` */
    bool keeps_all;
    bool has_results;
    cpu_running_softmax softmax;
} block;

static void mask_keys(const block *b, cpu_range part, float *scores) {
    const cpu_attention *a = b->a;
    const size_t keys = part.end - part.begin;
    const void *const *masks = b->queries.masks;
    if (!a->selects && a->mask.row_step == 0 && (a->group_heads == 1 || a->mask.head_step == 0)) {
        cpu_operand by_key = {cpu_mask_floats(a, masks[0], part, b->mask_rows), 1, 0};
        const ptrdiff_t step = (ptrdiff_t)b->columns;
        a->tiles->functions[CPU_ADD](&(cpu_tile){keys,
                                                 b->columns,
                                                 scores,
                                                 step,
                                                 {{scores, step, 1}, by_key},
                                                 .bounds = {-INFINITY, INFINITY}});
        return;
    }
    const float *rows[CPU_WIDEST_BLOCK];
    for (size_t i = 0; i < b->columns; i++)
        rows[i] = i > 0 && masks[i] == masks[i - 1]
                      ? rows[i - 1]
                      : cpu_mask_floats(a, masks[i], part, b->mask_rows + i * CHUNK_KEYS);
    a->kernels->gather(a->selects ? b->mask : scores, rows, b->columns, keys, 1, !a->selects);
    if (a->selects)
        cpu_apply_mask(a, scores, b->mask, keys * b->columns);
}

static void mask_chunk(const block *b, cpu_range chunk) {
    cpu_range parts[2];
    cpu_keys_around(chunk, b->queries.spans.clear, parts);
    for (const cpu_range *part = parts; part < parts + 2; part++)
        if (part->begin < part->end)
            mask_keys(b, *part, b->scores + (part->begin - chunk.begin) * b->columns);
}

static cpu_lines key_lines(const block *b, cpu_range keys) {
    return cpu_stack_lines(&b->a->k, b->queries.keys, keys, (cpu_range){0, b->a->depth});
}

/* The room for a chunk of keys or of values. */
static size_t narrowed_floats(const cpu_attention *a) {
    return cpu_round_up(cpu_max(a->depth, a->width), a->kernels->lanes) * CHUNK_KEYS / 2;
}

/* How many chunks a worker has room for: all, if several blocks will meet them in the cache. */
static size_t narrowed_chunks(const cpu_attention *a) {
    enum { MOST_FLOATS = 1 << 18 };
    const size_t chunks = cpu_divide_up(a->keys, CHUNK_KEYS);
    const bool keeps = a->group_heads * a->queries > a->panels->widest &&
                       chunks <= MOST_FLOATS / 2 / narrowed_floats(a);
    return keeps ? chunks : 1;
}

/* For narrow factors, the matrix is rounded into `room`, unless it `is_there` already. */
static void multiply(const cpu_attention *a, cpu_panel_product *p, float *room, bool is_there) {
    const cpu_gemm_kernels *narrower = a->narrower;
    const cpu_lines m = p->matrix;
    if (narrower) {
        if (!is_there)
            (p->transposed ? narrower->narrow_down : narrower->narrow)(
                m.data, m.step, m.count, m.length, (cpu_factor *)room);
        p->matrix = p->transposed
                        ? (cpu_lines){room, (m.count + 1) / 2, m.length,
                                      cpu_round_up(m.length, narrower->lanes)}
                        : (cpu_lines){room, m.count, (m.length + 1) / 2, (m.length + 1) / 2};
    }
    a->panels->multiply(p);
}

/* A few keys left over would cost as much to start on as a whole chunk. */
static cpu_range first_chunk(size_t begin, size_t end) {
    const size_t count = end - begin, half = cpu_round_up(count / 2, CHUNK_KEYS / 8);
    const bool is_halved = count > CHUNK_KEYS && count < CHUNK_KEYS * 3 / 2;
    return (cpu_range){begin, begin + (is_halved ? half : cpu_min(count, CHUNK_KEYS))};
}

static void add_keys(block *b, cpu_range keys) {
    const cpu_attention *a = b->a;
    const bool keeps = b->keeps_all && keys.end - keys.begin == a->keys;
    const bool is_kept =
        keeps && b->kept_keys == b->queries.keys && b->kept_values == b->queries.values;
    const bool fetches = !is_kept && cpu_repays_fetching(a->keys * (a->depth + a->width));
    float *room = b->narrowed;
    b->kept_keys = keeps ? b->queries.keys : NULL;
    b->kept_values = b->queries.values;
    for (cpu_range next = first_chunk(keys.begin, keys.end); next.begin < next.end;) {
        const cpu_range chunk = next;
        next = first_chunk(chunk.end, keys.end);
        cpu_lines values =
            cpu_stack_lines(&a->v, b->queries.values, chunk, (cpu_range){0, a->width});
        multiply(a,
                 &(cpu_panel_product){key_lines(b, chunk), a->k.column_step != 1, b->factors,
                                      b->scores, b->columns, NULL,
                                      fetches ? values : (cpu_lines){0}},
                 room, is_kept);
        room += keeps ? narrowed_floats(a) : 0;
        cpu_cap_scores(a, b->scores, (chunk.end - chunk.begin) * b->columns);
        mask_chunk(b, chunk);
        a->panels->weigh(b->scores, chunk.end - chunk.begin, b->columns, a->params->beta,
                         &b->softmax);
        multiply(a,
                 &(cpu_panel_product){values, a->v.column_step == 1, b->scores, b->results,
                                      b->columns, b->has_results ? b->softmax.kept : NULL,
                                      fetches && next.begin < next.end ? key_lines(b, next)
                                                                       : (cpu_lines){0}},
                 room, is_kept);
        room += keeps ? narrowed_floats(a) : 0;
        b->has_results = true;
    }
}

/* No score passes the sum of a query's magnitudes, times the largest in the keys. */
static bool are_negligible(const block *b, cpu_range faint) {
    const cpu_attention *a = b->a;
    float largest = a->kernels->largest_magnitude(key_lines(b, faint));
    float sums[CPU_WIDEST_BLOCK] = {0};
    for (size_t row = 0; row < a->depth; row++)
        for (size_t i = 0; i < b->columns; i++)
            sums[i] += fabsf(b->panel[row * b->columns + i]);
    const float for_rounding = 1.0625F, cap = a->params->cell_clip;
    for (size_t i = 0; i < b->queries.count; i++) {
        float bound = for_rounding * (cap > 0 ? cap : sums[i] * largest);
        if (!cpu_has_no_weight(a, bound + CPU_FAINT_MASK, b->softmax.largest[i]))
            return false;
    }
    return true;
}

static bool outweighs_hidden(const block *b) {
    for (size_t i = 0; i < b->queries.count; i++)
        if (!cpu_has_no_weight(b->a, cpu_hidden_score(b->a), b->softmax.largest[i]))
            return false;
    return true;
}

static void attend(block *b) {
    const cpu_attention *a = b->a;
    cpu_queries *q = &b->queries;
    b->columns = (q->count + a->kernels->lanes - 1) & ~(a->kernels->lanes - 1);
    b->has_results = false;
    for (size_t i = q->count; i < b->columns; i++)
        q->rows[i] = q->rows[i - 1], q->masks[i] = q->masks[i - 1];
    for (size_t i = 0; i < b->columns; i++)
        b->softmax.largest[i] = -FLT_MAX, b->softmax.total[i] = 0;
    a->kernels->gather(b->panel, q->rows, b->columns, a->depth, a->scale, false);
    if (a->narrower)
        a->narrower->narrow_down(b->panel, b->columns, a->depth, b->columns,
                                 (cpu_factor *)b->factors);
    add_keys(b, q->spans.strong);
    cpu_range faint[2], hidden[2];
    cpu_keys_around(q->spans.reach, q->spans.strong, faint);
    cpu_keys_around((cpu_range){0, a->keys}, q->spans.reach, hidden);
    for (size_t side = 0; side < 2; side++) {
        if (faint[side].begin < faint[side].end && !are_negligible(b, faint[side]))
            add_keys(b, faint[side]);
        if (hidden[side].begin < hidden[side].end && !outweighs_hidden(b))
            add_keys(b, hidden[side]);
    }
    a->kernels->scatter(q->outputs, q->count, b->results, b->columns, a->width, b->softmax.total);
}

/* Blocks differ in cost, so each worker takes the next when it is free. */
typedef struct block_queue {
    const cpu_attention *a;
    size_t blocks;        /* in a group */
    atomic_size_t *taken; /* NULL for a single worker */
} block_queue;

static void take_blocks(void *user, size_t begin, size_t end, int32_t worker) {
    (void)begin, (void)end;
    const cpu_job *job = user;
    const block_queue *queue = job->state;
    const cpu_attention *a = queue->a;
    const size_t widest = a->panels->widest, queries = a->group_heads * a->queries;
    block b;
    b.a = a;
    b.panel = cpu_worker_scratch(job->call, a->worker_floats, worker);
    b.results = b.panel + widest * a->depth;
    b.scores = b.results + widest * a->width;
    b.narrowed = b.scores + widest * CHUNK_KEYS;
    b.factors = a->narrower ? b.narrowed + 2 * narrowed_chunks(a) * narrowed_floats(a) : b.panel;
    b.mask = a->narrower ? b.factors + widest * a->depth : b.narrowed;
    b.kept_keys = b.kept_values = NULL;
    b.keeps_all = a->narrower && narrowed_chunks(a) * CHUNK_KEYS >= a->keys;
    b.mask_rows = b.mask + widest * CHUNK_KEYS;
    for (size_t own = 0;; own++) {
        size_t task =
            queue->taken ? atomic_fetch_add_explicit(queue->taken, 1, memory_order_relaxed) : own;
        if (task >= a->groups * queue->blocks || ferry_host_cancelled(job->call->host))
            return;
        /* Under a causal mask the first queries cost least, and so they even out the end. */
        size_t first = (queue->blocks - 1 - task % queue->blocks) * widest;
        cpu_find_queries(a, job->call, task / queue->blocks,
                         (cpu_range){first, cpu_min(first + widest, queries)}, &b.queries);
        attend(&b);
    }
}

static ferry_status run_blocks(void *state, const ferry_call *call) {
    enum { MULTIPLICATIONS_PER_WORKER = 65536 };
    const cpu_attention *a = state;
    const size_t queries = a->group_heads * a->queries;
    _Alignas(64) atomic_size_t taken = 0;
    block_queue queue = {a, cpu_divide_up(queries, a->panels->widest)};
    double worth = (double)(a->groups * queries) * (double)a->keys * (double)(a->depth + a->width) /
                   MULTIPLICATIONS_PER_WORKER;
    size_t workers = cpu_min((size_t)call->host->threads, a->groups * queue.blocks);
    workers = worth < (double)workers ? cpu_max((size_t)worth, 1) : workers;
    queue.taken = workers > 1 ? &taken : NULL;
    return cpu_run_parts(&queue, call, workers, take_blocks);
}

ferry_step cpu_attention_by_blocks(const cpu_lowering *lowering, cpu_attention *a) {
    const cpu_context *context = lowering->context;
    const int type = context->narrow_type == CPU_BF16 ? CPU_BF16 : CPU_F32;
    a->panels = context->kernels->products[type].attention;
    a->narrower = type == CPU_BF16 ? context->kernels->products[type].gemm : NULL;
    size_t chunks = a->mask.tensor < 0 ? 1 : 3;
    a->worker_floats = a->panels->widest * (a->depth + a->width + chunks * CHUNK_KEYS);
    if (a->narrower)
        a->worker_floats +=
            2 * narrowed_chunks(a) * narrowed_floats(a) + a->panels->widest * a->depth;
    return (ferry_step){.scratch_bytes = cpu_scratch_bytes(lowering, a->worker_floats),
                        .run = run_blocks};
}
