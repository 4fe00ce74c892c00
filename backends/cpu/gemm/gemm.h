/* Float matrix products: the micro-kernels, and the loops that feed them.
 *
 * The right operand is packed in panels of a few vectors' width, each holding its rows one after
 * another. The left operand is read where it lies, through a walk that can also describe the
 * windows of a convolution.
 *
 * The kernels of every cpu_factor_type take the same arguments. Depths and distances count
 * cpu_factors, so a type that has two values in each needs no loop of its own. */
#ifndef FERRY_CPU_GEMM_GEMM_H
#define FERRY_CPU_GEMM_GEMM_H

#include "common/matrix.h"
#include "cpu/base/cpu.h"

/* What one lane multiplies in one step: a float, or narrower values that are neighbours in depth.
 */
typedef union cpu_factor {
    float f32;
    uint16_t halves[2]; /* bfloat16 or float16 */
} cpu_factor;

static inline const cpu_factor *cpu_f32_factors(const float *values) {
    return (const cpu_factor *)values;
}

/* How many factors so many values make. */
static inline size_t cpu_factor_count(cpu_factor_type type, size_t values) {
    return type == CPU_F32 ? values : (values + 1) / 2;
}

/* Rows come in lines, as an image's pixels do, and a row is
 * `runs_down * runs_across` runs of `depth` elements. */
typedef struct cpu_walk {
    const cpu_factor *data;
    size_t rows, row_step;
    size_t line_rows, line_step; /* line_rows is 0 if all rows are one line */
    size_t first_row;            /* where in the first line to start */
    size_t depth, depth_step;
    size_t runs_down, down_step, runs_across, across_step;
    /* For float16: what a row's products are multiplied by. With lines, all rows have the first. */
    const float *scales;
} cpu_walk;

static inline cpu_walk cpu_walk_rows(const void *data, size_t rows, size_t row_step, size_t depth) {
    return (cpu_walk){.data = data,
                      .rows = rows,
                      .row_step = row_step,
                      .depth = depth,
                      .depth_step = 1,
                      .runs_down = 1,
                      .runs_across = 1};
}

/* One panel's rows are `step` apart, and whole vectors of them may be read. The factors that lie
 * `ahead` of the panel's are fetched into the cache meanwhile. */
typedef struct cpu_panel {
    const cpu_factor *data;
    size_t step, ahead;
    const float *scales; /* for float16: of its columns, in whole vectors */
} cpu_panel;

/* Many bare products of one tile each, too small to repay a call apiece. Their panels follow one
 * another, and each stores a whole tile. */
typedef struct cpu_series {
    size_t count, rows, depth;
    const float *left, *right;
    size_t row_step, left_step;
    float *products;
    size_t product_step;
    cpu_lookahead *lookahead; /* or NULL */
} cpu_series;

/* Lines of pixels to round to float16. A pixel's channels become whole factors. */
typedef struct cpu_scaled_lines {
    const float *from;
    cpu_factor *to;
    size_t lines, from_step, to_step;
    size_t pixels, channels;
    const float *channel_scales;
    float *scales;      /* gets those of a cpu_walk */
    bool share_a_scale; /* if not, each line is one pixel */
} cpu_scaled_lines;

enum { CPU_WIDEST_PANEL = 4 };

struct cpu_packing;

typedef struct cpu_gemm_kernels {
    cpu_factor_type type;
    size_t lanes, widest; /* factors in a vector; vectors in a panel */
    /* By the panel's vectors, less one. */
    size_t tile_rows[CPU_WIDEST_PANEL];
    void (*multiply[CPU_WIDEST_PANEL])(const cpu_walk *left, cpu_panel right, const cpu_sink *sink);
    void (*series[CPU_WIDEST_PANEL])(const cpu_series *series);
    /* For a paired panel, by its half vectors less one; NULL where vectors are short. */
    void (*multiply_pairs[3])(const cpu_walk *left, cpu_panel right, const cpu_sink *sink);
    /* Copies `depth` rows of `columns`, filling each with zeros up to a whole vector. One of the
     * matrix's steps is 1. */
    void (*pack)(cpu_matrix from, size_t depth, size_t columns, float *panel, size_t step);
    /* bfloat16 has this instead of `series`. It rounds rows of `count` floats, and
     * stores one after another, each with a zero after it if `count` is odd. */
    void (*narrow)(const float *from, size_t row_step, size_t rows, size_t count, cpu_factor *to);
    /* The same with a factor for each column of two rows, and so with a zero under an odd number of
     * them. It stores whole vectors, in rows of `count` rounded up to such. */
    void (*narrow_down)(const float *from, size_t row_step, size_t rows, size_t count,
                        cpu_factor *to);
    /* float16 has only `multiply` and these, which scale values into its range. The first packs a
     * whole matrix that lies column by column, each being runs of `channels` floats. */
    void (*pack_scaled)(const struct cpu_packing *packing, const float *from, size_t channels,
                        float *packed);
    void (*narrow_scaled)(const cpu_scaled_lines *lines);
} cpu_gemm_kernels;

/* How a matrix of `depth` rows is cut into panels. The panel that starts at a column lies
 * `column * depth` floats into the packed matrix. */
typedef struct cpu_packing {
    const ferry_cancel_flag *cancel;
    const cpu_gemm_kernels *kernels;
    const struct cpu_sparse_kernels *sparse; /* NULL if zeros are not skipped */
    size_t depth, columns;
    size_t width;       /* of every panel but the last */
    size_t cache_bytes; /* what the loops over it may count on */
    size_t paired_run;  /* if not 0, the last panel is paired, for walks with runs this long */
} cpu_packing;

cpu_packing cpu_typed_packing(const cpu_context *context, cpu_factor_type type, size_t depth,
                              size_t columns);

static inline cpu_packing cpu_packing_for(const cpu_context *context, size_t depth,
                                          size_t columns) {
    return cpu_typed_packing(context, CPU_F32, depth, columns);
}

static inline size_t cpu_packed_floats(const cpu_packing *packing) {
    return packing->depth * cpu_round_up(packing->columns, packing->kernels->lanes);
}

/* In floats: where a float16 matrix has the scales of its channels. Those of its columns come
 * before them, right after the panels. Both are filled up to whole vectors. */
static inline size_t cpu_channel_scales_at(const cpu_packing *packing) {
    return cpu_packed_floats(packing) + cpu_round_up(packing->columns, packing->kernels->lanes);
}

/* Columns that end halfway through a vector leave its other half idle. A paired panel fills it:
 * each vector holds half as many columns for two neighbouring rows. This pairs the last panel where
 * that pays, for walks whose runs are `run` adjacent floats. */
void cpu_pair_last_panel(cpu_packing *packing, size_t run);

/* Lanes are a power of two, and a division would show in the time of a small layer. */
static inline size_t cpu_vectors_in(const cpu_packing *packing, size_t columns) {
    size_t lanes = packing->kernels->lanes;
    return (columns + lanes - 1) >> __builtin_ctzl(lanes);
}

static inline size_t cpu_panel_count(const cpu_packing *packing) {
    return cpu_divide_up(packing->columns, packing->width);
}

static inline size_t cpu_tile_rows(const cpu_packing *packing) {
    return packing->kernels->tile_rows[packing->width / packing->kernels->lanes - 1];
}

/* These two work on the calling thread, on a range of columns that is cut between panels. The
 * matrix, the packed matrix and the sink are all given from column 0. */
void cpu_pack(const cpu_packing *packing, cpu_matrix from, cpu_range columns, void *packed);
void cpu_multiply(const cpu_packing *packing, const cpu_walk *left, const void *packed,
                  cpu_range columns, const cpu_sink *sink);

/* Where one of several products goes, whose sum is meant for `sink`. */
cpu_sink cpu_sink_term(const cpu_sink *sink, bool is_first, bool is_last);

/* Packs one panel for bfloat16, from a matrix that lies column by column. Each
 * column is runs of `run` floats, which are narrowed one by one. */
void cpu_pack_narrow(const cpu_packing *packing, const float *from, size_t run, cpu_range panel,
                     void *packed);

/* How workers share a product: each takes one range of rows and one of columns. */
typedef struct cpu_grid {
    size_t down, across;
} cpu_grid;

/* How many workers it pays to wake for so many multiplications. */
size_t cpu_workers_for(const cpu_context *context, double multiplications);
/* The rows can be cut into `row_units` pieces at most, and each reads `row_floats` of its own. */
cpu_grid cpu_choose_grid(const cpu_context *context, const cpu_packing *packing, size_t rows,
                         size_t row_units, size_t row_floats);

#endif
