/* What the loader knows of the code in this process. */
#ifndef FERRY_PLATFORM_IMAGE_H
#define FERRY_PLATFORM_IMAGE_H

#include <stddef.h>
#include <stdint.h>

/* The absolute path of the folder that Ferry was loaded from, or NULL. In an APK that was not
 * unpacked it is like /data/app/NAME/base.apk!/lib/arm64-v8a, from which the loader opens others.
 */
const char *platform_own_folder(void);

/* The linker's id for whatever holds the code at `address`; 0 bytes if it gave none. */
const void *platform_build_id(uintptr_t address, size_t *bytes);

#endif
