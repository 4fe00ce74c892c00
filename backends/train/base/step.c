#include "train/base/train.h"

#include <string.h>

ferry_status train_add_step(cpu_lowering *lowering, const train_step *step) {
    void *state = cpu_allocate(lowering, step->state_bytes);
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
