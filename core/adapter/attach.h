/* Writing adapters into a model, as ordinary operators. */
#ifndef FERRY_ADAPTER_ATTACH_H
#define FERRY_ADAPTER_ATTACH_H

#include "adapter/sites.h"
#include "builder/builder.h"

#define DOWN_SUFFIX ".lora_A.weight"
#define UP_SUFFIX ".lora_B.weight"

/* A, which goes down to the rank, is laid out like the site's filter, and B like a 1x1 filter. */
typedef struct adapter {
    const adapter_site *site;
    int32_t rank; /* 0 for a site without an adapter */
    float scale;
    const float *down, *up;
} adapter;

ferry_shape adapter_down_shape(const adapter *self);
ferry_shape adapter_up_shape(const adapter *self);

/* Adds the two constants to the current graph, with consecutive ids, and returns the first. They
 * keep the adapter's values. */
int32_t adapter_add_constants(ferry_builder *builder, const adapter *self);
/* Appends an adapter to the float layer that is the graph's last operator. */
void adapter_attach(ferry_builder *builder, int32_t constants, float scale);

/* Gives each signature of an edited model the adapters, of which there is one for each site. Their
 * values are copied. An error is left in the builder. */
void adapters_attach_all(ferry_builder *builder, const site_list *sites, const adapter *adapters);

#endif
