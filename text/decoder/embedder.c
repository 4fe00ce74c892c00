#include "decoder/embedder.h"

#include "about/about.h"
#include "basics/fail.h"

#include <string.h>

static bool takes_one_token(const ferry_graph *graph) {
    const ferry_tensor *input = graph->input_count == 1 ? graph->tensors[graph->inputs[0]] : NULL;
    return input && graph->output_count > 0 && input->type == FERRY_INT32 &&
           ferry_tensor_elements(input) == 1;
}

static ferry_status open_session(embedder *self, const char *section, const ferry_tensor *wanted,
                                 const session_options *options, ferry_error *error) {
    const ferry_graph *graph = ferry_model_graph(self->model, 0);
    const char *key = NULL;
    for (int32_t i = 0; i < ferry_model_signature_count(self->model); i++) {
        const ferry_signature *signature = ferry_model_signature(self->model, i);
        if (takes_one_token(ferry_model_graph(self->model, signature->subgraph))) {
            graph = ferry_model_graph(self->model, signature->subgraph);
            key = signature->key;
        }
    }
    self->bytes = ferry_tensor_bytes(wanted);
    if (takes_one_token(graph))
        FERRY_TRY(
            session_options_open(options, self->model, key, section, false, &self->session, error));
    const ferry_tensor *output = self->session ? ferry_session_output(self->session, 0) : NULL;
    if (!output || output->type != wanted->type || ferry_tensor_bytes(output) != self->bytes)
        return TEXT_FAIL(error, FERRY_UNSUPPORTED,
                         "%s does not turn one token into the %zu %s values that the decoder takes",
                         section, ferry_tensor_elements(wanted), ferry_type_name(wanted->type));
    return ferry_session_set_input(self->session, 0, &self->token, sizeof self->token, error);
}

ferry_status embedder_open(embedder *self, const ferry_model *bundle, const char *section,
                           const ferry_tensor *wanted, const session_options *options,
                           ferry_error *error) {
    if (self->model)
        return FERRY_OK;
    int32_t index = section_find(bundle, FERRY_SECTION_MODEL, section);
    if (index < 0)
        return TEXT_FAIL(error, FERRY_UNSUPPORTED,
                         "the decoder takes embeddings, so it needs the bundle that has its %s",
                         section);
    FERRY_TRY(ferry_model_open_section(bundle, index, &self->model, error));
    ferry_status status = open_session(self, section, wanted, options, error);
    if (status != FERRY_OK)
        embedder_close(self);
    return status;
}

ferry_status embedder_run(embedder *self, const int32_t *tokens, int32_t count, void *embeddings,
                          ferry_error *error) {
    for (int32_t i = 0; i < count; i++) {
        self->token = tokens[i];
        FERRY_TRY(ferry_session_run(self->session, error));
        if (ferry_tensor_bytes(ferry_session_output(self->session, 0)) != self->bytes)
            return TEXT_FAIL(error, FERRY_BAD_MODEL, "the embedder's output changes its shape");
        memcpy((char *)embeddings + (size_t)i * self->bytes,
               ferry_session_output_data(self->session, 0), self->bytes);
    }
    return FERRY_OK;
}

void embedder_close(embedder *self) {
    ferry_session_destroy(self->session);
    ferry_model_destroy(self->model);
    *self = (embedder){0};
}
