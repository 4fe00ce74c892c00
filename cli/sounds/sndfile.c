#include "library.h"
#include "sounds/sound.h"

#include <dlfcn.h>
#include <sndfile.h>
#include <stdlib.h>
#include <string.h>

#define FUNCTIONS(F) F(sf_close) F(sf_error) F(sf_open_virtual) F(sf_readf_float) F(sf_strerror)
LIBRARY(CARRIED("libsndfile.so.1"), FUNCTIONS);

typedef struct cursor {
    const uint8_t *bytes;
    sf_count_t count, at;
} cursor;

static sf_count_t measure(void *user) {
    return ((cursor *)user)->count;
}

static sf_count_t tell(void *user) {
    return ((cursor *)user)->at;
}

static sf_count_t seek(sf_count_t offset, int whence, void *user) {
    cursor *in = user;
    sf_count_t origin = whence == SEEK_CUR ? in->at : whence == SEEK_END ? in->count : 0;
    if (offset < -origin || offset > SF_COUNT_MAX - origin)
        return -1;
    return in->at = origin + offset;
}

static sf_count_t take(void *to, sf_count_t count, void *user) {
    cursor *in = user;
    count = count < in->count - in->at ? count : in->count - in->at;
    if (count <= 0)
        return 0;
    memcpy(to, in->bytes + in->at, (size_t)count);
    in->at += count;
    return count;
}

/* libsndfile takes what there is of a WAV file. One that was written to a pipe declares about 2 or
 * 4 GiB, and some writers count the first 8 bytes too. */
static bool is_cut_wav(const uint8_t *bytes, size_t count) {
    if (count < 8 || memcmp(bytes, "RIFF", 4) != 0)
        return false;
    uint32_t declared = 0;
    for (size_t i = 8; i-- > 4;)
        declared = declared << 8U | bytes[i];
    return declared > count && declared < 0x7fff0000U;
}

/* A header may promise anything, so the list grows with what is read. */
static void mix_in(sound *made, const float *frames, size_t count, size_t channels) {
    for (size_t i = 0; i < count; i++) {
        float sum = 0;
        for (size_t channel = 0; channel < channels; channel++)
            sum += frames[i * channels + channel];
        made->samples = grow(made->samples, made->count, sizeof *made->samples);
        made->samples[made->count++] = sum / (float)channels;
    }
}

static ferry_status read_samples(SNDFILE *file, const SF_INFO *about, sound *made,
                                 ferry_error *error) {
    enum { CHUNK = 4096 };
    float *frames = allocate((size_t)about->channels, CHUNK * sizeof *frames);
    for (sf_count_t count = 1; count > 0 && made->count <= MOST_SAMPLES && !lib.sf_error(file);) {
        count = lib.sf_readf_float(file, frames, CHUNK);
        mix_in(made, frames, count > 0 ? (size_t)count : 0, (size_t)about->channels);
    }
    free(frames);
    if (made->count > MOST_SAMPLES)
        return FAIL_SOUND_TOO_LONG(error);
    if (lib.sf_error(file))
        return FAIL(error, FERRY_BAD_DATA, "the sound is damaged (%s)", lib.sf_strerror(file));
    if (about->frames != SF_COUNT_MAX && (sf_count_t)made->count < about->frames)
        return FAIL(error, FERRY_BAD_DATA, "the sound is cut short");
    return made->count ? FERRY_OK : FAIL(error, FERRY_BAD_DATA, "the sound has no samples");
}

ferry_status sound_decode(const uint8_t *bytes, size_t count, sound *made, ferry_error *error) {
    if (!library_load(&needed))
        return FAIL(error, FERRY_UNSUPPORTED, "sounds need %s; install it (%s)", needed.file,
                    dlerror());
    if (is_cut_wav(bytes, count))
        return FAIL(error, FERRY_BAD_DATA, "the sound is cut short");
    SF_VIRTUAL_IO access = {.get_filelen = measure, .seek = seek, .read = take, .tell = tell};
    cursor in = {bytes, (sf_count_t)count, 0};
    SF_INFO about = {0};
    SNDFILE *file = lib.sf_open_virtual(&access, SFM_READ, &about, &in);
    if (!file)
        return FAIL(error, FERRY_BAD_DATA, "it cannot be read as WAV or FLAC (%s)",
                    lib.sf_strerror(NULL));
    *made = (sound){.rate = about.samplerate};
    ferry_status status = read_samples(file, &about, made, error);
    lib.sf_close(file);
    return status;
}
