/* How a random instance of each operator is built. */
#ifndef FERRY_CLI_CONFORM_RECIPES_H
#define FERRY_CLI_CONFORM_RECIPES_H

#include "conform/maker.h"

/* Applies m->op to `x`, and returns the first output; or FERRY_NO_TENSOR if the dice fell badly. */
typedef int32_t recipe_function(maker *m, int32_t x);

typedef struct recipe {
    ferry_operator_type type;
    unsigned flavours;          /* by bit */
    int32_t min_rank, max_rank; /* of `x` */
    unsigned traits;
    recipe_function *build;
} recipe;

extern const recipe recipes[];
extern const size_t recipe_count;

/* recipes_compute.c */
recipe_function make_unary, make_cast, make_quantize, make_dequantize, make_binary, make_add_n,
    make_select, make_reduction, make_along_axis, make_top_k, make_norm, make_rope,
    make_same_shapes, make_bitcast, make_bucketize, make_fake_quant, make_rfft, make_complex_part;
/* recipes_layers.c */
recipe_function make_conv, make_conv_3d, make_transpose_conv, make_fully_connected,
    make_batch_matmul, make_pool, make_resize, make_lstm, make_rnn, make_svdf, make_gru,
    make_bidirectional;
/* recipes_fused.c */
recipe_function make_swish, make_glu, make_layer_norm, make_group_norm, make_attention;
/* recipes_move.c */
recipe_function make_reshape, make_squeeze, make_broadcast, make_transpose, make_tile, make_pad,
    make_block_move, make_batch_move, make_join, make_split, make_slice, make_strided_slice,
    make_update_slice, make_diagonal, make_dilate, make_reverse_sequence;
/* recipes_index.c */
recipe_function make_gather, make_gather_nd, make_scatter, make_one_hot, make_lookup, make_fill,
    make_range, make_broadcast_args, make_windows, make_segments, make_suppression, make_spaced,
    make_lsh_projection, make_sparse_lookup, make_unique;
/* recipes_state.c */
recipe_function make_call, make_variable, make_table, make_random, make_random_bits;

#endif
