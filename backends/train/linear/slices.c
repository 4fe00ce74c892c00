/* Runs a layer's method over the batch. Workers either take their own images and sum their own
 * gradients, which are added in a fixed order at the end; or, where the filter is large beside the
 * batch, they form one team and share each slice. */
#include "train/linear/layer.h"

#include <string.h>

typedef struct slicer {
    train_linear layer;
    size_t workers, teams, slice_images;
    bool copies;   /* the derivative, into a team's scratch */
    size_t period; /* of the bias's sums: whole pixels, and if it can be, whole vectors */
    size_t gradient_floats;
    /* The scratch holds the filter's own form, two parts for each team, and one for each worker. */
    size_t prepared_floats;
    size_t copy_floats, sum_floats;
    size_t bias_floats, worker_floats;
} slicer;

static float *team_scratch(const slicer *s, const ferry_call *call, size_t team) {
    return (float *)ferry_call_scratch(call) + s->prepared_floats +
           team * (s->copy_floats + s->sum_floats);
}

static float *bias_sums(const slicer *s, const ferry_call *call, size_t worker) {
    return team_scratch(s, call, s->teams) + worker * s->worker_floats;
}

static float *gradient_sums(const slicer *s, const ferry_call *call, size_t team) {
    float *gradient = ferry_call_data(call, s->layer.gradient.tensor);
    if (!gradient || (team == 0 && !s->layer.method.finish))
        return gradient;
    return team_scratch(s, call, team) + s->copy_floats;
}

static float *data_from(const ferry_call *call, int32_t tensor, size_t offset) {
    return tensor < 0 ? NULL : (float *)ferry_call_data(call, tensor) + offset;
}

static void meet(const ferry_call *call, size_t workers) {
    if (workers > 1)
        call->host->barrier(call->host);
}

static void gate_slice(const slicer *s, const ferry_call *call, const train_slice *slice,
                       size_t first_image, float *copy, float *sums) {
    const train_linear *layer = &s->layer;
    size_t height = layer->down.output, line = layer->across.output * layer->channels;
    cpu_range lines = cpu_share(slice->images * height, 1, slice->part, slice->parts);
    size_t run = layer->image_floats == height * line ? lines.end - lines.begin : 1;
    for (size_t y = lines.begin; y < lines.end; y += run) {
        size_t from = (first_image * height + y) * line;
        size_t to = y / height * layer->image_floats + y % height * layer->line_floats;
        layer->formulas->gate(
            &(train_gate){run * line, s->period, data_from(call, layer->derivative, from),
                          data_from(call, layer->output, from), s->copies ? copy + to : NULL,
                          layer->bias_gradient.tensor < 0 ? NULL : sums, layer->low, layer->high});
    }
}

static void add_bias_sums(const slicer *s, const ferry_call *call) {
    const train_linear *layer = &s->layer;
    float *gradient = ferry_call_data(call, layer->bias_gradient.tensor);
    if (!layer->bias_gradient.accumulate)
        memset(gradient, 0, layer->channels * sizeof *gradient);
    for (size_t worker = 0; worker < s->workers; worker++)
        for (size_t at = 0; at < s->period; at += layer->channels)
            layer->formulas->add_scaled(gradient, bias_sums(s, call, worker) + at, 1,
                                        layer->channels);
}

static void add_gradient_sums(const slicer *s, const ferry_call *call, size_t worker) {
    const train_linear *layer = &s->layer;
    float *sums = gradient_sums(s, call, 0);
    cpu_range own = cpu_share(s->gradient_floats, 16, worker, s->workers);
    for (size_t team = 1; team < s->teams; team++)
        layer->formulas->add_scaled(sums + own.begin, gradient_sums(s, call, team) + own.begin, 1,
                                    own.end - own.begin);
    if (!layer->method.finish)
        return;
    meet(call, s->teams);
    layer->method.finish(layer, sums, ferry_call_data(call, layer->gradient.tensor), worker,
                         s->workers);
}

static void work(void *user, int32_t index, int32_t count) {
    (void)count;
    const cpu_job *job = user;
    const ferry_call *call = job->call;
    const slicer *s = job->state;
    const train_linear *layer = &s->layer;
    size_t worker = (size_t)index, team = worker % s->teams;
    float *copy = team_scratch(s, call, team), *sums = bias_sums(s, call, worker);
    train_slice slice = {.part = worker / s->teams,
                         .parts = s->workers / s->teams,
                         .worker = worker,
                         .filter = ferry_call_data(call, layer->filter),
                         .gradient = gradient_sums(s, call, team),
                         .adds_to_gradient =
                             team == 0 && !layer->method.finish && layer->gradient.accumulate,
                         .scratch = sums + s->bias_floats};
    if (s->prepared_floats) {
        layer->method.prepare(layer, slice.filter, ferry_call_scratch(call), worker, s->workers);
        slice.filter = ferry_call_scratch(call);
        meet(call, s->workers);
    }
    memset(sums, 0, s->period * sizeof *sums);
    if (layer->method.has_margins && slice.part == 0)
        memset(copy, 0, s->copy_floats * sizeof *copy);
    copy += layer->down.margin * layer->line_floats + layer->across.margin * layer->channels;
    cpu_range images =
        cpu_share(layer->images, cpu_max(layer->method.image_multiple, 1), team, s->teams);
    for (size_t image = images.begin; image < images.end; image += slice.images) {
        slice.images = cpu_min(s->slice_images, images.end - image);
        slice.input = data_from(call, layer->input, image * train_input_floats(layer));
        slice.result = data_from(call, layer->result.tensor, image * train_input_floats(layer));
        slice.derivative =
            s->copies ? copy : data_from(call, layer->derivative, image * layer->image_floats);
        meet(call, slice.parts);
        if (s->copies || layer->bias_gradient.tensor >= 0)
            gate_slice(s, call, &slice, image, copy, sums);
        meet(call, slice.parts);
        layer->method.compute(layer, &slice);
        slice.adds_to_gradient = true;
    }
    meet(call, s->workers);
    if (layer->bias_gradient.tensor >= 0 && worker == s->workers - 1)
        add_bias_sums(s, call);
    if (slice.gradient)
        add_gradient_sums(s, call, worker);
}

static ferry_status run(void *state, const ferry_call *call) {
    const slicer *s = state;
    cpu_job job = {s, call};
    if (s->workers == 1)
        work(&job, 0, 1);
    else
        call->host->run_on_workers(call->host, work, &job);
    const train_method *method = &s->layer.method;
    if (method->has_failed && method->has_failed(method->plan))
        return call->host->fail(call->host, FERRY_BACKEND_ERROR, "%s failed", method->kernel);
    return FERRY_OK;
}

static void destroy(void *state) {
    const train_method *method = &((slicer *)state)->layer.method;
    method->destroy(method->plan);
}

/* Margins let every input of a phase read through each of its taps that meets any output. */
static void set_margins(train_axis *axis, bool wanted) {
    int64_t lowest = 0, highest = (int64_t)axis->output - 1;
    for (size_t i = 0; wanted && i < axis->tap_count; i++) {
        const train_tap *tap = &axis->taps[i];
        if (tap->first >= tap->end)
            continue;
        size_t reach = (train_phase_length(axis, tap->phase) - 1) * axis->output_step;
        lowest = tap->shift < lowest ? tap->shift : lowest;
        highest = tap->shift + (int64_t)reach > highest ? tap->shift + (int64_t)reach : highest;
    }
    axis->margin = (size_t)-lowest;
    axis->padded = (size_t)(highest - lowest + 1);
}

static size_t bias_period(size_t channels) {
    enum { LEAST = 128, MOST = 2048 };
    size_t period = channels;
    while (period < LEAST || (period % 16 != 0 && period < MOST))
        period *= 2;
    return period;
}

static void share_out(slicer *s, size_t threads) {
    const double worthwhile_multiplications = 2e5;
    enum { LEAST_OWN_PIXELS = 96 };
    const train_linear *layer = &s->layer;
    size_t pixels = layer->images * layer->down.output * layer->across.output;
    double work = (double)(pixels * layer->channels) * (double)(train_filter_depth(layer) + 16);
    size_t unit = cpu_max(layer->method.image_multiple, 1), units = layer->images / unit;
    bool even = units % threads == 0 || units >= 4 * threads;
    s->workers = work < worthwhile_multiplications ? 1 : threads;
    s->teams = even && pixels / threads >= LEAST_OWN_PIXELS ? s->workers : 1;
    size_t own = cpu_divide_up(units, s->teams);
    size_t most = layer->method.slice_pixels / (layer->down.input * layer->across.input);
    s->slice_images = unit * cpu_divide_up(own, cpu_divide_up(own, cpu_max(most, 1)));
}

ferry_status train_add_linear_step(const train_node *node, train_linear *layer) {
    const train_method *method = &layer->method;
    set_margins(&layer->down, method->has_margins);
    set_margins(&layer->across, method->has_margins);
    layer->line_floats = layer->across.padded * layer->channels;
    layer->image_floats = layer->down.padded * layer->line_floats;
    slicer s = {.layer = *layer,
                .copies = layer->output >= 0 || method->has_margins,
                .prepared_floats = layer->filter < 0 ? 0 : method->prepared_floats,
                .period = bias_period(layer->channels),
                .gradient_floats = method->finish ? method->sum_floats
                                                  : layer->channels * train_filter_depth(layer)};
    share_out(&s, (size_t)node->lowering->context->host->threads);
    s.copy_floats = s.copies ? cpu_round_up(s.slice_images * layer->image_floats, 16) : 0;
    if (layer->gradient.tensor >= 0 && (s.teams > 1 || method->finish))
        s.sum_floats = cpu_round_up(s.gradient_floats, 16);
    s.bias_floats = cpu_round_up(s.period, 16);
    s.worker_floats = s.bias_floats + cpu_round_up(method->scratch_floats, 16);
    return train_add_step(
        node->lowering,
        &(train_step){
            method->kernel, run, &s, sizeof s,
            .scratch_floats = s.prepared_floats + s.teams * (s.copy_floats + s.sum_floats) +
                              s.workers * s.worker_floats,
            .destroy = method->destroy ? destroy : NULL, .read_count = 4,
            .reads = {layer->derivative, layer->output, layer->input, layer->filter},
            .target_count = 3, .targets = {layer->result, layer->gradient, layer->bias_gradient}});
}
