/* Phones store a photo as the sensor saw it, with a tag that says which way is up. */
#include "data/picture.h"

#include <string.h>

enum { UPRIGHT = 1 };

static size_t read_number(const uint8_t *bytes, size_t width, bool is_big_endian) {
    size_t value = 0;
    for (size_t i = 0; i < width; i++)
        value = value << 8U | bytes[is_big_endian ? i : width - 1 - i];
    return value;
}

static int tiff_orientation(const uint8_t *tiff, size_t count) {
    enum { HEADER_BYTES = 8, ENTRY_BYTES = 12, VALUE_OFFSET = 8, ORIENTATION_TAG = 0x112 };
    if (count < HEADER_BYTES)
        return UPRIGHT;
    bool is_big_endian = tiff[0] == 'M';
    size_t at = read_number(tiff + 4, 4, is_big_endian);
    if (at > count - 2)
        return UPRIGHT;
    size_t entries = read_number(tiff + at, 2, is_big_endian);
    for (at += 2; entries > 0 && at + ENTRY_BYTES <= count; entries--, at += ENTRY_BYTES) {
        size_t value = read_number(tiff + at + VALUE_OFFSET, 2, is_big_endian);
        if (read_number(tiff + at, 2, is_big_endian) == ORIENTATION_TAG && value >= 1 && value <= 8)
            return (int)value;
    }
    return UPRIGHT;
}

int jpeg_orientation(const uint8_t *bytes, size_t count) {
    enum { EXIF_MARKER = 0xe1, SCAN_MARKER = 0xda };
    if (count < 2 || bytes[0] != 0xff || bytes[1] != 0xd8)
        return UPRIGHT;
    for (size_t at = 2; at + 4 <= count && bytes[at] == 0xff && bytes[at + 1] != SCAN_MARKER;) {
        size_t length = read_number(bytes + at + 2, 2, true); /* which counts its own two bytes */
        if (length > count - at - 2)
            break;
        if (bytes[at + 1] == EXIF_MARKER && length >= 8 && memcmp(bytes + at + 4, "Exif\0", 6) == 0)
            return tiff_orientation(bytes + at + 10, length - 8);
        at += 2 + length;
    }
    return UPRIGHT;
}
