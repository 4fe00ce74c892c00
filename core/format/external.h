/* Constants that a .tflite file keeps in other files, which must lie in its own folder. */
#ifndef FERRY_FORMAT_EXTERNAL_H
#define FERRY_FORMAT_EXTERNAL_H

#include "format/flat_reader.h"
#include "graph/model.h"

typedef struct external_buffers {
    flat_vector groups, tables;
    struct external_id *ids; /* sorted */
    file_piece *files;       /* by group; `data` is NULL until it is mapped */
    const char *folder;      /* the real one, with its slash; NULL for a model without a path */
    file_piece bundled;      /* the section that a bundle has for them, if any */
} external_buffers;

/* Lists those of a file. Returns false without memory. */
bool external_list(external_buffers *self, flat_buffer *file, pool *memory);
/* The place among `tables` of a buffer with the bytes of that id; or -1. */
int32_t external_find(const external_buffers *self, uint32_t id);
/* Sets `folder`, if `data` is the start of a file that the model has mapped by its path. */
ferry_status external_find_folder(external_buffers *self, ferry_model *model, const void *data,
                                  ferry_error *error);
/* The model keeps the file mapped. If this is its first use, its size goes to `mapped_bytes`. */
ferry_status external_read(external_buffers *self, ferry_model *model, int32_t place,
                           file_piece *stored, size_t *mapped_bytes, ferry_error *error);

#endif
