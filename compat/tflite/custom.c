/* Each node has a subgraph of its own, whose tensors are its inputs and then its outputs. */
#include "custom.h"

#include "text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct instance {
    struct instance *next;
    /* A plan has copies of the model's operators, which keep these. Each operator of a file has its
     * name at an address of its own, and the index tells a composite's callers apart. */
    int32_t index;
    const char *name;
    subgraph *graph;
    ferry_string **strings; /* by output */
    int32_t output_count;
    bool is_prepared;
    bool has_results; /* from finding their shapes */
} instance;

typedef struct definition {
    ferry_custom_operator table;
    tflite_kernel kernel;
    subgraph_owner owner;
    instance *instances;
} definition;

struct custom_operators {
    size_t count;
    const ferry_custom_operator **list; /* each is the first member of a definition */
};

static ferry_status fail(ferry_error *error, ferry_status status, const char *message) {
    snprintf(error->message, sizeof error->message, "%s", message);
    return status;
}

static ferry_status fail_no_memory(ferry_error *error) {
    return fail(error, FERRY_NO_MEMORY, "there is no memory for its tensors");
}

static tflite_tensor *output_of(const instance *self, int32_t position) {
    return &self->graph->context.tensors[self->graph->nodes[0]->node.outputs->items[position]];
}

static bool list_tensors(subgraph *graph, const ferry_tensor *const *tensors, int32_t count,
                         tflite_ints **list) {
    free(*list);
    *list = tflite_ints_make(NULL, count);
    for (int32_t i = 0; *list && i < count; i++) {
        int id = -1;
        if (tensors[i] && (graph->context.add_tensors(&graph->context, 1, &id) ||
                           !tflite_tensor_describe(&graph->context.tensors[id], tensors[i])))
            return false;
        (*list)->items[i] = id;
    }
    return *list;
}

static bool start(instance *self, const definition *of, const ferry_operands *operands) {
    const ferry_operator *op = operands->op;
    self->strings = calloc((size_t)op->output_count + 1, sizeof *self->strings);
    self->graph = subgraph_create(of->owner, 0, 1);
    subgraph_node *made = self->graph && self->strings
                              ? subgraph_add_node(self->graph, op->type, op->custom_name, 1)
                              : NULL;
    if (!made ||
        !list_tensors(self->graph, operands->inputs, op->input_count, &made->node.inputs) ||
        !list_tensors(self->graph, (const ferry_tensor *const *)operands->outputs, op->output_count,
                      &made->node.outputs))
        return false;
    self->output_count = op->output_count;
    made->node.custom_options = op->custom_options;
    made->node.custom_option_bytes = (int)op->custom_option_bytes;
    return subgraph_start(self->graph, made, of->kernel, op->custom_options,
                          op->custom_option_bytes);
}

static void destroy_instance(instance *self) {
    subgraph_destroy(self->graph);
    for (int32_t i = 0; i < self->output_count; i++)
        free(self->strings[i]);
    free(self->strings);
    free(self);
}

/* NULL without memory. */
static instance *instance_for(definition *of, const ferry_operands *operands) {
    const ferry_operator *op = operands->op;
    for (instance *at = of->instances; at; at = at->next)
        if (at->index == op->index && at->name == op->custom_name)
            return at;
    instance *made = malloc(sizeof *made);
    if (!made)
        return NULL;
    *made = (instance){of->instances, op->index, op->custom_name};
    if (start(made, of, operands))
        return of->instances = made;
    destroy_instance(made);
    return NULL;
}

/* A constant is one of the file's. What Ferry has folded may differ from plan to plan. */
static bool show_inputs(instance *self, const ferry_operands *operands) {
    const tflite_ints *ids = self->graph->nodes[0]->node.inputs;
    for (int32_t i = 0; i < ids->count; i++) {
        if (ids->items[i] < 0)
            continue;
        tflite_tensor *input = &self->graph->context.tensors[ids->items[i]];
        const ferry_tensor *source = operands->inputs[i];
        void *data = operands->input_data[i];
        self->is_prepared &= tflite_has_shape(input, &source->shape);
        if (!tflite_tensor_reshape(input, &source->shape))
            return false;
        if (source->type != FERRY_STRING)
            input->data = data;
        else if (data && !text_write(input, data, ferry_tensor_elements(source)))
            return false;
    }
    return true;
}

static ferry_status prepare(instance *self, const ferry_operands *operands, ferry_error *error) {
    subgraph_node *node = self->graph->nodes[0];
    if (!show_inputs(self, operands))
        return fail_no_memory(error);
    if (self->is_prepared)
        return FERRY_OK;
    if (subgraph_prepare(self->graph, node) != TFLITE_OK)
        return fail(error, FERRY_BAD_MODEL, "its kernel failed to prepare");
    self->is_prepared = subgraph_allocate(self->graph, node->node.temporaries);
    return self->is_prepared ? FERRY_OK : fail_no_memory(error);
}

static ferry_status invoke(const instance *self, ferry_error *error) {
    return subgraph_invoke(self->graph, self->graph->nodes[0]) == TFLITE_OK
               ? FERRY_OK
               : fail(error, FERRY_BAD_DATA, "its kernel failed");
}

static bool sizes_as_it_runs(const instance *self) {
    for (int32_t i = 0; i < self->output_count; i++)
        if (output_of(self, i)->storage == TFLITE_HEAP)
            return true;
    return false;
}

static bool has_values(const ferry_operands *operands) {
    for (int32_t i = 0; i < operands->op->input_count; i++)
        if (operands->inputs[i] && !operands->input_data[i] &&
            ferry_tensor_elements(operands->inputs[i]))
            return false;
    return true;
}

static ferry_status infer(void *user, const ferry_operands *operands, size_t *scratch_bytes,
                          ferry_error *error) {
    instance *self = instance_for(user, operands);
    *scratch_bytes = 0;
    if (!self)
        return fail_no_memory(error);
    FERRY_TRY(prepare(self, operands, error));
    self->has_results = sizes_as_it_runs(self) && has_values(operands);
    if (self->has_results) {
        if (!subgraph_allocate(self->graph, self->graph->nodes[0]->node.outputs))
            return fail_no_memory(error);
        FERRY_TRY(invoke(self, error));
    }
    for (int32_t i = 0; i < self->output_count; i++)
        if (!tflite_get_shape(output_of(self, i), &operands->outputs[i]->shape))
            return fail(error, FERRY_OVER_LIMIT, "its kernel gives an output too large a shape");
    return FERRY_OK;
}

static ferry_status deliver(instance *self, const ferry_operands *operands, int32_t position,
                            ferry_error *error) {
    const tflite_tensor *result = output_of(self, position);
    const ferry_tensor *output = operands->outputs[position];
    size_t bytes = ferry_tensor_bytes(output);
    const void *data = result->data;
    bool fits = tflite_has_shape(result, &output->shape) &&
                result->type == tflite_type_of(output->type) &&
                (output->type == FERRY_STRING
                     ? text_read(result, ferry_tensor_elements(output), &self->strings[position])
                     : result->bytes == bytes && (data || !bytes));
    if (!fits)
        return fail(error, FERRY_BAD_DATA,
                    "its kernel gives an output of another type or shape than it prepared");
    data = output->type == FERRY_STRING ? self->strings[position] : data;
    if (bytes && data && data != operands->output_data[position])
        memcpy(operands->output_data[position], data, bytes);
    return FERRY_OK;
}

static ferry_status run(void *user, const ferry_operands *operands, ferry_error *error) {
    instance *self = instance_for(user, operands);
    if (!self)
        return fail_no_memory(error);
    /* The session may have gone back to a plan for other shapes. */
    FERRY_TRY(prepare(self, operands, error));
    if (!self->has_results) {
        for (int32_t i = 0; i < self->output_count; i++) {
            tflite_tensor *output = output_of(self, i);
            if (output->storage != TFLITE_ARENA)
                continue;
            if (output->bytes != ferry_tensor_bytes(operands->outputs[i]))
                return fail(error, FERRY_BAD_DATA, "its kernel has changed an output's size");
            output->data = operands->output_data[i];
        }
        FERRY_TRY(invoke(self, error));
    }
    self->has_results = false;
    for (int32_t i = 0; i < self->output_count; i++)
        FERRY_TRY(deliver(self, operands, i, error));
    return FERRY_OK;
}

/* Ferry must know before it plans whether the shapes of the outputs depend on data, which a kernel
 * shows only as it prepares. The file's shapes may be placeholders, so a failure means nothing. */
static bool try_node(definition *of, const ferry_graph *graph, const ferry_operator *op) {
    size_t count = (size_t)op->input_count + (size_t)op->output_count;
    const ferry_tensor **tensors = calloc(count + 1, sizeof *tensors);
    if (!tensors)
        return false;
    for (int32_t i = 0; i < op->input_count; i++)
        tensors[i] = op->inputs[i] < 0 ? NULL : graph->tensors[op->inputs[i]];
    for (int32_t i = 0; i < op->output_count; i++)
        tensors[op->input_count + i] = graph->tensors[op->outputs[i]];
    instance *self = instance_for(
        of, &(ferry_operands){.op = op,
                              .inputs = tensors,
                              .outputs = (ferry_tensor *const *)tensors + op->input_count});
    free(tensors);
    if (!self)
        return false;
    self->graph->owner.report = NULL;
    self->is_prepared = subgraph_prepare(self->graph, self->graph->nodes[0]) == TFLITE_OK &&
                        subgraph_allocate(self->graph, self->graph->nodes[0]->node.temporaries);
    self->graph->owner = of->owner;
    if (sizes_as_it_runs(self))
        of->table.value_inputs = UINT32_MAX;
    return true;
}

static bool has_work(const tflite_operator *kernel) {
    return kernel && (kernel->invoke || kernel->user_invoke || kernel->prepare || kernel->init);
}

static bool resolve(const resolver *ask, const ferry_operator *op, tflite_kernel *kernel) {
    bool is_custom = op->type == FERRY_OP_CUSTOM;
    const void *found = NULL;
    if (is_custom ? ask->find_opaque_custom != NULL : ask->find_opaque_builtin != NULL)
        found = is_custom ? ask->find_opaque_custom(ask->user, op->custom_name, 1)
                          : ask->find_opaque_builtin(ask->user, op->type, 1);
    *kernel = (tflite_kernel){.opaque = (tflite_operator *)found};
    if (has_work(found))
        return true;
    found = NULL;
    if (is_custom ? ask->find_custom != NULL : ask->find_builtin != NULL)
        found = is_custom ? ask->find_custom(ask->user, op->custom_name, 1)
                          : ask->find_builtin(ask->user, op->type, 1);
    if (found)
        memcpy(kernel, found, ask->kernel_bytes);
    return found;
}

static bool is_same_kernel(const tflite_kernel *a, const tflite_kernel *b) {
    return a->init == b->init && a->prepare == b->prepare && a->invoke == b->invoke &&
           a->opaque == b->opaque;
}

/* Sets `*found` if the app has a kernel for the operator. A later one replaces an earlier. */
static tflite_status find_kernel(const tflite_options *options, const ferry_operator *op,
                                 tflite_kernel *kernel, bool *found) {
    *found = resolve(&options->resolver, op, kernel);
    for (int i = options->kernel_count, was_resolved = *found; !was_resolved && i-- > 0;) {
        const given_kernel *given = &options->kernels[i];
        if (op->type == FERRY_OP_CUSTOM ? !given->name || strcmp(given->name, op->custom_name) != 0
                                        : given->name || given->kernel.code != op->type)
            continue;
        if (!*found)
            *kernel = given->kernel;
        else if (kernel->version != given->kernel.version &&
                 !is_same_kernel(kernel, &given->kernel))
            return report_error(&options->reporter,
                                "Ferry takes one kernel for all versions of the operator \"%s\"",
                                given->name ? given->name : ferry_operator_name(op->type));
        *found = true;
    }
    if (*found && op->type != FERRY_OP_CUSTOM)
        return report_error(&options->reporter,
                            "Ferry cannot use an app's kernel for the builtin operator %s",
                            ferry_operator_name(op->type));
    return TFLITE_OK;
}

/* NULL without memory. */
static definition *define(custom_operators *self, const char *name, tflite_kernel kernel,
                          subgraph_owner owner) {
    for (size_t i = 0; i < self->count; i++)
        if (strcmp(self->list[i]->name, name) == 0)
            return self->list[i]->user;
    const ferry_custom_operator **list = realloc(self->list, (self->count + 2) * sizeof *list);
    if (!list)
        return NULL;
    self->list = list;
    definition *made = malloc(sizeof *made);
    list[self->count] = list[self->count + 1] = NULL;
    if (!made)
        return NULL;
    *made = (definition){{sizeof made->table, name, made, 0, infer, run}, kernel, owner};
    list[self->count++] = &made->table;
    return made;
}

static tflite_status add_node(custom_operators *self, tflite_interpreter *interpreter,
                              const ferry_graph *graph, const ferry_operator *op) {
    tflite_kernel kernel;
    bool found = false;
    if (op->type == FERRY_OP_CUSTOM && !op->custom_name)
        return TFLITE_OK;
    if (find_kernel(&interpreter->options, op, &kernel, &found) || !found)
        return found ? TFLITE_ERROR : TFLITE_OK;
    definition *of = define(self, op->custom_name, kernel, interpreter_as_owner(interpreter));
    if (!of || !try_node(of, graph, op))
        return report_error(&interpreter->options.reporter, "there is no memory for an operator");
    return TFLITE_OK;
}

tflite_status custom_operators_create(tflite_interpreter *interpreter, custom_operators **result) {
    custom_operators *self = *result = calloc(1, sizeof *self);
    if (!self)
        return report_error(&interpreter->options.reporter, "there is no memory for an operator");
    for (int32_t i = 0; i < ferry_model_graph_count(interpreter->model); i++) {
        const ferry_graph *graph = ferry_model_graph(interpreter->model, i);
        for (int32_t k = 0; k < graph->operator_count; k++)
            if (add_node(self, interpreter, graph, graph->operators[k]))
                return TFLITE_ERROR;
    }
    return TFLITE_OK;
}

void custom_operators_destroy(custom_operators *self) {
    if (!self)
        return;
    for (size_t i = 0; i < self->count; i++) {
        definition *of = self->list[i]->user;
        for (instance *at = of->instances, *next; at; at = next) {
            next = at->next;
            destroy_instance(at);
        }
        free(of);
    }
    free(self->list);
    free(self);
}

const ferry_custom_operator *const *custom_operators_list(const custom_operators *self) {
    return self->list;
}
