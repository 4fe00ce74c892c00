/* How a product keeps within the range of float16.
 *
 * Every scale is a power of two, so it rounds nothing. Each column of weights is divided by its
 * largest, and then each input channel by its largest, which the input takes on instead. The
 * weights are now at most 1, and an input's size is that of its largest product. A row of input, or
 * a band of an image, is brought below CPU_HALF_INPUT_LIMIT. No sum in float16 has more than
 * CPU_HALF_TERMS terms before it is added to a float32 total, so none can reach 65504. */
#ifndef FERRY_CPU_GEMM_SCALED_H
#define FERRY_CPU_GEMM_SCALED_H

#include "cpu/gemm/gemm.h"

enum { CPU_HALF_LANES = 8, CPU_HALF_TERMS = 64, CPU_HALF_INPUT_LIMIT = 512 };

void cpu_pack_scaled(const cpu_packing *packing, const float *from, size_t channels, float *packed);
void cpu_narrow_scaled(const cpu_scaled_lines *lines);

#endif
