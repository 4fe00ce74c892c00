/* The steps that come before a layer's own: preparing its input, and packing its filter. */
#include "cpu/quant/dynamic.h"
#include "cpu/quant/layer.h"

#include <stdio.h>
#include <string.h>

/* Works on `count` spans of `length` values. */
typedef struct preparation {
    const quant_dynamic_kernels *kernels;
    int32_t from, to, grids;
    size_t count, length, bytes;
    size_t copies, rows;
} preparation;

static void round_spans(void *user, size_t begin, size_t end, int32_t worker) {
    (void)worker;
    const cpu_job *job = user;
    const preparation *p = job->state;
    const float *from = ferry_call_data(job->call, p->from);
    int8_t *to = ferry_call_data(job->call, p->to);
    quant_grid *grids = ferry_call_data(job->call, p->grids);
    p->kernels->round_rows(to + begin * p->length, grids + begin, from + begin * p->length,
                           end - begin, p->length);
}

static inline void copy_element(char *to, const char *from, size_t bytes) {
    if (bytes == 1)
        memcpy(to, from, 1);
    else if (bytes == 2)
        memcpy(to, from, 2);
    else
        memcpy(to, from, 4);
}

/* Transposes spans that have `rows` rows, and repeats each value. */
static void rearrange_spans(void *user, size_t begin, size_t end, int32_t worker) {
    (void)worker;
    const cpu_job *job = user;
    preparation p = *(const preparation *)job->state;
    size_t columns = p.length / p.rows, span = p.length * p.bytes;
    const char *from = (const char *)ferry_call_data(job->call, p.from) + begin * span;
    char *to = (char *)ferry_call_data(job->call, p.to) + begin * span * p.copies;
    for (size_t i = begin; i < end; i++, from += span)
        for (size_t column = 0; column < columns; column++)
            for (size_t row = 0; row < p.rows; row++)
                for (size_t copy = 0; copy < p.copies; copy++, to += p.bytes)
                    copy_element(to, from + (row * columns + column) * p.bytes, p.bytes);
}

static ferry_status run_preparation(void *state, const ferry_call *call) {
    const preparation *p = state;
    if (p->grids >= 0)
        return quant_run(p, call, p->count, p->length / 2 + 1, round_spans);
    return quant_run(p, call, p->count, 2 * p->length * p->copies, rearrange_spans);
}

static ferry_status add_preparation(cpu_lowering *lowering, quant_layer *layer, preparation made,
                                    size_t elements, bool rounds) {
    ferry_partition *partition = lowering->partition;
    preparation *p = cpu_allocate(lowering, sizeof *p);
    if (!p)
        return cpu_no_memory(lowering);
    *p = made;
    p->kernels = lowering->context->kernels->quantized.dynamic;
    p->from = layer->input;
    p->count = elements / p->length;
    p->grids = FERRY_NO_TENSOR;
    FERRY_TRY(partition->add_temporary(partition, elements * p->bytes * p->copies, &p->to));
    if (rounds) {
        FERRY_TRY(partition->add_temporary(partition, p->count * sizeof(quant_grid), &p->grids));
        layer->grids = p->grids;
    }
    layer->input = p->to;
    return cpu_add_step(lowering,
                        (ferry_step){.kernel = rounds ? "quant_round_input" : "quant_arrange_input",
                                     .reads = &p->from,
                                     .read_count = 1,
                                     .writes = (int32_t[]){p->to, p->grids},
                                     .write_count = 2,
                                     .state = p,
                                     .run = run_preparation});
}

ferry_status quant_layer_prepare(cpu_lowering *lowering, quant_layer *layer, size_t copies) {
    const ferry_operator *op = layer->op;
    size_t elements = ferry_tensor_elements(cpu_tensor(lowering, layer->input));
    size_t depth = layer->input_channels, image = layer->down.input * layer->across.input * depth;
    bool dynamic = layer->kind == QUANT_DYNAMIC;
    if (op->params.adjoint_x) {
        size_t bytes = dynamic ? sizeof(float) : layer->from.bytes;
        preparation p = {.length = image, .bytes = bytes, .copies = 1, .rows = depth};
        FERRY_TRY(add_preparation(lowering, layer, p, elements, false));
    }
    if (dynamic) {
        preparation p = {
            .length = quant_rounds_by_pixel(layer) ? depth : image, .bytes = 1, .copies = 1};
        FERRY_TRY(add_preparation(lowering, layer, p, elements, true));
    }
    if (copies == 1)
        return FERRY_OK;
    layer->input_channels *= copies;
    preparation p = {.length = depth, .bytes = layer->from.bytes, .copies = copies, .rows = 1};
    return add_preparation(lowering, layer, p, elements, false);
}

typedef struct filling {
    quant_packing packing;
    quant_weights weights;
    const void *bias;
    int32_t sources[2], packed;
} filling;

static ferry_status fill_once(void *user, void *packed) {
    const filling *f = user;
    f->packing.fill(f->packing.user, &f->weights, f->bias, packed);
    return FERRY_OK;
}

static ferry_status fill_each_run(void *state, const ferry_call *call) {
    filling f = *(const filling *)state;
    f.weights.data = ferry_call_data(call, f.sources[0]);
    f.bias = ferry_call_data(call, f.sources[1]);
    return fill_once(&f, ferry_call_data(call, f.packed));
}

ferry_status quant_layer_pack(cpu_lowering *lowering, quant_layer *layer,
                              const quant_packing *packing) {
    ferry_partition *partition = lowering->partition;
    bool has_bias = layer->bias >= 0 && layer->kind != QUANT_DYNAMIC;
    filling made = {.packing = *packing,
                    .weights = layer->weights,
                    .bias = has_bias ? layer->bias_tensor->data : NULL,
                    .sources = {layer->filter, has_bias ? layer->bias : FERRY_NO_TENSOR}};
    made.weights.data = layer->filter_tensor->data;
    if (made.weights.data && (made.bias || !has_bias)) {
        char tag[640];
        snprintf(tag, sizeof tag, "%s %zx %zu %d %d %d %a %a %d", packing->name, packing->variant,
                 layer->across.taps, (int)lowering->context->features, (int)layer->op->type,
                 (int)layer->kind, (double)layer->from.scale, (double)layer->to.scale,
                 layer->from.zero);
        ferry_pack pack = {sizeof pack, tag, 2, made.sources, packing->bytes, fill_once, &made};
        pack.is_lasting = cpu_packs_last(lowering->context);
        return partition->add_packed(partition, &pack, &layer->packed);
    }
    filling *f = cpu_allocate(lowering, sizeof *f);
    if (!f)
        return cpu_no_memory(lowering);
    FERRY_TRY(partition->add_temporary(partition, packing->bytes, &layer->packed));
    *f = made;
    f->packed = layer->packed;
    return cpu_add_step(lowering, (ferry_step){.kernel = "quant_pack",
                                               .reads = f->sources,
                                               .read_count = 2,
                                               .writes = &f->packed,
                                               .write_count = 1,
                                               .state = f,
                                               .run = fill_each_run});
}

ferry_status quant_layer_add_step(cpu_lowering *lowering, const quant_layer *layer,
                                  ferry_step step) {
    int32_t reads[] = {layer->input, layer->packed, layer->addend, layer->grids,
                       layer->kind == QUANT_DYNAMIC ? layer->bias : FERRY_NO_TENSOR};
    step.reads = reads;
    step.read_count = sizeof reads / sizeof *reads;
    step.writes = &layer->output;
    step.write_count = 1;
    return cpu_add_step(lowering, step);
}
