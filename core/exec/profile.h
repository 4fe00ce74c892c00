/* Steps' times while profiling is on. They are kept here and not in the plans, since a loop's body
 * or a later stage may go through many plans in one run. */
#ifndef FERRY_EXEC_PROFILE_H
#define FERRY_EXEC_PROFILE_H

#include "compile/plan.h"

/* One step, in all the plans that have it. Its times are in `report`. */
typedef struct profile_entry {
    ferry_step_report report;
    uint64_t key, root;
    struct profile_entry *next_alike; /* in its bucket */
    bool reported;
} profile_entry;

/* Starts zeroed, but for its pool's allocator. */
typedef struct profile {
    bool on;
    pool memory;
    LIST(profile_entry *) entries;
    profile_entry **buckets;
    size_t bucket_count;
    uint64_t root;        /* stands for the mode and the input shapes of the run in progress */
    uint64_t nanoseconds; /* of all entries together, and of keeping them */
    uint64_t clock_cost;  /* of one reading, which is as long as a small step */
} profile;

/* Runs and reports that start from equal first stages share their entries. */
void profile_set_root(profile *self, const plan *first);
void profile_clear(profile *self);
void profile_resume(profile *self);

/* Describes a step without its times. Index `stage->steps.count` stands for the tail. */
ferry_status step_describe(const plan *stage, int32_t index, pool *memory,
                           ferry_step_report *report, ferry_error *error);
/* NULL if that step has not been prepared under the current root. */
profile_entry *profile_find(const profile *self, const plan *stage, int32_t index);
/* Makes the entries of a stage before it runs, so that no training step fails halfway. */
ferry_status profile_prepare(profile *self, const plan *stage, ferry_error *error);
/* `is_run` is false for time that only belongs to the step, such as planning what follows it. */
void profile_add(profile *self, const plan *stage, int32_t index, uint64_t start, uint64_t end,
                 bool is_run);

#endif
