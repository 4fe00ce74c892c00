/* A model as a placement problem, and the search for its fastest split. */
#ifndef FERRY_TUNE_SPLIT_H
#define FERRY_TUNE_SPLIT_H

#include "base/memory.h"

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
    LIST(int32_t) readers;
} flow;

/* What it takes to move a tensor between a backend and host memory. */
typedef struct permute_cost {
    double ms, ms_per_byte;
} permute_cost;

typedef struct split_problem {
    pool memory; /* which also holds all that is worked out from it */
    int32_t backend_count;
    const char *names[MOST_TUNED_BACKENDS];
    permute_cost permute_costs[MOST_TUNED_BACKENDS];
    size_t choice_count, flow_count;
    choice *choices;
    flow *flows;
} split_problem;

/* A split is a backend's number for each choice; these give NULL without memory. */

/* `preferred` wherever it can, and otherwise the first that can. */
uint8_t *split_on_one(split_problem *problem, int32_t preferred);
/* The cheapest that was found, with the costs of permutes multiplied by `weight`. */
uint8_t *split_search(split_problem *problem, double weight);
/* Lines such as "10-14=cpu", with `separator` for the "=". */
char *split_rules(split_problem *problem, const uint8_t *split, const char *separator);

#endif
