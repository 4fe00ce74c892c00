/* Whether the operators of a model can run at all, found before anything is planned. */
#include "compile/passes.h"

#include <string.h>

#define MOST_NAMED 40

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

typedef struct refused {
    const ferry_operator *first;
    int32_t subgraph, count;
} refused;

typedef struct survey {
    const program *program;
    bool *visited;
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

static void survey_graph(survey *self, int32_t subgraph) {
    if (self->visited[subgraph])
        return;
    self->visited[subgraph] = true;
    const ferry_graph *graph = self->program->model->graphs[subgraph];
    for (int32_t i = 0; i < graph->operator_count; i++) {
        const ferry_operator *op = graph->operators[i];
        const operator_info *info = operator_find(op->type);
        if (!info ||
            (op->type == FERRY_OP_CUSTOM && !program_find_custom(self->program, op->custom_name))) {
            note_refusal(self, subgraph, op);
        }
        for (int32_t k = 0; k < operator_body_count(op->type); k++)
            survey_graph(self, op->params.subgraphs[k]);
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

static ferry_status describe_refusals(const survey *self, ferry_error *error) {
    bool flex = false;
    bool custom = false;
    error_write(error, FERRY_UNSUPPORTED, "the model has unsupported operators: ");
    for (int32_t i = 0; i < self->kind_count; i++) {
        const ferry_operator *op = self->kinds[i].first;
        bool is_flex = strncmp(custom_name(op), "Flex", 4) == 0;
        flex |= is_flex;
        custom |= op->type == FERRY_OP_CUSTOM && !is_flex;
        error_append(error, "%s", i ? ", " : "");
        describe_refusal(self, &self->kinds[i], error);
    }
    if (self->more)
        error_append(error, " and others");
    if (flex)
        error_append(error, ". A Flex operator is a TensorFlow operator that needs TensorFlow "
                            "itself to run: convert the model again without SELECT_TF_OPS in "
                            "target_spec.supported_ops, rewriting the layers that then fail");
    if (custom)
        error_append(error, ". A custom operator needs a definition, from a plugin or in "
                            "ferry_options.custom_operators");
    return FERRY_UNSUPPORTED;
}

ferry_status program_check_operators(const program *self, ferry_error *error) {
    pool scratch = {.allocator = self->backends.memory.allocator};
    survey found = {.program = self, .visited = POOL_NEW(&scratch, bool, self->model->graph_count)};
    if (!found.visited)
        return FAIL_NO_MEMORY(error);
    survey_graph(&found, self->subgraph);
    pool_release(&scratch);
    return found.kind_count ? describe_refusals(&found, error) : FERRY_OK;
}
