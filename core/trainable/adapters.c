/* Training adapters in place of the layers that were picked. */
#include "base/random.h"
#include "graph/operator_table.h"
#include "trainable/preparation.h"

#include <fnmatch.h>
#include <math.h>
#include <string.h>

enum { MOST_RANK = 1024 };

ferry_status find_adapter_sites(preparation *p, const ferry_training *settings) {
    adapter_set *set = &p->adapters;
    set->alpha = settings->lora_alpha != 0 ? settings->lora_alpha : 2.0 * settings->lora_rank;
    if (settings->lora_rank < 1 || settings->lora_rank > MOST_RANK)
        return FAIL(p->error, FERRY_BAD_ARGUMENT, "adapters need a rank from 1 to %d, not %d",
                    MOST_RANK, settings->lora_rank);
    if (!(set->alpha > 1e-30 && set->alpha < 1e30))
        return FAIL(p->error, FERRY_BAD_ARGUMENT, "the adapters' alpha must be a number above 0");
    pool *memory = &p->builder->model->memory;
    set->base = p->builder->model->parent;
    while (set->base->stands_for_parent)
        set->base = set->base->parent;
    FERRY_TRY(sites_find(set->base, memory, &set->sites, p->error));
    const ferry_tensor **filters = adaptable_filters(p->graph, memory);
    set->items = BUILDER_NEW(p->builder, adapter, set->sites.count);
    set->constants = BUILDER_NEW(p->builder, int32_t, set->sites.count);
    if (!filters || !set->items || !set->constants)
        return FAIL_NO_MEMORY(p->error);
    for (int32_t i = 0; i < p->graph->operator_count; i++) {
        int32_t site = p->operators[i].is_layer ? site_of_filter(&set->sites, filters[i]) : -1;
        p->operators[i].adapter = site < 0 ? NULL : &set->items[site];
        if (site >= 0)
            set->items[site].site = &set->sites.items[site];
    }
    return FERRY_OK;
}

static void pick_site(preparation *p, int32_t index) {
    p->tensors[input_source(p, p->graph->operators[index], 1)].is_picked = true;
}

ferry_status pick_all_sites(preparation *p) {
    const int32_t *barriers = find_barriers(p, 0);
    /* As in PEFT, a language model's output layer is left out. */
    int32_t last = p->last_layer - p->builder->model->parent->stands_for_parent;
    for (int32_t i = 0; barriers && i <= last; i++)
        if (p->operators[i].adapter && barriers[i] == NO_BARRIER)
            pick_site(p, i);
    return p->error->status;
}

/* Converters give a filter the name of whichever layer they first met with its shape, so that name
 * counts only for a layer without a better one. */
static bool is_called(const adapter_site *site, const char *pattern) {
    const char *other = strchr(site->name, '.') ? "" : site->filter->name;
    return fnmatch(pattern, site->name, 0) == 0 || strstr(site->name, pattern) ||
           fnmatch(pattern, other, 0) == 0 || strstr(other, pattern);
}

ferry_status pick_sites_by_name(preparation *p, const char *pattern) {
    const adapter *last = NULL;
    bool has_match = false;
    for (int32_t i = 0; i <= p->last_layer; i++) {
        const adapter *each = p->operators[i].adapter;
        last = each ? each : last;
        if (each && is_called(each->site, pattern)) {
            pick_site(p, i);
            has_match = true;
        }
    }
    if (has_match || !last)
        return FERRY_OK;
    return FAIL(p->error, FERRY_BAD_ARGUMENT,
                "trainable: \"%.200s\" matches no layer that can take an adapter; the last one is "
                "\"%.200s\"",
                pattern, last->site->name);
}

/* As in PEFT, A is uniform within one over the root of its inputs, and B is zero. */
static void start_adapter(preparation *p, adapter *self, int32_t rank, uint64_t *seed) {
    self->rank = rank;
    self->scale = (float)(p->adapters.alpha / rank);
    const ferry_shape down_shape = adapter_down_shape(self), up_shape = adapter_up_shape(self);
    if (shape_check(&down_shape, p->error) != FERRY_OK ||
        shape_check(&up_shape, p->error) != FERRY_OK)
        return;
    size_t count = ferry_shape_elements(&down_shape);
    float *down = BUILDER_NEW(p->builder, float, count);
    float limit = sqrtf((float)rank / (float)count);
    for (size_t i = 0; down && i < count; i++)
        down[i] = limit * next_uniform(seed);
    self->down = down;
    self->up = BUILDER_NEW(p->builder, float, ferry_shape_elements(&up_shape));
    int32_t first = adapter_add_constants(p->builder, self);
    p->adapters.constants[self - p->adapters.items] = first;
    add_weight(p, first);
    add_weight(p, first + 1);
}

ferry_status start_adapters(preparation *p, const ferry_training *settings) {
    const int32_t head = settings->classes ? p->last_layer : -1;
    uint64_t seed = ~settings->seed; /* apart from a new head's numbers */
    if (head >= 0)
        p->operators[head].adapter = NULL;
    for (int32_t i = 0; i <= p->last_layer && builder_ok(p->builder); i++) {
        adapter *each = p->operators[i].adapter;
        if (each && !each->rank && p->tensors[input_source(p, p->graph->operators[i], 1)].is_picked)
            start_adapter(p, each, settings->lora_rank, &seed);
    }
    for (int32_t i = 0; i <= p->last_layer; i++) {
        operator_note *note = &p->operators[i];
        if (!note->is_layer || i == head)
            continue;
        p->tensors[input_source(p, p->graph->operators[i], 1)].is_picked = false;
        note->trains_bias = false;
        note->adapter = note->adapter && note->adapter->rank ? note->adapter : NULL;
    }
    if (builder_ok(p->builder) && !p->weights.count)
        return FAIL(p->error, FERRY_BAD_ARGUMENT,
                    "no layer is left for an adapter: one needs a fully connected layer, or a "
                    "convolution that is not depthwise or grouped");
    return p->error->status;
}
