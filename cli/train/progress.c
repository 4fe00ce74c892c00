#include "train/progress.h"

#include "support.h"
#include "text/format.h"

#include <unistd.h>

enum { BAR_WIDTH = 20, TERMINAL_INTERVAL_MS = 100, LINE_INTERVAL_MS = 10000 };

progress_bar progress_start(bool is_quiet, double done) {
    double now = now_ms();
    return (progress_bar){is_quiet, isatty(STDERR_FILENO), false, now, done, now};
}

bool progress_is_due(const progress_bar *bar) {
    return !bar->is_quiet &&
           now_ms() - bar->drawn_ms >= (bar->is_terminal ? TERMINAL_INTERVAL_MS : LINE_INTERVAL_MS);
}

void progress_show(progress_bar *bar, double done, const char *activity) {
    bar->drawn_ms = now_ms();
    bar->is_drawn = bar->is_terminal;
    double gained = done - bar->start_done;
    double seconds_left =
        gained > 0 ? (bar->drawn_ms - bar->start_ms) / 1e3 * (1 - done) / gained : 0;
    char cells[BAR_WIDTH + 1] = "";
    for (int i = 0; i < BAR_WIDTH; i++)
        cells[i] = i < (int)(done * BAR_WIDTH) ? '#' : '-';
    fprintf(stderr, "%s[%s] %3.0f%%  %s, %s left%s", bar->is_terminal ? "\r" : "", cells,
            100 * done, activity, duration_text(seconds_left).text,
            bar->is_terminal ? "\033[K" : "\n");
}

void progress_clear(progress_bar *bar) {
    if (bar->is_drawn)
        fputs("\r\033[K", stderr);
    bar->is_drawn = false;
}
