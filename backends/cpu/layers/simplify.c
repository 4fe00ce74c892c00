/* Rewrites an expression to take fewer passes over each tile. */
#include "cpu/layers/expression.h"

static void count_uses(const cpu_expression *expression, int32_t uses[CPU_MAX_TERMS]) {
    for (int32_t i = 0; i < expression->count; i++)
        uses[i] = i == expression->count - 1;
    for (int32_t i = expression->count - 1; i >= 0; i--)
        for (int32_t j = 0; uses[i] && j < expression->terms[i].arity; j++)
            uses[expression->terms[i].operands[j]]++;
}

static bool is_function(const cpu_term *term, cpu_function function) {
    return term->tensor == FERRY_NO_TENSOR && term->function == function;
}

static bool is_unbounded(const cpu_term *term) {
    return term->bounds.low == -INFINITY && term->bounds.high == INFINITY;
}

static bool can_clamp(const cpu_term *term) {
    return is_function(term, CPU_ADD) || is_function(term, CPU_SUB) || is_function(term, CPU_MUL) ||
           is_function(term, CPU_DIV) || is_function(term, CPU_MULTIPLY_ADD);
}

static void become(cpu_term *term, cpu_function function, int32_t arity, int32_t a, int32_t b,
                   int32_t c) {
    term->function = function;
    term->arity = arity;
    term->operands[0] = a;
    term->operands[1] = b;
    term->operands[2] = c;
}

/* Takes the operand at `side`, which nothing else uses, into the term. */
static void absorb_operand(const cpu_term *terms, cpu_term *term, int32_t side) {
    const cpu_term *inner = &terms[term->operands[side]];
    int32_t a = inner->operands[0], b = inner->operands[1], other = term->operands[!side];
    if (!is_unbounded(inner))
        return;
    if (is_function(term, CPU_ROW_SUM) && !inner->per_row) {
        if (is_function(inner, CPU_SQUARE) || (is_function(inner, CPU_MUL) && a == b)) {
            if (!terms[a].per_row)
                become(term, CPU_ROW_SQUARES, 1, a, 0, 0);
        } else if (is_function(inner, CPU_SQUARED_DIFFERENCE) && !terms[a].per_row &&
                   terms[b].per_row) {
            become(term, CPU_ROW_DEVIATIONS, 2, a, b, 0);
        }
    }
    if (inner->per_row != term->per_row)
        return;
    if (is_function(term, CPU_ADD) && is_function(inner, CPU_MUL))
        become(term, CPU_MULTIPLY_ADD, 3, a, b, other);
    else if (is_function(term, CPU_MUL) && is_unbounded(term) && is_function(inner, CPU_LOGISTIC))
        become(term, CPU_GATE, 2, other, a, 0);
    else if (is_function(term, CPU_CLAMP) && can_clamp(inner))
        become(term, inner->function, inner->arity, a, b, inner->operands[2]);
}

/* A layer norm applies its own gamma and beta. */
static void absorb_norm(const cpu_term *terms, cpu_term *term, int32_t side) {
    const cpu_term *inner = &terms[term->operands[side]];
    const int32_t gains = term->operands[!side], shifts = term->operands[2];
    if (!is_function(term, CPU_MULTIPLY_ADD) || !is_unbounded(term) ||
        !is_function(inner, CPU_STANDARDIZE) || inner->arity > 1 || terms[gains].per_row ||
        terms[shifts].per_row)
        return;
    become(term, CPU_STANDARDIZE, 3, inner->operands[0], gains, shifts);
    term->alpha = inner->alpha;
}

void cpu_expression_simplify(cpu_expression *expression) {
    cpu_term *terms = expression->terms;
    int32_t uses[CPU_MAX_TERMS] = {0}, places[CPU_MAX_TERMS] = {0}, kept = 0;
    count_uses(expression, uses);
    for (int32_t i = 0; i < expression->count; i++) {
        for (int32_t side = 0; side < terms[i].arity && side < 2; side++)
            if (uses[terms[i].operands[side]] == 1)
                absorb_operand(terms, &terms[i], side);
        for (int32_t side = 0; side < 2 && terms[i].arity == 3; side++)
            if (uses[terms[i].operands[side]] == 1)
                absorb_norm(terms, &terms[i], side);
    }
    count_uses(expression, uses);
    for (int32_t i = 0; i < expression->count; i++) {
        if (!uses[i])
            continue;
        places[i] = kept;
        terms[kept] = terms[i];
        for (int32_t j = 0; j < terms[kept].arity; j++)
            terms[kept].operands[j] = places[terms[kept].operands[j]];
        kept++;
    }
    expression->count = kept;
}
