/* Adapters as PEFT stores them. */
#ifndef FERRY_ADAPTER_PEFT_H
#define FERRY_ADAPTER_PEFT_H

#include "adapter/attach.h"

/* The adapters, of which those without a rank are left out, all have one rank and this alpha. No
 * file that `model` was read from is replaced. */
ferry_status peft_save(const ferry_model *model, const adapter *adapters, int32_t count,
                       double alpha, const char *path, pool *scratch, ferry_error *error);

#endif
