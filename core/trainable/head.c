/* A fresh last layer for another number of classes. */
#include "base/random.h"
#include "graph/elements.h"
#include "graph/operator_table.h"
#include "trainable/old_classes.h"
#include "trainable/preparation.h"

#include <math.h>

typedef struct head_change {
    preparation *p;
    int32_t old_classes, classes;
    bool *follows; /* by tensor id: it has the classes along its last axis */
} head_change;

static int32_t last_length(const ferry_tensor *tensor) {
    return tensor->shape.rank > 0 ? tensor->shape.dims[tensor->shape.rank - 1] : 1;
}

static ferry_status refuse(preparation *p, const ferry_operator *op, const char *why) {
    error_write(p->error, FERRY_UNSUPPORTED, "%s", why);
    error_name_operator(p->error, op, p->graph->tensors);
    return FERRY_UNSUPPORTED;
}

/* Puts a new constant in an input's place, also among the weights. Returns its zeroed values. */
static float *renew_input(preparation *p, model_operator *op, int32_t position, ferry_shape shape) {
    ferry_builder *builder = p->builder;
    int32_t old = op->op.inputs[position];
    if (!builder_ok(builder) || shape_check(&shape, p->error) != FERRY_OK)
        return NULL;
    float *values = BUILDER_NEW(builder, float, ferry_shape_elements(&shape));
    int32_t fresh = add_float_constant(p, ferry_builder_get(builder, old)->name, shape, values);
    builder_set_input(builder, op, position, fresh);
    bool is_still_read = false;
    for (int32_t i = 0; i < builder->graph->operators.count; i++)
        for (int32_t k = 0; k < builder->graph->operators.items[i]->op.input_count; k++)
            is_still_read |= builder->graph->operators.items[i]->op.inputs[k] == old;
    for (int32_t i = p->weights.count - 1; i >= 0; i--) {
        if (p->weights.items[i] == old && is_still_read)
            add_weight(p, fresh);
        else if (p->weights.items[i] == old)
            p->weights.items[i] = fresh;
    }
    return builder_ok(builder) ? values : NULL;
}

/* Glorot's uniform distribution, as in Keras. A head that trains alone passes no derivative on, and
 * starts near zero: with small features it would take long to unlearn its noise. */
static void renew_layer(preparation *p, model_operator *head, int32_t classes, uint64_t seed) {
    ferry_shape shape = ferry_builder_get(p->builder, head->op.inputs[1])->shape;
    shape.dims[0] = classes;
    double taps = (double)shape_span(&shape, 1, shape.rank - 1);
    float limit = (float)sqrt(6 / (taps * ((double)classes + shape.dims[shape.rank - 1])));
    if (p->weights.count <= 2)
        limit /= 100;
    float *values = renew_input(p, head, 1, shape);
    for (size_t i = 0; values && i < ferry_shape_elements(&shape); i++)
        values[i] = limit * next_uniform(&seed);
    renew_input(p, head, bias_position(&head->op), FERRY_SHAPE(classes));
}

static bool joins(const model_operator *op) {
    return op->op.type == FERRY_OP_PACK || op->op.type == FERRY_OP_CONCATENATION;
}

/* For an input that lists a shape, as a constant or joined from its lengths. */
static void retarget(head_change *change, model_operator *op, int32_t position) {
    ferry_builder *builder = change->p->builder;
    int32_t id = ferry_operator_input(&op->op, position);
    const ferry_tensor *target = ferry_builder_get(builder, id);
    for (int32_t i = 0; target && !target->data && i < builder->graph->operators.count; i++) {
        model_operator *pack = builder->graph->operators.items[i];
        if (!joins(op) && joins(pack) && pack->op.output_count == 1 && pack->op.outputs[0] == id &&
            pack->op.input_count > 0)
            retarget(change, pack, pack->op.input_count - 1);
    }
    size_t count = target && target->data && tensor_kind(target) == KIND_INTEGER
                       ? ferry_tensor_elements(target)
                       : 0;
    if (count == 0 || count > FERRY_MAX_RANK ||
        element_integer(target->type, target->data, count - 1) != change->old_classes)
        return;
    int32_t dims[FERRY_MAX_RANK];
    for (size_t i = 0; i < count; i++)
        dims[i] = i + 1 < count ? (int32_t)element_integer(target->type, target->data, i)
                                : change->classes;
    builder_set_input(
        builder, op, position,
        ferry_builder_constant(builder, target->name, FERRY_INT32, target->shape, dims));
}

/* A shift or a scale for each class starts again as one that changes nothing. */
static void renew_per_class_constants(head_change *change, model_operator *op) {
    bool scales = op->op.type == FERRY_OP_MUL || op->op.type == FERRY_OP_DIV;
    for (int32_t i = 0; change->old_classes > 1 && change->old_classes != change->classes &&
                        i < op->op.input_count;
         i++) {
        const ferry_tensor *input = ferry_builder_get(change->p->builder, op->op.inputs[i]);
        bool is_constant =
            input && (input->data || input_source(change->p, &op->op, i) != FERRY_NO_TENSOR);
        if (!input || last_length(input) != change->old_classes)
            continue;
        if (!is_constant) {
            refuse(change->p, &op->op,
                   "it joins the last layer's result to another of the old size, so the number of "
                   "classes cannot change");
            return;
        }
        ferry_shape shape = input->shape;
        shape.dims[shape.rank - 1] = change->classes;
        float *values = renew_input(change->p, op, i, shape);
        for (size_t k = 0; values && scales && k < ferry_shape_elements(&shape); k++)
            values[k] = 1;
    }
}

static void follow_head(head_change *change, model_operator *op) {
    ferry_shape *dims = &op->op.params.dims;
    const operator_info *info = operator_find(op->op.type);
    if (op->op.type == FERRY_OP_RESHAPE && dims->rank > 0 &&
        dims->dims[dims->rank - 1] == change->old_classes) {
        dims->dims[dims->rank - 1] = change->classes;
        op->origin.table = 0;
    }
    if (op->op.type == FERRY_OP_RESHAPE || op->op.type == FERRY_OP_TRANSPOSE_CONV)
        retarget(change, op, op->op.type == FERRY_OP_RESHAPE);
    if (info && (info->traits & OPERATOR_ELEMENTWISE))
        renew_per_class_constants(change, op);
    for (int32_t i = 0; i < op->op.output_count && !(info && (info->traits & OPERATOR_SHAPE_ONLY));
         i++) {
        ferry_tensor *output = builder_change_tensor(change->p->builder, op->op.outputs[i]);
        if (output && output->shape.rank > 0 && last_length(output) == change->old_classes) {
            output->shape.dims[output->shape.rank - 1] = change->classes;
            change->follows[op->op.outputs[i]] = true;
        }
    }
}

ferry_status replace_head(preparation *p, model_operator *head, int32_t classes, uint64_t seed) {
    ferry_builder *builder = p->builder;
    if (filter_output_axis(&head->op) != 0 || !p->operators[p->last_layer].trains_bias)
        return refuse(p, &head->op,
                      "it is the last layer, but its number of outputs cannot change");
    int32_t known = builder->graph->tensors.count;
    head_change change = {p, ferry_builder_get(builder, head->op.inputs[1])->shape.dims[0], classes,
                          BUILDER_NEW(builder, bool, known)};
    renew_layer(p, head, classes, seed);
    for (int32_t i = 0; builder_ok(builder) && i < builder->graph->operators.count; i++) {
        model_operator *op = builder->graph->operators.items[i];
        bool follows = op == head;
        for (int32_t k = 0; k < op->op.input_count; k++)
            follows |= op->op.inputs[k] >= 0 && op->op.inputs[k] < known &&
                       change.follows[op->op.inputs[k]];
        if (follows)
            follow_head(&change, op);
    }
    FERRY_TRY(p->error->status);
    bool reaches_output = false;
    for (int32_t i = 0; i < builder->graph->outputs.count; i++)
        reaches_output |= change.follows[builder->graph->outputs.items[i]];
    if (!reaches_output)
        return refuse(p, &head->op,
                      "it is the last layer, but its channels are not the classes of any output");
    forget_classes(builder, head);
    return p->error->status;
}
