#include "opencl/trials/trial.h"

#include "opencl/device/memory.h"
#include "opencl/trials/expected.h"

#include <math.h>
#include <time.h>

enum { SPARE_BLOCKS = 256, GUARD_BYTES = BUFFER_ALIGNMENT, POISON = 0xFF, ROUNDS = 3, REPEATS = 8 };

#define ROUND_SECONDS 1e-3

typedef struct trial_block {
    uint64_t key; /* of a pack, which the next choice may want too */
} trial_block;

static device *device_of(const trial *self) {
    return self->start->step.device;
}

/* ---- Device memory ---- */

/* A tensor lies between two guards, unless it fills the device's largest block. */
static size_t guard_for(const trial *self, size_t bytes) {
    return (uint64_t)bytes + 2ULL * GUARD_BYTES <= device_of(self)->max_block_bytes ? GUARD_BYTES
                                                                                    : 0;
}

static ferry_status reserve(const trial *self, size_t bytes, ferry_buffer *buffer) {
    buffer->offset = guard_for(self, bytes);
    if (buffer->memory)
        return FERRY_OK;
    return opencl_builder.allocate(device_of(self), bytes + 2 * buffer->offset, &buffer->memory);
}

static ferry_status poison(const trial *self, size_t bytes, ferry_buffer buffer) {
    const device *owner = device_of(self);
    return DEVICE_CALL(owner, clEnqueueFillBuffer, owner->queue, buffer.memory, &(cl_uchar){POISON},
                       1, 0, bytes + 2 * buffer.offset, 0, NULL, NULL);
}

static ferry_status upload(const trial *self, const void *data, size_t bytes, ferry_buffer to) {
    const device *owner = device_of(self);
    return DEVICE_CALL(owner, clEnqueueWriteBuffer, owner->queue, to.memory, CL_TRUE, to.offset,
                       bytes, data, 0, NULL, NULL);
}

/* ---- The partition that stands in ---- */

static int32_t producer(const ferry_partition *partition, int32_t tensor) {
    const ferry_partition *real = ((const trial *)partition)->start->partition;
    return real->producer(real, tensor);
}

static int32_t reader_count(const ferry_partition *partition, int32_t tensor) {
    const ferry_partition *real = ((const trial *)partition)->start->partition;
    return real->reader_count(real, tensor);
}

static int32_t sole_reader(const ferry_partition *partition, int32_t tensor) {
    const ferry_partition *real = ((const trial *)partition)->start->partition;
    return real->sole_reader(real, tensor);
}

static void *allocate(ferry_partition *partition, size_t bytes) {
    return sample_allocate(&((trial *)partition)->sample, bytes);
}

static ferry_status fill_block(const trial *self, const ferry_pack *pack, ferry_buffer to) {
    const ferry_host *host = self->partition.host;
    void *packed = device_host_memory(device_of(self), pack->bytes);
    if (!packed)
        return FERRY_NO_MEMORY;
    ferry_status status = pack->fill(pack->user, packed);
    if (status == FERRY_OK)
        status = upload(self, packed, pack->bytes, to);
    host->release(host, packed);
    return status;
}

static ferry_status add_packed(ferry_partition *partition, const ferry_pack *pack,
                               int32_t *tensor) {
    trial *self = (trial *)partition;
    const ferry_host *host = partition->host;
    *tensor = INT32_MAX;
    if (!self->buffers)
        return FERRY_OK;
    uint64_t key = host->hash(hash_text(device_of(self), pack->bytes, pack->tag), pack->sources,
                              pack->source_count * sizeof *pack->sources);
    for (int32_t i = 0; pack->fill && i < self->block_count; i++) {
        *tensor = self->first_block + i;
        if (self->blocks[i].key == key)
            return FERRY_OK;
    }
    if (self->block_count == self->block_room)
        return host->fail(host, FERRY_BACKEND_ERROR, "a step needs too many blocks of memory");
    trial_block *made = &self->blocks[self->block_count];
    *tensor = self->first_block + self->block_count++;
    FERRY_TRY(reserve(self, pack->bytes, &self->buffers[*tensor]));
    if (pack->fill)
        FERRY_TRY(fill_block(self, pack, self->buffers[*tensor]));
    made->key = key;
    return FERRY_OK;
}

static ferry_status add_temporary(ferry_partition *partition, size_t bytes, int32_t *tensor) {
    return add_packed(partition, &(ferry_pack){.tag = "", .sources = tensor, .bytes = bytes},
                      tensor);
}

static ferry_status add_alias(ferry_partition *partition, int32_t node, int32_t view,
                              int32_t source) {
    (void)partition, (void)node, (void)view, (void)source;
    return FERRY_OK;
}

void trial_start(trial *self, const draft *start, drafter *add, const void *user) {
    const ferry_partition *real = start->partition;
    *self = (trial){.partition = {sizeof *real, real->host, real->node_count, real->nodes,
                                  real->tensors, producer, reader_count, sole_reader, allocate,
                                  add_temporary, add_packed, .add_alias = add_alias},
                    .start = start,
                    .add = add,
                    .user = user,
                    .sample = {start, real->host, .random = 1}};
}

void trial_end(trial *self) {
    for (int32_t id = 0; self->buffers && id < self->first_block + self->block_count; id++)
        if (self->buffers[id].memory)
            opencl_builder.release(device_of(self), self->buffers[id].memory);
    sample_close(&self->sample);
}

static void make_draft(trial *self, uint64_t choices, bool is_outline, draft *made) {
    *made = *self->start;
    made->partition = &self->partition;
    made->end = &made->step.launches;
    made->choices = choices;
    made->is_outline = is_outline;
    self->add(made, self->user);
}

void trial_outline(trial *self, uint64_t choices, draft *made) {
    ferry_buffer *buffers = self->buffers;
    self->buffers = NULL;
    make_draft(self, choices, true, made);
    self->buffers = buffers;
}

/* ---- Running ---- */

static ferry_status open_trial(trial *self) {
    const ferry_partition *real = self->start->partition;
    sample *values = &self->sample;
    FERRY_TRY(sample_open(values));
    ferry_status status = expect_results(values);
    self->has_answers = status == FERRY_OK;
    if (status == FERRY_NO_MEMORY)
        return status;
    self->first_block = real->tensor_count;
    self->block_room = SPARE_BLOCKS + values->count;
    const ferry_tensor **tensors = sample_allocate(values, real->tensor_count * sizeof(void *));
    self->blocks = sample_allocate(values, self->block_room * sizeof *self->blocks);
    self->buffers = sample_allocate(values, ((size_t)self->first_block + self->block_room) *
                                                sizeof(ferry_buffer));
    if (!tensors || !self->blocks || !self->buffers)
        return FERRY_NO_MEMORY;
    memcpy(tensors, real->tensors, real->tensor_count * sizeof(void *));
    for (int32_t i = 0; i < values->count; i++)
        tensors[values->tensors[i].id] = &values->tensors[i].stored;
    self->partition.tensors = tensors;
    return FERRY_OK;
}

static ferry_access access_to(const draft *made, int32_t id) {
    unsigned access = 0;
    for (const launch *each = made->step.launches; each; each = each->next)
        for (int i = 0; i < each->buffer_count; i++)
            access |= each->arguments[i].region.tensor == id ? each->arguments[i].access : 0;
    return (ferry_access)access;
}

/* An input is sent once, but what the step writes starts afresh for each choice. */
static ferry_status send_tensor(trial *self, const sampled *tensor, ferry_access access) {
    const ferry_host *host = self->partition.host;
    ferry_buffer *buffer = &self->buffers[tensor->id];
    size_t bytes = ferry_tensor_bytes(&tensor->stored);
    if (!access || (buffer->memory && access == FERRY_READ))
        return FERRY_OK;
    FERRY_TRY(reserve(self, bytes, buffer));
    FERRY_TRY(poison(self, bytes, *buffer));
    if (!tensor->given || tensor->stored.data)
        return tensor->given ? upload(self, tensor->given, bytes, *buffer) : FERRY_OK;
    void *stored = device_host_memory(device_of(self), bytes);
    if (!stored)
        return FERRY_NO_MEMORY;
    sampled_store(tensor, tensor->given, stored);
    ferry_status status = upload(self, stored, bytes, *buffer);
    host->release(host, stored);
    return status;
}

static ferry_status fetch_tensor(trial *self, sampled *tensor, bool *is_right) {
    const ferry_host *host = self->partition.host;
    ferry_buffer buffer = self->buffers[tensor->id];
    size_t bytes = ferry_tensor_bytes(&tensor->stored), guard = buffer.offset;
    if (!tensor->found)
        tensor->found = sample_allocate(&self->sample, ferry_tensor_bytes(&tensor->plain));
    unsigned char *stored =
        tensor->found ? device_host_memory(device_of(self), bytes + 2 * guard) : NULL;
    if (!stored)
        return FERRY_NO_MEMORY;
    ferry_status status =
        queue_read(device_of(self), (ferry_buffer){buffer.memory}, bytes + 2 * guard, stored);
    for (size_t i = 0; i < guard; i++)
        *is_right &= stored[i] == POISON && stored[guard + bytes + i] == POISON;
    sampled_load(tensor, stored + guard, tensor->found);
    host->release(host, stored);
    return status;
}

static ferry_status run_and_wait(step *work, const ferry_call *call, int repeats) {
    ferry_status status = FERRY_OK;
    for (int i = 0; status == FERRY_OK && i < repeats; i++)
        status = run_step(work, call);
    ferry_status waited = queue_wait(work->device);
    return status == FERRY_OK ? waited : status;
}

/* A step that refuses the sample's values has misread them. */
static ferry_status expect_status(ferry_status found, ferry_status wanted, bool *is_right) {
    *is_right &= found == wanted;
    return found == FERRY_NOT_FINITE || found == FERRY_BAD_DATA ? FERRY_OK : found;
}

static ferry_status check(trial *self, draft *made, ferry_call *call, bool *is_right) {
    sample *values = &self->sample;
    if (made->step.node->kind == FERRY_NODE_CHECK && values->count > 0) {
        ferry_update strict = trial_update;
        strict.gradient_limit = 0.125F;
        call->update = &strict;
        ferry_status status = run_and_wait(&made->step, call, 1);
        call->update = &trial_update;
        FERRY_TRY(expect_status(status, FERRY_NOT_FINITE, is_right));
    }
    FERRY_TRY(expect_status(run_and_wait(&made->step, call, 1), FERRY_OK, is_right));
    for (sampled *each = values->tensors; each < values->tensors + values->count; each++)
        if (access_to(made, each->id) & FERRY_WRITE)
            FERRY_TRY(fetch_tensor(self, each, is_right));
    return *is_right ? judge_results(values, is_right) : FERRY_OK;
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static ferry_status time_step(step *work, const ferry_call *call, double *seconds) {
    for (int round = 0, repeats = 1; round <= ROUNDS; round++) {
        double start = now();
        FERRY_TRY(run_and_wait(work, call, repeats));
        *seconds = fmin(*seconds, (now() - start) / repeats);
        repeats = (int)fmax(1, fmin(REPEATS, ROUND_SECONDS / *seconds));
    }
    return FERRY_OK;
}

static ferry_status run_draft(trial *self, draft *made, ferry_buffer *scratch, bool *is_right,
                              double *seconds) {
    const sample *values = &self->sample;
    for (const sampled *each = values->tensors; each < values->tensors + values->count; each++)
        FERRY_TRY(send_tensor(self, each, access_to(made, each->id)));
    if (made->scratch_bytes) {
        FERRY_TRY(reserve(self, made->scratch_bytes, scratch));
        FERRY_TRY(poison(self, made->scratch_bytes, *scratch));
    }
    ferry_call call = {sizeof call, self->partition.host, device_of(self), self->buffers,
                       *scratch,    &trial_update};
    FERRY_TRY(check(self, made, &call, is_right));
    return seconds && *is_right ? time_step(&made->step, &call, seconds) : FERRY_OK;
}

ferry_status trial_run(trial *self, uint64_t choices, bool *is_right, double *seconds) {
    device *owner = device_of(self);
    *is_right = true;
    if (!self->buffers)
        FERRY_TRY(open_trial(self));
    ferry_status status = FERRY_OK;
    if (self->has_answers && !ferry_host_cancelled(owner->host)) {
        tally of_run = owner->queued.tally;
        ferry_buffer scratch = {0};
        draft made;
        make_draft(self, choices, false, &made);
        status = made.status;
        if (status == FERRY_OK)
            status = run_draft(self, &made, &scratch, is_right, seconds);
        release_launches(owner, &made.step.launches);
        if (scratch.memory)
            opencl_builder.release(owner, scratch.memory);
        owner->queued.tally = of_run;
    }
    if (ferry_host_cancelled(owner->host))
        return owner->host->fail(owner->host, FERRY_CANCELLED, "it was cancelled");
    return status;
}
