/* ROPE turns the derivative back by the same angles. */
#include "common/view.h"
#include "train/base/train.h"
#include "train/kernels/attention.h"

typedef struct rope {
    const train_attention_kernels *kernels;
    const ferry_operator *op;
    int32_t derivative;
    train_target result;
    size_t rows, channels;
    cpu_view angles;
} rope;

static void rotate_rows(void *user, size_t begin, size_t end, int32_t worker) {
    (void)worker;
    const ferry_call *call = ((const cpu_job *)user)->call;
    const rope *r = ((const cpu_job *)user)->state;
    for (size_t first = begin * r->channels; first < end * r->channels; first += r->channels) {
        const ptrdiff_t angle = cpu_access_at(&r->angles.space, &r->angles.access, first);
        r->kernels->rotate_back(
            &(train_rotation){r->channels, (float *)ferry_call_data(call, r->derivative) + first,
                              (float *)ferry_call_data(call, r->op->inputs[1]) + angle,
                              (float *)ferry_call_data(call, r->op->inputs[2]) + angle,
                              (float *)ferry_call_data(call, r->result.tensor) + first,
                              r->op->params.mode == 1, r->result.accumulate});
    }
}

static ferry_status run(void *state, const ferry_call *call) {
    const rope *r = state;
    return cpu_run_job(r, call, r->rows, 4 * r->channels, rotate_rows);
}

ferry_status train_rope(train_node *node) {
    const ferry_operator *op = node->op;
    const ferry_shape *shape = train_shape(node, op->inputs[0]);
    rope r = {train_kernels_of(node->lowering->context).attention,
              op,
              node->derivative,
              train_target_of(node, 0),
              cpu_axes_elements(shape, 0, shape->rank - 1),
              (size_t)shape->dims[shape->rank - 1],
              cpu_broadcast_view(train_shape(node, op->inputs[1]), shape)};
    cpu_view_simplify(&r.angles);
    return train_add_step(
        node->lowering, &(train_step){"rope_backward", run, &r, sizeof r, .read_count = 3,
                                      .reads = {r.derivative, op->inputs[1], op->inputs[2]},
                                      .target_count = 1, .targets = {r.result}, .in_place = true});
}
