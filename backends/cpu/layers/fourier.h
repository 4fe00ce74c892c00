/* The Fourier transform of real rows. Each lane of a vector holds another row, so every butterfly
 * is plain arithmetic, and the same code suits any width. */
#ifndef FERRY_CPU_LAYERS_FOURIER_H
#define FERRY_CPU_LAYERS_FOURIER_H

#include "cpu/base/cpu.h"

typedef struct cpu_fourier {
    size_t length;           /* a power of two, from 2 */
    size_t kept;             /* of a row's values; zeros follow them */
    size_t row_step;         /* in the input */
    const double *roots;     /* exp(-2 pi i k / length) for k < length / 2, as pairs */
    const uint32_t *mirrors; /* each such k with its bits reversed */
} cpu_fourier;

typedef struct cpu_fourier_kernels {
    size_t lanes;
    /* Turns up to `lanes` rows into `length / 2 + 1` complex values each. The scratch holds
     * `2 * (length + 2)` vectors, and is aligned for them. */
    void (*transform)(const cpu_fourier *f, float *to, const float *from, size_t rows,
                      float *scratch);
} cpu_fourier_kernels;

#endif
