/* The losses and optimizers that the library knows, since 1.1. */
#ifndef FERRY_LOSSES_H
#define FERRY_LOSSES_H

#include "ferry/types.h"

#ifdef __cplusplus
extern "C" {
#endif

/* What a loss takes an output for. That settles its targets and its accuracy. */
typedef enum ferry_loss_kind {
    FERRY_FOR_VALUES = 1,
    FERRY_FOR_CLASSES = 2,     /* one of many, along the last axis: logits, or a softmax of them */
    FERRY_FOR_YES_OR_NO = 3,   /* at each unit: logits, or a sigmoid of them */
    FERRY_FOR_DERIVATIVES = 4, /* anything: the app gives the derivative of a loss of its own */
} ferry_loss_kind;

typedef struct ferry_loss_info {
    size_t size;
    const char *name; /* such as "cce" */
    ferry_loss_kind kind;
} ferry_loss_info;

typedef struct ferry_optimizer_info {
    size_t size;
    const char *name, *title; /* such as "adam", and "Adam" in a sentence */
    float learning_rate;      /* by default */
    bool has_momentum;
} ferry_optimizer_info;

/* NULL for one that is unknown. Both are numbered from 1 without gaps, so they can be listed. */
FERRY_API const ferry_loss_info *ferry_loss_describe(ferry_loss loss);
FERRY_API const ferry_optimizer_info *ferry_optimizer_describe(ferry_optimizer optimizer);

#ifdef __cplusplus
}
#endif

#endif
