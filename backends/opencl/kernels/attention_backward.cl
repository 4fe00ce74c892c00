/* The derivatives of attention, with the scores computed again. A work-group owns four queries, or
 * with BY_KEYS four keys, and goes through the others a tile at a time. A query has two rows, its
 * own and its result's derivative, and a key has its own and its value. The pass by queries leaves
 * in `offsets` each one's result times its derivative, which the softmax's derivative subtracts. */

#define TILE 128

#if BY_KEYS
#define OF_OWN(query, key) key
#define OF_OTHER(query, key) query
#else
#define OF_OWN(query, key) query
#define OF_OTHER(query, key) key
#endif

INLINE void store_derivative(global float *to, int at, int stride, int count, int accumulates,
                             float4 values) {
    store_floats(to, at, stride, count,
                 accumulates ? values + load_floats(to, at, stride, count) : values);
}

kernel void attention_backward(BUFFER(q), BUFFER(k), BUFFER(v), BUFFER(mask), BUFFER(dy),
                               BUFFER(sums), BUFFER(offsets), BUFFER(first_out), BUFFER(second_out),
                               const attention_params p) {
    OPEN(const float, q);
    OPEN(const float, k);
    OPEN(const float, v);
    OPEN(const uchar, mask);
    OPEN(const float, dy);
    OPEN(const float4, sums);
    OPEN(float4, offsets);
    OPEN(float, first_out);
    OPEN(float, second_out);
    local float4 firsts[MAX_GROUP], seconds[MAX_GROUP], slopes[TILE], first_totals[MAX_GROUP];
#if BY_KEYS
    local float4 weights[TILE], second_totals[MAX_GROUP];
#endif

    int matrix = get_group_id(0);
    const int begin = take_digit(&matrix, OF_OWN(p.query_blocks, p.key_blocks)) * 4;
    const int count = min(4, OF_OWN(p.queries, p.keys) - begin);
    const int others = OF_OTHER(p.queries, p.keys);
    const digits own = split_index(matrix, OF_OWN(p.matrix_radix, p.key_radix));
    const int4 shares =
        OF_OWN((int4)1, (int4)(p.k.shares[0].value, p.k.shares[1].value, p.k.shares[2].value, 1));
    digits place = {own.outer * shares.x, own.middle * shares.y, own.inner * shares.z};
    const int first_row = OF_OWN(p.q, p.k).row, first_column = OF_OWN(p.q, p.k).column;
    const int second_row = OF_OWN(p.y, p.v).row, second_column = OF_OWN(p.y, p.v).column;
    const int first_at = MATRIX_START(OF_OWN(p.q, p.k), place) + begin * first_row;
    const int second_at = MATRIX_START(OF_OWN(p.y, p.v), place) + begin * second_row;
    EACH(d, p.depth) {
        firsts[d] = load_floats(OF_OWN(q, k), first_at + d * first_column, first_row, count);
        first_totals[d] = 0.0f;
    }
    EACH(c, p.width) {
        seconds[c] = load_floats(OF_OWN(dy, v), second_at + c * second_column, second_row, count);
#if BY_KEYS
        second_totals[c] = 0.0f;
#endif
    }
    MEET;

#if !BY_KEYS
    sums += get_group_id(0) * (p.width + 2);
    const float4 largest = sums[0], sum = sums[1];
    float4 offset = 0.0f;
    for (int c = 0; c < p.width; c++)
        offset += seconds[c] * sums[2 + c];
    offset /= sum;
    if (MEMBER == 0)
        offsets[get_group_id(0)] = offset;
#endif

    const int tiles = (others + TILE - 1) / TILE;
    for (int turn = 0; turn < tiles * OF_OWN(p.wanted[0], p.sharers); turn++) {
        const int tile = turn % tiles * TILE, length = min(TILE, others - tile);
        const digits sharer = split_index(turn / tiles, p.share_radix);
        place.outer = own.outer * shares.x + sharer.outer;
        place.middle = own.middle * shares.y + sharer.middle;
        place.inner = own.inner * shares.z + sharer.inner;
        const global float *other_firsts = OF_OTHER(q, k) + MATRIX_START(OF_OTHER(p.q, p.k), place);
        const global float *other_seconds =
            OF_OTHER(dy, v) + MATRIX_START(OF_OTHER(p.y, p.v), place);
#define OTHER_FIRST(i, d)                                                                          \
    other_firsts[(tile + (i)) * OF_OTHER(p.q, p.k).row + (d) * OF_OTHER(p.q, p.k).column]
#define OTHER_SECOND(i, c)                                                                         \
    other_seconds[(tile + (i)) * OF_OTHER(p.y, p.v).row + (c) * OF_OTHER(p.y, p.v).column]
        const int mask_stride = OF_OWN(p.mask.row, p.mask.column);
        const int mask_step = OF_OTHER(p.mask.row, p.mask.column);
        const int mask_at = MATRIX_START(p.mask, place) + begin * mask_stride;

        EACH(i, length) {
#if BY_KEYS
            const int result = (place.outer * p.matrix_radix.middle.value + place.middle) *
                                   p.matrix_radix.inner.value + place.inner;
            const int block = result * p.query_blocks.value + (tile + i) / 4, lane = (tile + i) % 4;
            const global float *query_sums = (const global float *)(sums + block * (p.width + 2));
            const float largest = query_sums[lane], sum = query_sums[4 + lane];
            const float offset = ((const global float *)(offsets + block))[lane];
#endif
            int4 replaces;
            const float4 masked = load_mask(mask, mask_at + (tile + i) * mask_step, mask_stride,
                                            count, p.masking, p.fill, &replaces);
            const bool is_hidden = all(replaces);
            float4 score = 0.0f, passed = 0.0f, factor = p.alpha * p.beta;
            for (int d = 0; !is_hidden && d < p.depth; d++)
                score += firsts[d] * OTHER_FIRST(i, d);
            for (int c = 0; !is_hidden && c < p.width; c++)
                passed += seconds[c] * OTHER_SECOND(i, c);
            score *= p.alpha;
            if (p.cap > 0.0f) {
                score = tanh(score);
                factor *= p.cap * (1.0f - score * score);
                score *= p.cap;
            }
            score = replaces ? masked : score + masked;
            const float4 weight = exp(p.beta * fmin(score - largest, (float4)0.0f)) / sum;
            slopes[i] = replaces ? 0.0f : weight * (passed - offset) * factor;
#if BY_KEYS
            weights[i] = weight;
#endif
        }
        MEET;
        EACH(d, p.depth) {
            float4 total = first_totals[d];
            for (int i = 0; i < length; i++)
                total += slopes[i] * OTHER_FIRST(i, d);
            first_totals[d] = total;
        }
#if BY_KEYS
        EACH(c, p.width) {
            float4 total = second_totals[c];
            for (int i = 0; i < length; i++)
                total += weights[i] * OTHER_SECOND(i, c);
            second_totals[c] = total;
        }
#endif
        MEET;
    }

    EACH(d, p.wanted[BY_KEYS] ? p.depth : 0)
        store_derivative(first_out, first_at + d * first_column, first_row, count,
                         p.accumulates[BY_KEYS], first_totals[d]);
#if BY_KEYS
    EACH(c, p.wanted[2] ? p.width : 0)
        store_derivative(second_out, second_at + c * second_column, second_row, count,
                         p.accumulates[2], second_totals[c]);
#endif
}
