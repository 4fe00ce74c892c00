#include "cpu/providers/providers.h"
#include "platform/loader.h"

#include <string.h>

static const char *load(const char *file, const cpu_symbol *symbols, void *table) {
    void *library = platform_open_library(file, RTLD_LAZY);
    if (!library)
        return dlerror();
    for (; symbols->name; symbols++) {
        void *function = dlsym(library, symbols->name);
        if (!function)
            return dlerror();
        memcpy((char *)table + symbols->offset, &function, sizeof function);
    }
    return NULL;
}

const char *cpu_load_symbols(const ferry_host *host, const char *file, const cpu_symbol *symbols,
                             void *table) {
    host->hold_forks(host);
    const char *why = load(file, symbols, table);
    host->allow_forks(host);
    return why;
}

ferry_status cpu_provider_missing(const cpu_context *context, const char *name, const char *why) {
    const ferry_host *host = context->host;
    if (context->provider != CPU_PROVIDER_AUTO)
        return host->fail(host, FERRY_BACKEND_ERROR, "cpu.provider asks for %s, but: %s", name,
                          why);
    host->log(host, FERRY_LOG_DEBUG, "doing without %s: %s", name, why);
    return FERRY_OK;
}
