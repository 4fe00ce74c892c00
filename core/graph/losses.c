#include "graph/losses.h"

#include "base/memory.h"

#include <float.h>
#include <math.h>

#define LOSS(...)                                                                                  \
    { sizeof(ferry_loss_info), __VA_ARGS__ }
#define OPTIMIZER(...)                                                                             \
    { sizeof(ferry_optimizer_info), __VA_ARGS__ }

static const ferry_loss_info losses[] = {
    [FERRY_LOSS_MSE] = LOSS("mse", FERRY_FOR_VALUES),
    [FERRY_LOSS_CCE] = LOSS("cce", FERRY_FOR_CLASSES),
    [FERRY_LOSS_BCE] = LOSS("bce", FERRY_FOR_YES_OR_NO),
};

/* A velocity stops growing at 2^25 times what is added to it. */
static double sgd_gradient_limit(const ferry_training *training, double rate) {
    return fmin(FLT_MAX, (training->momentum != 0 ? SAFE_CHANGE / 0x1p25 : SAFE_CHANGE) / rate);
}

/* Adam squares its gradient, and may divide by as little as epsilon. */
static double adam_gradient_limit(const ferry_training *training, double rate) {
    return fmin(1e19, SAFE_CHANGE * fmin(training->epsilon, 1) / rate);
}

static double adam_rate_factor(const ferry_training *training, double step) {
    return sqrt(1 - pow(training->beta2, step)) / (1 - pow(training->beta1, step));
}

static const optimizer_rule optimizers[] = {
    [FERRY_OPTIMIZER_SGD] = {OPTIMIZER("sgd", "SGD", 0.01F, .has_momentum = true),
                             .gradient_limit = sgd_gradient_limit},
    [FERRY_OPTIMIZER_ADAM] = {OPTIMIZER("adam", "Adam", 0.001F), .slot_count = 2, .squares_slot = 2,
                              .sums_gradients = true, .rate_factor = adam_rate_factor,
                              .gradient_limit = adam_gradient_limit},
};

const ferry_loss_info *ferry_loss_describe(ferry_loss loss) {
    return loss > 0 && (size_t)loss < COUNT_OF(losses) ? &losses[loss] : NULL;
}

ferry_loss_kind loss_kind(ferry_loss loss) {
    const ferry_loss_info *info = ferry_loss_describe(loss);
    return info ? info->kind : 0;
}

const optimizer_rule *optimizer_rule_of(ferry_optimizer optimizer) {
    return optimizer > 0 && (size_t)optimizer < COUNT_OF(optimizers) ? &optimizers[optimizer]
                                                                     : NULL;
}

const ferry_optimizer_info *ferry_optimizer_describe(ferry_optimizer optimizer) {
    const optimizer_rule *rule = optimizer_rule_of(optimizer);
    return rule ? &rule->info : NULL;
}
