/* Instruction sets: which the processor has, and how a family of micro-kernels is chosen. */
#ifndef FERRY_CPU_ISA_H
#define FERRY_CPU_ISA_H

#include "ferry/types.h"

typedef enum cpu_isa {
    CPU_ISA_PORTABLE,
    CPU_ISA_AVX2,
    CPU_ISA_AVXVNNI,
    CPU_ISA_AVX512,
    CPU_ISA_AVX512VNNI,
    CPU_ISA_AMX,
    CPU_ISA_NEON,
    CPU_ISA_NEONDOT,
    CPU_ISA_I8MM,
    CPU_ISA_COUNT,
} cpu_isa;

FERRY_API const char *ferry_cpu_isa_name(cpu_isa isa);
/* Whether both the processor and the operating system allow it. */
FERRY_API bool ferry_cpu_isa_supported(cpu_isa isa);
/* Whether the processor multiplies bfloat16 in the vectors of a level that it supports. */
FERRY_API bool ferry_cpu_isa_has_bf16(cpu_isa isa);
/* The level without its int8 extensions: portable, AVX2, AVX-512 or NEON. */
FERRY_API cpu_isa ferry_cpu_isa_base(cpu_isa isa);
/* The size of one core's second-level cache, or a cautious guess. */
size_t cpu_detect_cache_bytes(void);

/* A family is a struct of micro-kernels. After `CPU_FAMILY(cpu_pool_kernels)` in its header,
 * `cpu_pool_kernels_for(isa)` gives the table that its _simd.c file defines with
 * `CPU_TABLE(cpu_pool_kernels) = {...}`. CPU_DOT_FAMILY does the same for a _dot.c file.
 * CPU_FLOAT_FAMILY, for a _float.c file, adds `family_bf16()`, which is for processors that have
 * it. */
#define CPU_TABLE(family) CPU_TABLE_AT(family, CPU_LEVEL)
#define CPU_TABLE_AT(family, level) CPU_TABLE_NAMED(family, level)
#define CPU_TABLE_NAMED(family, level) const family ferry_##family##_##level

#if defined(__x86_64__)
#define CPU_BASE_LEVELS(X, family)                                                                 \
    X(family, avx512, base == CPU_ISA_AVX512) X(family, avx2, base == CPU_ISA_AVX2)
#define CPU_DOT_LEVELS(X, family)                                                                  \
    X(family, avx512vnni, isa == CPU_ISA_AVX512VNNI || isa == CPU_ISA_AMX)                         \
    X(family, avxvnni, isa == CPU_ISA_AVXVNNI) CPU_BASE_LEVELS(X, family)
#elif defined(__aarch64__)
#define CPU_BASE_LEVELS(X, family) X(family, neon, base == CPU_ISA_NEON)
#define CPU_DOT_LEVELS(X, family)                                                                  \
    X(family, neondot, isa == CPU_ISA_NEONDOT || isa == CPU_ISA_I8MM) CPU_BASE_LEVELS(X, family)
#else
#define CPU_BASE_LEVELS(X, family)
#define CPU_DOT_LEVELS(X, family)
#endif

#if defined(__x86_64__)
#define CPU_BF16_LEVELS(X, family) X(family, avx512bf16, true)
#else
#define CPU_BF16_LEVELS(X, family)
#endif

#define CPU_DECLARE_LEVEL(family, level, suits) extern FERRY_API CPU_TABLE_NAMED(family, level);
#define CPU_TRY_LEVEL(family, level, suits)                                                        \
    if (suits)                                                                                     \
        return &ferry_##family##_##level;
#define CPU_FAMILY_OF(LEVELS, family)                                                              \
    LEVELS(CPU_DECLARE_LEVEL, family)                                                              \
    CPU_DECLARE_LEVEL(family, portable, true)                                                      \
    static inline const family *family##_for(cpu_isa isa) {                                        \
        __attribute__((unused)) cpu_isa base = ferry_cpu_isa_base(isa);                            \
        LEVELS(CPU_TRY_LEVEL, family)                                                              \
        return &ferry_##family##_portable;                                                         \
    }
#define CPU_FAMILY(family) CPU_FAMILY_OF(CPU_BASE_LEVELS, family)
#define CPU_DOT_FAMILY(family) CPU_FAMILY_OF(CPU_DOT_LEVELS, family)
#define CPU_FLOAT_FAMILY(family)                                                                   \
    CPU_FAMILY(family)                                                                             \
    CPU_BF16_LEVELS(CPU_DECLARE_LEVEL, family)                                                     \
    static inline const family *family##_bf16(void) {                                              \
        CPU_BF16_LEVELS(CPU_TRY_LEVEL, family)                                                     \
        return NULL;                                                                               \
    }

#endif
