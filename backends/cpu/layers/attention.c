/* Lowers DOT_PRODUCT_ATTENTION, and finds the operands of a task. */
#include "cpu/layers/attention.h"

#include "cpu/layers/defer.h"

static cpu_range join_ranges(cpu_range a, cpu_range b) {
    return (cpu_range){cpu_min(a.begin, b.begin), cpu_max(a.end, b.end)};
}

static cpu_spans join_spans(cpu_spans a, const cpu_spans *b) {
    return (cpu_spans){
        join_ranges(a.reach, b->reach),
        join_ranges(a.strong, b->strong),
        {cpu_max(a.clear.begin, b->clear.begin), cpu_min(a.clear.end, b->clear.end)}};
}

void cpu_find_queries(const cpu_attention *a, const ferry_call *call, size_t group,
                      cpu_range numbers, cpu_queries *found) {
    const size_t first_head = group * a->group_heads;
    const float *rows = cpu_matrix_at(call, &a->q, first_head);
    float *outputs = cpu_matrix_at(call, &a->output, first_head);
    const char *mask = a->mask.tensor < 0 ? NULL : ferry_call_data(call, a->mask.tensor);
    const cpu_spans *spans = a->spans < 0 ? NULL : ferry_call_data(call, a->spans);
    const size_t first_mask_row = cpu_head_offset(&a->mask, first_head);
    found->count = numbers.end - numbers.begin;
    found->keys = cpu_matrix_at(call, &a->k, first_head);
    found->values = cpu_matrix_at(call, &a->v, first_head);
    cpu_spans joined = {{0, a->keys}, {0, a->keys}, {0, mask ? 0 : a->keys}};
    size_t position = numbers.begin / a->group_heads, head = numbers.begin % a->group_heads;
    for (size_t i = 0; i < found->count; i++) {
        size_t mask_row = first_mask_row + head * a->mask.head_step + position * a->mask.row_step;
        found->rows[i] = rows + head * a->q.head_step + position * a->q.row_step;
        found->outputs[i] = outputs + head * a->output.head_step + position * a->output.row_step;
        found->masks[i] = mask ? mask + mask_row * cpu_mask_row_bytes(a) : NULL;
        if (spans)
            joined = i ? join_spans(joined, &spans[mask_row]) : spans[mask_row];
        if (++head == a->group_heads)
            head = 0, position++;
    }
    found->spans = joined;
}

static size_t length_from_end(const ferry_tensor *tensor, int32_t back) {
    return back <= tensor->shape.rank ? (size_t)tensor->shape.dims[tensor->shape.rank - back] : 1;
}

/* A tensor's matrices, stacked as the result's are. It is measured in units of so many elements. */
static cpu_stack describe(const cpu_lowering *lowering, int32_t id, size_t unit, bool transposed) {
    const ferry_tensor *tensor = cpu_tensor(lowering, id), *result = cpu_output(lowering, 0);
    cpu_stack stack = {id};
    size_t stride = ferry_tensor_elements(tensor) / unit,
           columns = length_from_end(tensor, 1) / unit;
    for (int32_t back = result->shape.rank; back > 2; back--) {
        size_t own = length_from_end(tensor, back);
        cpu_view_append(&stack.heads, own, (ptrdiff_t)(stride /= own));
        cpu_view_append(&stack.heads, length_from_end(result, back) / own, 0);
    }
    cpu_view_simplify(&stack.heads);
    stack.head_step = cpu_head_offset(&stack, 1);
    stack.row_step = transposed ? 1 : columns;
    stack.column_step = transposed ? columns : 1;
    return stack;
}

/* Its heads and rows are counted in rows. */
static cpu_stack describe_mask(const cpu_lowering *lowering) {
    const ferry_tensor *mask = cpu_input(lowering, 3);
    if (!mask)
        return (cpu_stack){FERRY_NO_TENSOR};
    cpu_stack stack = describe(lowering, lowering->op->inputs[3], length_from_end(mask, 1), false);
    stack.row_step = length_from_end(mask, 2) > 1;
    stack.column_step = length_from_end(mask, 1) > 1;
    return stack;
}

/* How many neighbouring heads have the same keys and values, and queries of their own. */
static size_t count_group_heads(const cpu_lowering *lowering) {
    size_t heads = length_from_end(cpu_output(lowering, 0), 3);
    size_t by_keys = heads / length_from_end(cpu_input(lowering, 1), 3);
    size_t by_values = heads / length_from_end(cpu_input(lowering, 2), 3);
    return by_keys == by_values && length_from_end(cpu_input(lowering, 0), 3) == heads ? by_keys
                                                                                       : 1;
}

/* Whether it turns [batch, heads, queries, width] into [batch, queries, heads, width]. */
static bool merges_heads(const cpu_lowering *lowering, const cpu_attention *a,
                         const ferry_operator *op) {
    const ferry_tensor *from = cpu_tensor(lowering, op->inputs[0]);
    const int32_t *order = op->geometry.permutation;
    return op->type == FERRY_OP_TRANSPOSE && from->shape.rank == 4 && order[0] == 0 &&
           order[1] == 2 && order[2] == 1 && length_from_end(from, 1) == a->width &&
           length_from_end(from, 2) == a->queries && length_from_end(from, 3) % a->group_heads == 0;
}

/* The results go straight to where the usual TRANSPOSE after attention would put them. */
static void absorb_transpose(cpu_lowering *lowering, cpu_attention *a) {
    int32_t id = a->output.tensor;
    const ferry_operator *next = cpu_next(lowering, id);
    for (; next && next->type == FERRY_OP_RESHAPE && next->inputs[0] == id;
         next = cpu_next(lowering, id))
        id = cpu_absorb_next(lowering, id);
    if (!next || !merges_heads(lowering, a, next)) {
        lowering->node_count = 1;
        return;
    }
    const ferry_tensor *result = cpu_tensor(lowering, id);
    size_t heads = length_from_end(result, 3);
    a->output = (cpu_stack){cpu_absorb_next(lowering, id), .head_step = a->width,
                            .row_step = heads * a->width};
    cpu_view_append(&a->output.heads, length_from_end(result, 4),
                    (ptrdiff_t)(a->queries * heads * a->width));
    cpu_view_append(&a->output.heads, heads, (ptrdiff_t)a->width);
}

/* Reads an operand where it lay before the deferred moves that split its heads, if its rows or its
 * columns are runs of memory there. `scale`, unless NULL, may take up a product with a number. */
static bool look_through(const cpu_lowering *lowering, const cpu_attention *a, cpu_stack *stack,
                         size_t rows, size_t columns, float *scale) {
    cpu_view view = stack->heads;
    int32_t source = stack->tensor;
    float factor = 1;
    cpu_view_append(&view, rows, (ptrdiff_t)stack->row_step);
    cpu_view_append(&view, columns, (ptrdiff_t)stack->column_step);
    if (!cpu_deferred_view(lowering, &source, &view, scale ? &factor : NULL))
        return false;
    const int32_t rank = view.space.rank -= 2;
    const ptrdiff_t *strides = view.access.strides;
    bool suits = view.space.dims[rank] == rows && view.space.dims[rank + 1] == columns &&
                 (strides[rank + 1] == 1 || (strides[rank] == 1 && stack != &a->q));
    for (int32_t axis = 0; axis < rank + 2; axis++)
        suits &= strides[axis] >= 0;
    cpu_stack made = {source, view, 0, (size_t)strides[rank], (size_t)strides[rank + 1]};
    cpu_view_simplify(&made.heads);
    const int32_t last = made.heads.space.rank - 1;
    if (last >= 0) {
        made.head_step = (size_t)made.heads.access.strides[last];
        suits &= made.heads.space.dims[last] % a->group_heads == 0;
    }
    /* Products walk down the values, and rows so far apart crowd into a few sets of the cache. */
    enum { CROWDED_STEP = 256 };
    suits &= stack != &a->v || made.row_step % CROWDED_STEP != 0;
    if (suits && scale)
        *scale *= factor;
    *stack = suits ? made : *stack;
    return suits;
}

static void absorb_moves(cpu_lowering *lowering, cpu_attention *a) {
    look_through(lowering, a, &a->q, a->queries, a->depth, &a->scale);
    look_through(lowering, a, &a->k, a->keys, a->depth, &a->scale);
    look_through(lowering, a, &a->v, a->keys, a->width, NULL);
    cpu_absorb_deferred(lowering,
                        (int32_t[]){a->q.tensor, a->k.tensor, a->v.tensor, a->mask.tensor}, 4);
}

ferry_status cpu_describe_attention(cpu_lowering *lowering, cpu_attention *a) {
    const ferry_operator *op = lowering->op;
    const ferry_tensor *output = cpu_output(lowering, 0), *mask = cpu_input(lowering, 3);
    size_t group_heads = count_group_heads(lowering);
    *a = (cpu_attention){.kernels = lowering->context->kernels->f32.attention,
                         .tiles = lowering->context->kernels->f32.tile,
                         .params = &op->params,
                         .scale = op->params.alpha,
                         .q = describe(lowering, op->inputs[0], 1, false),
                         .k = describe(lowering, op->inputs[1], 1, op->params.adjoint_x),
                         .v = describe(lowering, op->inputs[2], 1, op->params.adjoint_y),
                         .mask = describe_mask(lowering),
                         .output = describe(lowering, op->outputs[0], 1, false),
                         .selects = mask && mask->type == FERRY_BOOL,
                         .groups = cpu_axes_elements(&output->shape, 0, output->shape.rank - 2) /
                                   group_heads,
                         .group_heads = group_heads,
                         .queries = length_from_end(output, 2),
                         .depth = length_from_end(cpu_input(lowering, 0), 1),
                         .keys = length_from_end(cpu_input(lowering, 1), 2 - op->params.adjoint_x),
                         .width = length_from_end(output, 1)};
    return cpu_survey_mask(lowering, a);
}

ferry_status cpu_lower_attention(cpu_lowering *lowering) {
    cpu_attention *a = cpu_allocate(lowering, sizeof *a);
    if (!a)
        return cpu_no_memory(lowering);
    FERRY_TRY(cpu_describe_attention(lowering, a));
    absorb_transpose(lowering, a);
    if (cpu_reads_views(lowering, lowering->op))
        absorb_moves(lowering, a);
    ferry_step step = a->group_heads * a->queries > CPU_FEW_QUERIES
                          ? cpu_attention_by_blocks(lowering, a)
                          : cpu_attention_by_rows(lowering, a);
    const int32_t reads[] = {a->q.tensor, a->k.tensor, a->v.tensor, a->mask.tensor, a->spans};
    step.kernel = a->narrower ? "attention_bf16" : "attention";
    step.state = a;
    step.reads = reads;
    step.read_count = 3 + (a->mask.tensor >= 0) + (a->spans >= 0);
    step.writes = &a->output.tensor;
    step.write_count = 1;
    return cpu_add_step(lowering, step);
}
