#include "shell.h"

#if FERRY_HAS_SOUNDS
#include <math.h>
#include <stdio.h>
#include <string.h>

static void write_wav(uint32_t rate, uint32_t channels, const int16_t *samples, uint32_t count) {
    const uint32_t sizes[] = {36 + 2 * count, 2 * count};
    const uint32_t format[] = {16, 1 | channels << 16U, rate, rate * channels * 2,
                               channels * 2 | 16U << 16U};
    FILE *file = fopen(test_path("x.wav"), "wb");
    ck_assert_ptr_nonnull(file);
    fputs("RIFF", file);
    fwrite(&sizes[0], 4, 1, file);
    fputs("WAVEfmt ", file);
    fwrite(format, sizeof format, 1, file);
    fputs("data", file);
    fwrite(&sizes[1], 4, 1, file);
    fwrite(samples, 2, count, file);
    fclose(file);
}

#define RUN_SOUND "ferry run m.tflite -i x.wav --sample-rate 8000 -o out"

static const int16_t four[] = {16384, -32768, 8192, 0};

TEST(a_sounds_channels_are_averaged_and_fill_an_open_length) {
    save_identity("m.tflite", FERRY_FLOAT32, FERRY_SHAPE(-1, -1), 0, 0);
    write_wav(8000, 2, four, 4);
    EXPECT(RUN_SOUND, 0, "");
    expect_output(FERRY_FLOAT32, FERRY_SHAPE(1, 2), (float[]){-0.25F, 0.125F});
}

TEST(a_sound_needs_the_models_sample_rate_and_an_input_of_samples) {
    save_identity("m.tflite", FERRY_INT16, FERRY_SHAPE(4, 1), 0, 0);
    write_wav(8000, 1, four, 4);
    EXPECT("ferry run m.tflite -i x.wav", 1, "--sample-rate");
    EXPECT(RUN_SOUND, 0, "");
    expect_output(FERRY_INT16, FERRY_SHAPE(4, 1), four);
    save_identity("m.tflite", FERRY_FLOAT32, FERRY_SHAPE(1, 49, 40), 0, 0);
    EXPECT(RUN_SOUND, 1, "not one channel of samples");
}

TEST(no_part_of_a_long_sound_is_dropped) {
    write_wav(8000, 1, four, 4);
    save_identity("m.tflite", FERRY_FLOAT32, FERRY_SHAPE(-1, 3), 0, 0);
    ck_assert(strstr(EXPECT(RUN_SOUND, 0, "").err, "0.00025 s of silence"));
    expect_output(FERRY_FLOAT32, FERRY_SHAPE(2, 3), (float[]){0.5F, -1, 0.25F, 0, 0, 0});
    save_identity("m.tflite", FERRY_FLOAT32, FERRY_SHAPE(3), 0, 0);
    for (int asked = 0; asked < 2; asked++) {
        ck_assert(
            strstr(EXPECT(asked ? RUN_SOUND " --stream" : RUN_SOUND, 0, "").err, "2 windows"));
        expect_output(FERRY_FLOAT32, FERRY_SHAPE(2, 3), (float[]){0.5F, -1, 0.25F, 0, 0, 0});
    }
    EXPECT("ferry bench m.tflite -i x.wav --sample-rate 8000", 1, "it lasts 0.0005 s");
}

/* The higher tone cannot be held at the model's rate, and must not fold down. */
TEST(a_sound_is_resampled_to_the_models_rate) {
    enum { COUNT = 4410, KEPT = 800, EDGE = 200 };
    int16_t tones[COUNT];
    for (int i = 0; i < COUNT; i++)
        tones[i] = (int16_t)lrint(
            8192 * (sin(2 * M_PI * 500 * i / 44100) + sin(2 * M_PI * 7000 * i / 44100)));
    write_wav(44100, 1, tones, COUNT);
    save_identity("m.tflite", FERRY_FLOAT32, FERRY_SHAPE(KEPT), 0, 0);
    EXPECT(RUN_SOUND, 0, "");
    float got[KEPT];
    array saved = read_array("out/output_0.npy");
    array_copy(&saved, 0, KEPT, got);
    for (int i = EDGE; i < KEPT - EDGE; i++)
        ck_assert_double_eq_tol(got[i], sin(2 * M_PI * 500 * i / 8000) / 4, 1e-3);
}

TEST(a_damaged_sound_is_refused) {
    save_identity("m.tflite", FERRY_FLOAT32, FERRY_SHAPE(-1), 0, 0);
    write_wav(8000, 1, (int16_t[20]){0}, 20);
    EXPECT("truncate -s 60 x.wav && " RUN_SOUND, 1, "cut short");
    write_wav(8000, 1, four, 0);
    EXPECT(RUN_SOUND, 1, "no samples");
    write_text("x.wav", "no sound at all");
    EXPECT(RUN_SOUND, 1, "cannot be read as WAV or FLAC");
}
#else
TEST(without_libsndfile_a_sound_is_refused_by_name) {
    save_identity("m.tflite", FERRY_FLOAT32, FERRY_SHAPE(-1), 0, 0);
    write_text("x.wav", "RIFF....WAVE");
    EXPECT("ferry run m.tflite -i x.wav", 1, "sounds need libsndfile");
}
#endif
