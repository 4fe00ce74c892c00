/* WAV and FLAC files, as one channel of samples from -1 to 1. */
#ifndef FERRY_CLI_SOUNDS_SOUND_H
#define FERRY_CLI_SOUNDS_SOUND_H

#include "support.h"

enum { MOST_SAMPLES = 1 << 27 };

typedef struct sound {
    float *samples; /* for free(), whatever the result of a call */
    size_t count;
    int32_t rate;
} sound;

#define FAIL_SOUND_TOO_LONG(error)                                                                 \
    FAIL(error, FERRY_OVER_LIMIT, "it passes the limit of %d samples; cut it", MOST_SAMPLES)

/* Averages the channels. */
ferry_status sound_decode(const uint8_t *bytes, size_t count, sound *made, ferry_error *error);
ferry_status sound_resample(sound *changed, int32_t rate, ferry_error *error);

#endif
