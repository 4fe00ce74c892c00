/* Pretend devices of every kind that the ABI allows. They take ADD, MUL, NEG and ABS on float32. */
#ifndef FERRY_TESTS_DEVICES_PRETEND_H
#define FERRY_TESTS_DEVICES_PRETEND_H

#include <ferry/backend.h>
#include <ferry/ferry.h>

#include <stdatomic.h>

enum { OWN_MEMORY = 1, ENQUEUES = 2, PRETEND_KINDS = 4 };

typedef struct pretend {
    const char *name;
    int kind;
    bool is_lazy; /* it starts on enqueued work only when that is waited for */
    bool imports, has_fences, is_bound_to_thread;
    /* Optional, and called before each partition is compiled or each operator is computed. */
    ferry_status (*on_compile)(struct pretend *self);
    ferry_status (*on_work)(struct pretend *self);
    void *user;

    const ferry_host *host;
    atomic_int interrupts, copies, fences_taken;
    ferry_backend tables;
    char key[32];
} pretend;

/* Two of them, and the lists that options point to. */
typedef struct pretend_pair {
    pretend a, b;
    const ferry_backend *linked[3];
    ferry_backend_object objects[3];
} pretend_pair;

/* Names them "a" and "b", and links them in. */
void pretend_link(pretend_pair *pair, ferry_options *options);

#endif
