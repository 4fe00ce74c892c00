/* A 3 x 3 convolution of an image with huge values, around which the loss is masked or scaled down.
 */
#include "gradient_check.h"

enum { IMAGES = 4, SIDE = 18, INPUTS = 80, OUTPUTS = 16, PIXELS = IMAGES * SIDE * SIDE };
enum { FILTER_FLOATS = OUTPUTS * 9 * INPUTS };

/* The loss is the sum of weights * convolution(image * scales, filter). */
typedef struct marked {
    float image[PIXELS * INPUTS], scales[PIXELS], filter[FILTER_FLOATS], weights[PIXELS * OUTPUTS];
    double image_gradient[PIXELS * INPUTS], filter_gradient[FILTER_FLOATS];
} marked;

/* The output that a pixel reaches through a tap, or -1. */
static int reached(int pixel, int tap) {
    int y = pixel / SIDE % SIDE + 1 - tap / 3, x = pixel % SIDE + 1 - tap % 3;
    return y < 0 || y >= SIDE || x < 0 || x >= SIDE ? -1
                                                    : (pixel / SIDE / SIDE * SIDE + y) * SIDE + x;
}

static void place_markers(trial *t, marked *m, float damping) {
    for (int pixel = 0; pixel < PIXELS; pixel++)
        m->scales[pixel] = pick(t, 0, 60) ? 1 : 0x1p30F;
    for (int pixel = 0; pixel < PIXELS; pixel++)
        for (int tap = 0; m->scales[pixel] > 1 && tap < 9; tap++)
            if (reached(pixel, tap) >= 0)
                random_floats(&t->random, &m->weights[(size_t)reached(pixel, tap) * OUTPUTS],
                              OUTPUTS, -damping, damping);
}

static void differentiate_plainly(marked *m) {
    for (int pixel = 0; pixel < PIXELS; pixel++) {
        for (int tap = 0; tap < 9; tap++) {
            const int output = reached(pixel, tap);
            for (int k = 0; output >= 0 && k < OUTPUTS; k++) {
                double slope = (double)m->weights[output * OUTPUTS + k] * m->scales[pixel];
                for (int c = 0; c < INPUTS; c++) {
                    int in_image = pixel * INPUTS + c, in_filter = (k * 9 + tap) * INPUTS + c;
                    m->image_gradient[in_image] += slope * m->filter[in_filter];
                    m->filter_gradient[in_filter] += slope * m->image[in_image];
                }
            }
        }
    }
}

static int32_t values(trial *t, bool trained, ferry_shape shape, const float *data) {
    return trained ? variable_of(t, shape, data)
                   : ferry_builder_constant(t->builder, "fixed", FERRY_FLOAT32, shape, data);
}

TEST_LOOP(a_marker_spoils_no_gradient, 2 * EVERY_SETTING) {
    trial t = begin_trial(iteration);
    const bool of_filter = iteration < EVERY_SETTING;
    marked *m = test_allocate(sizeof *m);
    random_floats(&t.random, m->image, sizeof m->image / sizeof(float), -1, 1);
    random_floats(&t.random, m->filter, FILTER_FLOATS, -0.1F, 0.1F);
    random_floats(&t.random, m->weights, sizeof m->weights / sizeof(float), -1, 1);
    place_markers(&t, m, iteration % 4 == 0 ? 0 : 0x1p-29F);
    differentiate_plainly(m);

    int32_t image = values(&t, !of_filter, FERRY_SHAPE(IMAGES, SIDE, SIDE, INPUTS), m->image);
    int32_t scales = values(&t, false, FERRY_SHAPE(IMAGES, SIDE, SIDE, 1), m->scales);
    int32_t filter = values(&t, of_filter, FERRY_SHAPE(OUTPUTS, 3, 3, INPUTS), m->filter);
    int32_t weights = values(&t, false, FERRY_SHAPE(IMAGES, SIDE, SIDE, OUTPUTS), m->weights);
    int32_t x = ferry_builder_apply(t.builder, FERRY_OP_MUL, FERRY_LIST(image, scales), NULL);
    int32_t y = ferry_builder_apply(t.builder, FERRY_OP_CONV_2D, FERRY_LIST(x, filter), NULL);
    size_t count = of_filter ? FILTER_FLOATS : PIXELS * INPUTS;
    float *expected = test_allocate(count * sizeof *expected);
    for (size_t i = 0; i < count; i++)
        expected[i] = (float)(of_filter ? m->filter_gradient : m->image_gradient)[i];
    expect_gradient_of_sum(
        &t, ferry_builder_apply(t.builder, FERRY_OP_MUL, FERRY_LIST(y, weights), NULL), expected);
}
