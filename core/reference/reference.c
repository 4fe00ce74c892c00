#include "reference/reference.h"

#include "base/memory.h"
#include "graph/kept.h"
#include "graph/operator_table.h"
#include "reference/kernels.h"

typedef struct kernel_row {
    reference_kernel *run;
    reference_scratch *scratch_bytes;
} kernel_row;

/* A row gives the type, its kernel, and if that needs scratch, the function that measures it. */
#define KERNEL(type, ...) KERNEL_ROW(FERRY_OP_##type, __VA_ARGS__, NULL, )
#define KERNEL_ROW(type, run, scratch_bytes, ...)                                                  \
    [(type)-FIRST_OPERATOR_TYPE] = {FERRY_KEEPS(type) ? (run) : NULL,                              \
                                    FERRY_KEEPS(type) ? (scratch_bytes) : NULL}

/* Elementwise operators and reshapes that are not listed are found by their traits. */
static const kernel_row kernels[] = {
    KERNEL(CONV_2D, reference_conv, product_scratch_bytes),
    KERNEL(DEPTHWISE_CONV_2D, reference_conv, product_scratch_bytes),
    KERNEL(TRANSPOSE_CONV, reference_transpose_conv, product_scratch_bytes),
    KERNEL(CONV_3D, reference_conv_3d, conv_3d_scratch_bytes),
    KERNEL(CONV_3D_TRANSPOSE, reference_conv_3d, conv_3d_scratch_bytes),
    KERNEL(FULLY_CONNECTED, reference_fully_connected, product_scratch_bytes),
    KERNEL(BATCH_MATMUL, reference_batch_matmul, product_scratch_bytes),
    KERNEL(AVERAGE_POOL_2D, reference_pool),
    KERNEL(MAX_POOL_2D, reference_pool),
    KERNEL(L2_POOL_2D, reference_pool),
    KERNEL(RESIZE_BILINEAR, reference_resize_bilinear),
    KERNEL(RESIZE_NEAREST_NEIGHBOR, reference_resize_nearest),

    KERNEL(CAST, reference_cast),
    KERNEL(QUANTIZE, reference_convert),
    KERNEL(DEQUANTIZE, reference_convert),
    KERNEL(BITCAST, reference_copy),
    KERNEL(BUCKETIZE, reference_bucketize),
    KERNEL(FAKE_QUANT, reference_fake_quant),
    KERNEL(RIGHT_SHIFT, reference_right_shift),
    KERNEL(ADD_N, reference_add_n),
    KERNEL(SELECT, reference_select),
    KERNEL(SELECT_V2, reference_select),

    KERNEL(MEAN, reference_reduce),
    KERNEL(SUM, reference_reduce),
    KERNEL(REDUCE_PROD, reference_reduce),
    KERNEL(REDUCE_MAX, reference_reduce),
    KERNEL(REDUCE_MIN, reference_reduce),
    KERNEL(REDUCE_ALL, reference_reduce),
    KERNEL(REDUCE_ANY, reference_reduce),
    KERNEL(ARG_MAX, reference_arg_extreme),
    KERNEL(ARG_MIN, reference_arg_extreme),
    KERNEL(TOPK_V2, reference_top_k, top_k_scratch_bytes),
    KERNEL(CUMSUM, reference_cumsum),

    KERNEL(SOFTMAX, reference_softmax),
    KERNEL(LOG_SOFTMAX, reference_softmax),
    KERNEL(L2_NORMALIZATION, reference_l2_norm),
    KERNEL(LOCAL_RESPONSE_NORMALIZATION, reference_local_response_norm),
    KERNEL(INSTANCE_NORM, reference_instance_norm),
    KERNEL(RMS_NORM, reference_rms_norm),
    KERNEL(ROPE, reference_rope),
    KERNEL(LAYER_NORM, reference_group_norm),
    KERNEL(GROUP_NORM, reference_group_norm),
    KERNEL(SWISH, reference_swish),
    KERNEL(GLU, reference_glu),
    KERNEL(DOT_PRODUCT_ATTENTION, reference_attention, attention_scratch_bytes),

    KERNEL(RFFT2D, reference_rfft, rfft_scratch_bytes),
    KERNEL(REAL, reference_complex_part),
    KERNEL(IMAG, reference_complex_part),
    KERNEL(COMPLEX_ABS, reference_complex_part),

    KERNEL(SHAPE, reference_shape),
    KERNEL(RANK, reference_rank),
    KERNEL(FILL, reference_fill),
    KERNEL(RANGE, reference_range),
    KERNEL(BROADCAST_ARGS, reference_broadcast_args),
    KERNEL(ONE_HOT, reference_one_hot),
    KERNEL(WHERE, reference_where),

    KERNEL(BROADCAST_TO, reference_rearrange),
    KERNEL(TRANSPOSE, reference_rearrange),
    KERNEL(REVERSE_V2, reference_rearrange),
    KERNEL(TILE, reference_rearrange),
    KERNEL(MIRROR_PAD, reference_rearrange),
    KERNEL(SPACE_TO_DEPTH, reference_rearrange),
    KERNEL(DEPTH_TO_SPACE, reference_rearrange),
    KERNEL(BATCH_TO_SPACE_ND, reference_rearrange),
    KERNEL(REVERSE_SEQUENCE, reference_reverse_sequence),
    KERNEL(MATRIX_DIAG, reference_diagonal),
    KERNEL(MATRIX_SET_DIAG, reference_diagonal),
    KERNEL(DILATE, reference_dilate),
    KERNEL(SPACE_TO_BATCH_ND, reference_pad),
    KERNEL(PAD, reference_pad),
    KERNEL(PADV2, reference_pad),
    KERNEL(SLICE, reference_slice),
    KERNEL(STRIDED_SLICE, reference_slice),
    KERNEL(DYNAMIC_UPDATE_SLICE, reference_update_slice),
    KERNEL(CONCATENATION, reference_join),
    KERNEL(PACK, reference_join),
    KERNEL(UNPACK, reference_split),
    KERNEL(SPLIT, reference_split),
    KERNEL(SPLIT_V, reference_split),

    KERNEL(GATHER, reference_gather),
    KERNEL(GATHER_ND, reference_gather_nd),
    KERNEL(SCATTER_ND, reference_scatter_nd, scatter_scratch_bytes),
    KERNEL(STABLEHLO_GATHER, reference_window_gather),
    KERNEL(STABLEHLO_SCATTER, reference_window_scatter),
    KERNEL(SEGMENT_SUM, reference_segments),
    KERNEL(UNSORTED_SEGMENT_SUM, reference_segments),
    KERNEL(UNSORTED_SEGMENT_PROD, reference_segments),
    KERNEL(UNSORTED_SEGMENT_MAX, reference_segments),
    KERNEL(UNSORTED_SEGMENT_MIN, reference_segments),
    KERNEL(NON_MAX_SUPPRESSION_V4, reference_suppression, suppression_scratch_bytes),
    KERNEL(NON_MAX_SUPPRESSION_V5, reference_suppression, suppression_scratch_bytes),
    KERNEL(SPARSE_TO_DENSE, reference_sparse_to_dense),
    KERNEL(EMBEDDING_LOOKUP, reference_embedding_lookup),
    KERNEL(HASHTABLE_LOOKUP, reference_hashtable_lookup),

    KERNEL(STABLEHLO_PAD, reference_spaced_pad),
    KERNEL(REDUCE_WINDOW, reference_reduce_window),
    KERNEL(STABLEHLO_REDUCE_WINDOW, reference_reduce_window),

    KERNEL(UNIQUE, reference_unique, unique_scratch_bytes),
    KERNEL(SKIP_GRAM, reference_skip_gram, skip_gram_scratch_bytes),
    KERNEL(LSH_PROJECTION, reference_lsh_projection, lsh_scratch_bytes),
    KERNEL(EMBEDDING_LOOKUP_SPARSE, reference_sparse_lookup, sparse_lookup_scratch_bytes),
    KERNEL(HASHTABLE_IMPORT, reference_table_import),
    KERNEL(HASHTABLE_FIND, reference_table_find),
    KERNEL(HASHTABLE_SIZE, reference_table_size),

    KERNEL(RANDOM_UNIFORM, reference_random),
    KERNEL(RANDOM_STANDARD_NORMAL, reference_random),
    KERNEL(MULTINOMIAL, reference_multinomial, multinomial_scratch_bytes),
    KERNEL(STABLEHLO_RNG_BIT_GENERATOR, reference_random_bits),

    KERNEL(BIDIRECTIONAL_SEQUENCE_LSTM, reference_bidirectional, recurrent_scratch_bytes),
    KERNEL(BIDIRECTIONAL_SEQUENCE_RNN, reference_bidirectional, recurrent_scratch_bytes),
    KERNEL(LSTM, reference_lstm, recurrent_scratch_bytes),
    KERNEL(UNIDIRECTIONAL_SEQUENCE_LSTM, reference_lstm, recurrent_scratch_bytes),
    KERNEL(RNN, reference_rnn, recurrent_scratch_bytes),
    KERNEL(UNIDIRECTIONAL_SEQUENCE_RNN, reference_rnn, recurrent_scratch_bytes),
    KERNEL(SVDF, reference_svdf, recurrent_scratch_bytes),
    KERNEL(GRU, reference_gru, recurrent_scratch_bytes),
};

static kernel_row find_kernel(ferry_operator_type type) {
    const operator_info *info = operator_find(type);
    size_t row = (size_t)((int64_t)type - FIRST_OPERATOR_TYPE);
    if (row < COUNT_OF(kernels) && kernels[row].run)
        return kernels[row];
    if (info && (info->traits & OPERATOR_RESHAPES))
        return (kernel_row){reference_copy};
    if (!info || !(info->traits & OPERATOR_ELEMENTWISE))
        return (kernel_row){0};
    if (info->min_inputs == 1)
        return (kernel_row){reference_unary};
    return (kernel_row){info->result == RESULT_BOOL ? reference_compare : reference_binary};
}

size_t reference_scratch_bytes(const ferry_operands *operands) {
    kernel_row kernel = find_kernel(operands->op->type);
    return kernel.scratch_bytes ? kernel.scratch_bytes(operands) : 0;
}

static bool has_results(const ferry_operands *operands) {
    for (int32_t i = 0; i < operands->op->output_count; i++)
        if (ferry_tensor_elements(operands->outputs[i]) > 0)
            return true;
    return false;
}

ferry_status reference_run(const ferry_operands *operands, ferry_error *error) {
    if (operator_is(operands->op->type, OPERATOR_STATEFUL | OPERATOR_ENDS_STAGE))
        return FAIL(error, FERRY_UNSUPPORTED, "only a session can run it");
    return reference_run_with(operands, NULL, error);
}

ferry_status reference_run_with(const ferry_operands *operands, void *state, ferry_error *error) {
    const ferry_operator *op = operands->op;
    kernel_row kernel = find_kernel(op->type);
    if (!kernel.run && FERRY_IS_CUT_DOWN)
        return FAIL(error, FERRY_UNSUPPORTED, "%s has no kernel. " CUT_DOWN_ADVICE,
                    ferry_operator_name(op->type));
    if (!kernel.run)
        return FAIL(error, FERRY_UNSUPPORTED, "it has no reference kernel");
    if (!has_results(operands) && !(state && op->output_count == 0))
        return FERRY_OK;
    return kernel.run(
        &(kernel_call){.operands = operands,
                       .type = op->type,
                       .params = &op->params,
                       .geometry = &op->geometry,
                       .x = operand_input(operands, operator_find(op->type)->data_input),
                       .y = op->output_count ? operand_output(operands, 0) : (operand){0},
                       .error = error,
                       .cancel = operands->cancel,
                       .state = state});
}
