/* What a step should make of a sample, and whether the device did. */
#ifndef FERRY_OPENCL_TRIALS_EXPECTED_H
#define FERRY_OPENCL_TRIALS_EXPECTED_H

#include "opencl/trials/sample.h"

/* Fills the sample and computes its answers. FERRY_UNSUPPORTED if the reference takes none. */
ferry_status expect_results(sample *self);
/* Clears `*is_right` unless what was found is right. */
ferry_status judge_results(sample *self, bool *is_right);

/* Runs the reference from and into the tensors' `expected`. */
ferry_status run_references(sample *self);
/* A row is a run along the last axis. Of a long step the reference computes only a few stretches
 * of them, from the first to the last. */
bool is_known_row(const sample *self, size_t row);
size_t row_length(const sampled *tensor);

/* ---- training.c ---- */

extern const ferry_update trial_update;

/* Turns the sample's first values into ones that suit the node. */
ferry_status expect_training(sample *self);
ferry_status judge_training(sample *self, bool *is_right);

#endif
