#include "cpu/isas.h"
#include "cpu/layers/tile.h"
#include "harness.h"

static double logistic(double x) {
    return 1 / (1 + exp(-x));
}

static double gelu(double x) {
    return x < -40 ? 0 : x * erfc(-x / sqrt(2)) / 2;
}

/* The error allowed is `of_result` times the result, plus `of_input` times the input. */
static const struct {
    cpu_function function;
    double (*exact)(double);
    double of_result, of_input;
} activations[] = {
    {CPU_LOGISTIC, logistic, 8e-6, 0}, {CPU_TANH, tanh, 5e-7, 0}, {CPU_GELU, gelu, 0, 3e-7},
    {CPU_EXP, exp, 5e-7, 0},           {CPU_SIN, sin, 5e-7, 0},   {CPU_COS, cos, 5e-7, 0},
};

static void expect_activation(size_t activation, float x, float got) {
    float exact = (float)activations[activation].exact(x);
    double allowed = activations[activation].of_result * fabsf(exact) + 2e-38 +
                     (isfinite(x) ? activations[activation].of_input * fabsf(x) : 0);
    bool right = isnan(exact)   ? isnan(got)
                 : isinf(exact) ? got == exact
                                : fabsf(got - exact) <= allowed;
    if (!right)
        ck_abort_msg("at %.9g the result is %.9g, not %.9g", x, got, exact);
}

TEST_LOOP(activations_keep_their_precision_and_their_limits, COUNT(activations)) {
    enum { SPECIAL = 8, POINTS = 20000 };
    const float special[SPECIAL] = {0, 1e-30F, 200, -200, 1e30F, INFINITY, -INFINITY, NAN};
    float *x = test_allocate(2 * POINTS * sizeof *x), *y = x + POINTS;
    test_random random = {1};
    random_floats(&random, x, POINTS / 2, -100, 100);
    random_floats(&random, x + POINTS / 2, POINTS / 2, -6, 6);
    memcpy(x, special, sizeof special);
    for (const cpu_isa *isa = ferry_cpu_isas; isa->name; isa++) {
        if (!has_features(isa->needs))
            continue;
        cpu_tile tile = {1, POINTS, y, 0, {{x, 0, 1}}};
        ferry_cpu_kernels_for(isa->needs)
            .f32.tile->functions[activations[iteration].function](&tile);
        for (size_t i = 0; i < POINTS; i++)
            expect_activation((size_t)iteration, x[i], y[i]);
    }
}

/* Multiples of a tenth give quotients on both sides of whole numbers, and very near them. */
TEST(a_floor_division_floors_the_exact_quotient) {
    enum { SIDE = 61, POINTS = SIDE * SIDE };
    float *a = test_allocate(3 * POINTS * sizeof *a), *b = a + POINTS, *y = b + POINTS;
    for (int i = 0; i < POINTS; i++) {
        int row = i / SIDE - SIDE / 2;
        a[i] = (float)row, b[i] = (float)(i % SIDE - 30) / 10;
    }
    a[0] = -1e-30F, b[0] = 1e30F;
    for (const cpu_isa *isa = ferry_cpu_isas; isa->name; isa++) {
        if (!has_features(isa->needs))
            continue;
        cpu_tile tile = {1, POINTS, y, 0, {{a, 0, 1}, {b, 0, 1}}};
        ferry_cpu_kernels_for(isa->needs).f32.tile->functions[CPU_FLOOR_DIV](&tile);
        for (size_t i = 0; i < POINTS; i++)
            ASSERT_CLOSE(&y[i], &(float){(float)floor((double)a[i] / b[i])}, 1, 0);
    }
}
