/* The instructions that only the system can vouch for. */
#ifndef FERRY_PLATFORM_INSTRUCTIONS_H
#define FERRY_PLATFORM_INSTRUCTIONS_H

#include <stdbool.h>

typedef struct platform_arm_features {
    bool neon, dot_product, i8mm, float16;
} platform_arm_features;

#if defined(__aarch64__) && defined(__APPLE__)
#include "platform/sysctl.h"

static inline platform_arm_features platform_detect_arm(void) {
    return (platform_arm_features){true, platform_sysctl("hw.optional.arm.FEAT_DotProd"),
                                   platform_sysctl("hw.optional.arm.FEAT_I8MM"),
                                   platform_sysctl("hw.optional.arm.FEAT_FP16")};
}

#elif defined(__aarch64__)
#include <sys/auxv.h>

static inline platform_arm_features platform_detect_arm(void) {
    enum { FLOAT16_BITS = 1 << 9 | 1 << 10, DOT_PRODUCT_BIT = 1 << 20, I8MM_BIT = 1 << 13 };
    const unsigned long first = getauxval(AT_HWCAP), second = getauxval(AT_HWCAP2);
    return (platform_arm_features){true, first & DOT_PRODUCT_BIT, second & I8MM_BIT,
                                   (first & FLOAT16_BITS) == FLOAT16_BITS};
}

#elif defined(__arm__)
#include <sys/auxv.h>

static inline platform_arm_features platform_detect_arm(void) {
    enum { NEON_BIT = 1 << 12 };
    return (platform_arm_features){.neon = getauxval(AT_HWCAP) & NEON_BIT};
}

#elif defined(__x86_64__)
#include <sys/syscall.h>
#include <unistd.h>

/* Linux lends AMX's tile registers only to a process that has asked for them. */
static inline bool platform_request_tiles(void) {
#if defined(__linux__) && !defined(__ANDROID__)
    enum { REQUEST_STATE = 0x1023, TILE_DATA = 18 };
    return syscall(SYS_arch_prctl, REQUEST_STATE, TILE_DATA) == 0;
#else
    return false;
#endif
}
#endif

#endif
