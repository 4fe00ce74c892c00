/* The product on a CPU, which has caches and wide vectors in place of local memory. One work item
 * gathers a panel of b, two vectors wide, and multiplies it by a block of rows, ROWS at a time. */

#define PANEL_DEPTH 128

/* Where one vector of columns lies. */
typedef struct column_span {
    int_lanes b_at, c_at;
    ints y, x;
    int count;
    bool b_adjacent, c_adjacent;
} column_span;

INLINE void locate_columns(const product_params *p, int batch, int first, column_span *span) {
    int_lanes y, x;
    const int b_start = p->b_start + offset_of(split_index(batch, p->batch_radix), p->b_batch);
    span->count = clamp(p->columns - first, 0, VECTOR);
    span->b_adjacent = span->c_adjacent = true;
    for (int lane = 0; lane < VECTOR; lane++) {
        digits column = split_index(min(first + lane, p->columns - 1), p->column_radix);
        span->b_at.at[lane] = b_start + offset_of(column, p->b_column);
        span->c_at.at[lane] = offset_of(column, p->c_column);
        y.at[lane] = p->y_start + offset_of(column, p->y_column);
        x.at[lane] = p->x_start + offset_of(column, p->x_column);
    }
    for (int lane = 1; lane < span->count; lane++) {
        span->b_adjacent &= span->b_at.at[lane] == span->b_at.at[0] + lane;
        span->c_adjacent &= span->c_at.at[lane] == span->c_at.at[0] + lane;
    }
    span->y = y.all;
    span->x = x.all;
}

INLINE floats gather(const product_params *p, const global element *b, const column_span *span,
                     int offset, int y, int x) {
    const ints inside = (span->y + y >= 0) & (span->y + y < p->height) & (span->x + x >= 0) &
                        (span->x + x < p->width);
    const int first = span->b_at.at[0] + offset;
    float_lanes values;
    if (span->b_adjacent && first >= 0 && first + VECTOR <= p->b_elements) {
        values.all = LOAD_VECTOR(b, first);
    } else {
        const int_lanes at = {(span->b_at.all + offset) & inside};
        UNROLL for (int lane = 0; lane < VECTOR; lane++)
            values.at[lane] = LOAD(b, at.at[lane]);
    }
    return inside ? values.all : 0.0f;
}

kernel __attribute__((reqd_work_group_size(1, 1, 1))) void product_panel(PRODUCT_ARGUMENTS) {
    OPEN_PRODUCT;
    const int first_column = get_group_id(0) * (2 * VECTOR);
    const int first_row = get_group_id(1) * p.row_block;
    const int rows = min(p.row_block, p.rows - first_row);
    const int split = (int)get_group_id(2) % p.splits, batch = (int)get_group_id(2) / p.splits;
    const int begin = split * p.split_depth, end = min(begin + p.split_depth, p.depth);
    const int a_start = p.a_start + offset_of(split_index(batch, p.batch_radix), p.a_batch);
    column_span spans[2];
    for (int part = 0; part < 2; part++)
        locate_columns(&p, batch, first_column + part * VECTOR, &spans[part]);

    floats sums[MAX_ROW_BLOCK][2], panel[PANEL_DEPTH][2];
    int a_offsets[PANEL_DEPTH];
    int slab = begin;
    do {
        const int depth = min(PANEL_DEPTH, end - slab);
        for (int k = 0; k < depth;) {
            /* Only the inner digit changes along a run. */
            const digits index = split_index(slab + k, p.depth_radix);
            const int run_end = min(depth, k + p.depth_radix.inner.value - index.inner);
            int a_offset = offset_of(index, p.a_depth), b_offset = offset_of(index, p.b_depth);
            int y = offset_of(index, p.y_depth), x = offset_of(index, p.x_depth);
            for (; k < run_end; k++) {
                a_offsets[k] = a_offset;
                panel[k][0] = gather(&p, b, &spans[0], b_offset, y, x);
                panel[k][1] = gather(&p, b, &spans[1], b_offset, y, x);
                a_offset += p.a_depth.inner;
                b_offset += p.b_depth.inner;
                y += p.y_depth.inner;
                x += p.x_depth.inner;
            }
        }
        for (int row = 0; row < rows; row += ROWS) {
            const global element *a_rows[ROWS];
            floats tile[ROWS][2];
            UNROLL for (int i = 0; i < ROWS; i++) {
                digits index = split_index(min(first_row + row + i, p.rows - 1), p.row_radix);
                a_rows[i] = a + a_start + offset_of(index, p.a_row);
                tile[i][0] = slab > begin ? sums[row + i][0] : 0.0f;
                tile[i][1] = slab > begin ? sums[row + i][1] : 0.0f;
            }
            for (int k = 0; k < depth; k++) {
                UNROLL for (int i = 0; i < ROWS; i++) {
                    const float left = LOAD(a_rows[i], a_offsets[k]);
                    tile[i][0] += left * panel[k][0];
                    tile[i][1] += left * panel[k][1];
                }
            }
            UNROLL for (int i = 0; i < ROWS; i++) {
                sums[row + i][0] = tile[i][0];
                sums[row + i][1] = tile[i][1];
            }
        }
        slab += PANEL_DEPTH;
    } while (slab < end);

    for (int row = first_row; row < first_row + rows; row++) {
        const int row_at = ROW_IN_C(batch, row);
        for (int part = 0; part < 2 && spans[part].count; part++) {
            const column_span *span = &spans[part];
            const int column = first_column + part * VECTOR;
            float_lanes sum = {sums[row - first_row][part]};
            if (p.splits > 1) {
                for (int lane = 0; lane < span->count; lane++)
                    partial[PARTIAL_AT(split, batch, row, column + lane)] = sum.at[lane];
            } else if (span->c_adjacent) {
                const int at = row_at + span->c_at.at[0];
                if (p.after.has_bias)
                    sum.all +=
                        load_lanes(bias, BIAS_AT(batch, row, column), p.bias_column, span->count);
                if (p.after.has_residual)
                    sum.all += load_lanes(residual, at, 1, span->count);
                sum.all = CHAINED(ACTIVATE(sum.all, p.after), at, 1, span->count);
                store_lanes(c, at, 1, span->count, sum.all);
            } else {
                for (int lane = 0; lane < span->count; lane++)
                    FINISH(sum.at[lane], BIAS_AT(batch, row, column + lane), row_at + span->c_at.at[lane]);
            }
        }
    }
}
