/* A delegate chooses and compiles in one call. So it is called twice: on the whole graph with
 * kernels that never start, to learn its choice, and then on each partition by itself. */
#include "hosting.h"

#include "options.h"

#include <stdlib.h>
#include <string.h>

#define COMPILED(name)                                                                             \
    &(const ferry_custom_operator) {                                                               \
        sizeof(ferry_custom_operator), name                                                        \
    }
const ferry_custom_operator *const hosting_custom_operators[] = {
    COMPILED("edgetpu-custom-op"), COMPILED("vsi-npu"), COMPILED("NeutronGraph"), NULL};

/* Nodes as the host gives them, in a choice or a partition. */
typedef struct offer {
    int32_t node_count, tensor_count, input_count, output_count;
    const ferry_node *const *nodes;
    const ferry_tensor *const *tensors;
    const int32_t *inputs, *outputs;
    const int32_t *node_pieces; /* negative for another backend's node; NULL if there is none */
    int *numbers;               /* by id: the tensor's number for the delegate, or -1 */
} offer;

static const char *tensor_refusal(const int32_t *ids, int32_t count,
                                  const ferry_tensor *const *tensors) {
    for (int32_t i = 0; i < count; i++)
        if (ids[i] >= 0 &&
            (tensors[ids[i]]->blocks || !tflite_type_bits(tflite_type_of(tensors[ids[i]]->type))))
            return "cannot show such a tensor to its delegate";
    return NULL;
}

static bool claim(void *context, const ferry_node *node, const ferry_tensor *const *tensors,
                  ferry_claim *wishes) {
    (void)context;
    const ferry_operator *op = node->op;
    if (node->kind != FERRY_NODE_FORWARD || node->differentiated)
        wishes->refusal = "does not train";
    else if (!tflite_can_describe(op->type) || op->output_count < 1)
        wishes->refusal = "cannot show that operator to its delegate";
    else if (!(wishes->refusal = tensor_refusal(op->inputs, op->input_count, tensors)))
        wishes->refusal = tensor_refusal(op->outputs, op->output_count, tensors);
    return !wishes->refusal;
}

/* A loss is no operator, but what it reads must still come out of the delegate's nodes. */
static ferry_operator operator_at(const offer *from, int32_t position) {
    const ferry_node *node = from->nodes[position];
    if (node->kind == FERRY_NODE_FORWARD && node->op)
        return *node->op;
    return (ferry_operator){.input_count = node->read_count, .inputs = node->reads};
}

static void mark(offer *from, const int32_t *ids, int32_t count) {
    for (int32_t i = 0; i < count; i++)
        if (ids[i] >= 0)
            from->numbers[ids[i]] = 1;
}

/* Only the tensors in use get numbers, since some delegates look at every one. */
static int number_tensors(offer *from) {
    mark(from, from->inputs, from->input_count);
    mark(from, from->outputs, from->output_count);
    for (int32_t i = 0; i < from->node_count; i++) {
        const ferry_operator shown = operator_at(from, i), *op = &shown;
        mark(from, op->inputs, op->input_count);
        mark(from, op->outputs, op->output_count);
        mark(from, op->intermediates, op->intermediate_count);
    }
    int count = 0;
    for (int32_t id = 0; id < from->tensor_count; id++)
        from->numbers[id] = from->numbers[id] ? count++ : -1;
    return count;
}

static bool set_list(tflite_ints **list, const offer *from, const int32_t *ids, int32_t count) {
    free(*list);
    *list = tflite_ints_make(NULL, count);
    for (int32_t i = 0; *list && i < count; i++)
        (*list)->items[i] = !from ? i : ids[i] < 0 ? -1 : from->numbers[ids[i]];
    return *list;
}

static bool show_node(subgraph *graph, const offer *from, int32_t position) {
    const ferry_operator shown = operator_at(from, position), *op = &shown;
    bool is_ours = !from->node_pieces || from->node_pieces[position] >= 0;
    subgraph_node *made =
        !is_ours ? subgraph_add_node(graph, FERRY_OP_CUSTOM, "OnAnotherBackend", 1)
                 : subgraph_add_node(graph, op->type,
                                     op->type == FERRY_OP_CUSTOM ? op->custom_name : NULL,
                                     tflite_version_of(op, from->tensors));
    if (!made || !set_list(&made->node.inputs, from, op->inputs, op->input_count) ||
        !set_list(&made->node.outputs, from, op->outputs, op->output_count) ||
        !set_list(&made->node.intermediates, from, op->intermediates, op->intermediate_count))
        return false;
    if (!is_ours)
        return true;
    made->node.custom_options = op->custom_options;
    made->node.custom_option_bytes = (int)op->custom_option_bytes;
    char options[TFLITE_OPTION_BYTES] = {0};
    if (!tflite_write_options(op, from->tensors, options))
        return true;
    made->node.options = malloc(sizeof options);
    return made->node.options && memcpy(made->node.options, options, sizeof options);
}

static bool show_tensors(subgraph *graph, const offer *from) {
    if (!set_list(&graph->variables, NULL, NULL, (int32_t)graph->context.tensor_count))
        return false;
    graph->variables->count = 0;
    for (int32_t id = 0; id < from->tensor_count; id++) {
        int number = from->numbers[id];
        if (number < 0)
            continue;
        ferry_tensor fixed = *from->tensors[id];
        fixed.open_axes = 0; /* each set of shapes has a plan of its own */
        if (!tflite_tensor_describe(&graph->context.tensors[number], &fixed))
            return false;
        if (fixed.is_variable)
            graph->variables->items[graph->variables->count++] = number;
    }
    return true;
}

/* NULL without memory. The caller frees `from->numbers`. */
static subgraph *show(const hosting *self, offer *from) {
    from->numbers = calloc((size_t)from->tensor_count + 1, sizeof *from->numbers);
    subgraph *graph = from->numbers
                          ? subgraph_create(self->owner, number_tensors(from), self->host->threads)
                          : NULL;
    bool works = graph && show_tensors(graph, from) &&
                 set_list(&graph->inputs, from, from->inputs, from->input_count) &&
                 set_list(&graph->outputs, from, from->outputs, from->output_count) &&
                 set_list(&graph->plan, NULL, NULL, from->node_count);
    for (int32_t i = 0; works && i < from->node_count; i++)
        works = show_node(graph, from, i);
    if (!works)
        subgraph_destroy(graph);
    return works ? graph : NULL;
}

static ferry_status fail(const ferry_host *host, const subgraph *graph, const char *what) {
    return host->fail(host, FERRY_BACKEND_ERROR, "the delegate %s%s%s", what,
                      graph->message[0] ? ": " : "", graph->message);
}

static ferry_status fail_no_memory(const ferry_host *host) {
    return host->fail(host, FERRY_NO_MEMORY, "no memory for the delegate's graph");
}

static ferry_status choose(void *context, ferry_choice *choice) {
    hosting *self = context;
    offer whole = {choice->node_count,   choice->tensor_count, choice->input_count,
                   choice->output_count, choice->nodes,        choice->tensors,
                   choice->inputs,       choice->outputs,      choice->node_pieces};
    subgraph *graph = show(self, &whole);
    free(whole.numbers);
    if (!graph)
        return fail_no_memory(self->host);
    graph->is_trial = true;
    bool has_failed = subgraph_apply(graph, self->delegate) != TFLITE_OK;
    if (has_failed)
        self->host->log(self->host, FERRY_LOG_WARN, "the delegate fails on this graph%s%s",
                        graph->message[0] ? ": " : "", graph->message);
    self->has_failed |= has_failed;
    for (int32_t i = 0; i < choice->node_count; i++)
        if (choice->node_pieces[i] >= 0 && (has_failed || !graph->nodes[i]->is_replaced))
            choice->refuse(choice, i,
                           has_failed ? "has a delegate that fails on this graph"
                                      : "has a delegate that does not take it");
    subgraph_destroy(graph);
    return FERRY_OK;
}

/* ---- Steps ---- */

/* A delegate expects its tensors to be aligned, padded and always in one place, which the app's
 * buffers are not. So what crosses is copied. */
typedef struct crossing {
    int32_t id;
    int number;
    size_t bytes;
} crossing;

typedef struct delegated {
    subgraph *graph;
    int32_t input_count, output_count;
    crossing *inputs, *outputs;
} delegated;

static const char *fault_of_outputs(const delegated *self) {
    for (const crossing *at = self->outputs; at < self->outputs + self->output_count; at++) {
        const tflite_tensor *tensor = &self->graph->context.tensors[at->number];
        if (tensor->bytes != at->bytes)
            return "gives an output another size than the model does";
        if (!tensor->data)
            return "leaves an output without values";
    }
    return NULL;
}

static ferry_status run(void *state, const ferry_call *call) {
    const delegated *self = state;
    subgraph *graph = self->graph;
    for (const crossing *at = self->inputs; at < self->inputs + self->input_count; at++)
        memcpy(graph->context.tensors[at->number].data, ferry_call_data(call, at->id), at->bytes);
    for (int i = 0; i < graph->plan->count; i++)
        if (subgraph_invoke(graph, graph->nodes[graph->plan->items[i]]) != TFLITE_OK)
            return fail(call->host, graph, "failed to run");
    const char *fault = fault_of_outputs(self);
    if (fault)
        return fail(call->host, graph, fault);
    for (const crossing *at = self->outputs; at < self->outputs + self->output_count; at++)
        memcpy(ferry_call_data(call, at->id), graph->context.tensors[at->number].data, at->bytes);
    return FERRY_OK;
}

static void destroy(void *state) {
    subgraph_destroy(((delegated *)state)->graph);
}

/* A delegate keeps pointers to constants, and the host's last only until `generate` returns. */
static bool keep_constants(subgraph *graph, ferry_partition *partition) {
    for (size_t i = 0; i < graph->context.tensor_count; i++) {
        tflite_tensor *tensor = &graph->context.tensors[i];
        if (tensor->storage != TFLITE_CONSTANT)
            continue;
        void *copy = partition->allocate(partition, tensor->bytes + TFLITE_ALIGNMENT);
        if (!copy)
            return false;
        tensor->data = memcpy(copy, tensor->data, tensor->bytes);
    }
    return true;
}

static ferry_status compile(const hosting *self, subgraph *graph, ferry_partition *partition) {
    if (!keep_constants(graph, partition))
        return fail_no_memory(self->host);
    if (subgraph_apply(graph, self->delegate) != TFLITE_OK)
        return fail(self->host, graph, "failed to take its nodes");
    bool takes_all = true;
    for (int32_t i = 0; i < partition->node_count; i++)
        if (!graph->nodes[i]->is_replaced) {
            partition->blame(partition, i);
            takes_all = false;
        }
    if (!takes_all)
        return fail(self->host, graph, "no longer takes some of its nodes");
    for (int i = 0; i < graph->plan->count; i++)
        if (subgraph_prepare(graph, graph->nodes[graph->plan->items[i]]) != TFLITE_OK)
            return fail(self->host, graph, "failed to prepare");
    /* Only now, since a delegate may take a tensor with values for a constant. */
    for (int i = 0; i < graph->plan->count; i++) {
        const tflite_node *node = &graph->nodes[graph->plan->items[i]]->node;
        if (!subgraph_allocate(graph, node->inputs) || !subgraph_allocate(graph, node->outputs) ||
            !subgraph_allocate(graph, node->temporaries))
            return fail_no_memory(self->host);
    }
    return FERRY_OK;
}

static crossing *list_crossings(ferry_partition *partition, const offer *from, const int32_t *ids,
                                int32_t count) {
    crossing *list = partition->allocate(partition, ((size_t)count + 1) * sizeof *list);
    for (int32_t i = 0; list && i < count; i++)
        list[i] =
            (crossing){ids[i], from->numbers[ids[i]], ferry_tensor_bytes(from->tensors[ids[i]])};
    return list;
}

/* On success the step has the graph. */
static ferry_status make_step(subgraph *graph, ferry_partition *partition, const offer *from,
                              ferry_step *step) {
    delegated *state = partition->allocate(partition, sizeof *state);
    int32_t *nodes = partition->allocate(partition, (size_t)from->node_count * sizeof *nodes);
    crossing *inputs = list_crossings(partition, from, from->inputs, from->input_count);
    crossing *outputs = list_crossings(partition, from, from->outputs, from->output_count);
    if (!state || !nodes || !inputs || !outputs)
        return fail_no_memory(partition->host);
    for (int32_t i = 0; i < from->input_count; i++) {
        const tflite_tensor *tensor = &graph->context.tensors[inputs[i].number];
        if (!tensor->data || tensor->bytes != inputs[i].bytes)
            return fail(partition->host, graph, "leaves no room for an input");
    }
    for (int32_t i = 0; i < from->node_count; i++)
        nodes[i] = i;
    *state = (delegated){graph, from->input_count, from->output_count, inputs, outputs};
    const char *name = graph->nodes[graph->plan->items[0]]->kernel.custom_name;
    *step = (ferry_step){.size = sizeof *step,
                         .kernel = name && name[0] ? name : "delegate",
                         .node_count = from->node_count,
                         .nodes = nodes,
                         .read_count = from->input_count,
                         .reads = from->inputs,
                         .write_count = from->output_count,
                         .writes = from->outputs,
                         .state = state,
                         .run = run,
                         .destroy = destroy};
    return FERRY_OK;
}

static ferry_status generate(void *context, ferry_partition *partition) {
    const hosting *self = context;
    offer part = {partition->node_count,   partition->tensor_count, partition->input_count,
                  partition->output_count, partition->nodes,        partition->tensors,
                  partition->inputs,       partition->outputs};
    ferry_step step;
    subgraph *graph = show(self, &part);
    ferry_status status = graph ? compile(self, graph, partition) : fail_no_memory(self->host);
    if (graph && status == FERRY_OK)
        status = make_step(graph, partition, &part, &step);
    free(part.numbers);
    if (status == FERRY_OK)
        return partition->add_step(partition, &step);
    subgraph_destroy(graph);
    return status;
}

const ferry_kernel_generator hosting_generator = {
    .size = sizeof hosting_generator, .claim = claim, .generate = generate, .choose = choose};
