/* The reference kernels, by file. */
#ifndef FERRY_REFERENCE_KERNELS_H
#define FERRY_REFERENCE_KERNELS_H

#include "base/error.h"
#include "reference/operand.h"

typedef struct kernel_call {
    const ferry_operands *operands;
    ferry_operator_type type;
    const ferry_params *params;
    const ferry_geometry *geometry;
    operand x; /* the main input */
    operand y; /* the first output; not every output is empty */
    ferry_error *error;
    const ferry_cancel_flag *cancel;
    void *state; /* a random_stream or a hash_table, for an operator that has one */
} kernel_call;

/* Part of the condition of every loop that a small file can make long. Once false it stays so. */
static inline bool goes_on(const kernel_call *call) {
    return !ferry_cancel_flag_is_set(call->cancel);
}

static inline operand call_input(const kernel_call *call, int32_t position) {
    return operand_input(call->operands, position);
}

/* Unlike fmax() and fmin(), these keep a NaN. */
static inline double maximum(double a, double b) {
    return a > b || isnan(a) ? a : b;
}

static inline double minimum(double a, double b) {
    return a < b || isnan(a) ? a : b;
}

typedef ferry_status reference_kernel(const kernel_call *call);
typedef size_t reference_scratch(const ferry_operands *operands);

/* unary.c */
reference_kernel reference_unary, reference_cast, reference_convert, reference_swish, reference_glu;
/* binary.c */
reference_kernel reference_binary, reference_compare, reference_add_n, reference_select,
    reference_right_shift;
/* convolution.c */
reference_kernel reference_conv, reference_transpose_conv;
/* matrix.c */
reference_kernel reference_fully_connected, reference_batch_matmul;
/* product.c */
reference_scratch product_scratch_bytes;
/* sample.c */
reference_kernel reference_pool, reference_resize_bilinear, reference_resize_nearest;
/* reduce.c */
reference_kernel reference_reduce, reference_arg_extreme, reference_top_k, reference_cumsum;
reference_scratch top_k_scratch_bytes;
/* normalize.c */
reference_kernel reference_softmax, reference_l2_norm, reference_local_response_norm,
    reference_instance_norm, reference_group_norm, reference_rms_norm, reference_rope;
/* fourier.c */
reference_kernel reference_rfft, reference_complex_part;
reference_scratch rfft_scratch_bytes;
/* attention.c */
reference_kernel reference_attention;
reference_scratch attention_scratch_bytes;
/* table16.c */
bool follows_int16_table(const kernel_call *call);
reference_kernel reference_sigmoid16, reference_softmax16;
/* generate.c */
reference_kernel reference_shape, reference_rank, reference_fill, reference_range,
    reference_broadcast_args, reference_one_hot, reference_where;
/* rearrange.c */
reference_kernel reference_copy, reference_rearrange, reference_pad, reference_slice,
    reference_update_slice, reference_join, reference_split;
/* gather.c */
reference_kernel reference_gather, reference_gather_nd, reference_scatter_nd,
    reference_sparse_to_dense, reference_embedding_lookup, reference_hashtable_lookup;
reference_scratch scatter_scratch_bytes;
/* scatter.c */
reference_kernel reference_window_gather, reference_window_scatter, reference_segments;
double combine_reals(ferry_combiner how, double a, double b);
int64_t combine_integers(ferry_combiner how, ferry_type type, int64_t a, int64_t b);
/* spaced.c */
reference_kernel reference_spaced_pad, reference_reduce_window;
/* random.c */
reference_kernel reference_random, reference_multinomial, reference_random_bits;
reference_scratch multinomial_scratch_bytes;
/* hash_table.c */
reference_kernel reference_table_import, reference_table_find, reference_table_size;
/* text.c */
reference_kernel reference_unique, reference_skip_gram, reference_lsh_projection,
    reference_sparse_lookup;
reference_scratch unique_scratch_bytes, skip_gram_scratch_bytes, lsh_scratch_bytes,
    sparse_lookup_scratch_bytes;
/* patterns.c */
reference_kernel reference_reverse_sequence, reference_diagonal, reference_dilate;
/* steps.c */
reference_kernel reference_bucketize, reference_fake_quant;
/* suppression.c */
reference_kernel reference_suppression;
reference_scratch suppression_scratch_bytes;
/* convolution_3d.c */
reference_kernel reference_conv_3d;
reference_scratch conv_3d_scratch_bytes;
/* lstm.c and recurrent.c */
reference_kernel reference_lstm, reference_rnn, reference_svdf, reference_gru,
    reference_bidirectional;
reference_scratch recurrent_scratch_bytes;

#endif
