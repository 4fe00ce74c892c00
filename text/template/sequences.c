/* The builtins of lists and dictionaries. */
#include "basics/utf8.h"
#include "template/builtins.h"

#include <string.h>

static arguments skip(arguments given, size_t count) {
    return count < given.count ? (arguments){given.data + count, given.count - count}
                               : (arguments){0};
}

/* Follows a path such as "function.name" or "0". None leads to the item itself. */
static value follow(context *work, value item, value path) {
    if (path.kind != VALUE_STRING)
        return value_is_absent(path) ? item : value_item(work, item, path);
    const arguments dot = {&(binding){NULL, value_word(".")}, 1};
    const value_list parts = memchr(path.text.data, '.', path.text.count)
                                 ? value_items(work, string_split(work, path, dot))
                                 : (value_list){&path, 1};
    for (size_t i = 0; i < parts.count; i++) {
        const marked_view part = parts.data[i].text;
        const bool digit = part.count == 1 && part.data[0] >= '0' && part.data[0] <= '9';
        item = value_item(work, item, digit ? INTEGER(part.data[0] - '0') : parts.data[i]);
    }
    work_spend(work, path.text.count / 32);
    return item;
}

value filter_length(context *work, value self, arguments given) {
    (void)given;
    if (self.kind == VALUE_STRING && work_spend(work, self.text.count / 16))
        return INTEGER(utf8_count(self.text.data, self.text.count));
    return INTEGER(self.kind == VALUE_DICT ? self.list->count / 2 : value_items(work, self).count);
}

value filter_list(context *work, value self, arguments given) {
    (void)given;
    const value_list items = value_items(work, self);
    const value list = value_new_list(work, VALUE_LIST);
    if (list.kind == VALUE_LIST) /* no list changes once it is made, so they can share items */
        *list.list = items;
    return list;
}

value filter_first(context *work, value self, arguments given) {
    (void)given;
    const value_list items = value_items(work, self);
    return items.count ? items.data[0] : UNDEFINED;
}

value filter_last(context *work, value self, arguments given) {
    (void)given;
    const value_list items = value_items(work, self);
    return items.count ? items.data[items.count - 1] : UNDEFINED;
}

value filter_reverse(context *work, value self, arguments given) {
    return value_slice(work, self.kind == VALUE_STRING ? self : filter_list(work, self, given),
                       NONE, NONE, INTEGER(-1));
}

value filter_join(context *work, value self, arguments given) {
    const value_list items = value_items(work, self);
    const size_t place = out_place(work);
    for (size_t i = 0; i < items.count && work_spend(work, 1); i++) {
        if (i)
            emit_value(work, argument(given, 0, "d", UNDEFINED));
        emit_value(work, follow(work, items.data[i], argument(given, 1, "attribute", NONE)));
    }
    return out_take(work, place);
}

value filter_map(context *work, value self, arguments given) {
    const value_list items = value_truth(self) ? value_items(work, self) : (value_list){0};
    const value filter = argument(given, 0, "", NONE),
                mapped = value_new_list(work, VALUE_GENERATOR);
    const value path = argument(given, SIZE_MAX, "attribute", NONE);
    const value fallback = argument(given, SIZE_MAX, "default", NONE);
    for (size_t i = 0; i < items.count && work_spend(work, 1); i++) {
        const value item = filter.kind == VALUE_NONE
                               ? follow(work, items.data[i], path)
                               : apply_filter(work, filter, items.data[i], skip(given, 1));
        const bool lacking = item.kind == VALUE_UNDEFINED && !value_is_absent(fallback);
        value_append(work, mapped, lacking ? fallback : item);
    }
    return mapped;
}

static value choose(context *work, value self, arguments given, bool by_attribute, bool wanted) {
    const value_list items = value_truth(self) ? value_items(work, self) : (value_list){0};
    const value path = by_attribute ? argument(given, 0, "", NONE) : NONE;
    const value test = argument(given, by_attribute, "", NONE);
    const value chosen = value_new_list(work, VALUE_GENERATOR);
    for (size_t i = 0; i < items.count && work_spend(work, 1); i++) {
        value verdict = follow(work, items.data[i], path);
        if (test.kind != VALUE_NONE)
            verdict = apply_test(work, test, verdict, skip(given, by_attribute + 1U));
        if (value_truth(verdict) == wanted)
            value_append(work, chosen, items.data[i]);
    }
    return chosen;
}

value filter_select(context *work, value self, arguments given) {
    return choose(work, self, given, false, true);
}

value filter_reject(context *work, value self, arguments given) {
    return choose(work, self, given, false, false);
}

value filter_selectattr(context *work, value self, arguments given) {
    return choose(work, self, given, true, true);
}

value filter_rejectattr(context *work, value self, arguments given) {
    return choose(work, self, given, true, false);
}

static value key_of(context *work, value item, value path, value case_sensitive) {
    const value key = follow(work, item, path);
    return key.kind == VALUE_STRING && !value_truth(case_sensitive)
               ? string_lower(work, key, (arguments){0})
               : key;
}

typedef struct keyed {
    value key, item;
} keyed;

/* A merge sort, since equal items keep their order and a comparison can fail. */
static void merge_sort(context *work, keyed *all, keyed *spare, size_t count, bool reverse) {
    if (count < 2 || !work_spend(work, count))
        return;
    const size_t half = count / 2;
    merge_sort(work, all, spare, half, reverse);
    merge_sort(work, all + half, spare, count - half, reverse);
    memcpy(spare, all, half * sizeof *all);
    for (size_t left = 0, right = half; left < half; all++) {
        const keyed *next = all + (half - left);
        const int order = right < count ? value_order(work, spare[left].key, next->key) : 0;
        const bool overtakes = reverse ? order < 0 : order > 0;
        *all = overtakes ? *next : spare[left];
        right += overtakes;
        left += !overtakes;
    }
}

static value sorted(context *work, value self, value path, value case_sensitive, bool reverse) {
    const value_list items = value_items(work, self);
    keyed *all = work_allocate(work, 2 * items.count, sizeof *all);
    if (!all)
        return UNDEFINED;
    for (size_t i = 0; i < items.count; i++)
        all[i] = (keyed){key_of(work, items.data[i], path, case_sensitive), items.data[i]};
    merge_sort(work, all, all + items.count, items.count, reverse);
    const value list = value_new_list(work, VALUE_LIST);
    for (size_t i = 0; i < items.count; i++)
        value_append(work, list, all[i].item);
    return list;
}

value filter_sort(context *work, value self, arguments given) {
    return sorted(work, self, argument(given, 2, "attribute", NONE),
                  argument(given, 1, "case_sensitive", NONE),
                  value_truth(argument(given, 0, "reverse", NONE)));
}

value filter_dictsort(context *work, value self, arguments given) {
    return sorted(work, dict_items(work, self, given),
                  INTEGER(value_is_word(argument(given, 1, "by", NONE), "value")),
                  argument(given, 0, "case_sensitive", NONE),
                  value_truth(argument(given, 2, "reverse", NONE)));
}

static value extreme(context *work, value self, arguments given, bool largest) {
    const value all = sorted(work, self, argument(given, 1, "attribute", NONE),
                             argument(given, 0, "case_sensitive", NONE), largest);
    return filter_first(work, all, given);
}

value filter_min(context *work, value self, arguments given) {
    return extreme(work, self, given, false);
}

value filter_max(context *work, value self, arguments given) {
    return extreme(work, self, given, true);
}

value filter_unique(context *work, value self, arguments given) {
    const value_list items = value_items(work, self);
    const value seen = value_new_list(work, VALUE_DICT),
                kept = value_new_list(work, VALUE_GENERATOR);
    for (size_t i = 0; i < items.count && work_spend(work, 1); i++) {
        const value key = key_of(work, items.data[i], argument(given, 1, "attribute", NONE),
                                 argument(given, 0, "case_sensitive", NONE));
        if (!value_find(work, seen, key))
            value_append(work, kept, items.data[i]);
        value_set(work, seen, key, NONE);
    }
    return kept;
}

value filter_sum(context *work, value self, arguments given) {
    const value_list items = value_items(work, self);
    const value path = argument(given, 0, "attribute", NONE);
    value sum = argument(given, 1, "start", INTEGER(0));
    for (size_t i = 0; i < items.count && work_spend(work, 1); i++)
        sum = value_operate(work, "+", sum, follow(work, items.data[i], path));
    return sum;
}

value dict_items(context *work, value self, arguments given) {
    (void)given;
    if (self.kind != VALUE_DICT)
        return value_refuse(work, self, "take the items of");
    const value pairs = value_new_list(work, VALUE_LIST);
    for (size_t i = 0; i < self.list->count && work_spend(work, 1); i += 2) {
        const value pair = value_new_list(work, VALUE_TUPLE);
        value_append(work, pair, self.list->data[i]);
        value_append(work, pair, self.list->data[i + 1]);
        value_append(work, pairs, pair);
    }
    return pairs;
}

value filter_items(context *work, value self, arguments given) {
    return self.kind == VALUE_UNDEFINED ? value_new_list(work, VALUE_LIST)
                                        : dict_items(work, self, given);
}

value dict_keys(context *work, value self, arguments given) {
    return filter_list(work, self, given);
}

value dict_values(context *work, value self, arguments given) {
    const arguments second = {&(binding){"attribute", INTEGER(1)}, 1};
    return filter_list(work, filter_map(work, dict_items(work, self, given), second), given);
}

value dict_get(context *work, value self, arguments given) {
    if (self.kind != VALUE_DICT)
        return value_refuse(work, self, "get a member of");
    const value *member = value_find(work, self, argument(given, 0, "key", UNDEFINED));
    return member ? *member : argument(given, 1, "default", NONE);
}
