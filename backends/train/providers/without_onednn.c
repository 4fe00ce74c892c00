/* Stands in for onednn.c in a build without oneDNN's headers. */
#include "train/linear/layer.h"

ferry_status train_onednn_method(const train_node *node, train_linear *layer) {
    (void)node, (void)layer;
    return FERRY_OK;
}
