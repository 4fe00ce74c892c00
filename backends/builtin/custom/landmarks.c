/* MediaPipe's Landmarks2TransformMatrix and TransformLandmarks, in version 2. The first frames some
 * landmarks with a crop, and gives the 4 by 4 matrix that takes a point of the crop to the picture.
 * The second applies such a matrix. */
#include "builtin/custom/custom.h"
#include "ferry/graph.h"

typedef struct point {
    double x, y;
} point;

static point turned(point p, double cosine, double sine) {
    return (point){p.x * cosine - p.y * sine, p.x * sine + p.y * cosine};
}

static point landmark(const float *landmarks, double index) {
    return (point){landmarks[(size_t)index * 3], landmarks[(size_t)index * 3 + 1]};
}

static ferry_status infer_matrix(void *user, const ferry_operands *operands, size_t *scratch_bytes,
                                 ferry_error *error) {
    (void)user, (void)scratch_bytes;
    FERRY_TRY(expect_arity(operands, 1, 1, 1, error));
    FERRY_TRY(expect_floats(operands, error));
    const ferry_operator *op = operands->op;
    const ferry_tensor *x = operands->inputs[0];
    EXPECT(x->shape.rank == 3 && x->shape.dims[2] == 3,
           "\"%s\" must have the shape [batch, landmarks, 3]", x->name);
    const int32_t last = x->shape.dims[1] - 1;
    FERRY_TRY(expect_option(op, "left_rotation_idx", 0, last, error));
    FERRY_TRY(expect_option(op, "right_rotation_idx", 0, last, error));
    FERRY_TRY(expect_option(op, "output_height", 1, INT32_MAX, error));
    FERRY_TRY(expect_option(op, "output_width", 1, INT32_MAX, error));
    EXPECT(attribute_number(op, "scale_x", 0) > 0 && attribute_number(op, "scale_y", 0) > 0,
           "its options scale_x and scale_y must be positive");
    const number_list subset = attribute_list(op, "subset_idxs");
    bool fits = subset.count > 0;
    for (size_t i = 0; fits && i < subset.count; i++)
        fits = list_number(&subset, i) >= 0 && list_number(&subset, i) <= last;
    EXPECT(fits, "its option subset_idxs must list landmarks from 0 to %d", last);
    operands->outputs[0]->shape = FERRY_SHAPE(x->shape.dims[0], 4, 4);
    return FERRY_OK;
}

static void frame_landmarks(const ferry_operator *op, const float *landmarks, float *matrix) {
    const point left = landmark(landmarks, attribute_number(op, "left_rotation_idx", 0));
    const point right = landmark(landmarks, attribute_number(op, "right_rotation_idx", 0));
    const double tilt = atan2(right.y - left.y, right.x - left.x) -
                        attribute_number(op, "target_rotation_radians", 0);
    const double cosine = cos(tilt), sine = sin(tilt);

    const number_list subset = attribute_list(op, "subset_idxs");
    point low = {INFINITY, INFINITY}, high = {-INFINITY, -INFINITY};
    for (size_t i = 0; i < subset.count; i++) {
        point upright = turned(landmark(landmarks, list_number(&subset, i)), cosine, -sine);
        low = (point){fmin(low.x, upright.x), fmin(low.y, upright.y)};
        high = (point){fmax(high.x, upright.x), fmax(high.y, upright.y)};
    }
    const point size = {(high.x - low.x) * attribute_number(op, "scale_x", 0),
                        (high.y - low.y) * attribute_number(op, "scale_y", 0)};
    const point corner = {(low.x + high.x - size.x) / 2, (low.y + high.y - size.y) / 2};
    const point columns[4] = {{size.x / attribute_number(op, "output_width", 0), 0},
                              {0, size.y / attribute_number(op, "output_height", 0)},
                              {0, 0},
                              corner};
    for (int i = 0; i < 4; i++) {
        point column = turned(columns[i], cosine, sine);
        matrix[i] = (float)column.x;
        matrix[4 + i] = (float)column.y;
        matrix[8 + i] = i == 2 ? 1 : 0;
        matrix[12 + i] = i == 3 ? 1 : 0;
    }
}

static ferry_status run_matrix(void *user, const ferry_operands *operands, ferry_error *error) {
    (void)user, (void)error;
    const operand x = operand_input(operands, 0);
    for (size_t i = 0; i < length_of(&x, 0) && !ferry_operands_cancelled(operands); i++)
        frame_landmarks(operands->op, (const float *)x.data + i * length_of(&x, 1) * 3,
                        (float *)operands->output_data[0] + i * 16);
    return FERRY_OK;
}

static ferry_status infer_transform(void *user, const ferry_operands *operands,
                                    size_t *scratch_bytes, ferry_error *error) {
    (void)user, (void)scratch_bytes;
    FERRY_TRY(expect_tensors(operands, 2, 1, 1, error));
    FERRY_TRY(expect_floats(operands, error));
    const ferry_tensor *x = operands->inputs[0];
    EXPECT(x->shape.rank == 3 && (x->shape.dims[2] == 2 || x->shape.dims[2] == 3),
           "\"%s\" must have the shape [batch, landmarks, 2 or 3]", x->name);
    operands->outputs[0]->shape = x->shape;
    return expect_shape(operands->inputs[1], FERRY_SHAPE(x->shape.dims[0], 4, 4), error);
}

static ferry_status run_transform(void *user, const ferry_operands *operands, ferry_error *error) {
    (void)user, (void)error;
    const operand x = operand_input(operands, 0);
    const size_t width = length_of(&x, 2);
    for (size_t i = 0; i < x.count / width && !ferry_operands_cancelled(operands); i++) {
        const float *m = (const float *)operands->input_data[1] + i / length_of(&x, 1) * 16;
        const float *from = (const float *)x.data + i * width;
        float *to = (float *)operands->output_data[0] + i * width;
        to[0] = m[0] * from[0] + m[1] * from[1] + m[3];
        to[1] = m[4] * from[0] + m[5] * from[1] + m[7];
        if (width == 3)
            to[2] = from[2];
    }
    return FERRY_OK;
}

const ferry_custom_operator custom_landmarks_matrix = {sizeof custom_landmarks_matrix,
                                                       "Landmarks2TransformMatrix",
                                                       .infer = infer_matrix, .run = run_matrix};
const ferry_custom_operator custom_transform_landmarks = {
    sizeof custom_transform_landmarks, "TransformLandmarks", .infer = infer_transform,
    .run = run_transform};
