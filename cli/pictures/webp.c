#include "pictures/decoders.h"

#include <webp/demux.h>

#define FUNCTIONS(F)                                                                               \
    F(WebPAnimDecoderDelete)                                                                       \
    F(WebPAnimDecoderGetNext)                                                                      \
    F(WebPAnimDecoderNewInternal)                                                                  \
    F(WebPDemuxDelete)                                                                             \
    F(WebPDemuxGetChunk)                                                                           \
    F(WebPDemuxGetI)                                                                               \
    F(WebPDemuxInternal)                                                                           \
    F(WebPDemuxReleaseChunkIterator)
LIBRARY(CARRIED("libwebpdemux.so.2"), FUNCTIONS);

static ferry_status read_header(decoding *job, const WebPData *file) {
    WebPDemuxer *chunks = lib.WebPDemuxInternal(file, false, NULL, WEBP_DEMUX_ABI_VERSION);
    if (!chunks)
        return decoding_damaged(job, "its chunks are cut short or wrong");
    ferry_status status = decoding_set_size(job, lib.WebPDemuxGetI(chunks, WEBP_FF_CANVAS_HEIGHT),
                                            lib.WebPDemuxGetI(chunks, WEBP_FF_CANVAS_WIDTH));
    WebPChunkIterator exif;
    if (status == FERRY_OK && lib.WebPDemuxGetChunk(chunks, "EXIF", 1, &exif)) {
        status = decoding_read_exif(job, exif.chunk.bytes, exif.chunk.size);
        lib.WebPDemuxReleaseChunkIterator(&exif);
    }
    lib.WebPDemuxDelete(chunks);
    return status;
}

/* To libwebp, a still picture is an animation of one frame. */
ferry_status decode_webp(decoding *job) {
    FERRY_TRY(decoding_load(job, &needed));
    const WebPData file = {job->bytes, job->count};
    FERRY_TRY(read_header(job, &file));
    if (job->header_only)
        return FERRY_OK;
    FERRY_TRY(decoding_allocate(job, 4, 8));
    WebPAnimDecoder *frames = lib.WebPAnimDecoderNewInternal(&file, NULL, WEBP_DEMUX_ABI_VERSION);
    uint8_t *rgba;
    int time;
    bool is_decoded = frames && lib.WebPAnimDecoderGetNext(frames, &rgba, &time);
    if (is_decoded)
        decoding_copy_rows(job, rgba, decoding_row_bytes(job));
    lib.WebPAnimDecoderDelete(frames);
    return is_decoded ? FERRY_OK : decoding_damaged(job, "its pixels cannot be decoded");
}
