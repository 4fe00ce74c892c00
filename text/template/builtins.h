/* The filters, tests, methods and functions that a template can call. */
#ifndef FERRY_TEXT_TEMPLATE_BUILTINS_H
#define FERRY_TEXT_TEMPLATE_BUILTINS_H

#include "template/value.h"

/* These return NULL for a name that is not supported. */
builtin *method_named(value self, value name);
builtin *function_named(value name);
value refuse_builtin(context *work, const char *kind, value name);
value apply_filter(context *work, value name, value self, arguments given);
value apply_test(context *work, value name, value self, arguments given);

/* ---- strings.c, whose builtins take any value as its text ---- */

size_t string_next(marked_view text, size_t at);
/* SIZE_MAX if it does not occur. */
size_t string_find(context *work, marked_view text, size_t from, marked_view part);
/* Python's white space, from either side or both. */
marked_view string_trim(marked_view text, bool left, bool right);

builtin string_strip, string_lstrip, string_rstrip, string_split, string_splitlines, string_replace,
    string_startswith, string_endswith, string_lower, string_upper, string_capitalize, string_title,
    string_index, string_count, string_join, string_format, filter_title, filter_indent;
value string_percent(context *work, marked_view format, value values);

/* ---- sequences.c ---- */

builtin filter_length, filter_list, filter_first, filter_last, filter_reverse, filter_join,
    filter_map, filter_select, filter_reject, filter_selectattr, filter_rejectattr, filter_sort,
    filter_dictsort, filter_unique, filter_min, filter_max, filter_sum, filter_items, dict_items,
    dict_keys, dict_values, dict_get;

#endif
