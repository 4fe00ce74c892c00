#include "language/text_library.h"

#include "library.h"
#include "support.h"

#ifdef FERRY_TEXT_FILE
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#define TEXT_ENTRY(name) {"ferry_" #name, &text_library.name},

struct text_functions text_library;

/* The one beside libferry is sure to match it. */
ferry_status text_library_load(ferry_error *error) {
    static const library_function functions[] = {TEXT_FUNCTIONS(TEXT_ENTRY){0}};
    Dl_info core;
    const char *beside = dladdr(ferry_version(), &core) ? core.dli_fname : "";
    const char *slash = strrchr(beside, '/');
    char *file =
        format_string("%.*s" FERRY_TEXT_FILE, slash ? (int)(slash + 1 - beside) : 0, beside);
    bool is_loaded = library_load(&(library){file, functions});
    free(file);
    return is_loaded ? FERRY_OK
                     : FAIL(error, FERRY_UNSUPPORTED, "language models need %s (%s)",
                            FERRY_TEXT_FILE, dlerror());
}
#else
ferry_status text_library_load(ferry_error *error) {
    (void)error;
    return FERRY_OK;
}
#endif
