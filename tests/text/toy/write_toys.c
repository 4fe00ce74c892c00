/* Writes each form of the toy into a folder, for the fuzzer and for Python's tests. */
#include "base/draft.h"
#include "text/toy/toy.h"

#include <stdio.h>
#include <stdlib.h>

static bool write_toy(const char *folder, const char *name, file_piece file) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    ferry_status status = file_replace(path, &file, 1, NULL);
    free((void *)file.data);
    return status == FERRY_OK;
}

int main(int argc, char **argv) {
    if (argc != 2)
        return 2;
    for (int i = 0; i < TOY_FORM_COUNT + FERRY_HAS_LIBZIP; i++) {
        const toy wanted = {(toy_form)(i % TOY_FORM_COUNT), "na\xC3\xAFve\2", 9,
                            .jinja = i % 2 ? TOY_JINJA : NULL, .is_task = i == TOY_FORM_COUNT};
        char name[32];
        snprintf(name, sizeof name, "%d.%s", i, wanted.is_task ? "task" : "litertlm");
        if (!write_toy(argv[1], name, toy_bundle(&wanted)))
            return 1;
    }
    return !write_toy(argv[1], "attending.litertlm", toy_attending_bundle());
}
