#include "opencl/steps/step.h"

#include "opencl/device/memory.h"

#include <stdio.h>
#include <string.h>

void release_launches(const device *owner, launch **list) {
    while (*list) {
        launch *first = *list;
        *list = first->next;
        release_image(&first->image);
        if (first->kernel)
            driver.clReleaseKernel(first->kernel);
        owner->host->release(owner->host, first);
    }
}

static ferry_status set_arguments(const device *owner, launch *self, const ferry_buffer *buffers) {
    cl_uint position = 0;
    bool keeps_image = self->is_bound && memcmp(self->bound, buffers, sizeof *buffers) == 0;
    self->is_bound = false;
    if (self->arguments[0].is_image && !keeps_image)
        FERRY_TRY(make_image(owner, buffers[0], self->arguments[0].region.bytes,
                             self->program->half, &self->image));
    for (int i = 0; i < self->buffer_count; i++) {
        cl_mem memory = self->arguments[i].is_image ? self->image.handle : buffers[i].memory;
        cl_uint offset = (cl_uint)buffers[i].offset;
        FERRY_TRY(
            DEVICE_CALL(owner, clSetKernelArg, self->kernel, position++, sizeof memory, &memory));
        FERRY_TRY(
            DEVICE_CALL(owner, clSetKernelArg, self->kernel, position++, sizeof offset, &offset));
        self->bound[i] = buffers[i];
    }
    FERRY_TRY(DEVICE_CALL(owner, clSetKernelArg, self->kernel, position, self->params_bytes,
                          &self->params));
    self->is_bound = true;
    return FERRY_OK;
}

static ferry_status enqueue_launch(const device *owner, launch *self, const ferry_buffer *buffers) {
    if (!self->is_bound || memcmp(self->bound, buffers, self->buffer_count * sizeof *buffers) != 0)
        FERRY_TRY(set_arguments(owner, self, buffers));
    size_t items[3];
    for (int axis = 0; axis < 3; axis++)
        items[axis] = self->groups[axis] * self->group[axis];
    return DEVICE_CALL(owner, clEnqueueNDRangeKernel, owner->queue, self->kernel, 3, NULL, items,
                       self->group, 0, NULL, NULL);
}

static ferry_buffer locate(const ferry_call *call, region place) {
    if (place.tensor == SCRATCH)
        return (ferry_buffer){call->scratch.memory, call->scratch.offset + place.offset};
    return place.tensor == FERRY_NO_TENSOR ? (ferry_buffer){0} : call->buffers[place.tensor];
}

ferry_status run_launches(step *self, const ferry_call *call) {
    for (launch *each = self->launches; each; each = each->next) {
        ferry_buffer buffers[MAX_BUFFERS] = {0};
        for (int i = 0; i < each->buffer_count; i++)
            buffers[i] = locate(call, each->arguments[i].region);
        self->device->queued.is_busy = true;
        self->device->queued.tally.launches++;
        self->device->queued.tally.device_bytes += each->moved_bytes;
        FERRY_TRY(enqueue_launch(self->device, each, buffers));
    }
    return self->flushes ? DEVICE_CALL(self->device, clFlush, self->device->queue) : FERRY_OK;
}

ferry_status run_step(void *state, const ferry_call *call) {
    step *self = state;
    return self->run ? self->run(self, call) : run_launches(self, call);
}

/* A new arena may have the handle of an old one. */
static ferry_status forget_bindings(void *state, const ferry_call *call) {
    (void)call;
    for (launch *each = ((step *)state)->launches; each; each = each->next)
        each->is_bound = false;
    return FERRY_OK;
}

static void destroy_step(void *state) {
    step *self = state;
    release_launches(self->device, &self->launches);
}

static bool works_in_halves(const ferry_partition *partition, const ferry_operator *op) {
    bool found = op && partition->tensors[op->outputs[0]]->type == FERRY_FLOAT16;
    for (int32_t i = 0; op && i < op->input_count; i++) {
        const ferry_tensor *input = op->inputs[i] < 0 ? NULL : partition->tensors[op->inputs[i]];
        found |= input && input->type == FERRY_FLOAT16 && !input->data;
    }
    return found;
}

void draft_start(draft *self, device *owner, ferry_partition *partition, int32_t position) {
    const ferry_node *node = partition->nodes[position];
    *self = (draft){
        .step = {.device = owner, .node = node},
        .partition = partition,
        .half = works_in_halves(partition, node->op),
        .end = &self->step.launches,
        .node_count = 1,
        .nodes = {position},
    };
}

const program *draft_program(draft *self, const char *name, const char *defines) {
    const program *found = NULL;
    if (self->status == FERRY_OK)
        self->status = find_program(self->step.device, name, self->half, defines, &found);
    return self->status == FERRY_OK ? found : NULL;
}

void request_program(draft *self, launch_request *request, const char *name, const char *defines,
                     chain then) {
    char all[160];
    snprintf(all, sizeof all, then.family ? "%s -DCHAIN=%d" : "%s", defines, then.family);
    request->program = draft_program(self, name, all);
    if (!then.family)
        return;
    request->arguments[request->buffer_count++] = (argument){then.links, FERRY_READ};
    request->arguments[request->buffer_count++] = (argument){then.extra, FERRY_READ};
    if (request->moved_bytes)
        request->moved_bytes += then.links.bytes + then.extra.bytes;
}

region draft_scratch(draft *self, size_t bytes) {
    region made = {SCRATCH, self->scratch_bytes, bytes};
    self->scratch_bytes += divide_up(bytes, BUFFER_ALIGNMENT) * BUFFER_ALIGNMENT;
    return made;
}

void launch_grid(draft *self, const launch_request *request, const size_t groups[3],
                 const size_t group[3]) {
    if (self->status != FERRY_OK)
        return;
    if (!self->step.device->serial &&
        (groups[1] > MOST_OUTER_GROUPS || groups[2] > MOST_OUTER_GROUPS)) {
        const ferry_host *host = self->partition->host;
        self->status = host->fail(host, FERRY_UNSUPPORTED, "%s needs too large a grid", self->name);
        return;
    }
    launch *made = device_host_memory(self->step.device, sizeof *made);
    if (!made) {
        self->status = FERRY_NO_MEMORY;
        return;
    }
    *self->end = made;
    self->end = &made->next;
    made->program = request->program;
    made->buffer_count = request->buffer_count;
    made->params_bytes = request->params_bytes;
    made->moved_bytes = request->moved_bytes;
    for (int i = 0; !request->moved_bytes && i < request->buffer_count; i++)
        made->moved_bytes += request->arguments[i].region.bytes;
    memcpy(made->groups, groups, sizeof made->groups);
    memcpy(made->group, group, sizeof made->group);
    memcpy(made->arguments, request->arguments, sizeof made->arguments);
    memcpy(&made->params, request->params, request->params_bytes);
    if (self->is_outline)
        return;
    cl_int code = CL_SUCCESS;
    made->kernel = driver.clCreateKernel(made->program->handle, made->program->name, &code);
    self->status = device_check(self->step.device, code, "clCreateKernel");
}

static bool lists(const int32_t *list, int32_t count, int32_t tensor) {
    while (count > 0 && list[count - 1] != tensor)
        count--;
    return count > 0;
}

/* What a launch reads after an earlier one wrote it is not an input of the step. */
static void declare_tensors(const step *self, int32_t *reads, int32_t *writes, ferry_step *made) {
    for (const launch *each = self->launches; each; each = each->next)
        for (int i = 0; i < each->buffer_count; i++) {
            argument given = each->arguments[i];
            int32_t tensor = given.region.tensor;
            if (tensor < 0 || lists(writes, made->write_count, tensor))
                continue;
            if (given.access & FERRY_READ && !lists(reads, made->read_count, tensor))
                reads[made->read_count++] = tensor;
            if (given.access & FERRY_WRITE)
                writes[made->write_count++] = tensor;
        }
    made->reads = reads;
    made->writes = writes;
}

static ferry_status add_step(draft *self) {
    const ferry_host *host = self->partition->host;
    step *kept = self->partition->allocate(self->partition, sizeof *kept);
    if (!kept)
        return host->fail(host, FERRY_NO_MEMORY, "no memory for a step");
    size_t room = 1;
    for (const launch *each = self->step.launches; each; each = each->next)
        room += each->buffer_count;
    int32_t *tensors = device_host_memory(self->step.device, 2 * room * sizeof *tensors);
    if (!tensors)
        return FERRY_NO_MEMORY;
    *kept = self->step;
    self->step.launches = NULL;
    ferry_step made = {
        .size = sizeof made,
        .kernel = self->name,
        .node_count = self->node_count,
        .nodes = self->nodes,
        .reusable_reads = self->in_place,
        .scratch_bytes = self->scratch_bytes,
        .state = kept,
        .bind = forget_bindings,
        .run = run_step,
        .destroy = destroy_step,
    };
    declare_tensors(kept, tensors, tensors + room, &made);
    ferry_status status = self->partition->add_step(self->partition, &made);
    host->release(host, tensors);
    return status;
}

ferry_status draft_finish(draft *self) {
    if (self->status == FERRY_OK && !self->is_alias)
        self->status = add_step(self);
    release_launches(self->step.device, &self->step.launches);
    return self->status;
}
