/* Processor features, and the tables of micro-kernels that need them.
 *
 * A file of micro-kernels is compiled once for each of its targets (cmake/CpuTargets.cmake), and
 * ends with `CPU_TABLE(family) = {...}`, where the family is a struct of function pointers. A
 * backend starts from the baseline's tables, and replaces them with CPU_USE as the features allow.
 */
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
    CPU_NEON_FP16 = 1 << 9, /* arithmetic, in scalars and in vectors */
};
typedef uint32_t cpu_features;

/* The features whose targets this build lacks. Only the files that choose tables are told. */
#ifndef CPU_LEFT_OUT
#define CPU_LEFT_OUT 0
#endif
#define CPU_BUILT (~(cpu_features)(CPU_LEFT_OUT))
#define CPU_HAS(features, feature) ((CPU_BUILT & (feature)) != 0 && ((features) & (feature)) != 0)

/* The target that needs no feature. */
#if !defined(CPU_BASELINE) && defined(__aarch64__)
#define CPU_BASELINE neon
#elif !defined(CPU_BASELINE)
#define CPU_BASELINE portable
#endif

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
