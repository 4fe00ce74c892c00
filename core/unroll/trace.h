/* A trace runs a graph without its data. It works out shapes, counters and conditions, and records
 * the steps that are left. Like a builder, it remembers its first failure and ignores the calls
 * that follow; they return a term without elements. */
#ifndef FERRY_UNROLL_TRACE_H
#define FERRY_UNROLL_TRACE_H

#include "base/error.h"
#include "unroll/unroll.h"

/* For one operator of the main graph. */
enum { MOST_TRACED_OPERATORS = 400000 };

/* One tensor at one time. */
typedef struct term {
    ferry_tensor tensor; /* with `data` if it is known and does not train */
    int32_t serial;      /* in the order of making */
    int32_t outer;       /* the tensor of the main graph that it is; or FERRY_NO_TENSOR */
    int32_t id;          /* where the steps are written out */
    bool varies;         /* with the model's inputs */
    bool is_stored;      /* its `data` is the model's */
    bool is_live;
    const ferry_operator *maker;   /* the file's operator that made it; or NULL */
    struct term *operands[3];      /* the first of that one's inputs */
    struct term *guard;            /* that it was made under */
    struct term *gated, *gated_by; /* its latest gate */
    struct term *reshaped, *flat;  /* what it is a RESHAPE of; it as [1, rows, the rest] */
    /* A term that has no step until something reads it: `count` rows of `whole` from `first`, or
     * with `part`, all of `whole` with that in their place. */
    struct term *whole, *part, *made;
    int32_t first, count;
} term;

typedef struct step {
    const ferry_operator *op; /* its lists of tensors mean nothing */
    term **inputs;            /* NULL for an absent one */
    term *outputs;
} step;

/* What a step of a loop does to one row, done to all the rows at once. */
typedef struct lifted {
    int32_t loop;
    term *whole, *others[2], *result;
} lifted;

typedef struct trace {
    const ferry_model *model;
    const unrolling *what; /* NULL while it only tries */
    bool lifts;
    pool memory;
    ferry_error error;
    LIST(step) steps;
    struct body **bodies; /* by subgraph */
    int32_t round;        /* terms of a body last for one operator of the main graph */
    int32_t serial, operator_count;
    bool met_bound; /* a known truth was joined to an unknown one, as a loop's bound is */
    int32_t loop;   /* the serial at which the innermost loop began; or 0 */
    term *guard;    /* a scalar, false for a sample that does not take this way; or NULL */
    term nothing;
} trace;

static inline bool trace_ok(const trace *t) {
    return t->error.status == FERRY_OK;
}

/* ---- trace.c ---- */

term *trace_refuse(trace *t, const char *why);
/* Zeroed; on failure it stops the trace. */
void *trace_allocate(trace *t, size_t count, size_t element_bytes);
#define TRACE_NEW(t, type, count) ((type *)trace_allocate(t, (size_t)(count), sizeof(type)))

term *new_term(trace *t, const ferry_tensor *like);
term *stored_term(trace *t, const ferry_tensor *of_model);
term *trace_integers(trace *t, const int32_t *values, int32_t count);
term *trace_scalar(trace *t, ferry_type type, int32_t value);
term *trace_real_scalar(trace *t, float value);
/* Gives a plain operator's outputs their shapes, and their values if those are known. They arrive
 * with their types. */
bool infer_step(trace *t, step at, ferry_geometry *geometry);
void record_step(trace *t, step at);
/* Both, for an operator that the file does not have. Returns the first of its outputs. */
term *trace_apply(trace *t, ferry_operator_type type, term *const *inputs, int32_t count,
                  const ferry_params *params);
#define TERMS(...)                                                                                 \
    (term *const[]){__VA_ARGS__}, (int32_t)(sizeof((term *[]){__VA_ARGS__}) / sizeof(term *))
#define APPLY(t, type, ...) trace_apply(t, FERRY_OP_##type, TERMS(__VA_ARGS__), NULL)

term *trace_reshape(trace *t, term *x, ferry_shape shape);
term *trace_slice(trace *t, term *x, int32_t axis, int32_t first, int32_t count);
term *trace_join(trace *t, term *const *parts, int32_t count, int32_t axis);

/* ---- rows.c ---- */

/* The term itself, or one with the same value that a step makes. */
term *made_term(trace *t, term *x);
/* The result of an inferred step that only reads or replaces rows, or can be lifted; or NULL. */
term *as_rows(trace *t, step at, const ferry_geometry *geometry, lifted *cache);
/* `next` where the condition holds, and elsewhere `kept`. Where it holds, `kept` is `before`. */
term *select_state(trace *t, term *condition, term *next, const term *before, term *kept);

/* ---- control.c ---- */

/* Any operator of `graph`. `inputs` and `outputs` are by position, and `cache` may be NULL. */
void trace_operator(trace *t, const ferry_graph *graph, const ferry_operator *op, term **inputs,
                    term **outputs, lifted *cache);

/* ---- guards.c ---- */

/* Records a step so that it harms no sample for which the guard is false. */
void record_guarded(trace *t, step at, term **outputs);

/* ---- blocks.c ---- */

/* An inferred step that moves blocks, as operators that a batch can follow; or NULL. */
term *trace_blocks(trace *t, step at, const ferry_geometry *geometry);

/* ---- cells.c ---- */

/* An inferred step of a recurrent operator, as its equations. */
void trace_cell(trace *t, step at, const ferry_geometry *geometry, term **outputs);

#endif
