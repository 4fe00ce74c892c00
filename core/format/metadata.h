/* What a model's metadata entries say: training settings, normalisation and labels. They are only
 * advice, so one that is damaged is passed over. */
#ifndef FERRY_FORMAT_METADATA_H
#define FERRY_FORMAT_METADATA_H

#include "graph/model.h"

/* Marks a model whose last layer was replaced, so that its label file no longer applies. */
#define NEW_HEAD_METADATA "FERRY_NEW_HEAD"

/* Fails only for lack of memory. */
ferry_status metadata_read(ferry_model *model, ferry_error *error);

#endif
