/* Takes the place of the onednn files where oneDNN's headers are missing. */
#include "cpu/conv/methods.h"
#include "cpu/providers/providers.h"
#include "cpu/quant/layer.h"

ferry_status cpu_open_onednn(cpu_context *context, const cpu_library **library) {
    *library = NULL;
    return cpu_provider_missing(context, "oneDNN", "Ferry was built without its headers");
}

void cpu_close_onednn(cpu_context *context) {
    (void)context;
}

ferry_status cpu_lower_onednn_conv(cpu_lowering *lowering, const cpu_layer *layer) {
    (void)layer;
    const cpu_library *library;
    return cpu_open_onednn(lowering->context, &library);
}

ferry_status quant_lower_onednn(cpu_lowering *lowering, const quant_layer *layer) {
    (void)layer;
    const cpu_library *library;
    return cpu_open_onednn(lowering->context, &library);
}
