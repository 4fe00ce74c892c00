/* Packs a layer's filter: at once if it is a constant, and in every run if it is not. */
#include "cpu/conv/layer.h"

#include <sys/mman.h>

typedef struct packer {
    cpu_filter_form form;
    const ferry_host *host;
    int32_t source, target;
    const ferry_tensor *constant; /* whose data is good only while it is packed */
    const float *filter;
    float *packed;
} packer;

static void pack_units(void *user, size_t begin, size_t end, int32_t worker) {
    (void)worker;
    const packer *p = user;
    p->form.fill(p->form.user, p->filter, (cpu_range){begin, end}, p->packed);
}

static ferry_status fill(void *user, void *packed) {
    enum { WORTHWHILE_FLOATS = 16384 };
    packer *p = user;
    p->packed = packed;
    size_t grain = cpu_divide_up(WORTHWHILE_FLOATS, cpu_divide_up(p->form.floats, p->form.units));
    p->host->parallel_for(p->host, p->form.units, grain, pack_units, p);
    return FERRY_OK;
}

/* Page faults are most of the time that packing takes, and asking for the pages at once is cheaper
 * than touching each. An older kernel refuses, which does no harm. */
static void prepare_pages(char *memory, size_t bytes) {
    enum { PAGE = 4096, POPULATE_WRITE = 23 };
    size_t gap = -(uintptr_t)memory % PAGE;
    if (bytes >= gap + 4 * (size_t)PAGE)
        madvise(memory + gap, (bytes - gap) / PAGE * PAGE, POPULATE_WRITE);
}

static ferry_status fill_once(void *user, void *packed) {
    packer *p = user;
    p->filter = p->constant->data;
    prepare_pages(packed, p->form.floats * sizeof(float));
    return fill(user, packed);
}

static ferry_status run(void *state, const ferry_call *call) {
    packer *p = state;
    p->filter = ferry_call_data(call, p->source);
    return fill(p, ferry_call_data(call, p->target));
}

ferry_status cpu_layer_pack(cpu_lowering *lowering, cpu_layer *layer, const cpu_filter_form *form) {
    ferry_partition *partition = lowering->partition;
    packer made = {.form = *form,
                   .host = lowering->context->host,
                   .source = layer->filter,
                   .constant = partition->tensors[layer->filter]};
    size_t bytes = form->floats * sizeof(float);
    if (made.constant->data) {
        ferry_pack pack = {sizeof pack, form->tag, 1, &made.source, bytes, fill_once, &made};
        pack.is_lasting = cpu_packs_last(lowering->context);
        return partition->add_packed(partition, &pack, &layer->filter);
    }
    packer *p = cpu_allocate(lowering, sizeof *p);
    if (!p)
        return cpu_no_memory(lowering);
    *p = made;
    FERRY_TRY(partition->add_temporary(partition, bytes, &p->target));
    layer->filter = p->target;
    return cpu_add_step(lowering, (ferry_step){.kernel = "pack_filter",
                                               .reads = &p->source,
                                               .read_count = 1,
                                               .writes = &p->target,
                                               .write_count = 1,
                                               .state = p,
                                               .run = run});
}
