/* An external delegate with plain float32 kernels, which LiteRT can load as well. Its options:
 *   shift       is added to each output of a partition, to show that the delegate ran
 *   fail        "choose", "prepare" or "invoke"
 *   partitions  "first" takes only the first
 *   results     "device" keeps them behind buffer handles until they are asked for */
#include "interface/tflite.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { ADD = 0, CONV_2D = 3, FULLY_CONNECTED = 9, MUL = 18, RELU = 19, CUSTOM = 32 };
enum { FLOAT32 = 1, SAME = 1, ACTIVATION_RELU = 1, ACTIVATION_RELU6 = 3 };

typedef struct convolution {
    int padding, stride_w, stride_h, activation, dilation_w, dilation_h;
} convolution;

typedef struct toy {
    tflite_delegate delegate;
    float shift;
    char failing[16];
    bool takes_one, keeps_results;
} toy;

/* Like a driver, it takes what it needs from the graph once, and keeps pointers to constants. */
typedef struct layer {
    int code, activation, inputs[3], output;
    convolution window;
} layer;

typedef struct program {
    const toy *owner;
    size_t tensor_count;
    float **values; /* by tensor */
    bool *is_own;
    int layer_count;
    layer layers[];
} program;

static size_t elements(const tflite_tensor *tensor) {
    return tensor->bytes / sizeof(float);
}

static bool same_shape(const tflite_tensor *a, const tflite_tensor *b) {
    return a->shape->count == b->shape->count &&
           !memcmp(a->shape->items, b->shape->items, (size_t)a->shape->count * sizeof(int));
}

static bool read_layer(tflite_context *context, int index, layer *result) {
    tflite_node *node = NULL;
    tflite_kernel *kernel = NULL;
    if (context->get_node(context, index, &node, &kernel) || node->inputs->count < 1 ||
        node->inputs->count > 3 || node->outputs->count != 1)
        return false;
    *result = (layer){kernel->code, 0, {-1, -1, -1}, node->outputs->items[0]};
    for (int i = 0; i < node->inputs->count; i++) {
        int id = result->inputs[i] = node->inputs->items[i];
        if (id >= 0 && context->tensors[id].type != FLOAT32)
            return false;
    }
    const tflite_tensor *tensors = context->tensors, *input = &tensors[result->inputs[0]];
    if (kernel->code == CUSTOM && !strcmp(kernel->custom_name, "edgetpu-custom-op"))
        result->code = RELU;
    if (result->code == RELU) {
        result->activation = ACTIVATION_RELU;
    } else if (result->code == ADD || result->code == MUL) {
        result->activation = *(const int *)node->options;
        if (!same_shape(input, &tensors[result->inputs[1]]))
            return false;
    } else if (result->code == CONV_2D && kernel->version < 6) { /* 6 brought groups */
        result->window = *(const convolution *)node->options;
        result->activation = result->window.activation;
    } else if (result->code == FULLY_CONNECTED) {
        result->activation = *(const int *)node->options;
    } else {
        return false;
    }
    return result->activation <= ACTIVATION_RELU || result->activation == ACTIVATION_RELU6;
}

static void end(tflite_context *context, void *state) {
    (void)context;
    program *self = state;
    for (size_t i = 0; self->is_own && self->values && i < self->tensor_count; i++)
        if (self->is_own[i])
            free(self->values[i]);
    free(self->values);
    free(self->is_own);
    free(self);
}

static void *init(tflite_context *context, const char *options, size_t bytes) {
    (void)bytes;
    const tflite_subset *subset = (const void *)options;
    program *self = calloc(1, sizeof *self + (size_t)subset->nodes->count * sizeof(layer));
    if (!self)
        return NULL;
    *self = (program){subset->delegate->user, context->tensor_count,
                      calloc(context->tensor_count, sizeof(float *)),
                      calloc(context->tensor_count, sizeof(bool)), subset->nodes->count};
    bool works = self->values && self->is_own;
    for (size_t id = 0; works && id < context->tensor_count; id++)
        if (context->tensors[id].storage == TFLITE_CONSTANT)
            self->values[id] = context->tensors[id].data;
    for (int i = 0; works && i < self->layer_count; i++)
        works = read_layer(context, subset->nodes->items[i], &self->layers[i]);
    if (!works)
        end(context, self);
    return works ? self : NULL;
}

static tflite_status fail_in(const toy *self, tflite_context *context, const char *phase) {
    if (strcmp(self->failing, phase) != 0)
        return TFLITE_OK;
    context->report(context, "the toy was told to fail in %s", phase);
    return TFLITE_ERROR;
}

static tflite_status prepare(tflite_context *context, tflite_node *node) {
    program *self = node->state;
    for (int i = 0; self && i < self->layer_count; i++) {
        int id = self->layers[i].output;
        free(self->values[id]);
        self->is_own[id] = true;
        if (!(self->values[id] = malloc(context->tensors[id].bytes)))
            return TFLITE_ERROR;
    }
    return self ? fail_in(self->owner, context, "prepare") : TFLITE_ERROR;
}

static int margin(int padding, int length, int outputs, int stride, int taps, int dilation) {
    int missing = (outputs - 1) * stride + (taps - 1) * dilation + 1 - length;
    return padding == SAME && missing > 0 ? missing / 2 : 0;
}

static float convolve(const layer *at, const tflite_tensor *tensors, const float *image,
                      const float *filter, int index) {
    const int *in = tensors[at->inputs[0]].shape->items, *out = tensors[at->output].shape->items;
    const int *taps = tensors[at->inputs[1]].shape->items;
    const convolution *w = &at->window;
    int unit = index % out[3], x = index / out[3] % out[2], y = index / out[3] / out[2] % out[1];
    int sample = index / out[3] / out[2] / out[1];
    y = y * w->stride_h - margin(w->padding, in[1], out[1], w->stride_h, taps[1], w->dilation_h);
    x = x * w->stride_w - margin(w->padding, in[2], out[2], w->stride_w, taps[2], w->dilation_w);
    float sum = 0;
    for (int tap = 0; tap < taps[1] * taps[2]; tap++) {
        int row = y + tap / taps[2] * w->dilation_h, column = x + tap % taps[2] * w->dilation_w;
        for (int c = 0; row >= 0 && row < in[1] && column >= 0 && column < in[2] && c < in[3]; c++)
            sum += image[((sample * in[1] + row) * in[2] + column) * in[3] + c] *
                   filter[(unit * taps[1] * taps[2] + tap) * in[3] + c];
    }
    return sum;
}

static float compute(const program *self, const layer *at, const tflite_tensor *tensors, int i) {
    const float *a = self->values[at->inputs[0]];
    if (at->code == RELU)
        return a[i];
    const float *b = self->values[at->inputs[1]];
    if (at->code == ADD || at->code == MUL)
        return at->code == ADD ? a[i] + b[i] : a[i] * b[i];
    const int *filter = tensors[at->inputs[1]].shape->items;
    float sum = at->code == CONV_2D ? convolve(at, tensors, a, b, i) : 0;
    for (int k = 0; at->code == FULLY_CONNECTED && k < filter[1]; k++)
        sum += a[i / filter[0] * filter[1] + k] * b[i % filter[0] * filter[1] + k];
    return at->inputs[2] < 0 ? sum : sum + self->values[at->inputs[2]][i % filter[0]];
}

static tflite_status read_handle(tflite_context *context, tflite_delegate *delegate, int handle,
                                 tflite_tensor *tensor) {
    tflite_node *node = NULL;
    tflite_kernel *kernel = NULL;
    if (context->get_node(context, handle, &node, &kernel))
        return TFLITE_ERROR;
    const float *values = ((const program *)node->state)->values[tensor - context->tensors];
    for (size_t i = 0; i < elements(tensor); i++)
        ((float *)tensor->data)[i] = values[i] + ((const toy *)delegate->user)->shift;
    return TFLITE_OK;
}

static tflite_status invoke(tflite_context *context, tflite_node *node) {
    program *self = node->state;
    tflite_tensor *tensors = context->tensors;
    for (int i = 0; i < node->inputs->count; i++)
        if (node->inputs->items[i] >= 0 &&
            tensors[node->inputs->items[i]].storage != TFLITE_CONSTANT)
            self->values[node->inputs->items[i]] = tensors[node->inputs->items[i]].data;
    for (const layer *at = self->layers; at < self->layers + self->layer_count; at++)
        for (int i = 0; i < (int)elements(&tensors[at->output]); i++) {
            float value = compute(self, at, tensors, i);
            float top = at->activation == ACTIVATION_RELU6 ? 6 : INFINITY;
            self->values[at->output][i] = !at->activation ? value
                                          : value < 0     ? 0
                                          : value > top   ? top
                                                          : value;
        }
    for (int k = 0; k < node->outputs->count; k++) {
        tflite_tensor *output = &tensors[node->outputs->items[k]];
        const float *values = self->values[node->outputs->items[k]];
        for (size_t i = 0; !self->owner->keeps_results && i < elements(output); i++)
            ((float *)output->data)[i] = values[i] + self->owner->shift;
        output->is_stale = self->owner->keeps_results;
    }
    return fail_in(self->owner, context, "invoke");
}

/* A result's handle is the number of the node that has it. */
static void give_handles(tflite_context *context, const tflite_delegate *delegate) {
    tflite_ints *plan = NULL;
    tflite_node *node = NULL;
    tflite_kernel *kernel = NULL;
    if (context->get_plan(context, &plan))
        return;
    for (int i = 0; i < plan->count && !context->get_node(context, plan->items[i], &node, &kernel);
         i++)
        for (int k = 0; node->delegate == delegate && k < node->outputs->count; k++)
            context->tensors[node->outputs->items[k]].handle = plan->items[i];
}

static tflite_status choose(tflite_context *context, tflite_delegate *delegate) {
    const toy *self = delegate->user;
    tflite_ints *plan = NULL;
    if (fail_in(self, context, "choose") || context->get_plan(context, &plan))
        return TFLITE_ERROR;
    tflite_ints *wanted = calloc(1, sizeof *wanted + (size_t)plan->count * sizeof *wanted->items);
    if (!wanted)
        return TFLITE_ERROR;
    for (int i = 0; i < plan->count; i++)
        if (read_layer(context, plan->items[i], &(layer){0}))
            wanted->items[wanted->count++] = plan->items[i];
    tflite_subset *subsets = NULL;
    int count = 0;
    tflite_status status = context->preview(context, wanted, &subsets, &count);
    tflite_kernel kernel = {init, end, prepare, invoke, .custom_name = "Toy", .version = 1};
    if (status == TFLITE_OK)
        status = context->replace(context, kernel,
                                  self->takes_one && count ? subsets[0].nodes : wanted, delegate);
    if (self->keeps_results)
        give_handles(context, delegate);
    free(wanted);
    return status;
}

#pragma GCC visibility push(default)
tflite_delegate *tflite_plugin_create_delegate(const char *const *keys, const char *const *values,
                                               size_t count, void (*report)(const char *message));
void tflite_plugin_destroy_delegate(tflite_delegate *delegate);
#pragma GCC visibility pop

tflite_delegate *tflite_plugin_create_delegate(const char *const *keys, const char *const *values,
                                               size_t count, void (*report)(const char *message)) {
    toy *self = calloc(1, sizeof *self);
    if (!self)
        return NULL;
    self->delegate = (tflite_delegate){.user = self, .prepare = choose, .read_handle = read_handle};
    for (size_t i = 0; i < count; i++) {
        if (!strcmp(keys[i], "shift")) {
            self->shift = strtof(values[i], NULL);
        } else if (!strcmp(keys[i], "fail")) {
            strncpy(self->failing, values[i], sizeof self->failing - 1);
        } else if (!strcmp(keys[i], "partitions")) {
            self->takes_one = !strcmp(values[i], "first");
        } else if (!strcmp(keys[i], "results")) {
            self->keeps_results = !strcmp(values[i], "device");
        } else {
            report("the toy has no such option");
            free(self);
            return NULL;
        }
    }
    return &self->delegate;
}

void tflite_plugin_destroy_delegate(tflite_delegate *delegate) {
    free(delegate);
}
