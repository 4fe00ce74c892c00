/* What trials have found out about a device and its driver, kept in the cache folder. */
#ifndef FERRY_OPENCL_TRIALS_RECORDS_H
#define FERRY_OPENCL_TRIALS_RECORDS_H

#include "opencl/device/device.h"

/* Leaves `*value` alone if there is no record. */
bool find_record(device *self, uint64_t key, uint64_t *value);
ferry_status set_record(device *self, uint64_t key, uint64_t value);
/* Writes to the cache, if anything has changed. */
void save_records(device *self);

#endif
