#include "pictures/decoders.h"

ferry_status decode_heif(decoding *job) {
    return FAIL(job->error, FERRY_UNSUPPORTED,
                "%s pictures need libheif, and this ferry was built without it; save the picture "
                "as PNG or JPEG",
                job->format);
}
