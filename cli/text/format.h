/* Shapes, sizes and names as text for people. */
#ifndef FERRY_CLI_TEXT_FORMAT_H
#define FERRY_CLI_TEXT_FORMAT_H

#include "ferry/graph.h"

#include <stdio.h>

/* Returned by value, so that `dims_text(&shape).text` can be an argument of printf(). */
typedef struct phrase {
    char text[256];
} phrase;

phrase dims_text(const ferry_shape *shape);
/* As "float32 [1, 32, 32, 3]". */
phrase tensor_text(const ferry_tensor *tensor);
phrase bytes_text(size_t bytes);
phrase duration_text(double seconds);
/* The schema's name, or a custom operator's own. */
const char *operator_type_text(const ferry_operator *op);
const char *plural(size_t count);

/* The length of the UTF-8 character at `text`, or 0 if it is not one. */
size_t utf8_length(const char *text);
/* A name from a file, with control characters and invalid bytes as \xNN, and cut short if long. */
phrase printable(const char *name);
/* The same for text of any length. */
void print_escaped(FILE *stream, const char *text);
/* Writes a line, which may quote such names, to standard error. */
void print_message(const char *prefix, const char *message);
void warning(const char *format, ...) FERRY_PRINTF(1, 2);

#endif
