/* Gated activations: x * logistic(x), and that or GELU times a second tensor. */
#include "compile/rewrite/rule.h"

/* The LOGISTIC in a product of x and logistic(x); or NULL. */
static const ferry_operator *gate_of(const rewriting *self, const ferry_operator *product) {
    for (int32_t side = 0; product && side < 2; side++) {
        int32_t x = product->inputs[!side];
        const ferry_operator *gate =
            rewrite_made_by(self, product->inputs[side], FERRY_OP_LOGISTIC);
        if (gate && rewrite_base(self, gate->inputs[0]) == rewrite_base(self, x) &&
            (gate->inputs[0] == x || rewrite_same_encoding(self, gate->inputs[0], x)) &&
            rewrite_elements(self, x) == rewrite_elements(self, product->outputs[0]))
            return gate;
    }
    return NULL;
}

bool rewrite_swish(rewriting *self) {
    const ferry_operator *gate = gate_of(self, self->root);
    if (!gate || self->root->params.activation != FERRY_ACTIVATION_NONE)
        return false;
    int32_t x = gate->inputs[0];
    /* LOGISTIC of int16 follows a table of its own. */
    if (rewrite_tensor(self, x)->type == FERRY_INT16 ||
        rewrite_add(self, FERRY_OP_SWISH, &x, 1, NULL) < 0)
        return false;
    if (!rewrite_is_float(self, x)) {
        self->whole->op->intermediates = gate->outputs;
        self->whole->op->intermediate_count = 1;
    }
    return true;
}

bool rewrite_glu(rewriting *self) {
    const ferry_operator *product = self->root;
    size_t elements = rewrite_elements(self, product->outputs[0]);
    if (product->params.activation != FERRY_ACTIVATION_NONE ||
        !rewrite_is_float(self, product->outputs[0]) ||
        rewrite_elements(self, product->inputs[0]) != elements ||
        rewrite_elements(self, product->inputs[1]) != elements)
        return false;
    for (int32_t side = 0; side < 2; side++) {
        int32_t activated = rewrite_base(self, product->inputs[side]);
        const ferry_operator *gelu = rewrite_made_by(self, activated, FERRY_OP_GELU);
        const ferry_operator *inner =
            gelu ? gelu : gate_of(self, rewrite_made_by(self, activated, FERRY_OP_MUL));
        if (!inner)
            continue;
        ferry_shape shape = *rewrite_shape(self, product->outputs[0]);
        int32_t gate = rewrite_reshape(self, inner->inputs[0], shape);
        int32_t linear = rewrite_reshape(self, product->inputs[!side], shape);
        rewrite_add(self, FERRY_OP_GLU, FERRY_LIST(gate, linear),
                    FERRY_PARAMS(.mode = gelu != NULL, .approximate = inner->params.approximate));
        return true;
    }
    return false;
}
