/* Stands in for onednn.c in a build without oneDNN's headers. */
#include "train/layers/layer.h"

ferry_status train_onednn_method(const train_node *node, train_layer *layer) {
    (void)node, (void)layer;
    return FERRY_OK;
}
