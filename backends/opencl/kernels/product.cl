/* What the product kernels share. */

#define PRODUCT_ARGUMENTS                                                                          \
    BUFFER(a), BUFFER(b), BUFFER(bias), BUFFER(residual), BUFFER(c), BUFFER(partial),              \
        const product_params p

#define OPEN_RESULTS                                                                               \
    OPEN(const element, bias);                                                                     \
    OPEN(const element, residual);                                                                 \
    OPEN(element, c);                                                                              \
    OPEN(float, partial)

#define OPEN_PRODUCT                                                                               \
    OPEN(const element, a);                                                                        \
    OPEN(const element, b);                                                                        \
    OPEN_RESULTS

#define ROW_IN_C(batch, row)                                                                       \
    (p.c_start + offset_of(split_index(batch, p.batch_radix), p.c_batch) +                         \
     offset_of(split_index(row, p.row_radix), p.c_row))
#define COLUMN_IN_C(column) offset_of(split_index(column, p.column_radix), p.c_column)
#define BIAS_AT(batch, row, column)                                                                \
    ((batch) * p.bias_batch + (row) * p.bias_row + (column) * p.bias_column)
#define PARTIAL_AT(split, batch, row, column)                                                      \
    ((((split) * p.batches + (batch)) * p.rows + (row)) * p.columns + (column))

INLINE void finish(float sum, epilogue after, const global element *bias, int bias_at,
                   const global element *residual, global element *c, int at) {
    if (after.has_bias)
        sum += LOAD(bias, bias_at);
    if (after.has_residual)
        sum += LOAD(residual, at);
    STORE(c, at, ACTIVATE(sum, after));
}
