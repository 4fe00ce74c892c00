#include "replace.h"

#include <stdlib.h>
#include <string.h>

typedef struct placed_node {
    int round, position, node;
    bool is_wanted;
} placed_node;

typedef struct tensor_use {
    int written_in; /* a round; 0 if none writes it */
    int listed_in;  /* the last round among whose inputs it is */
    bool leaves;    /* it is needed outside the round that writes it */
} tensor_use;

/* The plan in rounds from 1, which are the delegate's and the others' in turn. Each node is in the
 * earliest round that its inputs allow, which makes few subsets. */
typedef struct grouping {
    subgraph *graph;
    int count;
    placed_node *order;
    tensor_use *uses;
} grouping;

static int compare_places(const void *left, const void *right) {
    const placed_node *a = left, *b = right;
    return a->round != b->round ? a->round - b->round : a->position - b->position;
}

static void place_node(grouping *self, placed_node *placed) {
    const tflite_node *node = &self->graph->nodes[placed->node]->node;
    int round = 1;
    for (int i = 0; i < node->inputs->count; i++)
        if (node->inputs->items[i] >= 0 && self->uses[node->inputs->items[i]].written_in > round)
            round = self->uses[node->inputs->items[i]].written_in;
    bool is_like_first = placed->is_wanted == self->order[0].is_wanted;
    placed->round = round += (round % 2 == 1) != is_like_first;
    for (int i = 0; i < node->inputs->count; i++) {
        int id = node->inputs->items[i];
        if (id < 0)
            continue;
        self->uses[id].leaves |= self->uses[id].written_in != round;
        if (self->graph->context.tensors[id].is_variable) /* its users keep their order */
            self->uses[id].written_in = round;
    }
    for (int i = 0; i < node->outputs->count; i++)
        self->uses[node->outputs->items[i]] = (tensor_use){.written_in = round};
}

static bool group(grouping *self, subgraph *graph, const tflite_ints *wanted) {
    *self = (grouping){graph, graph->plan->count,
                       calloc((size_t)graph->plan->count + 1, sizeof *self->order),
                       calloc(graph->context.tensor_count + 1, sizeof *self->uses)};
    bool *is_wanted = calloc((size_t)graph->node_count + 1, sizeof *is_wanted);
    bool works = self->order && self->uses && is_wanted && wanted && graph->is_open;
    for (int i = 0; works && i < wanted->count; i++)
        if ((works = wanted->items[i] >= 0 && wanted->items[i] < graph->node_count))
            is_wanted[wanted->items[i]] = true;
    for (int i = 0; works && i < self->count; i++) {
        int node = graph->plan->items[i];
        self->order[i] = (placed_node){0, i, node, is_wanted[node]};
        place_node(self, &self->order[i]);
    }
    free(is_wanted);
    for (int i = 0; works && i < graph->outputs->count; i++)
        self->uses[graph->outputs->items[i]].leaves = true;
    if (works)
        qsort(self->order, (size_t)self->count, sizeof *self->order, compare_places);
    return works;
}

static tflite_status end_grouping(grouping *self, bool worked) {
    free(self->order);
    free(self->uses);
    return worked ? TFLITE_OK : TFLITE_ERROR;
}

static int round_end(const grouping *self, int first) {
    int end = first;
    while (end < self->count && self->order[end].round == self->order[first].round)
        end++;
    return end;
}

static int compare_ints(const void *left, const void *right) {
    return *(const int *)left - *(const int *)right;
}

static void list_edges(grouping *self, const tflite_node *node, int round, tflite_subset *subset) {
    for (int i = 0; i < node->inputs->count; i++) {
        int id = node->inputs->items[i];
        if (id < 0 || self->uses[id].listed_in == round ||
            (self->uses[id].written_in == round && !self->graph->context.tensors[id].is_variable))
            continue;
        self->uses[id].listed_in = round;
        subset->inputs->items[subset->inputs->count++] = id;
    }
    for (int i = 0; i < node->outputs->count; i++)
        if (self->uses[node->outputs->items[i]].leaves)
            subset->outputs->items[subset->outputs->count++] = node->outputs->items[i];
}

/* Its inputs include the constants. Its lists are to be freed, whatever the result. */
static bool make_subset(grouping *self, int first, int end, tflite_subset *subset) {
    int input_count = 0, output_count = 0;
    for (int i = first; i < end; i++) {
        input_count += self->graph->nodes[self->order[i].node]->node.inputs->count;
        output_count += self->graph->nodes[self->order[i].node]->node.outputs->count;
    }
    *subset =
        (tflite_subset){NULL, tflite_ints_make(NULL, end - first),
                        tflite_ints_make(NULL, input_count), tflite_ints_make(NULL, output_count)};
    if (!subset->nodes || !subset->inputs || !subset->outputs)
        return false;
    subset->inputs->count = subset->outputs->count = 0;
    for (int i = first; i < end; i++) {
        subset->nodes->items[i - first] = self->order[i].node;
        list_edges(self, &self->graph->nodes[self->order[i].node]->node, self->order[i].round,
                   subset);
    }
    qsort(subset->inputs->items, (size_t)subset->inputs->count, sizeof(int), compare_ints);
    qsort(subset->outputs->items, (size_t)subset->outputs->count, sizeof(int), compare_ints);
    return true;
}

static void release_subset(tflite_subset *subset) {
    free(subset->nodes);
    free(subset->inputs);
    free(subset->outputs);
}

void subgraph_drop_previews(subgraph *self) {
    while (self->preview_count > 0)
        release_subset(&self->previews[--self->preview_count]);
    free(self->previews);
    self->previews = NULL;
}

tflite_status subgraph_preview(tflite_context *context, const tflite_ints *nodes,
                               tflite_subset **subsets, int *count) {
    subgraph *self = subgraph_of(context);
    grouping rounds;
    subgraph_drop_previews(self);
    self->previews = calloc((size_t)self->plan->count + 1, sizeof *self->previews);
    bool works = group(&rounds, self, nodes) && self->previews;
    for (int first = 0, end = 0; works && first < rounds.count; first = end) {
        end = round_end(&rounds, first);
        if (rounds.order[first].is_wanted)
            works = make_subset(&rounds, first, end, &self->previews[self->preview_count++]);
    }
    *subsets = works ? self->previews : NULL;
    *count = works ? self->preview_count : 0;
    return end_grouping(&rounds, works);
}

static tflite_ints *append_list(char **end, const tflite_ints *list) {
    size_t bytes = ((size_t)list->count + 1) * sizeof(int);
    *end += bytes;
    return memcpy(*end - bytes, list, bytes);
}

/* One block, which ends with the node that has it as its options. */
static void *pack_subset(const tflite_subset *subset, tflite_delegate *delegate) {
    size_t items = 3 + (size_t)subset->nodes->count + (size_t)subset->inputs->count +
                   (size_t)subset->outputs->count;
    void *block = malloc(sizeof(tflite_opaque_subset) + items * sizeof(int));
    if (!block)
        return NULL;
    char *end = (char *)block + sizeof(tflite_opaque_subset);
    tflite_ints *nodes = append_list(&end, subset->nodes);
    tflite_ints *inputs = append_list(&end, subset->inputs);
    tflite_ints *outputs = append_list(&end, subset->outputs);
    const tflite_opaque_delegate *opaque = delegate_as_opaque(delegate);
    if (opaque)
        *(tflite_opaque_subset *)block =
            (tflite_opaque_subset){delegate, opaque->user, nodes, inputs, outputs};
    else
        *(tflite_subset *)block = (tflite_subset){delegate, nodes, inputs, outputs};
    return block;
}

static void swap_lists(tflite_ints **a, tflite_ints **b) {
    tflite_ints *held = *a;
    *a = *b;
    *b = held;
}

static bool add_kernel(subgraph *self, tflite_subset *subset, tflite_kernel kernel,
                       tflite_delegate *delegate) {
    subgraph_node *made = subgraph_add_node(self, kernel.code, kernel.custom_name, kernel.version);
    if (!made || !(made->node.options = pack_subset(subset, delegate)))
        return false;
    for (int i = 0; i < subset->nodes->count; i++)
        self->nodes[subset->nodes->items[i]]->is_replaced = true;
    for (int i = 0; i < subset->outputs->count; i++)
        self->context.tensors[subset->outputs->items[i]].delegate = delegate;
    swap_lists(&made->node.inputs, &subset->inputs);
    swap_lists(&made->node.outputs, &subset->outputs);
    made->node.delegate = delegate;
    return self->is_trial || subgraph_start(self, made, kernel, made->node.options, 0);
}

static bool adopt(subgraph *self, tflite_operator *opaque) {
    for (int i = 0; i < self->adopted_count; i++)
        if (self->adopted[i] == opaque)
            return true;
    tflite_operator **list =
        realloc(self->adopted, ((size_t)self->adopted_count + 1) * sizeof *list);
    if (!list)
        return false;
    self->adopted = list;
    list[self->adopted_count++] = opaque;
    return true;
}

tflite_status subgraph_replace(tflite_context *context, tflite_kernel kernel,
                               const tflite_ints *nodes, tflite_delegate *delegate) {
    subgraph *self = subgraph_of(context);
    kernel.code = TFLITE_DELEGATE_CODE;
    /* An older delegate's struct ends sooner, and what lies after it means nothing. */
    if (!delegate_as_opaque(delegate) && kernel.invoke)
        kernel.opaque = NULL;
    if (delegate_as_opaque(delegate) && (!kernel.opaque || !adopt(self, kernel.opaque)))
        return TFLITE_DELEGATE_ERROR;
    grouping rounds;
    tflite_ints *plan = tflite_ints_make(NULL, self->plan->count);
    bool works = group(&rounds, self, nodes) && plan;
    int length = 0;
    for (int first = 0, end = 0; works && first < rounds.count; first = end) {
        end = rounds.order[first].is_wanted ? round_end(&rounds, first) : first + 1;
        plan->items[length++] =
            rounds.order[first].is_wanted ? self->node_count : rounds.order[first].node;
        tflite_subset subset = {0};
        if (rounds.order[first].is_wanted)
            works = make_subset(&rounds, first, end, &subset) &&
                    add_kernel(self, &subset, kernel, delegate);
        release_subset(&subset);
    }
    if (works) {
        plan->count = length;
        swap_lists(&self->plan, &plan);
    }
    free(plan);
    return end_grouping(&rounds, works);
}
