/* The frame of a backward kernel for an operator too rare to tune. It runs on one thread, sees the
 * operator's tensors by position, and only ever adds to the targets. */
#ifndef FERRY_TRAIN_BACKWARD_PLAIN_H
#define FERRY_TRAIN_BACKWARD_PLAIN_H

#include "train/base/train.h"

enum { TRAIN_PLAIN_INPUTS = 5, TRAIN_PLAIN_OUTPUTS = 2 };

typedef struct train_value {
    ferry_shape shape;
    ferry_type type;
    size_t count;     /* as train_elements() */
    const void *data; /* NULL unless the kernel's rule keeps it */
    float *target;    /* of an input; NULL if it is not wanted */
} train_value;

typedef struct train_plain {
    const ferry_operator *op;
    train_value inputs[TRAIN_PLAIN_INPUTS], outputs[TRAIN_PLAIN_OUTPUTS];
    const float *derivative;
    void *scratch;
    const ferry_cancel_flag *cancel;
} train_plain;

typedef void train_plain_kernel(const train_plain *at);

ferry_status train_add_plain(const train_node *node, const char *name, train_plain_kernel *kernel,
                             size_t scratch_bytes);

static inline bool train_goes_on(const train_plain *at) {
    return !ferry_cancel_flag_is_set(at->cancel);
}

static inline int64_t train_integer_at(ferry_type type, const void *values, size_t position) {
    if (type == FERRY_INT64)
        return ((const int64_t *)values)[position];
    return type == FERRY_INT16 ? ((const int16_t *)values)[position]
                               : ((const int32_t *)values)[position];
}

#endif
