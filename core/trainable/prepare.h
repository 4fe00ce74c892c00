/* Turning an inference model into one whose chosen weights can be trained. */
#ifndef FERRY_TRAINABLE_PREPARE_H
#define FERRY_TRAINABLE_PREPARE_H

#include "adapter/attach.h"
#include "unroll/unroll.h"

/* The adapters that train; zeroed without any. */
typedef struct adapter_set {
    const ferry_model *base; /* the model that they are exported with */
    site_list sites;
    /* By site: its adapter as it starts, and that one's first constant in the trained subgraph. */
    adapter *items;
    int32_t *constants;
    double alpha;
} adapter_set;

/* An edited model that computes the same, a new head aside. Each weight is a float32 constant of
 * `subgraph` that operators read directly; each trained layer has a bias of its own; quantised
 * layers from the first trained one on are float. Operators keep their indices unless quantised
 * layers had to change. */
typedef struct trainable_model {
    ferry_model *model; /* the caller destroys it; it holds the list below */
    int32_t subgraph;
    int32_t weight_count;
    const int32_t *weights;  /* tensor ids */
    const char *frozen;      /* which weights "all" had to leave out, and why; or NULL */
    int32_t old_operators;   /* how many of the given ones come before a new head; or all */
    bool dropped_activation; /* to make a new head linear */
    adapter_set adapters;    /* their constants are the first weights, in the order of their ids */
    unrolling unrolled;      /* the operators that a session must unroll, and their weights */
} trainable_model;

/* Uses `trainable`, `classes`, `seed`, `loss` and the adapters' settings. Fails if they pick
 * nothing. */
ferry_status training_prepare(const ferry_model *model, int32_t subgraph,
                              const ferry_training *settings, trainable_model *result,
                              ferry_error *error);
/* The same with the meanings that the settings had when version 1 checkpoints were written. */
ferry_status training_prepare_as_version_1(const ferry_model *model, int32_t subgraph,
                                           const ferry_training *settings, trainable_model *result,
                                           ferry_error *error);

/* Whether only adapters train, and no range of integers depends on them. An export then keeps the
 * file's own operators, and gives the adapters to every signature. */
bool fits_base_model(const trainable_model *trainable);

/* The failure for a graph that uses resource variables. */
ferry_status training_refuse_variables(ferry_error *error);

#endif
