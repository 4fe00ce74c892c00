#include "train/layers/multiply.h"

ferry_status train_choose_library(cpu_context *context, double work, train_multiplier *multiplier) {
    cpu_provider provider = cpu_preferred_provider(context, work);
    if (provider == CPU_PROVIDER_ONEDNN)
        return ferry_cpu_interface.open_onednn(context, &multiplier->library);
    if (provider == CPU_PROVIDER_OPENBLAS)
        return ferry_cpu_interface.open_openblas(context, &multiplier->library);
    return FERRY_OK;
}

static bool multiply_by_library(const cpu_library *library, const train_gemm *gemm) {
    cpu_product p = {gemm->rows,
                     gemm->columns,
                     gemm->depth,
                     gemm->a.data,
                     gemm->b.data,
                     gemm->c,
                     .c_step = gemm->c_row,
                     .a_transposed = gemm->a.column_step != 1,
                     .b_transposed = gemm->b.column_step != 1,
                     .accumulate = gemm->accumulate};
    /* A library checks the step even of a single row. */
    p.a_step = p.a_transposed ? gemm->a.column_step : cpu_max(gemm->a.row_step, p.depth);
    p.b_step = p.b_transposed ? gemm->b.column_step : cpu_max(gemm->b.row_step, p.columns);
    return p.rows == 0 || p.columns == 0 || library->multiply(library, &p);
}

static bool is_brief(const train_gemm *gemm) {
    return (double)gemm->rows * (double)gemm->columns * (double)gemm->depth <=
           CPU_LONGEST_CALL_MULTIPLICATIONS;
}

static void keep_columns(train_gemm *gemm, cpu_range columns) {
    gemm->columns = columns.end - columns.begin;
    gemm->b.data += columns.begin;
    gemm->c += columns.begin;
    gemm->input_clamp = train_input_clamp_part(gemm->input_clamp, columns.begin, columns.begin);
}

static void take_share(train_gemm *gemm, size_t panel, size_t part, size_t parts) {
    if (gemm->columns > gemm->rows && gemm->b.column_step == 1 && gemm->a.column_step == 1 &&
        gemm->columns >= parts * panel) {
        keep_columns(gemm, cpu_share(gemm->columns, 16, part, parts));
        return;
    }
    cpu_range rows = cpu_share(gemm->rows, 1, part, parts);
    gemm->rows = rows.end - rows.begin;
    gemm->a.data += rows.begin * gemm->a.row_step;
    gemm->c += rows.begin * gemm->c_row;
    gemm->input_clamp = train_input_clamp_part(gemm->input_clamp, rows.begin * gemm->c_row, 0);
}

/* Leaves in `gemm` the columns that are still to be computed. */
static void skip_zeros(const train_multiplier *multiplier, train_gemm *gemm, float *panel) {
    train_product whole = {gemm->rows,
                           gemm->columns,
                           gemm->depth,
                           gemm->a.data,
                           gemm->b.data,
                           gemm->c,
                           gemm->a.row_step,
                           gemm->a.column_step,
                           gemm->b.row_step,
                           gemm->c_row,
                           .accumulate = gemm->accumulate,
                           .lookahead = gemm->lookahead,
                           .input_clamp = gemm->input_clamp};
    keep_columns(gemm, (cpu_range){multiplier->sparse->multiply(&whole, panel, multiplier->cancel),
                                   gemm->columns});
}

/* Rows of b that lie far apart compete for a few sets of the cache, so many rows of a repay a copy.
 */
static void place_panel(const train_product_kernels *kernels, cpu_matrix b, train_product *product,
                        float *panel) {
    enum { FAR_FLOATS = 512, MANY_ROWS = 24 };
    bool by_rows = b.column_step == 1;
    product->b = b.data;
    product->b_step = b.row_step;
    if (by_rows && (b.row_step < FAR_FLOATS || product->rows < MANY_ROWS))
        return;
    product->b = panel;
    product->b_step = cpu_round_up(product->columns, kernels->lanes);
    if (by_rows)
        kernels->copy(&(train_block){product->depth, product->columns, b.data, panel, b.row_step,
                                     product->b_step});
    else
        kernels->transpose(&(train_block){product->columns, product->depth, b.data, panel,
                                          b.column_step, product->b_step});
}

void train_multiply(const train_multiplier *multiplier, train_gemm gemm, size_t part, size_t parts,
                    float *panel) {
    static const train_term whole = {0, 0};
    enum { MOST_DEPTH = 128, MOST_ROWS = 384 };
    const train_product_kernels *kernels = multiplier->kernels;
    if (parts > 1)
        take_share(&gemm, kernels->panel, part, parts);
    if (multiplier->library && is_brief(&gemm) && multiply_by_library(multiplier->library, &gemm))
        return;
    if (multiplier->sparse && gemm.b.column_step == 1)
        skip_zeros(multiplier, &gemm, panel);
    size_t depth = cpu_divide_up(gemm.depth, cpu_divide_up(gemm.depth, MOST_DEPTH));
    train_product product = {.a_row = gemm.a.row_step,
                             .a_step = gemm.a.column_step,
                             .c_row = gemm.c_row,
                             .lookahead = gemm.lookahead,
                             .terms = &whole,
                             .term_count = 1,
                             .is_c_distant = gemm.rows * gemm.columns >= TRAIN_LARGE_FLOATS};
    for (size_t row = 0; row < gemm.rows; row += MOST_ROWS) {
        product.rows = cpu_min(MOST_ROWS, gemm.rows - row);
        for (size_t k = 0; k < gemm.depth && !ferry_cancel_flag_is_set(multiplier->cancel);
             k += depth) {
            product.depth = cpu_min(depth, gemm.depth - k);
            product.a = gemm.a.data + row * product.a_row + k * product.a_step;
            product.accumulate = gemm.accumulate || k > 0;
            for (size_t column = 0; column < gemm.columns; column += product.columns) {
                size_t left = gemm.columns - column;
                product.columns = left < 2 * kernels->panel ? left : kernels->panel;
                product.c = gemm.c + row * gemm.c_row + column;
                product.input_clamp = train_input_clamp_part(
                    k + depth < gemm.depth ? (train_input_clamp){0} : gemm.input_clamp,
                    row * gemm.c_row + column, column);
                cpu_matrix b = gemm.b;
                b.data += k * b.row_step + column * b.column_step;
                place_panel(kernels, b, &product, panel);
                kernels->multiply(&product);
            }
        }
    }
}
