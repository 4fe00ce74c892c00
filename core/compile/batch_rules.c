/* How each operator is restated for a whole batch. A rule must leave the samples' results one after
 * another in every output, but may give them any shape. */
#include "compile/batch.h"

#include "graph/elements.h"

static ferry_shape list_of(int32_t count) {
    return (ferry_shape){1, {count}};
}

static ferry_shape with_rank(const ferry_shape *shape, int32_t rank) {
    ferry_shape padded = {rank};
    for (int32_t axis = 0, from = shape->rank - rank; axis < rank; axis++, from++)
        padded.dims[axis] = from < 0 ? 1 : shape->dims[from];
    return padded;
}

static const ferry_shape *data_shape(const batching *self) {
    return batch_file_shape(self, self->data);
}

static ferry_status view_as(batching *self, int32_t position, ferry_shape shape, batch_form form) {
    FERRY_TRY(batch_shape(self, shape, form, &shape));
    return batch_view(self, position, shape);
}

/* Weights, bounds and the like must be the same for all the samples. */
static ferry_status require_only(const batching *self, int32_t position) {
    for (int32_t i = 0; i < self->op->input_count; i++)
        if (batch_varies(self, i) != (i == position))
            return batch_unproven(self);
    return FERRY_OK;
}

/* Views the one input that varies. `shift` is how far its axes move. */
static ferry_status view_only(batching *self, int32_t position, bool can_merge, int32_t *shift) {
    batch_form form;
    FERRY_TRY(require_only(self, position));
    const ferry_shape *shape = batch_file_shape(self, position);
    FERRY_TRY(batch_choose_form(self, can_merge && shape->rank > 0, &form));
    *shift = form == FORM_STACKED;
    return view_as(self, position, *shape, form);
}

/* For an operator whose every result draws on all of `axis`. */
static ferry_status view_across(batching *self, int32_t axis, int32_t *shift) {
    if (axis == 0 && self->file_batch > 1)
        return batch_mixed(self);
    return view_only(self, self->data, axis != 0, shift);
}

/* ---- Broadcasting ---- */

/* `own_axes` at the end take no part in it, as those of a matrix. */
static ferry_status broadcast_inputs(batching *self, int32_t own_axes) {
    const ferry_shape *result = self->result;
    bool can_merge = result->rank > own_axes;
    for (int32_t i = 0; can_merge && i < self->op->input_count; i++) {
        int32_t length = with_rank(batch_file_shape(self, i), result->rank).dims[0];
        can_merge = length == (batch_varies(self, i) ? result->dims[0] : 1);
    }
    batch_form form;
    FERRY_TRY(batch_choose_form(self, can_merge, &form));
    for (int32_t i = 0; i < self->op->input_count; i++)
        if (batch_varies(self, i))
            FERRY_TRY(view_as(self, i, with_rank(batch_file_shape(self, i), result->rank), form));
    return FERRY_OK;
}

/* For an operator that does not broadcast: an input that is the same for all is repeated. */
static ferry_status repeat_inputs(batching *self, bool can_merge, int32_t *shift) {
    for (int32_t i = 0; i < self->op->input_count; i++) {
        const ferry_shape *shape = batch_file_shape(self, i);
        can_merge &= shape->rank > 0 && (batch_varies(self, i) || shape->dims[0] == 1);
    }
    batch_form form;
    FERRY_TRY(batch_choose_form(self, can_merge, &form));
    *shift = form == FORM_STACKED;
    for (int32_t i = 0; i < self->op->input_count; i++)
        FERRY_TRY(view_as(self, i, *batch_file_shape(self, i), form));
    return FERRY_OK;
}

static ferry_status same_shapes(batching *self) {
    int32_t shift = 0;
    for (int32_t i = 0; i < self->op->input_count; i++)
        if (!ferry_shape_equal(batch_file_shape(self, i), self->result))
            return batch_unproven(self);
    return repeat_inputs(self, true, &shift);
}

static ferry_status broadcast_to(batching *self) {
    ferry_shape source = with_rank(data_shape(self), self->result->rank);
    ferry_shape target;
    batch_form form;
    FERRY_TRY(batch_choose_form(self, source.dims[0] == self->result->dims[0], &form));
    FERRY_TRY(view_as(self, 0, source, form));
    FERRY_TRY(batch_shape(self, *self->result, form, &target));
    return batch_set_constant(self, 1, list_of(target.rank), target.dims);
}

/* ---- Layers ---- */

static ferry_status images(batching *self) {
    FERRY_TRY(require_only(self, self->data));
    FERRY_TRY(view_as(self, self->data, *data_shape(self), FORM_MERGED));
    if (self->data == 0 || self->op->inputs[0] < 0)
        return FERRY_OK;
    ferry_shape target;
    FERRY_TRY(batch_shape(self, *self->result, FORM_MERGED, &target));
    return batch_set_constant(self, 0, list_of(target.rank), target.dims);
}

static ferry_status fully_connected(batching *self) {
    int32_t shift = 0;
    if (self->op->params.keep_dims)
        return view_across(self, data_shape(self)->rank - 1, &shift);
    FERRY_TRY(require_only(self, 0));
    return self->result->dims[0] % self->file_batch == 0 ? FERRY_OK : batch_mixed(self);
}

static ferry_status batch_matmul(batching *self) {
    bool by_rows = !batch_varies(self, 1) && !self->op->params.adjoint_x;
    if (self->result->rank == 2 && by_rows)
        return view_as(self, 0, *data_shape(self), FORM_MERGED);
    if (self->result->rank == 2 && self->file_batch > 1)
        return batch_mixed(self);
    return broadcast_inputs(self, 2);
}

/* The state has had a row for each sample from the start. */
static ferry_status recurrent(batching *self) {
    for (int32_t i = 1; i < self->op->input_count; i++) {
        const ferry_tensor *input = self->inputs[i].tensor;
        if (input && batch_varies(self, i) != input->is_variable)
            return batch_unproven(self);
    }
    if (!batch_varies(self, 0) || (self->op->params.time_major && data_shape(self)->rank == 3))
        return batch_unproven(self);
    return view_as(self, 0, *data_shape(self), FORM_MERGED);
}

/* ---- Along axes ---- */

static ferry_status set_axis(batching *self, int32_t position, int32_t shift) {
    int32_t axis = self->op->geometry.axis + shift;
    return batch_set_constant(self, position, list_of(1), &axis);
}

static ferry_status set_axes(batching *self, uint32_t axes) {
    ferry_shape listed = {0};
    for (int32_t axis = 0; axis < FERRY_MAX_RANK; axis++)
        if (axes >> axis & 1U)
            listed.dims[listed.rank++] = axis;
    return listed.rank ? batch_set_constant(self, 1, list_of(listed.rank), listed.dims) : FERRY_OK;
}

/* Converters list the batch axis among the others where its length is 1. */
static ferry_status reduction(batching *self) {
    uint32_t axes = self->op->geometry.axes;
    int32_t shift = 0;
    if (axes > 1 && data_shape(self)->dims[0] == 1)
        axes &= ~1U;
    FERRY_TRY(view_across(self, axes & 1U ? 0 : 1, &shift));
    return set_axes(self, axes << shift);
}

static ferry_status reverse(batching *self) {
    int32_t shift = 0;
    FERRY_TRY(view_only(self, 0, !(self->op->geometry.axes & 1U), &shift));
    return set_axes(self, self->op->geometry.axes << shift);
}

static ferry_status along_given_axis(batching *self) {
    int32_t shift = 0;
    FERRY_TRY(view_across(self, self->op->geometry.axis, &shift));
    return set_axis(self, 1, shift);
}

static ferry_status along_last_axis(batching *self) {
    int32_t shift = 0;
    return view_across(self, data_shape(self)->rank - 1, &shift);
}

static ferry_status along_last_two_axes(batching *self) {
    int32_t shift = 0;
    return view_across(self, data_shape(self)->rank - 2, &shift);
}

/* ---- Moves ---- */

static ferry_status reshape(batching *self) {
    ferry_operator *op = self->op;
    bool is_vector = self->result->rank < 2 && self->file_batch == 1;
    ferry_shape target = is_vector ? with_rank(self->result, 1) : *self->result;
    FERRY_TRY(require_only(self, 0));
    FERRY_TRY(batch_shape(self, target, is_vector ? FORM_STACKED : FORM_MERGED, &op->params.dims));
    op->type = FERRY_OP_RESHAPE;
    op->input_count = 1;
    return FERRY_OK;
}

static ferry_status transpose(batching *self) {
    const int32_t *permutation = self->op->geometry.permutation;
    int32_t order[FERRY_MAX_RANK] = {0};
    int32_t rank = data_shape(self)->rank;
    int32_t shift = 0;
    FERRY_TRY(view_only(self, 0, permutation[0] == 0, &shift));
    for (int32_t axis = 0; axis < rank; axis++)
        order[axis + shift] = permutation[axis] + shift;
    return batch_set_constant(self, 1, list_of(rank + shift), order);
}

static ferry_status pad(batching *self) {
    const ferry_geometry *geometry = &self->op->geometry;
    int32_t amounts[FERRY_MAX_RANK][2] = {{0}};
    int32_t rank = data_shape(self)->rank;
    int32_t shift = 0;
    FERRY_TRY(view_only(self, 0, geometry->before[0] == 0 && geometry->after[0] == 0, &shift));
    for (int32_t axis = 0; axis < rank; axis++) {
        amounts[axis + shift][0] = geometry->before[axis];
        amounts[axis + shift][1] = geometry->after[axis];
    }
    return batch_set_constant(self, 1, (ferry_shape){2, {rank + shift, 2}}, amounts[0]);
}

static ferry_status tile(batching *self) {
    const ferry_shape *shape = data_shape(self);
    int32_t multiples[FERRY_MAX_RANK] = {1};
    int32_t shift = 0;
    FERRY_TRY(view_only(self, 0, self->result->dims[0] == shape->dims[0], &shift));
    for (int32_t axis = 0; axis < shape->rank; axis++)
        multiples[axis + shift] = self->result->dims[axis] / shape->dims[axis];
    return batch_set_constant(self, 1, list_of(shape->rank + shift), multiples);
}

/* The axes that STRIDED_SLICE drops or adds stay as they are, since they move no value. */
static ferry_status slice(batching *self) {
    const ferry_geometry *geometry = &self->op->geometry;
    const ferry_shape *shape = data_shape(self);
    bool is_strided = self->op->type == FERRY_OP_STRIDED_SLICE;
    bool is_whole = geometry->extent[0] == shape->dims[0] && geometry->step[0] == 1;
    int32_t shift = 0;
    FERRY_TRY(view_only(self, 0, is_whole, &shift));
    int32_t begin[FERRY_MAX_RANK] = {0};
    int32_t bound[FERRY_MAX_RANK] = {-1}; /* the size, or the end */
    int32_t step[FERRY_MAX_RANK] = {1};
    ferry_params params = {.size = sizeof params, .end_mask = 1};
    int32_t rank = shape->rank + shift;
    for (int32_t axis = 1, from = 1 - shift; axis < rank; axis++, from++) {
        int32_t extent = geometry->extent[from];
        begin[axis] = geometry->begin[from];
        step[axis] = geometry->step[from];
        int32_t last = begin[axis] + (extent - 1) * step[axis];
        bound[axis] = !is_strided ? extent : step[axis] > 0 ? last + 1 : last - 1;
        params.end_mask |= (bound[axis] < 0) << axis;
    }
    FERRY_TRY(batch_set_constant(self, 1, list_of(rank), begin));
    FERRY_TRY(batch_set_constant(self, 2, list_of(rank), bound));
    if (!is_strided)
        return FERRY_OK;
    self->op->params = params;
    return batch_set_constant(self, 3, list_of(rank), step);
}

static ferry_status join(batching *self) {
    int32_t shift = 0;
    FERRY_TRY(repeat_inputs(self, self->op->geometry.axis != 0, &shift));
    self->op->params.axis = self->op->geometry.axis + shift;
    return FERRY_OK;
}

static ferry_status split(batching *self) {
    ferry_operator *op = self->op;
    int32_t shift = 0;
    FERRY_TRY(view_only(self, self->data, op->geometry.axis != 0, &shift));
    if (op->type != FERRY_OP_UNPACK)
        return set_axis(self, op->type == FERRY_OP_SPLIT ? 0 : 2, shift);
    op->params.axis = op->geometry.axis + shift;
    return FERRY_OK;
}

/* ---- Indices ---- */

static ferry_status gather(batching *self) {
    ferry_params *params = &self->op->params;
    int32_t axis = self->op->geometry.axis;
    int32_t shared = params->batch_dims;
    int32_t shift = 0;
    shared += shared < 0 ? batch_file_shape(self, 1)->rank : 0;
    if (!batch_varies(self, 0) && axis == 0)
        return FERRY_OK;
    if (!batch_varies(self, 1) && shared == 0) {
        FERRY_TRY(view_only(self, 0, axis != 0, &shift));
    } else {
        FERRY_TRY(repeat_inputs(self, shared > 0, &shift));
        params->batch_dims = shared + shift;
    }
    params->axis = axis + shift;
    return FERRY_OK;
}

/* Puts each sample's number in front of constant indices into its values. */
static ferry_status index_each_sample(batching *self) {
    enum { MOST_INDICES = 1 << 22 };
    const ferry_tensor *indices = self->inputs[1].tensor;
    ferry_shape shape = indices->shape;
    size_t depth = (size_t)shape.dims[shape.rank - 1]++;
    size_t rows = shape_span(&shape, 0, shape.rank - 1);
    int32_t shift = 0;
    if (!indices->data || (double)rows * (double)(depth + 1) * self->samples > MOST_INDICES)
        return batch_unproven(self);
    FERRY_TRY(view_only(self, 0, false, &shift));
    FERRY_TRY(batch_shape(self, shape, FORM_STACKED, &shape));
    int32_t *values = POOL_NEW(self->scratch, int32_t, ferry_shape_elements(&shape));
    if (!values)
        return FAIL_NO_MEMORY(self->error);
    int32_t *next = values;
    for (size_t row = 0; row < rows * (size_t)self->samples; row++) {
        *next++ = (int32_t)(row / rows);
        for (size_t i = row % rows * depth, end = i + depth; i < end; i++) {
            int64_t index = element_integer(indices->type, indices->data, i);
            if (index != (int32_t)index)
                return batch_unproven(self);
            *next++ = (int32_t)index;
        }
    }
    return batch_set_constant(self, 1, shape, values);
}

static ferry_status gather_nd(batching *self) {
    int32_t shift = 0;
    if (batch_varies(self, 0))
        return index_each_sample(self);
    return view_only(self, 1, batch_file_shape(self, 1)->rank > 1, &shift);
}

static ferry_status embedding_lookup(batching *self) {
    FERRY_TRY(require_only(self, 0));
    return view_as(self, 0, *batch_file_shape(self, 0), FORM_MERGED);
}

static ferry_status one_hot(batching *self) {
    int32_t shift = 0;
    FERRY_TRY(view_only(self, 0, self->op->geometry.axis != 0, &shift));
    self->op->params.axis = self->op->geometry.axis + shift;
    return FERRY_OK;
}

static const struct {
    ferry_operator_type type;
    ferry_status (*apply)(batching *self);
} rules[] = {
    {FERRY_OP_ADD_N, same_shapes},
    {FERRY_OP_SELECT, same_shapes},
    {FERRY_OP_BROADCAST_TO, broadcast_to},
    {FERRY_OP_CONV_2D, images},
    {FERRY_OP_DEPTHWISE_CONV_2D, images},
    {FERRY_OP_TRANSPOSE_CONV, images},
    {FERRY_OP_CONV_3D, images},
    {FERRY_OP_CONV_3D_TRANSPOSE, images},
    {FERRY_OP_AVERAGE_POOL_2D, images},
    {FERRY_OP_MAX_POOL_2D, images},
    {FERRY_OP_L2_POOL_2D, images},
    {FERRY_OP_RESIZE_BILINEAR, images},
    {FERRY_OP_RESIZE_NEAREST_NEIGHBOR, images},
    {FERRY_OP_SPACE_TO_DEPTH, images},
    {FERRY_OP_DEPTH_TO_SPACE, images},
    {FERRY_OP_INSTANCE_NORM, images},
    {FERRY_OP_FULLY_CONNECTED, fully_connected},
    {FERRY_OP_BATCH_MATMUL, batch_matmul},
    {FERRY_OP_LSTM, recurrent},
    {FERRY_OP_UNIDIRECTIONAL_SEQUENCE_LSTM, recurrent},
    {FERRY_OP_RNN, recurrent},
    {FERRY_OP_UNIDIRECTIONAL_SEQUENCE_RNN, recurrent},
    {FERRY_OP_SVDF, recurrent},
    {FERRY_OP_MEAN, reduction},
    {FERRY_OP_SUM, reduction},
    {FERRY_OP_REDUCE_PROD, reduction},
    {FERRY_OP_REDUCE_MAX, reduction},
    {FERRY_OP_REDUCE_MIN, reduction},
    {FERRY_OP_REDUCE_ALL, reduction},
    {FERRY_OP_REDUCE_ANY, reduction},
    {FERRY_OP_REVERSE_V2, reverse},
    {FERRY_OP_ARG_MAX, along_given_axis},
    {FERRY_OP_ARG_MIN, along_given_axis},
    {FERRY_OP_CUMSUM, along_given_axis},
    {FERRY_OP_SOFTMAX, along_last_axis},
    {FERRY_OP_LOG_SOFTMAX, along_last_axis},
    {FERRY_OP_L2_NORMALIZATION, along_last_axis},
    {FERRY_OP_LOCAL_RESPONSE_NORMALIZATION, along_last_axis},
    {FERRY_OP_RMS_NORM, along_last_axis},
    {FERRY_OP_TOPK_V2, along_last_axis},
    {FERRY_OP_RFFT2D, along_last_two_axes},
    {FERRY_OP_RESHAPE, reshape},
    {FERRY_OP_SQUEEZE, reshape},
    {FERRY_OP_EXPAND_DIMS, reshape},
    {FERRY_OP_TRANSPOSE, transpose},
    {FERRY_OP_PAD, pad},
    {FERRY_OP_PADV2, pad},
    {FERRY_OP_MIRROR_PAD, pad},
    {FERRY_OP_TILE, tile},
    {FERRY_OP_SLICE, slice},
    {FERRY_OP_STRIDED_SLICE, slice},
    {FERRY_OP_CONCATENATION, join},
    {FERRY_OP_PACK, join},
    {FERRY_OP_SPLIT, split},
    {FERRY_OP_SPLIT_V, split},
    {FERRY_OP_UNPACK, split},
    {FERRY_OP_GATHER, gather},
    {FERRY_OP_GATHER_ND, gather_nd},
    {FERRY_OP_EMBEDDING_LOOKUP, embedding_lookup},
    {FERRY_OP_ONE_HOT, one_hot},
};

/* A view would move the axis that such scales belong to. */
static bool has_scales_along_an_axis(const batching *self) {
    const ferry_operator *op = self->op;
    for (int32_t i = 0; i < op->input_count + op->output_count; i++) {
        const batch_operand *held =
            i < op->input_count ? &self->inputs[i] : &self->outputs[i - op->input_count];
        if (held->file_shape && held->tensor->quantization.count > 1)
            return true;
    }
    return false;
}

ferry_status batch_apply_rule(batching *self) {
    if (self->op->output_count == 0)
        return FAIL(self->error, FERRY_UNSUPPORTED, "it has no output");
    self->data = operator_find(self->op->type)->data_input;
    self->result = self->outputs[0].file_shape;
    if (ferry_shape_elements(self->result) == 0 || has_scales_along_an_axis(self))
        return batch_unproven(self);
    for (size_t i = 0; i < COUNT_OF(rules); i++)
        if (rules[i].type == self->op->type)
            return rules[i].apply(self);
    if (operator_find(self->op->type)->traits & OPERATOR_ELEMENTWISE)
        return broadcast_inputs(self, 0);
    return batch_unproven(self);
}
