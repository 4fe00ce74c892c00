/* A bar with the time left on a terminal, and otherwise a line now and then. */
#ifndef FERRY_CLI_TRAIN_PROGRESS_H
#define FERRY_CLI_TRAIN_PROGRESS_H

#include <stdbool.h>

typedef struct progress_bar {
    bool is_quiet, is_terminal, is_drawn;
    double start_ms, start_done, drawn_ms;
} progress_bar;

/* `done` is the share of the whole job, from 0 to 1. */
progress_bar progress_start(bool is_quiet, double done);
/* Whether enough time has passed for progress_show(). */
bool progress_is_due(const progress_bar *bar);
void progress_show(progress_bar *bar, double done, const char *activity);
/* Makes way for other output. */
void progress_clear(progress_bar *bar);

#endif
