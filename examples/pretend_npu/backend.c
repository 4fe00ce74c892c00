/* A Ferry backend for a pretend NPU: it has memory of its own, picks the pieces of a graph that are
 * worth the trip, and compiles each into one program, once. docs/plugin-compilers.md explains that,
 * and docs/plugin-devices.md its queue, fences and imports. */
#include "compiler.h"
#include "driver.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* ---- The device ---- */

typedef struct device {
    const ferry_host *host;
    size_t sram_bytes;
    char target[64];
    bool is_second;
    queue *commands;
} device;

/* A real backend would ask its driver which chip this is, unless the user names one to compile for.
 */
static ferry_status create(const ferry_host *host, void **context) {
    device *self = host->allocate(host, sizeof *self);
    if (!self)
        return host->fail(host, FERRY_NO_MEMORY, "no memory for the device");
    const char *chip = host->option(host, "chip"), *driver = host->option(host, "driver");
    const bool is_small = chip && chip[1] == '1';
    *self = (device){host, is_small ? 256 << 10 : 16 << 20};
    snprintf(self->target, sizeof self->target, "pretend NPU %s, driver %.20s",
             is_small ? "P1" : "P2", driver ? driver : "1.0");
    const char *number = host->option(host, "device"), *delay = host->option(host, "delay");
    self->is_second = number && *number == '1';
    self->commands = queue_create(delay ? (int)strtol(delay, NULL, 10) : 0);
    if (!self->commands) {
        host->release(host, self);
        return host->fail(host, FERRY_BACKEND_ERROR, "the driver does not start");
    }
    *context = self;
    return FERRY_OK;
}

static void destroy(void *context) {
    device *self = context;
    queue_destroy(self->commands);
    self->host->release(self->host, self);
}

static ferry_status list_devices(void *context, void (*visit)(void *, const ferry_device *),
                                 void *user) {
    const bool is_second = ((device *)context)->is_second;
    visit(user, &(ferry_device){sizeof(ferry_device), "0", "first pretend NPU", FERRY_DEVICE_NPU,
                                !is_second});
    visit(user, &(ferry_device){sizeof(ferry_device), "1", "second pretend NPU", FERRY_DEVICE_NPU,
                                is_second});
    return FERRY_OK;
}

static const char *target(void *context) {
    return ((device *)context)->target;
}

/* ---- Its queue ---- */

static ferry_status finish(void *context) {
    const device *self = context;
    return queue_finish(self->commands)
               ? FERRY_OK
               : self->host->fail(self->host, FERRY_CANCELLED, "the job was aborted");
}

static void interrupt(void *context) {
    queue_abort(((device *)context)->commands);
}

static ferry_status await_fence(void *context, int fence) {
    queue_await(((device *)context)->commands, fence);
    return FERRY_OK;
}

static ferry_status make_fence(void *context, int *fence) {
    *fence = queue_make_fence(((device *)context)->commands);
    return *fence < 0 ? FERRY_UNSUPPORTED : FERRY_OK;
}

/* ---- Its memory ---- */

enum { ALIGNMENT = 64 };
_Static_assert(sizeof(block) <= ALIGNMENT, "a block lies in front of its bytes");

static ferry_status allocate(void *context, size_t bytes, void **memory) {
    const ferry_host *host = ((device *)context)->host;
    block *made = *memory = host->allocate(host, ALIGNMENT + bytes);
    if (!made)
        return host->fail(host, FERRY_NO_MEMORY, "the NPU has no room for %zu bytes", bytes);
    *made = (block){.data = (char *)made + ALIGNMENT, .descriptor = -1};
    return FERRY_OK;
}

static void release(void *context, void *memory) {
    const ferry_host *host = ((device *)context)->host;
    block_close(memory);
    host->release(host, memory);
}

/* The host maps what is declined here, or says what is wrong with it. */
static ferry_status import(void *context, const ferry_tensor *tensor, const ferry_handle *handle,
                           void **memory) {
    const ferry_host *host = ((device *)context)->host;
    if (handle->kind != FERRY_HANDLE_DMA_BUF)
        return host->fail(host, FERRY_UNSUPPORTED, "the NPU imports only a dma-buf");
    FERRY_TRY(allocate(context, 0, memory));
    if (block_import(*memory, handle->descriptor, handle->offset, ferry_tensor_bytes(tensor)))
        return FERRY_OK;
    release(context, *memory);
    return host->fail(host, FERRY_UNSUPPORTED, "the driver cannot attach the dma-buf");
}

static void *address(ferry_buffer buffer) {
    return buffer.memory ? ((block *)buffer.memory)->data + buffer.offset : NULL;
}

static ferry_status map(void *context, const ferry_tensor *tensor, ferry_buffer buffer,
                        ferry_access access, void **data) {
    (void)tensor, (void)access;
    FERRY_TRY(finish(context));
    block_synchronize(buffer.memory, false);
    *data = address(buffer);
    return FERRY_OK;
}

static ferry_status unmap(void *context, const ferry_tensor *tensor, ferry_buffer buffer,
                          ferry_access access, void *data) {
    (void)context, (void)tensor, (void)access, (void)data;
    block_synchronize(buffer.memory, true);
    return FERRY_OK;
}

/* ---- Choosing ---- */

static bool claim(void *context, const ferry_node *node, const ferry_tensor *const *tensors,
                  ferry_claim *wishes) {
    (void)context;
    wishes->refusal = compiler_refusal(node, tensors);
    return !wishes->refusal;
}

/* What the processor could have multiplied in the time of a launch, and of moving one element. */
enum { LAUNCH_COST = 100000, COPY_COST = 16 };

static bool is_worth_running(const ferry_choice *choice, const ferry_piece *piece) {
    uint64_t work = 0, moved = 0;
    for (int32_t i = 0; i < piece->node_count; i++)
        work += compiler_work(choice->nodes[piece->nodes[i]], choice->tensors);
    for (int32_t i = 0; i < piece->input_count; i++)
        moved += ferry_tensor_elements(choice->tensors[piece->inputs[i]]);
    for (int32_t i = 0; i < piece->output_count; i++)
        moved += ferry_tensor_elements(choice->tensors[piece->outputs[i]]);
    return work >= LAUNCH_COST + COPY_COST * moved;
}

static ferry_status choose(void *context, ferry_choice *choice) {
    (void)context;
    for (int32_t i = 0; i < choice->piece_count; i++) {
        const ferry_piece *piece = choice->pieces[i];
        if (is_worth_running(choice, piece))
            continue;
        for (int32_t k = 0; k < piece->node_count; k++)
            choice->decline(choice, piece->nodes[k], "finds its piece not worth the copies");
    }
    return FERRY_OK;
}

/* ---- One step for each partition ---- */

typedef struct job {
    const program *code;
    ports memory;
    int32_t *tensors; /* by port */
} job;

static ferry_status bind(void *state, const ferry_call *call) {
    job *self = state;
    for (int32_t i = 0; i < self->memory.count; i++)
        self->memory.data[i] = address(call->buffers[self->tensors[i]]);
    self->memory.scratch = address(call->scratch);
    return FERRY_OK;
}

static ferry_status run(void *state, const ferry_call *call) {
    const job *self = state;
    queue_execute(((device *)call->context)->commands, self->code, &self->memory);
    return FERRY_OK;
}

static bool list_ports(ferry_partition *partition, job *self) {
    const int32_t inputs = partition->input_count, count = inputs + partition->output_count;
    self->memory = (ports){inputs, count, partition->allocate(partition, count * sizeof(size_t)),
                           partition->allocate(partition, count * sizeof(float *))};
    self->tensors = partition->allocate(partition, count * sizeof(int32_t));
    if (!self->memory.floats || !self->memory.data || !self->tensors)
        return false;
    for (int32_t i = 0; i < count; i++) {
        self->tensors[i] = i < inputs ? partition->inputs[i] : partition->outputs[i - inputs];
        self->memory.floats[i] = ferry_tensor_elements(partition->tensors[self->tensors[i]]);
    }
    return true;
}

/* Leaves the job without code if the chip rejects it. */
static ferry_status upload(ferry_partition *partition, job *self, const void *code, size_t bytes) {
    void *copy = partition->allocate(partition, bytes);
    if (!copy)
        return partition->host->fail(partition->host, FERRY_NO_MEMORY, "no memory for a program");
    self->code = chip_accepts(memcpy(copy, code, bytes), bytes, &self->memory) ? copy : NULL;
    return FERRY_OK;
}

static ferry_status load_or_compile(const device *npu, ferry_partition *partition, job *self) {
    const ferry_host *host = npu->host;
    const void *stored = NULL;
    size_t bytes = 0;
    FERRY_TRY(partition->load_compiled(partition, &stored, &bytes));
    if (stored)
        FERRY_TRY(upload(partition, self, stored, bytes));
    if (self->code) {
        host->log(host, FERRY_LOG_INFO, "loaded a program for %d operators", partition->node_count);
        return FERRY_OK;
    }
    program *code = NULL;
    FERRY_TRY(partition->load_constants(partition));
    if (ferry_host_cancelled(host))
        return FERRY_CANCELLED;
    FERRY_TRY(compile(partition, npu->sram_bytes, &code, &bytes));
    host->log(host, FERRY_LOG_INFO, "compiled %d operators", partition->node_count);
    ferry_status status = upload(partition, self, code, bytes);
    if (status == FERRY_OK && self->code)
        status = partition->save_compiled(partition, code, bytes);
    host->release(host, code);
    return status;
}

static ferry_status generate(void *context, ferry_partition *partition) {
    job *self = partition->allocate(partition, sizeof *self);
    int32_t *nodes = partition->allocate(partition, partition->node_count * sizeof *nodes);
    if (!self || !nodes || !list_ports(partition, self))
        return partition->host->fail(partition->host, FERRY_NO_MEMORY, "no memory for a job");
    FERRY_TRY(load_or_compile(context, partition, self));
    if (!self->code)
        return partition->host->fail(partition->host, FERRY_BACKEND_ERROR,
                                     "the chip rejects its program");
    for (int32_t i = 0; i < partition->node_count; i++)
        nodes[i] = i;
    /* The weights are in the program, so the step reads no constant and the host uploads none. */
    const ferry_step step = {
        .size = sizeof step,
        .kernel = "program",
        .node_count = partition->node_count,
        .nodes = nodes,
        .read_count = partition->input_count,
        .reads = partition->inputs,
        .write_count = partition->output_count,
        .writes = partition->outputs,
        .scratch_bytes = self->code->scratch_floats * sizeof(float),
        .state = self,
        .bind = bind,
        .run = run,
    };
    return partition->add_step(partition, &step);
}

/* ---- The tables ---- */

static const ferry_kernel_generator generator = {
    .size = sizeof generator,
    .claim = claim,
    .generate = generate,
    .choose = choose,
    .target = target,
};
static const ferry_tensor_builder builder = {sizeof builder, ALIGNMENT, allocate, release,
                                             .import = import};
static const ferry_tensor_registry registry = {sizeof registry, map, unmap};

/* The target shows both, so a file compiled with them serves a device that has them by itself. */
static const ferry_backend_option chip = {sizeof chip, "chip", "p1, p2", .spares_compiled = true};
static const ferry_backend_option driver = {sizeof driver, "driver", .spares_compiled = true};
/* No program depends on these. `delay` adds milliseconds to each job, as a slower chip would. */
static const ferry_backend_option number = {sizeof number, "device", "0, 1",
                                            .spares_compiled = true};
static const ferry_backend_option delay = {sizeof delay, "delay", .spares_compiled = true};
static const ferry_backend_option *const options[] = {&chip, &driver, &number, &delay, NULL};

static const ferry_backend tables = {
    FERRY_BACKEND_HEADER,
    .name = "pretend",
    .version = "1.0",
    .create = create,
    .destroy = destroy,
    .describe = target,
    .wait = finish,
    .generator = &generator,
    .builder = &builder,
    .registry = &registry,
    .options = options,
    .lost_in_fork = true,
    .reads_constants_late = true,
    .list_devices = list_devices,
    .interrupt = interrupt,
    .await_fence = await_fence,
    .make_fence = make_fence,
};

FERRY_BACKEND(pretend, tables)
