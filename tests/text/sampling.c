#include "generate/sampler.h"
#include "support/test.h"

#include <math.h>

enum { COUNT = 203, DRAWS = 4000 };

/* By the definition: each token's rank, and the weight of those ahead of it. */
static void expected_shares(const float *logits, const ferry_sampling *how, double *shares) {
    double weights[COUNT], total = 0, kept = 0;
    for (int i = 0; i < COUNT; i++) {
        int ahead = 0;
        for (int k = 0; k < COUNT; k++)
            ahead += logits[k] > logits[i];
        weights[i] =
            how->top_k && ahead >= how->top_k ? 0 : exp((double)logits[i] / how->temperature);
        total += weights[i];
    }
    for (int i = 0; i < COUNT; i++) {
        double ahead = 0;
        for (int k = 0; k < COUNT; k++)
            ahead += logits[k] > logits[i] ? weights[k] : 0;
        shares[i] = how->top_p > 0 && ahead >= how->top_p * total ? 0 : weights[i];
        kept += shares[i];
    }
    for (int i = 0; i < COUNT; i++)
        shares[i] /= kept;
}

static const ferry_sampling settings[] = {
    {1}, {0.1F}, {3, 7}, {1, 0, 0.6F}, {2, 20, 0.5F}, {1, 1}, {1, 0, 1e-9F}, {1, 1000, 1},
};

TEST_LOOP(tokens_are_drawn_as_often_as_their_probability_says, sizeof settings / sizeof *settings) {
    float logits[COUNT];
    random_floats(&(test_random){(uint64_t)iteration}, logits, COUNT, -12, 4);
    logits[17] = -INFINITY;
    double shares[COUNT];
    ferry_sampling how = settings[iteration];
    expected_shares(logits, &how, shares);
    int drawn[COUNT] = {0};
    candidate scratch[COUNT];
    for (int i = 0; i < DRAWS; i++) {
        how.seed = (uint64_t)i % 50;
        drawn[sample(logits, COUNT, &how, i / 50, scratch)]++;
    }
    for (int i = 0; i < COUNT; i++) {
        double mean = DRAWS * shares[i];
        ck_assert_double_le(fabs(drawn[i] - mean), mean > 0 ? 4.5 * sqrt(mean) + 2 : 0);
    }
}

TEST(greedy_takes_the_first_of_the_largest_and_notices_any_nan) {
    float logits[COUNT];
    candidate scratch[COUNT];
    for (int at = 0; at < COUNT; at++) {
        random_floats(&(test_random){(uint64_t)at}, logits, COUNT, -1, 1);
        logits[at] = logits[COUNT - 1] = 2;
        ck_assert_int_eq(sample(logits, COUNT, &(ferry_sampling){0}, 0, scratch), at);
        ck_assert_int_eq(sample(logits, COUNT, &(ferry_sampling){1e-30F}, 0, scratch), at);
        logits[(at * 7) % COUNT] = NAN;
        ck_assert_int_eq(sample(logits, COUNT, &(ferry_sampling){0}, 0, scratch), -1);
    }
}
