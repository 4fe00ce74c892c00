/* Both kinds of kernel take one vector of channels at a time, and keep its gradient in registers.
 */
#include "train/kernels/depthwise.h"

#include "train/kernels/lanes.h"

enum { MOST_TAPS = 9 };

SIMD_INLINE void any_vector(const train_depthwise *job, int taps, size_t channel, size_t lanes) {
    const train_depthwise j = *job;
    vec weights[MOST_TAPS], sums[MOST_TAPS] = {0};
    int64_t offsets[MOST_TAPS];
    SIMD_UNROLL
    for (int t = 0; t < taps; t++) {
        offsets[t] = j.terms[t].a;
        weights[t] = j.result ? load_lanes(j.filter + j.terms[t].b + channel, lanes) : vec_zero();
    }
    cpu_fetcher ahead = cpu_begin_fetching(j.lookahead, j.counts[0] * j.counts[1] * j.counts[2],
                                           2 * (size_t)taps, j.derivative);
    for (size_t image = 0; image < j.counts[0]; image++) {
        for (size_t line = 0; line < j.counts[1]; line++) {
            size_t at = image * j.input_steps[0] + line * j.input_steps[1] + channel;
            const float *d = j.derivative + image * j.derivative_steps[0] +
                             line * j.derivative_steps[1] + channel;
            for (size_t left = j.counts[2]; left > 0;
                 left--, at += j.input_steps[2], d += j.derivative_steps[2]) {
                vec x = j.input ? load_lanes(j.input + at, lanes) : vec_zero(), total[2] = {0};
                const vec *weight = weights;
                /* With few registers, the sums must have them rather than the weights. */
                if (VEC_REGISTERS < 32 && taps == MOST_TAPS)
                    SIMD_KEEP_SCALAR(weight);
                cpu_fetch(&ahead);
                SIMD_UNROLL
                for (int t = 0; t < taps; t++) {
                    vec value = load_lanes(d + offsets[t], lanes);
                    SIMD_KEEP_IN_REGISTER(value);
                    sums[t] = vec_fma(value, x, sums[t]);
                    total[t % 2] = vec_fma(value, weight[t], total[t % 2]);
                }
                if (j.result)
                    put_lanes(j.result + at, total[0] + total[1], lanes, j.accumulate);
            }
        }
    }
    SIMD_UNROLL
    for (int t = 0; t < taps; t++)
        if (j.gradient)
            put_lanes(j.gradient + j.terms[t].b + channel, sums[t], lanes, true);
}

SIMD_INLINE void any_taps(train_depthwise *job, int taps) {
    size_t channel = 0;
    for (; channel + VEC_LANES <= job->channels; channel += VEC_LANES)
        any_vector(job, taps, channel, VEC_LANES);
    if (channel < job->channels)
        any_vector(job, taps, channel, job->channels % VEC_LANES);
    job->terms += taps;
    job->term_count -= (size_t)taps;
    job->accumulate = true;
}

static void any(const train_depthwise *whole) {
    train_depthwise job = *whole;
    do {
        if (job.term_count >= MOST_TAPS)
            any_taps(&job, MOST_TAPS);
        else if (job.term_count >= 4)
            any_taps(&job, 4);
        else if (job.term_count >= 2)
            any_taps(&job, 2);
        else if (job.term_count == 1)
            any_taps(&job, 1);
        else
            any_taps(&job, 0);
    } while (job.term_count > 0 && !ferry_cancel_flag_is_set(job.cancel));
}

enum { SIDE = 3 };

/* A window slides along the line. Each derivative under it adds to the gradient, and to the results
 * of the window's columns, which are stored as they leave it. */
SIMD_INLINE void slide(int stride, size_t lanes, const train_depthwise_band *b,
                       const float *const rows[SIDE], size_t line, size_t channel,
                       const vec *weights, vec sums[MOST_TAPS + 1], cpu_fetcher *ahead) {
    const size_t step = b->pixel_step, width = b->input_width * step;
    const size_t last = b->output_width * step;
    const float *input = b->input + line * width + channel;
    float *result = b->result + line * width + channel;
    /* It wraps below zero in the padding. */
    size_t at = 0 - b->before * step;
    vec x[SIDE], results[SIDE] = {0};
    SIMD_UNROLL
    for (int i = 0; i < SIDE - stride; i++)
        x[i] = at + (size_t)i * step < width ? load_lanes(input + (at + (size_t)i * step), lanes)
                                             : vec_zero();
    for (size_t from = 0; (ptrdiff_t)at < (ptrdiff_t)width || from < last; from += step) {
        cpu_fetch(ahead);
        SIMD_UNROLL
        for (int i = SIDE - stride; i < SIDE; i++) {
            size_t place = at + (size_t)i * step;
            x[i] =
                __builtin_expect(place < width, 1) ? load_lanes(input + place, lanes) : vec_zero();
            results[i] = vec_zero();
        }
        if (VEC_REGISTERS < 32)
            SIMD_KEEP_SCALAR(weights);
        SIMD_UNROLL
        for (int y = 0; y < SIDE; y++) {
            if (__builtin_expect(from >= last || !rows[y], 0))
                continue;
            vec d = load_lanes(rows[y] + channel + from, lanes);
            SIMD_KEEP_IN_REGISTER(d);
            SIMD_UNROLL
            for (int i = 0; i < SIDE; i++) {
                sums[y * SIDE + i] = vec_fma(d, x[i], sums[y * SIDE + i]);
                results[i] = vec_fma(d, weights[y * SIDE + i], results[i]);
            }
        }
        SIMD_UNROLL
        for (int i = 0; i < stride; i++, at += step) {
            if (__builtin_expect(at >= width, 0))
                continue;
            if (b->input_clamp.input) {
                results[i] = between(x[i], b->input_clamp.low, b->input_clamp.high, results[i]);
                sums[MOST_TAPS] += results[i];
            }
            put_lanes(result + at, results[i], lanes, __builtin_expect(b->accumulate, 0));
        }
        SIMD_UNROLL
        for (int i = 0; i < SIDE - stride; i++)
            x[i] = x[i + stride], results[i] = results[i + stride];
    }
}

SIMD_INLINE void by_three_vector(int stride, size_t lanes, const train_depthwise_band *band,
                                 size_t channel) {
    const train_depthwise_band b = *band;
    vec weights[MOST_TAPS], sums[MOST_TAPS + 1] = {0};
    SIMD_UNROLL
    for (size_t t = 0; t < MOST_TAPS; t++)
        weights[t] = load_lanes(b.filter + t * b.pixel_step + channel, lanes);
    size_t turns = (b.input_width + b.before + (size_t)stride - 1) / (size_t)stride;
    cpu_fetcher ahead =
        cpu_begin_fetching(b.lookahead, b.lines * turns, 2 * (size_t)MOST_TAPS, b.input);
    for (size_t line = 0; line < b.lines; line++) {
        const float *const *of_line = b.rows + line * SIDE;
        const float *const rows[SIDE] = {of_line[0], of_line[1], of_line[2]};
        slide(stride, lanes, &b, rows, line, channel, weights, sums, &ahead);
    }
    SIMD_UNROLL
    for (size_t t = 0; t < MOST_TAPS; t++)
        put_lanes(b.gradient + t * b.pixel_step + channel, sums[t], lanes, true);
    if (b.input_clamp.input)
        put_lanes(b.input_clamp.sums + channel, sums[MOST_TAPS], lanes, true);
}

#define DEFINE_BY_THREE(stride)                                                                    \
    static void by_three_##stride(const train_depthwise_band *band) {                              \
        size_t channel = 0;                                                                        \
        for (; channel + VEC_LANES <= band->channels; channel += VEC_LANES)                        \
            by_three_vector(stride, VEC_LANES, band, channel);                                     \
        if (channel < band->channels)                                                              \
            by_three_vector(stride, band->channels % VEC_LANES, band, channel);                    \
    }
DEFINE_BY_THREE(1)
DEFINE_BY_THREE(2)

CPU_TABLE(train_depthwise_kernels) = {.any = any, .by_three = {by_three_1, by_three_2}};
