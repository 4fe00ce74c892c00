#include "gradient_check.h"

#define INTEGERS(t, ...) ferry_builder_integers((t).builder, FERRY_LIST(__VA_ARGS__))

TEST_LOOP(reshapes_pass_their_derivative_on, 18) {
    trial t = begin_trial(iteration);
    int32_t x = variable(&t, FERRY_SHAPE(3, 1, 14));
    if (iteration < 6)
        check_operator(&t, FERRY_OP_RESHAPE, FERRY_LIST(x, INTEGERS(t, 7, -1)), NULL);
    else if (iteration < 12)
        check_operator(&t, FERRY_OP_SQUEEZE, FERRY_LIST(x), NULL);
    else
        check_operator(&t, FERRY_OP_EXPAND_DIMS, FERRY_LIST(x, INTEGERS(t, 1)), NULL);
}

TEST_LOOP(transpose_derivatives_match_differences, EVERY_SETTING) {
    trial t = begin_trial(iteration);
    int32_t rank = pick(&t, 2, 5), order[5] = {0};
    for (int32_t axis = 0; axis < rank; axis++) {
        int32_t other = pick(&t, 0, axis);
        order[axis] = order[other];
        order[other] = axis;
    }
    int32_t x = variable(&t, pick_shape(&t, rank));
    check_operator(&t, FERRY_OP_TRANSPOSE,
                   FERRY_LIST(x, ferry_builder_integers(t.builder, order, rank)), NULL);
}

TEST_LOOP(pad_derivatives_match_differences, 18) {
    trial t = begin_trial(iteration);
    int32_t amounts[6];
    for (int i = 0; i < 6; i++)
        amounts[i] = pick(&t, 0, 2);
    int32_t x = variable(&t, FERRY_SHAPE(3, 4, pick(&t, 3, 20)));
    int32_t paddings =
        ferry_builder_constant(t.builder, "paddings", FERRY_INT32, FERRY_SHAPE(3, 2), amounts);
    if (iteration < 6) {
        check_operator(&t, FERRY_OP_PAD, FERRY_LIST(x, paddings), NULL);
    } else if (iteration < 12) {
        int32_t fill = random_constant(t.builder, &t.random, "fill", FERRY_SCALAR, 1);
        check_operator(&t, FERRY_OP_PADV2, FERRY_LIST(x, paddings, fill), NULL);
    } else {
        check_operator(&t, FERRY_OP_MIRROR_PAD, FERRY_LIST(x, paddings),
                       FERRY_PARAMS(.mode = iteration % 2));
    }
}

TEST_LOOP(concatenation_derivatives_match_differences, EVERY_SETTING) {
    trial t = begin_trial(iteration);
    ferry_shape shape = pick_shape(&t, 3);
    int32_t axis = pick(&t, 0, 2), a = variable(&t, shape);
    shape.dims[axis] = pick(&t, 1, 9);
    int32_t b = variable(&t, shape);
    check_operator(&t, FERRY_OP_CONCATENATION, FERRY_LIST(a, b, a),
                   FERRY_PARAMS(.axis = axis, .activation = pick_activation(&t)));
}

TEST_LOOP(pack_derivatives_match_differences, 6) {
    trial t = begin_trial(iteration);
    ferry_shape shape = pick_shape(&t, 2);
    int32_t a = variable(&t, shape), b = variable(&t, shape);
    check_operator(&t, FERRY_OP_PACK, FERRY_LIST(a, b, a),
                   FERRY_PARAMS(.axis = pick(&t, 0, 2), .count = 3));
}

static int32_t split_in_three(trial *t, int32_t x, int32_t axis) {
    const ferry_params *params = FERRY_PARAMS(.axis = axis, .count = 3);
    switch (t->iteration / 6) {
    case 0:
        return ferry_builder_apply(t->builder, FERRY_OP_UNPACK, FERRY_LIST(x), params);
    case 1:
        return ferry_builder_apply(t->builder, FERRY_OP_SPLIT, FERRY_LIST(INTEGERS(*t, axis), x),
                                   params);
    default:
        return ferry_builder_apply(t->builder, FERRY_OP_SPLIT_V,
                                   FERRY_LIST(x, INTEGERS(*t, 1, 4, 1), INTEGERS(*t, axis)),
                                   params);
    }
}

TEST_LOOP(an_unused_part_of_a_split_has_a_zero_derivative, 18) {
    trial t = begin_trial(iteration);
    ferry_shape shape = pick_shape(&t, 3);
    int32_t axis = pick(&t, 0, 2);
    shape.dims[axis] = iteration < 6 ? 3 : 6;
    int32_t x = variable(&t, shape);
    int32_t first = split_in_three(&t, x, axis);
    int32_t second = iteration % 2 ? split_in_three(&t, x, axis) : first;
    check_operator(&t, FERRY_OP_MUL, FERRY_LIST(first, second + 2), NULL);
}

TEST_LOOP(slice_derivatives_match_differences, EVERY_SETTING) {
    trial t = begin_trial(iteration);
    int32_t x = variable(&t, FERRY_SHAPE(4, 7, 23));
    if (iteration < 6) {
        check_operator(&t, FERRY_OP_SLICE,
                       FERRY_LIST(x, INTEGERS(t, 1, 0, 2), INTEGERS(t, 2, -1, 19)), NULL);
        return;
    }
    check_operator(&t, FERRY_OP_STRIDED_SLICE,
                   FERRY_LIST(x, INTEGERS(t, 1, 6, 2), INTEGERS(t, 4, 0, 22),
                              INTEGERS(t, 1, -2, pick(&t, 1, 3))),
                   FERRY_PARAMS(.shrink_axis_mask = iteration % 2));
}

TEST_LOOP(repeated_and_reversed_elements_get_their_derivatives, 18) {
    trial t = begin_trial(iteration);
    int32_t x = variable(&t, FERRY_SHAPE(3, 1, 19));
    if (iteration < 6)
        check_operator(&t, FERRY_OP_TILE, FERRY_LIST(x, INTEGERS(t, 2, pick(&t, 1, 3), 2)), NULL);
    else if (iteration < 12)
        check_operator(&t, FERRY_OP_BROADCAST_TO, FERRY_LIST(x, INTEGERS(t, 2, 3, 4, 19)), NULL);
    else
        check_operator(&t, FERRY_OP_REVERSE_V2, FERRY_LIST(x, INTEGERS(t, pick(&t, 0, 2))), NULL);
}

TEST_LOOP(block_rearrangement_derivatives_match_differences, EVERY_SETTING) {
    trial t = begin_trial(iteration);
    int32_t x = variable(&t, FERRY_SHAPE(2, 4, 6, 12));
    check_operator(&t, iteration < 6 ? FERRY_OP_SPACE_TO_DEPTH : FERRY_OP_DEPTH_TO_SPACE,
                   FERRY_LIST(x), FERRY_PARAMS(.block_size = 2));
}

TEST_LOOP(an_element_gathered_twice_gets_both_derivatives, EVERY_SETTING) {
    trial t = begin_trial(iteration);
    int32_t x = variable(&t, FERRY_SHAPE(2, 5, 19));
    int32_t indices = ferry_builder_constant(t.builder, "indices", FERRY_INT32, FERRY_SHAPE(2, 3),
                                             (int32_t[]){4, 0, 4, 1, 2, 3});
    check_operator(&t, FERRY_OP_GATHER, FERRY_LIST(x, indices),
                   FERRY_PARAMS(.axis = pick(&t, 1, 2), .batch_dims = iteration % 2));
}

TEST_LOOP(resize_derivatives_match_differences, 3 * EVERY_SETTING) {
    trial t = begin_trial(iteration);
    int32_t x = variable(&t, pick_shape(&t, 4)), mode = iteration / EVERY_SETTING;
    int32_t height = pick(&t, 1, 11), width = pick(&t, 1, 11);
    check_operator(&t, iteration % 2 ? FERRY_OP_RESIZE_BILINEAR : FERRY_OP_RESIZE_NEAREST_NEIGHBOR,
                   FERRY_LIST(x, INTEGERS(t, height, width)),
                   FERRY_PARAMS(.align_corners = mode == 1, .half_pixel_centers = mode == 2));
}

TEST_LOOP(an_embedding_learns_the_rows_that_are_looked_up, 6) {
    trial t = begin_trial(iteration);
    int32_t table = variable(&t, FERRY_SHAPE(5, 19));
    check_operator(&t, FERRY_OP_EMBEDDING_LOOKUP, FERRY_LIST(INTEGERS(t, 4, 1, 4), table), NULL);
}

TEST_LOOP(a_cast_between_floats_passes_its_derivative_on, 6) {
    trial t = begin_trial(iteration);
    check_operator(&t, FERRY_OP_CAST, FERRY_LIST(variable(&t, pick_shape(&t, 2))),
                   FERRY_PARAMS(.out_type = FERRY_FLOAT32));
}
