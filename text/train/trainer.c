/* A training session for a decoder's whole sequences. */
#include "basics/sized.h"
#include "ferry/corpus.h"
#include "ferry/decoder.h"
#include "generate/text.h"

/* With the weights and the optimizer's state, a small model then trains in 300 MiB. */
enum { ACTIVATION_BYTES = 96 << 20 };

static ferry_status complete(ferry_training *chosen, ferry_error *error) {
    if (chosen->lora_rank < 1)
        return TEXT_FAIL(error, FERRY_BAD_ARGUMENT,
                         "a language model trains adapters, so it needs their rank, such as 8");
    if (chosen->classes || (chosen->loss && chosen->loss != FERRY_LOSS_CCE))
        return TEXT_FAIL(error, FERRY_BAD_ARGUMENT,
                         "a language model keeps its output layer, and its loss is cce");
    chosen->loss = FERRY_LOSS_CCE;
    chosen->ignores_label = true;
    chosen->ignored_label = FERRY_NO_TOKEN;
    chosen->optimizer = chosen->optimizer ? chosen->optimizer : FERRY_OPTIMIZER_ADAMW;
    chosen->batch = chosen->batch ? chosen->batch : 1;
    chosen->activation_bytes =
        chosen->activation_bytes ? chosen->activation_bytes : ACTIVATION_BYTES;
    return FERRY_OK;
}

static ferry_status check_inputs(const ferry_model *model, ferry_error *error) {
    const ports found = ports_read(model, ferry_model_signature(model, 0));
    for (int32_t i = 0; i < found.graph->input_count; i++) {
        input_role role = role_of(found.signature->input_names[i]);
        if (role != INPUT_TOKENS && role != INPUT_POSITIONS && role != INPUT_EMBEDDINGS &&
            role != INPUT_LAYER_EMBEDDINGS)
            return TEXT_FAIL(
                error, FERRY_UNSUPPORTED,
                "the decoder cannot be trained, since it needs \"%.200s\" even without "
                "a cache",
                found.signature->input_names[i]);
    }
    return FERRY_OK;
}

ferry_status ferry_text_create_trainer(ferry_text *text, const ferry_training *training,
                                       int32_t length, ferry_session **session,
                                       ferry_error *error) {
    if (!session)
        return TEXT_FAIL(error, FERRY_BAD_ARGUMENT, "there is nowhere to put the session");
    *session = NULL;
    FERRY_TRY(text_check(text, false, error));
    ferry_training chosen;
    sized_copy(&chosen, sizeof chosen, training);
    FERRY_TRY(complete(&chosen, error));
    const decoder *owner = &text->decoder;
    const ferry_signature *single = owner->decode.ports.signature;
    int32_t local_mask = owner->decode.ports.inputs[INPUT_LOCAL_MASK];
    ferry_model *model = NULL;
    FERRY_TRY(ferry_decoder_widen(
        owner->model,
        &FERRY_WIDENING(.signature = single->key, .tokens = length, .whole = true,
                        .window_mask = local_mask < 0 ? NULL : single->input_names[local_mask],
                        .window = owner->window),
        &model, error));
    ferry_status status = check_inputs(model, error);
    if (status == FERRY_OK)
        status =
            session_options_train(&owner->sessions, model, single->key, &chosen, session, error);
    ferry_model_destroy(model);
    return status;
}
