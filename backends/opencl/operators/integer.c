/* Layers that multiply integers, and pools of them. A dynamic-range layer rounds its floats
 * first. */
#include "opencl/operators/narrow.h"
#include "opencl/operators/weights.h"
#include "opencl/steps/tuning.h"
#include "opencl/steps/typed.h"

#include <math.h>
#include <stdio.h>

enum {
    QUAD = 4,
    MOST_TERMS = 32768,    /* of 255 * 255, or of an int16, that an int32 can add up */
    MOST_WORD_TERMS = 128, /* of 65535 * 255 */
};

/* ---- What is taken ---- */

static bool is_byte(ferry_type type) {
    return type == FERRY_INT8 || type == FERRY_UINT8;
}

static const char *weights_objection(const stored_weights *weights, bool is_packed) {
    const ferry_quantization *grid = &weights->tensor->quantization;
    if (!is_byte(weights->type) && !(weights->type == FERRY_INT4 && is_packed))
        return "has no kernel for weights of that type";
    if (grid->count != 1 && grid->count != weights->units)
        return "takes one scale, or one for each unit";
    for (int32_t i = 0; i < grid->count; i++) {
        int64_t zero = (int64_t)grid->zero_points[i] - (weights->type == FERRY_UINT8 ? 128 : 0);
        if (zero < INT8_MIN || zero > INT8_MAX)
            return "takes no zero point outside the weights' range";
    }
    /* Without zero points, a weight is at most 128. */
    int most = has_weight_zero_points(weights) ? MOST_TERMS : 2 * MOST_TERMS;
    return weights->taps * weights->depth > most ? "its sums could pass 32 bits" : NULL;
}

static bool can_pack(const stored_weights *weights) {
    size_t one_matrix = (size_t)weights->units * weights->taps * weights->depth;
    return weights->tensor->data && ferry_tensor_elements(weights->tensor) == one_matrix;
}

static size_t part_count(const ferry_operator *op, const ferry_tensor *const *tensors,
                         const stored_weights *weights) {
    const ferry_shape *y = &tensors[op->outputs[0]]->shape;
    if (op->type == FERRY_OP_CONV_2D)
        return tensors[op->inputs[0]]->shape.dims[3] / weights->depth;
    if (op->type == FERRY_OP_BATCH_MATMUL && !can_pack(weights))
        return ferry_shape_elements(y) / weights->units / y->dims[y->rank - 2];
    return 1;
}

static const char *layer_objection(const ferry_node *node, const ferry_tensor *const *tensors) {
    const ferry_operator *op = node->op;
    const ferry_tensor *x = tensors[op->inputs[0]], *y = tensors[op->outputs[0]];
    const ferry_tensor *bias = ferry_operator_input(op, 2) < 0 ? NULL : tensors[op->inputs[2]];
    bool is_dynamic = x->type == FERRY_FLOAT32;
    bool has_words = x->type == FERRY_INT16;
    if (x->type != y->type || !(is_dynamic || (format_of(x).scale != 0 && format_of(y).scale != 0)))
        return "multiplies only floats and quantised values";
    if (ferry_tensor_elements(tensors[op->inputs[1]]) > INT32_MAX / 8)
        return "a tensor is too large for the device";
    stored_weights weights = weights_of(op, tensors);
    ferry_type usual = is_dynamic ? FERRY_FLOAT32 : FERRY_INT32;
    if (bias && (!bias->data || node->differentiated & BIT(2) ||
                 (bias->type != usual && !(has_words && bias->type == FERRY_INT64))))
        return "takes quantised weights only with a constant bias of the sums' type";
    if (op->type == FERRY_OP_DEPTHWISE_CONV_2D && has_words && weights.taps > MOST_WORD_TERMS)
        return "its sums could pass 32 bits";
    if (op->type == FERRY_OP_DEPTHWISE_CONV_2D && !weights.tensor->data)
        return "takes only a constant filter of integers";
    size_t parts = part_count(op, tensors, &weights),
           rows = ferry_tensor_elements(y) / weights.units;
    if (parts > MOST_OUTER_GROUPS ||
        (op->type == FERRY_OP_BATCH_MATMUL &&
         (double)weights.depth * fmax((double)rows, (double)parts * weights.units) >
             INT32_MAX / 2.0))
        return "a tensor is too large for the device";
    const char *reason = weights_objection(&weights, can_pack(&weights));
    if (reason || op->type == FERRY_OP_BATCH_MATMUL)
        return reason;
    if (op->type != FERRY_OP_FULLY_CONNECTED)
        return window_objection(node, tensors);
    return node->differentiated ? narrow_weights_objection(&weights) : NULL;
}

static const char *pool_objection(const ferry_node *node, const ferry_tensor *const *tensors) {
    return format_of(tensors[node->op->inputs[0]]).scale != 0
               ? window_objection(node, tensors)
               : "takes only floats and quantised values";
}

/* ---- Parameters ---- */

static float in_steps(format held, float real) {
    float span = held.type == STORED_INT16 ? 65536 : 256;
    float low = held.type == STORED_UINT8 ? 0 : -span / 2;
    return fminf(fmaxf(roundf(real / held.scale) + (float)held.zero_point, low), low + span - 1);
}

/* As for a matrix product: each row is an image of one pixel. */
static integer_params describe_rows(const draft *self, const layer *work, int channels) {
    const ferry_tensor *const *tensors = self->partition->tensors;
    const ferry_tensor *y = tensors[work->op->outputs[0]];
    epilogue own = clamping(work->op->params.activation);
    divisor one = make_divisor(1);
    integer_params p = {
        .rows = (int)ferry_tensor_elements(y) / channels,
        .channels = channels,
        .y_row = channels,
        .pixel_radix = {one, one},
        .height = 1,
        .width = 1,
        .filter_height = 1,
        .filter_width = 1,
        .spread_y = one,
        .spread_x = one,
        .rows_per_grid = one,
        .multiplier = one,
        .x = format_of(tensors[work->input]),
        .y = format_of(y),
    };
    p.is_dynamic = p.y.type == STORED_FLOAT;
    p.low = p.is_dynamic ? own.low : in_steps(p.y, own.low);
    p.high = p.is_dynamic ? own.high : in_steps(p.y, own.high);
    return p;
}

static integer_params describe_window(const draft *self, const layer *work, int filter_height,
                                      int filter_width) {
    const ferry_operator *op = work->op;
    const int32_t *x = self->partition->tensors[work->input]->shape.dims;
    const int32_t *y = self->partition->tensors[op->outputs[0]]->shape.dims;
    integer_params p = describe_rows(self, work, y[3]);
    p.pixel_radix = make_radix(y[1], y[2]);
    p.rows_per_grid = make_divisor(y[1] * y[2]);
    p.height = x[1], p.width = x[2], p.x_pixel = x[3];
    p.filter_height = filter_height, p.filter_width = filter_width;
    p.stride_y = op->params.stride_h, p.stride_x = op->params.stride_w;
    p.dilation_y = op->params.dilation_h, p.dilation_x = op->params.dilation_w;
    p.top = op->geometry.before[1], p.left = op->geometry.before[2];
    return p;
}

/* ---- Layers ---- */

typedef struct operands {
    view x, weights; /* the weights only where they cannot be packed */
    int grid_length, parts, groups;
} operands;

/* Returns the grids, and leaves the rounded input in place of the floats. */
static region round_input(draft *self, operands *given, integer_params *p) {
    if (!p->is_dynamic)
        return NO_REGION;
    size_t count = view_elements(&given->x) / given->grid_length;
    view steps = typed_scratch(self, given->x.shape, (format){STORED_INT8});
    region grids = draft_scratch(self, count * sizeof(float[2]));
    round_params params = {given->grid_length};
    launch_request request = {
        draft_program(self, "integer_round", ""),
        &params,
        sizeof params,
        3,
        {{given->x.region, FERRY_READ}, {steps.region, FERRY_WRITE}, {grids, FERRY_WRITE}}};
    launch_groups(self, &request, count, 1, given->grid_length);
    given->x = steps;
    p->x = steps.region.format;
    return grids;
}

static integer_layer layer_of(const draft *self, const layer *work, const integer_params *p,
                              int groups) {
    integer_layer made = {weights_of(work->op, self->partition->tensors),
                          ferry_operator_input(work->op, 2), groups, .x = p->x, .y = p->y};
    made.is_packed = can_pack(&made.weights);
    return made;
}

/* A driver may name an instruction that it cannot compile, or gets wrong, so plain multiplications
 * stay a choice. */
static const program *product_program(draft *self, bool is_packed, bool has_words) {
    device *owner = self->step.device;
    char plain[32], with_dots[sizeof plain + sizeof owner->dot_defines];
    snprintf(plain, sizeof plain, "-DPACKED=%d -DWORDS=%d", is_packed, has_words);
    snprintf(with_dots, sizeof with_dots, "%s%s", plain, owner->dot_defines);
    const program *built = NULL;
    if (*owner->dot_defines && self->status == FERRY_OK &&
        find_program(owner, "integer_product", self->half, with_dots, &built) ==
            FERRY_BACKEND_ERROR)
        *owner->dot_defines = '\0';
    bool uses_dots = *owner->dot_defines && choose_switch(self, LIKELY);
    return draft_program(self, "integer_product", uses_dots ? with_dots : plain);
}

static void launch_layer(draft *self, const layer *work, operands given, integer_params p) {
    integer_layer stored = layer_of(self, work, &p, given.groups);
    view output = tensor_view(self, work->output), written = dense_output(self, output);
    view residual = dense_view(self, tensor_view(self, work->residual));
    region grids = round_input(self, &given, &p);
    size_t words = divide_up(stored.weights.depth, QUAD);
    p.depth = stored.weights.depth;
    p.quads = make_divisor((int)divide_up(p.channels, QUAD));
    bool has_words = p.x.type == STORED_INT16;
    p.items = p.quads.value * (int)divide_up(p.rows, has_words ? 2 : QUAD);
    p.terms_part = given.groups > 1 ? p.quads.value : 0;
    p.has_weight_zero_points = has_weight_zero_points(&stored.weights);
    p.weight_bits = (int)ferry_type_bits(stored.weights.type);
    p.weights.type = stored.weights.type == FERRY_UINT8 ? STORED_UINT8 : STORED_INT8;
    p.weights_channel = stored.weights.unit_stride;
    p.weights_tap = stored.weights.tap_stride;
    p.weights_depth = stored.weights.depth_stride;
    p.weights_part = stored.weights.taps *
                     (stored.is_packed ? (int)words * p.quads.value : p.channels * p.depth);
    p.has_residual = view_exists(&residual);
    p.residual = residual.region.format;
    p.sum = output.region.format;
    p.sum_low = work->after.low, p.sum_high = work->after.high;

    region weights = stored.is_packed ? pack_integer_weights(self, &stored) : given.weights.region;
    launch_request request = {product_program(self, stored.is_packed, has_words),
                              &p,
                              sizeof p,
                              6,
                              {{given.x.region, FERRY_READ},
                               {grids, FERRY_READ},
                               {weights, FERRY_READ},
                               {pack_terms(self, &stored), FERRY_READ},
                               {residual.region, FERRY_READ},
                               {written.region, FERRY_WRITE}}};
    launch_sliced(self, &request, (size_t[]){p.items, given.parts}, words);
    deliver_dense(self, written, output);
}

static void dense_forward(draft *self, const layer *work) {
    view weights = input_view(self, 1);
    integer_params p = describe_rows(self, work, weights.shape.dims[0]);
    p.x_pixel = weights.shape.dims[1];
    launch_layer(self, work,
                 (operands){dense_view(self, input_view(self, 0)), weights, p.x_pixel, 1, 1}, p);
}

/* Dense, with the batch axes of `result`. */
static view whole_batch(draft *self, view given, const ferry_shape *result) {
    ferry_shape shape = *result;
    for (int32_t back = 1; back <= 2; back++)
        shape.dims[shape.rank - back] = given.shape.dims[given.shape.rank - back];
    return dense_view(self, view_broadcast(given, &shape));
}

static void batch_forward(draft *self, const layer *work) {
    const ferry_tensor *const *tensors = self->partition->tensors;
    const ferry_shape *result = &tensors[work->op->outputs[0]]->shape;
    stored_weights weights = weights_of(work->op, tensors);
    view x = input_view(self, 0);
    if (work->op->params.adjoint_x) {
        view swapped = x;
        for (int32_t i = 1, rank = x.shape.rank; i <= 2; i++) {
            x.shape.dims[rank - i] = swapped.shape.dims[rank - 3 + i];
            x.strides[rank - i] = swapped.strides[rank - 3 + i];
        }
    }
    operands given = {whole_batch(self, x, result), NO_VIEW, weights.depth,
                      (int)part_count(work->op, tensors, &weights), 1};
    if (!can_pack(&weights))
        given.weights = whole_batch(self, input_view(self, 1), result);
    integer_params p = describe_rows(self, work, weights.units);
    p.rows_part = p.rows /= given.parts;
    p.x_pixel = weights.depth;
    p.x_part = p.rows * weights.depth;
    p.y_part = p.rows * weights.units;
    launch_layer(self, work, given, p);
}

static void convolution_forward(draft *self, const layer *work) {
    view filter = input_view(self, 1);
    const int32_t *dims = filter.shape.dims;
    integer_params p = describe_window(self, work, dims[1], dims[2]);
    int groups = p.x_pixel / dims[3];
    operands given = {dense_view(self, input_view(self, 0)), filter, p.height * p.width * p.x_pixel,
                      groups, groups};
    p.y_part = p.channels /= groups;
    p.x_part = dims[3];
    if (work->op->type == FERRY_OP_TRANSPOSE_CONV) {
        p.spread_y = make_divisor(p.stride_y), p.spread_x = make_divisor(p.stride_x);
        p.stride_y = p.stride_x = 1;
        p.dilation_y = p.dilation_x = -1;
        p.top = -p.top, p.left = -p.left;
    } else if (dims[1] * dims[2] == 1 && p.stride_y == 1 && p.stride_x == 1 &&
               p.rows == view_elements(&given.x) / p.x_pixel) {
        /* As in any matrix product, each row is rounded by itself. */
        given.grid_length = p.x_pixel;
        p.rows_per_grid = make_divisor(1);
    }
    launch_layer(self, work, given, p);
}

/* ---- Depthwise convolutions and pools ---- */

static void launch_window(draft *self, const layer *work, integer_params p, region weights,
                          region terms) {
    operands given = {dense_view(self, input_view(self, 0)),
                      .grid_length = p.height * p.width * p.x_pixel};
    view output = tensor_view(self, work->output), written = dense_output(self, output);
    region grids = round_input(self, &given, &p);
    p.quads = make_divisor((int)divide_up(p.channels, QUAD));
    p.items = p.rows * p.quads.value;
    launch_request request = {draft_program(self, "integer_window", ""),
                              &p,
                              sizeof p,
                              5,
                              {{given.x.region, FERRY_READ},
                               {grids, FERRY_READ},
                               {weights, FERRY_READ},
                               {terms, FERRY_READ},
                               {written.region, FERRY_WRITE}}};
    launch_items(self, &request, p.items);
    deliver_dense(self, written, output);
}

static void depthwise_forward(draft *self, const layer *work) {
    const int32_t *dims = self->partition->tensors[work->op->inputs[1]]->shape.dims;
    integer_params p = describe_window(self, work, dims[1], dims[2]);
    p.multiplier = make_divisor(p.channels / p.x_pixel);
    integer_layer stored = layer_of(self, work, &p, 1);
    region weights = pack_depthwise_weights(self, &stored);
    launch_window(self, work, p, weights, pack_terms(self, &stored));
}

static void pool_forward(draft *self, const layer *work) {
    const ferry_params *params = &work->op->params;
    integer_params p = describe_window(self, work, params->filter_h, params->filter_w);
    p.dilation_y = p.dilation_x = 1;
    p.function = work->op->type == FERRY_OP_MAX_POOL_2D ? WINDOW_MAXIMUM : WINDOW_AVERAGE;
    if (formats_match(p.x, p.y) && (int64_t)p.filter_height * p.filter_width <= MOST_TERMS)
        launch_window(self, work, p, NO_REGION, NO_REGION);
    else
        launch_through_floats(self, work);
}

#define LAYER(type, name, forward, backward, has_sum)                                              \
    {                                                                                              \
        FERRY_OP_##type, name, forward, backward, BIT(0),                                          \
            .weights = ~BIT(0), .any_layout = true, .objects = layer_objection, .is_typed = true,  \
            .adds_steps = (has_sum)                                                                \
    }
#define POOL(type)                                                                                 \
    {                                                                                              \
        FERRY_OP_##type, "integer_pool", pool_forward, NULL, BIT(0), .objects = pool_objection,    \
                                                                     .is_typed = true              \
    }

const rule integer_rules[] = {
    LAYER(CONV_2D, "integer_convolution", convolution_forward, NULL, true),
    LAYER(TRANSPOSE_CONV, "integer_transposed", convolution_forward, NULL, true),
    LAYER(DEPTHWISE_CONV_2D, "integer_depthwise", depthwise_forward, NULL, false),
    LAYER(FULLY_CONNECTED, "integer_product", dense_forward, narrow_backward, true),
    LAYER(BATCH_MATMUL, "integer_product", batch_forward, NULL, true),
    POOL(MAX_POOL_2D),
    POOL(AVERAGE_POOL_2D),
    {0},
};
