/* Operators that take or make indices. Kernels check the indices' values when they run. */
#include "graph/shapes/rules.h"

ferry_status infer_gather(inference *in) {
    const ferry_shape *table = &in->data->shape;
    const ferry_tensor *indices = rule_input(in, 1);
    if (indices->type != FERRY_INT16)
        FERRY_TRY(require_indices(in, indices, "the index tensor"));
    FERRY_TRY(resolve_axis(in, in->params->axis, in->rank));
    int32_t axis = in->geometry->axis;
    int32_t batch_dims = in->params->batch_dims;
    batch_dims += batch_dims < 0 ? indices->shape.rank : 0;
    bool fits = batch_dims >= 0 && batch_dims <= axis && batch_dims <= indices->shape.rank;
    for (int32_t i = 0; fits && i < batch_dims; i++)
        fits = table->dims[i] == indices->shape.dims[i];
    REQUIRE(in, fits, "the shapes %s and %s do not share %d batch axes ahead of axis %d",
            shape_text(table).text, shape_text(&indices->shape).text, in->params->batch_dims, axis);
    in->rank = axis;
    FERRY_TRY(output_append(in, &indices->shape, batch_dims, indices->shape.rank));
    return output_append(in, table, axis + 1, table->rank);
}

/* Sets the output's shape to that of the slices which rows of `indices` pick from `whole`. */
static ferry_status shape_of_slices(inference *in, const ferry_tensor *indices,
                                    const ferry_shape *whole) {
    FERRY_TRY(require_indices(in, indices, "the index tensor"));
    FERRY_TRY(require_rank(in, indices, "the index tensor", 1, FERRY_MAX_RANK));
    output_shape(in, &indices->shape);
    int32_t depth = indices->shape.dims[--in->rank];
    REQUIRE(in, depth <= whole->rank, "an index has %d parts, but the shape is %s", depth,
            shape_text(whole).text);
    return output_append(in, whole, depth, whole->rank);
}

ferry_status infer_gather_nd(inference *in) {
    return shape_of_slices(in, rule_input(in, 1), &in->data->shape);
}

ferry_status infer_scatter_nd(inference *in) {
    ferry_shape whole;
    ferry_shape updates;
    FERRY_TRY(read_output_shape(in, 2));
    FERRY_TRY(output_narrow(in, &whole));
    FERRY_TRY(shape_of_slices(in, rule_input(in, 0), &whole));
    FERRY_TRY(output_narrow(in, &updates));
    output_shape(in, &whole);
    return require_shape(in, in->data, "the update", updates);
}

ferry_status infer_sparse_to_dense(inference *in) {
    const ferry_tensor *indices = rule_input(in, 0);
    FERRY_TRY(require_indices(in, indices, "the index tensor"));
    FERRY_TRY(require_rank(in, indices, "the index tensor", 0, 2));
    FERRY_TRY(require_type(in, rule_input(in, 3), "the default", in->data->type));
    FERRY_TRY(require_count(in, rule_input(in, 3), "the default", 1));
    FERRY_TRY(read_output_shape(in, 1));
    size_t count = indices->shape.rank ? (size_t)indices->shape.dims[0] : 1;
    int32_t depth = indices->shape.rank == 2 ? indices->shape.dims[1] : 1;
    REQUIRE(in, depth == in->rank, "an index has %d parts, but the output has rank %d", depth,
            in->rank);
    return in->data->shape.rank ? require_count(in, in->data, "the list of values", count)
                                : FERRY_OK;
}

ferry_status infer_one_hot(inference *in) {
    const ferry_tensor *indices = rule_input(in, 0);
    int64_t depth = 0;
    FERRY_TRY(require_indices(in, indices, "the index tensor"));
    FERRY_TRY(read_integers(in, 1, "the depth", 1, &depth));
    FERRY_TRY(require_count(in, in->data, "the on value", 1));
    FERRY_TRY(require_count(in, rule_input(in, 3), "the off value", 1));
    FERRY_TRY(require_type(in, rule_input(in, 3), "the off value", in->data->type));
    output_shape(in, &indices->shape);
    FERRY_TRY(resolve_axis(in, in->params->axis, in->rank + 1));
    return output_insert(in, in->geometry->axis, depth);
}

ferry_status infer_where(inference *in) {
    size_t elements = ferry_tensor_elements(in->data);
    int32_t found = 0;
    for (size_t i = 0; i < elements; i++)
        found += element_number(in->data->type, in->operands->input_data[0], i) != 0;
    output_shape(in, &FERRY_SHAPE(found, in->rank));
    return FERRY_OK;
}

static ferry_status look_up_rows(inference *in) {
    const ferry_tensor *lookups = rule_input(in, 0);
    FERRY_TRY(require_type(in, lookups, "the list of lookups", FERRY_INT32));
    FERRY_TRY(require_rank(in, lookups, "the list of lookups", 1, 1));
    FERRY_TRY(require_rank(in, in->data, "the table", 1, FERRY_MAX_RANK));
    in->dims[0] = lookups->shape.dims[0];
    return FERRY_OK;
}

/* A quantised table may give float rows. */
ferry_status infer_embedding_lookup(inference *in) {
    const ferry_tensor *output = in->operands->outputs[0];
    const ferry_quantization *quantization = &in->data->quantization;
    if (in->params->weight_only || in->data->blocks) {
        FERRY_TRY(require_stored_weights(in, 1, "the table"));
    } else if ((tensor_has_scales(in->data) || type_is_half(in->data->type)) &&
               output->type == FERRY_FLOAT32) {
        REQUIRE(in, quantization->count <= 1 || quantization->axis == 0,
                "the table has scales along axis %d, not for its rows", quantization->axis);
    } else {
        FERRY_TRY(require_type(in, output, "the output", in->data->type));
    }
    in->per_axis_inputs = 1U << 1;
    return look_up_rows(in);
}

ferry_status infer_hashtable_lookup(inference *in) {
    ferry_tensor *const *outputs = in->operands->outputs;
    FERRY_TRY(look_up_rows(in));
    FERRY_TRY(require_type(in, rule_input(in, 1), "the list of keys", FERRY_INT32));
    FERRY_TRY(
        require_count(in, rule_input(in, 1), "the list of keys", (size_t)in->data->shape.dims[0]));
    FERRY_TRY(require_type(in, outputs[1], "the list of hits", FERRY_UINT8));
    outputs[1]->shape = rule_input(in, 0)->shape;
    in->outputs_shaped = true;
    return output_narrow(in, &outputs[0]->shape);
}

/* The segment ids have the shape of the input's first axes, which one axis of segments replaces. */
static ferry_status shape_segments(inference *in, int64_t segments) {
    const ferry_tensor *ids = in->operands->inputs[1];
    const ferry_shape *shape = &in->data->shape;
    FERRY_TRY(require_rank(in, in->data, "the input", ids->shape.rank, FERRY_MAX_RANK));
    ferry_shape leading = *shape;
    leading.rank = ids->shape.rank;
    FERRY_TRY(require_shape(in, ids, "the list of segment ids", leading));
    in->rank = 1;
    in->dims[0] = segments;
    return output_append(in, shape, leading.rank, shape->rank);
}

ferry_status infer_segment_sum(inference *in) {
    const ferry_tensor *ids = in->operands->inputs[1];
    FERRY_TRY(require_indices(in, ids, "the list of segment ids"));
    FERRY_TRY(require_rank(in, ids, "the list of segment ids", 1, 1));
    int64_t last = -1;
    for (size_t i = 0; i < ferry_tensor_elements(ids); i++) {
        int64_t id = element_integer(ids->type, in->operands->input_data[1], i);
        REFUSE_UNLESS(in, id >= 0 && id >= last && id < INT32_MAX, FERRY_BAD_DATA,
                      "segment id %lld is out of range or out of order", (long long)id);
        last = id;
    }
    return shape_segments(in, last + 1);
}

ferry_status infer_unsorted_segments(inference *in) {
    int64_t segments = 0;
    FERRY_TRY(require_indices(in, rule_input(in, 1), "the list of segment ids"));
    FERRY_TRY(read_integers(in, 2, "the number of segments", 1, &segments));
    return shape_segments(in, segments);
}

/* It gives the chosen indices, in V5 their scores, and how many of those are valid. */
ferry_status infer_suppression(inference *in) {
    ferry_tensor *const *outputs = in->operands->outputs;
    int32_t last = in->op->output_count - 1;
    FERRY_TRY(require_rank(in, in->data, "the list of boxes", 2, 2));
    int32_t boxes = in->data->shape.dims[0];
    FERRY_TRY(require_shape(in, in->data, "the list of boxes", FERRY_SHAPE(boxes, 4)));
    FERRY_TRY(require_like_data(in, rule_input(in, 1), "the list of scores"));
    FERRY_TRY(require_shape(in, rule_input(in, 1), "the list of scores", FERRY_SHAPE(boxes)));
    for (int32_t i = 3; i < in->op->input_count; i++) {
        const char *role = i == 5 ? "sigma" : "a threshold";
        FERRY_TRY(require_like_data(in, rule_input(in, i), role));
        FERRY_TRY(require_count(in, rule_input(in, i), role, 1));
    }
    FERRY_TRY(require_indices(in, outputs[last], "the count of chosen boxes"));
    if (last == 2)
        FERRY_TRY(require_like_data(in, outputs[1], "the list of chosen scores"));
    in->rank = 1;
    FERRY_TRY(read_integers(in, 2, "the most boxes to choose", 1, in->dims));
    for (int32_t i = 0; i < last; i++)
        FERRY_TRY(output_narrow(in, &outputs[i]->shape));
    outputs[last]->shape = FERRY_SCALAR;
    in->outputs_shaped = true;
    return FERRY_OK;
}
