/* What it takes to use a model's inputs and outputs: how pixels are scaled, and what the classes
 * are called. Files keep this in TFLITE_METADATA. */
#ifndef FERRY_GRAPH_NOTES_H
#define FERRY_GRAPH_NOTES_H

#include "base/memory.h"

enum { MOST_NORMALIZED_CHANNELS = 4096 };

typedef enum port_side { SIDE_INPUT, SIDE_OUTPUT } port_side;

typedef enum note_source { NOTE_IN_FILE, NOTE_GIVEN, NOTE_RESUMED } note_source;

/* A list never changes, so models and sessions share it. A note put in front hides older ones. */
typedef struct port_note {
    const struct port_note *next;
    int32_t subgraph;
    port_side side;
    int32_t index;
    bool edited;   /* what the model's file says of this port no longer holds */
    int32_t count; /* of an input's `mean` and `std`; or 0 */
    const float *mean, *std;
    const char *labels; /* an output's, one on each line; or NULL */
    note_source source;
} port_note;

/* An empty note if there is none. */
port_note notes_find(const port_note *list, int32_t subgraph, port_side side, int32_t index);
/* What the note points to must last as long as the pool. False without memory. */
bool notes_add(const port_note **list, pool *memory, port_note note);
bool notes_are_edited(const port_note *list);

#endif
