/* Operators that join tensors or take parts of one. */
#include "graph/shapes/rules.h"

ferry_status infer_concatenation(inference *in) {
    REQUIRE(in, tensor_kind(in->data) != KIND_COMPLEX || !in->params->activation,
            "an activation cannot be applied to complex values");
    FERRY_TRY(resolve_axis(in, in->params->axis, in->rank));
    int32_t axis = in->geometry->axis;
    for (int32_t i = 1; i < in->op->input_count; i++) {
        const ferry_tensor *part = rule_input(in, i);
        ferry_shape expected = in->data->shape;
        FERRY_TRY(require_type(in, part, "a part", in->data->type));
        FERRY_TRY(require_rank(in, part, "a part", in->rank, in->rank));
        expected.dims[axis] = part->shape.dims[axis];
        FERRY_TRY(require_shape(in, part, "a part", expected));
        in->dims[axis] += part->shape.dims[axis];
    }
    return FERRY_OK;
}

ferry_status infer_pack(inference *in) {
    FERRY_TRY(resolve_axis(in, in->params->axis, in->rank + 1));
    for (int32_t i = 1; i < in->op->input_count; i++) {
        FERRY_TRY(require_type(in, rule_input(in, i), "a part", in->data->type));
        FERRY_TRY(require_shape(in, rule_input(in, i), "a part", in->data->shape));
    }
    return output_insert(in, in->geometry->axis, in->op->input_count);
}

static ferry_status check_part_types(inference *in) {
    for (int32_t i = 1; i < in->op->output_count; i++)
        FERRY_TRY(require_type(in, in->operands->outputs[i], "an output", in->data->type));
    return FERRY_OK;
}

ferry_status infer_unpack(inference *in) {
    FERRY_TRY(resolve_axis(in, in->params->axis, in->rank));
    int32_t axis = in->geometry->axis;
    REQUIRE(in, in->dims[axis] == in->op->output_count,
            "axis %d has the length %lld, but there are %d outputs", axis,
            (long long)in->dims[axis], in->op->output_count);
    output_remove(in, 1U << axis);
    return check_part_types(in);
}

ferry_status infer_split(inference *in) {
    FERRY_TRY(read_axis(in, 0, in->rank));
    int64_t *length = &in->dims[in->geometry->axis];
    REQUIRE(in, *length % in->op->output_count == 0, "%lld does not split into %d equal parts",
            (long long)*length, in->op->output_count);
    *length /= in->op->output_count;
    return check_part_types(in);
}

ferry_status infer_split_v(inference *in) {
    const ferry_tensor *sizes = rule_input(in, 1);
    ferry_tensor *const *outputs = in->operands->outputs;
    FERRY_TRY(read_axis(in, 2, in->rank));
    FERRY_TRY(require_indices(in, sizes, "the list of sizes"));
    FERRY_TRY(require_count(in, sizes, "the list of sizes", (size_t)in->op->output_count));
    int32_t axis = in->geometry->axis;
    int32_t left = in->data->shape.dims[axis];
    int32_t open = -1;
    for (int32_t i = 0; i < in->op->output_count; i++) {
        int64_t size = element_integer(sizes->type, in->operands->input_data[1], (size_t)i);
        outputs[i]->shape = in->data->shape;
        if (size == -1 && open < 0) {
            open = i;
            continue;
        }
        REQUIRE(in, size >= 0 && size <= left,
                "part %d has the size %lld, but %d elements are left", i, (long long)size, left);
        outputs[i]->shape.dims[axis] = (int32_t)size;
        left -= (int32_t)size;
    }
    REQUIRE(in, open >= 0 || left == 0, "the sizes leave %d elements of axis %d over", left, axis);
    if (open >= 0)
        outputs[open]->shape.dims[axis] = left;
    in->outputs_shaped = true;
    return check_part_types(in);
}

/* A step that is never taken becomes 1, so that a kernel can multiply it by a stride. */
static void take(inference *in, int32_t axis, int64_t begin, int64_t step, int64_t extent) {
    in->geometry->begin[axis] = extent > 0 ? (int32_t)begin : 0;
    in->geometry->step[axis] = extent > 1 ? (int32_t)step : 1;
    in->geometry->extent[axis] = (int32_t)extent;
}

ferry_status infer_slice(inference *in) {
    int64_t begin[FERRY_MAX_RANK] = {0};
    int64_t size[FERRY_MAX_RANK] = {0};
    FERRY_TRY(read_integers(in, 1, "the start", (size_t)in->rank, begin));
    FERRY_TRY(read_integers(in, 2, "the size", (size_t)in->rank, size));
    for (int32_t axis = 0; axis < in->rank; axis++) {
        int64_t length = in->dims[axis];
        int64_t extent = size[axis] == -1 ? length - begin[axis] : size[axis];
        REQUIRE(in, begin[axis] >= 0 && extent >= 0 && begin[axis] + extent <= length,
                "%lld elements from %lld do not fit in axis %d, of length %lld",
                (long long)size[axis], (long long)begin[axis], axis, (long long)length);
        take(in, axis, begin[axis], 1, extent);
        in->dims[axis] = extent;
    }
    return FERRY_OK;
}

/* Besides one for each axis, there may be new axes and an ellipsis. */
enum { MAX_SLICE_ENTRIES = 2 * FERRY_MAX_RANK + 1 };

typedef struct slice_entries {
    int32_t count;
    int64_t begin[MAX_SLICE_ENTRIES], end[MAX_SLICE_ENTRIES], step[MAX_SLICE_ENTRIES];
} slice_entries;

static bool has_bit(int32_t mask, int32_t entry) {
    return (uint32_t)mask >> entry & 1U;
}

static int64_t clamp_place(int64_t place, int64_t length, int64_t step) {
    int64_t low = step > 0 ? 0 : -1;
    return place < low ? low : place > length + low ? length + low : place;
}

/* A negative bound counts from the end. */
static int64_t clamp_bound(int64_t bound, int64_t length, int64_t step) {
    return clamp_place(bound < 0 ? bound + length : bound, length, step);
}

static ferry_status slice_axis(inference *in, const slice_entries *entries, int32_t entry,
                               int32_t axis) {
    const ferry_params *params = in->params;
    int64_t length = in->data->shape.dims[axis];
    int64_t begin = entries->begin[entry];
    int64_t step = entries->step[entry];
    int64_t end = entries->end[entry];
    REQUIRE(in, step != 0, "the stride for axis %d is 0", axis);
    if (has_bit(params->begin_mask, entry))
        begin = step > 0 ? 0 : length - 1;
    if (has_bit(params->shrink_axis_mask, entry)) {
        REQUIRE(in, begin >= -length && begin < length,
                "index %lld is out of range for axis %d, of length %lld", (long long)begin, axis,
                (long long)length);
        take(in, axis, clamp_bound(begin, length, 1), 1, 1);
        return FERRY_OK;
    }
    begin = clamp_bound(begin, length, step);
    if (has_bit(params->end_mask, entry))
        end = step > 0 ? length : -1;
    else if (params->end_is_offset)
        end = clamp_place(begin + end, length, step);
    else
        end = clamp_bound(end, length, step);
    int64_t extent = (end - begin + step - (step > 0 ? 1 : -1)) / step;
    extent = extent > 0 ? extent : 0;
    take(in, axis, begin, step, extent);
    return output_insert(in, in->rank, extent);
}

static ferry_status keep_axes(inference *in, int32_t first, int32_t end) {
    for (int32_t axis = first; axis < end; axis++)
        take(in, axis, 0, 1, in->data->shape.dims[axis]);
    return output_append(in, &in->data->shape, first, end);
}

static ferry_status read_entries(inference *in, slice_entries *entries) {
    size_t count = ferry_tensor_elements(rule_input(in, 1));
    REQUIRE(in, count <= MAX_SLICE_ENTRIES, "the slice has %zu entries", count);
    entries->count = (int32_t)count;
    FERRY_TRY(read_integers(in, 1, "the start", count, entries->begin));
    FERRY_TRY(read_integers(in, 2, "the end", count, entries->end));
    return read_integers(in, 3, "the list of strides", count, entries->step);
}

ferry_status infer_strided_slice(inference *in) {
    const ferry_params *params = in->params;
    slice_entries entries = {0};
    FERRY_TRY(read_entries(in, &entries));
    int32_t rank = in->rank;
    int32_t unnamed = rank;
    for (int32_t entry = 0; entry < entries.count; entry++)
        unnamed -= !has_bit(params->ellipsis_mask | params->new_axis_mask, entry);
    REQUIRE(in, unnamed >= 0, "the slice names %d axes, but the input has %d", rank - unnamed,
            rank);
    int32_t axis = 0;
    in->rank = 0;
    for (int32_t entry = 0; entry < entries.count; entry++) {
        if (has_bit(params->ellipsis_mask, entry)) {
            FERRY_TRY(keep_axes(in, axis, axis + unnamed));
            axis += unnamed;
            unnamed = 0;
        } else if (has_bit(params->new_axis_mask, entry)) {
            FERRY_TRY(output_insert(in, in->rank, 1));
        } else {
            FERRY_TRY(slice_axis(in, &entries, entry, axis++));
        }
    }
    return keep_axes(in, axis, rank);
}

ferry_status infer_update_slice(inference *in) {
    const ferry_tensor *update = rule_input(in, 1);
    FERRY_TRY(require_type(in, update, "the update", in->data->type));
    FERRY_TRY(require_rank(in, update, "the update", in->rank, in->rank));
    for (int32_t axis = 0; axis < in->rank; axis++)
        REQUIRE(in, update->shape.dims[axis] <= in->dims[axis],
                "an update of the shape %s does not fit in %s", shape_text(&update->shape).text,
                shape_text(&in->data->shape).text);
    FERRY_TRY(require_indices(in, rule_input(in, 2), "the start"));
    return require_count(in, rule_input(in, 2), "the start", (size_t)in->rank);
}
