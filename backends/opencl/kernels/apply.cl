/* Updates a weight and its optimizer's state in place. */
kernel void apply(BUFFER(gradient), BUFFER(weight), BUFFER(first), BUFFER(second),
                  const apply_params p) {
    OPEN(const float, gradient);
    OPEN(float, weight);
    OPEN(float, first);
    OPEN(float, second);
    const int at = get_global_id(0) * VECTOR, count = min(VECTOR, p.items - at);
    if (count <= 0)
        return;
    const floats slope = load_lanes(gradient, at, 1, count);
    floats change = -p.rate * slope;
    if (p.adam) {
        floats mean = load_lanes(first, at, 1, count), square = load_lanes(second, at, 1, count);
        mean += (1.0f - p.beta1) * (slope - mean);
        square += (1.0f - p.beta2) * (slope * slope - square);
        store_lanes(first, at, 1, count, mean);
        store_lanes(second, at, 1, count, square);
        change = -p.rate * mean / (sqrt(square) + p.epsilon);
    } else if (p.has_momentum) {
        change += p.momentum * load_lanes(first, at, 1, count);
        store_lanes(first, at, 1, count, change);
    }
    const floats kept = load_lanes(weight, at, 1, count) * (1.0f - p.decay);
    store_lanes(weight, at, 1, count, kept + change);
}
