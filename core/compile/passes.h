/* The passes that fill a plan, in the order in which they run. */
#ifndef FERRY_COMPILE_PASSES_H
#define FERRY_COMPILE_PASSES_H

#include "base/error.h"
#include "compile/compile.h"
#include "graph/operator_table.h"

/* How far the tries at fitting a training plan into the memory limit have come. */
typedef struct level_search {
    int32_t level; /* 0 recomputes nothing, and each one after it aims at less memory */
    int32_t leanest_level;
    uint64_t leanest_bytes; /* the least that a try needed; 0 until one did not fit */
    bool settled;           /* this is the last try */
} level_search;

/* What the tries at one plan hand on to each other. */
typedef struct attempts {
    pool memory;
    int32_t count; /* of those that a refusal has ended */
    int32_t refusal_count, list_count;
    struct refusal **by_operator, *of_backends; /* see refusals.h */
    compiled_forms forms;                       /* those that the cache folder did not take */
} attempts;

typedef struct compilation {
    plan *plan;
    program *program;
    backend *builtin;
    const plan *previous;
    const value *slots;
    pool scratch; /* ends with the compilation */
    ferry_error *error;
    attempts *attempts;
    size_t packed_bytes, folded_bytes;
    uint64_t layer_weights; /* the int8 and int4 ones of FULLY_CONNECTED; 0 until counted */
    double folded_work;
    struct deferred_fold *folds;
    struct weight_cache *weight_cache; /* NULL until a pack could use it */
    size_t folding_allowance;          /* 0 until it is needed */
    backend *culprit;                  /* the backend that made this try fail */
    const node *culprit_node;          /* in the one partition of the culprit's that did, or NULL */
    bool starts_again;                 /* a backend has given nodes up */
    bool is_split;                     /* the nodes are on several backends */
    int32_t forward_count;             /* the nodes before the backward pass; 0 without one */
    level_search *search;
    int32_t *numbers, numbered_count; /* by tensor, for fingerprints; NULL until one is made */
} compilation;

/* Shapes every tensor, folds constants, and finds where the stage ends. */
ferry_status infer_stage(compilation *self);
/* Refuses a shaped operator whose constants hold the old length of a fixed axis. */
ferry_status check_resized(const compilation *self, const node *at);
/* Leaves in `nodes` what the request needs: the live operators, and the losses. */
ferry_status select_nodes(compilation *self);
/* Takes a large output layer and its cross entropy in chunks of rows. */
ferry_status split_losses(compilation *self);
/* Adds the reshapes that operators need to read a batch. */
ferry_status insert_views(compilation *self);
/* Says where the app's buffers lie, and which variables a device may hold. */
ferry_status locate_state(compilation *self);
/* Marks the nodes between the weights and the losses. */
ferry_status mark_trainable(compilation *self);
/* Puts fused operators in place of their parts, where a backend takes them. */
ferry_status rewrite_nodes(compilation *self);
ferry_status place_nodes(compilation *self);
/* Orders the nodes so that each backend's form partitions, and those form no cycle. */
ferry_status schedule_nodes(compilation *self);
/* Lets backends give up nodes, having seen them all. If one does, the passes start again. */
ferry_status let_backends_choose(compilation *self);
/* Holds what leads from integers to a sine or cosine as float32, whatever was claimed. */
ferry_status keep_angles_precise(compilation *self);
/* Gives each layer its operands in the order that its backend expects. */
ferry_status order_operands(compilation *self);
ferry_status insert_permutes(compilation *self);
ferry_status append_backward(compilation *self);
/* Runs forward nodes again in the backward pass, as many as the search's level asks for. */
ferry_status recompute_activations(compilation *self);
/* Moves each chunk's forward nodes to just before its backward ones. */
ferry_status delay_chunks(compilation *self);
ferry_status generate_steps(compilation *self);
/* Lets both ends of a state share its buffer, or adds a copy where they cannot. */
ferry_status update_in_place(compilation *self);
/* Lets what is read from a resource variable, or assigned to it, lie in the variable itself. */
ferry_status share_variables(compilation *self);
/* Lists the jobs that devices do while the host goes on. */
ferry_status find_overlaps(compilation *self);
ferry_status plan_memory(compilation *self);

/* After the passes. If the plan does not fit the memory limit, the search moves to another try. */
bool recompute_accepts_plan(const compilation *self);
/* Whether the search has another try. If the limit has ended it, the message says what it takes. */
bool recompute_survives_failure(const compilation *self, ferry_status status);

/* ---- What the passes share ---- */

/* Gives the stage the tensors that it starts from. */
ferry_status stage_begin_tensors(compilation *self);
/* The plan's ids for some of the graph's tensors, which are added if it lacks them. */
ferry_status stage_take_tensors(compilation *self, const int32_t *origins, int32_t count,
                                int32_t **ids);
/* Marks those that are needed after the stage's end, and keeps their data if it was folded. */
ferry_status stage_end_tensors(compilation *self);
void tensor_make_constant(plan_tensor *target, const void *data, bool stable, bool transient);
/* An empty tensor is a constant. */
bool tensor_settle_if_empty(plan_tensor *target);

/* Moves reshapes and elementwise operators into the partitions that they would split. */
ferry_status join_stranded_nodes(compilation *self);
/* NULL if there is none of that name. */
/* Fails if the definition is a plugin's whose ABI cannot describe the operator's tensors. */
ferry_status program_check_custom(const program *self, const ferry_custom_operator *custom,
                                  const ferry_operator *op, const ferry_tensor *const *tensors,
                                  ferry_error *error);
const ferry_custom_operator *program_find_custom(const program *self, const char *name);

/* Asks a backend for a node; the answer's details go to `claim`. */
bool backend_claims(const compilation *self, backend *asked, const node *offered,
                    ferry_claim *claim);
/* Before a node is offered: gives its deferred inputs their values, if a backend may look. */
ferry_status node_show_constants(compilation *self, const node *offered);
pin node_pin(const compilation *self, const node *target);
/* Gives a node its backend, claim, reason and candidates. A `neighbour` is asked first. */
ferry_status place_node(compilation *self, node *target, backend *neighbour);
/* Chooses the backend that applies a weight's gradient, `preferred` if it can. */
ferry_status choose_weight_owner(compilation *self, int32_t tensor, backend *preferred,
                                 backend **owner);

/* Whether a node updates or reshapes a value of a bound buffer, which costs little beside it. */
bool node_carries_state(const compilation *self, const node *at);
bool backend_reaches_variable(const compilation *self, const backend *asked,
                              const plan_tensor *variable);
/* Gives a variable its block on a device. */
ferry_status settle_variable(compilation *self, int32_t id, backend *device);
/* Generates a node that was added after the others were. */
ferry_status generate_last_node(compilation *self);

/* Ends a training step's nodes with the checks of the gradients, and then the appliers.
 * `gradients` is by tensor, for the first `count`. */
ferry_status append_update(compilation *self, const int32_t *gradients, int32_t count);

/* Makes the outputs constants. `stable` if they do not depend on the plan's shapes. */
ferry_status fold_operator(compilation *self, const node *folded, plain_operator *plain,
                           bool stable);
/* Gives their values to the node's deferred inputs, except those that a backend can read late. */
ferry_status fold_inputs(compilation *self, const node *reader);
/* The `data` of a deferred constant is good only from a borrowing until its return, if any. The
 * lists may hold any tensors. Returning also gives back the pages that they have in the file. */
ferry_status constants_borrow(compilation *self, const int32_t *ids, int32_t count);
void constants_return(compilation *self, const int32_t *ids, int32_t count);
/* The operator that a deferred constant, or the one that it is a reshape of, comes from; or NULL.
 */
const ferry_operator *deferred_operator(const plan_tensor *held);
/* Which of that operator's outputs it is. */
int32_t deferred_position(const plan_tensor *held);
/* Before the scratch pool is released. */
void folds_release(compilation *self);

/* Gives a folded constant `data` that outlasts the compilation: in the model, if it is stable. */
ferry_status constant_keep(compilation *self, int32_t id);
/* Gives a constant its buffer, unless it has one: in place, shared, or uploaded. */
ferry_status constant_materialize(compilation *self, int32_t id);
/* Gives the tensor `id` the packed bytes, from the cache if they are there. */
ferry_status constant_pack(compilation *self, const ferry_pack *pack, int32_t id);

/* A node that is in no list yet; NULL without memory. */
node *node_create(plan *owner, ferry_node_kind kind, backend *on);
/* Sets the reads and writes of a node from all its other members. */
ferry_status node_list_tensors(compilation *self, node *target);
/* Adds a pair to `*layer`, which is made and appended to the plan's nodes if it is NULL. */
ferry_status add_permute_pair(compilation *self, node **layer, int32_t from, int32_t to,
                              bool accumulate);
/* Names the node's operator in front of the message, and returns `status`. */
ferry_status blame_node(const compilation *self, const node *culprit, ferry_status status);
/* One for each tensor that the plan has now, all -1; NULL without memory. */
int32_t *tensor_table(compilation *self);

static inline plan_tensor *tensor_at(const compilation *self, int32_t id) {
    return plan_tensor_at(self->plan, id);
}

/* Bit 31 stands for all later positions too. */
static inline uint32_t position_bit(int32_t position) {
    return 1U << (uint32_t)(position < 31 ? position : 31);
}

#endif
