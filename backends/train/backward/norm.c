/* Layer, RMS, group and instance norms. The statistics are found again from the input. Each part of
 * the work sums gradients of its own, and a map then adds those. */
#include "train/kernels/norm.h"
#include "train/backward/map.h"

#include <string.h>

enum { GAMMA, BETA, PARAMETERS };

typedef struct norm {
    const train_norm_kernels *kernels;
    int32_t input, derivative, gamma;
    int32_t sums[PARAMETERS]; /* [parts, channels]; FERRY_NO_TENSOR if not wanted */
    train_target result;
    size_t samples, before, channels, after, groups; /* a row counts as a sample */
    size_t gamma_count, parts, padded_channels;
    float epsilon;
    bool by_rows, has_mean;
} norm;

/* A part's scratch memory has gamma for each channel, and then the facts. */
static size_t part_floats(const norm *n) {
    return n->padded_channels * (1 + (n->by_rows ? 0 : TRAIN_CHANNEL_FACTS));
}

static float *data_or_null(const ferry_call *call, int32_t tensor, size_t offset) {
    return tensor < 0 ? NULL : (float *)ferry_call_data(call, tensor) + offset;
}

static double sum_of(const float *values, const float *factors, cpu_range channels) {
    double sum = 0;
    for (size_t i = channels.begin; i < channels.end; i++)
        sum += (double)values[i] * (factors ? factors[i] : 1);
    return sum;
}

static void solve_group(const norm *n, const train_norm_sample *s, cpu_range channels,
                        const float *gamma, float *const sums[PARAMETERS]) {
    float *const *facts = s->facts;
    const double count = (double)(n->before * n->after * (channels.end - channels.begin));
    const double inverse =
        1 / sqrt(sum_of(facts[TRAIN_SUM_CC], NULL, channels) / count + n->epsilon);
    const double along = sum_of(facts[TRAIN_SUM_DC], gamma, channels) / count;
    const double plain = sum_of(facts[TRAIN_SUM_D], gamma, channels) / count;
    for (size_t i = channels.begin; i < channels.end; i++) {
        facts[TRAIN_OF_D][i] = (float)(gamma[i] * inverse);
        facts[TRAIN_OF_C][i] = (float)(-along * inverse * inverse * inverse);
        facts[TRAIN_CONSTANT][i] = (float)(-plain * inverse);
        if (sums[GAMMA])
            sums[GAMMA][i] += (float)(facts[TRAIN_SUM_DC][i] * inverse);
        if (sums[BETA])
            sums[BETA][i] += facts[TRAIN_SUM_D][i];
    }
}

static void differentiate_groups(const norm *n, const train_norm_sample *s, const float *gamma,
                                 float *const sums[PARAMETERS]) {
    const size_t members = n->channels / n->groups;
    memset(s->facts[TRAIN_CENTRE], 0, n->channels * sizeof(float));
    n->kernels->sum_channels(s);
    for (size_t first = 0; first < n->channels; first += members) {
        const double sum = sum_of(s->facts[TRAIN_SUM_C], NULL, (cpu_range){first, first + members});
        for (size_t i = first; i < first + members; i++)
            s->facts[TRAIN_CENTRE][i] = (float)(sum / (double)(n->before * n->after * members));
    }
    n->kernels->sum_channels(s);
    for (size_t first = 0; first < n->channels; first += members)
        solve_group(n, s, (cpu_range){first, first + members}, gamma, sums);
    if (s->result)
        n->kernels->combine_channels(s);
}

static void compute_part(const norm *n, const ferry_call *call, size_t part) {
    float *gamma = (float *)ferry_call_scratch(call) + part * part_floats(n), *sums[PARAMETERS];
    const float *given = data_or_null(call, n->gamma, 0);
    for (size_t i = 0; i < n->channels; i++)
        gamma[i] = given ? given[n->gamma_count > 1 ? i : 0] : 1;
    for (size_t k = 0; k < PARAMETERS; k++) {
        sums[k] = data_or_null(call, n->sums[k], part * n->padded_channels);
        if (sums[k])
            memset(sums[k], 0, n->channels * sizeof(float));
    }
    train_norm_sample s = {n->before, n->channels, n->after, .accumulate = n->result.accumulate};
    for (size_t k = 0; !n->by_rows && k < TRAIN_CHANNEL_FACTS; k++)
        s.facts[k] = gamma + (1 + k) * n->padded_channels;
    const cpu_range samples = cpu_share(n->samples, 1, part, n->parts);
    for (size_t i = samples.begin; i < samples.end && !ferry_host_cancelled(call->host); i++) {
        const size_t first = i * n->before * n->channels * n->after;
        s.input = data_or_null(call, n->input, first);
        s.derivative = data_or_null(call, n->derivative, first);
        s.result = data_or_null(call, n->result.tensor, first);
        if (n->by_rows)
            n->kernels->differentiate_row(
                &(train_norm_row){n->channels, s.input, s.derivative, gamma, s.result, sums[GAMMA],
                                  sums[BETA], n->epsilon, n->has_mean, s.accumulate});
        else
            differentiate_groups(n, &s, gamma, sums);
    }
}

static void compute_parts(void *user, size_t begin, size_t end, int32_t worker) {
    (void)worker;
    const cpu_job *job = user;
    for (size_t part = begin; part < end; part++)
        compute_part(job->state, job->call, part);
}

static ferry_status run(void *state, const ferry_call *call) {
    return cpu_run_parts(state, call, ((const norm *)state)->parts, compute_parts);
}

static norm describe(const train_node *node) {
    enum { FLOATS_PER_PART = 8192 };
    const ferry_operator *op = node->op;
    const ferry_shape *shape = train_shape(node, op->inputs[0]);
    const bool by_rows = op->type == FERRY_OP_LAYER_NORM || op->type == FERRY_OP_RMS_NORM;
    const int32_t axis = by_rows ? shape->rank - 1 : op->geometry.axis;
    norm n = {train_kernels_of(node->lowering->context).norm,
              op->inputs[0],
              node->derivative,
              ferry_operator_input(op, 1),
              .result = train_target_of(node, 0),
              .samples = cpu_axes_elements(shape, 0, by_rows ? axis : 1),
              .before = by_rows ? 1 : cpu_axes_elements(shape, 1, axis),
              .channels = (size_t)shape->dims[axis],
              .after = cpu_axes_elements(shape, axis + 1, shape->rank),
              .epsilon = op->params.epsilon,
              .by_rows = by_rows,
              .has_mean = op->type != FERRY_OP_RMS_NORM};
    n.groups = op->type == FERRY_OP_GROUP_NORM ? (size_t)op->params.count : n.channels;
    n.gamma_count = n.gamma < 0 ? 0 : train_elements(node, n.gamma);
    n.padded_channels = cpu_round_up(n.channels, 16);
    n.parts = cpu_min(cpu_min(n.samples, (size_t)node->lowering->context->host->threads),
                      cpu_divide_up(ferry_shape_elements(shape), FLOATS_PER_PART));
    return n;
}

static ferry_status add_up(const train_node *node, const norm *n, int32_t parameter) {
    const int32_t position = 1 + parameter;
    train_map map = train_map_over("norm_backward", (cpu_space){2, {n->parts, n->channels}},
                                   train_target_of(node, position), n->sums[parameter]);
    map.target_floats = train_elements(node, node->op->inputs[position]);
    map.operands[TRAIN_TARGET].access = (cpu_access){0, {0, map.target_floats > 1}};
    map.operands[TRAIN_D].access.strides[0] = (ptrdiff_t)n->padded_channels;
    return train_add_map(node, map);
}

ferry_status train_norm(train_node *node) {
    norm n = describe(node);
    train_step step = {"norm_backward",
                       run,
                       &n,
                       sizeof n,
                       n.parts * part_floats(&n),
                       .read_count = 2 + (n.gamma >= 0),
                       .reads = {n.derivative, n.input, n.gamma},
                       .in_place = n.result.tensor >= 0};
    if (n.result.tensor >= 0)
        step.targets[step.target_count++] = n.result;
    for (int32_t k = 0; k < PARAMETERS; k++) {
        n.sums[k] = FERRY_NO_TENSOR;
        if (train_target_of(node, 1 + k).tensor < 0)
            continue;
        FERRY_TRY(train_temporary(node, n.parts * n.padded_channels, &n.sums[k]));
        step.targets[step.target_count++] = (train_target){n.sums[k]};
    }
    FERRY_TRY(train_add_step(node->lowering, &step));
    for (int32_t k = 0; k < PARAMETERS; k++)
        if (n.sums[k] >= 0)
            FERRY_TRY(add_up(node, &n, k));
    return FERRY_OK;
}
