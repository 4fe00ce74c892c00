/* One pass gives the derivatives of both of a GLU's inputs. */
#include "train/base/train.h"
#include "train/kernels/formula.h"

enum { UNIT = 256 };

typedef struct glu {
    const train_formula_kernels *kernels;
    const ferry_operator *op;
    int32_t derivative;
    train_target results[2];
    size_t count;
} glu;

static void compute_units(void *user, size_t begin, size_t end, int32_t worker) {
    (void)worker;
    const ferry_call *call = ((const cpu_job *)user)->call;
    const glu *g = ((const cpu_job *)user)->state;
    const ferry_params *params = &g->op->params;
    const size_t first = begin * UNIT;
    train_gated_unit unit = {params->mode == 0     ? TRAIN_SWISH
                             : params->approximate ? TRAIN_GELU_TANH
                                                   : TRAIN_GELU,
                             cpu_min(end * UNIT, g->count) - first,
                             (float *)ferry_call_data(call, g->derivative) + first};
    for (size_t i = 0; i < 2; i++) {
        unit.inputs[i] = (float *)ferry_call_data(call, g->op->inputs[i]) + first;
        if (g->results[i].tensor >= 0)
            unit.results[i] = (float *)ferry_call_data(call, g->results[i].tensor) + first;
        unit.accumulate[i] = g->results[i].accumulate;
    }
    g->kernels->ungate(&unit);
}

static ferry_status run(void *state, const ferry_call *call) {
    const glu *g = state;
    return cpu_run_job(g, call, cpu_divide_up(g->count, UNIT), (size_t)8 * UNIT, compute_units);
}

ferry_status train_glu(train_node *node) {
    const ferry_operator *op = node->op;
    const glu g = {train_kernels_of(node->lowering->context).formula,
                   op,
                   node->derivative,
                   {train_target_of(node, 0), train_target_of(node, 1)},
                   train_elements(node, op->outputs[0])};
    train_step step = {"glu_backward",
                       run,
                       &g,
                       sizeof g,
                       .read_count = 3,
                       .reads = {g.derivative, op->inputs[0], op->inputs[1]},
                       .in_place = true};
    train_list_targets(&step, g.results, 2);
    return train_add_step(node->lowering, &step);
}
