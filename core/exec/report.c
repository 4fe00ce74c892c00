/* Describes a session's plans. A stage or a body that has not run yet is planned at the shapes that
 * the file declares, for the report's sake. */
#include "exec/session.h"

#include "base/error.h"
#include "compile/rewrite/composite.h"
#include "graph/operator_table.h"

#include <string.h>

typedef struct reporter {
    executor *executor;
    pool *memory;
    ferry_error *error;
    bool *visited; /* by subgraph */
    LIST(int32_t) bodies;
    LIST(const ferry_operator_report *) operators;
    LIST(const ferry_permute_report *) permutes;
    LIST(const ferry_step_report *) steps;
    ferry_memory_report *homes; /* by loaded backend */
    value **slots;              /* by subgraph: the shapes to plan for */
    uint32_t candidates;        /* of the last operator */
    int32_t next_operator;      /* of the file's subgraph that is being reported */
    int32_t partitions;         /* in the stages so far */
} reporter;

#define KEEP(self, list, entry)                                                                    \
    do {                                                                                           \
        void *kept = pool_copy((self)->memory, &(entry), sizeof(entry));                           \
        if (!kept || !LIST_PUSH((self)->memory, (self)->list, kept))                               \
            return FAIL_NO_MEMORY((self)->error);                                                  \
    } while (0)

static bool lists_name(const char *list, const char *name) {
    size_t length = strlen(name);
    for (const char *at = list; (at = strstr(at, name)); at += length)
        if ((at == list || at[-1] == '+') && (at[length] == '\0' || at[length] == '+'))
            return true;
    return false;
}

/* NULL without memory, also if `list` is. A long list is cut short. */
static const char *add_name(const reporter *self, const char *list, const char *name) {
    enum { LONGEST = 200 };
    if (!list || !*name || strlen(list) > LONGEST || lists_name(list, name))
        return list;
    return pool_format(self->memory, "%s%s%s", list, *list ? "+" : "", name);
}

/* The nodes of an opened composite follow one another, and share its entry. */
static ferry_status find_entry(reporter *self, int32_t subgraph, int32_t index,
                               ferry_operator_report **found) {
    const program *shared = &self->executor->program;
    const ferry_operator *op = shared->model->graphs[subgraph]->operators[index];
    const ferry_operator_report *last =
        self->operators.count ? self->operators.items[self->operators.count - 1] : NULL;
    if (!last || last->subgraph != subgraph || last->op != op) {
        ferry_operator_report entry = {
            .size = sizeof entry,
            .subgraph = subgraph,
            .op = op,
            .kernel = "",
            .backward_kernel = "",
            .partition = -1,
            .candidates = POOL_NEW(self->memory, const char *, shared->backends.listed.count),
            .fused = ""};
        if (!entry.candidates)
            return FAIL_NO_MEMORY(self->error);
        KEEP(self, operators, entry);
        self->candidates = UINT32_MAX;
    }
    *found = (ferry_operator_report *)self->operators.items[self->operators.count - 1];
    return FERRY_OK;
}

/* Those before `end` that the body of a counted loop has lost. */
static ferry_status report_dropped(reporter *self, int32_t subgraph, int32_t end) {
    for (; self->next_operator < end; self->next_operator++) {
        ferry_operator_report *entry = NULL;
        FERRY_TRY(find_entry(self, subgraph, self->next_operator, &entry));
        entry->reason = "the loop does this for it";
    }
    return FERRY_OK;
}

static ferry_status report_operator(reporter *self, int32_t subgraph, int32_t index,
                                    const node *placed) {
    const backend_set *set = &self->executor->program.backends;
    const node *runner = node_runner(placed);
    ferry_operator_report *entry = NULL;
    FERRY_TRY(report_dropped(self, subgraph, index));
    self->next_operator = index + 1;
    FERRY_TRY(find_entry(self, subgraph, index, &entry));
    if (runner->backend || !entry->backend)
        entry->reason = pool_format(self->memory, "%s", placed->reason);
    if (runner->backend) {
        entry->backend = runner->backend->name;
        entry->partition = self->partitions + (runner->partition > 0 ? runner->partition : 0);
        entry->kernel = add_name(self, entry->kernel, runner->kernel);
        entry->backward_kernel = add_name(self, entry->backward_kernel, runner->backward_kernel);
        if (placed->whole)
            entry->fused = add_name(self, entry->fused, ferry_operator_name(runner->op->type));
        self->candidates &= placed->candidates;
        entry->candidate_count = 0;
        for (int32_t i = 0; i < set->listed.count; i++)
            if (self->candidates >> i & 1U)
                ((const char **)entry->candidates)[entry->candidate_count++] =
                    set->listed.items[i]->name;
    }
    bool is_whole = entry->kernel && entry->backward_kernel && entry->reason && entry->fused;
    return is_whole ? FERRY_OK : FAIL_NO_MEMORY(self->error);
}

static ferry_status report_crossing(reporter *self, const plan *stage, const crossing *move) {
    const plan_tensor *from = plan_tensor_at(stage, move->from);
    const plan_tensor *to = plan_tensor_at(stage, move->to);
    ferry_permute_report entry = {.size = sizeof entry,
                                  .subgraph = stage->subgraph,
                                  .tensor = from->origin,
                                  .from = move->from_backend->name,
                                  .to = move->to_backend->name,
                                  .from_layout = from->tensor.layout,
                                  .to_layout = to->tensor.layout,
                                  .from_type = from->tensor.type,
                                  .to_type = to->tensor.type,
                                  .bytes = from == to ? 0 : ferry_tensor_bytes(&to->tensor),
                                  .backward = move->backward};
    /* Targets and losses are not the model's tensors. */
    if (entry.tensor == FERRY_NO_TENSOR)
        return FERRY_OK;
    program_locate_tensor(stage->program, &entry.subgraph, &entry.tensor);
    KEEP(self, permutes, entry);
    return FERRY_OK;
}

static ferry_status report_times(reporter *self, profile_entry *timed) {
    ferry_step_report entry = timed->report;
    entry.kernel = pool_format(self->memory, "%s", entry.kernel);
    entry.operators = pool_copy(self->memory, entry.operators,
                                (size_t)entry.operator_count * sizeof *entry.operators);
    if (!entry.kernel || !entry.operators)
        return FAIL_NO_MEMORY(self->error);
    KEEP(self, steps, entry);
    timed->reported = true;
    return FERRY_OK;
}

/* A tail is no step of the plan, and is listed only for its time. */
static ferry_status report_steps(reporter *self, const plan *stage) {
    for (int32_t i = 0; i < stage->steps.count + (stage->tail != NULL); i++) {
        profile_entry *timed = profile_find(&self->executor->profile, stage, i);
        ferry_step_report entry;
        if (timed) {
            FERRY_TRY(report_times(self, timed));
        } else if (i < stage->steps.count) {
            FERRY_TRY(step_describe(stage, i, self->memory, &entry, self->error));
            KEEP(self, steps, entry);
        }
    }
    return FERRY_OK;
}

/* Those that bodies and later stages ran at other shapes than their latest. */
static ferry_status report_other_steps(reporter *self) {
    const profile *times = &self->executor->profile;
    for (int32_t i = 0; i < times->entries.count; i++) {
        profile_entry *timed = times->entries.items[i];
        if (timed->root == times->root && !timed->reported && timed->report.timed_runs)
            FERRY_TRY(report_times(self, timed));
    }
    return FERRY_OK;
}

static ferry_memory_report *account_of(const reporter *self, const backend *user) {
    int32_t index = 0;
    while (user->set->loaded.items[index] != user->home)
        index++;
    ferry_memory_report *account = &self->homes[index];
    if (!account->backend || (account->backend == user->set->builtin->name))
        account->backend = user->name;
    return account;
}

static void count_memory(const reporter *self, const plan *stage) {
    for (int32_t i = 0; i < stage->nodes.count; i++)
        if (!stage->nodes.items[i]->permute)
            account_of(self, stage->nodes.items[i]->backend);
    for (int32_t i = 0; i < stage->arenas.count; i++) {
        const arena_need *need = &stage->arenas.items[i];
        ferry_memory_report *account = account_of(self, need->home);
        if (need->bytes > account->arena_bytes)
            account->arena_bytes = need->bytes;
        if (need->peak_live_bytes > account->peak_live_bytes)
            account->peak_live_bytes = need->peak_live_bytes;
    }
    for (int32_t id = 0; id < stage->tensors.count; id++) {
        const plan_tensor *held = plan_tensor_at(stage, id);
        if (held->storage == STORAGE_VARIABLE && stage->depth == 0)
            account_of(self, held->owner)->state_bytes += ferry_tensor_bytes(&held->tensor);
        else if (held->bytes &&
                 (held->storage == STORAGE_CONSTANT || held->storage == STORAGE_FIXED))
            account_of(self, held->owner)->constant_bytes += held->bytes;
    }
}

static value *slots_of(const reporter *self, int32_t subgraph) {
    const ferry_graph *graph = self->executor->program.graphs[subgraph];
    if (!self->slots[subgraph]) {
        self->slots[subgraph] = POOL_NEW(self->memory, value, graph->tensor_count);
        for (int32_t id = 0; self->slots[subgraph] && id < graph->tensor_count; id++)
            self->slots[subgraph][id].shape = graph->tensors[id]->shape;
    }
    return self->slots[subgraph];
}

static ferry_status note_bodies(reporter *self, const ferry_operator *op) {
    /* A counted loop's condition does not run. */
    for (int i = program_counted_loop(&self->executor->program, op) != NULL;
         operator_find(op->type)->traits & OPERATOR_CONTROL && i < operator_body_count(op); i++) {
        int32_t body = operator_body(op, i);
        if (!self->visited[body] && !LIST_PUSH(self->memory, self->bodies, body))
            return FAIL_NO_MEMORY(self->error);
        self->visited[body] = true;
    }
    return FERRY_OK;
}

static ferry_status report_stage(reporter *self, const plan *stage) {
    int32_t partitions = 0;
    for (int32_t index = stage->first; index < stage->end; index++) {
        const node *placed = &stage->operators[index - stage->first];
        FERRY_TRY(report_operator(self, stage->subgraph, placed->op->index, placed));
        int32_t partition = node_runner(placed)->partition;
        partitions = partition >= partitions ? partition + 1 : partitions;
    }
    self->partitions += partitions;
    for (int32_t i = 0; i < stage->crossings.count; i++)
        FERRY_TRY(report_crossing(self, stage, &stage->crossings.items[i]));
    FERRY_TRY(report_steps(self, stage));
    count_memory(self, stage);
    if (!stage->tail)
        return FERRY_OK;
    FERRY_TRY(report_operator(self, stage->subgraph, stage->tail->op->index,
                              &stage->operators[stage->end - stage->first]));
    self->partitions++;
    return note_bodies(self, stage->tail->op);
}

/* Gives NULL where the declared shapes do not work. */
static ferry_status find_stage(reporter *self, int32_t subgraph, plan *previous, plan **result) {
    frame *within = NULL;
    FERRY_TRY(executor_frame(self->executor, subgraph, &within, self->error));
    const plan_cache *cache = previous ? &previous->next : &within->first_stages;
    *result = cache->count ? cache->plans[0] : NULL;
    if (*result)
        return FERRY_OK;
    const value *slots = slots_of(self, subgraph);
    ferry_error cause;
    plan_request request = previous ? previous->request : (plan_request){MODE_RUN};
    if (!slots)
        return FAIL_NO_MEMORY(self->error);
    ferry_status status =
        executor_plan(self->executor, subgraph, request, previous, slots, result, &cause);
    if (status == FERRY_NO_MEMORY || status == FERRY_UNSUPPORTED)
        return FAIL(self->error, status, "%s", cause.message);
    return FERRY_OK;
}

static ferry_status report_graph(reporter *self, int32_t subgraph, plan *stage,
                                 ferry_shape *shapes) {
    const ferry_graph *graph = self->executor->program.graphs[subgraph];
    int32_t reached = 0;
    self->next_operator = 0;
    while (stage) {
        FERRY_TRY(report_stage(self, stage));
        for (int32_t id = 0; shapes && id < stage->tensors.count; id++) {
            const plan_tensor *held = plan_tensor_at(stage, id);
            if (held->origin != FERRY_NO_TENSOR && (stage->depth > 0 || held->origin == id))
                shapes[held->origin] = held->tensor.shape;
        }
        reached = plan_next_operator(stage);
        if (!stage->tail)
            break;
        FERRY_TRY(find_stage(self, subgraph, stage, &stage));
    }
    node undecided = {.backend = self->executor->program.backends.builtin,
                      .kernel = "",
                      .backward_kernel = "",
                      .reason = "it is placed when its shapes are known"};
    for (int32_t index = reached; index < graph->operator_count; index++) {
        FERRY_TRY(report_operator(self, subgraph, graph->operators[index]->index, &undecided));
        FERRY_TRY(note_bodies(self, graph->operators[index]));
    }
    return report_dropped(self, subgraph,
                          self->executor->program.model->graphs[subgraph]->operator_count);
}

static ferry_status list_memory(reporter *self, ferry_plan_report *report) {
    const program *shared = &self->executor->program;
    int32_t count = shared->backends.loaded.count;
    const ferry_memory_report **list = POOL_NEW(self->memory, const ferry_memory_report *, count);
    if (!list)
        return FAIL_NO_MEMORY(self->error);
    for (int32_t i = 0; i < shared->weights.count; i++) {
        const weight *trained = &shared->weights.items[i];
        if (trained->owner)
            account_of(self, trained->owner)->state_bytes +=
                trained->part_bytes * (size_t)(shared->weights.part_count + (trained->sum != NULL));
    }
    for (int32_t i = 0; i < count; i++) {
        self->homes[i].size = sizeof self->homes[i];
        if (self->homes[i].backend)
            list[report->memory_count++] = &self->homes[i];
    }
    report->memory = list;
    return FERRY_OK;
}

static ferry_status fill_report(reporter *self, plan *first, const char *turn_reason,
                                ferry_plan_report *report) {
    const program *shared = &self->executor->program;
    ferry_shape *shapes = POOL_NEW(self->memory, ferry_shape, first->graph->tensor_count);
    self->visited = POOL_NEW(self->memory, bool, shared->model->graph_count);
    self->slots = POOL_NEW(self->memory, value *, shared->model->graph_count);
    self->homes = POOL_NEW(self->memory, ferry_memory_report, shared->backends.loaded.count);
    if (!shapes || !self->visited || !self->slots || !self->homes)
        return FAIL_NO_MEMORY(self->error);
    profile *times = &self->executor->profile;
    profile_set_root(times, first);
    for (int32_t i = 0; i < times->entries.count; i++)
        times->entries.items[i]->reported = false;
    FERRY_TRY(report_graph(self, shared->subgraph, first, shapes));
    for (int32_t i = 0; i < self->bodies.count; i++) {
        plan *stage = NULL;
        FERRY_TRY(find_stage(self, self->bodies.items[i], NULL, &stage));
        FERRY_TRY(report_graph(self, self->bodies.items[i], stage, NULL));
    }
    FERRY_TRY(report_other_steps(self));
    *report = (ferry_plan_report){.size = sizeof *report,
                                  .model = shared->model,
                                  .subgraph = shared->subgraph,
                                  .threads = shared->backends.settings.options.threads,
                                  .operator_count = self->operators.count,
                                  .permute_count = self->permutes.count,
                                  .step_count = self->steps.count,
                                  .operators = self->operators.items,
                                  .permutes = self->permutes.items,
                                  .steps = self->steps.items,
                                  .shapes = shapes,
                                  .turn_reason = first->request.in_turn ? turn_reason : NULL};
    return list_memory(self, report);
}

static ferry_status make_report(ferry_session *session, const ferry_plan_report **report,
                                ferry_error *error) {
    pool_release(&session->report_memory);
    executor *engine = &session->executor;
    plan *first = NULL;
    FERRY_TRY(session_plan(session,
                           session_request(session, engine->program.trains ? MODE_TRAIN : MODE_RUN),
                           &first, error));
    reporter self = {.executor = engine, .memory = &session->report_memory, .error = error};
    ferry_plan_report *made = POOL_NEW(self.memory, ferry_plan_report, 1);
    FERRY_TRY(made ? fill_report(&self, first, session->turn_reason, made) : FAIL_NO_MEMORY(error));
    *report = made;
    return FERRY_OK;
}

ferry_status ferry_session_report(ferry_session *session, const ferry_plan_report **report,
                                  ferry_error *error) {
    REQUIRE_SESSION(session, error);
    if (!report)
        return FAIL(error, FERRY_BAD_ARGUMENT, "there is nowhere to put the report");
    *report = NULL;
    FERRY_TRY(session_enter_context(session, error));
    ferry_error cause;
    ferry_status status = make_report(session, report, &cause);
    if (session_made_room(session, status))
        status = make_report(session, report, &cause);
    return context_leave(session->context, error_pass(status, &cause, error));
}

void ferry_session_profile(ferry_session *session, bool on) {
    if (!session)
        return;
    session->executor.profile.on = false;
    if (!on)
        return;
    profile_clear(&session->executor.profile);
    profile_resume(&session->executor.profile);
}

void ferry_session_resume_profile(ferry_session *session) {
    if (session)
        profile_resume(&session->executor.profile);
}
