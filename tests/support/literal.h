/* Running one operator on values written in the test, with the builtin backend. */
#ifndef FERRY_TESTS_SUPPORT_LITERAL_H
#define FERRY_TESTS_SUPPORT_LITERAL_H

#include "support/run.h"

typedef enum literal_role {
    LITERAL_ABSENT,
    LITERAL_INPUT,
    LITERAL_CONSTANT,
    LITERAL_STATE
} literal_role;

typedef struct literal {
    literal_role role;
    ferry_type type;
    ferry_shape shape;
    const void *values;
    ferry_quantization quantization;
} literal;

#define S FERRY_SHAPE
#define LITERAL(type, c_type, shape, ...)                                                          \
    ((literal){LITERAL_INPUT, type, shape, (const c_type[]){__VA_ARGS__}})
#define FLOATS(shape, ...) LITERAL(FERRY_FLOAT32, float, shape, __VA_ARGS__)
#define INT32S(shape, ...) LITERAL(FERRY_INT32, int32_t, shape, __VA_ARGS__)
#define INT8S(shape, ...) LITERAL(FERRY_INT8, int8_t, shape, __VA_ARGS__)
#define BOOLS(shape, ...) LITERAL(FERRY_BOOL, uint8_t, shape, __VA_ARGS__)
#define STATE(shape) ((literal){LITERAL_STATE, FERRY_FLOAT32, shape})

literal constant(literal values);
literal scaled(literal values, float scale, int32_t zero_point);
/* sin(1), sin(1 + step), sin(1 + 2 step)..., which another program can make too. */
literal sine_wave(ferry_shape shape, double step);

typedef struct literals {
    const literal *items;
    int32_t count;
} literals;

#define ALL(...)                                                                                   \
    ((literals){(const literal[]){__VA_ARGS__},                                                    \
                sizeof((const literal[]){__VA_ARGS__}) / sizeof(literal)})
#define OPERATOR(name, ...) ((ferry_operator){.type = FERRY_OP_##name, .params = {__VA_ARGS__}})

/* A session with its inputs set. The outputs are declared with the types and scales of `outputs`.
 */
ferry_status open_operator(ferry_operator op, literals inputs, literals outputs,
                           ferry_session **session);
/* Runs the session. Floats must be within 1e-5 of the largest, and all else exact. */
void expect_run(ferry_session *session, literals expected);
void expect_operator(ferry_operator op, literals inputs, literals expected);
/* The status of opening and running it, with the message in test_error. */
ferry_status try_operator(ferry_operator op, literals inputs, literals outputs);

#endif
