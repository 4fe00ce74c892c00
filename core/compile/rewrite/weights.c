/* Layers that take their weights as the file stores them: behind a DEQUANTIZE, or blockwise. Only
 * the sizes of the weights decide, so that all the plans of a model hold them in the same form. */
#include "compile/rewrite/rule.h"

#include "graph/elements.h"

/* A convolution uses each weight many times, and has faster methods for floats. */
enum { FEWEST_POINTWISE_WEIGHTS = 1 << 20, FEWEST_WINDOW_WEIGHTS = 1 << 22 };

/* Floats are faster as long as they all stay in the cache, where they cost little memory too. */
enum { MOST_WIDENED_WEIGHTS = 1 << 21 };

static bool has_many_narrow_weights(rewriting *self) {
    const ferry_graph *graph = self->compilation->plan->graph;
    const bool is_counted = self->narrow_weights > 0;
    for (int32_t id = 0; !is_counted && id < graph->tensor_count; id++) {
        const ferry_tensor *tensor = graph->tensors[id];
        if (tensor->data && (tensor->type == FERRY_FLOAT16 || tensor_has_scales(tensor)))
            self->narrow_weights += ferry_tensor_elements(tensor);
    }
    self->narrow_weights += self->narrow_weights == 0;
    return self->narrow_weights > MOST_WIDENED_WEIGHTS;
}

/* The constant that holds the same values more narrowly; or FERRY_NO_TENSOR. */
static int32_t stored_weights(rewriting *self, int32_t id, size_t fewest) {
    compilation *c = self->compilation;
    if (rewrite_tensor(self, id)->blocks)
        return id;
    const ferry_operator *op = deferred_operator(tensor_at(c, id));
    op = op ? op : rewrite_source(self, id);
    if (!op || op->type != FERRY_OP_DEQUANTIZE || rewrite_elements(self, id) < fewest ||
        !has_many_narrow_weights(self))
        return FERRY_NO_TENSOR;
    const plan_tensor *stored = tensor_at(c, op->inputs[0]);
    if (stored->storage != STORAGE_CONSTANT ||
        !ferry_shape_equal(&stored->tensor.shape, rewrite_shape(self, id)))
        return FERRY_NO_TENSOR;
    if (stored->deferred)
        self->status = constant_keep(c, op->inputs[0]);
    return op->inputs[0];
}

bool rewrite_weight_only(rewriting *self) {
    const ferry_operator *layer = self->root;
    if (layer->type == FERRY_OP_FULLY_CONNECTED && layer->params.mode == 1)
        return false;
    const int32_t *sides = rewrite_shape(self, layer->inputs[1])->dims;
    size_t fewest = layer->type != FERRY_OP_CONV_2D  ? FEWEST_NARROW_WEIGHTS
                    : sides[1] == 1 && sides[2] == 1 ? FEWEST_POINTWISE_WEIGHTS
                                                     : FEWEST_WINDOW_WEIGHTS;
    int32_t inputs[] = {layer->inputs[0], stored_weights(self, layer->inputs[1], fewest),
                        ferry_operator_input(layer, 2)};
    if (inputs[1] == FERRY_NO_TENSOR)
        return false;
    ferry_params params = layer->params;
    params.weight_only = true;
    rewrite_add(self, layer->type, inputs, layer->input_count, &params);
    return true;
}

/* A large constant table that the file itself looks up as floats. */
static bool has_scaled_rows(const rewriting *self, int32_t table, int32_t output) {
    const ferry_tensor *stored = rewrite_tensor(self, table);
    return stored->data && (stored->type == FERRY_INT8 || stored->type == FERRY_INT4) &&
           tensor_has_scales(stored) && rewrite_is_float(self, output) &&
           rewrite_elements(self, table) >= FEWEST_NARROW_WEIGHTS;
}

bool rewrite_weight_only_lookup(rewriting *self) {
    const ferry_operator *op = self->root;
    bool gathers = op->type == FERRY_OP_GATHER;
    int32_t rows = op->inputs[gathers];
    if (gathers && (op->geometry.axis != 0 || rewrite_tensor(self, rows)->type != FERRY_INT32))
        return false;
    int32_t table = op->inputs[!gathers];
    if (gathers || !has_scaled_rows(self, table, op->outputs[0]))
        table = stored_weights(self, table, FEWEST_NARROW_WEIGHTS);
    if (table == FERRY_NO_TENSOR)
        return false;
    rows = rewrite_reshape(self, rows, FERRY_SHAPE((int32_t)rewrite_elements(self, rows)));
    rewrite_add(self, FERRY_OP_EMBEDDING_LOOKUP, FERRY_LIST(rows, table),
                FERRY_PARAMS(.weight_only = true));
    return true;
}
