#include "opencl/steps/view.h"

#include "opencl/steps/half.h"
#include "opencl/steps/typed.h"

static view whole_view(const ferry_tensor *tensor, region place) {
    size_t strides[FERRY_MAX_RANK] = {0};
    ferry_tensor_strides(tensor, strides);
    view made = {.region = place, .shape = tensor->shape};
    for (int32_t axis = 0; axis < tensor->shape.rank; axis++)
        made.strides[axis] = (int)strides[axis];
    return made;
}

static ferry_status fill_halves(void *user, void *packed) {
    const ferry_tensor *tensor = user;
    for (size_t i = 0, count = ferry_tensor_elements(tensor); i < count; i++)
        ((uint16_t *)packed)[i] = to_half(((const float *)tensor->data)[i]);
    return FERRY_OK;
}

view tensor_view(draft *self, int32_t tensor) {
    if (tensor == FERRY_NO_TENSOR)
        return NO_VIEW;
    for (int i = 0; i < self->stand_in_count; i++)
        if (self->stand_ins[i].tensor == tensor)
            return self->stand_ins[i].view;
    const ferry_tensor *described = self->partition->tensors[tensor];
    view made = whole_view(
        described, (region){tensor, 0, ferry_tensor_bytes(described), format_of(described)});
    if (self->half && described->type == FERRY_FLOAT32 && self->status == FERRY_OK) {
        made.region.bytes /= 2;
        ferry_pack pack = {sizeof pack, "float16",        1, &tensor, made.region.bytes,
                           fill_halves, (void *)described};
        self->status = self->partition->add_packed(self->partition, &pack, &made.region.tensor);
    }
    return made;
}

view input_view(draft *self, int32_t position) {
    return tensor_view(self, ferry_operator_input(self->step.node->op, position));
}

view output_view(draft *self, int32_t position) {
    return tensor_view(self, self->step.node->op->outputs[position]);
}

view scratch_view(draft *self, ferry_shape shape, ferry_layout layout) {
    ferry_tensor described = {
        .type = self->half ? FERRY_FLOAT16 : FERRY_FLOAT32, .layout = layout, .shape = shape};
    return whole_view(&described, draft_scratch(self, ferry_tensor_bytes(&described)));
}

view scratch_like(draft *self, const view *model) {
    view made = *model;
    made.region = draft_scratch(self, model->region.bytes);
    return made;
}

bool view_is_row_major(const view *self) {
    view dense = view_reshaped(*self, self->shape);
    return views_match(self, &dense);
}

bool views_match(const view *a, const view *b) {
    bool match = ferry_shape_equal(&a->shape, &b->shape);
    for (int32_t axis = 0; match && axis < a->shape.rank; axis++)
        match = a->shape.dims[axis] == 1 || a->strides[axis] == b->strides[axis];
    return match;
}

view view_reshaped(view self, ferry_shape shape) {
    view made = whole_view(&(ferry_tensor){.shape = shape}, self.region);
    made.start = self.start;
    return made;
}

view view_broadcast(view self, const ferry_shape *shape) {
    view made = {.region = self.region, .shape = *shape, .start = self.start};
    for (int32_t own = self.shape.rank - 1, axis = shape->rank - 1; own >= 0 && axis >= 0;
         own--, axis--)
        made.strides[axis] = self.shape.dims[own] == 1 ? 0 : self.strides[own];
    return made;
}

view view_range(view self, int32_t axis, int begin, int count, int stride) {
    self.start += begin * self.strides[axis];
    self.shape.dims[axis] = count;
    /* A stride that is never taken may be huge. */
    self.strides[axis] *= count > 1 ? stride : 1;
    return self;
}

view view_with_axis(view self, int32_t axis) {
    for (int32_t later = self.shape.rank++; later > axis; later--) {
        self.shape.dims[later] = self.shape.dims[later - 1];
        self.strides[later] = self.strides[later - 1];
    }
    self.shape.dims[axis] = 1;
    self.strides[axis] = 0;
    return self;
}

/* Granlund and Montgomery's method, rounding up. */
divisor make_divisor(int value) {
    divisor made = {.value = value > 0 ? value : 1};
    uint64_t by = (uint64_t)made.value;
    while (1ULL << made.shift < by)
        made.shift++;
    made.magic = (unsigned)((((1ULL << made.shift) - by) << 32) / by + 1);
    return made;
}

radix make_radix(int middle, int inner) {
    return (radix){make_divisor(middle), make_divisor(inner)};
}
