#include "files.h"

#include <stdlib.h>

enum { GREY = 0, RGB = 2, PALETTE = 3, GREY_ALPHA = 4, RGBA = 6, PNG_END_BYTES = 12 };
enum { HEIGHT = 64, WIDTH = 96 };

static void expect_shown(file from, picture_form form, const float *expected, double steps) {
    picture decoded;
    ASSERT_OK(picture_check(from.bytes, from.count, &decoded, &test_error));
    ASSERT_OK(picture_decode(from.bytes, from.count, &decoded, &test_error));
    float got[12];
    picture_draw(&decoded, &form, got);
    free(decoded.samples);
    for (int i = 0; i < form.height * form.width * form.channels; i++)
        ck_assert_double_eq_tol(got[i], expected[i], steps + 1e-4);
}

/* Two pixels side by side. */
#define EXPECT_PAIR(from, channels, ...)                                                           \
    expect_shown(from, (picture_form){1, 2, channels}, (const float[]){__VA_ARGS__}, 0)

static void expect_refused(file from, ferry_status status, const char *words) {
    picture decoded;
    ASSERT_FAILS(picture_decode(from.bytes, from.count, &decoded, &test_error), status, words);
}

static void expect_every_cut_refused(file whole) {
    for (size_t count = 0; count < whole.count; count++) {
        file cut = file_insert((file){whole.bytes, count}, 0, BYTES(""));
        expect_refused(cut, FERRY_BAD_DATA, "picture");
    }
}

/* Quarters of grey 0, 60, 120 and 180, from the top left. A fourth channel is 255. */
static const uint8_t *quarters(int channels) {
    uint8_t *pixels = test_allocate((size_t)HEIGHT * WIDTH * 4);
    for (int i = 0; i < HEIGHT * WIDTH * channels; i++) {
        int y = i / channels / WIDTH, x = i / channels % WIDTH;
        pixels[i] =
            i % channels == 3 ? 255 : (uint8_t)(120 * (2 * y / HEIGHT) + 60 * (2 * x / WIDTH));
    }
    return pixels;
}

static void expect_upright(file from, int orientation, double steps) {
    static const float shown[8][4] = {{0, 60, 120, 180}, {60, 0, 180, 120}, {180, 120, 60, 0},
                                      {120, 180, 0, 60}, {0, 120, 60, 180}, {120, 0, 180, 60},
                                      {180, 60, 120, 0}, {60, 180, 0, 120}};
    expect_shown(from, (picture_form){2, 2, 1}, shown[orientation - 1], steps);
}

TEST_LOOP(a_photo_is_turned_upright, 8) {
    int turn = iteration + 1;
    file exif = png_chunk_of("eXIf", exif_of(turn)), rows = BYTES("\0\0\x3c\0\x78\xb4");
    file plain = png_of(2, 2, 8, GREY, BYTES(""), rows);
    expect_upright(png_of(2, 2, 8, GREY, exif, rows), turn, 0);
    expect_upright(file_insert(plain, plain.count - PNG_END_BYTES, exif), turn, 0);
    file segment = file_insert(exif_of(turn), 0, BYTES("\xff\xe1\0\042Exif\0\0"));
    expect_upright(file_insert(jpeg_of(HEIGHT, WIDTH, 1, quarters(1), false), 2, segment), turn, 0);
    expect_upright(webp_of(HEIGHT, WIDTH, quarters(4), turn), turn, 0);
}

TEST(a_turned_picture_has_a_turned_size) {
    file turned = webp_of(HEIGHT, WIDTH, quarters(4), 6);
    picture decoded;
    picture_form form;
    ASSERT_OK(picture_decode(turned.bytes, turned.count, &decoded, &test_error));
    picture_own_size(&decoded, &form);
    free(decoded.samples);
    ck_assert(form.height == WIDTH && form.width == HEIGHT);
}

TEST(transparency_lies_over_white) {
    file rgba = png_of(1, 2, 8, RGBA, BYTES(""), BYTES("\0\1\2\3\0\0\x32\x64\x33"));
    EXPECT_PAIR(rgba, 3, 255, 255, 255, 204, 214, 224);
    EXPECT_PAIR(rgba, 4, 1, 2, 3, 0, 0, 50, 100, 51);
    expect_shown(rgba, (picture_form){1, 1, 3}, (float[]){229.5F, 234.5F, 239.5F}, 0);
    EXPECT_PAIR(png_of(1, 2, 8, GREY_ALPHA, BYTES(""), BYTES("\0\7\xff\0\x33")), 1, 7, 204);
    EXPECT_PAIR(png_of(1, 2, 8, GREY, png_chunk_of("tRNS", BYTES("\0\7")), BYTES("\0\7\6")), 1, 255,
                6);
    file palette = file_insert(png_chunk_of("tRNS", BYTES("\x33")), 0,
                               png_chunk_of("PLTE", BYTES("\0\0\0\1\2\3")));
    EXPECT_PAIR(png_of(1, 2, 1, PALETTE, palette, BYTES("\0\x40")), 3, 204, 204, 204, 1, 2, 3);
    EXPECT_PAIR(webp_of(1, 2, (uint8_t[]){1, 2, 3, 0, 0, 50, 100, 51}, 1), 3, 255, 255, 255, 204,
                214, 224);
}

TEST(every_depth_spans_0_to_255_and_loses_nothing) {
    EXPECT_PAIR(png_of(1, 2, 16, GREY, BYTES(""), BYTES("\0\0\x64\xff\xff")), 1, 100 / 257.0F, 255);
    EXPECT_PAIR(png_of(1, 2, 16, GREY_ALPHA, BYTES(""), BYTES("\0\0\0\0\x64\1\2\xff\xff")), 1,
                255 - 100 / 257.0F, 258 / 257.0F);
    EXPECT_PAIR(png_of(1, 2, 2, GREY, BYTES(""), BYTES("\0\x70")), 3, 85, 85, 85, 255, 255, 255);
    EXPECT_PAIR(png_of(1, 2, 8, RGB, BYTES(""), BYTES("\0\x64\0\0\0\x64\x64")), 1, 29.9F, 70.1F);
}

TEST(inks_become_rgb) {
    const uint8_t inks[] = {255, 100, 0, 102};
    expect_shown(jpeg_of(1, 1, 4, inks, false), (picture_form){1, 1, 3}, (float[]){102, 40, 0}, 0);
}

TEST(a_file_cut_anywhere_is_refused) {
    expect_every_cut_refused(png_of(1, 2, 8, GREY, BYTES(""), BYTES("\0\1\2")));
    expect_every_cut_refused(jpeg_of(HEIGHT, WIDTH, 3, quarters(3), false));
    expect_every_cut_refused(jpeg_of(HEIGHT, WIDTH, 3, quarters(3), true));
    expect_every_cut_refused(webp_of(HEIGHT, WIDTH, quarters(4), 1));
    expect_every_cut_refused(bmp_of(2, 1, 24, 0, 40, BYTES(""), BYTES("abc.def.")));
    expect_every_cut_refused(bmp_of(1, 2, 8, 1, 40, BYTES("abc."), BYTES("\2\0\0\1")));
}

TEST(damage_is_refused_and_padding_is_not) {
    file exif = png_chunk_of("eXIf", exif_of(1));
    exif.bytes[8 + 19] = 6;
    expect_refused(png_of(1, 1, 8, GREY, exif, BYTES("\0\1")), FERRY_BAD_DATA, "CRC");
    expect_refused(png_of(2, 1, 8, GREY, BYTES(""), BYTES("\0\1")), FERRY_BAD_DATA, "damaged");
    file jpeg = jpeg_of(HEIGHT, WIDTH, 1, quarters(1), false);
    size_t end = jpeg.count - 2;
    expect_refused(file_insert(jpeg, end - 20, BYTES("\xff\xd9")), FERRY_BAD_DATA, "premature");
    expect_refused(file_insert(jpeg, end, BYTES("left over by a bad scan")), FERRY_BAD_DATA,
                   "extraneous");
    expect_upright(file_insert(jpeg, end, (file){(uint8_t[40]){0}, 40}), 1, 0);
    expect_upright(file_insert(jpeg, jpeg.count, BYTES("a phone's video")), 1, 0);
}

TEST(a_size_past_the_limit_is_refused_from_the_header) {
    expect_refused(png_of(16385, 16384, 8, GREY, BYTES(""), BYTES("\0")), FERRY_OVER_LIMIT,
                   "16384 x 16385");
    expect_refused(bmp_of(INT32_MIN, INT32_MAX, 24, 0, 40, BYTES(""), BYTES("")), FERRY_OVER_LIMIT,
                   "limit");
    file jpeg = jpeg_of(1, 1, 1, quarters(1), true);
    uint8_t *frame = memmem(jpeg.bytes, jpeg.count, "\xff\xc2", 2);
    memset(frame + 5, 0xf0, 4);
    expect_refused(jpeg, FERRY_OVER_LIMIT, "61680 x 61680");
}

TEST(another_format_is_refused_by_name) {
    expect_refused(BYTES("GIF89a"), FERRY_UNSUPPORTED, "it is a GIF picture");
    expect_refused(BYTES("II*\0"), FERRY_UNSUPPORTED, "it is a TIFF picture");
}

#ifdef HAS_PIXBUF
TEST(bmp_files_are_read_as_windows_writes_them) {
    expect_shown(bmp_of(2, 1, 24, 0, 40, BYTES(""), BYTES("\1\1\1.\2\2\2.")),
                 (picture_form){2, 1, 1}, (float[]){2, 1}, 0);
    expect_shown(bmp_of(-2, 1, 24, 0, 40, BYTES(""), BYTES("\1\1\1.\2\2\2.")),
                 (picture_form){2, 1, 1}, (float[]){1, 2}, 0);
    file palette = BYTES("\3\2\1\0\6\5\4\0");
    EXPECT_PAIR(bmp_of(1, 2, 32, 0, 40, BYTES(""), palette), 3, 1, 2, 3, 4, 5, 6);
    EXPECT_PAIR(bmp_of(1, 2, 1, 0, 40, palette, BYTES("\x40\0\0\0")), 3, 1, 2, 3, 4, 5, 6);
    EXPECT_PAIR(bmp_of(1, 2, 4, 0, 40, palette, BYTES("\x10\0\0\0")), 3, 4, 5, 6, 1, 2, 3);
    EXPECT_PAIR(bmp_of(1, 2, 8, 1, 40, palette, BYTES("\2\1\0\1")), 3, 4, 5, 6, 4, 5, 6);
    file masks = BYTES("\0\xf8\0\0\xe0\7\0\0\x1f\0\0\0");
    EXPECT_PAIR(bmp_of(1, 2, 16, 3, 40, masks, BYTES("\0\xf8\xff\7")), 3, 255, 0, 0, 0, 255, 255);
    uint8_t version_5[84 + 12] = {[2] = 255, [5] = 255, [8] = 255, [15] = 255}; /* and a gap */
    EXPECT_PAIR(bmp_of(1, 2, 32, 3, 124, (file){version_5, sizeof version_5},
                       BYTES("\3\2\1\xff\0\0\0\x33")),
                3, 1, 2, 3, 204, 204, 204);
}
#endif

#ifdef HAS_HEIF
TEST_LOOP(a_heic_picture_is_turned_upright, 8) {
    expect_upright(heic_of(HEIGHT, WIDTH, quarters(4), iteration + 1), iteration + 1, 1);
}

TEST(a_heic_picture_lies_over_white_and_is_refused_if_cut) {
    file clear = heic_of(HEIGHT, WIDTH, test_allocate((size_t)HEIGHT * WIDTH * 4), 1);
    EXPECT_PAIR(clear, 1, 255, 255);
    expect_every_cut_refused(clear);
}
#else
TEST(without_libheif_a_heic_picture_is_refused_by_name) {
    expect_refused(BYTES("\0\0\0\030ftypheic"), FERRY_UNSUPPORTED, "HEIC pictures need libheif");
}
#endif
