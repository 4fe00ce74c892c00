/* Each operator is described once, by a row of the table behind this header. */
#ifndef FERRY_GRAPH_OPERATOR_TABLE_H
#define FERRY_GRAPH_OPERATOR_TABLE_H

#include "ferry/graph.h"

typedef enum operator_trait {
    OPERATOR_RESHAPES = 1,    /* its output is the bytes of input 0 under another shape */
    OPERATOR_ELEMENTWISE = 2, /* unary, or with broadcasting */
    OPERATOR_SHAPE_ONLY = 4,  /* it reads the shape of its input and not the values */
    OPERATOR_CONTROL = 8,     /* IF, WHILE and CASE, which have no shape rule */
    OPERATOR_RESOURCE = 16, /* CALL_ONCE and those of resource variables, which have none either */
    OPERATOR_RANDOM = 32,   /* it goes on through a stream of numbers from run to run */
    OPERATOR_TABLE = 64,    /* its input 0 is the handle of a table */
    OPERATOR_STATEFUL = OPERATOR_RANDOM | OPERATOR_TABLE, /* never folded, and only builtin's */
    OPERATOR_ENDS_STAGE = 128,                            /* even if its inputs are constant */
} operator_trait;

/* The element type of an operator's first output. */
typedef enum operator_result {
    RESULT_SAME, /* as the main input's */
    RESULT_BOOL,
    RESULT_FLOAT,
    RESULT_INDEX,    /* int32 or int64 */
    RESULT_DECLARED, /* the shape rule checks it */
} operator_result;

struct inference;

typedef struct operator_info {
    const char *name;
    const char *onert_family; /* the <Op> of onert's OP_BACKEND_<Op>; or NULL */
    uint32_t traits;
    uint32_t value_inputs; /* bit i: the shape rule reads the values of input i */
    int32_t data_input;    /* the main input: 0, but 1 for SPLIT, 2 for TRANSPOSE_CONV and so on */
    int32_t min_inputs, max_inputs, min_outputs, max_outputs;
    uint64_t optional_inputs; /* bit i: input i may be FERRY_NO_TENSOR */
    uint32_t kinds;           /* the element_kinds that the main input may have */
    operator_result result;
    bool lacks_derivative; /* it maps reals to reals, but Ferry's own backends cannot train it */
    ferry_status (*shape_rule)(struct inference *in);
} operator_info;

#define FIRST_OPERATOR_TYPE FERRY_OP_SWISH

/* Whether only the rewrite pass and the builder make it, so that no file can hold it. */
static inline bool operator_is_fused(ferry_operator_type type) {
    return type >= FERRY_OP_SWISH && type <= FERRY_OP_DOT_PRODUCT_ATTENTION;
}

/* Whether its output is input 0 with a part changed, so that it can take over that one's memory. */
static inline bool operator_updates_input(ferry_operator_type type) {
    return type == FERRY_OP_DYNAMIC_UPDATE_SLICE || type == FERRY_OP_STABLEHLO_SCATTER;
}

/* Whether it stands for subgraphs[0], which a session writes out in its place. */
static inline bool operator_is_call(ferry_operator_type type) {
    return type == FERRY_OP_STABLEHLO_COMPOSITE || type == FERRY_OP_CALL;
}

/* Whether its subgraph is never run, and only says how two values are combined. */
static inline bool operator_has_combiner(ferry_operator_type type) {
    return type == FERRY_OP_STABLEHLO_SCATTER || type == FERRY_OP_STABLEHLO_REDUCE_WINDOW;
}

/* How many subgraphs an operator runs. */
static inline int32_t operator_body_count(const ferry_operator *op) {
    ferry_operator_type type = op->type;
    if (type == FERRY_OP_STABLEHLO_CASE)
        return (int32_t)(op->custom_option_bytes / sizeof(int32_t));
    return type == FERRY_OP_IF || type == FERRY_OP_WHILE
               ? 2
               : operator_is_call(type) || type == FERRY_OP_CALL_ONCE;
}

static inline int32_t operator_body(const ferry_operator *op, int32_t position) {
    return op->type == FERRY_OP_STABLEHLO_CASE
               ? ((const int32_t *)(const void *)op->custom_options)[position]
               : op->params.subgraphs[position];
}

/* NULL for a type that Ferry cannot run. CUSTOM and the composite have no shape rule. */
const operator_info *operator_find(ferry_operator_type type);
/* Operators that take every kind only move their elements, and leave the scales alone. */
bool operator_only_moves(const operator_info *info);
/* Whether it has any of `traits`; false for a type that Ferry cannot run. */
bool operator_is(ferry_operator_type type, uint32_t traits);
/* Whether it has a mix of types that only the reference kernels know. `tensors` are by id. */
bool operator_has_rare_types(const ferry_operator *op, const ferry_tensor *const *tensors);
/* Whether a session gives it float32 in place of that float16 or bfloat16 input, or output. */
bool operator_widens_half(const ferry_operator *op, const ferry_tensor *const *tensors,
                          bool is_output);
/* By the schema's name in any letter case, whether or not Ferry can run it. */
bool operator_from_name(const char *name, ferry_operator_type *type);

/* Checks an operator's arity, parameters, and its tensors' types, shapes and quantisation, so that
 * no kernel can be led out of bounds by them. Then sets each output's shape, within the limits, and
 * fills `geometry`. The outputs arrive with their declared types. `input_data` is there for every
 * input in `value_inputs`. The message gives the cause alone. Not for CUSTOM, IF or WHILE. */
ferry_status operator_infer(const ferry_operands *operands, ferry_geometry *geometry,
                            ferry_error *error);

/* The part of that which needs no shapes: whether it takes the type of its main input. */
ferry_status operator_check_main_input(const operator_info *info, const ferry_tensor *data,
                                       ferry_error *error);

/* For the builder, before operator_infer(): how many outputs an operator has, and their types. */
int32_t operator_output_count(const ferry_operator *op, const ferry_tensor *const *inputs);
ferry_type operator_output_type(const ferry_operator *op, const ferry_tensor *const *inputs,
                                int32_t position);

/* Puts `operator 12 (CONV_2D "stem/conv"): ` in front of the message. */
void error_name_operator(ferry_error *error, const ferry_operator *op,
                         const ferry_tensor *const *tensors);

/* Fails unless the rank, the dimensions and the element count are within the limits. */
ferry_status shape_check(const ferry_shape *shape, ferry_error *error);
/* The same, and that its bytes are within FERRY_MAX_ARENA_BYTES. */
ferry_status tensor_check_size(const ferry_tensor *tensor, ferry_error *error);

#endif
