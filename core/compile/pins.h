/* The user's pins, and those of a placement file. */
#ifndef FERRY_COMPILE_PINS_H
#define FERRY_COMPILE_PINS_H

#include "plugin/backend.h"

typedef enum pin_strength {
    PIN_NONE,
    PIN_MEASURED, /* from a placement file: dropped where it cannot hold */
    PIN_ALL,      /* it passes over what only builtin can run */
    PIN_TYPE,
    PIN_INDEX,
} pin_strength;

typedef struct pin {
    backend *backend;
    pin_strength strength;
} pin;

typedef struct type_pin {
    span name; /* of a type, an onert family or a custom operator */
    backend *backend;
} type_pin;

typedef struct pins {
    pin *by_index; /* for the subgraph that runs; NULL if there are none */
    int32_t operator_count;
    LIST(type_pin) by_type;
    backend *all;
} pins;

/* Loads the backends that are pinned. */
ferry_status pins_read(pins *result, backend_set *set, const ferry_model *model, int32_t subgraph,
                       ferry_error *error);
/* `top_level` is false in a control-flow body, where indices do not apply. */
pin pins_find(const pins *self, const ferry_operator *op, bool top_level);

/* Reads "3" or "10-14". */
bool pins_parse_range(span text, int32_t *first, int32_t *last);
/* Pins a range, except where a stronger pin stands. */
ferry_status pins_set_range(pins *self, pool *memory, int32_t first, int32_t last, pin wanted,
                            ferry_error *error);

#endif
