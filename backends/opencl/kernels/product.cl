/* What the product kernels share. */

#define PRODUCT_ARGUMENTS                                                                          \
    BUFFER(a), BUFFER(b), BUFFER(bias), BUFFER(residual), BUFFER(c), BUFFER(partial),              \
        CHAIN_ARGUMENTS const product_params p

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

#define FINISH(sum, bias_at, place)                                                                \
    do {                                                                                           \
        const int finished_at = (place);                                                           \
        float finished = (sum);                                                                    \
        if (p.after.has_bias)                                                                      \
            finished += LOAD(bias, bias_at);                                                       \
        if (p.after.has_residual)                                                                  \
            finished += LOAD(residual, finished_at);                                               \
        finished = CHAINED_ONE(ACTIVATE(finished, p.after), finished_at);                          \
        STORE(c, finished_at, finished);                                                           \
    } while (0)
