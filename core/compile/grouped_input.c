#include "compile/grouped_input.h"

#include "graph/grouped_weights.h"

ferry_status choose_input_groups(compilation *self, ferry_operator *op) {
    bool meet = false;
    if (!op->params.weight_only && ferry_operator_input(op, 1) >= 0 && op->inputs[0] >= 0 &&
        tensor_at(self, op->inputs[0])->tensor.type == FERRY_FLOAT32 &&
        !weights_meet_groups(self->plan->graph, &tensor_at(self, op->inputs[1])->tensor,
                             &self->scratch, &self->layer_weights, &meet))
        return FAIL_NO_MEMORY(self->error);
    op->params.mode = meet;
    return FERRY_OK;
}
