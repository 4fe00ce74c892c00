/* Strided copies at any element size: the engine of every operator that only moves data. */
#ifndef FERRY_CPU_LAYERS_COPY_H
#define FERRY_CPU_LAYERS_COPY_H

#include "common/view.h"
#include "cpu/base/cpu.h"

/* Rows and columns of units that are contiguous on both sides. Strides are in bytes. */
typedef struct cpu_plane {
    size_t rows, columns, unit;
    ptrdiff_t to_row, to_column, from_row, from_column;
} cpu_plane;

typedef struct cpu_copy_kernels {
    void (*move)(const cpu_plane *plane, char *to, const char *from);
    /* `type` is FERRY_FLOAT16 or FERRY_BFLOAT16. Ties are rounded to even. */
    void (*widen)(ferry_type type, float *to, const uint16_t *from, size_t count);
    void (*narrow)(ferry_type type, uint16_t *to, const float *from, size_t count);
} cpu_copy_kernels;

/* Copies a space from one tensor to another. Without `from`, the source is the step's constant. */
typedef struct cpu_copy {
    int32_t to, from;
    cpu_space space;
    cpu_access to_access, from_access;
} cpu_copy;

/* A step of several copies, none of which writes where another does. */
typedef struct cpu_copies cpu_copies;

/* `constant` is one element, or NULL for zero. Returns NULL without memory. */
cpu_copies *cpu_copies_create(cpu_lowering *lowering, size_t capacity, size_t element_bytes,
                              const void *constant);
/* An empty copy is dropped. */
void cpu_copies_add(cpu_copies *copies, const cpu_copy *copy);
ferry_step cpu_copies_step(cpu_copies *copies, const char *kernel);

#endif
