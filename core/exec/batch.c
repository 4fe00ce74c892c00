/* What a session's batch means for its requests and for the shapes of its inputs and outputs. */
#include "exec/session.h"

#include "base/error.h"
#include "graph/operator_table.h"

static const ferry_tensor *declared_input(const ferry_session *self, int32_t index) {
    return self->graph->tensors[self->graph->inputs[index]];
}

/* The length of the inputs' first axis in the file. One that is open follows the others. */
static ferry_status find_file_batch(const ferry_session *self, int32_t *result,
                                    ferry_error *error) {
    int32_t fixed = -1;
    *result = 0;
    for (int32_t i = 0; i < self->graph->input_count; i++) {
        const ferry_tensor *input = declared_input(self, i);
        if (input->shape.rank == 0 || (*result && input->open_axes & 1U))
            continue;
        if (fixed >= 0 && input->shape.dims[0] != *result)
            return FAIL(error, FERRY_UNSUPPORTED,
                        "inputs %d and %d start with axes of %d and %d, so those are not one batch "
                        "axis; convert the model with a batch axis in front of every input",
                        fixed, i, *result, input->shape.dims[0]);
        fixed = input->open_axes & 1U ? -1 : i;
        *result = input->shape.dims[0];
    }
    *result = *result > 0 ? *result : 1;
    return FERRY_OK;
}

ferry_status session_set_batch(ferry_session *self, int32_t batch, ferry_error *error) {
    const ferry_graph *graph = self->graph;
    if (batch < 1)
        return FAIL(error, FERRY_BAD_ARGUMENT, "the batch size is %d, but must be 1 or more",
                    batch);
    for (int32_t i = 0; i < graph->input_count; i++) {
        ferry_shape shape = self->inputs[i].tensor.shape;
        shape.dims[0] = batch;
        FERRY_TRY(shape_check(&shape, error));
    }
    FERRY_TRY(find_file_batch(self, &self->file_batch, error));
    self->batch = batch;
    self->from_features = false;
    for (int32_t i = 0; i < graph->input_count; i++) {
        ferry_shape shape = self->inputs[i].tensor.shape;
        shape.dims[0] = batch;
        if (shape.rank > 0)
            port_reshape(&self->inputs[i], &shape);
    }
    session_note_shapes(self);
    for (int32_t i = 0; i < graph->output_count; i++)
        self->frame->slots[target_slot(graph, i)].data = NULL;
    return FERRY_OK;
}

/* Resizing the open first axis of every input ends a batch: the file then says what it means. */
static bool has_batch(const ferry_session *self) {
    for (int32_t i = 0; self->batch && i < self->graph->input_count; i++)
        if (holds_samples(&self->inputs[i].tensor.shape, self->batch))
            return true;
    return false;
}

static int32_t first_length(const ferry_session *self) {
    for (int32_t i = 0; i < self->graph->input_count; i++)
        if (self->inputs[i].tensor.shape.rank > 0)
            return self->inputs[i].tensor.shape.dims[0];
    return 0;
}

int32_t session_sample_count(const ferry_session *self) {
    return has_batch(self) ? self->batch : first_length(self);
}

void session_request_batch(const ferry_session *self, plan_request *request) {
    bool is_set = has_batch(self);
    request->in_turn = is_set && self->turn_reason && self->batch != self->file_batch;
    request->samples = request->file_batch = 0;
    if (self->turn_reason) {
        request->samples = request->file_batch = is_set && self->file_batch == 1;
    } else if (is_set && self->batch != self->file_batch) {
        request->samples = self->batch;
        request->file_batch = self->file_batch;
    } else if (self->executor.program.trains) {
        request->samples = request->file_batch = first_length(self);
    }
}

ferry_shape session_input_shape(const ferry_session *self, plan_request request, int32_t index) {
    ferry_shape shape = self->inputs[index].tensor.shape;
    if (request.in_turn && holds_samples(&shape, self->batch))
        shape.dims[0] = self->file_batch;
    return shape;
}

ferry_shape session_output_shape(const ferry_session *self, ferry_shape in_file) {
    if (!has_batch(self))
        return in_file;
    int32_t rows = in_file.rank ? in_file.dims[0] : 0;
    if (self->file_batch > 1 || rows == 1 || in_file.rank == FERRY_MAX_RANK) {
        if (rows % self->file_batch == 0 && rows / self->file_batch <= INT32_MAX / self->batch)
            in_file.dims[0] = rows / self->file_batch * self->batch;
        return in_file;
    }
    ferry_shape stacked = {in_file.rank + 1, {self->batch}};
    for (int32_t axis = 0; axis < in_file.rank; axis++)
        stacked.dims[axis + 1] = in_file.dims[axis];
    return stacked;
}

ferry_shape session_planned_shape(const ferry_session *self, const plan *stage, int32_t id) {
    const plan_tensor *output = plan_tensor_at(stage, id);
    return session_output_shape(self, output->file_shape && is_rebatched(stage->request)
                                          ? *output->file_shape
                                          : output->tensor.shape);
}
