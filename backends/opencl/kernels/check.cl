/* Raises a flag if a gradient holds a NaN or a magnitude past the limit. As integers, magnitudes
 * keep their order and a NaN comes after infinity, whatever the compiler assumes of floats. */
kernel void check(BUFFER(gradient), BUFFER(flag), const check_params p) {
    OPEN(const float, gradient);
    OPEN(int, flag);
    const int at = get_global_id(0) * VECTOR, count = min(VECTOR, p.items - at);
    if (p.items == 0 && at == 0)
        *flag = 0;
    int largest = 0;
    for (int i = 0; i < count; i++)
        largest = max(largest, as_int(gradient[at + i]) & INT_MAX);
    if (largest > p.limit_bits)
        atomic_or(flag, 1);
}
