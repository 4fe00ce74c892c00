/* The product on a GPU. A group of SIDE x SIDE items computes a tile, each item ROWS x COLUMNS of
 * it, SIDE apart so that neighbouring items store neighbouring columns. Slabs of SIDE along the
 * depth pass through local memory, and the next is fetched while one is multiplied. */

#if ROWS == 1
typedef float row_vector;
#else
typedef JOIN(float, ROWS) row_vector;
#endif
typedef JOIN(float, COLUMNS) column_vector;

typedef union row_values {
    row_vector all;
    float at[ROWS];
} row_values;

typedef union column_values {
    column_vector all;
    float at[COLUMNS];
} column_values;

#define EACH_RESULT UNROLL for (int i = 0; i < ROWS; i++) UNROLL for (int j = 0; j < COLUMNS; j++)
#define IS_OWN                                                                                     \
    ((first_row + down + i * SIDE < p.rows) & (first_column + across + j * SIDE < p.columns))

kernel __attribute__((reqd_work_group_size(SIDE, SIDE, 1))) void product_tiled(PRODUCT_ARGUMENTS) {
    OPEN_PRODUCT;
    /* The extra column spreads a slab's rows over the memory banks. */
    local row_vector a_slab[2][SIDE][SIDE + 1];
    local column_vector b_slab[2][SIDE][SIDE + 1];

    const int across = get_local_id(0), down = get_local_id(1);
    const int first_column = get_group_id(0) * (SIDE * COLUMNS);
    const int first_row = get_group_id(1) * (SIDE * ROWS);
    const int split = (int)get_group_id(2) % p.splits, batch = (int)get_group_id(2) / p.splits;
    const int begin = split * p.split_depth, end = min(begin + p.split_depth, p.depth);

    /* An item fetches at one depth, chosen so that neighbouring items read neighbouring memory.
     * Past the edge it repeats the last row or column, whose sums are not stored. */
    const int a_depth = p.a_along_depth ? across : down, a_lane = p.a_along_depth ? down : across;
    const int b_depth = p.b_along_depth ? across : down, b_lane = p.b_along_depth ? down : across;
    const digits batch_digits = split_index(batch, p.batch_radix);
    int a_at[ROWS], b_at[COLUMNS], b_y[COLUMNS], b_x[COLUMNS];
    UNROLL for (int i = 0; i < ROWS; i++) {
        digits row = split_index(min(first_row + a_lane + i * SIDE, p.rows - 1), p.row_radix);
        a_at[i] = p.a_start + offset_of(batch_digits, p.a_batch) + offset_of(row, p.a_row);
    }
    UNROLL for (int j = 0; j < COLUMNS; j++) {
        digits column =
            split_index(min(first_column + b_lane + j * SIDE, p.columns - 1), p.column_radix);
        b_at[j] = p.b_start + offset_of(batch_digits, p.b_batch) + offset_of(column, p.b_column);
        b_y[j] = p.y_start + offset_of(column, p.y_column);
        b_x[j] = p.x_start + offset_of(column, p.x_column);
    }

    float sums[ROWS][COLUMNS];
    EACH_RESULT sums[i][j] = 0.0f;

    int side = 0;
    for (int slab = begin; slab < end + SIDE; slab += SIDE, side ^= 1) {
        row_values next_a;
        column_values next_b;
        const int a_offset = offset_of(split_index(slab + a_depth, p.depth_radix), p.a_depth);
        UNROLL for (int i = 0; i < ROWS; i++)
            next_a.at[i] = slab + a_depth < end ? LOAD(a, a_at[i] + a_offset) : 0.0f;
        const digits depth = split_index(slab + b_depth, p.depth_radix);
        const int b_offset = offset_of(depth, p.b_depth);
        const int y = offset_of(depth, p.y_depth), x = offset_of(depth, p.x_depth);
        UNROLL for (int j = 0; j < COLUMNS; j++) {
            bool inside = (slab + b_depth < end) & ((uint)(b_y[j] + y) < (uint)p.height) &
                          ((uint)(b_x[j] + x) < (uint)p.width);
            next_b.at[j] = inside ? LOAD(b, b_at[j] + b_offset) : 0.0f;
        }

        if (slab > begin) {
            UNROLL for (int k = 0; k < SIDE; k++) {
                row_values left = {a_slab[side ^ 1][k][down]};
                column_values right = {b_slab[side ^ 1][k][across]};
                EACH_RESULT sums[i][j] += left.at[i] * right.at[j];
            }
        }
        a_slab[side][a_depth][a_lane] = next_a.all;
        b_slab[side][b_depth][b_lane] = next_b.all;
        barrier(CLK_LOCAL_MEM_FENCE);
    }

    int rows[ROWS], columns[COLUMNS], row_at[ROWS], column_at[COLUMNS];
    UNROLL for (int i = 0; i < ROWS; i++) {
        rows[i] = min(first_row + down + i * SIDE, p.rows - 1);
        row_at[i] = p.splits > 1 ? PARTIAL_AT(split, batch, rows[i], 0) : ROW_IN_C(batch, rows[i]);
    }
    UNROLL for (int j = 0; j < COLUMNS; j++) {
        columns[j] = min(first_column + across + j * SIDE, p.columns - 1);
        column_at[j] = p.splits > 1 ? columns[j] : COLUMN_IN_C(columns[j]);
    }
    if (p.splits > 1) {
        EACH_RESULT if (IS_OWN) partial[row_at[i] + column_at[j]] = sums[i][j];
        return;
    }

    /* Every load comes before the first store, or each would wait for the one before it. */
    if (p.after.has_bias)
        EACH_RESULT sums[i][j] += LOAD(bias, BIAS_AT(batch, rows[i], columns[j]));
    if (p.after.has_residual)
        EACH_RESULT sums[i][j] += IS_OWN ? LOAD(residual, row_at[i] + column_at[j]) : 0.0f;
    if (p.after.hard_swish)
        EACH_RESULT sums[i][j] = HARD_SWISH(sums[i][j]);
    EACH_RESULT sums[i][j] = CLAMP(sums[i][j], p.after.low, p.after.high);
#if CHAIN
    /* A chain is long, so its code is not repeated for each sum. */
    float values[ROWS * COLUMNS];
    int places[ROWS * COLUMNS];
    EACH_RESULT {
        values[i * COLUMNS + j] = sums[i][j];
        places[i * COLUMNS + j] = IS_OWN ? row_at[i] + column_at[j] : -1;
    }
    UNROLL_UNLESS_CHAINED for (int i = 0; i < ROWS * COLUMNS; i++)
        if (places[i] >= 0)
            STORE(c, places[i], CHAINED_ONE(values[i], places[i]));
#else
    EACH_RESULT if (IS_OWN) STORE(c, row_at[i] + column_at[j], sums[i][j]);
#endif
}
