#include "cpu/isa.h"

#include <unistd.h>

static const struct {
    char name[12];
    cpu_isa base;
} levels[CPU_ISA_COUNT] = {
    [CPU_ISA_PORTABLE] = {"portable", CPU_ISA_PORTABLE},
    [CPU_ISA_AVX2] = {"avx2", CPU_ISA_AVX2},
    [CPU_ISA_AVXVNNI] = {"avxvnni", CPU_ISA_AVX2},
    [CPU_ISA_AVX512] = {"avx512", CPU_ISA_AVX512},
    [CPU_ISA_AVX512VNNI] = {"avx512vnni", CPU_ISA_AVX512},
    [CPU_ISA_AMX] = {"amx", CPU_ISA_AVX512},
    [CPU_ISA_NEON] = {"neon", CPU_ISA_NEON},
    [CPU_ISA_NEONDOT] = {"neondot", CPU_ISA_NEON},
    [CPU_ISA_I8MM] = {"i8mm", CPU_ISA_NEON},
};

const char *ferry_cpu_isa_name(cpu_isa isa) {
    return levels[isa].name;
}

cpu_isa ferry_cpu_isa_base(cpu_isa isa) {
    return levels[isa].base;
}

enum { GUESSED_CACHE_BYTES = 256 * 1024 };

#if defined(__x86_64__)

#include <cpuid.h>
#include <sys/syscall.h>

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
    return has_avx2() && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
}

static bool has_avx512vnni(void) {
    return has_avx512() && __builtin_cpu_supports("avx512vnni");
}

/* Linux lends the tile registers only to a process that has asked for them. */
static bool has_amx(void) {
    enum { REQUEST_STATE = 0x1023, TILE_DATA = 18 };
    const unsigned bf16_tile_int8 = 1U << 22 | 1U << 24 | 1U << 25;
    return has_avx512vnni() && (read_leaf(7, 0).edx & bf16_tile_int8) == bf16_tile_int8 &&
           syscall(SYS_arch_prctl, REQUEST_STATE, TILE_DATA) == 0;
}

bool ferry_cpu_isa_supported(cpu_isa isa) {
    switch (isa) {
    case CPU_ISA_AVX2:
        return has_avx2();
    case CPU_ISA_AVXVNNI:
        return has_avx2() && (read_leaf(7, 1).eax & 1U << 4);
    case CPU_ISA_AVX512:
        return has_avx512();
    case CPU_ISA_AVX512VNNI:
        return has_avx512vnni();
    case CPU_ISA_AMX:
        return has_amx();
    default:
        return isa == CPU_ISA_PORTABLE;
    }
}

bool ferry_cpu_isa_has_bf16(cpu_isa isa) {
    return ferry_cpu_isa_base(isa) == CPU_ISA_AVX512 && __builtin_cpu_supports("avx512bf16");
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

#if defined(__aarch64__)
#include <sys/auxv.h>

bool ferry_cpu_isa_supported(cpu_isa isa) {
    enum { DOT_PRODUCT_BIT = 1 << 20, I8MM_BIT = 1 << 13 };
    bool dot = getauxval(AT_HWCAP) & DOT_PRODUCT_BIT;
    if (isa == CPU_ISA_I8MM)
        return dot && (getauxval(AT_HWCAP2) & I8MM_BIT);
    return isa == CPU_ISA_PORTABLE || isa == CPU_ISA_NEON || (isa == CPU_ISA_NEONDOT && dot);
}
#else
bool ferry_cpu_isa_supported(cpu_isa isa) {
    return isa == CPU_ISA_PORTABLE;
}
#endif

bool ferry_cpu_isa_has_bf16(cpu_isa isa) {
    (void)isa;
    return false;
}

size_t cpu_detect_cache_bytes(void) {
    return GUESSED_CACHE_BYTES;
}

#endif
