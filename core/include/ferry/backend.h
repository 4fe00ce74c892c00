/* The plugin ABI. A backend includes this header, links nothing of Ferry, and exports one function
 * through FERRY_BACKEND. docs/plugins.md walks through one.
 *
 * The host creates a context for each session, or one for all the sessions of a ferry_context. It
 * asks the kernel generator which nodes it claims, has it turn partitions of them into steps, plans
 * memory from what the steps declare, and runs them in order. Calls on one context never overlap,
 * `interrupt` aside. They come from the thread that calls the session, or from that of a started
 * run, unless the backend sets `blocks_on_device`.
 *
 * The major version changes when a built plugin would stop working, and the host refuses any other
 * than its own. The minor version rises when a struct grows or an enumerator is added, so decline
 * whatever you do not know. Memory is freed by the side that allocated it. A function that fails
 * returns the result of host->fail(). */
#ifndef FERRY_BACKEND_H
#define FERRY_BACKEND_H

#include "ferry/operators.h"

#ifdef __cplusplus
extern "C" {
#endif

#define FERRY_ABI_MAJOR 1
#define FERRY_ABI_MINOR 1

/* ---- Host services ---- */

/* `worker` is below host->threads; the calling thread is worker 0. */
typedef void ferry_range_task(void *user, size_t begin, size_t end, int32_t worker);
typedef void ferry_worker_task(void *user, int32_t worker, int32_t workers);

/* Lives as long as the context that it was given to. */
typedef struct ferry_host ferry_host;
struct ferry_host {
    size_t size;
    int32_t abi_minor;
    int32_t threads;
    bool named; /* the user asked for this backend by name, in a list or a pin */

    /* Uninitialised, aligned to 64 bytes; NULL on failure. Not for use while a step runs. */
    void *(*allocate)(const ferry_host *host, size_t bytes);
    void (*release)(const ferry_host *host, void *memory);

    /* Records the cause of a failure and returns `status`. Not for use from a task. */
    ferry_status (*fail)(const ferry_host *host, ferry_status status, const char *format, ...)
        FERRY_PRINTF(3, 4);
    void (*log)(const ferry_host *host, ferry_log_level level, const char *format, ...)
        FERRY_PRINTF(3, 4);

    /* An option's value, trimmed, from the app, FERRY_<BACKEND>_<KEY> or the manifest; or NULL.
     * "cpu.isa" reads another backend's option. Valid as long as the host. */
    const char *(*option)(const ferry_host *host, const char *key);
    /* A folder that exists, for files that can be made again; or NULL. */
    const char *(*cache_folder)(const ferry_host *host);
    const char *(*operator_name)(ferry_operator_type type);

    /* Covers [0, count) with one even, contiguous range for each worker, the same for the same
     * count, using fewer workers where a range would be shorter than `grain`. The ranges may run
     * one after another, so none may wait for another. */
    void (*parallel_for)(const ferry_host *host, size_t count, size_t grain, ferry_range_task *task,
                         void *user);
    /* Runs `task` once on every worker. Inside it, `barrier` waits for all of them. */
    void (*run_on_workers)(const ferry_host *host, ferry_worker_task *task, void *user);
    void (*barrier)(const ferry_host *host);

    /* ---- Since 1.1 ---- */

    /* That of the session being served: a step may keep it, but a context may not. */
    const ferry_cancel_flag *cancel;
    /* Put these around a short use of a library whose locks a child of fork() would inherit: a
     * fork in another thread waits meanwhile. They work in a task too, and do not nest. */
    void (*hold_forks)(const ferry_host *host);
    void (*allow_forks)(const ferry_host *host);

    /* XXH64. To hash several things, pass each result as the next seed. */
    uint64_t (*hash)(uint64_t seed, const void *data, size_t bytes);
    /* Bytes that the backend keeps in the cache folder, such as compiled code. `key` must stand for
     * all that they depend on. Loading gives memory to release(), or NULL unless the entry is there
     * and whole. Saving replaces it whole or not at all, and a failure is only logged. */
    void *(*load_cached)(const ferry_host *host, uint64_t key, size_t *bytes);
    void (*save_cached)(const ferry_host *host, uint64_t key, const void *data, size_t bytes);

    /* Runs the reference kernel of a builtin operator, for a backend that checks its device. The
     * inputs are in the file's order, `op->geometry` is taken as it is, and the host finds the
     * scratch. Not for use while a step runs. */
    ferry_status (*run_reference)(const ferry_host *host, const ferry_operands *operands);
    /* About how many elements and terms of sums that visits. It needs only the shapes. */
    double (*reference_work)(const ferry_operands *operands);

    /* What the app gave as "NAME.key" among its `backend_objects`; or NULL. */
    void *(*object)(const ferry_host *host, const char *key);
    size_t cache_bytes; /* a fast core's part of its second-level cache; 0 if it is not known */
};

/* A step or a task that can take long asks this now and then. Once it is true it stays so for the
 * rest of the step, which may return FERRY_OK with its writes undone: the host drops them, and the
 * run ends with FERRY_CANCELLED. It is false from the first step that changes a weight onwards.
 * `wait` may likewise drop the enqueued work, and `generate` may fail with FERRY_CANCELLED. It is
 * false while a pack is filled. */
static inline bool ferry_host_cancelled(const ferry_host *host) {
    return host->size > offsetof(ferry_host, cancel) && ferry_cancel_flag_is_set(host->cancel);
}

/* ---- Nodes: the work that a backend is offered ---- */

typedef enum ferry_node_kind {
    FERRY_NODE_FORWARD = 0,  /* computes `op` */
    FERRY_NODE_BACKWARD = 1, /* computes the derivatives of `op`'s inputs from its outputs' */
    FERRY_NODE_LOSS = 2,     /* computes a loss and its derivative */
    FERRY_NODE_APPLY = 3,    /* a gradient applier: updates one weight in place */
    /* Since 1.1. Its reads are the gradients that the backend will apply. It fails with
     * FERRY_NOT_FINITE if one holds a NaN, or a magnitude above the update's `gradient_limit`.
     * Every check comes before the first applier. If a backend declines it, the host maps and
     * checks. */
    FERRY_NODE_CHECK = 4,
} ferry_node_kind;

/* A derivative has the shape, type and layout of its tensor. A gradient is the derivative of a
 * weight, and a weight that is being trained is an ordinary input without `data`. */
typedef struct ferry_backward {
    size_t size;
    const int32_t *output_derivatives; /* for each output; FERRY_NO_TENSOR stands for zeros */
    const int32_t *input_derivatives;  /* for each input; FERRY_NO_TENSOR if it is not wanted */
    /* For each input: add to the derivative instead of overwriting it. Where an operator reads
     * one tensor twice, as in x * x, the later position adds to what the earlier one wrote. */
    const bool *accumulate;
} ferry_backward;

/* The kernel fails with FERRY_NOT_FINITE if the loss is not finite, which ends the training step
 * before any weight changes, and with FERRY_BAD_DATA for a class out of range. */
typedef struct ferry_loss_node {
    size_t size;
    ferry_loss type;
    int32_t prediction; /* for cross entropy, logits, to be multiplied by `logit_scale` */
    int32_t target;     /* float32 like the prediction, or an int32 class for each row */
    int32_t value;      /* receives the loss: one float32 */
    int32_t derivative; /* of the prediction; FERRY_NO_TENSOR when only evaluating */
    bool accumulate;
    float logit_scale;
    /* The rest is since 1.1. Unless this is FERRY_NO_TENSOR, it has a float32 for each term of the
     * mean: each row of cce, or else each element. The loss is then the weighted sum of the terms,
     * and a row of weight 0 may have any class. */
    int32_t row_weights;
    float weight;      /* multiplies the loss and its derivative */
    float huber_delta; /* FERRY_LOSS_HUBER */
    /* A cross entropy's target t counts as (1 - s) * t + s / classes, where bce has two classes. */
    float label_smoothing;
} ferry_loss_node;

/* All four tensors have the weight's shape and layout. */
typedef struct ferry_apply_node {
    size_t size;
    ferry_optimizer optimizer;
    int32_t weight, gradient;
    int32_t slots[2]; /* SGD: v, absent without momentum. Adam: m and v */
} ferry_apply_node;

/* Shapes are known and valid, no tensor is empty, and inputs that decide a shape are constants
 * whose meaning is in op->geometry. */
typedef struct ferry_node {
    size_t size;
    ferry_node_kind kind;
    const ferry_operator *op;       /* FORWARD and BACKWARD */
    const ferry_backward *backward; /* BACKWARD */
    const ferry_loss_node *loss;    /* LOSS */
    const ferry_apply_node *apply;  /* APPLY */
    /* FORWARD: bit i is set if a BACKWARD node on the same backend will want the derivative of
     * input i, so claim it only if you can give that. Bit 31 stands for all later inputs too. */
    uint32_t differentiated;
    /* Every tensor that the node may read or write, for a step that computes just this node. */
    int32_t read_count, write_count;
    const int32_t *reads, *writes;
} ferry_node;

/* How a backend wants a node's tensors. The host converts them, constants excepted. */
typedef struct ferry_claim {
    size_t size;
    ferry_layout layout;       /* of the inputs and outputs of rank 4; NHWC by default */
    uint32_t row_major_inputs; /* bit i: input i stays NHWC all the same, as a filter might */
    ferry_type float_type;     /* FLOAT16 to hold float32 tensors so; ignored in training */
    /* Which inputs and outputs the BACKWARD node reads, by bit as in `differentiated`. All by
     * default. What is not kept may be fused away, and its memory is reused early. */
    uint32_t kept_inputs, kept_outputs;
    const char *refusal; /* why not, as a static phrase such as "takes only float32" */
    /* Since 1.1. The kernel also takes NHWC for any input or output, each by itself. The app's
     * buffers are NHWC, and those in this backend's memory then need no conversion. */
    bool any_layout;
} ferry_claim;

/* ---- Steps: what a backend makes of them ---- */

/* Where a tensor lies: `memory` is a host address, or a handle from the tensor builder. */
typedef struct ferry_buffer {
    void *memory;
    size_t offset;
} ferry_buffer;

/* The optimizer's numbers for this training step.
 * SGD:  v = momentum * v - rate * g;  w += v
 * Adam: m += (1 - beta1) * (g - m);  v += (1 - beta2) * (g * g - v);
 *       w -= rate * m / (sqrt(v) + epsilon), where `rate` includes the bias correction.
 * AdamW: w -= decay * w, and then Adam. */
typedef struct ferry_update {
    size_t size;
    float rate, momentum, beta1, beta2, epsilon;
    float gradient_limit; /* since 1.1: up to this magnitude, the update cannot overflow */
    float decay;          /* since 1.1: 0 but for AdamW; it includes the learning rate */
} ferry_update;

typedef struct ferry_call {
    size_t size;
    const ferry_host *host;
    void *context;
    const ferry_buffer *buffers; /* by tensor id; valid for what the step declared */
    ferry_buffer scratch;        /* aligned like the arena; its contents do not last */
    const ferry_update *update;  /* NULL outside a training step */
} ferry_call;

/* A tensor's address, for a backend that works in host memory; NULL for FERRY_NO_TENSOR. It may
 * be the app's own buffer: it can differ in each run, it is aligned only for its element type,
 * and nothing past its end may be read. */
static inline void *ferry_call_data(const ferry_call *call, int32_t tensor) {
    if (tensor < 0 || !call->buffers[tensor].memory)
        return NULL;
    return (char *)call->buffers[tensor].memory + call->buffers[tensor].offset;
}

/* For a backend that works in host memory. Since 1.1 it is an address even if the step asked for
 * no bytes, so that a worker's empty share of it can be computed. */
static inline void *ferry_call_scratch(const ferry_call *call) {
    return (char *)call->scratch.memory + call->scratch.offset;
}

/* The host copies the step, its name and its lists. Lists may hold FERRY_NO_TENSOR. */
typedef struct ferry_step {
    size_t size;
    const char *kernel; /* which code runs, for plans and profiles */
    int32_t node_count, read_count, write_count;
    const int32_t *nodes; /* those that it computes, as positions in the partition */
    const int32_t *reads;
    const int32_t *writes; /* list a tensor that is updated or added to under both */
    /* writes[0] may take over the memory of one of the first `reusable_reads` reads, if it has the
     * same size and nothing needs it later. This is also how a state is updated in place. */
    int32_t reusable_reads;
    size_t scratch_bytes;
    void *state;
    /* Optional. Called before the first run, and again whenever the arena has moved or the app has
     * bound another buffer in this backend's memory. */
    ferry_status (*bind)(void *state, const ferry_call *call);
    /* Allocates nothing. A backend with `wait` may return once the work is enqueued. */
    ferry_status (*run)(void *state, const ferry_call *call);
    /* Optional. Called once: when the plan ends, or at once if add_step() fails. */
    void (*destroy)(void *state);
} ferry_step;

/* A constant in a backend's own form. `fill` runs at once, or not at all if the same sources were
 * already packed under the same tag and size. */
typedef struct ferry_pack {
    size_t size;
    const char *tag; /* must name all that the bytes depend on, the sources aside */
    int32_t source_count;
    const int32_t *sources; /* constants, or FERRY_NO_TENSOR */
    size_t bytes;
    /* `packed` is uninitialised host memory, aligned to 64 bytes. */
    ferry_status (*fill)(void *user, void *packed);
    void *user;
    /* Since 1.1. Set it if the bytes may be kept on disk for another process: they hold no address,
     * and depend on nothing else but this build of the plugin and what `describe` says. */
    bool is_lasting;
} ferry_pack;

/* Nodes of one backend in an order that can run, and the calls that turn them into steps.
 * The partition itself lasts only until `generate` returns. Nodes and tensors last as long as the
 * plan, except a constant's `data`: at run time, reach a constant by listing it among the reads. */
typedef struct ferry_partition ferry_partition;
struct ferry_partition {
    size_t size;
    const ferry_host *host;
    int32_t node_count;
    const ferry_node *const *nodes;
    const ferry_tensor *const *tensors; /* by id; not those that the calls below make */

    /* The position of the node that writes a tensor; -1 if it comes from outside. */
    int32_t (*producer)(const ferry_partition *partition, int32_t tensor);
    /* How many nodes read a tensor, here or elsewhere; the app counts as one. */
    int32_t (*reader_count)(const ferry_partition *partition, int32_t tensor);
    /* The position of a tensor's only reader; -1 if it has several, or one elsewhere. Steps need
     * not write a tensor that no other step reads, which is how nodes are fused. */
    int32_t (*sole_reader)(const ferry_partition *partition, int32_t tensor);

    /* Zeroed memory, aligned to 64 bytes, that lasts as long as the plan; NULL on failure. */
    void *(*allocate)(ferry_partition *partition, size_t bytes);
    /* Makes a tensor of plain bytes in the arena, for one step to write and later ones to read. */
    ferry_status (*add_temporary)(ferry_partition *partition, size_t bytes, int32_t *tensor);
    /* Makes a constant tensor of plain bytes. In host memory all sessions of a model share it; on
     * a device, all plans of a session. */
    ferry_status (*add_packed)(ferry_partition *partition, const ferry_pack *pack, int32_t *tensor);

    /* Steps run in the order in which they are added. */
    ferry_status (*add_step)(ferry_partition *partition, const ferry_step *step);
    /* Computes a node by letting `view` be the same bytes as `source`, as a reshape does. Where
     * they cannot share memory, the host copies. */
    ferry_status (*add_alias)(ferry_partition *partition, int32_t node, int32_t view,
                              int32_t source);
    /* Computes a FORWARD node with the host's plain kernel. For NHWC in host memory only. */
    ferry_status (*add_reference)(ferry_partition *partition, int32_t node);

    /* ---- Since 1.1 ---- */

    /* Each list is in the order in which the nodes first use its tensors, without repeats. One that
     * comes from outside and is changed here, such as a variable, is an input and an output. */
    int32_t input_count, output_count, constant_count;
    const int32_t *inputs;    /* read here and written elsewhere; not constants */
    const int32_t *outputs;   /* written here and needed elsewhere, so a step must write each */
    const int32_t *constants; /* read here */
    int32_t tensor_count;     /* in `tensors` */

    /* Before `generate` fails, it may name the nodes that are the cause. Only those then go to the
     * next backend, and the others are offered again. */
    void (*blame)(ferry_partition *partition, int32_t node);

    /* 128 bits that stand for the nodes, their tensors' forms, the constants' values, and the
     * backend's name, version, target and options. They do not stand for names, ids or an
     * operator's `index`: refer to a tensor by its position in the lists above or in a node. */
    ferry_status (*fingerprint)(ferry_partition *partition, uint64_t words[2]);
    /* What was saved under that fingerprint, in the cache folder or by `ferry compile` in the
     * model's file. It is whole, though one from a file may have been made by anyone. It is aligned
     * to 64 bytes, and lasts until `generate` returns. `*data` is NULL if there is none. */
    ferry_status (*load_compiled)(ferry_partition *partition, const void **data, size_t *bytes);
    /* Copies the bytes, which hold no address, and replaces any that were loaded. */
    ferry_status (*save_compiled)(ferry_partition *partition, const void *data, size_t bytes);
    /* For a backend with `reads_constants_late` that must compile after all: gives every constant
     * its `data`, until `generate` returns. */
    ferry_status (*load_constants)(ferry_partition *partition);
};

/* ---- Choosing from the whole graph, since 1.1 ---- */

/* Nodes that would make one partition. Its lists of tensors are as a partition's. */
typedef struct ferry_piece {
    size_t size;
    int32_t node_count, input_count, output_count;
    const int32_t *nodes; /* positions in the choice */
    const int32_t *inputs, *outputs;
} ferry_piece;

/* All that one plan computes forwards, and the pieces of it that this backend is about to get. It
 * lasts only until `choose` returns. Tensors are as in `claim`, before any conversion. */
typedef struct ferry_choice ferry_choice;
struct ferry_choice {
    size_t size;
    const ferry_host *host;
    int32_t node_count, tensor_count, input_count, output_count, piece_count;
    /* Every backend's, in an order that can run. Another's may be of any type, or be empty. */
    const ferry_node *const *nodes;
    const ferry_tensor *const *tensors; /* by id */
    const int32_t *inputs, *outputs;    /* of the whole */
    const ferry_piece *const *pieces;
    const int32_t *node_pieces; /* for each node: its piece, or -1 if it is another backend's */

    /* Gives up a node that is not worth its copies. It stays all the same if the user has pinned
     * it, or if no other backend but builtin takes it. `why` is a phrase like a claim's `refusal`;
     * it is copied. */
    void (*decline)(ferry_choice *choice, int32_t node, const char *why);
    /* Gives up a node that the backend cannot run after all, as if `claim` had said no. */
    void (*refuse)(ferry_choice *choice, int32_t node, const char *why);
};

/* ---- The tables that a backend fills ---- */

typedef struct ferry_kernel_generator {
    size_t size;
    /* Whether the backend takes a FORWARD, LOSS, CHECK or APPLY node. `claim` arrives with its
     * defaults. `tensors` are as in the model, before any conversion, and last only for this call.
     */
    bool (*claim)(void *context, const ferry_node *node, const ferry_tensor *const *tensors,
                  ferry_claim *claim);
    /* Adds the steps for every node. On failure this partition's nodes go to the next backend in
     * the list, and the plan is made again, so the other partitions come a second time. */
    ferry_status (*generate)(void *context, ferry_partition *partition);
    /* Since 1.1. Set it to be offered the host's rewrites before the file's own operators: the
     * fused operators, and convolutions with FERRY_PADDING_EXPLICIT. Decline one, and you are
     * offered its parts. TRANSPOSE_CONV's inputs then come as image, filter, bias and shape,
     * and QUANTIZE may have an int32 output. */
    bool takes_rewrites;
    /* Optional, since 1.1. Called after the claims, if they gave the backend any node. Once a node
     * is given up the host places the graph again and calls this again, until none is. */
    ferry_status (*choose)(void *context, ferry_choice *choice);
    /* Optional, since 1.1. Names all that a compiled form depends on in the device, such as the
     * chip and the driver's version. Valid as long as the context. By default, `describe`. */
    const char *(*target)(void *context);
} ferry_kernel_generator;

/* A backend's own memory. The host asks for one arena, in which it plans the offsets from the
 * steps' lifetimes, and for a block for each constant, weight, variable and buffer of the app's. */
typedef struct ferry_tensor_builder {
    size_t size;
    size_t alignment; /* of offsets: a power of two, or 0 for 64 */
    ferry_status (*allocate)(void *context, size_t bytes, void **memory);
    void (*release)(void *context, void *memory);
    /* Optional. The room that a tensor takes in a private, padded form, which the registry
     * converts to and from the tensor's stated layout. By default, ferry_tensor_bytes(). */
    size_t (*tensor_bytes)(void *context, const ferry_tensor *tensor);
    /* Optional, since 1.1. The most bytes in one block. A larger arena is then made of several, and
     * no tensor lies across two. */
    size_t (*largest_block)(void *context);
    /* Optional, since 1.1. Makes a block of the app's memory without copying it: the tensor, which
     * starts at the handle's offset, is at offset 0 of the block. Check that it fits, and take a
     * reference that `release` gives back. FERRY_UNSUPPORTED lets the host map the memory. */
    ferry_status (*import)(void *context, const ferry_tensor *tensor, const ferry_handle *handle,
                           void **memory);
} ferry_tensor_builder;

typedef enum ferry_access {
    FERRY_READ = 1,
    FERRY_WRITE = 2, /* every byte will be written; the old ones are not needed */
    FERRY_READ_WRITE = 3,
} ferry_access;

/* How the host reaches tensors in that memory. All calls are ordered with the steps. */
typedef struct ferry_tensor_registry {
    size_t size;
    /* Waits for earlier steps and gives the tensor's bytes at a host address, by mapping or by
     * copying. Two tensors at most are mapped at once, and no step runs meanwhile. */
    ferry_status (*map)(void *context, const ferry_tensor *tensor, ferry_buffer buffer,
                        ferry_access access, void **data);
    ferry_status (*unmap)(void *context, const ferry_tensor *tensor, ferry_buffer buffer,
                          ferry_access access, void *data);
    /* Optional. Direct copies, which are done with `data` when they return. By default, a map. */
    ferry_status (*read)(void *context, const ferry_tensor *tensor, ferry_buffer buffer,
                         void *data);
    ferry_status (*write)(void *context, const ferry_tensor *tensor, ferry_buffer buffer,
                          const void *data);
    /* Optional. A copy within the backend's memory. By default, two maps. */
    ferry_status (*copy)(void *context, const ferry_tensor *tensor, ferry_buffer from,
                         ferry_buffer to);
} ferry_tensor_registry;

/* An option that a backend reads through host->option(). */
typedef struct ferry_backend_option {
    size_t size;
    const char *key;    /* without the backend's name */
    const char *values; /* all that it takes, in any letter case, as "auto, on, off"; or NULL */
    /* Leaves it out of fingerprints: it changes no compiled form, or `target` shows how it does. */
    bool spares_compiled;
} ferry_backend_option;

typedef struct ferry_backend {
    size_t size;
    int32_t abi_major, abi_minor;
    const char *name, *version;

    /* Optional. Fails if there is no device; the host then goes on with the next backend. By
     * default the context is NULL. `destroy` comes after every step's and block's end. */
    ferry_status (*create)(const ferry_host *host, void **context);
    void (*destroy)(void *context);
    /* Optional. One line about the device, valid as long as the context. */
    const char *(*describe)(void *context);
    /* Optional. Returns when all enqueued work is done. By default steps are synchronous. */
    ferry_status (*wait)(void *context);

    const ferry_kernel_generator *generator;
    /* Both NULL for the host's stock pair: host memory, shared with other such backends without
     * copies, in which the app's own buffers are used in place. */
    const ferry_tensor_builder *builder;
    const ferry_tensor_registry *registry;

    /* Optional. Custom operators that the plugin supplies, ending with NULL. */
    const ferry_custom_operator *const *custom_operators;

    /* Optional, since 1.1. Every option of the backend, ending with NULL. The host then refuses
     * any other key or value that the app gives. By default it passes on whatever it is given. */
    const ferry_backend_option *const *options;
    /* Since 1.1. Set it if the device or its driver is lost to a child of fork(). Once `create`
     * has been called in a process, the host makes no call into the backend from its children, not
     * even to destroy: inherited sessions fail there, and new ones go on with the next backend. */
    bool lost_in_fork;
    /* Since 1.1. Set it to be offered nodes with variables, though the backend has memory of its
     * own. A variable then stays there between runs, NHWC and of its own type whatever the claim.
     */
    bool holds_state;
    /* Since 1.1. Set it if the backend reads a float32 constant of over 1024 elements only in a
     * step, or from the tensor's `data` after load_constants() or while it fills a pack that lists
     * it. Elsewhere `data` then only says that it is a constant, and the host need not fold what is
     * packed already. */
    bool reads_constants_late;

    /* ---- The rest is optional, and since 1.1. docs/plugin-devices.md describes it. ---- */

    /* Shows each device that the option `device` can choose. By default there is one, named by
     * `describe`. */
    ferry_status (*list_devices)(void *context, void (*visit)(void *user, const ferry_device *),
                                 void *user);
    /* Stops the compile or the job in progress, if there is one. It is called from another thread,
     * beside any other call, every few milliseconds while the session's call is cancelled. A call
     * that it cuts short fails with FERRY_CANCELLED. */
    void (*interrupt)(void *context);
    /* For a backend with `wait` and memory of its own. Work that is enqueued after `await_fence`
     * does not start until the fence is signalled. The descriptor stays the host's, and open until
     * `wait` has returned. With FERRY_UNSUPPORTED, the host waits instead. */
    ferry_status (*await_fence)(void *context, int fence);
    /* Likewise. Gives the host a sync file that is signalled when all enqueued work has ended. */
    ferry_status (*make_fence)(void *context, int *fence);
    /* Set it if the backend has no `wait`, and its steps only wait for a device. The host may then
     * run them on a thread of its own, beside other backends'. */
    bool blocks_on_device;
    /* Since 1.1. Set it if the backend never calls run_on_workers(). Where a session has threads on
     * little cores, host->threads then counts shares of the work, of which a fast core takes
     * several. Any other backend gets only the threads on fast cores. */
    bool takes_shares;
    /* Since 1.1. As in a manifest, for a backend that has none. */
    int32_t priority;
    const char *aliases; /* optional */
} ferry_backend;

/* The first members of a ferry_backend initialiser. */
#define FERRY_BACKEND_HEADER                                                                       \
    .size = sizeof(ferry_backend), .abi_major = FERRY_ABI_MAJOR, .abi_minor = FERRY_ABI_MINOR

/* Returns tables that last while the library is loaded. A plugin that has tables for several
 * major versions picks by the host's. */
typedef const ferry_backend *ferry_backend_entry_point(int32_t host_abi_major);

#ifdef FERRY_STATIC_BACKEND
#define FERRY_BACKEND_ENTRY(name) ferry_backend_entry_##name
#else
#define FERRY_BACKEND_ENTRY(name) ferry_backend_entry
#endif

#ifdef __cplusplus
#define FERRY_C_LINKAGE extern "C"
#else
#define FERRY_C_LINKAGE
#endif

/* Defines the plugin's one exported function. */
#define FERRY_BACKEND(name, tables)                                                                \
    FERRY_C_LINKAGE FERRY_API ferry_backend_entry_point FERRY_BACKEND_ENTRY(name);                 \
    const ferry_backend *FERRY_BACKEND_ENTRY(name)(int32_t host_abi_major) {                       \
        (void)host_abi_major;                                                                      \
        return &(tables);                                                                          \
    }

#ifdef __cplusplus
}
#endif

#endif
