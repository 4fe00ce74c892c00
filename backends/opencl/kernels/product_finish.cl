/* Adds up the slices of a product whose depth was split, always in the same order. */
kernel void product_finish(PRODUCT_ARGUMENTS) {
    OPEN_RESULTS;
    const int item = get_global_id(0), results = p.batches * p.rows * p.columns;
    if (item >= results)
        return;
    float sum = 0.0f;
    _Pragma("unroll 8") for (int split = 0; split < p.splits; split++)
        sum += partial[split * results + item];
    const int column = item % p.columns, row = item / p.columns % p.rows;
    const int batch = item / p.columns / p.rows;
    FINISH(sum, BIAS_AT(batch, row, column),
           ROW_IN_C(batch, row) + COLUMN_IN_C(column));
}
