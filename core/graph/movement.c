#include "graph/movement.h"

#include "graph/operator_table.h"

bool operator_keeps_order(ferry_operator_type type) {
    const operator_info *info = operator_find(type);
    return type == FERRY_OP_QUANTIZE || type == FERRY_OP_DEQUANTIZE || type == FERRY_OP_CAST ||
           (info && (info->traits & OPERATOR_RESHAPES));
}

bool operator_moves_input(ferry_operator_type type, int32_t position) {
    switch (type) {
    case FERRY_OP_CONCATENATION:
    case FERRY_OP_PACK:
        return true;
    case FERRY_OP_SPLIT:
    case FERRY_OP_EMBEDDING_LOOKUP:
        return position == 1;
    case FERRY_OP_TRANSPOSE:
    case FERRY_OP_SLICE:
    case FERRY_OP_STRIDED_SLICE:
    case FERRY_OP_SPLIT_V:
    case FERRY_OP_UNPACK:
    case FERRY_OP_GATHER:
    case FERRY_OP_GATHER_ND:
    case FERRY_OP_REVERSE_V2:
    case FERRY_OP_TILE:
    case FERRY_OP_BROADCAST_TO:
    case FERRY_OP_DEPTH_TO_SPACE:
    case FERRY_OP_SPACE_TO_DEPTH:
    case FERRY_OP_RESIZE_NEAREST_NEIGHBOR:
        return position == 0;
    default:
        return position == 0 && operator_keeps_order(type);
    }
}
