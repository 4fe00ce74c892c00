/* Float16 and quantised weights, read where they lie and turned into floats as they are needed. */
#ifndef FERRY_CPU_GEMM_STORED_H
#define FERRY_CPU_GEMM_STORED_H

#include "common/sizes.h"

/* Row-major. An element's scale and zero point are at `row * row_step + column / run`. */
typedef struct cpu_stored_matrix {
    const void *data;
    ferry_type type; /* float16, int8, uint8 or int4 */
    size_t columns, run, row_step;
    const void *scales; /* NULL for float16 */
    bool half_scales;
    const int32_t *zero_points; /* NULL if all are 0 */
} cpu_stored_matrix;

/* False unless the kernels can read the tensor as rows of that length. Sets all but `data`. */
bool cpu_stored_matrix_of(const ferry_tensor *tensor, size_t columns, cpu_stored_matrix *matrix);

enum { CPU_DOT_SAMPLES = 4 };

typedef struct cpu_stored_kernels {
    /* The columns start at an even one. */
    void (*widen)(const cpu_stored_matrix *from, cpu_range rows, cpu_range columns, float *to,
                  size_t to_step);
    /* The same transposed, as a panel: each column becomes whole vectors, with a row in each lane.
     * The last row fills the lanes that are left. */
    void (*widen_to_panel)(const cpu_stored_matrix *from, cpu_range rows, cpu_range columns,
                           float *panel, size_t step);
    /* The products of some rows with up to CPU_DOT_SAMPLES samples of their length, which lie one
     * after another. Each sample's are `sum_step` after those of the last. */
    void (*dot)(const cpu_stored_matrix *matrix, cpu_range rows, const float *samples, size_t count,
                float *sums, size_t sum_step);
} cpu_stored_kernels;

#endif
