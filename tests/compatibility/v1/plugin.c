/* A vendor's plugin, as written for version 1: RELU in its own memory and in NCHW. Never edit. */
#include <ferry/backend.h>

#include <stdlib.h>

static ferry_status allocate(void *context, size_t bytes, void **memory) {
    (void)context;
    *memory = malloc(bytes);
    return *memory ? FERRY_OK : FERRY_NO_MEMORY;
}

static void release(void *context, void *memory) {
    (void)context;
    free(memory);
}

static ferry_status map(void *context, const ferry_tensor *tensor, ferry_buffer buffer,
                        ferry_access access, void **data) {
    (void)context, (void)tensor, (void)access;
    *data = (char *)buffer.memory + buffer.offset;
    return FERRY_OK;
}

static ferry_status unmap(void *context, const ferry_tensor *tensor, ferry_buffer buffer,
                          ferry_access access, void *data) {
    (void)context, (void)tensor, (void)buffer, (void)access, (void)data;
    return FERRY_OK;
}

static bool claim(void *context, const ferry_node *node, const ferry_tensor *const *tensors,
                  ferry_claim *wishes) {
    (void)context;
    wishes->layout = FERRY_NCHW;
    return node->kind == FERRY_NODE_FORWARD && node->op->type == FERRY_OP_RELU &&
           tensors[node->op->inputs[0]]->type == FERRY_FLOAT32;
}

typedef struct layer {
    const ferry_node *node;
    size_t count;
} layer;

static ferry_status run(void *state, const ferry_call *call) {
    const layer *self = state;
    const ferry_backward *flow = self->node->backward;
    const float *input = ferry_call_data(call, self->node->op->inputs[0]);
    const float *from = flow ? ferry_call_data(call, flow->output_derivatives[0]) : input;
    float *to =
        ferry_call_data(call, flow ? flow->input_derivatives[0] : self->node->op->outputs[0]);
    for (size_t i = 0; i < self->count; i++)
        to[i] = (flow && flow->accumulate[0] ? to[i] : 0) + (input[i] > 0 ? from[i] : 0);
    return FERRY_OK;
}

static ferry_status generate(void *context, ferry_partition *partition) {
    (void)context;
    for (int32_t i = 0; i < partition->node_count; i++) {
        const ferry_node *node = partition->nodes[i];
        layer *self = partition->allocate(partition, sizeof *self);
        if (!self)
            return partition->host->fail(partition->host, FERRY_NO_MEMORY, "no memory");
        *self = (layer){node, ferry_tensor_elements(partition->tensors[node->op->inputs[0]])};
        ferry_step step = {sizeof step,       "relu",    1,           node->read_count,
                           node->write_count, &i,        node->reads, node->writes,
                           .state = self,     .run = run};
        FERRY_TRY(partition->add_step(partition, &step));
    }
    return FERRY_OK;
}

static const ferry_kernel_generator generator = {sizeof generator, claim, generate};
static const ferry_tensor_builder builder = {sizeof builder, 0, allocate, release};
static const ferry_tensor_registry registry = {sizeof registry, map, unmap};
static const ferry_backend tables = {FERRY_BACKEND_HEADER, .name = "old", .generator = &generator,
                                     .builder = &builder, .registry = &registry};

FERRY_BACKEND(old, tables)
