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
    FLAVOUR_FLOAT16,
    FLAVOUR_BFLOAT16,
    FLAVOUR_INT2, /* float32 or int8, with int2 weights */
    FLAVOUR_COUNT,
} flavour;

const char *flavour_name(flavour of);

/* A subject is an operator, or last of all "graphs": several operators, which may be fused. */
size_t subject_count(void);
const char *subject_name(size_t subject);
bool subject_takes(size_t subject, flavour in);

/* Further cases that are made from one, for what a lone operator on small tensors cannot show. */
typedef enum variant {
    VARIANT_NONE,
    VARIANT_PAIR,  /* two of the operator, side by side */
    VARIANT_CHAIN, /* two in a row, whose first result is an output too */
    VARIANT_LARGE, /* more elements than 16 bits count */
    /* The same model again, with one thing changed. */
    VARIANT_COPY,   /* the ids of its tensors */
    VARIANT_FOLDED, /* a constant is computed from another */
    VARIANT_WEIGHTS,
    VARIANT_SCALE,
    VARIANT_ACTIVATION,
    VARIANT_COUNT,
} variant;

/* For a folder's name, and as a phrase for messages. */
const char *variant_name(variant of);
const char *variant_phrase(variant of);

typedef struct case_request {
    size_t subject;
    flavour flavour;
    uint64_t seed;
    int32_t number;
    variant variant;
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
    bool rescales;         /* a quantised output has a scale of its own */
    bool magnifies;        /* its second output may be far off where the first is a little off */
    bool quantizes_floats; /* it has dynamic-range operators, which need not round as the reference
                              does */
    bool shapes_vary;      /* with the data */
    char trainable[512];   /* those constants by name, since a pattern would leave out scalars */
} test_case;

/* How the name of each trained constant of a backward case starts. */
#define TRAINED_STEM "trained"

/* The caller destroys the model. FERRY_UNSUPPORTED if the case has no such variant. */
ferry_status case_make(const case_request *request, test_case *made, ferry_error *error);
/* The case that one of the last five variants differs from. */
ferry_status case_make_original(const case_request *request, test_case *made, ferry_error *error);
/* Each `round` has other values. */
void case_fill_input(const test_case *made, int32_t input, int32_t round, void *data);

#endif
