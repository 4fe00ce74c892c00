#include "opencl/operators/rules.h"

static float scale_between(int32_t input, int32_t output, bool align_corners) {
    if (align_corners && output > 1)
        return (float)(input - 1) / (float)(output - 1);
    return (float)input / (float)output;
}

static void forward(draft *self, const layer *work) {
    const ferry_params *params = &work->op->params;
    view input = input_view(self, 0), output = output_view(self, 0);
    bool is_planar = !view_is_row_major(&input) || !view_is_row_major(&output);
    if (is_planar)
        input = planar_view(self, work->input);
    const int32_t *from = input.shape.dims, *to = output.shape.dims;
    resize_params p = {
        .items = view_elements(&output),
        .height = from[1],
        .width = from[2],
        .channels = make_divisor(is_planar ? 1 : to[3]),
        .item_radix = make_radix(to[1], to[2]),
        .bilinear = work->op->type == FERRY_OP_RESIZE_BILINEAR,
        .align_corners = params->align_corners,
        .half_pixel = params->half_pixel_centers,
        .scale_y = scale_between(from[1], to[1], params->align_corners),
        .scale_x = scale_between(from[2], to[2], params->align_corners),
    };
    launch_request request = {draft_program(self, "resize", ""),
                              &p,
                              sizeof p,
                              2,
                              {{input.region, FERRY_READ}, {output.region, FERRY_WRITE}}};
    launch_items(self, &request, p.items);
}

const rule resize_rules[] = {
    {FERRY_OP_RESIZE_BILINEAR, "resize_bilinear", forward, NULL, BIT(0)},
    {FERRY_OP_RESIZE_NEAREST_NEIGHBOR, "resize_nearest", forward, NULL, BIT(0)},
    {0},
};
