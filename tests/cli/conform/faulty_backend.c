/* A backend for float NEG, which commits the fault named in its option "fault". */
#include <ferry/backend.h>

#include <signal.h>
#include <stdlib.h>
#include <string.h>

typedef struct layer {
    const ferry_node *node;
    const ferry_tensor *output;
    const float *first_input;
    const char *fault;
} layer;

static bool commits(const layer *self, const char *fault) {
    return self->fault && strcmp(self->fault, fault) == 0;
}

static ferry_status forward(void *state, const ferry_call *call) {
    layer *self = state;
    float *x = ferry_call_data(call, self->node->op->inputs[0]);
    float *y = ferry_call_data(call, self->node->op->outputs[0]);
    size_t count = ferry_tensor_elements(self->output);
    if (!self->first_input || !commits(self, "stale_address"))
        self->first_input = x;
    for (size_t i = 0; i < count; i++)
        y[i] = -self->first_input[i];
    if (commits(self, "edge") && count % 8)
        y[count - 1] += 0.01F;
    if (commits(self, "overrun"))
        y[count] = 0;
    if (commits(self, "spoils_input"))
        x[0] = 0;
    if (commits(self, "allocates"))
        call->host->release(call->host, call->host->allocate(call->host, 100));
    if (commits(self, "crash"))
        raise(SIGKILL);
    if (commits(self, "exit"))
        _Exit(0);
    return FERRY_OK;
}

static ferry_status backward(void *state, const ferry_call *call) {
    const layer *self = state;
    const ferry_backward *flow = self->node->backward;
    const float *from = ferry_call_data(call, flow->output_derivatives[0]);
    float *to = ferry_call_data(call, flow->input_derivatives[0]);
    bool adds = flow->accumulate[0] && !commits(self, "overwrites");
    float slope = commits(self, "slope") ? -0.9F : -1;
    for (size_t i = 0; i < ferry_tensor_elements(self->output); i++)
        to[i] = (adds ? to[i] : 0) + slope * from[i];
    return FERRY_OK;
}

static bool claim(void *context, const ferry_node *node, const ferry_tensor *const *tensors,
                  ferry_claim *wishes) {
    (void)context, (void)wishes;
    return node->kind == FERRY_NODE_FORWARD && node->op->type == FERRY_OP_NEG &&
           tensors[node->op->inputs[0]]->type == FERRY_FLOAT32;
}

static ferry_status generate(void *context, ferry_partition *partition) {
    (void)context;
    const ferry_host *host = partition->host;
    for (int32_t index = 0; index < partition->node_count; index++) {
        const ferry_node *node = partition->nodes[index];
        layer *self = partition->allocate(partition, sizeof *self);
        if (!self)
            return host->fail(host, FERRY_NO_MEMORY, "no memory for a layer");
        *self = (layer){node, partition->tensors[node->op->outputs[0]], NULL,
                        host->option(host, "fault")};
        if (commits(self, "gives_up"))
            return host->fail(host, FERRY_BACKEND_ERROR, "the compiler gave up");
        if (commits(self, "leak"))
            host->allocate(host, 100);
        FERRY_TRY(partition->add_step(
            partition,
            &(ferry_step){.size = sizeof(ferry_step),
                          .kernel = "negate",
                          .node_count = 1,
                          .nodes = &index,
                          .read_count = node->read_count,
                          .reads = node->reads,
                          .write_count = node->write_count,
                          .writes = node->writes,
                          .state = self,
                          .run = node->kind == FERRY_NODE_FORWARD ? forward : backward}));
    }
    return FERRY_OK;
}

static const ferry_kernel_generator generator = {sizeof generator, claim, generate};
static const ferry_backend tables = {FERRY_BACKEND_HEADER, .name = "faulty", .version = "1.0",
                                     .generator = &generator};

FERRY_BACKEND(faulty, tables)
