#include "subgraph.h"

#include "replace.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A kernel may add so many tensors without losing its pointers to the others. */
enum { SPARE_TENSORS = 16 };

__attribute__((format(printf, 2, 3))) static void report(tflite_context *context,
                                                         const char *format, ...) {
    subgraph *self = subgraph_of(context);
    va_list list;
    va_start(list, format);
    vsnprintf(self->message, sizeof self->message, format, list);
    va_end(list);
    for (size_t end = strlen(self->message); end > 0 && self->message[end - 1] == '\n';)
        self->message[--end] = '\0';
    if (self->owner.report)
        self->owner.report(self->owner.user, self->message);
}

static bool reserve(subgraph *self, size_t more) {
    size_t count = self->context.tensor_count;
    if (more > FERRY_MAX_TENSORS || count > FERRY_MAX_TENSORS)
        return false;
    if (count + more <= self->tensor_capacity)
        return true;
    size_t capacity = 2 * count + more + SPARE_TENSORS;
    tflite_room *rooms = realloc(self->rooms, capacity * sizeof *rooms);
    if (!rooms)
        return false;
    self->rooms = rooms;
    tflite_tensor *tensors = realloc(self->context.tensors, capacity * sizeof *tensors);
    if (!tensors)
        return false;
    self->context.tensors = tensors;
    self->tensor_capacity = capacity;
    return true;
}

static tflite_status add_tensors(tflite_context *context, int count, int *first) {
    subgraph *self = subgraph_of(context);
    if (count < 0 || !reserve(self, (size_t)count))
        return TFLITE_ERROR;
    if (first)
        *first = (int)context->tensor_count;
    for (int i = 0; i < count; i++) {
        self->rooms[context->tensor_count] = (tflite_room){0};
        context->tensors[context->tensor_count++] = (tflite_tensor){.handle = TFLITE_NO_HANDLE};
    }
    return TFLITE_OK;
}

static tflite_status resize(tflite_context *context, tflite_tensor *tensor, tflite_ints *shape) {
    size_t bytes = tensor->bytes;
    bool is_sized = tflite_type_bits(tensor->type) > 0;
    bool works = shape && tensor->storage != TFLITE_CONSTANT &&
                 (!is_sized || (tflite_count_bytes(tensor->type, shape, &bytes) &&
                                tflite_tensor_reallocate(tensor, bytes)));
    if (!works) {
        if (shape != tensor->shape)
            free(shape);
        report(context, "the tensor \"%s\" cannot take that shape",
               tensor->name ? tensor->name : "");
        return TFLITE_ERROR;
    }
    bool is_in_arena = tensor->storage == TFLITE_ARENA || tensor->storage == TFLITE_LASTING_ARENA;
    if (is_in_arena && bytes != tensor->bytes)
        tensor->data = NULL;
    if (shape != tensor->shape)
        free(tensor->shape);
    tensor->shape = shape;
    tensor->bytes = bytes;
    return TFLITE_OK;
}

static tflite_status get_plan(tflite_context *context, tflite_ints **plan) {
    subgraph *self = subgraph_of(context);
    free(self->shown_plan);
    *plan = self->shown_plan = tflite_ints_make(self->plan->items, self->plan->count);
    return *plan ? TFLITE_OK : TFLITE_ERROR;
}

static tflite_status get_node(tflite_context *context, int index, tflite_node **node,
                              tflite_kernel **kernel) {
    subgraph *self = subgraph_of(context);
    if (index < 0 || index >= self->node_count || !node || !kernel) {
        report(context, "there is no node %d", index);
        return TFLITE_ERROR;
    }
    *node = &self->nodes[index]->node;
    *kernel = &self->nodes[index]->kernel;
    return TFLITE_OK;
}

static void *get_shared(tflite_context *context, int kind) {
    return kind >= 0 && kind < SUBGRAPH_SHARED_KINDS ? subgraph_of(context)->shared[kind] : NULL;
}

static void set_shared(tflite_context *context, int kind, void *shared) {
    if (kind >= 0 && kind < SUBGRAPH_SHARED_KINDS)
        subgraph_of(context)->shared[kind] = shared;
}

static tflite_status get_metadata(const tflite_context *context, const char *name,
                                  const char **data, size_t *bytes) {
    const subgraph_owner *owner = &subgraph_of(context)->owner;
    *data = NULL;
    *bytes = 0;
    bool found = owner->find_metadata && owner->find_metadata(owner->user, name, data, bytes);
    return found ? TFLITE_OK : TFLITE_ERROR;
}

static tflite_status leave_subgraph(tflite_context *context, int index) {
    report(context, "Ferry shows each subgraph by itself, so %d cannot be reached", index);
    return TFLITE_ERROR;
}

static tflite_status enter_subgraph(tflite_context *context, int index, tflite_context **other) {
    *other = NULL;
    return leave_subgraph(context, index);
}

subgraph *subgraph_create(subgraph_owner owner, int tensor_count, int threads) {
    subgraph *self = malloc(sizeof *self);
    if (!self)
        return NULL;
    *self = (subgraph){.context = {.get_plan = get_plan,
                                   .resize = resize,
                                   .report = report,
                                   .add_tensors = add_tensors,
                                   .get_node = get_node,
                                   .replace = subgraph_replace,
                                   .threads = threads,
                                   .get_shared = get_shared,
                                   .set_shared = set_shared,
                                   .preview = subgraph_preview,
                                   .get_metadata = get_metadata,
                                   .enter_subgraph = enter_subgraph,
                                   .leave_subgraph = leave_subgraph},
                       .owner = owner,
                       .inputs = tflite_ints_make(NULL, 0),
                       .outputs = tflite_ints_make(NULL, 0),
                       .variables = tflite_ints_make(NULL, 0),
                       .plan = tflite_ints_make(NULL, 0)};
    if (self->inputs && self->outputs && self->variables && self->plan &&
        add_tensors(&self->context, tensor_count, NULL) == TFLITE_OK)
        return self;
    subgraph_destroy(self);
    return NULL;
}

static void end_kernel(subgraph *self, subgraph_node *at) {
    const tflite_operator *opaque = at->kernel.opaque;
    if (opaque && opaque->user_end)
        opaque->user_end(opaque->user, &self->context, at->node.state);
    else if (opaque && opaque->end)
        opaque->end(&self->context, at->node.state);
    else if (at->kernel.end && at->node.state)
        at->kernel.end(&self->context, at->node.state);
}

static void release_handle(subgraph *self, tflite_tensor *tensor) {
    tflite_delegate *delegate = tensor->delegate;
    if (!delegate || tensor->handle == TFLITE_NO_HANDLE)
        return;
    const tflite_opaque_delegate *opaque = delegate_as_opaque(delegate);
    if (opaque && opaque->release_handle)
        opaque->release_handle(&self->context, delegate, opaque->user, &tensor->handle);
    else if (delegate->release_handle)
        delegate->release_handle(&self->context, delegate, &tensor->handle);
}

void subgraph_destroy(subgraph *self) {
    if (!self)
        return;
    for (int i = 0; i < self->node_count; i++)
        if (self->nodes[i]->is_started)
            end_kernel(self, self->nodes[i]);
    for (size_t i = 0; i < self->context.tensor_count; i++) {
        release_handle(self, &self->context.tensors[i]);
        tflite_tensor_release(&self->context.tensors[i]);
        free(self->rooms[i].data);
    }
    for (int i = 0; i < self->node_count; i++) {
        tflite_node *node = &self->nodes[i]->node;
        void *parts[] = {node->inputs,      node->outputs, node->intermediates,
                         node->temporaries, node->options, self->nodes[i]};
        for (size_t k = 0; k < sizeof parts / sizeof *parts; k++)
            free(parts[k]);
    }
    for (int i = 0; i < self->adopted_count; i++)
        free(self->adopted[i]);
    subgraph_drop_previews(self);
    void *parts[] = {
        self->context.tensors, self->rooms, self->nodes,      self->inputs,  self->outputs,
        self->variables,       self->plan,  self->shown_plan, self->adopted, self};
    for (size_t k = 0; k < sizeof parts / sizeof *parts; k++)
        free(parts[k]);
}

subgraph_node *subgraph_add_node(subgraph *self, int32_t code, const char *custom_name,
                                 int version) {
    size_t count = (size_t)self->node_count;
    if ((count & (count - 1)) == 0) { /* it doubles at each power of two */
        subgraph_node **nodes = realloc(self->nodes, (count ? 2 * count : 1) * sizeof *nodes);
        if (!nodes)
            return NULL;
        self->nodes = nodes;
    }
    subgraph_node *made = malloc(sizeof *made);
    if (!made)
        return NULL;
    *made = (subgraph_node){
        .node = {tflite_ints_make(NULL, 0), tflite_ints_make(NULL, 0), tflite_ints_make(NULL, 0),
                 tflite_ints_make(NULL, 0)},
        .kernel = {.code = code, .custom_name = custom_name, .version = version},
        .opaque = {.code = code, .custom_name = custom_name, .version = version, .node = -1}};
    made->kernel.opaque = &made->opaque;
    self->nodes[self->node_count++] = made;
    const tflite_node *node = &made->node;
    return node->inputs && node->outputs && node->intermediates && node->temporaries ? made : NULL;
}

bool subgraph_start(subgraph *self, subgraph_node *node, tflite_kernel kernel, const void *options,
                    size_t bytes) {
    const tflite_operator *opaque = kernel.opaque;
    if (!reserve(self, SPARE_TENSORS))
        return false;
    node->kernel = kernel;
    node->is_started = true;
    if (opaque && opaque->user_init)
        node->node.state = opaque->user_init(opaque->user, &self->context, options, bytes);
    else if (opaque && opaque->init)
        node->node.state = opaque->init(&self->context, options, bytes);
    else if (kernel.init)
        node->node.state = kernel.init(&self->context, options, bytes);
    return true;
}

tflite_status subgraph_prepare(subgraph *self, subgraph_node *node) {
    const tflite_operator *opaque = node->kernel.opaque;
    if (!reserve(self, SPARE_TENSORS))
        return TFLITE_ERROR;
    if (opaque && opaque->user_prepare)
        return opaque->user_prepare(opaque->user, &self->context, &node->node);
    tflite_work *prepare = opaque && opaque->prepare ? opaque->prepare : node->kernel.prepare;
    return prepare ? prepare(&self->context, &node->node) : TFLITE_OK;
}

/* A delegate may leave a result on its device until someone wants it. */
static tflite_status fetch(subgraph *self, tflite_tensor *tensor) {
    tflite_delegate *delegate = tensor->delegate;
    if (!tensor->is_stale || !delegate)
        return TFLITE_OK;
    tensor->is_stale = false;
    const tflite_opaque_delegate *opaque = delegate_as_opaque(delegate);
    if (opaque && opaque->read_handle)
        return opaque->read_handle(&self->context, delegate, opaque->user, tensor->handle, tensor);
    return delegate->read_handle
               ? delegate->read_handle(&self->context, delegate, tensor->handle, tensor)
               : TFLITE_ERROR;
}

tflite_status subgraph_invoke(subgraph *self, subgraph_node *node) {
    const tflite_operator *opaque = node->kernel.opaque;
    tflite_work *invoke = opaque && opaque->invoke ? opaque->invoke : node->kernel.invoke;
    self->message[0] = '\0';
    tflite_status status = opaque && opaque->user_invoke
                               ? opaque->user_invoke(opaque->user, &self->context, &node->node)
                           : invoke ? invoke(&self->context, &node->node)
                                    : TFLITE_ERROR;
    for (int i = 0; status == TFLITE_OK && i < node->node.outputs->count; i++)
        status = fetch(self, &self->context.tensors[node->node.outputs->items[i]]);
    return status;
}

bool subgraph_allocate(subgraph *self, const tflite_ints *tensors) {
    for (int i = 0; tensors && i < tensors->count; i++) {
        int id = tensors->items[i];
        if (id < 0 || (size_t)id >= self->context.tensor_count)
            continue;
        tflite_tensor *tensor = &self->context.tensors[id];
        if ((tensor->storage == TFLITE_ARENA || tensor->storage == TFLITE_LASTING_ARENA) &&
            !tflite_room_lend(&self->rooms[id], tensor))
            return false;
    }
    return true;
}

tflite_status subgraph_apply(subgraph *self, tflite_delegate *delegate) {
    const tflite_opaque_delegate *opaque = delegate_as_opaque(delegate);
    self->is_open = true;
    tflite_status status = opaque && opaque->prepare
                               ? opaque->prepare(&self->context, delegate, opaque->user)
                           : delegate->prepare ? delegate->prepare(&self->context, delegate)
                                               : TFLITE_ERROR;
    self->is_open = false;
    return status;
}
