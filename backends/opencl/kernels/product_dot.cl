/* The product when it has too few rows or columns to fill a tile, and both operands lie along the
 * depth: a work-group for each result. */
kernel void product_dot(PRODUCT_ARGUMENTS) {
    OPEN_PRODUCT;
    GROUP_MEMORY;
    const int result = get_group_id(0), batch = get_group_id(1);
    const int row = result / p.columns, column = result % p.columns;
    const digits batch_digits = split_index(batch, p.batch_radix);
    a += p.a_start + offset_of(batch_digits, p.a_batch) +
         offset_of(split_index(row, p.row_radix), p.a_row);
    b += p.b_start + offset_of(batch_digits, p.b_batch) +
         offset_of(split_index(column, p.column_radix), p.b_column);

    /* Four pairs of loads are in flight at once. */
    const int whole = p.depth / VECTOR * VECTOR, stride = MEMBERS * VECTOR;
    float_lanes sums = {0.0f};
    int at = MEMBER * VECTOR;
    for (; at + 3 * stride < whole; at += 4 * stride) {
        floats terms = 0.0f;
        UNROLL for (int i = 0; i < 4; i++)
            terms += LOAD_VECTOR(a, at + i * stride) * LOAD_VECTOR(b, at + i * stride);
        sums.all += terms;
    }
    for (; at < whole; at += stride)
        sums.all += LOAD_VECTOR(a, at) * LOAD_VECTOR(b, at);
    float sum = 0.0f;
    for (int k = whole + MEMBER; k < p.depth; k += MEMBERS)
        sum += LOAD(a, k) * LOAD(b, k);
    UNROLL for (int lane = 0; lane < VECTOR; lane++)
        sum += sums.at[lane];
    sum = ACROSS_GROUP(REDUCE_SUM, sum);
    if (MEMBER == 0)
        FINISH(sum, BIAS_AT(batch, row, column),
               ROW_IN_C(batch, row) + COLUMN_IN_C(column));
}
