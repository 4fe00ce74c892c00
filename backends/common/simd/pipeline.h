/* The inner loop of every matrix product on Arm, with its instructions in a fixed order.
 *
 * A tile fills the registers, and a compiler that is free to schedule it loads early and spills.
 * Little cores run in order, so each load must also come a few multiplications before its use.
 * Here each instruction is a volatile statement: the compiler picks the registers, and no more.
 *
 * In each step, one vector of each of the tile's rows meets each of a few held vectors. */
#ifndef FERRY_COMMON_SIMD_PIPELINE_H
#define FERRY_COMMON_SIMD_PIPELINE_H

#include "common/lookahead.h"
#include "common/simd/simd.h"

#ifdef FERRY_COMMON_SIMD_NEON_H
#define SIMD_PIPELINES

/* By what a row gives in one step, and what is held. */
typedef enum pipeline_kind {
    PIPELINE_FLOATS,   /* a float; four floats */
    PIPELINE_HALVES,   /* a float16; eight of them */
    PIPELINE_PAIRS,    /* two int16; four pairs of int8 */
    PIPELINE_QUADS,    /* four int8; four times as many */
    PIPELINE_MATRICES, /* two columns of eight int8; two rows of as many, from starts v and 4 + v */
} pipeline_kind;

/* A vector's address is the sum of `at` and one of the `starts`. */
typedef struct pipeline_operand {
    uintptr_t at, step, starts[8];
} pipeline_operand;

typedef struct pipeline {
    pipeline_operand rows, held;
    size_t steps;
    /* For the integer kinds: each step's `at`, for the operand that is not the weights. */
    const uint32_t *offsets;
    bool fetches;
    cpu_fetcher ahead;
} pipeline;

#ifdef FERRY_COMMON_SIMD_NEON_64_H
#include "common/simd/pipeline_64.h"
#else
#include "common/simd/pipeline_32.h"
#endif

SIMD_INLINE void pipeline_advance_both(pipeline_kind kind, pipeline *p) {
    pipeline_advance(kind == PIPELINE_PAIRS || kind == PIPELINE_QUADS, p, &p->rows);
    pipeline_advance(kind == PIPELINE_MATRICES, p, &p->held);
}

/* How many rows are loaded before a step begins. */
SIMD_INLINE int pipeline_lead(int height, int vectors) {
    int lead = vectors > 2 ? 1 : 4 / vectors;
    return height == 1 ? 1 : lead < height ? lead : height - 1;
}

/* Unless it is the last, a step also loads what the next one begins with. */
SIMD_INLINE void pipeline_step(pipeline_kind kind, int height, int vectors, bool is_last,
                               pipeline *p, pipeline_row rows[8], vec held[4], vec sums[][4]) {
    const int lead = pipeline_lead(height, vectors);
    const int turns = (kind == PIPELINE_PAIRS ? 2 : 1) * vectors, free_turn = turns > 1;
    pipeline_complete(kind, vectors, &p->held, held);
    if (height == 1 && !is_last)
        pipeline_advance_both(kind, p);
    SIMD_UNROLL
    for (int r = 0; r < height; r++) {
        const int next = height == 1 ? 1 : r + 1 + lead;
        /* With `turns` for its limit, Clang 14 leaves this loop rolled in the largest tiles. */
        SIMD_UNROLL
        for (int turn = 0; turn < 8; turn++) {
            if (turn >= turns)
                continue;
            const int v = turn % vectors;
            sums[r][v] = pipeline_add(kind, turn / vectors, sums[r][v], held[v], rows[r]);
            if (height > 1 && r == 0 && turn == 0)
                rows[lead] = pipeline_load_row(kind, &p->rows, lead);
            if (p->fetches && r == 1 && turn == free_turn)
                pipeline_fetch(&p->ahead);
            if (!is_last && height > 1 && next == height && turn == (r == 0 ? free_turn : 0))
                pipeline_advance_both(kind, p);
            if (!is_last && r == height - 1 && turn >= turns - vectors)
                held[v] = pipeline_load_held(kind, &p->held, v);
        }
        if ((height == 1 || r < height - 1) && (next < height || !is_last))
            rows[next % height] = pipeline_load_row(kind, &p->rows, next % height);
    }
}

/* Adds the products of at least one step to the sums, which have the kind's own type. Everything
 * but `p` and the sums is a constant. Of `p`, only `ahead` is of use afterwards. */
SIMD_INLINE void pipeline_multiply(pipeline_kind kind, int height, int vectors, pipeline *p,
                                   vec sums[][4]) {
    pipeline_row rows[8];
    vec held[4];
    /* The loads do not say what memory they read. */
    __asm__ volatile("" : : : "memory");
    pipeline_operand *weights = kind == PIPELINE_MATRICES ? &p->rows : &p->held;
    const uintptr_t last =
        pipeline_find_last(weights, kind == PIPELINE_MATRICES ? height : vectors, p->steps);
    SIMD_UNROLL
    for (int v = 0; v < vectors; v++)
        held[v] = pipeline_load_held(kind, &p->held, v);
    SIMD_UNROLL
    for (int r = 0; r < pipeline_lead(height, vectors); r++)
        rows[r] = pipeline_load_row(kind, &p->rows, r);
    while (weights->at != last)
        pipeline_step(kind, height, vectors, false, p, rows, held, sums);
    pipeline_step(kind, height, vectors, true, p, rows, held, sums);
    __asm__ volatile("" : : : "memory");
}

/* For held vectors that lie side by side. Distances are in bytes. The caller adds the rows. */
SIMD_INLINE pipeline pipeline_of_panel(const void *panel, size_t panel_step, size_t row_step,
                                       size_t steps) {
    return (pipeline){.rows = {.step = row_step},
                      .held = {(uintptr_t)panel, panel_step, {0, 16, 32, 48}},
                      .steps = steps};
}

#endif

#endif
