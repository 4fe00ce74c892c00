/* The builder as the core sees it, which also edits models. */
#ifndef FERRY_BUILDER_BUILDER_H
#define FERRY_BUILDER_BUILDER_H

#include "graph/model.h"

typedef LIST(int32_t) id_list;

typedef struct graph_draft {
    const char *name;
    LIST(model_tensor *) tensors;
    LIST(model_operator *) operators;
    id_list inputs, outputs;
    /* By tensor id: the values of the small tensors that follow from shapes and constants alone. */
    LIST(const void *) folded;
} graph_draft;

struct ferry_builder {
    ferry_model *model; /* its pool holds the builder */
    ferry_error error;
    LIST(graph_draft *) graphs;
    graph_draft *graph; /* the current one */
    int32_t subgraph;
    LIST(ferry_signature *) signatures; /* those without names get their tensors' at the end */
    LIST(const ferry_metadata *) metadata;
};

/* A builder that starts as the model, and shares its constants. Ids stay as they are. */
ferry_builder *builder_edit(const ferry_model *model);
/* The same without any subgraph yet, and a way to append one and make it current. */
ferry_builder *builder_derive(const ferry_model *model);
void builder_copy_graph(ferry_builder *builder, const ferry_graph *from);

static inline bool builder_ok(const ferry_builder *builder) {
    return builder && builder->error.status == FERRY_OK;
}

/* Returns `succeeded`, and if that is false stops the builder for lack of memory. */
bool builder_had_memory(ferry_builder *builder, bool succeeded);
/* Zeroed, in the model's pool; on failure it stops the builder. */
void *builder_allocate(ferry_builder *builder, size_t count, size_t element_bytes);
#define BUILDER_NEW(builder, type, count)                                                          \
    ((type *)builder_allocate(builder, (size_t)(count), sizeof(type)))
#define BUILDER_PUSH(builder, list, ...)                                                           \
    builder_had_memory(builder, LIST_PUSH(&(builder)->model->memory, list, __VA_ARGS__))

/* Like ferry_builder_tensor(), but what the tensor points to must last as long as the model. */
int32_t builder_adopt_tensor(ferry_builder *builder, const ferry_tensor *tensor);
/* A bad id stops the builder. */
bool builder_has_tensor(ferry_builder *builder, int32_t tensor);
/* Marks the tensor as edited; NULL for a bad id. */
ferry_tensor *builder_change_tensor(ferry_builder *builder, int32_t tensor);
/* Lengthens the operator's list of inputs with absent ones where it must. */
void builder_set_input(ferry_builder *builder, model_operator *op, int32_t position,
                       int32_t tensor);

/* Puts the usual value where a zero parameter would make no sense. */
void builder_default_params(ferry_operator *op);

#endif
