/* The tables of builtins, with the tests and the global functions. */
#include "template/builtins.h"

#include <jansson.h>
#include <math.h>
#include <string.h>
#include <time.h>

static value filter_default(context *work, value self, arguments given) {
    (void)work;
    const bool lacking = value_truth(argument(given, 1, "boolean", NONE))
                             ? !value_truth(self)
                             : self.kind == VALUE_UNDEFINED;
    return lacking ? argument(given, 0, "default_value", value_word("")) : self;
}

static value filter_string(context *work, value self, arguments given) {
    (void)given;
    return self.kind == VALUE_STRING ? self : STRING(value_text(work, self));
}

static value filter_safe(context *work, value self, arguments given) {
    self = filter_string(work, self, given);
    self.safe = true;
    return self;
}

static value filter_escape(context *work, value self, arguments given) {
    return value_operate(work, "+", filter_safe(work, value_word(""), given),
                         filter_string(work, self, given));
}

static value as_number(context *work, value self) {
    if (self.kind == VALUE_UNDEFINED)
        return value_refuse(work, self, "make a number of");
    if (self.kind != VALUE_STRING || !work_spend(work, self.text.count))
        return self;
    marked_view text = string_trim(self.text, true, true);
    while (text.count > 1 && (text.data[0] == '0' || text.data[0] == '+') && text.data[1] >= '0')
        text = marked_part(text, 1, text.count);
    json_t *parsed = json_loadb(text.data, text.count, JSON_DECODE_ANY, NULL);
    if (json_is_number(parsed))
        self = json_is_real(parsed) ? FLOAT(json_real_value(parsed))
                                    : INTEGER(json_integer_value(parsed));
    json_decref(parsed);
    return self;
}

static value filter_int(context *work, value self, arguments given) {
    const value number = as_number(work, self);
    if (number.kind == VALUE_FLOAT && fabs(number.real) < 9e18)
        return INTEGER(number.real);
    return value_is_whole(number) ? INTEGER(number.integer)
                                  : argument(given, 0, "default", INTEGER(0));
}

static value filter_float(context *work, value self, arguments given) {
    const value number = as_number(work, self);
    return value_is_number(number) ? FLOAT(value_real(number))
                                   : argument(given, 0, "default", FLOAT(0));
}

static value filter_abs(context *work, value self, arguments given) {
    (void)given;
    return value_order(work, self, INTEGER(0)) < 0 ? value_operate(work, "-", INTEGER(0), self)
                                                   : self;
}

static value filter_format(context *work, value self, arguments given) {
    const value values = value_new_list(work, VALUE_TUPLE);
    for (size_t i = 0; i < given.count; i++)
        value_append(work, values, given.data[i].value);
    return string_percent(work, value_text(work, self), values);
}

static value raise_exception(context *work, value self, arguments given) {
    (void)self;
    const marked_view cause = value_text(work, argument(given, 0, "message", UNDEFINED));
    return work_fail(work, FERRY_BAD_ARGUMENT, "the chat template refuses these messages: %.*s",
                     (int)cause.count, cause.data);
}

static value strftime_now(context *work, value self, arguments given) {
    (void)self;
    const value given_format = argument(given, 0, "format", UNDEFINED);
    const marked_view format = value_operate(work, "~", given_format, UNDEFINED).text;
    const time_t now = time(NULL);
    struct tm parts;
    char text[256];
    const size_t bytes =
        localtime_r(&now, &parts) ? strftime(text, sizeof text, format.data, &parts) : 0;
    const size_t place = out_place(work);
    emit_foreign(work, text, bytes, marks_between(format, 0, format.count));
    work_spend(work, 20);
    return out_take(work, place);
}

static value make_range(context *work, value self, arguments given) {
    (void)self;
    const int64_t first = value_whole(work, argument(given, 0, "", UNDEFINED));
    const int64_t stop = value_whole(work, argument(given, 1, "", INTEGER(first)));
    const int64_t step = value_whole(work, argument(given, 2, "", INTEGER(1)));
    if (!step)
        return FAULT(work, "a range's step is zero");
    const value list = value_new_list(work, VALUE_LIST);
    for (int64_t i = given.count > 1 ? first : 0; step > 0 ? i < stop : i > stop;) {
        value_append(work, list, INTEGER(i));
        if (work->status != FERRY_OK || __builtin_add_overflow(i, step, &i))
            break;
    }
    return list;
}

static value make_dict(context *work, value self, arguments given) {
    (void)self;
    const value dict = value_new_list(work, VALUE_DICT);
    for (size_t i = 0; i < given.count; i++) {
        const value item = given.data[i].value;
        if (given.data[i].name && strcmp(given.data[i].name, "**") != 0)
            value_set(work, dict, value_word(given.data[i].name), item);
        else if (item.kind != VALUE_DICT)
            return value_refuse(work, item, "make a dictionary of");
        else
            for (size_t at = 0; at < item.list->count && work_spend(work, 1); at += 2)
                value_set(work, dict, item.list->data[at], item.list->data[at + 1]);
    }
    return dict;
}

static value make_namespace(context *work, value self, arguments given) {
    const value dict = make_dict(work, self, given);
    return dict.kind == VALUE_DICT ? (value){VALUE_NAMESPACE, .list = dict.list} : dict;
}

typedef struct named_builtin {
    const char *name;
    builtin *function;
} named_builtin;

static const named_builtin filters[] = {
    {"trim", string_strip},
    {"length", filter_length},
    {"tojson", filter_tojson},
    {"abs", filter_abs},
    {"capitalize", string_capitalize},
    {"count", filter_length},
    {"d", filter_default},
    {"default", filter_default},
    {"dictsort", filter_dictsort},
    {"e", filter_escape},
    {"escape", filter_escape},
    {"first", filter_first},
    {"float", filter_float},
    {"format", filter_format},
    {"indent", filter_indent},
    {"int", filter_int},
    {"items", filter_items},
    {"join", filter_join},
    {"last", filter_last},
    {"list", filter_list},
    {"lower", string_lower},
    {"map", filter_map},
    {"max", filter_max},
    {"min", filter_min},
    {"reject", filter_reject},
    {"rejectattr", filter_rejectattr},
    {"replace", string_replace},
    {"reverse", filter_reverse},
    {"safe", filter_safe},
    {"select", filter_select},
    {"selectattr", filter_selectattr},
    {"sort", filter_sort},
    {"string", filter_string},
    {"sum", filter_sum},
    {"title", filter_title},
    {"unique", filter_unique},
    {"upper", string_upper},
    {NULL, NULL},
};

static const named_builtin string_methods[] = {
    {"capitalize", string_capitalize},
    {"count", string_count},
    {"endswith", string_endswith},
    {"find", string_index},
    {"format", string_format},
    {"join", string_join},
    {"lower", string_lower},
    {"lstrip", string_lstrip},
    {"replace", string_replace},
    {"rstrip", string_rstrip},
    {"split", string_split},
    {"splitlines", string_splitlines},
    {"startswith", string_startswith},
    {"strip", string_strip},
    {"title", string_title},
    {"upper", string_upper},
    {NULL, NULL},
};

static const named_builtin dict_methods[] = {
    {"get", dict_get},       {"items", dict_items}, {"keys", dict_keys},
    {"values", dict_values}, {NULL, NULL},
};

static const named_builtin functions[] = {
    {"dict", make_dict},   {"namespace", make_namespace},  {"raise_exception", raise_exception},
    {"range", make_range}, {"strftime_now", strftime_now}, {NULL, NULL},
};

static builtin *look_up(const named_builtin *table, value name) {
    while (table->name && !value_is_word(name, table->name))
        table++;
    return table->function;
}

builtin *method_named(value self, value name) {
    if (self.kind == VALUE_STRING)
        return look_up(string_methods, name);
    return self.kind == VALUE_DICT ? look_up(dict_methods, name) : NULL;
}

builtin *function_named(value name) {
    return look_up(functions, name);
}

value refuse_builtin(context *work, const char *kind, value name) {
    const marked_view text = value_text(work, name);
    return work_fail(work, FERRY_UNSUPPORTED, "the %s \"%.*s\" is not supported", kind,
                     (int)text.count, text.data);
}

value apply_filter(context *work, value name, value self, arguments given) {
    builtin *filter = look_up(filters, name);
    if (!filter)
        return refuse_builtin(work, "filter", name);
    if (!work_enter(work)) /* map() comes back here */
        return UNDEFINED;
    const value result = filter(work, self, given);
    work->depth--;
    return result;
}

#define KIND(name) (1U << VALUE_##name)
#define SEQUENCES (KIND(UNDEFINED) | KIND(STRING) | KIND(LIST) | KIND(TUPLE) | KIND(DICT))

/* A test either asks for the value's kind, or is an operator. */
static const struct {
    const char *name;
    unsigned kinds;
    const char *symbol;
} tests[] = {
    {"defined", ~KIND(UNDEFINED)},
    {"undefined", KIND(UNDEFINED)},
    {"none", KIND(NONE)},
    {"string", KIND(STRING)},
    {"mapping", KIND(DICT)},
    {"boolean", KIND(BOOLEAN)},
    {"integer", KIND(INTEGER)},
    {"float", KIND(FLOAT)},
    {"number", KIND(BOOLEAN) | KIND(INTEGER) | KIND(FLOAT)},
    {"sequence", SEQUENCES},
    {"iterable", SEQUENCES | KIND(GENERATOR) | KIND(LOOP)},
    {"callable", KIND(UNDEFINED) | KIND(LOOP) | KIND(MACRO) | KIND(FUNCTION)},
    {"equalto", 0, "=="},
    {"eq", 0, "=="},
    {"ne", 0, "!="},
    {"lt", 0, "<"},
    {"lessthan", 0, "<"},
    {"le", 0, "<="},
    {"gt", 0, ">"},
    {"greaterthan", 0, ">"},
    {"ge", 0, ">="},
    {"in", 0, "in"},
};

value apply_test(context *work, value name, value self, arguments given) {
    const value other = argument(given, 0, "", UNDEFINED);
    for (size_t i = 0; i < sizeof tests / sizeof *tests; i++) {
        const char *symbol = tests[i].symbol;
        if (value_is_word(name, tests[i].name) || (symbol && value_is_word(name, symbol)))
            return symbol ? value_operate(work, symbol, self, other)
                          : BOOLEAN(tests[i].kinds >> self.kind & 1U);
    }
    if (value_is_word(name, "true") || value_is_word(name, "false"))
        return BOOLEAN(self.kind == VALUE_BOOLEAN && self.integer == value_is_word(name, "true"));
    if (value_is_word(name, "sameas"))
        return BOOLEAN(self.kind == other.kind && value_equal(work, self, other) &&
                       (self.kind < VALUE_LIST || self.list->data == other.list->data));
    if (value_is_word(name, "odd") || value_is_word(name, "even"))
        return BOOLEAN((value_whole(work, self) % 2 != 0) == value_is_word(name, "odd"));
    if (value_is_word(name, "divisibleby"))
        return BOOLEAN(!value_truth(value_operate(work, "%", self, other)));
    return refuse_builtin(work, "test", name);
}
