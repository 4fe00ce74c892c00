#ifndef FERRY_PLATFORM_UTF16_H
#define FERRY_PLATFORM_UTF16_H

#include <errno.h>
#include <stddef.h>
#include <stdint.h>
#if !defined(__ANDROID__) || __ANDROID_API__ >= 28
#include <iconv.h>
#define PLATFORM_HAS_ICONV
#endif

/* Converts text that begins with a byte order mark to UTF-8, of at most 3 bytes for each 2. Returns
 * 0, ENOTSUP or EILSEQ. */
static inline int platform_read_utf16(const char *text, size_t bytes, char *to, size_t *written) {
#ifdef PLATFORM_HAS_ICONV
    /* Android's knows the encoding only with its order. */
    iconv_t converter = iconv_open("UTF-8", text[0] == '\xff' ? "UTF-16LE" : "UTF-16BE");
    if ((intptr_t)converter == -1)
        return ENOTSUP;
    char *from = (char *)text, *end = to;
    size_t room = bytes / 2 * 3, result = iconv(converter, &from, &bytes, &end, &room);
    iconv_close(converter);
    *written = (size_t)(end - to);
    return result == SIZE_MAX ? EILSEQ : 0;
#else
    (void)text, (void)bytes, (void)to, (void)written;
    return ENOTSUP;
#endif
}

#endif
