#include "opencl/steps/product.h"

#include "opencl/steps/tuning.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_SPLITS = 256,
    MAX_PARTIALS = 1 << 24,
    MAX_ROW_BLOCK = 264, /* a multiple of either panel height */
    TUNED_PLANS = 12,
    RESIDENT_GROUPS = 3, /* about as many as a compute unit has registers for */
};

/* The results of one work item in product_tiled. */
typedef struct tile {
    int rows, columns;
} tile;

static const tile tiles[] = {{8, 4}, {4, 4}, {2, 4}, {4, 2}, {2, 2}, {1, 4}};

typedef struct plan {
    tile tile;
    int splits;
    double cost;
} plan;

typedef struct planned {
    const product *work;
    int side, count;
    plan plans[TUNED_PLANS]; /* the cheapest first */
} planned;

static size_t result_count(const product_params *p) {
    return (size_t)p->batches * p->rows * p->columns;
}

static launch_request request_for(draft *self, const product *work, const product_params *params,
                                  const char *name, const char *defines, region partial) {
    launch_request made = {NULL,
                           params,
                           sizeof *params,
                           6,
                           {{work->a, FERRY_READ},
                            {work->b, FERRY_READ},
                            {work->bias, FERRY_READ},
                            {work->residual, FERRY_READ},
                            {work->c, FERRY_WRITE},
                            {partial, FERRY_READ_WRITE}}};
    request_program(self, &made, name, defines, work->then);
    return made;
}

/* Cuts the depth into at most `splits` slices, each a multiple of `unit`. */
static region split_depth(draft *self, product_params *p, int splits, int unit) {
    p->split_depth = (int)divide_up(divide_up(p->depth ? p->depth : 1, splits), unit) * unit;
    p->splits = p->depth ? (int)divide_up(p->depth, p->split_depth) : 1;
    if (p->splits == 1)
        return NO_REGION;
    return draft_scratch(self, result_count(p) * p->splits * sizeof(float));
}

static void launch_finish(draft *self, const product *work, const product_params *p,
                          region partial) {
    if (p->splits == 1)
        return;
    launch_request request = request_for(self, work, p, "product_finish", "", partial);
    const program *code = request.program;
    if (!code)
        return;
    request.moved_bytes = partial.bytes + work->residual.bytes;
    size_t size = code->max_group < 128 ? code->max_group : 128;
    launch_grid(self, &request, (size_t[]){divide_up(result_count(p), size), 1, 1},
                (size_t[]){size, 1, 1});
}

/* A guess in a GPU's cycles. A slab takes its instructions, or the latency of its loads if there
 * are too few groups to hide that; a split adds a launch and the traffic of the partial sums. */
static double tiled_cost(const device *owner, const product_params *p, int side, plan way) {
    const double latency = 500, launch_cycles = 5000, lanes = 128, floats_per_cycle = 4;
    tile own = way.tile;
    size_t groups = divide_up(p->rows, (size_t)side * own.rows) *
                    divide_up(p->columns, (size_t)side * own.columns) * p->batches * way.splits;
    double instructions = side * (own.rows * own.columns + own.rows + own.columns) +
                          8.0 * (own.rows + own.columns) + 50;
    size_t turns = divide_up(groups, owner->compute_units);
    double slab = hypot((double)turns * instructions * side * side / lanes,
                        (double)divide_up(turns, RESIDENT_GROUPS) * latency);
    double cost = (double)(divide_up(divide_up(p->depth, way.splits), side) + 2) * slab;
    if (way.splits > 1)
        cost += launch_cycles + 2.0 * (double)result_count(p) * way.splits / floats_per_cycle /
                                    owner->compute_units;
    return cost;
}

static void rank_plan(planned *self, plan way) {
    int place = self->count < TUNED_PLANS ? self->count++ : TUNED_PLANS;
    for (; place > 0 && self->plans[place - 1].cost > way.cost; place--)
        if (place < TUNED_PLANS)
            self->plans[place] = self->plans[place - 1];
    if (place < TUNED_PLANS)
        self->plans[place] = way;
}

static bool can_split(const product_params *p, int splits, int least_depth) {
    return splits == 1 || (splits <= MAX_SPLITS && p->depth / splits >= least_depth &&
                           result_count(p) * splits <= MAX_PARTIALS);
}

/* Ranks the tiles that fit in local memory, each with every split or with `only_splits`. */
static void rank_plans(const device *owner, planned *self, int only_splits) {
    const product_params *p = &self->work->params;
    size_t side = self->side;
    self->count = 0;
    for (size_t i = 0; i < COUNT_OF(tiles); i++) {
        if (2 * side * (side + 1) * (tiles[i].rows + tiles[i].columns) * sizeof(float) >
            owner->local_bytes)
            continue;
        for (int splits = 1; can_split(p, splits, 2 * self->side); splits += (splits + 1) / 2) {
            plan way = {tiles[i], splits};
            way.cost = tiled_cost(owner, p, self->side, way);
            if (!only_splits || splits == only_splits)
                rank_plan(self, way);
        }
    }
}

/* Halves the side until the built kernel allows its group. */
static launch_request tiled_request(draft *self, const product *work, const product_params *p,
                                    tile own, region partial, int *side) {
    for (;; *side /= 2) {
        char defines[64];
        snprintf(defines, sizeof defines, "-DSIDE=%d -DROWS=%d -DCOLUMNS=%d", *side, own.rows,
                 own.columns);
        launch_request made = request_for(self, work, p, "product_tiled", defines, partial);
        if (!made.program || made.program->max_group >= (size_t)*side * *side)
            return made;
    }
}

static void launch_plan(draft *self, const void *user, int choice) {
    const planned *options = user;
    plan way = options->plans[choice];
    product_params p = options->work->params;
    int side = options->side;
    region partial = split_depth(self, &p, way.splits, options->side);
    launch_request request = tiled_request(self, options->work, &p, way.tile, partial, &side);
    size_t groups[3] = {divide_up(p.columns, (size_t)side * way.tile.columns),
                        divide_up(p.rows, (size_t)side * way.tile.rows),
                        (size_t)p.batches * p.splits};
    launch_grid(self, &request, groups, (size_t[]){side, side, 1});
    launch_finish(self, options->work, &p, partial);
}

static void launch_tiled(draft *self, const product *work) {
    const device *owner = self->step.device;
    planned options = {work, .side = 32};
    while (options.count == 0 && options.side > 1) {
        options.side /= 2;
        if ((size_t)options.side * options.side <= owner->max_group)
            rank_plans(owner, &options, 0);
    }
    if (options.count == 0) {
        self->status =
            owner->host->fail(owner->host, FERRY_UNSUPPORTED,
                              "the device has only %zu bytes of local memory", owner->local_bytes);
        return;
    }
    if (work->repeatable)
        rank_plans(owner, &options, options.plans[0].splits);
    launch_fastest(self, launch_plan, &options, options.count);
}

static void launch_panels(draft *self, const product *work) {
    const device *owner = self->step.device;
    product_params p = work->params;
    int height = owner->vector == 16 ? 8 : 6;
    size_t panels = divide_up(p.columns, 2 * (size_t)owner->vector) * p.batches;
    size_t wanted = owner->compute_units > 1 ? 4 * (size_t)owner->compute_units : 1;
    /* Tall blocks gather least, so rows are cut further only to keep the cores busy. */
    size_t blocks = divide_up(p.rows, MAX_ROW_BLOCK);
    while (panels * blocks < wanted && p.rows / (blocks + 1) >= 64)
        blocks++;
    p.row_block = (int)divide_up(divide_up(p.rows, blocks), height) * height;
    blocks = divide_up(p.rows, p.row_block);
    int splits = 1;
    while (panels * blocks * splits < wanted && can_split(&p, 2 * splits, 1024))
        splits *= 2;
    region partial = split_depth(self, &p, splits, 1);

    char defines[64];
    snprintf(defines, sizeof defines, "-DROWS=%d -DMAX_ROW_BLOCK=%d", height, MAX_ROW_BLOCK);
    launch_request request = request_for(self, work, &p, "product_panel", defines, partial);
    launch_grid(self, &request,
                (size_t[]){panels / p.batches, blocks, (size_t)p.batches * p.splits},
                (size_t[]){1, 1, 1});
    launch_finish(self, work, &p, partial);
}

static void launch_dots(draft *self, const product *work) {
    const product_params *p = &work->params;
    launch_request request = request_for(self, work, p, "product_dot", "", NO_REGION);
    launch_groups(self, &request, (size_t)p->rows * p->columns, p->batches, p->depth / 4);
}

/* The distance in memory from an index of 0 to one of 1. */
static int first_stride(radix bases, strides3 by) {
    return abs(bases.inner.value > 1 ? by.inner : bases.middle.value > 1 ? by.middle : by.outer);
}

static bool is_dense(int count, radix bases, strides3 by) {
    int inner = bases.inner.value, both = inner * bases.middle.value;
    return (inner == 1 || by.inner == 1) && (both == inner || by.middle == inner) &&
           (count <= both || by.outer == both);
}

void launch_product(draft *self, product work) {
    product_params *p = &work.params;
    bool is_image = p->height > 0;
    if (self->status != FERRY_OK)
        return;
    if (!is_image)
        p->height = p->width = 1;
    p->after.has_bias = work.bias.tensor != FERRY_NO_TENSOR;
    p->after.has_residual = work.residual.tensor != FERRY_NO_TENSOR;
    p->b_elements = (int)(work.b.bytes / (self->half ? 2 : 4));
    p->a_along_depth =
        first_stride(p->depth_radix, p->a_depth) <= first_stride(p->row_radix, p->a_row);
    p->b_along_depth =
        first_stride(p->depth_radix, p->b_depth) < first_stride(p->column_radix, p->b_column);
    if (!is_image && (p->rows <= 4 || p->columns <= 4) && p->depth >= 16 &&
        is_dense(p->depth, p->depth_radix, p->a_depth) &&
        is_dense(p->depth, p->depth_radix, p->b_depth))
        launch_dots(self, &work);
    else if (self->step.device->serial)
        launch_panels(self, &work);
    else
        launch_tiled(self, &work);
}
