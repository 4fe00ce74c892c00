/* A processor that has AVX-512, with bfloat16, and nothing else. */
#include "cpu/base/isa.h"

cpu_features ferry_cpu_detect_features(cpu_features wanted) {
    return wanted & (CPU_AVX512 | CPU_AVX512_BF16);
}
