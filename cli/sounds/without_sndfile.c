#include "sounds/sound.h"

static ferry_status refuse(ferry_error *error) {
    return FAIL(error, FERRY_UNSUPPORTED,
                "sounds need libsndfile and libsoxr, and this ferry was built without them; save "
                "the samples as .npy");
}

ferry_status sound_decode(const uint8_t *bytes, size_t count, sound *made, ferry_error *error) {
    (void)bytes, (void)count, (void)made;
    return refuse(error);
}

ferry_status sound_resample(sound *changed, int32_t rate, ferry_error *error) {
    (void)changed, (void)rate;
    return refuse(error);
}
