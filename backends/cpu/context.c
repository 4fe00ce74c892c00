#include "cpu/providers/providers.h"

#include <stdio.h>
#include <strings.h>

static bool is_automatic(const char *value) {
    return !value || !*value || strcasecmp(value, "auto") == 0;
}

static ferry_status choose_isa(const ferry_host *host, cpu_isa *chosen) {
    const char *wanted = host->option(host, "cpu.isa");
    for (int isa = CPU_ISA_COUNT - 1; isa >= 0; isa--) {
        *chosen = (cpu_isa)isa;
        bool named = wanted && strcasecmp(wanted, ferry_cpu_isa_name(*chosen)) == 0;
        if ((named || is_automatic(wanted)) && ferry_cpu_isa_supported(*chosen))
            return FERRY_OK;
        if (named)
            return host->fail(host, FERRY_BAD_ARGUMENT,
                              "cpu.isa is \"%s\", which this processor does not have", wanted);
    }
    return host->fail(host, FERRY_BAD_ARGUMENT,
                      "cpu.isa is \"%s\"; use auto, portable, avx2, avxvnni, avx512, avx512vnni, "
                      "amx, neon, neondot or i8mm",
                      wanted);
}

static ferry_status choose_provider(const ferry_host *host, cpu_provider *chosen) {
    static const char names[][9] = {"auto", "ferry", "onednn", "openblas"};
    const char *wanted = host->option(host, "cpu.provider");
    for (size_t provider = 0; provider < sizeof names / sizeof *names; provider++) {
        *chosen = (cpu_provider)provider;
        if (is_automatic(wanted) || strcasecmp(wanted, names[provider]) == 0)
            return FERRY_OK;
    }
    return host->fail(host, FERRY_BAD_ARGUMENT,
                      "cpu.provider is \"%s\"; use auto, ferry, onednn or openblas", wanted);
}

static ferry_status choose_precision(const ferry_host *host, cpu_context *context) {
    const char *wanted = host->option(host, "cpu.precision");
    if (is_automatic(wanted) || strcasecmp(wanted, "f32") == 0 ||
        strcasecmp(wanted, "float32") == 0)
        return FERRY_OK;
    if (strcasecmp(wanted, "bf16") != 0 && strcasecmp(wanted, "bfloat16") != 0)
        return host->fail(host, FERRY_BAD_ARGUMENT, "cpu.precision is \"%s\"; use f32 or bf16",
                          wanted);
    context->bf16 = ferry_cpu_isa_has_bf16(context->isa);
    return FERRY_OK;
}

static ferry_status create(const ferry_host *host, bool inference, void **context) {
    cpu_context made = {.host = host, .cache_bytes = cpu_detect_cache_bytes()};
    *context = NULL;
    FERRY_TRY(choose_isa(host, &made.isa));
    FERRY_TRY(choose_provider(host, &made.provider));
    if (inference)
        FERRY_TRY(choose_precision(host, &made));
    snprintf(made.description, sizeof made.description, "%s%s, %zu KiB of L2 cache per core",
             ferry_cpu_isa_name(made.isa), made.bf16 ? " with bf16" : "", made.cache_bytes / 1024);
    *context = host->allocate(host, sizeof made);
    if (!*context)
        return host->fail(host, FERRY_NO_MEMORY, "out of memory for the cpu backend's context");
    *(cpu_context *)*context = made;
    return FERRY_OK;
}

ferry_status ferry_cpu_context_create(const ferry_host *host, void **context) {
    return create(host, false, context);
}

ferry_status cpu_inference_context_create(const ferry_host *host, void **context) {
    return create(host, true, context);
}

const char *ferry_cpu_context_describe(void *context) {
    return ((cpu_context *)context)->description;
}

void ferry_cpu_context_destroy(void *opaque) {
    cpu_context *context = opaque;
    if (!context)
        return;
    cpu_close_onednn(context);
    if (context->openblas)
        context->host->release(context->host, context->openblas);
    context->host->release(context->host, context);
}
