/* A processor that has AVX-512 and nothing else. */
#include "cpu/isa.h"

bool ferry_cpu_isa_supported(cpu_isa isa) {
    return isa == CPU_ISA_AVX512;
}
