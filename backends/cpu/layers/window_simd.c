#include "common/lookahead.h"
#include "common/simd/extremes.h"
#include "cpu/layers/window.h"

enum { CHAINS = 4 };

SIMD_INLINE vec combine(cpu_fold fold, vec total, vec x) {
    return fold == CPU_FOLD_PRODUCT   ? total * x
           : fold == CPU_FOLD_MAXIMUM ? vec_maximum(x, total)
           : fold == CPU_FOLD_MINIMUM ? vec_minimum(x, total)
                                      : total + x;
}

SIMD_INLINE vec neutral(cpu_fold fold) {
    return vec_splat(fold == CPU_FOLD_PRODUCT   ? 1
                     : fold == CPU_FOLD_MAXIMUM ? -INFINITY
                     : fold == CPU_FOLD_MINIMUM ? INFINITY
                                                : 0);
}

SIMD_INLINE vec finish(const cpu_windows *w, vec total) {
    return vec_clamp(total * w->scale, vec_splat(w->bounds.low), vec_splat(w->bounds.high));
}

SIMD_INLINE void fold_wide(cpu_fold fold, const cpu_windows *w, float *out, const float *in) {
    vec totals[CHAINS] = {neutral(fold), neutral(fold), neutral(fold), neutral(fold)};
    for (size_t y = 0; y < w->height; y++) {
        const float *pixel = in + y * w->row_step;
        for (size_t x = 0; x < w->width; x++, pixel += w->pixel_step) {
            SIMD_UNROLL
            for (int i = 0; i < CHAINS; i++)
                totals[i] = combine(fold, totals[i], vec_load(pixel + i * VEC_LANES));
        }
    }
    SIMD_UNROLL
    for (int i = 0; i < CHAINS; i++)
        vec_store(out + i * VEC_LANES, finish(w, totals[i]));
}

/* With one vector of channels, neighbouring pixels make the independent chains. */
SIMD_INLINE vec fold_narrow(cpu_fold fold, const cpu_windows *w, const float *in, size_t lanes) {
    vec even = neutral(fold), odd = even;
    for (size_t y = 0; y < w->height; y++) {
        const float *pixel = in + y * w->row_step;
        size_t left = w->width;
        for (; left >= 2; left -= 2, pixel += 2 * w->pixel_step) {
            even = combine(fold, even, vec_load_up_to(pixel, lanes));
            odd = combine(fold, odd, vec_load_up_to(pixel + w->pixel_step, lanes));
        }
        if (left)
            even = combine(fold, even, vec_load_up_to(pixel, lanes));
    }
    return finish(w, combine(fold, even, odd));
}

/* The commonest pool, whose loops would cost more than its work. */
SIMD_INLINE void fold_squares(cpu_fold fold, const cpu_windows *w, float *out, const float *in) {
    for (size_t i = 0; i < w->count; i++, in += w->in_step, out += w->out_step) {
        for (size_t c = 0; c < w->channels; c += VEC_LANES) {
            const float *top = in + c, *bottom = top + w->row_step;
            vec left = combine(fold, vec_load(top), vec_load(bottom));
            vec right =
                combine(fold, vec_load(top + w->pixel_step), vec_load(bottom + w->pixel_step));
            vec_store(out + c, finish(w, combine(fold, left, right)));
        }
    }
}

SIMD_INLINE void fold_windows(cpu_fold fold, const cpu_windows *windows, float *out,
                              const float *in) {
    const cpu_windows w = *windows;
    if (fold == CPU_FOLD_MAXIMUM && w.height == 2 && w.width == 2 && w.channels % VEC_LANES == 0) {
        fold_squares(fold, &w, out, in);
        return;
    }
    for (size_t i = 0; i < w.count; i++, in += w.in_step, out += w.out_step) {
        size_t c = 0;
        for (; c + CHAINS * VEC_LANES <= w.channels; c += CHAINS * VEC_LANES)
            fold_wide(fold, &w, out + c, in + c);
        if (w.channels < VEC_LANES) {
            /* A whole store is faster, and may spill over pixels that are yet to be written. */
            size_t room = w.out_step == w.channels ? (w.count - i) * w.channels : w.channels;
            vec_store_up_to(out, fold_narrow(fold, &w, in, w.channels), room);
            continue;
        }
        /* The last vector overlaps the one before. */
        for (; c < w.channels; c += VEC_LANES) {
            size_t at = cpu_min(c, w.channels - VEC_LANES);
            vec_store(out + at, fold_narrow(fold, &w, in + at, VEC_LANES));
        }
    }
}

#define DEFINE_FOLD(name)                                                                          \
    static void fold_##name(const cpu_windows *windows, float *out, const float *in) {             \
        fold_windows(CPU_FOLD_##name, windows, out, in);                                           \
    }
DEFINE_FOLD(SUM)
DEFINE_FOLD(PRODUCT)
DEFINE_FOLD(MAXIMUM)
DEFINE_FOLD(MINIMUM)

static void blend(const cpu_blend *blends, size_t count, size_t channels, float *out,
                  const float *in) {
    for (size_t i = 0; i < count; i++, out += channels) {
        const float *a = in + (size_t)blends[i].first * channels;
        const float *b = in + (size_t)blends[i].second * channels;
        const float share = blends[i].share;
        if (channels < VEC_LANES) {
            for (size_t c = 0; c < channels; c++)
                out[c] = a[c] + (b[c] - a[c]) * share;
            continue;
        }
        for (size_t c = 0; c < channels; c += VEC_LANES) {
            size_t at = cpu_min(c, channels - VEC_LANES);
            vec first = vec_load(a + at);
            vec_store(out + at, vec_fma(vec_load(b + at) - first, vec_splat(share), first));
        }
    }
}

/* The sum of a vector of channels' distances from `center`, or of their squares. */
SIMD_INLINE vec sum_distances(bool squared, vec center, size_t pixels, size_t step, const float *in,
                              size_t lanes) {
    const size_t ahead = pixels * step * sizeof(float);
    vec sums[CHAINS] = {0};
    for (; pixels >= CHAINS; pixels -= CHAINS) {
        SIMD_UNROLL
        for (int i = 0; i < CHAINS; i++, in += step) {
            /* The second pass finds its pixels in the cache, and fetches those of the next call. */
            if (squared)
                cpu_fetch_line((uintptr_t)in + ahead);
            vec distance = vec_load_up_to(in, lanes) - center;
            sums[i] = squared ? vec_fma(distance, distance, sums[i]) : sums[i] + distance;
        }
    }
    for (; pixels; pixels--, in += step) {
        vec distance = vec_load_up_to(in, lanes) - center;
        sums[0] += squared ? distance * distance : distance;
    }
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

static void moments(size_t pixels, size_t channels, const float *in, float *means, float *squares) {
    for (size_t c = 0; c < channels; c += VEC_LANES) {
        const size_t lanes = channels - c;
        /* Distances from any one pixel keep the digits that a large mean would take. */
        vec mean = vec_load_up_to(in + c, lanes);
        mean += sum_distances(false, mean, pixels, channels, in + c, lanes) * (1 / (float)pixels);
        vec_store_up_to(means + c, mean, lanes);
        vec_store_up_to(squares + c, sum_distances(true, mean, pixels, channels, in + c, lanes),
                        lanes);
    }
}

static void standardize(const cpu_channel_affine *affine, size_t pixels, size_t channels,
                        float *out, const float *in) {
    const cpu_channel_affine a = *affine;
    const vec low = vec_splat(a.bounds.low), high = vec_splat(a.bounds.high);
    for (; pixels; pixels--, in += channels, out += channels) {
        for (size_t c = 0; c < channels; c += VEC_LANES) {
            const size_t lanes = channels - c;
            vec x = vec_load_up_to(in + c, lanes) - vec_load_up_to(a.means + c, lanes);
            x = vec_fma(x, vec_load_up_to(a.factors + c, lanes),
                        vec_load_up_to(a.shifts + c, lanes));
            vec_store_up_to(out + c, vec_clamp(x, low, high), lanes);
        }
    }
}

CPU_TABLE(cpu_window_kernels) = {
    .fold = {fold_SUM, fold_PRODUCT, fold_MAXIMUM, fold_MINIMUM},
    .blend = blend,
    .moments = moments,
    .standardize = standardize,
};
