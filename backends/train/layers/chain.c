/* Decides how a chain is sliced and shared, and lays out its scratch. */
#include "train/layers/chain.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

static size_t bias_period(size_t channels) {
    enum { LEAST = 128, MOST = 2048 };
    size_t period = channels;
    while (period < LEAST || (period % 16 != 0 && period < MOST))
        period *= 2;
    return period;
}

static train_stage stage_of(const train_layer *layer) {
    const train_method *method = &layer->method;
    train_stage stage = {.layer = *layer,
                         .copies = layer->output >= 0 || method->has_margins,
                         .period = bias_period(layer->channels)};
    if (layer->gradient.tensor >= 0)
        stage.gradient_floats =
            method->finish ? method->sum_floats : layer->channels * train_filter_depth(layer);
    return stage;
}

static size_t liked_images(const train_layer *layer) {
    return cpu_max(layer->method.slice_pixels / (layer->down.input * layer->across.input), 1);
}

static bool is_even(size_t samples, size_t workers) {
    return samples % workers == 0 || samples >= 4 * workers;
}

/* Whether each worker has enough pixels to repay a gradient of its own. */
static bool repays_own_sums(const train_layer *layer, size_t workers) {
    enum { LEAST_PIXELS = 96 };
    return layer->gradient.tensor < 0 ||
           layer->images * layer->down.output * layer->across.output >= LEAST_PIXELS * workers;
}

train_chain train_chain_begin(const cpu_context *context, const train_layer *layer, size_t batch) {
    train_chain chain = {.workers = train_workers_for(context, layer),
                         .samples = layer->images / cpu_max(layer->method.image_multiple, 1),
                         .stage_count = 1,
                         .stages = {stage_of(layer)}};
    if (chain.samples % batch == 0 && is_even(batch, chain.workers))
        chain.samples = batch;
    bool apart = is_even(chain.samples, chain.workers) && repays_own_sums(layer, chain.workers);
    chain.teams = apart ? chain.workers : 1;
    chain.slice_samples = cpu_divide_up(chain.samples, chain.teams);
    return chain;
}

bool train_chain_extend(const cpu_context *context, train_chain *chain, const train_layer *layer) {
    const size_t cache_floats = context->cache_bytes / sizeof(float);
    size_t count = chain->stage_count, passed = layer->images * train_output_floats(layer);
    if (count == TRAIN_MOST_STAGES || chain->teams != chain->workers ||
        train_workers_for(context, layer) != chain->workers ||
        layer->images % chain->samples != 0 || !repays_own_sums(layer, chain->workers) ||
        passed / chain->workers < cache_floats / 8)
        return false;
    chain->stages[count] = stage_of(layer);
    size_t samples = 1, largest = 0, weights = 0;
    for (size_t i = 0; i <= count; i++) {
        const train_layer *each = &chain->stages[i].layer;
        size_t images = each->images / chain->samples;
        samples = cpu_max(samples, liked_images(each) / images);
        largest = cpu_max(largest, i > 0 ? images * train_output_floats(each) : 0);
        weights += 2 * chain->stages[i].gradient_floats;
    }
    /* Every slice passes over all the weights, which must stay in the cache beside it. */
    if (weights > cache_floats / 3 || (samples > 1 && samples * largest > cache_floats / 6))
        return false;
    size_t own = cpu_divide_up(chain->samples, chain->teams);
    chain->slice_samples = cpu_divide_up(own, cpu_divide_up(own, samples));
    chain->between_floats = cpu_round_up(chain->slice_samples * largest, 16);
    train_stage *added = &chain->stages[chain->stage_count++];
    const train_layer *reader = &added[-1].layer;
    /* An input clamp sums by the reader's channels, and a fully connected layer may regroup them.
     */
    added->passed = reader->method.takes_input_clamp && reader->input_channels == layer->channels &&
                    layer->output >= 0 && !layer->method.has_margins;
    added->copies &= !added->passed;
    return true;
}

static size_t reserve(size_t *total, size_t floats) {
    size_t place = *total;
    *total += cpu_round_up(floats, 16);
    return place;
}

static void lay_out(train_chain *chain) {
    train_stage *end = chain->stages + chain->stage_count;
    size_t copy_floats = 0, method_floats = 0;
    for (train_stage *stage = chain->stages; stage < end; stage++) {
        const train_layer *layer = &stage->layer;
        size_t unit = cpu_max(layer->method.image_multiple, 1);
        size_t units = chain->slice_samples * (layer->images / chain->samples) / unit;
        stage->slice_images =
            unit * cpu_divide_up(units, cpu_divide_up(units, liked_images(layer)));
        if (stage->copies && !layer->method.has_margins)
            copy_floats = cpu_max(copy_floats, stage->slice_images * layer->image_floats);
        method_floats = cpu_max(method_floats, layer->method.scratch_floats);
    }
    reserve(&chain->worker_floats, method_floats);
    reserve(&chain->team_floats, cpu_min(chain->stage_count - 1, 2) * chain->between_floats);
    /* Copies share their place, unless they have margins that must stay zero. */
    size_t common_copy = reserve(&chain->worker_floats, copy_floats);
    for (train_stage *stage = chain->stages; stage < end; stage++) {
        const train_layer *layer = &stage->layer;
        stage->copy = layer->method.has_margins ? reserve(&chain->worker_floats,
                                                          stage->slice_images * layer->image_floats)
                                                : common_copy;
        stage->bias_sums = reserve(&chain->worker_floats, stage->period);
        if (chain->teams > 1 || layer->method.finish)
            stage->sums = reserve(&chain->team_floats, stage->gradient_floats);
        if (train_prepares_filter(layer))
            stage->prepared = reserve(&chain->common_floats, layer->method.prepared_floats);
    }
}

static void plan_lookahead(const cpu_context *context, train_chain *chain) {
    double floats = 0, multiplications = 0;
    for (size_t i = 0; i < chain->stage_count; i++) {
        const train_layer *layer = &chain->stages[i].layer;
        double inputs = (double)(layer->images * train_input_floats(layer));
        double outputs = (double)(layer->images * train_output_floats(layer));
        int results = (layer->result.tensor >= 0) + (layer->gradient.tensor >= 0);
        floats += inputs * ((layer->input >= 0) +
                            (i + 1 == chain->stage_count && layer->result.tensor >= 0));
        floats += i == 0 ? outputs * (1 + (layer->output >= 0)) : 0;
        multiplications +=
            outputs * (double)train_filter_depth(layer) * results / fmax(layer->method.saving, 1);
    }
    double vectors = multiplications / (double)train_kernels_of(context).product->lanes;
    chain->prefetch_rate = cpu_prefetch_rate(floats, vectors);
    chain->reach = context->cache_bytes / 8 / sizeof(float);
}

static void destroy(void *state) {
    const train_method *method = &((train_chain *)state)->stages[0].layer.method;
    method->destroy(method->plan);
}

ferry_status train_chain_add_step(cpu_lowering *lowering, train_chain *chain) {
    lay_out(chain);
    plan_lookahead(lowering->context, chain);
    const train_layer *first = &chain->stages[0].layer;
    char kernel[TRAIN_MOST_STAGES * 32] = "";
    train_step step = {kernel,
                       train_chain_run,
                       chain,
                       sizeof *chain,
                       .scratch_floats = chain->common_floats + chain->teams * chain->team_floats +
                                         chain->workers * chain->worker_floats,
                       .read_count = 1,
                       .reads = {first->derivative},
                       .target_count = 1,
                       .targets = {chain->stages[chain->stage_count - 1].layer.result},
                       .destroy = first->method.destroy ? destroy : NULL};
    for (size_t i = 0; i < chain->stage_count; i++) {
        const train_layer *layer = &chain->stages[i].layer;
        step.reads[step.read_count++] = layer->output;
        step.reads[step.read_count++] = layer->input;
        step.reads[step.read_count++] = layer->filter;
        step.targets[step.target_count++] = layer->gradient;
        step.targets[step.target_count++] = layer->bias_gradient;
        size_t used = strlen(kernel), earlier = 0;
        while (strcmp(chain->stages[earlier].layer.method.kernel, layer->method.kernel) != 0)
            earlier++;
        if (earlier == i)
            snprintf(kernel + used, sizeof kernel - used, "%s%s", used ? "+" : "",
                     layer->method.kernel);
    }
    return train_add_step(lowering, &step);
}
