/* Errors, memory, text, time and random numbers for every command. */
#ifndef FERRY_CLI_SUPPORT_H
#define FERRY_CLI_SUPPORT_H

#include "ferry/types.h"

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* The status of a command line that cannot be understood, which exits with 2. */
#define USAGE_ERROR ((ferry_status)100)

void set_error(ferry_error *error, ferry_status status, const char *format, ...) FERRY_PRINTF(3, 4);
/* A macro, so that the compiler and the analyser see which status comes back. */
#define FAIL(error, status, ...) (set_error(error, status, __VA_ARGS__), (status))
/* Puts "CONTEXT: " in front of the message, unless `status` is FERRY_OK. Returns `status`. */
ferry_status within(ferry_status status, ferry_error *error, const char *context);

/* Zeroed, aligned to 64 bytes, and released by free(). Without memory these end the program. */
void *allocate(size_t count, size_t size);
char *format_string(const char *format, ...) FERRY_PRINTF(1, 2);
/* Makes room for one more item in a list of `count` that only this function has allocated. */
void *grow(void *list, size_t count, size_t size);

/* In any case. */
bool has_suffix(const char *text, const char *suffix);

double now_ms(void);
size_t peak_resident_bytes(void);
uint64_t next_random(uint64_t *state);
void sort_numbers(double *numbers, size_t count);

#endif
