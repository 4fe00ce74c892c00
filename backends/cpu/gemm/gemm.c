/* Cuts a product into blocks that stay in the cache, and into shares for the workers. */
#include "cpu/gemm/gemm.h"
#include "cpu/gemm/sparse.h"

#include <math.h>

cpu_packing cpu_typed_packing(const cpu_context *context, cpu_factor_type type, size_t depth,
                              size_t columns) {
    const cpu_gemm_kernels *kernels = context->kernels->products[type].gemm;
    size_t vectors = cpu_divide_up(columns, kernels->lanes);
    size_t panels = cpu_divide_up(vectors, kernels->widest);
    return (cpu_packing){.cancel = context->host->cancel,
                         .kernels = kernels,
                         .sparse = context->kernels->products[type].sparse,
                         .depth = depth,
                         .columns = columns,
                         .width = cpu_divide_up(vectors, panels) * kernels->lanes,
                         .cache_bytes = context->cache_bytes};
}

void cpu_pair_last_panel(cpu_packing *packing, size_t run) {
    const size_t lanes = packing->kernels->lanes, columns = packing->columns;
    size_t halves = cpu_divide_up(columns, lanes / 2);
    /* A single whole vector gains too, from half as many loads. */
    bool pays = halves % 2 == 1 || (halves == 2 && run % 2 == 0 && run >= 32);
    if (!packing->kernels->multiply_pairs[0] || !pays || run < 8 ||
        packing->depth * packing->kernels->widest * lanes * sizeof(float) >
            packing->cache_bytes / 4)
        return;
    /* The panels before it are all alike, and leave it three halves, or else one. */
    for (size_t last = 3; last + 1 > 1 && !packing->paired_run; last -= cpu_min(last, 2)) {
        size_t vectors = halves > 3 ? (halves - last) / 2 : 0;
        for (size_t wide = packing->kernels->widest; wide >= 2 && !packing->paired_run; wide--) {
            if (vectors % wide == 0) {
                packing->width = vectors ? wide * lanes : packing->width;
                packing->paired_run = run;
            }
        }
    }
}

static bool is_paired(const cpu_packing *packing, size_t column) {
    return packing->paired_run && column + packing->width >= packing->columns;
}

/* The last value of an odd run is read into both places of a pair, so each has half its weight.
 * Only float32 has odd runs. */
static void pack_pairs(const cpu_packing *packing, cpu_matrix from, size_t depth, size_t columns,
                       cpu_factor *to) {
    size_t run = cpu_min(packing->paired_run, depth);
    size_t padded = cpu_round_up(columns, packing->kernels->lanes / 2);
    for (size_t start = 0; start < depth; start += run) {
        for (size_t k = 0; k < run; k += 2) {
            const cpu_factor *row = cpu_f32_factors(from.data) + (start + k) * from.row_step;
            for (size_t n = 0; n < padded; n++, to += 2) {
                if (n >= columns)
                    to[0] = to[1] = (cpu_factor){0};
                else if (k + 1 == run)
                    to[0].f32 = to[1].f32 = 0.5F * row[n * from.column_step].f32;
                else
                    to[0] = row[n * from.column_step],
                    to[1] = row[n * from.column_step + from.row_step];
            }
        }
    }
}

/* `from` starts at the first of some rows of a panel. Its factors are moved whole, of any type. */
static void pack_rows(const cpu_packing *packing, cpu_matrix from, cpu_range rows, cpu_range panel,
                      cpu_factor *packed) {
    size_t lanes = packing->kernels->lanes, count = panel.end - panel.begin;
    bool paired = is_paired(packing, panel.begin);
    size_t step = cpu_round_up(count, paired ? lanes / 2 : lanes);
    cpu_factor *to = packed + panel.begin * packing->depth + rows.begin * step;
    if (paired)
        pack_pairs(packing, from, rows.end - rows.begin, count, to);
    else
        packing->kernels->pack(from, rows.end - rows.begin, count, &to->f32, step);
}

void cpu_pack(const cpu_packing *packing, cpu_matrix from, cpu_range columns, void *packed) {
    for (size_t column = columns.begin; column < columns.end; column += packing->width) {
        cpu_matrix part = {from.data + column * from.column_step, from.row_step, from.column_step};
        pack_rows(packing, part, (cpu_range){0, packing->depth},
                  (cpu_range){column, cpu_min(column + packing->width, columns.end)}, packed);
    }
}

void cpu_pack_narrow(const cpu_packing *packing, const float *from, size_t run, cpu_range panel,
                     void *packed) {
    enum { ROWS = 64, WIDEST_COLUMNS = CPU_WIDEST_PANEL * 16 };
    cpu_factor narrowed[ROWS * WIDEST_COLUMNS];
    size_t run_rows = cpu_factor_count(packing->kernels->type, run),
           runs = packing->depth / run_rows;
    from += panel.begin * runs * run;
    for (size_t i = 0; i < runs; i++, from += run) {
        for (size_t k = 0; k < run_rows; k += ROWS) {
            size_t rows = cpu_min(ROWS, run_rows - k), first = i * run_rows + k;
            packing->kernels->narrow(from + 2 * k, runs * run, panel.end - panel.begin,
                                     cpu_min(2 * rows, run - 2 * k), narrowed);
            pack_rows(packing, (cpu_matrix){&narrowed->f32, 1, rows},
                      (cpu_range){first, first + rows}, panel, packed);
        }
    }
}

/* The walk covers the packed rows from `first_depth` on, but perhaps not all of them. */
static void multiply_panels(const cpu_packing *packing, const cpu_walk *left,
                            const cpu_factor *packed, size_t first_depth, cpu_range columns,
                            const cpu_sink *sink, size_t first_row) {
    for (size_t column = columns.begin; column < columns.end; column += packing->width) {
        if (ferry_cancel_flag_is_set(packing->cancel))
            return;
        size_t count = cpu_min(packing->width, columns.end - column);
        size_t vectors = cpu_vectors_in(packing, count), step = vectors * packing->kernels->lanes;
        cpu_panel panel = {packed + column * packing->depth + first_depth * step, step,
                           step * packing->depth};
        if (left->scales)
            panel.scales = &packed[cpu_packed_floats(packing) + column].f32;
        cpu_sink part = cpu_sink_part(sink, first_row, column, count);
        if (is_paired(packing, column))
            packing->kernels->multiply_pairs[cpu_vectors_in(packing, 2 * count) - 1](left, panel,
                                                                                     &part);
        else
            packing->kernels->multiply[vectors - 1](left, panel, &part);
    }
}

/* Takes the rows in blocks that stay in the cache while the panels pass over them. */
static void multiply_blocks(const cpu_packing *packing, const cpu_walk *left,
                            const cpu_factor *packed, size_t first_depth, cpu_range columns,
                            const cpu_sink *sink) {
    if (packing->sparse)
        columns.begin =
            packing->sparse->multiply(packing, left, &packed->f32, first_depth, columns, sink);
    if (columns.begin == columns.end)
        return;
    size_t depth = left->depth * left->runs_across * left->runs_down;
    size_t width = columns.end - columns.begin;
    size_t row_bytes = (cpu_min(depth, cpu_max(left->row_step, left->depth)) + packing->width) * 4;
    /* Few weights can be read again and again, so rows are finished while they are in level 1. */
    bool few_weights = depth * width * sizeof(float) <= packing->cache_bytes / 4;
    size_t room = few_weights ? 16384 : packing->cache_bytes / 2;
    bool is_long = (uint64_t)left->rows * depth > CPU_SLICE_COST;
    if (!is_long && (left->rows * row_bytes <= room || width <= packing->width)) {
        multiply_panels(packing, left, packed, first_depth, columns, sink, 0);
        return;
    }
    size_t tile = cpu_tile_rows(packing), most_rows = room / row_bytes;
    if (is_long)
        most_rows = cpu_min(most_rows, (size_t)CPU_SLICE_COST / depth);
    size_t blocks = cpu_divide_up(left->rows, cpu_max(most_rows, 8 * tile));
    size_t block_rows = cpu_round_up(cpu_divide_up(left->rows, blocks), tile);
    cpu_walk block = *left;
    for (size_t row = 0; row < left->rows; row += block_rows) {
        block.rows = cpu_min(block_rows, left->rows - row);
        block.first_row = left->first_row + row;
        if (left->line_rows) {
            block.data = left->data + block.first_row / left->line_rows * left->line_step;
            block.first_row %= left->line_rows;
        }
        multiply_panels(packing, &block, packed, first_depth, columns, sink, row);
    }
}

cpu_sink cpu_sink_term(const cpu_sink *sink, bool is_first, bool is_last) {
    cpu_sink term = *sink;
    if (!is_first) {
        term.bias = NULL;
        term.addend = sink->data;
        term.addend_step = sink->row_step;
        term.addend_columns = sink->columns;
    }
    if (!is_last)
        term.low = -INFINITY, term.high = INFINITY;
    return term;
}

void cpu_multiply(const cpu_packing *packing, const cpu_walk *left, const void *packed,
                  cpu_range columns, const cpu_sink *sink) {
    size_t panel_bytes = packing->depth * packing->width * sizeof(float);
    if (panel_bytes <= packing->cache_bytes / 4 || left->rows <= cpu_tile_rows(packing)) {
        multiply_blocks(packing, left, packed, 0, columns, sink);
        return;
    }
    /* A panel would not stay in the cache, so sum over slices of its depth. */
    bool by_runs = left->runs_down > 1 || left->runs_across > 1;
    size_t count = by_runs ? left->runs_down : left->depth;
    size_t slices = cpu_min(count, cpu_divide_up(panel_bytes, packing->cache_bytes / 4));
    for (size_t i = 0; i < slices && !ferry_cancel_flag_is_set(packing->cancel); i++) {
        cpu_range range = cpu_share(count, 1, i, slices);
        cpu_walk slice = *left;
        slice.data += range.begin * (by_runs ? left->down_step : left->depth_step);
        *(by_runs ? &slice.runs_down : &slice.depth) = range.end - range.begin;
        cpu_sink partial = cpu_sink_term(sink, i == 0, i + 1 == slices);
        multiply_blocks(packing, &slice, packed, range.begin * (packing->depth / count), columns,
                        &partial);
    }
}

size_t cpu_workers_for(const cpu_context *context, double multiplications) {
    /* About a microsecond, which is what it costs to hand work over and to get results back. */
    double share = 8192.0 * (double)context->kernels->products[CPU_F32].gemm->lanes;
    return (size_t)fmax(1, fmin(context->host->threads, multiplications / share));
}

cpu_grid cpu_choose_grid(const cpu_context *context, const cpu_packing *packing, size_t rows,
                         size_t row_units, size_t row_floats) {
    /* Fetching a float from beyond the core's own cache, in multiplications. */
    const double fetch = 6;
    double depth = (double)packing->depth;
    size_t workers =
        cpu_workers_for(context, ((double)rows + fetch) * (double)cpu_packed_floats(packing));
    size_t panels = cpu_panel_count(packing);
    cpu_grid best = {1, 1};
    double least = INFINITY;
    for (size_t across = 1; across <= cpu_min(workers, panels); across++) {
        size_t down = cpu_min(workers / across, row_units);
        double height = (double)cpu_divide_up(row_units, down) * (double)rows / (double)row_units;
        double width =
            (double)cpu_min(cpu_divide_up(panels, across) * packing->width, packing->columns);
        double cost = (height + fetch) * width * depth;
        /* Rows that are not shared out were mostly written by another core. */
        if (across > 1)
            cost += 2 * fetch * height * (double)row_floats;
        if (cost < least)
            least = cost, best = (cpu_grid){down, across};
    }
    return best;
}
