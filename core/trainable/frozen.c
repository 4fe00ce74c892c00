/* Says which weights "all" could not take, and why. */
#include "graph/elements.h"
#include "graph/operator_table.h"
#include "trainable/preparation.h"

#include <string.h>

enum { LISTED_WEIGHTS = 3, LISTED_CAUSES = 3 };

static bool multiplies_by_weights(const ferry_graph *body) {
    for (int32_t i = 0; i < body->operator_count; i++) {
        const ferry_operator *op = body->operators[i];
        if (bias_position(op) || op->type == FERRY_OP_BATCH_MATMUL || is_recurrent(op->type) ||
            operator_is(op->type, OPERATOR_CONTROL))
            return true;
    }
    return false;
}

static bool has_inner_weights(const preparation *p, const ferry_operator *op) {
    const ferry_model *model = p->builder->model->parent;
    if (p->operators[op->index].trains_inside)
        return false;
    if (operator_is_call(op->type))
        return holds_weights(model, op);
    for (int32_t k = 0; operator_is(op->type, OPERATOR_CONTROL) && k < operator_body_count(op); k++)
        if (multiplies_by_weights(model->graphs[operator_body(op, k)]))
            return true;
    return is_recurrent(op->type);
}

/* Converters put a module's whole path in a name, so names differ at their ends. */
static void append_name(ferry_error *text, const char *name) {
    enum { SHOWN_BYTES = 60 };
    size_t length = strlen(name);
    const char *end = length > SHOWN_BYTES ? name + length - SHOWN_BYTES : name;
    while (end != name && (*end & 0xC0) == 0x80)
        end++;
    error_append(text, "\"%s%s\"", end == name ? "" : "*", end);
}

static void begin_clause(ferry_error *text) {
    error_append(text, "%s", text->message[0] ? "; " : "some weights stay frozen: ");
}

static void append_operator(const preparation *p, const ferry_operator *op, ferry_error *text) {
    bool is_custom = op->type == FERRY_OP_CUSTOM && op->custom_name;
    error_append(text, "operator %d (%.60s \"%.60s\")", op->index,
                 is_custom ? op->custom_name : ferry_operator_name(op->type),
                 op->output_count ? p->graph->tensors[op->outputs[0]]->name : "");
}

static void describe_inner_weights(const preparation *p, ferry_error *text) {
    int32_t count = 0;
    for (int32_t i = 0; i < p->graph->operator_count; i++) {
        if (p->adapters.base || !has_inner_weights(p, p->graph->operators[i]) || count++ > 0)
            continue;
        begin_clause(text);
        error_append(text, "the own weights of ");
        append_operator(p, p->graph->operators[i], text);
    }
    if (count > 1)
        error_append(text, " and of %d more", count - 1);
    if (count > 0)
        error_append(text,
                     ", since a recurrent operator, a loop, a branch or a composite trains only "
                     "if it computes in float, has a bound, holds no custom operator or state, "
                     "and is reached by a derivative");
}

static const char *const role_names[] = {[ROLE_UNKNOWN] = "constant",
                                         [ROLE_FILTER] = "filter",
                                         [ROLE_BIAS] = "bias",
                                         [ROLE_MATRIX] = "matrix",
                                         [ROLE_TABLE] = "embedding table",
                                         [ROLE_POSITIONS] = "embedding table",
                                         [ROLE_SCALE] = "norm's scale",
                                         [ROLE_SHIFT] = "norm's shift",
                                         [ROLE_SLOPE] = "PRELU's slopes"};

/* Quantised operators are all one cause, and so are the constants whose role is unknown. */
enum { CAUSE_QUANTIZED = -10, CAUSE_UNKNOWN };

/* Why the constant stays frozen: a barrier or one of the above; or else NO_BARRIER. */
static int32_t cause_of(const preparation *p, const ferry_operator *op, int32_t position) {
    const input_note *use = &p->operators[op->index].inputs[position];
    int32_t source = input_source(p, op, position);
    if (source == FERRY_NO_TENSOR || use->role < ROLE_UNKNOWN || use->is_picked ||
        p->tensors[source].is_picked || p->tensors[source].is_reported ||
        use->barrier == LEADS_NOWHERE)
        return NO_BARRIER;
    if (p->operators[op->index].trains_bias && position == bias_position(op))
        return NO_BARRIER;
    if (use->role == ROLE_UNKNOWN)
        return CAUSE_UNKNOWN;
    if (use->barrier == NO_BARRIER)
        return NO_BARRIER;
    const ferry_operator *barrier = p->graph->operators[use->barrier];
    bool is_integer =
        barrier->output_count && tensor_has_scales(p->graph->tensors[barrier->outputs[0]]);
    return is_integer && !is_recurrent(barrier->type) ? CAUSE_QUANTIZED : use->barrier;
}

/* Lists the weights that have the first cause not yet told. False if there is none. */
static bool describe_next_cause(preparation *p, ferry_error *text) {
    int32_t cause = NO_BARRIER, count = 0;
    for (int32_t i = 0; i < p->graph->operator_count * NOTED_INPUTS; i++) {
        const ferry_operator *op = p->graph->operators[i / NOTED_INPUTS];
        int32_t position = i % NOTED_INPUTS, found = cause_of(p, op, position);
        if (found == NO_BARRIER || (count > 0 && found != cause))
            continue;
        cause = found;
        int32_t source = input_source(p, op, position);
        p->tensors[source].is_reported = true;
        if (count == 0)
            begin_clause(text);
        if (count++ >= LISTED_WEIGHTS)
            continue;
        error_append(text, "%sthe %s ", count > 1 ? ", " : "",
                     role_names[p->operators[op->index].inputs[position].role]);
        append_name(text, p->graph->tensors[source]->name);
    }
    if (count > LISTED_WEIGHTS)
        error_append(text, " and %d more", count - LISTED_WEIGHTS);
    if (cause == CAUSE_UNKNOWN) {
        error_append(text,
                     ", which may not have been learned (all,PATTERN adds constants by name)");
    } else if (cause == CAUSE_QUANTIZED) {
        error_append(text, ", in the quantised part (last:N makes layers float)");
    } else if (count > 0) {
        error_append(text, ", since no derivative passes ");
        append_operator(p, p->graph->operators[cause], text);
    }
    return count > 0;
}

ferry_status describe_frozen(preparation *p) {
    ferry_error text = {0};
    describe_inner_weights(p, &text);
    int32_t causes = 0;
    while (causes < LISTED_CAUSES && describe_next_cause(p, &text))
        causes++;
    for (int32_t i = 0; i < p->builder->model->parent->graph_count; i++)
        while (p->bodies[i].prepared && causes < LISTED_CAUSES &&
               describe_next_cause(p->bodies[i].prepared, &text))
            causes++;
    if (causes == LISTED_CAUSES && describe_next_cause(p, &(ferry_error){0}))
        error_append(&text, "; and others");
    if (text.message[0]) {
        p->frozen = pool_text(&p->builder->model->memory, text.message, strlen(text.message));
        builder_had_memory(p->builder, p->frozen);
    }
    return p->error->status;
}
