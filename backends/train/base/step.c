#include "train/base/train.h"

#include <string.h>

void train_list_targets(train_step *step, const train_target *targets, int32_t count) {
    for (int32_t i = 0; i < count; i++) {
        bool is_new = targets[i].tensor >= 0;
        for (int32_t k = 0; k < step->target_count; k++)
            is_new &= step->targets[k].tensor != targets[i].tensor;
        if (is_new)
            step->targets[step->target_count++] = targets[i];
    }
}

ferry_status train_add_step(cpu_lowering *lowering, const train_step *step) {
    const bool fits = step->scratch_floats <= SIZE_MAX / sizeof(float);
    void *state = fits ? cpu_allocate(lowering, step->state_bytes) : NULL;
    if (!state) {
        if (step->destroy)
            step->destroy((void *)step->state);
        return cpu_no_memory(lowering);
    }
    int32_t reads[TRAIN_MOST_READS + TRAIN_MOST_TARGETS], writes[TRAIN_MOST_TARGETS];
    int32_t read_count = step->read_count;
    memcpy(reads, step->reads, sizeof step->reads);
    for (int32_t i = 0; i < step->target_count; i++) {
        writes[i] = step->targets[i].tensor;
        if (step->targets[i].accumulate)
            reads[read_count++] = writes[i];
    }
    return ferry_cpu_interface.add_step(
        lowering, (ferry_step){.kernel = step->kernel,
                               .reads = reads,
                               .read_count = read_count,
                               .writes = writes,
                               .write_count = step->target_count,
                               .reusable_reads = step->in_place && !step->targets[0].accumulate,
                               .scratch_bytes = step->scratch_floats * sizeof(float),
                               .state = memcpy(state, step->state, step->state_bytes),
                               .run = step->run,
                               .destroy = step->destroy});
}
