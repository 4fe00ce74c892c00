/* GATHER, GATHER_ND, and EMBEDDING_LOOKUP from a table of the output's own type. */
#include "opencl/operators/gather.h"

#include "opencl/steps/typed.h"

static int span(const ferry_shape *shape, int32_t first, int32_t end) {
    int elements = 1;
    for (int32_t axis = first; axis < end; axis++)
        elements *= shape->dims[axis];
    return elements;
}

static int32_t table_position(const ferry_operator *op) {
    return op->type == FERRY_OP_EMBEDDING_LOOKUP;
}

static gather_params describe(const ferry_operator *op, const ferry_tensor *const *tensors) {
    const ferry_tensor *indices = tensors[op->inputs[!table_position(op)]];
    const ferry_shape *table = &tensors[op->inputs[table_position(op)]]->shape;
    const ferry_shape *picks = &indices->shape;
    gather_params p = {.count = op->type == FERRY_OP_GATHER_ND ? picks->dims[picks->rank - 1] : 1,
                       .words = indices->type == FERRY_INT64 ? 2 : 1};
    int32_t batch_axes = 0;
    if (op->type == FERRY_OP_GATHER) {
        p.axis = op->geometry.axis;
        batch_axes = op->params.batch_dims + (op->params.batch_dims < 0 ? picks->rank : 0);
    }
    p.inner = make_divisor(span(table, p.axis + p.count, table->rank));
    p.picks = make_divisor(span(picks, batch_axes, picks->rank) / p.count);
    p.outer_per_batch = make_divisor(span(table, batch_axes, p.axis));
    for (int i = 0; i < p.count; i++)
        p.lengths[i] = table->dims[p.axis + i];
    return p;
}

static ferry_status run_checked(step *self, const ferry_call *call) {
    FERRY_TRY(run_launches(self, call));
    return queue_await_report(self->device, call->scratch, &self->report);
}

void launch_index_check(draft *self) {
    const ferry_operator *op = self->step.node->op;
    view indices = input_view(self, !table_position(op));
    gather_params p = describe(op, self->partition->tensors);
    p.items = view_elements(&indices);
    region report = draft_scratch(self, sizeof self->step.report.found);
    launch_request request = {draft_program(self, "typed_indices", ""),
                              &p,
                              sizeof p,
                              2,
                              {{indices.region, FERRY_READ}, {report, FERRY_WRITE}}};
    launch_groups(self, &request, 1, 1, p.items);
    self->step.run = run_checked;
}

static const char *gather_objection(const ferry_node *node, const ferry_tensor *const *tensors) {
    const ferry_operator *op = node->op;
    const ferry_tensor *indices = tensors[op->inputs[!table_position(op)]];
    if (indices->type != FERRY_INT32 && indices->type != FERRY_INT64)
        return "takes only indices of int32 or int64";
    if (ferry_tensor_elements(indices) > INT32_MAX / 4)
        return "a tensor is too large for the device";
    return tensors[op->inputs[table_position(op)]]->type == tensors[op->outputs[0]]->type
               ? NULL
               : "takes only a table of the output's type";
}

static void gather_forward(draft *self, const layer *work) {
    launch_index_check(self);
    view table = dense_view(self, input_view(self, table_position(work->op)));
    view output = output_view(self, 0), written = dense_output(self, output);
    gather_params p = describe(work->op, self->partition->tensors);
    p.items = view_elements(&output);
    p.bytes = (int)element_bytes(self, output.region.format);
    launch_request request = {draft_program(self, "typed_gather", ""),
                              &p,
                              sizeof p,
                              3,
                              {{table.region, FERRY_READ},
                               {input_view(self, !table_position(work->op)).region, FERRY_READ},
                               {written.region, FERRY_WRITE}},
                              2 * written.region.bytes};
    launch_items(self, &request, p.items);
    deliver_dense(self, written, output);
}

#define GATHER(type, table)                                                                        \
    {                                                                                              \
        FERRY_OP_##type, "gather", gather_forward, NULL, BIT(table),                               \
            .weights = ~BIT(table), .any_layout = true, .objects = gather_objection,               \
            .is_typed = true                                                                       \
    }

const rule gather_rules[] = {
    GATHER(GATHER, 0), GATHER(GATHER_ND, 0), GATHER(EMBEDDING_LOOKUP, 1), {0}};
