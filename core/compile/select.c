/* Chooses what a request needs of the stage: it adds the losses, and leaves out dead operators. */
#include "compile/logits.h"
#include "graph/losses.h"

static bool is_set(const bool *flags, int32_t id) {
    return id >= 0 && flags[id];
}

static bool any_input_set(const bool *flags, const node *reader) {
    for (int32_t i = 0; i < reader->input_count; i++)
        if (is_set(flags, reader->inputs[i]))
            return true;
    return false;
}

static ferry_status add_feature(compilation *self, int32_t id, const bool *varies, bool *listed) {
    if (id < 0 || varies[id] || listed[id])
        return FERRY_OK;
    tensor_storage storage = tensor_at(self, id)->storage;
    listed[id] = true;
    if (storage == STORAGE_CONSTANT || storage == STORAGE_VARIABLE)
        return FERRY_OK;
    return LIST_PUSH(&self->plan->memory, self->plan->features, id) ? FERRY_OK
                                                                    : FAIL_NO_MEMORY(self->error);
}

/* Features are the tensors that no weight affects, but that meet one that is affected, a
 * loss or the app. */
static ferry_status find_features(compilation *self, const int32_t *producers) {
    plan *made = self->plan;
    bool *varies = POOL_NEW(&self->scratch, bool, 2 * (size_t)made->tensors.count);
    if (!varies)
        return FAIL_NO_MEMORY(self->error);
    bool *listed = varies + made->tensors.count;
    for (int32_t id = 0; id < made->tensors.count; id++)
        varies[id] = tensor_at(self, id)->weight;
    for (const node *at = made->operators; at < made->operators + made->end - made->first; at++) {
        /* Random numbers are drawn again at each step, and so is what follows from them. */
        if (!at->runs || !(at->state || any_input_set(varies, at)))
            continue;
        for (int32_t i = 0; i < at->input_count; i++)
            FERRY_TRY(add_feature(self, at->inputs[i], varies, listed));
        for (int32_t i = 0; i < at->output_count; i++)
            varies[at->outputs[i]] = true;
    }
    for (int32_t i = 0; i < made->graph->output_count; i++) {
        const node *scored = find_scored_operator(self, producers, i);
        FERRY_TRY(add_feature(self, made->outputs[i], varies, listed));
        if (scored)
            FERRY_TRY(add_feature(self, scored->inputs[0], varies, listed));
    }
    return FERRY_OK;
}

static ferry_status add_slot_tensor(compilation *self, ferry_tensor like, int32_t slot,
                                    tensor_storage storage, int32_t *id) {
    FERRY_TRY(plan_add_tensor(self->plan, &like, self->builtin, FERRY_NO_TENSOR, id, self->error));
    plan_tensor *made = tensor_at(self, *id);
    made->slot = slot;
    made->storage = storage;
    made->escapes = storage == STORAGE_ARENA;
    return FERRY_OK;
}

static ferry_status make_loss(compilation *self, const int32_t *producers, int32_t index,
                              node **result) {
    plan *made = self->plan;
    int32_t output = made->outputs[index];
    node *loss = node_create(made, FERRY_NODE_LOSS, NULL);
    int32_t *ids = POOL_NEW(&made->memory, int32_t, 4);
    ferry_loss_node *details = POOL_NEW(&made->memory, ferry_loss_node, 1);
    if (!loss || !ids || !details)
        return FAIL_NO_MEMORY(self->error);
    const ferry_output_loss *chosen = &self->program->losses[index];
    ferry_loss type = chosen->loss;
    const node *scored = find_scored_operator(self, producers, index);
    ids[0] = scored ? scored->inputs[0] : output;
    const ferry_tensor *prediction = &tensor_at(self, ids[0])->tensor;
    if (prediction->type != FERRY_FLOAT32 || ferry_tensor_elements(prediction) == 0)
        return FAIL(self->error, FERRY_UNSUPPORTED,
                    "output %d (\"%.200s\") is %s %s, but a loss needs float32 values", index,
                    prediction->name, ferry_type_name(prediction->type),
                    shape_text(&prediction->shape).text);
    if (loss_kind(type) == FERRY_FOR_CLASSES &&
        last_length(&prediction->shape) != last_dimension(self, ids[0]))
        return FAIL(self->error, FERRY_UNSUPPORTED,
                    "in a batch, output %d does not have its classes along the last axis", index);
    ferry_shape terms = prediction->shape;
    if (loss_kind(type) == FERRY_FOR_CLASSES) {
        int32_t classes = last_dimension(self, ids[0]);
        if (chosen->class_count && chosen->class_count != classes)
            return FAIL(self->error, FERRY_BAD_ARGUMENT,
                        "output %d has %d classes, but there are %d class weights", index, classes,
                        chosen->class_count);
        terms = (ferry_shape){1, {(int32_t)(ferry_tensor_elements(prediction) / (size_t)classes)}};
    }
    ferry_tensor like = {.size = sizeof like, .name = "target", .shape = prediction->shape};
    if (made->request.targets[index] == TARGET_CLASSES) {
        like.type = FERRY_INT32;
        like.shape = terms;
    }
    FERRY_TRY(add_slot_tensor(self, like, target_slot(made->graph, index), STORAGE_GIVEN, &ids[1]));
    bool weighs = weighs_rows(self->program, made->request, index);
    like = (ferry_tensor){.size = sizeof like, .name = "row weights", .shape = terms};
    ids[2] = FERRY_NO_TENSOR;
    if (weighs)
        FERRY_TRY(add_slot_tensor(self, like, row_weights_slot(made->graph, index), STORAGE_GIVEN,
                                  &ids[2]));
    like = (ferry_tensor){.size = sizeof like, .name = "loss"};
    FERRY_TRY(add_slot_tensor(self, like, loss_slot(made->graph, index), STORAGE_ARENA, &ids[3]));
    *details = (ferry_loss_node){.size = sizeof *details,
                                 .type = type,
                                 .prediction = ids[0],
                                 .target = ids[1],
                                 .row_weights = ids[2],
                                 .value = ids[3],
                                 .weight = chosen->weight,
                                 .huber_delta = chosen->huber_delta,
                                 .label_smoothing = chosen->label_smoothing,
                                 .derivative = FERRY_NO_TENSOR,
                                 .logit_scale = loss_kind(type) == FERRY_FOR_CLASSES && scored
                                                    ? scored->op->params.beta
                                                    : 1};
    loss->abi.loss = loss->loss = details;
    loss->inputs = ids;
    loss->input_count = 2 + weighs;
    loss->outputs = ids + 3;
    loss->output_count = 1;
    *result = loss;
    return FERRY_OK;
}

static int32_t *find_producers(compilation *self) {
    const plan *made = self->plan;
    int32_t *producers = tensor_table(self);
    for (int32_t index = 0; producers && index < made->end - made->first; index++) {
        const node *at = &made->operators[index];
        for (int32_t i = 0; at->runs && i < at->output_count; i++)
            producers[at->outputs[i]] = index;
    }
    return producers;
}

/* Training and scoring deliver no outputs, and computing features delivers nothing else. */
static void choose_results(compilation *self) {
    plan *made = self->plan;
    plan_mode mode = made->request.mode;
    if (!made->tail && !delivers(made->request))
        for (int32_t i = 0; i < made->graph->output_count; i++)
            tensor_at(self, made->outputs[i])->escapes = false;
    for (int32_t i = 0; i < made->features.count; i++) {
        plan_tensor *feature = tensor_at(self, made->features.items[i]);
        feature->escapes |= mode == MODE_FEATURES;
        if (made->request.from_features)
            feature->storage = STORAGE_GIVEN;
    }
}

static bool has_effect(const compilation *self, const node *at, const bool *needed) {
    for (int32_t i = 0; i < at->output_count; i++) {
        const plan_tensor *output = tensor_at(self, at->outputs[i]);
        if (output->storage == STORAGE_ARENA && (output->escapes || needed[at->outputs[i]]))
            return true;
    }
    for (int32_t i = 0; self->plan->request.mode == MODE_RUN && i < at->input_count; i++)
        if (at->inputs[i] >= 0 && tensor_at(self, at->inputs[i])->tensor.is_variable)
            return true;
    return at->output_count == 0;
}

static ferry_status drop_dead_operators(compilation *self, node *const *losses) {
    plan *made = self->plan;
    bool *needed = POOL_NEW(&self->scratch, bool, made->tensors.count);
    if (!needed)
        return FAIL_NO_MEMORY(self->error);
    for (int32_t i = 0; i < made->graph->output_count; i++)
        if (losses[i])
            needed[losses[i]->inputs[0]] = true;
    for (int32_t index = made->end - made->first; index-- > 0;) {
        node *at = &made->operators[index];
        if (at->runs && !has_effect(self, at, needed)) {
            at->runs = false;
            at->reason =
                has_loss(made->request) ? "the loss does not need it" : "no output needs it";
        }
        for (int32_t i = 0; at->runs && i < at->input_count; i++)
            if (at->inputs[i] >= 0)
                needed[at->inputs[i]] = true;
    }
    return FERRY_OK;
}

ferry_status select_nodes(compilation *self) {
    plan *made = self->plan;
    node **losses = POOL_NEW(&self->scratch, node *, made->graph->output_count);
    bool only_runs = made->request.mode == MODE_RUN;
    const int32_t *producers = only_runs ? NULL : find_producers(self);
    if (!losses || (!only_runs && !producers))
        return FAIL_NO_MEMORY(self->error);
    if (!only_runs && !made->tail && !self->previous)
        FERRY_TRY(find_features(self, producers));
    choose_results(self);
    if (has_loss(made->request) && !made->tail)
        FERRY_TRY(check_losses_fit(self, producers));
    for (int32_t i = 0; has_loss(made->request) && !made->tail && i < made->graph->output_count;
         i++)
        if (made->request.targets[i] != TARGET_NONE)
            FERRY_TRY(make_loss(self, producers, i, &losses[i]));
    FERRY_TRY(drop_dead_operators(self, losses));
    for (node *at = made->operators; at < made->operators + made->end - made->first; at++)
        if (at->runs && !LIST_PUSH(&made->memory, made->nodes, at))
            return FAIL_NO_MEMORY(self->error);
    for (int32_t i = 0; i < made->graph->output_count; i++)
        if (losses[i] && !LIST_PUSH(&made->memory, made->nodes, losses[i]))
            return FAIL_NO_MEMORY(self->error);
    return FERRY_OK;
}
