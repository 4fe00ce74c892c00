#ifndef FERRY_CLI_CONFORM_SAVE_H
#define FERRY_CLI_CONFORM_SAVE_H

#include "conform/case.h"

/* Writes model.tflite (or model.circle, for circle's own operators), input_N.npy and the
 * reference's expected_N.npy into `folder`, which is made if need be. */
ferry_status case_save(const case_request *request, const char *folder, ferry_error *error);

#endif
