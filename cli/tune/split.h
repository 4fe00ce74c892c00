/* A model as a placement problem, and the search for its fastest split. */
#ifndef FERRY_CLI_TUNE_SPLIT_H
#define FERRY_CLI_TUNE_SPLIT_H

#include "support.h"

enum { MOST_TUNED_BACKENDS = 32 };

/* An operator that more than builtin can run. */
typedef struct choice {
    int32_t index;
    uint32_t candidates; /* bit b: backend b takes it */
    bool follows_fixed;  /* an operator that cannot be pinned lies between it and the last choice */
    double ms[MOST_TUNED_BACKENDS];
} choice;

/* A tensor that is not constant. Its ends are choices, or -1 for the app. */
typedef struct flow {
    size_t bytes;
    int32_t producer;
    size_t reader_count;
    int32_t *readers;
} flow;

/* What it takes to move a tensor between a backend and host memory. */
typedef struct toll {
    double ms, ms_per_byte;
} toll;

typedef struct split_problem {
    int32_t backend_count;
    char *names[MOST_TUNED_BACKENDS];
    toll tolls[MOST_TUNED_BACKENDS];
    size_t choice_count, flow_count;
    choice *choices;
    flow *flows;
} split_problem;

/* A split is a backend's number for each choice; the caller frees it. */

/* `preferred` wherever it can, and otherwise the first that can. */
uint8_t *split_on_one(const split_problem *problem, int32_t preferred);
/* The cheapest that was found, with the tolls multiplied by `caution`. */
uint8_t *split_search(const split_problem *problem, double caution);
/* Lines such as "10-14=cpu", with `separator` for the "=". The caller frees them. */
char *split_rules(const split_problem *problem, const uint8_t *split, const char *separator);
void split_problem_release(split_problem *problem);

#endif
