/* Elementary functions and activations on vectors. Unless noted, each is within a few units in the
 * last place, has the right limits at infinity and keeps a NaN. The polynomials are minimax fits
 * of the relative error. */
#ifndef FERRY_COMMON_SIMD_MATH_H
#define FERRY_COMMON_SIMD_MATH_H

#include "common/simd/simd.h"

#include <float.h>
#include <math.h>

/* ln 2 in two parts; the first times any exponent is exact. */
#define LN2_HIGH 0.693359375F
#define LN2_LOW (-2.12194440e-4F)
#define LOG2_E 1.44269504F

/* The coefficients go from the highest power down. */
SIMD_INLINE vec vec_polynomial(vec x, const float *coefficients, int count) {
    vec sum = vec_splat(coefficients[0]);
    SIMD_UNROLL
    for (int i = 1; i < count; i++)
        sum = vec_fma(sum, x, vec_splat(coefficients[i]));
    return sum;
}

/* Writes x as n ln 2 + r and returns e^r - 1. The low bits of `exponent` get n + 127. */
SIMD_INLINE vec vec_exp_reduce(vec x, ivec *exponent) {
    static const float series[] = {0.00138825295F, 0.00836654287F, 0.0416672006F, 0.166665435F,
                                   0.49999997F};
    /* Adding this rounds away the fraction. */
    const vec shifter = vec_splat(0x1.8p23F + 127);
    vec shifted = vec_fma(x, vec_splat(LOG2_E), shifter), n = shifted - shifter;
    vec r = vec_fma(n, vec_splat(-LN2_LOW), vec_fma(n, vec_splat(-LN2_HIGH), x));
    *exponent = vec_bits(shifted);
    return vec_fma(vec_polynomial(r, series, 5), r * r, r);
}

SIMD_INLINE vec vec_exp(vec x) {
    ivec exponent;
    vec rest = vec_exp_reduce(vec_clamp(x, vec_splat(-104), vec_splat(89)), &exponent);
    /* Two factors reach both the denormals and infinity. */
    ivec twice_biased = ((exponent << 22) >> 22) + 127, half = twice_biased >> 1;
    vec first = vec_from_bits(half << 23), second = vec_from_bits((twice_biased - half) << 23);
    return vec_fma(rest, first, first) * second;
}

/* Faster, for x <= 0. What would be denormal may come out as zero. */
SIMD_INLINE vec vec_exp_nonpositive(vec x) {
    ivec exponent;
    vec rest = vec_exp_reduce(vec_max(vec_splat(-88), x), &exponent);
    vec power = vec_from_bits(exponent << 23);
    return vec_fma(rest, power, power);
}

/* 2^x + addend, for x up to 128. What would be denormal may come out as zero. A caller that turns
 * e^y into this by multiplying adds a relative error of |y| units in the last place. */
SIMD_INLINE vec vec_exp2_plus(vec x, const float addend) {
    static const float series[] = {0.00132647366F, 0.00967151672F, 0.0555073358F,
                                   0.240222424F,   0.693147004F,   1};
    const vec shifter = vec_splat(0x1.8p23F + 127);
    x = vec_max(vec_splat(-127), x);
    vec shifted = x + shifter, power = vec_from_bits(vec_bits(shifted) << 23);
    return vec_fma(vec_polynomial(x - (shifted - shifter), series, 6), power, vec_splat(addend));
}

SIMD_INLINE vec vec_exp2(vec x) {
    return vec_exp2_plus(x, -0.0F);
}

/* e^x - 1, for x <= 0. */
SIMD_INLINE vec vec_expm1_nonpositive(vec x) {
    ivec exponent;
    vec rest = vec_exp_reduce(vec_max(vec_splat(-20), x), &exponent);
    vec power = vec_from_bits(exponent << 23);
    return vec_fma(rest, power, power - 1);
}

SIMD_INLINE vec vec_log(vec x) {
    static const float series[] = {0.0873494074F, -0.143076986F, 0.149180174F, -0.165704891F,
                                   0.199620664F,  -0.250017554F, 0.333339512F, -0.499999911F};
    const int32_t root_half = 0x3f3504f3;
    vmask denormal = vec_less(x, vec_splat(FLT_MIN));
    /* x = 2^n (1 + f), with 1 + f between the roots of a half and of two. */
    ivec bits = vec_bits(vec_abs(vec_select(denormal, x * 0x1p23F, x))) - root_half;
    vec n = vec_from_int(bits >> 23) - vec_select(denormal, vec_splat(23), vec_zero());
    vec f = vec_from_bits((bits & 0x7fffff) + root_half) - 1;
    vec small = vec_fma(vec_polynomial(f, series, 8), f * f, n * LN2_LOW) + f;
    vec y = vec_select(vec_less(x, vec_splat(INFINITY)), vec_fma(n, vec_splat(LN2_HIGH), small), x);
    y = vec_select(vec_equal(x, vec_zero()), vec_splat(-INFINITY), y);
    return vec_select(vec_less(x, vec_zero()), vec_splat(NAN), y);
}

/* Far into the lower tail, the relative error grows to 5e-6. */
SIMD_INLINE vec vec_logistic(vec x) {
    return vec_divide_roughly(vec_splat(1), vec_exp2_plus(vec_min(vec_splat(128), x * -LOG2_E), 1));
}

/* An odd function x P(x^2) / Q(x^2), which is constant beyond `limit`. */
SIMD_INLINE vec vec_odd_rational(vec x, float limit, const float *p, const float *q, int count) {
    x = vec_clamp(x, vec_splat(-limit), vec_splat(limit));
    return vec_divide_roughly(x * vec_polynomial(x * x, p, count), vec_polynomial(x * x, q, count));
}

SIMD_INLINE vec vec_tanh(vec x) {
    static const float p[] = {1.33189237e-08F, 2.05833749e-05F, 0.003494028F, 0.133797124F, 1};
    static const float q[] = {7.76195861e-07F, 0.000328308204F, 0.0258710478F, 0.467130274F, 1};
    /* The fit has passed 1 by this limit, however it is rounded. */
    return vec_clamp(vec_odd_rational(x, 10.5F, p, q, 5), vec_splat(-1), vec_splat(1));
}

SIMD_INLINE vec vec_elu(vec x) {
    return vec_select(vec_less(x, vec_zero()), vec_expm1_nonpositive(x), x);
}

/* x * logistic(x), and like that product NaN at minus infinity. */
SIMD_INLINE vec vec_swish(vec x) {
    return x * vec_logistic(x);
}

/* NaN at minus infinity, as its formula is. */
SIMD_INLINE vec vec_hard_swish(vec x) {
    return x *
           vec_clamp(vec_fma(x, vec_splat(1.0F / 6), vec_splat(0.5F)), vec_zero(), vec_splat(1));
}

/* The standard normal distribution function, (1 + erf(x / sqrt 2)) / 2. Far into the lower tail,
 * the rounding of x * x grows the relative error to 1e-5. */
SIMD_INLINE vec vec_normal_cdf(vec x) {
    static const float series[] = {0.0361947045F, -0.15937762F,  0.210117131F, -0.0571661294F,
                                   0.130415767F,  0.0993473455F, 0.120845497F, 0.119623266F};
    vec t = vec_divide_roughly(vec_splat(1), vec_fma(vec_abs(x), vec_splat(0.3F), vec_splat(1)));
    vec tail = vec_polynomial(t, series, 8) * t * vec_exp_nonpositive(x * x * -0.5F);
    return vec_select(vec_less(x, vec_zero()), tail, 1 - tail);
}

/* GELU has vanished by here, and minus infinity times zero would be NaN. */
SIMD_INLINE vec vec_gelu_floor(vec x) {
    return vec_max(vec_splat(-16), x);
}

/* Within 3e-7 |x|, so the lower tail has few correct digits, and ends at zero. */
#if VEC_LANES == 16
/* Here one instruction reads a table of 32. It is max(x, 0) - |x| cdf(-|x|), and that tail is a
 * cubic in the distance from the nearest multiple of 1 / 5.875, fitted at Chebyshev's points. */
SIMD_INLINE vec vec_gelu(vec x) {
    static const float cubics[4][32] = {
        {0.000326894573F,  0.000313403085F,  0.000273250684F,  0.000212571176F,
         0.000139456373F,  6.30171708e-05F,  -8.180039e-06F,   -6.74069452e-05F,
         -0.000110558147F, -0.0001363388F,   -0.00014591802F,  -0.000142220451F,
         -0.000129074717F, -0.000110419147F, -8.97034697e-05F, -6.95454946e-05F,
         -5.16308974e-05F, -3.67969151e-05F, -2.52224017e-05F, -1.66518457e-05F,
         -1.06007219e-05F, -6.51336222e-06F, -3.86544025e-06F, -2.21711525e-06F,
         -1.22970641e-06F, -6.59830164e-07F, -3.42646757e-07F, -1.72261565e-07F,
         -8.38653307e-08F, -3.9549267e-08F,  -1.80697821e-08F, 0},
        {4.16876475e-07F, 0.000967802072F, 0.00185338431F,  0.00258605857F,
         0.00311595574F,  0.00341938622F,  0.00349952327F,  0.00338273356F,
         0.00311174849F,  0.00273737544F,  0.0023104779F,   0.00187558657F,
         0.00146690127F,  0.00110680424F,  0.000806484255F, 0.000567978772F,
         0.000386871252F, 0.000254996121F, 0.000162715121F, 0.000100557008F,
         6.02039036e-05F, 3.49286966e-05F, 1.96420478e-05F, 1.07084215e-05F,
         5.66076278e-06F, 2.90203275e-06F, 1.44300145e-06F, 6.96018503e-07F,
         3.25695055e-07F, 1.47869869e-07F, 6.51424372e-08F, 0},
        {-0.0679051131F,   -0.0669284463F,   -0.0640821308F,   -0.0596047193F,
         -0.053856954F,    -0.0472737886F,   -0.0403103419F,   -0.0333910435F,
         -0.0268695857F,   -0.0210043564F,   -0.0159505326F,   -0.0117668016F,
         -0.00843255315F,  -0.00587052712F,  -0.00397020113F,  -0.00260834629F,
         -0.00166469754F,  -0.00103210239F,  -0.000621623592F, -0.000363705156F,
         -0.000206722965F, -0.000114141927F, -6.12236036e-05F, -3.19014034e-05F,
         -1.61479657e-05F, -7.9404108e-06F,  -3.79302082e-06F, -1.76012918e-06F,
         -7.93452443e-07F, -3.47467562e-07F, -1.47817062e-07F, 0},
        {0.5F,
         0.432421446F,
         0.366768152F,
         0.304802299F,
         0.247983024F,
         0.197367102F,
         0.153561831F,
         0.116730869F,
         0.0866460204F,
         0.0627717525F,
         0.0443657227F,
         0.030579742F,
         0.020548312F,
         0.0134568531F,
         0.00858655293F,
         0.00533700222F,
         0.00323061482F,
         0.00190413604F,
         0.00109259645F,
         0.000610242249F,
         0.000331713818F,
         0.000175463894F,
         9.03075488e-05F,
         4.521956e-05F,
         2.20268594e-05F,
         1.043673e-05F,
         4.80979816e-06F,
         2.15579598e-06F,
         9.39674408e-07F,
         3.98298766e-07F,
         1.64163779e-07F,
         0}};
    const vec pieces = vec_splat(5.875F), shifter = vec_splat(0x1.8p23F);
    vec size = vec_min(vec_abs(x), vec_splat(31 / 5.875F));
    vec shifted = vec_fma(size, pieces, shifter), rest = vec_fma(size, pieces, shifter - shifted);
    vec terms[4];
    SIMD_UNROLL
    for (int i = 0; i < 4; i++)
        terms[i] =
            _mm512_permutex2var_ps(vec_load(cubics[i]), (__m512i)shifted, vec_load(cubics[i] + 16));
    vec tail = vec_fma(vec_fma(vec_fma(terms[0], rest, terms[1]), rest, terms[2]), rest, terms[3]);
    return vec_fma(-size, tail, vec_max(vec_zero(), x));
}
#else
SIMD_INLINE vec vec_gelu(vec x) {
    static const float p[] = {2.27491341e-08F, 6.35213155e-06F, 0.000168828585F,
                              0.00467727799F,  0.0338529386F,   0.398942232F};
    static const float q[] = {1.19749825e-06F, 7.36484071e-05F, 0.00188446126F,
                              0.028646037F,    0.25152266F,     1};
    vec gelu = x * (vec_odd_rational(x, 5.5F, p, q, 6) + 0.5F);
    return vec_select(vec_less(x, vec_splat(-5.2F)), vec_zero(), gelu);
}
#endif

/* x (1 + tanh u) / 2 is x logistic(2 u), with u = sqrt(2 / pi) (x + 0.044715 x^3). */
SIMD_INLINE vec vec_gelu_tanh(vec x) {
    vec twice_u = x * vec_fma(x * x, vec_splat(0.0713548163F), vec_splat(1.59576912F));
    return vec_gelu_floor(x) * vec_logistic(twice_u);
}

/* Beyond this, vec_sine() loses the angle. */
#define VEC_LARGEST_ANGLE 6000.0F

/* sin(x + turn * pi), where `turn` is 0, or a half for the cosine. */
SIMD_INLINE vec vec_sine(vec x, const float turn) {
    static const float series[] = {2.60402021e-06F, -0.000198088455F, 0.00833305623F,
                                   -0.166666597F};
    /* The parts of pi are short, so that their multiples are exact. */
    static const float pi[] = {0x1.922p+1F, -0x1.2aep-17F, -0x1.deap-30F, 0x1.18p-43F};
    const vec shifter = vec_splat(0x1.8p23F);
    vec shifted = vec_fma(x, vec_splat(0.318309886F), vec_splat(turn)) + shifter;
    vec halves = shifted - shifter - turn, r = x;
    SIMD_UNROLL
    for (int i = 0; i < 4; i++)
        r = vec_fma(halves, vec_splat(-pi[i]), r);
    vec sine = vec_fma(vec_polynomial(r * r, series, 4), r * r * r, r);
    return vec_from_bits(vec_bits(sine) ^ (vec_bits(shifted) << 31));
}

#endif
