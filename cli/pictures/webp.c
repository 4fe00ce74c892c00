#include "pictures/decoders.h"

#include <webp/demux.h>

static ferry_status read_header(decoding *job, const WebPData *file) {
    WebPDemuxer *chunks = WebPDemux(file);
    if (!chunks)
        return decoding_damaged(job, "its chunks are cut short or wrong");
    WebPChunkIterator exif;
    if (WebPDemuxGetChunk(chunks, "EXIF", 1, &exif))
        decoding_read_exif(job, exif.chunk.bytes, exif.chunk.size);
    WebPDemuxReleaseChunkIterator(&exif);
    ferry_status status = decoding_set_size(job, WebPDemuxGetI(chunks, WEBP_FF_CANVAS_HEIGHT),
                                            WebPDemuxGetI(chunks, WEBP_FF_CANVAS_WIDTH));
    WebPDemuxDelete(chunks);
    return status;
}

/* To libwebp, a still picture is an animation of one frame. */
ferry_status decode_webp(decoding *job) {
    const WebPData file = {job->bytes, job->count};
    FERRY_TRY(read_header(job, &file));
    if (job->header_only)
        return FERRY_OK;
    FERRY_TRY(decoding_allocate(job, 4, 8));
    WebPAnimDecoder *frames = WebPAnimDecoderNew(&file, NULL);
    uint8_t *rgba;
    int time;
    bool is_decoded = frames && WebPAnimDecoderGetNext(frames, &rgba, &time);
    if (is_decoded)
        decoding_copy_rows(job, rgba, decoding_row_bytes(job));
    WebPAnimDecoderDelete(frames);
    return is_decoded ? FERRY_OK : decoding_damaged(job, "its pixels cannot be decoded");
}
