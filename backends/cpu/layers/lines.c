/* Operators that go along the middle axis of [outer, length, inner], one line at a time: ARG_MAX,
 * ARG_MIN, TOPK_V2 and CUMSUM. */
#include "cpu/layers/tile.h"
#include "cpu/quant/values.h"

#include <math.h>

typedef struct lines {
    const cpu_tile_kernels *kernels;
    const quant_value_kernels *bytes;
    const ferry_operator *op;
    ferry_range_task *task;
    ferry_type type, result_type;
    size_t count, length, inner, kept;
} lines;

static size_t line_start(const lines *l, size_t line) {
    return l->inner == 1 ? line * l->length
                         : line / l->inner * l->length * l->inner + line % l->inner;
}

#define DEFINE_SEARCH(element)                                                                     \
    static size_t search_##element(const lines *l, const element *values) {                        \
        const float sign = l->op->type == FERRY_OP_ARG_MAX ? 1 : -1;                               \
        size_t found = 0;                                                                          \
        float best = (float)values[0] * sign;                                                      \
        for (size_t i = 0; i < l->length; i++) {                                                   \
            float value = (float)values[i * l->inner] * sign;                                      \
            if (isnan((float)values[i * l->inner]))                                                \
                return i;                                                                          \
            found = value > best ? i : found;                                                      \
            best = value > best ? value : best;                                                    \
        }                                                                                          \
        return found;                                                                              \
    }
DEFINE_SEARCH(float)
DEFINE_SEARCH(int8_t)
DEFINE_SEARCH(uint8_t)

static size_t search(const lines *l, const void *input, size_t start) {
    if (l->type == FERRY_INT8)
        return search_int8_t(l, (const int8_t *)input + start);
    if (l->type == FERRY_UINT8)
        return search_uint8_t(l, (const uint8_t *)input + start);
    if (l->inner == 1 && l->length >= CPU_SHORTEST_SEARCH && l->length <= CPU_LONGEST_SEARCH)
        return l->kernels->find_largest((const float *)input + start, l->length,
                                        l->op->type == FERRY_OP_ARG_MAX ? 1 : -1);
    return search_float(l, (const float *)input + start);
}

static void find_extremes(void *user, size_t begin, size_t end, int32_t worker) {
    (void)worker;
    const cpu_job *job = user;
    const lines *l = job->state;
    const void *input = ferry_call_data(job->call, l->op->inputs[0]);
    void *output = ferry_call_data(job->call, l->op->outputs[0]);
    for (size_t line = begin; line < end; line++) {
        size_t found = search(l, input, line_start(l, line));
        if (l->result_type == FERRY_INT64)
            ((int64_t *)output)[line] = (int64_t)found;
        else
            ((int32_t *)output)[line] = (int32_t)found;
    }
}

/* A NaN is above every number. */
static bool is_above(float a, float b) {
    return !(a <= b) && !isnan(b);
}

/* Of equal values the earlier wins. */
static bool ranks_below(const float *values, int32_t a, int32_t b) {
    return a > b ? !is_above(values[a], values[b]) : is_above(values[b], values[a]);
}

/* Restores a heap whose top ranks lowest. */
static void sift_down(const float *values, int32_t *heap, size_t count, size_t parent) {
    int32_t sinking = heap[parent];
    for (size_t child = 2 * parent + 1; child < count; parent = child, child = 2 * child + 1) {
        child += child + 1 < count && ranks_below(values, heap[child + 1], heap[child]);
        if (!ranks_below(values, heap[child], sinking))
            break;
        heap[parent] = heap[child];
    }
    heap[parent] = sinking;
}

/* Bytes are ranked as floats, in the worker's scratch. */
static const float *line_as_floats(const cpu_job *job, size_t line, int32_t worker) {
    const lines *l = job->state;
    const void *input = ferry_call_data(job->call, l->op->inputs[0]);
    if (l->type == FERRY_FLOAT32)
        return (const float *)input + line * l->length;
    float *values = cpu_worker_scratch(job->call, l->length, worker);
    quant_format format = {.scale = 1, .flip = l->type == FERRY_UINT8 ? INT8_MIN : 0, .bytes = 1};
    l->bytes->dequantize(values, (const int8_t *)input + line * l->length, l->length, &format);
    return values;
}

static void find_top(void *user, size_t begin, size_t end, int32_t worker) {
    const cpu_job *job = user;
    const lines *l = job->state;
    const size_t kept = l->kept, length = l->length;
    const uint8_t *input = ferry_call_data(job->call, l->op->inputs[0]);
    void *top = ferry_call_data(job->call, l->op->outputs[0]);
    for (size_t line = begin; line < end; line++) {
        const float *values = line_as_floats(job, line, worker);
        int32_t *heap = (int32_t *)ferry_call_data(job->call, l->op->outputs[1]) + line * kept;
        for (size_t i = kept; i-- > 0;) {
            heap[i] = (int32_t)i;
            sift_down(values, heap, kept, i);
        }
        float lowest = values[heap[0]];
        for (size_t i = kept; i < length; i++) {
            if (__builtin_expect(is_above(values[i], lowest), 0)) {
                heap[0] = (int32_t)i;
                sift_down(values, heap, kept, 0);
                lowest = values[heap[0]];
            }
        }
        for (size_t left = kept; left-- > 0;) {
            int32_t index = heap[0];
            heap[0] = heap[left];
            sift_down(values, heap, left, 0);
            heap[left] = index;
            if (l->type == FERRY_FLOAT32)
                ((float *)top)[line * kept + left] = values[index];
            else
                ((uint8_t *)top)[line * kept + left] = input[line * length + (size_t)index];
        }
    }
}

static void add_up(void *user, size_t begin, size_t end, int32_t worker) {
    (void)worker;
    const cpu_job *job = user;
    const lines *l = job->state;
    const float *input = ferry_call_data(job->call, l->op->inputs[0]);
    float *output = ferry_call_data(job->call, l->op->outputs[0]);
    const bool reverse = l->op->params.reverse, exclusive = l->op->params.exclusive;
    const size_t step = reverse ? 0 - l->inner : l->inner;
    for (size_t line = begin; line < end; line++) {
        size_t at = line_start(l, line) + (reverse ? (l->length - 1) * l->inner : 0);
        double total = 0;
        for (size_t left = l->length; left > 0; left--, at += step) {
            double before = total;
            total += input[at];
            output[at] = (float)(exclusive ? before : total);
        }
    }
}

static ferry_status run_lines(void *state, const ferry_call *call) {
    const lines *l = state;
    return cpu_run_job(l, call, l->count, l->length * 4, l->task);
}

ferry_status cpu_lower_lines(cpu_lowering *lowering) {
    const ferry_operator *op = lowering->op;
    const ferry_tensor *input = cpu_input(lowering, 0), *output = cpu_output(lowering, 0);
    bool searches = op->type == FERRY_OP_ARG_MAX || op->type == FERRY_OP_ARG_MIN;
    bool ranks = op->type == FERRY_OP_TOPK_V2;
    if (input->type != FERRY_FLOAT32 &&
        !((searches || ranks) && (input->type == FERRY_INT8 || input->type == FERRY_UINT8)))
        return FERRY_OK;
    lines *l = cpu_allocate(lowering, sizeof *l);
    if (!l)
        return cpu_no_memory(lowering);
    size_t length = (size_t)input->shape.dims[op->geometry.axis];
    *l = (lines){.kernels = lowering->context->kernels->f32.tile,
                 .bytes = lowering->context->kernels->quantized.values,
                 .op = op,
                 .task = searches ? find_extremes
                         : ranks  ? find_top
                                  : add_up,
                 .type = input->type,
                 .result_type = output->type,
                 .count = ferry_tensor_elements(input) / length,
                 .length = length,
                 .inner =
                     cpu_axes_elements(&input->shape, op->geometry.axis + 1, input->shape.rank)};
    l->kept = ferry_tensor_elements(output) / l->count;
    const char *kernel = searches ? "arg_extreme" : ranks ? "top_k" : "cumsum";
    size_t floats = ranks && l->type != FERRY_FLOAT32 ? length : 0;
    return cpu_add_step(lowering, (ferry_step){.kernel = kernel,
                                               .scratch_bytes = cpu_scratch_bytes(lowering, floats),
                                               .state = l,
                                               .run = run_lines});
}
