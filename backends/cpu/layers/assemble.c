/* Operators made of several strided copies: joining, splitting, padding and filling. */
#include "cpu/layers/copy.h"
#include "cpu/layers/layers.h"

static bool same_scale(const ferry_tensor *a, const ferry_tensor *b) {
    const ferry_quantization *x = &a->quantization, *y = &b->quantization;
    if (a->type == FERRY_FLOAT32 || x->count == 0 || y->count == 0)
        return true;
    return x->scales[0] == y->scales[0] && x->zero_points[0] == y->zero_points[0];
}

/* Copies each part to or from its place along the operator's axis of the whole. */
static ferry_status add_parts(cpu_lowering *lowering, int32_t whole, const int32_t *parts,
                              int32_t count, bool joins) {
    const ferry_tensor *tensor = cpu_tensor(lowering, whole);
    size_t rows = cpu_axes_elements(&tensor->shape, 0, lowering->op->geometry.axis);
    cpu_copies *copies =
        cpu_copies_create(lowering, (size_t)count, cpu_element_bytes(tensor), NULL);
    if (!copies)
        return cpu_no_memory(lowering);
    cpu_access place = {0, {(ptrdiff_t)(ferry_tensor_elements(tensor) / rows), 1}};
    for (int32_t i = 0; i < count; i++) {
        cpu_space space = {2, {rows, ferry_tensor_elements(cpu_tensor(lowering, parts[i])) / rows}};
        cpu_access dense = cpu_dense_access(&space);
        cpu_copies_add(copies, joins ? &(cpu_copy){whole, parts[i], space, place, dense}
                                     : &(cpu_copy){parts[i], whole, space, dense, place});
        place.offset += (ptrdiff_t)space.dims[1];
    }
    return cpu_add_step(lowering, cpu_copies_step(copies, joins ? "join" : "split"));
}

ferry_status cpu_lower_join(cpu_lowering *lowering) {
    const ferry_operator *op = lowering->op;
    if (op->params.activation != FERRY_ACTIVATION_NONE)
        return FERRY_OK;
    for (int32_t i = 0; i < op->input_count; i++)
        if (!same_scale(cpu_input(lowering, i), cpu_output(lowering, 0)))
            return FERRY_OK;
    if (op->input_count == 1)
        return cpu_add_alias(lowering, op->outputs[0], op->inputs[0]);
    return add_parts(lowering, op->outputs[0], op->inputs, op->input_count, true);
}

ferry_status cpu_lower_split(cpu_lowering *lowering) {
    const ferry_operator *op = lowering->op;
    int32_t whole = op->inputs[op->type == FERRY_OP_SPLIT];
    if (op->output_count == 1)
        return cpu_add_alias(lowering, op->outputs[0], whole);
    return add_parts(lowering, whole, op->outputs, op->output_count, false);
}

/* Copies whose constant is the output's zero. */
static cpu_copies *create_with_zero(cpu_lowering *lowering, size_t capacity) {
    const ferry_tensor *output = cpu_output(lowering, 0);
    bool offset = output->quantization.count > 0 && output->type != FERRY_FLOAT32;
    /* Every supported processor keeps the low bytes first. */
    int64_t zero = offset ? output->quantization.zero_points[0] : 0;
    return cpu_copies_create(lowering, capacity, cpu_element_bytes(output), &zero);
}

ferry_status cpu_lower_pad(cpu_lowering *lowering) {
    const ferry_operator *op = lowering->op;
    cpu_view input = cpu_dense_view(&cpu_input(lowering, 0)->shape);
    cpu_view output = cpu_dense_view(&cpu_output(lowering, 0)->shape);
    cpu_copies *copies = create_with_zero(lowering, 2 * (size_t)input.space.rank + 1);
    if (!copies)
        return cpu_no_memory(lowering);
    /* The two margins of each axis in turn are peeled off, until the input's place is left. */
    cpu_copy rest = {op->outputs[0], ferry_operator_input(op, 2), output.space, output.access};
    for (int32_t axis = 0; axis < input.space.rank; axis++) {
        cpu_copy margin = rest;
        margin.space.dims[axis] = (size_t)op->geometry.before[axis];
        cpu_copies_add(copies, &margin);
        rest.space.dims[axis] = input.space.dims[axis];
        rest.to_access.offset += op->geometry.before[axis] * output.access.strides[axis];
        margin.space.dims[axis] = (size_t)op->geometry.after[axis];
        margin.to_access.offset =
            rest.to_access.offset + (ptrdiff_t)input.space.dims[axis] * output.access.strides[axis];
        cpu_copies_add(copies, &margin);
    }
    rest.from = op->inputs[0];
    rest.from_access = input.access;
    cpu_copies_add(copies, &rest);
    return cpu_add_step(lowering, cpu_copies_step(copies, "pad"));
}

/* Each axis from `axis` on has a reversed margin, the input itself, and another margin. */
static void add_mirrored(cpu_copies *copies, const ferry_operator *op, const cpu_copy *copy,
                         int32_t axis) {
    if (axis == copy->space.rank) {
        cpu_copies_add(copies, copy);
        return;
    }
    ptrdiff_t length = (ptrdiff_t)copy->space.dims[axis], before = op->geometry.before[axis];
    ptrdiff_t skipped = op->params.mode == 0;
    const struct {
        ptrdiff_t length, to, from, step;
    } parts[] = {{before, 0, before - 1 + skipped, -1},
                 {length, before, 0, 1},
                 {op->geometry.after[axis], before + length, length - 1 - skipped, -1}};
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++) {
        cpu_copy part = *copy;
        part.space.dims[axis] = (size_t)parts[i].length;
        part.to_access.offset += parts[i].to * part.to_access.strides[axis];
        part.from_access.offset += parts[i].from * part.from_access.strides[axis];
        part.from_access.strides[axis] *= parts[i].step;
        if (parts[i].length > 0)
            add_mirrored(copies, op, &part, axis + 1);
    }
}

ferry_status cpu_lower_mirror_pad(cpu_lowering *lowering) {
    const ferry_operator *op = lowering->op;
    const ferry_tensor *output = cpu_output(lowering, 0);
    cpu_view input = cpu_dense_view(&cpu_input(lowering, 0)->shape);
    size_t capacity = 1;
    for (int32_t axis = 0; axis < input.space.rank; axis++)
        capacity *= 1U + (op->geometry.before[axis] > 0) + (op->geometry.after[axis] > 0);
    cpu_copies *copies = cpu_copies_create(lowering, capacity, cpu_element_bytes(output), NULL);
    if (!copies)
        return cpu_no_memory(lowering);
    cpu_copy whole = {op->outputs[0], op->inputs[0], input.space,
                      cpu_dense_view(&output->shape).access, input.access};
    add_mirrored(copies, op, &whole, 0);
    return cpu_add_step(lowering, cpu_copies_step(copies, "mirror_pad"));
}

/* SPACE_TO_BATCH_ND and its inverse. Each position within a block has a batch of images of its
 * own, in which a box of pixels belongs to the large image and the rest is padding. */
ferry_status cpu_lower_batch_blocks(cpu_lowering *lowering) {
    enum { MOST_POSITIONS = 1024 };
    const ferry_operator *op = lowering->op;
    bool to_batch = op->type == FERRY_OP_SPACE_TO_BATCH_ND;
    int32_t large_id = to_batch ? op->inputs[0] : op->outputs[0];
    int32_t small_id = to_batch ? op->outputs[0] : op->inputs[0];
    cpu_view large = cpu_dense_view(&cpu_tensor(lowering, large_id)->shape);
    cpu_view small = cpu_dense_view(&cpu_tensor(lowering, small_id)->shape);
    size_t images = large.space.dims[0], positions = small.space.dims[0] / images;
    if (positions > MOST_POSITIONS)
        return FERRY_OK;
    cpu_copies *copies = create_with_zero(lowering, 5 * positions);
    if (!copies)
        return cpu_no_memory(lowering);
    for (size_t position = 0; position < positions; position++) {
        cpu_copy box = {small_id, FERRY_NO_TENSOR, small.space, small.access};
        cpu_access spread = large.access;
        box.space.dims[0] = images;
        box.to_access.offset = (ptrdiff_t)(position * images) * small.access.strides[0];
        size_t digits = position;
        for (int32_t axis = large.space.rank - 2; axis > 0; axis--) {
            size_t before = (size_t)op->geometry.before[axis], length = small.space.dims[axis];
            size_t stop = before + large.space.dims[axis];
            size_t block = (stop + (size_t)op->geometry.after[axis]) / length;
            size_t phase = digits % block;
            size_t first = (before + block - 1 - phase) / block;
            size_t end = (stop + block - 1 - phase) / block;
            digits /= block;
            cpu_copy margin = box;
            margin.space.dims[axis] = to_batch ? first : 0;
            cpu_copies_add(copies, &margin);
            margin.space.dims[axis] = to_batch ? length - end : 0;
            margin.to_access.offset += (ptrdiff_t)end * small.access.strides[axis];
            cpu_copies_add(copies, &margin);
            box.space.dims[axis] = end - first;
            box.to_access.offset += (ptrdiff_t)first * small.access.strides[axis];
            spread.offset += (ptrdiff_t)(first * block + phase - before) * spread.strides[axis];
            spread.strides[axis] *= (ptrdiff_t)block;
        }
        cpu_copies_add(
            copies, to_batch ? &(cpu_copy){small_id, large_id, box.space, box.to_access, spread}
                             : &(cpu_copy){large_id, small_id, box.space, spread, box.to_access});
    }
    return cpu_add_step(lowering, cpu_copies_step(copies, "batch_blocks"));
}

ferry_status cpu_lower_fill(cpu_lowering *lowering) {
    const ferry_operator *op = lowering->op;
    cpu_view output = cpu_dense_view(&cpu_output(lowering, 0)->shape);
    cpu_copies *copies = create_with_zero(lowering, 1);
    if (!copies)
        return cpu_no_memory(lowering);
    cpu_copies_add(copies, &(cpu_copy){op->outputs[0], op->inputs[1], output.space, output.access});
    return cpu_add_step(lowering, cpu_copies_step(copies, "fill"));
}
