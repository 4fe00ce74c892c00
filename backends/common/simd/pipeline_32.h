/* The instructions of pipeline.h on Armv7, which has only floats and pairs. Core registers are few,
 * so addresses are left to the compiler. */
#ifndef FERRY_COMMON_SIMD_PIPELINE_32_H
#define FERRY_COMMON_SIMD_PIPELINE_32_H

typedef float32x2_t pipeline_row;

/* A multiplication reaches a 16-bit lane in eight of the registers, and a float in sixteen. */
SIMD_INLINE pipeline_row pipeline_load_row(pipeline_kind kind, const pipeline_operand *rows,
                                           int row) {
    pipeline_row v;
    if (kind == PIPELINE_PAIRS)
        __asm__ volatile("vld1.32 {%P0[]}, [%1]" : "=x"(v) : "r"(rows->at + rows->starts[row]));
    else
        __asm__ volatile("vld1.32 {%P0[]}, [%1]" : "=t"(v) : "r"(rows->at + rows->starts[row]));
    return v;
}

SIMD_INLINE vec pipeline_load_held(pipeline_kind kind, const pipeline_operand *held, int index) {
    vec v;
    if (kind == PIPELINE_PAIRS)
        __asm__ volatile("vld1.8 {%e0}, [%1]" : "=w"(v) : "r"(held->at + held->starts[index]));
    else
        __asm__ volatile("vld1.32 {%e0, %f0}, [%1]"
                         : "=w"(v)
                         : "r"(held->at + held->starts[index]));
    return v;
}

SIMD_INLINE void pipeline_complete(pipeline_kind kind, int vectors, const pipeline_operand *from,
                                   vec held[4]) {
    (void)from;
    SIMD_UNROLL
    for (int v = 0; v < vectors; v++)
        if (kind == PIPELINE_PAIRS)
            __asm__ volatile("vmovl.s8 %q0, %e0" : "+w"(held[v]));
    SIMD_UNROLL
    for (int v = 0; v < vectors; v++)
        if (kind == PIPELINE_PAIRS)
            __asm__ volatile("vuzp.16 %e0, %f0" : "+w"(held[v]));
}

SIMD_INLINE vec pipeline_add(pipeline_kind kind, int pass, vec sum, vec held, pipeline_row row) {
    if (kind == PIPELINE_FLOATS)
        __asm__ volatile("vmla.f32 %q0, %q1, %P2[0]" : "+w"(sum) : "w"(held), "t"(row));
    else if (pass == 0)
        __asm__ volatile("vmlal.s16 %q0, %e1, %P2[0]" : "+w"(sum) : "w"(held), "x"(row));
    else
        __asm__ volatile("vmlal.s16 %q0, %f1, %P2[1]" : "+w"(sum) : "w"(held), "x"(row));
    return sum;
}

SIMD_INLINE void pipeline_advance(bool is_listed, pipeline *p, pipeline_operand *operand) {
    operand->at = is_listed ? *++p->offsets : operand->at + operand->step;
    SIMD_KEEP_SCALAR(operand->at);
}

SIMD_INLINE void pipeline_fetch(cpu_fetcher *ahead) {
    cpu_fetch(ahead);
}

SIMD_INLINE uintptr_t pipeline_find_last(pipeline_operand *operand, int vectors, size_t steps) {
    (void)vectors;
    return operand->at + (steps - 1) * operand->step;
}

#endif
