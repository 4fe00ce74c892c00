/* A processor that has AVX-512, with bfloat16, and nothing else. */
#include "cpu/isa.h"

bool ferry_cpu_isa_supported(cpu_isa isa) {
    return isa == CPU_ISA_AVX512;
}

bool ferry_cpu_isa_has_bf16(cpu_isa isa) {
    return isa == CPU_ISA_AVX512;
}
