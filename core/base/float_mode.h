/* Subnormal numbers are flushed to zero while kernels run, since they are very slow on x86. */
#ifndef FERRY_BASE_FLOAT_MODE_H
#define FERRY_BASE_FLOAT_MODE_H

#include <stdint.h>

#if defined(__SSE2__)
#include <xmmintrin.h>

/* Rounds to nearest, masks every exception, and flushes inputs and results. */
#define FLOAT_MODE_FOR_KERNELS 0x9FC0U

static inline uint64_t float_mode_get(void) {
    return _mm_getcsr();
}

static inline void float_mode_set(uint64_t mode) {
    _mm_setcsr((unsigned)mode);
}
#elif defined(__aarch64__)
#define FLOAT_MODE_FOR_KERNELS (1U << 24U)

static inline uint64_t float_mode_get(void) {
    uint64_t mode = 0;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}

static inline void float_mode_set(uint64_t mode) {
    __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory");
}
#elif defined(__arm__) && defined(__ARM_FP)
/* NEON always flushes them here, and this makes the scalar unit agree. */
#define FLOAT_MODE_FOR_KERNELS (1U << 24U)

static inline uint64_t float_mode_get(void) {
    uint32_t mode = 0;
    __asm__ volatile("vmrs %0, fpscr" : "=r"(mode));
    return mode;
}

static inline void float_mode_set(uint64_t mode) {
    __asm__ volatile("vmsr fpscr, %0" : : "r"((uint32_t)mode) : "memory");
}
#else
#define FLOAT_MODE_FOR_KERNELS 0U

static inline uint64_t float_mode_get(void) {
    return 0;
}

static inline void float_mode_set(uint64_t mode) {
    (void)mode;
}
#endif

static inline uint64_t float_mode_swap(uint64_t mode) {
    uint64_t previous = float_mode_get();
    float_mode_set(mode);
    return previous;
}

#endif
