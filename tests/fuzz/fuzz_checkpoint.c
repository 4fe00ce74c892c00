/* Any bytes as a checkpoint, or as edits to a sound one. The checksum is mended, to get past it. */
#include "base/file.h"
#include "base/hash.h"
#include "ferry/train.h"
#include "fixtures.h"
#include "format/stored_hash.h"

#include <string.h>

static ferry_session *session;
static uint8_t sound[512];
static size_t sound_bytes;

static void set_up(void) {
    ferry_error error;
    ferry_model *model = seed_dense_model();
    ferry_training training =
        FERRY_TRAINING(.loss = FERRY_LOSS_MSE, .optimizer = FERRY_OPTIMIZER_ADAM);
    ferry_options options = seed_options();
    require_success(ferry_session_create_for_training(model, &options, &training, &session, &error),
                    &error);
    ferry_model_destroy(model);
    const float one = 1;
    require_success(ferry_session_set_labels(session, 0, (const char *[]){"a", "b"}, 2, &error),
                    &error);
    require_success(ferry_session_set_normalization(session, 0, &one, &one, 1, &error), &error);
    char folder[] = "/tmp/ferry-fuzz-XXXXXX";
    char path[sizeof folder + 8];
    file_mapping file = {0};
    snprintf(path, sizeof path, "%s/sound", mkdtemp(folder));
    require_success(ferry_session_save_checkpoint(session, path, NULL, &error), &error);
    require_success(file_map(path, &file, &error), &error);
    sound_bytes = file.bytes < sizeof sound ? file.bytes : sizeof sound;
    memcpy(sound, file.data, sound_bytes);
    file_unmap(&file);
    remove(path);
    remove(folder);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes) {
    if (!session)
        set_up();
    ferry_progress progress;
    ferry_session_load_checkpoint(session, memory_file(data, bytes), &progress, NULL);

    uint8_t edited[sizeof sound + sizeof(uint64_t)];
    memcpy(edited, sound, sizeof sound);
    for (size_t i = 1; i + 1 < bytes; i += 2)
        edited[data[i]] = data[i + 1];
    size_t kept = bytes && data[0] ? data[0] : sound_bytes - sizeof(uint64_t);
    enum { VERSION_AT = 8 };
    uint64_t checksum = (edited[VERSION_AT] == 1 ? stored_hash_bytes : hash_bytes)(0, edited, kept);
    memcpy(edited + kept, &checksum, sizeof checksum);
    ferry_session_load_checkpoint(session, memory_file(edited, kept + sizeof checksum), &progress,
                                  NULL);
    return 0;
}
