/* For a build without the text library. */
#include "commands/commands.h"
#include "train/language.h"

ferry_status command_generate(const settings *given, ferry_error *error) {
    (void)given;
    return FAIL(error, FERRY_UNSUPPORTED, "Ferry was built without its text library");
}

ferry_status command_bench_text(const settings *given, ferry_error *error) {
    return command_generate(given, error);
}

ferry_status language_open(trainer *t, ferry_error *error) {
    return command_generate(t->given, error);
}

void language_close(struct language *self) {
    (void)self;
}
