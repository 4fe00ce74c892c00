/* It covers what a file would hold of the graphs, and no names. Checkpoints store it, so it must
 * not change between releases. */
#include "format/options.h"
#include "format/stored_hash.h"
#include "graph/elements.h"
#include "graph/model.h"

#include <string.h>

static uint64_t mix_words(uint64_t hash, const void *words, int32_t count) {
    return stored_hash_bytes(hash, words, (size_t)count * sizeof(int32_t));
}

static uint64_t mix_values(uint64_t hash, model_pass *pass, const char *data, size_t bytes) {
    stored_hash_state state = {0};
    for (size_t done = 0, count = 0; done < bytes; done += count) {
        count = bytes - done < MODEL_PASS_BYTES ? bytes - done : MODEL_PASS_BYTES;
        stored_hash_add(&state, data + done, count);
        model_pass_count(pass, count);
    }
    return stored_hash_finish(hash, &state);
}

static uint64_t mix_tensor(uint64_t hash, model_pass *pass, const ferry_tensor *tensor) {
    const ferry_quantization *q = &tensor->quantization;
    hash = stored_hash_word(stored_hash_word(hash, tensor->type), tensor->is_variable);
    hash = mix_words(hash, tensor->shape.dims, tensor->shape.rank);
    hash = mix_words(mix_words(hash, q->scales, q->count), q->zero_points, q->count);
    hash = stored_hash_word(hash, q->count > 1 ? (uint32_t)q->axis : 0);
    if (tensor->blocks) {
        ferry_tensor scales = blocks_scales(tensor), zeros = blocks_zero_points(tensor);
        hash = mix_tensor(mix_tensor(hash, pass, &scales), pass, &zeros);
    }
    return mix_values(hash, pass, tensor->data, tensor->data ? ferry_tensor_bytes(tensor) : 0);
}

static uint64_t mix_operator(uint64_t hash, const ferry_operator *op) {
    hash = stored_hash_word(hash, (uint32_t)op->type);
    hash = mix_words(mix_words(hash, op->inputs, op->input_count), op->outputs, op->output_count);
    if (op->type == FERRY_OP_CUSTOM) {
        hash = stored_hash_bytes(hash, op->custom_name, strlen(op->custom_name));
        return stored_hash_bytes(hash, op->custom_options, op->custom_option_bytes);
    }
    if (op->type == FERRY_OP_BUCKETIZE && op->custom_option_bytes)
        return stored_hash_bytes(hash, op->custom_options, op->custom_option_bytes);
    /* These two only repeat what the tensors say. */
    ferry_params params = op->params;
    params.depth_multiplier = 0;
    params.out_type = FERRY_FLOAT32;
    const option_table *layout = option_table_find(op->type);
    for (int32_t slot = 0; layout && slot < MOST_OPTIONS; slot++) {
        const option_field *field = &layout->fields[slot];
        const ferry_shape *list = option_list(field, &params);
        if (list)
            hash = mix_words(hash, list->dims, list->rank);
        else if (field->kind != OPTION_SKIPPED && field->kind != OPTION_ZERO)
            hash = stored_hash_word(hash, option_value(field, &params));
    }
    return hash;
}

uint64_t ferry_model_fingerprint(const ferry_model *model) {
    uint64_t hash = 0;
    model_pass pass = {model};
    for (int32_t g = 0; g < ferry_model_graph_count(model); g++) {
        const ferry_graph *graph = model->graphs[g];
        hash = mix_words(hash, graph->inputs, graph->input_count);
        hash = mix_words(hash, graph->outputs, graph->output_count);
        for (int32_t id = 0; id < graph->tensor_count; id++)
            hash = mix_tensor(hash, &pass, graph->tensors[id]);
        for (int32_t i = 0; i < graph->operator_count; i++)
            hash = mix_operator(hash, graph->operators[i]);
    }
    return hash;
}
