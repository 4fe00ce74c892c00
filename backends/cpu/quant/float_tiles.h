/* The `multiply_floats` kernel of product.h, for product_kernels.h. Results leave the registers as
 * floats, so they are on their way to memory while the next tile is summed. */
#ifndef FERRY_CPU_QUANT_FLOAT_TILES_H
#define FERRY_CPU_QUANT_FLOAT_TILES_H

SIMD_INLINE void store_floats(const quant_float_gemm *gemm, ivec sums[][4], size_t row,
                              size_t column, int height) {
    const cpu_sink *sink = &gemm->sink;
    const size_t rows = gemm->rows - row, step = sink->row_step, addend_step = sink->addend_step;
    const bool clamps = sink->low > -INFINITY || sink->high < INFINITY;
    const float *scales = gemm->scales + column;
    const float *bias = sink->bias ? sink->bias + column : NULL;
    const float *addend = sink->addend ? sink->addend + row * addend_step + column : NULL;
    float *to = sink->data + row * step + column;
    SIMD_UNROLL
    for (int r = 0; r < height; r++) {
        if (r > 0 && (size_t)r >= rows)
            break;
        const float scale = gemm->grids[row + r].scale;
        vec results[TILE_PANELS];
        SIMD_UNROLL
        for (int p = 0; p < TILE_PANELS; p++)
            results[p] = vec_from_int(sums[r][p]) * (vec_load(scales + p * VEC_LANES) * scale) +
                         (bias ? vec_load(bias + p * VEC_LANES) : vec_zero());
        if (addend) {
            SIMD_UNROLL
            for (int p = 0; p < TILE_PANELS; p++)
                results[p] += vec_load(addend + r * addend_step + p * VEC_LANES);
        }
        if (clamps) {
            SIMD_UNROLL
            for (int p = 0; p < TILE_PANELS; p++)
                results[p] = vec_clamp(results[p], vec_splat(sink->low), vec_splat(sink->high));
        }
        SIMD_UNROLL
        for (int p = 0; p < TILE_PANELS; p++)
            vec_store(to + r * step + p * VEC_LANES, results[p]);
    }
}

SIMD_INLINE void fetch_tile(const float *corner, size_t step, int height) {
    uintptr_t row = (uintptr_t)corner;
    SIMD_UNROLL
    for (int r = 0; r < height; r++, row += step * sizeof(float)) {
        SIMD_UNROLL
        for (size_t at = 0; at < TILE_PANELS * sizeof(vec); at += CPU_LINE_BYTES)
            cpu_fetch_line(row + at);
    }
}

/* Rows past the last repeat it, and are not stored. */
SIMD_INLINE void multiply_float_tile(const quant_float_gemm *gemm, size_t row, size_t column,
                                     int height, cpu_fetcher *ahead) {
    const cpu_sink *sink = &gemm->sink;
    SIMD_FORGET(gemm);
    fetch_tile(sink->data + row * sink->row_step + column, sink->row_step, height);
    if (sink->addend && sink->addend != sink->data)
        fetch_tile(sink->addend + row * sink->addend_step + column, sink->addend_step, height);
    ivec sums[6][4];
    const int8_t *values[6];
    SIMD_UNROLL
    for (int r = 0; r < height; r++) {
        const size_t own = cpu_min(row + r, gemm->rows - 1);
        const uint32_t zero = -(uint32_t)(gemm->grids[own].zero + gemm->offset);
        values[r] = gemm->staged + own * gemm->row_bytes;
        SIMD_UNROLL
        for (int p = 0; p < TILE_PANELS; p++)
            sums[r][p] = (ivec)((uvec)ivec_load(gemm->weight_sums + column + p * VEC_LANES) * zero);
    }
    const size_t panel_bytes = gemm->steps * STEP_VALUES, end = gemm->steps * sizeof(int32_t);
    const int8_t *weights = gemm->weights + column / VEC_LANES * panel_bytes;
    size_t at = 0;
    do {
        ivec step_weights[TILE_PANELS];
        SIMD_UNROLL
        for (int p = 0; p < TILE_PANELS; p++)
            step_weights[p] = load_weights(weights + p * panel_bytes);
        cpu_fetch(ahead);
        SIMD_UNROLL
        for (int r = 0; r < height; r++) {
            int32_t lane;
            memcpy(&lane, values[r] + at, sizeof lane);
            SIMD_UNROLL
            for (int p = 0; p < TILE_PANELS; p++)
                sums[r][p] = dot_splat(sums[r][p], ivec_splat(lane), step_weights[p]);
        }
        weights += STEP_VALUES;
    } while ((at += sizeof(int32_t)) != end);
    SIMD_FORGET(gemm);
    store_floats(gemm, sums, row, column, height);
}

static size_t multiply_floats(const quant_float_gemm *gemm) {
    const size_t width = (size_t)TILE_PANELS * VEC_LANES, tiles = cpu_divide_up(gemm->rows, 6);
    const size_t stride = cpu_min(cpu_divide_up(width * DEPTH, tiles), CPU_LINE_BYTES);
    size_t column = 0;
    for (; column + width <= gemm->sink.columns; column += width) {
        /* The tiles fetch the next panels between them. */
        const int8_t *next = gemm->weights + (column + width) * gemm->steps * DEPTH;
        cpu_fetcher ahead = {
            (uintptr_t)(column + width < gemm->sink.columns ? next : gemm->next_weights), stride};
        size_t row = 0;
        for (; row + 4 < gemm->rows; row += 6)
            multiply_float_tile(gemm, row, column, 6, &ahead);
        for (; row < gemm->rows; row += 2)
            multiply_float_tile(gemm, row, column, 2, &ahead);
    }
    return column;
}

#endif
