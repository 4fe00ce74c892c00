/* The `stage` kernel of product.h. The including file defines DEPTH, stage_vector() and
 * stage_padding(), as product_kernels.h describes. */
#ifndef FERRY_CPU_QUANT_STAGE_KERNEL_H
#define FERRY_CPU_QUANT_STAGE_KERNEL_H

#include "cpu/quant/product.h"
#include "cpu/quant/simd/integer.h"

#define VALUE_BYTES (4 / DEPTH)
#define STEP_VALUES ((size_t)VEC_LANES * DEPTH)

SIMD_INLINE int8_t *stage_run_of(int8_t *staged, ivec padding, size_t count) {
    for (size_t i = 0; i < count; i += STEP_VALUES)
        bytes_store(staged + i * VALUE_BYTES, padding, VEC_BYTES);
    return staged + count * VALUE_BYTES;
}

static void stage(int8_t *staged, const int8_t *from, const quant_row *row) {
    ivec padding = stage_padding(row->padding);
    size_t count = row->count;
    int32_t flip = row->flip;
    staged = stage_run_of(staged, padding, row->before);
    if (count >= STEP_VALUES) {
        size_t last = count - STEP_VALUES;
        for (size_t i = 0; i < last; i += STEP_VALUES)
            bytes_store(staged + i * VALUE_BYTES, stage_vector(from + i, flip), VEC_BYTES);
        bytes_store(staged + last * VALUE_BYTES, stage_vector(from + last, flip), VEC_BYTES);
    } else if (count) {
        ivec few = bytes_load(from, count);
        bytes_store(staged, stage_vector((const int8_t *)&few, flip), VEC_BYTES);
    }
    stage_run_of(staged + count * VALUE_BYTES, padding, row->after);
}

#endif
