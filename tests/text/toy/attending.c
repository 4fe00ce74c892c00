#include "base/draft.h"
#include "format/writer.h"
#include "support/decoders.h"
#include "text/toy/toy.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

file_piece toy_attending_bundle(void) {
    const decoder_form form = {TOY_VOCABULARY, 16, 1, 2, 8, TOY_ATTENDING_WIDTH, 9};
    ferry_model *model = random_decoder(form, 1);
    draft to = {.descriptor = memfd_create("toy", MFD_CLOEXEC)};
    void *bytes =
        model_write(model, false, &to, NULL) == FERRY_OK ? malloc((size_t)to.bytes) : NULL;
    if (!bytes || pread(to.descriptor, bytes, (size_t)to.bytes, 0) != (ssize_t)to.bytes)
        abort();
    close(to.descriptor);
    ferry_model_destroy(model);
    return toy_bundle(&(toy){.jinja = TOY_JINJA, .decoder = {bytes, (size_t)to.bytes}});
}
