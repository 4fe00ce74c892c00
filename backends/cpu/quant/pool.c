/* Quantised pools, and reductions over neighbouring axes, which are pools with one window. */
#include "cpu/quant/quant.h"

enum { CHUNK = 256 };

typedef enum pool_kind { POOL_AVERAGE, POOL_SUM, POOL_MAX, POOL_MIN } pool_kind;

typedef struct pool {
    const quant_value_kernels *values;
    pool_kind kind;
    bool reduces_rows;
    quant_format from, to;
    int32_t input, output;
    size_t batch, channels;
    cpu_axis down, across;
} pool;

static bool is_sum(const pool *p) {
    return p->kind == POOL_AVERAGE || p->kind == POOL_SUM;
}

static cpu_range window_on(const cpu_axis *axis, size_t place) {
    size_t begin = place * axis->stride;
    return (cpu_range){cpu_max(begin, axis->before) - axis->before,
                       cpu_min(begin + axis->taps - axis->before, axis->input)};
}

static void extreme_of_words(const pool *p, const quant_window *w, int16_t *to) {
    int32_t sign = p->kind == POOL_MAX ? 1 : -1;
    for (size_t channel = 0; channel < w->channels; channel++) {
        int32_t best = INT32_MIN;
        for (size_t row = 0; row < w->rows; row++) {
            for (size_t column = 0; column < w->columns; column++) {
                const int8_t *pixel = w->first + row * w->row_stride + column * w->column_stride;
                int32_t value = sign * ((const int16_t *)pixel)[channel];
                best = value > best ? value : best;
            }
        }
        best *= sign;
        to[channel] = (int16_t)(best < p->to.low    ? p->to.low
                                : best > p->to.high ? p->to.high
                                                    : best);
    }
}

static float scale_of_sum(const pool *p, int32_t count) {
    return p->from.scale / p->to.scale / (p->kind == POOL_AVERAGE ? (float)count : 1);
}

static void sum_of_window(const pool *p, quant_window w, size_t channels, char *to) {
    _Alignas(64) int32_t sums[CHUNK];
    int32_t count = (int32_t)(w.rows * w.columns), start = -count * p->from.zero;
    for (size_t done = 0; done < channels; done += CHUNK, w.first += CHUNK * p->from.bytes) {
        w.channels = cpu_min(CHUNK, channels - done);
        p->values->sum_window(sums, &w, &p->from, start);
        p->values->scale_sums(to + done * p->to.bytes, sums, w.channels, scale_of_sum(p, count),
                              &p->to);
    }
}

static void pool_pixels(void *user, size_t begin, size_t end, int32_t worker) {
    (void)worker;
    const cpu_job *job = user;
    const pool *p = job->state;
    size_t pixel_bytes = p->channels * p->from.bytes, line_bytes = p->across.input * pixel_bytes;
    const int8_t *input = ferry_call_data(job->call, p->input);
    char *to = (char *)ferry_call_data(job->call, p->output) + begin * pixel_bytes;
    size_t x = begin % p->across.output, y = begin / p->across.output % p->down.output;
    size_t image = begin / p->across.output / p->down.output;
    for (size_t pixel = begin; pixel < end; pixel++, to += pixel_bytes) {
        cpu_range rows = window_on(&p->down, y), columns = window_on(&p->across, x);
        quant_window w = {input + (image * p->down.input + rows.begin) * line_bytes +
                              columns.begin * pixel_bytes,
                          rows.end - rows.begin,
                          columns.end - columns.begin,
                          p->channels,
                          line_bytes,
                          pixel_bytes};
        if (is_sum(p))
            sum_of_window(p, w, p->channels, to);
        else if (p->from.bytes == 1)
            p->values->max_window((int8_t *)to, &w, &p->to, p->kind == POOL_MIN ? -1 : 0);
        else
            extreme_of_words(p, &w, (int16_t *)to);
        x = x + 1 == p->across.output ? 0 : x + 1;
        y += x == 0;
        if (y == p->down.output)
            y = 0, image++;
    }
}

/* A reduction of the last axes, whose values lie side by side. */
static void reduce_rows(void *user, size_t begin, size_t end, int32_t worker) {
    (void)worker;
    const cpu_job *job = user;
    const pool *p = job->state;
    const int8_t *input = ferry_call_data(job->call, p->input);
    int8_t *output = ferry_call_data(job->call, p->output);
    size_t length = p->across.input;
    _Alignas(64) int32_t sums[CHUNK];
    for (size_t row = begin; row < end; row += CHUNK) {
        size_t rows = cpu_min(CHUNK, end - row);
        const int8_t *from = input + row * length;
        if (!is_sum(p)) {
            p->values->max_rows(output + row, from, rows, length, &p->to,
                                p->kind == POOL_MIN ? -1 : 0);
            continue;
        }
        p->values->sum_rows(sums, from, rows, length, &p->from, -(int32_t)length * p->from.zero);
        p->values->scale_sums(output + row, sums, rows, scale_of_sum(p, (int32_t)length), &p->to);
    }
}

static int64_t sum_of_row(const pool *p, const void *row) {
    enum { BYTES_AT_ONCE = 1 << 15, WORDS_AT_ONCE = 64 };
    const size_t length = p->across.input;
    int64_t total = -(int64_t)length * p->from.zero;
    size_t at = 0;
    for (; p->from.bytes == 1 && at < length; at += BYTES_AT_ONCE) {
        int32_t sum;
        p->values->sum_rows(&sum, (const int8_t *)row + at, 1, cpu_min(length - at, BYTES_AT_ONCE),
                            &p->from, 0);
        total += sum;
    }
    /* The compiler vectorises the fixed count. */
    for (; at + WORDS_AT_ONCE <= length; at += WORDS_AT_ONCE) {
        int32_t sum = 0;
        for (size_t i = 0; i < WORDS_AT_ONCE; i++)
            sum += ((const int16_t *)row + at)[i];
        total += sum;
    }
    for (; at < length; at++)
        total += ((const int16_t *)row)[at];
    return total;
}

/* The same for sums that int32 may not hold. */
static void sum_wide_rows(void *user, size_t begin, size_t end, int32_t worker) {
    (void)worker;
    const cpu_job *job = user;
    const pool *p = job->state;
    const char *input = ferry_call_data(job->call, p->input);
    char *output = ferry_call_data(job->call, p->output);
    const float scale = scale_of_sum(p, (int32_t)p->across.input);
    quant_format unscaled = p->to;
    unscaled.scale = 1;
    float steps[CHUNK];
    for (size_t row = begin; row < end; row += CHUNK) {
        const size_t rows = cpu_min(CHUNK, end - row);
        for (size_t i = 0; i < rows; i++)
            steps[i] =
                (float)sum_of_row(p, input + (row + i) * p->across.input * p->from.bytes) * scale;
        p->values->quantize(output + row * p->to.bytes, steps, rows, &unscaled);
    }
}

static size_t largest_window(const pool *p) {
    return cpu_min(p->down.taps, p->down.input) * cpu_min(p->across.taps, p->across.input);
}

static ferry_status run(void *state, const ferry_call *call) {
    const pool *p = state;
    const size_t row_cost = p->across.input / 4 + 16;
    if (p->reduces_rows && is_sum(p) && (p->from.bytes > 1 || p->across.input > UINT16_MAX))
        return quant_run(p, call, p->batch, row_cost, sum_wide_rows);
    if (p->reduces_rows && p->from.bytes == 1)
        return quant_run(p, call, p->batch, row_cost, reduce_rows);
    return quant_run(p, call, p->batch * p->down.output * p->across.output,
                     largest_window(p) * cpu_divide_up(p->channels, 16) + 32, pool_pixels);
}

static ferry_status add_pool(cpu_lowering *lowering, pool made) {
    if (!quant_format_of(cpu_input(lowering, 0), &made.from) ||
        !quant_format_of(cpu_output(lowering, 0), &made.to) || made.from.bytes != made.to.bytes ||
        !quant_limit(&made.to, lowering->op->params.activation))
        return FERRY_OK;
    bool sums = is_sum(&made);
    bool pools = lowering->op->type == FERRY_OP_AVERAGE_POOL_2D;
    if (((!sums || pools) && !quant_same_format(&made.from, &made.to)) ||
        (sums && !made.reduces_rows &&
         largest_window(&made) >= (size_t)1 << (31 - 8 * made.from.bytes)))
        return FERRY_OK;
    pool *p = cpu_allocate(lowering, sizeof *p);
    if (!p)
        return cpu_no_memory(lowering);
    *p = made;
    p->values = lowering->context->kernels->quantized.values;
    p->input = lowering->op->inputs[0];
    p->output = lowering->op->outputs[0];
    return cpu_add_step(lowering, (ferry_step){.kernel = "quant_pool", .state = p, .run = run});
}

ferry_status quant_lower_pool(cpu_lowering *lowering) {
    const ferry_operator *op = lowering->op;
    const ferry_tensor *const *tensors = lowering->partition->tensors;
    const int32_t *from = tensors[op->inputs[0]]->shape.dims,
                  *to = tensors[op->outputs[0]]->shape.dims;
    pool p = {.kind = op->type == FERRY_OP_MAX_POOL_2D ? POOL_MAX : POOL_AVERAGE,
              .batch = (size_t)from[0],
              .channels = (size_t)from[3],
              .down = {(size_t)from[1], (size_t)to[1], (size_t)op->params.filter_h,
                       (size_t)op->params.stride_h, 1, (size_t)op->geometry.before[1]},
              .across = {(size_t)from[2], (size_t)to[2], (size_t)op->params.filter_w,
                         (size_t)op->params.stride_w, 1, (size_t)op->geometry.before[2]}};
    return add_pool(lowering, p);
}

ferry_status quant_lower_reduce(cpu_lowering *lowering) {
    const ferry_operator *op = lowering->op;
    const ferry_shape *shape = &cpu_input(lowering, 0)->shape;
    /* The axes must be kept, reduced and kept, where any of those may be missing. */
    size_t lengths[3] = {1, 1, 1};
    int place = 2;
    for (int32_t axis = shape->rank - 1; axis >= 0; axis--) {
        if (shape->dims[axis] == 1)
            continue;
        place -= (int)(op->geometry.axes >> axis & 1) != place % 2;
        if (place < 0)
            return FERRY_OK;
        lengths[place] *= (size_t)shape->dims[axis];
    }
    pool p = {.kind = op->type == FERRY_OP_MEAN         ? POOL_AVERAGE
                      : op->type == FERRY_OP_SUM        ? POOL_SUM
                      : op->type == FERRY_OP_REDUCE_MAX ? POOL_MAX
                                                        : POOL_MIN,
              .reduces_rows = lengths[2] == 1,
              .batch = lengths[0],
              .channels = lengths[2],
              .down = {1, 1, 1, 1, 1, 0},
              .across = {lengths[1], 1, lengths[1], 1, 1, 0}};
    return add_pool(lowering, p);
}
