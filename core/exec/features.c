/* Moves a frozen start's results between the frame, which holds them tensor by tensor, and the
 * app's order, sample by sample. One that is the same for all the samples is in each one's row. */
#include "exec/executor.h"

#include <string.h>

static const plan_tensor *feature_at(const plan *stage, int32_t index) {
    return plan_tensor_at(stage, stage->features.items[index]);
}

static size_t row_bytes(const plan *stage, const plan_tensor *feature) {
    size_t bytes = ferry_tensor_bytes(&feature->tensor);
    return feature->file_shape ? bytes / (size_t)stage->request.samples : bytes;
}

size_t features_sample_bytes(const plan *stage) {
    bool is_one = stage->request.samples == 1 && stage->request.file_batch == 1;
    size_t bytes = 0;
    bool computed = false;
    for (int32_t i = 0; (is_one || stage->follows_samples) && i < stage->features.count; i++) {
        bool is_input = false;
        for (int32_t input = 0; input < stage->graph->input_count; input++)
            is_input |= stage->graph->inputs[input] == stage->features.items[i];
        computed |= !is_input;
        if (__builtin_add_overflow(bytes, row_bytes(stage, feature_at(stage, i)), &bytes))
            return 0;
    }
    return computed ? bytes : 0;
}

static void interleave(const executor *self, const plan *stage, char *rows, bool outward) {
    const value *slots = self->frames[stage->subgraph]->slots;
    for (size_t sample = 0; sample < (size_t)stage->request.samples; sample++)
        for (int32_t i = 0; i < stage->features.count; i++) {
            const plan_tensor *feature = feature_at(stage, i);
            size_t bytes = row_bytes(stage, feature);
            char *held = slots[stage->features.items[i]].data;
            held += feature->file_shape ? sample * bytes : 0;
            memcpy(outward ? rows : held, outward ? held : rows, bytes);
            rows += bytes;
        }
}

void features_take(const executor *self, const plan *stage, void *rows) {
    interleave(self, stage, rows, true);
}

ferry_status features_put(executor *self, const plan *stage, const void *rows, ferry_error *error) {
    value *slots = self->frames[stage->subgraph]->slots;
    for (int32_t i = 0; i < stage->features.count; i++)
        FERRY_TRY(value_reserve(&slots[stage->features.items[i]], executor_allocator(self),
                                ferry_tensor_bytes(&feature_at(stage, i)->tensor), error));
    interleave(self, stage, (char *)rows, false);
    return FERRY_OK;
}
