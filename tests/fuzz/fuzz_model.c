/* Any bytes as a model. What opens is edited and written, and what is written must open. */
#include "ferry/decoder.h"
#include "format/writer.h"
#include "seeds.h"
#include "trainable/prepare.h"

#include <sys/mman.h>
#include <unistd.h>

static void write_and_reopen(const ferry_model *model, bool as_circle) {
    draft file = {.descriptor = memfd_create("written", MFD_CLOEXEC)};
    if (model_write(model, as_circle, &file, NULL) == FERRY_OK) {
        ferry_model *again = NULL;
        ferry_error error;
        ferry_status status =
            ferry_model_from_descriptor(file.descriptor, 0, 0, NULL, &again, &error);
        if (status != FERRY_OVER_LIMIT)
            require_success(status, &error);
        ferry_model_destroy(again);
    }
    close(file.descriptor);
}

/* Whatever the old metadata holds, new notes go into it. */
static void add_notes(ferry_model *model) {
    static const float one = 1;
    notes_add(&model->notes, &model->memory,
              (port_note){NULL, 0, SIDE_INPUT, 0, true, 1, &one, &one});
    notes_add(&model->notes, &model->memory,
              (port_note){NULL, 0, SIDE_OUTPUT, 0, true, .labels = "a\n"});
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes) {
    ferry_model *model = NULL;
    ferry_error error;
    if (ferry_model_from_memory(data, bytes, NULL, &model, &error) != FERRY_OK)
        return 0;
    ferry_model_fingerprint(model);
    write_and_reopen(model, false);
    write_and_reopen(model, true);
    for (int32_t i = 0; i < model->signature_count && i < 2; i++) {
        ferry_model *wide = NULL;
        ferry_decoder_widen(model,
                            &FERRY_WIDENING(.signature = model->signatures[i]->key, .tokens = 3,
                                            .whole = bytes / 4 % 2),
                            &wide, &error);
        ferry_model_destroy(wide);
    }
    const char *const choices[] = {"all", "last:1", "*"};
    trainable_model trainable;
    ferry_training settings =
        FERRY_TRAINING(.trainable = choices[bytes / 4 % 3], .classes = bytes / 16 % 2 ? 3 : 0);
    if (training_prepare(model, 0, &settings, &trainable, &error) == FERRY_OK) {
        write_and_reopen(trainable.model, data[4] == 'C');
        add_notes(trainable.model);
        write_and_reopen(trainable.model, data[4] == 'C');
        ferry_model_destroy(trainable.model);
    }
    ferry_model_destroy(model);
    return 0;
}
