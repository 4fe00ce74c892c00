/* One operator computed in host memory by its reference kernel, or by its custom definition. */
#ifndef FERRY_BUILTIN_PLAIN_OPERATOR_H
#define FERRY_BUILTIN_PLAIN_OPERATOR_H

#include "base/memory.h"
#include "ferry/backend.h"

/* Fill `input_data`, `output_data` and `operands.scratch` before a call needs them. */
typedef struct plain_operator {
    ferry_operands operands;
    ferry_operator *op;
    const ferry_custom_operator *custom; /* NULL unless it is a custom operator */
    void *state;                         /* of a stateful operator */
    void **input_data, **output_data;
    size_t scratch_bytes; /* set by plain_operator_infer() */
} plain_operator;

/* Takes constant inputs' data from `tensors`, which are by id. NULL without memory. */
plain_operator *plain_operator_create(pool *memory, ferry_operator *op,
                                      const ferry_custom_operator *custom,
                                      ferry_tensor *const *tensors);
/* Sets the outputs' shapes and the operator's geometry. */
ferry_status plain_operator_infer(plain_operator *self, ferry_error *error);
ferry_status plain_operator_run(const plain_operator *self, ferry_error *error);
/* Roughly how many elements a run visits; 0 if it only renames or measures. Not for custom ones. */
double plain_operator_work(const plain_operator *self);
/* A step's `run` whose state is a plain_operator. */
ferry_status plain_operator_step(void *state, const ferry_call *call);

#endif
