#include "train/kernels/norm.h"

#include "common/sizes.h"
#include "train/kernels/lanes.h"

#include <math.h>

/* Runs the statement for each vector of `count` floats, with `i` and `lanes`. */
#define FOR_VECTORS(count, ...)                                                                    \
    do {                                                                                           \
        size_t i = 0;                                                                              \
        for (const size_t lanes = VEC_LANES; i + lanes <= (count); i += lanes) {                   \
            __VA_ARGS__;                                                                           \
        }                                                                                          \
        const size_t lanes = ((count)-i) % VEC_LANES;                                              \
        if (lanes > 0) {                                                                           \
            __VA_ARGS__;                                                                           \
        }                                                                                          \
    } while (0)

SIMD_INLINE vec centred(const float *from, vec centre, size_t lanes) {
    return first_lanes_or(load_lanes(from, lanes) - centre, lanes, 0);
}

static void differentiate_row(const train_norm_row *row) {
    const train_norm_row r = *row;
    const float share = 1 / (float)r.channels;
    vec sum = vec_zero(), squares = vec_zero(), plain = vec_zero(), along = vec_zero();
    if (r.has_mean)
        FOR_VECTORS(r.channels, sum += load_lanes(r.input + i, lanes));
    const vec mean = vec_splat(vec_sum(sum) * share);
    FOR_VECTORS(r.channels, {
        const vec c = centred(r.input + i, mean, lanes);
        const vec d = load_lanes(r.derivative + i, lanes) * load_lanes(r.gamma + i, lanes);
        squares = vec_fma(c, c, squares);
        along = vec_fma(d, c, along);
        plain += d;
    });
    const float inverse = 1 / sqrtf(vec_sum(squares) * share + r.epsilon);
    const float of_normal = vec_sum(along) * share * inverse;
    const float offset = r.has_mean ? vec_sum(plain) * share : 0;
    FOR_VECTORS(r.channels, {
        const vec normal = (load_lanes(r.input + i, lanes) - mean) * inverse;
        const vec d = load_lanes(r.derivative + i, lanes);
        if (r.gamma_gradient)
            put_lanes(r.gamma_gradient + i, d * normal, lanes, true);
        if (r.beta_gradient)
            put_lanes(r.beta_gradient + i, d, lanes, true);
        if (r.result)
            put_lanes(r.result + i,
                      (d * load_lanes(r.gamma + i, lanes) - offset - normal * of_normal) * inverse,
                      lanes, r.accumulate);
    });
}

enum { SUMS = TRAIN_SUM_DC - TRAIN_SUM_C + 1 };

SIMD_INLINE void add_sums(const train_norm_sample *s, size_t at, vec centre, size_t lanes,
                          vec sums[SUMS]) {
    const vec c = centred(s->input + at, centre, lanes), d = load_lanes(s->derivative + at, lanes);
    sums[0] += c;
    sums[1] = vec_fma(c, c, sums[1]);
    sums[2] += d;
    sums[3] = vec_fma(d, c, sums[3]);
}

/* With the channels last, a few rows are summed in registers. */
static void sum_channels(const train_norm_sample *sample) {
    enum { ROWS = 16 };
    const train_norm_sample s = *sample;
    for (size_t k = 0; k < SUMS; k++)
        memset(s.facts[TRAIN_SUM_C + k], 0, s.channels * sizeof(float));
    for (size_t top = 0; s.after == 1 && top < s.before; top += ROWS)
        FOR_VECTORS(s.channels, {
            vec sums[SUMS] = {0};
            const vec centre = load_lanes(s.facts[TRAIN_CENTRE] + i, lanes);
            for (size_t row = top; row < cpu_min(top + ROWS, s.before); row++)
                add_sums(&s, row * s.channels + i, centre, lanes, sums);
            for (size_t k = 0; k < SUMS; k++)
                put_lanes(s.facts[TRAIN_SUM_C + k] + i, sums[k], lanes, true);
        });
    for (size_t run = 0; s.after > 1 && run < s.before * s.channels; run++) {
        vec sums[SUMS] = {0};
        const vec centre = vec_splat(s.facts[TRAIN_CENTRE][run % s.channels]);
        FOR_VECTORS(s.after, add_sums(&s, run * s.after + i, centre, lanes, sums));
        for (size_t k = 0; k < SUMS; k++)
            s.facts[TRAIN_SUM_C + k][run % s.channels] += vec_sum(sums[k]);
    }
}

SIMD_INLINE void combine(const train_norm_sample *s, bool across, size_t at, size_t channel,
                         size_t lanes) {
#define FACT(name)                                                                                 \
    (across ? load_lanes(s->facts[name] + channel, lanes) : vec_splat(s->facts[name][channel]))
    const vec c = load_lanes(s->input + at, lanes) - FACT(TRAIN_CENTRE);
    put_lanes(s->result + at,
              vec_fma(load_lanes(s->derivative + at, lanes), FACT(TRAIN_OF_D),
                      vec_fma(c, FACT(TRAIN_OF_C), FACT(TRAIN_CONSTANT))),
              lanes, s->accumulate);
#undef FACT
}

static void combine_channels(const train_norm_sample *sample) {
    const train_norm_sample s = *sample;
    for (size_t row = 0; s.after == 1 && row < s.before; row++)
        FOR_VECTORS(s.channels, combine(&s, true, row * s.channels + i, i, lanes));
    for (size_t run = 0; s.after > 1 && run < s.before * s.channels; run++)
        FOR_VECTORS(s.after, combine(&s, false, run * s.after + i, run % s.channels, lanes));
}

CPU_TABLE(train_norm_kernels) = {.differentiate_row = differentiate_row,
                                 .sum_channels = sum_channels,
                                 .combine_channels = combine_channels};
