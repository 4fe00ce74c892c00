/* Floats times weights of BITS bits, which are widened in registers. A work item computes four
 * units of ROWS rows. Its neighbours have the next units, so they read the same inputs and
 * neighbouring weights. With one row, it can take over an RMS norm and up to three layers after
 * it. */

#define EACH_ROW UNROLL for (int i = 0; i < ROWS; i++)
#define PICK(layer, first, second, third)                                                          \
    ((layer) == 0 ? (first) : (layer) == 1 ? (second) : (third))

typedef union step_inputs {
    float8 all;
    float at[NARROW_STEP];
} step_inputs;

/* Zeros stand for what lies past the depth. */
INLINE float8 load_inputs(const global element *from, int at, int count) {
    if (count >= NARROW_STEP)
#if HALF
        return vload_half8(0, from + at);
#else
        return vload8(0, from + at);
#endif
    step_inputs values;
    UNROLL for (int k = 0; k < NARROW_STEP; k++)
        values.at[k] = k < count ? LOAD(from, at + k) : 0.0f;
    return values.all;
}

INLINE float4 open_gate(int gate, float4 x) {
    if (gate == GATE_GELU)
        return 0.5f * x * (1.0f + erf(x * M_SQRT1_2_F));
    return x / (1.0f + exp(gate == GATE_SWISH ? -x : -1.5957691216f * (x + 0.044715f * x * x * x)));
}

kernel void narrow_product(BUFFER(x), BUFFER(gamma), BUFFER(w0), BUFFER(w1), BUFFER(w2),
                           BUFFER(bias), BUFFER(residual), BUFFER(y0), BUFFER(y1), BUFFER(y2),
                           const narrow_params p) {
    OPEN(const element, x);
    OPEN(const element, gamma);
    OPEN(const uint4, w0);
    OPEN(const uint4, w1);
    OPEN(const uint4, w2);
    OPEN(const element, bias);
    OPEN(const element, residual);
    OPEN(element, y0);
    OPEN(element, y1);
    OPEN(element, y2);
    SLICE_MEMORY(float4);
    int first = get_group_id(2);
    const int output = take_digit(&first, p.outputs), own_quad = get_global_id(0);
    const int units = PICK(output, p.layers[0].units, p.layers[1].units, p.layers[2].units);
    const int count = min(4, units - 4 * own_quad), steps = count > 0 ? p.steps : 0;
    first *= ROWS;

    float4 sums[ROWS], gate = 1.0f;
    for (int layer = output; layer <= output + (ROWS == 1 && p.gate); layer++) {
        const narrow_matrix matrix = PICK(layer, p.layers[0], p.layers[1], p.layers[2]);
        const global uint4 *packed = PICK(layer, w0, w1, w2);
        float4 squares = 0.0f;
        EACH_ROW sums[i] = 0.0f;
        for (int step = SLICE; step < steps; step += SLICES) {
            narrow_step weights;
            load_step(&weights, packed, &matrix, p.steps, step, own_quad);
            const int at = step * NARROW_STEP;
            step_inputs inputs[ROWS];
            EACH_ROW inputs[i].all =
                load_inputs(x, min(first + i, p.rows - 1) * p.depth + at, p.depth - at);
            if (ROWS == 1 && p.normalizes) {
                squares +=
                    inputs[0].all.lo * inputs[0].all.lo + inputs[0].all.hi * inputs[0].all.hi;
                inputs[0].all *= load_inputs(gamma, at, p.depth - at);
            }
            UNROLL for (int k = 0; k < NARROW_STEP; k++) {
                const float4 column = step_weights(&weights, k);
                EACH_ROW sums[i] += inputs[i].at[k] * column;
            }
        }
        EACH_ROW ADD_SLICES(sums[i]);
#if ROWS == 1
        ADD_SLICES(squares);
        if (p.normalizes)
            sums[0] /= sqrt(dot(squares, (float4)1.0f) / p.depth + p.epsilon);
        if (p.gate && layer == 0)
            gate = open_gate(p.gate, sums[0]);
#endif
    }
    if (SLICE > 0 || count <= 0)
        return;

    const float4 added = p.after.has_bias ? load_floats(bias, 4 * own_quad, 1, count) : 0.0f;
    EACH_ROW {
        if (first + i >= p.rows)
            break;
        const int at = (first + i) * units + 4 * own_quad;
        float4 result = sums[i] * gate + added;
        if (p.after.has_residual)
            result += load_floats(residual, at, 1, count);
        store_floats(PICK(output, y0, y1, y2), at, 1, count, ACTIVATE(result, p.after));
    }
}
