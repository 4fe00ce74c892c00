/* What a model's metadata entries say: training settings, normalisation and labels. They are only
 * advice, so one that is damaged is passed over. */
#ifndef FERRY_FORMAT_METADATA_H
#define FERRY_FORMAT_METADATA_H

#include "format/flat_reader.h"
#include "graph/model.h"

/* Fails only for lack of memory. */
ferry_status metadata_read(ferry_model *model, ferry_error *error);
/* An absent or foreign entry gives an empty buffer. `identifier` may be NULL. */
flat_buffer metadata_find(const ferry_model *model, const char *name, const char *identifier);

/* What TFLITE_METADATA asks of an input of sound; or 0. */
int32_t metadata_sample_rate(const ferry_model *model, int32_t subgraph, int32_t input);

#endif
