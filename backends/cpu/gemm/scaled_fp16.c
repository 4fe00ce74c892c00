/* Scales weights and inputs, and rounds them to float16. */
#include "common/simd/simd.h"
#include "cpu/gemm/scaled.h"

#include <math.h>

/* Inputs whose largest is from 1 to the limit need no scale of their own. This factor, a part of
 * the channels' scales, puts most layers' inputs there. */
#define USUAL_GAIN 8.0F

SIMD_INLINE vec finite_magnitudes(vec v) {
    return vec_select(vec_less(vec_abs(v), vec_splat(INFINITY)), vec_abs(v), vec_zero());
}

/* The next power of two above, but within bounds that leave room for the other scales. */
SIMD_INLINE vec power_above(vec magnitudes) {
    vec bounded = vec_clamp(magnitudes, vec_splat(0x1p-110F), vec_splat(0x1p125F));
    return vec_from_bits((vec_bits(bounded) & 0x7F800000) + 0x800000);
}

/* ---- Weights ---- */

static float column_scale(const float *column, size_t count) {
    vec largest = vec_zero();
    for (size_t k = 0; k < count; k += VEC_LANES)
        largest = vec_max(largest, finite_magnitudes(vec_load_up_to(column + k, count - k)));
    return vec_largest(power_above(largest));
}

static void find_scales(const float *from, size_t columns, size_t runs, size_t channels,
                        float *column_scales, float *channel_scales) {
    for (size_t n = 0; n < columns; n++) {
        column_scales[n] = column_scale(from, runs * channels);
        const float inverse = 1 / column_scales[n];
        for (size_t run = 0; run < runs; run++, from += channels)
            for (size_t k = 0; k < channels; k += VEC_LANES) {
                vec sizes = finite_magnitudes(vec_load_up_to(from + k, channels - k)) * inverse;
                vec_store(channel_scales + k, vec_max(sizes, vec_load(channel_scales + k)));
            }
    }
    for (size_t k = 0; k < channels; k += VEC_LANES)
        vec_store(channel_scales + k, power_above(vec_load(channel_scales + k)));
}

/* One run of up to four columns. A panel has a row of `step` halves for each term. */
static void pack_run(const float *from, size_t column_step, size_t columns, size_t channels,
                     const float *column_scales, const float *channel_scales, float16_t *to,
                     size_t step) {
    const vec by_column = 1 / vec_load(column_scales);
    for (size_t k = 0; k < channels; k += VEC_LANES) {
        vec square[VEC_LANES];
        const vec by_channel = 1 / vec_load(channel_scales + k);
        SIMD_UNROLL
        for (size_t n = 0; n < VEC_LANES; n++)
            square[n] = n < columns ? vec_load_up_to(from + n * column_step + k, channels - k) *
                                          by_column[n] * by_channel
                                    : vec_zero();
        vec_transpose(square);
        SIMD_UNROLL
        for (size_t i = 0; i < VEC_LANES; i++)
            if (k + i < channels)
                vst1_f16(to + (k + i) * step, vcvt_f16_f32(square[i]));
    }
}

void cpu_pack_scaled(const cpu_packing *packing, const float *from, size_t channels,
                     float *packed) {
    const size_t terms = cpu_round_up(channels, 2), runs = 2 * packing->depth / terms;
    const size_t columns = packing->columns, column_step = runs * channels;
    float *column_scales = packed + cpu_packed_floats(packing);
    float *channel_scales = packed + cpu_channel_scales_at(packing);
    memset(packed, 0,
           (cpu_channel_scales_at(packing) + cpu_round_up(channels, CPU_HALF_LANES)) *
               sizeof *packed);
    find_scales(from, columns, runs, channels, column_scales, channel_scales);
    for (size_t n = 0; n < columns; n += VEC_LANES) {
        const size_t first = n - n % packing->width;
        const size_t step = cpu_round_up(cpu_min(packing->width, columns - first), CPU_HALF_LANES);
        float16_t *to = (float16_t *)(packed + first * packing->depth) + (n - first);
        for (size_t run = 0; run < runs; run++)
            pack_run(from + n * column_step + run * channels, column_step, columns - n, channels,
                     column_scales + n, channel_scales, to + run * terms * step, step);
    }
    for (size_t n = 0; n < columns; n++)
        column_scales[n] /= USUAL_GAIN;
    for (size_t k = 0; k < channels; k++)
        channel_scales[k] *= USUAL_GAIN;
}

/* ---- Inputs ---- */

/* Eight values, or `count` if that is less. Returns the bits of their magnitudes. */
SIMD_INLINE uint16x8_t narrow_values(const float *from, const float *scales, size_t count,
                                     const float *gain, cpu_factor *to) {
    vec low = vec_load(scales), high = vec_load(scales + VEC_LANES);
    if (gain)
        low *= *gain, high *= *gain;
    low *= vec_load_up_to(from, count);
    high =
        count > VEC_LANES ? high * vec_load_up_to(from + VEC_LANES, count - VEC_LANES) : vec_zero();
    float16x8_t halves = vcvt_high_f16_f32(vcvt_f16_f32(low), high);
    vec_store_up_to(&to->f32, (vec)halves, cpu_factor_count(CPU_F16, count));
    return (uint16x8_t)vabsq_f16(halves);
}

SIMD_INLINE uint16x8_t narrow_pixel(const float *from, const float *scales, size_t channels,
                                    const float *gain, cpu_factor *to) {
    enum { EIGHT = CPU_HALF_LANES };
    uint16x8_t largest = vdupq_n_u16(0);
    for (; !gain && channels >= 2 * EIGHT; channels -= 2 * EIGHT) {
        vec v[4];
        SIMD_UNROLL
        for (int i = 0; i < 4; i++, from += VEC_LANES, scales += VEC_LANES)
            v[i] = vec_load(from) * vec_load(scales);
        SIMD_UNROLL
        for (int i = 0; i < 4; i += 2, to += VEC_LANES) {
            float16x8_t halves = vcvt_high_f16_f32(vcvt_f16_f32(v[i]), v[i + 1]);
            vec_store(&to->f32, (vec)halves);
            largest = vmaxq_u16(largest, (uint16x8_t)vabsq_f16(halves));
        }
    }
    size_t k = 0;
    for (; k + EIGHT <= channels; k += EIGHT)
        largest = vmaxq_u16(largest, narrow_values(from + k, scales + k, EIGHT, gain, to + k / 2));
    if (k < channels)
        largest =
            vmaxq_u16(largest, narrow_values(from + k, scales + k, channels - k, gain, to + k / 2));
    return largest;
}

/* Returns whether the results are in range. */
SIMD_INLINE bool narrow_lines(const cpu_scaled_lines *l, cpu_range lines, size_t pixels,
                              const float *gain) {
    enum { BITS_OF_ONE = 0x3C00, BITS_OF_LIMIT = 0x6000 };
    const size_t factors = cpu_factor_count(CPU_F16, l->channels);
    uint16x8_t largest = vdupq_n_u16(0);
    for (size_t line = lines.begin; line < lines.end; line++)
        for (size_t pixel = 0; pixel < pixels; pixel++)
            largest =
                vmaxq_u16(largest, narrow_pixel(l->from + line * l->from_step + pixel * l->channels,
                                                l->channel_scales, l->channels, gain,
                                                l->to + line * l->to_step + pixel * factors));
    const uint16_t bits = vmaxvq_u16(largest);
    return bits >= BITS_OF_ONE && bits < BITS_OF_LIMIT;
}

/* Narrows them again, as large as they may be. Returns the scale that undoes that. */
static float rescale_lines(const cpu_scaled_lines *l, cpu_range lines) {
    vec largest = vec_zero();
    for (size_t line = lines.begin; line < lines.end; line++) {
        const float *from = l->from + line * l->from_step;
        for (size_t pixel = 0; pixel < l->pixels; pixel++, from += l->channels)
            for (size_t k = 0; k < l->channels; k += VEC_LANES)
                largest =
                    vec_max(largest, finite_magnitudes(vec_load_up_to(from + k, l->channels - k)) *
                                         (vec_load(l->channel_scales + k) * (0.125F / USUAL_GAIN)));
    }
    if (vec_largest(largest) == 0)
        return 1;
    const float scale = vec_largest(power_above(largest)) * (8 * USUAL_GAIN / CPU_HALF_INPUT_LIMIT);
    narrow_lines(l, lines, l->pixels, &(float){1 / scale});
    return scale;
}

void cpu_narrow_scaled(const cpu_scaled_lines *lines) {
    const cpu_scaled_lines l = *lines;
    if (l.share_a_scale) {
        const cpu_range all = {0, l.lines};
        *l.scales = narrow_lines(&l, all, l.pixels, NULL) ? 1 : rescale_lines(lines, all);
        return;
    }
    for (size_t line = 0; line < l.lines; line++) {
        const cpu_range one = {line, line + 1};
        l.scales[line] = narrow_lines(&l, one, 1, NULL) ? 1 : rescale_lines(lines, one);
    }
}
