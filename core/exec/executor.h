/* Runs subgraphs: it finds or compiles the plan of each stage, and walks its steps. */
#ifndef FERRY_EXEC_EXECUTOR_H
#define FERRY_EXEC_EXECUTOR_H

#include "compile/compile.h"
#include "exec/profile.h"
#include "exec/trace.h"

/* A subgraph's values between its stages. Bodies do not recurse, so one for each is enough. */
typedef struct frame {
    value *slots;
    value *spares;                    /* by tensor, for WHILE; NULL in a graph without one */
    value *results;                   /* of the last run, borrowed */
    const graph_resources *resources; /* NULL in a program without resource variables */
    plan_cache first_stages;
    plan *last_stage;     /* of the last run, until another plan is made */
    int32_t later_stages; /* in the last run */
    int32_t later_plans;  /* made since the caches were last pruned */
} frame;

/* Called before a stage's first step, and after its last but before its devices are awaited. */
typedef struct enqueue_hooks {
    ferry_status (*before)(void *user, ferry_error *error);
    ferry_status (*after)(void *user, ferry_error *error);
    void *user;
} enqueue_hooks;

typedef struct executor {
    program program;
    frame **frames; /* by subgraph; made when first needed */
    value tail_scratch;
    pool made_strings; /* the bytes of those that the last run made */
    ferry_update update;
    int32_t failed_sample;      /* in the last run; -1 if none is to blame */
    bool seeks_non_finite;      /* the run stops at the first NaN, and changes no weight */
    bool reads_file;            /* the run has used constants in the model's file */
    bool changed_state;         /* the run has reached a stage with variables */
    bool changed_sums;          /* the run has added to gradients that the app keeps */
    uint64_t checked_at;        /* when the file was last found unchanged */
    const enqueue_hooks *hooks; /* or NULL */
    struct lane *lanes;
    profile profile;
    trace trace;
} executor;

ferry_status executor_frame(executor *self, int32_t subgraph, frame **result, ferry_error *error);
/* Frees the frames and their plans. */
void executor_release(executor *self);

/* The plan for the shapes in `slots`: of the first stage, or of the one after `previous`. It lasts
 * at least until the next call for the same stage. */
ferry_status executor_plan(executor *self, int32_t subgraph, plan_request request, plan *previous,
                           const value *slots, plan **result, ferry_error *error);
bool executor_has_plan(const executor *self, int32_t subgraph, plan_request request);
/* Makes room for what a stage hands on, and points its tensors at the frame's values. */
ferry_status executor_attach(executor *self, plan *stage, ferry_error *error);

ferry_status executor_set_input(executor *self, int32_t subgraph, int32_t index, const value *input,
                                ferry_error *error);
/* Runs all the stages on the frame's inputs, and leaves the outputs in its `results`. */
ferry_status executor_run(executor *self, int32_t subgraph, plan_request request,
                          ferry_error *error);
void executor_reset_variables(executor *self);

/* ---- steps.c ---- */
/* Whether each step is timed or checked, and so waited for. */
bool executor_is_watched(const executor *self);
/* Runs the steps from `first` up to `end` on this thread, and waits for no device. */
ferry_status stage_run_in_order(const plan *stage, int32_t first, int32_t end, ferry_error *error);
ferry_status executor_run_steps(executor *self, plan *stage, ferry_error *error);
/* Checks and applies the gradients that earlier runs have added up. */
ferry_status executor_run_update(executor *self, const plan *stage, ferry_error *error);
/* Fails if the run has used constants from a file that has changed. */
ferry_status executor_check_file(executor *self, ferry_error *error);

/* ---- lanes.c ---- */
ferry_status executor_make_lanes(executor *self, const plan *stage, ferry_error *error);
/* Runs those steps with the plan's jobs beside each other. All jobs have ended when it returns. */
ferry_status executor_run_side_by_side(executor *self, const plan *stage, int32_t first,
                                       int32_t end, ferry_error *error);
void executor_stop_lanes(executor *self);

/* ---- features.c ---- */
/* 0 if the stage has no frozen start with a row for each sample. */
size_t features_sample_bytes(const plan *stage);
void features_take(const executor *self, const plan *stage, void *rows);
ferry_status features_put(executor *self, const plan *stage, const void *rows, ferry_error *error);

/* ---- non_finite.c ---- */
/* Fails, and names the operator, if a step that has just run wrote what no step may go on with. */
ferry_status executor_seek_non_finite(executor *self, const plan *stage, const plan_step *step,
                                      ferry_error *error);

/* ---- tail.c ---- */
ferry_status executor_run_tail(executor *self, const plan *stage, ferry_error *error);
/* One of the graph's tensors, by its id in the plan, as it is after the stage; borrowed. */
void stage_lend_value(const plan *stage, const frame *within, int32_t id, value *result);

static inline const ferry_allocator *executor_allocator(const executor *self) {
    return &self->program.backends.memory.allocator;
}

#endif
