#include "cpu/layers/elementwise.h"
#include "cpu/layers/layers.h"

#define RULE(type, lower)                                                                          \
    { FERRY_OP_##type, NULL, cpu_lower_##lower }

#define INTEGER_RULE(type, formula) RULE(type, integers),

/* These are tried after cpu_lower_expression(), which takes the operators listed in roles.c. */
const cpu_rule cpu_layer_rules[] = {
    RULE(CONCATENATION, join),
    RULE(PACK, join),
    RULE(SPLIT, split),
    RULE(SPLIT_V, split),
    RULE(UNPACK, split),
    RULE(PAD, pad),
    RULE(PADV2, pad),
    RULE(MIRROR_PAD, mirror_pad),
    RULE(SPACE_TO_BATCH_ND, batch_blocks),
    RULE(BATCH_TO_SPACE_ND, batch_blocks),
    RULE(FILL, fill),
    RULE(GATHER, gather),
    RULE(EMBEDDING_LOOKUP, gather),
    RULE(ARG_MAX, lines),
    RULE(ARG_MIN, lines),
    RULE(TOPK_V2, lines),
    RULE(CUMSUM, lines),
    RULE(DOT_PRODUCT_ATTENTION, attention),
    RULE(LAYER_NORM, group_norm),
    RULE(GROUP_NORM, group_norm),
    RULE(INSTANCE_NORM, group_norm),
    RULE(LOCAL_RESPONSE_NORMALIZATION, norm),
    RULE(ROPE, norm),
    RULE(AVERAGE_POOL_2D, pool),
    RULE(MAX_POOL_2D, pool),
    RULE(MEAN, reduce),
    RULE(SUM, reduce),
    RULE(REDUCE_PROD, reduce),
    RULE(REDUCE_MAX, reduce),
    RULE(REDUCE_MIN, reduce),
    RULE(REDUCE_ANY, reduce),
    RULE(REDUCE_ALL, reduce),
    RULE(RESIZE_BILINEAR, resize),
    RULE(RESIZE_NEAREST_NEIGHBOR, resize),
    RULE(LSTM, recurrent),
    RULE(UNIDIRECTIONAL_SEQUENCE_LSTM, recurrent),
    RULE(RNN, recurrent),
    RULE(UNIDIRECTIONAL_SEQUENCE_RNN, recurrent),
    CPU_INTEGER_OPERATORS(INTEGER_RULE){0},
};
