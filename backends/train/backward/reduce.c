/* Reductions, and the normalisations along the last axis that have one inside. */
#include "train/backward/map.h"

typedef struct reduction {
    const train_node *node;
    cpu_space space;    /* the input's */
    cpu_access reduced; /* from there to one value for each group */
    size_t groups;
    int32_t input, output;
} reduction;

static reduction reduction_over(const train_node *node, uint32_t axes) {
    const ferry_shape *whole = train_shape(node, node->op->inputs[0]);
    ferry_shape kept = *whole;
    for (int32_t axis = 0; axis < kept.rank; axis++)
        if (axes >> axis & 1U)
            kept.dims[axis] = 1;
    return (reduction){node,
                       train_space(whole),
                       cpu_broadcast_view(&kept, whole).access,
                       ferry_shape_elements(&kept),
                       node->op->inputs[0],
                       node->op->outputs[0]};
}

static reduction reduction_of_rows(const train_node *node) {
    int32_t rank = train_shape(node, node->op->inputs[0])->rank;
    return reduction_over(node, rank ? 1U << (rank - 1) : 0);
}

/* Makes a temporary with each group's sum of a formula. */
static ferry_status sum_groups(const reduction *r, train_formula_kind kind, int32_t d,
                               train_operand a, int32_t *sums) {
    FERRY_TRY(train_temporary(r->node, r->groups, sums));
    train_map map = train_map_over("sum_for_backward", r->space, (train_target){*sums}, d);
    map.formula.kind = kind;
    map.operands[TRAIN_TARGET].access = r->reduced;
    map.operands[TRAIN_A] = a;
    map.target_floats = r->groups;
    return train_add_map(r->node, map);
}

static train_operand dense(const reduction *r, int32_t tensor) {
    return (train_operand){tensor, cpu_dense_access(&r->space)};
}

static train_operand by_group(const reduction *r, int32_t tensor) {
    return (train_operand){tensor, r->reduced};
}

static ferry_status add_result(const reduction *r, train_target target, train_formula formula,
                               train_operand d, train_operand a, train_operand b) {
    train_map map = train_map_over("reduction_backward", r->space, target, d.tensor);
    map.formula = formula;
    map.operands[TRAIN_D] = d;
    map.operands[TRAIN_A] = a;
    map.operands[TRAIN_B] = b;
    return train_add_map(r->node, map);
}

static const train_operand unused = {FERRY_NO_TENSOR};

ferry_status train_sum(train_node *node) {
    reduction r = reduction_over(node, node->op->geometry.axes);
    double share = (double)r.groups / (double)cpu_space_points(&r.space);
    train_formula formula = {TRAIN_PASS, node->op->type == FERRY_OP_MEAN ? (float)share : 1};
    return add_result(&r, train_target_of(node, 0), formula, by_group(&r, node->derivative), unused,
                      unused);
}

/* Equal extremes share the derivative, as in Keras. */
ferry_status train_extremum(train_node *node) {
    reduction r = reduction_over(node, node->op->geometry.axes);
    int32_t ties, shares;
    FERRY_TRY(sum_groups(&r, TRAIN_MATCHES, r.input, by_group(&r, r.output), &ties));
    FERRY_TRY(train_temporary(node, r.groups, &shares));
    train_map map = train_map_over("reduction_backward", (cpu_space){1, {r.groups}},
                                   (train_target){shares}, node->derivative);
    map.formula.kind = TRAIN_OVER;
    map.operands[TRAIN_A].tensor = ties;
    FERRY_TRY(train_add_map(node, map));
    return add_result(&r, train_target_of(node, 0), (train_formula){TRAIN_EQUAL, 1},
                      by_group(&r, shares), dense(&r, r.input), by_group(&r, r.output));
}

ferry_status train_softmax(train_node *node) {
    reduction r = reduction_of_rows(node);
    bool plain = node->op->type == FERRY_OP_SOFTMAX;
    int32_t sums;
    FERRY_TRY(sum_groups(&r, plain ? TRAIN_TIMES : TRAIN_PASS, node->derivative,
                         plain ? dense(&r, r.output) : unused, &sums));
    train_formula formula = {plain ? TRAIN_SOFTMAX : TRAIN_LOG_SOFTMAX,
                             plain ? node->op->params.beta : 1};
    return add_result(&r, train_target_of(node, 0), formula, dense(&r, node->derivative),
                      dense(&r, r.output), by_group(&r, sums));
}

ferry_status train_l2_normalization(train_node *node) {
    const float least_norm = 1e-6F;
    reduction r = reduction_of_rows(node);
    int32_t projections, squares, rejection;
    FERRY_TRY(sum_groups(&r, TRAIN_TIMES, node->derivative, dense(&r, r.output), &projections));
    FERRY_TRY(sum_groups(&r, TRAIN_TIMES, r.input, dense(&r, r.input), &squares));
    FERRY_TRY(train_temporary(node, cpu_space_points(&r.space), &rejection));
    FERRY_TRY(add_result(&r, (train_target){rejection}, (train_formula){TRAIN_REJECTION, 1},
                         dense(&r, node->derivative), dense(&r, r.output),
                         by_group(&r, projections)));
    return add_result(&r, train_target_of(node, 0), (train_formula){TRAIN_OVER_ROOT, 1, least_norm},
                      dense(&r, rejection), by_group(&r, squares), unused);
}

typedef struct product {
    cpu_space space;
    cpu_access reduced;
    size_t groups;
    int32_t input, derivative;
    train_target target;
} product;

/* An element's slope is the product of those before it and those after it. Nothing is divided, so
 * zeros need no care. */
static ferry_status run_product(void *state, const ferry_call *call) {
    const product *p = state;
    const float *input = ferry_call_data(call, p->input);
    const float *derivative = ferry_call_data(call, p->derivative);
    float *result = ferry_call_data(call, p->target.tensor);
    float *running = ferry_call_scratch(call), *before = running + p->groups;
    size_t at[CPU_MAX_AXES] = {0}, count = cpu_space_points(&p->space);
    for (size_t group = 0; group < p->groups; group++)
        running[group] = 1;
    for (size_t i = 0; i < count; i++, train_advance(&p->space, p->space.rank, at)) {
        ptrdiff_t group = train_locate(&p->reduced, p->space.rank, at);
        before[i] = running[group];
        running[group] *= input[i];
    }
    /* Walking the elements from the end walks the groups from the end too. */
    for (size_t group = 0; group < p->groups; group++)
        running[group] = derivative[p->groups - 1 - group];
    for (size_t i = count; i-- > 0; train_advance(&p->space, p->space.rank, at)) {
        ptrdiff_t group = train_locate(&p->reduced, p->space.rank, at);
        result[i] = (p->target.accumulate ? result[i] : 0) + before[i] * running[group];
        running[group] *= input[i];
    }
    return FERRY_OK;
}

ferry_status train_product_of_elements(train_node *node) {
    reduction r = reduction_over(node, node->op->geometry.axes);
    product p = {r.space, r.reduced, r.groups, r.input, node->derivative, train_target_of(node, 0)};
    return train_add_step(node->lowering,
                          &(train_step){"product_backward", run_product, &p, sizeof p,
                                        .scratch_floats = r.groups + cpu_space_points(&r.space),
                                        .read_count = 2, .reads = {p.derivative, p.input},
                                        .target_count = 1, .targets = {p.target}});
}
