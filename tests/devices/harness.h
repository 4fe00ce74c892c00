/* A small model for the pretend devices, and handshakes between threads. */
#ifndef FERRY_TESTS_DEVICES_HARNESS_H
#define FERRY_TESTS_DEVICES_HARNESS_H

#include "ferry/devices.h"
#include "pretend.h"
#include "support/graphs.h"

enum { COUNT = 64, BYTES = COUNT * sizeof(float) };

/* Operators 0 and 1 are the branches: y = -x + |x|. */
ferry_model *two_branches(void);
ferry_options pretend_options(pretend_pair *pair, const char *pins);
/* A session of that model, which ends with it. */
ferry_session *open_branches(const ferry_options *options);
/* x[i] = i - middle, and the y of that. */
float *ramp(int middle);
void expect_branches(const float *y, int middle);

/* False if the counter has not reached `value` after a time that only a deadlock would take. */
bool await_count(const atomic_int *counter, int value);
bool is_signalled(int fence);
void await_signal(int fence);

#endif
