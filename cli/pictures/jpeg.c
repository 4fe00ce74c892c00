#include "pictures/decoders.h"

#include <setjmp.h>
#include <stdio.h>
#include <string.h>

/* These need <stdio.h> first. */
#include <jerror.h>
#include <jpeglib.h>

#define FUNCTIONS(F)                                                                               \
    F(jpeg_CreateDecompress)                                                                       \
    F(jpeg_destroy_decompress)                                                                     \
    F(jpeg_finish_decompress)                                                                      \
    F(jpeg_mem_src)                                                                                \
    F(jpeg_read_header)                                                                            \
    F(jpeg_read_scanlines)                                                                         \
    F(jpeg_save_markers)                                                                           \
    F(jpeg_start_decompress)                                                                       \
    F(jpeg_std_error)
LIBRARY(CARRIED(JPEG_LIB_VERSION == 62   ? "libjpeg.so.62"
                : JPEG_LIB_VERSION == 70 ? "libjpeg.so.7"
                : JPEG_LIB_VERSION == 80 ? "libjpeg.so.8"
                                         : "libjpeg.so.9"),
        FUNCTIONS);

/* Each scan of a progressive file passes over the whole picture. Encoders write about ten. */
enum { MAX_SCANS = 100, EXIF_MARKER = JPEG_APP0 + 1 };

typedef struct jpeg_reader {
    struct jpeg_decompress_struct jpeg; /* first, so that libjpeg's pointer is to the reader */
    struct jpeg_error_mgr errors;
    struct jpeg_progress_mgr progress;
    jmp_buf failure;
    decoding *job;
} jpeg_reader;

static _Noreturn void fail(j_common_ptr jpeg, const char *why) {
    jpeg_reader *reader = (jpeg_reader *)jpeg;
    decoding_damaged(reader->job, why);
    longjmp(reader->failure, 1);
}

static void on_error(j_common_ptr jpeg) {
    char message[JMSG_LENGTH_MAX];
    jpeg->err->format_message(jpeg, message);
    fail(jpeg, message);
}

/* Cameras pad with zeros. Other bytes left after a scan mean that its decoding lost step. */
static bool skipped_only_padding(const jpeg_reader *reader) {
    const uint8_t *marker = reader->jpeg.src->next_input_byte;
    size_t before = (size_t)(marker - reader->job->bytes);
    for (size_t i = 1; i <= (size_t)reader->errors.msg_parm.i[0] && i <= before; i++)
        if (*(marker - i) != 0)
            return reader->jpeg.input_scan_number == 0;
    return true;
}

/* libjpeg only warns of missing and corrupt data, and makes up the pixels. */
static void on_message(j_common_ptr jpeg, int level) {
    int code = jpeg->err->msg_code;
    bool is_harmless = level >= 0 || code == JWRN_JFIF_MAJOR || code == JWRN_ADOBE_XFORM ||
                       code == JWRN_NOT_SEQUENTIAL ||
                       (code == JWRN_EXTRANEOUS_DATA && skipped_only_padding((jpeg_reader *)jpeg));
    if (!is_harmless)
        on_error(jpeg);
}

static void on_progress(j_common_ptr jpeg) {
    if (((j_decompress_ptr)jpeg)->input_scan_number > MAX_SCANS)
        fail(jpeg, "it has too many scans");
}

/* Inks are stored inverted, as Photoshop writes them and browsers read them. */
static void inks_to_rgb(const uint8_t *inks, size_t pixels, uint8_t *rgb) {
    for (; pixels > 0; pixels--, inks += 4)
        for (int channel = 0; channel < 3; channel++)
            *rgb++ = (uint8_t)((inks[channel] * inks[3] + 127) / 255);
}

static ferry_status read_pixels(decoding *job, j_decompress_ptr jpeg) {
    lib.jpeg_start_decompress(jpeg);
    bool has_inks = jpeg->out_color_space == JCS_CMYK;
    FERRY_TRY(decoding_allocate(job, has_inks ? 3 : jpeg->output_components, 8));
    JSAMPARRAY inks =
        jpeg->mem->alloc_sarray((j_common_ptr)jpeg, JPOOL_IMAGE, 4 * jpeg->output_width, 1);
    while (jpeg->output_scanline < jpeg->output_height) {
        JSAMPROW row = job->made.samples + jpeg->output_scanline * decoding_row_bytes(job);
        lib.jpeg_read_scanlines(jpeg, has_inks ? inks : &row, 1);
        if (has_inks)
            inks_to_rgb(inks[0], jpeg->output_width, row);
    }
    lib.jpeg_finish_decompress(jpeg);
    return FERRY_OK;
}

static ferry_status read_jpeg(jpeg_reader *reader) {
    decoding *job = reader->job;
    j_decompress_ptr jpeg = &reader->jpeg;
    lib.jpeg_CreateDecompress(jpeg, JPEG_LIB_VERSION, sizeof *jpeg);
    jpeg->progress = &reader->progress;
    lib.jpeg_mem_src(jpeg, job->bytes, job->count);
    lib.jpeg_save_markers(jpeg, EXIF_MARKER, UINT16_MAX);
    lib.jpeg_read_header(jpeg, TRUE);
    FERRY_TRY(decoding_set_size(job, jpeg->image_height, jpeg->image_width));
    if (jpeg->out_color_space == JCS_UNKNOWN)
        return decoding_damaged(job, "it is neither grey, RGB nor CMYK");
    if (job->header_only)
        return FERRY_OK;
    for (jpeg_saved_marker_ptr marker = jpeg->marker_list; marker; marker = marker->next)
        if (marker->data_length >= 4 && memcmp(marker->data, "Exif", 4) == 0) {
            FERRY_TRY(decoding_read_exif(job, marker->data, marker->data_length));
            break;
        }
    return read_pixels(job, jpeg);
}

static ferry_status read_guarded(jpeg_reader *reader) {
    if (setjmp(reader->failure))
        return FERRY_BAD_DATA;
    return read_jpeg(reader);
}

ferry_status decode_jpeg(decoding *job) {
    FERRY_TRY(decoding_load(job, &needed));
    jpeg_reader reader = {.progress = {on_progress}, .job = job};
    reader.jpeg.err = lib.jpeg_std_error(&reader.errors);
    reader.errors.error_exit = on_error;
    reader.errors.emit_message = on_message;
    ferry_status status = read_guarded(&reader);
    lib.jpeg_destroy_decompress(&reader.jpeg);
    return status;
}
