#include "common/simd/extremes.h"
#include "cpu/quant/simd/integer.h"

#include "cpu/quant/values.h"
#include <math.h>

/* For steps of any size. */
SIMD_INLINE ivec limit_to_bytes(const vec steps[4], const quant_format *format) {
    quant_rounding rounding = quant_rounding_of(format);
    vec limited[4];
    SIMD_UNROLL
    for (int i = 0; i < 4; i++)
        limited[i] = vec_min(vec_max(steps[i], vec_splat(-512)), vec_splat(512));
    return round_to_bytes(limited, &rounding);
}

SIMD_INLINE void requantize_column(const quant_block *block, const quant_format *format,
                                   size_t column, size_t count) {
    size_t sum_stride = block->sum_stride, output_stride = block->output_stride, rows = block->rows;
    const int32_t *sums = block->sums + column;
    int8_t *to = (int8_t *)block->output + column;
    vec scales = vec_load(block->scales + column), steps[4];
    for (; rows >= 4; rows -= 4, sums += 4 * sum_stride, to += 4 * output_stride) {
        SIMD_UNROLL
        for (int i = 0; i < 4; i++)
            steps[i] = vec_from_int(ivec_load(sums + i * sum_stride)) * scales;
        ivec bytes = limit_to_bytes(steps, format);
        SIMD_UNROLL
        for (int i = 0; i < 4; i++)
            piece_store(to + i * output_stride, bytes, i, count);
    }
    for (; rows; rows--, sums += sum_stride, to += output_stride) {
        steps[0] = steps[1] = steps[2] = steps[3] = vec_from_int(ivec_load(sums)) * scales;
        piece_store(to, limit_to_bytes(steps, format), 0, count);
    }
}

SIMD_INLINE void requantize_four_columns(const quant_block *block, const quant_format *format,
                                         size_t column) {
    const int32_t *sums = block->sums + column;
    int8_t *to = (int8_t *)block->output + column;
    vec scales[4], steps[4];
    SIMD_UNROLL
    for (int i = 0; i < 4; i++)
        scales[i] = vec_load(block->scales + column + i * VEC_LANES);
    for (size_t row = 0; row < block->rows; row++) {
        SIMD_UNROLL
        for (int i = 0; i < 4; i++)
            steps[i] = vec_from_int(ivec_load(sums + i * VEC_LANES)) * scales[i];
        bytes_store(to, limit_to_bytes(steps, format), VEC_BYTES);
        sums += block->sum_stride;
        to += block->output_stride;
    }
}

/* Kernels copy their arguments, which a store of bytes could otherwise alias. */
static void requantize(const quant_block *given_block, const quant_format *given_format) {
    quant_block block = *given_block;
    quant_format format = *given_format;
    size_t column = 0;
    for (; column + VEC_BYTES <= block.columns; column += VEC_BYTES)
        requantize_four_columns(&block, &format, column);
    for (; column + VEC_LANES <= block.columns; column += VEC_LANES)
        requantize_column(&block, &format, column, VEC_LANES);
    if (column < block.columns)
        requantize_column(&block, &format, column, (block.columns - column) % VEC_LANES);
}

static void lower_rows(int32_t *sums, size_t rows, size_t stride, const int32_t *amounts) {
    for (size_t row = 0; row < rows; row++, sums += stride) {
        uvec amount = (uvec)ivec_splat(amounts[row * VEC_LANES]);
        for (size_t i = 0; i < stride; i += VEC_LANES)
            ivec_store(sums + i, (ivec)((uvec)ivec_load(sums + i) - amount));
    }
}

typedef double dvec __attribute__((vector_size(2 * sizeof(vec)), aligned(8), may_alias));

static void add_to_totals(double *totals, const int32_t *sums, size_t count) {
    for (size_t i = 0; i < count; i += VEC_LANES)
        *(dvec *)(totals + i) += __builtin_convertvector(ivec_load(sums + i), dvec);
}

static void multiply_words(double *totals, const int16_t *row, size_t step, const double *panel,
                           size_t depth) {
    typedef double doubles __attribute__((vector_size(sizeof(vec)), aligned(8), may_alias));
    enum { VECTORS = QUANT_WORD_COLUMNS * sizeof(double) / sizeof(doubles) };
    doubles sums[VECTORS] = {0};
    for (size_t k = 0; k < depth; k++, panel += QUANT_WORD_COLUMNS) {
        SIMD_UNROLL
        for (int v = 0; v < VECTORS; v++)
            sums[v] += ((const doubles *)panel)[v] * (double)row[k * step];
    }
    SIMD_UNROLL
    for (int v = 0; v < VECTORS; v++)
        ((doubles *)totals)[v] = sums[v];
}

static void requantize_totals(const quant_block *given, const double *totals, const double *biases,
                              const quant_format *format) {
    quant_block block = *given;
    vec low = vec_splat((float)(format->low - format->zero));
    vec high = vec_splat((float)(format->high - format->zero));
    int32_t zero = format->zero;
    for (size_t row = 0; row < block.rows; row++, totals += block.sum_stride) {
        int16_t *to = (int16_t *)block.output + row * block.output_stride;
        for (size_t i = 0; i < block.columns; i += VEC_LANES) {
            dvec total = *(const dvec *)(totals + i) + *(const dvec *)(biases + i);
            vec steps = __builtin_convertvector(total, vec) * vec_load(block.scales + i);
            words_store(to + i, vec_round_to_int(vec_clamp(steps, low, high)) + zero,
                        block.columns - i);
        }
    }
}

/* So many vectors of columns, each with `count` lanes. */
SIMD_INLINE void columns_to_floats(const quant_block *block, const quant_to_float *how,
                                   size_t column, size_t vectors, size_t count, bool has_ceiling) {
    const vec low = vec_splat(how->low), high = vec_splat(how->high);
    uvec column_sums[4];
    vec scales[4], biases[4];
    SIMD_UNROLL
    for (size_t i = 0; i < vectors; i++) {
        size_t at = column + i * VEC_LANES;
        column_sums[i] = -(uvec)ivec_load(how->column_sums + at);
        scales[i] = vec_load(block->scales + at);
        biases[i] = how->biases ? vec_load_up_to(how->biases + at, count) : vec_zero();
    }
    const int32_t *sums = block->sums + column;
    float *to = (float *)block->output + column;
    const quant_grid *grid = how->grids;
    for (size_t row = 0; row < block->rows; row++, grid += how->by_row) {
        const uint32_t zero = (uint32_t)(grid->zero + how->offset);
        const float scale = grid->scale;
        vec results[4];
        SIMD_UNROLL
        for (size_t i = 0; i < vectors; i++) {
            ivec total = ivec_add(ivec_load(sums + i * VEC_LANES), (ivec)(column_sums[i] * zero));
            vec result = vec_from_int(total) * (scales[i] * scale) + biases[i];
            results[i] = has_ceiling ? vec_clamp(result, low, high) : vec_max(low, result);
        }
        SIMD_UNROLL
        for (size_t i = 0; i < vectors; i++)
            vec_store_up_to(to + i * VEC_LANES, results[i], count);
        sums += block->sum_stride, to += block->output_stride;
    }
}

static void sums_to_floats(const quant_block *given_block, const quant_to_float *given) {
    quant_block block = *given_block;
    quant_to_float how = *given;
    size_t column = 0;
    for (; how.high == INFINITY && column + 4 * VEC_LANES <= block.columns; column += 4 * VEC_LANES)
        columns_to_floats(&block, &how, column, 4, VEC_LANES, false);
    for (; column + 2 * VEC_LANES <= block.columns; column += 2 * VEC_LANES)
        columns_to_floats(&block, &how, column, 2, VEC_LANES, true);
    for (; column < block.columns; column += VEC_LANES)
        columns_to_floats(&block, &how, column, 1, block.columns - column, true);
}

/* What is left of `count` values for the vector that begins at `at`. */
SIMD_INLINE size_t left_at(size_t count, size_t at) {
    return count > at ? count - at : 0;
}

/* Instruction sets disagree on the integer for a NaN, so it becomes zero. */
SIMD_INLINE vec without_nan(vec v) {
    return vec_select(vec_equal(v, v), v, vec_zero());
}

SIMD_INLINE void quantize_bytes(int8_t *to, const float *from, size_t count, float inverse,
                                const quant_format *format) {
    vec steps[4];
    SIMD_UNROLL
    for (int i = 0; i < 4; i++) {
        size_t left = left_at(count, i * VEC_LANES);
        steps[i] =
            left ? without_nan(vec_load_up_to(from + i * VEC_LANES, left) * inverse) : vec_zero();
    }
    bytes_store(to, limit_to_bytes(steps, format), count);
}

static void quantize(void *to, const float *from, size_t count, const quant_format *given) {
    quant_format format = *given;
    float inverse = 1 / format.scale;
    size_t i = 0;
    if (format.bytes == 1) {
        for (; i + VEC_BYTES <= count; i += VEC_BYTES)
            quantize_bytes((int8_t *)to + i, from + i, VEC_BYTES, inverse, &format);
        if (i < count)
            quantize_bytes((int8_t *)to + i, from + i, count - i, inverse, &format);
        return;
    }
    vec low = vec_splat((float)(format.low - format.zero));
    vec high = vec_splat((float)(format.high - format.zero));
    for (; i < count; i += VEC_LANES) {
        vec steps =
            vec_clamp(without_nan(vec_load_up_to(from + i, count - i) * inverse), low, high);
        words_store((int16_t *)to + i, ivec_add(vec_round_to_int(steps), ivec_splat(format.zero)),
                    count - i);
    }
}

SIMD_INLINE ivec load_bytes(const int8_t *from, size_t count, const quant_format *format) {
    return piece_widen(from, count) ^ format->flip;
}

SIMD_INLINE vec to_reals(ivec values, const quant_format *format) {
    return vec_from_int(values - format->zero) * format->scale;
}

static void dequantize(float *to, const void *from, size_t count, const quant_format *given) {
    quant_format format = *given;
    for (size_t i = 0; i < count; i += VEC_LANES) {
        ivec values = format.bytes == 1 ? load_bytes((const int8_t *)from + i, count - i, &format)
                                        : words_widen((const int16_t *)from + i, count - i);
        vec_store_up_to(to + i, to_reals(values, &format), count - i);
    }
}

SIMD_INLINE void pair_vectors(int8_t *to, const int8_t *first, const int8_t *second, size_t count,
                              const quant_arithmetic *how, bool multiplies) {
    quant_rounding rounding = quant_rounding_of(&how->output);
    ivec a = bytes_load(first, count) ^ rounding.flip,
         b = bytes_load(second, count) ^ rounding.flip;
    float a_zero = (float)how->first.zero, b_zero = (float)how->second.zero;
    /* A sum leaves the zero points in its operands, and takes their share away once. */
    float start = -a_zero * how->first.scale - b_zero * how->second.scale;
    vec steps[4];
    SIMD_UNROLL
    for (int i = 0; i < 4; i++) {
        vec x = vec_from_int(piece_widen((const int8_t *)&a + i * VEC_LANES, VEC_LANES));
        vec y = vec_from_int(piece_widen((const int8_t *)&b + i * VEC_LANES, VEC_LANES));
        steps[i] = multiplies ? (x - a_zero) * (y - b_zero) * how->first.scale
                              : x * how->first.scale + y * how->second.scale + start;
    }
    bytes_store(to, round_to_bytes(steps, &rounding), count);
}

static void add_or_multiply(int8_t *to, const int8_t *first, const int8_t *second, size_t count,
                            const quant_arithmetic *given) {
    quant_arithmetic how = *given;
    size_t i = 0;
    for (; how.multiplies && i + VEC_BYTES <= count; i += VEC_BYTES)
        pair_vectors(to + i, first + i, second + i, VEC_BYTES, &how, true);
    for (; i + VEC_BYTES <= count; i += VEC_BYTES)
        pair_vectors(to + i, first + i, second + i, VEC_BYTES, &how, false);
    if (i < count)
        pair_vectors(to + i, first + i, second + i, count - i, &how, how.multiplies);
}

SIMD_INLINE vec combine_vectors(vec a, vec b, quant_operation operation) {
    switch (operation) {
    case QUANT_ADD:
        return a + b;
    case QUANT_MULTIPLY:
        return a * b;
    case QUANT_DIVIDE:
        return a / b;
    case QUANT_SQUARED_DIFFERENCE:
        return (a - b) * (a - b);
    case QUANT_MAXIMUM:
        return vec_max(a, b);
    case QUANT_MINIMUM:
        return vec_min(a, b);
    default:
        return vec_select(vec_less(a, vec_zero()), a * b, a);
    }
}

static void combine(float *first, const float *second, size_t count, quant_operation operation) {
    for (size_t i = 0; i < count; i += VEC_LANES)
        vec_store(first + i, combine_vectors(vec_load(first + i), vec_load(second + i), operation));
}

SIMD_INLINE ivec sum_channels(const quant_window *window, size_t channel, size_t count,
                              const quant_format *format, size_t bytes) {
    ivec sums = {0};
    for (size_t row = 0; row < window->rows; row++) {
        const int8_t *from = window->first + row * window->row_stride + channel * bytes;
        for (size_t column = 0; column < window->columns; column++) {
            const int8_t *pixel = from + column * window->column_stride;
            sums += bytes == 1 ? load_bytes(pixel, count, format) : words_widen(pixel, count);
        }
    }
    return sums;
}

static void sum_window(int32_t *sums, const quant_window *window, const quant_format *format,
                       int32_t start) {
    for (size_t channel = 0; channel < window->channels; channel += VEC_LANES) {
        size_t count = window->channels - channel;
        ivec total = format->bytes == 2   ? sum_channels(window, channel, count, format, 2)
                     : count >= VEC_LANES ? sum_channels(window, channel, VEC_LANES, format, 1)
                                          : sum_channels(window, channel, count, format, 1);
        ivec_store(sums + channel, total + start);
    }
}

static void scale_sums(void *to, int32_t *sums, size_t count, float scale,
                       const quant_format *format) {
    quant_format steps = *format;
    steps.scale = 1;
    for (size_t i = 0; i < count; i += VEC_LANES)
        vec_store((float *)sums + i, vec_from_int(ivec_load(sums + i)) * scale);
    quantize(to, (const float *)sums, count, &steps);
}

static void max_window(int8_t *to, const quant_window *window, const quant_format *format,
                       int32_t invert) {
    ivec order = bytes_splat(format->flip ^ invert);
    ivec floor = bytes_splat(invert ? ~format->high : format->low);
    ivec ceiling = bytes_splat(invert ? ~format->low : format->high);
    for (size_t channel = 0; channel < window->channels; channel += VEC_BYTES) {
        size_t count = window->channels - channel;
        ivec best = floor;
        for (size_t row = 0; row < window->rows; row++) {
            const int8_t *from = window->first + row * window->row_stride + channel;
            for (size_t column = 0; column < window->columns; column++)
                best = bytes_max(best,
                                 bytes_load(from + column * window->column_stride, count) ^ order);
        }
        bytes_store(to + channel, bytes_min(best, ceiling) ^ order, count);
    }
}

static void sum_rows(int32_t *sums, const int8_t *from, size_t rows, size_t length,
                     const quant_format *given, int32_t start) {
    quant_format format = *given;
    size_t rest = length % VEC_LANES;
    start -=
        rest ? (int32_t)(VEC_LANES - rest) * format.flip : 0; /* absent lanes are flipped too */
    for (size_t row = 0; row < rows; row++, from += length) {
        ivec total = rest ? load_bytes(from + length - rest, rest, &format) : (ivec){0};
        for (size_t i = 0; i + VEC_LANES <= length; i += VEC_LANES)
            total += load_bytes(from + i, VEC_LANES, &format);
        sums[row] = (int32_t)vec_sum(vec_from_int(total)) + start;
    }
}

static void max_rows(int8_t *to, const int8_t *from, size_t rows, size_t length,
                     const quant_format *format, int32_t invert) {
    int32_t order = format->flip ^ invert;
    for (size_t row = 0; row < rows; row++, from += length) {
        int32_t best = INT8_MIN;
        if (length >= VEC_LANES) {
            ivec lanes = piece_widen(from + length - VEC_LANES, VEC_LANES) ^ order;
            for (size_t i = 0; i + VEC_LANES < length; i += VEC_LANES)
                lanes = ivec_max(lanes, piece_widen(from + i, VEC_LANES) ^ order);
            best = (int32_t)vec_largest(vec_from_int(lanes));
        }
        for (size_t i = 0; length < VEC_LANES && i < length; i++)
            best = (from[i] ^ order) > best ? from[i] ^ order : best;
        to[row] = (int8_t)(best ^ order);
    }
}

static void blend(const cpu_blend *blends, size_t count, size_t channels, float *to,
                  const float *from) {
    for (size_t i = 0; i < count; i++, to += channels) {
        const float *a = from + (size_t)blends[i].first * channels;
        const float *b = from + (size_t)blends[i].second * channels;
        float share = blends[i].share;
        size_t c = 0;
        for (; c + VEC_LANES <= channels || (VEC_FREE_MASKS && c + 1 < channels); c += VEC_LANES) {
            vec first = vec_load_up_to(a + c, channels - c);
            vec_store_up_to(to + c, first + (vec_load_up_to(b + c, channels - c) - first) * share,
                            channels - c);
        }
        for (; c < channels; c++)
            to[c] = a[c] + (b[c] - a[c]) * share;
    }
}

static void look_up(int8_t *to, const int8_t *from, size_t count, const int8_t table[256]) {
    for (size_t i = 0; i < count; i += VEC_BYTES)
        bytes_store(to + i, bytes_look_up(table, bytes_load(from + i, count - i)), count - i);
}

/* Unlike vec_exp(), this has no fused multiply-add. `x` is within 80 of zero. */
SIMD_INLINE vec unfused_exp(vec x) {
    vec twos = vec_round(x * 1.44269504F), rest = x - twos * 0.693147181F, series = vec_splat(1);
    SIMD_UNROLL
    for (int term = 6; term > 0; term--)
        series = series * (rest * (1.0F / (float)term)) + 1;
    return series * vec_from_bits((vec_round_to_int(twos) + 127) << 23);
}

static void squash(float *to, const float *from, size_t count, float limit, bool is_tanh) {
    vec high = vec_splat(limit < 40 ? limit : 40);
    float factor = is_tanh ? 2 : 1;
    for (size_t i = 0; i < count; i += VEC_LANES) {
        vec given = vec_load(from + i), x = vec_clamp(without_nan(given), -high, high);
        vec_store(to + i,
                  vec_unless_nan(given, factor / (unfused_exp(x * -factor) + 1) - (factor - 1)));
    }
}

static void blend_cell(float *cell, const float *kept, const float *taken, const float *fresh,
                       size_t count, float limit) {
    for (size_t i = 0; i < count; i += VEC_LANES) {
        vec keep = vec_load(kept + i), take = taken ? vec_load(taken + i) : 1 - keep;
        vec_store(cell + i, vec_clamp(keep * vec_load(cell + i) + take * vec_load(fresh + i),
                                      vec_splat(-limit), vec_splat(limit)));
    }
}

static void expand_nibbles(int8_t *to, const uint8_t *from, size_t count) {
    const size_t group = QUANT_NIBBLE_GROUP;
    for (const uint8_t *end = from + count; from < end; from += group, to += 2 * group) {
        SIMD_UNROLL
        for (size_t i = 0; i < group; i += sizeof(ivec)) {
            ivec both = ivec_load((const int32_t *)(from + i));
            ivec_store((int32_t *)(to + i), (ivec)((bvec)(both & 0x0F0F0F0F) - 8));
            ivec_store((int32_t *)(to + group + i), (ivec)((bvec)(both >> 4 & 0x0F0F0F0F) - 8));
        }
    }
}

CPU_TABLE(quant_value_kernels) = {
    requantize,     lower_rows, add_to_totals, multiply_words,  requantize_totals,
    sums_to_floats, quantize,   dequantize,    add_or_multiply, combine,
    sum_window,     scale_sums, max_window,    sum_rows,        max_rows,
    blend,          look_up,    squash,        blend_cell,      expand_nibbles,
};
