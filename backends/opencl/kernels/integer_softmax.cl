/* LiteRT's softmax of int16, which interpolates in two tables, with a work-group for each row. */

INLINE int interpolate(const global short *table, int position) {
    position = clamp(position, 0, 65535);
    const int low = table[position / 128], high = table[position / 128 + 1];
    return low + (((high - low) * (position % 128) + 64) >> 7);
}

#define EXPONENTIAL(i)                                                                             \
    interpolate(tables,                                                                            \
                65535 + rescale((int4)(x[i] - largest), (int4)p.fraction, (int4)p.exponent).x)

kernel void integer_softmax(BUFFER(x), BUFFER(tables), BUFFER(y), const word_softmax_params p) {
    OPEN(const short, x);
    OPEN(const short, tables);
    OPEN(short, y);
    GROUP_MEMORY;
    x += get_group_id(0) * p.length;
    y += get_group_id(0) * p.length;
    int largest = SHRT_MIN;
    for (int i = MEMBER; i < p.length; i += MEMBERS)
        largest = max(largest, (int)x[i]);
    largest = (int)ACROSS_GROUP(REDUCE_MAX, (float)largest);
    int own = 0;
    for (int i = MEMBER; i < p.length; i += MEMBERS)
        own += EXPONENTIAL(i);
    /* Floats add up each half exactly. */
    int sum = (int)ACROSS_GROUP(REDUCE_SUM, (float)(own >> 16)) << 16;
    sum += (int)ACROSS_GROUP(REDUCE_SUM, (float)(own & 65535));

    const int shift = 31 - clz(sum);
    const int mantissa = shift > 16 ? ((sum >> (shift - 17)) + 1) >> 1 : sum << (16 - shift);
    const int inverse = interpolate(tables + WORD_TABLE_ENTRIES, mantissa - 65536);
    for (int i = MEMBER; i < p.length; i += MEMBERS)
        y[i] = min((EXPONENTIAL(i) * inverse + (1 << shift >> 1)) >> shift, SHRT_MAX);
}
