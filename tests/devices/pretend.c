#include "pretend.h"

#include <math.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <unistd.h>

enum { QUEUE_ROOM = 256 };

typedef struct block {
    char *data;
    void *mapping;
    size_t mapped_bytes;
} block;

/* An operator, or else a fence to wait for or to signal. */
typedef struct work {
    ferry_operator_type type;
    const float *x, *y;
    float *result;
    size_t count;
    int fence;
    bool signals;
} work;

typedef struct device {
    pretend *owner;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    work queue[QUEUE_ROOM];
    size_t posted, done;
    bool is_awaited, quits;
    ferry_status failure;
} device;

static ferry_status perform(pretend *owner, work job) {
    if (job.signals) {
        eventfd_write(job.fence, 1);
        close(job.fence);
        return FERRY_OK;
    }
    while (!job.result && poll(&(struct pollfd){job.fence, POLLIN}, 1, 1) <= 0)
        if (ferry_host_cancelled(owner->host))
            return FERRY_CANCELLED;
    if (job.result && owner->on_work)
        FERRY_TRY(owner->on_work(owner));
    for (size_t i = 0; job.result && i < job.count; i++)
        job.result[i] = job.type == FERRY_OP_ADD   ? job.x[i] + job.y[i]
                        : job.type == FERRY_OP_MUL ? job.x[i] * job.y[i]
                        : job.type == FERRY_OP_NEG ? -job.x[i]
                                                   : fabsf(job.x[i]);
    return FERRY_OK;
}

static void *serve(void *context) {
    device *self = context;
    pthread_mutex_lock(&self->lock);
    while (!self->quits) {
        if (self->done == self->posted || (self->owner->is_lazy && !self->is_awaited)) {
            pthread_cond_wait(&self->changed, &self->lock);
            continue;
        }
        work job = self->queue[self->done % QUEUE_ROOM];
        pthread_mutex_unlock(&self->lock);
        ferry_status status = perform(self->owner, job);
        pthread_mutex_lock(&self->lock);
        self->failure = self->failure ? self->failure : status;
        self->done++;
        pthread_cond_broadcast(&self->changed);
    }
    pthread_mutex_unlock(&self->lock);
    return NULL;
}

static ferry_status report(const device *self, ferry_status status) {
    const ferry_host *host = self->owner->host;
    return status ? host->fail(host, status, "device %s gave up", self->owner->name) : status;
}

static ferry_status await_queue(void *context) {
    device *self = context;
    pthread_mutex_lock(&self->lock);
    self->is_awaited = true;
    pthread_cond_broadcast(&self->changed);
    while (self->done < self->posted)
        pthread_cond_wait(&self->changed, &self->lock);
    self->is_awaited = false;
    ferry_status status = self->failure;
    self->failure = FERRY_OK;
    pthread_mutex_unlock(&self->lock);
    return report(self, status);
}

static ferry_status submit(device *self, work job) {
    if (!(self->owner->kind & ENQUEUES))
        return report(self, perform(self->owner, job));
    if (self->posted % QUEUE_ROOM == QUEUE_ROOM - 1)
        FERRY_TRY(await_queue(self));
    pthread_mutex_lock(&self->lock);
    self->queue[self->posted++ % QUEUE_ROOM] = job;
    pthread_cond_broadcast(&self->changed);
    pthread_mutex_unlock(&self->lock);
    return FERRY_OK;
}

static ferry_status create(const ferry_host *host, void **context) {
    device *self = *context = malloc(sizeof *self);
    if (!self)
        return FERRY_NO_MEMORY;
    *self = (device){.owner = host->object(host, "self"),
                     .lock = PTHREAD_MUTEX_INITIALIZER,
                     .changed = PTHREAD_COND_INITIALIZER};
    self->owner->host = host;
    if (!(self->owner->kind & ENQUEUES) || pthread_create(&self->thread, NULL, serve, self) == 0)
        return FERRY_OK;
    free(self);
    return FERRY_NO_MEMORY;
}

static void destroy(void *context) {
    device *self = context;
    pthread_mutex_lock(&self->lock);
    self->quits = true;
    pthread_cond_broadcast(&self->changed);
    pthread_mutex_unlock(&self->lock);
    if (self->owner->kind & ENQUEUES)
        pthread_join(self->thread, NULL);
    free(self);
}

/* ---- Steps ---- */

typedef struct kernel {
    const ferry_operator *op;
    size_t count;
} kernel;

static bool claim(void *context, const ferry_node *node, const ferry_tensor *const *tensors,
                  ferry_claim *wishes) {
    (void)context, (void)wishes;
    if (node->kind != FERRY_NODE_FORWARD || node->differentiated || node->op->params.activation)
        return false;
    const ferry_operator *op = node->op;
    bool takes = op->type == FERRY_OP_ADD || op->type == FERRY_OP_MUL || op->type == FERRY_OP_NEG ||
                 op->type == FERRY_OP_ABS;
    for (int32_t i = 0; takes && i < op->input_count; i++)
        takes = tensors[op->inputs[i]]->type == FERRY_FLOAT32 &&
                ferry_shape_equal(&tensors[op->inputs[i]]->shape, &tensors[op->outputs[0]]->shape);
    return takes;
}

static void *address_of(const device *self, ferry_buffer buffer) {
    char *start = self->owner->kind & OWN_MEMORY ? ((block *)buffer.memory)->data : buffer.memory;
    return start + buffer.offset;
}

static ferry_status run(void *state, const ferry_call *call) {
    const kernel *known = state;
    const ferry_operator *op = known->op;
    device *self = call->context;
    return submit(self, (work){op->type, address_of(self, call->buffers[op->inputs[0]]),
                               address_of(self, call->buffers[op->inputs[op->input_count - 1]]),
                               address_of(self, call->buffers[op->outputs[0]]), known->count});
}

static ferry_status generate(void *context, ferry_partition *partition) {
    device *self = context;
    if (self->owner->on_compile)
        FERRY_TRY(report(self, self->owner->on_compile(self->owner)));
    for (int32_t i = 0; i < partition->node_count; i++) {
        const ferry_node *node = partition->nodes[i];
        kernel *made = partition->allocate(partition, sizeof *made);
        if (!made)
            return FERRY_NO_MEMORY;
        *made = (kernel){node->op, ferry_tensor_elements(partition->tensors[node->writes[0]])};
        ferry_step step = {.size = sizeof step,
                           .kernel = "pretend",
                           .node_count = 1,
                           .nodes = &i,
                           .read_count = node->read_count,
                           .reads = node->reads,
                           .write_count = node->write_count,
                           .writes = node->writes,
                           .reusable_reads = node->read_count,
                           .state = made,
                           .run = run};
        FERRY_TRY(partition->add_step(partition, &step));
    }
    return FERRY_OK;
}

/* ---- Memory ---- */

static ferry_status allocate(void *context, size_t bytes, void **memory) {
    (void)context;
    block *made = *memory = malloc(sizeof *made + bytes);
    if (made)
        *made = (block){(char *)(made + 1)};
    return made ? FERRY_OK : FERRY_NO_MEMORY;
}

static void release(void *context, void *memory) {
    (void)context;
    block *held = memory;
    if (held->mapping)
        munmap(held->mapping, held->mapped_bytes);
    free(held);
}

/* Its native handle is an address. */
static ferry_status import(void *context, const ferry_tensor *tensor, const ferry_handle *handle,
                           void **memory) {
    if (!((device *)context)->owner->imports || handle->kind == FERRY_HANDLE_HARDWARE_BUFFER)
        return FERRY_UNSUPPORTED;
    block made = {handle->object, NULL, handle->offset + ferry_tensor_bytes(tensor)};
    if (handle->kind == FERRY_HANDLE_DMA_BUF)
        made.data = made.mapping = mmap(NULL, made.mapped_bytes, PROT_READ | PROT_WRITE, MAP_SHARED,
                                        handle->descriptor, 0);
    if (made.mapping == MAP_FAILED)
        return report(context, FERRY_BACKEND_ERROR);
    made.data += handle->offset;
    FERRY_TRY(allocate(context, 0, memory));
    *(block *)*memory = made;
    return FERRY_OK;
}

static ferry_status map(void *context, const ferry_tensor *tensor, ferry_buffer buffer,
                        ferry_access access, void **data) {
    (void)tensor, (void)access;
    ((device *)context)->owner->copies++;
    *data = address_of(context, buffer);
    return await_queue(context);
}

static ferry_status unmap(void *context, const ferry_tensor *tensor, ferry_buffer buffer,
                          ferry_access access, void *data) {
    (void)context, (void)tensor, (void)buffer, (void)access, (void)data;
    return FERRY_OK;
}

/* ---- The rest of the tables ---- */

static ferry_status await_fence(void *context, int fence) {
    ((device *)context)->owner->fences_taken++;
    return submit(context, (work){.fence = fence});
}

static ferry_status make_fence(void *context, int *fence) {
    *fence = eventfd(0, EFD_CLOEXEC);
    return submit(context, (work){.fence = dup(*fence), .signals = true});
}

static void interrupt(void *context) {
    ((device *)context)->owner->interrupts++;
}

static ferry_status list_devices(void *context, void (*visit)(void *, const ferry_device *),
                                 void *user) {
    const ferry_host *host = ((device *)context)->owner->host;
    const char *wanted = host->option(host, "device");
    bool is_second = wanted && strcmp(wanted, "1") == 0;
    visit(user, &(ferry_device){sizeof(ferry_device), "0", "big", FERRY_DEVICE_NPU, !is_second});
    visit(user, &(ferry_device){sizeof(ferry_device), "1", NULL, FERRY_DEVICE_NPU, is_second});
    return FERRY_OK;
}

static void fill_tables(pretend *self, const char *name) {
    static const ferry_kernel_generator generator = {sizeof generator, claim, generate};
    static const ferry_tensor_builder builder = {sizeof builder, 0, allocate, release,
                                                 .import = import};
    static const ferry_tensor_registry registry = {sizeof registry, map, unmap};
    self->name = name;
    snprintf(self->key, sizeof self->key, "%s.self", name);
    self->tables = (ferry_backend){FERRY_BACKEND_HEADER,
                                   .name = name,
                                   .create = create,
                                   .destroy = destroy,
                                   .wait = self->kind & ENQUEUES ? await_queue : NULL,
                                   .generator = &generator,
                                   .builder = self->kind & OWN_MEMORY ? &builder : NULL,
                                   .registry = self->kind & OWN_MEMORY ? &registry : NULL,
                                   .list_devices = list_devices,
                                   .interrupt = interrupt,
                                   .await_fence = self->has_fences ? await_fence : NULL,
                                   .make_fence = self->has_fences ? make_fence : NULL,
                                   .blocks_on_device = !self->is_bound_to_thread};
}

void pretend_link(pretend_pair *pair, ferry_options *options) {
    pretend *both[] = {&pair->a, &pair->b};
    for (int i = 0; i < 2; i++) {
        fill_tables(both[i], i ? "b" : "a");
        pair->linked[i] = &both[i]->tables;
        pair->objects[i] = (ferry_backend_object){both[i]->key, both[i]};
    }
    options->linked_backends = pair->linked;
    options->backend_objects = pair->objects;
}
