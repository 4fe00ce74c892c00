/* Turns Ferry's nodes into the chip's programs. */
#ifndef PRETEND_NPU_COMPILER_H
#define PRETEND_NPU_COMPILER_H

#include "chip.h"

#include <ferry/backend.h>

/* Why the chip cannot run a node; NULL if it can. */
const char *compiler_refusal(const ferry_node *node, const ferry_tensor *const *tensors);
/* In multiplications. */
uint64_t compiler_work(const ferry_node *node, const ferry_tensor *const *tensors);
/* The program's ports are the partition's inputs, and then its outputs. Give it to host->release().
 * A layer whose working set passes `sram_bytes` fails, and is blamed. */
ferry_status compile(ferry_partition *partition, size_t sram_bytes, program **code, size_t *bytes);

#endif
