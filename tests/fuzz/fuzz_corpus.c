/* Any bytes as a file of text or chats to train on. */
#include "ferry/corpus.h"
#include "seeds.h"
#include "text/toy/toy.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

static ferry_text *open_once(void) {
    static ferry_text *text;
    ferry_model *model = NULL;
    ferry_error error;
    if (text)
        return text;
    static file_piece file;
    file = toy_bundle(&(toy){.jinja = TOY_JINJA});
    require_success(ferry_model_from_memory(file.data, file.bytes, NULL, &model, &error), &error);
    require_success(ferry_text_create(model, NULL, NULL, &text, &error), &error);
    ferry_model_destroy(model);
    return text;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes) {
    /* Half of the inputs start with a chat, so that the rest is read as JSON. */
    int descriptor = memfd_create("corpus", MFD_CLOEXEC);
    if (bytes % 2)
        dprintf(descriptor, "{\"messages\": [{\"role\": \"assistant\", \"content\": \"a\"}]}\n");
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
    ferry_corpus *corpus = NULL;
    ferry_error error;
    if (write(descriptor, data, bytes) == (ssize_t)bytes &&
        ferry_corpus_create(open_once(), &corpus, &error) == FERRY_OK)
        ferry_corpus_add_file(corpus, path, &error);
    ferry_corpus_destroy(corpus);
    close(descriptor);
    return 0;
}
