/* Where data chooses the way, every sample runs all the ways, and a SELECT takes the result. What a
 * sample computes on a way that is not its own may be NaN, and NaN times a derivative of zero is
 * still NaN. So gates, which pass nothing either way where the guard is false, stand wherever a
 * value enters the guarded part, and on both sides of each operator that reads a weight. */
#include "graph/elements.h"
#include "unroll/trace.h"

static bool is_real(const term *x) {
    return x && x->tensor.type == FERRY_FLOAT32;
}

static term *gate(trace *t, term *x, term *harmless) {
    if (x->gated_by != t->guard) {
        x->gated = APPLY(t, SELECT_V2, t->guard, x, harmless);
        x->gated_by = t->guard;
        x->gated->guard = t->guard;
    }
    return x->gated;
}

/* An integer that cannot fail the run; or -1 if none can. */
static int32_t harmless_integer(ferry_operator_type type) {
    switch (type) {
    case FERRY_OP_GATHER:
    case FERRY_OP_GATHER_ND:
    case FERRY_OP_EMBEDDING_LOOKUP:
    case FERRY_OP_SCATTER_ND:
    case FERRY_OP_REVERSE_SEQUENCE:
        return 0;
    case FERRY_OP_DIV:
    case FERRY_OP_FLOOR_DIV:
    case FERRY_OP_FLOOR_MOD:
    case FERRY_OP_POW:
        return 1;
    default:
        return -1;
    }
}

void record_guarded(trace *t, step at, term **outputs) {
    const bool is_guarded = t->guard && at.outputs->varies;
    const int32_t integer = harmless_integer(at.op->type);
    bool reads_weight = false;
    for (int32_t i = 0; is_guarded && i < at.op->input_count; i++)
        reads_weight |=
            is_real(at.inputs[i]) && !at.inputs[i]->varies && !at.inputs[i]->tensor.data;
    for (int32_t i = 0; is_guarded && i < at.op->input_count; i++) {
        term *x = at.inputs[i];
        if (!x || !x->varies)
            continue;
        if (is_real(x) && (reads_weight || x->guard != t->guard))
            at.inputs[i] = gate(t, x, trace_real_scalar(t, 1));
        else if (integer >= 0 && tensor_kind(&x->tensor) == KIND_INTEGER)
            at.inputs[i] = gate(t, x, trace_scalar(t, x->tensor.type, integer));
    }
    record_step(t, at);
    for (int32_t i = 0; i < at.op->output_count; i++) {
        term *y = &at.outputs[i];
        y->guard = t->guard;
        outputs[i] = reads_weight && is_real(y) ? gate(t, y, trace_real_scalar(t, 1)) : y;
    }
}
