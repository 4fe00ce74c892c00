/* Phones store a photo as the sensor saw it, with a tag that says which way is up. */
#include "pictures/decoders.h"

#include <libexif/exif-data.h>
#include <stdlib.h>
#include <string.h>

#define FUNCTIONS(F)                                                                               \
    F(exif_content_get_entry)                                                                      \
    F(exif_data_get_byte_order)                                                                    \
    F(exif_data_load_data)                                                                         \
    F(exif_data_new)                                                                               \
    F(exif_data_unref)                                                                             \
    F(exif_data_unset_option)                                                                      \
    F(exif_get_long)                                                                               \
    F(exif_get_short)
LIBRARY(CARRIED("libexif.so.12"), FUNCTIONS);

static const uint8_t prefix[] = {'E', 'x', 'i', 'f', 0, 0};

static uint32_t find_orientation(ExifData *data) {
    const ExifEntry *entry =
        lib.exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
    if (entry && entry->format == EXIF_FORMAT_SHORT && entry->size >= 2)
        return lib.exif_get_short(entry->data, lib.exif_data_get_byte_order(data));
    if (entry && entry->format == EXIF_FORMAT_LONG && entry->size >= 4)
        return lib.exif_get_long(entry->data, lib.exif_data_get_byte_order(data));
    return 0;
}

ferry_status decoding_read_exif(decoding *job, const uint8_t *exif, size_t count) {
    if (count >= sizeof prefix && memcmp(exif, prefix, sizeof prefix) == 0) {
        exif += sizeof prefix;
        count -= sizeof prefix;
    }
    if (!count)
        return FERRY_OK;
    FERRY_TRY(decoding_load(job, &needed));
    count = count < UINT16_MAX ? count : UINT16_MAX; /* libexif reads no further */
    uint8_t *whole = allocate(sizeof prefix + count, 1);
    memcpy(whole, prefix, sizeof prefix);
    memcpy(whole + sizeof prefix, exif, count);
    ExifData *data = lib.exif_data_new();
    if (data) {
        lib.exif_data_unset_option(data, EXIF_DATA_OPTION_FOLLOW_SPECIFICATION);
        lib.exif_data_load_data(data, whole, (unsigned)(sizeof prefix + count));
        uint32_t orientation = find_orientation(data);
        if (orientation >= 1 && orientation <= 8)
            job->made.orientation = (int32_t)orientation;
        lib.exif_data_unref(data);
    }
    free(whole);
    return data ? FERRY_OK : FAIL(job->error, FERRY_NO_MEMORY, "out of memory");
}
