#include "opencl/trials/verdict.h"

#include "opencl/trials/records.h"

#include <math.h>

/* Steps of one kind that must pass before the next is taken on trust. */
enum { ENOUGH_PASSES = 4 };

#define ALL_WRONG UINT64_MAX
#define ANY_FAILURE 1 /* the key of a record that a device gets with its first wrong result */
/* Another choice must beat the guess by more than the clock's noise. */
#define MARGIN 0.97

typedef struct keys {
    uint64_t kind; /* the programs, operators and types, and the rough size */
    uint64_t work; /* those, and every number that the kernels are given */
} keys;

#define MIX(key, value) ((key) = host->hash(key, &(value), sizeof(value)))

static keys keys_of(const draft *outline) {
    const ferry_host *host = outline->partition->host;
    keys made = {0};
    for (int32_t i = 0; i < outline->node_count; i++) {
        const ferry_node *node = outline->partition->nodes[outline->nodes[i]];
        int32_t words[] = {node->kind, node->op      ? node->op->type
                                       : node->loss  ? (int32_t)node->loss->type
                                       : node->apply ? (int32_t)node->apply->optimizer
                                                     : 0};
        MIX(made.kind, words);
        for (int32_t j = 0; node->op && j < node->read_count; j++)
            MIX(made.kind, outline->partition->tensors[node->reads[j]]->type);
    }
    size_t largest = 0;
    for (const launch *each = outline->step.launches; each; each = each->next) {
        MIX(made.kind, each->program->key);
        MIX(made.work, each->groups);
        made.work = host->hash(made.work, &each->params, each->params_bytes);
        for (int i = 0; i < each->buffer_count; i++)
            largest |= each->arguments[i].region.bytes;
    }
    int size_class = 0;
    for (; largest >= 4096; largest /= 16)
        size_class++;
    MIX(made.kind, size_class);
    MIX(made.work, made.kind);
    MIX(made.work, outline->choice_counts);
    return made;
}

typedef struct search {
    trial *trial;
    bool times;
    uint64_t best; /* or ALL_WRONG */
    double seconds;
    bool guess_is_refused;
} search;

static ferry_status try_choices(search *self, uint64_t choices) {
    const draft *start = self->trial->start;
    device *owner = start->step.device;
    double seconds = INFINITY;
    bool is_right = false;
    ferry_status status = trial_run(self->trial, choices, &is_right, self->times ? &seconds : NULL);
    self->guess_is_refused |= !choices && status == FERRY_BACKEND_ERROR;
    /* A way that the driver refuses, or has no room for, is just not the fastest. */
    if (status != FERRY_OK)
        return (choices || self->guess_is_refused) && status != FERRY_CANCELLED ? FERRY_OK : status;
    if (!is_right) {
        owner->host->log(owner->host, FERRY_LOG_INFO, "%s fails its check with the choices %llx",
                         start->name, (unsigned long long)choices);
        return set_record(owner, ANY_FAILURE, 1);
    }
    if (self->best == ALL_WRONG || seconds < self->seconds * (self->best ? 1 : MARGIN)) {
        self->best = choices;
        self->seconds = seconds;
    }
    return FERRY_OK;
}

/* Settles one choice at a time. A later one may exist only under some earlier ones. */
static ferry_status search_choices(search *self) {
    FERRY_TRY(try_choices(self, 0));
    for (int point = 0; point < CHOICE_POINTS && self->trial->has_answers; point++) {
        uint64_t settled = self->best == ALL_WRONG ? 0 : self->best;
        draft outline;
        trial_outline(self->trial, settled, &outline);
        release_launches(outline.step.device, &outline.step.launches);
        if (point >= outline.choice_points)
            break;
        for (uint64_t choice = 1; choice < outline.choice_counts[point]; choice++)
            if (self->times || self->best == ALL_WRONG)
                FERRY_TRY(try_choices(self, settled | choice << CHOICE_BITS * point));
    }
    if (!self->guess_is_refused)
        return FERRY_OK;
    /* The guess can then not be taken on trust for other shapes. */
    return self->best == ALL_WRONG ? FERRY_BACKEND_ERROR
                                   : set_record(self->trial->start->step.device, ANY_FAILURE, 1);
}

static ferry_status decide(trial *made, const draft *outline, uint64_t *choices) {
    device *owner = outline->step.device;
    const ferry_host *host = owner->host;
    search found = {made, owner->tunes && outline->choice_points > 0, ALL_WRONG};
    keys key = keys_of(outline);
    MIX(key.work, found.times);
    uint64_t passes = 0, failures = 0;
    if (find_record(owner, key.work, choices))
        return FERRY_OK;
    find_record(owner, key.kind, &passes);
    find_record(owner, ANY_FAILURE, &failures);
    bool is_trusted = owner->checks == CHECKS_OFF ||
                      (owner->checks == CHECKS_FIRST && passes >= ENOUGH_PASSES && !failures);
    if (is_trusted && !found.times)
        return FERRY_OK;
    FERRY_TRY(search_choices(&found));
    *choices = found.best;
    if (!made->has_answers) {
        host->log(host, FERRY_LOG_DEBUG, "the reference takes no sample for %s", outline->name);
        return FERRY_OK;
    }
    if (found.times)
        host->log(host, FERRY_LOG_DEBUG, "tuned %s: choices %llx, %.1f us", outline->name,
                  (unsigned long long)found.best, found.seconds * 1e6);
    if (found.best != ALL_WRONG)
        FERRY_TRY(set_record(owner, key.kind, passes + 1));
    return set_record(owner, key.work, found.best);
}

void draft_checked(draft *self, drafter *add, const void *user) {
    trial made;
    draft outline;
    trial_start(&made, self, add, user);
    trial_outline(&made, 0, &outline);
    uint64_t choices = 0;
    ferry_status status = outline.status;
    if (status == FERRY_OK && outline.step.launches)
        status = decide(&made, &outline, &choices);
    release_launches(outline.step.device, &outline.step.launches);
    trial_end(&made);
    self->is_wrong = status == FERRY_OK && choices == ALL_WRONG;
    self->status = self->is_wrong ? FERRY_BACKEND_ERROR : status;
    self->choices = choices;
    if (self->status == FERRY_OK)
        add(self, user);
}
