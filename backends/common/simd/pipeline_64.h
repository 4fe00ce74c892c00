/* The instructions of pipeline.h on 64-bit Arm. */
#ifndef FERRY_COMMON_SIMD_PIPELINE_64_H
#define FERRY_COMMON_SIMD_PIPELINE_64_H

typedef vec pipeline_row;

#define PIPELINE_LOAD(instruction, registers, to, operand, index)                                  \
    __asm__ volatile(instruction ", [%1, %2]"                                                      \
                     : registers(to)                                                               \
                     : "r"((operand)->at), "r"((operand)->starts[index]))

/* A multiplication by a 16-bit lane reaches only the first sixteen registers. */
SIMD_INLINE vec pipeline_load_row(pipeline_kind kind, const pipeline_operand *rows, int row) {
    vec v;
    if (kind == PIPELINE_HALVES)
        PIPELINE_LOAD("ldr %h0", "=x", v, rows, row);
    else if (kind == PIPELINE_PAIRS)
        PIPELINE_LOAD("ldr %s0", "=x", v, rows, row);
    else if (kind == PIPELINE_MATRICES)
        PIPELINE_LOAD("ldr %q0", "=w", v, rows, row);
    else
        PIPELINE_LOAD("ldr %s0", "=w", v, rows, row);
    return v;
}

SIMD_INLINE vec pipeline_load_held(pipeline_kind kind, const pipeline_operand *held, int index) {
    vec v;
    if (kind == PIPELINE_PAIRS || kind == PIPELINE_MATRICES)
        PIPELINE_LOAD("ldr %d0", "=w", v, held, index);
    else
        PIPELINE_LOAD("ldr %q0", "=w", v, held, index);
    return v;
}

/* Makes whole vectors of those that pipeline_load_held() has filled by half. */
SIMD_INLINE void pipeline_complete(pipeline_kind kind, int vectors, const pipeline_operand *from,
                                   vec held[4]) {
    const uint8x16_t order = {0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15};
    vec upper[4];
    SIMD_UNROLL
    for (int v = 0; v < vectors; v++) {
        if (kind == PIPELINE_PAIRS)
            __asm__ volatile("sxtl %0.8h, %0.8b" : "+w"(held[v]));
        if (kind == PIPELINE_MATRICES)
            upper[v] = pipeline_load_held(kind, from, 4 + v);
    }
    SIMD_UNROLL
    for (int v = 0; v < vectors; v++) {
        if (kind == PIPELINE_PAIRS)
            __asm__ volatile("tbl %0.16b, {%0.16b}, %1.16b" : "+w"(held[v]) : "w"(order));
        if (kind == PIPELINE_MATRICES)
            __asm__ volatile("zip1 %0.2d, %0.2d, %1.2d" : "+w"(held[v]) : "w"(upper[v]));
    }
}

SIMD_INLINE vec pipeline_add(pipeline_kind kind, int pass, vec sum, vec held, vec row) {
    if (kind == PIPELINE_FLOATS)
        __asm__ volatile("fmla %0.4s, %1.4s, %2.s[0]" : "+w"(sum) : "w"(held), "w"(row));
    if (kind == PIPELINE_PAIRS && pass == 0)
        __asm__ volatile("smlal %0.4s, %1.4h, %2.h[0]" : "+w"(sum) : "w"(held), "x"(row));
    if (kind == PIPELINE_PAIRS && pass == 1)
        __asm__ volatile("smlal2 %0.4s, %1.8h, %2.h[1]" : "+w"(sum) : "w"(held), "x"(row));
#ifdef __ARM_FEATURE_FP16_VECTOR_ARITHMETIC
    if (kind == PIPELINE_HALVES)
        __asm__ volatile("fmla %0.8h, %1.8h, %2.h[0]" : "+w"(sum) : "w"(held), "x"(row));
#endif
#ifdef __ARM_FEATURE_DOTPROD
    if (kind == PIPELINE_QUADS)
        __asm__ volatile("sdot %0.4s, %1.16b, %2.4b[0]" : "+w"(sum) : "w"(held), "w"(row));
#endif
#ifdef __ARM_FEATURE_MATMUL_INT8
    if (kind == PIPELINE_MATRICES)
        __asm__ volatile("smmla %0.4s, %1.16b, %2.16b" : "+w"(sum) : "w"(held), "w"(row));
#endif
    return sum;
}

SIMD_INLINE void pipeline_advance(bool is_listed, pipeline *p, pipeline_operand *operand) {
    if (is_listed)
        __asm__ volatile("ldr %w0, [%1, #4]\n\tadd %1, %1, #4"
                         : "=&r"(operand->at), "+r"(p->offsets));
    else
        __asm__ volatile("add %0, %0, %1" : "+r"(operand->at) : "r"(operand->step));
}

SIMD_INLINE void pipeline_fetch(cpu_fetcher *ahead) {
    __asm__ volatile("prfm pldl2keep, [%0]\n\tadd %0, %0, %1" : "+r"(ahead->at) : "r"(ahead->step));
}

/* Returns the last step's `at`. It is made zero, which spares a comparison. */
SIMD_INLINE uintptr_t pipeline_find_last(pipeline_operand *operand, int vectors, size_t steps) {
    const uintptr_t last = operand->at + (steps - 1) * operand->step;
    operand->at -= last;
    SIMD_UNROLL
    for (int i = 0; i < vectors; i++)
        operand->starts[i] += last;
    return 0;
}

#endif
