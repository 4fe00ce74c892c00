#include "tune/split.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum { MOST_SWEEPS = 8 };
/* Moving one of more readers than this seldom saves a copy, and counting them all is quadratic. */
enum { MOST_COUNTED_READERS = 256 };

static bool takes(const choice *operator_choice, int32_t backend) {
    return operator_choice->candidates >> backend & 1U;
}

uint8_t *split_on_one(split_problem *problem, int32_t preferred) {
    uint8_t *split = POOL_NEW(&problem->memory, uint8_t, problem->choice_count);
    for (size_t i = 0; split && i < problem->choice_count; i++) {
        const choice *at = &problem->choices[i];
        split[i] = (uint8_t)(takes(at, preferred) ? preferred : __builtin_ctz(at->candidates));
    }
    return split;
}

static double permute_ms(const split_problem *problem, int32_t backend, size_t bytes) {
    const permute_cost *cost = &problem->permute_costs[backend < 0 ? 0 : backend];
    return backend < 0 ? 0 : cost->ms + cost->ms_per_byte * (double)bytes;
}

/* One copy is made for each backend that reads the tensor. */
static double flow_ms(const split_problem *problem, const flow *moved, const uint8_t *split) {
    int32_t from = moved->producer < 0 ? -1 : split[moved->producer];
    uint64_t served = 1ULL << (from + 1);
    double ms = 0;
    for (int32_t i = 0; i < moved->readers.count; i++) {
        int32_t to = moved->readers.items[i] < 0 ? -1 : split[moved->readers.items[i]];
        if (!(served >> (to + 1) & 1U))
            ms += permute_ms(problem, from, moved->bytes) + permute_ms(problem, to, moved->bytes);
        served |= 1ULL << (to + 1);
    }
    return ms;
}

/* The flows that start or end at a choice. */
typedef LIST(const flow *) incidence;

static bool attach(pool *memory, incidence *lists, int32_t end, const flow *moved) {
    return end < 0 || (lists[end].count && lists[end].items[lists[end].count - 1] == moved) ||
           LIST_PUSH(memory, lists[end], moved);
}

static incidence *find_incidence(split_problem *problem) {
    incidence *touching = POOL_NEW(&problem->memory, incidence, problem->choice_count);
    for (size_t id = 0; touching && id < problem->flow_count; id++) {
        const flow *moved = &problem->flows[id];
        if (moved->readers.count > MOST_COUNTED_READERS)
            continue;
        if (!attach(&problem->memory, touching, moved->producer, moved))
            return NULL;
        for (int32_t i = 0; i < moved->readers.count; i++)
            if (!attach(&problem->memory, touching, moved->readers.items[i], moved))
                return NULL;
    }
    return touching;
}

static double local_ms(const split_problem *problem, const incidence *touching,
                       const uint8_t *split, size_t at, double weight) {
    double ms = problem->choices[at].ms[split[at]];
    for (int32_t i = 0; i < touching[at].count; i++)
        ms += weight * flow_ms(problem, touching[at].items[i], split);
    return ms;
}

/* Moves single operators while that pays, now with the branches counted exactly. */
static void refine(const split_problem *problem, const incidence *touching, uint8_t *split,
                   double weight) {
    bool improved = true;
    for (int sweep = 0; improved && sweep < MOST_SWEEPS; sweep++) {
        improved = false;
        for (size_t at = 0; at < problem->choice_count; at++)
            for (int32_t backend = 0; backend < problem->backend_count; backend++) {
                uint8_t before = split[at];
                double ms = local_ms(problem, touching, split, at, weight);
                split[at] = takes(&problem->choices[at], backend) ? (uint8_t)backend : before;
                if (local_ms(problem, touching, split, at, weight) < ms)
                    improved = true;
                else
                    split[at] = before;
            }
    }
}

/* What is alive in front of each choice, and after the last. */
typedef struct cut {
    double tensors, bytes;
} cut;

static cut *measure_cuts(split_problem *problem) {
    size_t count = problem->choice_count;
    cut *cuts = POOL_NEW(&problem->memory, cut, count + 2);
    if (!cuts)
        return NULL;
    for (const flow *moved = problem->flows; moved < problem->flows + problem->flow_count;
         moved++) {
        size_t last = 0;
        for (int32_t i = 0; i < moved->readers.count; i++) {
            size_t reader = moved->readers.items[i] < 0 ? count : (size_t)moved->readers.items[i];
            last = reader > last ? reader : last;
        }
        if (moved->readers.count == 0)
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

static double cut_ms(const split_problem *problem, cut across, int32_t backend, double weight) {
    const permute_cost *cost = &problem->permute_costs[backend];
    return weight * (across.tensors * cost->ms + across.bytes * cost->ms_per_byte);
}

/* The best split if a change of backend moved all that is alive: exact for a chain. */
uint8_t *split_search(split_problem *problem, double weight) {
    size_t count = problem->choice_count;
    int32_t backends = problem->backend_count;
    cut *cuts = measure_cuts(problem);
    uint8_t(*came_from)[MOST_TUNED_BACKENDS] =
        pool_array(&problem->memory, count + 1, sizeof *came_from);
    uint8_t *split = POOL_NEW(&problem->memory, uint8_t, count);
    const incidence *touching = find_incidence(problem);
    if (!cuts || !came_from || !split || !touching)
        return NULL;
    double totals[MOST_TUNED_BACKENDS] = {0};
    double leaving = 0; /* the cheapest way to have all that is alive in host memory */
    uint8_t leaver = 0;
    for (size_t at = 0; at < count; at++) {
        const choice *current = &problem->choices[at];
        for (int32_t b = 0; b < backends; b++) {
            double entering = leaving + cut_ms(problem, cuts[at], b, weight);
            bool stays = at > 0 && totals[b] <= entering;
            came_from[at][b] = stays ? (uint8_t)b : leaver;
            totals[b] =
                takes(current, b) ? (stays ? totals[b] : entering) + current->ms[b] : INFINITY;
        }
        leaving = INFINITY;
        for (int32_t b = 0; b < backends; b++) {
            double ms = totals[b] + cut_ms(problem, cuts[at + 1], b, weight);
            leaver = ms < leaving ? (uint8_t)b : leaver;
            leaving = fmin(ms, leaving);
        }
    }
    for (size_t at = count; at-- > 0; leaver = came_from[at][leaver])
        split[at] = leaver;
    refine(problem, touching, split, weight);
    return split;
}

char *split_rules(split_problem *problem, const uint8_t *split, const char *separator) {
    size_t room = 1;
    for (size_t at = 0; at < problem->choice_count; at++)
        room += strlen(problem->names[split[at]]) + strlen(separator) + 24;
    char *rules = POOL_NEW(&problem->memory, char, room);
    for (size_t first = 0, last = 0, used = 0; rules && first < problem->choice_count;
         first = ++last) {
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
