/* A session's side of the flag that steps watch through ferry_cancel_flag_is_set(). */
#ifndef FERRY_BASE_CANCEL_H
#define FERRY_BASE_CANCEL_H

#include "base/error.h"
#include "ferry/operators.h"

/* Steps see the flag as set only while it is CANCEL_ASKED alone. */
enum { CANCEL_ASKED = 1, CANCEL_BARRED = 2 };

// NOLINTBEGIN(readability-non-const-parameter): the builtins write through it
/* Safe in a signal handler. */
static inline void cancel_ask(ferry_cancel_flag *flag) {
    __atomic_fetch_or(flag, CANCEL_ASKED, __ATOMIC_SEQ_CST);
}

/* Also while it is hidden or barred. */
static inline bool cancel_was_asked(const ferry_cancel_flag *flag) {
    return __atomic_load_n(flag, __ATOMIC_SEQ_CST) & CANCEL_ASKED;
}

/* Starts a run: what was asked before is forgotten. */
static inline void cancel_allow(ferry_cancel_flag *flag) {
    __atomic_store_n(flag, 0, __ATOMIC_RELAXED);
}

/* Ends a run. Unlike cancel_bar(), it needs no locked instruction. */
static inline void cancel_end(ferry_cancel_flag *flag) {
    __atomic_store_n(flag, CANCEL_BARRED, __ATOMIC_RELAXED);
}

/* Hides all requests until cancel_allow(). False if one came first, and steps may have seen it. */
static inline bool cancel_bar(ferry_cancel_flag *flag) {
    return __atomic_fetch_or(flag, CANCEL_BARRED, __ATOMIC_RELAXED) != CANCEL_ASKED;
}

/* Between these two, steps and tasks see no request, and none is lost. */
static inline bool cancel_hide(ferry_cancel_flag *flag) {
    return __atomic_fetch_or(flag, CANCEL_BARRED, __ATOMIC_RELAXED) & CANCEL_BARRED;
}

static inline void cancel_reveal(ferry_cancel_flag *flag, bool was_barred) {
    if (!was_barred)
        __atomic_fetch_and(flag, ~CANCEL_BARRED, __ATOMIC_RELAXED);
}
// NOLINTEND(readability-non-const-parameter)

#define FAIL_CANCELLED(error) FAIL(error, FERRY_CANCELLED, "cancelled")

static inline ferry_status cancel_check(const ferry_cancel_flag *flag, ferry_error *error) {
    return ferry_cancel_flag_is_set(flag) ? FAIL_CANCELLED(error) : FERRY_OK;
}

#endif
