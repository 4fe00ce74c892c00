/* Attention for few queries, as in decoding, where the time goes on reading keys and values.
 *
 * Where the groups do not divide evenly among the workers, they share the scores by keys, and then
 * the results by columns. The sums are the same either way. */
#include "cpu/layers/attention.h"

/* So that workers write few cache lines in common. */
enum { SHARE_UNIT = 16 };

static size_t query_count(const cpu_attention *a) {
    return a->group_heads * a->queries;
}

static size_t row_floats(const cpu_attention *a) {
    return cpu_worker_floats(a->keys);
}

static bool fetches(const cpu_attention *a) {
    return cpu_repays_fetching(a->keys * (a->depth + a->width));
}

/* `scores` has a row for each query, in which each key has its own place. */
static void find_scores(const cpu_attention *a, const cpu_queries *q, cpu_range keys,
                        float *scores) {
    float *rows[CPU_FEW_QUERIES];
    for (size_t i = 0; i < q->count; i++)
        rows[i] = scores + i * row_floats(a) + keys.begin;
    (a->k.column_step == 1 ? a->kernels->dot_lines : a->kernels->add_lines)(
        rows, q->rows, q->count, cpu_stack_lines(&a->k, q->keys, keys, (cpu_range){0, a->depth}),
        fetches(a));
}

static void scale(const cpu_attention *a, float *to, const float *from, size_t count,
                  float factor) {
    if (factor == 1 && to == from)
        return;
    a->tiles->functions[CPU_MUL](
        &(cpu_tile){1, count, to, 0, {{from, 0, 1}, {&factor}}, .bounds = {-INFINITY, INFINITY}});
}

/* False if the keys outside the range may have weight too. */
static bool find_weights(const cpu_attention *a, const cpu_queries *q, cpu_range keys,
                         const float *scores, float *weights, float *totals) {
    const size_t count = keys.end - keys.begin;
    float *room = weights + q->count * row_floats(a);
    cpu_range masked[2];
    cpu_keys_around(keys, q->spans.clear, masked);
    for (size_t i = 0; i < q->count; i++) {
        float *row = weights + i * row_floats(a), largest = 0;
        scale(a, row + keys.begin, scores + i * row_floats(a) + keys.begin, count, a->scale);
        cpu_cap_scores(a, row + keys.begin, count);
        for (const cpu_range *part = masked; part < masked + 2; part++)
            if (part->begin < part->end)
                cpu_apply_mask(a, row + part->begin, cpu_mask_floats(a, q->masks[i], *part, room),
                               part->end - part->begin);
        totals[i] = a->kernels->weigh_row(row + keys.begin, count, a->params->beta, &largest);
        if (count < a->keys && !cpu_has_no_weight(a, cpu_hidden_score(a), largest))
            return false;
    }
    return true;
}

/* Leaves out the faint keys at either end, if their weights have come out as zero. */
static cpu_range weighty_keys(const cpu_attention *a, const cpu_queries *q, cpu_range keys,
                              const float *weights) {
    cpu_range faint[2];
    cpu_keys_around(keys, q->spans.strong, faint);
    for (size_t side = 0; side < 2; side++) {
        cpu_lines lines = {weights + faint[side].begin, q->count,
                           faint[side].end - faint[side].begin, row_floats(a)};
        if (lines.length > 0 && a->kernels->largest_magnitude(lines) == 0)
            keys = side ? (cpu_range){keys.begin, faint[1].begin}
                        : (cpu_range){faint[0].end, keys.end};
    }
    return keys;
}

/* `scores` may be the worker's own `weights`. */
static void blend(const cpu_attention *a, const cpu_queries *q, cpu_range columns,
                  const float *scores, float *weights) {
    float totals[CPU_FEW_QUERIES];
    cpu_range keys = q->spans.reach;
    if (!find_weights(a, q, keys, scores, weights, totals)) {
        keys = (cpu_range){0, a->keys};
        find_scores(a, q, keys, weights);
        find_weights(a, q, keys, weights, weights, totals);
    }
    keys = weighty_keys(a, q, keys, weights);
    const float *from[CPU_FEW_QUERIES];
    float *to[CPU_FEW_QUERIES];
    for (size_t i = 0; i < q->count; i++) {
        from[i] = weights + i * row_floats(a) + keys.begin;
        to[i] = q->outputs[i] + columns.begin;
    }
    (a->v.column_step == 1 ? a->kernels->add_lines : a->kernels->dot_lines)(
        to, from, q->count, cpu_stack_lines(&a->v, q->values, keys, columns), fetches(a));
    for (size_t i = 0; i < q->count; i++)
        scale(a, to[i], to[i], columns.end - columns.begin, 1 / totals[i]);
}

static void attend_groups(void *user, size_t begin, size_t end, int32_t worker) {
    const cpu_job *job = user;
    const cpu_attention *a = job->state;
    float *own = cpu_worker_scratch(job->call, a->worker_floats, worker);
    for (size_t group = begin; group < end && !ferry_host_cancelled(job->call->host); group++) {
        cpu_queries q;
        cpu_find_queries(a, job->call, group, (cpu_range){0, query_count(a)}, &q);
        find_scores(a, &q, q.spans.reach, own);
        blend(a, &q, (cpu_range){0, a->width}, own, own);
    }
}

/* What the parts from `begin` to `end`, which count through all groups, have of one's range. */
static cpu_range share_of(const cpu_attention *a, size_t group, size_t begin, size_t end,
                          cpu_range whole) {
    const size_t base = group * a->parts, length = whole.end - whole.begin;
    size_t first = cpu_max(begin, base) - base, last = cpu_min(end - base, a->parts) - 1;
    return (cpu_range){whole.begin + cpu_share(length, SHARE_UNIT, first, a->parts).begin,
                       whole.begin + cpu_share(length, SHARE_UNIT, last, a->parts).end};
}

static void attend_parts(const cpu_job *job, size_t begin, size_t end, int32_t worker,
                         bool has_scores) {
    const cpu_attention *a = job->state;
    float *shared = cpu_worker_scratch(job->call, a->worker_floats, job->call->host->threads);
    for (size_t group = begin / a->parts; group * a->parts < end; group++) {
        float *scores = shared + group * query_count(a) * row_floats(a);
        cpu_queries q;
        cpu_find_queries(a, job->call, group, (cpu_range){0, query_count(a)}, &q);
        cpu_range share =
            share_of(a, group, begin, end, has_scores ? (cpu_range){0, a->width} : q.spans.reach);
        if (share.begin == share.end || ferry_host_cancelled(job->call->host))
            continue;
        if (has_scores)
            blend(a, &q, share, scores, cpu_worker_scratch(job->call, a->worker_floats, worker));
        else
            find_scores(a, &q, share, scores);
    }
}

static void score_parts(void *user, size_t begin, size_t end, int32_t worker) {
    attend_parts(user, begin, end, worker, false);
}

static void blend_parts(void *user, size_t begin, size_t end, int32_t worker) {
    attend_parts(user, begin, end, worker, true);
}

static ferry_status run_rows(void *state, const ferry_call *call) {
    const cpu_attention *a = state;
    cpu_queries first;
    cpu_find_queries(a, call, 0, (cpu_range){0, query_count(a)}, &first);
    size_t keys = first.spans.reach.end - first.spans.reach.begin;
    if (a->parts == 1)
        return cpu_run_job(a, call, a->groups, keys * (a->depth + a->width), attend_groups);
    FERRY_TRY(cpu_run_job(a, call, a->groups * a->parts, keys * a->depth / a->parts, score_parts));
    return cpu_run_job(a, call, a->groups * a->parts, keys * a->width / a->parts, blend_parts);
}

ferry_step cpu_attention_by_rows(const cpu_lowering *lowering, cpu_attention *a) {
    enum { ENOUGH_GROUPS_EACH = 4, FEWEST_IN_BLOCK = 4, LONG_KEYS_FLOATS = 8192 };
    /* Against short keys, what rows do besides their sums costs more than a block's idle lanes. */
    if (query_count(a) >= FEWEST_IN_BLOCK && a->keys * a->depth < LONG_KEYS_FLOATS)
        return cpu_attention_by_blocks(lowering, a);
    const size_t threads = (size_t)lowering->context->host->threads;
    bool is_even = a->groups % threads == 0 || a->groups >= ENOUGH_GROUPS_EACH * threads;
    size_t shared_floats = is_even ? 0 : a->groups * query_count(a) * row_floats(a);
    a->parts = is_even ? 1 : threads;
    a->worker_floats = (query_count(a) + 1) * row_floats(a);
    return (ferry_step){.scratch_bytes = cpu_scratch_bytes(lowering, a->worker_floats) +
                                         shared_floats * sizeof(float),
                        .run = run_rows};
}
