/* Pools and resizes: each output pixel comes from a few pixels of the same channel. */
#include "reference/kernels.h"
#include "reference/rescale.h"
#include "reference/walk.h"

static size_t sample_index(const operand *image, const walk *w, int32_t row, int32_t column) {
    return index_at(&image->shape,
                    (const int32_t[FERRY_MAX_RANK]){w->at[0], row, column, w->at[3]});
}

typedef struct span {
    int32_t first, end;
} span;

static span window_span(const kernel_call *call, const walk *w, int32_t axis, int32_t stride,
                        int32_t taps) {
    int64_t first = (int64_t)w->at[axis] * stride - call->geometry->before[axis];
    int32_t length = call->x.shape.dims[axis];
    return (span){(int32_t)clamp_integer(first, 0, length),
                  (int32_t)clamp_integer(first + taps, 0, length)};
}

/* Under one scale LiteRT averages the stored values, so halves round away from the stored 0. */
static void store_average(const kernel_call *call, size_t index, double sum, int64_t count) {
    const operand *x = &call->x;
    const operand *y = &call->y;
    if (x->kind != KIND_FLOAT && x->scale == y->scale && x->zero_point == y->zero_point) {
        int64_t stored = divide_rounding((int64_t)sum + count * x->zero_point, count);
        set_steps(y, index, stored - y->zero_point, call->params->activation);
    } else {
        set_real(y, index, activate(sum / (double)count * x->scale, call->params->activation));
    }
}

ferry_status reference_pool(const kernel_call *call) {
    const ferry_params *params = call->params;
    WALK_UNLESS (w, &call->y.shape, call->cancel) {
        span rows = window_span(call, &w, 1, params->stride_h, params->filter_h);
        span columns = window_span(call, &w, 2, params->stride_w, params->filter_w);
        int64_t count = (int64_t)(rows.end - rows.first) * (columns.end - columns.first);
        double sum = 0;
        double largest = -INFINITY;
        for (int32_t row = rows.first; row < rows.end && goes_on(call); row++) {
            for (int32_t column = columns.first; column < columns.end && goes_on(call); column++) {
                double value = get_centered(&call->x, sample_index(&call->x, &w, row, column));
                sum += call->type == FERRY_OP_L2_POOL_2D ? value * value : value;
                largest = maximum(largest, value);
            }
        }
        if (call->type == FERRY_OP_AVERAGE_POOL_2D) {
            store_average(call, w.index, sum, count > 0 ? count : 1);
            continue;
        }
        double result = call->type == FERRY_OP_MAX_POOL_2D ? largest * call->x.scale
                                                           : sqrt(sum / (double)count);
        set_real(&call->y, w.index, activate(result, params->activation));
    }
    return FERRY_OK;
}

/* Positions are worked out in single precision, since that decides which pixel is the nearest. */
static float resize_ratio(const kernel_call *call, int32_t axis) {
    int32_t corners = call->params->align_corners && call->y.shape.dims[axis] > 1;
    return (float)(call->x.shape.dims[axis] - corners) /
           (float)(call->y.shape.dims[axis] - corners);
}

static int32_t clamp_to_image(const kernel_call *call, int32_t axis, double place) {
    return (int32_t)clamp(place, 0, call->x.shape.dims[axis] - 1);
}

typedef struct neighbours {
    int32_t low, high;
    double share; /* of `high` */
} neighbours;

/* The rounding of a single-precision position would be several steps of a 16-bit result. */
static double exact_place(const kernel_call *call, const walk *w, int32_t axis) {
    int32_t corners = call->params->align_corners && call->y.shape.dims[axis] > 1;
    double half = call->params->half_pixel_centers ? 0.5 : 0;
    double scaled = (w->at[axis] + half) * (call->x.shape.dims[axis] - corners);
    return scaled / (call->y.shape.dims[axis] - corners) - half;
}

static neighbours neighbours_of(const kernel_call *call, const walk *w, int32_t axis) {
    float half = call->params->half_pixel_centers ? 0.5F : 0;
    double place = call->x.kind != KIND_FLOAT
                       ? exact_place(call, w, axis)
                       : ((float)w->at[axis] + half) * resize_ratio(call, axis) - half;
    return (neighbours){clamp_to_image(call, axis, floor(place)),
                        clamp_to_image(call, axis, ceil(place)), place - floor(place)};
}

static double blend_in_row(const operand *x, const walk *w, int32_t row, neighbours columns) {
    return get_real(x, sample_index(x, w, row, columns.low)) * (1 - columns.share) +
           get_real(x, sample_index(x, w, row, columns.high)) * columns.share;
}

ferry_status reference_resize_bilinear(const kernel_call *call) {
    WALK_UNLESS (w, &call->y.shape, call->cancel) {
        neighbours rows = neighbours_of(call, &w, 1);
        neighbours columns = neighbours_of(call, &w, 2);
        double blend = blend_in_row(&call->x, &w, rows.low, columns) * (1 - rows.share) +
                       blend_in_row(&call->x, &w, rows.high, columns) * rows.share;
        set_real(&call->y, w.index, is_integral(&call->y) ? round(blend) : blend);
    }
    return FERRY_OK;
}

static int32_t nearest_of(const kernel_call *call, const walk *w, int32_t axis) {
    float half = call->params->half_pixel_centers ? 0.5F : 0;
    float place = ((float)w->at[axis] + half) * resize_ratio(call, axis);
    return clamp_to_image(call, axis, call->params->align_corners ? roundf(place) : floorf(place));
}

ferry_status reference_resize_nearest(const kernel_call *call) {
    WALK_UNLESS (w, &call->y.shape, call->cancel) {
        size_t from = sample_index(&call->x, &w, nearest_of(call, &w, 1), nearest_of(call, &w, 2));
        copy_elements(&call->y, w.index, &call->x, from, 1);
    }
    return FERRY_OK;
}
