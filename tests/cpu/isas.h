/* The values of cpu.isa that a test can use on this processor. */
#ifndef FERRY_TESTS_CPU_ISAS_H
#define FERRY_TESTS_CPU_ISAS_H

#include "cpu/base/isa.h"

static inline bool has_features(cpu_features features) {
    return ferry_cpu_detect_features(features) == features;
}

/* Whether it runs here, and brings float kernels of its own. */
static inline bool runs_own_floats(const cpu_isa *isa) {
    return !(isa->needs & ~(cpu_features)(CPU_AVX2 | CPU_AVX512 | CPU_NEON)) &&
           has_features(isa->needs);
}

#endif
