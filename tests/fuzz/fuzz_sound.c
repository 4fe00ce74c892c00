/* Decodes the bytes as a sound, and changes its sample rate. */
#include "sound_input.h"
#include "sounds/sound.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t count);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t count) {
    enum { RATE = 16000, MOST_RESAMPLED = 1 << 12 };
    sound heard = {0};
    ferry_error error;
    if (looks_like_sound(bytes, count) && sound_decode(bytes, count, &heard, &error) == FERRY_OK) {
        if (heard.count == 0 || heard.count > MOST_SAMPLES || heard.rate <= 0)
            abort();
        if (heard.count <= MOST_RESAMPLED && sound_resample(&heard, RATE, &error) == FERRY_OK &&
            (heard.count == 0 || heard.rate != RATE))
            abort();
    }
    free(heard.samples);
    return 0;
}
