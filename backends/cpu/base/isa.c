#include "cpu/base/isa.h"

enum {
    ANY_AVX512 = CPU_AVX2 | CPU_AVX512 | CPU_AVX512_BF16,
    ANY_NEON_DOT = CPU_NEON | CPU_NEON_FP16 | CPU_NEON_DOT
};

const cpu_isa ferry_cpu_isas[] = {
    {"portable", 0, 0},
    {"avx2", CPU_AVX2, CPU_AVX2},
    {"avxvnni", CPU_AVX_VNNI, CPU_AVX2 | CPU_AVX_VNNI},
    {"avx512", CPU_AVX512, ANY_AVX512},
    {"avx512vnni", CPU_AVX512_VNNI, ANY_AVX512 | CPU_AVX512_VNNI},
    {"amx", CPU_AMX, ANY_AVX512 | CPU_AVX512_VNNI | CPU_AMX},
    {"neon", CPU_NEON, CPU_NEON},
    {"neondot", CPU_NEON_DOT, ANY_NEON_DOT},
    {"i8mm", CPU_NEON_I8MM, ANY_NEON_DOT | CPU_NEON_I8MM},
    {0},
};
