/* An nnpackage's MANIFEST and config file. */
#ifndef FERRY_FORMAT_MANIFEST_H
#define FERRY_FORMAT_MANIFEST_H

#include "graph/model.h"

enum { MANIFEST_MOST_ITEMS = 1024 }; /* in each of its lists */

/* An input or an output of one of the package's models, by its position among them. */
typedef struct package_port {
    int32_t model, subgraph, position;
} package_port;

typedef struct package_link {
    package_port from, to;
} package_link;

typedef LIST(const char *) name_list;
typedef LIST(package_port) port_list;

typedef struct package_manifest {
    name_list models, configs;
    port_list inputs, outputs;
    LIST(package_link) links;
} package_manifest;

ferry_status manifest_parse(pool *memory, file_piece text, package_manifest *manifest,
                            ferry_error *error);
/* Adds to the model's settings. */
ferry_status config_parse(ferry_model *model, file_piece text, ferry_error *error);
/* Adds one with an empty key and the file's name as its value, of which sessions warn. */
ferry_status config_note_missing(ferry_model *model, const char *name, ferry_error *error);

#endif
