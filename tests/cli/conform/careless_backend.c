/* A backend for MUL of equal shapes that compiles whole partitions, as an NPU's does, and commits
 * the fault named in its option "fault". */
#include <ferry/backend.h>

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_NODES = 16, MOST_TENSORS = 64 };

typedef struct operand {
    int32_t port, id; /* a port of -1 stands for `offset` in the program's own values */
    size_t offset;
    float scale, zero_point;
} operand;

typedef struct product {
    operand left, right, result;
    size_t count;
    bool is_quantized, rectifies;
} product;

typedef struct program {
    product products[MOST_NODES];
    int32_t count;
    const float *borrowed; /* a constant, by its address */
    size_t value_count;
    float values[];
} program;

typedef struct device {
    const ferry_host *host;
    const char *fault;
    struct job *latest;
} device;

typedef struct job {
    device *device;
    program *code;
    int32_t ports[MOST_TENSORS];
    bool has_run;
} job;

static bool commits(const device *self, const char *fault) {
    return self->fault && strcmp(self->fault, fault) == 0;
}

static ferry_status create(const ferry_host *host, void **context) {
    static int opened;
    device *self = host->allocate(host, sizeof *self);
    if (!self)
        return FERRY_NO_MEMORY;
    *self = (device){host, host->option(host, "fault")};
    *context = self;
    if (!commits(self, "opens_twice") || ++opened <= 2)
        return FERRY_OK;
    host->release(host, self);
    return host->fail(host, FERRY_BACKEND_ERROR, "the device is busy");
}

static void destroy(void *context) {
    const ferry_host *host = ((device *)context)->host;
    host->release(host, context);
}

static bool claim(void *context, const ferry_node *node, const ferry_tensor *const *tensors,
                  ferry_claim *wishes) {
    (void)wishes;
    const ferry_operator *op = node->op;
    if (node->kind != FERRY_NODE_FORWARD)
        return false;
    if (node->differentiated)
        return op->type == FERRY_OP_MUL && commits(context, "promises_backward");
    if (op->type != FERRY_OP_MUL)
        return op->type == FERRY_OP_SUB && commits(context, "claims_more");
    const ferry_tensor *left = tensors[op->inputs[0]];
    return (left->type == FERRY_FLOAT32 || left->type == FERRY_INT8) &&
           op->params.activation <= FERRY_ACTIVATION_RELU &&
           ferry_shape_equal(&left->shape, &tensors[op->inputs[1]]->shape);
}

static ferry_status choose(void *context, ferry_choice *choice) {
    return commits(context, "cannot_choose") && choice->node_count > 1
               ? choice->host->fail(choice->host, FERRY_BACKEND_ERROR, "the graph is too much")
               : FERRY_OK;
}

static float load(const void *data, bool is_quantized, size_t i) {
    return is_quantized ? (float)((const int8_t *)data)[i] : ((const float *)data)[i];
}

static void *port_data(const job *self, const ferry_call *call, const operand *at) {
    return ferry_call_data(call,
                           commits(self->device, "keeps_ids") ? at->id : self->ports[at->port]);
}

static float read_real(const job *self, const ferry_call *call, const product *of,
                       const operand *at, size_t i) {
    const program *code = self->code;
    const float stored = at->port >= 0 ? load(port_data(self, call, at), of->is_quantized, i)
                         : code->borrowed && code->count == 1 ? code->borrowed[i]
                                                              : code->values[at->offset + i];
    return (stored - at->zero_point) * at->scale;
}

static void multiply(const job *self, const ferry_call *call, const product *at) {
    const size_t count =
        commits(self->device, "counts_in_16_bits") ? (uint16_t)at->count : at->count;
    for (size_t i = 0; i < count; i++) {
        float value =
            read_real(self, call, at, &at->left, i) * read_real(self, call, at, &at->right, i);
        value =
            (at->rectifies ? fmaxf(value, 0) : value) / at->result.scale + at->result.zero_point;
        value = at->is_quantized ? fmaxf(-128, fminf(127, roundf(value))) : value;
        if (at->result.port < 0)
            self->code->values[at->result.offset + i] = value;
        else if (at->is_quantized)
            ((int8_t *)port_data(self, call, &at->result))[i] = (int8_t)value;
        else
            ((float *)port_data(self, call, &at->result))[i] = value;
    }
}

static ferry_status run(void *state, const ferry_call *call) {
    job *self = state;
    job mixed = *self;
    if (commits(self->device, "one_program") && self->device->latest)
        mixed.code = self->device->latest->code;
    const bool rests = commits(self->device, "runs_once") && self->has_run;
    for (int32_t i = 0; !rests && i < mixed.code->count; i++)
        multiply(&mixed, call, &mixed.code->products[i]);
    self->has_run = true;
    return FERRY_OK;
}

static void end_job(void *state) {
    job *self = state;
    self->device->latest = self->device->latest == self ? NULL : self->device->latest;
}

static operand locate(const job *self, const ferry_partition *partition, program *code,
                      size_t *offsets, int32_t id) {
    const ferry_tensor *tensor = partition->tensors[id];
    const ferry_quantization *q = &tensor->quantization;
    operand made = {-1, id, offsets[id], q->count ? q->scales[0] : 1,
                    q->count ? (float)q->zero_points[0] : 0};
    const int32_t port_count = partition->input_count + partition->output_count;
    for (int32_t i = 0; i < port_count; i++)
        made.port = self->ports[i] == id ? i : made.port;
    if (commits(self->device, "skips_tapped_output") && partition->producer(partition, id) >= 0 &&
        partition->reader_count(partition, id) > 1)
        made.port = -1;
    if (made.port >= 0 || offsets[id])
        return made;
    made.offset = offsets[id] = code->value_count;
    code->value_count += ferry_tensor_elements(tensor);
    for (size_t i = 0; tensor->data && i < ferry_tensor_elements(tensor); i++)
        code->values[made.offset + i] = load(tensor->data, q->count, i);
    return made;
}

static void compile(const job *self, const ferry_partition *partition, program *code) {
    size_t offsets[MOST_TENSORS] = {0};
    *code = (program){.count = partition->node_count, .value_count = 1};
    for (int32_t i = 0; i < code->count; i++) {
        const ferry_operator *op = partition->nodes[i]->op;
        const ferry_tensor *result = partition->tensors[op->outputs[0]];
        product *made = &code->products[i];
        *made = (product){.count = ferry_tensor_elements(result),
                          .is_quantized = result->type == FERRY_INT8,
                          .rectifies = op->params.activation == FERRY_ACTIVATION_RELU};
        made->left = locate(self, partition, code, offsets, op->inputs[0]);
        made->right = locate(self, partition, code, offsets, op->inputs[1]);
        made->result = locate(self, partition, code, offsets, op->outputs[0]);
    }
}

/* A key of the backend's own making, which leaves out what the fault says. */
static uint64_t own_key(const device *self, const program *code) {
    const ferry_host *host = self->host;
    uint64_t key = host->hash(0, self->fault, strlen(self->fault));
    for (int32_t i = 0; i < code->count; i++) {
        const product *at = &code->products[i];
        const float parts[] = {(float)at->count,
                               (float)at->left.port,
                               (float)at->right.port,
                               (float)at->result.port,
                               at->left.scale,
                               at->right.scale,
                               commits(self, "key_without_scale") ? 0 : at->result.scale,
                               commits(self, "key_without_activation") ? 0 : (float)at->rectifies};
        key = host->hash(key, parts, sizeof parts);
    }
    size_t count = code->value_count;
    count = commits(self, "key_without_weights") ? 0 : count;
    count = commits(self, "key_of_first_weights") && count > 2 ? 2 : count;
    return host->hash(key, code->values, count * sizeof(float));
}

static ferry_status use_cache(job *self, ferry_partition *partition, size_t bytes) {
    const ferry_host *host = partition->host;
    const char *fault = self->device->fault;
    size_t found = 0;
    if (fault && strncmp(fault, "key_", 4) == 0) {
        const uint64_t key = own_key(self->device, self->code);
        void *kept = host->load_cached(host, key, &found);
        if (kept && found == bytes)
            memcpy(self->code, kept, bytes);
        else
            host->save_cached(host, key, self->code, bytes);
        host->release(host, kept);
        return FERRY_OK;
    }
    const void *stored = NULL;
    FERRY_TRY(partition->load_compiled(partition, &stored, &found));
    if (stored && commits(self->device, "loads_half"))
        memset(self->code, 0, bytes), found /= 2;
    if (stored && found <= bytes)
        memcpy(self->code, stored, found);
    return stored ? FERRY_OK : partition->save_compiled(partition, self->code, bytes);
}

static ferry_status check_nodes(const device *self, ferry_partition *partition) {
    const ferry_host *host = self->host;
    for (int32_t i = 0; i < partition->node_count; i++) {
        const ferry_node *node = partition->nodes[i];
        if (node->kind != FERRY_NODE_FORWARD || node->differentiated)
            return host->fail(host, FERRY_UNSUPPORTED, "it does not train after all");
        if (node->op->type != FERRY_OP_MUL)
            return host->fail(host, FERRY_UNSUPPORTED, "it has no such kernel after all");
    }
    if (partition->node_count > 1 && commits(self, "blames_a_node"))
        partition->blame(partition, 1);
    if (partition->node_count > MOST_NODES || partition->tensor_count > MOST_TENSORS ||
        (partition->node_count > 1 &&
         (commits(self, "one_node_only") || commits(self, "blames_a_node"))))
        return host->fail(host, FERRY_BACKEND_ERROR, "the partition is too long");
    return FERRY_OK;
}

static ferry_status generate(void *context, ferry_partition *partition) {
    device *on = context;
    FERRY_TRY(check_nodes(on, partition));
    int32_t nodes[MOST_NODES];
    size_t bytes = sizeof(program) + sizeof(float);
    for (int32_t i = 0; i < partition->node_count; i++) {
        nodes[i] = i;
        bytes += 3 * sizeof(float) *
                 ferry_tensor_elements(partition->tensors[partition->nodes[i]->op->outputs[0]]);
    }
    job *self = partition->allocate(partition, sizeof *self);
    if (!self || !(self->code = partition->allocate(partition, bytes)))
        return FERRY_NO_MEMORY;
    self->device = on;
    for (int32_t i = 0; i < partition->input_count + partition->output_count; i++)
        self->ports[i] = i < partition->input_count
                             ? partition->inputs[i]
                             : partition->outputs[i - partition->input_count];
    compile(self, partition, self->code);
    FERRY_TRY(use_cache(self, partition, bytes));
    const ferry_tensor *constant =
        partition->constant_count == 1 ? partition->tensors[partition->constants[0]] : NULL;
    if (commits(on, "keeps_constant_address") && constant && constant->type == FERRY_FLOAT32)
        self->code->borrowed = constant->data;
    if (commits(on, "first_output_only"))
        self->code->count = 1;
    if (commits(on, "ends_quietly") && partition->node_count > 1)
        _Exit(75);
    on->latest = self;
    const int32_t dropped = commits(on, "drops_output") && partition->output_count > 1;
    return partition->add_step(partition,
                               &(ferry_step){.size = sizeof(ferry_step),
                                             .kernel = "products",
                                             .node_count = partition->node_count,
                                             .nodes = nodes,
                                             .read_count = partition->input_count,
                                             .reads = partition->inputs,
                                             .write_count = partition->output_count - dropped,
                                             .writes = partition->outputs,
                                             .state = self,
                                             .run = run,
                                             .destroy = end_job});
}

static const ferry_kernel_generator generator = {sizeof generator, claim, generate,
                                                 .choose = choose};
static const ferry_backend tables = {FERRY_BACKEND_HEADER, .name = "careless", .create = create,
                                     .destroy = destroy, .generator = &generator};

FERRY_BACKEND(careless, tables)
