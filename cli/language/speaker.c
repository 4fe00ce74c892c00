#include "language/speaker.h"

ferry_status speaker_create(const settings *given, workload *work, ferry_text **text,
                            ferry_error *error) {
    if (given->signature)
        return FAIL(error, USAGE_ERROR, "--signature has no use here: all that are needed run");
    double start = now_ms();
    FERRY_TRY(text_library_load(error));
    ferry_status status =
        ferry_text_create(work->model, &work->options,
                          &FERRY_TEXT_OPTIONS(.tokenizer_file = given->tokenizer,
                                              .template_variables = given->template_variables),
                          text, error);
    work->load_ms += now_ms() - start;
    return within(status, error, given->operand);
}

ferry_status speaker_open(const settings *given, speaker *self, ferry_error *error) {
    self->text = NULL;
    FERRY_TRY(workload_open_model(given, &self->work, error));
    return speaker_create(given, &self->work, &self->text, error);
}

void speaker_close(speaker *self) {
    if (self->text)
        ferry_text_destroy(self->text);
    workload_close(&self->work);
}
