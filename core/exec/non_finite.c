/* Finds the sample and the operator behind a loss or a gradient that is not finite. It runs only
 * after such a failure, so it may take its time. */
#include "exec/session.h"

#include "base/error.h"
#include "builtin/check.h"
#include "graph/elements.h"
#include "graph/operator_table.h"

#include <float.h>
#include <math.h>

/* -1 where the tensor's values are not known to lie sample by sample. */
static int32_t sample_at(const plan *stage, const plan_tensor *held, size_t place) {
    if (stage->request.samples == 1)
        return 0;
    if (!stage->follows_samples || !plan_tensor_at(stage, held->origin)->file_shape)
        return -1;
    size_t row = ferry_tensor_elements(&held->tensor) / (size_t)stage->request.samples;
    return (int32_t)(place / row);
}

static const node *writer_of(const plan_step *step, int32_t id) {
    for (int32_t i = 0; i < step->details->declared.node_count; i++) {
        const node *at = step->details->nodes[i];
        for (int32_t k = 0; at->op && k < at->abi.write_count; k++)
            if (at->abi.writes[k] == id)
                return at;
    }
    return NULL;
}

/* A mask may hold infinities, so of forward values only a NaN counts. */
static ferry_status seek_in_tensor(executor *self, const plan *stage, const node *writer,
                                   int32_t id, ferry_error *error) {
    const plan_tensor *held = plan_tensor_at(stage, id);
    if (held->origin == FERRY_NO_TENSOR || held->tensor.type != FERRY_FLOAT32)
        return FERRY_OK;
    bool is_gradient = writer->forward && stage->graph->tensors[held->origin]->data;
    float limit = is_gradient ? self->update.gradient_limit : writer->forward ? FLT_MAX : INFINITY;
    size_t place = SIZE_MAX;
    FERRY_TRY(located_find_past((located){held->owner->home, &held->tensor, stage->buffers[id]},
                                limit, &place, error));
    if (place == SIZE_MAX)
        return FERRY_OK;
    self->failed_sample = is_gradient ? -1 : sample_at(stage, held, place);
    if (is_gradient)
        error_write(error, FERRY_NOT_FINITE,
                    "the gradient of \"%.200s\" is NaN or too large to apply", held->tensor.name);
    else
        error_write(error, FERRY_NOT_FINITE,
                    writer->forward ? "its derivative is NaN or infinite" : "its result is NaN");
    plan_name_operator(stage, writer->op, error);
    return FERRY_NOT_FINITE;
}

ferry_status executor_seek_non_finite(executor *self, const plan *stage, const plan_step *step,
                                      ferry_error *error) {
    const ferry_step *declared = &step->details->declared;
    for (int32_t i = 0; i < declared->write_count; i++) {
        const node *writer = writer_of(step, declared->writes[i]);
        if (writer)
            FERRY_TRY(seek_in_tensor(self, stage, writer, declared->writes[i], error));
    }
    return FERRY_OK;
}

static bool holds_non_finite(ferry_session *self, ferry_type type, const value *given) {
    size_t width = ferry_type_bits(type) / 8;
    size_t count = given->data && width ? given->bytes / width : 0;
    size_t place = 0;
    while (place < count && isfinite(element_number(type, given->data, place)))
        place++;
    size_t samples = (size_t)session_sample_count(self);
    if (place < count && samples && count % samples == 0)
        self->executor.failed_sample = (int32_t)(place / (count / samples));
    return place < count;
}

bool session_blame_data(ferry_session *self, plan_request request, ferry_error *error) {
    const ferry_graph *graph = self->graph;
    for (int32_t i = 0; !request.from_features && i < graph->input_count; i++) {
        const port *input = &self->inputs[i];
        if (tensor_kind(&input->tensor) & (KIND_FLOAT | KIND_RARE_FLOAT) &&
            holds_non_finite(self, input->tensor.type, &input->value)) {
            error_write(error, FERRY_NOT_FINITE, "input %d (\"%.200s\") holds a NaN or an infinity",
                        i, input->tensor.name);
            return true;
        }
    }
    for (int32_t i = 0; i < graph->output_count; i++)
        if (request.targets[i] == TARGET_VALUES &&
            holds_non_finite(self, FERRY_FLOAT32, &self->frame->slots[target_slot(graph, i)])) {
            error_write(error, FERRY_NOT_FINITE,
                        "the target of output %d holds a NaN or an infinity", i);
            return true;
        }
    return false;
}
