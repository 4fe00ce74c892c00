/* Which weights the `trainable` setting means. */
#include "base/text.h"
#include "graph/elements.h"
#include "graph/operator_table.h"
#include "train/preparation.h"

#include <fnmatch.h>
#include <string.h>

enum { LISTED_NAMES = 6 };

static void pick_layer(preparation *p, int32_t index) {
    const ferry_operator *op = p->graph->operators[index];
    int32_t bias = bias_position(op);
    p->tensors[input_source(p, op, 1)].is_picked = true;
    p->operators[index].trains_bias = ferry_operator_input(op, bias) == FERRY_NO_TENSOR ||
                                      input_source(p, op, bias) != FERRY_NO_TENSOR;
}

/* Returns how many it picked. */
static int32_t pick_last(preparation *p, int32_t count, bool only_float) {
    int32_t picked = 0;
    for (int32_t i = p->last_layer; i >= 0 && picked < count; i--) {
        if (p->operators[i].is_layer &&
            (!only_float ||
             p->graph->tensors[p->graph->operators[i]->outputs[0]]->type == FERRY_FLOAT32)) {
            pick_layer(p, i);
            picked++;
        }
    }
    return picked;
}

static ferry_status pick_operators(preparation *p, span list) {
    bool picked = false;
    for (span item; span_next(&list, ",", &item);) {
        int32_t index = 0;
        if (!span_to_integer(item, &index) || index < 0 || index >= p->graph->operator_count)
            return FAIL(p->error, FERRY_BAD_ARGUMENT,
                        "trainable: \"%.*s\" is not the index of one of the %d operators",
                        SPAN_ARGUMENTS(item), p->graph->operator_count);
        if (p->operators[index].is_layer) {
            pick_layer(p, index);
            picked = true;
        }
    }
    return picked ? FERRY_OK
                  : FAIL(p->error, FERRY_BAD_ARGUMENT,
                         "trainable: none of the listed operators has weights");
}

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

static bool pick_matches(preparation *p, const char *pattern, bool as_part) {
    bool matched = false;
    for (int32_t i = 0; i < p->graph->operator_count; i++) {
        const ferry_operator *op = p->graph->operators[i];
        for (int32_t position = 0; position < op->input_count; position++) {
            int32_t source = trainable_source(p, op, position);
            if (source == FERRY_NO_TENSOR ||
                !(name_matches(pattern, p->graph->tensors[source]->name, as_part) ||
                  name_matches(pattern, p->graph->tensors[op->inputs[position]]->name, as_part)))
                continue;
            matched = true;
            if (p->operators[i].is_layer && position == bias_position(op))
                p->operators[i].trains_bias = true;
            else
                p->tensors[source].is_picked = true;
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

static ferry_status pick_patterns(preparation *p, span list) {
    const char *pattern = NULL;
    for (span item; span_next(&list, ",", &item);) {
        pattern = pool_text(&p->builder->model->memory, item.start, item.length);
        if (!pattern)
            return FAIL_NO_MEMORY(p->error);
        if (!pick_matches(p, pattern, false) && !pick_matches(p, pattern, true))
            return refuse_pattern(p, pattern);
    }
    return pattern ? FERRY_OK : refuse_pattern(p, ",");
}

ferry_status pick_weights(preparation *p, const char *trainable, bool with_last_layer) {
    span text = span_of(trainable);
    span keyword = {""};
    span rest = {""};
    span_split(text, ":", &keyword, &rest);
    bool is_all = text.length == 0 || span_is(text, "all");
    bool is_last = span_is(keyword, "last");
    int32_t count = INT32_MAX;
    if (is_last && (!span_to_integer(rest, &count) || count < 1))
        return FAIL(p->error, FERRY_BAD_ARGUMENT,
                    "trainable: last:N needs a whole number from 1, not \"%.*s\"",
                    SPAN_ARGUMENTS(rest));
    if ((is_all || is_last || with_last_layer) && p->last_layer < 0)
        return FAIL(p->error, FERRY_BAD_ARGUMENT,
                    "the model has no convolution or fully connected operator with a constant "
                    "filter to train");
    if (with_last_layer)
        pick_layer(p, p->last_layer);
    if (!is_all && !is_last)
        return span_is(keyword, "operators") ? pick_operators(p, rest) : pick_patterns(p, text);
    /* "all" leaves a quantised backbone alone, unless the model has nothing else. */
    if (is_last || pick_last(p, count, true) == 0)
        pick_last(p, count, false);
    return FERRY_OK;
}
