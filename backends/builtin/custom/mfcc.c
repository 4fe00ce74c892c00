/* Mfcc takes a squared spectrogram and its sample rate. It sums the magnitudes under triangles that
 * are evenly spaced in mels, and gives the first cosine coefficients of the sums' logarithms. */
#include "builtin/custom/custom.h"

#include <string.h>

enum { MOST_BANDS = 1 << 12 };

static size_t band_count(const ferry_operator *op) {
    return (size_t)attribute_number(op, "filterbank_channel_count", 0);
}

/* LiteRT drops the fraction. */
static double lowest_hertz(const ferry_operator *op) {
    return trunc(attribute_number(op, "lower_frequency_limit", 0));
}

static double highest_hertz(const ferry_operator *op) {
    return trunc(attribute_number(op, "upper_frequency_limit", 0));
}

static ferry_status infer(void *user, const ferry_operands *operands, size_t *scratch_bytes,
                          ferry_error *error) {
    (void)user;
    const ferry_operator *op = operands->op;
    FERRY_TRY(expect_arity(operands, 2, 1, 1, error));
    const ferry_tensor *x = operands->inputs[0];
    FERRY_TRY(expect_type(x, FERRY_FLOAT32, error));
    FERRY_TRY(expect_type(operands->outputs[0], FERRY_FLOAT32, error));
    FERRY_TRY(expect_integers(operands->inputs[1], 1, error));
    FERRY_TRY(expect_option(op, "filterbank_channel_count", 1, MOST_BANDS, error));
    FERRY_TRY(expect_option(op, "dct_coefficient_count", 1, (int32_t)band_count(op), error));
    EXPECT(lowest_hertz(op) >= 0 && highest_hertz(op) > lowest_hertz(op),
           "its frequency limits, %g and %g, must rise from 0 or more", lowest_hertz(op),
           highest_hertz(op));
    EXPECT(x->shape.rank == 3 && x->shape.dims[2] >= 2,
           "\"%s\" must have the shape [channels, frames, bins], with 2 bins or more", x->name);
    operands->outputs[0]->shape = x->shape;
    operands->outputs[0]->shape.dims[2] = (int32_t)attribute_number(op, "dct_coefficient_count", 0);
    *scratch_bytes = (5 * band_count(op) + 2) * sizeof(double);
    return FERRY_OK;
}

static double mels(double hertz) {
    return 1127 * log1p(hertz / 700);
}

typedef struct filterbank {
    size_t bands, first_bin, last_bin;
    double bin_hertz, lowest_mels, band_mels;
} filterbank;

/* Sum i has its peak i bands above the lowest frequency. The first and the last are not used. */
static void sum_bands(const filterbank *bank, const float *powers, double *sums) {
    memset(sums, 0, (bank->bands + 2) * sizeof *sums);
    for (size_t bin = bank->first_bin; bin <= bank->last_bin; bin++) {
        double place = (mels((double)bin * bank->bin_hertz) - bank->lowest_mels) / bank->band_mels;
        size_t below = (size_t)fmin(place, (double)bank->bands);
        double magnitude = sqrt((double)powers[bin]), share = place - (double)below;
        sums[below] += magnitude * (1 - share);
        sums[below + 1] += magnitude * share;
    }
}

static ferry_status run(void *user, const ferry_operands *operands, ferry_error *error) {
    (void)user;
    const ferry_operator *op = operands->op;
    const operand x = operand_input(operands, 0), y = operand_output(operands, 0);
    const size_t bins = length_of(&x, 2), kept = length_of(&y, 2), bands = band_count(op);
    const double rate = element_number(operands->inputs[1]->type, operands->input_data[1], 0);
    const double low = lowest_hertz(op), high = highest_hertz(op);
    const double bin_hertz = rate / 2 / (double)(bins - 1);
    if (rate <= 0 || high / bin_hertz >= (double)bins)
        return FAIL(error, FERRY_BAD_DATA, "a sample rate of %.0f has no frequencies up to %.0f",
                    rate, high);
    const filterbank bank = {.bands = bands,
                             .first_bin = (size_t)(low / bin_hertz + 1.5),
                             .last_bin = (size_t)(high / bin_hertz),
                             .bin_hertz = bin_hertz,
                             .lowest_mels = mels(low),
                             .band_mels = (mels(high) - mels(low)) / (double)(bands + 1)};
    double *cosines = operands->scratch, *sums = cosines + 4 * bands;
    for (size_t i = 0; i < 4 * bands; i++)
        cosines[i] = sqrt(2 / (double)bands) * cos(M_PI * (double)i / (double)(2 * bands));
    for (size_t row = 0; row < y.count / kept && !ferry_operands_cancelled(operands); row++) {
        sum_bands(&bank, (const float *)x.data + row * bins, sums);
        for (size_t band = 1; band <= bands; band++)
            sums[band] = log(clamp(sums[band], 1e-12, INFINITY));
        for (size_t k = 0; k < kept; k++) {
            double sum = 0;
            for (size_t band = 1, angle = k; band <= bands; band++, angle += 2 * k) {
                angle -= angle >= 4 * bands ? 4 * bands : 0;
                sum += sums[band] * cosines[angle];
            }
            set_real(&y, row * kept + k, sum);
        }
    }
    return FERRY_OK;
}

const ferry_custom_operator custom_mfcc = {sizeof custom_mfcc, "Mfcc", .infer = infer, .run = run};
