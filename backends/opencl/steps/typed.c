#include "opencl/steps/typed.h"

#include <math.h>

static stored_type stored_type_of(ferry_type type) {
    switch (type) {
    case FERRY_INT8:
        return STORED_INT8;
    case FERRY_UINT8:
        return STORED_UINT8;
    case FERRY_BOOL:
        return STORED_BOOL;
    case FERRY_INT16:
        return STORED_INT16;
    case FERRY_INT32:
        return STORED_INT32;
    default:
        return STORED_FLOAT;
    }
}

static bool is_quantized(const ferry_tensor *tensor) {
    return tensor->quantization.count > 0 &&
           (tensor->type == FERRY_INT8 || tensor->type == FERRY_UINT8 ||
            tensor->type == FERRY_INT16);
}

bool has_format(const ferry_tensor *tensor) {
    const ferry_quantization *grid = &tensor->quantization;
    if (is_quantized(tensor)) {
        int64_t span = INT64_C(1) << ferry_type_bits(tensor->type);
        int64_t zero = grid->zero_points[0] + (tensor->type == FERRY_UINT8 ? 0 : span / 2);
        /* A device may take a subnormal scale for zero. */
        return grid->count == 1 && isnormal(grid->scales[0]) && grid->scales[0] > 0 && zero >= 0 &&
               zero < span;
    }
    return !tensor->blocks &&
           (tensor->type == FERRY_FLOAT32 || stored_type_of(tensor->type) != STORED_FLOAT);
}

format format_of(const ferry_tensor *tensor) {
    format made = {stored_type_of(tensor->type)};
    if (is_quantized(tensor)) {
        made.scale = tensor->quantization.scales[0];
        made.zero_point = tensor->quantization.zero_points[0];
    }
    return made;
}

bool formats_match(format a, format b) {
    return a.type == b.type && a.scale == b.scale && a.zero_point == b.zero_point;
}

size_t element_bytes(const draft *self, format held) {
    if (held.type == STORED_FLOAT)
        return self->half ? 2 : 4;
    return held.type == STORED_INT32 ? 4 : held.type == STORED_INT16 ? 2 : 1;
}

view typed_scratch(draft *self, ferry_shape shape, format held) {
    view made = {draft_scratch(self, ferry_shape_elements(&shape) * element_bytes(self, held))};
    made.region.format = held;
    return view_reshaped(made, shape);
}

view dense_output(draft *self, view wanted) {
    return view_is_row_major(&wanted) ? wanted
                                      : typed_scratch(self, wanted.shape, wanted.region.format);
}

void deliver_dense(draft *self, view written, view wanted) {
    if (!view_is_row_major(&wanted))
        launch_copy(self, written, (sink){wanted});
}

view dense_view(draft *self, view given) {
    view made = dense_output(self, given);
    if (!view_is_row_major(&given))
        launch_copy(self, given, (sink){made});
    return made;
}

/* A SELECT's condition is no operand of its arithmetic. */
static int value_count(const mapping *work) {
    return work->function == MAP_SELECT ? 2 : work->input_count;
}

bool is_typed_mapping(const mapping *work, const view *output) {
    bool is_typed = (int)work->function >= MAP_FIRST_TYPED || output->region.format.type;
    for (int i = 0; i < value_count(work); i++)
        is_typed |= work->inputs[i].region.format.type != STORED_FLOAT;
    return is_typed;
}

/* What only moves between equal formats does so as integers, and stays exact. */
static bool works_in_integers(const mapping *work, const typed_map_params *p) {
    format output = p->formats[WALKED_VIEWS - 1];
    bool moves =
        (work->function == MAP_SELECT || (work->function == MAP_SCALE && work->alpha == 1)) &&
        isinf(p->walk.low) && isinf(p->walk.high);
    bool are_plain = output.type != STORED_FLOAT && output.scale == 0;
    for (int i = 0; i < value_count(work); i++) {
        moves &= output.type != STORED_FLOAT && formats_match(p->formats[i], output);
        are_plain &= p->formats[i].type != STORED_FLOAT && p->formats[i].scale == 0;
    }
    return moves || are_plain;
}

void launch_typed_map(draft *self, const mapping *work, view output) {
    typed_map_params p = {0};
    const char *defines = (int)work->function >= MAP_FIRST_LONG ? "-DLONG=1" : "-DLONG=0";
    launch_request request = {draft_program(self, "typed_map", defines), &p, sizeof p};
    p.walk = plan_walk(self, work, (sink){output}, 4, &request);
    for (int i = 0; i < WALKED_VIEWS; i++)
        p.formats[i] = request.arguments[i].region.format;
    p.in_integers = works_in_integers(work, &p);
    launch_items(self, &request, p.walk.items);
}

/* The slices decide the order of a sum, so they are never tuned. */
void launch_sliced(draft *self, const launch_request *request, const size_t grid[2], size_t steps) {
    enum { FEWEST_LANES = 8, USUAL_GROUP = 64, ITEMS_PER_UNIT = 1024, FEWEST_STEPS = 2 };
    if (self->status != FERRY_OK)
        return;
    const device *owner = self->step.device;
    size_t most = request->program->max_group, slices = 1;
    while (!owner->serial && 2 * slices * FEWEST_LANES <= most &&
           2 * slices * FEWEST_STEPS <= steps &&
           grid[0] * grid[1] * slices < (size_t)owner->compute_units * ITEMS_PER_UNIT)
        slices *= 2;
    size_t lanes = (most < USUAL_GROUP ? most : USUAL_GROUP) / slices;
    lanes = lanes < FEWEST_LANES && slices > 1 ? FEWEST_LANES : lanes;
    launch_grid(self, request, (size_t[]){divide_up(grid[0], lanes), 1, grid[1]},
                (size_t[]){lanes, slices, 1});
}
