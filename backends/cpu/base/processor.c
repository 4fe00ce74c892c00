/* Asks the processor for its features and its cache. */
#include "cpu/base/isa.h"
#include "platform/instructions.h"

#include <unistd.h>

enum { GUESSED_CACHE_BYTES = 256 * 1024 };

#if defined(__x86_64__)

#include <cpuid.h>

typedef struct cpuid_leaf {
    unsigned eax, ebx, ecx, edx;
} cpuid_leaf;

static cpuid_leaf read_leaf(unsigned leaf, unsigned subleaf) {
    cpuid_leaf r = {0};
    __get_cpuid_count(leaf, subleaf, &r.eax, &r.ebx, &r.ecx, &r.edx);
    return r;
}

static bool has_avx2(void) {
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
           __builtin_cpu_supports("bmi2");
}

static bool has_avx512(void) {
    return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
}

static bool has_amx(void) {
    const unsigned bf16_tile_int8 = 1U << 22 | 1U << 24 | 1U << 25;
    return (read_leaf(7, 0).edx & bf16_tile_int8) == bf16_tile_int8 && platform_request_tiles();
}

cpu_features ferry_cpu_detect_features(cpu_features wanted) {
    wanted &= CPU_BUILT;
    if (!has_avx2())
        return 0;
    cpu_features found = CPU_AVX2 | (read_leaf(7, 1).eax & 1U << 4 ? CPU_AVX_VNNI : 0);
    if (has_avx512())
        found |= CPU_AVX512 | (__builtin_cpu_supports("avx512vnni") ? CPU_AVX512_VNNI : 0) |
                 (__builtin_cpu_supports("avx512bf16") ? CPU_AVX512_BF16 : 0);
    if (wanted & CPU_AMX && found & CPU_AVX512_VNNI && has_amx())
        found |= CPU_AMX;
    return found & wanted;
}

size_t cpu_detect_cache_bytes(void) {
    size_t bytes = (size_t)(read_leaf(0x80000006, 0).ecx >> 16) * 1024;
#ifdef _SC_LEVEL2_CACHE_SIZE
    /* Some processors and hypervisors understate it in that leaf. */
    long reported = sysconf(_SC_LEVEL2_CACHE_SIZE);
    if (reported > (long)bytes)
        bytes = (size_t)reported;
#endif
    return bytes > GUESSED_CACHE_BYTES ? bytes : GUESSED_CACHE_BYTES;
}

#else

#if defined(__aarch64__) || defined(__arm__)
cpu_features ferry_cpu_detect_features(cpu_features wanted) {
    const platform_arm_features has = platform_detect_arm();
    cpu_features found = (has.neon ? CPU_NEON : 0) | (has.float16 ? CPU_NEON_FP16 : 0);
    if (has.dot_product)
        found |= CPU_NEON_DOT | (has.i8mm ? CPU_NEON_I8MM : 0);
    return found & wanted & CPU_BUILT;
}
#else
cpu_features ferry_cpu_detect_features(cpu_features wanted) {
    (void)wanted;
    return 0;
}
#endif

size_t cpu_detect_cache_bytes(void) {
    return GUESSED_CACHE_BYTES;
}

#endif
