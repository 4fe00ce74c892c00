#include "train/interrupts.h"

#include <signal.h>
#include <stdatomic.h>

static _Atomic(ferry_session *) session_to_cancel;

static void on_interrupt(int number) {
    (void)number;
    ferry_session *session = session_to_cancel;
    if (session)
        ferry_session_cancel(session);
}

void catch_interrupts(ferry_session *session) {
    session_to_cancel = session;
    struct sigaction action = {.sa_handler = on_interrupt, .sa_flags = SA_RESTART}, hangup;
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN) /* as by nohup */
        sigaction(SIGHUP, &action, NULL);
    signal(SIGPIPE, SIG_IGN); /* Ctrl-C also ends a `| tee`, which must not cost the checkpoint */
}
