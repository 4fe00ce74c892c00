/* A reduction is a few passes, each of which folds the middle axis of [outer, length, inner]. */
#include "cpu/layers/reduce.h"

#include "cpu/layers/tile.h"

/* Tasks are blocks of this many columns. */
enum { BLOCK = 64, MOST_PASSES = FERRY_MAX_RANK };

typedef struct pass {
    size_t outer, length, inner;
} pass;

typedef struct reduction {
    const cpu_window_kernels *windows;
    const cpu_tile_kernels *tiles;
    cpu_fold fold;
    ferry_type type;
    float scale;
    int32_t input, output, pass_count;
    pass passes[MOST_PASSES];
} reduction;

typedef struct running_pass {
    const reduction *reduction;
    pass pass;
    float scale;
    const void *from;
    void *to;
} running_pass;

static void fold_rows(void *user, size_t begin, size_t end, int32_t worker) {
    static const cpu_function functions[CPU_FOLD_COUNT] = {CPU_ROW_SUM, CPU_ROW_PRODUCT,
                                                           CPU_ROW_MAXIMUM, CPU_ROW_MINIMUM};
    (void)worker;
    const running_pass *r = ((const cpu_job *)user)->state;
    size_t length = r->pass.length;
    cpu_operand rows = {(const float *)r->from + begin * length, (ptrdiff_t)length, 1};
    cpu_tile tile = {end - begin, length, (float *)r->to + begin, 1, {rows}, r->scale};
    r->reduction->tiles->functions[functions[r->reduction->fold]](&tile);
}

static void fold_columns(void *user, size_t begin, size_t end, int32_t worker) {
    (void)worker;
    const running_pass *r = ((const cpu_job *)user)->state;
    size_t inner = r->pass.inner, blocks = cpu_divide_up(inner, BLOCK);
    cpu_windows windows = {.in_step = r->pass.length * inner,
                           .out_step = inner,
                           .height = 1,
                           .width = r->pass.length,
                           .pixel_step = inner,
                           .scale = r->scale,
                           .bounds = cpu_activation_bounds(FERRY_ACTIVATION_NONE)};
    while (begin < end) {
        size_t outer = begin / blocks, block = begin % blocks;
        size_t taken = cpu_min(blocks - block, end - begin);
        windows.count = taken == blocks ? (end - begin) / blocks : 1;
        windows.channels = cpu_min(taken * BLOCK, inner - block * BLOCK);
        r->reduction->windows->fold[r->reduction->fold](
            &windows, (float *)r->to + outer * inner + block * BLOCK,
            (const float *)r->from + outer * windows.in_step + block * BLOCK);
        begin += taken * windows.count;
    }
}

/* Sums and products wrap around. */
static int32_t fold_pair(cpu_fold fold, int32_t a, int32_t b) {
    if (fold == CPU_FOLD_SUM || fold == CPU_FOLD_PRODUCT)
        return (int32_t)(fold == CPU_FOLD_SUM ? (uint32_t)a + (uint32_t)b
                                              : (uint32_t)a * (uint32_t)b);
    return (a < b) == (fold == CPU_FOLD_MAXIMUM) ? b : a;
}

static void fold_integers(void *user, size_t begin, size_t end, int32_t worker) {
    (void)worker;
    const running_pass *r = ((const cpu_job *)user)->state;
    const size_t length = r->pass.length, inner = r->pass.inner;
    const cpu_fold fold = r->reduction->fold;
    for (size_t i = begin; i < end; i++) {
        size_t first = i / inner * length * inner + i % inner;
        if (r->reduction->type == FERRY_BOOL) {
            const uint8_t *from = (const uint8_t *)r->from + first;
            bool decisive = fold == CPU_FOLD_MAXIMUM;
            size_t k = 0;
            while (k < length && (from[k * inner] != 0) != decisive)
                k++;
            ((uint8_t *)r->to)[i] = (k < length) == decisive;
            continue;
        }
        const int32_t *from = (const int32_t *)r->from + first;
        int32_t total = from[0];
        for (size_t k = 1; k < length; k++)
            total = fold_pair(fold, total, from[k * inner]);
        ((int32_t *)r->to)[i] = total;
    }
}

static size_t result_floats(const pass *p) {
    return cpu_worker_floats(p->outer * p->inner);
}

static ferry_status run_reduction(void *state, const ferry_call *call) {
    const reduction *all = state;
    running_pass r = {.reduction = all, .from = ferry_call_data(call, all->input)};
    size_t used_floats = 0;
    for (int32_t i = 0; i < all->pass_count; i++, r.from = r.to) {
        const pass *p = &all->passes[i];
        bool last = i == all->pass_count - 1;
        r.pass = *p;
        r.scale = last ? all->scale : 1;
        r.to = last ? ferry_call_data(call, all->output)
                    : (float *)ferry_call_scratch(call) + used_floats;
        used_floats += result_floats(p);
        if (all->type != FERRY_FLOAT32)
            cpu_run_job(&r, call, p->outer * p->inner, p->length * 8, fold_integers);
        else if (p->inner == 1)
            cpu_run_job(&r, call, p->outer, p->length / 2 + 16, fold_rows);
        else
            cpu_run_job(&r, call, p->outer * cpu_divide_up(p->inner, BLOCK),
                        p->length * cpu_min(p->inner, BLOCK) / 2, fold_columns);
    }
    return FERRY_OK;
}

/* The first divisor of `length` from `least` to twice that, or 1. */
static size_t find_divisor(size_t length, size_t least) {
    for (size_t divisor = least; divisor <= 2 * least && divisor < length; divisor++)
        if (length % divisor == 0)
            return divisor;
    return 1;
}

/* A long first pass is cut into slabs, which threads can share and which keep sums accurate, and
 * narrow rows are joined to fill vectors. Only the shape decides, so threads change no result. */
static void add_pass(reduction *r, pass whole) {
    enum { SLABS = 8, LARGE = 16384, LONG = 64 };
    size_t slabs = 1, joined = 1;
    if (r->pass_count == 0 && whole.outer < SLABS && whole.length >= LONG &&
        whole.length * whole.inner >= LARGE)
        slabs = find_divisor(whole.length, SLABS);
    if (r->pass_count == 0 && whole.inner > 1 && whole.inner < BLOCK / 2 &&
        whole.length / slabs >= LONG)
        joined = find_divisor(whole.length / slabs, cpu_divide_up(BLOCK, whole.inner));
    if (slabs * joined > 1) {
        r->passes[r->pass_count++] =
            (pass){whole.outer * slabs, whole.length / slabs / joined, whole.inner * joined};
        whole.length = slabs * joined;
    }
    r->passes[r->pass_count++] = whole;
}

ferry_status cpu_add_reduction(cpu_lowering *lowering, uint32_t axes, cpu_fold fold,
                               bool averages) {
    const ferry_operator *op = lowering->op;
    const ferry_tensor *input = cpu_input(lowering, 0);
    size_t folded = ferry_tensor_elements(input) / ferry_tensor_elements(cpu_output(lowering, 0));
    if (folded == 1)
        return cpu_add_alias(lowering, op->outputs[0], op->inputs[0]);
    reduction *r = cpu_allocate(lowering, sizeof *r);
    if (!r)
        return cpu_no_memory(lowering);
    *r = (reduction){.windows = lowering->context->kernels->f32.window,
                     .tiles = lowering->context->kernels->f32.tile,
                     .fold = fold,
                     .type = input->type,
                     .scale = averages ? (float)(1 / (double)folded) : 1,
                     .input = op->inputs[0],
                     .output = op->outputs[0]};
    pass next = {ferry_tensor_elements(input), 1, 1};
    for (int32_t axis = input->shape.rank - 1; axis >= 0; axis--) {
        size_t length = (size_t)input->shape.dims[axis];
        bool folds = axes >> axis & 1U;
        if (!folds && length > 1 && next.length > 1) {
            add_pass(r, next);
            next.length = 1;
        }
        next.outer /= length;
        *(folds ? &next.length : &next.inner) *= length;
    }
    if (next.length > 1)
        add_pass(r, next);
    ferry_step step = {.kernel = "reduce", .state = r, .run = run_reduction};
    for (int32_t i = 0; i < r->pass_count - 1; i++)
        step.scratch_bytes += result_floats(&r->passes[i]) * sizeof(float);
    return cpu_add_step(lowering, step);
}

ferry_status cpu_lower_reduce(cpu_lowering *lowering) {
    ferry_operator_type type = lowering->op->type;
    ferry_type elements = cpu_input(lowering, 0)->type;
    bool averages = type == FERRY_OP_MEAN;
    if (elements != FERRY_FLOAT32 && elements != FERRY_BOOL &&
        (elements != FERRY_INT32 || averages))
        return FERRY_OK;
    cpu_fold fold = CPU_FOLD_SUM;
    if (type == FERRY_OP_REDUCE_PROD)
        fold = CPU_FOLD_PRODUCT;
    else if (type == FERRY_OP_REDUCE_MAX || type == FERRY_OP_REDUCE_ANY)
        fold = CPU_FOLD_MAXIMUM;
    else if (type == FERRY_OP_REDUCE_MIN || type == FERRY_OP_REDUCE_ALL)
        fold = CPU_FOLD_MINIMUM;
    return cpu_add_reduction(lowering, lowering->op->geometry.axes, fold, averages);
}
