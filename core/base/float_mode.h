/* Subnormal numbers are flushed to zero while kernels run, since they are very slow on x86. */
#ifndef FERRY_BASE_FLOAT_MODE_H
#define FERRY_BASE_FLOAT_MODE_H

#include <stdint.h>

#if defined(__SSE2__)
#include <xmmintrin.h>

/* Rounds to nearest, masks every exception, and flushes inputs and results. */
#define FLOAT_MODE_FOR_KERNELS 0x9FC0U

static inline uint64_t float_mode_swap(uint64_t mode) {
    uint64_t previous = _mm_getcsr();
    _mm_setcsr((unsigned)mode);
    return previous;
}
#elif defined(__aarch64__)
#define FLOAT_MODE_FOR_KERNELS (1U << 24U)

static inline uint64_t float_mode_swap(uint64_t mode) {
    uint64_t previous = 0;
    __asm__ volatile("mrs %0, fpcr\n\tmsr fpcr, %1" : "=&r"(previous) : "r"(mode) : "memory");
    return previous;
}
#else
#define FLOAT_MODE_FOR_KERNELS 0U

static inline uint64_t float_mode_swap(uint64_t mode) {
    return mode;
}
#endif

#endif
