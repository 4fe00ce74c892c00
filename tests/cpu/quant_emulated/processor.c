/* A processor with the emulated features. AVX-VNNI's other instructions are the real ones. */
#include "cpu/base/isa.h"

cpu_features ferry_cpu_detect_features(cpu_features wanted) {
    bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                __builtin_cpu_supports("bmi2");
    return wanted & (CPU_AVX512 | CPU_AVX512_VNNI | (avx2 ? CPU_AVX2 | CPU_AVX_VNNI : 0));
}
