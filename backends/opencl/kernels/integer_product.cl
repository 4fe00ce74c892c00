/* Convolutions and matrix products of 8-bit values. A work item computes four channels of four
 * rows, four bytes of the depth at a time. Its neighbours have the next channels, so they read the
 * same inputs and neighbouring weights. With WORDS the inputs are int16, and an item has two rows,
 * whose high and low bytes count as four rows of uint8. */

/* DOT adds four products of a signed weight and an input, which is unsigned where X_OFFSET is
 * 128. */
#if HAS_KHR_DOT && defined(__opencl_c_integer_dot_product_input_4x8bit_packed)
#define X_OFFSET 0
#define DOT(w, x, sum) ((sum) + dot_4x8packed_ss_int(w, x))
#elif HAS_ARM_DOT
#pragma OPENCL EXTENSION cl_arm_integer_dot_product_int8 : enable
#define X_OFFSET 0
#define DOT(w, x, sum) ((sum) + arm_dot(as_char4(w), as_char4(x)))
#elif HAS_QCOM_DOT
#pragma OPENCL EXTENSION cl_qcom_dot_product8 : enable
#define X_OFFSET 128
#define DOT qcom_dot8_acc
#elif HAS_DP4A
#define X_OFFSET 0
#define DOT dp4a
INLINE int dp4a(uint w, uint x, int sum) {
    __asm__("dp4a.s32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(w), "r"(x));
    return sum;
}
#else
#define X_OFFSET 128
#endif

INLINE int4 dot_quad(uint4 w, uint x, int4 sums) {
#ifdef DOT
    return (int4)(DOT(w.x, x, sums.x), DOT(w.y, x, sums.y), DOT(w.z, x, sums.z),
                  DOT(w.w, x, sums.w));
#else
    UNROLL for (int k = 0; k < 32; k += 8)
        sums += (as_int4(w << (24 - k)) >> 24) * (int)(x >> k & 255);
    return sums;
#endif
}

#define ONES 0x01010101u
#define ROW(i) ((4 * tile + (i)) >> WORDS)
#define EACH_ROW UNROLL for (int i = 0; i < 4; i++)

#if WORDS
#define BYTE_OF(i, value) (((value) + 32768) >> ((i) % 2 ? 0 : 8) & 255)
#define LOAD_INPUTS(i, at, count)                                                                  \
    convert_uchar4(BYTE_OF(i, load_integers(STORED_INT16, x, at, 1, count)))
#else
#define BYTE_OF(i, value) (value)
#define LOAD_INPUTS(i, at, count) load_bytes(x, at, 1, count)
#endif

INLINE uint4 widen_nibbles(ushort4 nibbles) {
    uint4 bytes = convert_uint4(nibbles);
    bytes = (bytes | bytes << 8) & 0x00ff00ffu;
    bytes = (bytes | bytes << 4) & 0x0f0f0f0fu;
    return bytes | (bytes & 0x08080808u) * 30;
}

kernel void integer_product(BUFFER(x), BUFFER(grids), BUFFER(weights), BUFFER(terms),
                            BUFFER(residual), BUFFER(y), const integer_params p) {
    OPEN(const uchar, x);
    OPEN(const float2, grids);
    OPEN(const uchar, weights);
    OPEN(const int4, terms);
    OPEN(const uchar, residual);
    OPEN(uchar, y);
    SLICE_MEMORY(uint4);
    const int part = get_group_id(2);
    int tile = min((int)get_global_id(0), p.items - 1);
    const int own_quad = take_digit(&tile, p.quads), channels = min(4, p.channels - 4 * own_quad);
    const int words = (p.depth + 3) / 4;
    const int x_shift = X_OFFSET - (p.x.type == STORED_INT8 ? 0 : 128);
    const uint x_flip = x_shift ? 0x80808080u : 0;

    int origins[4], tops[4], lefts[4], zeros[4], x_sums[4];
    float scales[4];
    int4 sums[4], weight_sums = 0;
    EACH_ROW {
        const int row = min(ROW(i), p.rows - 1);
        const digits pixel = split_index(row, p.pixel_radix);
        origins[i] = part * p.x_part + pixel.outer * p.height * p.width * p.x_pixel;
        tops[i] = pixel.middle * p.stride_y - p.top;
        lefts[i] = pixel.inner * p.stride_x - p.left;
        const float2 grid = p.is_dynamic ? grids[divide(part * p.rows_part + row, p.rows_per_grid)]
                                         : (float2)(0.0f, (float)p.x.zero_point);
        scales[i] = grid.x;
        zeros[i] = BYTE_OF(i, (int)grid.y) + x_shift;
        sums[i] = x_sums[i] = 0;
    }

    for (int down = 0, tap = 0; down < p.filter_height; down++) {
        for (int across = 0; across < p.filter_width; across++, tap++) {
            int at[4];
            EACH_ROW {
                int row = tops[i] + down * p.dilation_y, column = lefts[i] + across * p.dilation_x;
                bool inside = (row | column) >= 0;
                row = max(row, 0), column = max(column, 0);
                inside &= (take_digit(&row, p.spread_y) | take_digit(&column, p.spread_x)) == 0;
                inside &= (row < p.height) & (column < p.width);
                at[i] = inside ? origins[i] + (row * p.width + column) * p.x_pixel : -1;
            }
            for (int word = SLICE; word < words; word += SLICES) {
                const int count = min(4, p.depth - 4 * word);
                const uint real = 0xffffffffu >> (32 - 8 * count);
#if PACKED
                const int index =
                    part * p.weights_part + (tap * words + word) * p.quads.value + own_quad;
                const uint4 w = p.weight_bits == 8
                                    ? ((const global uint4 *)weights)[index]
                                    : widen_nibbles(((const global ushort4 *)weights)[index]);
#else
                const int first = part * p.weights_part + tap * p.weights_tap +
                                  4 * (word * p.weights_depth + own_quad * p.weights_channel);
                const int4 lanes = LANES(first, p.weights_channel, channels);
#define WORD(lane) as_uint(load_bytes(weights, lane, p.weights_depth, count))
                uint4 w = (uint4)(WORD(lanes.x), WORD(lanes.y), WORD(lanes.z), WORD(lanes.w));
                w = (w ^ (p.weights.type == STORED_UINT8 ? 0x80808080u : 0)) & real;
                weight_sums = dot_quad(w, ONES, weight_sums);
#endif
                EACH_ROW {
                    const uint inputs =
                        at[i] < 0 ? (uint)(zeros[i] & 255) * ONES
                                  : as_uint(LOAD_INPUTS(i, at[i] + 4 * word, count)) ^ x_flip;
                    sums[i] = dot_quad(w, inputs, sums[i]);
                    if (p.has_weight_zero_points)
                        x_sums[i] += dot_quad(ONES & real, inputs, 0).x - count * zeros[i];
                }
            }
        }
    }

    /* The sum of (x - x0)(w - w0) is that of x w, less x0 times that of w and w0 times that of
     * x - x0. Terms may pass an int's range though the total does not, so they wrap. */
    terms += (part * p.terms_part + own_quad) * TERM_VECTORS;
    if (PACKED && SLICE == 0)
        weight_sums = terms[TERM_WEIGHT_SUM];
    EACH_ROW {
        sums[i] = as_int4(as_uint4(sums[i]) - (uint)zeros[i] * as_uint4(weight_sums) -
                          (uint)x_sums[i] * as_uint4(terms[TERM_ZERO_POINT]));
        uint4 total = as_uint4(sums[i]);
        ADD_SLICES(total);
        sums[i] = as_int4(total);
    }
    if (SLICE > 0 || (int)get_global_id(0) >= p.items)
        return;
    EACH_ROW {
        if (ROW(i) >= p.rows)
            break;
        const int at = part * p.y_part + ROW(i) * p.y_row + 4 * own_quad;
#if WORDS
        const float4 total = convert_float4(sums[i & 2]) * 256.0f + convert_float4(sums[i]);
        if (i % 2)
            store_integers(STORED_INT16, y, at, 1, channels,
                           requantize_words(total, terms, p.y.zero_point, p.low, p.high));
#else
        if (p.is_dynamic) {
            store_floats((global element *)y, at, 1, channels,
                         scale_back(sums[i], terms, scales[i], p.low, p.high));
            continue;
        }
        int4 steps = requantize(sums[i], terms, p.y.zero_point, p.low, p.high);
        if (p.has_residual) {
            const int4 added = widen_bytes(p.residual.type, load_bytes(residual, at, 1, channels));
            const float4 total = real_values(p.y, steps) + real_values(p.residual, added);
            steps = stored_values(p.sum, WITHIN(float4, total, p.sum_low, p.sum_high));
        }
        store_integers(STORED_INT8, y, at, 1, channels, steps);
#endif
    }
}
