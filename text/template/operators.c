#include "template/builtins.h"

#include <math.h>
#include <string.h>

static bool contains(context *work, value holder, value item) {
    if (holder.kind == VALUE_DICT)
        return value_find(work, holder, item);
    if (holder.kind == VALUE_STRING && item.kind != VALUE_STRING)
        return value_truth(value_refuse(work, item, "search a string for"));
    if (holder.kind == VALUE_STRING)
        return string_find(work, holder.text, 0, item.text) != SIZE_MAX;
    const value_list items = value_items(work, holder);
    for (size_t i = 0; i < items.count && work_spend(work, 1); i++)
        if (value_equal(work, items.data[i], item))
            return true;
    return false;
}

static bool power_overflows(int64_t base, int64_t exponent, int64_t *result) {
    *result = 1;
    /* Only -1, 0 and 1 last beyond 64 rounds, and their powers repeat. */
    for (int64_t i = exponent > 64 ? 64 + exponent % 2 : exponent; i > 0; i--)
        if (__builtin_mul_overflow(*result, base, result))
            return true;
    return false;
}

/* Division rounds down, and a remainder has the divisor's sign. */
static value whole_arithmetic(context *work, const char *symbol, int64_t a, int64_t b) {
    int64_t result = 0;
    bool overflow;
    if (*symbol == '+') {
        overflow = __builtin_add_overflow(a, b, &result);
    } else if (*symbol == '-') {
        overflow = __builtin_sub_overflow(a, b, &result);
    } else if (*symbol == '*') {
        overflow =
            symbol[1] ? power_overflows(a, b, &result) : __builtin_mul_overflow(a, b, &result);
    } else {
        overflow = a == INT64_MIN && b == -1;
        const bool below = !overflow && a % b != 0 && (a < 0) != (b < 0);
        if (!overflow)
            result = *symbol == '/' ? a / b - below : a % b + (below ? b : 0);
    }
    return overflow ? work_fail(work, FERRY_OVER_LIMIT, "an integer passes 64 bits")
                    : INTEGER(result);
}

static value arithmetic(context *work, const char *symbol, value left, value right) {
    const double a = value_real(left), b = value_real(right);
    if ((*symbol == '/' || *symbol == '%') && b == 0)
        return FAULT(work, "division by zero");
    const bool fraction = strcmp(symbol, "/") == 0 || (strcmp(symbol, "**") == 0 && b < 0);
    if (value_is_whole(left) && value_is_whole(right) && !fraction)
        return whole_arithmetic(work, symbol, left.integer, right.integer);
    switch (*symbol) {
    case '+':
        return FLOAT(a + b);
    case '-':
        return FLOAT(a - b);
    case '*':
        return FLOAT(symbol[1] ? pow(a, b) : a * b);
    case '/':
        return FLOAT(symbol[1] ? floor(a / b) : a / b);
    default: {
        const double rest = fmod(a, b);
        return FLOAT(rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest);
    }
    }
}

/* The first `times` times over, and then the second. */
static value repeat(context *work, value first, int64_t times, const value *second) {
    const bool text = first.kind == VALUE_STRING;
    const bool safe = first.safe || (second && second->safe);
    const value list = text ? NONE : value_new_list(work, first.kind);
    const size_t place = out_place(work);
    for (int64_t round = second ? -1 : 0; round < times && work_spend(work, 1); round++) {
        const value part = second && round + 1 == times ? *second : first;
        if (text && safe && !part.safe)
            emit_escaped(work, part.text);
        else if (text)
            emit(work, part.text);
        for (size_t i = 0; !text && i < part.list->count; i++)
            value_append(work, list, part.list->data[i]);
    }
    value result = text ? out_take(work, place) : list;
    result.safe = safe;
    return result;
}

static bool is_sequence(value self) {
    return self.kind == VALUE_STRING || self.kind == VALUE_LIST || self.kind == VALUE_TUPLE;
}

value value_operate(context *work, const char *symbol, value left, value right) {
    if (!work_spend(work, 1))
        return UNDEFINED;
    switch (*symbol) {
    case '=':
    case '!':
        return BOOLEAN(value_equal(work, left, right) == (*symbol == '='));
    case '<':
    case '>': {
        const int order = value_order(work, left, right);
        return BOOLEAN(order ? (order < 0) == (*symbol == '<') : symbol[1] == '=');
    }
    case 'i': /* in */
    case 'n': /* not in */
        return BOOLEAN(contains(work, right, left) == (*symbol == 'i'));
    case '~': {
        const size_t place = out_place(work);
        emit_value(work, left);
        emit_value(work, right);
        return out_take(work, place);
    }
    default:
        break;
    }
    if (value_is_number(left) && value_is_number(right))
        return arithmetic(work, symbol, left, right);
    if (*symbol == '+' && left.kind == right.kind && is_sequence(left))
        return repeat(work, left, 1, &right);
    if (strcmp(symbol, "*") == 0 && is_sequence(left) && value_is_whole(right))
        return repeat(work, left, right.integer, NULL);
    if (strcmp(symbol, "*") == 0 && is_sequence(right) && value_is_whole(left))
        return repeat(work, right, left.integer, NULL);
    if (*symbol == '%' && left.kind == VALUE_STRING)
        return string_percent(work, left.text, right);
    return value_refuse(work, value_is_absent(left) ? left : right,
                        *symbol == '+' ? "add" : "calculate with");
}
