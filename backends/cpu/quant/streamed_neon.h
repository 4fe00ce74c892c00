/* The inner loop of streamed_panels.h for Arm's dot product and matrix instructions. A compiler
 * that is given it in C spills half of the sums, and leaves a little core waiting for every
 * product. */
#ifndef FERRY_CPU_QUANT_STREAMED_NEON_H
#define FERRY_CPU_QUANT_STREAMED_NEON_H

#include "common/simd/in_order.h"
#include "cpu/quant/streamed_arithmetic.h"

#if STREAMED_QUADS && defined(FERRY_COMMON_SIMD_NEON_64_H)
#define STREAMED_IN_ASSEMBLY

DEFINE_IN_ORDER(vec, times_first_in_order, "fmul %0.4s, %1.4s, %2.s[0]")

/* v16 to v21 hold sixteen bytes of each channel, and v22 to v25 the inputs of two steps. */
#define LOAD_CHANNEL(to, channel) "ldr q" #to ", [%[weights], #" #channel " * 128]\n\t"
#define LOAD_INPUT(to, panel, step) "ldr q" #to ", [%[" #panel "], #" #step " * 16]\n\t"

// clang-format off
#ifdef STREAMED_MATRICES
#define ADD(sum, input, weights) "smmla %" #sum ".4s, v" #weights ".16b, v" #input ".16b\n\t"
#define MULTIPLY_HALF                                                                              \
    LOAD_CHANNEL(16, 0) LOAD_INPUT(22, first, 0) LOAD_INPUT(23, second, 0)                         \
    LOAD_CHANNEL(18, 2) LOAD_CHANNEL(20, 4) LOAD_INPUT(24, first, 1) LOAD_INPUT(25, second, 1)     \
    ADD(0, 22, 16) ADD(1, 23, 16) LOAD_CHANNEL(17, 1)                                              \
    ADD(4, 22, 18) ADD(5, 23, 18) LOAD_CHANNEL(19, 3)                                              \
    ADD(8, 22, 20) ADD(9, 23, 20) LOAD_INPUT(22, first, 2)                                         \
    ADD(2, 24, 16) ADD(3, 25, 16) LOAD_INPUT(23, second, 2)                                        \
    ADD(6, 24, 18) ADD(7, 25, 18) LOAD_CHANNEL(21, 5)                                              \
    ADD(10, 24, 20) ADD(11, 25, 20) LOAD_INPUT(24, first, 3)                                       \
    ADD(0, 22, 17) ADD(1, 23, 17) LOAD_INPUT(25, second, 3)                                        \
    ADD(4, 22, 19) ADD(5, 23, 19) ADD(8, 22, 21) ADD(9, 23, 21)                                    \
    ADD(2, 24, 17) ADD(3, 25, 17) ADD(6, 24, 19) ADD(7, 25, 19) ADD(10, 24, 21) ADD(11, 25, 21)
#else
#define ADD(sum, input, weights, step)                                                             \
    "sdot %" #sum ".4s, v" #input ".16b, v" #weights ".4b[" #step "]\n\t"
#define ADD_STEP(step, a, b, load_a, load_b)                                                       \
    ADD(0, a, 16, step) ADD(1, b, 16, step) load_a ADD(2, a, 17, step) ADD(3, b, 17, step) load_b  \
    ADD(4, a, 18, step) ADD(5, b, 18, step) ADD(6, a, 19, step) ADD(7, b, 19, step)                \
    ADD(8, a, 20, step) ADD(9, b, 20, step) ADD(10, a, 21, step) ADD(11, b, 21, step)
#define MULTIPLY_HALF                                                                              \
    LOAD_CHANNEL(16, 0) LOAD_INPUT(22, first, 0) LOAD_INPUT(23, second, 0) LOAD_CHANNEL(17, 1)     \
    ADD(0, 22, 16, 0) LOAD_CHANNEL(18, 2) ADD(1, 23, 16, 0) LOAD_CHANNEL(19, 3)                    \
    ADD(2, 22, 17, 0) LOAD_CHANNEL(20, 4) ADD(3, 23, 17, 0) LOAD_CHANNEL(21, 5)                    \
    ADD(4, 22, 18, 0) LOAD_INPUT(24, first, 1) ADD(5, 23, 18, 0) LOAD_INPUT(25, second, 1)         \
    ADD(6, 22, 19, 0) ADD(7, 23, 19, 0) ADD(8, 22, 20, 0) ADD(9, 23, 20, 0)                        \
    ADD(10, 22, 21, 0) ADD(11, 23, 21, 0)                                                          \
    ADD_STEP(1, 24, 25, LOAD_INPUT(22, first, 2), LOAD_INPUT(23, second, 2))                       \
    ADD_STEP(2, 22, 23, LOAD_INPUT(24, first, 3), LOAD_INPUT(25, second, 3))                       \
    ADD_STEP(3, 24, 25, , )
#endif
#define BEGIN(sum) "mov %" #sum ".16b, %[origin].16b\n\t"

/* The sums of six channels and two panels, over one or two blocks that follow each other. They
 * start from sum_origin, and stay under 2^21. */
SIMD_INLINE void multiply_blocks(bool nibbles, size_t blocks, const ivec *first, const ivec *second,
                                 const int8_t *weights, ivec sums[12]) {
    _Static_assert(STREAMED_CHUNK == 128, "LOAD_CHANNEL has this distance");
    size_t halves = 2 * blocks, step = half_step(nibbles);
    __asm__(BEGIN(0) BEGIN(1) BEGIN(2) BEGIN(3) BEGIN(4) BEGIN(5)
            BEGIN(6) BEGIN(7) BEGIN(8) BEGIN(9) BEGIN(10) BEGIN(11)
            "1:\n\t"
            MULTIPLY_HALF
            "subs %[halves], %[halves], #1\n\t"
            "add %[weights], %[weights], %[step]\n\t"
            "add %[first], %[first], %[step], lsl #2\n\t"
            "add %[second], %[second], %[step], lsl #2\n\t"
            "sub %[step], %[block_step], %[step]\n\t"
            "b.ne 1b"
            : "=&w"(sums[0]), "=&w"(sums[1]), "=&w"(sums[2]), "=&w"(sums[3]), "=&w"(sums[4]),
              "=&w"(sums[5]), "=&w"(sums[6]), "=&w"(sums[7]), "=&w"(sums[8]), "=&w"(sums[9]),
              "=&w"(sums[10]), "=&w"(sums[11]), [first] "+&r"(first), [second] "+&r"(second),
              [weights] "+&r"(weights), [halves] "+&r"(halves), [step] "+&r"(step)
            : [block_step] "r"(place_in_chunk(1, nibbles)), [origin] "w"(sum_origin)
            : "v16", "v17", "v18", "v19", "v20", "v21", "v22", "v23", "v24", "v25", "cc", "memory");
}
// clang-format on

/* Scales those sums and adds them to the totals. A compiler would finish each before it loads
 * anything for the next, for fear of the stores. */
SIMD_INLINE void add_to_totals(bool blockwise, const ivec sums[12], const float *scales,
                               const vec *const input_scales[2], vec *totals) {
    vec terms[12], sofar[12], by_channel[6], by_row[2];
    SIMD_UNROLL
    for (size_t i = 0; i < 12; i++) {
        terms[i] = subtract_in_order((vec)sums[i], sum_origin);
        if (blockwise && i < 6)
            __asm__ volatile("ldr %s0, %1" : "=w"(by_channel[i]) : "m"(scales[i * VEC_LANES]));
        if (!blockwise)
            sofar[i] = vec_load_in_order(totals + i % 2 * STREAMED_STRIP + i / 2);
        if (i == 6 || i == 7)
            by_row[i - 6] = vec_load_in_order(input_scales[i - 6]);
    }
    SIMD_UNROLL
    for (size_t i = 0; i < 12; i++) {
        if (!blockwise)
            continue;
        terms[i] = times_first_in_order(terms[i], by_channel[i / 2]);
        sofar[i] = vec_load_in_order(totals + i % 2 * STREAMED_STRIP + i / 2);
    }
    SIMD_UNROLL
    for (size_t i = 0; i < 12; i++)
        sofar[i] = vec_fma_in_order(terms[i], by_row[i % 2], sofar[i]);
    SIMD_UNROLL
    for (size_t i = 0; i < 12; i++)
        *(volatile vec *)(totals + i % 2 * STREAMED_STRIP + i / 2) = sofar[i];
}

#endif

#endif
