/* Whether the operators and tensors that a session needs can run at all, found before anything is
 * planned. */
#include "compile/passes.h"

#include "graph/kept.h"
#include "plugin/abi.h"

#include <string.h>

enum { MOST_NAMED = 40, LONGEST_LIST = 1300 }; /* which leaves a message room for the advice */

static const ferry_custom_operator *find_in(const ferry_custom_operator *const *list,
                                            const char *name) {
    for (; list && *list; list++)
        if ((*list)->size >= offsetof(ferry_custom_operator, run) + sizeof(*list)->run &&
            (*list)->name && strcmp((*list)->name, name) == 0)
            return *list;
    return NULL;
}

const ferry_custom_operator *program_find_custom(const program *self, const char *name) {
    const backend_set *set = &self->backends;
    name = name ? name : "";
    const ferry_custom_operator *found = find_in(set->settings.options.custom_operators, name);
    /* builtin is loaded first, and is asked last. */
    for (int32_t i = 1; !found && i <= set->loaded.count; i++)
        found = find_in(set->loaded.items[i % set->loaded.count]->tables.custom_operators, name);
    return found;
}

ferry_status program_check_custom(const program *self, const ferry_custom_operator *custom,
                                  const ferry_operator *op, const ferry_tensor *const *tensors,
                                  ferry_error *error) {
    const ferry_node asked = {.size = sizeof asked, .kind = FERRY_NODE_FORWARD, .op = op};
    for (int32_t i = 0; i < self->backends.loaded.count; i++) {
        const ferry_backend *owner = &self->backends.loaded.items[i]->tables;
        const char *novelty = abi_objection(owner->abi_minor, &asked, tensors);
        if (!novelty || find_in(owner->custom_operators, custom->name) != custom)
            continue;
        error_write(error, FERRY_UNSUPPORTED, "%s, which defines it, %s", owner->name, novelty);
        error_name_operator(error, op, tensors);
        return FERRY_UNSUPPORTED;
    }
    return FERRY_OK;
}

typedef struct refused {
    const ferry_operator *first;
    int32_t subgraph, count;
} refused;

/* The tensors or operators that are refused for one reason. */
typedef struct refused_part {
    const char *reason, *noun, *name;
    int32_t subgraph, index, count;
    bool is_misfit;
} refused_part;

typedef struct survey {
    const program *program;
    pool scratch;
    bool *visited;
    bool lacked_memory;
    refused_part parts[MOST_NAMED];
    int32_t part_count;
    int32_t unreadable; /* the tensors and operators that the reader refused */
    int32_t misfits;    /* the operators of the session's own graph that lack their input's type */
    refused kinds[MOST_NAMED];
    int32_t kind_count;
    bool more;
} survey;

static const char *custom_name(const ferry_operator *op) {
    return op->type == FERRY_OP_CUSTOM && op->custom_name ? op->custom_name : "";
}

static void note_refusal(survey *self, int32_t subgraph, const ferry_operator *op) {
    for (int32_t i = 0; i < self->kind_count; i++) {
        const ferry_operator *known = self->kinds[i].first;
        if (known->type == op->type && strcmp(custom_name(known), custom_name(op)) == 0) {
            self->kinds[i].count++;
            return;
        }
    }
    if (self->kind_count < MOST_NAMED)
        self->kinds[self->kind_count++] = (refused){op, subgraph, 1};
    else
        self->more = true;
}

static void note_part(survey *self, refused_part part) {
    self->unreadable += !part.is_misfit;
    for (int32_t i = 0; i < self->part_count; i++)
        if (strcmp(self->parts[i].reason, part.reason) == 0 &&
            (!part.is_misfit || strcmp(self->parts[i].name, part.name) == 0)) {
            self->parts[i].count++;
            return;
        }
    if (self->part_count < MOST_NAMED)
        self->parts[self->part_count++] = part;
    else
        self->more = true;
}

static void mark_used(bool *used, const int32_t *ids, int32_t count) {
    for (int32_t i = 0; i < count; i++)
        if (ids[i] != FERRY_NO_TENSOR)
            used[ids[i]] = true;
}

static bool *find_used_tensors(survey *self, const ferry_graph *graph) {
    bool *used = POOL_NEW(&self->scratch, bool, graph->tensor_count);
    self->lacked_memory |= !used;
    if (!used)
        return NULL;
    mark_used(used, graph->inputs, graph->input_count);
    mark_used(used, graph->outputs, graph->output_count);
    for (int32_t i = 0; i < graph->operator_count; i++) {
        const ferry_operator *op = graph->operators[i];
        mark_used(used, op->inputs, op->input_count);
        mark_used(used, op->outputs, op->output_count);
        mark_used(used, op->intermediates, op->intermediate_count);
    }
    return used;
}

static void survey_tensors(survey *self, int32_t subgraph) {
    const ferry_graph *graph = self->program->model->graphs[subgraph];
    const bool *used = NULL;
    for (int32_t id = 0; id < graph->tensor_count; id++) {
        const ferry_tensor *tensor = graph->tensors[id];
        if (!tensor_refusal(tensor))
            continue;
        if (!used && !(used = find_used_tensors(self, graph)))
            return;
        if (used[id])
            note_part(self, (refused_part){tensor_refusal(tensor), "tensor", tensor->name, subgraph,
                                           id, 1});
    }
}

/* Planning would find these one at a time. */
static void survey_types(survey *self, int32_t subgraph, const ferry_operator *op,
                         const operator_info *info) {
    int32_t id = info->shape_rule ? ferry_operator_input(op, info->data_input) : FERRY_NO_TENSOR;
    const ferry_tensor *data = id < 0 ? NULL : self->program->model->graphs[subgraph]->tensors[id];
    ferry_error cause;
    if (!data || tensor_refusal(data) || data->blocks || data->type == FERRY_RESOURCE ||
        operator_check_main_input(info, data, &cause) == FERRY_OK)
        return;
    const char *reason = pool_format(&self->scratch, "%s", cause.message);
    self->lacked_memory |= !reason;
    self->misfits += subgraph == self->program->subgraph;
    if (reason)
        note_part(self,
                  (refused_part){reason, "operator", info->name, subgraph, op->index, 1, true});
}

static void survey_graph(survey *self, int32_t subgraph) {
    if (self->visited[subgraph])
        return;
    self->visited[subgraph] = true;
    survey_tensors(self, subgraph);
    const ferry_graph *graph = self->program->model->graphs[subgraph];
    for (int32_t i = 0; i < graph->operator_count; i++) {
        const ferry_operator *op = graph->operators[i];
        const operator_info *info = operator_find(op->type);
        if (operator_refusal(op)) {
            note_part(self, (refused_part){operator_refusal(op), "operator",
                                           ferry_operator_name(op->type), subgraph, i, 1});
        } else if (!info || !FERRY_KEEPS(op->type) ||
                   (op->type == FERRY_OP_CUSTOM &&
                    !program_find_custom(self->program, op->custom_name))) {
            note_refusal(self, subgraph, op);
        } else {
            survey_types(self, subgraph, op, info);
        }
        for (int32_t k = 0; k < operator_body_count(op); k++)
            survey_graph(self, operator_body(op, k));
    }
}

static void describe_refusal(const survey *self, const refused *kind, ferry_error *error) {
    const ferry_operator *op = kind->first;
    const char *name = ferry_operator_name(op->type);
    if (op->type == FERRY_OP_CUSTOM)
        error_append(error, "custom \"%.60s\"", custom_name(op));
    else if (strcmp(name, "UNKNOWN") == 0)
        error_append(error, "unknown code %d", (int)op->type);
    else
        error_append(error, "%s", name);
    error_append(error, " (operator %d", op->index);
    if (kind->subgraph != self->program->subgraph)
        error_append(error, " of subgraph %d", kind->subgraph);
    if (kind->count > 1)
        error_append(error, " and %d more", kind->count - 1);
    error_append(error, ")");
}

static void describe_part(const survey *self, const refused_part *part, ferry_error *error) {
    error_append(error, "%s %d (\"%.60s\")", part->noun, part->index, part->name);
    if (part->subgraph != self->program->subgraph)
        error_append(error, " of subgraph %d", part->subgraph);
    if (part->count > 1)
        error_append(error, " and %d more", part->count - 1);
    error_append(error, ": %.200s", part->reason);
}

static ferry_status describe_refusals(const survey *self, ferry_error *error) {
    bool flex = false;
    bool custom = false;
    bool more = self->more;
    if (!error)
        return FERRY_UNSUPPORTED;
    error_write(error, FERRY_UNSUPPORTED, "%s",
                self->kind_count ? "the model has unsupported operators: " : "");
    for (int32_t i = 0; i < self->kind_count + self->part_count; i++) {
        if (i < self->kind_count) {
            const ferry_operator *op = self->kinds[i].first;
            bool is_flex = strncmp(custom_name(op), "Flex", 4) == 0;
            flex |= is_flex;
            custom |= op->type == FERRY_OP_CUSTOM && !is_flex;
        }
        if (strlen(error->message) > LONGEST_LIST) {
            more = true;
        } else if (i < self->kind_count) {
            error_append(error, "%s", i ? ", " : "");
            describe_refusal(self, &self->kinds[i], error);
        } else {
            error_append(error, "%s", i ? "; " : "");
            describe_part(self, &self->parts[i - self->kind_count], error);
        }
    }
    if (more)
        error_append(error, " and others");
    if (FERRY_IS_CUT_DOWN && self->kind_count)
        error_append(error, ". " CUT_DOWN_ADVICE);
    if (flex)
        error_append(error, ". A Flex operator is a TensorFlow operator that needs TensorFlow "
                            "itself to run: convert the model again without SELECT_TF_OPS in "
                            "target_spec.supported_ops, rewriting the layers that then fail");
    if (custom)
        error_append(error, ". A custom operator needs a definition, from a plugin or in "
                            "ferry_options.custom_operators");
    return FERRY_UNSUPPORTED;
}

static ferry_status check_support(const program *self, bool needs_operators, ferry_error *error) {
    survey found = {.program = self, .scratch.allocator = self->backends.memory.allocator};
    found.visited = POOL_NEW(&found.scratch, bool, self->model->graph_count);
    if (!found.visited)
        return FAIL_NO_MEMORY(error);
    survey_graph(&found, self->subgraph);
    bool is_refused =
        found.unreadable || (needs_operators && (found.kind_count || found.misfits > 1));
    ferry_status status = found.lacked_memory ? FAIL_NO_MEMORY(error)
                          : is_refused        ? describe_refusals(&found, error)
                                              : FERRY_OK;
    pool_release(&found.scratch);
    return status;
}

ferry_status program_check_readable(const program *self, ferry_error *error) {
    return check_support(self, false, error);
}

ferry_status program_check_operators(const program *self, ferry_error *error) {
    return check_support(self, true, error);
}
