/* A folder that has a folder of pictures for each class. */
#ifndef FERRY_CLI_TRAIN_FOLDERS_H
#define FERRY_CLI_TRAIN_FOLDERS_H

#include "data/labels.h"
#include "data/watch.h"

typedef struct picture_folders {
    size_t count;
    char **paths;
    int32_t *classes;
    file_stamp *stamps; /* when they were listed */
    labels names;       /* of the folders, in byte order */
} picture_folders;

/* Lists the pictures in a fixed order, and checks each one's header. A folder's class is its place
 * in `names`, until classes_number() changes it.
 * Call picture_folders_release() whatever the result. */
ferry_status picture_folders_scan(const char *root, picture_folders *found, ferry_error *error);
void picture_folders_release(picture_folders *found);

#endif
