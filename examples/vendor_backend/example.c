/* A whole Ferry backend for an imaginary accelerator that has its own memory and wants NCHW.
 * docs/plugin-kernels.md explains each part. */
#include <ferry/backend.h>

#include <math.h>

/* ---- The device, and its memory. A real one would call its driver here. ---- */

typedef struct device {
    const ferry_host *host;
} device;

/* The host never looks into a handle, so it need not be an address. */
typedef struct block {
    size_t bytes;
    char storage[];
} block;

static ferry_status create(const ferry_host *host, void **context) {
    device *self = host->allocate(host, sizeof *self);
    if (!self)
        return host->fail(host, FERRY_NO_MEMORY, "no memory for the device");
    self->host = host;
    *context = self;
    return FERRY_OK;
}

static void release(void *context, void *memory) {
    const ferry_host *host = ((device *)context)->host;
    host->release(host, memory);
}

static void destroy(void *context) {
    release(context, context);
}

static const char *describe(void *context) {
    (void)context;
    return "an imaginary accelerator";
}

static ferry_status allocate(void *context, size_t bytes, void **memory) {
    const ferry_host *host = ((device *)context)->host;
    block *made = host->allocate(host, sizeof *made + bytes);
    if (!made)
        return host->fail(host, FERRY_NO_MEMORY, "the device has no room for %zu bytes", bytes);
    made->bytes = bytes;
    *memory = made;
    return FERRY_OK;
}

static void *address(ferry_buffer buffer) {
    return ((block *)buffer.memory)->storage + buffer.offset;
}

static ferry_status map(void *context, const ferry_tensor *tensor, ferry_buffer buffer,
                        ferry_access access, void **data) {
    (void)access;
    const ferry_host *host = ((device *)context)->host;
    if (buffer.offset + ferry_tensor_bytes(tensor) > ((block *)buffer.memory)->bytes)
        return host->fail(host, FERRY_BACKEND_ERROR, "a tensor lies outside its block");
    *data = address(buffer);
    return FERRY_OK;
}

/* A device that the host cannot see into would copy in map(), and copy back here. */
static ferry_status unmap(void *context, const ferry_tensor *tensor, ferry_buffer buffer,
                          ferry_access access, void *data) {
    (void)context, (void)tensor, (void)buffer, (void)access, (void)data;
    return FERRY_OK;
}

/* ---- Kernels ---- */

typedef struct layer layer;
typedef struct position {
    int32_t n, y, x, c;
} position;

/* One output element, before the fused activation. */
typedef float element_function(const layer *self, const ferry_call *call, position at);

typedef struct kernel {
    ferry_operator_type type;
    const char *name, *backward_name;
    element_function *element;
} kernel;

/* A step's state. Nodes and tensors last as long as the plan, so pointers to them will do. */
struct layer {
    const kernel *kernel;
    const ferry_node *node;
    const ferry_tensor *inputs[2], *output;
};

/* Strides make one kernel serve NCHW activations and row-major constants alike. */
static float *element(const ferry_call *call, int32_t id, const ferry_tensor *tensor, position at) {
    size_t strides[FERRY_MAX_RANK] = {0};
    ferry_tensor_strides(tensor, strides);
    float *values = address(call->buffers[id]);
    return values + at.n * strides[0] + at.y * strides[1] + at.x * strides[2] + at.c * strides[3];
}

static float input(const layer *self, const ferry_call *call, int32_t index, position at) {
    return *element(call, self->node->op->inputs[index], self->inputs[index], at);
}

/* Moves from an output pixel to a tap of its window; false if that is in the padding. */
static bool move_to_tap(const layer *self, position *at, int32_t down, int32_t across) {
    const ferry_operator *op = self->node->op;
    const int32_t *dims = self->inputs[0]->shape.dims;
    at->y = at->y * op->params.stride_h - op->geometry.before[1] + down;
    at->x = at->x * op->params.stride_w - op->geometry.before[2] + across;
    return at->y >= 0 && at->y < dims[1] && at->x >= 0 && at->x < dims[2];
}

static float convolution(const layer *self, const ferry_call *call, position at) {
    const ferry_operator *op = self->node->op;
    const int32_t *filter = self->inputs[1]->shape.dims;
    int32_t bias = ferry_operator_input(op, 2);
    float sum = bias == FERRY_NO_TENSOR ? 0 : ((float *)address(call->buffers[bias]))[at.c];
    for (int32_t y = 0; y < filter[1]; y++)
        for (int32_t x = 0; x < filter[2]; x++) {
            position tap = at;
            if (!move_to_tap(self, &tap, y * op->params.dilation_h, x * op->params.dilation_w))
                continue;
            for (tap.c = 0; tap.c < filter[3]; tap.c++)
                sum +=
                    input(self, call, 0, tap) * input(self, call, 1, (position){at.c, y, x, tap.c});
        }
    return sum;
}

static float max_pool(const layer *self, const ferry_call *call, position at) {
    const ferry_params *params = &self->node->op->params;
    float largest = -INFINITY;
    for (int32_t y = 0; y < params->filter_h; y++)
        for (int32_t x = 0; x < params->filter_w; x++) {
            position tap = at;
            if (move_to_tap(self, &tap, y, x))
                largest = fmaxf(largest, input(self, call, 0, tap));
        }
    return largest;
}

static float add(const layer *self, const ferry_call *call, position at) {
    return input(self, call, 0, at) + input(self, call, 1, at);
}

static float identity(const layer *self, const ferry_call *call, position at) {
    return input(self, call, 0, at);
}

static const kernel kernels[] = {
    {FERRY_OP_CONV_2D, "convolution", NULL, convolution},
    {FERRY_OP_MAX_POOL_2D, "max_pool", NULL, max_pool},
    {FERRY_OP_ADD, "add", "add_backward", add},
    {FERRY_OP_RELU, "relu", "relu_backward", identity},
};

static bool rectifies(const ferry_operator *op) {
    return op->type == FERRY_OP_RELU || op->params.activation == FERRY_ACTIVATION_RELU;
}

static ferry_status forward(void *state, const ferry_call *call) {
    const layer *self = state;
    const ferry_operator *op = self->node->op;
    const int32_t *dims = self->output->shape.dims;
    position at;
    for (at.n = 0; at.n < dims[0]; at.n++)
        for (at.c = 0; at.c < dims[3]; at.c++)
            for (at.y = 0; at.y < dims[1]; at.y++)
                for (at.x = 0; at.x < dims[2]; at.x++) {
                    if (ferry_host_cancelled(call->host))
                        return FERRY_OK;
                    float value = self->kernel->element(self, call, at);
                    *element(call, op->outputs[0], self->output, at) =
                        rectifies(op) && value < 0 ? 0 : value;
                }
    return FERRY_OK;
}

/* ADD and RELU both hand the output's derivative to their inputs, except where they clipped. */
static ferry_status backward(void *state, const ferry_call *call) {
    const layer *self = state;
    const ferry_operator *op = self->node->op;
    const ferry_backward *flow = self->node->backward;
    int32_t source = flow->output_derivatives[0];
    const float *from = source == FERRY_NO_TENSOR ? NULL : address(call->buffers[source]);
    const float *output = rectifies(op) ? address(call->buffers[op->outputs[0]]) : NULL;
    for (int32_t index = 0; index < op->input_count; index++) {
        if (flow->input_derivatives[index] == FERRY_NO_TENSOR)
            continue;
        float *to = address(call->buffers[flow->input_derivatives[index]]);
        for (size_t i = 0; i < ferry_tensor_elements(self->output); i++) {
            float derivative = from && (!output || output[i] > 0) ? from[i] : 0;
            to[i] = flow->accumulate[index] ? to[i] + derivative : derivative;
        }
    }
    return FERRY_OK;
}

/* ---- The kernel generator ---- */

static const kernel *find_kernel(ferry_operator_type type) {
    for (size_t i = 0; i < sizeof kernels / sizeof *kernels; i++)
        if (kernels[i].type == type)
            return &kernels[i];
    return NULL;
}

static const char *refusal(const ferry_node *node, const ferry_tensor *const *tensors) {
    const ferry_operator *op = node->op;
    const kernel *found = node->kind == FERRY_NODE_FORWARD ? find_kernel(op->type) : NULL;
    if (!found)
        return "has no kernel for it";
    if (node->differentiated && !found->backward_name)
        return "has no backward kernel for it";
    for (int32_t i = 0; i < op->input_count; i++)
        if (op->inputs[i] != FERRY_NO_TENSOR && tensors[op->inputs[i]]->type != FERRY_FLOAT32)
            return "takes only float32";
    const ferry_shape *first = &tensors[op->inputs[0]]->shape;
    if (first->rank != 4)
        return "takes only tensors of rank 4";
    if (op->params.activation != FERRY_ACTIVATION_NONE && !rectifies(op))
        return "fuses no activation but RELU";
    if (op->type == FERRY_OP_ADD && !ferry_shape_equal(first, &tensors[op->inputs[1]]->shape))
        return "does not broadcast";
    if (op->type == FERRY_OP_CONV_2D && tensors[op->inputs[1]]->shape.dims[3] != first->dims[3])
        return "has no grouped convolution";
    return NULL;
}

static bool claim(void *context, const ferry_node *node, const ferry_tensor *const *tensors,
                  ferry_claim *wishes) {
    (void)context;
    wishes->refusal = refusal(node, tensors);
    if (wishes->refusal)
        return false;
    wishes->layout = FERRY_NCHW;
    wishes->kept_inputs = 0;
    wishes->kept_outputs = rectifies(node->op) ? 1 : 0;
    return true;
}

/* One step for each node. A real backend might fuse some, or compile the whole partition. */
static ferry_status generate(void *context, ferry_partition *partition) {
    const ferry_host *host = ((device *)context)->host;
    for (int32_t index = 0; index < partition->node_count; index++) {
        const ferry_node *node = partition->nodes[index];
        const ferry_operator *op = node->op;
        layer *self = partition->allocate(partition, sizeof *self);
        if (!self)
            return host->fail(host, FERRY_NO_MEMORY, "no memory for a layer");
        self->kernel = find_kernel(op->type);
        self->node = node;
        self->output = partition->tensors[op->outputs[0]];
        for (int32_t i = 0; i < op->input_count && i < 2; i++)
            self->inputs[i] = partition->tensors[op->inputs[i]];

        bool is_forward = node->kind == FERRY_NODE_FORWARD;
        ferry_step step = {
            .size = sizeof step,
            .kernel = is_forward ? self->kernel->name : self->kernel->backward_name,
            .node_count = 1,
            .nodes = &index,
            .read_count = node->read_count,
            .reads = node->reads,
            .write_count = node->write_count,
            .writes = node->writes,
            .state = self,
            .run = is_forward ? forward : backward,
        };
        FERRY_TRY(partition->add_step(partition, &step));
    }
    return FERRY_OK;
}

/* ---- The tables ---- */

static const ferry_kernel_generator generator = {sizeof generator, claim, generate};
static const ferry_tensor_builder builder = {sizeof builder, 64, allocate, release};
static const ferry_tensor_registry registry = {sizeof registry, map, unmap};

static const ferry_backend tables = {
    FERRY_BACKEND_HEADER,    .name = "example",   .version = "1.0",
    .create = create,        .destroy = destroy,  .describe = describe,
    .generator = &generator, .builder = &builder, .registry = &registry,
};

FERRY_BACKEND(example, tables)
