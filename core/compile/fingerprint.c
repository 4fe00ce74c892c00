/* A partition's fingerprint. Files carry it from one machine to another, so it takes in no address,
 * no size of a struct and no id: tensors are numbered in the order in which they are met. */
#include "compile/contents.h"
#include "compile/partition.h"

#include "graph/elements.h"
#include "plugin/options.h"

#include <string.h>

enum { LARGEST_MIXED_BYTES = 4 << 10 };

typedef struct walk {
    const partition *partition;
    compilation *compilation;
    digest so_far;
    int32_t *numbers; /* by id; shared by the partitions, each of which goes on from `first` */
    int32_t first;
    LIST(file_piece) large; /* values that are taken in at the end */
    bool lacked_memory;
} walk;

static void mix(walk *self, const void *data, size_t bytes) {
    self->so_far = digest_after(self->so_far, data, bytes, NULL);
}

#define MIX_NUMBERS(self, ...)                                                                     \
    mix(self, (const int32_t[]){__VA_ARGS__}, sizeof((const int32_t[]){__VA_ARGS__}))

static void mix_text(walk *self, const char *text) {
    mix(self, text, text ? strlen(text) : 0);
}

static void mix_shape(walk *self, const ferry_shape *shape) {
    mix(self, shape->dims, (size_t)shape->rank * sizeof *shape->dims);
}

static void mix_bytes(walk *self, const void *data, size_t bytes) {
    if (bytes <= LARGEST_MIXED_BYTES)
        mix(self, data, bytes);
    else if (!LIST_PUSH(&self->compilation->scratch, self->large, (file_piece){data, bytes}))
        self->lacked_memory = true;
}

static void mix_values(walk *self, const ferry_tensor *tensor) {
    const ferry_string *strings = tensor->data;
    if (tensor->type != FERRY_STRING)
        mix_bytes(self, tensor->data, ferry_tensor_bytes(tensor));
    for (size_t i = 0; tensor->type == FERRY_STRING && i < ferry_tensor_elements(tensor); i++)
        mix(self, strings[i].data, strings[i].bytes);
}

static void mix_form(walk *self, const ferry_tensor *tensor) {
    const ferry_quantization *q = &tensor->quantization;
    MIX_NUMBERS(self, tensor->type, tensor->layout, tensor->is_variable, tensor->data != NULL,
                tensor->blocks != NULL, q->count > 1 ? q->axis : 0);
    mix_shape(self, &tensor->shape);
    mix(self, q->scales, (size_t)q->count * sizeof *q->scales);
    mix(self, q->zero_points, (size_t)q->count * sizeof *q->zero_points);
    if (!tensor->blocks)
        return;
    const ferry_tensor parts[] = {blocks_scales(tensor), blocks_zero_points(tensor)};
    mix_shape(self, &tensor->blocks->shape);
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        MIX_NUMBERS(self, parts[i].data ? (int32_t)parts[i].type : -1);
        if (parts[i].data)
            mix_values(self, &parts[i]);
    }
}

/* Without the zeros at the end, so that members which are added later change nothing. */
static void mix_params(walk *self, const ferry_params *params) {
    const char *start = (const char *)&params->activation, *end = (const char *)(params + 1);
    while (end > start && !end[-1])
        end--;
    mix(self, start, (size_t)(end - start));
}

static void mix_fold(walk *self, const ferry_operator *op);

// NOLINTBEGIN(misc-no-recursion): as deep as folds are deferred, which fold.c bounds
static void mix_tensor(walk *self, int32_t id) {
    if (id < 0 || self->numbers[id] >= self->first) {
        MIX_NUMBERS(self, id < 0 ? -1 : self->numbers[id] - self->first);
        return;
    }
    self->numbers[id] = self->compilation->numbered_count++;
    const plan_tensor *held = tensor_at(self->compilation, id);
    const ferry_operator *fold = deferred_operator(held);
    /* A folded constant is known by what it is made from, so that it need not be made. */
    MIX_NUMBERS(self, -2, fold ? deferred_position(held) : -1,
                held->tensor.data ? 0 : self->partition->usages[id].reader_count);
    mix_form(self, &held->tensor);
    if (fold)
        mix_fold(self, fold);
    else if (held->tensor.data)
        mix_values(self, &held->tensor);
}

static void mix_tensors(walk *self, const int32_t *ids, int32_t count) {
    MIX_NUMBERS(self, count);
    for (int32_t i = 0; i < count; i++)
        mix_tensor(self, ids[i]);
}

/* Without its outputs. */
static void mix_operator(walk *self, const ferry_operator *op) {
    MIX_NUMBERS(self, op->type);
    mix_params(self, &op->params);
    mix(self, &op->geometry, sizeof op->geometry);
    mix_text(self, op->custom_name);
    mix_bytes(self, op->custom_options, op->custom_option_bytes);
    mix_tensors(self, op->inputs, op->input_count);
    mix_tensors(self, op->intermediates, op->intermediate_count);
}

static void mix_fold(walk *self, const ferry_operator *op) {
    mix_operator(self, op);
    for (int32_t i = 0; i < op->output_count; i++)
        mix_form(self, &tensor_at(self->compilation, op->outputs[i])->tensor);
}
// NOLINTEND(misc-no-recursion)

static void mix_training(walk *self, const ferry_node *at) {
    const ferry_loss_node *loss = at->loss;
    const ferry_apply_node *apply = at->apply;
    if (at->backward && at->op) {
        mix_tensors(self, at->backward->output_derivatives, at->op->output_count);
        mix_tensors(self, at->backward->input_derivatives, at->op->input_count);
        mix(self, at->backward->accumulate, (size_t)at->op->input_count);
    }
    if (loss) {
        const int32_t ids[] = {loss->prediction, loss->target, loss->value, loss->derivative,
                               loss->row_weights};
        const float reals[] = {loss->logit_scale, loss->weight, loss->huber_delta,
                               loss->label_smoothing};
        MIX_NUMBERS(self, loss->type, loss->accumulate);
        mix_tensors(self, ids, COUNT_OF(ids));
        mix(self, reals, sizeof reals);
    }
    if (apply) {
        const int32_t ids[] = {apply->weight, apply->gradient, apply->slots[0], apply->slots[1]};
        MIX_NUMBERS(self, apply->optimizer);
        mix_tensors(self, ids, COUNT_OF(ids));
    }
}

static void mix_backend(walk *self, const backend *on) {
    mix_text(self, on->tables.name);
    mix_text(self, on->tables.version);
    mix_text(self,
             on->generator.target ? on->generator.target(on->context) : backend_description(on));
    self->so_far = options_digest(on, self->so_far);
}

ferry_status partition_fingerprint(partition *self) {
    compilation *c = self->compilation;
    if (self->has_fingerprint)
        return FERRY_OK;
    if (!c->numbers && !(c->numbers = tensor_table(c)))
        return FAIL_NO_MEMORY(c->error);
    walk all = {self, c, .numbers = c->numbers, .first = c->numbered_count};
    mix_backend(&all, self->backend);
    for (int32_t i = 0; i < self->abi.node_count; i++) {
        const ferry_node *at = &self->nodes[i]->abi;
        MIX_NUMBERS(&all, at->kind, (int32_t)at->differentiated);
        if (at->op) {
            mix_operator(&all, at->op);
            mix_tensors(&all, at->op->outputs, at->op->output_count);
        }
        mix_training(&all, at);
        mix_tensors(&all, at->reads, at->read_count);
        mix_tensors(&all, at->writes, at->write_count);
    }
    mix_tensors(&all, self->abi.outputs, self->abi.output_count);
    if (all.lacked_memory)
        return FAIL_NO_MEMORY(c->error);
    digest values;
    FERRY_TRY(contents_digest(c, all.large.items, all.large.count, &values));
    self->fingerprint = digest_after(all.so_far, &values, sizeof values, NULL);
    self->has_fingerprint = true;
    return FERRY_OK;
}
