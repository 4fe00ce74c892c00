/* Makes the table of derivative.h for a target. A lane holds STEP channels of one column: four
 * bytes where the target has dot_quads(), or else two words. */
#ifndef FERRY_CPU_QUANT_DERIVATIVE_KERNELS_H
#define FERRY_CPU_QUANT_DERIVATIVE_KERNELS_H

#include "common/targets.h"
#include "cpu/quant/derivative.h"
#include "cpu/quant/streamed_arithmetic.h"

#include <float.h>
#include <math.h>

enum {
    STEP = STREAMED_QUADS ? 4 : 2,
    STEPS = DERIVATIVE_CHANNELS / STEP,
    GROUP_STEPS = STREAMED_GROUP / STEP,
    GROUPS = DERIVATIVE_CHANNELS / STREAMED_GROUP,
    ROWS = DERIVATIVE_TILE_ROWS,
    VECTORS = VEC_REGISTERS == 32 ? 4 : 2,
    PANEL_COLUMNS = VECTORS * VEC_LANES,
    RAISED = STREAMED_QUADS * QUAD_OFFSET, /* x86 wants the rounded derivative unsigned */
};

/* The factors of the two channels in a lane's words follow this, for each block. */
typedef struct workspace {
    ivec panel[STEPS][VECTORS];
    ivec starts[GROUPS][VECTORS]; /* undo RAISED */
    float channel_scales[DERIVATIVE_CHANNELS];
    float spare_row[STREAMED_GROUP]; /* takes a tile's rows past the last */
} workspace;

typedef struct rounded_row {
    int32_t lanes[STEPS];
    float scales[GROUPS];
} rounded_row;

SIMD_INLINE size_t factor_step(streamed_form form) {
    return cpu_round_up(form.blockwise ? form.depth / STREAMED_BLOCK : 1, 16);
}

SIMD_INLINE size_t factor_count(streamed_form form) {
    return DERIVATIVE_CHANNELS / 2 * factor_step(form);
}

static size_t scratch_bytes(streamed_form form, size_t rows) {
    return cpu_round_up(sizeof(workspace) + factor_count(form) * sizeof(int32_t) +
                            cpu_round_up(rows, ROWS) * sizeof(rounded_row),
                        64);
}

/* The channel in the low or the high word of a pair. Two pairs make the bytes of a quad. */
SIMD_INLINE size_t channel_of(size_t pair, size_t high) {
    return STREAMED_QUADS ? pair / 2 * 4 + pair % 2 + 2 * high : 2 * pair + high;
}

SIMD_INLINE ivec join_words(ivec low, ivec high) {
    return (ivec)(((uvec)low & 0xffff) | (uvec)high << 16);
}

/* The bits of floats are in the same order as their magnitudes. A NaN counts as infinite. */
SIMD_INLINE float largest_of(ivec magnitudes) {
    return vec_largest(vec_from_bits(ivec_min(magnitudes, vec_bits(vec_splat(INFINITY)))));
}

SIMD_INLINE bool can_round_by(float largest) {
    return largest >= 0x1p16F * FLT_MIN && largest < INFINITY;
}

SIMD_INLINE vec block_scales_at(const streamed_strip *w, size_t channel, size_t block) {
    const size_t blocks = w->form.depth >> w->block_shift;
    return load_block_scales(w, cpu_min(channel, w->channels - 1) * blocks + block, blocks - block);
}

/* A staged weight is the stored one times its factor, over 256. The channel's largest block scale
 * gets the factor that just fits a byte. */
static void find_factors(const streamed_strip *w, size_t padded, float *scales, int32_t *factors) {
    const size_t blocks = w->form.depth >> w->block_shift;
    const float fullest = w->form.nibbles ? 127 * 256 / 8 : 127 * 256 / 128;
    for (size_t pair = 0; pair < padded / 2; pair++, factors += factor_step(w->form)) {
        vec inverses[2];
        SIMD_UNROLL
        for (size_t high = 0; high < 2; high++) {
            const size_t channel = channel_of(pair, high);
            ivec magnitudes = {0};
            for (size_t block = 0; block < blocks; block += VEC_LANES)
                magnitudes =
                    ivec_max(magnitudes, vec_bits(vec_abs(block_scales_at(w, channel, block))));
            const float largest = largest_of(magnitudes);
            scales[channel] = largest * (256 / fullest);
            inverses[high] = vec_splat(can_round_by(largest) ? fullest / largest : 0);
        }
        for (size_t block = 0; block < blocks; block += VEC_LANES) {
            ivec words[2];
            SIMD_UNROLL
            for (size_t high = 0; high < 2; high++) {
                vec factor = block_scales_at(w, channel_of(pair, high), block) * inverses[high];
                words[high] =
                    vec_round_to_int(vec_select(vec_equal(factor, factor), factor, vec_zero()));
            }
            ivec_store(factors + block, join_words(words[0], words[1]));
        }
    }
}

/* Channels past `count` become zeros. */
SIMD_INLINE float round_group(const float *from, const float *scales, size_t count, int32_t *to) {
    vec values[STREAMED_GROUP / VEC_LANES];
    ivec magnitudes = {0};
    SIMD_UNROLL
    for (size_t i = 0; i < STREAMED_GROUP; i += VEC_LANES) {
        values[i / VEC_LANES] =
            i < count ? vec_load_up_to(from + i, count - i) * vec_load_up_to(scales + i, count - i)
                      : vec_zero();
        magnitudes = ivec_max(magnitudes, vec_bits(vec_abs(values[i / VEC_LANES])));
    }
    const float largest = largest_of(magnitudes);
    if (!can_round_by(largest)) {
        memset(to, RAISED, GROUP_STEPS * sizeof *to);
        return largest < INFINITY ? 0 : NAN;
    }
    const float inverse = 127 / largest;
    SIMD_UNROLL
    for (size_t i = 0; i < STREAMED_GROUP; i += VEC_BYTES) {
        ivec steps[4];
        SIMD_UNROLL
        for (size_t j = 0; j < 4; j++) {
            steps[j] = vec_round_to_int(values[i / VEC_LANES + j] * inverse);
            if (!STREAMED_QUADS)
                words_store(to + (i + j * VEC_LANES) / STEP, steps[j], VEC_LANES);
        }
        if (STREAMED_QUADS)
            ivec_store(to + i / STEP, bytes_narrow(steps, (ivec){0}) ^ bytes_splat(-RAISED));
    }
    return largest * (1.0F / 127);
}

static void round_rows(const derivative_terms *t, const float *scales, rounded_row *rows) {
    enum { ROWS_AHEAD = 4 };
    const size_t channels = t->weights.channels, whole = channels / STREAMED_GROUP;
    for (size_t row = 0; row < t->rows; row++) {
        const float *from = t->derivative + row * t->derivative_step;
        for (size_t i = 0; i < channels * sizeof *from; i += CPU_LINE_BYTES)
            cpu_fetch_line((uintptr_t)from + ROWS_AHEAD * t->derivative_step * sizeof *from + i);
        for (size_t group = 0; group < whole; group++)
            rows[row].scales[group] =
                round_group(from + group * STREAMED_GROUP, scales + group * STREAMED_GROUP,
                            STREAMED_GROUP, rows[row].lanes + group * GROUP_STEPS);
        if (channels % STREAMED_GROUP)
            rows[row].scales[whole] =
                round_group(from + whole * STREAMED_GROUP, scales + whole * STREAMED_GROUP,
                            channels % STREAMED_GROUP, rows[row].lanes + whole * GROUP_STEPS);
    }
    memset(rows + t->rows, 0, (cpu_round_up(t->rows, ROWS) - t->rows) * sizeof *rows);
}

#if VEC_LANES == 16
#define FIRST_HALVES 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23
#define SECOND_HALVES 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31
#elif VEC_LANES == 8
#define FIRST_HALVES 0, 8, 1, 9, 2, 10, 3, 11
#define SECOND_HALVES 4, 12, 5, 13, 6, 14, 7, 15
#else
#define FIRST_HALVES 0, 4, 1, 5
#define SECOND_HALVES 2, 6, 3, 7
#endif

/* Two vectors of columns of two channels. Each weight is the high byte of its word. */
SIMD_INLINE void stage_pair(bool nibbles, const uint8_t *low, const uint8_t *high, ivec factors,
                            ivec staged[2]) {
    SIMD_UNROLL
    for (size_t i = 0; i < 2; i++) {
        const size_t at = nibbles ? 0 : i * VEC_LANES;
        word_vec weights = (word_vec)join_words(piece_widen(low + at, VEC_LANES),
                                                piece_widen(high + at, VEC_LANES));
        if (nibbles)
            weights = i ? weights >> 4 : (word_vec)((unsigned_word_vec)weights << 12) >> 12;
        staged[i] = (ivec)(weights * (word_vec)factors + 128);
    }
}

SIMD_INLINE void stage_panel(bool nibbles, bool blockwise, const streamed_strip *w, size_t groups,
                             size_t column, const int32_t *factors, workspace *work) {
    const size_t row_bytes = stored_row_bytes(w->form), last = w->channels - 1;
    for (size_t group = 0; group < groups; group++) {
        SIMD_UNROLL
        for (size_t v = 0; v < VECTORS; v += 2) {
            const size_t first = column + v * VEC_LANES, block = first >> w->block_shift;
            const uint8_t *data = w->data + (first >> nibbles);
            ivec starts[2] = {{0}, {0}};
            for (size_t step = group * GROUP_STEPS; step < (group + 1) * GROUP_STEPS; step++) {
                ivec pairs[2][2] = {0}, lanes[2];
                SIMD_UNROLL
                for (size_t i = 0; i < STEP / 2; i++) {
                    const size_t pair = step * (STEP / 2) + i, low = step * STEP + i;
                    stage_pair(nibbles, data + cpu_min(low, last) * row_bytes,
                               data + cpu_min(low + STEP / 2, last) * row_bytes,
                               blockwise ? ivec_splat(factors[pair * factor_step(w->form) + block])
                                         : words_splat(256),
                               pairs[i]);
                }
                SIMD_UNROLL
                for (size_t i = 0; i < 2; i++)
                    lanes[i] = STREAMED_QUADS ? (ivec)((unsigned_word_vec)pairs[0][i] >> 8) |
                                                    (pairs[1][i] & words_splat(-256))
                                              : (ivec)((word_vec)pairs[0][i] >> 8);
                if (nibbles) {
                    const ivec even = lanes[0], odd = lanes[1];
                    lanes[0] = __builtin_shufflevector(even, odd, FIRST_HALVES);
                    lanes[1] = __builtin_shufflevector(even, odd, SECOND_HALVES);
                }
                SIMD_UNROLL
                for (size_t i = 0; i < 2; i++) {
                    work->panel[step][v + i] = STREAMED_QUADS ? lanes[i] : pairs_arrange(lanes[i]);
                    if (RAISED)
                        starts[i] = add_products(starts[i], bytes_splat(-RAISED), lanes[i], false);
                }
            }
            work->starts[group][v] = -starts[0], work->starts[group][v + 1] = -starts[1];
        }
    }
}

SIMD_INLINE void multiply_group(const workspace *work, const rounded_row *rows, size_t group,
                                float *const results[ROWS]) {
    ivec sums[ROWS][VECTORS];
    SIMD_UNROLL
    for (size_t i = 0; i < (size_t)ROWS * VECTORS; i++)
        sums[i / VECTORS][i % VECTORS] = RAISED ? work->starts[group][i % VECTORS] : (ivec){0};
    const ivec *panel = work->panel[group * GROUP_STEPS];
    const char *lanes = (const char *)(rows->lanes + group * GROUP_STEPS);
    _Pragma("GCC unroll 1") for (size_t step = 0; step < GROUP_STEPS; step++) {
        ivec weights[VECTORS];
        SIMD_UNROLL
        for (size_t v = 0; v < VECTORS; v++) {
            weights[v] = panel[step * VECTORS + v];
            SIMD_KEEP_IN_REGISTER(weights[v]);
        }
        SIMD_UNROLL
        for (size_t r = 0; r < ROWS; r++) {
            int32_t lane;
            memcpy(&lane, lanes + r * sizeof *rows + step * sizeof lane, sizeof lane);
            SIMD_UNROLL
            for (size_t v = 0; v < VECTORS; v++) {
                sums[r][v] = STREAMED_QUADS
                                 ? add_products(sums[r][v], ivec_splat(lane), weights[v], false)
                                 : dot_pairs_splat(sums[r][v], ivec_splat(lane), weights[v]);
                SIMD_KEEP_IN_REGISTER(sums[r][v]);
            }
        }
    }
    SIMD_UNROLL
    for (size_t r = 0; r < ROWS; r++) {
        const vec scale = vec_splat(rows[r].scales[group]);
        float *to = results[r];
        SIMD_UNROLL
        for (size_t v = 0; v < VECTORS; v++, to += VEC_LANES)
            vec_store(to, vec_fma(vec_from_int(sums[r][v]), scale, vec_load(to)));
    }
}

/* Meanwhile it fetches `lines` of the next weights for each tile and group. */
__attribute__((noinline)) static void multiply_panel(const derivative_terms *t, workspace *work,
                                                     const rounded_row *rows, size_t column,
                                                     uintptr_t *ahead, size_t lines) {
    const size_t groups = cpu_divide_up(t->weights.channels, STREAMED_GROUP);
    const size_t step = t->weights.form.depth;
    uintptr_t next = *ahead;
    for (size_t top = 0; top < t->rows; top += ROWS) {
        float *results[ROWS];
        SIMD_UNROLL
        for (size_t r = 0; r < ROWS; r++) {
            results[r] =
                top + r < t->rows ? t->result + (top + r) * step + column : work->spare_row;
            SIMD_UNROLL
            for (size_t i = 0; i < PANEL_COLUMNS * sizeof(float); i += CPU_LINE_BYTES)
                cpu_fetch_line((uintptr_t)results[r] + ROWS * step * sizeof(float) + i);
        }
        for (size_t group = 0; group < groups; group++) {
            for (size_t i = 0; i < lines; i++, next += CPU_LINE_BYTES)
                cpu_fetch_line(next);
            multiply_group(work, rows + top, group, results);
        }
    }
    *ahead = next;
}

static void add_terms(const derivative_terms *t, void *scratch) {
    const streamed_strip *w = &t->weights;
    const size_t groups = cpu_divide_up(w->channels, STREAMED_GROUP);
    workspace *work = scratch;
    int32_t *factors = (int32_t *)(work + 1);
    rounded_row *rows = (rounded_row *)(factors + factor_count(w->form));
    if (w->form.blockwise)
        find_factors(w, groups * STREAMED_GROUP, work->channel_scales, factors);
    for (size_t i = 0; !w->form.blockwise && i < w->channels; i++)
        work->channel_scales[i] = t->scales[i * t->scale_step];
    for (size_t row = 0; !t->accumulate && row < t->rows; row++)
        memset(t->result + row * w->form.depth + t->columns.begin, 0,
               (t->columns.end - t->columns.begin) * sizeof(float));
    memset(work->spare_row, 0, sizeof work->spare_row);
    round_rows(t, work->channel_scales, rows);
    const size_t bytes = w->channels * stored_row_bytes(w->form);
    const size_t turns =
        (t->columns.end - t->columns.begin) / PANEL_COLUMNS * cpu_divide_up(t->rows, ROWS) * groups;
    uintptr_t ahead = (uintptr_t)w->data + bytes;
    for (size_t column = t->columns.begin; column < t->columns.end; column += PANEL_COLUMNS) {
        BY_FORM(stage_panel, w->form, w, groups, column, factors, work);
        multiply_panel(t, work, rows, column, &ahead, cpu_divide_up(bytes / CPU_LINE_BYTES, turns));
    }
}

CPU_TABLE(quant_derivative_kernels) = {.scratch_bytes = scratch_bytes, .add_terms = add_terms};

#endif
