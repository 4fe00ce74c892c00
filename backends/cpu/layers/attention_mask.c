/* What an attention's mask hides, and what it does to the scores. */
#include "cpu/layers/attention.h"

/* The step that finds the spans of each row of a mask. */
typedef struct cpu_mask_survey {
    const struct cpu_mask_survey *earlier;
    const cpu_tile_kernels *tiles;
    int32_t mask, spans;
    size_t rows, keys;
    bool selects, reverse;
} survey;

typedef struct interval {
    float low, high;
} interval;

enum {
    STRIDE = 32,
    FEWEST_KEYS = 64, /* that repay a survey */
};

/* The compiler vectorises the fixed count. */
static bool are_within(const float values[STRIDE], interval allowed) {
    int32_t within = 0;
    for (size_t i = 0; i < STRIDE; i++)
        within += (values[i] >= allowed.low) & (values[i] <= allowed.high);
    return within == STRIDE;
}

static bool is_within(float value, interval allowed) {
    return value >= allowed.low && value <= allowed.high;
}

/* The first key whose value is not `passed`, or the range's end. */
static size_t pass_over(const float *row, cpu_range keys, interval passed) {
    while (keys.end - keys.begin >= STRIDE && is_within(row[keys.begin], passed) &&
           are_within(row + keys.begin, passed))
        keys.begin += STRIDE;
    while (keys.begin < keys.end && is_within(row[keys.begin], passed))
        keys.begin++;
    return keys.begin;
}

/* Drops such values from both ends, unless there are no others. */
static cpu_range trim(const float *row, cpu_range keys, interval dropped) {
    size_t begin = pass_over(row, keys, dropped), end = keys.end;
    if (begin == end)
        return keys;
    while (end - begin >= STRIDE && is_within(row[end - 1], dropped) &&
           are_within(row + end - STRIDE, dropped))
        end -= STRIDE;
    while (is_within(row[end - 1], dropped))
        end--;
    return (cpu_range){begin, end};
}

static void survey_rows(void *user, size_t begin, size_t end, int32_t worker) {
    const cpu_job *job = user;
    const survey *s = job->state;
    const void *mask = ferry_call_data(job->call, s->mask);
    cpu_spans *spans = ferry_call_data(job->call, s->spans);
    const interval zero = {0, 0}, truth = {1, INFINITY}, faint = {-INFINITY, CPU_FAINT_MASK};
    const interval hidden = !s->selects  ? (interval){-INFINITY, CPU_HIDDEN_MASK}
                            : s->reverse ? truth
                                         : zero;
    const interval clear = s->selects && !s->reverse ? truth : zero;
    for (size_t index = begin; index < end; index++) {
        float *room = s->selects ? cpu_worker_scratch(job->call, s->keys, worker) : NULL;
        if (room)
            s->tiles->to_floats(FERRY_BOOL, room, (const uint8_t *)mask + index * s->keys, 1,
                                s->keys);
        const float *row = room ? room : (const float *)mask + index * s->keys;
        cpu_range reach = trim(row, (cpu_range){0, s->keys}, hidden);
        cpu_range strong = trim(row, reach, faint);
        spans[index] = (cpu_spans){reach, strong, {strong.begin, pass_over(row, strong, clear)}};
    }
}

static ferry_status run_survey(void *state, const ferry_call *call) {
    const survey *s = state;
    return cpu_run_job(s, call, s->rows, s->keys, survey_rows);
}

ferry_status cpu_survey_mask(cpu_lowering *lowering, cpu_attention *a) {
    const ferry_tensor *mask = cpu_tensor(lowering, a->mask.tensor);
    a->spans = FERRY_NO_TENSOR;
    if (!mask || a->mask.column_step == 0 || a->keys < FEWEST_KEYS)
        return FERRY_OK;
    bool reverse = a->params->reverse;
    for (const survey *s = lowering->mask_surveys; s && !mask->is_variable; s = s->earlier)
        if (s->mask == a->mask.tensor && s->reverse == reverse) {
            a->spans = s->spans;
            return FERRY_OK;
        }
    survey *s = cpu_allocate(lowering, sizeof *s);
    if (!s)
        return cpu_no_memory(lowering);
    size_t rows = ferry_tensor_elements(mask) / a->keys;
    ferry_partition *partition = lowering->partition;
    if (rows > SIZE_MAX / sizeof(cpu_spans))
        return cpu_no_memory(lowering);
    FERRY_TRY(partition->add_temporary(partition, rows * sizeof(cpu_spans), &a->spans));
    *s = (survey){lowering->mask_surveys,
                  a->tiles,
                  a->mask.tensor,
                  a->spans,
                  rows,
                  a->keys,
                  a->selects,
                  reverse};
    lowering->mask_surveys = s;
    return cpu_add_step(
        lowering, (ferry_step){.kernel = "survey_mask",
                               .reads = &s->mask,
                               .read_count = 1,
                               .writes = &s->spans,
                               .write_count = 1,
                               .scratch_bytes = cpu_scratch_bytes(lowering, a->selects * a->keys),
                               .state = s,
                               .run = run_survey});
}

void cpu_keys_around(cpu_range keys, cpu_range inner, cpu_range parts[2]) {
    size_t begin = cpu_max(keys.begin, inner.begin), end = cpu_min(keys.end, inner.end);
    if (begin >= end)
        begin = end = keys.end;
    parts[0] = (cpu_range){keys.begin, begin};
    parts[1] = (cpu_range){end, keys.end};
}

const float *cpu_mask_floats(const cpu_attention *a, const void *row, cpu_range keys, float *room) {
    const size_t step = a->mask.column_step, count = keys.end - keys.begin;
    if (a->selects)
        a->tiles->to_floats(FERRY_BOOL, room, (const uint8_t *)row + keys.begin * step,
                            (ptrdiff_t)step, count);
    else if (step == 1)
        return (const float *)row + keys.begin;
    else
        for (size_t i = 0; i < count; i++)
            room[i] = *(const float *)row;
    return room;
}

void cpu_apply_mask(const cpu_attention *a, float *scores, const float *mask, size_t count) {
    const cpu_operand own = {scores, 0, 1}, given = {mask, 0, 1}, fill = {&a->params->bias};
    cpu_tile tile = {1, count, scores, 0, {given, own, fill}, .bounds = {-INFINITY, INFINITY}};
    if (a->selects && a->params->reverse)
        tile.in[1] = fill, tile.in[2] = own;
    a->tiles->functions[a->selects ? CPU_SELECT : CPU_ADD](&tile);
}

void cpu_cap_scores(const cpu_attention *a, float *scores, size_t count) {
    if (a->params->cell_clip == 0)
        return;
    const cpu_tile tile = {1,
                           count,
                           scores,
                           0,
                           {{scores, 0, 1}, {&a->params->cell_clip}},
                           .bounds = {-INFINITY, INFINITY}};
    a->tiles->functions[CPU_TANH](&tile);
    a->tiles->functions[CPU_MUL](&tile);
}
