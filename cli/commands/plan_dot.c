/* Draws the subgraph that runs. An edge that crosses between backends is bold. */
#include "commands/plan.h"
#include "support.h"
#include "text/format.h"

#include <stdlib.h>
#include <string.h>

typedef struct drawing {
    const ferry_plan_report *plan;
    const ferry_graph *graph;
    const ferry_operator_report **producers; /* by tensor */
    size_t *moved_bytes;                     /* by tensor */
    int32_t *input_numbers;                  /* by tensor, from 1 */
} drawing;

static void print_quoted(const char *name) {
    const phrase text = printable(name);
    for (const char *at = text.text; *at; at++) {
        if (*at == '"' || *at == '\\')
            putchar('\\');
        if (*at == '&')
            fputs("&amp;", stdout);
        else
            putchar(*at);
    }
}

static const char *backend_colour(const char *backend, const char **seen, size_t capacity) {
    static const char *const colours[] = {"#a6cee3", "#fdbf6f", "#b2df8a", "#cab2d6",
                                          "#fb9a99", "#ffff99", "#8dd3c7", "#d9b38c"};
    size_t at = 0;
    while (at + 1 < capacity && seen[at] && strcmp(seen[at], backend) != 0)
        at++;
    seen[at] = backend;
    return colours[at % COUNT_OF(colours)];
}

static void print_node(const ferry_operator_report *row, const char *colour) {
    printf("  op%d [fillcolor=\"%s\", label=\"%d ", row->op->index, colour, row->op->index);
    print_quoted(operator_type_text(row->op));
    fputs("\\n", stdout);
    print_quoted(row->backend ? row->backend : "folded");
    fputs("\", tooltip=\"", stdout);
    print_quoted(row->kernel);
    fputs("\\n", stdout);
    print_quoted(row->reason);
    puts("\"];");
}

static void print_port(const drawing *d, const char *role, int32_t number, int32_t tensor) {
    printf("  %s%d [shape=oval, fillcolor=white, label=\"", role, number);
    print_quoted(d->graph->tensors[tensor]->name);
    puts("\"];");
}

/* `backend` is the consumer's, or NULL. Constants get no edge. */
static void print_edge(const drawing *d, int32_t tensor, const char *role, int32_t number,
                       const char *backend) {
    if (tensor < 0 || (!d->producers[tensor] && !d->input_numbers[tensor]))
        return;
    const ferry_operator_report *producer = d->producers[tensor];
    if (producer)
        printf("  op%d", producer->op->index);
    else
        printf("  input%d", d->input_numbers[tensor] - 1);
    printf(" -> %s%d [label=\" %s", role, number, dims_text(&d->plan->shapes[tensor]).text);
    bool stays =
        producer && producer->backend && backend && strcmp(producer->backend, backend) == 0;
    if (d->moved_bytes[tensor] && !stays)
        printf("\\n permute, %s\", penwidth=3];\n", bytes_text(d->moved_bytes[tensor]).text);
    else
        puts("\"];");
}

static void draw(const drawing *d) {
    const ferry_plan_report *plan = d->plan;
    const char *seen[32] = {0};
    puts("digraph plan {\n  node [shape=box, style=\"filled,rounded\", fontname=Helvetica];\n"
         "  edge [fontname=Helvetica, fontsize=10];");
    for (int32_t i = 0; i < d->graph->input_count; i++)
        print_port(d, "input", i, d->graph->inputs[i]);
    for (int32_t i = 0; i < plan->operator_count; i++) {
        const ferry_operator_report *row = plan->operators[i];
        if (row->subgraph != plan->subgraph)
            continue;
        print_node(row,
                   row->backend ? backend_colour(row->backend, seen, COUNT_OF(seen)) : "#eeeeee");
        for (int32_t k = 0; k < row->op->input_count; k++)
            print_edge(d, row->op->inputs[k], "op", row->op->index, row->backend);
    }
    for (int32_t i = 0; i < d->graph->output_count; i++) {
        print_port(d, "output", i, d->graph->outputs[i]);
        print_edge(d, d->graph->outputs[i], "output", i, NULL);
    }
    puts("}");
}

void print_plan_dot(const ferry_plan_report *plan) {
    drawing d = {.plan = plan, .graph = ferry_model_graph(plan->model, plan->subgraph)};
    size_t tensors = (size_t)d.graph->tensor_count;
    d.producers = allocate(tensors, sizeof *d.producers);
    d.moved_bytes = allocate(tensors, sizeof *d.moved_bytes);
    d.input_numbers = allocate(tensors, sizeof *d.input_numbers);
    for (int32_t i = 0; i < d.graph->input_count; i++)
        d.input_numbers[d.graph->inputs[i]] = i + 1;
    for (int32_t i = 0; i < plan->operator_count; i++) {
        const ferry_operator_report *row = plan->operators[i];
        for (int32_t k = 0; row->subgraph == plan->subgraph && k < row->op->output_count; k++)
            if (row->op->outputs[k] >= 0)
                d.producers[row->op->outputs[k]] = row;
    }
    for (int32_t i = 0; i < plan->permute_count; i++) {
        const ferry_permute_report *permute = plan->permutes[i];
        if (permute->subgraph == plan->subgraph && (size_t)permute->tensor < tensors &&
            permute->bytes)
            d.moved_bytes[permute->tensor] = permute->bytes;
    }
    draw(&d);
    free(d.producers);
    free(d.moved_bytes);
    free(d.input_numbers);
}
