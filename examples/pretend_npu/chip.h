/* The pretend chip, which stands for a vendor's hardware and driver, and knows nothing of Ferry.
 * It runs whole programs on float32 images, rows first and channels last. */
#ifndef PRETEND_NPU_CHIP_H
#define PRETEND_NPU_CHIP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { LARGEST_WINDOW = 16 };

typedef enum opcode { CONVOLVE, CONVOLVE_DEPTHWISE, POOL_MAX, ADD, MULTIPLY, CLAMP } opcode;
typedef enum space { NOWHERE, IN_PORT, IN_WEIGHTS, IN_SCRATCH } space;

typedef struct operand {
    int32_t space;
    uint32_t place; /* the number of a port, or else an offset in floats */
    int32_t dims[4];
} operand;

/* Every member has 32 bits, so a program is the same on each processor that Ferry runs on. */
typedef struct instruction {
    int32_t opcode;
    operand input, other, bias, output; /* `other` is the filter, or the second term */
    int32_t window[2], stride[2], dilation[2], padding[2];
    float low, high; /* of the result */
} instruction;

/* The instructions follow it, and then the weights. */
typedef struct program {
    uint32_t instruction_count, weight_floats, scratch_floats;
} program;

/* The memory that one run works in: the inputs first, and then the outputs. */
typedef struct ports {
    int32_t input_count, count;
    size_t *floats;
    float **data;
    float *scratch;
} ports;

static inline instruction *program_instructions(const program *code) {
    return (instruction *)(code + 1);
}

static inline float *program_weights(const program *code) {
    return (float *)(program_instructions(code) + code->instruction_count);
}

/* Whether a program stays within itself and those ports. One from a model's file may be anything.
 */
bool chip_accepts(const program *code, size_t bytes, const ports *memory);
void chip_execute(const program *code, uint32_t position, const ports *memory);

#endif
