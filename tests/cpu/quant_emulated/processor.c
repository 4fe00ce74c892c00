/* A processor with the emulated levels. AVX-VNNI's other instructions are the real ones. */
#include "cpu/isa.h"

bool ferry_cpu_isa_supported(cpu_isa isa) {
    if (isa == CPU_ISA_AVXVNNI)
        return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
               __builtin_cpu_supports("bmi2");
    return isa == CPU_ISA_PORTABLE || isa == CPU_ISA_AVX512 || isa == CPU_ISA_AVX512VNNI;
}
