/* The shape rules, and the checks that they share. */
#ifndef FERRY_GRAPH_SHAPES_RULES_H
#define FERRY_GRAPH_SHAPES_RULES_H

#include "base/error.h"
#include "ferry/graph.h"
#include "graph/elements.h"

/* One operator under a rule. Its arity, the kind of its main input, the type of its first output
 * and its inputs' scales have been checked already. */
typedef struct inference {
    const ferry_operands *operands;
    const ferry_operator *op;
    const ferry_params *params;
    const ferry_tensor *data; /* the main input */
    ferry_geometry *geometry;
    ferry_error *error;
    /* The outputs' shape, at first the main input's. It is wide, so that a rule may multiply two
     * dimensions; the limits are checked afterwards. */
    int32_t rank;
    int64_t dims[FERRY_MAX_RANK];
    bool outputs_shaped;      /* the rule gave each output a shape of its own instead */
    uint32_t per_axis_inputs; /* bit i: input i may have a scale for each channel */
} inference;

#define REFUSE_UNLESS(in, condition, status, ...)                                                  \
    do {                                                                                           \
        if (!(condition))                                                                          \
            return FAIL((in)->error, status, __VA_ARGS__);                                         \
    } while (0)
#define REQUIRE(in, condition, ...) REFUSE_UNLESS(in, condition, FERRY_BAD_MODEL, __VA_ARGS__)

/* NULL for an absent one. */
static inline const ferry_tensor *rule_input(const inference *in, int32_t position) {
    return position < in->op->input_count ? in->operands->inputs[position] : NULL;
}

/* In these, `role` names the tensor in the message: "the filter". */
ferry_status require_rank(inference *in, const ferry_tensor *tensor, const char *role, int32_t low,
                          int32_t high);
ferry_status require_type(inference *in, const ferry_tensor *tensor, const char *role,
                          ferry_type type);
ferry_status require_shape(inference *in, const ferry_tensor *tensor, const char *role,
                           ferry_shape shape);
ferry_status require_count(inference *in, const ferry_tensor *tensor, const char *role,
                           size_t count);
ferry_status require_indices(inference *in, const ferry_tensor *tensor, const char *role);
/* Of the main input's type, and quantised if it is. */
ferry_status require_like_data(inference *in, const ferry_tensor *tensor, const char *role);
/* Float16 or quantised in any way, for an operator that computes in float32. */
ferry_status require_stored_weights(inference *in, int32_t position, const char *role);
/* Of a type that the main input can be multiplied with, with its channels along `axis`. */
ferry_status require_weights(inference *in, int32_t position, const char *role, int32_t axis);

/* Reads exactly `count` int32 or int64 values from an input, saturated to int32's range. */
ferry_status read_integers(inference *in, int32_t position, const char *role, size_t count,
                           int64_t *values);
/* Takes the output's shape from an input's values. */
ferry_status read_output_shape(inference *in, int32_t position);

/* Sets the geometry's axis, counting a negative one from the end. */
ferry_status resolve_axis(inference *in, int64_t axis, int32_t rank);
ferry_status read_axis(inference *in, int32_t position, int32_t rank);
/* Sets the geometry's axes from a list that may be empty or repeat itself. */
ferry_status read_axes(inference *in, int32_t position);

void output_shape(inference *in, const ferry_shape *shape);
ferry_status output_insert(inference *in, int32_t axis, int64_t length);
ferry_status output_append(inference *in, const ferry_shape *shape, int32_t first, int32_t end);
void output_remove(inference *in, uint32_t axes);
/* Sets the output's shape to that of `a` and `b` broadcast together. */
ferry_status output_broadcast(inference *in, const ferry_shape *a, const ferry_shape *b);
/* The output's shape so far, if it is within the limits. */
ferry_status output_narrow(inference *in, ferry_shape *shape);

typedef ferry_status rule(inference *in);

/* elementwise.c */
rule infer_unary, infer_binary, infer_add_n, infer_select, infer_select_v2, infer_quantize,
    infer_dequantize, infer_swish, infer_glu, infer_bitcast, infer_bucketize, infer_fake_quant;
/* linear.c */
rule infer_conv, infer_conv_3d, infer_depthwise_conv, infer_transpose_conv, infer_pool,
    infer_fully_connected, infer_batch_matmul, infer_attention;
/* reduce.c */
rule infer_reduce, infer_arg_extreme, infer_top_k, infer_cumsum, infer_softmax,
    infer_along_last_axis, infer_local_response_norm, infer_instance_norm, infer_rms_norm,
    infer_group_norm, infer_rope;
/* spectrum.c */
rule infer_complex_part, infer_rfft;
/* reshape.c */
rule infer_reshape, infer_squeeze, infer_expand_dims, infer_shape, infer_rank, infer_fill,
    infer_range, infer_broadcast_to, infer_broadcast_args;
/* rearrange.c */
rule infer_transpose, infer_reverse, infer_tile, infer_pad, infer_resize, infer_space_to_depth,
    infer_depth_to_space, infer_space_to_batch, infer_batch_to_space, infer_reverse_sequence,
    infer_matrix_diag, infer_matrix_set_diag, infer_dilate;
/* slice.c */
rule infer_concatenation, infer_pack, infer_unpack, infer_split, infer_split_v, infer_slice,
    infer_strided_slice, infer_update_slice;
/* gather.c */
rule infer_gather, infer_gather_nd, infer_scatter_nd, infer_sparse_to_dense, infer_one_hot,
    infer_where, infer_embedding_lookup, infer_hashtable_lookup, infer_segment_sum,
    infer_unsorted_segments, infer_suppression;
/* windows.c */
rule infer_window_gather, infer_window_scatter;
/* recurrent.c */
rule infer_lstm, infer_rnn, infer_svdf, infer_gru, infer_bidirectional;
/* spaced.c */
rule infer_spaced_pad, infer_reduce_window;
/* random.c */
rule infer_random, infer_multinomial, infer_random_bits;
/* text.c */
rule infer_table_import, infer_table_find, infer_table_size, infer_unique, infer_skip_gram,
    infer_lsh_projection, infer_sparse_lookup;

/* These add rare mixes of types to the rules of the same names. */
ferry_status infer_any_quantize(inference *in);
ferry_status infer_any_pool(inference *in);
ferry_status infer_any_resize(inference *in);
ferry_status infer_any_fully_connected(inference *in);
ferry_status infer_any_batch_matmul(inference *in);

#endif
