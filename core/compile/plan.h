/* A plan: the steps and offsets for one stage of one subgraph, at one set of shapes.
 *
 * A stage is a run of operators whose shapes are all known beforehand. It ends at the graph's end
 * or at its tail: control flow, or an operator whose output shape depends on data. The next stage
 * is planned when the tail has run. Tensors enter and leave a stage through the slots of a frame.
 */
#ifndef FERRY_COMPILE_PLAN_H
#define FERRY_COMPILE_PLAN_H

#include "base/thread_choice.h"
#include "builtin/check.h"
#include "builtin/permute.h"
#include "builtin/plain_operator.h"
#include "compile/resources.h"

/* Scoring is evaluating without the outputs. */
typedef enum plan_mode { MODE_RUN, MODE_TRAIN, MODE_EVALUATE, MODE_SCORE, MODE_FEATURES } plan_mode;
typedef enum target_kind { TARGET_NONE, TARGET_VALUES, TARGET_CLASSES } target_kind;

/* Where the app keeps an input or an output. */
typedef struct port_binding {
    backend *device;   /* NULL in host memory */
    ferry_shape shape; /* of a buffer on a device */
    int32_t other_end; /* the output or the input that has the same memory, or -1 */
    /* A plan serves any buffers that agree with the above. */
    void *memory;
    uint64_t serial;
    int32_t tensor; /* in a plan: the one that lies in that memory, or FERRY_NO_TENSOR */
} port_binding;

typedef struct plan_request {
    plan_mode mode;
    bool from_features;   /* the frozen start is skipped, and its results are given */
    bool in_turn;         /* one of a batch's samples: gradients are added up, and not applied */
    bool keeps_gradients; /* the same for a whole batch, until the app applies them */
    /* The length of the inputs' first axis, and what it is in the file. Both are 0 where that axis
     * is not known to be one of samples. */
    int32_t samples, file_batch;
    const uint8_t *targets; /* a target_kind for each output; NULL without a loss */
    /* For each input and then each output; NULL if all are apart from each other in host memory. */
    const port_binding *bindings;
} plan_request;

static inline bool is_rebatched(plan_request request) {
    return request.samples != request.file_batch;
}

static inline bool holds_samples(const ferry_shape *shape, int32_t samples) {
    return shape->rank > 0 && shape->dims[0] == samples;
}

static inline bool delivers(plan_request request) {
    return request.mode == MODE_RUN || request.mode == MODE_EVALUATE;
}

static inline bool has_loss(plan_request request) {
    return request.mode == MODE_TRAIN || request.mode == MODE_EVALUATE ||
           request.mode == MODE_SCORE;
}

/* A frame has a slot for each tensor of the graph, then for each output's target, for the weights
 * of that target's rows, and for its loss. */
static inline int32_t target_slot(const ferry_graph *graph, int32_t output) {
    return graph->tensor_count + output;
}

static inline int32_t row_weights_slot(const ferry_graph *graph, int32_t output) {
    return graph->tensor_count + graph->output_count + output;
}

static inline int32_t loss_slot(const ferry_graph *graph, int32_t output) {
    return graph->tensor_count + 2 * graph->output_count + output;
}

static inline bool sums_gradients(plan_request request) {
    return request.in_turn || request.keeps_gradients;
}

static inline bool ignores_labels(const program *owner, int32_t output, uint8_t target) {
    return target == TARGET_CLASSES &&
           (owner->training.ignores_label || owner->losses[output].ignores_label);
}

static inline bool weighs_rows(const program *owner, plan_request request, int32_t output) {
    return ignores_labels(owner, output, request.targets[output]) ||
           (request.mode == MODE_TRAIN && owner->losses[output].class_count);
}

typedef enum tensor_storage {
    STORAGE_ARENA,
    STORAGE_CONSTANT, /* given a buffer when a step first reads it */
    STORAGE_FIXED,    /* has its buffer already: packed, a weight or an optimizer's slot */
    STORAGE_GIVEN,    /* in a slot that is filled before the stage */
    STORAGE_RESULT,   /* in a slot that the stage fills */
    STORAGE_VARIABLE, /* in a slot that lasts between runs */
} tensor_storage;

/* One of the graph's tensors, or a copy, a derivative or a temporary. Only in a first stage do the
 * graph's tensors keep their ids. */
typedef struct plan_tensor {
    ferry_tensor tensor; /* first, so that a list of them serves as a list of tensors */
    tensor_storage storage;
    ferry_type declared_type; /* before a backend gave it a form */
    backend *owner;           /* whose home holds it */
    int32_t origin;           /* the graph's tensor that it stands for, or FERRY_NO_TENSOR */
    int32_t slot;             /* in the frame */
    weight *weight;           /* if it is one that is being trained */
    backend *keeper;          /* if it is a value of a bound buffer: the home of that buffer */
    port_binding *port;       /* if it is an output that goes straight to such a buffer */
    /* At the file's batch size, for one that depends on the samples; or else NULL. */
    const ferry_shape *file_shape;
    const struct identity *identity; /* of a constant that is folded from large ones; or NULL */
    struct deferred_value *deferred; /* if it is folded only when its values are asked for */
    bool stable;                     /* a constant that is the same in every plan of the model */
    bool transient;                  /* a constant whose data ends with the compilation */
    bool escapes;                    /* it is needed after this stage */
    bool wanted;                     /* it has a derivative */
    bool is_movable;                 /* a variable that a device may hold */
    int32_t alias;                   /* the tensor whose memory it shares, or FERRY_NO_TENSOR */
    int32_t born_at;                 /* the first step that touches it */
    size_t bytes;                    /* in its home */
    ferry_buffer buffer;             /* in the arena, only the offset */
} plan_tensor;

/* An operator of the stage, a loss, or what training and partitioning add to them. */
typedef struct node {
    ferry_node abi;   /* first, so that the node is found from it */
    backend *backend; /* NULL for an operator that does not run */
    ferry_claim claim;
    ferry_operator *op;
    const ferry_operator *source; /* in the plan's graph; NULL for a node that a pass added */
    int32_t input_count, output_count;
    int32_t *inputs, *outputs;
    ferry_loss_node *loss;
    permute_layer *permute;
    gradient_check *check; /* of a CHECK node that the host runs */
    ferry_shape *views;    /* by input: the shape to read it under, if that has a rank */
    const ferry_custom_operator *custom;
    void *state;          /* of a stateful operator */
    struct node *forward; /* of a BACKWARD node */
    struct node *whole;   /* the fused node that runs in its place, or NULL */
    struct node **parts;  /* those that it runs in place of */
    int32_t part_count;
    bool is_rewritten; /* the rewrite pass made it, and has placed it */
    bool runs, pinned, computed;
    bool is_blamed;    /* by its backend, for the failure of its partition */
    bool repeats;      /* a FORWARD node that computes again what an earlier one did */
    bool begins_chunk; /* of a loss's rows */
    bool is_view;      /* it is added for another node, and counts as a part of that operator */
    int32_t round, partition;
    uint32_t candidates; /* bit i: listed backend i could take it */
    const char *reason, *kernel, *backward_kernel;
} node;

static inline const node *node_runner(const node *placed) {
    return placed->whole ? placed->whole : placed;
}

typedef struct plan_step {
    ferry_status (*run)(void *state, const ferry_call *call);
    void *state;
    ferry_call call;
    backend *backend;
    struct step_details *details;
} plan_step;

/* What a run does not need. */
typedef struct step_details {
    ferry_step declared;
    node **nodes;
    int32_t scratch;   /* a tensor, or FERRY_NO_TENSOR */
    uint64_t identity; /* in a profile; 0 until it is needed */
} step_details;

typedef struct crossing {
    int32_t from, to; /* tensors; the same one if the two backends share it */
    backend *from_backend, *to_backend;
    bool backward;
} crossing;

typedef struct arena_need {
    backend *home;
    size_t bytes, peak_live_bytes;
} arena_need;

typedef struct device_block {
    backend *home;
    void *memory;
    size_t bytes;
} device_block;

/* Steps in a row of one device, during which the host runs later ones. */
typedef struct device_job {
    backend *device;
    int32_t first, end;
    int32_t awaited_at; /* the step before which it must have ended */
} device_job;

/* A tensor whose buffer is set from the frame before each run. */
typedef struct slot_binding {
    int32_t tensor, slot;
    tensor_storage storage;
} slot_binding;

#define CACHED_PLANS 8
/* What `check_backends` watches on each side of a tensor in the arena. */
#define GUARD_BYTES 64

/* The most recently used comes first. */
typedef struct plan_cache {
    struct plan *plans[CACHED_PLANS];
    int32_t count;
} plan_cache;

typedef struct plan {
    pool memory; /* holds the plan itself */
    program *program;
    const ferry_graph *graph;
    int32_t subgraph;
    plan_request request;
    int32_t first, end; /* the stage's operators; the tail, if there is one, is at `end` */
    int32_t depth;      /* how many stages come before it */
    node *operators;    /* from `first` on, the tail included */

    LIST(plan_tensor *) tensors;
    plan_tensor *spare_tensors; /* they are made many at a time, to lie together */
    int32_t spare_tensor_count;
    int32_t received_count;
    int32_t *received;      /* the graph's inputs, or the outputs of the tail before */
    int32_t *outputs;       /* the graph's; NULL before the last stage */
    port_binding *bindings; /* the request's, in the plan's own memory */
    LIST(node *) nodes;     /* in the order in which they run */
    LIST(plan_step) steps;
    LIST(crossing) crossings;
    LIST(arena_need) arenas;
    LIST(slot_binding) slots;
    LIST(device_block) blocks; /* constants on devices that no other plan can use */
    LIST(int32_t) features;    /* what the frozen start hands to the rest */
    LIST(backend *) devices;   /* the backends to wait for at the end */
    LIST(device_job) jobs;     /* in the order of their steps */
    int32_t first_check;       /* the step from which the gradients are whole */
    int32_t first_change;      /* the step from which a run cannot be cancelled */
    bool follows_samples;      /* each tensor with a `file_shape` holds them one after another */
    bool reads_file;           /* a run uses constants where they lie in the model's file */

    ferry_buffer *buffers;    /* by tensor id */
    uint64_t bound_at;        /* the backends' `arena_moves` when it was bound; 0 if it never was */
    const plan_step *unbound; /* the step whose `bind` failed last */
    bool changes_state;       /* variables, or buffers that are updated in place */
    bool splits_work;         /* among the workers, in the last run */
    thread_choice thread_choice;

    plain_operator *tail;      /* NULL in the last stage */
    struct value *tail_values; /* its inputs, its outputs and their spares, while it runs */
    plan_cache next;           /* by the shapes of the tail's outputs */
} plan;

/* Such a tail only finds its output's shape. It is too much work for a reference kernel, so the
 * next stage starts with it, and places it like any operator. */
static inline bool tail_only_shapes(const plan *stage) {
    return stage->tail && stage->tail->op->type == FERRY_OP_TRANSPOSE_CONV;
}

/* The operator that the next stage starts with. */
static inline int32_t plan_next_operator(const plan *stage) {
    return stage->end + !tail_only_shapes(stage);
}

/* NULL without memory. */
plan *plan_create(program *owner, int32_t subgraph, plan_request request);
void plan_destroy(plan *self);
void plan_cache_clear(plan_cache *cache);

static inline plan_tensor *plan_tensor_at(const plan *self, int32_t id) {
    return self->tensors.items[id];
}

/* Valid until the next tensor is added; an older list stays good for the ids that it had. */
static inline const ferry_tensor *const *plan_tensor_list(const plan *self) {
    return (const ferry_tensor *const *)self->tensors.items;
}

/* NULL unless the tensor is a resource variable. */
static inline resource_variable *plan_resource(const plan *self, int32_t id) {
    return program_resource(self->program, self->subgraph, plan_tensor_at(self, id)->origin);
}

/* The file's operator that a node's is, or lies in. */
static inline const ferry_operator *plan_file_operator(const plan *self, const ferry_operator *op) {
    return self->program->model->graphs[self->subgraph]->operators[op->index];
}

/* Puts that operator in front of the message. */
void plan_name_operator(const plan *self, const ferry_operator *op, ferry_error *error);

/* Adds a tensor in the arena of `owner`'s home. */
ferry_status plan_add_tensor(plan *self, const ferry_tensor *like, backend *owner, int32_t origin,
                             int32_t *id, ferry_error *error);
/* The tensor whose memory this one lies in: itself, unless it is an alias. */
int32_t plan_root(const plan *self, int32_t id);

/* Whether a step lets its first write take over the memory of the read at `position`. */
bool step_can_overwrite(const plan *self, const ferry_step *step, int32_t position);

/* Whether the steps use a bound buffer where it lies. `self` may be NULL. */
static inline bool plan_reaches_port(const plan *self, int32_t port) {
    return self && self->bindings && self->bindings[port].tensor != FERRY_NO_TENSOR;
}

bool plan_serves_bindings(const plan *self, const port_binding *bindings);
/* Points the plan at buffers that it serves. */
void plan_take_buffers(plan *self, const port_binding *bindings);

/* Makes the arenas large enough, and binds the steps if one has moved. If a backend fails,
 * `culprit` names it. */
ferry_status plan_bind(plan *self, backend **culprit, ferry_error *error);
const char *step_phase(const plan_step *step);
/* Passes on the status of a step's call, with the operator and the backend in the message. */
ferry_status step_result(const plan *self, const plan_step *step, ferry_status status,
                         ferry_error *error);

#endif
