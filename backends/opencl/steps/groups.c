/* Work-group sizes for the kernels that run with any. */
#include "opencl/steps/tuning.h"

enum { USUAL_GROUP = 128, SMALLEST_GROUP = 32 };

typedef struct work {
    const launch_request *request;
    size_t count;
} work;

static size_t smaller(size_t a, size_t b) {
    return a < b ? a : b;
}

static void launch_items_with(draft *self, const void *user, int choice) {
    static const size_t sizes[] = {USUAL_GROUP, 64, 256};
    const work *items = user;
    size_t size = smaller(sizes[choice], items->request->program->max_group);
    launch_grid(self, items->request, (size_t[]){divide_up(items->count, size), 1, 1},
                (size_t[]){size, 1, 1});
}

void launch_items(draft *self, const launch_request *request, size_t items) {
    if (self->status != FERRY_OK)
        return;
    /* With little work, the time of the launch itself hides any difference. */
    bool matters = items >= (size_t)self->step.device->compute_units * MAX_GROUP;
    launch_fastest(self, launch_items_with, &(work){request, items}, matters ? 3 : 1);
}

/* The size decides the order of a sum, so it is never tuned: results would vary between runs. */
void launch_groups(draft *self, const launch_request *request, size_t results, size_t batches,
                   size_t terms) {
    if (self->status != FERRY_OK)
        return;
    const device *owner = self->step.device;
    size_t size = owner->serial ? 1 : SMALLEST_GROUP;
    size_t enough_items = (size_t)owner->compute_units * 4 * MAX_GROUP;
    while (!owner->serial && size < MAX_GROUP && size * 2 < terms &&
           size * results * batches < enough_items)
        size *= 2;
    launch_grid(self, request, (size_t[]){results, batches, 1},
                (size_t[]){smaller(size, request->program->max_group), 1, 1});
}
