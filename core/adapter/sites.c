#include "adapter/sites.h"

#include "adapter/attach.h"
#include "base/error.h"

#include <string.h>

bool is_entry(const ferry_model *model, int32_t subgraph) {
    for (int32_t i = 0; i < model->signature_count; i++)
        if (model->signatures[i]->subgraph == subgraph)
            return true;
    return subgraph == 0;
}

static bool ends_with(const char *text, const char *end) {
    size_t length = strlen(text), wanted = strlen(end);
    return length >= wanted && strcmp(text + length - wanted, end) == 0;
}

/* A depthwise or grouped filter is about as small as its adapter would be. */
static bool is_adaptable(const ferry_graph *graph, const ferry_operator *op,
                         const ferry_tensor *filter) {
    int32_t input = ferry_operator_input(op, op->type == FERRY_OP_TRANSPOSE_CONV ? 2 : 0);
    if (input == FERRY_NO_TENSOR || operator_refusal(op) || !ferry_tensor_elements(filter) ||
        ends_with(filter->name, DOWN_SUFFIX) || ends_with(filter->name, UP_SUFFIX))
        return false;
    const ferry_shape *shape = &graph->tensors[input]->shape;
    if (op->type == FERRY_OP_FULLY_CONNECTED)
        return filter->shape.rank == 2;
    return (op->type == FERRY_OP_CONV_2D || op->type == FERRY_OP_TRANSPOSE_CONV) &&
           filter->shape.rank == 4 && shape->rank == 4 && shape->dims[3] == filter->shape.dims[3];
}

const ferry_tensor **adaptable_filters(const ferry_graph *graph, pool *memory) {
    const ferry_tensor **stored = POOL_NEW(memory, const ferry_tensor *, graph->tensor_count);
    const ferry_tensor **filters = POOL_NEW(memory, const ferry_tensor *, graph->operator_count);
    if (!stored || !filters)
        return NULL;
    for (int32_t id = 0; id < graph->tensor_count; id++)
        stored[id] = graph->tensors[id]->data ? graph->tensors[id] : NULL;
    for (int32_t i = 0; i < graph->operator_count; i++) {
        const ferry_operator *op = graph->operators[i];
        bool unpacks = op->type == FERRY_OP_DEQUANTIZE || op->type == FERRY_OP_DENSIFY;
        int32_t read = ferry_operator_input(op, unpacks ? 0 : 1);
        if (op->output_count != 1 || read == FERRY_NO_TENSOR || !stored[read])
            continue;
        if (unpacks)
            stored[op->outputs[0]] = stored[read];
        else if (is_adaptable(graph, op, stored[read]))
            filters[i] = stored[read];
    }
    return filters;
}

static bool are_alike(const ferry_tensor *a, const ferry_tensor *b) {
    return a->type == b->type && ferry_shape_equal(&a->shape, &b->shape);
}

/* Some tools give each signature a copy of the weights. */
static int32_t site_of_copy(const site_list *sites, int32_t count, const ferry_tensor *filter) {
    for (int32_t i = 0; i < count; i++) {
        const ferry_tensor *known = sites->items[i].filter;
        if (are_alike(known, filter) &&
            memcmp(known->data, filter->data, ferry_tensor_bytes(filter)) == 0)
            return i;
    }
    return -1;
}

static int32_t site_at_address(const site_list *sites, const ferry_tensor *filter) {
    for (int32_t i = 0; i < sites->count; i++)
        if (sites->items[i].filter->data == filter->data &&
            are_alike(sites->items[i].filter, filter))
            return i;
    return -1;
}

int32_t site_of_filter(const site_list *sites, const ferry_tensor *filter) {
    int32_t site = filter ? site_at_address(sites, filter) : -1;
    return filter && site < 0 ? site_of_copy(sites, sites->count, filter) : site;
}

static ferry_status add_sites(const ferry_graph *graph, pool *memory, site_list *sites,
                              ferry_error *error) {
    const int32_t of_others = sites->count;
    const ferry_tensor **filters = adaptable_filters(graph, memory);
    if (!filters)
        return FAIL_NO_MEMORY(error);
    for (int32_t i = 0; i < graph->operator_count; i++) {
        if (!filters[i] || site_at_address(sites, filters[i]) >= 0 ||
            site_of_copy(sites, of_others, filters[i]) >= 0)
            continue;
        if (sites->count == MOST_SITES)
            return FAIL(error, FERRY_OVER_LIMIT,
                        "the model passes the limit of %d layers for adapters", MOST_SITES);
        const ferry_operator *op = graph->operators[i];
        adapter_site site = {filters[i], graph->tensors[op->outputs[0]]->name,
                             op->params.activation != FERRY_ACTIVATION_NONE};
        if (!LIST_PUSH(memory, *sites, site))
            return FAIL_NO_MEMORY(error);
    }
    return FERRY_OK;
}

ferry_status sites_find(const ferry_model *model, pool *memory, site_list *sites,
                        ferry_error *error) {
    *sites = (site_list){0};
    for (int32_t i = 0; i < model->graph_count; i++)
        if (is_entry(model, i))
            FERRY_TRY(add_sites(model->graphs[i], memory, sites, error));
    return sites_name(sites, memory) ? FERRY_OK : FAIL_NO_MEMORY(error);
}
