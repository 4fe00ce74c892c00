/* oneDNN and OpenBLAS. Each is tens of megabytes and takes milliseconds to load, so neither is
 * linked: the first layer that will use one opens it. Both run single-threaded on the workers. */
#ifndef FERRY_CPU_PROVIDERS_PROVIDERS_H
#define FERRY_CPU_PROVIDERS_PROVIDERS_H

#include "cpu/slices.h"

/* Row-major c = a * b, where a transposed operand is stored the other way round. */
typedef struct cpu_product {
    size_t rows, columns, depth;
    const float *a, *b;
    float *c;
    size_t a_step, b_step, c_step;
    bool a_transposed, b_transposed;
    bool accumulate; /* add to c */
} cpu_product;

/* The first member of each provider's own struct. */
typedef struct cpu_library cpu_library;
struct cpu_library {
    const ferry_host *host;
    const char *product_kernel;
    bool concurrent; /* whether several workers gain from calling it at once */
    bool (*multiply)(const cpu_library *library, const cpu_product *product);
};

/* Where Ferry has no micro-kernels for the processor, OpenBLAS's repay its loading on a large
 * layer. */
static inline cpu_provider cpu_preferred_provider(const cpu_context *context,
                                                  double multiplications) {
    const double large = 2e7;
    if (context->provider != CPU_PROVIDER_AUTO)
        return context->provider;
    const ferry_host *host = context->host;
    bool unserved = context->isa == CPU_ISA_PORTABLE && !host->option(host, "cpu.isa");
    return unserved && multiplications >= large ? CPU_PROVIDER_OPENBLAS : CPU_PROVIDER_FERRY;
}

/* These open the library unless the context has it. They give NULL if it cannot be had; that is
 * a failure only if the option cpu.provider asks for it. */
FERRY_API ferry_status ferry_cpu_open_onednn(cpu_context *context, const cpu_library **library);
FERRY_API ferry_status ferry_cpu_open_openblas(cpu_context *context, const cpu_library **library);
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
