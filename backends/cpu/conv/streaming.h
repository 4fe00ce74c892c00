/* Layers whose tensors overflow the cache fetch the lines of the next band during this one's. */
#ifndef FERRY_CPU_CONV_STREAMING_H
#define FERRY_CPU_CONV_STREAMING_H

#include "cpu/conv/layer.h"

/* What a layer reads and writes, its weights aside. */
double cpu_layer_traffic(const cpu_layer *layer);

/* The prefetch rate of a cpu_lookahead for a step that moves so many floats, or 0 if it needs none.
 */
size_t cpu_streaming_rate(const cpu_context *context, double floats, double weights,
                          double multiplications);

/* Lists some lines of the result, counted through the batch, with the addend's. If `input`, also
 * the input's lines that none before them reads. Lines past the end are left out. */
void cpu_layer_expect(const cpu_layer *layer, const ferry_call *call, cpu_range lines, bool input,
                      cpu_lookahead *lookahead);

#endif
