/* oneDNN and OpenBLAS. Each is tens of megabytes and takes milliseconds to load, so neither is
 * linked: the first layer that will use one opens it. Both run single-threaded on the workers. */
#ifndef FERRY_CPU_PROVIDERS_PROVIDERS_H
#define FERRY_CPU_PROVIDERS_PROVIDERS_H

#include "cpu/base/cpu.h"

/* These open the library unless the context has it. They give NULL if it cannot be had; that is
 * a failure only if the option cpu.provider asks for it. */
ferry_status cpu_open_onednn(cpu_context *context, const cpu_library **library);
ferry_status cpu_open_openblas(cpu_context *context, const cpu_library **library);
void cpu_close_onednn(cpu_context *context);

typedef struct cpu_symbol {
    const char *name;
    size_t offset; /* of the function pointer in the table */
} cpu_symbol;

/* Opens a library for good, since some crash when unloaded, and fills `table` from it. Returns
 * NULL, or why not. The symbols end with one that has no name. */
const char *cpu_load_symbols(const ferry_host *host, const char *file, const cpu_symbol *symbols,
                             void *table);
ferry_status cpu_provider_missing(const cpu_context *context, const char *name, const char *why);

#endif
