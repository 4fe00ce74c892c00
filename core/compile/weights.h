/* A session's own copy of the weights that it trains, with the optimizer's slots. Each stays where
 * the first plan that uses it puts it. */
#ifndef FERRY_COMPILE_WEIGHTS_H
#define FERRY_COMPILE_WEIGHTS_H

#include "plugin/backend_memory.h"

/* Part 0 is the weight's values, and the rest are slots. */
#define MOST_WEIGHT_PARTS 3

typedef struct weight {
    int32_t id;
    const ferry_tensor *declared; /* with the file's values */
    ferry_tensor tensor;          /* as it is held */
    backend *owner;               /* NULL until it is placed; builtin until a plan uses it */
    void *parts[MOST_WEIGHT_PARTS];
    void *sum; /* of the gradients of samples in turn, or of batches; NULL until a plan needs it */
    size_t part_bytes;
    bool committed; /* the plan that placed it was finished */
} weight;

typedef struct weight_set {
    weight *items;
    int32_t count, part_count;
    float slot_bound; /* no value in a first slot has a larger magnitude; infinite if unknown */
} weight_set;

int32_t optimizer_slot_count(const ferry_training *training);

/* Gives it the file's values, and slots of zeros. */
ferry_status weight_place(const weight_set *set, weight *self, backend *owner, ferry_layout layout,
                          ferry_error *error);
void weights_commit(weight_set *set);
/* Frees those that are not committed. */
void weights_roll_back(weight_set *set);
void weights_release(weight_set *set);

ferry_status weight_reserve_sum(weight *self, ferry_error *error);
/* Multiplies every sum by `factor`; 0 clears them, whatever they hold. */
ferry_status weights_scale_sums(const weight_set *set, float factor, ferry_error *error);
/* The sum of the squares of all the sums' values. */
ferry_status weights_square_sums(const weight_set *set, double *squares, ferry_error *error);

/* As a part, a weight's sum. */
#define WEIGHT_SUM (-1)

located weight_part(const weight *self, int32_t part);
/* The weight is placed, and the values are in the file's order. */
ferry_status weight_read(const weight *self, int32_t part, float *values, ferry_error *error);
ferry_status weight_write(const weight *self, int32_t part, const float *values,
                          ferry_error *error);

#endif
