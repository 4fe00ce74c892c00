/* nnpackage: a folder or a zip with a MANIFEST, config files and models. */
#ifndef FERRY_FORMAT_PACKAGE_H
#define FERRY_FORMAT_PACKAGE_H

#include "format/manifest.h"

/* Both fill an empty `*model`, and may put another in its place. The caller destroys `*model`
 * whatever the result. The zip's bytes are needed only during the call, unless it turns out to be
 * a .task. */
ferry_status package_read_folder(ferry_model **model, const char *path, ferry_error *error);
ferry_status package_read_zip(ferry_model **model, const uint8_t *data, size_t bytes,
                              ferry_error *error);

typedef struct package_member {
    const ferry_graph *const *graphs;
    int32_t graph_count;
} package_member;

/* Makes one graph of the connected members, whose memory belongs to `owner`. */
ferry_status package_join(const ferry_model *owner, const package_manifest *manifest,
                          const package_member *members, ferry_model **joined, ferry_error *error);

#endif
