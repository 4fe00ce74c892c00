/* Processor features, and the tables of micro-kernels that need them.
 *
 * A file of micro-kernels is compiled once for each of its targets (cmake/CpuTargets.cmake), and
 * ends with `CPU_TABLE(family) = {...}`, where the family is a struct of function pointers. A
 * backend starts from the portable tables, and replaces them with CPU_USE as the features allow. */
#ifndef FERRY_COMMON_TARGETS_H
#define FERRY_COMMON_TARGETS_H

#include "ferry/types.h"

/* A processor that has a feature also has those that its target's compiler flags imply. */
enum {
    CPU_AVX2 = 1 << 0, /* with FMA, F16C and BMI2 */
    CPU_AVX_VNNI = 1 << 1,
    CPU_AVX512 = 1 << 2, /* F, BW, DQ and VL */
    CPU_AVX512_VNNI = 1 << 3,
    CPU_AVX512_BF16 = 1 << 4,
    CPU_AMX = 1 << 5,
    CPU_NEON = 1 << 6,
    CPU_NEON_DOT = 1 << 7,
    CPU_NEON_I8MM = 1 << 8,
};
typedef uint32_t cpu_features;

/* Tables are exported so that a test can put emulated ones in their place. */
#define CPU_TABLE(family) CPU_TABLE_AT(family, CPU_TARGET)
#define CPU_TABLE_AT(family, target) CPU_TABLE_NAMED(family, target)
#define CPU_TABLE_NAMED(family, target) FERRY_API const struct family ferry_##family##_##target

#define CPU_USE(slot, family, target)                                                              \
    __extension__({                                                                                \
        extern CPU_TABLE_NAMED(family, target);                                                    \
        (slot) = &ferry_##family##_##target;                                                       \
    })

#endif
