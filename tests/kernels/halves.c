/* Conversions to and from the 16-bit floats. */
#include "cpu/layers/copy.h"
#include "kernels/trial.h"

#include <math.h>

KERNEL_CHECK(halves_there_and_back, 2) {
    ferry_type type = t->variant ? FERRY_BFLOAT16 : FERRY_FLOAT16;
    size_t count = pick_size(t, 1, 1024);
    float *from = zeroed_input(count * sizeof *from);
    /* With 12 bits, many lie halfway. They reach from below float16's range to above it. */
    for (size_t i = 0; i < count; i++) {
        float digits = (float)pick(t, 0, 8192) - 4096;
        from[i] = ldexpf(digits, (int)pick(t, 0, 48) - 40);
    }
    uint16_t *halves = zeroed_output(count * sizeof *halves);
    float *back = zeroed_output(count * sizeof *back);
    RUN(t->cpu.copy->narrow(type, halves, from, count));
    RUN(t->cpu.copy->widen(type, back, halves, count));
    record_bytes(halves, count * sizeof *halves);
    record_bytes(back, count * sizeof *back);
}
