#include "compile/layouts.h"

/* FERRY_NO_TENSOR unless the claim's layout applies to it. Outputs follow the inputs. */
static int32_t image_at(const compilation *self, const node *at, int32_t position) {
    bool is_input = position < at->input_count;
    int32_t id = is_input ? at->inputs[position] : at->outputs[position - at->input_count];
    if (id < 0 || (is_input && at->claim.row_major_inputs & position_bit(position)))
        return FERRY_NO_TENSOR;
    const plan_tensor *held = tensor_at(self, id);
    return held->tensor.shape.rank == 4 && held->storage != STORAGE_CONSTANT ? id : FERRY_NO_TENSOR;
}

/* A leader's parent is -1. */
static int32_t leader_of(int32_t *parents, int32_t id) {
    for (; parents[id] >= 0; id = parents[id])
        if (parents[parents[id]] >= 0)
            parents[id] = parents[parents[id]];
    return id;
}

static void join_images(const compilation *self, const node *at, int32_t *parents, bool *planar) {
    int32_t first = FERRY_NO_TENSOR;
    for (int32_t position = at->input_count + at->output_count; position-- > 0;) {
        int32_t id = image_at(self, at, position);
        if (id < 0)
            continue;
        first = first < 0 ? id : first;
        int32_t own = leader_of(parents, id), other = leader_of(parents, first);
        planar[own] |= !at->claim.any_layout;
        if (at->claim.any_layout && own != other &&
            tensor_at(self, id)->declared_type == tensor_at(self, first)->declared_type) {
            parents[other] = own;
            planar[own] |= planar[other];
        }
    }
}

bool *find_planar_tensors(compilation *self) {
    const plan *made = self->plan;
    int32_t *parents = tensor_table(self);
    bool *planar = POOL_NEW(&self->scratch, bool, made->tensors.count);
    if (!parents || !planar)
        return NULL;
    for (int32_t i = 0; i < made->nodes.count; i++)
        if (made->nodes.items[i]->claim.layout == FERRY_NCHW)
            join_images(self, made->nodes.items[i], parents, planar);
    for (int32_t id = 0; id < made->tensors.count; id++)
        planar[id] = planar[leader_of(parents, id)];
    return planar;
}
