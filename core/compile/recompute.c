/* Trades time for memory when a training plan does not fit the session's limit, or keeps more
 * activations than the settings allow.
 *
 * The forward nodes are cut into segments. A tensor that crosses a cut is kept. What else the
 * backward nodes read is computed again, into new tensors, just before the segment's first backward
 * node that needs any of it. The last segment runs only once.
 *
 * The cuts follow from the sizes of the saved tensors alone, as only the backends know what they
 * will fuse and add. So the stage is compiled at one level after another, each leaner, and the
 * first that fits is taken. */
#include "compile/passes.h"

enum {
    LEANEST_LEVEL = 16,
    SPARE_PLANS = 3, /* a short last batch, evaluations and a report need room too */
};

typedef struct activation {
    uint64_t bytes;           /* 0 unless a forward node writes it into an arena */
    int32_t writer, reader;   /* the positions of that node, and of the last that reads it */
    const int32_t *last_read; /* the place in that one's reads, which may name it twice */
    bool saved;               /* a backward node reads it */
    bool repeatable;
    bool missing;    /* it is needed and not kept */
    int32_t current; /* the tensor that has its value now */
} activation;

/* What is counted and chosen for a forward node. */
typedef struct layer {
    uint64_t rest_bytes;  /* what is saved from here on */
    int32_t start;        /* of its segment */
    ferry_operator *copy; /* its operator as it is run again */
} layer;

typedef struct recomputation {
    compilation *compilation;
    node *const *nodes; /* as they were */
    int32_t count;      /* of the forward ones */
    activation *activations;
    layer *layers;
    int32_t last_start;
} recomputation;

/* A custom operator may keep state or draw random numbers. */
static bool can_run_twice(const compilation *self, const node *at) {
    for (int32_t i = 0; i < at->abi.read_count; i++)
        if (tensor_at(self, at->abi.reads[i])->tensor.is_variable)
            return false;
    return at->permute || (at->op && at->op->type != FERRY_OP_CUSTOM && !at->state);
}

/* Only what has a derivative is repeatable, so a frozen start never runs again. */
static void find_activations(const recomputation *self) {
    const compilation *c = self->compilation;
    for (int32_t id = 0; id < c->plan->tensors.count; id++)
        self->activations[id].current = id;
    bool is_chunk = false; /* what a loss's chunks write is not held for long */
    for (int32_t index = 0; index < self->count; index++) {
        const ferry_node *at = &self->nodes[index]->abi;
        bool repeatable = can_run_twice(c, self->nodes[index]);
        is_chunk |= self->nodes[index]->begins_chunk;
        for (int32_t i = 0; i < at->read_count; i++) {
            self->activations[at->reads[i]].reader = index;
            self->activations[at->reads[i]].last_read = &at->reads[i];
        }
        for (int32_t i = 0; i < at->write_count; i++) {
            const plan_tensor *held = tensor_at(c, at->writes[i]);
            if (held->storage == STORAGE_ARENA && !is_chunk)
                self->activations[at->writes[i]] =
                    (activation){.bytes = ferry_tensor_bytes(&held->tensor),
                                 .writer = index,
                                 .repeatable = repeatable && held->wanted,
                                 .current = at->writes[i]};
        }
    }
    for (int32_t index = self->count; index < c->plan->nodes.count; index++)
        for (int32_t i = 0; i < self->nodes[index]->abi.read_count; i++)
            self->activations[self->nodes[index]->abi.reads[i]].saved = true;
}

static bool stays(const activation *each) {
    return each->saved && !each->repeatable;
}

/* From the bytes that the nodes since `start` hand on to node `index`, those after it. */
static uint64_t handed_on(const recomputation *self, int32_t start, int32_t index, uint64_t bytes) {
    const ferry_node *at = &self->nodes[index]->abi;
    for (int32_t i = 0; i < at->write_count; i++) {
        const activation *each = &self->activations[at->writes[i]];
        bytes += each->last_read || stays(each) ? each->bytes : 0;
    }
    for (int32_t i = 0; i < at->read_count; i++) {
        const activation *each = &self->activations[at->reads[i]];
        if (each->last_read == &at->reads[i] && each->writer >= start && !stays(each))
            bytes -= each->bytes;
    }
    return bytes;
}

static void count_saved_bytes(const recomputation *self) {
    for (int32_t index = self->count; index-- > 0;) {
        const ferry_node *at = &self->nodes[index]->abi;
        uint64_t bytes = self->layers[index + 1].rest_bytes;
        for (int32_t i = 0; i < at->write_count; i++)
            if (self->activations[at->writes[i]].saved)
                bytes += self->activations[at->writes[i]].bytes;
        self->layers[index].rest_bytes = bytes;
    }
}

/* The first end after which the rest fits `room`, or else the one that keeps least for what the
 * segment saves. Gives `start` if none is of use, and takes what is kept out of `room`. */
static int32_t choose_end(const recomputation *self, int32_t start, uint64_t *room) {
    int32_t best = start;
    uint64_t best_kept = 0;
    double best_share = 0;
    uint64_t kept = 0;
    for (int32_t index = start; index < self->count; index++) {
        uint64_t rest = self->layers[index + 1].rest_bytes;
        uint64_t saved = self->layers[start].rest_bytes - rest;
        kept = handed_on(self, start, index, kept);
        if (saved > *room)
            break;
        double share = (double)kept / (double)(saved + 1);
        bool rest_fits = kept + rest <= *room;
        if (rest_fits || (kept <= *room && (best == start || share <= best_share))) {
            best = index + 1;
            best_kept = kept;
            best_share = share;
        }
        if (rest_fits)
            break;
    }
    *room -= best_kept;
    return best;
}

/* Cuts no further into the graph than it takes to bring the peak of saved bytes down to `room`. */
static bool cut_to_fit(recomputation *self, uint64_t room) {
    int32_t start = 0;
    while (self->layers[start].rest_bytes > room) {
        int32_t end = choose_end(self, start, &room);
        if (end == start)
            return false;
        for (int32_t index = start; index < end; index++)
            self->layers[index].start = start;
        start = end;
    }
    self->last_start = start;
    return true;
}

/* The levels lie evenly between the peak that is allowed and the lowest that cuts can reach. */
static void cut_for_level(recomputation *self, int32_t level) {
    uint64_t ordinary = self->layers[0].rest_bytes;
    uint64_t least = ordinary;
    for (uint64_t step = ordinary / 2; step > ordinary / 1024; step /= 2)
        if (cut_to_fit(self, least - step))
            least -= step;
    uint64_t allowed = self->compilation->program->training.activation_bytes;
    allowed = allowed == 0 || allowed > ordinary ? ordinary : allowed < least ? least : allowed;
    uint64_t slack = (allowed - least) / LEANEST_LEVEL * (uint64_t)(LEANEST_LEVEL - level);
    if (!cut_to_fit(self, level ? least + slack : allowed))
        cut_to_fit(self, least);
}

static void need(const recomputation *self, int32_t id) {
    activation *each = &self->activations[id];
    each->missing = each->repeatable && each->writer < self->last_start &&
                    each->reader < self->last_start &&
                    self->layers[each->reader].start <= each->writer;
}

static bool any_missing(const recomputation *self, const int32_t *ids, int32_t count) {
    for (int32_t i = 0; i < count; i++)
        if (self->activations[ids[i]].missing)
            return true;
    return false;
}

static void find_missing(const recomputation *self) {
    for (int32_t id = 0; id < self->compilation->plan->tensors.count; id++)
        if (self->activations[id].saved)
            need(self, id);
    for (int32_t index = self->last_start; index-- > 0;) {
        const node *at = self->nodes[index];
        for (int32_t i = 0; at->permute && i < at->permute->pairs.count; i++)
            if (self->activations[at->permute->pairs.items[i].to.id].missing)
                need(self, at->permute->pairs.items[i].from.id);
        if (!at->permute && any_missing(self, at->abi.writes, at->abi.write_count))
            for (int32_t i = 0; i < at->abi.read_count; i++)
                need(self, at->abi.reads[i]);
    }
}

/* Makes the tensor that stands for `id` from here on. */
static ferry_status renew(const recomputation *self, int32_t id) {
    compilation *c = self->compilation;
    const plan_tensor *old = tensor_at(c, id);
    activation *each = &self->activations[id];
    each->missing = false;
    return plan_add_tensor(c->plan, &old->tensor, old->owner, old->origin, &each->current,
                           c->error);
}

/* NULL without memory, here and below. */
static int32_t *current_ids(const recomputation *self, const int32_t *ids, int32_t count) {
    int32_t *made = POOL_NEW(&self->compilation->plan->memory, int32_t, count);
    for (int32_t i = 0; made && i < count; i++)
        made[i] = ids[i] < 0 ? ids[i] : self->activations[ids[i]].current;
    return made;
}

static ferry_operator *current_operator(const recomputation *self, const ferry_operator *op) {
    ferry_operator *made = pool_copy(&self->compilation->plan->memory, op, sizeof *op);
    if (!made)
        return NULL;
    made->inputs = current_ids(self, op->inputs, op->input_count);
    made->outputs = current_ids(self, op->outputs, op->output_count);
    return made->inputs && made->outputs ? made : NULL;
}

static ferry_status repeat_operator(const recomputation *self, int32_t index) {
    compilation *c = self->compilation;
    const node *first = self->nodes[index];
    for (int32_t i = 0; i < first->output_count; i++)
        FERRY_TRY(renew(self, first->outputs[i]));
    node *again = pool_copy(&c->plan->memory, first, sizeof *first);
    ferry_operator *op = self->layers[index].copy = current_operator(self, first->op);
    if (!again || !op || !LIST_PUSH(&c->plan->memory, c->plan->nodes, again))
        return FAIL_NO_MEMORY(c->error);
    again->abi.op = again->op = op;
    again->inputs = (int32_t *)op->inputs;
    again->outputs = (int32_t *)op->outputs;
    again->repeats = true;
    return node_list_tensors(c, again);
}

static ferry_status repeat_permute(const recomputation *self, const permute_layer *first) {
    node *again = NULL;
    for (int32_t i = 0; i < first->pairs.count; i++) {
        const permute_pair *pair = &first->pairs.items[i];
        if (!self->activations[pair->to.id].missing)
            continue;
        FERRY_TRY(renew(self, pair->to.id));
        FERRY_TRY(add_permute_pair(self->compilation, &again,
                                   self->activations[pair->from.id].current,
                                   self->activations[pair->to.id].current, false));
    }
    return node_list_tensors(self->compilation, again);
}

static ferry_status repeat_segment(const recomputation *self, int32_t last) {
    for (int32_t index = self->layers[last].start; index <= last; index++) {
        const node *first = self->nodes[index];
        if (any_missing(self, first->abi.writes, first->abi.write_count))
            FERRY_TRY(first->permute ? repeat_permute(self, first->permute)
                                     : repeat_operator(self, index));
    }
    return FERRY_OK;
}

/* Points a backward node at the values that are computed again, after the nodes that do that. */
static ferry_status supply(const recomputation *self, node *backward, int32_t forward) {
    ferry_node *abi = &backward->abi;
    if (any_missing(self, abi->reads, abi->read_count))
        FERRY_TRY(repeat_segment(self, forward));
    ferry_operator *copy = self->layers[forward].copy;
    abi->op = backward->op = copy ? copy : current_operator(self, backward->op);
    abi->reads = current_ids(self, abi->reads, abi->read_count);
    return abi->op && abi->reads ? FERRY_OK : FAIL_NO_MEMORY(self->compilation->error);
}

static ferry_status insert_repeats(const recomputation *self) {
    plan *made = self->compilation->plan;
    int32_t total = made->nodes.count;
    made->nodes.count = made->nodes.capacity = self->count; /* so that it moves as it grows */
    for (int32_t index = self->count, forward = self->count - 1; index < total; index++) {
        node *at = self->nodes[index];
        while (at->forward && self->nodes[forward] != at->forward)
            forward--;
        if (at->forward && forward < self->last_start)
            FERRY_TRY(supply(self, at, forward));
        if (!LIST_PUSH(&made->memory, made->nodes, at))
            return FAIL_NO_MEMORY(self->compilation->error);
    }
    return FERRY_OK;
}

ferry_status recompute_activations(compilation *self) {
    if (self->search->level == 0 &&
        !(self->forward_count && self->program->training.activation_bytes))
        return FERRY_OK;
    const plan *made = self->plan;
    recomputation pass = {self, made->nodes.items, self->forward_count,
                          POOL_NEW(&self->scratch, activation, made->tensors.count),
                          POOL_NEW(&self->scratch, layer, self->forward_count + 1)};
    if (!pass.activations || !pass.layers)
        return FAIL_NO_MEMORY(self->error);
    find_activations(&pass);
    count_saved_bytes(&pass);
    cut_for_level(&pass, self->search->level);
    find_missing(&pass);
    return insert_repeats(&pass);
}

/* ---- The search for a level ---- */

/* The limit under which the session could go on with this plan. */
static uint64_t limit_needed(const compilation *self) {
    const plan *made = self->plan;
    uint64_t growth = 0;
    for (int32_t i = 0; i < made->arenas.count; i++) {
        const arena_need *arena = &made->arenas.items[i];
        if (arena->bytes > arena->home->arena_bytes)
            growth += arena->bytes - arena->home->arena_bytes;
    }
    uint64_t spare = SPARE_PLANS * (uint64_t)made->memory.bytes;
    for (int32_t i = 0; i < made->graph->output_count; i++)
        spare += ferry_tensor_bytes(&tensor_at(self, made->outputs[i])->tensor);
    return self->program->backends.budget.used + (growth ? growth + spare : 0);
}

static void settle(level_search *search) {
    search->level = search->leanest_level;
    search->settled = true;
}

bool recompute_accepts_plan(const compilation *self) {
    level_search *search = self->search;
    size_t limit = self->program->backends.budget.limit;
    if (!limit || !self->forward_count || search->settled)
        return true;
    uint64_t needed = limit_needed(self);
    if (needed <= limit)
        return true;
    if (search->level == 0 || needed < search->leanest_bytes) {
        search->leanest_bytes = needed;
        search->leanest_level = search->level;
    }
    if (search->level++ == LEANEST_LEVEL)
        settle(search);
    return false;
}

bool recompute_survives_failure(const compilation *self, ferry_status status) {
    level_search *search = self->search;
    budget *account = &self->program->backends.budget;
    if (status != FERRY_NO_MEMORY || !account->refused || !search->leanest_bytes)
        return false;
    account->refused = 0;
    if (!search->settled) {
        settle(search);
        return true;
    }
    error_write(self->error, status,
                "out of memory: the leanest training plan needs %llu bytes to be sure of room for "
                "validation too, and the session's memory limit is %zu; raise the limit or use a "
                "smaller batch",
                (unsigned long long)search->leanest_bytes, account->limit);
    return false;
}
