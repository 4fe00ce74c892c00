/* The values of a template, which behave as Python's do.
 *
 * The first failure is kept in the context. Every function then returns an undefined value, and
 * every loop ends at its next work_spend(), so callers need not check each result. */
#ifndef FERRY_TEXT_TEMPLATE_VALUE_H
#define FERRY_TEXT_TEMPLATE_VALUE_H

#include "basics/marked.h"
#include "ferry/types.h"

enum { TEMPLATE_MAX_DEPTH = 300 };

/* One parse or one rendering: its memory, its limits and its outcome. */
typedef struct template_context {
    struct block *blocks;
    size_t bytes_left;
    uint64_t steps_left;
    int depth, line;
    marked_text out; /* the output so far, and after it any string that is being built */
    ferry_status status;
    ferry_error *error;
} context;

typedef enum value_kind {
    VALUE_UNDEFINED, /* `text` is its name */
    VALUE_NONE,
    VALUE_BOOLEAN,
    VALUE_INTEGER,
    VALUE_FLOAT,
    VALUE_STRING,
    VALUE_LIST,
    VALUE_TUPLE,
    VALUE_GENERATOR, /* a list that is true even when empty */
    VALUE_DICT,      /* keys and values take turns in `list` */
    VALUE_NAMESPACE, /* likewise */
    VALUE_LOOP,      /* at `index` in `list` */
    VALUE_MACRO,     /* defined in the scope whose number is `index` */
    VALUE_FUNCTION,
} value_kind;

typedef struct template_value value;
typedef LIST_OF(value) value_list;

typedef struct call_arguments {
    const struct binding *data; /* those by position have no name, and come first */
    size_t count;
} arguments;

/* A filter, a test, a method or a global function, which has no `self`. */
typedef value builtin(context *work, value self, arguments given);

struct template_value {
    value_kind kind;
    bool safe; /* a string from the filter of that name, which escapes what is added to it */
    union {
        int64_t integer;
        double real;
        marked_view text;
        builtin *function;
        struct {
            union {
                value_list *list;
                const struct template_node *macro;
            };
            size_t index;
        };
    };
};

typedef struct binding {
    const char *name;
    value value;
} binding;

#define UNDEFINED ((value){VALUE_UNDEFINED, .text = {"", "", 0}})
#define NONE ((value){VALUE_NONE})
#define BOOLEAN(truth) ((value){VALUE_BOOLEAN, .integer = (truth) ? 1 : 0})
#define INTEGER(number) ((value){VALUE_INTEGER, .integer = (int64_t)(number)})
#define FLOAT(number) ((value){VALUE_FLOAT, .real = (number)})
#define STRING(view) ((value){VALUE_STRING, .text = (view)})

/* ---- work.c ---- */

__attribute__((format(printf, 3, 4))) value work_fail(context *work, ferry_status status,
                                                      const char *format, ...);
/* For a template that does what Jinja would refuse too. */
#define FAULT(work, ...) work_fail(work, FERRY_BAD_MODEL, __VA_ARGS__)
/* These return false, or NULL, once anything has failed. */
bool work_spend(context *work, uint64_t steps);
bool work_enter(context *work); /* if true, `depth` is the caller's to lower again */
void *work_allocate(context *work, size_t count, size_t item_bytes); /* zeroed */
void work_release(context *work);

/* A string is built by noting out_place(), emitting, and then out_take(). */
static inline size_t out_place(const context *work) {
    return work->out.bytes.count;
}
void emit(context *work, marked_view text);
void emit_bytes(context *work, const char *data, size_t bytes, int marks);
/* With U+FFFD for what is not UTF-8, since every string of a template is valid. */
void emit_foreign(context *work, const char *data, size_t bytes, int marks);
void emit_word(context *work, const char *word);
void emit_code(context *work, int32_t code, int marks);
/* The string is followed by a NUL. */
value out_take(context *work, size_t place);

/* ---- value.c ---- */

/* A string of at most 64 bytes that is not copied. */
value value_word(const char *word);
value value_new_list(context *work, value_kind kind);
void value_append(context *work, value list, value item);
void value_set(context *work, value dict, value key, value item);
/* NULL if the dictionary or namespace lacks the key. */
value *value_find(context *work, value dict, value key);

static inline bool value_is_whole(value self) {
    return self.kind == VALUE_BOOLEAN || self.kind == VALUE_INTEGER;
}
static inline bool value_is_number(value self) {
    return value_is_whole(self) || self.kind == VALUE_FLOAT;
}
static inline bool value_is_list(value self) {
    return self.kind >= VALUE_LIST && self.kind <= VALUE_GENERATOR;
}
static inline bool value_is_absent(value self) {
    return self.kind <= VALUE_NONE;
}
static inline double value_real(value self) {
    return self.kind == VALUE_FLOAT ? self.real : (double)self.integer;
}
bool value_is_word(value self, const char *word);
bool value_truth(value self);
bool value_equal(context *work, value left, value right);
int value_order(context *work, value left, value right);
/* Fails, saying that this cannot be done with the value. */
value value_refuse(context *work, value self, const char *action);

/* What a loop over it sees. */
value_list value_items(context *work, value self);
value value_attribute(context *work, value self, value name);
value value_item(context *work, value self, value key);
value value_slice(context *work, value self, value start, value stop, value step);

/* The argument at that place or with that name, or the fallback. */
value argument(arguments given, size_t place, const char *name, value fallback);
int64_t value_whole(context *work, value self);

/* ---- print.c ---- */

/* As Python's str(). */
void emit_value(context *work, value self);
marked_view value_text(context *work, value self);
void emit_escaped(context *work, marked_view text);
builtin filter_tojson;

/* ---- operators.c ---- */

/* `symbol` is as a template spells it: "+", "<=", "in" and so on. */
value value_operate(context *work, const char *symbol, value left, value right);

#endif
