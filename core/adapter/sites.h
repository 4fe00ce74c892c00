/* The layers of a model that can take an adapter. Those that share a filter, in one signature or in
 * several, are one site. */
#ifndef FERRY_ADAPTER_SITES_H
#define FERRY_ADAPTER_SITES_H

#include "graph/model.h"

enum { MOST_SITES = 8192 };

typedef struct adapter_site {
    const ferry_tensor *filter; /* as it is stored */
    const char *output_name;    /* of its first layer */
    bool has_activation;        /* likewise */
    bool is_module;             /* its filter is known to be the weights of a module of PyTorch */
    /* PyTorch's name for the module, as in "model.layers.0.mlp.up_proj", with ".folded" unless it
     * `is_module`; or else "layer_N". */
    const char *name;
    const char *pattern; /* the same with '*' for each part that the file does not tell */
} adapter_site;

typedef LIST(adapter_site) site_list;

/* Whether a session can start at the subgraph. Adapters stay out of loops and branches. */
bool is_entry(const ferry_model *model, int32_t subgraph);
/* By operator: its stored filter if it can take an adapter, or NULL. NULL without memory. */
const ferry_tensor **adaptable_filters(const ferry_graph *graph, pool *memory);

ferry_status sites_find(const ferry_model *model, pool *memory, site_list *sites,
                        ferry_error *error);
/* -1 if the filter, which may be NULL, is that of none. */
int32_t site_of_filter(const site_list *sites, const ferry_tensor *filter);

/* Sets `is_module`, `name` and `pattern`. False without memory. */
bool sites_name(site_list *sites, pool *memory);
/* Finds the site that PEFT calls `module`. */
ferry_status site_of_module(const site_list *sites, const char *module, int32_t *site,
                            ferry_error *error);

#endif
