/* Checks each micro-kernel by itself, in the manner of dav1d's checkasm.
 *
 * A check draws a case, calls a kernel of `t->cpu` or `t->train` inside RUN, and records the
 * results. It is run on the portable tables and then on those of each instruction set that the
 * processor has, from the same seed, and the records must agree. So what it draws and records must
 * not depend on the tables; how it lays the data out may. It returns before RUN where the tables
 * lack its kernel. */
#ifndef FERRY_TESTS_KERNELS_TRIAL_H
#define FERRY_TESTS_KERNELS_TRIAL_H

#include "common/matrix.h"
#include "cpu/base/kernels.h"
#include "support/test.h"
#include "train/kernels/kernels.h"

/* No target's vector holds more floats. */
enum { MOST_LANES = 16 };

typedef struct trial {
    cpu_kernels cpu;
    train_kernels train;
    bool is_reference;
    int variant;
    const char *label; /* of the variant, if the check sets one */
    test_random random;
} trial;

void run_trials(const char *name, void (*check)(trial *t), int variant);

#define KERNEL_CHECK(name, variants)                                                               \
    static void check_##name(trial *t);                                                            \
    TEST_LOOP(name, variants) {                                                                    \
        run_trials(#name, check_##name, iteration);                                                \
    }                                                                                              \
    static void check_##name(trial *t)

/* Makes the call once, or many times when it is being timed. A check's calls add up. */
#define RUN(call)                                                                                  \
    for (begin_calls(); calls_again();)                                                            \
    call
void begin_calls(void);
bool calls_again(void);

/* Both ends are included. When timing, a size is the largest. */
size_t pick(trial *t, size_t low, size_t high);
size_t pick_size(trial *t, size_t low, size_t high);
bool flip_coin(trial *t);

/* Buffers lie between guard bytes on one side and a page that cannot be touched on the other, and
 * the sides change from case to case. Inputs become read-only at the first RUN that follows. */
void *zeroed_input(size_t bytes);
void *zeroed_output(size_t bytes);
float *random_input(trial *t, size_t count, float low, float high);
float *random_output(trial *t, size_t count);
int8_t *random_bytes(trial *t, size_t bytes);
int8_t *random_output_bytes(trial *t, size_t bytes);
/* Each of the bias, the addend and the clamp is there or not. Record all of it with record_sink. */
cpu_sink random_sink(trial *t, size_t rows, size_t columns);

/* Bytes must be equal. A float may be off by `tolerance` times the sum of its own magnitude and the
 * mean one of its record. */
void record_bytes(const void *data, size_t bytes);
void record_floats(const float *values, size_t count, float tolerance);
void record_rows(const float *values, size_t rows, size_t row_step, size_t columns,
                 float tolerance);
void record_sink(const cpu_sink *sink, size_t rows);

/* For sums in another order, with or without fused multiplications. */
#define ROUNDING 2e-5F

#endif
