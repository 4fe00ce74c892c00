/* The tables of losses and optimizers. */
#ifndef FERRY_GRAPH_LOSSES_H
#define FERRY_GRAPH_LOSSES_H

#include "ferry/backend.h"
#include "ferry/losses.h"
#include "ferry/train.h"

/* Adding less than this to a finite float cannot overflow, being under half its last place. */
#define SAFE_CHANGE 1e31

typedef struct optimizer_rule {
    ferry_optimizer_info info;
    int32_t slot_count;          /* without the one that a momentum adds */
    int32_t squares_slot;        /* the one, from 1, that cannot be negative; or 0 */
    bool sums_gradients;         /* its first slot holds gradients, and not changes to the weight */
    float epsilon, weight_decay; /* by default */
    /* Completes the update for a step, from 1, which starts with the settings as they are. */
    void (*complete)(ferry_update *update, double step);
} optimizer_rule;

/* NULL for one that is unknown. */
const optimizer_rule *optimizer_rule_of(ferry_optimizer optimizer);
/* 0 for one that is unknown. */
ferry_loss_kind loss_kind(ferry_loss loss);

static inline bool is_cross_entropy(ferry_loss loss) {
    return loss_kind(loss) == FERRY_FOR_CLASSES || loss_kind(loss) == FERRY_FOR_YES_OR_NO;
}

#endif
