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

/* One call of a method: some images of one stage, in a slice of samples. */
typedef struct turn {
    cpu_range samples, images;
    size_t stage, number;
    size_t first_image; /* of the slice */
} turn;

static void begin_turns(const train_chain *chain, turn *at) {
    const train_stage *stage = &chain->stages[at->stage];
    size_t each = stage->layer.images / chain->samples;
    at->first_image = at->samples.begin * each;
    at->images = (cpu_range){
        at->first_image, cpu_min(at->first_image + stage->slice_images, at->samples.end * each)};
}

static turn first_turn(const worker *w, size_t sample, size_t number) {
    turn made = {{sample, cpu_min(sample + w->chain->slice_samples, w->samples.end)},
                 .number = number};
    begin_turns(w->chain, &made);
    return made;
}

static bool is_past_end(const turn *at) {
    return at->samples.begin >= at->samples.end;
}

static void advance(const worker *w, turn *at) {
    const train_stage *stage = &w->chain->stages[at->stage];
    size_t end = at->samples.end * (stage->layer.images / w->chain->samples);
    at->number++;
    if (at->images.end < end)
        at->images =
            (cpu_range){at->images.end, cpu_min(at->images.end + stage->slice_images, end)};
    else if (++at->stage < w->chain->stage_count)
        begin_turns(w->chain, at);
    else
        *at = first_turn(w, at->samples.end, at->number);
}

/* The memory of the turns to come. */
typedef struct prefetch_queue {
    cpu_lookahead lookahead;
    turn next;             /* the first that is not listed */
    size_t oldest, floats; /* the first range of a turn to come, and the size of all from it on */
    struct {
        size_t turn, floats;
    } notes[CPU_LOOKAHEAD_RANGES];
} prefetch_queue;

static void expect(const worker *w, prefetch_queue *f, int32_t tensor, size_t image_floats) {
    cpu_range images = f->next.images;
    if (tensor < 0)
        return;
    size_t floats = cpu_min((images.end - images.begin) * image_floats, w->chain->reach);
    f->notes[f->lookahead.end % CPU_LOOKAHEAD_RANGES].turn = f->next.number;
    f->notes[f->lookahead.end % CPU_LOOKAHEAD_RANGES].floats = floats;
    f->floats += floats;
    cpu_expect(&f->lookahead, data_from(w, tensor, images.begin * image_floats), floats);
}

static void look_ahead(const worker *w, prefetch_queue *f, const turn *now) {
    enum { MOST_PER_TURN = 4 };
    cpu_lookahead *lookahead = &f->lookahead;
    for (; f->oldest < lookahead->end &&
           f->notes[f->oldest % CPU_LOOKAHEAD_RANGES].turn <= now->number;
         f->oldest++)
        f->floats -= f->notes[f->oldest % CPU_LOOKAHEAD_RANGES].floats;
    lookahead->first = cpu_max(lookahead->first, f->oldest);
    if (f->next.number == now->number)
        advance(w, &f->next);
    for (; !is_past_end(&f->next) && f->floats < w->chain->reach &&
           lookahead->end - f->oldest + MOST_PER_TURN <= CPU_LOOKAHEAD_RANGES;
         advance(w, &f->next)) {
        const train_layer *layer = &w->chain->stages[f->next.stage].layer;
        if (f->next.stage == 0) {
            expect(w, f, layer->derivative, train_output_floats(layer));
            expect(w, f, layer->output, train_output_floats(layer));
        }
        expect(w, f, layer->input, train_input_floats(layer));
        if (f->next.stage + 1 == w->chain->stage_count)
            expect(w, f, layer->result.tensor, train_input_floats(layer));
    }
}

/* The derivatives between stages take turns in two places. */
static float *between_stages(const worker *w, size_t stage, size_t offset) {
    return team_scratch(w, w->team) + stage % 2 * w->chain->between_floats + offset;
}

static void take_turn(const worker *w, const turn *now, cpu_lookahead *lookahead) {
    const train_stage *stage = &w->chain->stages[now->stage];
    const train_layer *layer = &stage->layer;
    const size_t image = now->images.begin, done = image - now->first_image;
    const size_t inputs = train_input_floats(layer), outputs = train_output_floats(layer);
    bool last = now->stage + 1 == w->chain->stage_count;
    bool first = done == 0 && now->samples.begin == w->samples.begin;
    bool direct = w->team == 0 && !layer->method.finish;
    train_slice slice = {.images = now->images.end - image,
                         .part = w->part,
                         .parts = w->parts,
                         .worker = w->index,
                         .input = data_from(w, layer->input, image * inputs),
                         .filter = train_prepares_filter(layer) ? prepared_filter(w, stage)
                                                                : data_from(w, layer->filter, 0),
                         .derivative = now->stage == 0
                                           ? data_from(w, layer->derivative, image * outputs)
                                           : between_stages(w, now->stage - 1, done * outputs),
                         .result = last ? data_from(w, layer->result.tensor, image * inputs)
                                        : between_stages(w, now->stage, done * inputs),
                         .gradient = gradient_sums(w, stage, w->team),
                         .adds_to_gradient = !first || (direct && layer->gradient.accumulate),
                         .lookahead = lookahead,
                         .scratch = worker_scratch(w, w->index)};
    if (!last && stage[1].passed)
        slice.input_clamp = (train_input_clamp){data_from(w, stage[1].layer.output, image * inputs),
                                                worker_scratch(w, w->index) + stage[1].bias_sums,
                                                stage[1].layer.low, stage[1].layer.high};
    if (!stage->passed)
        slice.derivative = pass_activation(w, stage, image, slice.images, slice.derivative);
    layer->method.compute(layer, &slice);
}

static void take_turns(const worker *w) {
    turn now = first_turn(w, w->samples.begin, 0);
    prefetch_queue ahead = {.lookahead.prefetch_rate = w->chain->prefetch_rate, .next = now};
    for (; !is_past_end(&now) && !ferry_host_cancelled(w->call->host); advance(w, &now)) {
        if (w->parts == 1)
            look_ahead(w, &ahead, &now);
        take_turn(w, &now, &ahead.lookahead);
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
    take_turns(&w);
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
