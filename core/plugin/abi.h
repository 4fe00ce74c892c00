/* What a plugin that was built for an earlier minor version of the ABI can know. */
#ifndef FERRY_PLUGIN_ABI_H
#define FERRY_PLUGIN_ABI_H

#include "ferry/backend.h"

/* Why such a plugin must not be offered the node, as a static phrase; or NULL. */
const char *abi_objection(int32_t abi_minor, const ferry_node *node,
                          const ferry_tensor *const *tensors);

#endif
