/* Small random models with their inputs. The same request always gives the same case. */
#ifndef FERRY_CLI_CONFORM_CASE_H
#define FERRY_CLI_CONFORM_CASE_H

#include "ferry/ferry.h"

/* The types that a case computes in. */
typedef enum flavour {
    FLAVOUR_FLOAT32,
    FLAVOUR_INT8,
    FLAVOUR_UINT8,
    FLAVOUR_INT16,   /* with int8 weights */
    FLAVOUR_DYNAMIC, /* float32 with int8 weights */
    FLAVOUR_INT4,    /* float32 or int8, with int4 weights */
    FLAVOUR_INT32,
    FLAVOUR_INT64,
    FLAVOUR_BOOL,
    FLAVOUR_BACKWARD, /* float32, in which every operand is trained */
    FLAVOUR_COUNT,
} flavour;

const char *flavour_name(flavour of);

/* A subject is an operator, or last of all "graphs": several operators, which may be fused. */
size_t subject_count(void);
const char *subject_name(size_t subject);
bool subject_takes(size_t subject, flavour in);

typedef struct case_request {
    size_t subject;
    flavour flavour;
    uint64_t seed;
    int32_t number;
} case_request;

enum { MAX_CASE_INPUTS = 32 };

/* Real values for floats; stored values for all else. */
typedef struct value_range {
    double low, high;
} value_range;

typedef struct test_case {
    ferry_model *model;
    int32_t first_operator, last_operator; /* those under test */
    const char *fused; /* the operator under test, if they are its parts; or NULL */
    value_range ranges[MAX_CASE_INPUTS];
    uint64_t seed;
    bool rounds;           /* quantised results may be a step off */
    bool quantizes_floats; /* it has dynamic-range operators, which need not round as the reference
                              does */
    bool shapes_vary;      /* with the data */
    char trainable[512];   /* those constants by name, since a pattern would leave out scalars */
} test_case;

/* How the name of each trained constant of a backward case starts. */
#define TRAINED_STEM "trained"

/* The caller destroys the model. */
ferry_status case_make(const case_request *request, test_case *made, ferry_error *error);
/* Each `round` has other values. */
void case_fill_input(const test_case *made, int32_t input, int32_t round, void *data);

#endif
