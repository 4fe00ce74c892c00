/* Works out the results of folded operators. One that takes real work is deferred until its values
 * are asked for, and the answer is then kept in the model: as it is, or only as a backend packs it.
 * So no later plan folds it again, and a folded filter is not held beside its packed form. */
#include "compile/identity.h"

enum {
    LARGEST_EAGER_BYTES = 4 << 10, /* as ferry_backend.reads_constants_late promises */
    DEEPEST_DEFERRAL = 16,
};

typedef struct deferred_fold {
    node node; /* a copy, since a later stage's operators move */
    plain_operator *plain;
    pool memory; /* of the results */
    int32_t depth, borrowers;
    bool is_computed;
    bool was_dropped; /* results that are needed again stay, so that no fold runs three times */
    struct deferred_fold *next;
} deferred_fold;

typedef struct deferred_value {
    deferred_fold *fold;
    int32_t position;
} deferred_value;

/* The `data` of a constant that has no values yet. */
static const char unknown_values;

static ferry_status run(compilation *self, const node *folded, plain_operator *plain,
                        pool *memory) {
    for (int32_t i = 0; i < folded->input_count; i++)
        if (folded->inputs[i] >= 0)
            plain->input_data[i] = (void *)tensor_at(self, folded->inputs[i])->tensor.data;
    for (int32_t i = 0; i < folded->output_count; i++) {
        size_t bytes = ferry_tensor_bytes(plain->operands.outputs[i]);
        if (!(plain->output_data[i] = pool_uninitialized(memory, bytes)))
            return FAIL_NO_MEMORY(self->error);
    }
    plain->operands.scratch = pool_uninitialized(memory, plain->scratch_bytes);
    return plain->operands.scratch ? plain_operator_run(plain, self->error)
                                   : FAIL_NO_MEMORY(self->error);
}

static ferry_status borrow(compilation *self, plan_tensor *held) {
    deferred_fold *fold = held->deferred->fold;
    const node *folded = &fold->node;
    if (!fold->is_computed) {
        FERRY_TRY(constants_borrow(self, folded->inputs, folded->input_count));
        FERRY_TRY(blame_node(self, folded, run(self, folded, fold->plain, &fold->memory)));
        constants_return(self, folded->inputs, folded->input_count);
    }
    fold->is_computed = true;
    fold->borrowers++;
    held->tensor.data = fold->plain->output_data[held->deferred->position];
    return FERRY_OK;
}

ferry_status constants_borrow(compilation *self, const int32_t *ids, int32_t count) {
    for (int32_t i = 0; self->folds && i < count; i++) {
        if (ids[i] < 0 || !tensor_at(self, ids[i])->deferred)
            continue;
        ferry_status status = borrow(self, tensor_at(self, ids[i]));
        if (status != FERRY_OK) {
            self->culprit = NULL; /* another backend would fare no better */
            return status;
        }
    }
    return FERRY_OK;
}

void constants_return(compilation *self, const int32_t *ids, int32_t count) {
    for (int32_t i = 0; i < count; i++) {
        plan_tensor *held = ids[i] < 0 ? NULL : tensor_at(self, ids[i]);
        if (!held)
            continue;
        model_trim_bytes(self->program->model, held->tensor.data,
                         ferry_tensor_bytes(&held->tensor));
        deferred_fold *fold = held->deferred ? held->deferred->fold : NULL;
        if (!fold || --fold->borrowers > 0 || fold->was_dropped)
            continue;
        pool_release(&fold->memory);
        fold->is_computed = false;
        fold->was_dropped = true;
        held->tensor.data = &unknown_values;
    }
}

const ferry_operator *deferred_operator(const plan_tensor *held) {
    return held->deferred ? held->deferred->fold->node.op : NULL;
}

int32_t deferred_position(const plan_tensor *held) {
    return held->deferred->position;
}

void folds_release(compilation *self) {
    for (; self->folds; self->folds = self->folds->next)
        pool_release(&self->folds->memory);
}

static bool is_read_late(const ferry_tensor *tensor) {
    return tensor->type == FERRY_FLOAT32 && ferry_tensor_bytes(tensor) > LARGEST_EAGER_BYTES;
}

/* `needed` has the bits of the inputs whose values are needed now, whatever their kind. */
static ferry_status keep_inputs(compilation *self, const node *reader, uint32_t needed, bool runs) {
    for (int32_t i = 0; self->folds && i < reader->input_count; i++) {
        const plan_tensor *input =
            reader->inputs[i] < 0 ? NULL : tensor_at(self, reader->inputs[i]);
        if (input && input->deferred &&
            ((needed & position_bit(i)) || (runs && !is_read_late(&input->tensor))))
            FERRY_TRY(constant_keep(self, reader->inputs[i]));
    }
    return FERRY_OK;
}

ferry_status fold_inputs(compilation *self, const node *reader) {
    bool runs = reader->runs;
    for (int32_t i = 0; self->folds && i < reader->input_count; i++)
        runs |= reader->inputs[i] >= 0 && !tensor_at(self, reader->inputs[i])->tensor.data;
    uint32_t needed = reader->custom ? UINT32_MAX : operator_find(reader->op->type)->value_inputs;
    return keep_inputs(self, reader, needed, runs);
}

static ferry_status set_identity(compilation *self, plan_tensor *target, identity known) {
    target->identity = pool_copy(&self->plan->memory, &known, sizeof known);
    return target->identity ? FERRY_OK : FAIL_NO_MEMORY(self->error);
}

static ferry_status fold_reshape(compilation *self, const node *folded, bool stable) {
    const plan_tensor *source = tensor_at(self, folded->inputs[0]);
    plan_tensor *output = tensor_at(self, folded->outputs[0]);
    tensor_make_constant(output, source->tensor.data, stable, source->transient);
    output->deferred = source->deferred;
    output->identity = source->identity;
    if (!source->stable || source->identity ||
        ferry_tensor_bytes(&source->tensor) <= LARGEST_EAGER_BYTES)
        return FERRY_OK;
    return set_identity(self, output, identity_of_bytes(self, folded->inputs[0]));
}

static int32_t deepest_input(const compilation *self, const node *reader) {
    int32_t depth = 0;
    for (int32_t i = 0; i < reader->input_count; i++) {
        const deferred_value *input =
            reader->inputs[i] < 0 ? NULL : tensor_at(self, reader->inputs[i])->deferred;
        depth = input && input->fold->depth > depth ? input->fold->depth : depth;
    }
    return depth;
}

static ferry_status defer(compilation *self, const node *folded, plain_operator *plain) {
    if (deepest_input(self, folded) == DEEPEST_DEFERRAL)
        FERRY_TRY(keep_inputs(self, folded, UINT32_MAX, false));
    deferred_fold *fold = POOL_NEW(&self->scratch, deferred_fold, 1);
    deferred_value *values = POOL_NEW(&self->scratch, deferred_value, folded->output_count);
    if (!fold || !values)
        return FAIL_NO_MEMORY(self->error);
    *fold = (deferred_fold){.node = *folded,
                            .plain = plain,
                            .memory = {.allocator = self->scratch.allocator},
                            .depth = deepest_input(self, folded) + 1,
                            .next = self->folds};
    self->folds = fold;
    identity known = identity_of_operator(self, folded->op);
    for (int32_t i = 0; i < folded->output_count; i++) {
        plan_tensor *output = tensor_at(self, folded->outputs[i]);
        if (ferry_tensor_elements(&output->tensor) == 0)
            continue;
        values[i] = (deferred_value){fold, i};
        tensor_make_constant(output, &unknown_values, true, true);
        output->deferred = &values[i];
        FERRY_TRY(set_identity(self, output, identity_of_output(known, i)));
    }
    return FERRY_OK;
}

static bool is_slight(const ferry_operands *operands) {
    size_t bytes = 0;
    for (int32_t i = 0; i < operands->op->input_count; i++)
        bytes += operands->inputs[i] ? ferry_tensor_bytes(operands->inputs[i]) : 0;
    for (int32_t i = 0; i < operands->op->output_count; i++)
        bytes += ferry_tensor_bytes(operands->outputs[i]);
    return bytes <= LARGEST_EAGER_BYTES;
}

ferry_status fold_operator(compilation *self, const node *folded, plain_operator *plain,
                           bool stable) {
    uint32_t traits = operator_find(folded->op->type)->traits;
    if (traits & OPERATOR_RESHAPES)
        return fold_reshape(self, folded, stable);
    for (int32_t i = 0; i < folded->output_count; i++)
        self->folded_bytes += ferry_tensor_bytes(plain->operands.outputs[i]);
    if (stable && !is_slight(&plain->operands))
        return defer(self, folded, plain);
    if (!(traits & OPERATOR_SHAPE_ONLY))
        FERRY_TRY(keep_inputs(self, folded, UINT32_MAX, false));
    FERRY_TRY(run(self, folded, plain, &self->scratch));
    for (int32_t i = 0; i < folded->output_count; i++)
        tensor_make_constant(tensor_at(self, folded->outputs[i]), plain->output_data[i], stable,
                             true);
    return FERRY_OK;
}
