#include "cpu/providers/onednn.h"

static bool multiply(const cpu_library *library, const cpu_product *p) {
    const cpu_onednn *dnn = (const cpu_onednn *)library;
    int threads = onednn_enter(dnn);
    dnnl_status_t status =
        dnn->sgemm(p->a_transposed ? 'T' : 'N', p->b_transposed ? 'T' : 'N', (dnnl_dim_t)p->rows,
                   (dnnl_dim_t)p->columns, (dnnl_dim_t)p->depth, 1, p->a, (dnnl_dim_t)p->a_step,
                   p->b, (dnnl_dim_t)p->b_step, p->accumulate, p->c, (dnnl_dim_t)p->c_step);
    onednn_leave(dnn, threads);
    return status == dnnl_success;
}

static bool start(cpu_onednn *dnn) {
    int threads = onednn_enter(dnn);
    bool good =
        !dnn->engine_create(&dnn->engine, dnnl_cpu, 0) &&
        !dnn->primitive_attr_create(&dnn->attributes) &&
        !dnn->primitive_attr_set_scratchpad_mode(dnn->attributes, dnnl_scratchpad_mode_user);
    onednn_leave(dnn, threads);
    return good;
}

ferry_status cpu_open_onednn(cpu_context *context, const cpu_library **library) {
#define ONEDNN_SYMBOL(name) {"dnnl_" #name, offsetof(cpu_onednn, name)},
    static const cpu_symbol symbols[] = {
        {"omp_get_max_threads", offsetof(cpu_onednn, get_threads)},
        {"omp_set_num_threads", offsetof(cpu_onednn, set_threads)},
        ONEDNN_FUNCTIONS(ONEDNN_SYMBOL){0},
    };
    const ferry_host *host = context->host;
    *library = (const cpu_library *)context->onednn;
    if (*library)
        return FERRY_OK;
    cpu_onednn made = {.library = {host, "onednn_sgemm", true, multiply}};
    const char *file = host->option(host, "cpu.onednn");
    const char *why = cpu_load_symbols(host, file && *file ? file : "libdnnl.so.2", symbols, &made);
    if (why)
        return cpu_provider_missing(context, "oneDNN", why);
    cpu_onednn *dnn = context->onednn = host->allocate(host, sizeof made);
    if (dnn)
        *dnn = made;
    if (!dnn || !start(dnn)) {
        cpu_close_onednn(context);
        return host->fail(host, FERRY_NO_MEMORY, "out of memory while starting oneDNN");
    }
    *library = &dnn->library;
    return FERRY_OK;
}

void cpu_close_onednn(cpu_context *context) {
    cpu_onednn *dnn = context->onednn;
    if (!dnn)
        return;
    if (dnn->attributes)
        dnn->primitive_attr_destroy(dnn->attributes);
    if (dnn->engine)
        dnn->engine_destroy(dnn->engine);
    context->host->release(context->host, dnn);
    context->onednn = NULL;
}
