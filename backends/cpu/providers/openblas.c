#include "cpu/providers/providers.h"

#include <pthread.h>

/* From the CBLAS standard, and what openblas_get_parallel() returns. */
enum { ROW_MAJOR = 101, AS_IS = 111, TRANSPOSED = 112 };
enum { SERIAL_BUILD = 0 };

typedef struct cpu_openblas {
    cpu_library library;
    void (*sgemm)(int order, int a_form, int b_form, int rows, int columns, int depth, float alpha,
                  const float *a, int a_step, const float *b, int b_step, float beta, float *c,
                  int c_step);
    int (*get_parallel)(void);
    void (*set_num_threads)(int threads);
} cpu_openblas;

/* A serial build hands out its buffers without locking, to all sessions of the process. */
static pthread_mutex_t serial_turn = PTHREAD_MUTEX_INITIALIZER;

static bool multiply(const cpu_library *library, const cpu_product *p) {
    library->host->hold_forks(library->host);
    if (!library->concurrent)
        pthread_mutex_lock(&serial_turn);
    ((const cpu_openblas *)library)
        ->sgemm(ROW_MAJOR, p->a_transposed ? TRANSPOSED : AS_IS,
                p->b_transposed ? TRANSPOSED : AS_IS, (int)p->rows, (int)p->columns, (int)p->depth,
                1, p->a, (int)p->a_step, p->b, (int)p->b_step, p->accumulate, p->c, (int)p->c_step);
    if (!library->concurrent)
        pthread_mutex_unlock(&serial_turn);
    library->host->allow_forks(library->host);
    return true;
}

ferry_status cpu_open_openblas(cpu_context *context, const cpu_library **library) {
    static const cpu_symbol symbols[] = {
        {"cblas_sgemm", offsetof(cpu_openblas, sgemm)},
        {"openblas_get_parallel", offsetof(cpu_openblas, get_parallel)},
        {"openblas_set_num_threads", offsetof(cpu_openblas, set_num_threads)},
        {0},
    };
    const ferry_host *host = context->host;
    *library = (const cpu_library *)context->openblas;
    if (*library)
        return FERRY_OK;
    cpu_openblas made = {
        .library = {.host = host, .product_kernel = "openblas_sgemm", .multiply = multiply}};
    const char *file = host->option(host, "cpu.openblas");
    const char *why =
        cpu_load_symbols(host, file && *file ? file : "libopenblas.so.0", symbols, &made);
    if (why)
        return cpu_provider_missing(context, "OpenBLAS", why);
    made.library.concurrent = made.get_parallel() != SERIAL_BUILD;
    host->hold_forks(host);
    made.set_num_threads(1);
    host->allow_forks(host);
    context->openblas = host->allocate(host, sizeof made);
    if (!context->openblas)
        return host->fail(host, FERRY_NO_MEMORY, "out of memory while loading OpenBLAS");
    *context->openblas = made;
    *library = &context->openblas->library;
    return FERRY_OK;
}
