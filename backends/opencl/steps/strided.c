#include "opencl/steps/strided.h"

#include "opencl/steps/typed.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { OPERANDS = WALKED_VIEWS };

/* Nested loops over several operands, the innermost first. */
typedef struct loops {
    int rank;
    struct loop {
        int length, strides[OPERANDS];
    } at[MAX_AXES];
} loops;

/* Keeps the loops in the order of one operand's memory. */
static void insert_loop(loops *self, struct loop added, int leader) {
    if (added.length == 1)
        return;
    int place = self->rank++;
    for (; place > 0 && abs(self->at[place - 1].strides[leader]) > abs(added.strides[leader]);
         place--)
        self->at[place] = self->at[place - 1];
    self->at[place] = added;
}

static bool continues(const struct loop *inner, const struct loop *outer) {
    for (int i = 0; i < OPERANDS; i++)
        if ((int64_t)inner->strides[i] * inner->length != outer->strides[i])
            return false;
    return true;
}

/* Joins loops that walk on where the one inside them stops. One loop always remains. */
static void merge_loops(loops *self) {
    int last = 0;
    if (self->rank == 0)
        self->at[0] = (struct loop){.length = 1};
    for (int i = 1; i < self->rank; i++) {
        if (continues(&self->at[last], &self->at[i]))
            self->at[last].length *= self->at[i].length;
        else
            self->at[++last] = self->at[i];
    }
    self->rank = last + 1;
}

static loops loops_over(const view operands[OPERANDS]) {
    const ferry_shape *shape = &operands[OPERANDS - 1].shape;
    loops made = {0};
    for (int32_t axis = 0; axis < shape->rank; axis++) {
        struct loop added = {shape->dims[axis]};
        for (int i = 0; i < OPERANDS; i++)
            added.strides[i] = operands[i].strides[axis];
        insert_loop(&made, added, OPERANDS - 1);
    }
    merge_loops(&made);
    return made;
}

static const char *family(map_function function) {
    return function >= MAP_FIRST_SLOPE            ? "-DFAMILY=2"
           : function >= MAP_FIRST_TRANSCENDENTAL ? "-DFAMILY=1"
                                                  : "-DFAMILY=0";
}

map_params plan_walk(const draft *self, const mapping *work, sink output, int vector,
                     launch_request *request) {
    view operands[OPERANDS] = {NO_VIEW, NO_VIEW, NO_VIEW, output.view};
    for (int i = 0; i < work->input_count; i++)
        operands[i] = view_broadcast(work->inputs[i], &output.view.shape);
    loops walk = loops_over(operands);
    map_params params = {
        .items = 1,
        .rank = walk.rank,
        .inner_length = walk.at[0].length,
        .inputs = work->input_count,
        .function = work->function,
        .accumulate = output.accumulate,
        .alpha = work->alpha,
        .beta = work->beta,
        .low = work->clamps ? work->low : -INFINITY,
        .high = work->clamps ? work->high : INFINITY,
    };
    walk.at[0].length = (int)divide_up(walk.at[0].length, vector);
    request->buffer_count = OPERANDS;
    for (int i = 0; i < OPERANDS; i++) {
        region place = operands[i].region;
        size_t walked = view_elements(&output.view) * element_bytes(self, place.format);
        params.starts[i] = operands[i].start;
        request->arguments[i] = (argument){place, FERRY_READ};
        request->moved_bytes += walked < place.bytes ? walked : place.bytes;
    }
    request->arguments[OPERANDS - 1] = sink_argument(output);
    for (int axis = 0; axis < walk.rank; axis++) {
        params.items *= walk.at[axis].length;
        params.lengths[axis] = make_divisor(walk.at[axis].length);
        for (int i = 0; i < OPERANDS; i++)
            params.strides[i][axis] = walk.at[axis].strides[i];
    }
    return params;
}

void launch_map(draft *self, const mapping *work, sink output) {
    if (view_elements(&output.view) == 0)
        return;
    if (is_typed_mapping(work, &output.view)) {
        launch_typed_map(self, work, output.view);
        return;
    }
    const device *owner = self->step.device;
    bool in_fours = owner->layout == FERRY_NHWC && !owner->serial;
    char defines[32];
    snprintf(defines, sizeof defines, "%s%s", family(work->function), in_fours ? " -DLANES=4" : "");
    map_params params;
    launch_request request = {NULL, &params, sizeof params};
    params = plan_walk(self, work, output, in_fours ? 4 : owner->vector, &request);
    request_program(self, &request, "map", defines, work->then);
    launch_items(self, &request, params.items);
}

void launch_copy(draft *self, view from, sink to) {
    launch_map(self, &(mapping){MAP_SCALE, .alpha = 1, .input_count = 1, .inputs = {from}}, to);
}

void launch_fill(draft *self, float value, view to) {
    launch_map(self, &(mapping){MAP_FILL, .alpha = value}, (sink){to});
}

void launch_reduce(draft *self, reduction function, float scale, view input, sink output) {
    view spread = view_broadcast(output.view, &input.shape);
    loops kept = {0}, reduced = {0};
    for (int32_t axis = 0; axis < input.shape.rank; axis++) {
        struct loop added = {input.shape.dims[axis], {input.strides[axis], spread.strides[axis]}};
        insert_loop(spread.strides[axis] ? &kept : &reduced, added, 0);
    }
    merge_loops(&kept);
    merge_loops(&reduced);
    reduce_params params = {.outputs = 1,
                            .kept_rank = kept.rank,
                            .terms = 1,
                            .reduced_rank = reduced.rank,
                            .function = function,
                            .accumulate = output.accumulate,
                            .scale = scale};
    for (int axis = 0; axis < kept.rank; axis++) {
        params.outputs *= kept.at[axis].length;
        params.kept_lengths[axis] = make_divisor(kept.at[axis].length);
        params.kept_strides[axis] = kept.at[axis].strides[0];
        params.output_strides[axis] = kept.at[axis].strides[1];
    }
    for (int axis = 0; axis < reduced.rank; axis++) {
        params.terms *= reduced.at[axis].length;
        params.reduced_lengths[axis] = make_divisor(reduced.at[axis].length);
        params.reduced_strides[axis] = reduced.at[axis].strides[0];
    }
    launch_request request = {
        draft_program(self, "reduce", ""),
        &params,
        sizeof params,
        2,
        {{input.region, FERRY_READ}, sink_argument(output)},
    };
    launch_groups(self, &request, params.outputs, 1, params.terms);
}

void launch_map_summed(draft *self, const mapping *work, const view *shape, sink output) {
    if (view_elements(shape) == view_elements(&output.view)) {
        output.view = view_broadcast(output.view, &shape->shape);
        launch_map(self, work, output);
    } else if (work->function == MAP_SCALE) {
        launch_reduce(self, REDUCE_SUM, work->alpha, work->inputs[0], output);
    } else {
        view terms = scratch_like(self, shape);
        launch_map(self, work, (sink){terms});
        launch_reduce(self, REDUCE_SUM, 1, terms, output);
    }
}
