#include "train/layers/chain.h"

#include <string.h>

typedef struct worker {
    const train_chain *chain;
    const ferry_call *call;
    size_t index, team, part, parts;
    cpu_range samples; /* its team's */
} worker;

static float *team_scratch(const worker *w, size_t team) {
    return (float *)ferry_call_scratch(w->call) + w->chain->common_floats +
           team * w->chain->team_floats;
}

static float *worker_scratch(const worker *w, size_t index) {
    return team_scratch(w, w->chain->teams) + index * w->chain->worker_floats;
}

static float *data_from(const worker *w, int32_t tensor, size_t offset) {
    return tensor < 0 ? NULL : (float *)ferry_call_data(w->call, tensor) + offset;
}

static float *gradient_sums(const worker *w, const train_stage *stage, size_t team) {
    float *gradient = data_from(w, stage->layer.gradient.tensor, 0);
    if (!gradient || (team == 0 && !stage->layer.method.finish))
        return gradient;
    return team_scratch(w, team) + stage->sums;
}

static float *prepared_filter(const worker *w, const train_stage *stage) {
    return (float *)ferry_call_scratch(w->call) + stage->prepared;
}

static void meet(const worker *w, size_t workers) {
    if (workers > 1)
        w->call->host->barrier(w->call->host);
}

static void begin_stage(const worker *w, const train_stage *stage) {
    const train_layer *layer = &stage->layer;
    if (train_prepares_filter(layer)) {
        layer->method.prepare(layer, data_from(w, layer->filter, 0), prepared_filter(w, stage),
                              w->index, w->chain->workers);
        meet(w, w->chain->workers);
    }
    memset(worker_scratch(w, w->index) + stage->bias_sums, 0, stage->period * sizeof(float));
    if (layer->method.has_margins)
        memset(worker_scratch(w, w->index) + stage->copy, 0,
               stage->slice_images * layer->image_floats * sizeof(float));
}

/* Takes some images' derivative through the activation, and sums the bias's gradient meanwhile.
 * Each worker of a team does all of it, which costs less than waiting for the others. */
static const float *pass_activation(const worker *w, const train_stage *stage, size_t first_image,
                                    size_t images, const float *derivative) {
    const train_layer *layer = &stage->layer;
    size_t height = layer->down.output, line = layer->across.output * layer->channels;
    float *copy = worker_scratch(w, w->index) + stage->copy +
                  layer->down.margin * layer->line_floats + layer->across.margin * layer->channels;
    train_gate gate = {.period = stage->period, .low = layer->low, .high = layer->high};
    if (layer->bias_gradient.tensor >= 0 && w->part == 0)
        gate.sums = worker_scratch(w, w->index) + stage->bias_sums;
    if (!stage->copies && !gate.sums)
        return derivative;
    size_t lines = images * height;
    size_t run = layer->image_floats == height * line ? lines : 1;
    gate.count = run * line;
    for (size_t y = 0; y < lines; y += run) {
        gate.derivative = derivative + y * line;
        gate.output = data_from(w, layer->output, (first_image * height + y) * line);
        if (stage->copies)
            gate.result = copy + y / height * layer->image_floats + y % height * layer->line_floats;
        layer->formulas->gate(&gate);
    }
    return stage->copies ? copy : derivative;
}

static void look_ahead(const worker *w, train_lookahead *lookahead, int32_t tensor,
                       cpu_range images, size_t floats) {
    if (tensor < 0 || images.begin >= images.end || w->parts > 1)
        return;
    lookahead->ranges[lookahead->count].at = (uintptr_t)data_from(w, tensor, images.begin * floats);
    lookahead->ranges[lookahead->count++].end =
        (uintptr_t)data_from(w, tensor, images.end * floats);
}

/* What comes from memory after a stage's slice that ends at `image`, of `images` in all. */
static train_lookahead next_reads(const worker *w, const train_stage *stage, cpu_range images,
                                  size_t image) {
    const train_chain *chain = w->chain;
    size_t each = stage->layer.images / chain->samples;
    if (image == images.end) {
        bool last = stage == &chain->stages[chain->stage_count - 1];
        size_t sample = (last ? images.end : images.begin) / each;
        stage = last ? chain->stages : stage + 1;
        each = stage->layer.images / chain->samples;
        image = sample * each;
        images.end = cpu_min(sample + chain->slice_samples, w->samples.end) * each;
    }
    const train_layer *layer = &stage->layer;
    cpu_range next = {image, cpu_min(image + stage->slice_images, images.end)};
    train_lookahead lookahead = {0};
    look_ahead(w, &lookahead, layer->input, next, train_input_floats(layer));
    if (stage == chain->stages) {
        look_ahead(w, &lookahead, layer->output, next, train_output_floats(layer));
        look_ahead(w, &lookahead, layer->derivative, next, train_output_floats(layer));
    }
    return lookahead;
}

/* `derivative` and `result` start at the first of the images. */
static void run_stage(const worker *w, const train_stage *stage, cpu_range images, bool first,
                      const float *derivative, float *result) {
    const train_layer *layer = &stage->layer;
    bool direct = w->team == 0 && !layer->method.finish;
    train_lookahead lookahead;
    train_slice slice = {.lookahead = &lookahead,
                         .part = w->part,
                         .parts = w->parts,
                         .worker = w->index,
                         .filter = train_prepares_filter(layer) ? prepared_filter(w, stage)
                                                                : data_from(w, layer->filter, 0),
                         .gradient = gradient_sums(w, stage, w->team),
                         .adds_to_gradient = !first || (direct && layer->gradient.accumulate),
                         .scratch = worker_scratch(w, w->index)};
    for (size_t image = images.begin; image < images.end; image += slice.images) {
        size_t done = image - images.begin;
        slice.images = cpu_min(stage->slice_images, images.end - image);
        slice.input = data_from(w, layer->input, image * train_input_floats(layer));
        slice.result = result ? result + done * train_input_floats(layer) : NULL;
        slice.derivative = pass_activation(w, stage, image, slice.images,
                                           derivative + done * train_output_floats(layer));
        lookahead = next_reads(w, stage, images, image + slice.images);
        layer->method.compute(layer, &slice);
        slice.adds_to_gradient = true;
    }
}

static void run_slice(const worker *w, cpu_range samples, bool first) {
    const train_chain *chain = w->chain;
    const float *derivative = NULL;
    for (size_t i = 0; i < chain->stage_count; i++) {
        const train_layer *layer = &chain->stages[i].layer;
        size_t each = layer->images / chain->samples;
        cpu_range images = {samples.begin * each, samples.end * each};
        if (i == 0)
            derivative = data_from(w, layer->derivative, images.begin * train_output_floats(layer));
        float *result =
            i + 1 < chain->stage_count
                ? team_scratch(w, w->team) + i % 2 * chain->between_floats
                : data_from(w, layer->result.tensor, images.begin * train_input_floats(layer));
        run_stage(w, &chain->stages[i], images, first, derivative, result);
        derivative = result;
    }
}

static void add_bias_sums(const worker *w, const train_stage *stage) {
    const train_layer *layer = &stage->layer;
    float *gradient = data_from(w, layer->bias_gradient.tensor, 0);
    if (!layer->bias_gradient.accumulate)
        memset(gradient, 0, layer->channels * sizeof *gradient);
    for (size_t index = 0; index < w->chain->teams; index++)
        for (size_t at = 0; at < stage->period; at += layer->channels)
            layer->formulas->add_scaled(gradient, worker_scratch(w, index) + stage->bias_sums + at,
                                        1, layer->channels);
}

static void add_gradient_sums(const worker *w, const train_stage *stage) {
    const train_layer *layer = &stage->layer;
    float *sums = gradient_sums(w, stage, 0);
    cpu_range own = cpu_share(stage->gradient_floats, 16, w->index, w->chain->workers);
    for (size_t team = 1; team < w->chain->teams; team++)
        layer->formulas->add_scaled(sums + own.begin, gradient_sums(w, stage, team) + own.begin, 1,
                                    own.end - own.begin);
    if (!layer->method.finish)
        return;
    meet(w, w->chain->workers);
    layer->method.finish(layer, sums, data_from(w, layer->gradient.tensor, 0), w->index,
                         w->chain->workers);
}

static void work(void *user, int32_t index, int32_t count) {
    (void)count;
    const cpu_job *job = user;
    const train_chain *chain = job->state;
    const worker w = {chain,
                      job->call,
                      (size_t)index,
                      (size_t)index % chain->teams,
                      (size_t)index / chain->teams,
                      chain->workers / chain->teams,
                      cpu_share(chain->samples, 1, (size_t)index % chain->teams, chain->teams)};
    const train_stage *end = chain->stages + chain->stage_count;
    for (const train_stage *stage = chain->stages; stage < end; stage++)
        begin_stage(&w, stage);
    cpu_range own = w.samples;
    for (size_t sample = own.begin; sample < own.end; sample += chain->slice_samples)
        run_slice(&w, (cpu_range){sample, cpu_min(sample + chain->slice_samples, own.end)},
                  sample == own.begin);
    meet(&w, chain->teams);
    for (const train_stage *stage = chain->stages; stage < end; stage++) {
        if (stage->layer.bias_gradient.tensor >= 0 && w.index == chain->teams - 1)
            add_bias_sums(&w, stage);
        if (stage->layer.gradient.tensor >= 0)
            add_gradient_sums(&w, stage);
    }
}

ferry_status train_chain_run(void *state, const ferry_call *call) {
    const train_chain *chain = state;
    cpu_job job = {chain, call};
    if (chain->workers == 1)
        work(&job, 0, 1);
    else
        call->host->run_on_workers(call->host, work, &job);
    const train_method *method = &chain->stages[0].layer.method;
    if (method->has_failed && method->has_failed(method->plan))
        return call->host->fail(call->host, FERRY_BACKEND_ERROR, "%s failed", method->kernel);
    return FERRY_OK;
}
