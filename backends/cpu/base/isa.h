/* What the processor can do, and the values of the option cpu.isa, which limit that. */
#ifndef FERRY_CPU_BASE_ISA_H
#define FERRY_CPU_BASE_ISA_H

#include "common/targets.h"

typedef struct cpu_isa {
    const char *name;
    cpu_features needs, allows;
} cpu_isa;

/* Within an architecture, from the least capable on. The last has no name. */
extern FERRY_API const cpu_isa ferry_cpu_isas[];

/* Those of `wanted` that both the processor and the operating system allow. */
FERRY_API cpu_features ferry_cpu_detect_features(cpu_features wanted);
/* The size of one core's second-level cache, or a cautious guess. */
size_t cpu_detect_cache_bytes(void);

#endif
