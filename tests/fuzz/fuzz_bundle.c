/* Any bytes as a .litertlm or .task. What opens is asked for a reply. */
#include "ferry/text.h"
#include "seeds.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes) {
    ferry_error error;
    ferry_model *model = NULL;
    if (ferry_model_from_memory(data, bytes, NULL, &model, &error) != FERRY_OK)
        return 0;
    const ferry_options options =
        FERRY_OPTIONS(.backends = "builtin", .threads = 1, .memory_limit = 1 << 20,
                      .ignore_environment = true);
    ferry_text *text = NULL;
    if (ferry_text_create(model, &options, NULL, &text, &error) == FERRY_OK) {
        const ferry_generation how = FERRY_GENERATION(.max_tokens = 3);
        ferry_text_chat(text, "hi", 2, &how, NULL, &error);
        ferry_text_chat(text, "and then?", 9, &how, NULL, &error);
    }
    ferry_text_destroy(text);
    ferry_model_destroy(model);
    return 0;
}
