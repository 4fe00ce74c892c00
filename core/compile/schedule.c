/* Nodes run in rounds. A node is in the first round that follows its producers on other backends,
 * so the partitions of a round do not depend on each other and none forms a cycle. In each round
 * the devices that only enqueue go first, then those that block, and they work while the rest do.
 */
#include "compile/passes.h"

#include <stdlib.h>

static int32_t backend_order(const backend *self) {
    const backend_set *set = self->set;
    int32_t index = 0;
    while (set->loaded.items[index] != self)
        index++;
    return (self->tables.wait ? 0 : backend_blocks(self) ? 1 : 2) * set->loaded.count + index;
}

typedef struct ranked {
    node *node;
    int32_t keys[3];
} ranked;

static int compare(const void *left, const void *right) {
    const int32_t *a = ((const ranked *)left)->keys;
    const int32_t *b = ((const ranked *)right)->keys;
    int key = a[0] != b[0] ? 0 : a[1] != b[1] ? 1 : 2;
    return (a[key] > b[key]) - (a[key] < b[key]);
}

ferry_status schedule_nodes(compilation *self) {
    const plan *made = self->plan;
    if (!self->is_split)
        return FERRY_OK;
    int32_t *writers = tensor_table(self);
    ranked *order = POOL_NEW(&self->scratch, ranked, made->nodes.count);
    if (!writers || !order)
        return FAIL_NO_MEMORY(self->error);
    bool sorted = true;
    for (int32_t index = 0, latest = 0, floor = 0; index < made->nodes.count; index++) {
        node *at = made->nodes.items[index];
        /* Chunks that shared a round would share its permute layer, and be held together. */
        at->round = floor = at->begins_chunk ? latest + 1 : floor;
        for (int32_t i = 0; i < at->abi.read_count; i++) {
            int32_t writer = writers[at->abi.reads[i]];
            const node *before = writer < 0 ? NULL : made->nodes.items[writer];
            int32_t earliest = before ? before->round + (before->backend != at->backend) : 0;
            at->round = earliest > at->round ? earliest : at->round;
        }
        for (int32_t i = 0; i < at->abi.write_count; i++)
            writers[at->abi.writes[i]] = index;
        latest = at->round > latest ? at->round : latest;
        order[index] = (ranked){at, {at->round, backend_order(at->backend), index}};
        sorted &= index == 0 || compare(&order[index - 1], &order[index]) < 0;
    }
    if (!sorted)
        qsort(order, (size_t)made->nodes.count, sizeof *order, compare);
    for (int32_t index = 0; index < made->nodes.count; index++)
        made->nodes.items[index] = order[index].node;
    return FERRY_OK;
}
