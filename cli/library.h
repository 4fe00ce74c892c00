/* A library is loaded for the first file that needs it. Linked, they would add to the time and
 * memory of every command. */
#ifndef FERRY_CLI_LIBRARY_H
#define FERRY_CLI_LIBRARY_H

#include <stdbool.h>

typedef struct library_function {
    const char *name;
    void *pointer; /* to the function pointer that is to be set */
} library_function;

typedef struct library {
    const char *file;
    const library_function *functions; /* ends in zeros */
    bool is_loaded;
} library;

/* If it fails, dlerror() says why. */
bool library_load(library *needed);

/* A wheel carries its libraries under names of auditwheel's choosing, so they are reached through
 * one of ours that links them. */
#ifdef FERRY_CARRIER
#define CARRIED(file) FERRY_CARRIER
#else
#define CARRIED(file) (file)
#endif

/* Defines the library `needed`, and `lib` with a pointer for each function in the list. */
#define LIBRARY(file, LIST)                                                                        \
    static struct { LIST(LIBRARY_POINTER) } lib;                                                   \
    static library needed = {file, (const library_function[]){LIST(LIBRARY_ENTRY){0}}}
#define LIBRARY_POINTER(name) __typeof__(name) *(name);
#define LIBRARY_ENTRY(name) {#name, &lib.name},

#endif
