/* Losses, checks and gradient appliers. */
#include "opencl/operators/rules.h"

#include <math.h>
#include <string.h>

/* A training step waits here and for the check: no weight may change after either has failed. */
static ferry_status run_loss(step *self, const ferry_call *call) {
    const ferry_host *host = call->host;
    const loss_params *p = &self->launches->params.loss;
    ferry_buffer place = call->buffers[self->node->loss->value];
    float value = 0;
    FERRY_TRY(run_launches(self, call));
    FERRY_TRY(queue_read(self->device, place, sizeof value, &value));
    if (p->class_targets && value == -INFINITY)
        return host->fail(host, FERRY_BAD_DATA,
                          "a label is out of range: the model has the classes 0 to %d",
                          p->layout.length - 1);
    if (!isfinite(value))
        return host->fail(host, FERRY_NOT_FINITE,
                          "the loss is %s: check the data, or lower the learning rate",
                          isnan(value) ? "NaN" : "infinite");
    return FERRY_OK;
}

void launch_loss(draft *self, const ferry_loss_node *loss) {
    view prediction = tensor_view(self, loss->prediction), target = tensor_view(self, loss->target);
    sink derivative = {tensor_view(self, loss->derivative), loss->accumulate};
    loss_params p = {
        .layout = rows_of(&prediction),
        .cross_entropy = loss->type == FERRY_LOSS_CCE,
        .binary = loss->type == FERRY_LOSS_BCE,
        .absolute = loss->type == FERRY_LOSS_MAE,
        .huber = loss->type == FERRY_LOSS_HUBER,
        .product = loss->type == FERRY_LOSS_CUSTOM,
        .has_weights = loss->row_weights != FERRY_NO_TENSOR,
        .delta = loss->huber_delta,
        .kept = 1 - loss->label_smoothing,
        .class_targets = self->partition->tensors[loss->target]->type == FERRY_INT32,
        .has_derivative = view_exists(&derivative.view),
        .accumulate = loss->accumulate,
        .logit_scale = loss->logit_scale,
    };
    float terms = (float)(p.cross_entropy ? p.layout.rows : view_elements(&prediction));
    p.weight = p.has_weights ? loss->weight : loss->weight / terms;
    p.spread = loss->label_smoothing / (float)(p.binary ? 2 : p.layout.length);
    view shares = scratch_view(self, (ferry_shape){1, {p.layout.rows}}, FERRY_NHWC);
    launch_request request = {draft_program(self, "loss", ""),
                              &p,
                              sizeof p,
                              5,
                              {{prediction.region, FERRY_READ},
                               {target.region, FERRY_READ},
                               {tensor_view(self, loss->row_weights).region, FERRY_READ},
                               {shares.region, FERRY_WRITE},
                               sink_argument(derivative)}};
    launch_groups(self, &request, p.layout.rows, 1, p.layout.length);
    launch_reduce(self, REDUCE_SUM, 1, shares, (sink){tensor_view(self, loss->value)});
    self->step.run = run_loss;
}

static ferry_status run_check(step *self, const ferry_call *call) {
    for (launch *each = self->launches; each; each = each->next) {
        int32_t *limit = &each->params.check.limit_bits, old = *limit;
        memcpy(limit, &call->update->gradient_limit, sizeof *limit);
        each->is_bound &= *limit == old;
    }
    int32_t flag = 0;
    FERRY_TRY(run_launches(self, call));
    FERRY_TRY(queue_read(self->device, call->scratch, sizeof flag, &flag));
    return flag ? call->host->fail(call->host, FERRY_NOT_FINITE, "a gradient is NaN or too large")
                : FERRY_OK;
}

void launch_check(draft *self, const ferry_node *node) {
    region flag = draft_scratch(self, sizeof(int32_t));
    for (int32_t i = -1; i < node->read_count; i++) {
        view gradient = tensor_view(self, i < 0 ? FERRY_NO_TENSOR : node->reads[i]);
        check_params p = {.items = i < 0 ? 0 : view_elements(&gradient), .limit_bits = INT32_MAX};
        launch_request request = {draft_program(self, "check", ""),
                                  &p,
                                  sizeof p,
                                  2,
                                  {{gradient.region, FERRY_READ}, {flag, FERRY_READ_WRITE}}};
        launch_items(self, &request, i < 0 ? 1 : divide_up(p.items, self->step.device->vector));
    }
    self->step.run = run_check;
}

static ferry_status run_apply(step *self, const ferry_call *call) {
    apply_params *p = &self->launches->params.apply;
    p->rate = call->update->rate;
    p->momentum = call->update->momentum;
    p->beta1 = call->update->beta1;
    p->beta2 = call->update->beta2;
    p->epsilon = call->update->epsilon;
    p->decay = call->update->decay;
    self->launches->is_bound = false;
    return run_launches(self, call);
}

void launch_apply(draft *self, const ferry_apply_node *apply) {
    view weight = tensor_view(self, apply->weight);
    apply_params p = {.items = view_elements(&weight),
                      .adam = apply->optimizer != FERRY_OPTIMIZER_SGD,
                      .has_momentum = apply->slots[0] != FERRY_NO_TENSOR};
    launch_request request = {draft_program(self, "apply", ""),
                              &p,
                              sizeof p,
                              4,
                              {{tensor_view(self, apply->gradient).region, FERRY_READ},
                               {weight.region, FERRY_READ_WRITE},
                               {tensor_view(self, apply->slots[0]).region, FERRY_READ_WRITE},
                               {tensor_view(self, apply->slots[1]).region, FERRY_READ_WRITE}}};
    launch_items(self, &request, divide_up(p.items, self->step.device->vector));
    self->step.run = run_apply;
}
