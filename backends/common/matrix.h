/* Where a product reads a float matrix, and where it stores one. Distances are in floats. */
#ifndef FERRY_COMMON_MATRIX_H
#define FERRY_COMMON_MATRIX_H

#include "common/lookahead.h"
#include "common/sizes.h"

typedef struct cpu_matrix {
    const float *data;
    size_t row_step, column_step;
} cpu_matrix;

/* data = clamp(product + bias + addend). The addend may be `data` itself. */
typedef struct cpu_sink {
    float *data;
    size_t row_step, columns;
    const float *bias, *addend; /* either may be NULL */
    size_t addend_step, addend_columns;
    float low, high;
    cpu_lookahead *lookahead; /* if not NULL, it is fetched rather than the next panel */
} cpu_sink;

static inline cpu_sink cpu_sink_rows(float *data, size_t row_step, size_t columns) {
    return (cpu_sink){.data = data,
                      .row_step = row_step,
                      .columns = columns,
                      .low = -__builtin_inff(),
                      .high = __builtin_inff()};
}

/* The part of a sink that starts at a row and a column. */
static inline cpu_sink cpu_sink_part(const cpu_sink *whole, size_t row, size_t column,
                                     size_t columns) {
    cpu_sink part = *whole;
    part.data += row * part.row_step + column;
    part.columns = columns;
    part.bias = part.bias ? part.bias + column : NULL;
    if (part.addend && column < part.addend_columns) {
        part.addend += row * part.addend_step + column;
        part.addend_columns = cpu_min(part.addend_columns - column, columns);
    } else {
        part.addend = NULL;
    }
    return part;
}

#endif
