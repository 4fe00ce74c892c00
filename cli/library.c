#include "library.h"

#include <dlfcn.h>
#include <string.h>

bool library_load(library *needed) {
    if (needed->is_loaded)
        return true;
    void *handle = dlopen(needed->file, RTLD_LAZY | RTLD_LOCAL), *found = handle;
    for (const library_function *function = needed->functions; found && function->name;
         function++) {
        found = dlsym(handle, function->name);
        memcpy(function->pointer, &found, sizeof found);
    }
    needed->is_loaded = found != NULL;
    return needed->is_loaded;
}
