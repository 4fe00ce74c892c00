#include "basics/utf8.h"
#include "template/builtins.h"

#include <string.h>

value value_word(const char *word) {
    static const char unmarked[64];
    return STRING(((marked_view){word, unmarked, strnlen(word, sizeof unmarked)}));
}

value value_new_list(context *work, value_kind kind) {
    value_list *list = work_allocate(work, 1, sizeof *list);
    return list ? (value){kind, .list = list} : UNDEFINED;
}

void value_append(context *work, value list, value item) {
    if (!work_spend(work, 1))
        return;
    value_list *items = list.list;
    if (items->count == items->capacity) {
        value *larger = work_allocate(work, 2 * items->count + 2, sizeof *larger);
        if (!larger)
            return;
        if (items->count)
            memcpy(larger, items->data, items->count * sizeof *larger);
        *items = (value_list){larger, items->count, 2 * items->count + 2};
    }
    items->data[items->count++] = item;
}

value *value_find(context *work, value dict, value key) {
    for (size_t i = 0; work_spend(work, 1) && i < dict.list->count; i += 2)
        if (value_equal(work, dict.list->data[i], key))
            return &dict.list->data[i + 1];
    return NULL;
}

void value_set(context *work, value dict, value key, value item) {
    value *known = value_find(work, dict, key);
    if (known) {
        *known = item;
    } else {
        value_append(work, dict, key);
        value_append(work, dict, item);
    }
}

bool value_is_word(value self, const char *word) {
    return self.kind == VALUE_STRING && self.text.count == strlen(word) &&
           memcmp(self.text.data, word, self.text.count) == 0;
}

bool value_truth(value self) {
    if (value_is_number(self))
        return value_real(self) != 0;
    if (self.kind == VALUE_STRING)
        return self.text.count;
    if (self.kind == VALUE_LIST || self.kind == VALUE_TUPLE || self.kind == VALUE_DICT)
        return self.list->count;
    return !value_is_absent(self);
}

static bool members_equal(context *work, value left, value right) {
    if (left.list->count != right.list->count || !work_enter(work))
        return false;
    const value *items = left.list->data;
    bool equal = true;
    for (size_t i = 0; equal && work_spend(work, 1) && i < left.list->count; i++) {
        const value *other =
            left.kind == VALUE_DICT ? value_find(work, right, items[i++]) : &right.list->data[i];
        equal = other && value_equal(work, items[i], *other);
    }
    work->depth--;
    return equal;
}

bool value_equal(context *work, value left, value right) {
    if (value_is_number(left) && value_is_number(right))
        return value_is_whole(left) && value_is_whole(right)
                   ? left.integer == right.integer
                   : value_real(left) == value_real(right);
    if (left.kind != right.kind)
        return false;
    if (left.kind == VALUE_STRING)
        return left.text.count == right.text.count && value_order(work, left, right) == 0;
    if (value_is_list(left) || left.kind == VALUE_DICT)
        return members_equal(work, left, right);
    return value_is_absent(left) || (left.kind == VALUE_NAMESPACE && left.list == right.list);
}

int value_order(context *work, value left, value right) {
    if (value_is_whole(left) && value_is_whole(right))
        return (left.integer > right.integer) - (left.integer < right.integer);
    if (value_is_number(left) && value_is_number(right))
        return (value_real(left) > value_real(right)) - (value_real(left) < value_real(right));
    if (left.kind != right.kind || (left.kind != VALUE_STRING && !value_is_list(left))) {
        value_refuse(work, left.kind < right.kind ? left : right, "put in order");
        return 0;
    }
    const bool text = left.kind == VALUE_STRING;
    const size_t a = text ? left.text.count : left.list->count;
    const size_t b = text ? right.text.count : right.list->count, shared = a < b ? a : b;
    if (!work_spend(work, shared / 64) || !work_enter(work))
        return 0;
    int order = text ? memcmp(left.text.data, right.text.data, shared) : 0;
    for (size_t i = 0; !text && !order && i < shared && work_spend(work, 1); i++)
        order = value_order(work, left.list->data[i], right.list->data[i]);
    work->depth--;
    return order ? order : (a > b) - (a < b);
}

value value_refuse(context *work, value self, const char *action) {
    static const char *const kinds[] = {
        "an undefined value", "none",   "a boolean", "an integer",  "a float",
        "a string",           "a list", "a tuple",   "a generator", "a dictionary",
        "a namespace",        "a loop", "a macro",   "a function"};
    if (self.kind == VALUE_UNDEFINED && self.text.count)
        return FAULT(work, "\"%.*s\" is undefined", (int)self.text.count, self.text.data);
    return FAULT(work, "cannot %s %s", action, kinds[self.kind]);
}

value_list value_items(context *work, value self) {
    if (value_is_list(self))
        return *self.list;
    const value items = value_new_list(work, VALUE_LIST);
    if (self.kind == VALUE_DICT) {
        for (size_t i = 0; i < self.list->count; i += 2)
            value_append(work, items, self.list->data[i]);
    } else if (self.kind == VALUE_STRING) {
        for (size_t at = 0, end; at < self.text.count && work_spend(work, 1); at = end) {
            end = string_next(self.text, at);
            value_append(work, items, STRING(marked_part(self.text, at, end)));
        }
    } else if (self.kind != VALUE_UNDEFINED) {
        value_refuse(work, self, "loop over");
    }
    return work->status == FERRY_OK ? *items.list : (value_list){0};
}

static value missing(value name) {
    return name.kind == VALUE_STRING ? (value){VALUE_UNDEFINED, .text = name.text} : UNDEFINED;
}

static value loop_attribute(value loop, value name) {
    const size_t at = loop.index, count = loop.list->count;
    const binding members[] = {
        {"index0", INTEGER(at)},
        {"index", INTEGER(at + 1)},
        {"first", BOOLEAN(at == 0)},
        {"last", BOOLEAN(at + 1 == count)},
        {"length", INTEGER(count)},
        {"revindex", INTEGER(count - at)},
        {"revindex0", INTEGER(count - at - 1)},
        {"previtem", at ? loop.list->data[at - 1] : missing(name)},
        {"nextitem", at + 1 < count ? loop.list->data[at + 1] : missing(name)},
    };
    for (size_t i = 0; i < sizeof members / sizeof *members; i++)
        if (value_is_word(name, members[i].name))
            return members[i].value;
    return missing(name);
}

/* As in Jinja, x.items prefers the method and x["items"] the member. */
value value_attribute(context *work, value self, value name) {
    builtin *method = method_named(self, name);
    return method ? (value){VALUE_FUNCTION, .function = method} : value_item(work, self, name);
}

/* The byte at which that character starts. */
static size_t byte_at(marked_view text, size_t from, int64_t characters) {
    while (characters-- > 0)
        from = string_next(text, from);
    return from;
}

static int64_t length_of(context *work, value self) {
    if (self.kind != VALUE_STRING)
        return (int64_t)self.list->count;
    work_spend(work, self.text.count / 16);
    return (int64_t)utf8_count(self.text.data, self.text.count);
}

value value_item(context *work, value self, value key) {
    if (self.kind == VALUE_UNDEFINED)
        return value_refuse(work, self, "look into");
    if (self.kind == VALUE_LOOP)
        return loop_attribute(self, key);
    if (self.kind == VALUE_DICT || self.kind == VALUE_NAMESPACE) {
        const value *member = value_find(work, self, key);
        if (member)
            return *member;
    } else if (value_is_whole(key) && (value_is_list(self) || self.kind == VALUE_STRING)) {
        const int64_t count = length_of(work, self);
        const int64_t at = key.integer < 0 ? key.integer + count : key.integer;
        if (at < 0 || at >= count)
            return UNDEFINED;
        if (self.kind != VALUE_STRING)
            return self.list->data[at];
        const size_t start = byte_at(self.text, 0, at);
        return STRING(marked_part(self.text, start, string_next(self.text, start)));
    }
    builtin *method = method_named(self, key);
    return method ? (value){VALUE_FUNCTION, .function = method} : missing(key);
}

static int64_t slice_bound(context *work, value bound, int64_t count, int64_t step,
                           int64_t fallback) {
    if (bound.kind == VALUE_NONE)
        return fallback;
    const int64_t given = value_whole(work, bound), at = given < 0 ? given + count : given;
    const int64_t low = step < 0 ? -1 : 0, high = step < 0 ? count - 1 : count;
    return at < low ? low : at > high ? high : at;
}

value value_slice(context *work, value self, value start, value stop, value step) {
    const bool text = self.kind == VALUE_STRING;
    if (!text && !value_is_list(self))
        return value_refuse(work, self, "slice");
    const int64_t by = step.kind == VALUE_NONE ? 1 : value_whole(work, step);
    if (by == 0 || by < INT32_MIN || by > INT32_MAX)
        return FAULT(work, "a slice's step is zero or too large");
    const int64_t count = length_of(work, self);
    const int64_t from = slice_bound(work, start, count, by, by < 0 ? count - 1 : 0);
    const int64_t to = slice_bound(work, stop, count, by, by < 0 ? -1 : count);
    if (text && by == 1) {
        const size_t first = byte_at(self.text, 0, from);
        return STRING(marked_part(self.text, first, byte_at(self.text, first, to - from)));
    }
    const value_list items = value_items(work, self);
    const value part = value_new_list(work, text ? VALUE_LIST : self.kind);
    for (int64_t i = from; (by < 0 ? i > to : i < to) && items.data && work_spend(work, 1); i += by)
        value_append(work, part, items.data[i]);
    return text ? filter_join(work, part, (arguments){0}) : part;
}

value argument(arguments given, size_t place, const char *name, value fallback) {
    if (place < given.count && !given.data[place].name)
        return given.data[place].value;
    for (size_t i = 0; i < given.count; i++)
        if (given.data[i].name && strcmp(given.data[i].name, name) == 0)
            return given.data[i].value;
    return fallback;
}

int64_t value_whole(context *work, value self) {
    if (value_is_whole(self))
        return self.integer;
    value_refuse(work, self, "count with");
    return 0;
}
