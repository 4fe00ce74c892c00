/* Rules and kernels that a build has only with their operators; see cmake/Operators.cmake. */
#ifndef FERRY_CPU_BASE_KEPT_H
#define FERRY_CPU_BASE_KEPT_H

#include "cpu/base/cpu.h"

#ifndef FERRY_KEEPS
#define FERRY_KEEPS(type) 1
#endif
#define CPU_KEEPS(type) FERRY_KEEPS(FERRY_OP_##type)

static inline ferry_status cpu_decline(cpu_lowering *lowering) {
    (void)lowering;
    return FERRY_OK;
}

#define CPU_RULE(type, lower)                                                                      \
    { FERRY_OP_##type, NULL, CPU_KEEPS(type) ? (lower) : cpu_decline }

#endif
