#include "harness.h"

TEST_LOOP(transforms_of_every_length_match_the_reference, 12) {
    graph g = begin_graph(iteration);
    int32_t length = 2 << iteration;
    int32_t columns = iteration % 3 ? between(&g, 1, 2 * length) : length;
    int32_t x = add_input(&g, FERRY_SHAPE(between(&g, 1, 40), 1 + iteration % 2, columns));
    check_graph(&g, APPLY(&g, RFFT2D, x, INTEGERS(&g, 1, length)), "fft");
}

TEST_LOOP(complex_values_are_moved_and_taken_apart, 12) {
    graph g = begin_graph(iteration);
    int32_t z = ferry_builder_input(g.builder, "z", FERRY_COMPLEX64, random_shape(&g, 4, 2000));
    z = add_random_move(&g, APPLY(&g, CONCATENATION, z, z));
    ferry_builder_output(g.builder, APPLY(&g, REAL, z));
    ferry_builder_output(g.builder, APPLY(&g, IMAG, z));
    int32_t real = APPLY_WITH(&g, CAST, FERRY_PARAMS(.out_type = FERRY_FLOAT32), z);
    ferry_builder_output(g.builder,
                         APPLY_WITH(&g, CAST, FERRY_PARAMS(.out_type = FERRY_COMPLEX64), real));
    check_graph(&g, APPLY(&g, COMPLEX_ABS, z), NULL);
}
