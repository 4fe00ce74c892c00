/* Connected models become one graph, so that they are placed, fused, planned and trained as one. */
#include "base/error.h"
#include "builder/builder.h"
#include "format/package.h"
#include "graph/elements.h"
#include "graph/operator_table.h"

typedef enum stage_state { WAITING, JOINING, JOINED } stage_state;

/* A subgraph that the manifest names. */
typedef struct stage {
    int32_t model, subgraph;
    const ferry_graph *graph;
    int32_t *ids; /* in the joined graph, of its tensors */
    stage_state state;
} stage;

typedef struct joiner {
    ferry_builder *builder;
    ferry_error *error; /* the builder's */
    const package_manifest *manifest;
    const package_member *members;
    LIST(stage *) stages;
    int32_t **bodies; /* by model and subgraph: where it was copied to, or 0 */
} joiner;

#define PORT_FORMAT "%d:%d:%d"
#define PORT_ARGUMENTS(port) (port).model, (port).subgraph, (port).position

static ferry_status find_stage(joiner *j, package_port port, bool is_input, stage **result) {
    const package_member *member =
        port.model >= 0 && port.model < j->manifest->models.count ? &j->members[port.model] : NULL;
    const ferry_graph *graph = member && port.subgraph >= 0 && port.subgraph < member->graph_count
                                   ? member->graphs[port.subgraph]
                                   : NULL;
    if (!graph || port.position < 0 ||
        port.position >= (is_input ? graph->input_count : graph->output_count))
        return FAIL(j->error, FERRY_BAD_MODEL, "there is no %s " PORT_FORMAT,
                    is_input ? "input" : "output", PORT_ARGUMENTS(port));
    for (int32_t i = 0; i < j->stages.count; i++) {
        *result = j->stages.items[i];
        if ((*result)->graph == graph)
            return FERRY_OK;
    }
    *result = BUILDER_NEW(j->builder, stage, 1);
    int32_t *ids = BUILDER_NEW(j->builder, int32_t, graph->tensor_count);
    if (!*result || !ids || !BUILDER_PUSH(j->builder, j->stages, *result))
        return FERRY_NO_MEMORY;
    for (int32_t id = 0; id < graph->tensor_count; id++)
        ids[id] = FERRY_NO_TENSOR;
    **result = (stage){port.model, port.subgraph, graph, ids, WAITING};
    return FERRY_OK;
}

static void copy_bodies(joiner *j, int32_t model, ferry_operator *op);

static int32_t copy_body(joiner *j, int32_t model, int32_t subgraph) {
    if (!j->bodies[model])
        j->bodies[model] = BUILDER_NEW(j->builder, int32_t, j->members[model].graph_count);
    if (!j->bodies[model] || j->bodies[model][subgraph])
        return j->bodies[model] ? j->bodies[model][subgraph] : 0;
    builder_copy_graph(j->builder, j->members[model].graphs[subgraph]);
    j->bodies[model][subgraph] = j->builder->subgraph;
    graph_draft *body = j->builder->graph;
    for (int32_t id = 0; builder_ok(j->builder) && id < body->tensors.count; id++)
        body->tensors.items[id]->origin.table = 0;
    for (int32_t i = 0; builder_ok(j->builder) && i < body->operators.count; i++) {
        body->operators.items[i]->origin.table = 0;
        copy_bodies(j, model, &body->operators.items[i]->op);
    }
    ferry_builder_select_subgraph(j->builder, 0);
    return j->bodies[model][subgraph];
}

static void copy_bodies(joiner *j, int32_t model, ferry_operator *op) {
    /* Each model of a package has variables and tables of its own. */
    if (op->type == FERRY_OP_VAR_HANDLE) {
        op->custom_name = pool_format(&j->builder->model->memory, "%d/%s", model,
                                      op->custom_name ? op->custom_name : "");
        builder_had_memory(j->builder, op->custom_name);
    }
    if (op->type == FERRY_OP_HASHTABLE)
        op->params.count = (int32_t)((uint32_t)op->params.count + ((uint32_t)model << 20U));
    int32_t count = operator_has_combiner(op->type) ? 1 : operator_body_count(op);
    bool has_list = op->type == FERRY_OP_STABLEHLO_CASE;
    int32_t *bodies = has_list ? BUILDER_NEW(j->builder, int32_t, count) : op->params.subgraphs;
    for (int32_t side = 0; bodies && side < count; side++)
        bodies[side] = copy_body(j, model, operator_body(op, side));
    if (has_list && bodies)
        op->custom_options = (const uint8_t *)bodies;
}

/* Adds a member's tensor with all that the reader noted of it, apart from its place in the file. */
static int32_t take_tensor(joiner *j, const ferry_tensor *tensor) {
    model_tensor *copy = BUILDER_NEW(j->builder, model_tensor, 1);
    if (!copy || !BUILDER_PUSH(j->builder, j->builder->graph->tensors, copy))
        return FERRY_NO_TENSOR;
    *copy = *(const model_tensor *)tensor;
    copy->origin = (model_origin){0};
    return j->builder->graph->tensors.count - 1;
}

static int32_t convert(joiner *j, ferry_operator_type type, int32_t input,
                       const ferry_tensor *result) {
    int32_t output = builder_adopt_tensor(j->builder, result);
    ferry_builder_operator(j->builder, &(ferry_operator){.size = sizeof(ferry_operator),
                                                         .type = type,
                                                         .input_count = 1,
                                                         .output_count = 1,
                                                         .inputs = &input,
                                                         .outputs = &output,
                                                         .params.dims = result->shape});
    return output;
}

static bool same_elements(const ferry_tensor *a, const ferry_tensor *b) {
    const ferry_quantization *p = &a->quantization;
    const ferry_quantization *q = &b->quantization;
    if (a->type != b->type || tensor_kind(a) != KIND_QUANTIZED || tensor_kind(b) != KIND_QUANTIZED)
        return a->type == b->type;
    return p->scales[0] == q->scales[0] && p->zero_points[0] == q->zero_points[0];
}

/* Returns in `id` what an input reads in its own place. */
static ferry_status adapt(joiner *j, package_link link, const ferry_tensor *wanted, int32_t *id) {
    if (tensor_refusal(wanted))
        return FAIL(j->error, FERRY_UNSUPPORTED, "input " PORT_FORMAT ": %s",
                    PORT_ARGUMENTS(link.to), tensor_refusal(wanted));
    ferry_tensor given = *ferry_builder_get(j->builder, *id);
    bool both_real = (tensor_kind(&given) & (KIND_FLOAT | KIND_QUANTIZED)) &&
                     (tensor_kind(wanted) & (KIND_FLOAT | KIND_QUANTIZED));
    bool shape_fits = given.shape.rank == wanted->shape.rank;
    for (int32_t axis = 0; shape_fits && axis < given.shape.rank; axis++)
        shape_fits = given.shape.dims[axis] == wanted->shape.dims[axis] ||
                     ((given.open_axes | wanted->open_axes) >> axis & 1U);
    if ((!both_real && given.type != wanted->type) ||
        (!shape_fits && ferry_tensor_elements(&given) != ferry_tensor_elements(wanted)))
        return FAIL(j->error, FERRY_BAD_MODEL,
                    "output " PORT_FORMAT " is %s %s, but input " PORT_FORMAT " takes %s %s",
                    PORT_ARGUMENTS(link.from), ferry_type_name(given.type),
                    shape_text(&given.shape).text, PORT_ARGUMENTS(link.to),
                    ferry_type_name(wanted->type), shape_text(&wanted->shape).text);
    if (!shape_fits) {
        given.shape = wanted->shape;
        given.data = NULL;
        given.is_variable = false;
        given.open_axes = 0;
        *id = convert(j, FERRY_OP_RESHAPE, *id, &given);
    }
    if (!same_elements(&given, wanted))
        *id = convert(j, wanted->type == FERRY_FLOAT32 ? FERRY_OP_DEQUANTIZE : FERRY_OP_QUANTIZE,
                      *id, wanted);
    return j->error->status;
}

static ferry_status feed(joiner *j, stage *to, package_port port, int32_t id) {
    int32_t *slot = &to->ids[to->graph->inputs[port.position]];
    if (*slot != FERRY_NO_TENSOR)
        return FAIL(j->error, FERRY_BAD_MODEL, "input " PORT_FORMAT " is fed twice",
                    PORT_ARGUMENTS(port));
    *slot = id;
    return j->error->status;
}

static const int32_t *translate(joiner *j, const stage *of, const int32_t *ids, int32_t count) {
    int32_t *result = BUILDER_NEW(j->builder, int32_t, count);
    for (int32_t i = 0; result && i < count; i++)
        result[i] = ids[i] == FERRY_NO_TENSOR ? ids[i] : of->ids[ids[i]];
    return result;
}

static ferry_status join_stage(joiner *j, stage *self);

static ferry_status join_output(joiner *j, package_port port, int32_t *id) {
    stage *from = NULL;
    FERRY_TRY(find_stage(j, port, false, &from));
    FERRY_TRY(join_stage(j, from));
    *id = from->ids[from->graph->outputs[port.position]];
    return FERRY_OK;
}

static ferry_status feed_links(joiner *j, stage *self) {
    const ferry_graph *graph = self->graph;
    for (int32_t i = 0; i < j->manifest->links.count; i++) {
        package_link link = j->manifest->links.items[i];
        int32_t id = FERRY_NO_TENSOR;
        if (link.to.model != self->model || link.to.subgraph != self->subgraph)
            continue;
        FERRY_TRY(join_output(j, link.from, &id));
        FERRY_TRY(adapt(j, link, graph->tensors[graph->inputs[link.to.position]], &id));
        FERRY_TRY(feed(j, self, link.to, id));
    }
    for (int32_t i = 0; i < graph->input_count; i++)
        if (self->ids[graph->inputs[i]] == FERRY_NO_TENSOR)
            return FAIL(j->error, FERRY_BAD_MODEL,
                        "input " PORT_FORMAT " is in neither \"pkg-inputs\" nor \"model-connect\"",
                        self->model, self->subgraph, i);
    return FERRY_OK;
}

static ferry_status join_stage(joiner *j, stage *self) {
    if (self->state == JOINING)
        return FAIL(j->error, FERRY_BAD_MODEL, "the connections form a cycle through model %d",
                    self->model);
    if (self->state == JOINED)
        return FERRY_OK;
    self->state = JOINING;
    FERRY_TRY(feed_links(j, self));
    for (int32_t id = 0; id < self->graph->tensor_count; id++)
        if (self->ids[id] == FERRY_NO_TENSOR)
            self->ids[id] = take_tensor(j, self->graph->tensors[id]);
    for (int32_t i = 0; builder_ok(j->builder) && i < self->graph->operator_count; i++) {
        ferry_operator op = *self->graph->operators[i];
        op.inputs = translate(j, self, op.inputs, op.input_count);
        op.outputs = translate(j, self, op.outputs, op.output_count);
        op.intermediates = translate(j, self, op.intermediates, op.intermediate_count);
        copy_bodies(j, self->model, &op);
        ferry_builder_operator(j->builder, &op);
        graph_draft *joined = j->builder->graph;
        if (builder_ok(j->builder))
            joined->operators.items[joined->operators.count - 1]->refusal =
                operator_refusal(self->graph->operators[i]);
    }
    self->state = JOINED;
    return j->error->status;
}

static ferry_status join(joiner *j) {
    const package_manifest *manifest = j->manifest;
    stage *found = NULL;
    j->bodies = BUILDER_NEW(j->builder, int32_t *, manifest->models.count);
    if (!j->bodies)
        return FERRY_NO_MEMORY;
    if (manifest->outputs.count == 0)
        return FAIL(j->error, FERRY_BAD_MODEL, "it connects models, but lists no \"pkg-outputs\"");
    for (int32_t i = 0; i < manifest->links.count; i++) {
        FERRY_TRY(find_stage(j, manifest->links.items[i].from, false, &found));
        FERRY_TRY(find_stage(j, manifest->links.items[i].to, true, &found));
    }
    for (int32_t i = 0; i < manifest->inputs.count; i++) {
        package_port port = manifest->inputs.items[i];
        FERRY_TRY(find_stage(j, port, true, &found));
        int32_t id = take_tensor(j, found->graph->tensors[found->graph->inputs[port.position]]);
        BUILDER_PUSH(j->builder, j->builder->graph->inputs, id);
        FERRY_TRY(feed(j, found, port, id));
    }
    for (int32_t i = 0; i < j->stages.count; i++)
        FERRY_TRY(join_stage(j, j->stages.items[i]));
    for (int32_t i = 0; i < manifest->outputs.count; i++) {
        int32_t id = FERRY_NO_TENSOR;
        FERRY_TRY(join_output(j, manifest->outputs.items[i], &id));
        ferry_builder_output(j->builder, id);
    }
    return FERRY_OK;
}

ferry_status package_join(const ferry_model *owner, const package_manifest *manifest,
                          const package_member *members, ferry_model **joined, ferry_error *error) {
    ferry_builder *builder = builder_derive(owner);
    ferry_builder_add_subgraph(builder, "package");
    if (builder_ok(builder))
        join(&(joiner){builder, &builder->error, manifest, members});
    return ferry_builder_finish(builder, joined, error);
}
