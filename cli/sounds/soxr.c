#include "library.h"
#include "sounds/sound.h"

#include <dlfcn.h>
#include <soxr.h>
#include <stdlib.h>

#define FUNCTIONS(F) F(soxr_oneshot) F(soxr_quality_spec)
LIBRARY(CARRIED("libsoxr.so.0"), FUNCTIONS);

ferry_status sound_resample(sound *changed, int32_t rate, ferry_error *error) {
    enum { WIDEST_RATIO = 256 };
    const double ratio = (double)rate / changed->rate, room = (double)changed->count * ratio + 1;
    if (ratio > WIDEST_RATIO || ratio * WIDEST_RATIO < 1)
        return FAIL(error, FERRY_BAD_DATA, "its sample rate, %d, is too far from the model's, %d",
                    changed->rate, rate);
    if (room > MOST_SAMPLES)
        return FAIL_SOUND_TOO_LONG(error);
    if (!library_load(&needed))
        return FAIL(error, FERRY_UNSUPPORTED,
                    "changing its sample rate from %d to %d needs %s; install it (%s)",
                    changed->rate, rate, needed.file, dlerror());
    sound made = {allocate((size_t)room, sizeof(float)), 0, rate};
    const soxr_quality_spec_t quality = lib.soxr_quality_spec(SOXR_HQ, 0);
    soxr_error_t failure =
        lib.soxr_oneshot(changed->rate, rate, 1, changed->samples, changed->count, NULL,
                         made.samples, (size_t)room, &made.count, NULL, &quality, NULL);
    free(changed->samples);
    *changed = made;
    if (failure || !made.count)
        return FAIL(error, FERRY_BAD_DATA, "it cannot be resampled (%s)",
                    failure ? failure : "it is too short");
    return FERRY_OK;
}
