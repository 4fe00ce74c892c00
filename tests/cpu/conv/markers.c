/* Values far out of scale, which Winograd's method would spread over their tiles. */
#include "cpu/isas.h"
#include "layers.h"

#include <math.h>
#include <stdio.h>

static const float markers[] = {300, -9999, 1e9F, -3e35F, INFINITY, NAN};
enum { MARKERS = sizeof markers / sizeof *markers };

/* Noise with patches of zeros, and patches of a marker in one channel or in all. */
static float *marked_image(net *n, ferry_shape shape, float marker) {
    const int32_t lines = shape.dims[0] * shape.dims[1], width = shape.dims[2];
    const size_t depth = (size_t)shape.dims[3], count = ferry_shape_elements(&shape);
    float *image = test_allocate(count * sizeof *image);
    random_floats(&n->random, image, count, -1, 1);
    for (int patch = 0; patch < 9; patch++) {
        bool zeros = patch < 2;
        int32_t top = net_pick(n, -1, lines - 1), left = net_pick(n, -1, width - 1);
        int32_t bottom = top + net_pick(n, 1, zeros ? 9 : 3);
        int32_t right = left + net_pick(n, 1, zeros ? 9 : 3);
        size_t first = zeros || patch % 2 ? 0 : depth - 1;
        for (int32_t y = top < 0 ? 0 : top; y < bottom && y < lines; y++)
            for (int32_t x = left < 0 ? 0 : left; x < right && x < width; x++)
                for (size_t channel = first; channel < depth; channel++)
                    image[((size_t)y * (size_t)width + (size_t)x) * depth + channel] =
                        zeros ? 0 : marker;
    }
    return image;
}

static ferry_session *run_on(const ferry_model *model, const ferry_options *options,
                             const float *image) {
    ferry_session *session = open_session(model, options);
    set_random_inputs(session, 1);
    size_t bytes = ferry_tensor_bytes(ferry_session_input(session, 0));
    ASSERT_OK(ferry_session_set_input(session, 0, image, bytes, &test_error));
    ASSERT_OK(ferry_session_run(session, &test_error));
    return session;
}

static bool uses_winograd(ferry_session *session) {
    const ferry_plan_report *report = session_report(session);
    for (int32_t i = 0; i < report->step_count; i++)
        if (strstr(report->steps[i]->kernel, "winograd"))
            return true;
    return false;
}

/* Each pixel is held to its own scale, so that those that do see a marker excuse no others. */
static void expect_pixels(net *n, ferry_model *model, const float *image, int32_t channels) {
    ferry_options options = test_options("builtin");
    ferry_session *reference = run_on(model, &options, image);
    const float *expected = ferry_session_output_data(reference, 0);
    for (const cpu_isa *isa = ferry_cpu_isas; isa->name; isa++) {
        if (!runs_own_floats(isa))
            continue;
        char way[64];
        snprintf(way, sizeof way, "cpu.provider=ferry;cpu.isa=%s", isa->name);
        options = test_options("cpu");
        options.backend_options = way;
        options.threads = net_pick(n, 1, 3);
        ferry_session *session = run_on(model, &options, image);
        const float *got = ferry_session_output_data(session, 0);
        size_t count = ferry_tensor_elements(ferry_session_output(session, 0));
        for (size_t at = 0; at < count; at += (size_t)channels)
            ASSERT_CLOSE(got + at, expected + at, (size_t)channels, 2e-4);
        ck_assert(uses_winograd(session));
        ferry_session_destroy(session);
    }
    ferry_session_destroy(reference);
    ferry_model_destroy(model);
}

TEST_LOOP(a_marker_reaches_only_the_windows_that_hold_it, 4 * MARKERS) {
    net n = net_begin(iteration);
    const int kind = iteration / MARKERS;
    n.changing = kind == 1;
    /* The last kind is small and deep enough for tiles of 2. */
    ferry_shape shape = kind == 3 ? FERRY_SHAPE(1, 6, 6, 96)
                                  : FERRY_SHAPE(2, net_pick(&n, 17, 24), net_pick(&n, 17, 24), 32);
    const int32_t channels = kind == 2 ? 80 : shape.dims[3];
    int32_t y = net_conv(&n, net_input(&n, shape), channels, 3, 1, FERRY_ACTIVATION_NONE);
    if (kind == 2) {
        int32_t addend = net_apply(&n, FERRY_OP_NEG, FERRY_LIST(net_input(&n, net_shape(&n, y))));
        y = net_apply(&n, FERRY_OP_RELU,
                      FERRY_LIST(net_apply(&n, FERRY_OP_ADD, FERRY_LIST(y, addend))));
    }
    const float *image = marked_image(&n, shape, markers[iteration % MARKERS]);
    expect_pixels(&n, finish_model(n.builder, y), image, channels);
}

/* In a model of many weights, a wide layer on a small image transforms its filter as it runs. */
TEST_LOOP(so_it_does_where_the_filter_is_kept_as_it_is, 2) {
    net n = net_begin(iteration);
    ferry_shape shape = iteration ? FERRY_SHAPE(1, 7, 7, 200) : FERRY_SHAPE(1, 16, 15, 136);
    const int32_t channels = iteration ? 168 : 112;
    ferry_builder_output(n.builder,
                         net_conv(&n, net_input(&n, shape), channels, 3, 1, FERRY_ACTIVATION_NONE));
    int32_t ballast =
        net_conv(&n, net_input(&n, FERRY_SHAPE(1, 1, 1, 2048)), 1024, 1, 1, FERRY_ACTIVATION_NONE);
    const float *image = marked_image(&n, shape, iteration ? NAN : 1e9F);
    expect_pixels(&n, finish_model(n.builder, ballast), image, channels);
}
