/* A sound file, as the array that an input takes. */
#ifndef FERRY_CLI_SOUND_INPUT_H
#define FERRY_CLI_SOUND_INPUT_H

#include "data/convert.h"
#include "data/file.h"

typedef struct sound_input {
    ferry_session *session;
    int32_t index;
    const char *path;
    int32_t rate;      /* from the command line; or 0 */
    bool keeps_length; /* even if the model leaves it open */
    bool may_stream;   /* if it is too long for the input */
    bool is_stream;    /* from the command line, or else set if it is too long */
    size_t windows;
    array samples; /* its data is for free(), whatever the result */
    converter how;
} sound_input;

bool looks_like_sound(const uint8_t *bytes, size_t count);
bool has_sound_name(const char *path);
/* Fills `windows`, `samples` and `how`, and resizes the input to match. */
ferry_status sound_input_fit(sound_input *self, const mapped_file *file, ferry_error *error);

#endif
