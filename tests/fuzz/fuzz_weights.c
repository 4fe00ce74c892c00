/* Reads the bytes as a file of packed weights, and asks for each key that it might hold. Then
 * takes them as a compiled form in a model's file, and as edits to a sound one. */
#include "compile/weight_file.h"
#include "ferry/inspect.h"
#include "ferry/tune.h"
#include "fixtures.h"

#include <stdlib.h>
#include <string.h>

enum { MAGIC_BYTES = 8, MOST_KEY_PLACES = 512 };

static void look_for_keys(const uint8_t *bytes, size_t count) {
    static const size_t sizes[] = {0, 1, 64, 1000, SIZE_MAX};
    for (size_t at = 0; at + sizeof(digest) <= count && at < MOST_KEY_PLACES; at += 8) {
        for (size_t i = 0; i < COUNT_OF(sizes); i++) {
            weight_entry entry = {.bytes = sizes[i]};
            memcpy(&entry.key, bytes + at, sizeof entry.key);
            /* No checksum is right by chance. */
            if (weight_file_find((file_piece){bytes, count}, &entry, NULL) == WEIGHT_FOUND ||
                entry.data)
                abort();
        }
    }
}

/* Without a cache folder, which would come before the model's file. */
static ferry_options on_pretend_npu(void) {
    ferry_options options = seed_options();
    options.backends = "pretend";
    options.plugin_path = FERRY_BUILD_FOLDER "/examples/plugins.d";
    options.cache_folder = NULL;
    options.memory_limit = 256 << 10; /* a forged program may ask for any scratch */
    return options;
}

static ferry_builder *begin_layer(void) {
    ferry_builder *b = ferry_builder_create(NULL);
    int32_t x = ferry_builder_input(b, "x", FERRY_FLOAT32, FERRY_SHAPE(1, 2, 2, 1));
    int32_t w = ferry_builder_constant(b, "w", FERRY_FLOAT32, FERRY_SHAPE(1, 2, 2, 1),
                                       (float[]){1, 2, 3, 4});
    x = ferry_builder_apply(b, FERRY_OP_CONV_2D, FERRY_LIST(x, w), NULL);
    ferry_builder_output(b, ferry_builder_apply(b, FERRY_OP_ADD, FERRY_LIST(x, x), NULL));
    return b;
}

static const ferry_metadata *sound_form(void) {
    static ferry_model *compiled;
    if (!compiled) {
        const ferry_options options = on_pretend_npu();
        ferry_model *model = NULL;
        ferry_error error;
        require_success(ferry_builder_finish(begin_layer(), &model, &error), &error);
        require_success(ferry_model_compile(model, &options, NULL, &compiled, &error), &error);
        ferry_model_destroy(model);
    }
    return ferry_model_describe(compiled)->metadata[0];
}

/* A form may say that its compile failed. Any that loads must run within its memory. */
static void run_form(const void *sealed, size_t bytes) {
    const ferry_options options = on_pretend_npu();
    const float input[4] = {0};
    ferry_builder *b = begin_layer();
    ferry_model *model = NULL;
    ferry_session *session = NULL;
    ferry_error error;
    ferry_builder_metadata(b, sound_form()->name, sealed, bytes);
    require_success(ferry_builder_finish(b, &model, &error), &error);
    if (ferry_session_create(model, &options, &session, &error) == FERRY_OK) {
        require_success(ferry_session_set_input(session, 0, input, sizeof input, &error), &error);
        require_success(ferry_session_run(session, &error), &error);
    }
    ferry_session_destroy(session);
    ferry_model_destroy(model);
}

/* The first byte shortens the program, and each pair after it is a place and a byte to put there.
 */
static void run_edited_form(const uint8_t *edits, size_t count) {
    const ferry_metadata *sound = sound_form();
    const char *digits = strrchr(sound->name, '/') + 1;
    char high[17] = "";
    const digest key = {
        {strtoull(memcpy(high, digits, 16), NULL, 16), strtoull(digits + 16, NULL, 16)}};
    uint8_t sealed[1024], *program = sealed + sizeof key;
    size_t bytes = sound->bytes - sizeof key;
    memcpy(sealed, sound->data, sound->bytes);
    for (size_t i = 1; i + 1 < count; i += 2)
        program[edits[i] % bytes] = edits[i + 1];
    bytes -= edits[0] % bytes;
    const digest seal = digest_after(key, program, bytes, NULL);
    memcpy(sealed, &seal, sizeof seal);
    run_form(sealed, sizeof seal + bytes);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes) {
    /* A session costs far more than the rest, so only some inputs get one. */
    if (bytes % 4 == 1)
        run_edited_form(data, bytes);
    else if (bytes % 16 == 0)
        run_form(data, bytes);
    look_for_keys(data, bytes);
    uint8_t *file = malloc(MAGIC_BYTES + bytes);
    if (!file)
        return 0;
    memcpy(file, "FERRYPW1", MAGIC_BYTES); // NOLINT(bugprone-not-null-terminated-result)
    memcpy(file + MAGIC_BYTES, data, bytes);
    look_for_keys(file, MAGIC_BYTES + bytes);
    free(file);
    return 0;
}
