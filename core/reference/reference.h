/* A plain kernel for every operator with a shape rule, in every type that the rule accepts. They
 * define the right answer: for folding, for conformance, and for operators too rare to tune. */
#ifndef FERRY_REFERENCE_REFERENCE_H
#define FERRY_REFERENCE_REFERENCE_H

#include "ferry/operators.h"

/* All take operands that passed operator_infer(), with its geometry in `op`. */
size_t reference_scratch_bytes(const ferry_operands *operands);
/* Roughly how many elements and terms of sums the kernel visits. */
double reference_work(const ferry_operands *operands);
/* Allocates nothing. Tensors may be empty. Fails only on data, such as an index out of range. Once
 * the operands are cancelled it returns FERRY_OK with the outputs undone. */
ferry_status reference_run(const ferry_operands *operands, ferry_error *error);
/* The same for any operator. A stateful one is given its random_stream or hash_table. Of those that
 * end a stage, HASHTABLE_IMPORT allocates, UNIQUE shortens its first output, and the strings of
 * SKIP_GRAM lie in its scratch memory. */
ferry_status reference_run_with(const ferry_operands *operands, void *state, ferry_error *error);

#endif
