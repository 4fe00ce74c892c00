/* Low-rank adapters (LoRA), since 1.1. An adapter adds alpha / rank * B * A * x to a layer's
 * result, before its activation, and leaves the layer's own weights as they are. To train some,
 * give ferry_training a `lora_rank`. Files are PEFT's: docs/adapters.md describes them. */
#ifndef FERRY_ADAPTER_H
#define FERRY_ADAPTER_H

#include "ferry/train.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Makes a model with the adapters at `path`: a .safetensors file, or a folder that holds
 * adapter_model.safetensors. It shares the weights of `base` and what was packed from them, so any
 * number of adapted models cost little more than one. `base` stays as it is, and may be destroyed
 * first. An adapter that fits no layer is an error. */
FERRY_API ferry_status ferry_model_adapt(const ferry_model *base, const char *path,
                                         ferry_model **adapted, ferry_error *error);

/* Saves only the adapters. A `path` that is a folder, or ends with '/', gets
 * adapter_model.safetensors. A file of that name gets adapter_config.json beside it. */
FERRY_API ferry_status ferry_session_export_adapter(ferry_session *session, const char *path,
                                                    ferry_error *error);

#ifdef __cplusplus
}
#endif

#endif
