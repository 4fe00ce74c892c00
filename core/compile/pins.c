#include "compile/pins.h"

#include "base/error.h"
#include "graph/operator_table.h"

#include <stdio.h>

/* Every operator type lies in this range. */
enum { FIRST_TYPE = -16, END_TYPE = 256 };

bool pins_parse_range(span text, int32_t *first, int32_t *last) {
    span from = text;
    span to = text;
    span_split(text, "-", &from, &to);
    return span_to_integer(from, first) && span_to_integer(to, last) && *first >= 0;
}

ferry_status pins_set_range(pins *self, pool *memory, int32_t first, int32_t last, pin wanted,
                            ferry_error *error) {
    if (last < first)
        return FAIL(error, FERRY_BAD_ARGUMENT, "the range runs backwards");
    if (last >= self->operator_count)
        return FAIL(error, FERRY_BAD_ARGUMENT, "there is no operator %d: the model has %d, from 0",
                    last, self->operator_count);
    if (!self->by_index && !(self->by_index = POOL_NEW(memory, pin, self->operator_count)))
        return FAIL_NO_MEMORY(error);
    for (int32_t index = first; index <= last; index++)
        if (self->by_index[index].strength <= wanted.strength)
            self->by_index[index] = wanted;
    return FERRY_OK;
}

static bool is_in_family(span name, ferry_operator_type type) {
    const operator_info *info = operator_find(type);
    return info && info->onert_family && span_is(name, info->onert_family);
}

static bool names_operator(span name, const ferry_operator *op) {
    return span_is(name, ferry_operator_name(op->type)) ||
           (op->custom_name && span_is(name, op->custom_name));
}

static bool is_known_name(const ferry_model *model, span name) {
    for (int type = FIRST_TYPE; type < END_TYPE; type++)
        if (span_is(name, ferry_operator_name(type)) || is_in_family(name, type))
            return !span_is(name, "UNKNOWN");
    for (int32_t graph = 0; graph < model->graph_count; graph++)
        for (int32_t i = 0; i < model->graphs[graph]->operator_count; i++)
            if (names_operator(name, model->graphs[graph]->operators[i]))
                return true;
    return false;
}

/* A package travels to other devices than its author's, so a pin of its own to a backend that is
 * missing here is skipped, and `*pinned` is NULL. The user's own pins must hold. */
static ferry_status load_pinned(backend_set *set, span name, bool is_packaged, backend **pinned,
                                ferry_error *error) {
    ferry_error cause;
    ferry_status status = backend_load_named(set, name, pinned, &cause);
    bool is_wrong = status == FERRY_BAD_ARGUMENT && catalog_find(&set->catalog, name);
    if (status == FERRY_OK || !is_packaged || is_wrong || status == FERRY_NO_MEMORY)
        return error_pass(status, &cause, error);
    *pinned = NULL;
    log_write(&set->settings, FERRY_LOG_WARN, "%s; skipping the package's pin to it",
              cause.message);
    return FERRY_OK;
}

static ferry_status add_rule(pins *self, backend_set *set, span what, span where, bool is_packaged,
                             ferry_error *error) {
    backend *pinned = NULL;
    int32_t first = 0;
    int32_t last = 0;
    bool is_range = pins_parse_range(what, &first, &last);
    bool is_all = span_is(what, "ALLOPS") || span_is(what, "all") || span_is(what, "*");
    if (!is_range && !is_all && !is_known_name(set->settings.model, what))
        return FAIL(error, FERRY_BAD_ARGUMENT,
                    "\"%.*s\" is neither an operator type, such as CONV_2D, nor an index or a "
                    "range, such as 10-14",
                    SPAN_ARGUMENTS(what));
    FERRY_TRY(load_pinned(set, where, is_packaged, &pinned, error));
    if (!pinned)
        return FERRY_OK;
    if (is_range)
        return pins_set_range(self, &set->memory, first, last, (pin){pinned, PIN_INDEX}, error);
    if (is_all)
        self->all = pinned;
    else if (!LIST_PUSH(&set->memory, self->by_type, (type_pin){what, pinned}))
        return FAIL_NO_MEMORY(error);
    return FERRY_OK;
}

static ferry_status add_rules(pins *self, backend_set *set, const char *rules, bool is_packaged,
                              ferry_error *error) {
    span rest = span_of(rules);
    for (span rule, what, where; span_next(&rest, ";,\n", &rule);) {
        ferry_status status =
            span_split(rule, "=:", &what, &where) && what.length && where.length
                ? add_rule(self, set, what, where, is_packaged, error)
                : FAIL(error, FERRY_BAD_ARGUMENT, "write it as CONV_2D=opencl or 10-14=cpu");
        if (status != FERRY_OK) {
            error_prefix(error, "the pin \"%.*s\": ", SPAN_ARGUMENTS(rule));
            return status;
        }
    }
    return FERRY_OK;
}

static bool is_first_in_family(int type, const char *family) {
    for (int earlier = FIRST_TYPE; earlier < type; earlier++)
        if (is_in_family(span_of(family), earlier))
            return false;
    return true;
}

static ferry_status add_onert_rule(pins *self, backend_set *set, int type, const char *family,
                                   ferry_error *error) {
    char variable[64];
    snprintf(variable, sizeof variable, "OP_BACKEND_%s", family);
    span where = span_of(settings_onert(&set->settings, variable));
    if (!where.length || !is_first_in_family(type, family))
        return FERRY_OK;
    bool is_packaged = !settings_variable(&set->settings, variable);
    ferry_status status = add_rule(self, set, span_of(family), where, is_packaged, error);
    if (status != FERRY_OK)
        error_prefix(error, "%s: ", variable);
    return status;
}

static ferry_status add_onert_rules(pins *self, backend_set *set, ferry_error *error) {
    FERRY_TRY(add_onert_rule(self, set, FIRST_TYPE, "ALLOPS", error));
    for (int type = FIRST_TYPE; type < END_TYPE; type++) {
        const operator_info *info = operator_find(type);
        if (info && info->onert_family)
            FERRY_TRY(add_onert_rule(self, set, type, info->onert_family, error));
    }
    return add_rules(self, set, settings_onert(&set->settings, "OP_BACKEND_MAP"),
                     !settings_variable(&set->settings, "OP_BACKEND_MAP"), error);
}

ferry_status pins_read(pins *result, backend_set *set, const ferry_model *model, int32_t subgraph,
                       ferry_error *error) {
    *result = (pins){.operator_count = model->graphs[subgraph]->operator_count};
    const char *rules = set->settings.options.op_backend;
    return rules ? add_rules(result, set, rules, false, error)
                 : add_onert_rules(result, set, error);
}

pin pins_find(const pins *self, const ferry_operator *op, bool top_level) {
    pin by_index = top_level && self->by_index ? self->by_index[op->index] : (pin){0};
    if (by_index.strength == PIN_INDEX)
        return by_index;
    /* The last rule wins, and a type wins over its family. */
    backend *by_family = NULL;
    for (int32_t i = self->by_type.count; i-- > 0;) {
        const type_pin *rule = &self->by_type.items[i];
        if (names_operator(rule->name, op))
            return (pin){rule->backend, PIN_TYPE};
        if (!by_family && is_in_family(rule->name, op->type))
            by_family = rule->backend;
    }
    if (by_family)
        return (pin){by_family, PIN_TYPE};
    return self->all ? (pin){self->all, PIN_ALL} : by_index;
}
