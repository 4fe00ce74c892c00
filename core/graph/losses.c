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
    [FERRY_LOSS_MAE] = LOSS("mae", FERRY_FOR_VALUES),
    [FERRY_LOSS_HUBER] = LOSS("huber", FERRY_FOR_VALUES),
    [FERRY_LOSS_CUSTOM] = LOSS("custom", FERRY_FOR_DERIVATIVES),
};

/* A velocity stops growing at 2^25 times what is added to it. */
static void complete_sgd(ferry_update *update, double step) {
    (void)step;
    double change = update->momentum != 0 ? SAFE_CHANGE / 0x1p25 : SAFE_CHANGE;
    update->gradient_limit = (float)fmin(FLT_MAX, change / update->rate);
}

/* Adam squares its gradient, and may divide by as little as epsilon. */
static void complete_adam(ferry_update *update, double step) {
    double correction = sqrt(1 - pow(update->beta2, step)) / (1 - pow(update->beta1, step));
    double rate = update->rate * correction;
    update->rate = (float)rate;
    update->gradient_limit = (float)fmin(1e19, SAFE_CHANGE * fmin(update->epsilon, 1) / rate);
}

/* PyTorch adds epsilon after the bias correction. A decay past 1 would make the weights grow. */
static void complete_adamw(ferry_update *update, double step) {
    update->decay = fminf(update->decay * update->rate, 1);
    update->epsilon = (float)fmax(update->epsilon * sqrt(1 - pow(update->beta2, step)), FLT_MIN);
    complete_adam(update, step);
}

#define MOMENTS .slot_count = 2, .squares_slot = 2, .sums_gradients = true

static const optimizer_rule optimizers[] = {
    [FERRY_OPTIMIZER_SGD] = {OPTIMIZER("sgd", "SGD", 0.01F, .has_momentum = true), .epsilon = 1e-7F,
                             .complete = complete_sgd},
    [FERRY_OPTIMIZER_ADAM] = {OPTIMIZER("adam", "Adam", 0.001F), MOMENTS, .epsilon = 1e-7F,
                              .complete = complete_adam},
    [FERRY_OPTIMIZER_ADAMW] = {OPTIMIZER("adamw", "AdamW", 0.001F), MOMENTS, .epsilon = 1e-8F,
                               .weight_decay = 0.01F, .complete = complete_adamw},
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
