/* The models and files that trained weights go into. `values[i]` is for weight i. */
#ifndef FERRY_TRAINABLE_EXPORT_H
#define FERRY_TRAINABLE_EXPORT_H

#include "trainable/requantize.h"

/* With `ranges`, by tensor id, what was quantised in the file is so again. */
ferry_builder *edit_trained_model(const trainable_model *trainable, const float *const *values,
                                  const value_range *ranges);
/* In float, with those tensors as further outputs. */
ferry_builder *edit_to_observe(const trainable_model *trainable, const float *const *values,
                               id_list tensors);

/* `ranges` may be NULL. */
ferry_status training_export(const trainable_model *trainable, const float *const *values,
                             const value_range *ranges, const port_note *notes, const char *path,
                             ferry_error *error);
ferry_status training_export_adapters(const trainable_model *trainable, const float *const *values,
                                      const char *path, pool *scratch, ferry_error *error);

#endif
