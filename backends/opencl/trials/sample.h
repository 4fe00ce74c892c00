/* Made-up values for the tensors of one step, in host memory. */
#ifndef FERRY_OPENCL_TRIALS_SAMPLE_H
#define FERRY_OPENCL_TRIALS_SAMPLE_H

#include "opencl/steps/step.h"

/* The three arrays are as `plain` describes them. */
typedef struct sampled {
    int32_t id;
    ferry_tensor stored; /* as the device holds it; a constant's data is `given` */
    ferry_tensor plain;  /* row-major, and float32 in place of float16 */
    void *given;         /* before the step; NULL if the step computes all of it */
    void *expected;      /* after it, by the reference */
    void *found;         /* after it, on the device; NULL unless a launch writes it */
} sampled;

/* Some operators refuse some values, so these are tried in turn. */
typedef enum value_range { ANY_VALUES, POSITIVE_VALUES, ZERO_INTEGERS, VALUE_RANGES } value_range;

typedef struct sample {
    const draft *step;
    const ferry_host *host;
    void *blocks; /* what sample_allocate() gave */
    uint32_t random;
    int32_t count;
    sampled *tensors;
    size_t rows, stretch; /* see is_known_row(); 0 if the reference computes every row */
} sample;

/* Makes room for the values, once the members up to `random` are set. */
ferry_status sample_open(sample *self);
void sample_close(sample *self);
/* Zeroed, and freed with the sample. On failure it records the cause and returns NULL. */
void *sample_allocate(sample *self, size_t bytes);
void sample_fill(sample *self, value_range range);
/* NULL if it is none of the step's. */
sampled *sample_find(const sample *self, int32_t id);
const ferry_node *sample_node(const sample *self, int32_t index);
/* Of magnitude 0.25 to 1, with either sign. */
float sample_number(sample *self);

/* Between the two forms. */
void sampled_store(const sampled *self, const void *plain, void *stored);
void sampled_load(const sampled *self, const void *stored, void *plain);
/* An element of a plain array, as it is stored. */
double sampled_value(const sampled *self, const void *plain, size_t index);

#endif
