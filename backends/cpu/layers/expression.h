/* An expression: elementwise operators, moves and reductions of rows, fused over one space.
 * It is computed tile by tile, so that only its result leaves the first-level cache. */
#ifndef FERRY_CPU_LAYERS_EXPRESSION_H
#define FERRY_CPU_LAYERS_EXPRESSION_H

#include "common/view.h"
#include "cpu/layers/tile.h"

enum { CPU_MAX_TERMS = 48, CPU_NO_TERM = -1 };

/* A tensor that is read, or a function of earlier terms. */
typedef struct cpu_term {
    int32_t tensor; /* FERRY_NO_TENSOR for a function */
    cpu_access access;
    cpu_function function;
    int32_t arity, operands[3];
    float alpha;
    cpu_bounds bounds;
    bool per_row; /* it is the same all along the space's last axis */
} cpu_term;

/* The last term is the result. */
typedef struct cpu_expression {
    cpu_space space;
    int32_t count;
    cpu_term terms[CPU_MAX_TERMS];
} cpu_expression;

/* The part that an operator can play in an expression. */
typedef enum cpu_role {
    CPU_ROLE_NONE,
    CPU_ROLE_MOVE,
    CPU_ROLE_ELEMENTWISE,
    CPU_ROLE_ROWS,      /* maps each row to a row */
    CPU_ROLE_REDUCTION, /* of the last axes; never the result */
} cpu_role;

cpu_role cpu_operator_role(const cpu_lowering *lowering, const ferry_operator *op);
/* The function that an operator applies, with its parameters and without its operands. */
cpu_term cpu_operator_term(const cpu_lowering *lowering, const ferry_operator *op);
/* The length of the rows of an operator that takes rows. */
size_t cpu_row_length(const cpu_lowering *lowering, const ferry_operator *op);

/* Expresses the current operator's output through the deferred nodes before it. Returns
 * FERRY_NO_TENSOR, or else a deferred tensor that is in the way and must be computed first. */
int32_t cpu_expression_build(const cpu_lowering *lowering, cpu_expression *expression);
/* Joins pairs of functions that one micro-kernel computes, and drops unused terms. */
void cpu_expression_simplify(cpu_expression *expression);
/* Adds the step that writes the current operator's output. */
ferry_status cpu_add_expression(cpu_lowering *lowering, cpu_expression *expression);

#endif
