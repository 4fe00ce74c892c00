#include "common/sizes.h"
#include "cpu/base/isa.h"
#include "cpu/providers/providers.h"

#include <stdio.h>
#include <strings.h>

static bool is_automatic(const char *value) {
    return !value || !*value || strcasecmp(value, "auto") == 0;
}

static ferry_status choose_features(const ferry_host *host, cpu_features *chosen) {
    const char *wanted = host->option(host, "cpu.isa");
    if (is_automatic(wanted)) {
        *chosen = ferry_cpu_detect_features(UINT32_MAX);
        return FERRY_OK;
    }
    for (const cpu_isa *isa = ferry_cpu_isas; isa->name; isa++) {
        if (strcasecmp(wanted, isa->name) != 0)
            continue;
        *chosen = ferry_cpu_detect_features(isa->allows);
        if (isa->needs & ~*chosen)
            return host->fail(host, FERRY_BAD_ARGUMENT,
                              "cpu.isa is \"%s\", which this processor does not have", wanted);
        return FERRY_OK;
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

static const char precisions[CPU_FACTOR_TYPES][2][9] = {
    {"f32", "float32"}, {"bf16", "bfloat16"}, {"f16", "float16"}};

static ferry_status choose_precision(const ferry_host *host, cpu_context *context) {
    const char *wanted = host->option(host, "cpu.precision");
    for (int type = 0; type < CPU_FACTOR_TYPES; type++) {
        context->narrow_type = context->kernels->products[type].gemm ? type : CPU_F32;
        if (is_automatic(wanted) || strcasecmp(wanted, precisions[type][0]) == 0 ||
            strcasecmp(wanted, precisions[type][1]) == 0)
            return FERRY_OK;
    }
    return host->fail(host, FERRY_BAD_ARGUMENT, "cpu.precision is \"%s\"; use f32, bf16 or f16",
                      wanted);
}

static const char *best_isa_name(cpu_features features) {
    const char *name = NULL;
    for (const cpu_isa *isa = ferry_cpu_isas; isa->name; isa++)
        name = isa->needs & ~features ? name : isa->name;
    return name;
}

static ferry_status create(const ferry_host *host, bool inference, void **context) {
    const bool is_told = host->size > offsetof(ferry_host, cache_bytes);
    cpu_context made = {.host = host,
                        .cache_bytes =
                            cpu_max(cpu_detect_cache_bytes(), is_told ? host->cache_bytes : 0)};
    *context = NULL;
    FERRY_TRY(choose_features(host, &made.features));
    FERRY_TRY(choose_provider(host, &made.provider));
    cpu_kernels kernels = ferry_cpu_kernels_for(made.features);
    made.kernels = &kernels;
    if (inference)
        FERRY_TRY(choose_precision(host, &made));
    snprintf(made.description, sizeof made.description, "%s%s%s, %zu KiB of L2 cache per core",
             best_isa_name(made.features), made.narrow_type ? " with " : "",
             made.narrow_type ? precisions[made.narrow_type][0] : "", made.cache_bytes / 1024);
    struct {
        cpu_context context;
        cpu_kernels kernels;
    } *both = host->allocate(host, sizeof *both);
    if (!both)
        return host->fail(host, FERRY_NO_MEMORY, "out of memory for the cpu backend's context");
    both->context = made;
    both->kernels = kernels;
    both->context.kernels = &both->kernels;
    *context = both;
    return FERRY_OK;
}

ferry_status cpu_context_create(const ferry_host *host, void **context) {
    return create(host, false, context);
}

ferry_status cpu_inference_context_create(const ferry_host *host, void **context) {
    return create(host, true, context);
}

const char *cpu_context_describe(void *context) {
    return ((cpu_context *)context)->description;
}

void cpu_context_destroy(void *context) {
    cpu_context *self = context;
    if (!self)
        return;
    cpu_close_onednn(self);
    if (self->openblas)
        self->host->release(self->host, self->openblas);
    self->host->release(self->host, self);
}
