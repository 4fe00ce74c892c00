/* What is asked of a backend on one case. A failed check is an error that says what was wrong. */
#ifndef FERRY_CLI_CONFORM_CHECKS_H
#define FERRY_CLI_CONFORM_CHECKS_H

#include "conform/trial.h"

typedef struct examination {
    const char *backend;   /* its own name, not an alias */
    ferry_options options; /* with the backend first in the list */
    test_case made;
    int32_t number, rounds;
    bool claimed; /* set by the checks; without it, they have checked nothing */
    bool coarse;  /* it holds floats in half precision */
} examination;

/* Opens the case on the backend, and finds out whether it takes an operator under test. */
ferry_status open_on_backend(examination *exam, trial *t, const ferry_training *training,
                             ferry_error *error);
ferry_status open_on_reference(const test_case *made, trial *t, ferry_error *error);

/* Only asks, and compiles nothing for the backend. */
ferry_status check_claim(examination *exam, bool training, ferry_error *error);
ferry_status check_forward(examination *exam, ferry_error *error);
/* Runs the case by turns with `first`, which it is a relative of, in one context. */
ferry_status check_beside(examination *exam, const test_case *first, ferry_error *error);
ferry_status check_backward(examination *exam, ferry_error *error);

#endif
