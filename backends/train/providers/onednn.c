/* A convolution's backward pass by oneDNN's primitives, a few images at a time. */
#include "cpu/interface/onednn.h"
#include "train/layers/layer.h"

#include <stdatomic.h>
#include <string.h>

typedef enum purpose { TO_INPUT, TO_FILTER, PREPARE, FINISH, PURPOSES } purpose;
enum { ARGUMENTS = 4 };

typedef struct task {
    dnnl_primitive_t primitive;
    dnnl_stream_t stream;
    dnnl_exec_arg_t arguments[ARGUMENTS];
    int argument_count;
} task;

typedef struct convolution {
    const cpu_onednn *dnn;
    dnnl_memory_desc_t input, output, stored; /* the last is the filter as the file has it */
    dnnl_memory_desc_t weights[2];            /* as oneDNN wants them, for the first two purposes */
    size_t scratchpad_bytes, workers;
    atomic_bool failed;
    task tasks[][PURPOSES]; /* for each worker */
} convolution;

static void destroy(void *plan) {
    convolution *c = plan;
    for (size_t i = 0; i < c->workers * PURPOSES; i++) {
        task *t = &c->tasks[i / PURPOSES][i % PURPOSES];
        for (int argument = 0; argument < t->argument_count; argument++)
            c->dnn->memory_destroy(t->arguments[argument].memory);
        if (t->primitive)
            c->dnn->primitive_destroy(t->primitive);
        if (t->stream)
            c->dnn->stream_destroy(t->stream);
    }
}

static bool has_failed(void *plan) {
    return atomic_exchange(&((convolution *)plan)->failed, false);
}

static void execute(convolution *c, size_t worker, purpose what,
                    const void *const data[ARGUMENTS]) {
    const cpu_onednn *dnn = c->dnn;
    const task *t = &c->tasks[worker][what];
    int threads = onednn_enter(dnn);
    for (int i = 0; i < t->argument_count; i++)
        dnn->memory_set_data_handle(t->arguments[i].memory, (void *)data[i]);
    if (dnn->primitive_execute(t->primitive, t->stream, t->argument_count, t->arguments))
        c->failed = true;
    onednn_leave(dnn, threads);
}

/* In a team, one worker makes the gradient while another makes the derivative. */
static void compute(const train_layer *layer, const train_slice *slice) {
    const train_method *method = &layer->method;
    convolution *c = method->plan;
    float *spare = slice->scratch,
          *scratchpad = spare + method->scratch_floats - c->scratchpad_bytes / sizeof(float);
    size_t floats = method->image_multiple * train_input_floats(layer);
    for (size_t image = 0; image < slice->images; image += method->image_multiple) {
        const float *derivative = slice->derivative + image * layer->image_floats;
        size_t at = image * train_input_floats(layer);
        if (slice->gradient && slice->part == 0) {
            bool adds = slice->adds_to_gradient || image > 0;
            execute(c, slice->worker, TO_FILTER,
                    (const void *[]){derivative, slice->input + at, adds ? spare : slice->gradient,
                                     scratchpad});
            if (adds)
                layer->formulas->add_scaled(slice->gradient, spare, 1, method->sum_floats);
        }
        if (slice->result && slice->part == slice->parts - 1) {
            bool adds = layer->result.accumulate;
            execute(c, slice->worker, TO_INPUT,
                    (const void *[]){derivative, slice->filter, adds ? spare : slice->result + at,
                                     scratchpad});
            if (adds)
                layer->formulas->add_scaled(slice->result + at, spare, 1, floats);
        }
    }
}

static void prepare(const train_layer *layer, const float *filter, float *prepared, size_t part,
                    size_t parts) {
    (void)parts;
    if (part == 0)
        execute(layer->method.plan, 0, PREPARE, (const void *[ARGUMENTS]){filter, prepared});
}

static void finish(const train_layer *layer, const float *sums, float *gradient, size_t part,
                   size_t parts) {
    (void)parts;
    if (part == 0)
        execute(layer->method.plan, 0, FINISH, (const void *[ARGUMENTS]){sums, gradient});
}

/* Makes the workers' tasks, and ends the descriptor. */
static bool begin_tasks(convolution *c, purpose what, dnnl_primitive_desc_t descriptor) {
    static const int names[PURPOSES][ARGUMENTS] = {
        {DNNL_ARG_DIFF_DST, DNNL_ARG_WEIGHTS, DNNL_ARG_DIFF_SRC, DNNL_ARG_SCRATCHPAD},
        {DNNL_ARG_DIFF_DST, DNNL_ARG_SRC, DNNL_ARG_DIFF_WEIGHTS, DNNL_ARG_SCRATCHPAD},
        {DNNL_ARG_FROM, DNNL_ARG_TO},
        {DNNL_ARG_FROM, DNNL_ARG_TO}};
    const cpu_onednn *dnn = c->dnn;
    size_t scratchpad = dnn->memory_desc_get_size(
        dnn->primitive_desc_query_md(descriptor, dnnl_query_scratchpad_md, 0));
    c->scratchpad_bytes = cpu_max(c->scratchpad_bytes, cpu_round_up(scratchpad, 64));
    bool good = what < PREPARE || scratchpad == 0;
    for (size_t worker = 0; good && worker < (what < PREPARE ? c->workers : 1); worker++) {
        task *t = &c->tasks[worker][what];
        good = !dnn->primitive_create(&t->primitive, descriptor) &&
               !dnn->stream_create(&t->stream, dnn->engine, dnnl_stream_default_flags);
        for (int i = 0; good && i < ARGUMENTS && names[what][i]; i++) {
            t->arguments[i].arg = names[what][i];
            good = !dnn->memory_create(
                &t->arguments[i].memory,
                dnn->primitive_desc_query_md(descriptor, dnnl_query_exec_arg_md, names[what][i]),
                dnn->engine, DNNL_MEMORY_NONE);
            t->argument_count += good;
        }
    }
    dnn->primitive_desc_destroy(descriptor);
    return good;
}

static bool describe_tensors(convolution *c, const train_layer *layer, size_t images) {
    const train_axis *down = &layer->down, *across = &layer->across;
    const size_t sizes[3][4] = {
        {images, layer->input_channels, down->input, across->input},
        {images, layer->channels, down->output, across->output},
        {layer->channels, layer->input_channels, down->tap_count, across->tap_count}};
    dnnl_dims_t dims[3] = {{0}};
    for (int i = 0; i < 12; i++)
        dims[i / 4][i % 4] = (dnnl_dim_t)sizes[i / 4][i % 4];
    const cpu_onednn *dnn = c->dnn;
    return !dnn->memory_desc_init_by_tag(&c->input, 4, dims[0], dnnl_f32, dnnl_nhwc) &&
           !dnn->memory_desc_init_by_tag(&c->output, 4, dims[1], dnnl_f32, dnnl_nhwc) &&
           !dnn->memory_desc_init_by_tag(&c->stored, 4, dims[2], dnnl_f32, dnnl_ohwi) &&
           !dnn->memory_desc_init_by_tag(&c->weights[0], 4, dims[2], dnnl_f32,
                                         dnnl_format_tag_any) &&
           !dnn->memory_desc_init_by_tag(&c->weights[1], 4, dims[2], dnnl_f32, dnnl_format_tag_any);
}

static bool begin_direction(convolution *c, const train_layer *layer, purpose what) {
    const cpu_onednn *dnn = c->dnn;
    dnnl_dims_t strides = {0}, gaps = {0}, before = {0}, after = {0};
    for (int i = 0; i < 2; i++) {
        const train_axis *axis = i ? &layer->across : &layer->down;
        size_t span =
            (axis->output - 1) * axis->input_step + (axis->tap_count - 1) * axis->dilation + 1;
        strides[i] = (dnnl_dim_t)axis->input_step;
        gaps[i] = (dnnl_dim_t)axis->dilation - 1;
        before[i] = (dnnl_dim_t)axis->before;
        after[i] = (dnnl_dim_t)(span - cpu_min(span, axis->before + axis->input));
    }
    const dnnl_alg_kind_t direct = dnnl_convolution_direct;
    dnnl_memory_desc_t *weights = &c->weights[what];
    dnnl_convolution_desc_t operation;
    dnnl_primitive_desc_t descriptor;
    dnnl_status_t status =
        what == TO_INPUT
            ? dnn->dilated_convolution_backward_data_desc_init(
                  &operation, direct, &c->input, weights, &c->output, strides, gaps, before, after)
            : dnn->dilated_convolution_backward_weights_desc_init(&operation, direct, &c->input,
                                                                  weights, NULL, &c->output,
                                                                  strides, gaps, before, after);
    if (status ||
        dnn->primitive_desc_create(&descriptor, &operation, dnn->attributes, dnn->engine, NULL))
        return false;
    *weights = *dnn->primitive_desc_query_md(
        descriptor, what == TO_INPUT ? dnnl_query_weights_md : dnnl_query_diff_weights_md, 0);
    const dnnl_memory_desc_t *from = what == TO_INPUT ? &c->stored : weights;
    const dnnl_memory_desc_t *to = what == TO_INPUT ? weights : &c->stored;
    return begin_tasks(c, what, descriptor) &&
           !dnn->reorder_primitive_desc_create(&descriptor, from, dnn->engine, to, dnn->engine,
                                               dnn->attributes) &&
           begin_tasks(c, what == TO_INPUT ? PREPARE : FINISH, descriptor);
}

static size_t images_at_once(const train_layer *layer, size_t workers) {
    enum { ENOUGH_PIXELS = 2048 };
    size_t count = cpu_min(cpu_divide_up(layer->images, workers),
                           cpu_divide_up(ENOUGH_PIXELS, layer->down.output * layer->across.output));
    while (layer->images % count != 0)
        count--;
    return count;
}

static size_t weight_floats(const convolution *c, purpose what) {
    return cpu_round_up(c->dnn->memory_desc_get_size(&c->weights[what]) / sizeof(float), 16);
}

ferry_status train_onednn_method(const train_node *node, train_layer *layer) {
    cpu_context *context = node->lowering->context;
    const cpu_library *library = NULL;
    if (train_prefers_onednn(context, layer) && !layer->gradient.accumulate)
        FERRY_TRY(ferry_cpu_interface.open_onednn(context, &library));
    if (!library)
        return FERRY_OK;
    size_t workers = (size_t)context->host->threads, images = images_at_once(layer, workers);
    if ((double)(images * train_output_floats(layer)) * (double)train_filter_depth(layer) >
        CPU_LONGEST_CALL_MULTIPLICATIONS)
        return FERRY_OK;
    convolution *c = cpu_allocate(node->lowering, sizeof *c + workers * sizeof *c->tasks);
    if (!c)
        return cpu_no_memory(node->lowering);
    c->dnn = (const cpu_onednn *)library;
    c->workers = workers;
    int threads = onednn_enter(c->dnn);
    bool good = describe_tensors(c, layer, images) &&
                (layer->result.tensor < 0 || begin_direction(c, layer, TO_INPUT)) &&
                (layer->gradient.tensor < 0 || begin_direction(c, layer, TO_FILTER));
    onednn_leave(c->dnn, threads);
    if (!good) {
        destroy(c);
        return FERRY_OK;
    }
    size_t result = layer->result.accumulate ? images * train_input_floats(layer) : 0;
    layer->method = (train_method){
        .kernel = "onednn_conv_backward",
        .plan = c,
        .scratch_floats = cpu_max(weight_floats(c, TO_FILTER), cpu_round_up(result, 16)) +
                          c->scratchpad_bytes / sizeof(float),
        .image_multiple = images,
        .compute = compute,
        .prepared_floats = weight_floats(c, TO_INPUT),
        .prepare = prepare,
        .sum_floats = weight_floats(c, TO_FILTER),
        .finish = finish,
        .has_failed = has_failed,
        .destroy = destroy};
    return FERRY_OK;
}
