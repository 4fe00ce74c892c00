/* The walk over a decoder's operators, and the ports of the model that comes of it. */
#include "decoder/widening.h"

#include "compile/batch.h"
#include "compile/rewrite/composite.h"

#include <string.h>

static int32_t add_view(widening *self, ferry_operator_type type, int32_t id, ferry_shape shape) {
    const ferry_tensor *source = ferry_builder_get(self->builder, id);
    if (!source || ferry_shape_equal(&source->shape, &shape))
        return id;
    int32_t dims = ferry_builder_integers(self->builder, shape.dims, shape.rank);
    return ferry_builder_apply(self->builder, type, FERRY_LIST(id, dims), NULL);
}

static bool has_shape(const widening *self, int32_t id, const ferry_shape *shape) {
    const ferry_tensor *tensor = ferry_builder_get(self->builder, id);
    return tensor && ferry_shape_equal(&tensor->shape, shape);
}

/* Every operator costs time to plan, so it reshapes no reshape, and makes none twice in a row. */
int32_t add_reshaped(widening *self, int32_t id, ferry_shape shape) {
    if (has_shape(self, id, &shape) || id < 0 || id >= self->graph->tensor_count)
        return add_view(self, FERRY_OP_RESHAPE, id, shape);
    flow *base = &self->flows[self->flows[id].base];
    if (!has_shape(self, base->view, &shape))
        base->view = add_view(self, FERRY_OP_RESHAPE, self->flows[id].base, shape);
    return base->view;
}

ferry_status add_restated(widening *self, const ferry_operator *op, const int32_t *inputs) {
    ferry_operator copy = *op;
    copy.inputs = inputs;
    for (int32_t i = 0; i < op->output_count; i++)
        builder_change_tensor(self->builder, op->outputs[i]);
    FERRY_TRY(self->error->status);
    plain_operator *plain = plain_operator_create(
        &self->scratch, &copy, NULL, (ferry_tensor *const *)self->builder->graph->tensors.items);
    if (!plain)
        return FAIL_NO_MEMORY(self->error);
    FERRY_TRY(operator_infer(&plain->operands, &copy.geometry, self->error));
    ferry_builder_operator(self->builder, &copy);
    return self->error->status;
}

/* NULL without memory. */
static batch_operand *list_operands(widening *self, const int32_t *ids, int32_t count) {
    batch_operand *operands = POOL_NEW(&self->scratch, batch_operand, count);
    for (int32_t i = 0; operands && i < count; i++)
        if (ids[i] >= 0)
            operands[i] = (batch_operand){
                ferry_builder_get(self->builder, ids[i]),
                self->flows[ids[i]].kind == FLOW_TOKEN ? narrow_shape(self, ids[i]) : NULL};
    return operands;
}

static ferry_status widen_by_rule(widening *self, const ferry_operator *narrow) {
    ferry_operator op = *narrow;
    for (int32_t i = 0; i < op.output_count; i++)
        self->flows[op.outputs[i]].kind = FLOW_TOKEN;
    batching rule = {&op,
                     list_operands(self, op.inputs, op.input_count),
                     list_operands(self, op.outputs, op.output_count),
                     self->settings.tokens,
                     1,
                     &self->scratch,
                     self->error};
    int32_t *inputs = POOL_NEW(&self->scratch, int32_t, op.input_count);
    if (!rule.inputs || !rule.outputs || !inputs)
        return FAIL_NO_MEMORY(self->error);
    FERRY_TRY(batch_apply_rule(&rule));
    for (int32_t i = 0; i < op.input_count; i++) {
        const batch_operand *input = &rule.inputs[i];
        inputs[i] = op.inputs[i];
        if (input->values)
            inputs[i] =
                ferry_builder_constant(self->builder, "", FERRY_INT32, input->view, input->values);
        else if (input->view.rank > 0)
            inputs[i] = input->file_shape
                            ? add_reshaped(self, inputs[i], input->view)
                            : add_view(self, FERRY_OP_BROADCAST_TO, inputs[i], input->view);
    }
    if (op.type == FERRY_OP_RESHAPE)
        self->flows[op.outputs[0]].base = inputs[0] = self->flows[op.inputs[0]].base;
    ferry_status status = add_restated(self, &op, inputs);
    if (status == FERRY_BAD_MODEL)
        return batch_unproven(&rule);
    return status == FERRY_OK ? batch_check_results(&rule) : status;
}

static ferry_status check_plain(widening *self, const ferry_operator *op) {
    const operator_info *info = operator_find(op->type);
    if (!info || !info->shape_rule)
        return UNPROVEN(self, "what it does with several tokens is unknown");
    for (int32_t i = 0; i < op->input_count; i++) {
        const ferry_tensor *input = op->inputs[i] < 0 ? NULL : self->tensors[op->inputs[i]];
        if (input && input->is_variable)
            return UNPROVEN(self, "it carries a state from one token to the next");
        if (input && !input->data && i < 32 && info->value_inputs >> i & 1U)
            return UNPROVEN(self, "its output shape is computed");
    }
    return FERRY_OK;
}

static ferry_status widen_operator(widening *self, const ferry_operator *source) {
    FERRY_TRY(check_plain(self, source));
    ferry_operator *op = pool_copy(&self->scratch, source, sizeof *source);
    plain_operator *plain =
        op ? plain_operator_create(&self->scratch, op, NULL, self->tensors) : NULL;
    if (!plain)
        return FAIL_NO_MEMORY(self->error);
    FERRY_TRY(plain_operator_infer(plain, self->error));
    for (int32_t i = 0; i < op->output_count; i++)
        self->flows[op->outputs[i]].producer = plain;
    flow_kind kind = FLOW_FIXED;
    for (int32_t i = 0; i < op->input_count; i++)
        if (op->inputs[i] >= 0 && self->flows[op->inputs[i]].kind > kind)
            kind = self->flows[op->inputs[i]].kind;
    switch (kind) {
    case FLOW_FIXED:
        return add_restated(self, op, op->inputs);
    case FLOW_TOKEN:
        return widen_by_rule(self, op);
    case FLOW_SCORES:
        return widen_scores_reader(self, op);
    case FLOW_CACHE:
        return widen_cache_reader(self, op);
    default:
        return widen_update(self, op);
    }
}

/* The tokens take the place of the leading axes of length 1. */
static ferry_status widen_input(widening *self, int32_t id) {
    const ferry_shape *narrow = narrow_shape(self, id);
    ferry_shape shape = {2, {1, self->settings.tokens}};
    for (int32_t axis = 0; axis < narrow->rank; axis++) {
        if (shape.rank == FERRY_MAX_RANK)
            return UNPROVEN(self, "\"%.200s\" has too many axes", self->tensors[id]->name);
        if (shape.rank > 2 || narrow->dims[axis] != 1)
            shape.dims[shape.rank++] = narrow->dims[axis];
    }
    FERRY_TRY(shape_check(&shape, self->error));
    ferry_tensor *input = builder_change_tensor(self->builder, id);
    if (input)
        input->shape = shape;
    return self->error->status;
}

static ferry_status begin_tensors(widening *self) {
    const ferry_graph *graph = self->graph;
    ferry_tensor *copies = POOL_NEW(&self->scratch, ferry_tensor, graph->tensor_count);
    self->tensors = POOL_NEW(&self->scratch, ferry_tensor *, graph->tensor_count);
    self->flows = POOL_NEW(&self->scratch, flow, graph->tensor_count);
    if (!copies || !self->tensors || !self->flows)
        return FAIL_NO_MEMORY(self->error);
    for (int32_t id = 0; id < graph->tensor_count; id++) {
        copies[id] = *graph->tensors[id];
        self->tensors[id] = &copies[id];
        self->flows[id] = (flow){.base = id, .view = FERRY_NO_TENSOR, .made = FERRY_NO_TENSOR};
        self->builder->graph->tensors.items[id]->tensor.open_axes = 0;
    }
    for (int32_t i = 0; i < graph->input_count; i++)
        self->flows[graph->inputs[i]].kind = FLOW_TOKEN;
    for (int32_t i = 0; i < graph->operator_count; i++) {
        const ferry_operator *op = graph->operators[i];
        int32_t updated = ferry_operator_input(op, 0);
        if (op->type == FERRY_OP_DYNAMIC_UPDATE_SLICE && updated >= 0 &&
            self->flows[updated].kind == FLOW_TOKEN)
            self->flows[updated].kind = FLOW_OLD_CACHE;
    }
    for (int32_t i = 0; i < graph->input_count; i++)
        if (self->flows[graph->inputs[i]].kind == FLOW_TOKEN)
            FERRY_TRY(widen_input(self, graph->inputs[i]));
    return FERRY_OK;
}

/* An edit must not build on what the reader left half read. */
static ferry_status check_readable(widening *self, const ferry_graph *graph) {
    for (int32_t id = 0; id < graph->tensor_count; id++)
        if (tensor_refusal(graph->tensors[id]))
            return UNPROVEN(self, "%s", tensor_refusal(graph->tensors[id]));
    for (int32_t i = 0; i < graph->operator_count; i++) {
        const ferry_operator *op = graph->operators[i];
        if (operator_refusal(op))
            return UNPROVEN(self, "%s", operator_refusal(op));
        if (op->type == FERRY_OP_STABLEHLO_COMPOSITE)
            FERRY_TRY(check_readable(
                self, self->builder->model->parent->graphs[op->params.subgraphs[0]]));
    }
    return FERRY_OK;
}

/* Anything but caches and logits would be a state that the next token needs. */
static ferry_status add_outputs(widening *self, const ferry_signature *old, const char **names) {
    int32_t results = 0, count = 0;
    for (int32_t i = 0; i < self->graph->output_count; i++) {
        int32_t id = self->graph->outputs[i];
        flow_kind kind = self->flows[id].kind;
        bool is_cache =
            kind == FLOW_CACHE && producer_of(self, id)->type == FERRY_OP_DYNAMIC_UPDATE_SLICE;
        if (!is_cache && (kind != FLOW_TOKEN || ++results > 1))
            return UNPROVEN(
                self,
                "it has a state, such as a ring, that is not a cache with a row for each position");
        if (is_cache ? !self->settings.whole : self->settings.whole || self->settings.logits) {
            ferry_builder_output(self->builder, id);
            names[count++] = old->output_names[i];
        }
    }
    if (results == 0 || self->position < 0)
        return UNPROVEN(self, "it has no %s", results ? "cache" : "logits");
    return FERRY_OK;
}

/* Drops the operators that no output needs. Gives, by tensor, whether the others use it. */
static const bool *prune(widening *self) {
    graph_draft *graph = self->builder->graph;
    bool *needed = POOL_NEW(&self->scratch, bool, graph->tensors.count);
    if (!builder_had_memory(self->builder, needed))
        return NULL;
    for (int32_t i = 0; i < graph->outputs.count; i++)
        needed[graph->outputs.items[i]] = true;
    int32_t first = graph->operators.count;
    for (int32_t index = graph->operators.count; index-- > 0;) {
        const ferry_operator *op = &graph->operators.items[index]->op;
        bool is_live = false;
        for (int32_t i = 0; i < op->output_count; i++)
            is_live |= needed[op->outputs[i]];
        for (int32_t i = 0; is_live && i < op->input_count; i++)
            if (op->inputs[i] >= 0)
                needed[op->inputs[i]] = true;
        if (is_live)
            graph->operators.items[--first] = graph->operators.items[index];
    }
    graph->operators.items += first;
    graph->operators.count -= first;
    graph->operators.capacity -= first;
    return needed;
}

static ferry_status add_ports(widening *self, const ferry_signature *old) {
    ferry_builder *builder = self->builder;
    const char **inputs = BUILDER_NEW(builder, const char *, self->graph->input_count);
    const char **outputs = BUILDER_NEW(builder, const char *, self->graph->output_count);
    ferry_builder_signature(builder, old->key);
    FERRY_TRY(self->error->status);
    FERRY_TRY(add_outputs(self, old, outputs));
    const bool *needed = prune(self);
    for (int32_t i = 0; needed && i < self->graph->input_count; i++) {
        int32_t id = self->graph->inputs[i];
        if (needed[id]) {
            inputs[builder->graph->inputs.count] = old->input_names[i];
            BUILDER_PUSH(builder, builder->graph->inputs, id);
        }
    }
    builder->signatures.items[0]->input_names = inputs;
    builder->signatures.items[0]->output_names = outputs;
    return self->error->status;
}

static ferry_status find_window_mask(widening *self, const ferry_signature *old) {
    const char *name = self->settings.window_mask;
    for (int32_t i = 0; name && i < self->graph->input_count; i++)
        if (strcmp(old->input_names[i], name) == 0)
            self->window_mask = self->graph->inputs[i];
    if (name && (self->window_mask < 0 || self->settings.window < 1))
        return FAIL(self->error, FERRY_BAD_ARGUMENT, "it has no mask \"%.200s\" for a window of %d",
                    name, self->settings.window);
    return FERRY_OK;
}

static ferry_status widen(widening *self, const ferry_model *model, const ferry_signature *old) {
    const ferry_graph **graphs = NULL;
    FERRY_TRY(open_composites(model, old->subgraph, &self->scratch, &graphs, self->error));
    FERRY_TRY(check_readable(self, model->graphs[old->subgraph]));
    self->graph = graphs[old->subgraph];
    /* A constant is known by its subgraph's number too. */
    for (int32_t i = 0; i < old->subgraph; i++)
        ferry_builder_add_subgraph(self->builder, "");
    builder_copy_graph(self->builder, &(ferry_graph){.name = self->graph->name,
                                                     .tensor_count = self->graph->tensor_count,
                                                     .tensors = self->graph->tensors});
    FERRY_TRY(self->error->status);
    FERRY_TRY(find_window_mask(self, old));
    FERRY_TRY(begin_tensors(self));
    for (int32_t i = 0; i < self->graph->operator_count; i++) {
        const ferry_operator *op = self->graph->operators[i];
        ferry_status status = widen_operator(self, op);
        if (status != FERRY_OK) {
            error_name_operator(self->error, op, self->graph->tensors);
            return status;
        }
    }
    return add_ports(self, old);
}

ferry_status ferry_decoder_widen(const ferry_model *model, const ferry_widening *asked,
                                 ferry_model **result, ferry_error *error) {
    if (result)
        *result = NULL;
    if (!model || !asked || !result)
        return FAIL(error, FERRY_BAD_ARGUMENT, "the model, the widening or the result is NULL");
    widening self = {.position = FERRY_NO_TENSOR,
                     .mask = FERRY_NO_TENSOR,
                     .window_mask = FERRY_NO_TENSOR,
                     .scratch.allocator = model->memory.allocator};
    copy_sized(&self.settings, sizeof self.settings, asked);
    if (self.settings.tokens < 1)
        return FAIL(error, FERRY_BAD_ARGUMENT, "a decoder cannot take %d tokens",
                    self.settings.tokens);
    const char *key = self.settings.signature ? self.settings.signature : "decode";
    const ferry_signature *old = NULL;
    for (int32_t i = model->signature_count; i-- > 0;)
        old = strcmp(model->signatures[i]->key, key) == 0 ? model->signatures[i] : old;
    if (!old)
        return FAIL(error, FERRY_BAD_ARGUMENT, "the model has no signature \"%.200s\"", key);
    self.builder = builder_derive(model);
    if (!self.builder)
        return FAIL_NO_MEMORY(error);
    self.error = &self.builder->error;
    self.builder->model->stands_for_parent = self.settings.whole;
    if (widen(&self, model, old) != FERRY_OK)
        error_prefix(self.error, "\"%.200s\" cannot be widened to %d tokens: ", key,
                     self.settings.tokens);
    pool_release(&self.scratch);
    return ferry_builder_finish(self.builder, result, error);
}
