/* The tables of losses and optimizers. */
#ifndef FERRY_GRAPH_LOSSES_H
#define FERRY_GRAPH_LOSSES_H

#include "ferry/losses.h"
#include "ferry/train.h"

/* Adding less than this to a finite float cannot overflow, being under half its last place. */
#define SAFE_CHANGE 1e31

typedef struct optimizer_rule {
    ferry_optimizer_info info;
    int32_t slot_count;   /* without the one that a momentum adds */
    int32_t squares_slot; /* the one, from 1, that cannot be negative; or 0 */
    bool sums_gradients;  /* its first slot holds gradients, and not changes to the weight */
    /* What multiplies the learning rate at a step, from 1; NULL for nothing. */
    double (*rate_factor)(const ferry_training *training, double step);
    /* The largest gradient whose update is sure to be finite. */
    double (*gradient_limit)(const ferry_training *training, double rate);
} optimizer_rule;

/* NULL for one that is unknown. */
const optimizer_rule *optimizer_rule_of(ferry_optimizer optimizer);
/* 0 for one that is unknown. */
ferry_loss_kind loss_kind(ferry_loss loss);

#endif
