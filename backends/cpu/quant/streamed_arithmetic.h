/* How each target multiplies stored weights by bytes. The including file defines STREAMED_QUADS if
 * the target has dot_quads(). */
#ifndef FERRY_CPU_QUANT_STREAMED_ARITHMETIC_H
#define FERRY_CPU_QUANT_STREAMED_ARITHMETIC_H

#include "common/simd/widen.h"
#include "cpu/quant/simd/integer.h"
#include "cpu/quant/streamed.h"

#ifndef STREAMED_QUADS
#define STREAMED_QUADS 0
#endif

typedef int16_t word_vec __attribute__((vector_size(sizeof(ivec))));
typedef uint16_t unsigned_word_vec __attribute__((vector_size(sizeof(ivec))));

/* x86 multiplies unsigned bytes by signed ones, so there the weights are raised by this much. */
SIMD_INLINE int32_t weight_offset(bool nibbles) {
    return nibbles ? QUAD_OFFSET / 16 : STREAMED_QUADS * QUAD_OFFSET;
}

/* Elsewhere an int4 weight is the high half of a signed byte, which the input's scales undo. */
SIMD_INLINE float weight_unit(bool nibbles) {
    return nibbles && !QUAD_OFFSET ? 0.0625F : 1;
}

/* x86 without VNNI: a block's products with int4 weights fit 16 bits. */
SIMD_INLINE bool sums_in_words(bool nibbles) {
    return nibbles && QUAD_OFFSET && !STREAMED_QUADS;
}

/* Any other target without dot_quads() takes even and odd bytes apart, as two planes of words. */
SIMD_INLINE size_t plane_count(bool nibbles) {
    return STREAMED_QUADS || sums_in_words(nibbles) ? 1 : 2;
}

SIMD_INLINE ivec plane_of(ivec bytes, size_t plane) {
    return (ivec)((plane ? (word_vec)bytes : (word_vec)((unsigned_word_vec)bytes << 8)) >> 8);
}

/* The even or the odd weights of a vector of int4, or a vector of int8, ready to be multiplied. */
SIMD_INLINE ivec weights_of(ivec stored, bool nibbles, size_t odd) {
    if (!nibbles)
        return stored ^ bytes_splat(-weight_offset(false));
    if (QUAD_OFFSET)
        return ((odd ? (ivec)((uvec)stored >> 4) : stored) ^ bytes_splat(8)) & bytes_splat(15);
#ifdef FERRY_COMMON_SIMD_NEON_H
    if (!odd)
        return (ivec)vshlq_n_s8((int8x16_t)stored, 4);
#endif
    return (odd ? stored : (ivec)((uvec)stored << 4)) & bytes_splat(-16);
}

SIMD_INLINE ivec add_to_words(ivec words, ivec weights, ivec inputs) {
#if QUAD_OFFSET
    return (ivec)((word_vec)words + (word_vec)bytes_multiply_pairs(weights, inputs));
#else
    (void)weights, (void)inputs;
    return words;
#endif
}

SIMD_INLINE ivec add_words(ivec sums, ivec words) {
    return dot_pairs(sums, words, words_splat(1));
}

/* Adds four products to each lane. */
SIMD_INLINE ivec add_products(ivec sums, ivec weights, ivec inputs, bool nibbles) {
    (void)nibbles;
#if STREAMED_QUADS
    return dot_quads(sums, weights, inputs);
#elif defined(FERRY_COMMON_SIMD_NEON_H)
    return dot_quads_in_words(sums, weights, inputs);
#else
    if (sums_in_words(nibbles))
        return add_words(sums, add_to_words((ivec){0}, weights, inputs));
    return dot_pairs(dot_pairs(sums, plane_of(weights, 0), plane_of(inputs, 0)),
                     plane_of(weights, 1), plane_of(inputs, 1));
#endif
}

/* Takes from each lane what the weights' offset will add to it. */
SIMD_INLINE ivec subtract_offset(ivec sums, ivec inputs, bool nibbles) {
    ivec offset = bytes_splat((int8_t)weight_offset(nibbles));
    return weight_offset(nibbles) ? sums - add_products((ivec){0}, offset, inputs, nibbles) : sums;
}

SIMD_INLINE size_t stored_row_bytes(streamed_form form) {
    return form.nibbles ? form.depth / 2 : form.depth;
}

/* Of inputs and of staged weights: where the first half of a block lies, and how much further the
 * second. */
SIMD_INLINE size_t place_in_chunk(size_t block, bool nibbles) {
    return block % (STREAMED_CHUNK / STREAMED_BLOCK) * (nibbles ? 16 : 32);
}

SIMD_INLINE size_t half_step(bool nibbles) {
    return nibbles ? STREAMED_CHUNK / 2 : 16;
}

/* Converts `count` of a strip's scales from `first` on, or a vector of them if there are more. */
SIMD_INLINE vec load_block_scales(const streamed_strip *strip, size_t first, size_t count) {
    if (strip->scale_type == FERRY_FLOAT32)
        return vec_load_up_to((const float *)strip->block_scales + first, count);
    const uint16_t *halves = (const uint16_t *)strip->block_scales + first;
    if (strip->scale_type == FERRY_BFLOAT16)
        return (vec)((uvec)words_widen(halves, count) << 16);
    if (count >= VEC_LANES)
        return vec_load_halves(halves);
    uint16_t few[2 * VEC_LANES];
    bytes_store(few, bytes_load(halves, 2 * count), VEC_BYTES);
    return vec_load_halves(few);
}

/* Calls a function whose first two parameters are constants. */
#define BY_FORM(function, form, ...)                                                               \
    ((form).nibbles ? ((form).blockwise ? function(true, true, __VA_ARGS__)                        \
                                        : function(true, false, __VA_ARGS__))                      \
                    : ((form).blockwise ? function(false, true, __VA_ARGS__)                       \
                                        : function(false, false, __VA_ARGS__)))

#endif
