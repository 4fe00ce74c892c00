/* Attention without its matrix of scores. A work-group takes four queries, one in each lane of a
 * vector, through the keys a tile at a time, and rescales its sums whenever the largest score
 * grows. ROOM is at least the depth, the width and MAX_GROUP. */

/* Below this, exp() gives zero. */
#define NEGLIGIBLE -110.0f

INLINE float4 across_queries(local float4 *shared, bool sums, float4 value) {
#if !SERIAL
    shared[MEMBER] = value;
    MEET;
    for (int reach = MEMBERS / 2; reach > 0; reach /= 2) {
        if (MEMBER < reach) {
            const float4 own = shared[MEMBER], other = shared[MEMBER + reach];
            shared[MEMBER] = sums ? own + other : MAXIMUM(own, other);
        }
        MEET;
    }
    value = shared[0];
    MEET;
#endif
    return value;
}

kernel void attention(BUFFER(q), BUFFER(k), BUFFER(v), BUFFER(mask), BUFFER(y), BUFFER(partial),
                      const attention_params p) {
    OPEN(const element, q);
    OPEN(const element, k);
    OPEN(const element, v);
    OPEN(const uchar, mask);
    OPEN(element, y);
    OPEN(float4, partial);
    local float4 queries[ROOM], totals[ROOM], weights[ATTENTION_TILE], shared[MAX_GROUP];

    int matrix = get_group_id(0);
    const int first = take_digit(&matrix, p.query_blocks) * 4, count = min(4, p.queries - first);
    const digits place = split_index(matrix, p.matrix_radix);
    const int begin = get_group_id(1) * p.split_keys, end = min(begin + p.split_keys, p.keys);
    const int mask_at = MATRIX_START(p.mask, place) + first * p.mask.row;
    q += MATRIX_START(p.q, place) + first * p.q.row;
    k += MATRIX_START(p.k, place);
    v += MATRIX_START(p.v, place);
    EACH(i, p.depth) queries[i] = load_floats(q, i * p.q.column, p.q.row, count);
    EACH(i, p.width * p.parts) totals[i] = 0.0f;
    MEET;

    /* Queries that see the first key owe nothing to a hidden one, in whichever split it lies. */
    int4 replaces;
    float4 largest = load_mask(mask, mask_at, p.mask.row, count, p.masking, p.fill, &replaces);
    largest = largest > 1e-9f * HIDDEN ? (float4)(0.1f * HIDDEN) : (float4)(-INFINITY);
    float4 sum = 0.0f;
    for (int tile = begin; tile < end; tile += ATTENTION_TILE) {
        const int keys = min(ATTENTION_TILE, end - tile);
        float4 top = -INFINITY;
        EACH(i, keys) {
            const float4 masked = load_mask(mask, mask_at + (tile + i) * p.mask.column, p.mask.row,
                                            count, p.masking, p.fill, &replaces);
            const int depth = all(replaces) ? 0 : p.depth, key = (tile + i) * p.k.row;
            float4 score = 0.0f;
            for (int d = 0; d < depth; d++)
                score += queries[d] * LOAD(k, key + d * p.k.column);
            score *= p.alpha;
            if (p.cap > 0.0f)
                score = p.cap * tanh(score);
            weights[i] = score = replaces ? masked : score + masked;
            top = MAXIMUM(top, score);
        }
        top = across_queries(shared, false, top);

        const float4 grown = MAXIMUM(largest, top), base = grown == -INFINITY ? 0.0f : grown;
        const float4 shrink = exp(p.beta * (largest - base));
        const int live = all(p.beta * (top - base) < NEGLIGIBLE) ? 0 : keys;
        largest = grown;
        sum *= shrink;
        EACH(i, live) sum += weights[i] = exp(p.beta * (weights[i] - base));
        MEET;

        /* Neighbouring items read neighbouring values, whichever way those lie. */
        EACH(slot, p.width * p.parts) {
            const int part = p.v.row == 1 ? slot % p.parts : slot / p.width;
            const int column = p.v.row == 1 ? slot / p.parts : slot % p.width;
            const int values = tile * p.v.row + column * p.v.column;
            float4 total = totals[part * p.width + column] * shrink;
            for (int i = part; i < live; i += p.parts)
                total += weights[i] * LOAD(v, values + i * p.v.row);
            totals[part * p.width + column] = total;
        }
        MEET;
    }
    sum = across_queries(shared, true, sum);

    const int own = (get_group_id(0) * p.splits + get_group_id(1)) * (p.width + 2);
    const int result = MATRIX_START(p.y, place) + first * p.y.row;
    EACH(column, p.width) {
        float4 total = 0.0f;
        for (int part = 0; part < p.parts; part++)
            total += totals[part * p.width + column];
        if (p.leaves_sums)
            partial[own + 2 + column] = total;
        else
            store_floats(y, result + column * p.y.column, p.y.row, count, total / sum);
    }
    if (p.leaves_sums && MEMBER == 0) {
        partial[own] = largest;
        partial[own + 1] = sum;
    }
}
