/* Adds up the splits of an attention. Each has its largest score, its sum and its totals. */
kernel void attention_join(BUFFER(partial), BUFFER(y), const attention_params p) {
    OPEN(const float4, partial);
    OPEN(element, y);
    const int item = get_global_id(0), column = item % p.width, size = p.width + 2;
    int matrix = item / p.width;
    if (matrix >= p.groups)
        return;
    partial += matrix * p.splits * size;
    float4 largest = -INFINITY, sum = 0.0f, total = 0.0f;
    for (int split = 0; split < p.splits; split++)
        largest = MAXIMUM(largest, partial[split * size]);
    for (int split = 0; split < p.splits; split++) {
        const float4 share = exp(p.beta * (partial[split * size] - largest));
        sum += share * partial[split * size + 1];
        total += share * partial[split * size + 2 + column];
    }
    const int first = take_digit(&matrix, p.query_blocks) * 4;
    const digits place = split_index(matrix, p.matrix_radix);
    const int result = MATRIX_START(p.y, place) + first * p.y.row;
    store_floats(y, result + column * p.y.column, p.y.row, min(4, p.queries - first), total / sum);
}
