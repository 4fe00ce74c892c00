/* Which weights the `trainable` setting means. */
#include "base/text.h"
#include "graph/elements.h"
#include "graph/operator_table.h"
#include "graph/recurrent.h"
#include "trainable/preparation.h"
#include "trainable/values.h"

#include <fnmatch.h>
#include <string.h>

enum { LISTED_NAMES = 6 };

static bool can_train_bias(const preparation *p, const ferry_operator *op) {
    return (ferry_operator_input(op, bias_position(op)) == FERRY_NO_TENSOR && !p->adds_no_biases) ||
           input_source(p, op, bias_position(op)) != FERRY_NO_TENSOR;
}

static void pick_layer(preparation *p, int32_t index) {
    const ferry_operator *op = p->graph->operators[index];
    p->tensors[input_source(p, op, 1)].is_picked = true;
    p->operators[index].trains_bias = can_train_bias(p, op);
    for (int32_t i = 0; i <= p->last_layer; i++)
        p->operators[i].trains_bias |= is_same_layer(p, i, index);
}

static bool is_bias_of_layer(const preparation *p, const ferry_operator *op, int32_t position) {
    return p->operators[op->index].is_layer && position == bias_position(op);
}

/* Picks one reading of a constant, and the readings that are `tie`d to it. */
static void pick_input(preparation *p, const ferry_operator *op, int32_t position, int32_t tie) {
    tensor_note *source = &p->tensors[input_source(p, op, position)];
    if (is_bias_of_layer(p, op, position))
        p->operators[op->index].trains_bias = true;
    else if (tie == TIED_TO_ALL ||
             (source->readers == 1 && p->tensors[op->inputs[position]].readers == 1))
        source->is_picked = true;
    else
        p->operators[op->index].inputs[position].is_picked = true;
}

static ferry_status require_layer(preparation *p) {
    return p->last_layer >= 0 ? FERRY_OK
                              : FAIL(p->error, FERRY_BAD_ARGUMENT,
                                     "the model has no convolution or fully connected operator "
                                     "with a constant filter to train");
}

/* ---- Recurrent operators, loops and branches ---- */

bool is_cell_weight(const preparation *p, const ferry_operator *op, int32_t position) {
    int32_t source = input_source(p, op, position);
    return is_recurrent(op->type) && position > 0 && source != FERRY_NO_TENSOR &&
           p->graph->tensors[source]->shape.rank <= 2 &&
           !(op->type == FERRY_OP_GRU && position == GRU_STATE);
}

static ferry_status pick_all(preparation *p);

/* Gates whose equal biases were merged get one each, when the operator is rewritten. */
static ferry_status pick_inside(preparation *p, const ferry_operator *op) {
    for (int32_t k = 0; p->operators[op->index].can_unroll && k < op->input_count; k++) {
        if (!is_cell_weight(p, op, k))
            continue;
        tensor_note *source = &p->tensors[input_source(p, op, k)];
        source->is_picked |= count_distinct(p->graph->tensors[input_source(p, op, k)]) > 1 ||
                             (source->readers == 1 && p->tensors[op->inputs[k]].readers == 1);
        p->operators[op->index].trains_inside = true;
    }
    for (int32_t k = 0; k < operator_body_count(op); k++) {
        preparation *body = body_of(p, op, k);
        if (body && !has_picked(body))
            FERRY_TRY(pick_all(body));
    }
    return FERRY_OK;
}

/* A cell adds the products of its input and of its state, and the two have one bias. */
static void share_biases(preparation *p, const ferry_operator *sum) {
    int32_t without = -1;
    for (int32_t k = 0; sum->type == FERRY_OP_ADD && sum->input_count == 2 && k < 2; k++) {
        const tensor_note *term = &p->tensors[sum->inputs[k]];
        if (term->producer < 0 || term->readers > 1 || !p->operators[term->producer].trains_bias)
            return;
        const ferry_operator *layer = p->graph->operators[term->producer];
        if (layer->params.activation != FERRY_ACTIVATION_NONE)
            return;
        int32_t bias = input_source(p, layer, bias_position(layer));
        if (bias == FERRY_NO_TENSOR || is_filled_with(p->graph->tensors[bias], 0))
            without = term->producer;
    }
    if (without >= 0)
        p->operators[without].trains_bias = false;
}

/* ---- all ---- */

static bool is_float_layer(const preparation *p, int32_t index) {
    return p->operators[index].is_layer &&
           p->graph->tensors[p->graph->operators[index]->outputs[0]]->type == FERRY_FLOAT32;
}

/* "all" leaves a quantised backbone alone, unless the model has nothing else. */
static bool spares_quantized(const preparation *p) {
    for (int32_t i = 0; i <= p->last_layer; i++)
        if (is_float_layer(p, i))
            return true;
    return false;
}

/* A layer stays frozen only behind what no backend can train. Behind an operator that merely has no
 * backward kernel here, it is picked, and the backends take it or refuse it by name. */
static ferry_status note_barriers(preparation *p, int32_t **of_layers) {
    bool spares = spares_quantized(p);
    *of_layers = find_barriers(p, 0);
    const int32_t *of_others = find_barriers(p, BARRIER_NO_DERIVATIVE | BARRIER_POSSIBLE |
                                                    (spares ? BARRIER_QUANTIZED : 0));
    if (!*of_layers || !of_others)
        return FERRY_NO_MEMORY;
    for (int32_t i = 0; i < p->graph->operator_count; i++) {
        const ferry_operator *op = p->graph->operators[i];
        if (p->operators[i].is_layer && spares && !is_float_layer(p, i))
            (*of_layers)[i] = i;
        bool has_filters = p->operators[i].is_layer || p->operators[i].can_unroll;
        int32_t barrier = has_filters ? (*of_layers)[i] : of_others[i];
        for (int32_t k = 0; k < NOTED_INPUTS; k++) {
            int32_t source = input_source(p, op, k);
            p->operators[i].inputs[k].barrier = barrier;
            if (source != FERRY_NO_TENSOR && barrier >= 0 && op->type != FERRY_OP_DEQUANTIZE &&
                op->type != FERRY_OP_DENSIFY)
                p->tensors[source].barrier = barrier;
        }
    }
    return FERRY_OK;
}

static void pick_learned_inputs(preparation *p, const ferry_operator *op) {
    for (int32_t k = 0; k < NOTED_INPUTS; k++) {
        input_note *use = &p->operators[op->index].inputs[k];
        if (use->role <= ROLE_UNKNOWN || is_bias_of_layer(p, op, k))
            continue;
        if (use->tie == TIED_TO_ALL && use->barrier == NO_BARRIER)
            use->barrier = p->tensors[input_source(p, op, k)].barrier;
        if (use->barrier == NO_BARRIER)
            pick_input(p, op, k, use->tie);
    }
}

static ferry_status pick_all(preparation *p) {
    int32_t *barriers = NULL;
    FERRY_TRY(find_roles(p));
    FERRY_TRY(note_barriers(p, &barriers));
    for (int32_t i = 0; i < p->graph->operator_count; i++)
        pick_learned_inputs(p, p->graph->operators[i]);
    for (int32_t i = 0; i <= p->last_layer; i++) {
        operator_note *note = &p->operators[i];
        bool has_other_bias = note->unfused_bias && note->unfused_bias->barrier == NO_BARRIER;
        if (note->is_layer && barriers[i] == NO_BARRIER && !has_other_bias)
            note->trains_bias = can_train_bias(p, p->graph->operators[i]);
    }
    for (int32_t i = 0; i < p->graph->operator_count; i++) {
        if (p->passed)
            share_biases(p, p->graph->operators[i]);
        if (barriers[i] == NO_BARRIER)
            FERRY_TRY(pick_inside(p, p->graph->operators[i]));
    }
    return FERRY_OK;
}

static ferry_status pick_all_layers(preparation *p) {
    bool spares = spares_quantized(p);
    for (int32_t i = 0; i <= p->last_layer; i++)
        if (spares ? is_float_layer(p, i) : p->operators[i].is_layer)
            pick_layer(p, i);
    return require_layer(p);
}

/* ---- last:N and operators:I,J ---- */

static ferry_status pick_last(preparation *p, span number) {
    int32_t count = 0;
    if (!span_to_integer(number, &count) || count < 1)
        return FAIL(p->error, FERRY_BAD_ARGUMENT,
                    "trainable: last:N needs a whole number from 1, not \"%.*s\"",
                    SPAN_ARGUMENTS(number));
    for (int32_t i = p->last_layer; i >= 0 && count > 0; i--)
        if (p->operators[i].is_layer) {
            pick_layer(p, i);
            count--;
        }
    return require_layer(p);
}

/* Takes the next term off `rest` if it is a number. */
static bool next_number(span *rest, span *item) {
    span after = *rest;
    if (!span_next(&after, ",", item) || !span_to_integer(*item, &(int32_t){0}))
        return false;
    *rest = after;
    return true;
}

static ferry_status pick_operators(preparation *p, span item, span *rest) {
    bool picked = false;
    do {
        int32_t index = 0;
        if (!span_to_integer(item, &index) || index < 0 || index >= p->graph->operator_count)
            return FAIL(p->error, FERRY_BAD_ARGUMENT,
                        "trainable: \"%.*s\" is not the index of one of the %d operators",
                        SPAN_ARGUMENTS(item), p->graph->operator_count);
        if (p->operators[index].is_layer) {
            pick_layer(p, index);
            picked = true;
        } else if (p->operators[index].can_unroll && !p->adapters.base &&
                   !moves_blocks(p->graph->operators[index]->type)) {
            FERRY_TRY(pick_inside(p, p->graph->operators[index]));
            picked = true;
        }
    } while (next_number(rest, &item));
    return picked ? FERRY_OK
                  : FAIL(p->error, FERRY_BAD_ARGUMENT,
                         "trainable: none of the listed operators has weights");
}

/* ---- Patterns ---- */

static bool name_matches(const char *pattern, const char *name, bool as_part) {
    return as_part ? strstr(name, pattern) != NULL
                   : strcmp(pattern, name) == 0 || fnmatch(pattern, name, 0) == 0;
}

/* The constant that an input could train; or FERRY_NO_TENSOR. */
static int32_t trainable_source(const preparation *p, const ferry_operator *op, int32_t position) {
    int32_t source = input_source(p, op, position);
    const operator_info *info = operator_find(op->type);
    if (source == FERRY_NO_TENSOR || !info ||
        (position < 32 && (info->value_inputs >> position & 1U)) ||
        op->type == FERRY_OP_DEQUANTIZE || op->type == FERRY_OP_DENSIFY)
        return FERRY_NO_TENSOR;
    bool is_real =
        tensor_kind(p->graph->tensors[op->inputs[position]]) & (KIND_FLOAT | KIND_QUANTIZED);
    return is_real || (p->operators[op->index].is_layer &&
                       (position == 1 || position == bias_position(op)))
               ? source
               : FERRY_NO_TENSOR;
}

typedef struct search {
    const char *pattern;
    bool as_part;
    bool takes_scalars; /* also a scalar that a converter has repeated into an array */
} search;

/* Whether a constant may be picked without being called by its whole name. */
static bool may_be_weight(const ferry_tensor *constant, constant_role role, search how) {
    if (role != ROLE_NONE)
        return role != ROLE_FIXED;
    return !is_mask(constant, true) && !is_mask(constant, false) &&
           (how.takes_scalars || count_distinct(constant) > 1);
}

static bool pick_match(preparation *p, const ferry_operator *op, int32_t position, search how) {
    int32_t source = trainable_source(p, op, position);
    if (source == FERRY_NO_TENSOR)
        return false;
    const ferry_tensor *constant = p->graph->tensors[source];
    const char *read_name = p->graph->tensors[op->inputs[position]]->name;
    if (!name_matches(how.pattern, constant->name, how.as_part) &&
        !name_matches(how.pattern, read_name, how.as_part))
        return false;
    bool is_named = strcmp(how.pattern, constant->name) == 0 || strcmp(how.pattern, read_name) == 0;
    input_note use = position < NOTED_INPUTS ? p->operators[op->index].inputs[position]
                                             : (input_note){.tie = TIED_TO_ALL};
    if (is_named || p->as_version_1)
        use.tie = TIED_TO_ALL;
    else if (!may_be_weight(constant, use.role, how))
        return false;
    pick_input(p, op, position, use.tie);
    return true;
}

static bool pick_matches(preparation *p, search how) {
    bool matched = false;
    for (int32_t i = 0; i < p->graph->operator_count; i++) {
        const ferry_operator *op = p->graph->operators[i];
        for (int32_t position = 0; position < op->input_count; position++)
            matched |= pick_match(p, op, position, how);
        for (int32_t k = 0; k < operator_body_count(op); k++) {
            preparation *body = body_of(p, op, k);
            matched |= body && find_roles(body) == FERRY_OK && pick_matches(body, how);
        }
    }
    return matched;
}

static ferry_status refuse_pattern(preparation *p, const char *pattern) {
    error_write(p->error, FERRY_BAD_ARGUMENT,
                "trainable: \"%.200s\" is not all or last:N, and matches the name of no weight",
                pattern);
    int32_t listed = 0;
    for (int32_t i = p->last_layer; i >= 0 && listed < LISTED_NAMES; i--)
        if (p->operators[i].is_layer)
            error_append(p->error, "%s\"%.200s\"",
                         listed++ ? ", " : "; the filters, from the last, are ",
                         p->graph->tensors[input_source(p, p->graph->operators[i], 1)]->name);
    return FERRY_BAD_ARGUMENT;
}

/* A pattern takes scalars only where it can mean nothing else. */
static ferry_status pick_pattern(preparation *p, span term) {
    const char *pattern = pool_text(&p->builder->model->memory, term.start, term.length);
    if (!pattern)
        return FAIL_NO_MEMORY(p->error);
    if (p->adapters.base)
        return pick_sites_by_name(p, pattern);
    FERRY_TRY(find_roles(p));
    for (uint32_t attempt = 0; attempt < 4; attempt++)
        if (pick_matches(p, (search){pattern, attempt & 2U, attempt & 1U}))
            return FERRY_OK;
    return refuse_pattern(p, pattern);
}

static ferry_status pick_term(preparation *p, span term, span *rest) {
    span keyword = {""}, number = {""};
    span_split(term, ":", &keyword, &number);
    if (span_is(term, "all") && p->adapters.base)
        return pick_all_sites(p);
    if (span_is(term, "all"))
        return p->as_version_1 ? pick_all_layers(p) : pick_all(p);
    if (span_is(keyword, "last"))
        return pick_last(p, number);
    return span_is(keyword, "operators") ? pick_operators(p, number, rest) : pick_pattern(p, term);
}

bool has_picked(const preparation *p) {
    bool picked = false;
    for (int32_t id = 0; id < p->graph->tensor_count; id++)
        picked |= p->tensors[id].is_picked;
    for (int32_t i = 0; i < p->graph->operator_count; i++)
        for (int32_t k = 0; k < NOTED_INPUTS; k++)
            picked |= p->operators[i].trains_bias || p->operators[i].trains_inside ||
                      p->operators[i].inputs[k].is_picked;
    return picked;
}

ferry_status pick_weights(preparation *p, const char *trainable, bool with_last_layer) {
    span rest = span_of(trainable);
    if (rest.length == 0 && (!with_last_layer || p->as_version_1 || p->adapters.base))
        rest = span_of("all");
    bool has_terms = rest.length == 0, has_all = false;
    if (with_last_layer) {
        FERRY_TRY(require_layer(p));
        pick_layer(p, p->last_layer);
    }
    for (span term; span_next(&rest, ",", &term); has_terms = true) {
        has_all |= span_is(term, "all");
        FERRY_TRY(pick_term(p, term, &rest));
    }
    if (!has_terms)
        return refuse_pattern(p, ",");
    note_picked_bodies(p);
    if (has_all && !p->as_version_1)
        FERRY_TRY(describe_frozen(p));
    if (has_picked(p) || (p->adapters.base && !p->frozen))
        return FERRY_OK;
    if (p->frozen)
        return FAIL(p->error, FERRY_UNSUPPORTED, "nothing can be trained: %s", p->frozen);
    FERRY_TRY(require_layer(p));
    return FAIL(p->error, FERRY_BAD_ARGUMENT, "no weight of the model affects an output");
}
