#include "platform/cores.h"

bool platform_is_little_core(uint32_t midr) {
    /* The maker, and then the part: Cortex-A5, A7, A32, A53, A35, A55, A510 and A520, and
     * Qualcomm's silver Kryo cores. */
    static const uint32_t little[] = {0x41C05, 0x41C07, 0x41D01, 0x41D03, 0x41D04, 0x41D05,
                                      0x41D46, 0x41D80, 0x51801, 0x51803, 0x51805};
    const uint32_t kind = midr >> 24U << 12U | (midr >> 4U & 0xFFFU);
    for (size_t i = 0; i < sizeof little / sizeof *little; i++)
        if (kind == little[i])
            return true;
    return false;
}

#ifdef __APPLE__

#include "platform/sysctl.h"

/* Level 0 has the fastest cores. Older systems have no levels. */
platform_cores platform_count_cores(void) {
    const int64_t all = platform_sysctl("hw.activecpu");
    const int64_t fast = platform_sysctl("hw.perflevel0.logicalcpu");
    const int64_t sharers = platform_sysctl("hw.perflevel0.cpusperl2");
    if (fast < 1 || fast > all)
        return (platform_cores){all > 1 ? (int32_t)all : 1};
    return (platform_cores){
        (int32_t)fast, (int32_t)(all - fast),
        sharers > 0 ? (size_t)(platform_sysctl("hw.perflevel0.l2cachesize") / sharers) : 0};
}

/* The system alone places threads, by the quality of service that they inherit. */
void platform_keep_to_fast_cores(void) {
}

#else

#include <sched.h>

#if FERRY_HAS_CPUINFO
#include <cpuinfo.h>
#include <unistd.h>

/* cpuinfo prints its complaints where these are hidden, as in some sandboxes. */
static bool start_cpuinfo(void) {
    return access("/proc/cpuinfo", R_OK) == 0 &&
           access("/sys/devices/system/cpu/possible", R_OK) == 0 &&
           access("/sys/devices/system/cpu/present", R_OK) == 0 && cpuinfo_initialize();
}

/* Takes the little cores out of `allowed`, unless they are all that it has. */
static platform_cores sort_cores(cpu_set_t *allowed) {
    cpu_set_t big = *allowed;
    size_t least_cache[2] = {0};
    for (uint32_t i = 0, count = start_cpuinfo() ? cpuinfo_get_processors_count() : 0; i < count;
         i++) {
        const struct cpuinfo_processor *core = cpuinfo_get_processor(i);
        const struct cpuinfo_cache *cache = core->cache.l2;
        if (!CPU_ISSET(core->linux_id, allowed))
            continue;
        const bool little = platform_is_little_core(core->core->midr);
        if (little)
            CPU_CLR(core->linux_id, &big);
        const size_t part =
            cache && cache->processor_count ? cache->size / cache->processor_count : 0;
        if (part && (!least_cache[little] || part < least_cache[little]))
            least_cache[little] = part;
    }
    const int32_t all = CPU_COUNT(allowed), fast = CPU_COUNT(&big);
    if (!fast)
        return (platform_cores){all, 0, least_cache[true]};
    *allowed = big;
    return (platform_cores){fast, all - fast, least_cache[false]};
}
#else
static platform_cores sort_cores(cpu_set_t *allowed) {
    return (platform_cores){CPU_COUNT(allowed)};
}
#endif

platform_cores platform_count_cores(void) {
    cpu_set_t allowed;
    return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? sort_cores(&allowed)
                                                               : (platform_cores){1};
}

void platform_keep_to_fast_cores(void) {
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0 && sort_cores(&allowed).little)
        sched_setaffinity(0, sizeof allowed, &allowed);
}

#endif
