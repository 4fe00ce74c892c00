#include "tune/split.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_SWEEPS = 8 };
/* Moving one of more readers than this seldom saves a copy, and counting them all is quadratic. */
enum { MOST_COUNTED_READERS = 256 };

static bool takes(const choice *operator_choice, int32_t backend) {
    return operator_choice->candidates >> backend & 1U;
}

uint8_t *split_on_one(const split_problem *problem, int32_t preferred) {
    uint8_t *split = allocate(problem->choice_count, 1);
    for (size_t i = 0; i < problem->choice_count; i++) {
        const choice *at = &problem->choices[i];
        split[i] = (uint8_t)(takes(at, preferred) ? preferred : __builtin_ctz(at->candidates));
    }
    return split;
}

static double toll_ms(const split_problem *problem, int32_t backend, size_t bytes) {
    const toll *paid = &problem->tolls[backend < 0 ? 0 : backend];
    return backend < 0 ? 0 : paid->ms + paid->ms_per_byte * (double)bytes;
}

/* One copy is made for each backend that reads the tensor. */
static double flow_ms(const split_problem *problem, const flow *moved, const uint8_t *split) {
    int32_t from = moved->producer < 0 ? -1 : split[moved->producer];
    uint64_t served = 1ULL << (from + 1);
    double ms = 0;
    for (size_t i = 0; i < moved->reader_count; i++) {
        int32_t to = moved->readers[i] < 0 ? -1 : split[moved->readers[i]];
        if (!(served >> (to + 1) & 1U))
            ms += toll_ms(problem, from, moved->bytes) + toll_ms(problem, to, moved->bytes);
        served |= 1ULL << (to + 1);
    }
    return ms;
}

typedef struct incidence {
    size_t count;
    const flow **flows;
} incidence;

static void attach(incidence *list, int32_t end, const flow *moved) {
    if (end < 0 || (list[end].count && list[end].flows[list[end].count - 1] == moved))
        return;
    list[end].flows = grow(list[end].flows, list[end].count, sizeof *list[end].flows);
    list[end].flows[list[end].count++] = moved;
}

static double local_ms(const split_problem *problem, const incidence *touching,
                       const uint8_t *split, size_t at, double caution) {
    double ms = problem->choices[at].ms[split[at]];
    for (size_t i = 0; i < touching[at].count; i++)
        ms += caution * flow_ms(problem, touching[at].flows[i], split);
    return ms;
}

/* Moves single operators while that pays, now with the branches counted exactly. */
static void refine(const split_problem *problem, uint8_t *split, double caution) {
    incidence *touching = allocate(problem->choice_count, sizeof *touching);
    for (const flow *moved = problem->flows; moved < problem->flows + problem->flow_count;
         moved++) {
        if (moved->reader_count > MOST_COUNTED_READERS)
            continue;
        attach(touching, moved->producer, moved);
        for (size_t i = 0; i < moved->reader_count; i++)
            attach(touching, moved->readers[i], moved);
    }
    bool improved = true;
    for (int sweep = 0; improved && sweep < MOST_SWEEPS; sweep++) {
        improved = false;
        for (size_t at = 0; at < problem->choice_count; at++)
            for (int32_t backend = 0; backend < problem->backend_count; backend++) {
                uint8_t before = split[at];
                double ms = local_ms(problem, touching, split, at, caution);
                split[at] = takes(&problem->choices[at], backend) ? (uint8_t)backend : before;
                if (local_ms(problem, touching, split, at, caution) < ms)
                    improved = true;
                else
                    split[at] = before;
            }
    }
    for (size_t at = 0; at < problem->choice_count; at++)
        free(touching[at].flows);
    free(touching);
}

/* What is alive in front of each choice, and after the last. */
typedef struct cut {
    double tensors, bytes;
} cut;

static cut *measure_cuts(const split_problem *problem) {
    size_t count = problem->choice_count;
    cut *cuts = allocate(count + 2, sizeof *cuts);
    for (const flow *moved = problem->flows; moved < problem->flows + problem->flow_count;
         moved++) {
        size_t last = 0;
        for (size_t i = 0; i < moved->reader_count; i++) {
            size_t reader = moved->readers[i] < 0 ? count : (size_t)moved->readers[i];
            last = reader > last ? reader : last;
        }
        if (moved->reader_count == 0)
            continue;
        cuts[moved->producer + 1].tensors++;
        cuts[moved->producer + 1].bytes += (double)moved->bytes;
        cuts[last + 1].tensors--;
        cuts[last + 1].bytes -= (double)moved->bytes;
    }
    for (size_t i = 1; i <= count; i++)
        cuts[i] = (cut){cuts[i].tensors + cuts[i - 1].tensors, cuts[i].bytes + cuts[i - 1].bytes};
    return cuts;
}

static double cut_ms(const split_problem *problem, cut across, int32_t backend, double caution) {
    const toll *paid = &problem->tolls[backend];
    return caution * (across.tensors * paid->ms + across.bytes * paid->ms_per_byte);
}

/* The best split if a change of backend moved all that is alive: exact for a chain. */
uint8_t *split_search(const split_problem *problem, double caution) {
    size_t count = problem->choice_count;
    int32_t backends = problem->backend_count;
    cut *cuts = measure_cuts(problem);
    uint8_t(*came_from)[MOST_TUNED_BACKENDS] = allocate(count + 1, sizeof *came_from);
    double totals[MOST_TUNED_BACKENDS] = {0};
    double leaving = 0; /* the cheapest way to have all that is alive in host memory */
    uint8_t leaver = 0;
    for (size_t at = 0; at < count; at++) {
        const choice *current = &problem->choices[at];
        for (int32_t b = 0; b < backends; b++) {
            double entering = leaving + cut_ms(problem, cuts[at], b, caution);
            bool stays = at > 0 && totals[b] <= entering;
            came_from[at][b] = stays ? (uint8_t)b : leaver;
            totals[b] =
                takes(current, b) ? (stays ? totals[b] : entering) + current->ms[b] : INFINITY;
        }
        leaving = INFINITY;
        for (int32_t b = 0; b < backends; b++) {
            double ms = totals[b] + cut_ms(problem, cuts[at + 1], b, caution);
            leaver = ms < leaving ? (uint8_t)b : leaver;
            leaving = fmin(ms, leaving);
        }
    }
    uint8_t *split = allocate(count, 1);
    for (size_t at = count; at-- > 0; leaver = came_from[at][leaver])
        split[at] = leaver;
    free(came_from);
    free(cuts);
    refine(problem, split, caution);
    return split;
}

char *split_rules(const split_problem *problem, const uint8_t *split, const char *separator) {
    size_t room = 1;
    for (size_t at = 0; at < problem->choice_count; at++)
        room += strlen(problem->names[split[at]]) + strlen(separator) + 24;
    char *rules = allocate(room, 1);
    for (size_t first = 0, last = 0, used = 0; first < problem->choice_count; first = ++last) {
        const choice *choices = problem->choices;
        while (last + 1 < problem->choice_count && split[last + 1] == split[first] &&
               !choices[last + 1].follows_fixed)
            last++;
        used += (size_t)snprintf(rules + used, room - used, "%d", choices[first].index);
        if (last > first)
            used += (size_t)snprintf(rules + used, room - used, "-%d", choices[last].index);
        used += (size_t)snprintf(rules + used, room - used, "%s%s\n", separator,
                                 problem->names[split[first]]);
    }
    return rules;
}

void split_problem_release(split_problem *problem) {
    for (int32_t b = 0; b < problem->backend_count; b++)
        free(problem->names[b]);
    for (size_t i = 0; i < problem->flow_count; i++)
        free(problem->flows[i].readers);
    free(problem->flows);
    free(problem->choices);
}
