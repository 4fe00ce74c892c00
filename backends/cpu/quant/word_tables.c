#include "cpu/quant/word_tables.h"

#include <math.h>

static double logistic(double x) {
    return 1 / (1 + exp(-x));
}

/* Knots lie 1/24 apart, and are raised by half of what the chord misses between them. */
static int64_t sigmoid_knot(int64_t index) {
    double x = (double)index / 24,
           sag = logistic(x + 1.0 / 48) - (logistic(x) + logistic(x + 1.0 / 24)) / 2;
    return (int64_t)fmin(round(65536 * (logistic(x) + sag / 2)), UINT16_MAX);
}

int32_t quant_word_sigmoid(int32_t value, float scale, bool is_tanh) {
    /* The input is brought to 12288 steps for each unit by a multiplier of 15 bits. */
    int exponent;
    double fraction = frexp(scale * 12288.0, &exponent);
    int64_t x = (int64_t)floor(ldexp(value * floor(fraction * 0x1p15), exponent - 15) + 0.5);
    int bits = is_tanh ? 8 : 9;
    int64_t size = x < 0 ? -x : x, knot = size >> bits;
    int64_t height = is_tanh ? INT64_C(0xffff) << 8 : INT64_C(0x7fff) << 10;
    if (knot < 255) {
        int64_t low = sigmoid_knot(knot);
        height = (low << bits) + (size - (knot << bits)) * (sigmoid_knot(knot + 1) - low);
    }
    if (is_tanh)
        return (int32_t)((x < 0 ? (1 << 23) - height + 127 : height - (1 << 23) + 128) >> 8);
    return (int32_t)((x < 0 ? (1 << 25) - height + 511 : height + 512) >> 10);
}

static double reciprocal(double x) {
    return 1 / (1 + x);
}

static void tabulate(int16_t knots[QUANT_KNOTS], double (*function)(double), double low,
                     double high) {
    double step = (high - low) / (QUANT_KNOTS - 1);
    for (int i = 0; i < QUANT_KNOTS; i++) {
        double x = low + i * step, here = round(function(x) * 0x1p15);
        double miss = round((here + function(x + step) * 0x1p15) / 2) -
                      round(function(x + step / 2) * 0x1p15);
        knots[i] = (int16_t)fmin(here - (i + 1 < QUANT_KNOTS ? round(miss / 2) : 0), INT16_MAX);
    }
}

/* `place` runs from 0 to 65535 across the table. */
static int32_t interpolate(const int16_t knots[QUANT_KNOTS], int64_t place) {
    place = place < 0 ? 0 : place > UINT16_MAX ? UINT16_MAX : place;
    const int16_t *knot = knots + place / 128;
    return knot[0] + (((knot[1] - knot[0]) * (int32_t)(place % 128) + 64) >> 7);
}

void quant_word_softmax_begin(quant_word_softmax *s, double scale) {
    tabulate(s->exponentials, exp, -10, 0);
    tabulate(s->reciprocals, reciprocal, 0, 1);
    int exponent;
    double fraction = frexp(fmin(fmax(scale * UINT16_MAX / 10, 0x1p-20), 0x1p16), &exponent);
    s->fraction = llround(ldexp(fraction, 31)) << (exponent > 0 ? exponent : 0);
    s->shift = exponent > 0 ? 0 : -exponent;
}

void quant_word_softmax_row(const quant_word_softmax *s, const int16_t *from, int16_t *to,
                            size_t count) {
    int32_t largest = INT16_MIN;
    for (size_t i = 0; i < count; i++)
        largest = from[i] > largest ? from[i] : largest;
    int64_t sum = 0;
    for (size_t i = 0; i < count; i++) {
        int64_t distance = ((largest - from[i]) * s->fraction + (1 << 30) - 1) >> 31;
        distance = (distance + (INT64_C(1) << s->shift) / 2) >> s->shift;
        to[i] = (int16_t)interpolate(s->exponentials, UINT16_MAX - distance);
        sum += to[i];
    }
    int top = 63 - __builtin_clzll((uint64_t)sum | 2);
    int64_t factor =
        interpolate(s->reciprocals, (((sum << (30 - top)) + (1 << 13)) >> 14) - (1 << 16));
    for (size_t i = 0; i < count; i++) {
        int64_t result = (to[i] * factor + (INT64_C(1) << (top - 1))) >> top;
        to[i] = (int16_t)(result < INT16_MAX ? result : INT16_MAX);
    }
}
