/* A partition while its backend generates it. */
#ifndef FERRY_COMPILE_PARTITION_H
#define FERRY_COMPILE_PARTITION_H

#include "base/digest.h"
#include "compile/edges.h"

typedef struct partition {
    ferry_partition abi; /* first, so that a service finds the rest from it */
    compilation *compilation;
    backend *backend;
    node **nodes;
    int32_t first; /* the position of its first node in the plan */
    usage *usages;
    int32_t usage_count;
    digest fingerprint;
    file_piece loaded; /* its compiled form */
    bool has_fingerprint, has_constants;
} partition;

/* Sets `fingerprint`, unless that is done. */
ferry_status partition_fingerprint(partition *self);
/* Around the backend's `generate`: they add the services for compiled forms, and end what those
 * gave. */
void compiled_begin(partition *self);
void compiled_end(partition *self);

/* A service's failure reaches the backend like one of its own, and so comes back from it. */
static inline ferry_status answer(const partition *self, ferry_status status) {
    const ferry_host *host = self->abi.host;
    return status == FERRY_OK ? status
                              : host->fail(host, status, "%s", self->compilation->error->message);
}

#endif
